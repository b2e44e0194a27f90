"""Bodies that Python's own gzip, zlib and json make, through pika and the command."""

import gzip
import json
import unittest
import zlib

import pika
from programs import ProgramTest

JSON = "application/json"
ORDER = b'{"n":7,"extra":18446744073709551615}'


class PikaBodies(ProgramTest):
    def setUp(self):
        super().setUp()
        self.pika = self.peer()

    def envelopes_of(self, *messages):
        reader = self.listen("sub", "t", "--envelope", f"--count={len(messages)}")
        for body, properties in messages:
            properties = pika.BasicProperties(**properties)
            self.pika.channel.basic_publish(self.space, "t", body, properties)
        lines = self.printed_by(reader).splitlines()
        return [json.loads(line, parse_constant=self.fail) for line in lines]

    def test_a_handler_gets_the_plain_body_and_an_echo_keeps_the_bytes(self):
        self.listen("serve", "s", "--echo", "--op", "cat=cat")
        for encoding, body in [
            ("gzip", gzip.compress(ORDER[:9]) + gzip.compress(ORDER[9:])),
            ("gzip, UTF-8", gzip.compress(ORDER)),
            ("deflate", zlib.compress(ORDER)),
            ("deflate", zlib.compress(ORDER)[2:-4]),
        ]:
            reply, result = self.pika.call("s", "cat", body, content_encoding=encoding)
            self.assertEqual((reply.content_encoding, result), (None, ORDER))
            reply, result = self.pika.call("s", "echo", body, content_encoding=encoding)
            self.assertEqual((reply.content_encoding, result), (encoding, body))

    def test_a_bomb_of_four_gibibytes_is_a_413(self):
        self.listen("serve", "s", "--echo")
        bomb = gzip.compress(bytes(4 << 20)) * 1024
        failure = json.loads(self.pika.call("s", "echo", bomb, content_encoding="gzip")[1])
        self.assertEqual(failure["code"], 413)
        self.assertIn("inflates to more than the limit of 16777216 bytes", failure["message"])

    def test_an_envelope_holds_the_value_as_standard_json(self):
        value = {"n": 2**64 - 1, "text": "påse \ud83d"}
        text = json.dumps(value).replace("\\u00e5", "å")
        envelopes = self.envelopes_of(
            (text.encode("utf-8-sig"), {"content_type": JSON}),
            (text.encode() + b"\0", {"content_type": JSON}),
            (text.encode("latin1"), {"content_type": JSON + "; charset=ISO-8859-1"}),
            (
                gzip.compress(text.encode("utf-16")),
                {"content_type": JSON, "content_encoding": "gzip:UTF-16"},
            ),
            (b"[NaN]", {"content_type": JSON}),
        )
        self.assertEqual([envelope["body"] for envelope in envelopes], [value] * 4 + ["[NaN]"])

    def test_the_command_sends_what_the_library_reads(self):
        self.listen("serve", "s", "--echo")
        body = '[NaN, 1e999, "\\ud83d", {"\\u0000": 1}]'
        result = self.output_of(self.warren("call", "s", "echo", body))
        self.assertEqual(result.decode(), body + "\n")
        refused = self.warren("pub", "t", input=b"1\n[NaN, oops]\n")
        self.assertNotEqual(refused.returncode, 0)
        self.assertIn("line 2, column 10: invalid token near 'oops'", refused.stderr)


if __name__ == "__main__":
    unittest.main()
