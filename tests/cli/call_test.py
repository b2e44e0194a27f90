"""`warren call`."""

import base64
import json
import subprocess
import unittest

from programs import PATIENCE, WARREN, ProgramTest


class Call(ProgramTest):
    def echo(self, *arguments, **keywords):
        return self.warren("call", "mirror", "echo", *arguments, **keywords)

    def test_a_body_goes_and_comes_back_as_it_is(self):
        self.listen("serve", "mirror", "--echo")
        for body in ['{"b": 19.990,  "a":123456789012345678901234567890}', '"é\\u0000"', "-5"]:
            self.assertEqual(self.output_of(self.echo(body)).decode(), body + "\n")
        self.assertEqual(self.output_of(self.echo("--", "null")), b"null\n")
        self.assertEqual(self.output_of(self.echo()), b"\n")

    def test_standard_input_may_have_a_bom_and_span_many_frames(self):
        self.listen("serve", "mirror", "--echo")
        for body in [b'{\r\n "a": 1\r\n}\r\n', b'"%s"\n' % (b"x" * 1_000_000)]:
            self.assertEqual(self.output_of(self.echo("-", input=b"\xef\xbb\xbf" + body)), body)

    def test_malformed_json_is_2_and_names_its_position(self):
        self.assert_exit(self.echo('{"a": }'), 2, "line 1, column 7")
        self.assert_exit(self.echo("-", input=b'{\n"a": 1,\n}'), 2, "line 3, column 1")
        self.assert_exit(self.echo("-", input=b""), 2, "malformed JSON")
        self.assert_exit(self.echo("-", input=b"[" * 100_000), 2, "depth")
        self.assert_exit(self.echo("-", input="{}".encode("utf-16")), 2, "UTF-8")

    def test_endless_input_is_refused(self):
        result = self.run_program("sh", "-c", 'yes 1 | "$0" call mirror echo -', WARREN)
        self.assert_exit(result, 2, "limit of 16777216 bytes")

    def test_an_unknown_operation_is_1(self):
        self.listen("serve", "mirror", "--echo")
        self.assert_exit(self.warren("call", "mirror", "shout"), 1, "400 bad_request", "shout")

    def test_a_service_without_workers_is_3(self):
        self.peer().declare("mirror")
        for duration in ["50ms", "0.05s", "0.05", "50 MS"]:
            self.assert_exit(self.echo("--timeout", duration), 3, "mirror")

    def test_an_unknown_service_is_4_at_once(self):
        self.assert_exit(self.echo("--timeout", "1h"), 4, "mirror")

    def test_output_that_cannot_be_written_is_an_error(self):
        self.listen("serve", "mirror", "--echo")
        with open("/dev/full", "wb") as full:
            result = subprocess.run(
                [WARREN, "call", "mirror", "echo", "1"],
                env=self.environment,
                stdout=full,
                stderr=subprocess.PIPE,
                timeout=PATIENCE,
            )
        self.assertEqual(result.returncode, 2)
        self.assertIn(b"No space left", result.stderr)

    def test_an_envelope_is_one_line_with_the_numbers_untouched(self):
        self.listen("serve", "mirror", "--echo")
        line = self.output_of(self.echo("--envelope", '{\n"price": 19.990\n}\n'))
        self.assertEqual(line.count(b"\n"), 1)
        self.assertIn(b"19.990", line)
        wanted = {"service": "mirror", "content_type": "application/json", "body": {"price": 19.99}}
        envelope = json.loads(line)
        self.assertEqual({key: envelope[key] for key in wanted}, wanted)

    def test_an_envelope_holds_text_as_a_string_and_bytes_as_base64(self):
        self.listen("serve", "s", "--op", r"text=printf 'a\nb'", "--op", r"bytes=printf '\377\0'")
        text = json.loads(self.output_of(self.warren("call", "s", "text", "--envelope")))
        self.assertEqual((text["content_type"], text["body"]), ("text/plain", "a\nb"))
        binary = json.loads(self.output_of(self.warren("call", "s", "bytes", "--envelope")))
        self.assertEqual(base64.b64decode(binary["body_base64"]), b"\xff\0")


if __name__ == "__main__":
    unittest.main()
