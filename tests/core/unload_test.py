"""A program that unloads Warren while threads that have used it are still running."""

import unittest

from programs import BUILD, ProgramTest

FOLDER = BUILD / "tests" / "core"


class Unload(ProgramTest):
    def check(self, library):
        for scenario in ("own-thread", "stuck-handler"):
            with self.subTest(scenario):
                result = self.run_program(FOLDER / "unloader", library, scenario)
                self.assertEqual(self.output_of(result), b"survived\n")

    def test_the_shared_library(self):
        self.check(FOLDER / "libplugin-shared.so")

    def test_a_plugin_that_contains_the_static_library(self):
        self.check(FOLDER / "libplugin-static.so")


if __name__ == "__main__":
    unittest.main()
