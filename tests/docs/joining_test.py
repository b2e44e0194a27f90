"""The examples of docs/joining.md run as they stand, against a system that pika plays. The names
are the page's own and one user is restricted, so the broker is a private one."""

import json
import re
import shlex
import unittest
import uuid

import pika
from brokers import Broker
from building import BuildingTest
from fragments import HEADERS, split
from pages import blocks
from programs import ROOT, Program

PAGE = "docs/joining.md"
MAIN = """
int main(void) {
    setvbuf(stdout, NULL, _IOLBF, 0);
    warren_error error = {0};
    warren_node *node = warren_node_open(NULL, NULL, &error);
    warren_process *process = warren_process_open(node, "page", NULL, &error);
%s
    if (error.kind == WARREN_OK && warren_process_stop_on_signals(process, &error)) {
        fputs("ready\\n", stderr);
        warren_process_run(process, &error);
    }
    fputs(error.message, stderr);
    warren_node_close(node);
    return error.kind != WARREN_OK;
}
"""
CONSUME, PUBLISH, START_FIRST, REJECT, SERVE, CALL, REPLACE = blocks("c", PAGE)
PUB_AND_SUB, DECLARE, DEAD_LETTERS, CALL_PLAIN, CALL_FRAMEWORKS = blocks("console", PAGE)
(PERMISSIONS,) = blocks("sh", PAGE)


class Joining(BuildingTest):
    @classmethod
    def setUpClass(cls):
        everything = {"vhost": "/", "configure": ".*", "write": ".*", "read": ".*"}
        definitions = {
            "vhosts": [{"name": "/"}],
            "users": [{"name": name, "password": name, "tags": ""} for name in ("shop", "reader")],
            "permissions": [{"user": "shop", **everything}],
        }
        cls.broker = Broker(definitions=definitions)
        cls.addClassCleanup(cls.broker.close)

    def setUp(self):
        super().setUp()
        self.url = self.environment["WARREN_URL"] = self.broker.url(login="shop:shop")
        self.shop = self.peer(self.url)
        self.channel = channel = self.shop.channel
        channel.confirm_delivery()
        for queue in ("invoices", "invoices.failed", "refunds.audit", "rpc_queue"):
            channel.queue_delete(queue)
        channel.exchange_delete("refunds")
        channel.exchange_declare("orders", "topic", durable=True)
        channel.exchange_declare("failed", "fanout", durable=True)
        channel.queue_declare("invoices", durable=True, arguments={"x-dead-letter-exchange": "failed"})
        channel.queue_declare("invoices.failed", durable=True)
        channel.queue_bind("invoices", "orders", "order.*")
        channel.queue_bind("invoices.failed", "failed")

    def run_example(self, block, after=None, **variables):
        """`after` is an earlier block whose functions this one uses."""
        outside, inside = split(block)
        includes = [f"#include <{header}>" for header in HEADERS]
        earlier = split(after)[0] if after else []
        (self.folder / "page.c").write_text("\n".join([*includes, *earlier, *outside, MAIN % "\n".join(inside)]))
        self.compile("page.c", "-o", f"page{block.line}", "-lwarren", "-ljansson")
        program = Program([f"./page{block.line}"], {**self.environment, **variables})
        self.addCleanup(program.dispose)
        return program

    def start_example(self, *blocks, **variables):
        program = self.run_example(*blocks, **variables)
        program.await_notice("ready")
        return program

    def type_session(self, block):
        for step in re.split(r"^\$ ", block.code, flags=re.M)[1:]:
            line, expected = step.split("\n", 1)
            result = self.run_program(*shlex.split(line))
            self.assertEqual((result.returncode, result.stderr + result.stdout.decode()), (0, expected), line)

    def await_length(self, queue, length):
        self.assert_eventually(lambda: self.channel.queue_declare(queue, passive=True).method.message_count == length)

    def ask(self, queue, body, **properties):
        request = pika.BasicProperties(reply_to=self.shop.reply_queue(), correlation_id=str(uuid.uuid4()), **properties)
        self.channel.basic_publish("", queue, body, request)
        reply, result = self.shop.receive()
        self.assertEqual(reply.correlation_id, request.correlation_id)
        return json.loads(result)

    def declare_refunds(self):
        self.channel.exchange_declare("refunds", "fanout", durable=True)
        self.channel.queue_declare("refunds.audit", durable=True, arguments={"x-queue-type": "quorum"})

    def test_consuming(self):
        self.channel.basic_publish("orders", "order.paid", b"not JSON")
        self.assertEqual(self.start_example(CONSUME).stdout.readline(), b"order.paid: not JSON\n")

    def test_publishing(self):
        self.type_session(PUB_AND_SUB)
        self.start_example(PUBLISH)
        method, properties, body = self.channel.basic_get("invoices", auto_ack=True)
        self.assertEqual((method.routing_key, json.loads(body)), ("order.placed", {"id": 7}))
        self.assertEqual((properties.correlation_id, properties.delivery_mode), ("cart-17", 2))
        self.assertEqual(properties.headers["version"], 2)

    def test_starting_before_the_owner(self):
        program = self.start_example(START_FIRST, CONSUME)
        self.declare_refunds()
        self.channel.basic_publish("refunds", "refund", b"7")
        self.assertEqual(program.stdout.readline(), b"refund: 7\n")

    def test_declaring_before_the_owner(self):
        self.type_session(DECLARE)
        self.declare_refunds()
        self.channel.basic_publish("refunds", "refund", b"7")
        self.await_length("refunds.audit", 1)

    def test_rejecting_as_a_user_who_may_only_read(self):
        self.broker.ctl(*shlex.split(PERMISSIONS.code)[1:])
        reader = self.broker.url(login="reader:reader")
        program = self.start_example(REJECT, WARREN_URL=reader)
        for body in ('{"id":7}', '{"total":5}'):
            self.channel.basic_publish("orders", "order.placed", body)
        self.await_length("invoices.failed", 1)
        self.assertEqual(program.stop(), 0)
        self.type_session(DEAD_LETTERS)

        reading = ["sub", "--queue", "invoices", "--foreign", "--count", "1"]
        self.output_of(self.warren(*reading, "--reject-to-broker", "--exec", "false", WARREN_URL=reader))
        self.await_length("invoices.failed", 1)
        self.channel.basic_publish("orders", "order.placed", "8")
        result = self.warren(*reading, WARREN_URL=reader)
        self.assertEqual((self.output_of(result), result.stderr), (b"8\n", "ready\n"))

    def test_answering(self):
        self.start_example(SERVE)
        self.assertEqual(self.ask("rpc_queue", "3"), 9)
        self.type_session(CALL_PLAIN)

    def test_calling(self):
        self.channel.queue_declare("rpc_queue", durable=True)
        self.shop.consume("rpc_queue")
        program = self.run_example(CALL)
        request, body = self.shop.receive()
        self.shop.reply(request, str(float(body) ** 2))
        program.await_notice("ready")
        self.assertEqual(program.stdout.readline(), b"2.25\n")

    def test_replacing_workers(self):
        """tests/interop has the real frameworks."""
        self.start_example(REPLACE)
        task = {"content_type": "application/json", "headers": {"task": "tasks.add", "id": "1"}}
        self.assertEqual(self.ask("celery", "[[2, 3], {}, {}]", **task)["result"], 5)
        packet = {"id": "1", "pattern": {"cmd": "add"}, "data": {"a": 2, "b": 3}}
        self.assertEqual(self.ask("math_queue", json.dumps(packet))["response"], 5)
        self.type_session(CALL_FRAMEWORKS)

    def test_every_function_that_the_page_names_exists(self):
        declared = "".join(header.read_text() for header in (ROOT / "include/warren").glob("*.h"))
        names = set(re.findall(r"`(warren_\w+)`", (ROOT / PAGE).read_text()))
        self.assertTrue(names)
        self.assertEqual([name for name in names if f"{name}(" not in declared], [])


if __name__ == "__main__":
    unittest.main()
