"""`warren shell`, from a pipe and on a terminal."""

import fcntl
import os
import pty
import re
import select
import struct
import subprocess
import termios
import unittest

from programs import PATIENCE, URL, WARREN, ProgramTest

COLUMNS = 30
UP, LEFT, CONTROL_C, CONTROL_D = "\x1b[A", "\x02", "\x03", "\x04"


class Script(ProgramTest):
    def test_it_prints_its_own_messages_until_it_unsubscribes(self):
        script = "\ufeffsub 'a.*' b\r\n\r\n# A remark\npub a.x {\"é\": 19.99}\npub c 2\n"
        script += "unsub a.*\npub a.x 3\n  PUB b '[4]' "
        for url in ("mem://shell", URL):
            result = self.warren("shell", input=script.encode(), WARREN_URL=url)
            self.assertEqual(self.output_of(result).decode(), 'a.x: {"é": 19.99}\nb: [4]\n')

    def test_it_calls_lists_helps_and_quits(self):
        self.listen("serve", "mirror", "--echo")
        script = b"call mirror echo [1, 2]\nsub a b\nsub\nhelp\nquit\nnonsense\n"
        lines = self.output_of(self.warren("shell", input=script)).decode().splitlines()
        self.assertEqual(lines[:3], ["[1, 2]", "a", "b"])
        verbs = [line.split()[0] for line in lines[3:]]
        self.assertEqual(verbs, ["sub", "unsub", "pub", "call", "help", "quit"])

    def test_it_stops_at_the_first_line_that_fails(self):
        self.listen("serve", "mirror", "--echo")
        for line, status, words in [
            ("frob", 2, 'unknown command "frob"'),
            ("pub t", 2, "pub TOPIC JSON"),
            ("pub t {", 2, "JSON at line 2"),
            ("unsub u", 2, 'not subscribed to "u"'),
            ("call nobody echo", 4, "nobody"),
            ("call mirror nothing", 1, "400"),
            ("pub t 1\0", 2, "zero byte"),
            ("sub a\rpub a 1", 2, "lone CR"),
        ]:
            result = self.warren("shell", input=f"sub t\n{line}\npub t 1\n".encode())
            self.assert_exit(result, status, words, "line 2")

    def test_messages_arrive_while_it_waits_for_a_line_and_cannot_steer_a_terminal(self):
        shell = self.start("shell", stdin=subprocess.PIPE)
        shell.type(b"sub t\npub t 1\n")
        self.assertEqual(shell.stdout.readline(), b"t: 1\n")
        self.peer().channel.basic_publish(self.space, "t", b"\x1b[2J\0a\nb\n")
        self.assertEqual(shell.stdout.readline(), b"t: \\x1b[2J\\x00a\\x0ab\n")
        self.assertEqual(shell.stop(), 0)


class Screen:
    """As much of a terminal that wraps its lines as the shell uses."""

    def __init__(self):
        self.rows, self.row, self.column = [[]], 0, 0

    def put(self, character):
        if self.column == COLUMNS:
            self.row, self.column = self.row + 1, 0
        cells = self.cells()
        cells += " " * (self.column - len(cells))
        cells[self.column : self.column + 1] = character
        self.column += 1

    def cells(self):
        self.rows += [[] for _ in range(self.row + 1 - len(self.rows))]
        return self.rows[self.row]

    def draw(self, text):
        for count, command, character in re.findall(r"(?s)\x1b\[(\d*)([A-Z])|(.)", text):
            if command == "A":
                self.row -= int(count or 1)
            elif command == "J":
                del self.cells()[self.column :], self.rows[self.row + 1 :]
            elif character == "\r":
                self.column = 0
            elif character == "\n":
                self.row += 1
            elif character == "\b":
                self.column -= 1
            elif character >= " ":
                self.put(character)
        return ["".join(cells).rstrip() for cells in self.rows]


class Terminal(ProgramTest):
    def open_shell(self):
        self.keyboard, self.terminal = pty.openpty()
        self.addCleanup(os.close, self.keyboard)
        self.addCleanup(os.close, self.terminal)
        fcntl.ioctl(self.terminal, termios.TIOCSWINSZ, struct.pack("4H", 24, COLUMNS, 0, 0))
        self.settings = termios.tcgetattr(self.terminal)
        self.drawn = b""
        self.shell = subprocess.Popen(
            ["setsid", "--ctty", WARREN, "shell"],
            env={**self.environment, "HOME": str(self.folder), "TERM": "dumb", "LC_ALL": "C"},
            stdin=self.terminal,
            stdout=self.terminal,
            stderr=self.terminal,
        )
        self.addCleanup(self.shell.wait)
        self.addCleanup(self.shell.kill)
        self.expect("", "warren>")

    def expect(self, keys, *last_rows):
        os.write(self.keyboard, keys.encode())
        while True:
            rows = Screen().draw(self.drawn.decode(errors="ignore"))
            if tuple(rows[-len(last_rows) :]) == last_rows:
                return
            self.assertTrue(select.select([self.keyboard], [], [], PATIENCE)[0], rows)
            self.drawn += os.read(self.keyboard, 4096)

    def assert_left_in_order(self):
        self.assertEqual(self.shell.wait(PATIENCE), 0)
        self.assertEqual(termios.tcgetattr(self.terminal), self.settings)

    def test_a_message_goes_above_the_line_being_typed_even_one_that_wraps(self):
        self.open_shell()
        self.expect("sub t\n", "warren> sub t", "warren>")
        self.expect('pub t "é', "warren> sub t", 'warren> pub t "é')
        self.output_of(self.warren("pub", "t", "1"))
        self.expect("", "warren> sub t", "t: 1", 'warren> pub t "é')
        typed = ['warren> pub t "é' + "x" * 14, 'xx"']
        self.expect("x" * 16 + '"', "t: 1", *typed)
        self.output_of(self.warren("pub", "t", "2"))
        self.expect("", "t: 1", "t: 2", *typed)
        self.expect(LEFT + "y\n", 't: "é' + "x" * 16 + 'y"', "warren>")
        os.write(self.keyboard, CONTROL_D.encode())
        self.assert_left_in_order()

    def test_history_outlasts_a_session_and_a_mistake_does_not_end_one(self):
        self.open_shell()
        self.expect("unsub a\n", 'warren: not subscribed to "a"', "warren>")
        self.shell.terminate()
        self.assert_left_in_order()
        self.assertEqual((self.folder / ".warren_history").stat().st_mode & 0o077, 0)
        self.open_shell()
        self.expect(UP, "warren> unsub a")

    def test_control_c_drops_the_line_or_the_call(self):
        peer = self.peer()
        peer.offer("silent")
        self.open_shell()
        self.expect("nonsense", "warren> nonsense")
        self.expect(CONTROL_C, "warren>")
        self.expect("call silent x\n", "warren> call silent x")
        peer.receive()
        self.expect(CONTROL_C, "warren>")
        self.assertIn(b"no longer waiting", self.drawn)
        self.assertNotIn(b"unknown command", self.drawn)
        os.write(self.keyboard, b"quit\n")
        self.assert_left_in_order()


if __name__ == "__main__":
    unittest.main()
