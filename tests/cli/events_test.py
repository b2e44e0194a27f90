"""`warren emit` and `warren events`, on RabbitMQ."""

import json
import time
import unittest

from programs import PATIENCE, ProgramTest


class Events(ProgramTest):
    def emit(self, *arguments, **keywords):
        self.output_of(self.warren("emit", *arguments, **keywords))

    def test_each_flag_narrows_the_filter(self):
        expected = {
            (): b"1\n2\n3\n4\n",
            ("--type", "order"): b"1\n2\n4\n",
            ("--type", "order", "--exact"): b"2\n4\n",
            ("--sub-type", "eu.*"): b"3\n4\n",
            ("--origin", "a"): b"2\n4\n",
            ("--origin-type", "till", "--origin", "a"): b"4\n",
        }
        listeners = {
            flags: self.listen("events", *flags, "--count", str(lines.count(b"\n")))
            for flags, lines in expected.items()
        }
        self.emit("order.placed", "1", "--origin", "host.a", "--origin-type", "till")
        self.emit("order", "2", "--origin", "a", "--sub-type", "eu")
        self.emit("orders", "3", "--sub-type", "eu.order")
        self.emit("order", "4", "--origin", "a", "--origin-type", "till", "--sub-type", "eu.no")
        for flags, listener in listeners.items():
            self.assertEqual(self.printed_by(listener), expected[flags], flags)

    def test_the_envelope_holds_every_field(self):
        listener = self.listen("events", "--envelope", "--count", "1")
        self.emit("a.#", "19.99", "--sub-type", "~ é", "--actor", "ada", "-H", "shift=late")
        event = json.loads(self.printed_by(listener))
        self.assertAlmostEqual(event["timestamp"], time.time(), delta=PATIENCE)
        self.assertEqual((len(event["id"]), event["headers"]["shift"]), (32, "late"))
        names = ("type", "sub_type", "origin", "origin_type", "actor", "body")
        self.assertEqual([event[n] for n in names], ["a.#", "~ é", "warren", "", "ada", 19.99])

    def test_it_emits_an_event_per_line_or_with_no_input_one_without_a_body(self):
        listener = self.listen("events", "--count", "3")
        self.emit("line", input=b"1\n2\n")
        self.assert_exit(self.warren("emit", "nothing"), 0, "no event was emitted")
        self.printed_by(self.start("emit", "ping"))
        self.assertEqual(self.printed_by(listener), b"1\n2\n\n")

    def test_a_queue_collects_for_every_filter_and_keeps_what_was_not_printed(self):
        for kind in ("a", "b"):
            self.assertEqual(self.listen("events", "--queue", "q", "--type", kind).stop(), 0)
        gone = self.listen("events", "--queue", "q", "--type", "a")
        gone.stdout.close()
        for number, kind in enumerate("acb"):
            self.emit(kind, str(number))
        self.assertEqual(gone.wait(PATIENCE), 0)
        self.assertIsNone(gone.notices.get(timeout=PATIENCE))
        result = self.warren("events", "--queue", "q", "--type", "a", "--count", "2")
        self.assert_returned(self.output_of(result), b"0\n2\n")

    def test_what_is_wrong_is_named(self):
        self.assert_exit(self.warren("emit", "a", "{"), 2, "malformed JSON")
        self.assert_exit(self.warren("emit", "", "1"), 2, "event type is empty")
        self.assert_exit(self.warren("emit", "a", "1", "--origin", "." * 99), 2, "limit is 255")
        self.assert_exit(self.warren("events", "--exact"), 2, "needs a type")
        self.assert_exit(self.warren("events", "--sub-type", "#.a.#"), 2, "too many #")


if __name__ == "__main__":
    unittest.main()
