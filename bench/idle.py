"""What a connected worker costs while nobody calls it."""

import os
import re
import subprocess
import sys
import time
from pathlib import Path

NS_PER_MS = 1_000_000


def cpu_ms(pid: int) -> float:
    """schedstat counts nanoseconds for each thread, where stat has only ticks."""
    threads = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(thread.read_text().split()[0]) for thread in threads) / NS_PER_MS


def resident_mib(pid: int) -> float:
    kib = re.findall(r"VmRSS:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]
    return int(kib) / 1024


def describe_idle_worker(build: Path, seconds: float) -> str:
    command = [os.fspath(build / "cli/warren"), "serve", "warren-bench-idle", "--echo"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as worker:
        try:
            notice = worker.stderr.readline() if worker.stderr else ""
            if notice != "ready\n":
                sys.exit(f"the idle worker did not start: {notice}")
            before = cpu_ms(worker.pid)
            time.sleep(seconds)
            used, resident = cpu_ms(worker.pid) - before, resident_mib(worker.pid)
        finally:
            worker.terminate()
    return f"An idle worker: {used:.1f} ms of CPU in {seconds:g} s, {resident:.1f} MiB resident"
