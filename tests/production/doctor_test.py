"""`warren doctor` on a broker that has something wrong in each vhost."""

import json
import shlex
import signal
import unittest
from urllib.parse import quote, urlsplit

from brokers import Broker, broker_is_at_least, installed_version
from programs import PRODUCTION, URL, WARREN, Program, ProgramTest

PROBLEM = 5
OWN = r"^shop($|\.)"
WRITTEN = r"^(shop($|\.)|amq\.default$)"
SIZE_LIMIT = 1000000


def permission(user, vhost, configure=OWN, write=WRITTEN, read=OWN):
    return {"user": user, "vhost": vhost, "configure": configure, "write": write, "read": read}


def policy(pattern, **definition):
    keys = {key.replace("_", "-"): value for key, value in definition.items()}
    return {"vhost": "policies", "name": pattern, "pattern": pattern, "priority": 0,
            "apply-to": "queues", "definition": keys}


DEFINITIONS = {
    "vhosts": [{"name": "streams", "metadata": {"default_queue_type": "stream"}}],
    "users": [
        {"name": name, "password": "secret", "tags": ""}
        for name in ("shop", "partial", "nothing", "o'neil")
    ],
    "permissions": [
        *(permission("shop", vhost) for vhost in ("/", "quorum", "streams", "policies", "full")),
        permission("partial", "/", r"^shop($|\.(?!crash|events))", r"^shop\.", r"^shop($|\.(?!dead|control))"),
        permission("nothing", "/", "^$", "^$", "^$"),
    ],
    "parameters": [
        {"vhost": "full", "component": "vhost-limits", "name": "limits", "value": {"max-queues": 0}}
    ],
    "policies": [
        policy(r"^shop\.retry\.", expires=300),
        policy(r"^shop\.delay\.", expires=300),
        policy(r"^shop\.dead\.", message_ttl=100),
        policy(r"^shop\.q\.", max_length=10, dead_letter_exchange="amq.fanout"),
    ],
}


class DoctorTest(ProgramTest):
    def doctor(self, *arguments, status=0, **variables):
        """Returns the findings of each check."""
        result = self.warren("doctor", "--json", "--wait", "1ms", *arguments, **variables)
        self.assertEqual(result.returncode, status, (result.stdout, result.stderr))
        self.stderr = result.stderr
        findings = {}
        for finding in map(json.loads, result.stdout.splitlines()):
            findings.setdefault(finding["check"], []).append(finding)
        return findings

    def assert_found(self, findings, check, level, *words):
        matches = [
            each
            for each in findings[check]
            if each["level"] == level and all(word in each["text"] for word in words)
        ]
        self.assertEqual(len(matches), 1, findings[check])
        return matches[0]


class SharedBroker(DoctorTest):
    def test_a_sound_broker_has_no_problem_and_what_cannot_be_known_is_said(self):
        findings = self.doctor()
        self.assertEqual(self.stderr, "")
        levels = {check: [each["level"] for each in found] for check, found in findings.items()}
        sound = "version tls channels queue-type alarms permissions clock interceptors message-size"
        unknown = {"policies": ["unknown"], "limits": ["unknown"]}
        wanted = {check: ["ok"] for check in sound.split()} | unknown
        shared = urlsplit(URL)
        if shared.scheme == "amqp" and shared.hostname not in ("127.0.0.1", "::1", "localhost"):
            wanted["tls"] = ["warning"]  # As under --compose, where the broker is another container.
        self.assertEqual(levels, wanted)
        self.assert_found(findings, "queue-type", "ok", f"is {'quorum' if PRODUCTION else 'classic'}")

    def test_the_plain_output_has_a_line_for_each_finding_and_each_command(self):
        output = self.output_of(self.warren("doctor", "--wait", "1ms")).decode()
        self.assertRegex(output, r"\Aok +version +RabbitMQ \d+\.\d+\.\d+ at amqp://")
        self.assertRegex(output, r"\nunknown +policies +a client .*\n +rabbitmqctl list_policies -p ")

    def test_running_subscribers_and_services_get_nothing(self):
        subscriber = self.listen("sub", "#", "--count", "1")
        events = self.listen("events", "--count", "1")
        self.listen("serve", "mirror", "--echo")
        self.doctor()
        self.output_of(self.warren("pub", "first", "1"))
        self.output_of(self.warren("emit", "first", "2"))
        self.assertEqual((self.printed_by(subscriber), self.printed_by(events)), (b"1\n", b"2\n"))
        self.assertEqual(self.output_of(self.warren("call", "mirror", "echo", "3")), b"3\n")

    def test_the_simulated_broker_is_named_as_that(self):
        self.assert_found(self.doctor(WARREN_URL="mem://here"), "version", "warning", "simulated")

    def test_a_malformed_url_is_a_usage_error(self):
        self.assert_exit(self.warren("doctor", "--url", "http://127.0.0.1"), 2, "URL")

    def test_output_that_cannot_be_written_is_an_error(self):
        result = self.run_program("sh", "-c", f"{shlex.quote(str(WARREN))} doctor --wait 1ms >/dev/full")
        self.assert_exit(result, 2, "cannot write to standard output")


class ConfiguredBroker(DoctorTest):
    @classmethod
    def setUpClass(cls):
        options = ["--config", f"max_message_size = {SIZE_LIMIT}", "--config", "channel_max = 40"]
        if broker_is_at_least(4, 0):
            options += ["--config", "message_interceptors.incoming.set_header_timestamp.overwrite = true"]
        options += ["--quorum-vhost", "quorum", "--vhost", "policies", "--vhost", "full"]
        cls.broker = Broker(*options, definitions=DEFINITIONS)
        cls.addClassCleanup(cls.broker.close)

    def setUp(self):
        super().setUp()
        self.environment["WARREN_SPACE"] = "shop"
        self.use("/")

    def use(self, vhost, user="shop"):
        self.environment["WARREN_URL"] = self.broker.url(vhost, f"{quote(user)}:secret")

    def names(self):
        """Of every queue and exchange. One call, since each takes a second."""
        return self.broker.ctl(
            "eval", "lists:sort(rabbit_amqqueue:list_names() ++ rabbit_exchange:list_names())."
        )

    def test_a_user_with_the_documented_permissions_learns_the_settings(self):
        self.use("quorum")
        findings = self.doctor()
        self.assert_found(findings, "version", "ok", f"RabbitMQ {installed_version()} ")
        self.assert_found(findings, "permissions", "ok", '"shop"')
        self.assert_found(findings, "queue-type", "ok", "is quorum")
        self.assert_found(findings, "channels", "warning", "only 40")
        self.assert_found(findings, "message-size", "warning", f"{SIZE_LIMIT} bytes", "16777216")
        self.assert_found(findings, "clock", "ok")
        if broker_is_at_least(4, 0):
            self.assert_found(findings, "interceptors", "warning", "timestamp_in_ms")

    def test_a_default_type_of_stream_is_a_problem(self):
        self.use("streams")
        self.assert_found(self.doctor(status=PROBLEM), "queue-type", "problem", "stream")
        self.assertEqual(self.stderr, "warren: found 1 problem\n")

    def test_each_missing_permission_is_named(self):
        self.use("/", "partial")
        texts = [each["text"] for each in self.doctor(status=PROBLEM)["permissions"]]
        self.assertEqual(
            texts,
            [
                "the user lacks the configure permission on shop.events, shop.crash.*",
                "the user lacks the write permission on shop, amq.default",
                "the user lacks the read permission on shop.control, shop.dead.*",
            ],
        )

    def test_a_user_who_may_do_nothing_learns_what_needs_no_permission(self):
        self.use("/", "nothing")
        findings = self.doctor(status=PROBLEM)
        fix = f"rabbitmqctl set_permissions -p / nothing '{OWN}' '{WRITTEN}' '{OWN}'"
        self.assertEqual(self.assert_found(findings, "permissions", "problem", "read")["command"], fix)
        self.assert_found(findings, "message-size", "warning", f"{SIZE_LIMIT} bytes")
        self.assert_found(findings, "alarms", "ok")
        for check in ("queue-type", "clock", "interceptors", "policies"):
            self.assert_found(findings, check, "unknown", "could not be checked", "refused")

    def test_the_command_that_it_gives_a_stranger_to_the_vhost_is_the_cure(self):
        self.use("quorum", "o'neil")
        space = "it's (a.b)+"
        findings = self.doctor("--space", space, status=PROBLEM)
        self.assertIn("refused the vhost", self.stderr)
        fix = self.assert_found(findings, "permissions", "problem", "no permissions")["command"]
        self.broker.ctl(*shlex.split(fix)[1:])
        self.assert_found(self.doctor("--space", space), "permissions", "ok")
        self.doctor("--space", "it's a-b", status=PROBLEM)

    def test_a_wrong_password_or_vhost_gets_no_advice_on_permissions(self):
        for url in (self.broker.url("/", "shop:wrong"), self.broker.url("absent", "shop:secret")):
            self.assertEqual(self.doctor(status=PROBLEM, WARREN_URL=url), {})

    def test_policies_are_seen_by_their_effect_and_get_none_of_its_messages(self):
        self.use("policies")
        operator = self.peer(self.broker.url("policies")).channel
        operator.queue_declare("dropped", exclusive=True)
        operator.queue_bind("dropped", "amq.fanout")
        findings = self.doctor("--wait", "1s", status=PROBLEM)
        self.assert_found(findings, "policies", "problem", "expires policy", "retry queues")
        self.assert_found(findings, "policies", "problem", "message-ttl", "dead-letter queues")
        self.assert_found(findings, "policies", "warning", "max-length", "named queues", "only 10 ")
        self.assert_found(findings, "policies", "warning", "expires policy", "delay queues")
        self.assertEqual(len(findings["policies"]), 5)
        self.assertEqual(operator.queue_delete("dropped").method.message_count, 0)

    def test_a_vhost_with_no_room_for_a_queue_is_a_problem(self):
        self.use("full")
        self.assert_found(self.doctor(status=PROBLEM), "limits", "problem", "queue limit")

    def start_waiting(self):
        program = Program([WARREN, "doctor", "--wait", "1m"], self.environment)
        self.addCleanup(program.dispose)
        self.assert_eventually(lambda: "shop.retry." in self.names())
        return program

    def test_it_leaves_nothing_behind_even_if_it_is_killed(self):
        self.use("quorum")
        before = self.names()
        self.assertNotIn("shop", before)
        self.doctor()
        self.start_waiting().stop(signal.SIGKILL)
        self.assert_eventually(lambda: self.names() == before)

    def test_a_lost_connection_ends_it_at_once_and_the_rest_is_unknown(self):
        program = self.start_waiting()
        self.broker.ctl("close_all_connections", "for a test")
        self.assertEqual(program.wait(30), PROBLEM)
        self.assertRegex(program.stdout.read().decode(), "unknown +message-size +.*for a test")

    def test_an_alarm_and_an_old_version_are_problems(self):
        settings = "application:set_env(rabbit, server_properties, {}), vm_memory_monitor:set_vm_memory_high_watermark({})."
        self.broker.ctl("eval", settings.format('[{version, "3.9.9"}]', 0.0))
        self.addCleanup(self.broker.ctl, "eval", settings.format("[]", 0.9))
        findings = self.doctor(status=PROBLEM)
        self.assert_found(findings, "version", "problem", "3.9.9", "3.10")
        self.assert_found(findings, "alarms", "problem", "low on memory")
        self.assert_found(findings, "permissions", "unknown", "stopped reading")
        self.assertEqual(self.stderr, "warren: found 2 problems\n")


if __name__ == "__main__":
    unittest.main()
