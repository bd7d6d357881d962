"""Follows docs/real-system.md: saves its scripts, and runs its commands."""

import os
import re
import runpy
import subprocess

from gpbo_case import GpboTest
from tools import BUILD, ROOT


def outline(output):
    """The words of an output. Its digits, and so its worlds, may differ between machines."""
    return re.findall(r"[A-Za-z_]{2,}", re.sub(r"world_\d+", "", output))


class RealSystem(GpboTest):
    def test_the_walk(self):
        page = (ROOT / "docs" / "real-system.md").read_text("utf-8")
        for name, script in re.findall(r"^```python (\S+)\n(.*?)^```", page, re.M | re.S):
            self.write(name, script)

        sessions = "".join(re.findall(r"^```console\n(.*?)^```", page, re.M | re.S))
        environment = {**os.environ, "PATH": f"{BUILD}{os.pathsep}{os.environ['PATH']}"}
        for step in re.split(r"^\$ ", sessions, flags=re.M)[1:]:
            command, shown = step.split("\n", 1)
            output = subprocess.check_output(command, shell=True, cwd=self.folder, env=environment,
                                             text=True)
            self.assertEqual(outline(output), outline(shown), command)

        # Its five trials end close to the best that the machine can do on the table's grid.
        cost = runpy.run_path(str(self.folder / "servo.py"))["cost"]
        machine = {"mass": 2.8, "friction": 1, "delay": 3, "motor_lag": 0.04}
        least = min(cost(kp, kd, **machine) for kp in range(5, 61, 5) for kd in range(1, 20, 2))
        self.study = "servo.study"
        self.assertLess(cost(**self.best()["params"], **machine), 1.03 * least)
