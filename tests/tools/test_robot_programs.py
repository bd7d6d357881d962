"""Each shipped robot's policy is exported, and drives that robot's own robot.c."""

import re
import shutil
import subprocess

from tools import ROOT, ToolTest, environment

ROBOTS = ROOT / "examples" / "robots"
WARNINGS = "-std=c99 -Wall -Wextra -Wpedantic -Wshadow -Werror"


class Programs(ToolTest):
    tool = "upn"

    def shell(self, line):
        return subprocess.run(line, shell=True, cwd=self.place, env=environment(), text=True,
                              capture_output=True)

    def figures(self, line):
        done = self.shell(line)
        self.assertEqual(done.returncode, 0, done.stderr)
        return [float(number) for number in re.findall(r"\d+\.\d+", done.stdout)]

    def follow_the_top(self, robot):
        """Runs the two lines at the top of its source, and returns the figures that it prints."""
        self.place = self.folder / robot
        shutil.copytree(ROBOTS / robot, self.place)
        shutil.copy(ROBOTS / "hardware.h", self.folder)
        source = (self.place / "robot.c").read_text()
        export, build = re.findall(r"^ +((?:upn|cc) .*)", source, re.M)
        self.figures(export)
        return self.figures(build.replace("-O2", f"-O2 {WARNINGS}"))

    def stops(self, line, saying):
        done = self.shell(line)
        self.assertEqual((done.returncode, done.stdout), (1, ""))
        self.assertIn(saying, done.stderr)

    def test_the_quadruped_follows_its_joystick(self):
        shown = self.follow_the_top("quadruped")
        for speed, turn in (shown, self.figures("./robot -0.5 0.3 -0.6")):
            self.assertLess(speed, 0.2)
            self.assertLess(turn, 0.15)
        self.assertLess(max(self.figures("./robot 0 0 0")), 0.05)
        self.stops("./robot 8 0 0", "outside what the policy knows")
        self.stops("./robot 1 0 left", "usage")

    def test_the_arm_reaches_its_goal(self):
        shown = self.follow_the_top("reacher")
        for millimetres, step in (shown, self.figures("./robot 0.25 -0.1 0.1")):
            self.assertLess(millimetres, 10)
            self.assertLess(step, 0.15)
        self.stops("./robot 200 100 150", "outside what the policy knows")

    def test_the_quadrotor_follows_its_point(self):
        chasing, = self.follow_the_top("quadrotor")
        hovering, = self.figures("./robot 0.3 -0.3 1.2 0 0 0")
        self.assertLess(hovering, 5)

        # on the same path, with the same mass and lag, it keeps as near as in the simulator
        simulated = self.run_json(
            "eval", self.place / "policy.upn", "--command", "centre=0,0,1.5", "swing=0.4,0.4,0.1",
            "--truth", "0.667,0.6", "--vary", "gain:*=times 1:1", "--start", "root.tilt=0.785",
            "root.yaw=0", "root.speed=0", "--episode-steps", 500, "--episodes", 5,
            "--measure", "100 * distance * (time > 2) * 10 / 8", "--json")
        centimetres, = simulated["measures"].values()
        self.assertAlmostEqual(chasing, centimetres, delta=0.15 * centimetres)
        self.assertLess(chasing, 8)
