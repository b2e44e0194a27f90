"""`warren call` and `warren serve` with other systems' queues, exchanges and conventions."""

import json
import unittest

import pika
from programs import ADMIN_URL, ProgramTest

PLAIN = ("--dialect", "plain")


class DialectTest(ProgramTest):
    def setUp(self):
        super().setUp()
        self.wire = self.peer()
        self.queue = f"{self.space}.theirs"
        self.addCleanup(self.wire.channel.queue_delete, self.queue)

    def do(self, *arguments, **keywords):
        return self.output_of(self.warren(*arguments, **keywords))

    def offer(self):
        self.wire.channel.queue_declare(self.queue, durable=True)
        self.wire.consume(self.queue)

    def ask(self, body, **properties):
        request = pika.BasicProperties(reply_to=self.wire.reply_queue(), correlation_id="7", **properties)
        self.wire.channel.basic_publish("", self.queue, body, request)
        return self.wire.receive()[1]


class Plain(DialectTest):
    def test_the_operation_may_be_left_out(self):
        self.offer()
        for operands, operation, sent in [
            ([], None, b""),
            (["not JSON"], None, b"not JSON"),
            (["", "30"], None, b"30"),
            (["fib", "30"], "fib", b"30"),
            (["fib", ""], "fib", b""),
        ]:
            with self.subTest(operands=operands):
                caller = self.start("call", self.queue, *operands, "--foreign", *PLAIN)
                request, body = self.wire.receive()
                self.wire.reply(request, "done")
                self.assertEqual((request.type, body), (operation, sent))
                self.assertEqual(self.printed_by(caller), b"done\n")

    def test_a_timeout_names_the_service(self):
        self.offer()
        late = self.warren("call", self.queue, "30", "--foreign", *PLAIN, "--timeout", "200ms")
        self.assert_exit(late, 3, f"warren: {self.queue}: ")

    def test_bodies_pass_untouched(self):
        self.listen("serve", self.queue, "--foreign", *PLAIN, "--op", "same=cat")
        for body in (b"\xef\xbb\xbfa\r\n\n", bytes(range(256)), b"18446744073709551615", b"[1.10, 2]", b""):
            self.assertEqual(self.ask(body), body)
            self.assertEqual(self.do("call", self.queue, "-", "--foreign", *PLAIN, "--raw", input=body), body)

    def test_a_request_has_the_properties_that_were_given(self):
        self.offer()
        flags = ["--text", "--priority", "4", "-P", "app_id=shop", "-J", "n=5", "--envelope"]
        caller = self.start("call", self.queue, "30", "--foreign", *PLAIN, *flags)
        request, _ = self.wire.receive()
        self.wire.reply(request, b"\xff", app_id="theirs")
        self.assertEqual((request.content_type, request.priority, request.app_id), ("text/plain", 4, "shop"))
        self.assertEqual(request.headers["n"], 5)
        envelope = json.loads(self.printed_by(caller))
        self.assertEqual((envelope["properties"]["app_id"], envelope["body_base64"]), ("theirs", "/w=="))


class Queues(DialectTest):
    def test_serve_creates_a_durable_queue_or_takes_one_as_it_is(self):
        for dialect in ("warren", "plain"):
            for arguments in (None, {"x-max-length": 50}):
                if arguments:
                    self.wire.channel.queue_declare(self.queue, durable=True, arguments=arguments)
                flags = ["--foreign", "--dialect", dialect]
                worker = self.listen("serve", self.queue, *flags, "--echo", "--count", "1")
                self.wire.channel.queue_declare(self.queue, durable=True, arguments=arguments)
                self.assertEqual(self.do("call", self.queue, "echo", "1", *flags), b"1\n")
                self.printed_by(worker)
                self.wire.channel.queue_delete(self.queue)

    def test_without_foreign_the_queue_is_in_the_space_whatever_the_dialect(self):
        for dialect in ("plain", "celery", "nest"):
            with self.subTest(dialect=dialect):
                flags = ["--dialect", dialect]
                self.listen("serve", dialect, *flags, "--echo")
                declared = self.wire.channel.queue_declare(self.wire.queue_of(dialect), passive=True)
                self.assertEqual(declared.method.consumer_count, 1)
                printed = self.do("call", dialect, "echo", '{"n":18446744073709551615}', *flags)
                self.assertEqual(json.loads(printed), {"n": 18446744073709551615})

    def test_a_nameko_service_is_the_same_with_or_without_foreign(self):
        self.environment["WARREN_URL"] = ADMIN_URL  # Nameko's names are outside the space.
        self.addCleanup(self.wire.channel.queue_delete, f"rpc-{self.space}")
        self.listen("serve", self.space, "--dialect", "nameko", "--echo")
        self.wire.channel.queue_declare(f"rpc-{self.space}", passive=True)
        for flags in ([], ["--foreign"]):
            self.assertEqual(self.do("call", self.space, "echo", "[1]", "--dialect", "nameko", *flags), b"[1]\n")

    def test_a_missing_service_hints_at_foreign(self):
        self.offer()
        for flags in ([], PLAIN):
            self.assert_exit(self.warren("call", self.queue, "fib", "1", *flags), 4, "add --foreign")
        missing = self.warren("call", f"{self.queue}.not", "1", "--foreign", *PLAIN)
        self.assert_exit(missing, 4, f"{self.queue}.not")
        self.assertNotIn("add --foreign", missing.stderr)

    def test_a_call_can_go_through_an_exchange(self):
        exchange = f"{self.space}.calls"
        self.do("exchange", "declare", exchange, "--type", "direct")
        self.addCleanup(self.wire.channel.exchange_delete, exchange)
        self.listen("serve", "calc", "--echo")
        self.do("queue", "bind", "calc", "--service", "--exchange", exchange, "calc", "europe")
        for service, key in [("calc", []), ("any", ["--key", "europe"])]:
            self.assertEqual(self.do("call", service, "echo", "1", "--exchange", exchange, *key), b"1\n")
        self.assert_exit(self.warren("call", "calc", "echo", "--exchange", exchange, "--key", "asia"), 4, "asia")

    def test_a_one_way_call_waits_for_no_reply(self):
        self.offer()
        self.assertEqual(self.do("call", self.queue, "log", "1", "--foreign", "--one-way", "--envelope"), b"")
        request, body = self.wire.receive()
        self.assertEqual((request.type, request.reply_to, body), ("log", None, b"1"))


class Operations(DialectTest):
    def test_a_catch_all_is_told_the_operation(self):
        self.environment["WARREN_OPERATION"] = "inherited"
        self.listen("serve", "any", "--op", "known=echo 1", "--catch-all", 'echo "$WARREN_OPERATION"')
        self.assertEqual(self.do("call", "any", "known"), b"1\n")
        self.assertEqual(self.do("call", "any", "$(other); thing"), b"$(other); thing\n")

    def test_a_catch_all_takes_a_request_that_names_none(self):
        self.listen("serve", "any", *PLAIN, "--echo", "--catch-all", 'echo "[$WARREN_OPERATION]"')
        self.assertEqual(self.do("call", "any", *PLAIN), b"[]\n")

    def test_params_name_and_check_positional_arguments(self):
        service = [self.queue, "--foreign", "--dialect", "celery"]
        self.listen("serve", *service, "--op", "tasks.add=cat", "--params", "tasks.add=a:integer b:any")
        printed = self.do("call", *service, "tasks.add", "[2, 18446744073709551615]")
        self.assertEqual(json.loads(printed), {"a": 2, "b": 18446744073709551615})
        self.assert_exit(self.warren("call", *service, "tasks.add", '["two", 3]'), 1, "integer")

    def test_a_nest_pattern_may_be_written_in_any_order(self):
        service = [self.queue, "--foreign", "--dialect", "nest"]
        pattern = '{"role": "math", "cmd": "sum"}'
        self.listen("serve", *service, "--op", f"{pattern}=cat", "--params", f"{pattern}=a:integer")
        self.assertEqual(json.loads(self.do("call", *service, '{"cmd":"sum","role":"math"}', "[2]")), {"a": 2})

    def test_bad_usage_is_named(self):
        for line, words in [
            ("call calc add --dialect grpc", "warren, plain, celery, nameko or nest"),
            ("call calc --dialect celery", "SERVICE OPERATION"),
            ("call calc add { --dialect celery", "malformed JSON"),
            ("call calc add --key k", "needs --exchange"),
            ("call calc add --all --one-way", "choose"),
            ("call calc add --all --foreign", "--foreign"),
            ("call calc add --all --dialect nest", "nest"),
            ("call calc add -P reply_to=me", "reply_to"),
            ("serve calc --catch-all=", "no command"),
            ("serve calc --echo --params add=a:number", "no such --op"),
            ("serve calc --echo --params echo=a:colour", "colour"),
        ]:
            with self.subTest(line=line):
                self.assert_exit(self.warren(*line.split()), 2, words)


if __name__ == "__main__":
    unittest.main()
