"""Logs from `upn eval --log` and from exported headers, and what `upn fit` makes of them."""

import csv
import math
import random
import shutil
import statistics
import struct
import subprocess
from xml.etree import ElementTree

from tools import ARM, FIXTURES, ROOT, TRAINED, ToolTest, environment

POLICY = FIXTURES / "arm-v1.upn"
HEADING = ["time", "shoulder", "elbow", "shoulder.speed", "elbow.speed", "shoulder_motor.control",
           "elbow_motor.control"]
STAND_IN = ["--at", "mass:payload=1.2", "damping:elbow=0.3",
            "--real", "delay=0.05,frictionloss=0.4,mass:payload=1.6,damping:elbow=0.5"]

# Logs each six floats of its input as a row, into a buffer with no byte to spare.
ECHO = r"""
#include "policy.h"
#include <stdio.h>
#include <stdlib.h>
int main(void)
{
    char *line = (char *)malloc(POLICY_LOG_SIZE), small[2] = "x";
    float x[6];
    uint64_t time = UINT64_MAX;
    fwrite(line, 1, policy_log_heading(line, POLICY_LOG_SIZE), stdout);
    for (; fread(x, sizeof x, 1, stdin) == 1; time = 1700000000000001u)
        fwrite(line, 1, policy_log_row(line, POLICY_LOG_SIZE, time, x, x + 4), stdout);
    fwrite(line, 1, policy_log_row(line, POLICY_LOG_SIZE, 0, NULL, NULL), stdout);
    size_t written = policy_log_row(line, POLICY_LOG_SIZE - 1, 0, x, x) + (size_t)line[0];
    written += policy_log_row(NULL, 0, 0, x, x) + policy_log_heading(NULL, 0);
    written += policy_log_heading(small, 1);
    free(line);
    return written || small[0];
}
"""


class LogTest(ToolTest):
    tool = "upn"

    def rows(self, name):
        with open(self.folder / name, newline="") as file:
            heading, *rows = csv.reader(file)
        return heading, [[float(cell) for cell in row] for row in rows]

    def shell(self, command, **options):
        return subprocess.check_output(command, shell=True, cwd=self.folder, env=environment(),
                                       **options)

    def run_the_tutorials_robot(self):
        shutil.copy(ARM.with_name("robot.c"), self.folder)
        shutil.copy(FIXTURES / "arm-v1.xml", self.folder / "arm.xml")
        self.run_tool("export", POLICY, "-o", "policy.h")
        self.shell("cc robot.c -lmujoco -lm && ./a.out 1.2 0.3 robot.csv")


class Writing(LogTest):
    def test_a_simulated_log_is_of_the_episode_that_is_scored(self):
        scored = self.run_json("eval", POLICY, *STAND_IN, "--episodes", 1, "--json")
        logged = self.run_json("eval", POLICY, *STAND_IN, "--log", "noisy.csv", "--json")
        self.assertEqual(logged, {**scored, "log_rows": 151})

        # The noise is a usual sensor's, and is on the readings alone.
        self.run_tool("eval", POLICY, *STAND_IN, "--log", "clean.csv", "--log-noise", 0)
        (heading, clean), (_, noisy) = self.rows("clean.csv"), self.rows("noisy.csv")
        self.assertEqual(heading, HEADING)
        for c, sd in enumerate([0, 0.002, 0.002, 0.05, 0.05, 0, 0]):
            found = statistics.pstdev(a[c] - b[c] for a, b in zip(clean, noisy))
            self.assertAlmostEqual(found, sd, delta=0.2 * sd)

        # The tutorial's robot shares no code with the simulator, and starts with no noise.
        self.run_the_tutorials_robot()
        heading, real = self.rows("robot.csv")
        self.assertEqual((heading, len(real)), (HEADING, 150))
        for c, tolerance in enumerate([1e-9, 0.01, 0.01, 0.1, 0.1, 0.5, 0.5]):
            gap = statistics.mean(abs(a[c] - b[c]) for a, b in zip(clean, real))
            self.assertLess(gap, tolerance, HEADING[c])

    def test_check_names_the_columns_that_are_logged(self):
        reacher = ROOT / "examples" / "robots" / "reacher"
        for task, policy in ((["--task", reacher / "task.yaml"], reacher / "policy.upn"),
                             (["--env", "minitaur"], TRAINED / "minitaur.upn")):
            self.run_tool("eval", policy, "--log", "trial.csv")
            heading, _ = self.rows("trial.csv")
            self.assertEqual(self.run_json("check", *task, "--json")["log_columns"], heading)
            self.assertEqual(len(set(heading)), len(heading))

    def test_a_real_log_is_never_replaced(self):
        self.write("real.csv", ",".join(HEADING) + "\n0,1,1,0,0,2,2\n")
        self.refused("eval", POLICY, "--log", "real.csv", status=2, saying="the log real.csv")
        self.refused("eval", TRAINED / "bowling.upn", "--log", "a.csv", status=2, saying="a game")
        self.refused("eval", POLICY, "--log-noise", 2, status=2, saying="is for --log")

    def test_firmware_writes_every_float_exactly(self):
        self.run_tool("export", POLICY, "-o", "policy.h")
        self.write("echo.c", ECHO)
        draw = random.Random(1)
        data = struct.pack("<6f", *[-1.23456789e-38] * 6)
        data += struct.pack("<6f", 0, 1, 10, 9.9999999e8, 3.4028234e38, 1e-45)
        data += struct.pack("<6f", float("nan"), float("inf"), -0.5, 0.1, 1e9, 99999.999)
        data += draw.randbytes(24 * 2000)
        text = self.shell("cc -O2 -fsanitize=address echo.c -lm && ./a.out", input=data).decode()

        heading, *rows, empty = csv.reader(text.splitlines())
        self.assertEqual((heading, empty), (HEADING, ["0.000000"] + [""] * 6))
        self.assertEqual([row[0] for row in rows[:2]],
                         ["18446744073709.551615", "1700000000.000001"])
        cells = [cell for row in rows for cell in row[1:]]
        self.assertEqual(len(cells), len(data) // 4)
        for cell, (value,) in zip(cells, struct.iter_unpack("<f", data)):
            if value - value == 0:
                self.assertEqual(struct.unpack("<f", struct.pack("<f", float(cell)))[0], value)
            else:
                self.assertEqual(cell, "")


class Fitting(LogTest):
    def test_the_firmwares_log_tells_the_arms_physics_however_it_is_saved(self):
        self.run_the_tutorials_robot()
        found = self.run_json("fit", POLICY, "robot.csv", "-o", "fitted.upn", "--json")
        self.assertAlmostEqual(found["params"]["mass:payload"]["mean"], 1.6, delta=0.05)
        self.assertIn("The fitted model explains", (self.folder / "fitted.html").read_text("utf-8"))

        # As a spreadsheet would save it, in degrees, with a clock in milliseconds.
        _, rows = self.rows("robot.csv")
        lines = [";".join(["ms", *HEADING[1:], "note"])]
        for time, *numbers in rows:
            cells = [1.7e12 + 1000 * time, *map(math.degrees, numbers[:4]), *numbers[4:]]
            lines.append(";".join(f"{cell:.6f}".replace(".", ",") for cell in cells) + ";ok")
        self.write("sheet.csv", "\ufeff" + "\r\n".join(lines))
        fit, clock = ["fit", POLICY, "sheet.csv"], ["--column", "time=ms*0.001"]
        self.refused(*fit, status=1, saying="no column named time. Not used are ms, note")
        self.refused(*fit, "--column", "time=ms", status=1, saying="time looks like milliseconds")
        self.refused(*fit, *clock, status=1, saying="shoulder looks like degrees")
        again = self.run_json(*fit, *clock, "hinges=*0.0174532925", "--json")
        for name, estimate in found["params"].items():
            self.assertAlmostEqual(again["params"][name]["mean"], estimate["mean"], delta=0.02)

        # The exported model has that payload.
        exported = self.run_json("export", "fitted.upn", "-o", "fitted.xml", "--json")
        self.assertIn("delay = 0.04", exported["lacks"])
        model = ElementTree.parse(self.folder / "fitted.xml")
        payload = model.find(".//*[@name='payload']/inertial")
        self.assertAlmostEqual(float(payload.get("mass")), found["params"]["mass:payload"]["mean"],
                               delta=0.01)
        self.refused("export", "fitted.upn", "-o", "arm.xml", status=2, saying="replace the model")
