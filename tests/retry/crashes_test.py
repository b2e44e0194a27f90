"""A message that kills its worker ends in the dead letters, and the others are handled."""

import hashlib
import json
import signal
import time
import unittest

import pika
from programs import BUILD, PATIENCE, PRODUCTION, Program, ProgramTest

FRAGILE = BUILD / "tests" / "retry" / "fragile"
POISON, SLOW = '"poison"', '"slow"'
CRASHES = 3  # The default. The first crash comes on top.


class CrashesTest(ProgramTest):
    def setUp(self):
        super().setUp()
        self.wire = self.peer()
        self.log = self.folder / "handled"
        self.queue = f"{self.space}.q.jobs"

    def worker(self, mode, **variables):
        with open(self.log, "ab") as log:
            program = Program([FRAGILE, mode], {**self.environment, **variables}, stdout=log)
        self.addCleanup(program.dispose)
        return program

    def prepare(self, mode):
        program = self.worker(mode)
        program.await_notice("ready")
        self.assertEqual(program.stop(), 0)

    def publish(self, bodies, *flags):
        self.output_of(self.warren("pub", "job", *flags, input="\n".join(bodies).encode()))

    def length_of(self, queue):
        """None if there is no such queue."""
        try:
            with self.wire.connection.channel() as channel:
                return channel.queue_declare(queue, passive=True).method.message_count
        except pika.exceptions.ChannelClosedByBroker:
            return None

    def handled(self):
        """Each body once, in the order of its first handling."""
        return list(dict.fromkeys(self.log.read_text().split()))

    def supervise(self, mode, bodies, workers=1, **variables):
        """Restarts workers until all is handled or dead, and returns how often one died."""
        innocent = {body for body in bodies if body != POISON}
        running = [self.worker(mode, **variables) for _ in range(workers)]
        crashes = 0
        give_up = time.monotonic() + 2 * PATIENCE
        while not (self.length_of(f"{self.space}.dead.jobs") and innocent <= set(self.handled())):
            self.assertLess(time.monotonic(), give_up, f"{crashes} crashes")
            time.sleep(0.02)
            for index, program in enumerate(running):
                if program.poll() is not None:
                    self.assertEqual(program.returncode, -signal.SIGKILL)
                    crashes += 1
                    running[index] = self.worker(mode, **variables)
        for program in running:
            if program.poll() is None:
                program.await_notice("ready")
            crashes += program.stop() != 0
        self.assertEqual(self.output_of(self.warren("dead", "list", "jobs")), f"{POISON}\n".encode())
        return crashes

    def marks_of(self, body):
        """The names of the marks of a message that has no property but its body."""
        names = f"{self.queue}\0{self.space}\0job\0".encode()
        digest = hashlib.sha256(names + bytes(2 + 8) + body.encode()).hexdigest()
        return [f"{self.space}.crash.v2.{digest[:16]}.{count + 1}" for count in range(CRASHES)]

    def test_it_is_given_up_after_the_set_number_of_crashes_and_leaves_no_mark(self):
        self.prepare("subscribe")
        self.wire.channel.basic_publish(self.space, "job", POISON.encode())
        for _ in range(1 + CRASHES):
            self.assertEqual(self.worker("subscribe").wait(PATIENCE), -signal.SIGKILL)
        self.assertEqual([self.length_of(mark) for mark in self.marks_of(POISON)], [0] * CRASHES)

        self.worker("subscribe")
        self.assert_eventually(lambda: self.length_of(f"{self.space}.dead.jobs") == 1)
        letter = json.loads(self.output_of(self.warren("dead", "list", "jobs", "--envelope")))
        self.assertEqual(letter["topic"], "job")
        self.assertIn("its worker died", letter["reason"])
        self.assert_eventually(
            lambda: all(self.length_of(mark) is None for mark in self.marks_of(POISON))
        )

    def test_a_message_that_is_handled_after_a_crash_leaves_no_mark(self):
        self.prepare("subscribe")
        self.wire.channel.basic_publish(self.space, "job", POISON.encode())
        for _ in range(2):
            self.worker("subscribe").wait(PATIENCE)
        self.assertEqual(self.length_of(self.marks_of(POISON)[0]), 0)
        self.worker("subscribe", CURED="1")
        self.assert_eventually(
            lambda: all(self.length_of(mark) is None for mark in self.marks_of(POISON))
        )
        self.assertEqual(self.handled(), [POISON])

    def check_neighbours(self, mode, *flags, workers=1):
        bodies = [*map(str, range(20)), POISON, *map(str, range(20, 40))]
        self.prepare(mode)
        self.publish(bodies, *flags)
        crashes = self.supervise(mode, bodies, workers)
        self.assertGreater(crashes, CRASHES)
        self.assertLessEqual(crashes, 1 + CRASHES + 20)  # At worst, one for each that is ahead.

    def test_its_neighbours_are_handled_in_order(self):
        self.check_neighbours("subscribe")
        # On a quorum queue, what a dead worker held goes to the tail, unless the listener is ordered.
        handled = sorted(self.handled(), key=int) if PRODUCTION else self.handled()
        self.assertEqual(handled, [*map(str, range(40))])

    def test_its_neighbours_are_handled_in_order_by_an_ordered_subscriber(self):
        self.check_neighbours("ordered", "--ordered")
        self.assertEqual(self.handled(), [*map(str, range(40))])

    def test_two_workers_share_the_count(self):
        self.check_neighbours("subscribe", workers=2)

    def test_a_quorum_queue_is_protected_too(self):
        self.check_neighbours("quorum")

    def test_a_subscriber_that_is_pulled_is_protected_too(self):
        self.check_neighbours("pull")

    def test_a_pool_is_protected_too(self):
        self.check_neighbours("pool")

    def test_a_worker_that_is_stopped_during_an_isolation_leaves_no_mark(self):
        self.prepare("subscribe")
        self.wire.channel.basic_publish(self.space, "job", SLOW.encode())
        for _ in range(1 + CRASHES):
            self.assert_eventually(lambda: self.length_of(self.queue) == 1)
            tag = self.wire.channel.basic_get(self.queue)[0].delivery_tag
            self.wire.channel.basic_nack(tag)
            program = self.worker("hold")
            self.assert_eventually(lambda: self.length_of(self.marks_of(SLOW)[0]) == 0)
            self.assertEqual(program.stop(), 0)
            self.assertIsNone(self.length_of(self.marks_of(SLOW)[0]))
        self.worker("subscribe")
        self.assert_eventually(lambda: self.handled() == [SLOW])

    def test_a_slow_neighbour_is_not_blamed(self):
        self.prepare("subscribe")
        self.publish([SLOW, POISON])
        self.supervise("subscribe", [SLOW, POISON], CRASHES="1")

    def test_a_pack_is_taken_apart_to_find_the_culprit(self):
        bodies = [*map(str, range(50)), POISON, *map(str, range(50, 60))]
        self.prepare("subscribe")
        self.output_of(self.run_program(FRAGILE, "pack", *bodies))
        self.supervise("subscribe", bodies, CRASHES="1")

    def test_a_caller_gets_a_failure_and_a_replay_runs_past_the_deadline(self):
        self.prepare("serve")
        reply_by = int(time.time() + 4 * PATIENCE) * 1000
        self.wire.send(
            "jobs",
            "run",
            POISON.encode(),
            reply_to=self.wire.reply_queue(),
            correlation_id="1",
            headers={"reply-by": reply_by},
        )
        self.assertEqual(self.supervise("serve", [POISON]), 1 + CRASHES)
        reply, body = self.wire.receive()
        self.assertEqual((reply.type, reply.correlation_id), ("error", "1"))
        self.assertEqual(json.loads(body)["name"], "crashed")

        self.output_of(self.warren("dead", "replay", "jobs"))
        _, request, _ = self.wire.channel.basic_get(self.wire.queue_of("jobs"))
        self.assertEqual((request.reply_to, request.headers.get("reply-by")), (None, None))
        self.wire.channel.close()
        self.worker("serve", CURED="1")
        self.assert_eventually(lambda: self.handled() == [POISON])


if __name__ == "__main__":
    unittest.main()
