"""What api.h says of NULL and of errors holds for every function that the headers declare."""

import re
import sys
import unittest
from dataclasses import dataclass

from building import BuildingTest
from programs import ROOT

sys.path.insert(0, str(ROOT / "scripts/lib"))
from declarations import Header

HERE = ROOT / "tests/docs"
FOLDERS = (".", "extras/database", "extras/postgres", "extras/sqlite")
HEADERS = [path for folder in FOLDERS for path in sorted((ROOT / folder).glob("include/warren/*.h"))]
DECLARATIONS = [each for path in HEADERS for each in Header(path).declarations]
LIBRARIES = ("warren-postgres", "warren-sqlite", "warren-database", "warren", "jansson", "sqlite3")
HANDLES = {
    match[1]
    for each in DECLARATIONS
    if (match := re.fullmatch(r"typedef struct warren_(\w+) warren_\1;", each.code))
}

# With no options it would listen on Prometheus's usual port, which is not the test's to take.
NOT_LIVE = {"warren_monitor_open"}


@dataclass
class Function:
    result: str
    name: str
    parameters: list

    @property
    def handles(self):
        return [handle for handle in map(handle_in, self.parameters) if handle]

    @property
    def reports(self):
        return self.parameters[-1] == "warren_error *error"

    def argument(self, parameter):
        if parameter in ("warren_error *error", "warren_error *cause"):
            return "error"
        if parameter == "const char *format":
            return '"text"'
        return f"is_live ? live_{handle}() : NULL" if (handle := handle_in(parameter)) else "0"

    def code(self):
        given = [self.argument(each) for each in self.parameters if each not in ("void", "...")]
        call = f"{self.name}({', '.join(given)})"
        if self.result.endswith("*"):
            outcome = f"(kept = {call}) != NULL"
        else:
            forms = {"bool": "{}", "int": "{} >= 0", "size_t": "{} > 0"}
            outcome = forms.get(self.result, "({}, true)").format(call)
        return f'if (strcmp(name, "{self.name}") == 0) return {outcome};'


def handle_in(parameter):
    match = re.fullmatch(r"(?:const )?warren_(\w+) \*\w+", parameter)
    return match[1] if match and match[1] in HANDLES else None


def parse(code):
    result, name, parameters = re.match(r"(.*?) ?(warren_\w+)\((.*?)\)", code).groups()
    return Function(result, name, parameters.strip().split(", "))


FUNCTIONS = [parse(each.code) for each in DECLARATIONS if each.kind == "prototype"]


class EveryFunction(BuildingTest):
    def setUp(self):
        super().setUp()
        self.environment["WARREN_URL"] = "mem://every"
        lines = ['#include "every_function.h"', "#include <stdlib.h>", "#include <string.h>"]
        lines += ["bool call_function(const char *name, bool is_live, warren_error *error) {"]
        lines += [*(each.code() for each in FUNCTIONS), "abort();", "}"]
        (self.folder / "calls.c").write_text("\n".join(lines))
        sources = ("calls.c", HERE / "every_function.c", f"-I{HERE}")
        self.compile(*sources, "-o", "every", *(f"-l{name}" for name in LIBRARIES))

    def outcome(self, function, handles, error):
        return self.output_of(self.run_program("./every", function.name, handles, error)).decode()

    def test_a_null_handle_fails_and_keeps_the_failure_that_is_there(self):
        self.assertGreater(len(FUNCTIONS), 150)
        for function in FUNCTIONS:
            with self.subTest(function.name):
                held = self.outcome(function, "null", "held")
                if function.reports and handle_in(function.parameters[0]):
                    self.assertEqual(held, "failed: held")
                    self.assertRegex(self.outcome(function, "null", "clear"), r"^failed: .*NULL")

    def test_zeros_either_fail_with_a_cause_or_leave_the_error_alone(self):
        for function in FUNCTIONS:
            if function.name in NOT_LIVE:
                continue
            with self.subTest(function.name):
                self.outcome(function, "live", "none")
                if function.reports:
                    self.assertRegex(self.outcome(function, "live", "clear"), r"^(succeeded: $|failed: .)")


if __name__ == "__main__":
    unittest.main()
