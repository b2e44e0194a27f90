"""The commands that declare and bind, and those that use other systems' queues and exchanges."""

import json
import unittest

import pika
from programs import PATIENCE, ProgramTest


class TopologyTest(ProgramTest):
    def setUp(self):
        super().setUp()
        self.channel = self.peer().channel
        self.channel.confirm_delivery()

    def do(self, *arguments, **keywords):
        return self.output_of(self.warren(*arguments, **keywords))

    def exchange(self, name, kind, *flags):
        name = f"{self.space}.{name}"
        self.assertEqual(self.do("exchange", "declare", name, "--type", kind, *flags), b"")
        self.addCleanup(self.channel.exchange_delete, name)
        return name

    def queue(self, name, *flags):
        name = f"{self.space}.{name}"
        self.assertEqual(self.do("queue", "declare", name, "--foreign", *flags), b"")
        self.addCleanup(self.channel.queue_delete, name)
        return name

    def send(self, exchange, body, key="", **headers):
        self.channel.basic_publish(exchange, key, body, pika.BasicProperties(headers=headers))

    def drain(self, queue):
        return [body for _, _, body in iter(lambda: self.channel.basic_get(queue, True), (None,) * 3)]


class Declaring(TopologyTest):
    """The broker takes pika's declaration only if it is the same."""

    def test_an_exchange_has_its_type_and_settings(self):
        for kind in ("direct", "fanout", "topic", "headers"):
            self.channel.exchange_declare(self.exchange(kind, kind), kind, durable=True)
        rest = f"{self.space}.fanout"
        name = self.exchange("x", "topic", "--transient", "--auto-delete", "--arg", f"alternate-exchange={rest}")
        self.channel.exchange_declare(name, "topic", auto_delete=True, arguments={"alternate-exchange": rest})
        self.assert_exit(self.warren("exchange", "declare", name, "--type", "fanout"), 5, "type")

    def test_an_exchange_can_be_internal(self):
        self.channel.exchange_declare(self.exchange("x", "topic", "--internal"), "topic", durable=True, internal=True)

    def test_a_conflict_over_durability_names_the_option(self):
        theirs, ours = self.exchange("theirs", "topic", "--transient"), self.exchange("ours", "topic")
        declare = ("exchange", "declare", "--type", "topic")
        self.assert_exit(self.warren(*declare, theirs), 5, "add --transient")
        self.assert_exit(self.warren(*declare, ours, "--transient"), 5, "leave out --transient")

    def test_a_queue_has_its_settings_and_an_argument_is_json_or_text(self):
        arguments = {"x-message-ttl": 60000, "x-dead-letter-exchange": "", "x-single-active-consumer": True}
        arguments |= {"x-dead-letter-routing-key": "5", "x-overflow": "reject-publish"}
        flags = ["x-message-ttl=60000", "x-dead-letter-exchange=", "x-single-active-consumer=true"]
        flags += ['x-dead-letter-routing-key="5"', "x-overflow=reject-publish"]
        name = self.queue("a", "--quorum", *(f"--arg={flag}" for flag in flags))
        self.channel.queue_declare(name, durable=True, arguments={**arguments, "x-queue-type": "quorum"})
        self.assert_exit(self.warren("queue", "declare", name, "--foreign", "--quorum"), 5, "x-")

        name = self.queue("b", "--auto-delete", "--arg", "x-queue-type=classic")
        self.channel.queue_declare(name, durable=True, auto_delete=True, arguments={"x-queue-type": "classic"})

    def test_a_priority_queue_of_the_space_delivers_the_highest_first(self):
        self.do("queue", "declare", "jobs", "--max-priority", "9")
        self.addCleanup(self.warren, "queue", "delete", "jobs")
        self.do("queue", "bind", "jobs", "job")
        for priority in "193":
            self.do("pub", "job", priority, "--priority", priority)
        self.assertEqual(self.do("sub", "--queue", "jobs", "--count", "3"), b"9\n3\n1\n")

    def test_a_service_runs_on_the_queue_that_was_declared_for_it(self):
        self.do("queue", "declare", "calc", "--service", "--quorum")
        self.addCleanup(self.warren, "queue", "delete", "calc", "--service")
        with self.assertRaisesRegex(pika.exceptions.ChannelClosedByBroker, "inequivalent arg"):
            self.peer().declare("calc")
        self.listen("serve", "calc", "--echo", "--count", "1")
        self.assertEqual(self.do("call", "calc", "echo", "1"), b"1\n")

    def test_an_exchange_can_be_deleted_once(self):
        name = self.exchange("x", "fanout")
        self.do("exchange", "delete", name)
        self.assert_exit(self.warren("exchange", "delete", name), 4, name)

    def test_what_is_missing_is_4_and_is_not_created(self):
        nothing, queue, exchange = f"{self.space}.nothing", self.queue("q"), self.exchange("x", "topic")
        for line, hint in [
            (f"sub --queue {nothing} --foreign", f"warren queue declare {nothing} --foreign"),
            (f"pub {nothing} 1 --foreign", f"warren queue declare {nothing} --foreign"),
            (f"queue bind {nothing} --foreign --exchange {exchange}", "warren queue declare"),
            (f"sub --exchange {nothing}", f"warren exchange declare {nothing} --type"),
            (f"pub key 1 --exchange {nothing}", "warren exchange declare"),
            (f"queue bind {queue} --foreign --exchange {nothing}", "warren exchange declare"),
            (f"exchange bind {exchange} --to {nothing} k", "warren exchange declare"),
            (f"exchange bind {nothing} --to {exchange} k", "warren exchange declare"),
        ]:
            with self.subTest(line=line):
                self.assert_exit(self.warren(*line.split()), 4, hint)

    def test_bad_usage_is_named(self):
        many = " ".join(f"--match k{i}={i}" for i in range(9))
        for line, words in [
            ("exchange declare x", "--type"),
            (f"exchange declare {self.space}.x --type fanuot", "fanuot"),
            ("exchange bind x k", "--to"),
            ("queue declare q --foreign --service", "choose one"),
            ("queue declare q --max-priority 256", "1 to 255"),
            ("queue declare q --arg x-expires", "KEY=VALUE"),
            ("queue declare q --arg x-expires=18446744073709551615", "too big"),
            ("queue declare q --quorum --transient", "quorum"),
            ("queue bind q", "PATTERN"),
            ("queue bind q --match a=1", "needs --exchange"),
            ("sub --exchange x --match-any", "needs --match"),
            ("sub --exchange x --match a=1 --match a=2", "--match-any"),
            ("sub --exchange x --match x-match=any", "--match-any"),
            (f"sub --exchange x {many}", "at most 8"),
            ("sub t --foreign", "needs --queue"),
            ("sub t --consumer-priority high", "whole number"),
        ]:
            with self.subTest(line=line[:60]):
                self.assert_exit(self.warren(*line.split()), 2, words)


class Binding(TopologyTest):
    def test_messages_go_from_the_exchange_after_to_into_the_first(self):
        orders, audit, queue = self.exchange("orders", "topic"), self.exchange("audit", "fanout"), self.queue("q")
        self.do("queue", "bind", queue, "--foreign", "--exchange", audit)
        printed = self.do("exchange", "bind", audit, "--to", orders, "order.*")
        self.assertEqual(json.loads(printed), {"source": orders, "destination": audit})
        self.do("pub", "order.paid", "1", "--exchange", orders)
        self.do("pub", "stock.low", "2", "--exchange", orders)
        self.do("exchange", "unbind", audit, "--to", orders, "order.*")
        self.do("pub", "order.paid", "3", "--exchange", orders)
        self.assertEqual(self.drain(queue), [b"1"])

    def test_with_no_pattern_a_subscriber_gets_everything(self):
        for kind in ("fanout", "topic", "headers"):
            exchange = self.exchange(kind, kind)
            listener = self.listen("sub", "--exchange", exchange, "--envelope", "--count", "2")
            self.send(exchange, "1")
            self.send(exchange, "2", "a.b", site="oslo")
            messages = [json.loads(line) for line in self.printed_by(listener).splitlines()]
            routes = [(message["exchange"], message["topic"]) for message in messages]
            self.assertEqual(routes, [(exchange, ""), (exchange, "a.b")])

    def test_a_direct_exchange_needs_a_key(self):
        exchange, queue = self.exchange("x", "direct", "--transient"), self.queue("q")
        fanout = self.exchange("f", "fanout")
        self.do("queue", "bind", queue, "--foreign", "--exchange", fanout)
        for line in (
            f"sub --exchange {exchange}",
            f"queue bind {queue} --foreign --exchange {exchange}",
            f"queue unbind {queue} --foreign --exchange {exchange}",
            f"exchange bind {fanout} --to {exchange}",
        ):
            with self.subTest(line=line):
                self.assert_exit(self.warren(*line.split()), 2, "direct exchange", "routing keys")
        self.send(exchange, "1", "#")
        self.assertEqual(self.drain(queue), [])

    def test_a_pattern_that_the_type_does_not_read_as_one_gets_a_warning(self):
        queue = self.queue("q")
        for kind, warned, quiet in [
            ("direct", ["#", "a.*"], ["", "a.b", "a*"]),
            ("fanout", ["a", "a.*"], ["", "#"]),
            ("topic", [], ["a.*", "#"]),
        ]:
            exchange = self.exchange(kind, kind)
            result = self.warren("queue", "bind", queue, "--foreign", "--exchange", exchange, *quiet, *warned)
            self.assert_exit(result, 0, *(f'"{pattern}"' for pattern in warned))
            self.assertEqual(result.stderr.count("warning"), len(warned), result.stderr)

    def test_a_match_takes_a_number_or_a_boolean_as_text_too(self):
        exchange = self.exchange("x", "headers")
        matches = ["--match", "n=5", "--match", "ok=true", "--match", "x-site=oslo"]
        listener = self.listen("sub", "--exchange", exchange, *matches, "--count", "4")
        site = {"x-site": "oslo"}
        self.send(exchange, "no", n=6, ok=True, **site)
        self.send(exchange, "no", n=5, **site)
        self.send(exchange, "no", n=5, ok=True, **{"x-site": "lima"})
        self.send(exchange, "1", n=5, ok=True, **site)
        self.send(exchange, "2", n="5", ok=True, **site)
        self.do("pub", "", "3", "--exchange", exchange, "-Hn=5", "-Hok=true", "-Hx-site=oslo")
        self.do("pub", "", "4", "--exchange", exchange, "-Jn=5", "-Hok=true", "-Hx-site=oslo")
        self.assertEqual(self.printed_by(listener), b"1\n2\n3\n4\n")

    def test_any_match_is_enough_and_a_message_arrives_once_until_it_is_unbound(self):
        exchange, queue = self.exchange("x", "headers"), self.queue("q")
        binding = [queue, "--foreign", "--exchange", exchange, "--match-any"]
        binding += ["--match", "site=oslo", "--match", "site=lima", "--match", "n=5"]
        self.do("queue", "bind", *binding)
        for body, headers in enumerate([{"site": "oslo", "n": 5}, {"site": "lima"}, {"n": 5}, {"site": "rome"}]):
            self.send(exchange, str(body), **headers)
        self.assertEqual(self.drain(queue), [b"0", b"1", b"2"])
        self.do("queue", "unbind", *binding)
        self.send(exchange, "4", site="oslo", n=5)
        self.assertEqual(self.drain(queue), [])

    def test_a_foreign_queue_is_bound_only_when_asked(self):
        exchange, queue = self.exchange("x", "direct"), self.queue("q")
        for number, binding in enumerate([[], ["red", "--exchange", exchange]]):
            listener = self.listen("sub", "--queue", queue, "--foreign", *binding, "--count", "1")
            self.do("pub", "red", '"space"')
            self.send(exchange, "routed", "red")
            self.send("", "direct", queue)
            self.assertEqual(self.printed_by(listener), [b"direct\n", b"routed\n"][number])

    def test_the_default_exchange_reaches_an_exclusive_queue(self):
        queue = self.channel.queue_declare("", exclusive=True).method.queue
        self.do("pub", queue, "1", "--exchange", "")
        self.assertEqual(self.drain(queue), [b"1"])


class WithoutForeign(TopologyTest):
    """A name is then in the space, which is rarely meant if a queue has that whole name."""

    def test_creating_a_queue_beside_one_of_that_whole_name_gets_a_warning(self):
        for number, command in enumerate([["sub", "--queue"], ["serve", "--echo"]]):
            program = self.start(*command, self.queue(f"q{number}"))
            self.assertIn("add --foreign", program.notices.get(timeout=PATIENCE))
            program.await_notice("ready")
        self.assert_exit(self.warren("queue", "bind", self.queue("bound"), "a"), 0, "add --foreign")
        self.assertEqual(self.warren("queue", "bind", "ours", "a").stderr, "")

    def test_a_queue_that_is_not_found_gets_a_hint(self):
        queue = self.queue("q")
        for command in ("queue stats", "queue purge", "queue delete", "dead list", "dead replay"):
            with self.subTest(command=command):
                self.assert_exit(self.warren(*command.split(), queue), 4, "add --foreign")
        self.assert_exit(self.warren("queue", "unbind", queue, "a"), 4, "add --foreign")
        self.assertNotIn("--foreign", self.warren("queue", "stats", f"{queue}.not").stderr)


class Consumers(TopologyTest):
    def test_a_higher_priority_gets_the_messages(self):
        queue = self.queue("q", "--arg", "x-queue-type=classic")
        reading = ["sub", "--queue", queue, "--foreign", "--prefetch", "10"]
        low = self.listen(*reading, "--consumer-priority", "-1")
        high = self.listen(*reading, "--count", "4")
        self.do("pub", queue, "--foreign", input=b"1\n2\n3\n4\n")
        self.assertEqual(self.printed_by(high), b"1\n2\n3\n4\n")
        low.stop()
        self.assertEqual(self.printed_by(low), b"")

    def test_a_failure_adds_no_copy_to_a_foreign_stream(self):
        for number, limits in enumerate([[], ["--arg=x-max-length-bytes=5000000"]]):
            queue = self.queue(f"s{number}", "--arg", "x-queue-type=stream", *limits)
            failing = ["--exec", "cat; false", "--retry-delay", "10ms"]
            reader = self.listen("sub", "--queue", queue, "--foreign", *failing, "--count", "2")
            self.do("pub", queue, "--foreign", input=b"1\n2\n")
            self.assertEqual(self.printed_by(reader), b"12")

    def test_a_long_name_that_is_not_ascii_costs_no_connection(self):
        queue = self.queue("é" * 100)
        self.do("pub", queue, "1", "--foreign")
        result = self.warren("sub", "--queue", queue, "--foreign", "--count", "1")
        self.assertEqual((self.output_of(result), result.stderr), (b"1\n", "ready\n"))

    def test_an_exclusive_one_keeps_others_out_and_is_refused_beside_one(self):
        queue = self.queue("q", "--arg", "x-queue-type=classic")
        reading = ["sub", "--queue", queue, "--foreign", "--exclusive"]
        self.listen(*reading)
        with self.assertRaisesRegex(pika.exceptions.ChannelClosedByBroker, "exclusive"):
            self.peer().channel.basic_consume(queue, print)
        self.assert_exit(self.warren(*reading), 5, "exclusive")


if __name__ == "__main__":
    unittest.main()
