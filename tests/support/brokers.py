"""A private RabbitMQ for a Python test: scripts/broker, as broker.h offers it to C."""

import json
import os
import subprocess
import tempfile
from pathlib import Path
from urllib.parse import quote, urlsplit

SCRIPT = Path(__file__).resolve().parents[2] / "scripts" / "broker"


def _run(*arguments):
    return subprocess.run([SCRIPT, *arguments], check=True, stdout=subprocess.PIPE, text=True).stdout


def installed_version():
    """That of the RabbitMQ which private brokers run."""
    return _run("version").strip()


def broker_is_at_least(major, minor):
    return tuple(map(int, installed_version().split(".")[:2])) >= (major, minor)


class Broker:
    """Takes the options of scripts/broker, and definitions as a dictionary. It is removed when it
    is closed or when this process ends."""

    def __init__(self, *options, definitions=None):
        self.folder = tempfile.mkdtemp(prefix="warren-broker.")
        if definitions:
            options += ("--definitions", json.dumps(definitions))
        urls = _run("start", self.folder, "--owner", str(os.getpid()), *options)
        self.port = urlsplit(urls.split()[0]).port

    def url(self, vhost="/", login="guest:guest"):
        return f"amqp://{login}@127.0.0.1:{self.port}/{quote(vhost, safe='')}"

    def ctl(self, *arguments):
        return _run("ctl", self.folder, *arguments)

    def close(self):
        _run("remove", self.folder)
