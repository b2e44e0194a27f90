"""The warren command with --key-file."""

import json
import unittest

from programs import PATIENCE, ProgramTest


class KeyFile(ProgramTest):
    def keys(self, secret):
        path = self.folder / f"keys-{secret[:1]}"
        path.write_text(f"jan {secret}\n")
        return f"--key-file={path}"

    def test_only_a_caller_with_the_key_is_served(self):
        right, wrong = self.keys("a" * 32), self.keys("b" * 32)
        self.listen("serve", "calc", "--echo", right)
        self.assertEqual(self.output_of(self.warren(right, "call", "calc", "echo", "1")), b"1\n")
        self.assert_exit(self.warren("call", "calc", "echo", "1"), 1, "401 unsigned")
        self.assert_exit(self.warren(wrong, "call", "calc", "echo", "1"), 1, "different secrets")

    def test_a_listener_prints_only_what_is_signed(self):
        keys = self.keys("a" * 32)
        for listening, sending in (
            (("sub", "news"), ("pub", "news")),
            (("events",), ("emit", "order.paid")),
            (("stream", "read", "probe"), ("stream", "send", "probe")),
        ):
            listener = self.listen(*listening, keys, "--count", "1", "--envelope")
            self.output_of(self.warren(*sending, input=b'"forged"\n'))
            self.output_of(self.warren(*sending, keys, input=b'"true"\n'))
            self.assertEqual(listener.wait(PATIENCE), 0)
            self.assertEqual(json.loads(listener.stdout.read())["body"], "true")

    def test_a_bad_key_file_stops_the_command(self):
        for command in (("call", "calc", "echo"), ("serve", "calc", "--echo"), ("pub", "a", "1")):
            self.assert_exit(self.warren(*command, self.keys("short")), 2, "line 1", "5 bytes")
            self.assert_exit(self.warren(*command, "--key-file", ""), 2, "No such file")


if __name__ == "__main__":
    unittest.main()
