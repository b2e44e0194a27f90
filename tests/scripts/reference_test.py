"""The API reference shows all that the headers declare, and its generator says when it cannot."""

import re
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

from programs import BUILD, ROOT

KETTLE = """\
/* Boils water. It takes *any* <amount>:
 *   warren_kettle_open   gets one
 */
#ifndef WARREN_KETTLE_H
#define WARREN_KETTLE_H

/* Spare room. */
#define WARREN_RESERVED int reserved

WARREN_BEGIN_API

/* ---- Boiling ---- */

/* One kettle. */
typedef struct warren_kettle warren_kettle;

typedef enum warren_heat {
    WARREN_HOT, /* Not quite boiling. */
} warren_heat;

/* In litres. */
enum { WARREN_KETTLE_SIZE = 2 };

typedef struct warren_kettle_options {
    /* Default WARREN_HOT,
     * or `a|b`. */
    warren_heat heat;
    unsigned
        timeout_ms; /* Default 5 s. */
    WARREN_RESERVED;
} warren_kettle_options;

/* Gets `count` cups. */
typedef void warren_pour(warren_kettle *kettle,
                         int count);

/* New. */
warren_kettle *
warren_kettle_open(const warren_kettle_options *options);

/* Both follow warren_kettle_open. */
void warren_kettle_fill(warren_kettle *kettle); /* to the top */
void warren_kettle_say(const char *format, ...) WARREN_PRINTF(1, 2);

WARREN_END_API

#endif
"""


class ReferenceTest(unittest.TestCase):
    def setUp(self):
        self.root = Path(tempfile.mkdtemp())
        self.addCleanup(shutil.rmtree, self.root)
        self.headers = self.root / "include/warren"
        self.pages = self.root / "docs/reference"

    def generate(self, *arguments):
        command = [sys.executable, "-B", ROOT / "scripts/lib/reference.py", *arguments]
        result = subprocess.run(command, cwd=self.root, capture_output=True, text=True)
        return result.returncode, result.stderr


class Sample(ReferenceTest):
    def setUp(self):
        super().setUp()
        self.headers.mkdir(parents=True)
        self.header = self.headers / "kettle.h"
        self.header.write_text(KETTLE)

    def test_a_page_has_each_declaration_with_its_comment(self):
        self.assertEqual(self.generate(), (0, ""))
        page = (self.pages / "kettle.md").read_text()
        for expected in [
            "Boils water. It takes \\*any\\* \\<amount>:\n\n"
            "- [`warren_kettle_open`](#warren_kettle_open): gets one\n",
            "Spare room.\n\n## Boiling\n",
            "typedef struct warren_kettle warren_kettle;\n```\n\nOne kettle.\n",
            '| <a id="WARREN_HOT"></a>`WARREN_HOT` | Not quite boiling. |\n',
            "enum { WARREN_KETTLE_SIZE = 2 };\n```\n\nIn litres.\n",
            "`warren_heat heat` | Default [`WARREN_HOT`](#WARREN_HOT), or `a\\|b`. |\n",
            '<a id="warren_kettle_options.timeout_ms"></a>`unsigned timeout_ms` | Default 5 s. |\n'
            "\nUsed by: [`warren_kettle_open`](#warren_kettle_open).\n",
            " int count);\n```\n\nGets `count` cups.\n",
            "```c\nwarren_kettle *\nwarren_kettle_open(",
            "New.\n\nTypes: [`warren_kettle_options`](#warren_kettle_options).\n",
            "/* to the top */\n"
            "void warren_kettle_say(const char *format, ...) WARREN_PRINTF(1, 2);\n"
            "```\n\nBoth follow [`warren_kettle_open`](#warren_kettle_open).\n",
        ]:
            self.assertIn(expected, page)

    def test_the_index_has_each_job_and_name(self):
        self.generate()
        index = (self.pages / "README.md").read_text()
        self.assertIn("| [`kettle.h`](kettle.md) | Boils water. |\n", index)
        self.assertIn("- [`warren_kettle_say`](kettle.md#warren_kettle_say)\n", index)

    def test_a_fault_is_named_with_its_line_and_nothing_is_written(self):
        for old, new, line, problem in [
            ("/* New. */", "", 38, "warren_kettle_open has no comment"),
            ("/* One kettle. */", "", 15, "warren_kettle has no comment"),
            ("/* In litres. */", "", 22, "WARREN_KETTLE_SIZE has no comment"),
            ("/* Default 5 s. */", "", 28, "warren_kettle_options.timeout_ms has no comment"),
            ("/* Not quite boiling. */", "", 18, "warren_heat.WARREN_HOT has no comment"),
            ("/* to the top */", "\n", 44, "warren_kettle_say has no comment"),
            ("#endif", "#define WARREN_CUPS 4\n#endif", 47, "WARREN_CUPS has no comment"),
            (KETTLE[: KETTLE.index("#")], "", 1, "the header opens with no comment"),
            ("WARREN_RESERVED;", "MORE(fields)", 30, "this would be missing from the reference"),
            ("WARREN_RESERVED;", "/* Adrift. */", 30, "this comment belongs to no field"),
            ("/* to the top */", "void warren_lid(void);", 42, "warren_lid is named here, but is"),
            ("follow warren_kettle_open", "follow warren_gone", 41, "warren_gone is named here"),
        ]:
            with self.subTest(problem=problem):
                self.header.write_text(KETTLE.replace(old, new))
                status, errors = self.generate()
                self.assertEqual(status, 1)
                self.assertIn(f"include/warren/kettle.h:{line}: {problem}", errors)
                self.assertFalse(self.pages.exists())

    def test_the_check_finds_missing_and_stale_pages_and_changes_none(self):
        stale = (1, "docs/reference/kettle.md does not match the headers: run scripts/reference\n")
        self.generate()
        self.assertEqual(self.generate("--check"), (0, ""))
        self.header.write_text(KETTLE.replace("5 s", "6 s"))
        self.assertEqual(self.generate("--check"), stale)
        self.assertIn("5 s", (self.pages / "kettle.md").read_text())
        (self.pages / "kettle.md").unlink()
        self.assertEqual(self.generate("--check"), stale)

    def test_a_page_goes_with_its_header_but_one_that_was_not_generated_stays(self):
        self.generate()
        self.header.rename(self.headers / "pot.h")
        (self.pages / "notes.md").write_text("Mine.\n")
        status, errors = self.generate()
        self.assertEqual(status, 1)
        self.assertIn("notes.md was not made from a header", errors)
        names = sorted(page.name for page in self.pages.iterdir())
        self.assertEqual(names, ["README.md", "notes.md", "pot.md"])


class RealHeaders(ReferenceTest):
    """On fresh pages: it is scripts/lint that holds the committed ones against the headers."""

    def setUp(self):
        super().setUp()
        shutil.copytree(ROOT / "include/warren", self.headers)
        self.assertEqual(self.generate(), (0, ""))
        self.texts = {page.name: page.read_text() for page in self.pages.iterdir()}

    def test_every_function_that_the_library_exports_is_in_the_index(self):
        command = ["nm", "--dynamic", "--defined-only", BUILD / "packaging/libwarren.so"]
        exported = re.findall(r" T (warren_\w+)", subprocess.check_output(command, text=True))
        self.assertIn("warren_node_open", exported)
        index = self.texts["README.md"]
        self.assertEqual([name for name in exported if f"#{name})" not in index], [])

    def test_every_link_leads_to_one_place(self):
        for name, text in self.texts.items():
            links = re.findall(r"\]\(([^)#]*)#?([^)]*)\)", text)
            self.assertTrue(links)
            for path, anchor in links:
                self.assertTrue((self.pages / (path or name)).is_file(), f"{name}: {path}")
                if anchor:
                    places = self.texts[path or name].count(f'<a id="{anchor}">')
                    self.assertEqual(places, 1, f"{name}: {path}#{anchor}")


if __name__ == "__main__":
    unittest.main()
