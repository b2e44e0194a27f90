"""The tests' shared broker is what the options of scripts/test ask for, and not a stock one."""

import json
import os
import re
import shlex
import unittest

import pika
from brokers import installed_version
from programs import PRODUCTION, ROOT, URL, ProgramTest

VERSION = os.environ.get("WARREN_TEST_RABBITMQ")


class RestrictedUser(unittest.TestCase):
    def test_it_has_the_documented_permissions_and_no_tags(self):
        manual = (ROOT / "docs/operations.md").read_text()
        command = re.search(r"^rabbitmqctl set_permissions shop-user (.*)", manual, re.MULTILINE)
        documented = shlex.split(command[1].replace("shop", "test[0-9a-f]+"))
        definitions = json.loads((ROOT / "scripts/lib/restricted_user.json").read_text())
        (user,), (granted,) = definitions["users"], definitions["permissions"]
        self.assertEqual([granted[kind] for kind in ("configure", "write", "read")], documented)
        self.assertEqual(user["tags"], "")


@unittest.skipUnless(PRODUCTION, "needs --production")
class Production(ProgramTest):
    def assert_refused(self, code, words, action):
        with self.assertRaises(pika.exceptions.ChannelClosedByBroker) as caught:
            action(self.peer(URL).channel)
        self.assertEqual(caught.exception.reply_code, code)
        self.assertIn(words, caught.exception.reply_text)

    def test_warren_is_refused_another_space(self):
        self.output_of(self.warren("pub", "job", "7"))
        refused = self.warren("pub", "job", "7", WARREN_SPACE="other")
        self.assertNotEqual(refused.returncode, 0)
        self.assertIn("refused", refused.stderr)

    def test_each_of_the_three_permissions_is_restricted(self):
        outside = self.peer().channel.queue_declare(f"other.{self.space}", durable=True).method.queue

        def publish(channel):
            channel.confirm_delivery()
            channel.basic_publish("amq.topic", "job", b"")

        self.assert_refused(403, "amq.gen", lambda channel: channel.queue_declare("", exclusive=True))
        self.assert_refused(403, "amq.topic", publish)
        self.assert_refused(403, outside, lambda channel: channel.basic_get(outside))

    def test_a_queue_that_warren_declares_with_no_type_is_quorum(self):
        self.listen("sub", "job", "--queue", "jobs")
        name, classic = f"{self.space}.q.jobs", {"x-queue-type": "classic"}
        self.assert_refused(
            406, "quorum", lambda channel: channel.queue_declare(name, durable=True, arguments=classic)
        )


@unittest.skipUnless(VERSION, "needs --rabbitmq")
class Version(ProgramTest):
    def assert_is_wanted(self, version):
        self.assertTrue(f"{version}.".startswith(f"{VERSION}."), version)

    def test_private_brokers_run_the_version_that_was_asked_for(self):
        self.assert_is_wanted(installed_version())

    @unittest.skipUnless(PRODUCTION, "needs --production")
    def test_so_does_the_shared_broker(self):
        self.assert_is_wanted(self.peer().connection._impl.server_properties["version"])


if __name__ == "__main__":
    unittest.main()
