"""`warren describe` shows a typed service's messages, and writes AsyncAPI for any service."""

import json
import unittest

import jsonschema
import pika
from google.protobuf.json_format import MessageToDict
from input_test import PAST_LIMITS, WITHIN_LIMITS
from programs import Program, ProgramTest
from protos import BINARY, PEER, kinds

STOCK = """\
stock
    Keeps the stock.
stock.Reserve(store.v1.Order) returns store.v1.Receipt
    Sets goods aside.
    It answers with their number.
stock.List(store.v1.Order) returns stream store.v1.Receipt
    Gives a receipt for each line.

Types:
    // What a customer wants.
    message store.v1.Order {
      string customer_id = 1 [json_name: customerId];
      repeated store.v1.Line lines = 2 [max_count: 1000];
      common.Paint paint = 3;
    }

    message store.v1.Line {
      string sku = 1;
      // How many.
      int32 count = 2 [min: 0];
    }

    message common.Paint {
      // What it looks like.
      common.Colour colour = 1;
    }

    enum common.Colour {
      COLOUR_UNSPECIFIED = 0;
      RED = 1;
      GREEN = 2;
      BELOW = -3;
    }

    message store.v1.Receipt {
      int32 items = 1;
      string customer_id = 2 [json_name: customerId];
    }

    // It has no fields.
    message google.protobuf.Empty {
    }
"""


def references_in(value):
    if isinstance(value, dict):
        yield from [value["$ref"]] if "$ref" in value else []
        value = list(value.values())
    for each in value if isinstance(value, list) else []:
        yield from references_in(each)


class Describe(ProgramTest):
    maxDiff = None

    def serve_typed(self):
        program = Program([PEER, "serve"], self.environment)
        self.addCleanup(program.dispose)
        program.await_notice("ready")

    def describe(self, *arguments):
        """The node binds its queue for such queries a moment after it is ready."""
        results = []
        self.assert_eventually(
            lambda: results.append(self.warren("describe", *arguments)) or results[-1].returncode != 3
        )
        return self.output_of(results[-1]).decode()

    def asyncapi(self, service):
        self.document = json.loads(self.describe(service, "--asyncapi"))
        self.resolver = jsonschema.RefResolver("", self.document)
        self.assertEqual(self.document["asyncapi"], "3.0.0")
        for reference in references_in(self.document):
            self.resolver.resolve(reference)
        for schema in self.document["components"]["schemas"].values():
            jsonschema.Draft7Validator.check_schema(schema)
        return self.document["operations"]

    def messages_of(self, owner):
        return [self.resolver.resolve(each["$ref"])[1] for each in owner["messages"]]

    def accepts(self, operation, value):
        payload = self.messages_of(operation)[0]["payload"]
        return jsonschema.Draft7Validator(payload, resolver=self.resolver).is_valid(value)

    def test_it_shows_the_messages_in_full(self):
        self.serve_typed()
        self.assertEqual(self.describe("stock"), STOCK)
        mirror = self.describe("mirror")
        for line in (
            "map<string, uint32> stock = 9 [max: 10, max_count: 2];",
            "// How to pay.\n      oneof payment [required] {\n        string card = 12 [min_length: 1];",
            "optional int32 beside = 19;",
            '// In JSON, a string such as "1.5s".\n    message google.protobuf.Duration {',
        ):
            self.assertIn(line, mirror)
        described = json.loads(self.describe("stock", "--json"))
        self.assertEqual([each.get("streams") for each in described["operations"]], [None, True])
        self.assertIn("customerId", described["schemas"][described["operations"][0]["input"]]["properties"])

    def test_only_a_query_for_the_service_gets_its_schemas(self):
        self.serve_typed()
        self.describe("stock")
        wire = self.peer()
        for query, expected in (({}, []), ({"service": "mirror"}, ["mirror"])):
            properties = pika.BasicProperties(reply_to=wire.reply_queue(), correlation_id="1")
            wire.channel.basic_publish(f"{self.space}.control", "report", json.dumps(query), properties)
            workers = json.loads(wire.receive()[1])["workers"]
            self.assertEqual([each["service"] for each in workers if "schemas" in each], expected)

    def test_asyncapi_has_both_encodings_and_the_failure(self):
        self.serve_typed()
        operations = self.asyncapi("stock")
        self.assertEqual(self.document["channels"]["requests"]["address"], f"{self.space}.rpc.stock")
        self.assertRegex(self.document["info"]["description"], r"^Keeps the stock\.\n")
        self.assertEqual(operations["List"]["description"], "Gives a receipt for each line.")

        def kinds_of(owner):
            messages = self.messages_of(owner)
            return [
                (each.get("bindings", {}).get("amqp", {}).get("messageType"), each.get("contentType"))
                for each in messages
            ]

        self.assertEqual(kinds_of(operations["Reserve"]), [("Reserve", None), ("Reserve", BINARY)])
        self.assertEqual(
            kinds_of(operations["Reserve"]["reply"]), [(None, None), (None, BINARY), ("error", None)]
        )
        self.assertEqual(
            kinds_of(operations["List"]["reply"]), [("part", None), ("part", BINARY), ("error", None)]
        )

    def test_the_schemas_agree_with_the_limits(self):
        self.serve_typed()
        echo = self.asyncapi("mirror")["Echo"]
        sample = kinds.Everything(limited=WITHIN_LIMITS, single={"a_int64": 1, "a_bytes": b"x", "colour": 1})
        sample.known.time.GetCurrentTime()
        sample.known.struct["a"] = None
        sample.maps.by_bool[True] = b"x"
        self.assertTrue(self.accepts(echo, MessageToDict(sample)))
        self.assertFalse(self.accepts(echo, {"choice": {"aInt32": 1, "aBool": True}}))
        # JSON Schema has no range for a number in a string, and no length for what base64 holds.
        for changes, path, _ in (each for each in PAST_LIMITS if each[1] not in ("count", "large", "blob")):
            with self.subTest(changes):
                self.assertFalse(
                    self.accepts(echo, MessageToDict(kinds.Everything(limited=WITHIN_LIMITS | changes)))
                )

    def test_asyncapi_for_an_untyped_service_with_any_names(self):
        names = ["add", "a/b ~é", "a b ~é"]
        arguments = [word for name in names for word in ("--op", f"{name}=cat")]
        self.listen("serve", "calc", *arguments, "--params", "add=a:number note?:string x?:any")
        operations = self.asyncapi("calc")
        self.assertEqual([each["title"] for each in operations.values()], names)
        for key in operations:
            self.assertRegex(key, r"^[A-Za-z0-9._-]+$")
        for value, is_valid in (
            ({"a": 1, "note": None}, True),
            ({}, False),
            ({"a": "1"}, False),
            ({"a": 1, "b": 1}, False),
        ):
            self.assertEqual(self.accepts(operations["add"], value), is_valid, value)
        self.assert_exit(self.warren("describe", "calc", "--json", "--asyncapi"), 2, "choose one")

    def test_a_dotted_name_and_unknown_arguments_show_for_what_they_are(self):
        self.listen(
            "serve", "calc", "--op", "add=cat", "--params", "add=a.b:integer c:any", "--ignore-unknown"
        )
        self.assertEqual(self.describe("calc"), 'calc.add("a.b": integer, c: any, ...)\n')
        self.assertTrue(self.accepts(self.asyncapi("calc")["add"], {"a.b": 1, "c": 1, "new": 1}))
        body = '{"a.b":1,"c":2,"new":3}'
        self.assertEqual(self.output_of(self.warren("call", "calc", "add", body)), body.encode() + b"\n")

    def test_asyncapi_names_a_dialect_and_claims_nothing_of_its_wire(self):
        service = f"{self.space}.jobs"
        self.listen("serve", service, "--dialect", "celery", "--op", "add=cat")
        (request,) = self.messages_of(self.asyncapi(service)["add"])
        self.assertEqual((self.document["info"]["x-warren-dialect"], list(request)), ("celery", ["payload"]))


if __name__ == "__main__":
    unittest.main()
