"""Prints the manual page of the warren command, which it puts together from the command's help."""

import re
import subprocess
import sys

OPTION = re.compile(r"^ +((?:-., )?--[a-z-]+(?: [^ a-z]+)?) +(.*)$", re.MULTILINE)


def ask(*arguments: str) -> str:
    return subprocess.check_output([sys.argv[1], *arguments], encoding="utf-8")


def roff(text: str) -> str:
    text = text.replace("\\", r"\e").replace("-", r"\-").replace("'", r"\(aq").replace("`", "")
    return re.sub(r"^\.", r"\\&.", text, flags=re.MULTILINE)


def print_options(options: list[tuple[str, str]]) -> None:
    for name, meaning in options:
        print(f".TP\n\\fB{roff(name)}\\fR\n{roff(meaning)}")


def print_command(name: str, shared_options: list[tuple[str, str]]) -> None:
    usage, summary, options, notes = ask(*name.split(), "--help").split("\n\n", 3)
    print(f".SS {roff(usage.removeprefix('Usage: '))}\n{roff(summary)}")
    print_options([option for option in OPTION.findall(options) if option not in shared_options])
    print(".PP\n" + roff(notes.strip()).replace("\nExample: ", "\n.PP\nExample: "))


def main() -> None:
    usage, commands, options, ending = ask("--help").split("\n\n")
    shared_options = OPTION.findall(options)
    print(f'.TH WARREN 1 "" "{ask("--version").strip()}" "Warren"\n.nh\n.ad l')
    print(".SH NAME\nwarren \\- call, serve, publish and watch services on RabbitMQ")
    print(f".SH SYNOPSIS\n{roff(usage.removeprefix('Usage: '))}\n.SH OPTIONS")
    print_options(shared_options)
    print(".SH COMMANDS")
    for line in commands.splitlines()[1:]:
        print_command(line.strip().split("  ")[0], shared_options)
    print(".SH EXIT STATUS\n" + roff(ending.removeprefix("Exit status: ").partition("\n`")[0]))


if __name__ == "__main__":
    main()
