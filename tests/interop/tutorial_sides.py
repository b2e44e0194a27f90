"""Three ways to be one side of a pattern from RabbitMQ's tutorials: pika, the C examples and the
commands. They have the same methods, and each declares what the tutorial's program declares."""

import contextlib
import select
import subprocess
import time
import uuid
from typing import NamedTuple

import pika
from programs import ADMIN_URL, BUILD, PATIENCE, WARREN, Program


class Pattern(NamedTuple):
    example: str
    queue_kind: str = None  # transient, classic or quorum
    exchange_type: str = None


class Side(contextlib.ExitStack):
    """`name` is the pattern's queue or exchange. Leaving the context stops what was started."""

    def __init__(self, pattern, name, environment):
        super().__init__()
        self.pattern, self.name, self.environment = pattern, name, environment


class Pika(Side):
    """It works only while one of its methods runs, as a BlockingConnection does."""

    def __enter__(self):
        self.connection = self.enter_context(pika.BlockingConnection(pika.URLParameters(ADMIN_URL)))
        self.channel = self.connection.channel()
        self.received = []
        return super().__enter__()

    def declare(self):
        if self.pattern.exchange_type:
            return self.channel.exchange_declare(self.name, self.pattern.exchange_type)
        kind = self.pattern.queue_kind
        arguments = {"x-queue-type": "quorum"} if kind == "quorum" else None
        return self.channel.queue_declare(self.name, durable=kind != "transient", arguments=arguments)

    def consume(self, queue, auto_ack):
        self.channel.basic_consume(queue, lambda _, *rest: self.received.append(rest), auto_ack)

    def take(self):
        give_up = time.monotonic() + PATIENCE
        while not self.received:
            assert time.monotonic() < give_up, "no message came"
            self.connection.process_data_events(time_limit=1)
        return self.received.pop(0)

    def send(self, key, text):
        self.declare()
        route = (self.name, key) if self.pattern.exchange_type else ("", self.name)
        is_task = self.pattern.example == "work_queue"
        self.channel.basic_publish(*route, text, pika.BasicProperties(delivery_mode=2) if is_task else None)
        self.declare()  # Its answer shows that the broker has routed the message.

    def listen(self, keys):
        self.declare()
        queue = self.name
        if self.pattern.exchange_type:
            queue = self.channel.queue_declare("", exclusive=True).method.queue
            for key in keys or [None]:
                self.channel.queue_bind(queue, self.name, key)
        self.channel.basic_qos(prefetch_count=1)
        self.consume(queue, auto_ack=False)

    def receive(self):
        method, properties, body = self.take()
        assert self.pattern.example != "work_queue" or properties.delivery_mode == 2, properties
        self.channel.basic_ack(method.delivery_tag)
        return body.decode()

    def serve(self):
        self.listen([])

    def answer(self):
        method, request, body = self.take()
        current, following = 0, 1
        for _ in range(int(body)):
            current, following = following, current + following
        reply = pika.BasicProperties(correlation_id=request.correlation_id)
        self.channel.basic_publish("", request.reply_to, str(current), reply)
        self.channel.basic_ack(method.delivery_tag)

    def prepare_to_call_first(self):
        """The tutorial's client declares no queue, so it can be first only if a server has run."""
        self.declare()

    def call(self, n):
        replies = self.channel.queue_declare("", exclusive=True).method.queue
        self.consume(replies, auto_ack=True)
        self.call_id = str(uuid.uuid4())
        request = pika.BasicProperties(reply_to=replies, correlation_id=self.call_id)
        self.channel.basic_publish("", self.name, str(n), request)

    def result(self):
        _, reply, body = self.take()
        assert reply.correlation_id == self.call_id, reply
        return int(body)


class Programs(Side):
    def run(self, *command):
        result = subprocess.run(command, env=self.environment, capture_output=True, timeout=PATIENCE)
        assert (result.returncode, result.stderr) == (0, b""), result

    def start(self, *command):
        self.program = Program(command, self.environment)
        self.callback(self.program.dispose)
        return self.program

    def read_line(self):
        assert select.select([self.program.stdout], [], [], PATIENCE)[0], "nothing was printed"
        line = self.program.stdout.raw.readline().decode()
        assert line.endswith("\n"), list(self.program.notices.queue)
        return line[:-1]

    def receive(self):
        return self.read_line()

    def answer(self):
        """The program does that by itself."""

    def prepare_to_call_first(self):
        """Its call declares the queue."""

    def result(self):
        line = self.read_line()
        assert self.program.wait(PATIENCE) == 0
        return int(line)


class Example(Programs):
    def words(self, verb):
        program = BUILD / "examples/tutorials" / self.pattern.example
        return [program, verb, self.name, *filter(None, [self.pattern.queue_kind])]

    def has_keys(self):
        return self.pattern.exchange_type in ("direct", "topic")

    def send(self, key, text):
        self.run(*self.words("send"), *([key] if self.has_keys() else []), text)

    def listen(self, keys):
        self.start(*self.words("receive"), *keys).await_notice("ready")

    def receive(self):
        return self.read_line().partition(": ")[2] if self.has_keys() else self.read_line()

    def serve(self):
        self.start(*self.words("serve")).await_notice("ready")

    def call(self, n):
        self.start(*self.words("call"), str(n))


class Command(Programs):
    FIB = "fib=n=$(cat) a=0 b=1; while [ $n -gt 0 ]; do b=$((a + b)) a=$((b - a)) n=$((n - 1)); done; echo $a"

    def declare(self):
        if self.pattern.exchange_type:
            settings = ["--type", self.pattern.exchange_type, "--transient"]
            self.run(WARREN, "exchange", "declare", self.name, *settings)
        else:
            settings = [] if self.pattern.queue_kind == "classic" else [f"--{self.pattern.queue_kind}"]
            self.run(WARREN, "queue", "declare", self.name, "--foreign", *settings)

    def send(self, key, text):
        self.declare()
        route = [key, "--exchange", self.name] if self.pattern.exchange_type else [self.name, "--foreign"]
        persistence = ["--persistent"] if self.pattern.example == "work_queue" else []
        self.run(WARREN, "pub", *route, "--text", text, *persistence)

    def listen(self, keys):
        self.declare()
        source = ["--exchange"] if self.pattern.exchange_type else ["--foreign", "--queue"]
        self.start(WARREN, "sub", *keys, *source, self.name).await_notice("ready")

    def serve(self):
        self.declare()
        service = [self.name, "--foreign", "--dialect", "plain"]
        self.start(WARREN, "serve", *service, "--op", self.FIB).await_notice("ready")

    def call(self, n):
        self.declare()
        self.start(WARREN, "call", self.name, str(n), "--foreign", "--dialect", "plain")
