#!@PYTHON@ -E
"""Usage: warren-protoc FILE.proto [DIR] [PROTOC_OPTION]...

Runs protoc with Warren's plugin and warren/limits.proto, wherever those are installed.
It writes FILE.warren.c and FILE.warren.h, without FILE's folders, in DIR or the current folder.
Imports are found in the file's own folder, and then by any -I options."""

import os
import re
import subprocess
import sys
from pathlib import Path

PLUGIN = "@PLUGIN@"
INCLUDE = "@INCLUDE@"
DEPFILE_OPTION = "--dependency_out="


def escape(path: str) -> str:
    return re.sub(r"([ #])", r"\\\1", path).replace("$", "$$")


def repair_depfile(depfile: Path) -> None:
    """protoc escapes nothing, and CMake would look for a relative import in another folder."""
    outputs, _, imports = os.fsdecode(depfile.read_bytes()).partition(": ")
    targets = [escape(each.strip()) for each in outputs.split("\\\n")]
    sources = [escape(os.path.abspath(each.strip())) for each in imports.split("\\\n")]
    depfile.write_bytes(os.fsencode(f"{' '.join(targets)}: {' '.join(sources)}\n"))


def main(arguments: list[str]) -> int:
    if arguments[:1] in (["-h"], ["--help"]):
        print(__doc__)
        return 0
    file, *options = arguments or ["-"]
    folder = options.pop(0) if options and not options[0].startswith("-") else "."
    if file.startswith("-") or folder.endswith(".proto"):
        print(__doc__, file=sys.stderr)
        return 2
    command = ["protoc", f"--plugin={PLUGIN}", f"--warren_out={folder}"]
    command += ["-I", os.path.dirname(file) or ".", *options, "-I", INCLUDE, file]
    os.makedirs(folder, exist_ok=True)
    status = subprocess.run(command, check=False).returncode
    for option in options:
        if status == 0 and option.startswith(DEPFILE_OPTION):
            repair_depfile(Path(option.removeprefix(DEPFILE_OPTION)))
    return status


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except OSError as error:
        sys.exit(f"warren-protoc: {error}")
