"""The `warren stream` commands, on RabbitMQ."""

import json
import shlex
import unittest

from programs import WARREN, ProgramTest

ROUTE = "oslo.wind"


class Stream(ProgramTest):
    def setUp(self):
        super().setUp()
        self.addCleanup(self.warren, "stream", "delete", ROUTE)

    def send(self, *arguments, route=ROUTE, **keywords):
        return self.warren("stream", "send", route, *arguments, **keywords)

    def read(self, place, count, *flags, route=ROUTE):
        return self.output_of(
            self.warren("stream", "read", route, "--from", place, "--count", str(count), *flags)
        )

    def test_what_was_sent_is_read_later_from_any_place(self):
        self.output_of(self.send(input=b"0\n1\n2\n"))
        self.output_of(self.send("3", "--stream-id", "mast"))
        for place in ("first", "0", "1h", "2001-02-03", "2001-02-03T04:05:06+01:00"):
            self.assertEqual(self.read(place, 4), b"0\n1\n2\n3\n", place)
        self.assertEqual(self.read("2", 2), b"2\n3\n")
        last = json.loads(self.read("last", 1, "--envelope"))
        names = ("point", "route", "stream_id", "offset", "body")
        self.assertEqual([last[name] for name in names], ["data", ROUTE, "mast", 3, 3])
        readers = [
            self.listen("stream", "read", ROUTE, "--from", place, "--count", "1")
            for place in ("next", "2100-01-01 00:00")
        ]
        self.output_of(self.send("4"))
        self.assertEqual([self.printed_by(reader) for reader in readers], [b"4\n", b"4\n"])

    def test_lines_are_taken_as_saved_up_to_a_malformed_one(self):
        self.output_of(self.send(input=b'\xef\xbb\xbf{"a": 19.99}\r\n\r\n  \n2'))
        self.assert_exit(self.send(input=b"3\n\n{\n5\n"), 2, "JSON at line 3", "with 1 sent")
        self.assert_exit(self.send(input=b" " * (17 << 20)), 2, "over the limit", "line 1")
        self.output_of(self.send("4"))
        self.assertEqual(self.read("first", 4), b'{"a": 19.99}\n2\n3\n4\n')

    def test_packed_packets_are_replayed_one_by_one(self):
        lines = b"".join(b"%d\n" % number for number in range(500))
        self.output_of(self.send("--packed", input=lines))
        self.assertEqual(self.read("first", 500), lines)

    def test_a_reader_that_resumes_inside_a_pack_misses_nothing(self):
        self.output_of(self.send("--packed", input=b"".join(b"%d\n" % n for n in range(500))))
        last = json.loads(self.read("first", 300, "--envelope").splitlines()[-1])
        self.assertLessEqual(int(self.read(str(last["offset"] + 1), 1)), last["body"] + 1)

    def test_a_packet_that_could_not_be_printed_is_not_given_up(self):
        self.output_of(self.send("--packed", input=b"".join(b"%d\n" % n for n in range(500))))
        line = f"{shlex.quote(str(WARREN))} stream read {ROUTE} --from first > /dev/full"
        result = self.run_program("bash", "-c", line)
        self.assert_exit(result, 2, "No space left")
        self.assertNotIn("requeue", result.stderr)

    def test_bytes_come_back_as_they_went(self):
        data = bytes(range(256)) * 10
        self.output_of(self.send("--raw", "1KiB", input=data))
        self.assertEqual(self.read("first", 3, "--raw"), data)

    def test_a_live_expression_needs_nothing_retained(self):
        reader = self.listen("stream", "read", "*.wind", "--point", "raw", "--count", "1")
        self.output_of(self.send("1", "--no-retain"))
        self.output_of(self.send("2", "--no-retain", "--point", "raw"))
        self.assertEqual(self.printed_by(reader), b"2\n")
        self.assert_exit(self.warren("stream", "delete", ROUTE), 4, "not retained")

    def test_an_expression_replays_once_it_is_retained(self):
        self.assert_exit(self.warren("stream", "read", "#", "--from", "first"), 4, "not retained")
        self.output_of(self.warren("stream", "retain", "#"))
        for route in "ab":
            self.output_of(self.send(f'"{route}"', "--no-retain", route=route))
        self.assertEqual(self.read("first", 2, route="#"), b'"a"\n"b"\n')
        self.output_of(self.warren("stream", "delete", "#"))

    def test_limits_are_set_once(self):
        self.output_of(self.send("1", "--retain-size", "1MiB", "--retain-for", "7d"))
        self.output_of(self.send("2", "--retain-size", "1024K", "--retain-for", "168h"))
        self.output_of(self.send("3"))
        self.assert_exit(self.send("4", "--retain-size", "1MiB", "--retain-for", "1d"), 5, "age")

    def test_what_is_wrong_is_named(self):
        self.assert_exit(self.send("1", route="*.wind"), 2, "wildcard")
        self.assert_exit(self.send("--retain-size", "lots"), 2, "a size such as")
        self.assert_exit(self.send("--retain-for", "1d", "--no-retain"), 2, "takes no limits")
        for place in ("start", "-1", "1.5", "", "9" * 30):
            self.assert_exit(self.warren("stream", "read", ROUTE, "--from", place), 2, "--from")


if __name__ == "__main__":
    unittest.main()
