"""Writes docs/reference from the public headers, both named from the current folder."""

import re
import sys
from pathlib import Path

from declarations import PUBLIC_NAME, Declaration, Group, Header

HEADERS = ["include/warren/*.h", "extras/*/include/warren/*.h"]
FOR_GENERATED_CODE = "_generated.h"
PAGES = Path("docs/reference")
NOTICE = "<!-- Made by scripts/reference from the headers. Edit those, not this. -->"
UMBRELLA = "warren.h"
# In a comment: quoted code, a name, a header, or a character that Markdown would take for its own.
MARKUP = re.compile(rf"`([^`]+)`|{PUBLIC_NAME.pattern}|\b\w+\.h\b|[\\*<\[#~]|\b_|_\b")


class Reference:
    def __init__(self, headers: list[Header]) -> None:
        self.headers = headers
        self.targets = {header.path.name: page_of(header) for header in headers}
        for header in headers:
            for each in header.declarations:
                values = [m.names[0] for m in each.members if m.kind == "enumerator"]
                self.targets |= {name: f"{page_of(header)}#{name}" for name in each.names + values}

    def problems(self) -> list[str]:
        return [problem for header in self.headers for problem in header.problems] + [
            f"{header.path}:{line}: {name} is named here, but is missing from the reference"
            for header in self.headers
            for line, name in header.mentions()
            if name not in self.targets
        ]

    def link(self, name: str) -> str:
        return f"[`{name}`]({self.targets[name]})" if name in self.targets else f"`{name}`"

    def inline(self, text: str) -> str:
        def replace(match: re.Match[str]) -> str:
            return "\\" + match[0] if len(match[0]) == 1 else self.link(match[1] or match[0])

        return MARKUP.sub(replace, text)

    def prose(self, comment: str) -> list[str]:
        """Indented lines are a list if they start with a dash, and else a table of two columns."""
        blocks = []
        for block in re.findall(r"(?m)(?:^ +\S.*\n?)+|(?:^\S.*\n?)+", comment):
            if block.lstrip().startswith("- ") or not block.startswith(" "):
                blocks.append(self.inline(re.sub(r"(?m)^  ", "", block.rstrip())))
            else:
                rows = [re.split(r"  +", line.strip(), maxsplit=1) for line in block.splitlines()]
                items = [[self.link(row[0]), *map(self.inline, row[1:])] for row in rows]
                blocks.append("\n".join("- " + ": ".join(item) for item in items))
        return blocks

    def cell(self, text: str) -> str:
        return self.inline(" ".join(text.split())).replace("|", r"\|")

    def table(self, owner: Declaration) -> str:
        column, prefix = ("value", "") if owner.kind == "enum" else ("field", f"{owner.names[0]}.")
        rows = [f"| {column} | meaning |", "| --- | --- |"]
        for member in owner.members:
            name, code = prefix + member.names[0], member.code.rstrip(";,").replace("|", r"\|")
            rows.append(f"| {anchor(name)}`{code}` | {self.cell(member.comment)} |")
        return "\n".join(rows)

    def names_in(self, declarations: list[Declaration]) -> list[str]:
        names = (name for each in declarations for name in PUBLIC_NAME.findall(each.code))
        return [name for name in dict.fromkeys(names) if name in self.targets]

    def users_of(self, name: str) -> list[str]:
        everything = (each for header in self.headers for each in header.declarations)
        return [each.names[0] for each in everything if name in self.names_in([each])]

    def related(self, label: str, names: list[str], group: Group) -> list[str]:
        links = [self.link(name) for name in names if name not in group.names and name.islower()]
        return [f"{label}: {', '.join(links)}."] if links else []

    def entry(self, group: Group, obvious: set[str]) -> list[str]:
        """The `obvious` types are too common on this page to be worth a link."""
        title = ", ".join(f"{anchor(name)}`{name}`" for name in group.names)
        first = group.declarations[0]
        types = [name for name in self.names_in(group.declarations) if name not in obvious]
        if first.members:
            blocks = [*self.prose(group.comment), self.table(first)]
            if first.names[0] not in obvious:
                blocks += self.related("Used by", self.users_of(first.names[0]), group)
        else:
            source = "\n".join(each.source for each in group.declarations)
            blocks = [f"```c\n{source}\n```", *self.prose(group.comment)]
        return [f"### {title}", *blocks, *self.related("Types", types, group)]

    def page(self, header: Header) -> str:
        name = header.path.name
        blocks = [f"# `warren/{name}`", f"[Index](README.md) · [Source](../../{header.path})"]
        blocks += self.prose(header.introduction)
        handles = [each for each in header.declarations if each.code.startswith("typedef struct")]
        obvious = {"warren_error", *(each.names[0] for each in handles if not each.members)}
        for part in header.parts:
            if isinstance(part, Group):
                blocks += self.entry(part, obvious)
            elif section := re.fullmatch(r"-+ (.*) -+", part):
                blocks.append(f"## {self.inline(section[1])}")
            else:
                blocks += self.prose(part)
        return "\n\n".join([NOTICE, *blocks]).replace(f"]({page_of(header)}#", "](#") + "\n"

    def index(self) -> str:
        rows = ["| header | its job |", "| --- | --- |"]
        for header in self.headers:
            sentence = re.split(r"(?<=\.)\s", header.introduction)[0]
            rows.append(f"| {self.link(header.path.name)} | {self.cell(sentence)} |")
        names = sorted(filter(PUBLIC_NAME.fullmatch, self.targets), key=str.lower)
        blocks = [
            "# API reference",
            f"`#include <warren/{UMBRELLA}>` gives all of the core library. Start with {self.link('api.h')}, "
            "whose rules on ownership, errors and options hold everywhere.",
            "\n".join(rows),
            "## Every name",
            "\n".join(f"- {self.link(name)}" for name in names),
        ]
        return "\n\n".join([NOTICE, *blocks]) + "\n"


def page_of(header: Header) -> str:
    return f"{header.path.stem}.md"


def anchor(name: str) -> str:
    return f'<a id="{name}"></a>'


def main(only_check: bool) -> list[str]:
    """Returns the problems."""
    paths = [path for pattern in HEADERS for path in sorted(Path().glob(pattern))]
    paths = [path for path in paths if not path.name.endswith((UMBRELLA, FOR_GENERATED_CODE))]
    reference = Reference([Header(path) for path in paths])
    if problems := reference.problems():
        return problems

    wanted = {PAGES / page_of(header): reference.page(header) for header in reference.headers}
    wanted[PAGES / "README.md"] = reference.index()
    present = {path: path.read_text(encoding="utf-8") for path in PAGES.glob("*.md")}
    stale = [path for path in sorted(wanted | present) if wanted.get(path) != present.get(path)]
    if only_check:
        return [f"{path} does not match the headers: run scripts/reference" for path in stale]
    PAGES.mkdir(parents=True, exist_ok=True)
    for path in stale:
        if path in wanted:
            path.write_text(wanted[path], encoding="utf-8")
        elif present[path].startswith(NOTICE):
            path.unlink()
        else:
            problems.append(f"{path} was not made from a header: move it out of {PAGES}")
    return problems


if __name__ == "__main__":
    sys.exit("\n".join(main("--check" in sys.argv[1:])) or None)
