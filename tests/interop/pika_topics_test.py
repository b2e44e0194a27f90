"""Topics pass both ways between Warren and a client that knows only the wire format."""

import json
import random
import unittest

import pika
from programs import ProgramTest


class Topics(ProgramTest):
    def bound_peer(self):
        peer = self.peer()
        peer.channel.exchange_declare(self.space, "topic", durable=True)
        peer.channel.queue_bind(peer.reply_queue(), self.space, "a.*")
        return peer

    def send_numbered(self, numbered):
        channel = self.peer().channel
        for source, number in numbered:
            # A number may be an integer or a decimal string.
            headers = {"source": source, "seq": number if number % 2 else str(number)}
            properties = pika.BasicProperties(headers=headers)
            channel.basic_publish(self.space, "t", f"{source}{number}", properties)

    def test_pika_receives_a_message_with_nothing_but_what_was_asked_for(self):
        peer = self.bound_peer()
        self.output_of(self.warren("pub", "a.b", "19.99"))
        plain, body = peer.receive()
        self.assertEqual((body, plain.content_type), (b"19.99", "application/json"))
        self.assertEqual((plain.headers, plain.delivery_mode), (None, None))
        self.output_of(self.warren("pub", "a.b", "1", "--persistent", "-H", "unit=°C"))
        marked, _ = peer.receive()
        self.assertEqual((marked.headers, marked.delivery_mode), ({"unit": "°C"}, 2))

    def test_pika_sees_the_numbers_and_the_source(self):
        peer = self.bound_peer()
        self.output_of(self.warren("pub", "a.b", "--ordered", input=b"7\n8\n"))
        first, second = (peer.receive()[0].headers for _ in range(2))
        self.assertEqual((first["seq"], second["seq"], first["source"]), (1, 2, second["source"]))

    def test_any_body_from_pika_arrives(self):
        listener = self.listen("sub", "a.*", "--envelope", "--count", "4")
        channel = self.peer().channel
        for body in (b'{"a": 1}', b"two\nlines", b"\xff", b""):
            channel.basic_publish(self.space, "a.b", body, pika.BasicProperties(headers={"n": 1}))
        messages = [json.loads(line) for line in self.printed_by(listener).splitlines()]
        bodies = [message.get("body", message.get("body_base64")) for message in messages]
        self.assertEqual(bodies, [{"a": 1}, "two\nlines", "/w==", ""])
        self.assertEqual((messages[0]["topic"], messages[0]["headers"]), ("a.b", {"n": 1}))

    def test_shuffled_and_repeated_messages_come_out_in_order_for_each_source(self):
        numbers = range(1, 501)
        numbered = [(source, number) for source in "ab" for number in numbers]
        numbered += numbered[::7]
        random.Random(4).shuffle(numbered)
        listener = self.listen("sub", "t", "--ordered", "--gap-timeout", "1h", "--count", "1000")
        self.send_numbered(numbered)
        lines = self.printed_by(listener).decode().split()
        for source in "ab":
            own = [line for line in lines if line[0] == source]
            self.assertEqual(own, [f"{source}{number}" for number in numbers])

    def test_a_number_that_never_comes_is_reported_and_skipped(self):
        listener = self.listen("sub", "t", "--ordered", "--gap-timeout", "50ms", "--count", "2")
        self.send_numbered([("a", 1), ("a", 4)])
        self.assertEqual(self.printed_by(listener), b"a1\na4\n")
        self.assertRegex(listener.notices.get(), r"\b2\b.*\b3\b")


class Crashes(ProgramTest):
    def test_a_killed_subscriber_leaves_nothing_that_takes_messages(self):
        channel = self.peer().channel
        channel.confirm_delivery()

        def is_taken(exchange):
            try:
                channel.basic_publish(self.space + exchange, "a.b.c.~", b"1", mandatory=True)
            except pika.exceptions.UnroutableError:
                return False
            except pika.exceptions.NackError:  # The queue went away with the message on its way.
                pass
            return True

        for exchange, *command in [
            ("", "sub", "#"),
            (".events", "events"),
            (".xp.data", "stream", "read", "#"),
        ]:
            listener = self.listen(*command)
            self.assertTrue(is_taken(exchange))
            listener.kill()
            listener.wait()
            self.assert_eventually(lambda: not is_taken(exchange))


if __name__ == "__main__":
    unittest.main()
