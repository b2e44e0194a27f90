"""Which changes the ABI check allows, shown on a small library that is compiled for each."""

import subprocess
import tempfile
import unittest
from pathlib import Path

import abi

RELEASED = """
#include <stdbool.h>
#include <stdint.h>
enum colour { RED, GREEN };
struct inner { unsigned low; unsigned high; unsigned count; uint64_t reserved[12]; };
struct outer { struct inner inner; const char *name; uint64_t reserved[4]; };
struct record { const char *text; };
int paint(const struct outer *options, enum colour colour) { return 1; }
int list(struct record *record, unsigned limit) { return 2; }
"""
TAIL = "uint64_t reserved[12];"
USED_TAIL = "uint64_t max_bytes; bool is_late; uint64_t reserved[10];"

# Each is a text of RELEASED, and what replaces it.
ALLOWED = {
    "fields from the reserved room": (TAIL, USED_TAIL),
    "all of the reserved room": ("uint64_t reserved[4];", "struct { double at[4]; } shape;"),
    "a new function": ("int list(", "int added(void) { return 3; } int list("),
    "a new enumerator at the end": ("GREEN", "GREEN, BLUE"),
}
# These also have a word that the report must hold.
REFUSED = {
    "a struct that grows": ("reserved[4]", "reserved[5]", "outer"),
    "a struct that shrinks": ("reserved[4]", "reserved[3]", "outer"),
    "a field that takes no reserved room": ("*name;", "*name; int n;", "outer"),
    "a field in padding": ("unsigned count;", "unsigned count; bool is_new;", "is_new"),
    "a field in a struct without reserved room": ("*text;", "*text; int n;", "record"),
    "moved fields": ("unsigned low; unsigned high;", "unsigned high; unsigned low;", "high"),
    "a removed field": ("unsigned count;", "", "count"),
    "a renamed field": ("unsigned count;", "unsigned total;", "count"),
    "a field that widens into padding": ("unsigned count;", "uint64_t count;", "count"),
    "a field that becomes a float": ("unsigned count;", "float count;", "count"),
    "a field that becomes signed": ("unsigned count;", "int count;", "count"),
    "a pointer to another type": ("const char *name", "const int *name", "name"),
    "a changed enumerator": ("RED, GREEN", "GREEN, RED", "GREEN"),
    "a changed parameter": ("unsigned limit", "uint64_t limit", "list"),
    "a removed function": ("int list(", "static int list(", "list"),
}


class Changes(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        self.baseline = self.dump("released", RELEASED)

    def dump(self, name, code):
        library, dump = self.folder / "library.so", self.folder / f"{name}.abi"
        compiling = ["cc", "-g", "-shared", "-fPIC", "-o", library, "-xc", "-"]
        subprocess.run(compiling, input=code, text=True, check=True)
        subprocess.run(["abidw", "--out-file", dump, library], check=True)
        return dump

    def breaks(self, code):
        self.assertNotEqual(code, RELEASED)
        return abi.breaks(self.baseline, self.dump("changed", code))

    def test_additions_pass(self):
        for name, (old, new) in ALLOWED.items():
            with self.subTest(name):
                self.assertEqual(self.breaks(RELEASED.replace(old, new)), "")

    def test_a_break_is_reported(self):
        for name, (old, new, word) in REFUSED.items():
            with self.subTest(name):
                self.assertIn(word, self.breaks(RELEASED.replace(old, new)))

    def test_a_use_of_the_reserved_room_hides_no_break(self):
        for name, (old, new, word) in REFUSED.items():
            with self.subTest(name):
                code = RELEASED.replace(old, new).replace(TAIL, USED_TAIL)
                self.assertIn(word, self.breaks(code))


if __name__ == "__main__":
    unittest.main()
