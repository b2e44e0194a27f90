"""The permissions that docs/operations.md gives are enough, and hold a user to one space."""

import os
import shlex
import unittest
from urllib.parse import urlsplit

from pages import blocks
from programs import BUILD, ROOT, ProgramTest


class Permissions(ProgramTest):
    def broker(self, action, *arguments):
        result = self.run_program(ROOT / "scripts/broker", action, self.folder / "broker", *arguments)
        return self.output_of(result).decode().strip()

    def setUp(self):
        super().setUp()
        port = urlsplit(self.broker("start", "--owner", str(os.getpid()))).port
        self.addCleanup(self.broker, "remove")
        self.broker("ctl", "add_user", "shop-user", "secret")
        (block,) = blocks("sh", "docs/operations.md")
        self.broker("ctl", *shlex.split(block.code)[1:])
        self.environment["WARREN_URL"] = f"amqp://shop-user:secret@127.0.0.1:{port}"
        self.environment["WARREN_SPACE"] = "shop"

    def test_the_user_can_do_everything_in_its_space_and_nothing_in_another(self):
        shop = self.run_program(ROOT / "examples/shop/run-apart.sh", BUILD / "examples/shop/shop")
        self.assertEqual((shop.returncode, shop.stderr), (0, ""))

        failing = ("--exec", "false", "--retries", "1", "--retry-delay", "10ms", "--count", "1")
        worker = self.listen("sub", "job", "--queue", "jobs", *failing)
        self.output_of(self.warren("pub", "job", "7"))
        self.printed_by(worker)
        self.assertEqual(self.output_of(self.warren("dead", "list", "jobs")), b"7\n")
        self.output_of(self.warren("dead", "replay", "jobs"))
        self.assertEqual(self.output_of(self.warren("sub", "--queue", "jobs", "--count", "1")), b"7\n")

        refused = self.warren("pub", "job", "7", WARREN_SPACE="shopping")
        self.assertNotEqual(refused.returncode, 0)
        self.assertIn("refused", refused.stderr)


if __name__ == "__main__":
    unittest.main()
