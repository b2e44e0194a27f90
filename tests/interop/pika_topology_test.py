"""pika and Warren agree on what a declaration or a binding is, whichever of them made it."""

import unittest

import pika
from programs import ProgramTest


class Topology(ProgramTest):
    def setUp(self):
        super().setUp()
        self.pika = self.peer()
        self.channel = self.pika.channel
        self.channel.confirm_delivery()
        self.exchange = f"{self.space}.x"
        self.queue = f"{self.space}.jobs"

    def succeed(self, *arguments):
        self.output_of(self.warren(*arguments))

    def is_routed(self, key="", **headers):
        try:
            properties = pika.BasicProperties(headers=headers)
            self.channel.basic_publish(self.exchange, key, b"1", properties, mandatory=True)
        except pika.exceptions.UnroutableError:
            return False
        return True

    def test_each_declares_a_quorum_queue_that_the_other_made(self):
        arguments = {"x-queue-type": "quorum", "x-dead-letter-exchange": self.exchange}
        flags = ("--foreign", "--quorum", "--arg", f"x-dead-letter-exchange={self.exchange}")
        self.succeed("queue", "declare", self.queue, *flags)
        self.channel.queue_declare(self.queue, durable=True, arguments=arguments)
        self.channel.queue_declare(self.queue + "2", durable=True, arguments=arguments)
        self.succeed("queue", "declare", self.queue + "2", *flags)

    def test_each_removes_a_match_that_the_other_made(self):
        self.channel.exchange_declare(self.exchange, "headers")
        self.channel.queue_declare(self.queue, durable=True)
        flags = (self.queue, "--foreign", "--exchange", self.exchange, "--match", "floor=5")
        match = {"x-match": "all", "floor": 5}
        self.channel.queue_bind(self.queue, self.exchange, "", match)
        self.assertTrue(self.is_routed(floor=5))
        self.succeed("queue", "unbind", *flags)
        self.assertFalse(self.is_routed(floor=5))
        self.succeed("queue", "bind", *flags)
        self.assertTrue(self.is_routed(floor=5))
        self.channel.queue_unbind(self.queue, self.exchange, "", match)
        self.assertFalse(self.is_routed(floor=5))

    def test_pika_removes_all_that_warren_bound_to_its_fanout_exchange(self):
        self.channel.exchange_declare(self.exchange, "fanout")
        self.channel.queue_declare(self.queue, durable=True)
        self.succeed("queue", "bind", self.queue, "--foreign", "--exchange", self.exchange, "a")
        self.assertTrue(self.is_routed())
        self.channel.queue_unbind(self.queue, self.exchange, "a")
        self.assertFalse(self.is_routed())

    def test_a_pattern_on_its_headers_exchange_is_refused(self):
        self.channel.exchange_declare(self.exchange, "headers")
        result = self.warren("sub", "site=oslo", "--exchange", self.exchange)
        self.assert_exit(result, 2, "headers exchange")


if __name__ == "__main__":
    unittest.main()
