"""What the Python tests share: the built programs, a space for each test, and a pika peer."""

import contextlib
import json
import os
import queue
import signal
import subprocess
import tempfile
import threading
import time
import unittest
import uuid
from pathlib import Path

import pika

PATIENCE = 60  # Seconds. Only a failing test waits it out.
BUILD = Path(os.environ["WARREN_TEST_BUILD"])
ROOT = Path(__file__).resolve().parents[2]
URL = os.environ.get("WARREN_TEST_URL") or exit("WARREN_TEST_URL is not set; use scripts/test")
# Then quorum is the default queue type, and URL's user may use only names in a test's space.
PRODUCTION = "WARREN_TEST_PRODUCTION" in os.environ
ADMIN_URL = os.environ["WARREN_TEST_ADMIN_URL"] if PRODUCTION else URL
WARREN = BUILD / "cli" / "warren"


class Program(subprocess.Popen):
    """A program in the background whose standard error is read line by line."""

    def __init__(self, command, environment, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE):
        super().__init__(
            command,
            env=environment,
            stdin=stdin,
            stdout=stdout,
            stderr=subprocess.PIPE,
            start_new_session=True,
        )
        self.notices = queue.Queue()
        self.reader = threading.Thread(target=self._read_notices, daemon=True)
        self.reader.start()

    def _read_notices(self):
        for line in self.stderr:
            self.notices.put(line.decode(errors="replace").rstrip("\n"))
        self.notices.put(None)

    def await_notice(self, wanted):
        seen = []
        while (line := self.notices.get(timeout=PATIENCE)) != wanted:
            assert line is not None, f"it ended without saying {wanted!r}: {seen}"
            seen.append(line)

    def type(self, data):
        self.stdin.write(data)
        self.stdin.flush()

    def stop(self, number=signal.SIGTERM):
        self.send_signal(number)
        if BUILD.name == "build-tsan":  # GCC 12's TSan can lose a signal while it switches fibers.
            with contextlib.suppress(subprocess.TimeoutExpired):
                return self.wait(PATIENCE / 2)
            self.send_signal(number)
        return self.wait(PATIENCE)

    def dispose(self):
        """A program that still runs must drain and exit with 0, so that sanitizers get their say."""
        try:
            if self.poll() is None and self.stop() != 0:
                self.reader.join(PATIENCE)
                raise AssertionError(f"exit status {self.returncode}: {list(self.notices.queue)}")
        finally:
            self.kill()
            self.wait()
            self.reader.join(PATIENCE)
            for stream in filter(None, (self.stdin, self.stdout, self.stderr)):
                stream.close()


class ProgramTest(unittest.TestCase):
    def setUp(self):
        self.space = f"test{uuid.uuid4().hex[:12]}"
        self.environment = {**os.environ, "WARREN_URL": URL, "WARREN_SPACE": self.space}
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def run_program(self, *command, input=b"", **variables):
        """Its standard output is bytes, and its standard error text."""
        result = subprocess.run(
            command,
            env={**self.environment, **variables},
            input=input,
            capture_output=True,
            timeout=PATIENCE,
        )
        result.stderr = result.stderr.decode(errors="replace")
        return result

    def warren(self, *arguments, **keywords):
        return self.run_program(WARREN, *arguments, **keywords)

    def start(self, *arguments, **streams):
        program = Program([WARREN, *arguments], self.environment, **streams)
        self.addCleanup(program.dispose)
        return program

    def listen(self, *arguments):
        program = self.start(*arguments)
        program.await_notice("ready")
        return program

    def printed_by(self, program):
        """Waits for a program that prints little to exit with 0."""
        self.assertEqual(program.wait(PATIENCE), 0, list(program.notices.queue))
        return program.stdout.read()

    def output_of(self, result):
        self.assertEqual(result.returncode, 0, result.stderr)
        return result.stdout

    def assert_exit(self, result, status, *words):
        self.assertEqual((result.returncode, result.stdout), (status, b""), result.stderr)
        for word in words:
            self.assertIn(word, result.stderr)

    def assert_returned(self, printed, expected):
        """Compares lines. A returned message keeps its place only in a classic queue."""
        arrange = sorted if PRODUCTION else list
        self.assertEqual(arrange(printed.splitlines(True)), arrange(expected.splitlines(True)))

    def assert_eventually(self, condition):
        give_up = time.monotonic() + PATIENCE
        while not condition():
            self.assertLess(time.monotonic(), give_up, "it never came true")
            time.sleep(0.01)

    def peer(self, url=ADMIN_URL):
        peer = Peer(self.space, url)
        self.addCleanup(peer.close)
        return peer


class Peer:
    """A client or a service that knows only the wire format. It stands for another system, so by
    default it is not held to Warren's permissions."""

    def __init__(self, space, url=ADMIN_URL):
        self.space = space
        self.connection = pika.BlockingConnection(pika.URLParameters(url))
        self.channel = self.connection.channel()
        self.received = []
        self.replies = None

    def close(self):
        with contextlib.suppress(pika.exceptions.AMQPError):
            self.connection.close()

    def queue_of(self, service):
        return f"{self.space}.rpc.{service}"

    def declare(self, service):
        """Returns the number of requests that wait."""
        return self.channel.queue_declare(self.queue_of(service), durable=True).method.message_count

    def consume(self, name):
        def keep(channel, method, properties, body):
            self.received.append((properties, body))

        self.channel.basic_consume(name, keep, auto_ack=True)
        return name

    def offer(self, service):
        self.declare(service)
        self.consume(self.queue_of(service))

    def private_queue(self):
        name = f"{self.space}.private.{uuid.uuid4().hex}"
        return self.channel.queue_declare(name, exclusive=True).method.queue

    def reply_queue(self):
        if not self.replies:
            self.replies = self.consume(self.private_queue())
        return self.replies

    def receive(self):
        give_up = time.monotonic() + PATIENCE
        while not self.received:
            assert time.monotonic() < give_up, "no message came"
            self.connection.process_data_events(time_limit=1)
        return self.received.pop(0)

    def send(self, service, operation, body=b"", **properties):
        properties = pika.BasicProperties(type=operation, **properties)
        self.channel.basic_publish("", self.queue_of(service), body, properties)

    def call(self, service, operation, body=b"", **properties):
        properties.setdefault("correlation_id", uuid.uuid4().hex)
        if "reply_to" not in properties:
            properties["reply_to"] = self.reply_queue()
        self.send(service, operation, body, **properties)
        reply, result = self.receive()
        assert reply.correlation_id == properties["correlation_id"], (reply, result)
        return reply, result

    def reply(self, request, body, **properties):
        properties.setdefault("correlation_id", request.correlation_id)
        self.channel.basic_publish("", request.reply_to, body, pika.BasicProperties(**properties))

    def fail(self, request, **failure):
        self.reply(request, json.dumps(failure), type="error")
