"""The project's own checks can fail: that of the layers, and the count of test cases."""

import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

SCRIPTS = Path(__file__).resolve().parents[2] / "scripts" / "lib"
sys.path.insert(0, str(SCRIPTS))
from count_cases import count_program, skipped_cases, telling_lines

HEADERS = """include/warren/error.h include/warren/node.h include/warren/rpc.h src/core/clock.h
    src/channel/pool.h src/transport/amqp/frame.h src/transport/amqp/amqp_transport.h
    endpoints/send/sender.h endpoints/receive/stage_dedup.h
    cli/options.h tests/support/harness.h""".split()


def check_layers(source, include):
    with tempfile.TemporaryDirectory() as root:
        for name in [*HEADERS, source]:
            Path(root, name).parent.mkdir(parents=True, exist_ok=True)
            Path(root, name).write_text(f"#include {include}\n" if name == source else "")
        command = [sys.executable, SCRIPTS / "check_layers.py", source]
        return subprocess.run(command, cwd=root, capture_output=True, text=True)


class Layers(unittest.TestCase):
    def test_includes_that_point_down_pass(self):
        for source, include in [
            ("src/channel/node.c", '"core/clock.h"'),
            ("src/channel/node.c", "<warren/node.h>"),
            ("src/transport/amqp/frame.c", "<amqp.h>"),
            ("src/transport/transport.c", '"transport/amqp/amqp_transport.h"'),
            ("endpoints/send/sender.c", '"channel/pool.h"'),
            ("endpoints/send/sender.c", "<warren/rpc.h>"),
            ("endpoints/rpc/client/call.c", '"endpoints/send/sender.h"'),
            ("endpoints/receive/stage_dedup.c", '"stage_dedup.h"'),
            ("endpoints/receive/listener_stages.c", '"stage_dedup.h"'),
            ("cli/call.c", '"options.h"'),
            ("cli/call.c", "<warren/rpc.h>"),
            ("bench/bare.c", "<amqp.h>"),
        ]:
            with self.subTest(source=source, include=include):
                result = check_layers(source, include)
                self.assertEqual((result.returncode, result.stderr), (0, ""))

    def test_any_other_include_fails_with_its_place_and_reason(self):
        for source, include, reason in [
            ("src/core/log.c", '"channel/pool.h"', "a layer above"),
            ("src/core/log.c", '"../channel/pool.h"', "a layer above"),
            ("src/core/log.c", "<warren/node.h>", "a layer above"),
            ("src/channel/node.c", '"endpoints/send/sender.h"', "a layer above"),
            ("endpoints/control/bus.c", '"endpoints/send/sender.h"', "a layer above"),
            ("endpoints/receive/stage_start.c", '"stage_dedup.h"', "no other stage"),
            ("endpoints/stray.c", '"core/clock.h"', "no layer"),
            ("include/warren/error.h", "<warren/rpc.h>", "a layer above"),
            ("include/warren/rpc.h", '"core/clock.h"', "public headers only"),
            ("src/channel/node.c", "<amqp_framing.h>", "AMQP headers"),
            ("bench/other.c", "<rabbitmq-c/amqp.h>", "AMQP headers"),
            ("src/channel/node.c", '"transport/amqp/frame.h"', "private"),
            ("cli/call.c", '"core/clock.h"', "public headers only"),
            ("examples/shop/main.c", '"cli/options.h"', "public headers only"),
            ("src/core/log.c", '"tests/support/harness.h"', "no layer"),
        ]:
            with self.subTest(source=source, include=include):
                result = check_layers(source, include)
                self.assertEqual(result.returncode, 1)
                self.assertRegex(result.stderr, f"^{source}:1: .*{reason}")


class Counting(unittest.TestCase):
    def test_check_cases_are_counted(self):
        self.assertEqual(count_program("70%: Checks: 10, Failures: 2, Errors: 1\n", False), (7, 3))

    def test_unittest_cases_are_counted_without_the_skipped(self):
        output = "Ran 9 tests in 0.1s\n\nFAILED (failures=1, errors=2, skipped=1)\n"
        self.assertEqual(count_program(output, False), (5, 3))

    def test_skipped_cases_are_named_with_their_reasons(self):
        output = (
            "test_top (__main__.Top.test_top) ... skipped 'takes minutes'\n"
            "test_end (__main__.Top.test_end) ... ok\n"
            "a_limit_holds ... skipped 'needs RabbitMQ 4.0'\n"
        )
        wanted = ["test_top: takes minutes", "a_limit_holds: needs RabbitMQ 4.0"]
        self.assertEqual(skipped_cases(output), wanted)

    def test_a_program_that_fails_outside_its_cases_is_a_failure(self):
        self.assertEqual(count_program("100%: Checks: 4, Failures: 0, Errors: 0\n", False), (4, 1))
        self.assertEqual(count_program("", False), (0, 1))

    def test_the_summary_keeps_the_lines_that_say_why(self):
        telling = [
            "../tests/a_test.c:12:F:calls:late_reply:0: never came true: done",
            "WARNING: ThreadSanitizer: data race (pid=7)",
            "  Write of size 8 at 0x10 by thread T2:",
            "    #0 finish ../endpoints/call.c:40",
            "FAIL: test_top (__main__.Top.test_top)",
            "AssertionError: 1 != 2",
            "seed 817, event   48: worker  1, message  0, attempt 0: cut ",
        ]
        noise = ["Running suite(s): calls", "    #9 start_thread", "Ran 3 tests in 0.1s"]
        self.assertEqual(telling_lines("\n".join(noise + telling + noise)), telling)


if __name__ == "__main__":
    unittest.main()
