"""Compares two ABI dumps of abidw, and allows new fields in a struct's reserved room."""

import subprocess
import tempfile
from pathlib import Path
from xml.etree import ElementTree


def fields_of(dump):
    """Maps each (struct's name, field's name) to the field's offset in bits."""
    return {
        (struct.get("name"), member.find("var-decl").get("name")): offset_of(member)
        for struct in dump.iter("class-decl")
        for member in struct.findall("data-member")
    }


def offset_of(member):
    return int(member.get("layout-offset-in-bits"))


def drop_fields(dump, limits):
    """`limits` maps a struct's name to the offset from which its fields are dropped."""
    for struct in dump.iter("class-decl"):
        limit = limits.get(struct.get("name"))
        for member in struct.findall("data-member"):
            if limit is not None and offset_of(member) >= limit:
                struct.remove(member)


def run_abidiff(dumps):
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, name) for name in ("baseline.abi", "current.abi")]
        for dump, path in zip(dumps, paths):
            dump.write(path)
        command = ["abidiff", "--no-added-syms", "--no-architecture", *paths]
        result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode == 0:
        return ""
    return f"abidiff exited with {result.returncode}\n{result.stdout}{result.stderr}"


def breaks(baseline, current):
    """A report of what `current` breaks, or "" if it keeps all that `baseline` has.

    The fields that lie in the baseline's reserved room are dropped from both dumps, and abidiff
    compares each struct's size and its other fields. A suppression file would hide every change to
    a struct that it matches. A new field in padding is a break, since a compiled program need not
    have zeroed those bytes.
    """
    old, new = ElementTree.parse(baseline), ElementTree.parse(current)
    limits = {struct: at for (struct, field), at in fields_of(old).items() if field == "reserved"}
    drop_fields(old, limits)
    drop_fields(new, limits)
    # abidiff lets a renamed field pass, but a program that uses it no longer compiles.
    lost = sorted(fields_of(old).keys() - fields_of(new).keys())
    return run_abidiff([old, new]) + "".join(f"{struct} lost {field}\n" for struct, field in lost)
