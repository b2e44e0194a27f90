"""What `warren pub` puts in a message, and what `--envelope` shows of one, held against pika."""

import datetime
import decimal
import gzip
import json
import time
import unittest
import zlib

import pika
from programs import ProgramTest


class MessageTest(ProgramTest):
    def setUp(self):
        super().setUp()
        self.wire = self.peer()
        self.queue = f"{self.space}.theirs"
        self.wire.channel.queue_declare(self.queue, durable=True)
        self.addCleanup(self.wire.channel.queue_delete, self.queue)

    def pub(self, *arguments, **keywords):
        return self.warren("pub", self.queue, "--foreign", *arguments, **keywords)

    def sent_by(self, *arguments, count=1, **keywords):
        self.output_of(self.pub(*arguments, **keywords))
        return self.take(count)

    def take(self, count):
        consumer = self.wire.channel.basic_consume(
            self.queue, lambda _, method, *message: self.wire.received.append(message), True
        )
        messages = [self.wire.receive() for _ in range(count)]
        self.wire.channel.basic_cancel(consumer)
        self.assertEqual(self.wire.received, [])
        return messages


class Text(MessageTest):
    def test_lines_are_taken_as_saved(self):
        lines = b"\xef\xbb\xbfone {\r\n\r\n  tw\xc3\xb6 \n007\n5"
        messages = self.sent_by("--text", input=lines, count=4)
        self.assertEqual([body for _, body in messages], [b"one {", b"  tw\xc3\xb6 ", b"007", b"5"])
        self.assertEqual({properties.content_type for properties, _ in messages}, {"text/plain"})

    def test_a_line_in_another_encoding_is_named(self):
        for lines in ("ok\nsmør\n".encode("latin-1"), b"ok\n" + "no\n".encode("utf-16-le")):
            self.assert_exit(self.pub("--text", input=lines), 2, "line 2 is not UTF-8", "with 1 sent")
        self.assertEqual([body for _, body in self.take(2)], [b"ok", b"ok"])

    def test_a_whole_input_keeps_its_bytes(self):
        for data, content_type in [
            (b"a\r\n\nb\n", "text/plain"),
            (b"", "text/plain"),
            (b"\xef\xbb\xbf\xff\x00\n", "application/octet-stream"),
        ]:
            ((properties, body),) = self.sent_by("--text", "-", input=data)
            self.assertEqual((properties.content_type, body), (content_type, data))

    def test_text_that_is_not_json_gets_a_hint(self):
        self.assert_exit(self.pub("Hello"), 2, "malformed JSON", "add --text")
        self.assertNotIn("--text", self.pub('{"a": }').stderr)
        self.assertNotIn("--text", self.warren("emit", "greeting", "Hello").stderr)

    def test_json_is_not_printed_again(self):
        text = '{"n": 18446744073709551615, "price": 19.990}'
        self.assertEqual(self.sent_by(text)[0][1], text.encode())


class Properties(MessageTest):
    def test_each_can_be_set(self):
        wanted = {
            "content_type": "text/csv",
            "content_encoding": "utf-8",
            "delivery_mode": 2,
            "priority": 7,
            "correlation_id": "007",
            "reply_to": "a=b",
            "expiration": "600000",
            "message_id": "m-1",
            "timestamp": 1700000000,
            "type": "order",
            "user_id": pika.URLParameters(self.environment["WARREN_URL"]).credentials.username,
            "app_id": "shöp",
        }
        flags = [f"-P{name}={value}" for name, value in wanted.items()]
        for properties, _ in self.sent_by(*flags, input=b"1\n2\n", count=2):
            self.assertEqual({name: getattr(properties, name) for name in wanted}, wanted)

    def test_priority_and_ttl(self):
        for ttl, expiration in [("1.005m", "60300"), ("365d", "31536000000"), ("90", "90000")]:
            ((properties, _),) = self.sent_by("1", "--priority", "0", "--ttl", ttl)
            self.assertEqual((properties.priority, properties.expiration), (0, expiration))

    def test_headers_are_text_unless_they_are_given_as_json(self):
        flags = ["-H", "a=5", "-J", "b=5", "-J", "c=true", "-J", 'd={"e":[null,"f"]}', "-J", 'g={"$bytes":"00ff"}']
        ((properties, _),) = self.sent_by("1", *flags)
        wanted = {"a": "5", "b": 5, "c": True, "d": {"e": [None, "f"]}, "g": b"\x00\xff"}
        self.assertEqual({name: properties.headers[name] for name in wanted}, wanted)
        self.assertIs(properties.headers["c"], True)

    def test_a_body_can_be_compressed(self):
        for encoding, expand in [("gzip", gzip.decompress), ("deflate", zlib.decompress)]:
            ((properties, body),) = self.sent_by("[1, 2]", "--compress", encoding)
            self.assertEqual((properties.content_encoding, expand(body)), (encoding, b"[1, 2]"))

    def test_what_is_wrong_is_named_and_nothing_is_sent(self):
        for flags, words in [
            ("-P colour=red", "correlation_id"),
            ("-P content=x", 'unknown property "content"'),
            ("-P priority", "NAME=VALUE"),
            ("-P priority=high", "priority"),
            ("-P delivery_mode=3", "delivery"),
            ("-P expiration=soon", "expiration"),
            (f"-P type={'t' * 256}", "255"),
            ("--priority 256", "0 to 255"),
            ("--ttl -1s", "500ms"),
            ("--ttl 366d", "365d"),
            ("--ttl ms", "500ms"),
            ("--delay 0.1ms", "500ms"),
            ("--delay 1w", "500ms"),
            ("--at tomorrow", "2030-01-31T09:00:00Z"),
            ("--at 2030-02-30", "2030-01-31T09:00:00Z"),
            ("--delay 1s --at 2030-01-31", "choose --delay or --at"),
            ("--compress zip", "gzip or deflate"),
            ("-J n=five", "use -H"),
            ("-J n=18446744073709551615", "too big"),
            ("--exchange e", "choose --exchange or --foreign"),
        ]:
            with self.subTest(flags=flags[:40]):
                self.assert_exit(self.pub("1", *flags.split()), 2, words)
        self.assertEqual(self.sent_by("2")[0][1], b"2")


class Delays(MessageTest):
    def test_none_is_early_and_none_waits_behind_a_longer_one(self):
        self.output_of(self.pub('"later"', "--delay", "365d"))
        due = time.time() + 1.5
        at = datetime.datetime.fromtimestamp(due, datetime.timezone(datetime.timedelta(hours=-7)))
        self.output_of(self.pub("1", "--at", at.isoformat()))
        self.assertEqual(self.take(1)[0][1], b"1")
        self.assertGreaterEqual(time.time(), due)

        due = time.time() + 0.5
        self.assertEqual(self.sent_by("--delay", "500ms", input=b"2\n")[0][1], b"2")
        self.assertGreaterEqual(time.time(), due)

    def test_an_event_can_be_delayed(self):
        events = self.listen("events", "--count", "1")
        due = time.time() + 1
        self.output_of(self.warren("emit", "alarm", "1", "--delay", "1s"))
        self.assertEqual(self.printed_by(events), b"1\n")
        self.assertGreaterEqual(time.time(), due)


class Envelopes(MessageTest):
    def line_for(self, body, **properties):
        self.wire.channel.basic_publish("", self.queue, body, pika.BasicProperties(**properties))
        printed = self.output_of(self.warren("sub", "--queue", self.queue, "--foreign", "--envelope", "--count", "1"))
        self.assertEqual(printed.count(b"\n"), 1)
        return printed.decode()

    def test_it_has_the_properties_and_the_route(self):
        properties = {"correlation_id": "007", "priority": 3, "timestamp": 1700000000, "expiration": "600000"}
        envelope = json.loads(self.line_for(b"Hello", **properties))
        self.assertEqual({name: envelope["properties"][name] for name in properties}, properties)
        self.assertEqual([envelope[name] for name in ("exchange", "topic", "body")], ["", self.queue, "Hello"])

    def test_what_is_not_text_leaves_it_valid(self):
        headers = {"raw": b"\xff", "price": decimal.Decimal("19.99")}
        line = self.line_for(b"\xff\x00\n", correlation_id=b"\x00\xff", type="a\x1b\n", headers=headers)
        envelope = json.loads(line)
        self.assertEqual(envelope["body_base64"], "/wAK")
        self.assertEqual(envelope["properties"]["correlation_id"], {"$bytes": "00ff"})
        self.assertEqual(envelope["properties"]["type"], "a\x1b\n")

    def test_headers_of_types_that_json_lacks_can_be_sent_again(self):
        typed = {"raw": b"\x00\xff", "price": decimal.Decimal("19.99"), "deep": {"a": [b"\xfe"]}}
        found = json.loads(self.line_for(b"1", headers={"n": 5, "text": "a", **typed}))["typed_headers"]
        flags = [f"-J{name}={json.dumps(value)}" for name, value in found.items()]
        self.output_of(self.warren("pub", self.queue, "1", "--foreign", *flags))
        self.assertEqual(self.wire.channel.basic_get(self.queue, True)[1].headers, typed)
        self.assertNotIn("typed_headers", self.line_for(b"1", headers={"n": 5}))

    def test_pub_reaches_an_exclusive_queue(self):
        self.queue = self.wire.channel.queue_declare(f"{self.space}.replies", exclusive=True).method.queue
        self.assertEqual(len(self.sent_by("1")), 1)

    def test_numbers_stay_as_they_were_sent_even_if_compressed(self):
        text = '{"n":18446744073709551615,"price":19.990}'
        self.assertIn(f'"body":{text}}}', self.line_for(text))
        self.assertIn(f'"body":{text}}}', self.line_for(gzip.compress(text.encode()), content_encoding="gzip"))


if __name__ == "__main__":
    unittest.main()
