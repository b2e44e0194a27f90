"""pika calls Warren's services, with nothing but the wire format."""

import base64
import json
import time
import unittest
import uuid

from programs import BUILD, PATIENCE, Program, ProgramTest


def epoch_ms(from_now):
    return int(time.time() * 1000) + from_now


class PikaCalls(ProgramTest):
    def setUp(self):
        super().setUp()
        self.log = self.folder / "log"
        self.worker = self.listen("serve", "s", "--echo", "--op", f"note=cat >>{self.log}")
        self.pika = self.peer()

    def assert_still_serving(self):
        """It also shows that nothing that was sent before it has been answered."""
        self.assertEqual(self.pika.call("s", "echo", b"still here")[1], b"still here")

    def test_a_result_keeps_its_bytes_and_content_type(self):
        body = bytes(range(256)) * 2000
        reply, result = self.pika.call("s", "echo", body, content_type="image/png")
        self.assertEqual((reply.type, reply.content_type, result), (None, "image/png", body))

    def test_an_unknown_or_missing_operation_is_a_400(self):
        for operation in ("nothing", None, b"\xff\x00"):
            reply, body = self.pika.call("s", operation)
            failure = json.loads(body)
            self.assertEqual(
                (reply.type, failure["code"], failure["name"]), ("error", 400, "bad_request")
            )

    def test_direct_reply_to_works(self):
        direct = self.pika.consume("amq.rabbitmq.reply-to")
        for body in (b"one", b"two"):
            self.assertEqual(self.pika.call("s", "echo", body, reply_to=direct)[1], body)

    def test_any_correlation_id_comes_back_as_it_was(self):
        for identifier in (b"\x00\xff\x00\xfe", b"\xff" * 255, "a\0b", None):
            reply, _ = self.pika.call("s", "echo", correlation_id=identifier)
            self.assertEqual(reply.correlation_id, identifier)

    def test_reply_by_is_kept_as_an_integer_and_as_a_string(self):
        for form in (int, str):
            late = {"reply-by": form(epoch_ms(-1000))}
            self.pika.send("s", "note", b"late ", headers=late)
            self.pika.call("s", "note", b"early ", headers={"reply-by": form(epoch_ms(600_000))})
        self.assertEqual(self.log.read_text(), "early early ")

    def test_a_request_without_reply_to_runs_and_answers_nobody(self):
        self.pika.send("s", "note", b"ran")
        self.pika.send("s", "nothing")
        self.assert_still_serving()
        self.assertEqual(self.log.read_text(), "ran")

    def test_a_junk_reply_to_never_stops_the_worker(self):
        for junk in ("", f"{self.space}.gone", "q" * 255, b"\xff\x00"):
            self.pika.send("s", "echo", b"lost", reply_to=junk, correlation_id="1")
            self.assert_still_serving()

    def test_a_damaged_direct_reply_to_is_not_given_to_the_broker(self):
        self.pika.offer("mirror")
        self.pika.send("mirror", "echo", reply_to=self.pika.consume("amq.rabbitmq.reply-to"))
        prefix, pid, key = self.pika.receive()[0].reply_to.rsplit(".", 2)
        nameless = base64.b64encode(base64.b64decode(pid).replace(b"@", b"#")).decode()
        damaged = ["", "x", "AAAA", "g2EB", pid[:-8], pid[1:], pid + "AAAA", nameless]
        for address in [f"{prefix}.{part}.{key}" for part in damaged] + [f"{prefix}.{pid}.é"]:
            self.pika.send("s", "echo", b"lost", reply_to=address)
            self.assert_still_serving()
            self.assertIn(address, self.worker.notices.get(timeout=PATIENCE))

    def test_junk_in_the_headers_never_stops_the_worker(self):
        names = ["reply-by", "actor", "roles", "traceparent", "conversation", "sender", "waiting"]
        for junk in (b"\xff\x00", "9" * 400, True, None, [1, [None]], {"a": {}}, 2**63 - 1):
            with self.subTest(junk=junk):
                self.pika.call("s", "echo", b"\xff", headers=dict.fromkeys(names, junk))
                self.assert_still_serving()

    def test_deeply_nested_headers_never_stop_the_worker(self):
        for wrap in (lambda inner: {"a": inner}, lambda inner: [inner]):
            nested = 1
            for _ in range(300):
                nested = wrap(nested)
            reply, body = self.pika.call("s", "echo", headers={"deep": nested})
            self.assertEqual(reply.type, "error")
            self.assertIn("nested", json.loads(body)["message"])
            self.assert_still_serving()
        self.assertEqual(self.pika.declare("s"), 0)


class PikaCallsTypedOperations(ProgramTest):
    def setUp(self):
        super().setUp()
        self.environment["SHOP_DB"] = str(self.folder / "shop.db")
        stock = Program([BUILD / "examples" / "shop" / "shop", "stock"], self.environment)
        self.addCleanup(stock.dispose)
        stock.await_notice("ready")
        self.pika = self.peer()

    def reserve(self, body, roles=("customer",)):
        headers = {"actor": "pika", "roles": roles if isinstance(roles, str) else list(roles)}
        reply = self.pika.call("stock", "reserve", body, headers=headers, message_id=uuid.uuid4().hex)
        return json.loads(reply[1])

    def test_a_transactional_operation_needs_an_id_and_repeats_its_reply_for_it(self):
        def restock(**properties):
            return json.loads(self.pika.call("stock", "restock", '{"item": "mug", "count": 10}', **properties)[1])

        self.assertEqual(restock()["name"], "no_message_id")
        first = restock(message_id="first")
        self.assertEqual(restock(message_id="first"), first)
        self.assertEqual(restock(message_id="second"), {"available": first["available"] + 10})

    def test_headers_carry_the_actor_and_roles(self):
        order = '{"item": "roaster", "count": 1}'
        self.assertEqual(self.reserve(order)["message"], "pika may not buy a roaster")
        self.assertEqual(self.reserve(order, ["customer", "trade"]), {"price": 2400})
        self.assertEqual(self.reserve(order, "customer, trade"), {"price": 2400})

    def test_a_failure_has_its_code_name_message_and_details(self):
        self.assertEqual(
            self.reserve('{"item": "kettle", "count": 9}'),
            {
                "code": 409,
                "name": "out_of_stock",
                "message": "too few in stock",
                "details": {"wanted": 9, "available": 3},
            },
        )

    def test_junk_and_wrong_arguments_are_a_400_that_names_the_cause(self):
        for body, cause in [
            (bytes(range(255, 0, -1)), "JSON"),
            ('{"item": "mug"', "JSON"),
            ('{"item": "mug"}', "count"),
            ('{"item": 1, "count": 1}', "item"),
        ]:
            failure = self.reserve(body)
            self.assertEqual(failure["code"], 400)
            self.assertIn(cause, failure["message"])
        self.assertEqual(self.reserve('{"item": "mug", "count": 2}'), {"price": 16})


class SeparateWorkers(ProgramTest):
    def test_three_programs_share_ten_thousand_calls_and_each_is_answered_once(self):
        # Each exits after its share, so all calls are answered only if all three did their part.
        shares = [3333, 3333, 3334]
        workers = [self.listen("serve", "s", "--echo", "--count", str(n)) for n in shares]
        pika = self.peer()
        numbers = [str(number) for number in range(sum(shares))]
        for number in numbers:
            pika.send("s", "echo", number, reply_to=pika.reply_queue(), correlation_id=number)
        replies = [pika.receive() for _ in numbers]
        self.assertEqual(
            sorted((reply.correlation_id, body.decode()) for reply, body in replies),
            sorted(zip(numbers, numbers)),
        )
        self.assertEqual([worker.wait(PATIENCE) for worker in workers], [0, 0, 0])
        self.assertEqual(pika.declare("s"), 0)


if __name__ == "__main__":
    unittest.main()
