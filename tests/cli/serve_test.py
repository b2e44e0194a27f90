"""`warren serve`."""

import json
import os
import signal
import unittest
from pathlib import Path

from programs import PATIENCE, ProgramTest


def has_ended(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].startswith("Z")
    except (FileNotFoundError, ProcessLookupError):
        return True


class Commands(ProgramTest):
    def call(self, command, body=b"{}"):
        self.listen("serve", "shell", "--op", f"run={command}")
        return self.warren("call", "shell", "run", "-", input=body)

    def details_of(self, result):
        return json.loads(result.stderr.partition("\ndetails: ")[2])

    def test_the_body_is_input_and_never_part_of_the_command(self):
        body = json.dumps(f"'; $(touch {self.folder}/made) `touch {self.folder}/made`").encode()
        self.assertEqual(self.output_of(self.call("A=1 tr a-z A-Z", body)), body.upper() + b"\n")
        self.assertEqual(list(self.folder.iterdir()), [])

    def test_large_input_output_and_errors_do_not_deadlock(self):
        body = b'"%s"\n' % (b"x" * 2_000_000)
        self.assertEqual(self.output_of(self.call("tee /dev/stderr", body)), body)

    def test_a_command_need_not_read_its_input(self):
        body = b'"%s"' % (b"x" * 1_000_000)
        self.assertEqual(self.output_of(self.call("yes | head -n 1", body)), b"y\n")

    def test_a_failing_command_is_a_500_with_its_status_and_standard_error(self):
        result = self.call("echo partial; echo first >&2; echo 'no paper' >&2; exit 7")
        self.assert_exit(result, 1, "500 internal_error", "status 7: no paper")
        self.assertEqual(self.details_of(result), {"status": 7, "stderr": "first\nno paper"})

    def test_a_killed_command_is_a_500_with_its_signal(self):
        self.assertEqual(self.details_of(self.call("kill -9 $$")), {"signal": 9, "stderr": ""})

    def test_of_long_or_binary_errors_the_end_is_kept_as_text(self):
        result = self.call(r"""yes '""' | head -n 9999 >&2; printf '\377\0\033é' >&2; false""")
        self.assertRegex(self.details_of(result)["stderr"], r'^["\n]{900,}\?\?\?é$')

    def test_endless_output_is_a_500_and_the_worker_goes_on(self):
        self.listen("serve", "shell", "--echo", "--op", "flood=yes")
        self.assert_exit(self.warren("call", "shell", "flood"), 1, "500", "limit")
        self.assertEqual(self.output_of(self.warren("call", "shell", "echo", "1")), b"1\n")


class Ending(ProgramTest):
    def start_held_call(self, *options):
        """A worker whose command is running, and ends when a line is written to the FIFO `release`."""
        self.release = self.folder / "release"
        os.mkfifo(self.release)
        hold = f"hold=echo $$ >{self.folder}/pid; echo held >&2; read x <{self.release}; cat"
        worker = self.listen("serve", "slow", "--op", hold, *options)
        caller = self.start("call", "slow", "hold", "42")
        worker.await_notice("held")
        return worker, caller

    def test_count_answers_that_many_and_leaves_the_rest_in_the_queue(self):
        peer = self.peer()
        peer.declare("mirror")
        for number in range(10):
            peer.send("mirror", "echo", str(number), reply_to=peer.reply_queue())
        self.assert_eventually(lambda: peer.declare("mirror") == 10)
        self.output_of(self.warren("serve", "mirror", "--echo", "--count", "3"))
        self.assertEqual([peer.receive()[1] for _ in range(3)], [b"0", b"1", b"2"])
        self.assert_eventually(lambda: peer.declare("mirror") == 7)

    def test_a_signal_to_the_whole_group_lets_the_running_command_finish(self):
        for number in (signal.SIGTERM, signal.SIGINT):
            with self.subTest(signal=number):
                worker, caller = self.start_held_call()
                os.killpg(worker.pid, number)
                self.release.write_text("\n")
                self.release.unlink()
                self.assertEqual((caller.stdout.read(), caller.wait(PATIENCE)), (b"42\n", 0))
                self.assertEqual(worker.wait(PATIENCE), 0)

    def test_a_second_signal_ends_the_command_and_another_worker_gets_the_request(self):
        worker, caller = self.start_held_call()
        worker.send_signal(signal.SIGINT)
        self.assertLess(worker.stop(signal.SIGTERM), 0)
        self.assert_eventually(lambda: has_ended(int((self.folder / "pid").read_text())))
        self.listen("serve", "slow", "--op", "hold=cat")
        self.assertEqual((caller.stdout.read(), caller.wait(PATIENCE)), (b"42\n", 0))

    def test_prefetch_bounds_what_a_busy_worker_holds(self):
        worker, caller = self.start_held_call("--prefetch", "3", "--count", "1")
        peer = self.peer()
        peer.channel.confirm_delivery()
        for _ in range(10):
            peer.send("slow", "hold")
        self.assert_eventually(lambda: peer.declare("slow") == 8)
        self.release.write_text("\n")
        self.assertEqual((caller.wait(PATIENCE), worker.wait(PATIENCE)), (0, 0))


if __name__ == "__main__":
    unittest.main()
