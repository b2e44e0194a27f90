"""Callers and workers of different versions share a service."""

import json
import signal
import subprocess
import unittest

from versions import (
    RELEASES,
    TODAY,
    VersionsTest,
    bodies_of,
    cases_of,
    in_both_directions,
    parse_lines,
)

PARTS = 500  # As in peer.c. More than a caller's first credit.
PACKED_CALLS = 300  # More than a caller puts in one pack.
PACK = "application/x-warren-pack"


def calls_in(body):
    return body.count(b'{"n":')


def is_pack(request):
    return request[0].content_type == PACK


def join_packs(requests):
    """After its version byte, a pack is a series of parts."""
    packs = [request for request in requests if is_pack(request)]
    parts = b"".join(body[1:] for _, body in packs)
    joined = [(properties, body[:1] + parts) for properties, body in packs[:1]]
    return joined + [request for request in requests if not is_pack(request)]


class Services(VersionsTest):
    def serve(self):
        return self.start_listener(self.worker.peer, "serve")

    def call(self, *arguments):
        return self.lines_of(self.caller.warren, "call", "jobs", *arguments)

    def test_a_call_carries_its_body_headers_and_actor(self):
        worker = self.serve()
        (reply,) = self.call("echo", '{"n":1}', "-H", "actor=ada", "-H", "colour=red", "--envelope")
        self.assertEqual((reply["body"], reply["content_type"]), ({"n": 1}, "application/json"))
        request = json.loads(worker.stdout.readline())
        self.assertEqual((request["actor"], request["headers"]["colour"]), ("ada", "red"))

    def test_a_failure_carries_its_code_name_message_and_details(self):
        self.serve()
        result = self.run_program(self.caller.warren, "call", "jobs", "refuse")
        self.assert_exit(result, 1, "409 out_of_stock: too few in stock", '{"left":1}')

    def test_a_signed_call_and_its_reply_pass_the_check(self):
        self.start_listener(self.worker.warren, "serve", "jobs", "--echo", self.key_file())
        self.assertEqual(self.call("echo", "7", self.key_file()), [7])

    def test_a_signature_covers_the_compressed_bytes(self):
        """An old worker cannot inflate, but its echo has the same bytes and encoding."""
        self.start_listener(self.worker.warren, "serve", "jobs", "--echo", self.key_file())
        call = ("call", "jobs", "echo", "7", "--compress=gzip", "--envelope", self.key_file())
        (reply,) = self.lines_of(TODAY.warren, *call)
        self.assertEqual((reply["body"], reply["properties"]["content_encoding"]), (7, "gzip"))

    def check_packed_calls(self, regroup=list):
        """Relays the requests to the worker, and returns them as (properties, body)."""
        caller = self.start_program(self.caller.peer, "call", str(PACKED_CALLS))
        requests = []
        while sum(calls_in(body) for _, body in requests) < PACKED_CALLS:
            requests.append(self.wire.receive())
        requests = regroup(requests)
        for properties, body in requests:
            self.wire.channel.basic_publish("", self.wire.queue_of("jobs"), body, properties)
        replies = parse_lines(self.printed_by(caller))
        self.assertEqual(bodies_of(replies), [{"n": n} for n in range(PACKED_CALLS)])
        return requests

    def test_packed_calls_are_answered(self):
        self.start_listener(self.worker.peer, "serve", stdout=subprocess.DEVNULL)
        self.wire.offer("front")
        # A pack holds the calls that happen to be ready together, so a run may have none.
        self.assert_eventually(lambda: any(map(is_pack, self.check_packed_calls())))

    def test_the_largest_pack_of_calls_is_answered(self):
        """A caller makes such a pack only at a speed that a test cannot count on."""
        self.start_listener(self.worker.peer, "serve", stdout=subprocess.DEVNULL)
        self.wire.offer("front")
        self.assert_eventually(
            lambda: any(calls_in(body) >= 256 for _, body in self.check_packed_calls(join_packs))
        )

    def test_a_call_is_cancelled_at_its_worker(self):
        worker = self.serve()
        caller = self.start_program(self.caller.warren, "call", "jobs", "wait", "--timeout=1h")
        worker.await_notice("waiting")
        caller.stop(signal.SIGINT)
        worker.await_notice("cancelled")

    def test_a_streaming_reply_arrives_whole(self):
        self.serve()
        self.assertEqual(self.call("count"), [*range(PARTS)])

    def test_workers_of_both_versions_share_the_calls_and_answer_a_call_to_all(self):
        names = [self.worker.name, self.caller.name]
        for version in (self.worker, self.caller):
            operation = f"--op=version=echo '\"{version.name}\"'"
            self.start_listener(version.warren, "serve", "jobs", operation)
        answered = set()

        def have_both_answered():
            answered.update(self.call("version"))
            return answered == set(names)

        self.assert_eventually(have_both_answered)
        self.assertCountEqual(self.call("version", "--all", "--count=2", "--timeout=1m"), names)

    def test_a_worker_is_discovered(self):
        self.serve()
        (report,) = self.lines_of(self.caller.warren, "describe", "jobs", "--json", "--wait=1m")
        names = [operation["name"] for operation in report["operations"]]
        self.assertCountEqual(names, ["echo", "refuse", "wait", "count"])

    def test_a_dead_request_is_listed_and_replayed_by_the_other_version(self):
        worker = self.serve()
        # Without reply_to there is nobody to hear the failure, so the request is kept.
        self.wire.send("jobs", "refuse", b'{"n":1}', headers={"colour": "red"})
        self.await_length("dead.jobs", 1)
        self.assertEqual(worker.stop(), 0)
        (letter,) = self.dead_letters(self.caller)
        self.assertEqual([letter], self.dead_letters(self.worker))
        self.assertEqual((letter["body"], letter["headers"]["colour"]), ({"n": 1}, "red"))
        self.assertEqual((letter["queue"], letter["attempts"]), (self.wire.queue_of("jobs"), 1))
        self.assertIn("too few in stock", letter["reason"])

        replayed = self.lines_of(self.caller.warren, "dead", "replay", "jobs")
        self.assertEqual(replayed, [{"replayed": 1}])
        received = self.folder / "received"
        operation = f"--op=refuse=cat >'{received}'"
        self.lines_of(self.caller.warren, "serve", "jobs", operation, "--count=1")
        self.assertEqual(received.read_bytes(), b'{"n":1}')
        self.assertEqual(self.dead_letters(self.caller), [])


class Probes(VersionsTest):
    def test_a_slow_worker_ignores_deadlock_probes_and_counts_as_free(self):
        gate, runs = self.folder / "gate", self.folder / "runs"
        slow = f"--op=slow=echo run >>'{runs}'; until [ -e '{gate}' ]; do sleep 0.01; done; echo {{}}"
        worker = self.start_listener(self.worker.warren, "serve", "jobs", slow)
        self.addCleanup(gate.touch)
        notices = self.wire.channel.queue_declare("", exclusive=True).method.queue
        self.wire.channel.queue_bind(notices, f"{self.space}.control", self.wire.queue_of("jobs"))
        self.wire.consume(notices)

        caller = self.start_program(TODAY.peer, "ask")
        for _ in range(5):  # Three rounds are enough to find a deadlock.
            self.assertEqual(self.wire.receive()[0].headers["control-notice"], "probe")
        gate.touch()
        self.assertEqual(bodies_of(parse_lines(self.printed_by(caller))), [{}])
        self.assertEqual((worker.stop(), runs.read_text()), (0, "run\n"))


def load_tests(*_):
    probes = [cases_of(Probes, worker=release) for release in RELEASES]
    return unittest.TestSuite(in_both_directions(Services, "caller", "worker") + probes)


if __name__ == "__main__":
    unittest.main()
