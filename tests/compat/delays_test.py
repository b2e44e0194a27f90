"""Delayed messages in rungs that are named without a unit, as in SPACE.delay.4, still arrive."""

import os
import sys
import unittest

from versions import SKIPPED, TODAY, VersionsTest, as_lines, bodies_of, build_release, cases_of

if not os.environ.get("WARREN_TEST_LONG"):
    print("builds another commit; use --long", file=sys.stderr)
    sys.exit(SKIPPED)

EARLIER = build_release("unitless", "631e5823cd8195ef2b5ef686c3c2d8ecc6e0dc12")
DELAY = "--delay=7s"  # Passes the rungs of 4, 2 and 1 s.


class Ladders(VersionsTest):
    def setUp(self):
        super().setUp()
        self.sent = []
        self.lines_of(TODAY.warren, "queue", "bind", "jobs", "job.#")

    def send(self, version):
        """Delays a message to the exchange, and one to the queue."""
        for destination in (["job.run"], ["--foreign", f"{self.space}.q.jobs"]):
            self.sent.append(len(self.sent))
            self.lines_of(version.warren, "pub", *destination, DELAY, input=as_lines(self.sent[-1:]))

    def assert_all_arrive(self):
        self.await_length("q.jobs", len(self.sent))
        command = ("sub", "--queue=jobs", "--envelope", f"--count={len(self.sent)}")
        messages = self.lines_of(self.second.warren, *command)
        self.assertEqual(sorted(bodies_of(messages)), self.sent)
        for message in messages:
            self.assertNotIn("x-death", message["headers"])
        self.sent = []

    def test_both_share_a_space_and_the_earlier_rungs_can_then_be_deleted(self):
        for version in (self.first, self.second, self.first):
            self.send(version)
        self.assert_all_arrive()
        for rung in ("1", "2", "4"):
            self.assertEqual(self.length_of(f"delay.{rung}"), 0)
            self.wire.channel.queue_delete(f"{self.space}.delay.{rung}")
        for exchange in ("0", "1", "2", "4", "undeliverable"):
            self.wire.channel.exchange_delete(f"{self.space}.delay.{exchange}")
        self.send(TODAY)
        self.assert_all_arrive()


def load_tests(*_):
    return unittest.TestSuite(
        [
            cases_of(Ladders, first=EARLIER, second=TODAY),
            cases_of(Ladders, first=TODAY, second=EARLIER),
        ]
    )


if __name__ == "__main__":
    unittest.main()
