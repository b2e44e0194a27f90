"""Replies that the broker refuses, as a caller that is not Warren sees them."""

import contextlib
import json
import socket
import struct
import threading
import unittest

from brokers import Broker
from programs import ProgramTest

DIRECT = "amq.rabbitmq.reply-to"
STALE_DIRECT = DIRECT + ".g1hkAAtyZXBseUAxMjM0NQAAAGQAAAAAAAAAAQ==.a2V5"
POISON = b"[fatal]"


def connection_close(code, text):
    payload = struct.pack(">HHHB", 10, 50, code, len(text)) + text + bytes(4)
    return struct.pack(">BHI", 1, 0, len(payload)) + payload + b"\xce"


def frames(stream):
    while len(head := stream.read(7)) == 7:
        yield head + stream.read(struct.unpack(">I", head[3:])[0] + 1)


class FragileProxy:
    """Closes a connection with a 541 when it sends POISON, as a broker does when a message crashes
    its channel."""

    def __init__(self, port):
        self.broker_port = port
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.port = self.listener.getsockname()[1]
        self.closings = 0
        threading.Thread(target=self.accept, daemon=True).start()

    def accept(self):
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=self.serve, args=self.listener.accept()[:1], daemon=True).start()

    def serve(self, client):
        with client, socket.create_connection(("127.0.0.1", self.broker_port)) as broker:
            returning = threading.Thread(target=self.pass_back, args=(broker, client), daemon=True)
            returning.start()
            with contextlib.suppress(OSError), client.makefile("rb") as stream:
                broker.sendall(stream.read(8))
                for frame in frames(stream):
                    if POISON in frame:
                        self.closings += 1
                        broker.shutdown(socket.SHUT_RDWR)
                        returning.join()
                        client.sendall(connection_close(541, b"INTERNAL_ERROR"))
                        stream.read()
                        return
                    broker.sendall(frame)

    @staticmethod
    def pass_back(broker, client):
        with contextlib.suppress(OSError, struct.error), broker.makefile("rb") as stream:
            for frame in frames(stream):
                client.sendall(frame)


class RefusedReplies(ProgramTest):
    @classmethod
    def setUpClass(cls):
        cls.broker = Broker("--config", "max_message_size = 20000")
        cls.addClassCleanup(cls.broker.close)

    def serve(self, url):
        self.runs = self.folder / "runs"
        self.environment["WARREN_URL"] = url
        self.listen(
            *("serve", "s", "--echo", "--prefetch", "8"),
            *("--op", f"zeros=echo >>{self.runs}; head -c $(cat) /dev/zero"),
            *("--op", f"fatal=echo >>{self.runs}; printf '[%s]' fatal"),
        )
        self.environment["WARREN_URL"] = self.broker.url()
        self.pika = self.peer(self.broker.url())

    def test_an_oversized_direct_reply_becomes_one_failure(self):
        self.serve(self.broker.url())
        direct = self.pika.consume(DIRECT)
        reply, body = self.pika.call("s", "zeros", b"30000", reply_to=direct)
        self.assertEqual(reply.type, "error")
        self.assertIn("30000 bytes; the broker's max_message_size is 20000", body.decode())
        self.assertEqual(self.pika.call("s", "zeros", b"20000", reply_to=direct)[1], bytes(20000))
        self.assertEqual(self.runs.read_text(), "\n\n")

    def test_a_sending_command_names_an_oversized_line_and_counts_the_others(self):
        self.environment["WARREN_URL"] = self.broker.url()
        lines = b'1\n\n"%s"\n3\n' % (b"x" * 29998)
        for command in ("pub t", "pub t --packed", "emit t", "stream send t"):
            with self.subTest(command):
                reader = self.listen("sub", "t", "--count=2") if "pub" in command else None
                result = self.warren(*command.split(), input=lines)
                cause = "line 3: the body has 30000 bytes; the broker's max_message_size is 20000"
                self.assert_exit(result, 2, cause, "stopped at line 4 with 2 sent, and 1 refused\n")
                if reader:
                    self.assertEqual(self.printed_by(reader), b"1\n3\n")

    def test_a_large_reply_to_a_node_that_has_left_does_not_circle(self):
        self.serve(self.broker.url())
        self.pika.send("s", "zeros", b"5000", reply_to=STALE_DIRECT)
        for _ in range(20):
            self.pika.send("s", "echo", b"x")
        self.assert_eventually(lambda: self.pika.declare("s") == 0)
        self.assertEqual(self.pika.call("s", "echo", b"last")[1], b"last")
        # RabbitMQ 3.10 closes the connection for that reply. If a reset overtakes its reason, that
        # looks like a network failure, and the handler runs once more.
        self.assertIn(self.runs.read_text(), ("\n", "\n\n"))

    def test_a_reply_that_closes_the_connection_ends_in_the_dead_letters(self):
        proxy = FragileProxy(self.broker.port)
        self.addCleanup(proxy.listener.close)
        self.serve(f"amqp://127.0.0.1:{proxy.port}")
        reply, body = self.pika.call("s", "fatal")
        self.assertEqual(reply.type, "error")
        self.assertIn("541 INTERNAL_ERROR", json.loads(body)["message"])
        self.assert_eventually(
            lambda: b"541 INTERNAL_ERROR" in self.warren("dead", "list", "s", "--envelope").stdout
        )
        result = self.warren("call", "s", "echo", "1")
        self.assertEqual(self.output_of(result).strip(), b"1")
        self.assertEqual(self.runs.read_text(), "\n\n")
        self.assertLessEqual(proxy.closings, 6)


if __name__ == "__main__":
    unittest.main()
