"""`warren dead`, and letters that only another client could have sent."""

import json
import signal
import unittest

import pika
from programs import ADMIN_URL, PATIENCE, ProgramTest


class DeadLetters(ProgramTest):
    arguments = None  # Of the dead-letter queue.

    def setUp(self):
        super().setUp()
        self.wire = self.peer()
        self.wire.channel.confirm_delivery()
        self.queue, self.dead = f"{self.space}.q.jobs", f"{self.space}.dead.jobs"
        self.output_of(self.warren("queue", "bind", "jobs", "job.*"))

    def length_of(self, queue):
        arguments = self.arguments if queue == self.dead else None
        declared = self.wire.channel.queue_declare(queue, durable=True, arguments=arguments)
        return declared.method.message_count

    def plant(self, body, topic="job.run", type=None, **headers):
        """Puts a letter straight into the dead letters."""
        self.length_of(self.dead)
        route = {"dead-queue": self.queue, "original-exchange": self.space, "original-key": topic}
        properties = pika.BasicProperties(type=type, headers={**route, **headers})
        self.wire.channel.basic_publish("", self.dead, body, properties)

    def dead_output(self, verb, *flags):
        return self.output_of(self.warren("dead", verb, "jobs", *flags))

    def envelopes(self):
        return [json.loads(line) for line in self.dead_output("list", "--envelope").splitlines()]

    def bury(self, body, **properties):
        """Returns the envelope of a message that a subscriber cannot even print."""
        self.length_of(self.dead)
        self.listen("sub", "--queue", "jobs")
        properties = pika.BasicProperties(**properties)
        self.wire.channel.basic_publish(self.space, "job.run", body, properties)
        self.assert_eventually(lambda: self.length_of(self.dead) == 1)
        return json.loads(self.dead_output("list", "--envelope"))


class DeadCommandTest(DeadLetters):
    def test_a_list_shows_bodies_or_envelopes(self):
        self.assertEqual(self.dead_output("list"), b"")
        self.plant(b'{"n": 1}', **{"dead-reason": "no", "failed-attempts": 4, "dead-at": 86400500})
        self.plant(b"two", "job.other", **{"dead-at": 86400501})
        self.assertEqual(self.dead_output("list"), b'{"n": 1}\ntwo\n')
        self.assertEqual(self.dead_output("list", "--topic", "job.other"), b"two\n")
        letter = json.loads(self.dead_output("list", "--envelope", "--count", "1"))
        del letter["headers"]
        self.assertRegex(letter.pop("dead_id"), "^[0-9a-f]{16}$")
        self.assertEqual(
            letter,
            {
                "topic": "job.run",
                "queue": self.queue,
                "reason": "no",
                "attempts": 4,
                "time": "1970-01-02T00:00:00Z",
                "properties": {},
                "body": {"n": 1},
            },
        )

    def test_replay_and_purge_say_how_many(self):
        for number in range(5):
            self.plant(str(number))
        self.assertEqual(self.dead_output("purge", "--count", "1"), b'{"removed":1}\n')
        self.assertEqual(self.dead_output("replay", "--count", "2"), b'{"replayed":2}\n')
        self.assertEqual(self.dead_output("purge"), b'{"removed":2}\n')
        handled = self.output_of(self.warren("sub", "--queue", "jobs", "--count", "2"))
        self.assertEqual(handled, b"1\n2\n")

    def test_ids_choose_letters(self):
        self.assert_exit(self.warren("dead", "purge", "jobs", "--id", "x"), 4, 'the id "x"')
        for number in range(4):
            self.plant(str(number))
        ids = [letter["dead_id"] for letter in self.envelopes()]
        self.assertEqual(self.dead_output("list", "--id", ids[3], "--id", ids[1]), b"1\n3\n")
        self.assertEqual(self.dead_output("replay", "--id", ids[2]), b'{"replayed":1}\n')
        result = self.warren("dead", "purge", "jobs", "--id", ids[2], "--id", ids[1])
        self.assertEqual((result.returncode, result.stdout), (4, b'{"removed":1}\n'))
        self.assertIn(f'has the id "{ids[2]}"', result.stderr)
        self.assert_exit(self.warren("dead", "purge", "jobs", "--id", ""), 2, "--id is empty")
        many = [f"--id=missing-{number}" for number in range(100)]
        self.assert_exit(self.warren("dead", "purge", "jobs", *many), 4, '"missing-0"', " more")
        self.assertEqual([letter["dead_id"] for letter in self.envelopes()], [ids[0], ids[3]])

    def test_the_queue_command_counts_and_purges_them_all(self):
        for number in range(3):
            self.plant(str(number))
        self.dead_output("list", "--count", "1")
        for verb, field in (("stats", "messages"), ("stats", "messages"), ("purge", "removed")):
            result = self.warren("queue", verb, "--dead", "jobs")
            self.assertEqual(json.loads(self.output_of(result))[field], 3)

    def test_exit_statuses_name_the_trouble(self):
        for verb in ("list", "replay", "purge"):
            self.assert_exit(self.warren("dead", verb, "jbos"), 4, "jbos")
            self.assert_exit(self.warren("dead", verb), 2, "NAME")
        self.plant(b"1", **{"dead-queue": f"{self.space}.gone"})
        self.assert_exit(self.warren("dead", "replay", "jobs"), 4, "stays", ".gone")
        self.assertEqual(self.dead_output("list"), b"1\n")

    def test_a_list_whose_reader_leaves_ends_quietly(self):
        for _ in range(3):
            self.plant(b"x" * 100_000)
        program = self.start("dead", "list", "jobs")
        program.stdout.read(1)
        program.stdout.close()
        self.assertEqual(program.wait(PATIENCE), 0)
        self.assertEqual(self.length_of(self.dead), 3)

    def test_a_replay_that_is_killed_loses_nothing(self):
        bodies = {str(number).encode() for number in range(600)}
        for body in bodies:
            self.plant(body)
        program = self.start("dead", "replay", "jobs")
        self.assert_eventually(lambda: self.length_of(self.queue) > 0)
        program.stop(signal.SIGKILL)
        found = set()

        def is_all_found():
            for queue in (self.queue, self.dead):
                while (body := self.wire.channel.basic_get(queue, auto_ack=True)[2]) is not None:
                    found.add(body)
            return found == bodies

        self.assert_eventually(is_all_found)

    def test_a_signed_request_past_its_deadline_stays(self):
        self.plant(b"signed", type="run", **{"reply-by": 1000, "signature": "v1:any:thing"})
        self.plant(b"plain", type="run", **{"reply-by": 1000})
        result = self.warren("dead", "replay", "jobs")
        self.assertEqual((result.returncode, result.stdout), (5, b'{"replayed":1}\n'))
        self.assertIn("past its deadline", result.stderr)
        self.assertEqual(self.dead_output("list"), b"signed\n")

    def test_headers_that_cannot_be_decoded_are_kept_as_bytes(self):
        headers = {"innermost": 1}
        for _ in range(20):
            headers = {"deeper": headers}
        letter = self.bury(b"1", headers=headers)
        self.assertIn("nested", letter["reason"])
        self.assertIn("innermost", letter["headers"]["undecoded-headers"])
        self.assertEqual(self.dead_output("replay"), b'{"replayed":1}\n')

    def test_headers_over_the_limit_are_kept_as_far_as_a_frame_allows(self):
        letter = self.bury(b"1", headers={"large": "x" * 100_000, "middling": "y" * 30_000, "a": "b"})
        self.assertIn("the limit is", letter["reason"])
        self.assertEqual(letter["headers"]["dropped-headers"], 1)
        self.assertEqual((len(letter["headers"]["middling"]), letter["headers"]["a"]), (30_000, "b"))

    def test_a_frame_full_of_tiny_headers_is_given_up_too(self):
        letter = self.bury(b"1", headers={f"{number:x}": None for number in range(20_000)})
        self.assertGreater(letter["headers"]["dropped-headers"], 0)

    def test_a_malformed_pack_is_listed_and_replayed_and_comes_back(self):
        letter = self.bury(b"\x01\xff", content_type="application/x-warren-pack")
        self.assertIn("cut short", letter["reason"])
        self.assertEqual(letter["body_base64"], "Af8=")
        self.assertEqual(self.dead_output("replay"), b'{"replayed":1}\n')
        self.assert_eventually(lambda: self.length_of(self.dead) == 1)

    def test_a_copy_goes_to_no_queue_that_the_sender_named_and_does_not_expire(self):
        other = self.wire.channel.queue_declare("", exclusive=True).method.queue
        pack = "application/x-warren-pack"
        self.bury(b"", content_type=pack, headers={"CC": [other]}, expiration="600000")
        self.assertIsNone(self.wire.channel.basic_get(self.dead)[1].expiration)
        self.assertIsNone(self.wire.channel.basic_get(other)[0])


class QuorumTest(DeadCommandTest):
    """The same, where one return is as many as a letter survives."""

    arguments = {"x-queue-type": "quorum", "x-delivery-limit": 1}


class NoReturnsTest(DeadLetters):
    arguments = {"x-queue-type": "quorum", "x-delivery-limit": 0}

    def publish(self, body, **properties):
        self.length_of(self.dead)
        self.wire.channel.basic_publish("", self.dead, body, pika.BasicProperties(**properties))

    def take(self, queue):
        return self.wire.channel.basic_get(queue, auto_ack=True)[1]

    def test_a_letter_keeps_its_properties_and_headers(self):
        headers = {"x-death": [{"count": 1}], "nested": {"a": [1, "b"]}, "bytes": b"\xff", "no": None}
        properties = dict(
            content_type="text/plain",
            content_encoding="identity",
            message_id="m",
            app_id="a",
            type="t",
            reply_to="r",
            correlation_id="c",
            timestamp=1234,
            delivery_mode=2,
        )
        self.publish(b"1", headers=headers, **properties)
        self.assertEqual(self.envelopes(), self.envelopes())
        kept = self.take(self.dead)
        self.assertEqual({name: getattr(kept, name) for name in properties}, properties)
        self.assertEqual({name: kept.headers[name] for name in headers}, headers)

    def test_a_letter_of_another_system_keeps_its_topic_and_goes_to_no_other_queue(self):
        self.length_of(self.dead)
        other = self.wire.channel.queue_declare("", exclusive=True).method.queue
        self.wire.channel.queue_bind(self.dead, self.space, "elsewhere")
        deep = {"innermost": 1}
        for _ in range(20):
            deep = {"deeper": deep}
        for headers in ({"CC": [other]}, deep):
            user = pika.URLParameters(ADMIN_URL).credentials.username
            properties = pika.BasicProperties(headers=headers, user_id=user)
            self.wire.channel.basic_publish(self.space, "elsewhere", b"1", properties)
        letters = self.envelopes()
        self.assertEqual([letter["topic"] for letter in letters], ["elsewhere"] * 2)
        self.assertIn("innermost", letters[1]["headers"]["undecoded-headers"])
        self.assertEqual(self.envelopes(), letters)
        self.assertIsNone(self.take(other))

    def test_priorities_hide_no_letter_and_come_back_in_a_replay(self):
        priorities = [9, None, 9, 9, 2, 9, 9, 9, None, 9, 9, 9]
        for time, priority in enumerate(priorities, 1):
            headers = {"dead-queue": self.queue, "dead-at": time}
            self.publish(str(time), priority=priority, headers=headers)
        for _ in range(2):
            self.assertEqual([letter["body"] for letter in self.envelopes()], [*range(1, 13)])
        self.dead_output("replay")
        replayed = [self.take(self.queue).priority for _ in priorities]
        self.assertCountEqual(replayed, priorities)

    def test_a_signed_letter_is_still_valid_after_lists(self):
        keys = self.folder / "keys"
        keys.write_text(f"jan {'a' * 32}\n")
        self.length_of(self.dead)
        worker = ("sub", "--queue", "jobs", "--count", "1", f"--key-file={keys}")
        self.output_of(self.warren("pub", "job.run", "7", f"--key-file={keys}"))
        self.output_of(self.warren(*worker, "--exec", "false", "--retries", "0"))
        self.assertEqual(self.envelopes(), self.envelopes())
        self.dead_output("replay")
        self.assertEqual(self.output_of(self.warren(*worker)), b"7\n")

    def test_a_signal_during_a_list_returns_no_letter(self):
        numbers = range(60)
        for number in numbers:
            self.plant(str(number))
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            program = self.start("dead", "list", "jobs")
            while program.poll() is None and self.length_of(self.dead) == len(numbers):
                pass
            self.assertIn(program.stop(number), (0, -number))
        self.assertEqual([letter["body"] for letter in self.envelopes()], [*numbers])


class KilledTest(DeadLetters):
    arguments = {"x-queue-type": "quorum", "x-delivery-limit": 5}

    def test_lists_that_are_killed_lose_repeat_and_reorder_nothing(self):
        numbers = range(60)
        for number in numbers:
            self.plant(str(number), **{"x-dead-serial": number})
        for round in range(8):
            program = self.start("dead", "list", "jobs")
            for _ in range(round * 3 + 1):
                while program.poll() is None and not self.is_being_read():
                    pass
            program.stop(signal.SIGKILL)
        self.assertEqual([letter["body"] for letter in self.envelopes()], [*numbers])
        self.assertEqual(self.length_of(self.dead), len(numbers))

    def is_being_read(self):
        return self.wire.channel.queue_declare(self.dead, passive=True).method.consumer_count


if __name__ == "__main__":
    unittest.main()
