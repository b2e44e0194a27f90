"""pika and Warren stand in for each other on each side of the six patterns of RabbitMQ's
tutorials, whichever starts first. Warren is the C examples, and then the commands."""

import itertools
import unittest
import uuid
from concurrent.futures import ThreadPoolExecutor

import pika
from programs import PATIENCE, ProgramTest
from tutorial_sides import Command, Example, Pattern, Pika

PAIRS = [(Pika, Example), (Example, Pika), (Pika, Command), (Command, Pika)]


class Tutorials(ProgramTest):
    def new_name(self):
        return f"{self.space}.{uuid.uuid4().hex[:8]}"

    def remove(self, pattern, name):
        with Pika(pattern, name, None) as side:
            (side.channel.exchange_delete if pattern.exchange_type else side.channel.queue_delete)(name)

    def play(self, story, pattern, sender_type, receiver_type, is_sender_first):
        name = self.new_name()
        try:
            with (
                sender_type(pattern, name, self.environment) as sender,
                receiver_type(pattern, name, self.environment) as receiver,
            ):
                story(sender, receiver, is_sender_first)
        finally:
            self.remove(pattern, name)

    def play_every_way(self, story, pattern):
        if pattern.queue_kind == "transient":
            self.need_transient_queues()
        with ThreadPoolExecutor(4) as pool:
            runs = {
                (sender.__name__, receiver.__name__, first): pool.submit(
                    self.play, story, pattern, sender, receiver, first
                )
                for (sender, receiver), first in itertools.product(PAIRS, (True, False))
            }
        for (sender, receiver, first), run in runs.items():
            with self.subTest(sender=sender, receiver=receiver, is_sender_first=first):
                run.result()

    def need_transient_queues(self):
        channel, name = self.peer().channel, self.new_name()
        try:
            channel.queue_declare(name)
            channel.queue_delete(name)
        except pika.exceptions.ConnectionClosedByBroker as refusal:
            self.assertIn("transient_nonexcl_queues", refusal.reply_text)
            self.skipTest("this broker refuses the older tutorials' queues, to pika too")

    def through_a_queue(self, sender, receiver, is_sender_first):
        if not is_sender_first:
            receiver.listen([])
        texts = ["Hello World!", "Grüße, {not JSON"]
        for text in texts:
            sender.send("", text)
        if is_sender_first:
            receiver.listen([])
        self.assertEqual([receiver.receive() for _ in texts], texts)

    def through_an_exchange(self, keys, sent, expected):
        """The last key that is sent is expected, so one that should not arrive would be seen."""

        def story(sender, receiver, is_sender_first):
            if is_sender_first:
                sender.send(expected[0], "nobody listens yet")
            receiver.listen(keys)
            for number, key in enumerate(sent):
                sender.send(key, f"{number} for {key}")
            texts = [f"{number} for {key}" for number, key in enumerate(sent) if key in expected]
            self.assertEqual([receiver.receive() for _ in texts], texts)

        return story

    def fibonacci(self, client, server, is_client_first):
        if is_client_first:
            client.prepare_to_call_first()
            client.call(30)
            self.assert_eventually(lambda: self.count_waiting(client) == 1)
            server.serve()
        else:
            server.serve()
            client.call(30)
        server.answer()
        self.assertEqual(client.result(), 832040)

    def count_waiting(self, side):
        with Pika(side.pattern, side.name, None) as observer:
            try:
                return observer.channel.queue_declare(side.name, passive=True).method.message_count
            except pika.exceptions.ChannelClosedByBroker:
                return 0

    def test_hello_world(self):
        self.play_every_way(self.through_a_queue, Pattern("hello_world", "quorum"))

    def test_hello_world_with_the_older_transient_queue(self):
        self.play_every_way(self.through_a_queue, Pattern("hello_world", "transient"))

    def test_work_queues(self):
        self.play_every_way(self.through_a_queue, Pattern("work_queue", "quorum"))

    def test_work_queues_with_the_older_classic_queue(self):
        self.play_every_way(self.through_a_queue, Pattern("work_queue", "classic"))

    def test_a_busy_worker_leaves_tasks_to_another_which_gets_its_own_when_it_dies(self):
        pattern, name = Pattern("work_queue", "quorum"), self.new_name()
        self.addCleanup(self.remove, pattern, name)
        with Pika(pattern, name, None) as other, Example(pattern, name, self.environment) as busy:
            busy.listen([])
            endless = "." * PATIENCE
            for text in (endless, "one", "two"):
                other.send("", text)
            self.assert_eventually(lambda: self.count_waiting(other) == 2)
            other.listen([])
            self.assertEqual([other.receive(), other.receive()], ["one", "two"])
            busy.program.kill()
            busy.program.wait()
            self.assertEqual(other.receive(), endless)

    def test_fanout(self):
        story = self.through_an_exchange([], ["", ""], [""])
        self.play_every_way(story, Pattern("fanout", exchange_type="fanout"))

    def test_routing(self):
        keys = ["warning", "error"]
        story = self.through_an_exchange(keys, ["warning", "info", "error"], keys)
        self.play_every_way(story, Pattern("routing", exchange_type="direct"))

    def test_topics(self):
        sent = ["kern.info", "kern.disk.info", "auth.login.critical"]
        story = self.through_an_exchange(["kern.*", "#.critical"], sent, sent[::2])
        self.play_every_way(story, Pattern("topics", exchange_type="topic"))

    def test_rpc(self):
        self.play_every_way(self.fibonacci, Pattern("rpc", "quorum"))

    def test_rpc_with_the_older_transient_queue(self):
        self.play_every_way(self.fibonacci, Pattern("rpc", "transient"))


if __name__ == "__main__":
    unittest.main()
