"""What the tests of other frameworks share: dialect_peer.c, as a server and as a caller."""

import json

from programs import BUILD, PATIENCE, Program, ProgramTest

PEER = BUILD / "tests" / "interop" / "dialect_peer"
TEXT = "Grüße, 世界 🐇"
VALUES = [None, False, 0, "", [], {}, 19.99, TEXT, 2**53 - 1, {"a": [1, {"b": None}]}]
BIG_INTEGERS = [2**63 - 1, 2**64 - 1, -(10**30)]


class FrameworkTest(ProgramTest):
    dialect = None

    def setUp(self):
        super().setUp()
        self.service = f"{self.space}.service"

    def start_warren(self, *arguments, service=None):
        program = Program([PEER, self.dialect, service or self.service, *arguments], self.environment)
        self.addCleanup(program.dispose)
        return program

    def serve(self, *arguments, service=None):
        program = self.start_warren(*arguments or ["serve"], service=service)
        program.await_notice("ready")
        return program

    def start_call(self, operation, *body, verb="call", headers=None, timeout=PATIENCE, service=None):
        """`body` is one JSON value, or nothing for an empty body."""
        text = "".join(json.dumps(value, ensure_ascii=False) for value in body)
        words = verb, operation, text, json.dumps(headers or {}), str(int(timeout * 1000))
        return self.start_warren(*words, service=service)

    def outcome_of(self, caller):
        return json.loads(self.printed_by(caller))

    def result(self, *arguments, **options):
        outcome = self.outcome_of(self.start_call(*arguments, **options))
        self.assertIn("result", outcome)
        return outcome["result"]

    def failure(self, *arguments, **options):
        outcome = self.outcome_of(self.start_call(*arguments, **options))
        self.assertIn("failure", outcome)
        return outcome["failure"]

    def assert_same(self, actual, expected):
        """Unlike assertEqual, it tells 0 from false and from 0.0."""
        self.assertEqual(json.dumps(actual, sort_keys=True), json.dumps(expected, sort_keys=True))

    def assert_failure(self, failure, code, name, words):
        self.assertEqual((failure["code"], failure["name"]), (code, name), failure)
        self.assertIn(words, failure["message"])

    def dead_letters(self, count=1):
        """The envelopes of what Warren's server has given up, once there are that many."""
        found = []

        def look():
            listing = self.warren("dead", "list", self.service, "--envelope")
            found[:] = map(json.loads, listing.stdout.splitlines())
            return len(found) >= count

        self.assert_eventually(look)
        return found
