"""`warren top`, in a pipe and on a terminal."""

import fcntl
import json
import os
import pty
import re
import select
import signal
import struct
import subprocess
import termios
import time
import unittest

from programs import BUILD, PATIENCE, WARREN, Program, ProgramTest
from stranger import ESCAPED, NASTY, Stranger, worker

QUICKLY = ["--interval", "400ms"]


def steady(number):
    """By its own clock, 50 calls a second, a tenth of which fail. One in 50 is slow."""
    operation = {
        "name": "go",
        "total": 100 * number,
        "failed": 10 * number,
        "buckets": [[2000, 98 * number], [500000, 2 * number]],
    }
    return {
        "node": "steady",
        "seconds": 2 * number,
        "workers": [worker("calc", saturation=0.25)],
        "endpoints": [{"role": "server", "name": "calc", "operations": [operation]}],
    }


class Piped(ProgramTest):
    def await_line(self, program, is_wanted):
        give_up = time.monotonic() + PATIENCE
        while not is_wanted(line := program.stdout.readline().decode()):
            self.assertTrue(line and time.monotonic() < give_up, line)
        return line

    def test_rates_errors_and_quantiles_come_from_the_growth_of_the_counts(self):
        Stranger(self, lambda number: [steady(1000 + number)])
        top = self.start("top", "--json", *QUICKLY)
        line = json.loads(self.await_line(top, lambda line: '_second":5' in line))
        self.assertEqual((line["calls_per_second"], line["error_ratio"]), (50, 0.1))
        self.assertAlmostEqual(line["p50_seconds"], 0.0015 + 0.0005 * 50 / 98)
        self.assertEqual((line["p99_seconds"], line["saturation"]), (0.45, 0.25))

    def test_the_backlog_is_a_whole_number(self):
        peer = self.peer()
        peer.declare("calc")
        for _ in range(3):
            peer.send("calc", "go")
        report = {"node": "idle", "workers": [worker("calc", queue=peer.queue_of("calc"))]}
        Stranger(self, lambda number: [report])
        top = self.start("top", "--json", *QUICKLY)
        self.await_line(top, lambda line: '"backlog":3,' in line)

    def test_a_pipe_gets_plain_tables_and_a_service_that_leaves_is_marked(self):
        reports = [steady]
        Stranger(self, lambda number: [report(number) for report in list(reports)])
        top = self.start("top", *QUICKLY)
        wanted = "calc 1 50 10% 1.8ms 450ms - 25%".split()
        self.await_line(top, lambda line: line.split() == wanted)
        reports.clear()
        self.await_line(top, lambda line: line.split()[:2] == ["calc", "gone"])
        top.stdout.close()
        self.assertEqual(top.wait(PATIENCE), 0)

    def test_it_sees_the_shop_under_load(self):
        self.environment["SHOP_DB"] = str(self.folder / "shop.db")
        for part in ("stock", "orders-1", "crowd"):
            quiet = ["sh", "-c", 'exec "$@" >/dev/null', "sh", BUILD / "examples/shop/shop", part]
            program = Program(quiet, self.environment)
            self.addCleanup(program.dispose)
            program.await_notice("ready")
        top = self.start("top", *QUICKLY)
        self.await_line(top, re.compile(r"orders +1 +[1-9]\S* +\S+% +\S+s +\S+s +\d+ +\S+%\n").match)
        self.await_line(top, re.compile(r"  restock +[1-9]").match)

    def test_count_and_bad_usage(self):
        tables = self.output_of(self.warren("top", "--count", "2", "--interval", "100ms"))
        self.assertEqual(tables.count(b"SERVICE"), 2)
        self.assert_exit(self.warren("top", "--interval", "1ms"), 2, "at least 100ms")


class OnATerminal(ProgramTest):
    def open_top(self):
        self.master, self.terminal = pty.openpty()
        self.addCleanup(os.close, self.master)
        self.addCleanup(os.close, self.terminal)
        self.settings = termios.tcgetattr(self.terminal)
        self.output = b""
        self.resize(120, 12)
        self.top = subprocess.Popen(
            ["setsid", "--ctty", WARREN, "top", *QUICKLY],
            env={**self.environment, "TERM": "xterm"},
            stdin=self.terminal,
            stdout=self.terminal,
        )
        self.addCleanup(self.top.wait)
        self.addCleanup(self.top.kill)

    def resize(self, columns, lines):
        self.columns, self.lines = columns, lines
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("4H", lines, columns, 0, 0))

    def read(self):
        while select.select([self.master], [], [], 0)[0]:
            self.output += os.read(self.master, 1 << 16)
        return self.output.decode(errors="replace")

    def await_screen(self, *words):
        """Waits for a whole frame that fits the terminal and has all the words, and returns it."""
        screen = {}

        def is_there():
            nonlocal screen
            frame = "\x1b[1;1H" + self.read().split("\x1b[1;1H")[-2:][0]
            plain = re.sub(r"\x1b\[[\d;]*m", "", frame)
            screen = dict(re.findall(r"\x1b\[(\d+);1H\x1b\[K([^\x1b]*)", plain))
            return (
                len(screen) == self.lines
                and max(map(len, screen.values())) <= self.columns
                and all(word in "\n".join(screen.values()) for word in words)
            )

        self.assert_eventually(is_there)
        return "\n".join(screen.values())

    def assert_leaves_cleanly(self):
        self.assert_eventually(lambda: self.read() and self.top.poll() is not None)
        self.assertEqual(self.top.returncode, 0)
        self.assert_eventually(lambda: self.read().endswith("\x1b[?25h\x1b[?1049l"))
        self.assertEqual(termios.tcgetattr(self.terminal), self.settings)

    def test_it_scrolls_sorts_and_fits_any_size(self):
        stuck = {"name": NASTY, "id": "1", "stuck": True, "callback_seconds": 42}
        many = {
            "node": "many",
            "host": NASTY,
            "workers": [worker(f"a{number:03}") for number in range(200)],
            "processes": [stuck],
        }
        Stranger(self, lambda number: [steady(number), many])
        self.open_top()
        self.await_screen("201 services", "a000", "more")
        os.write(self.master, b"\x1b[B\x1b[B")
        self.await_screen("SERVICE", "a009")
        os.write(self.master, b"\x1b[F")
        self.await_screen(ESCAPED, "stuck for 42s")
        os.write(self.master, b"\x1b[Hs")
        self.await_screen("sorted by calls", "calc", "450ms", "▇")
        for columns, lines, word in [(40, 6, "ERRORS"), (3, 2, "wa…"), (300, 50, "BACKLOG")]:
            self.resize(columns, lines)
            self.await_screen(word)
        self.assertNotIn("\x1b[2J", self.read())
        os.write(self.master, b"q")
        self.assert_leaves_cleanly()

    def test_a_narrow_terminal_gets_whole_words(self):
        stuck = {"name": "stock-keeper-17", "id": "1", "stuck": True, "callback_seconds": 42}
        many = {
            "node": "many",
            "host": "warehouse",
            "pid": 4321,
            "workers": [worker(f"a{number}") for number in range(20)],
            "processes": [stuck],
        }
        Stranger(self, lambda number: [steady(number), many])
        self.open_top()
        self.await_screen("50 calls/s")
        os.write(self.master, b"\x1b[F")
        whole = set(self.await_screen("stuck for 42s", "warehouse").split())
        for columns in (45, 56):
            self.resize(columns, 12)
            words = set(self.await_screen("stuck for 42s", "stock-keeper-17").split())
            self.assertEqual(words - whole, set())

    def test_ctrl_c_puts_the_terminal_back(self):
        self.open_top()
        self.await_screen("No service answers")
        os.write(self.master, b"\x03")
        self.assert_leaves_cleanly()

    def test_so_do_ctrl_z_and_sigterm(self):
        self.open_top()
        self.await_screen("0 services")
        os.write(self.master, b"\x1a")
        self.assert_eventually(lambda: os.waitpid(self.top.pid, os.WUNTRACED | os.WNOHANG)[0])
        self.assertEqual(termios.tcgetattr(self.terminal), self.settings)
        self.top.send_signal(signal.SIGCONT)
        self.assert_eventually(lambda: self.read().count("\x1b[?1049h") == 2)
        self.top.terminate()
        self.assert_leaves_cleanly()


if __name__ == "__main__":
    unittest.main()
