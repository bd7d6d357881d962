"""Follows docs/tutorial.md. A slow build trains briefly, and then compares only the words."""

import math
import os
import re
import shutil
import subprocess

from pages import assert_agrees, follow
from tools import ARM, FIXTURES, ROOT, ToolTest, environment

TIMES = r"^Speed .*|^Its returns disagreed .*|(in|about) \d+ (s|min)\b"
PATH_OF_A_SEARCH = (r"^ +\d+ .*|^(Best:|Recommended|One more|Most like|No simulated| +world_).*"
                    r"|(?<=\d, )give or take .*|in trial \d+|drops \d+|\(sd of .*")
DETAIL_OF_A_FIT = r"\+- \S+|misfit is .*|^The setting to use.*|^  trial.csv .*"
EFFECTS = r"(?<=lacked:\n)(  .*\n)+"  # another policy's log may tell a lag from a delay less well


class Tutorial(ToolTest):
    tool = "upn"

    def test_its_commands_print_what_it_shows(self):
        page = (ROOT / "docs" / "tutorial.md").read_text("utf-8")
        shortened = [("python3 compare.py", "python3 compare.py --quick")]
        if os.environ.get("SLOW_BUILD"):
            shortened += [("2e6", "1e5"), ("--points 100 --worlds 40", "--points 20 --worlds 8")]
        for full, quick in shortened:
            self.assertIn(full, page)
            page = page.replace(full, quick)
        shutil.copytree(ARM.parent, self.folder, dirs_exist_ok=True)

        for command, printed, shown in follow(page, self.folder):
            # Another processor trains another policy, of about the same worth.
            tolerance = 0.4 if re.match("upn (train|prior|search)|gpbo show", command) else 0.02
            if command.startswith("upn fit") and len(shortened) > 1:
                continue  # a policy that hardly moves the arm leaves a log that tells other things
            if command.startswith("upn fit"):
                self.assertIn("frictionloss", printed)
                printed, shown = (re.sub(EFFECTS, "", text) for text in (printed, shown))
            if command.startswith(("upn fit", "./robot")):
                tolerance = 0.6 if "robot 1 0.55" in command else 0.1
            if "--quick" in command or len(shortened) > 1:
                tolerance = math.inf
            assert_agrees(printed, shown, tolerance,
                          ignored=f"{TIMES}|{PATH_OF_A_SEARCH}|{DETAIL_OF_A_FIT}")

    def test_the_stand_in_agrees_with_the_simulator(self):
        """It shares no code with envs.h, so this checks the delay, the friction and the export."""
        policy = FIXTURES / "arm-v1.upn"
        shutil.copy(ARM.with_name("robot.c"), self.folder)
        shutil.copy(FIXTURES / "arm-v1.xml", self.folder / "arm.xml")
        self.run_tool("export", policy, "-o", "policy.h")
        score = subprocess.check_output("cc robot.c -lmujoco -lm && ./a.out 1.2 0.3", shell=True,
                                        cwd=self.folder, env=environment())
        simulated = self.run_json(
            "eval", policy, "--at", "mass:payload=1.2", "damping:elbow=0.3", "--json",
            "--real", "delay=0.05,frictionloss=0.4,mass:payload=1.6,damping:elbow=0.5")
        self.assertAlmostEqual(float(score) / simulated["return"], 1, delta=0.02)
