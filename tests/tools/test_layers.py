"""The parts of examples/ depend on one another in one direction, as their objects' symbols show."""

import graphlib
import re
import subprocess
import unittest

from tools import BUILD, ROOT

# The folders that each may use, besides itself and the four headers.
BELOW = {"common": set(), "pipeline": {"common"}, "report": {"common", "pipeline"},
         "firmware": {"common", "pipeline"}, "gpbo": {"common", "report"},
         "upn": {"common", "pipeline", "report", "firmware", "play", "onnx"},
         "onnx": {"common", "pipeline"},
         "play": {"common", "pipeline"}, "paper": {"common", "pipeline", "report"}}
FILES = [f"{folder}/{source.stem}" for folder in BELOW
         for source in sorted((ROOT / "examples" / folder).glob("*.c"))]

# A build has either onnx/absent, or the rest of that folder.
LINKED = (BUILD / "onnx-objects").read_text()
FILES = [file for file in FILES if not file.startswith("onnx/") or f"/{file}.o" in LINKED]


def symbols(file):
    """Each symbol's name, its class as nm gives it, and its section."""
    listing = subprocess.check_output(["nm", "-f", "sysv", BUILD / f"obj/examples/{file}.o"],
                                      text=True)
    rows = [[cell.strip() for cell in line.split("|")] for line in listing.splitlines()]
    return [(row[0], row[2], row[6]) for row in rows if len(row) == 7]


class Layers(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.symbols = {file: symbols(file) for file in FILES}
        cls.needs = {file: {name for name, kind, _ in found if kind == "U"}
                     for file, found in cls.symbols.items()}
        cls.gives = {file: {name for name, kind, _ in found if kind in "TDRB"}
                     for file, found in cls.symbols.items()}

    def uses(self, file):
        """The files that give what this one needs. Where two programs have a name, its own does."""
        folder = file.split("/")[0]
        near = [other for other in FILES if other.split("/")[0] in BELOW[folder] | {folder}]
        return {other for other in near if self.needs[file] & self.gives[other]}

    def test_a_folder_includes_only_those_below_it(self):
        for folder, below in BELOW.items():
            for source in (ROOT / "examples" / folder).glob("*.[ch]"):
                included = set(re.findall(r'#include "([^"]*)/', source.read_text()))
                self.assertEqual(included - below - {folder}, set(), source)

    def test_no_files_call_each_other_in_a_circle(self):
        graph = {file: self.uses(file) for file in FILES}
        order = list(graphlib.TopologicalSorter(graph).static_order())
        self.assertLess(order.index("pipeline/search"), order.index("upn/search"))

    def test_a_stage_does_not_print_or_exit_or_keep_state(self):
        barred = r"_*(cli_.*|program.*|output_require|_?exit|abort|stderr|puts|putchar" \
                 r"|v?printf(_chk)?|sigaction)"
        for file in FILES:
            if file.startswith("pipeline/"):
                self.assertEqual([name for name in self.needs[file] if re.fullmatch(barred, name)],
                                 [], file)
                self.assertEqual([name for name, _, section in self.symbols[file]
                                  if re.match(r"\.t?(bss|data(?!\.rel\.ro))", section)
                                  and name[0].isalpha()], [], file)
