"""`warren pub`, `warren sub` and `warren queue`, on RabbitMQ."""

import json
import os
import shlex
import signal
import subprocess
import unittest

from programs import ADMIN_URL, PATIENCE, WARREN, ProgramTest


class PubSubTest(ProgramTest):
    def pub(self, *arguments, **keywords):
        self.output_of(self.warren("pub", *arguments, **keywords))

    def queue(self, *arguments):
        return json.loads(self.output_of(self.warren("queue", *arguments)) or "null")

    def collect(self, *bodies):
        """Makes the queue "q" for the topic "t"."""
        self.queue("bind", "q", "t")
        self.addCleanup(self.warren, "queue", "delete", "q")
        self.pub("t", input="".join(f"{body}\n" for body in bodies).encode())

    def take(self, count, *flags):
        return self.output_of(self.warren("sub", "--queue", "q", "--count", str(count), *flags))

    def assert_left(self, count):
        expected = {"queue": f"{self.space}.q.q", "messages": count, "consumers": 0}
        self.assert_eventually(lambda: self.queue("stats", "q") == expected)


class Topics(PubSubTest):
    def test_each_subscriber_prints_what_its_patterns_match_as_it_was_sent(self):
        one = self.listen("sub", "*.wind", "--count", "1")
        both = self.listen("sub", "oslo.#", "lima.*", "--count", "2")
        self.pub("oslo.rain.today", "19.99")
        self.pub("rome.rain", "0")
        self.pub("lima.wind", "-", input=b'{"a":\n 1}')
        self.assertEqual(self.printed_by(one), b'{"a":\n 1}\n')
        self.assertEqual(self.printed_by(both), b'19.99\n{"a":\n 1}\n')

    def test_the_envelope_has_the_topic_and_the_headers(self):
        listener = self.listen("sub", "#", "--envelope", "--count", "1")
        self.pub("a.é", "-3.5", "-H", "unit=C")
        message = json.loads(self.printed_by(listener))
        names = ("topic", "redelivered", "headers", "body")
        self.assertEqual([message[name] for name in names], ["a.é", False, {"unit": "C"}, -3.5])

    def test_ordered_messages_are_numbered_and_each_run_is_a_source(self):
        listener = self.listen("sub", "t", "--ordered", "--envelope", "--count", "4")
        for lines in (b"1\n2\n", b"3\n4\n"):
            self.pub("t", "--ordered", input=lines)
        messages = [json.loads(line) for line in self.printed_by(listener).splitlines()]
        numbers = [(message["body"], message["headers"]["seq"]) for message in messages]
        self.assertEqual(numbers, [(1, 1), (2, 2), (3, 1), (4, 2)])
        self.assertEqual(len({message["headers"]["source"] for message in messages}), 2)

    def test_what_is_wrong_is_named(self):
        self.assert_exit(self.warren("pub", "t", "hello"), 2, "malformed JSON")
        self.assert_exit(self.warren("pub", "t" * 256, "1"), 2, "255")
        self.assert_exit(self.warren("sub"), 2, "needs a PATTERN")
        self.assert_exit(self.warren("sub", "t", "t" * 256), 2, "255")
        self.assert_exit(self.warren("sub", "t", "--exec", ""), 2, "no command")
        self.assert_exit(self.warren("sub", "t", "--gap-timeout", "1s"), 2, "needs --ordered")
        self.assert_exit(self.warren("sub", "t", "--retries", "0"), 2, "only --exec")


class Lines(PubSubTest):
    def test_they_are_taken_as_saved(self):
        self.collect()
        long = b'"%s"' % (b"x" * 200_000)
        self.pub("t", input=b'\xef\xbb\xbf{"a": 19.99}\r\n\r\n \t\n%s\n"\xc3\xa9"' % long)
        self.assertEqual(self.take(3), b'{"a": 19.99}\n%s\n"\xc3\xa9"\n' % long)
        self.assert_left(0)

    def test_a_malformed_one_is_named_and_only_those_before_it_are_sent(self):
        self.collect()
        for lines, words in [
            (b"1\r\n\r\n2\r\n{\r\n9\r\n", ["JSON at line 4", "with 2 sent"]),
            (b"3\n9\x00\n", ["line 2 with 1 sent"]),
            ("9\n".encode("utf-16"), ["UTF-8", "line 1 with 0 sent"]),
            (b"4\n" + b"9" * (17 << 20), ["over the limit", "line 2 with 1 sent"]),
        ]:
            self.assert_exit(self.warren("pub", "t", input=lines), 2, *words)
        self.assertEqual(self.take(4), b"1\n2\n3\n4\n")
        self.assert_left(0)

    def test_a_refusal_is_told_while_the_input_is_still_open(self):
        channel = self.peer().channel
        channel.exchange_declare(self.space, "topic", durable=True)
        full = {"x-max-length": 0, "x-overflow": "reject-publish"}
        name = channel.queue_declare("", exclusive=True, arguments=full).method.queue
        channel.queue_bind(name, self.space, "t")
        publisher = self.start("pub", "t", stdin=subprocess.PIPE)
        publisher.type(b"1\n")
        self.assertEqual(publisher.wait(PATIENCE), 5)
        publisher.await_notice(
            "warren: stopped at line 1 with 0 sent, and 1 more that may not have arrived"
        )


class Output(PubSubTest):
    def pipeline(self, rest):
        line = f"{shlex.quote(str(WARREN))} sub --queue q {rest}"
        return self.run_program("bash", "-o", "pipefail", "-c", line)

    def test_it_ends_with_head_even_if_no_other_message_comes(self):
        self.collect(1)
        result = self.pipeline("| head -1")
        self.assertEqual((self.output_of(result), result.stderr), (b"1\n", "ready\n"))

    def test_a_message_that_could_not_be_printed_stays_in_the_queue(self):
        self.collect(1, 2)
        self.assert_exit(self.pipeline("> /dev/full"), 2, "No space left")
        self.assert_left(2)
        reader, writer = os.pipe()
        os.close(reader)
        self.addCleanup(os.close, writer)
        for flags in ([], ["--exec", "cat"]):
            gone = self.start("sub", "--queue", "q", *flags, stdout=writer)
            self.assertEqual(gone.wait(PATIENCE), 0)
            self.assert_left(2)
        self.assert_returned(self.take(2), b"1\n2\n")

    def test_a_count_leaves_the_rest_in_order(self):
        self.collect(*range(5))
        self.assertEqual(self.take(2), b"0\n1\n")
        self.assertEqual(self.take(3), b"2\n3\n4\n")


class Exec(PubSubTest):
    def test_the_command_gets_the_body_or_the_envelope_as_text(self):
        self.collect('"$(echo no); `echo no`"', 2)
        self.assertEqual(self.take(1, "--exec", "cat"), b'"$(echo no); `echo no`"')
        message = json.loads(self.take(1, "--exec", "cat", "--envelope"))
        self.assertEqual((message["topic"], message["body"]), ("t", 2))

    def dead_letter(self):
        peer = self.peer()
        self.addCleanup(peer.channel.queue_delete, peer.consume(f"{self.space}.dead.q"))
        properties, body = peer.receive()
        return body, str(properties.headers)

    def test_with_no_retries_a_failure_is_a_dead_letter_and_the_next_message_follows(self):
        self.collect(1, 2)
        self.assertEqual(self.take(2, "--exec", "grep 2", "--retries", "0"), b"2\n")
        self.assert_left(0)
        body, headers = self.dead_letter()
        self.assertEqual(body, b"1")
        self.assertIn("exited with status 1", headers)

    def test_a_failing_command_is_retried_and_then_given_up(self):
        self.collect(7)
        flags = ["--exec", "cat; exit 9", "--retries", "2", "--retry-delay", "10ms"]
        result = self.warren("sub", "--queue", "q", "--count", "1", *flags)
        self.assertEqual(self.output_of(result), b"777")
        self.assertIn("attempt 2 of 3 failed: the command exited with status 9", result.stderr)
        self.assertEqual(self.dead_letter()[0], b"7")

    def test_an_event_that_fails_once_succeeds_on_its_retry(self):
        command = f"cat; ! mkdir {self.folder}/tried 2>/dev/null"
        listener = self.listen("events", "--exec", command, "--retry-delay", "10ms", "--count", "1")
        self.output_of(self.warren("emit", "a", "7"))
        self.assertEqual(self.printed_by(listener), b"77")

    def test_a_signal_lets_the_command_finish_and_a_kill_loses_nothing(self):
        self.collect(1, 2)
        release = self.folder / "release"
        command = f"echo started >&2; until [ -e {release} ] || ! kill -0 $PPID; do sleep 0.01; done"
        command += "; cat; echo"
        killed = self.listen("sub", "--queue", "q", "--exec", command)
        killed.await_notice("started")
        killed.stop(signal.SIGKILL)
        self.assert_left(2)
        drained = self.listen("sub", "--queue", "q", "--exec", command)
        drained.await_notice("started")
        drained.terminate()
        release.touch()
        self.assert_returned(self.printed_by(drained) + self.take(1), b"1\n2\n")


class Packed(PubSubTest):
    def test_each_sender_uses_fewer_messages_and_its_listener_sees_no_difference(self):
        count = 1000
        lines = b"".join(b"%d\n" % number for number in range(count))
        self.collect()
        for sender, listener, exchange in [
            ("pub t --ordered", "sub t --ordered", ""),
            ("emit t", "events", "--events"),
            ("stream send t --no-retain", "stream read t", "--point data"),
        ]:
            self.queue("bind", "q", "#", *exchange.split())
            reader = self.listen(*listener.split(), "--count", str(count))
            self.output_of(self.warren(*sender.split(), "--packed", input=lines))
            self.assertEqual(self.printed_by(reader), lines)
            self.assertLess(self.queue("purge", "q")["removed"], count)

    def test_a_count_that_ends_inside_a_pack_loses_nothing(self):
        self.collect()
        self.pub("t", "--packed", input=b"".join(b"%d\n" % number for number in range(500)))
        taken = self.take(123) + self.take(377)
        self.assertEqual(sorted(map(int, taken.split())), list(range(500)))
        self.assert_left(0)


class Queues(PubSubTest):
    def test_a_queue_is_bound_counted_purged_unbound_and_deleted(self):
        self.collect(1, 2)
        self.assert_left(2)
        self.assertEqual(self.queue("purge", "q")["removed"], 2)
        self.queue("bind", "q", "a.*", "b")
        self.queue("unbind", "q", "t", "b")
        for topic in ("t", "a.x", "b"):
            self.pub(topic, "1")
        self.assertEqual(self.queue("delete", "q")["removed"], 1)
        for line in ("stats q", "purge q", "delete q", "unbind q t"):
            self.assert_exit(self.warren("queue", *line.split()), 4, 'there is no queue "q"')

    def test_it_reaches_a_services_queue_and_any_other(self):
        self.listen("serve", "calc", "--echo")
        stats = self.queue("stats", "--service", "calc")
        self.assertEqual(stats, {"queue": f"{self.space}.rpc.calc", "messages": 0, "consumers": 1})
        self.assertEqual(self.queue("stats", "--foreign", stats["queue"]), stats)
        self.assert_exit(self.warren("queue", "stats", "calc"), 4, "add --service")
        self.assert_exit(self.warren("queue", "bind", "--foreign", self.space, "t"), 4)

    def test_it_counts_dead_letters(self):
        self.assert_exit(self.warren("queue", "stats", "--dead", "q"), 4, "no dead letters")
        self.collect(1, 2)
        self.assertEqual(self.queue("stats", "--dead", "q")["messages"], 0)
        self.output_of(self.warren(*"sub --queue q --exec false --retries 0 --count 2".split()))
        self.assertEqual(self.queue("stats", "--dead", "q")["messages"], 2)
        self.assertEqual(self.queue("delete", "--dead", "q")["removed"], 2)

    def test_a_sender_can_ask_to_hear_that_no_queue_took_a_message(self):
        self.collect()
        self.pub("t", "1", "--report-unroutable")
        self.pub("slip", "2")
        for command in ("pub", "emit"):
            result = self.warren(command, "slip", "3", "--report-unroutable")
            self.assert_exit(result, 4, "no queue takes", "slip")
        self.assert_left(1)

    def test_it_binds_to_events_points_and_other_exchanges(self):
        self.collect()
        self.queue("bind", "q", "--events", "*.*.order.#.~.#")
        self.queue("bind", "q", "--point", "raw", "a.*")
        binding = ("queue", "bind", "q", "--exchange", "amq.topic", self.space)
        self.output_of(self.warren(*binding, WARREN_URL=ADMIN_URL))  # amq.topic is in no space.
        self.output_of(self.warren("emit", "order.paid", "1"))
        self.output_of(self.warren("stream", "send", "a.b", "2", "--point", "raw", "--no-retain"))
        self.peer().channel.basic_publish("amq.topic", self.space, b"3")
        self.assertEqual(self.take(3), b"1\n2\n3\n")
        result = self.warren("queue", "bind", "q", "t", "--events", "--point", "raw")
        self.assert_exit(result, 2, "choose one")


if __name__ == "__main__":
    unittest.main()
