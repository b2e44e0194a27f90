"""The crash marks that the first release leaves at the broker do no harm to today's workers.

That release also marks healthy messages, so its marks prove nothing. A mark is an empty queue.
"""

import hashlib
import json
import signal
import unittest

import pika
from programs import PATIENCE
from versions import RELEASES, TODAY, VersionsTest, bodies_of, parse_lines

FIRST = RELEASES[0]
CRASHES = 3  # The default limit. The crash of the first delivery leaves no mark.
BODY = {"n": 1}
# The properties from which a mark's name is made, in their order.
PROPERTIES = """content_type content_encoding message_id app_id type reply_to correlation_id
    expiration user_id""".split()


class CrashMarks(VersionsTest):
    def send_and_mark(self, queue, worker, **properties):
        """Leaves a redelivered message in `queue`, with all the marks that it can have."""
        queue, body = f"{self.space}.{queue}", json.dumps(BODY).encode()
        self.wire.channel.basic_publish("", queue, body, pika.BasicProperties(**properties))
        for _ in range(1 + CRASHES):
            crashing = self.start_program(FIRST.peer, *worker, CRASH="1")
            self.assertEqual(crashing.wait(PATIENCE), -signal.SIGKILL)
        values = [properties.get(name, "").encode() for name in PROPERTIES]
        digest = hashlib.sha256(b"".join([f"{queue}\0".encode(), bytes(map(len, values)), *values]))
        digest.update(body)
        for number in range(1, 1 + CRASHES):
            self.assertEqual(self.length_of(f"crash.{digest.hexdigest()[:16]}.{number}"), 0)

    def leave_marked_message(self):
        self.lines_of(FIRST.peer, "ack", "0")
        self.send_and_mark("q.jobs", ("ack", "1"), content_type="application/json")

    def test_a_marked_message_is_handled(self):
        self.leave_marked_message()
        worker = self.start_program(TODAY.peer, "ack", "1")
        self.assert_eventually(lambda: worker.poll() is not None or self.length_of("dead.jobs"))
        self.assertEqual(self.dead_letters(TODAY), [])
        self.assertEqual(bodies_of(parse_lines(self.printed_by(worker))), [BODY])
        self.assertEqual(self.length_of("q.jobs"), 0)

    def test_a_marked_request_is_answered(self):
        self.wire.declare("jobs")
        reply_to = self.wire.reply_queue()
        self.send_and_mark("rpc.jobs", ("serve",), type="echo", reply_to=reply_to)
        self.start_listener(TODAY.peer, "serve")
        self.assertEqual(json.loads(self.wire.receive()[1]), BODY)
        self.assertEqual(self.dead_letters(TODAY), [])

    def test_a_message_that_the_release_gave_up_is_listed_and_replayed(self):
        self.leave_marked_message()
        worker = self.start_listener(FIRST.peer, "ack", "1", CRASH="1")
        self.await_length("dead.jobs", 1)
        self.assertEqual(worker.stop(), 0)
        (letter,) = self.dead_letters(TODAY)
        self.assertEqual(letter["reason"], "its worker died while handling it, several times")
        self.lines_of(TODAY.warren, "dead", "replay", "jobs")
        (message,) = self.lines_of(TODAY.peer, "ack", "1")
        self.assertEqual((message["body"], message["attempt"]), (BODY, 1))


if __name__ == "__main__":
    unittest.main()
