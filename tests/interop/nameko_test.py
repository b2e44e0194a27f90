"""Pika replays what real Nameko declared and sent, as recorded in nameko_recorded.json."""

import json
import unittest
from pathlib import Path

import pika
from frameworks import FrameworkTest
from programs import ADMIN_URL

RECORDED = Path(__file__).with_name("nameko_recorded.json").read_text()
RESULTS = "positional", "named", "mixed", "null", "false", "text_and_big_integer"


def body_of(message):
    return bytes.fromhex(message["body_hex"]) if "body_hex" in message else message["body"].encode()


class NamekoTest(FrameworkTest):
    dialect = "nameko"

    def setUp(self):
        super().setUp()
        self.environment["WARREN_URL"] = ADMIN_URL  # Nameko's names are outside the space.
        self.service = f"{self.space}_shop"
        self.recorded = json.loads(RECORDED.replace("SERVICE", self.service))
        self.pika = self.peer()

    def declare(self, role):
        """Returns the queue, if the role has one."""
        queue = None
        for recorded in self.recorded["declarations"][role]:
            fields = dict(recorded)
            if "type" in fields:
                fields["exchange_type"] = fields.pop("type")
            queue = fields.get("queue", queue)
            getattr(self.pika.channel, fields.pop("method"))(**fields)
        return queue

    def publish(self, message, key=None, body=None, **changes):
        properties = pika.BasicProperties(**{**message["properties"], **changes})
        self.pika.channel.basic_publish(message["exchange"], key or message["routing_key"],
                                        body or body_of(message), properties)


class NamekoCalls(NamekoTest):
    def setUp(self):
        super().setUp()
        self.server = self.serve()
        self.declare("service")  # A Python worker that starts later must find what it expects.
        # Nameko's reply address is a routing key, and no queue has that name.
        self.pika.channel.queue_bind(self.pika.reply_queue(), "nameko-rpc", self.space)

    def replay(self, name, **changes):
        """Returns the bodies of Warren's reply and of Nameko's own."""
        request, expected = self.recorded["calls"][name]
        self.publish(request, reply_to=self.space, **changes)
        properties, body = self.pika.receive()
        self.assertEqual(properties.correlation_id, request["properties"]["correlation_id"])
        self.assertEqual(properties.content_type, "application/json")
        return json.loads(body), json.loads(expected.get("body", "null"))

    def test_results_are_the_same_as_namekos(self):
        for name in RESULTS + ("compressed",):
            with self.subTest(name):
                self.assert_same(*self.replay(name))

    def test_failures_have_the_types_that_nameko_gives(self):
        for name, same in [
            ("exception", ["exc_type", "exc_args", "value"]),
            ("unknown_method", ["exc_type", "exc_path"]),
            ("incorrect_signature", ["exc_type", "exc_path"]),
        ]:
            with self.subTest(name):
                actual, expected = (reply["error"] for reply in self.replay(name))
                self.assertEqual(actual.keys(), expected.keys())
                self.assertEqual([actual[key] for key in same], [expected[key] for key in same])

    def test_what_cannot_be_read_is_refused_by_name(self):
        self.assertIn("not pickle", self.replay("pickle")[0]["error"]["value"])
        error = self.replay("positional", body=b'{"args": []}')[0]["error"]
        self.assertEqual(error["exc_path"], "nameko.exceptions.MalformedRequest")

    def test_a_replayed_dead_letter_keeps_its_method(self):
        self.result("add", [2], verb="send")
        self.dead_letters()
        self.output_of(self.warren("dead", "replay", self.service))
        self.assertIn('"b" is missing', self.dead_letters()[0]["reason"])

    def test_a_replay_has_the_key_and_the_reply_address_that_a_python_worker_needs(self):
        request = self.recorded["calls"]["pickle"][0]
        self.replay("pickle")
        self.replay("pickle", type="add", headers={"reply-by": 1})  # As from a Warren caller.
        self.dead_letters(2)
        self.assertEqual(self.server.stop(), 0)
        self.output_of(self.warren("dead", "replay", self.service))
        for reply_to in self.space, "warren-no-reply":
            method, properties, _ = self.pika.channel.basic_get(f"rpc-{self.service}", auto_ack=True)
            self.assertEqual((method.routing_key, properties.reply_to), (request["routing_key"], reply_to))

    def test_a_handler_sees_the_context_and_passes_the_first_call_on(self):
        sent = self.recorded["calls"]["context"][0]["properties"]["headers"]
        seen = self.replay("context")[0]["result"]
        self.assertEqual({name: seen[name] for name in sent}, sent)
        body = json.dumps({"args": [self.service, "headers"], "kwargs": {}})
        seen = self.replay("context", key=f"{self.service}.relay", body=body)[0]["result"]
        self.assertEqual(seen["nameko.call_id_stack"][:-1], sent["nameko.call_id_stack"][:1])


class WarrenCalls(NamekoTest):
    def setUp(self):
        super().setUp()
        self.pika.consume(self.declare("service"))

    def replay(self, name):
        """Makes the recorded call, answers it as Nameko did, and returns the outcome."""
        expected, reply = self.recorded["calls"][name]
        arguments = json.loads(expected.get("body", '{"args": [], "kwargs": {}}'))
        method = expected["routing_key"].split(".")[-1]
        caller = self.start_call(method, arguments["args"] or arguments["kwargs"])
        request, body = self.pika.receive()
        self.assert_same(json.loads(body), arguments)
        self.assertEqual((request.content_type, request.delivery_mode), ("application/json", 2))
        self.assertEqual(request.headers["nameko.call_id_stack"], [request.correlation_id])
        self.publish(reply, key=request.reply_to, correlation_id=request.correlation_id)
        return self.outcome_of(caller)

    def test_requests_are_the_same_as_namekos_and_results_arrive(self):
        for name in set(RESULTS) - {"mixed"}:
            with self.subTest(name):
                result = json.loads(self.recorded["calls"][name][1]["body"])["result"]
                self.assert_same(self.replay(name), {"result": result})

    def test_an_exception_arrives_with_its_type_and_message(self):
        failure = self.replay("exception")["failure"]
        self.assert_failure(failure, 500, "OutOfStock", "no more crêpes")
        self.assertEqual(failure["details"], {"path": "__main__.OutOfStock", "args": ["no more crêpes"]})
        self.assert_failure(self.replay("unknown_method")["failure"], 400, "MethodNotFound", "subtract")
        self.assert_failure(self.replay("incorrect_signature")["failure"], 400, "IncorrectSignature", "'b'")
        self.assert_failure(self.replay("pickle")["failure"], 500, "bad_reply", "not pickle")

    def test_an_unknown_service_fails_at_once(self):
        absent = f"{self.space}_absent"
        self.assert_failure(self.failure("add", service=absent), 404, "not_found", absent)

    def test_a_one_way_call_has_the_reply_address_that_nameko_cannot_do_without(self):
        self.assertIsNone(self.result("add", [2, 3], verb="send"))
        self.assertTrue(self.pika.receive()[0].reply_to)

    def test_a_c_worker_joins_the_queue_that_nameko_made(self):
        self.pika.close()
        self.serve()
        self.assertEqual(self.result("add", [2, 3]), 5)


class Events(NamekoTest):
    def setUp(self):
        super().setUp()
        self.event = self.recorded["event"]
        self.queue = f"evt-{self.service}-order_placed--mailer.send"

    def dispatch(self, body):
        self.printed_by(self.start_warren("dispatch", "order_placed", body))

    def test_warren_takes_over_a_handlers_queue_with_what_waits_in_it(self):
        self.assertEqual(self.declare("event_handler"), self.queue)
        self.publish(self.event)
        handler = self.start_warren("handle", "order_placed", self.queue)
        handler.await_notice(f"noted {self.event['body']}")

    def test_a_warren_handler_may_start_first(self):
        handler = self.serve("handle", "order_placed", self.queue)
        self.declare("event_dispatcher")
        self.publish(self.event)
        handler.await_notice(f"noted {self.event['body']}")
        self.declare("event_handler")

    def test_a_warren_dispatcher_may_start_first(self):
        self.dispatch("0")
        self.pika.consume(self.declare("event_handler"))
        self.dispatch(self.event["body"])
        properties, body = self.pika.receive()
        self.assertEqual(body, body_of(self.event))
        for field in "content_type", "delivery_mode":
            self.assertEqual(getattr(properties, field), self.event["properties"][field])

    def test_an_auto_delete_exchange_is_used_as_it_is(self):
        self.recorded["declarations"]["event_handler"][0]["auto_delete"] = True
        self.pika.consume(self.declare("event_handler"))
        self.dispatch("1")
        self.assertEqual(self.pika.receive()[1], b"1")


if __name__ == "__main__":
    unittest.main()
