"""Reads a public header: Universal Ctags finds its declarations, and each gets its comments.

A comment belongs to the line that it ends, or else to what is directly below it. Declarations with
no blank line between them share the comment above the first; fields and enumerators share none.
"""

import json
import re
import subprocess
from dataclasses import dataclass, field
from pathlib import Path
from typing import Iterator, Union

# Macros that speak to the compiler, as Ctags has to define them away.
PLUMBING = ("WARREN_BEGIN_API", "WARREN_END_API", "WARREN_PRINTF(format,first)", "WARREN_RESERVED")
UNLISTED = re.compile(r"WARREN_(BEGIN_API|END_API|PRINTF|\w+_H)")
DECLARES_NOTHING = re.compile(r"\s*(#.*|WARREN_(BEGIN|END)_API|struct \w+;)?\s*")
RESERVED = re.compile(r"\s*(WARREN_RESERVED|uint64_t reserved\[\d+\]);\s*")
PUBLIC_NAME = re.compile(r"\b(?:warren|WARREN)_\w+")


@dataclass
class Declaration:
    kind: str  # As Ctags names it, or "constants" for an enum with no name.
    names: list[str]
    lines: range
    code: str = ""  # With no comments.
    source: str = ""
    comment: str = ""
    members: list["Declaration"] = field(default_factory=list)


@dataclass
class Group:
    comment: str
    declarations: list[Declaration]

    @property
    def names(self) -> list[str]:
        return [name for each in self.declarations for name in each.names]


def text_of(comment: str) -> str:
    """Without its markers, but with the indentation of lists and tables."""
    lines = comment.removeprefix("/*").removeprefix("//").removesuffix("*/").splitlines()
    return "\n".join(re.sub(r"^\s*\*( |$)", "", line).rstrip() for line in lines).strip()


class Header:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.problems: list[str] = []
        text = path.read_text(encoding="utf-8")
        self._source = ["", *text.split("\n")]  # Lines count from 1.
        self._above: dict[int, str] = {}  # By the line that follows the comment.
        self._beside: dict[int, str] = {}
        self._code = ["", *re.sub(r"(?s)/\*.*?\*/|//[^\n]*", self._take_comment, text).split("\n")]

        self.introduction = ""
        if text.startswith("/*"):
            self.introduction = self._above.pop(min(self._above))
        else:
            self._complain(1, "the header opens with no comment on its job")
        self.declarations = self._find_declarations()
        self.parts = list(self._arrange())  # A string is a comment that stands alone.
        self._check_nothing_is_left_out()

    def _complain(self, line: int, problem: str) -> None:
        self.problems.append(f"{self.path}:{line}: {problem}")

    def _take_comment(self, match: re.Match[str]) -> str:
        before, breaks = match.string[: match.start()].split("\n"), match[0].count("\n")
        if before[-1].strip():
            self._beside[len(before)] = text_of(match[0])
        else:
            self._above[len(before) + breaks + 1] = text_of(match[0])
        return "\n" * breaks

    def _tags(self) -> Iterator[tuple[str, str, range]]:
        command = ["ctags-universal", "--quiet", "--options=NONE", "--output-format=json"]
        command += ["--language-force=C", "--kinds-C=+px", "--fields=+ne", "--sort=no", "-f", "-"]
        command += [word for macro in PLUMBING for word in ("-D", f"{macro}=")]
        for line in subprocess.check_output([*command, str(self.path)]).splitlines():
            tag = json.loads(line)
            first, last = tag["line"], tag.get("end", tag["line"])
            if tag["kind"] == "typedef":  # Ctags gives it no end,
                while ";" not in self._code[last]:
                    last += 1
            if tag["kind"] != "macro":  # and starts anything at its name, not at its type.
                while re.fullmatch(r"[\w *]*[a-z*][\w *]*", self._code[first - 1]):
                    first -= 1
            yield tag["kind"], tag["name"], range(first, last + 1)

    def _find_declarations(self) -> list[Declaration]:
        found: list[Declaration] = []
        for kind, name, lines in self._tags():
            new = Declaration(kind, [name], lines)
            new.code = " ".join(" ".join(self._code[line] for line in lines).split())
            new.source = "\n".join(self._source[line] for line in lines)
            if UNLISTED.fullmatch(name) or RESERVED.fullmatch(new.code):
                continue
            if not found or lines.start not in found[-1].lines:
                if kind == "enum" and name.startswith("__anon"):
                    new.kind, new.names = "constants", []
                found.append(new)
            elif found[-1].kind == "constants":
                found[-1].names.append(name)
            elif kind in ("member", "enumerator"):
                comments = [self._above.pop(lines.start, ""), self._beside.get(lines[-1], "")]
                new.comment = " ".join(filter(None, comments))
                found[-1].members.append(new)
        return found

    def _arrange(self) -> Iterator[Union[Group, str]]:
        starts = {each.lines.start: each for each in self.declarations}
        group, end = Group("", []), 0
        for line in sorted({*starts, *self._above}):
            if line not in starts:
                if line >= end:
                    yield self._above[line]
                elif group.declarations[-1].members:
                    self._complain(line - 1, "this comment belongs to no field or enumerator")
                continue
            declaration = starts[line]
            if line != end or declaration.members or group.declarations[-1].members:
                group = Group(self._above.get(line, ""), [])
                yield group
            group.declarations.append(declaration)
            self._check_comments(declaration, group)
            end = declaration.lines.stop

    def _check_comments(self, declaration: Declaration, group: Group) -> None:
        """A struct or an enum may leave it to its members, which all need one."""
        name = declaration.names[0]
        for member in declaration.members:
            if not member.comment:
                self._complain(member.lines.start, f"{name}.{member.names[0]} has no comment")
        if not (group.comment or declaration.members or declaration.lines[-1] in self._beside):
            self._complain(declaration.lines.start, f"{name} has no comment")

    def _check_nothing_is_left_out(self) -> None:
        """Ctags passes over what it does not understand, so each line has to be accounted for."""
        shown: set[int] = set()
        for each in self.declarations:
            shown.update((each.lines[0], each.lines[-1]) if each.members else each.lines)
            shown.update(line for member in each.members for line in member.lines)
        for line, code in enumerate(self._code):
            is_continued = line > 0 and self._code[line - 1].endswith("\\")
            is_empty = is_continued or DECLARES_NOTHING.fullmatch(code) or RESERVED.fullmatch(code)
            if line not in shown and not is_empty:
                self._complain(line, f"this would be missing from the reference: {code.strip()}")

    def mentions(self) -> Iterator[tuple[int, str]]:
        """Each public name in the code, and each function or type that a comment names."""
        for line, (code, source) in enumerate(zip(self._code, self._source)):
            for name in PUBLIC_NAME.findall(source):
                if not UNLISTED.fullmatch(name) and (name in code or name.islower()):
                    yield line, name
