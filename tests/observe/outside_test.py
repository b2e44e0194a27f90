"""What programs in other languages see: trace context, the metrics page and the report."""

import http.client
import json
import re
import shutil
import unittest

import pika
from programs import BUILD, PATIENCE, Program, ProgramTest

TRACE = "4bf92f3577b34da6a3ce929d0e0e4736"
PARENT = "00f067aa0ba902b7"
TRACEPARENT = f"00-{TRACE}-{PARENT}-01"
ODD_NAME = 'odd "name"\\\n\u00e9}'

LABEL = r'([a-z_]+)="((?:[^"\\\n]|\\["\\n])*)"'
SAMPLE = re.compile(rf"([a-z_]+)(?:\{{((?:{LABEL},?)+)\}})? (?P<value>\d+(?:\.\d+)?)")


class ChainTest(ProgramTest):
    def start_chain(self, *arguments):
        self.chain = Program([BUILD / "tests" / "observe" / "chain", *arguments], self.environment)
        self.addCleanup(self.chain.dispose)
        self.chain.await_notice("ready")
        self.port = json.loads(self.chain.stdout.readline())["port"]

    def printed_lines(self):
        self.assertEqual(self.chain.stop(), 0)
        return [json.loads(line) for line in self.chain.stdout]

    def call_front(self, traceparent):
        headers = {"traceparent": traceparent}
        reply, body = self.peer().call("front", "go", headers=headers, correlation_id="visit-7")
        return json.loads(body)


class Trace(ChainTest):
    def test_a_trace_id_from_pika_shows_up_two_calls_deep_and_in_the_log(self):
        self.start_chain()
        self.assertEqual(self.call_front(TRACEPARENT), TRACEPARENT)
        (record,) = self.printed_lines()
        self.assertRegex(record.pop("time"), r"^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z$")
        self.assertEqual(
            record,
            {
                "level": "warning",
                "message": "reached the back",
                "process": "back",
                "conversation": "visit-7",
                "trace_id": TRACE,
            },
        )

    def test_with_hooks_each_span_is_the_child_of_the_one_before(self):
        self.start_chain("traced")
        deepest = self.call_front(TRACEPARENT)
        children = {line["parent"]: line for line in self.printed_lines() if "span" in line}
        parent = PARENT
        for name in ["server front", "client middle", "server middle", "client back", "server back"]:
            span = children.pop(parent)
            self.assertEqual((span["name"], span["trace"]), (name, TRACE))
            parent = span["span"]
        self.assertEqual((children, deepest), ({}, f"00-{TRACE}-{parent}-01"))

    def test_a_malformed_traceparent_starts_a_new_trace(self):
        self.start_chain("traced")
        for bad in ["nonsense", TRACEPARENT[:-1], TRACEPARENT.upper(), 7]:
            deepest = self.call_front(bad)
            self.assertRegex(deepest, "^00-[0-9a-f]{32}-[0-9a-f]{16}-01$")
            self.assertNotIn(TRACE, deepest)


class Metrics(ChainTest):
    def scrape(self):
        self.start_chain()
        peer = self.peer()
        for operation in ["go", "go", ODD_NAME, 'made up"} 1\nforged 1']:
            peer.call("front", operation)
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)
        self.addCleanup(connection.close)
        connection.request("GET", "/metrics")
        return connection.getresponse().read().decode()

    def parse(self, page):
        """Holds the page to the text format, and returns {(name, labels): value}."""
        samples, families = {}, []
        self.assertTrue(page.endswith("\n"))
        for line in page[:-1].split("\n"):
            if line.startswith("#"):
                self.assertRegex(line, r"^# (HELP \w+ .+|TYPE \w+ (counter|gauge|histogram))$")
                families += line.split()[2:3] if line.startswith("# TYPE") else []
                continue
            match = SAMPLE.fullmatch(line)
            self.assertTrue(match, line)
            self.assertRegex(match[1], f"^{families[-1]}(_bucket|_sum|_count)?$")
            labels = tuple(json.loads(f'"{v}"') for _, v in re.findall(LABEL, match[2] or ""))
            self.assertNotIn((match[1], labels), samples)
            samples[match[1], labels] = float(match["value"])
        self.assertEqual(len(families), len(set(families)))
        return samples

    def test_the_page_is_well_formed_whatever_the_names(self):
        page = self.scrape()
        samples = self.parse(page)
        self.assertNotIn("forged", page)
        for labels, total in [
            (("server", "front", "go"), 2),
            (("server", "front", ODD_NAME), 1),
            (("server", "front", "(other)"), 1),
            (("client", "back", "go"), 2),
            (("publisher", "news"), 0),
        ]:
            self.assertEqual(samples["warren_messages_total", labels], total)
            self.assertEqual(samples["warren_duration_seconds_count", labels], total)
            buckets = [
                (float(key[-1]), count)
                for (name, key), count in samples.items()
                if name.endswith("_bucket") and key[:-1] == labels
            ]
            limits, counts = map(list, zip(*buckets))
            self.assertEqual(limits[:4], [0.0001, 0.00025, 0.0005, 0.001])
            self.assertEqual((sorted(limits), sorted(counts)), (limits, counts))
            self.assertEqual(buckets[-2:], [(100, total), (float("inf"), total)])

    def test_a_client_of_another_language_gets_the_report(self):
        self.start_chain()
        peer = self.peer()
        control = f"{self.space}.control"
        peer.channel.exchange_declare(control, "direct", durable=True)
        properties = pika.BasicProperties(reply_to=peer.reply_queue(), correlation_id="q")

        def is_answered():
            peer.channel.basic_publish(control, "report", b"", properties)
            peer.connection.process_data_events(time_limit=0.2)
            return peer.received

        self.assert_eventually(is_answered)
        reply, body = peer.receive()
        report = json.loads(body)
        self.assertEqual((reply.correlation_id, report["pid"]), ("q", self.chain.pid))
        self.assertEqual(
            [(worker["service"], worker["queue"]) for worker in report["workers"]],
            [(name, peer.queue_of(name)) for name in ("back", "middle", "front")],
        )

    @unittest.skipUnless(shutil.which("promtool"), "promtool is not on PATH; .ci/run puts it there")
    def test_promtool_accepts_the_page(self):
        result = self.run_program("promtool", "check", "metrics", input=self.scrape().encode())
        self.assertEqual((self.output_of(result), result.stderr), (b"", ""))


if __name__ == "__main__":
    unittest.main()
