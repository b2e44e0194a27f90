"""A subscriber that falls far behind its publisher: the backlog is the broker's, not theirs."""

import json
import os
import re
import subprocess
import sys
import unittest
from pathlib import Path

from programs import PATIENCE, ROOT, ProgramTest

PREFETCH = 256
PIPE_SIZE = 1 << 16
LINE_SIZE = 128
MIB = 1 << 20


def line_of(number):
    return b'"%0*d"\n' % (LINE_SIZE - 3, number)


def peak_memory(program):
    status = Path(f"/proc/{program.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+) kB", status)[1]) * 1024


class Backlog(ProgramTest):
    def waiting(self):
        return json.loads(self.output_of(self.warren("queue", "stats", "q")))["messages"]

    def pass_messages(self, count):
        """The subscriber reads one for every two that are sent, and catches up at the end. Returns
        the peak memory of each side after a tenth of them, and after all."""
        self.addCleanup(self.warren, "queue", "delete", "q")
        subscriber = self.listen("sub", "t", "--queue", "q", "--prefetch", str(PREFETCH))
        publisher = self.start("pub", "t", stdin=subprocess.PIPE)
        batch, peaks = count // 10, []

        def read(numbers):
            for number in numbers:
                self.assertEqual(subscriber.stdout.readline(), line_of(number))

        for start in range(0, count, batch):
            publisher.type(b"".join(map(line_of, range(start, start + batch))))
            read(range(start // 2, (start + batch) // 2))
            peaks = peaks or [(peak_memory(publisher), peak_memory(subscriber))]
        held = PREFETCH + 2 * PIPE_SIZE // LINE_SIZE
        self.assert_eventually(lambda: self.waiting() >= count // 2 - held)
        read(range(count // 2, count))
        peaks.append((peak_memory(publisher), peak_memory(subscriber)))
        publisher.stdin.close()
        self.assertEqual((publisher.wait(PATIENCE), subscriber.stop()), (0, 0))
        self.assertEqual((subscriber.stdout.read(), self.waiting()), (b"", 0))
        return peaks

    def test_all_arrive_in_order_and_wait_at_the_broker_until_then(self):
        self.pass_messages(5000)

    @unittest.skipUnless(os.environ.get("WARREN_TEST_LONG"), "takes minutes")
    def test_a_million_pass_with_flat_memory_on_both_sides(self):
        script, folder = ROOT / "scripts" / "broker", self.folder / "broker"
        url = subprocess.check_output([script, "start", folder, "--owner", str(os.getpid())])
        self.addCleanup(subprocess.run, [script, "remove", folder], check=True)
        # AddressSanitizer would otherwise keep much of what was freed.
        self.environment.update(WARREN_URL=url.strip(), ASAN_OPTIONS="quarantine_size_mb=1")
        early, late = self.pass_messages(1_000_000)
        for side, before, after in zip(("publisher", "subscriber"), early, late):
            print(f"{side}: {before / MIB:.1f} MiB, then {after / MIB:.1f} MiB", file=sys.stderr)
            self.assertLess(after - before, 8 * MIB, side)


if __name__ == "__main__":
    unittest.main()
