"""Programs that were written or compiled for a release work with today's library."""

import os
import sys
import unittest

from programs import ProgramTest
from versions import RELEASES, TODAY, cases_of, compile_program, compiler_of, library_of, run


class ReleasedPrograms(ProgramTest):
    def build_examples(self, headers):
        """Links the release's examples to today's library, and lays them out as a build would."""
        for path in (self.release.source / "examples").iterdir():
            if path.is_dir():
                program, sources = f"{path.name}/{path.name.replace('_', '-')}", path.glob("*.c")
            elif path.suffix == ".c":
                program, sources = path.stem, [path]
            else:
                continue
            self.compile(f"examples/{program}", sources, headers)
        self.compile("bench/activity", [self.release.source / "bench" / "activity.c"], headers)

    def compile(self, name, sources, headers):
        program = self.folder / name
        program.parent.mkdir(parents=True, exist_ok=True)
        compile_program(program, sources, headers.source, TODAY.build)

    def assert_examples_work(self):
        """The release's own tests say what its examples must print."""
        tests = self.release.source / "tests"
        programs = sorted(tests.glob("examples/*_test.py"))
        self.assertTrue(programs)
        variables = {"WARREN_TEST_BUILD": str(self.folder), "PYTHONPATH": str(tests / "support")}
        for program in programs:
            run(sys.executable, "-B", program, env={**os.environ, **variables})

    def test_examples_that_are_compiled_with_the_released_headers_work(self):
        self.build_examples(headers=self.release)
        self.assert_examples_work()

    def test_examples_that_are_compiled_with_todays_headers_work(self):
        self.build_examples(headers=TODAY)
        self.assert_examples_work()

    @unittest.skipIf(
        any("-fsanitize" in word for word in compiler_of(TODAY.build)),
        "a program without sanitizers cannot load a library that has them",
    )
    def test_the_released_command_runs_on_todays_library_without_being_linked_again(self):
        library = TODAY.build / "packaging"
        self.environment.update(LD_LIBRARY_PATH=str(library), LD_BIND_NOW="1")
        self.assertEqual(library_of(self.release.warren, self.environment), library.resolve())
        # The benchmark checks each message that it receives.
        for kind in ("rpc", "pubsub"):
            for flags in ((), ("--packed",)):
                command = (self.release.warren, "bench", kind, "--count=1000", *flags)
                self.output_of(self.run_program(*command))


def load_tests(*_):
    return unittest.TestSuite(cases_of(ReleasedPrograms, release=release) for release in RELEASES)


if __name__ == "__main__":
    unittest.main()
