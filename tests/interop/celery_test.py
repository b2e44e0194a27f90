"""Real Celery calls a Warren service, and Warren calls a real Celery worker."""

import json
import os
import sys
import time
import unittest
import uuid
from datetime import datetime, timedelta, timezone
from pathlib import Path

import celery
import celery_peer
from brokers import broker_is_at_least
from celery.exceptions import NotRegistered, TaskRevokedError
from frameworks import BIG_INTEGERS, TEXT, VALUES, FrameworkTest
from programs import ADMIN_URL, PATIENCE, Program

# scripts/broker denies transient queues wherever RabbitMQ has the setting.
BACKEND = "celery_peer:DurableRPCBackend" if broker_is_at_least(3, 13) else "rpc://"


def worker_command(queue):
    return [sys.executable, "-B", Path(celery_peer.__file__), ADMIN_URL, queue, BACKEND]


def start_worker(queue):
    worker = Program(worker_command(queue), os.environ)
    worker.await_notice("ready")
    return worker


class CeleryTest(FrameworkTest):
    dialect = "celery"

    def new_app(self, backend=BACKEND, **settings):
        app = celery_peer.new_app(ADMIN_URL, self.service, backend)
        app.conf.update(settings)
        return app

    def get(self, name, *args, kwargs=None, **options):
        return self.app.send_task(name, args, kwargs, **options).get(timeout=PATIENCE)

    def raised(self, *arguments, **options):
        with self.assertRaises(Exception) as caught:
            self.get(*arguments, **options)
        return caught.exception


class CeleryCalls(CeleryTest):
    def setUp(self):
        super().setUp()
        self.app = self.new_app()
        self.server = self.serve()

    def test_arguments_come_by_position_and_by_name(self):
        self.assertEqual(self.get("add", 2, 3), 5)
        self.assertEqual(self.get("add", kwargs={"b": 3, "a": 2}), 5)
        self.assertEqual(self.get("add", 2, kwargs={"b": 3}), 5)
        self.assertEqual(self.get("echo", 1, 2), [1, 2])
        self.assertEqual(self.get("echo", 1, kwargs={"b": 2}), {"args": [1], "kwargs": {"b": 2}})

    def test_values_cross_unchanged(self):
        for value in VALUES + BIG_INTEGERS:
            self.assert_same(self.get("echo", value), [value])
        self.assert_same(self.get("echo", float("inf"), "\udc80"), [float("inf"), "\udc80"])
        for value in VALUES:
            self.assert_same(self.get("value", kwargs={"value": value}), value)

    def test_a_date_crosses_as_kombu_writes_it(self):
        moment = datetime(2030, 1, 2, 3, 4, 5)
        self.assertIn(self.get("value", moment), (moment, "2030-01-02T03:04:05"))

    def test_an_empty_result_is_none_and_text_stays_text(self):
        self.assertIsNone(self.get("nothing"))
        self.assertEqual(self.get("text"), "007")
        self.assertIn("image/png", str(self.raised("bytes")))

    def test_a_failure_is_an_exception_of_that_name(self):
        for name in "not_found", "open", "expired", "OutOfStock", "QuotaError":
            exception = self.raised("fail", 404, name, TEXT)
            self.assertEqual((type(exception).__name__, str(exception)), (name, TEXT))
        for name, kind in ("ValueError", ValueError), ("celery_peer.OutOfStock", celery_peer.OutOfStock):
            exception = self.raised("fail", 400, name, TEXT)
            self.assertEqual((type(exception), exception.args), (kind, (TEXT,)))

    def test_mistakes_raise_what_a_python_worker_would(self):
        unknown = self.raised("subtract")
        self.assertEqual((type(unknown), unknown.args), (NotRegistered, ("subtract",)))
        for args, kwargs in ((2,), {}), ((2, 3, 4), {}), ((2, 3), {"a": 1}), ((2, "3"), {}):
            self.assertIs(type(self.raised("add", *args, kwargs=kwargs)), TypeError)

    def test_a_task_runs_with_no_result_backend(self):
        self.new_app(backend=None).send_task("note", ["first"])
        self.server.await_notice('noted ["first"]')
        self.assertEqual(self.get("add", 2, 3), 5)

    def test_with_no_result_backend_a_failed_or_unknown_task_is_kept(self):
        app = self.new_app(backend=None)
        app.send_task("add", [1, 1])
        app.send_task("fail", [500, "broken", "nobody hears"])
        app.send_task("subtract")
        failed, unknown = self.dead_letters(2)
        self.assertIn("nobody hears", failed["reason"])
        self.assertIn('no operation "subtract"', unknown["reason"])

    def test_an_ignored_result_is_not_sent_and_an_ignored_failure_is_kept(self):
        pika = self.peer()
        options = {"ignore_result": True, "reply_to": pika.reply_queue()}
        self.app.send_task("add", [1, 1], **options)
        self.app.send_task("fail", [500, "broken", "nobody hears"], **options)
        self.app.send_task("add", [2, 3], reply_to=pika.reply_queue())
        self.assertEqual(json.loads(pika.receive()[1])["result"], 5)
        (letter,) = self.dead_letters()
        self.assertIn("nobody hears", letter["reason"])

    def test_a_task_waits_for_its_time_and_holds_up_no_other(self):
        eta = datetime.now(timezone(timedelta(hours=-5, minutes=-30))) + timedelta(seconds=1.2)
        earliest = time.time() + 1
        by_eta = self.app.send_task("now", eta=eta)
        by_countdown = self.app.send_task("now", countdown=1, expires=PATIENCE)
        distant = self.app.send_task("now", countdown=3600)
        self.assertEqual(self.get("add", 2, 3), 5)
        self.assertGreaterEqual(by_eta.get(timeout=PATIENCE), eta.timestamp())
        self.assertGreaterEqual(by_countdown.get(timeout=PATIENCE), earliest)
        self.assertFalse(distant.ready())

    def test_an_expired_task_is_revoked(self):
        self.assertEqual(self.get("add", 2, 3, expires=PATIENCE), 5)
        # Celery's own option also sets an expiration, with which the broker drops the task.
        task = self.app.send_task("add", [2, 3], headers={"expires": "2001-01-01T00:00:00+00:00"})
        self.assertRaisesRegex(TaskRevokedError, "expired", task.get, timeout=PATIENCE)
        self.assertEqual(task.state, "REVOKED")

    def test_gzip_is_read_and_other_compression_is_refused(self):
        self.assertEqual(self.get("value", TEXT * 100, compression="gzip"), TEXT * 100)
        self.assertIn("limit", str(self.raised("note", " " * 2**24, compression="gzip")))
        self.assertIn("application/x-bz2", str(self.raised("add", 2, 3, compression="bzip2")))

    def test_a_group_gathers_its_results(self):
        tasks = (self.app.signature("add", (n, n)) for n in range(20))
        results = celery.group(tasks, app=self.app).apply_async().get(timeout=PATIENCE)
        self.assertEqual(results, list(range(0, 40, 2)))

    def test_a_handler_sees_the_headers_and_passes_the_root_on(self):
        headers = self.get("headers", headers={"tenant": "a"}, root_id="r", parent_id="p")
        self.assertEqual([headers[key] for key in ("tenant", "root_id", "parent_id")], ["a", "r", "p"])
        self.assertEqual(self.get("relay", self.service, "headers", root_id="r")["root_id"], "r")

    def test_other_serializers_and_protocol_1_are_refused_by_name(self):
        self.assertIn("not pickle", str(self.raised("note", serializer="pickle")))
        for name in "yaml", "msgpack":
            options = {"content_type": f"application/x-{name}", "content_encoding": "binary"}
            with self.app.producer_or_acquire() as producer:
                task = self.app.AsyncResult(str(uuid.uuid4()))
                producer.publish(b"\x93", routing_key=self.service, correlation_id=task.id,
                                 reply_to=self.app.backend.oid, headers={"task": "note"}, **options)
            self.assertRaisesRegex(Exception, name, task.get, timeout=PATIENCE)
        self.app = self.new_app(task_protocol=1)
        self.assertIn("protocol 1", str(self.raised("note")))

    def test_a_workflow_is_refused_by_name_and_kept_and_no_part_of_it_runs(self):
        note = self.app.signature("note", ["half done"])
        chain = celery.chain(note.clone(), note.clone(), note.clone(), app=self.app)
        last = chain.delay()
        for task in last, last.parent, last.parent.parent:
            self.assertRaisesRegex(Exception, "Celery chain", task.get, timeout=PATIENCE)
        self.assertIn("link callback", str(self.raised("note", link=note)))
        self.assertIn("link_error callback", str(self.raised("note", link_error=note)))
        self.assertIn("Celery chord", str(self.raised("note", chord=note)))
        self.assertEqual(len(self.dead_letters(4)), 4)
        self.get("note", "first")
        noted = (line for line in iter(self.server.notices.get, None) if line.startswith("noted"))
        self.assertEqual(next(noted), 'noted ["first"]')


class WarrenCalls(CeleryTest):
    @classmethod
    def setUpClass(cls):
        cls.queue = f"test{uuid.uuid4().hex[:12]}.python"
        cls.worker = start_worker(cls.queue)
        cls.addClassCleanup(cls.worker.dispose)

    def setUp(self):
        super().setUp()
        self.service = self.queue

    def test_arguments_go_by_position_or_by_name(self):
        self.assertEqual(self.result("add", [2, 3]), 5)
        self.assertEqual(self.result("add", {"a": 2, "b": 3}), 5)
        self.assertEqual(self.result("echo", "one"), [["one"], {}])
        self.assertEqual(self.result("echo"), [[], {}])

    def test_values_cross_unchanged(self):
        for value in None, False, 0, VALUES + BIG_INTEGERS:
            self.assert_same(self.result("value", [value]), value)

    def test_an_exception_arrives_with_its_type_and_message(self):
        failure = self.failure("divide", [1, 0])
        self.assert_failure(failure, 500, "ZeroDivisionError", "by zero")
        self.assertEqual(failure["details"]["module"], "builtins")
        self.assertIn("Traceback", failure["details"]["traceback"])
        self.assertEqual(self.failure("reserve", [TEXT])["message"], TEXT)
        self.assert_failure(self.failure("reserve"), 500, "OutOfStock", "OutOfStock")
        self.assertEqual(self.failure("reserve", [2**64])["message"], str(2**64))
        failure = self.failure("reserve", ["bolts", 7])
        self.assertEqual((failure["message"], failure["details"]["args"]), ('["bolts",7]', ["bolts", 7]))

    def test_mistakes_are_failures(self):
        self.assert_failure(self.failure("subtract"), 400, "NotRegistered", "subtract")
        self.assert_failure(self.failure("add", [1]), 500, "TypeError", "missing 1 required")
        absent = f"{self.space}.absent"
        self.assert_failure(self.failure("add", service=absent), 404, "not_found", absent)

    def test_the_result_follows_started_progress_and_retry(self):
        self.assertEqual(self.result("report_and_retry"), 2)

    def test_a_revoked_task_is_a_failure(self):
        self.assert_failure(self.failure("revoke"), 499, "TaskRevokedError", "terminated")
        late = self.failure("who", headers={"expires": "2001-01-01T00:00:00+00:00"})
        self.assert_failure(late, 408, "TaskRevokedError", "expired")

    def test_a_pickled_result_is_refused_by_name(self):
        self.assert_failure(self.failure("answer_with", ["pickle"]), 500, "bad_reply", "not pickle")

    def test_a_task_is_persistent_and_has_its_own_id_and_the_callers_headers(self):
        first = self.result("request")
        second = self.result("request", headers={"tenant": "a", "conversation": "c", "parent_id": "p"})
        self.assertNotEqual(first["id"], second["id"])
        self.assertEqual((first["root_id"], first["delivery_mode"]), (first["id"], 2))
        self.assertEqual([second[key] for key in ("tenant", "root_id", "parent_id")], ["a", "c", "p"])

    def test_an_eta_header_delays_the_task(self):
        eta = datetime.now(timezone.utc) + timedelta(seconds=0.3)
        self.assertGreaterEqual(self.result("now", headers={"eta": eta.isoformat()}), eta.timestamp())

    def test_the_command_calls(self):
        result = self.warren("call", self.service, "add", "[2, 3]", "--foreign", "--dialect", "celery")
        self.assertEqual(self.output_of(result), b"5\n")

    def test_a_one_way_call_runs(self):
        self.assertIsNone(self.result("note", [TEXT], verb="send"))
        self.worker.await_notice(f"noted {TEXT}")


class SharedQueue(CeleryTest):
    def test_a_c_worker_joins_a_python_one_and_replaces_it(self):
        self.app = self.new_app()
        worker = start_worker(self.service)
        self.addCleanup(worker.dispose)
        self.serve()
        seen = set()
        self.assert_eventually(lambda: seen.add(self.get("who")) or seen == {"Python", "C"})
        self.assertEqual(worker.stop(), 0)
        self.assertEqual({self.get("who") for _ in range(5)}, {"C"})

    def test_a_one_way_call_waits_for_the_first_python_worker(self):
        self.assertIsNone(self.result("note", ["early"], verb="send"))
        worker = Program(worker_command(self.service), os.environ)
        self.addCleanup(worker.dispose)
        worker.await_notice("noted early")

    def test_tasks_wait_for_the_first_worker(self):
        task = self.new_app().send_task("add", [2, 3])
        self.serve()
        self.assertEqual(task.get(timeout=PATIENCE), 5)


if __name__ == "__main__":
    unittest.main()
