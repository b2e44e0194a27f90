"""Puts text from a .proto file into C, where it must stay text."""

import re

LINE_LENGTH = 90


def escape(character: str) -> str:
    if character in '"\\?':  # A question mark could start a trigraph.
        return "\\" + character
    return (
        character if " " <= character <= "~" else "".join(f"\\{b:03o}" for b in character.encode())
    )


def one_line_string(text: str) -> str:
    return '"' + "".join(map(escape, text)) + '"'


def string(text: str) -> str:
    lines = [text[at : at + LINE_LENGTH] for at in range(0, len(text), LINE_LENGTH)] or [""]
    return "\n    ".join(map(one_line_string, lines))


def comment_text(text: str) -> str:
    """It cannot end a comment, start one, hold a trigraph or join two lines."""
    text = re.sub(r"(?<=\*)(?=/)|(?<=/)(?=\*)|(?<=\?)(?=\?)", " ", text)
    return re.sub(r"(?m)[\\ \t]+$", "", text)


def comment(text: str, indent: str = "") -> str:
    """With its line end, or nothing if `text` is empty."""
    lines = comment_text(text).splitlines()
    body = f"\n{indent} *".join(f" {line}".rstrip() for line in lines)
    return f"{indent}/*{body} */\n" if lines else ""
