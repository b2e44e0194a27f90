"""What one version leaves in queues and streams, the other reads whole."""

import json
import re
import unittest

from versions import (
    RELEASES,
    TODAY,
    VersionsTest,
    as_lines,
    bodies_of,
    cases_of,
    in_both_directions,
    parse_lines,
)

TOPIC = "job.run"
HEADER = "--header=colour=grön"
BODIES = [{"n": number, "text": "påse"} for number in range(300)]
ONE, FEW = BODIES[:1], BODIES[:3]
ATTEMPTS = 3  # As in peer.c.
HOUR_MS = 3_600_000


def by_number(messages):
    """Retries and dead letters need not keep their order."""
    return sorted(messages, key=lambda message: message["body"]["n"])


class QueueTest(VersionsTest):
    def declare(self, version):
        self.work(version, "ack", 0)

    def publish(self, version, bodies, *flags):
        self.lines_of(version.warren, "pub", TOPIC, HEADER, *flags, input=as_lines(bodies))

    def publish_packs(self, version):
        """A pack holds what happens to be ready, so this starts again until one has three parts."""

        def is_packed():
            self.wire.channel.queue_purge(f"{self.space}.q.jobs")
            self.publish(version, BODIES, "--packed")
            return self.length_of("q.jobs") < len(BODIES) / 2

        self.assert_eventually(is_packed)

    def work(self, version, verdict, count, **variables):
        return self.lines_of(version.peer, verdict, str(count), **variables)

    def read(self, version, count, *flags):
        command = ("sub", "--queue=jobs", "--envelope", f"--count={count}", *flags)
        return self.lines_of(version.warren, *command)

    def assert_whole(self, messages, bodies, **fields):
        """Each message has the body, content type and header that were sent, and `fields`."""
        self.assertEqual(bodies_of(messages), bodies)
        for message in messages:
            self.assertEqual(message["content_type"], "application/json")
            self.assertEqual(message["headers"]["colour"], "grön")
            self.assertEqual({name: message.get(name) for name in fields}, fields)


class Queues(QueueTest):
    def test_a_classic_queue(self):
        self.lines_of(self.writer.warren, "queue", "bind", "jobs", "job.#")
        self.publish(self.writer, BODIES, "--persistent")
        self.assert_whole(self.read(self.reader, len(BODIES)), BODIES, topic=TOPIC)
        self.assertEqual(self.length_of("q.jobs"), 0)

    def test_a_quorum_queue(self):
        self.environment["QUORUM"] = "1"
        self.declare(self.writer)
        self.publish(self.writer, BODIES)
        messages = self.work(self.reader, "ack", len(BODIES))
        self.assert_whole(messages, BODIES, topic=TOPIC, attempt=1)

    def test_ordered_messages_are_put_in_order_and_a_duplicate_is_dropped(self):
        self.declare(self.writer)
        bodies = BODIES[:20]
        self.publish(self.writer, bodies, "--ordered")
        *others, last = self.take_all()
        self.send_again([*reversed(others), others[0], last])
        self.assert_whole(self.read(self.reader, len(bodies), "--ordered"), bodies, topic=TOPIC)

    def test_packs(self):
        self.declare(self.writer)
        self.publish_packs(self.writer)
        self.assert_whole(self.read(self.reader, len(BODIES)), BODIES, topic=TOPIC)

    def test_the_rest_of_a_pack_that_a_closing_listener_queued_again(self):
        self.declare(self.writer)
        self.publish_packs(self.writer)
        # Where packs begin and end differs from run to run, so the test keeps only the largest.
        properties, pack = max(self.take_all(), key=lambda message: len(message[1]))
        first, *rest = [BODIES[int(number)] for number in re.findall(rb'"n": (\d+)', pack)]
        self.send_again([(properties, pack)])

        self.assert_whole(self.read(self.writer, 1), [first])
        self.await_length("q.jobs", 1)
        self.assert_whole(self.read(self.reader, len(rest)), rest, topic=TOPIC)
        self.assertEqual(self.length_of("q.jobs"), 0)

    def test_signed_messages_pass_the_check_after_a_retry(self):
        self.declare(self.writer)
        self.publish(self.writer, FEW, self.key_file())
        self.work(self.writer, "retry", len(FEW), DELAY_MS="50")
        messages = self.read(self.reader, len(FEW), self.key_file())
        self.assert_whole(by_number(messages), FEW, topic=TOPIC)

    def test_signed_messages_pass_the_check_after_a_delay_and_a_retry(self):
        self.declare(self.writer)
        self.publish(TODAY, FEW, self.key_file(), "--delay=50ms")
        self.work(self.writer, "retry", len(FEW), DELAY_MS="50")
        messages = self.read(self.reader, len(FEW), self.key_file())
        self.assertEqual(bodies_of(by_number(messages)), FEW)

    def test_signed_events_pass_the_check(self):
        self.lines_of(self.writer.warren, "queue", "bind", "audit", "#", "--events")
        self.lines_of(self.writer.warren, "emit", "paid", self.key_file(), input=as_lines(FEW))
        flags = ("--queue=audit", f"--count={len(FEW)}", self.key_file())
        self.assertEqual(self.lines_of(self.reader.warren, "events", *flags), FEW)

    def test_events(self):
        self.lines_of(self.writer.warren, "queue", "bind", "audit", "#", "--events")
        flags = ("--sub-type=by.card", "--origin=till", "--actor=ada", HEADER)
        self.lines_of(self.writer.warren, "emit", "paid", *flags, input=as_lines(FEW))
        flags = ("--queue=audit", "--envelope", f"--count={len(FEW)}")
        events = self.lines_of(self.reader.warren, "events", *flags)
        self.assert_whole(events, FEW, type="paid", sub_type="by.card", origin="till", actor="ada")

    def test_a_retained_stream_is_read_from_any_offset_and_added_to(self):
        self.send_packets(self.writer, BODIES[:-1])
        self.send_packets(self.reader, BODIES[-1:])
        packets = self.read_packets("first", len(BODIES))
        self.assert_whole(packets, BODIES, point="data", route="oslo.wind", stream_id="mast")
        self.assertEqual([packet["offset"] for packet in packets], [*range(len(BODIES))])
        self.assert_whole(self.read_packets("7", 2), BODIES[7:9])

    def test_packs_in_a_retained_stream(self):
        # The queue gets the same messages as the stream, and can be counted.
        self.lines_of(self.writer.warren, "queue", "bind", "jobs", "oslo.wind", "--point=data")
        sent = []

        def has_a_pack():
            self.send_packets(self.writer, BODIES, "--packed")
            sent.extend(BODIES)
            return self.length_of("q.jobs") < len(sent)

        self.assert_eventually(has_a_pack)
        packets = self.read_packets("first", len(sent))
        self.assert_whole(packets, sent, route="oslo.wind", stream_id="mast")
        self.assertEqual(packets[-1]["offset"], self.length_of("q.jobs") - 1)

    def test_both_versions_take_turns_on_a_queue(self):
        logs = {version: self.folder / version.name for version in (self.writer, self.reader)}
        for version, log in logs.items():
            with log.open("wb") as output:
                self.start_listener(version.warren, "sub", "job.#", "--queue=jobs", stdout=output)
        self.publish(self.writer, BODIES)
        self.assert_eventually(
            lambda: sum(log.read_bytes().count(b"\n") for log in logs.values()) >= len(BODIES)
        )
        shares = [parse_lines(log.read_bytes()) for log in logs.values()]
        self.assertTrue(all(shares))
        self.assertCountEqual(shares[0] + shares[1], BODIES)

    def take_all(self):
        """Removes the queue's messages, and returns the properties and the body of each."""
        queue = f"{self.space}.q.jobs"
        count = self.length_of("q.jobs")
        return [self.wire.channel.basic_get(queue, auto_ack=True)[1:] for _ in range(count)]

    def send_again(self, messages):
        for properties, body in messages:
            self.wire.channel.basic_publish(self.space, TOPIC, body, properties)

    def send_packets(self, version, bodies, *flags):
        command = ("stream", "send", "oslo.wind", "--stream-id=mast", HEADER, *flags)
        self.lines_of(version.warren, *command, input=as_lines(bodies))

    def read_packets(self, start, count):
        flags = (f"--from={start}", f"--count={count}", "--envelope")
        return self.lines_of(self.reader.warren, "stream", "read", "oslo.wind", *flags)


class Retries(QueueTest):
    def setUp(self):
        super().setUp()
        self.declare(self.writer)

    def assert_dead(self, version, bodies, **fields):
        self.await_length("dead.jobs", len(bodies))
        letters = self.dead_letters(version)
        queue = f"{self.space}.q.jobs"
        self.assert_whole(by_number(letters), bodies, topic=TOPIC, queue=queue, **fields)
        # The writer's own listing vouches for what the test cannot know, such as the time.
        self.assertEqual(letters, self.dead_letters(self.writer))

    def assert_replayed(self, version, bodies):
        replayed = self.lines_of(version.warren, "dead", "replay", "jobs")
        self.assertEqual(replayed, [{"replayed": len(bodies)}])
        messages = self.work(version, "ack", len(bodies))
        self.assert_whole(by_number(messages), bodies, topic=TOPIC, attempt=1)
        self.assertEqual(self.dead_letters(version), [])

    def test_the_count_of_attempts_goes_on_from_one_version_to_the_other(self):
        self.publish(self.writer, ONE)
        for attempt, version in enumerate((self.writer, self.reader, self.writer), 1):
            messages = self.work(version, "retry", 1, DELAY_MS="200")
            self.assert_whole(messages, ONE, topic=TOPIC, attempt=attempt)
        self.assert_dead(self.reader, ONE, attempts=ATTEMPTS, reason=f"attempt {ATTEMPTS} failed")
        self.assert_replayed(self.reader, ONE)

    def test_a_retry_queue_is_shared_and_keeps_the_retries_that_wait(self):
        for count, version in enumerate((self.writer, self.reader), 1):
            self.publish(version, FEW)
            self.work(version, "retry", len(FEW), DELAY_MS=str(HOUR_MS))
            self.await_length(f"retry.{HOUR_MS}.{self.space}.q.jobs", count * len(FEW))

    def test_parts_of_a_pack_that_were_retried(self):
        # The retries would wait an hour, so the test moves them to their queue itself.
        waiting = f"retry.{HOUR_MS}.{self.space}.q.jobs"
        self.publish_packs(self.writer)
        self.work(self.writer, "retry", len(BODIES), DELAY_MS=str(HOUR_MS))
        self.await_length(waiting, len(BODIES))
        self.wire.consume(f"{self.space}.{waiting}")
        for properties, body in [self.wire.receive() for _ in BODIES]:
            self.wire.channel.basic_publish("", f"{self.space}.q.jobs", body, properties)
        messages = self.work(self.reader, "ack", len(BODIES))
        self.assert_whole(by_number(messages), BODIES, topic=TOPIC, attempt=2)

    def test_rejected_messages_are_listed_and_replayed(self):
        self.publish(self.writer, FEW)
        self.work(self.writer, "reject", len(FEW))
        self.assert_dead(self.reader, FEW, attempts=1, reason="it is not wanted")
        self.assert_replayed(self.reader, FEW)

    def test_both_versions_add_to_the_same_dead_letters(self):
        for version, body in zip((self.writer, self.reader, self.writer), FEW):
            self.publish(version, [body])
            self.work(version, "reject", 1)
        self.assert_dead(self.reader, FEW, attempts=1, reason="it is not wanted")


class DeliveryLimit(QueueTest):
    def test_letters_that_a_release_has_listed_to_their_limit_survive_todays_lists(self):
        limit = 2
        arguments = {"x-queue-type": "quorum", "x-delivery-limit": limit}
        self.wire.channel.queue_declare(f"{self.space}.dead.jobs", durable=True, arguments=arguments)
        self.declare(self.release)
        self.publish(self.release, FEW)
        self.work(self.release, "reject", len(FEW))
        for _ in range(limit):
            self.await_length("dead.jobs", len(FEW))
            self.dead_letters(self.release)
        self.await_length("dead.jobs", len(FEW))
        command = (TODAY.warren, "dead", "list", "jobs", "--envelope")
        letters = self.lines_of(*command)
        self.assertEqual(bodies_of(letters), FEW)
        self.assertEqual(self.lines_of(*command), letters)

        self.lines_of(TODAY.warren, "dead", "purge", "jobs", f"--id={letters[0]['dead_id']}")
        self.lines_of(self.release.warren, "dead", "replay", "jobs")
        messages = self.work(self.release, "ack", len(FEW) - 1)
        self.assertEqual(bodies_of(by_number(messages)), FEW[1:])


class Properties(QueueTest):
    def test_a_release_verifies_properties_and_typed_headers_after_either_version_retries(self):
        typed = {"table": {"at": {"$timestamp": 5}, "price": {"$decimal": "1.5"}, "no": False}}
        flags = ["--priority=0", "--ttl=1h", "-Ptimestamp=0", "-Pcluster_id=c", "-Preply_to=r"]
        flags += [f"--json-header=typed={json.dumps(typed)}", self.key_file()]
        self.declare(self.release)
        for worker in (TODAY, self.release):
            self.publish(TODAY, FEW, *flags)
            self.work(worker, "retry", len(FEW), DELAY_MS="50")
            messages = self.read(self.release, len(FEW), self.key_file())
            self.assert_whole(by_number(messages), FEW, topic=TOPIC)
            self.assertEqual(messages[0]["headers"]["typed"], {"table": {"at": 5, "price": 1.5, "no": False}})


def load_tests(*_):
    return unittest.TestSuite(
        [
            *in_both_directions(Queues, "writer", "reader"),
            *in_both_directions(Retries, "writer", "reader"),
            *(cases_of(Properties, release=release) for release in RELEASES),
            *(cases_of(DeliveryLimit, release=release) for release in RELEASES),
        ]
    )


if __name__ == "__main__":
    unittest.main()
