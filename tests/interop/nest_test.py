"""Real NestJS calls a Warren service, and Warren calls a real NestJS microservice."""

import json
import os
import select
import subprocess
import sys
import unittest

from brokers import broker_is_at_least
from frameworks import TEXT, VALUES, FrameworkTest
from pika import BasicProperties
from programs import ADMIN_URL, PATIENCE, ROOT, Program

MODULES = ROOT / "build-npm" / "node_modules"
SKIPPED = 77  # The exit status that Meson takes for a skip.
NO_HANDLER = "There is no matching message handler defined in the remote service."
needs_transient_queues = unittest.skipIf(
    broker_is_at_least(3, 13), "the broker denies queues that are neither durable nor exclusive")


def setUpModule():
    global nest
    assert MODULES.is_dir(), "NestJS is not installed; use scripts/test"
    command = ["node", ROOT / "tests/interop/nest/peer.js", ADMIN_URL]
    nest = Program(command, {**os.environ, "NODE_PATH": str(MODULES)}, stdin=subprocess.PIPE)
    unittest.addModuleCleanup(nest.dispose)


class NestTest(FrameworkTest):
    dialect = "nest"

    def setUp(self):
        super().setUp()
        self.options = {"queue": self.service}
        self.addCleanup(self.tell, "close")

    def tell(self, verb, **command):
        nest.type(json.dumps({"verb": verb, "options": self.options, **command}).encode() + b"\n")
        self.assertTrue(select.select([nest.stdout], [], [], PATIENCE)[0], list(nest.notices.queue))
        line = nest.stdout.readline()
        self.assertTrue(line, list(nest.notices.queue))
        return json.loads(line)

    def send(self, pattern, data={}, **more):
        outcome = self.tell("send", pattern=pattern, data=data, **more)
        self.assertEqual(len(outcome.get("values", [])), 1, outcome)
        return outcome["values"][0]

    def error(self, pattern, data={}):
        return self.tell("send", pattern=pattern, data=data)["error"]


class NestCalls(NestTest):
    def setUp(self):
        super().setUp()
        self.server = self.serve()

    def test_data_gives_the_arguments(self):
        self.assertEqual(self.send("add", {"a": 2, "b": 3}), 5)
        self.assertEqual(self.send("add", [2, 3]), 5)
        self.assertEqual(self.send("value", "one"), "one")

    def test_values_cross_unchanged(self):
        for value in VALUES:
            self.assert_same(self.send("value", {"value": value}), value)
            if value is not None:
                self.assert_same(self.send("echo", value), value)

    def test_a_pattern_may_be_an_object_in_any_order_or_a_number(self):
        for pattern in {"role": "math", "cmd": "add"}, '{"role": "math", "cmd": "add"}':
            self.assertEqual(self.send(pattern, [2, 3]), 5)
        self.assertEqual(self.send(7, "seven"), "seven")

    def test_an_empty_result_is_null_and_text_stays_text(self):
        self.assertIsNone(self.send("nothing"))
        self.assertEqual(self.send("text"), "007")
        self.assertIn("image/png", self.error("bytes")["message"])

    def test_a_failure_is_like_an_rpc_exception(self):
        failure = {"code": 404, "name": "not_found", "message": TEXT}
        self.assertEqual(self.error("fail", failure), {"status": "error", **failure})
        error = self.error("fail", {**failure, "details": {"statusCode": 404, "status": "gone"}})
        self.assertEqual((error["statusCode"], error["status"], error["message"]), (404, "gone", TEXT))
        self.assertIn('"b" is missing', self.error("add", {"a": 2})["message"])

    def test_a_failure_has_only_the_members_that_nest_12_allows(self):
        pika = self.peer()
        properties = BasicProperties(reply_to=pika.reply_queue(), correlation_id="1")
        pika.channel.basic_publish("", self.service, '{"pattern": "add", "id": "1"}', properties)
        self.assertEqual(json.loads(pika.receive()[1]).keys(), {"err", "isDisposed", "status"})

    def test_an_unknown_pattern_gets_the_error_that_nest_gives(self):
        self.assertEqual(self.error("subtract"), NO_HANDLER)
        self.assertEqual(self.error({"cmd": "add"}), NO_HANDLER)

    def test_an_event_is_handled_and_one_that_fails_is_kept(self):
        self.tell("emit", pattern="note", data={"text": TEXT})
        self.server.await_notice('noted {"text":"%s"}' % TEXT)
        self.tell("emit", pattern="unheard of", data=1)
        self.assertIn("unheard of", self.dead_letters()[0]["reason"])

    def test_the_headers_of_a_record_arrive(self):
        headers = {"x-version": "1.0.0", "tries": 2, "urgent": True}
        self.assertEqual(self.send("headers", record={"headers": headers, "priority": 3}), headers)

    def test_replies_may_go_to_a_named_queue(self):
        replies = self.peer().channel.queue_declare(f"{self.space}.replies", durable=True)
        self.options["replyQueue"] = replies.method.queue
        self.assertEqual(self.send("add", [2, 3]), 5)


class WarrenCalls(NestTest):
    def setUp(self):
        super().setUp()
        self.tell("serve")

    def test_the_body_is_the_data(self):
        self.assertEqual(self.result("add", {"a": 2, "b": 3}), 5)
        self.assertEqual(self.result("echo"), {})
        for value in None, False, 0, VALUES:
            self.assert_same(self.result("echo", value), value)

    def test_a_pattern_may_be_an_object_in_any_order_or_a_number(self):
        for pattern in '{"cmd":"sum","role":"math"}', '{"role": "math", "cmd": "sum"}':
            self.assertEqual(self.result(pattern, [1, 2, 3]), 6)
        self.assertEqual(self.result("7"), "seven")

    def test_undefined_is_an_empty_result(self):
        self.assertIsNone(self.result("nothing"))
        self.assertIsNone(self.result("no values"))

    def test_one_value_may_come_before_the_end(self):
        for value in "early", None, 0:
            self.assert_same(self.result("value, then end", value), value)
        self.assert_failure(self.failure("value, then error"), 500, "RpcException", "late")

    def test_many_values_are_refused_by_name(self):
        self.assert_failure(self.failure("many values"), 500, "bad_reply", "streamed reply")

    def test_an_rpc_exception_arrives_with_its_error(self):
        self.assert_failure(self.failure("fail", TEXT), 500, "RpcException", TEXT)
        for error, code, name, message in [
            ({"statusCode": 404, "error": "Not Found", "message": "gone"}, 404, "Not Found", "gone"),
            ({"code": "E_STOCK", "message": ["a", "b"]}, 500, "E_STOCK", '["a","b"]'),
            ({"left": 3}, 500, "RpcException", '{"left":3}'),
        ]:
            expected = {"code": code, "name": name, "message": message, "details": error}
            self.assertEqual(self.failure("fail", error), expected)
        self.assert_failure(self.failure("crash"), 500, "RpcException", "Internal server error")

    def test_an_unknown_pattern_or_service_is_a_failure(self):
        self.assert_failure(self.failure("subtract"), 400, "RpcException", NO_HANDLER)
        absent = f"{self.space}.absent"
        self.assert_failure(self.failure("add", service=absent), 404, "not_found", absent)

    def test_a_one_way_call_is_an_event(self):
        self.assertIsNone(self.result("note", {"text": TEXT}, verb="send"))
        nest.await_notice('noted {"text":"%s"}' % TEXT)

    def test_headers_arrive(self):
        self.assertEqual(self.result("headers", headers={"tenant": "a"})["tenant"], "a")


class SharedQueue(NestTest):
    def assert_both_answer(self):
        seen = set()
        self.assert_eventually(lambda: seen.add(self.send("who")) or seen == {"node", "C"})

    def test_nest_may_start_first(self):
        self.tell("serve", options={**self.options, "noAck": False, "prefetchCount": 1})
        for _ in range(3):
            self.assertEqual(self.result("who"), "node")
        self.serve()
        self.assert_both_answer()

    def test_warren_may_start_first(self):
        self.serve()
        self.tell("serve")
        self.assert_both_answer()

    def test_the_command_serves(self):
        self.listen("serve", self.service, "--foreign", "--dialect", "nest", "--op", "shout=tr a-z A-Z")
        self.assertEqual(self.send("shout", {"a": "b"}), {"A": "B"})

    @needs_transient_queues
    def test_a_transient_queue_is_used_as_it_is(self):
        self.options["queueOptions"] = {"durable": False}
        self.tell("serve")
        self.assertEqual(self.result("who"), "node")
        self.serve()
        self.assert_both_answer()

    @needs_transient_queues
    def test_warren_can_create_a_transient_queue(self):
        self.options["queueOptions"] = {"durable": False}
        self.serve("serve-transient")
        self.tell("serve")
        self.assert_both_answer()


if __name__ == "__main__":
    if os.environ.get("WARREN_TEST_SKIP_NEST"):
        print("WARREN_TEST_SKIP_NEST is set", file=sys.stderr)
        sys.exit(SKIPPED)
    unittest.main()
