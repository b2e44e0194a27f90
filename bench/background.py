"""Programs that run beside a measurement. Each has a time limit, in case this script is killed."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import IO


@contextmanager
def running(command: list[str], seconds: int) -> Iterator[IO[str]]:
    """Gives the program's standard error."""
    limited = ["timeout", str(seconds), *command]
    with subprocess.Popen(limited, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert process.stderr
            yield process.stderr
        finally:
            process.terminate()
            process.communicate()


@contextmanager
def nats_server(seconds: int) -> Iterator[dict[str, str]]:
    """Starts one on a free port of loopback, and gives an environment with its NATS_URL."""
    program = shutil.which("nats-server") or "/usr/sbin/nats-server"
    with running([program, "--addr", "127.0.0.1", "--port", "-1"], seconds) as log:
        output = ""
        while not (found := re.search(r"client connections on (\S+)", output)):
            output += log.readline() or sys.exit(f"nats-server did not start: {output}")
        yield {**os.environ, "NATS_URL": f"nats://{found[1]}"}


@contextmanager
def busy_cores(seconds: int) -> Iterator[None]:
    """Runs an endless loop on each core, at the usual priority."""
    with ExitStack() as loops:
        for core in os.sched_getaffinity(0):
            command = ["taskset", "--cpu-list", str(core), "sh", "-c", "while :; do :; done"]
            loops.enter_context(running(command, seconds))
        yield
