"""Real Celery for celery_test.py. As a program it is a worker: celery_peer.py URL QUEUE."""

import os
import signal
import sys
import time

from celery import Celery, signals
from celery.backends.rpc import RPCBackend
from celery.exceptions import Ignore


class DurableRPCBackend(RPCBackend):
    """rpc:// for a broker that denies its queue, which is neither durable nor exclusive."""

    @property
    def binding(self):
        classic = {"x-queue-type": "classic"}
        return self.Queue(self.oid, self.exchange, self.oid, expires=60, queue_arguments=classic)


class OutOfStock(Exception):
    pass


def new_app(url, queue, backend="rpc://"):
    app = Celery("peer", broker=url, backend=backend, set_as_current=False)
    app.conf.update(task_default_queue=queue, worker_enable_remote_control=False)
    return app


def add_tasks(app):
    for name, function in {
        "add": lambda a, b: a + b,
        "echo": lambda *args, **kwargs: [args, kwargs],
        "value": lambda value: value,
        "who": lambda: "Python",
        "now": lambda: time.time(),
        "sleep": lambda seconds: time.sleep(seconds),
        "divide": lambda a, b: a // b,
        "note": lambda text: print("noted", text, file=sys.__stderr__, flush=True),
    }.items():
        function.__name__ = name
        app.task(name=name)(function)

    @app.task(name="reserve")
    def reserve(*arguments):
        raise OutOfStock(*arguments)

    @app.task(name="request", bind=True)
    def request(task):
        names = "id", "root_id", "parent_id", "expires", "tenant"
        described = {name: task.request.get(name) for name in names}
        return {**described, "delivery_mode": task.request.properties.get("delivery_mode")}

    @app.task(name="report_and_retry", bind=True, track_started=True)
    def report_and_retry(task):
        task.update_state(state="PROGRESS", meta={"done": 1})
        if task.request.retries < 2:
            raise task.retry(exc=OutOfStock("not yet"), countdown=0)
        return task.request.retries

    @app.task(name="revoke", bind=True)
    def revoke(task):
        task.backend.mark_as_revoked(task.request.id, "terminated", request=task.request)
        raise Ignore()

    @app.task(name="answer_with", bind=True)
    def answer_with(task, serializer):
        """As a worker with that result_serializer does."""
        with app.producer_or_acquire() as producer:
            producer.publish({"task_id": task.request.id, "status": "SUCCESS", "result": 1},
                             routing_key=task.request.reply_to, serializer=serializer,
                             correlation_id=task.request.id)
        raise Ignore()


def on_ready(**_):
    # Celery's own handler raises an exception, which can get lost if it interrupts a task.
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
    print("ready", file=sys.__stderr__, flush=True)


if __name__ == "__main__":
    worker = new_app(*sys.argv[1:])
    add_tasks(worker)
    signals.worker_ready.connect(on_ready)
    os.environ["C_FORCE_ROOT"] = "1"
    worker.worker_main(["--quiet", "worker", "--pool=solo", "--loglevel=critical",
                        "--without-gossip", "--without-mingle", "--without-heartbeat"])
