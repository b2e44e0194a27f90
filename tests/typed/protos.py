"""The tests' .proto files as python3-protobuf's classes, and the C program that converts bodies."""

import json
import struct
import subprocess
import sys
import tempfile
import unittest
from typing import NamedTuple

from programs import BUILD, PATIENCE, ROOT

HERE = ROOT / "tests/typed"
INCLUDE = ROOT / "extras/protobuf/include"
PEER = BUILD / "tests/typed/peer"
BINARY = "application/x-protobuf"

with tempfile.TemporaryDirectory() as folder:
    files = ["kinds.proto", "store.proto", "common/colour.proto", "warren/limits.proto"]
    subprocess.run(["protoc", f"-I{HERE}", f"-I{INCLUDE}", f"--python_out={folder}", *files], check=True)
    sys.path.insert(0, folder)
    import kinds_pb2 as kinds
    import store_pb2 as store

__all__ = ["kinds", "store"]


class Refusal(NamedTuple):
    code: int
    message: str
    details: str


def varint(number):
    return bytes([number & 0x7F | 0x80]) + varint(number >> 7) if number > 0x7F else bytes([number])


def delimited(number, content):
    return varint(number << 3 | 2) + varint(len(content)) + content


class ConvertingTest(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        cls.program = subprocess.Popen([BUILD / "tests/typed/convert"], **pipes)

    @classmethod
    def tearDownClass(cls):
        cls.program.communicate(timeout=PATIENCE)
        assert cls.program.returncode == 0, f"convert exited with {cls.program.returncode}"

    def attempt(self, encodings, body):
        """`encodings` is such as "JB", for JSON to binary. Returns bytes or a Refusal."""
        self.program.stdin.write(encodings.encode() + struct.pack("I", len(body)) + body)
        self.program.stdin.flush()
        outcome, size = struct.unpack("=2sI", self.program.stdout.read(6))
        result = self.program.stdout.read(size)
        return result if outcome == b"ok" else Refusal(**json.loads(result))

    def convert(self, encodings, body):
        result = self.attempt(encodings, body)
        self.assertIsInstance(result, bytes, body[:300])
        return result
