"""Runs the tools from unittest. They are in $BUILD, by default build/."""

import functools
import json
import os
import struct
import subprocess
import tempfile
import unittest
import zlib
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / os.environ.get("BUILD", "build")
FIXTURES = ROOT / "tests" / "fixtures"
TRAINED = ROOT / "examples" / "trained"
RECORDS = ROOT / "examples" / "paper" / "records"
ARM = ROOT / "examples" / "arm" / "arm.xml"
TABLES = ROOT / "tests" / "bench" / "tables"

# A sanitizer's report must not pass for the exit status of an ordinary failure.
for variable in ("ASAN_OPTIONS", "UBSAN_OPTIONS"):
    os.environ[variable] = "halt_on_error=1:exitcode=99:" + os.environ.get(variable, "")

# Marks a test that is slow under a sanitizer, for `make sanitize BRIEF=1` to leave out.
lengthy = unittest.skipIf(os.environ.get("BRIEF"), "left out by BRIEF=1")


@functools.cache
def environment() -> dict[str, str]:
    """As after `. build/activate`: the tools are on the path, and compilers find their MuJoCo."""
    listing = subprocess.check_output(["sh", "-c", '. "$0" && env -0', BUILD / "activate"],
                                      text=True)
    return dict(entry.split("=", 1) for entry in listing.split("\0") if entry)


def resealed(policy: bytes) -> bytes:
    """A policy's edited bytes, with the size and the checksum that go with them."""
    return policy[:12] + struct.pack("<II", len(policy), zlib.crc32(policy[20:])) + policy[20:]


class ToolTest(unittest.TestCase):
    """Each test runs `tool` in an empty folder of its own, `self.folder`."""

    tool = ""

    def setUp(self) -> None:
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.folder = Path(scratch.name)

    def command(self, *args: object) -> list[str]:
        return [str(BUILD / self.tool), *map(str, args)]

    def run_tool(self, *args: object, status: int = 0,
                 **options: Any) -> "subprocess.CompletedProcess[str]":
        """Runs the tool and checks its exit status. `options` go to subprocess.run."""
        options = {"cwd": self.folder, "stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE,
                   "stderr": subprocess.PIPE, "timeout": 300, **options}
        done = subprocess.run(self.command(*args), encoding="utf-8", errors="replace", **options)
        self.assertEqual(done.returncode, status, f"{done.args}\n{done.stderr}")
        return done

    def run_json(self, *args: object) -> Any:
        return json.loads(self.run_tool(*args).stdout)

    def refused(self, *args: object, status: int, saying: str, **options: Any) -> None:
        """The tool must fail with this message, print no result and change no file."""
        before = self.files()
        done = self.run_tool(*args, status=status, **options)
        self.assertIn(saying, done.stderr)
        self.assertFalse(done.stdout)
        self.assertEqual(self.files(), before)

    def files(self) -> dict[Path, bytes]:
        return {path: path.read_bytes() for path in self.folder.rglob("*") if path.is_file()}

    def write(self, name: str, content: "str | bytes") -> Path:
        path = self.folder / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path
