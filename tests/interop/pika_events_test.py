"""Events and streams pass both ways between Warren and a client that knows only the wire format."""

import json
import time
import unittest

import pika
from programs import PATIENCE, ProgramTest


class Events(ProgramTest):
    KEY = "till.host%2Ea .order.%2A.~.eu.%7E"
    FLAGS = ("--origin-type", "till", "--origin", "host.a ", "--sub-type", "eu.~")

    def test_pika_receives_an_event(self):
        peer = self.peer()
        exchange = f"{self.space}.events"
        peer.channel.exchange_declare(exchange, "topic", durable=True)
        peer.channel.queue_bind(peer.reply_queue(), exchange, self.KEY)
        self.output_of(self.warren("emit", "order.*", "7", "--actor", "ada", *self.FLAGS))
        event, body = peer.receive()
        self.assertEqual((event.type, event.headers["actor"], body), ("order.*", "ada", b"7"))
        self.assertEqual((len(event.message_id), event.content_type), (32, "application/json"))
        self.assertAlmostEqual(event.timestamp, time.time(), delta=PATIENCE)

    def test_an_event_from_pika_needs_only_its_key(self):
        listener = self.listen("events", "--type", "order", *self.FLAGS, "--envelope", "--count=2")
        channel = self.peer().channel
        full = pika.BasicProperties(message_id="e1", timestamp=1234, headers={"actor": "ada"})
        for properties in (None, full):
            channel.basic_publish(f"{self.space}.events", self.KEY, b"7", properties)
        bare, full = map(json.loads, self.printed_by(listener).splitlines())
        names = ("type", "sub_type", "origin", "origin_type", "timestamp", "body")
        self.assertEqual([bare[n] for n in names], ["order.*", "eu.~", "host.a ", "till", 0, 7])
        self.assertEqual((full["id"], full["timestamp"], full["actor"]), ("e1", 1234, "ada"))


class Streams(ProgramTest):
    def setUp(self):
        super().setUp()
        self.addCleanup(self.warren, "stream", "delete", "a.b")

    def test_pika_replays_what_was_sent(self):
        self.output_of(self.warren("stream", "send", "a.b", "--stream-id", "s", input=b"1\n2\n"))
        channel = self.peer().channel
        channel.basic_qos(prefetch_count=10)
        packets = channel.consume(
            f"{self.space}.xp.data:a.b",
            arguments={"x-stream-offset": 1},
            inactivity_timeout=PATIENCE,
        )
        method, properties, body = next(packets)
        self.assertEqual((method.routing_key, body), ("a.b", b"2"))
        self.assertEqual(properties.headers, {"stream-id": "s", "x-stream-offset": 1})

    def test_packets_from_pika_are_read_live_and_retained(self):
        readers = [
            self.listen("stream", "read", *arguments, "--envelope", "--count", "1")
            for arguments in (["a.*"], ["a.b", "--from", "first"])
        ]
        properties = pika.BasicProperties(headers={"stream-id": "s"})
        self.peer().channel.basic_publish(f"{self.space}.xp.data", "a.b", b"\xff", properties)
        for reader, offset in zip(readers, (None, 0)):
            packet = json.loads(self.printed_by(reader))
            names = ("route", "stream_id", "body_base64", "offset")
            self.assertEqual([packet.get(name) for name in names], ["a.b", "s", "/w==", offset])


if __name__ == "__main__":
    unittest.main()
