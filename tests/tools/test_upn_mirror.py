"""`--mirror`: the symmetry that is worked out from a model, and what is refused."""

import random
import struct

from tools import ROOT, ToolTest

QUADRUPED = ROOT / "examples" / "robots" / "quadruped" / "task.yaml"
MODEL = """<mujoco><option timestep="0.01" gravity="0 0 0"/><worldbody><body name="trunk">
  <joint name="side" type="slide" axis="0 1 0" damping="1"/>
  <joint name="turn" axis="0 0 1" damping="1"/>
  <geom size="0.1" pos="0 0.002 0" contype="0"/>
  <body name="left" pos="0.05 0.2 0"><joint name="left" axis="0 0 1" damping="0.1"/>
    <geom size="0.05" pos="0.2 0 0" contype="0"/></body>
  <body name="right" pos="0.05 -0.2 0"><joint name="right" axis="0 0 -1" damping="0.1"/>
    <geom size="0.05" pos="0.2 0 0" contype="0"/></body></body></worldbody>
  <actuator><motor joint="left" ctrlrange="-1 1" ctrllimited="true"/>
    <motor joint="side" gear="9" ctrlrange="-1 1" ctrllimited="true"/>
    <motor joint="right" gear="-1" ctrlrange="-1 1" ctrllimited="true"/></actuator></mujoco>"""
TASK = """model: m.xml
episode-steps: 20
command: {goal: "-1:1, 0:1"}
let: {beat: 0.1 * sin(30 * time)}
observe: [left, right, side, turn.speed, goal, beat]
penalty:
  side - goal[0]: 1
  left - goal[1] - beat: 1
  right - goal[1] + beat: 1
mirror: {goal: [-1, 1], beat: -1}
"""


def net_of(path):
    """The last layer's output for an observation, where the hidden layers are of ReLU."""
    data = path.read_bytes()
    inputs, _, actions, layers, *hidden = struct.unpack_from("<12i", data, 20)
    widths = [inputs, *hidden[:layers], actions]
    count = sum(out * (into + 1) for into, out in zip(widths, widths[1:]))
    floats = struct.unpack_from(f"<{count + 2 * inputs}f", data, 128)

    def run(obs):
        x = [(value - mean) * scale
             for value, mean, scale in zip(obs, floats[count:], floats[count + inputs:])]
        rest = floats
        for layer, (into, out) in enumerate(zip(widths, widths[1:])):
            x = [max(value, 0) for value in x] if layer else x
            x = [sum(w * v for w, v in zip(rest[j * into:], x)) + rest[out * into + j]
                 for j in range(out)]
            rest = rest[out * (into + 1):]
        return x
    return run


def mirrored_frame(frame):
    left, right, side, spin, across, reach, beat = frame
    return [right, left, -side, -spin, -across, reach, -beat]


def mirrored_action(action):
    """The right joint's axis is reversed, which the mirror undoes; its motor's gear is too."""
    return [-action[2], -action[1], -action[0]]


class Mirror(ToolTest):
    tool = "upn"

    def setUp(self):
        super().setUp()
        self.write("m.xml", MODEL)
        self.write("t.yaml", TASK)

    def train(self, *more, output="p.upn"):
        return self.run_tool("train", "--steps", 2048, "--batch", 512, "-o", output, *more)

    def lopsidedness(self, name):
        """How far the policy is from symmetric, as a share of its actions' size."""
        net, draws = net_of(self.folder / name), random.Random(1)
        now, before, taken = ([draws.uniform(-0.3, 0.3) for _ in range(n)] for n in (7, 7, 3))
        action = net(now + before + taken)
        image = net(mirrored_frame(now) + mirrored_frame(before) + mirrored_action(taken))
        gap = max(abs(a - b) for a, b in zip(mirrored_action(action), image))
        return gap / max(map(abs, action))

    def test_the_policy_is_symmetric_with_its_history_and_stays_so_when_trained_on(self):
        flags = ["--task", "t.yaml", "--history", 1, "--layers", 8, "--activation", "relu"]
        self.train(*flags)
        self.assertLess(self.lopsidedness("p.upn"), 1e-4)
        self.train("--from", "p.upn", output="on.upn")
        self.assertLess(self.lopsidedness("on.upn"), 1e-4)

        self.train(*flags, "--mirror", "no", output="plain.upn")
        self.assertGreater(self.lopsidedness("plain.upn"), 0.05)
        said = self.train(*flags, "--from", "plain.upn", output="on.upn").stderr
        self.assertIn("trains on with none", said)

    def refuse(self, *more, saying, status=1):
        self.refused("train", "--task", "t.yaml", *more, "--steps", 1, "-o", "p.upn",
                     status=status, saying=saying)

    def test_a_task_that_is_not_symmetric_is_refused_with_the_cause(self):
        self.refuse("--mirror", "beat=-1", saying="the reward side - goal[0]")
        self.refuse("--mirror", "goal=-1,1", saying="the reward left - goal[1] - beat")
        self.refuse("--mirror", "goal=-1", saying="goal[1] is reversed, but runs from 0 to 1")
        self.refuse("--observe", "left,side,goal", saying="no input is the mirror image of left")
        self.refuse("--alive", "side.speed=-9:0.05",
                    saying="side.speed ends episodes whose mirror images go on")

    def test_so_is_a_robot(self):
        for old, new, cause in (("0.05 -0.2 0", "0.15 -0.2 0", "is the mirror image of left"),
                                ('gear="-1"', 'gear="-3"', "the mirror image of what left does")):
            self.write("m.xml", MODEL.replace(old, new))
            self.refuse(saying=cause)
        self.refuse(saying="t.yaml:")

        # Walker's parameters make its right leg the heavier.
        self.refused("train", "--env", "walker", "--mirror", "yes", "-o", "p.upn", status=1,
                     saying="the mirror image of what right_")

    def test_signs_that_make_no_sense_are_refused(self):
        self.refuse("--mirror", "gaol=-1", saying="no command or let is named 'gaol'")
        self.refuse("--mirror", "goal=-1,1,1", saying="goal has 2 numbers, but is given 3 signs")
        self.refuse("--mirror", "beat=-1,1", saying="one for each of its numbers")
        for text in ("goal=2", "goal=", "-1", "goal", "goal=1,", "goal=1x"):
            self.refuse(f"--mirror={text}", status=2, saying="names with signs of 1 or -1")

    def test_robots_that_are_nearly_symmetric_pass(self):
        self.run_tool("train", "--task", QUADRUPED, "--mirror", "stick=1,-1,-1,clock=-1",
                      "--steps", 1, "--batch", 64, "-o", "q.upn")
        self.run_tool("train", "--task", QUADRUPED.parents[1] / "quadrotor" / "task.yaml",
                      "--mirror", "centre=1,-1,1,swing=1,-1,1", "--steps", 1, "--batch", 64,
                      "-o", "r.upn")
