"""Properties and headers of every type pass both ways between Warren and pika."""

import datetime
import decimal
import gzip
import json
import random
import struct
import subprocess
import unittest
from unittest import mock

import pika
from programs import BUILD, PATIENCE, URL, Program, ProgramTest

TIME = datetime.datetime(2030, 1, 2, 3, 4, 5, tzinfo=datetime.timezone.utc)
SECONDS = int(TIME.timestamp())
LOGIN = pika.URLParameters(URL).credentials.username
EVERY_PROPERTY = dict(
    content_type="text/csv", content_encoding="utf-8", delivery_mode=2, priority=255,
    correlation_id="c", reply_to="somewhere", expiration="600000", message_id="m",
    timestamp=SECONDS, type="error", user_id=LOGIN, app_id="spectrometer", cluster_id="east",
)
WARRENS_NAMES = {
    "source": "spectrometer-4", "seq": 9, "sender": "lab", "actor": ["not", "text"], "roles": 7,
    "reply-by": "Friday", "conversation": {"with": "Ada"}, "signature": "A. L.", "waiting": True,
    "traceparent": "none", "tracestate": "none", "stream-id": 1, "failed-attempts": "many",
    "original-key": "C minor", "redelivered": False, "dead-reason": "unknown", "worker-id": 3,
}


class RawHeaders(pika.BasicProperties):
    """pika cannot write most of AMQP's number types."""

    def __init__(self, table):
        super().__init__()
        self.table = table

    def encode(self):
        return [struct.pack(">HI", self.FLAG_HEADERS, len(self.table)), self.table]


def decode_and_keep(self, encoded, offset=0, decode=pika.BasicProperties.decode):
    self.wire = bytes(encoded[offset:])
    return decode(self, encoded, offset)


def random_value(chance, depth):
    makers = [
        lambda: None,
        lambda: chance.random() < 0.5,
        lambda: chance.randrange(-(2 ** chance.choice((7, 31, 63))), 2 ** chance.choice((7, 31, 63))),
        lambda: decimal.Decimal(chance.randrange(-(10**8), 10**8) * 10 + 1).scaleb(-chance.randrange(12)),
        lambda: TIME + datetime.timedelta(seconds=chance.randrange(10**6)),
        lambda: "".join(chance.choices("aé€\0$", k=chance.randrange(5))),
        lambda: chance.randbytes(chance.randrange(5)),
    ]
    if depth:
        makers += [lambda: [random_value(chance, depth - 1) for _ in range(chance.randrange(4))]]
        makers += [lambda: random_table(chance, depth - 1)] * 2
    return chance.choice(makers)()


def random_table(chance, depth):
    names = chance.sample(["b", "a", "ü", "seq", "$bytes", "$decimal", "$table"], chance.randrange(4))
    return {name: random_value(chance, depth) for name in names}


class Relayed(ProgramTest):
    def setUp(self):
        super().setUp()
        self.enterContext(mock.patch.object(pika.BasicProperties, "decode", decode_and_keep))
        relay = Program([BUILD / "tests/messages/relay"], self.environment, stdin=subprocess.PIPE)
        self.addCleanup(relay.dispose)
        self.addCleanup(relay.wait, PATIENCE)
        self.addCleanup(relay.stdin.close)
        relay.await_notice("ready")
        self.peers = {topic: self.peer(URL) for topic in ("in", "copied", "rebuilt", "described")}
        for topic, peer in self.peers.items():
            peer.channel.queue_bind(peer.reply_queue(), self.space, topic)

    def relay(self, properties, body=b"\xff\0body", plain=None):
        """Demands that the copy is byte for byte what the broker delivers directly. Returns the
        properties as delivered and as rebuilt, and Warren's description."""
        self.peers["in"].channel.basic_publish(self.space, "in", body, properties)
        direct, copied, rebuilt, described = (peer.receive() for peer in self.peers.values())
        self.assertEqual((copied[0].wire, copied[1]), (direct[0].wire, body))
        self.assertEqual(rebuilt[1], plain or body)
        return direct[0], rebuilt[0], json.loads(described[1])

    def assert_rebuilt(self, direct, rebuilt):
        self.assertEqual(repr(rebuilt.headers or {}), repr(direct.headers or {}))
        for name in EVERY_PROPERTY:
            self.assertEqual(getattr(rebuilt, name), getattr(direct, name), name)

    def test_every_property(self):
        direct, rebuilt, described = self.relay(pika.BasicProperties(**EVERY_PROPERTY))
        self.assertEqual(described["properties"], EVERY_PROPERTY)
        self.assertEqual(described["exchange"], self.space)
        self.assert_rebuilt(direct, rebuilt)

    def test_zero_and_empty_are_not_absent(self):
        zeros = dict(delivery_mode=1, priority=0, timestamp=0, correlation_id="", type="")
        for given, headers in (({}, None), (zeros, {})):
            direct, rebuilt, described = self.relay(pika.BasicProperties(headers=headers, **given), b"")
            self.assertEqual(described["properties"], given)
            self.assert_rebuilt(direct, rebuilt)

    def test_a_copy_stays_compressed(self):
        self.relay(pika.BasicProperties(content_encoding="gzip"), gzip.compress(b"text", 1), b"text")

    def test_a_binary_correlation_id(self):
        _, rebuilt, described = self.relay(pika.BasicProperties(correlation_id=b"\xfe\0\x01"))
        self.assertEqual(described["properties"], {"correlation_id": {"$bytes": "fe0001"}})
        self.assertEqual(rebuilt.correlation_id, b"\xfe\0\x01")

    def test_types_that_json_lacks_at_any_depth(self):
        headers = {"z": [{"at": TIME, "raw": b"\0\xff", "price": decimal.Decimal("-19.99")}, None]}
        direct, rebuilt, described = self.relay(pika.BasicProperties(headers=headers))
        table = {"at": {"$timestamp": SECONDS}, "raw": {"$bytes": "00ff"}, "price": {"$decimal": "-19.99"}}
        self.assertEqual(described["headers"], {"z": [table, None]})
        self.assert_rebuilt(direct, rebuilt)

    def test_numbers_keep_their_width(self):
        numbers = {
            "b": ("b", -128), "B": ("B", 255), "s": ("h", -32768), "u": ("H", 65535), "I": ("i", -1),
            "i": ("I", 2**32 - 1), "l": ("q", 1), "f": ("f", 1.5), "d": ("d", 0.1),
        }
        table = b"".join(
            b"\1" + 2 * kind.encode() + struct.pack(f">{form}", value)
            for kind, (form, value) in numbers.items()
        )
        _, _, described = self.relay(RawHeaders(table))
        self.assertEqual(described["headers"], {kind: value for kind, (_, value) in numbers.items()})

    def test_headers_that_only_share_warrens_names(self):
        direct, rebuilt, described = self.relay(pika.BasicProperties(headers=WARRENS_NAMES))
        self.assertEqual(described["headers"], WARRENS_NAMES)
        self.assert_rebuilt(direct, rebuilt)

    def test_random_messages(self):
        for seed in range(100):
            chance = random.Random(seed)
            given = dict(chance.sample(sorted(EVERY_PROPERTY.items()), chance.randrange(14)))
            with self.subTest(seed=seed):
                properties = pika.BasicProperties(headers=random_table(chance, 3), **given)
                direct, rebuilt, described = self.relay(properties, chance.randbytes(9))
                self.assertEqual(described["properties"], given)
                self.assert_rebuilt(direct, rebuilt)


if __name__ == "__main__":
    unittest.main()
