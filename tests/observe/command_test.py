"""`warren services` and `warren describe`."""

import json
import unittest

from programs import BUILD, Program, ProgramTest
from stranger import ESCAPED, NASTY, Stranger, worker


class Finding(ProgramTest):
    def output_with(self, words, *arguments):
        """Asks again until the answers come in time."""
        results = []

        def has_them():
            results.append(self.warren(*arguments))
            return words in results[-1].stdout.decode()

        self.assert_eventually(has_them)
        self.notices = results[-1].stderr
        return self.output_of(results[-1]).decode()

    def test_services_shows_workers_and_backlog_while_a_handler_hangs(self):
        release = self.folder / "release"
        self.listen("serve", "mirror", "--echo")
        self.listen("serve", "mirror", "--echo")
        hang = f"hang=until test -e {release}; do sleep 0.05; done"
        self.listen("serve", "slow", "--prefetch", "1", "--op", hang)
        self.addCleanup(release.touch)
        peer = self.peer()
        for _ in range(4):
            peer.send("slow", "hang")
        self.output_with(
            "SERVICE  WORKERS  BACKLOG  OPERATIONS\n"
            "mirror         2        0  echo\n"
            "slow           1        3  hang\n",
            "services",
        )
        lines = self.output_with('"slow"', "services", "--json").splitlines()
        self.assertEqual(
            json.loads(lines[-1]),
            {"service": "slow", "workers": 1, "paused": 0, "stuck": 0, "backlog": 3}
            | {"in_flight": 1, "calls": 0, "failed": 0, "operations": ["hang"]},
        )
        self.output_with("slow.hang(...)\n", "describe", "slow")

    def test_describe_shows_parameters_and_descriptions(self):
        self.environment["SHOP_DB"] = str(self.folder / "shop.db")
        stock = Program([BUILD / "examples" / "shop" / "shop", "stock"], self.environment)
        self.addCleanup(stock.dispose)
        stock.await_notice("ready")
        self.output_with(
            "stock.reserve(item: string, count: integer)\n    Takes items", "describe", "stock"
        )
        described = json.loads(self.output_with("stock", "describe", "stock", "--json"))
        self.assertEqual(
            described["operations"][0]["params"][1],
            {"name": "count", "type": "integer", "optional": False},
        )

    def test_silence_is_explained(self):
        self.assert_exit(self.warren("services", "--wait", "10ms"), 0, "no service answered")
        describe = ["describe", "calc", "--wait", "10ms"]
        self.assert_exit(self.warren(*describe), 4, 'no service "calc"')
        peer = self.peer()
        peer.declare("calc")
        self.assert_exit(self.warren(*describe), 4, "has no workers")
        peer.offer("calc")
        self.assert_exit(self.warren(*describe), 3, "described itself within 10 ms")
        self.assert_exit(self.warren("describe", ""), 2, "empty")

    def test_what_a_stranger_answers_cannot_steer_the_terminal(self):
        operation = {
            "name": NASTY,
            "description": NASTY,
            "params": [{"name": NASTY, "type": NASTY, "optional": True}],
        }
        report = {"node": "n", "workers": [worker(NASTY, operations=[operation], queue="q" * 999)]}
        Stranger(self, lambda number: [report, report, b"\xff{", [], {"node": 5}])
        table = self.output_with("evil", "services")
        self.assertRegex(table.splitlines()[1].replace(ESCAPED, "X"), "^X +1 +-  X$")
        for arguments in (["services"], ["describe", NASTY]):
            for form in ([], ["--json"]):
                shown = self.output_with("evil", *arguments, *form)
                self.assertRegex(shown + self.notices, r"\A[ -~\n]*\Z")
                self.assertNotIn("\nforged", shown)

        def tells_of_the_rest():
            return self.warren("services").stderr.count("a node's report is left out") == 3

        self.assert_eventually(tells_of_the_rest)


if __name__ == "__main__":
    unittest.main()
