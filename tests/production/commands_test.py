"""The commands on queues that were declared with a type and arguments of their own."""

import json
import unittest

from programs import PATIENCE, ProgramTest

QUORUM = {"x-queue-type": "quorum", "x-delivery-limit": 5}
ARGUMENTS = [
    QUORUM,
    {"x-queue-type": "classic", "x-message-ttl": 3_600_000, "x-max-priority": 3},
    {"x-queue-type": "classic", "x-max-length-bytes": 1 << 20, "x-overflow": "reject-publish"},
    {"x-queue-type": "quorum", "x-single-active-consumer": True},
]
STREAMS = [{"x-queue-type": "stream"}, {"x-queue-type": "stream", "x-max-length-bytes": 1 << 20}]


def lines(numbers):
    return b"".join(b"%d\n" % number for number in numbers)


class CommandsTest(ProgramTest):
    def setUp(self):
        super().setUp()
        self.wire = self.peer()
        self.wire.channel.confirm_delivery()

    def declare(self, name, arguments):
        queue = f"{self.space}.{name}"
        self.wire.channel.queue_declare(queue, durable=True, arguments=arguments)
        self.addCleanup(self.wire.channel.queue_delete, queue)
        return queue

    def run_command(self, command, **keywords):
        return self.output_of(self.warren(*command.split(), **keywords))


class AsTheyAre(CommandsTest):
    def test_sub_events_and_queue(self):
        for number, arguments in enumerate(ARGUMENTS):
            with self.subTest(arguments):
                name = f"jobs{number}"
                self.declare(f"q.{name}", arguments)
                self.run_command(f"queue bind {name} {name}")
                self.run_command(f"pub {name}", input=lines(range(2)))
                self.assertEqual(self.run_command(f"sub --queue {name} --count 2"), lines(range(2)))
                reader = self.listen("events", "--queue", name, "--type", name, "--count", "1")
                self.run_command(f"emit {name} 7")
                self.assertEqual(self.printed_by(reader), b"7\n")
                self.assertEqual(json.loads(self.run_command(f"queue purge {name}"))["removed"], 0)

    def test_serve_and_call(self):
        for number, arguments in enumerate(ARGUMENTS):
            with self.subTest(arguments):
                self.declare(f"rpc.mirror{number}", arguments)
                worker = self.listen("serve", f"mirror{number}", "--echo", "--count", "1")
                self.assertEqual(self.run_command(f"call mirror{number} echo 7"), b"7\n")
                self.printed_by(worker)

    def test_a_stream_is_read_as_one(self):
        for number, arguments in enumerate(STREAMS):
            with self.subTest(arguments):
                self.declare(f"q.log{number}", arguments)
                flags = (f"--queue=log{number}", "--exec=cat; false", "--count=1")
                reader = self.listen("sub", f"log{number}", *flags)
                self.run_command(f"pub log{number} 7")
                # A retry would be appended to the stream, for every reader to see.
                self.assertEqual(self.printed_by(reader), b"7")

    def test_bench(self):
        self.declare("q.warren-bench", QUORUM)
        self.declare("rpc.warren-bench", QUORUM)
        for kind in ("rpc", "pubsub"):
            result = json.loads(self.run_command(f"bench {kind} --count 20 --json"))
            self.assertGreater(result["per_second"], 0)


class Deleted(CommandsTest):
    def test_a_listener_keeps_its_connection_when_its_quorum_queue_is_deleted(self):
        queue = self.declare("q.jobs", QUORUM)
        reader = self.listen("sub", "--queue=jobs", "--count=1")
        self.wire.channel.queue_delete(queue)
        self.assertIn("the queue is deleted", reader.notices.get(timeout=PATIENCE))
        # A lost connection would be told here, before the listener finds the queue missing.
        self.assertIn("no queue", reader.notices.get(timeout=PATIENCE))
        self.wire.channel.queue_declare(queue, durable=True, arguments=QUORUM)
        self.wire.channel.basic_publish("", queue, b"7")
        self.assertEqual(self.printed_by(reader), b"7\n")


class Count(CommandsTest):
    def fill(self, name, count):
        queue = self.declare(name, QUORUM)
        self.run_command(f"queue bind --foreign {queue} job")
        self.run_command("pub job", input=lines(range(count)))
        return queue

    def assert_untouched(self, queue, numbers):
        for number in numbers:
            method, _, body = self.wire.channel.basic_get(queue, auto_ack=True)
            self.assertEqual((int(body), method.redelivered), (number, False))
        self.assertIsNone(self.wire.channel.basic_get(queue)[0])

    def test_sub_takes_no_more_than_it_prints(self):
        for flags, count in (("", 3), ("--prefetch 4", 6), ("--prefetch 50", 3), ("", 1100)):
            with self.subTest(flags=flags, count=count):
                queue = self.fill("q.jobs", count + 5)
                printed = self.run_command(f"sub --queue jobs --count {count} {flags}")
                self.assertEqual(printed, lines(range(count)))
                self.assert_untouched(queue, range(count, count + 5))

    def test_nor_does_a_command_that_fails_for_the_last_time(self):
        queue = self.fill("q.jobs", 4)
        self.run_command("sub --queue jobs --count 2 --exec false --retries 0")
        self.assert_untouched(queue, range(2, 4))
        self.assertEqual(self.run_command("dead list jobs"), lines(range(2)))

    def test_what_was_printed_is_acknowledged_when_a_signal_comes_first(self):
        queue = self.fill("q.jobs", 2)
        reader = self.listen("sub", "--queue=jobs", "--count=3", "--prefetch=3")
        self.assertEqual(reader.stdout.readline() + reader.stdout.readline(), lines(range(2)))
        self.assertEqual(reader.stop(), 0)
        self.assert_untouched(queue, [])

    def test_serve_takes_no_more_than_it_answers(self):
        self.check_serve(self.declare("rpc.mirror", QUORUM))

    def test_nor_on_a_queue_of_the_default_type(self):
        self.check_serve(self.declare("rpc.mirror", None))

    def check_serve(self, queue):
        for number in range(5):
            self.wire.send("mirror", "echo", str(number), reply_to=self.wire.reply_queue())
        self.run_command("serve mirror --echo --count 2")
        self.assertEqual([self.wire.receive()[1] for _ in range(2)], [b"0", b"1"])
        self.assert_untouched(queue, range(2, 5))


if __name__ == "__main__":
    unittest.main()
