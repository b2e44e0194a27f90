"""What the compatibility tests share: each release, built from git's history, and today's build."""

import itertools
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
import unittest
from dataclasses import dataclass
from pathlib import Path

import pika
from programs import BUILD, ROOT, Program, ProgramTest

# Oldest first. Each release adds its commit here, and none is ever removed.
RELEASED_COMMITS = {
    "0.1.0": "5c6ae9e611db0b53793642887b9846963c6593e8",
}

NO_SUCH_COMMIT = 3  # The exit status of scripts/build-commit.
SKIPPED = 77  # The exit status by which Meson knows a skipped test.
SCRATCH = tempfile.TemporaryDirectory()


@dataclass(frozen=True)
class Version:
    name: str
    source: Path
    build: Path
    peer: Path

    @property
    def warren(self):
        return self.build / "cli" / "warren"


def run(*command, **keywords):
    result = subprocess.run(command, capture_output=True, text=True, **keywords)
    assert result.returncode == 0, f"{command} failed:\n{result.stdout}{result.stderr}"
    return result.stdout


def compiler_of(build):
    """The compiler that made that build, and its sanitizers, which a program must share."""
    words = shlex.split(json.loads((build / "compile_commands.json").read_text())[0]["command"])
    compiler = itertools.takewhile(lambda word: not word.startswith("-"), words)
    return [*compiler, *(word for word in words if word.startswith("-fsanitize"))]


def library_of(program, environment=None):
    """The folder from which `program` loads Warren's shared library."""
    path = re.search(r"libwarren\S* => (.*) \(0x", run("ldd", program, env=environment))[1]
    return Path(path).parent.resolve()


def compile_program(program, sources, headers, library):
    """`headers` is a source tree, and `library` the build whose shared library the program loads."""
    folder = library / "packaging"
    run(
        *compiler_of(library),
        *("-std=c11", "-D_GNU_SOURCE", "-Wall", "-Werror", "-pthread", f"-I{headers}/include"),
        *("-o", program, *sources, f"-L{folder}", f"-Wl,-rpath,{folder}", "-lwarren"),
        *shlex.split(run("pkg-config", "--cflags", "--libs", "jansson", "libevent")),
    )


def build_release(name, commit):
    """Without the commit the whole program is skipped, unless the releases are required."""
    result = subprocess.run([ROOT / "scripts/build-commit", commit], capture_output=True, text=True)
    if result.returncode != 0:
        print(f"The release {name} cannot be built: {result.stderr}", end="", file=sys.stderr)
        may_skip = not os.environ.get("WARREN_TEST_REQUIRE_RELEASES")
        sys.exit(SKIPPED if result.returncode == NO_SUCH_COMMIT and may_skip else 1)
    build = Path(result.stdout.rstrip("\n"))
    release = Version(name, build.parent / "source", build, Path(SCRATCH.name, f"peer-{name}"))
    compile_program(release.peer, [Path(__file__).with_name("peer.c")], release.source, build)
    for program in (release.warren, release.peer):
        assert library_of(program) == (build / "packaging").resolve(), f"{program} is not {name}"
    return release


# Meson points this at today's library, which a release's programs would then load.
os.environ.pop("LD_LIBRARY_PATH", None)
TODAY = Version("today", ROOT, BUILD, BUILD / "tests" / "compat" / "peer")
RELEASES = [build_release(name, commit) for name, commit in RELEASED_COMMITS.items()]


def cases_of(test, **versions):
    """The cases of the class `test`, which find each of `versions` in the attribute of its name."""
    label = ", ".join(f"{role}={version.name}" for role, version in versions.items())
    variant = type(f"{test.__name__}({label})", (test,), versions)
    return unittest.defaultTestLoader.loadTestsFromTestCase(variant)


def in_both_directions(test, one_role, other_role):
    """The cases of `test` with each release in one role and today's build in the other."""
    return [
        cases_of(test, **{one_role: one, other_role: other})
        for release in RELEASES
        for one, other in ((release, TODAY), (TODAY, release))
    ]


def as_lines(values):
    return "".join(f"{json.dumps(value)}\n" for value in values).encode()


def parse_lines(output):
    return [json.loads(line) for line in output.splitlines()]


def bodies_of(messages):
    return [message["body"] for message in messages]


class VersionsTest(ProgramTest):
    def setUp(self):
        super().setUp()
        self.wire = self.peer()
        self.wire.channel.confirm_delivery()

    def lines_of(self, *command, **keywords):
        """Runs a program that must succeed, and returns its lines of JSON."""
        return parse_lines(self.output_of(self.run_program(*command, **keywords)))

    def start_program(self, *command, stdout=subprocess.PIPE, **variables):
        program = Program(command, {**self.environment, **variables}, stdout=stdout)
        self.addCleanup(program.dispose)
        return program

    def start_listener(self, *command, **keywords):
        program = self.start_program(*command, **keywords)
        program.await_notice("ready")
        return program

    def length_of(self, queue):
        """`queue` is a name within the test's space. None if there is no such queue."""
        try:
            with self.wire.connection.channel() as channel:
                declared = channel.queue_declare(f"{self.space}.{queue}", passive=True)
                return declared.method.message_count
        except pika.exceptions.ChannelClosedByBroker:
            return None

    def await_length(self, queue, length):
        self.assert_eventually(lambda: self.length_of(queue) == length)

    def dead_letters(self, version):
        """Without what the first release lacks, or what reading a quorum queue adds."""
        letters = self.lines_of(version.warren, "dead", "list", "jobs", "--envelope")
        for letter in letters:
            for name in ("dead_id", "properties"):
                letter.pop(name, None)
            headers = letter["headers"].items()
            letter["headers"] = {name: value for name, value in headers if name[:2] != "x-"}
        return letters

    def key_file(self):
        """The option that makes the command sign and verify."""
        path = self.folder / "keys"
        path.write_text(f"jan {'a' * 32}\n")
        return f"--key-file={path}"
