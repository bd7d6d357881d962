"""Exported headers that work out clocks, the last action, history and expressions themselves."""

import json
import math
import shutil
import struct
import subprocess

from tools import BUILD, ToolTest, resealed

STRICT = ["-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Wvla", "-Wconversion",
          "-Wdouble-promotion", "-Werror"]

# Each line is a step's number, obs and theta. It prints the count of bad inputs and the controls.
# Step 0 starts afresh, and a jump in the number moves the clock.
ACT = r"""
#include "policy.h"
#include <stdio.h>
#include <string.h>

int main(void)
{
#if HAS_STATE
    policy_state state;
    memset(&state, 0xff, sizeof state);
#endif
    for (double step; scanf("%lf", &step) == 1; puts("")) {
        float obs[POLICY_OBSERVATIONS + 1] = {0}, control[POLICY_CONTROLS];
        double theta[POLICY_PARAMETERS + 1] = {0};
        for (int i = 0; i < POLICY_OBSERVATIONS; i++)
            if (scanf("%f", obs + i) != 1)
                return 1;
        for (int i = 0; i < POLICY_PARAMETERS; i++)
            if (scanf("%lf", theta + i) != 1)
                return 1;
#if HAS_STATE
        if (step == 0)
            policy_reset(&state);
        if (step > 1e6)
            state.steps = (uint64_t)step;
        printf("%d", policy_act(&state, obs, theta, control));
#else
        printf("%d", policy_act(obs, theta, control));
#endif
        for (int i = 0; i < POLICY_CONTROLS; i++)
            printf(" %.9g", (double)control[i]);
    }
    return 0;
}
"""

# A hull that drifts in space, with two servos. The first has its home near one of its limits.
PROBE = """<mujoco><compiler angle="radian" autolimits="true"/>
  <option gravity="0 0 -0.1" timestep="0.005"/><default><joint damping="0.3" armature="0.02"/>
    <geom contype="0" conaffinity="0"/></default><worldbody>
    <body name="hull"><freejoint name="root"/><geom size="0.1"/><site name="imu"/>
      <body pos="0 0 0.2"><joint name="pan" range="-1 1"/><geom size="0.05" pos="0.1 0 0"/>
        <body><joint name="nod" axis="0 1 0" range="-2 2"/><geom size="0.05" pos="0.2 0 0"/>
      </body></body></body></worldbody>
  <actuator><position name="a" joint="pan" kp="5" ctrlrange="-1 1"/>
    <position name="b" joint="nod" kp="5" ctrlrange="-2 2"/></actuator>
  <sensor><gyro name="gyro" site="imu"/></sensor>
  <keyframe><key name="home" qpos="0 0 0 1 0 0 0 0.9 0.2" ctrl="0.9 0.2"/></keyframe></mujoco>"""

BASE = ["--model", "m.xml", "--penalty", "gyro=1", "--episode-steps", 120, "--steps", 1,
        "--start", "root.speed=-1:1", "--start", "root.yaw=-3:3", "--layers", "16,16"]
GOAL = ["--command", "goal=0.2:0.8,-1:1@0.3"]
CLOCK = ["--let", "clock=[sin(2*pi*2.5*time), cos(2*pi*2.5*time)]"]
EVERYTHING = [*GOAL, *CLOCK, "--zero-share", "goal=0.3", "--action-scale", 0.5, "--history", 3,
              "--param", "mass:hull=3:5", "--observe",
              "hull.spin,hull.gravity,angles - home,speeds,last_action,clock * (norm(goal) > 0),"
              "goal,root.attitude"]

# Every operator, and each way that C could read one otherwise.
OPERATORS = ["pan - (nod - pan.speed)", "pan / (2 + nod * nod) / 3", "2 / (3 * (4 + pan))",
             "-(pan + nod)", "-(-nod)", "pan - -1.5", "(-2) ^ 2 * nod", "(2 + nod) ^ pan",
             "-nod ^ 2", "(pan < nod) / (1 + (nod <= 0.3)) + (nod > 0.2) - (nod >= pan)",
             "((nod > 0.2) == (pan > 0.9)) + 2 * ((gyro[0] > 0) != (gyro[1] > 0))",
             "clip(gyro, -0.3, 0.4)", "min(speeds) + max(gyro)", "min(nod, 1e300)",
             "sqrt(abs(nod)) * exp(-pan)", "norm(hull.vel) + sum(hull.pos * root.speed[0:3])",
             "sin(nod) * cos(pan) * 1e-7 * 1e7"]


class Firmware(ToolTest):
    tool = "upn"

    def call(self, *command, **options):
        done = subprocess.run(list(map(str, command)), cwd=self.folder, capture_output=True,
                              text=True, **options)
        self.assertEqual(done.returncode, 0, done.stderr)
        return done.stdout

    def train(self, *flags):
        """A new net hardly moves, so its last layer is made stronger."""
        self.write("m.xml", PROBE)
        self.run_tool("train", *BASE, *flags, "-o", "p.upn")
        data = bytearray((self.folder / "p.upn").read_bytes())
        obs, theta, actions = struct.unpack_from("<3i", data, 20)
        last, form = 128 + 4 * 16 * (obs + theta + 1 + 17), f"<{16 * actions}f"
        weights = struct.unpack_from(form, data, last)
        scale = 0.2 / max(map(abs, weights))
        struct.pack_into(form, data, last, *(scale * weight for weight in weights))
        self.write("p.upn", resealed(data))

    def export(self, compiler="cc"):
        self.exported = self.run_json("export", "p.upn", "-o", "policy.h", "--json")
        self.inputs = self.exported["inputs"]
        self.header = (self.folder / "policy.h").read_text()
        self.write("main.c", f"#define HAS_STATE {int(self.exported['state'])}\n{ACT}")
        self.call(compiler, "-std=c99", "-O2", "-ffast-math", *STRICT, "main.c", "-lm")

    def act(self, rows):
        text = "\n".join(" ".join(map(str, row)) for row in rows)
        return [list(map(float, line.split()))
                for line in self.call("./a.out", input=text).splitlines()]

    def episodes(self, count):
        """What ACT is given at each step, and the controls that the simulator applied."""
        lines = self.call(BUILD / "tests/support/episodes", "p.upn", count, *self.inputs)
        rows = [list(map(float, line.split())) for line in lines.splitlines()]
        return [row[:-2] for row in rows], [row[-2:] for row in rows]

    def agrees(self, *flags, state):
        self.train(*flags)
        self.export()
        self.assertEqual(self.exported["state"], state)
        rows, controls = self.episodes(3)
        answers = self.act(rows)
        self.assertEqual((len(rows), len(answers)), (360, 360))
        self.assertEqual({answer[0] for answer in answers}, {0})
        self.assertLess(max(abs(got - want) for answer, wanted in zip(answers, controls)
                            for got, want in zip(answer[1:], wanted)), 1e-5)
        self.assertGreater(len({round(second, 3) for _, second in controls}), 50)
        return controls

    def changed(self, rows, at, name, value):
        rows = [list(row) for row in rows]
        rows[at][1 + self.inputs.index(name)] = value
        return rows


class AgainstTheSimulator(Firmware):
    def test_everything_at_once(self):
        controls = self.agrees(*EVERYTHING, state=True)
        self.assertEqual(max(first for first, _ in controls), 1)
        self.assertEqual([(each["low"], each["high"]) for each in self.exported["outputs"]],
                         [(0.9 - 0.5, 1), (0.2 - 0.5, 0.2 + 0.5)])
        self.call("g++", "-std=c++11", "-O2", *STRICT, "-c", "main.c")

        # It calls nothing but libm.
        self.write("use.c", '#include "policy.h"\nint use(policy_state *s, float *x) '
                            "{ policy_reset(s); return policy_act(s, x, 0, x); }\n")
        self.call("cc", "-c", "-fno-stack-protector", "-fno-pic", "use.c")
        self.assertLessEqual(set(self.call("nm", "-u", "use.o").split()[1::2]),
                             {"tanhf", "expm1f", "sin", "cos", "sqrt", "pow"})

    def test_it_links_for_a_cortex_m4_with_no_system_calls(self):
        if not shutil.which("arm-none-eabi-gcc"):
            self.skipTest("needs arm-none-eabi-gcc")
        self.train(*EVERYTHING)
        self.run_tool("export", "p.upn", "-o", "policy.h")
        self.write("use.c", '#include "policy.h"\nint use(policy_state *s, float *x, double *t) '
                            "{ policy_reset(s); return policy_act(s, x, t, x); }\n")
        self.call("arm-none-eabi-gcc", "-std=c99", *STRICT, "-Os", "-mcpu=cortex-m4", "-mthumb",
                  "-mfloat-abi=hard", "use.c", "-nostartfiles", "-Wl,-e,use", "-lm")

    def test_every_operator(self):
        self.agrees("--observe", ",".join(OPERATORS), state=False)
        self.call("g++", "-std=c++11", *STRICT, "-c", "main.c")

    def test_a_command_is_an_input_like_any_other(self):
        self.agrees(*GOAL, "--command", "gain=1:2", "--observe", "gain * (goal - angles),gyro[1]",
                    state=False)
        self.assertEqual(self.inputs, ["pan", "nod", "gyro[1]", "goal[0]", "goal[1]", "gain"])

    def test_history_with_randomisation(self):
        self.agrees("--algo", "dr", "--param", "mass:hull=3:5", "--vary", "kp:*=3:7", "--history",
                    1, "--observe", "root,root.speed,angles", state=True)

    def test_a_clock_and_the_last_action_need_no_inputs(self):
        self.agrees(*CLOCK, "--period", 1 / 30, "--observe", "clock,time,last_action", state=True)
        self.assertEqual(self.inputs, [])

    def test_an_action_scale_alone_keeps_the_plain_call(self):
        self.agrees("--action-scale", 0.3, "--observe", "angles,gyro", state=False)
        self.assertNotIn("policy_observe", self.header)


class Safety(Firmware):
    def test_a_clock_is_right_after_a_year(self):
        self.train(*CLOCK, "--observe", "clock")
        self.export()
        year = 365 * 24 * 3600 * 50
        early = self.act([[step] for step in range(20)])
        for late in (year, 10 * year):  # the second is past 32 bits
            for got, want in zip(self.act([[0], *([late + i] for i in range(20))])[1:], early):
                self.assertAlmostEqual(got[1], want[1], delta=1e-5)
        self.assertGreater(max(row[1] for row in early) - min(row[1] for row in early), 0.05)

    def test_a_bad_input_is_counted_once_and_then_forgotten(self):
        self.train(*EVERYTHING)
        self.export()
        rows = [[*row[:-3], 0.5, 0.1, row[-1]] for row in self.episodes(1)[0][:80]]  # one goal
        clean = self.act(rows)
        for name in self.inputs:
            for value in (math.nan, -math.inf, 3e38, -1e6):
                for at in (0, 5):
                    answers = self.act(self.changed(rows, at, name, value))
                    case = (name, value, at)
                    self.assertEqual([row[0] for row in answers],
                                     [int(i == at) for i in range(80)], case)
                    self.assertTrue(all(0.4 <= a <= 1 and -0.3 <= b <= 0.7 for _, a, b in answers))
                    self.assertAlmostEqual(answers[-1][2], clean[-1][2], delta=1e-3, msg=case)

        # Either sign of a quaternion will do, and it may change at any step.
        flipped = [[-x if i % 3 and "attitude" in name else x
                    for name, x in zip(["step", *self.inputs, "theta"], row)]
                   for i, row in enumerate(rows)]
        self.assertNotEqual(flipped, rows)
        self.assertEqual(self.act(flipped), clean)

        # Theta is held to its range.
        top, grams = self.act([*rows[0][:-1], mass] for mass in (5, 4000))
        self.assertEqual((top[0], grams), (0, [1, *top[1:]]))

    def test_an_expression_cannot_hide_or_make_a_bad_number(self):
        self.train("--observe", "pan > 0.9,sin(nod),sqrt(gyro[0] + 50),1 / (gyro[1] + 50)",
                   "--history", 1)
        for compiler in filter(shutil.which, ("cc", "clang")):
            self.export(compiler)
            answers = self.act([[0, 0.9, 0.2, 0, 0], [1, "nan", 0.2, 0, 0], [2, 0.9, 1e20, 0, 0],
                                [3, 0.9, 0.2, -51, 0], [4, 0.9, 0.2, 0, -50], [5, 0.9, 0.2, 0, 0]])
            self.assertEqual([row[0] for row in answers], [0, 1, 1, 1, 1, 0], compiler)
            self.assertTrue(all(abs(a) <= 1 and abs(b) <= 2 for _, a, b in answers))

    def test_a_command_is_held_to_its_range_and_counted(self):
        for share, zeros, unknown in ((0, [0.2, 0], [0.5, 1]), (0.2, [0, 0], [0, 0])):
            self.train(*GOAL, "--zero-share", f"goal={share}", "--observe", "goal")
            self.export()
            ends, past, half, low, zero, for_zero, nan, for_nan = self.act(
                [0, *goal] for goal in ([0.8, -1], [0.9, -1e9], [0, 0.5], [0.2, 0.5], [0, 0], zeros,
                                        ["nan", 1], unknown))
            self.assertEqual([ends[0], low[0], for_zero[0], for_nan[0]], [0, 0, 0, 0])
            self.assertEqual([past, half, nan], [[2, *ends[1:]], [1, *low[1:]], [1, *for_nan[1:]]])
            self.assertEqual(zero, [int(not share), *for_zero[1:]])
            self.assertNotEqual(self.act([[0, 0.2, 0]]), self.act([[0, 0.3, 0]]))
            self.assertEqual(zero[1:] == self.act([[0, 0.2, 0]])[0][1:], not share)


class Text(Firmware):
    def test_the_comment_says_what_to_give_even_with_the_model_gone(self):
        self.train(*GOAL, "--history", 2, "--observe", "hull.vel[0] - goal[0],pan.speed,goal")
        (self.folder / "m.xml").unlink()
        self.export()
        self.assertEqual(self.exported["unmeasurable"], ["hull.vel[0]"])
        usual, others = self.header.split("*/")[0].split("No sensor on a robot gives these")
        for part in ("policy_reset(policy_state *state)", "policy_act(policy_state *state, ",
                     '1  "pan.speed": the joint\'s speed, in rad/s',
                     '2  "goal[0]": a command, trained from 0.2 to 0.8'):
            self.assertIn(part, usual)
        self.assertIn('0  "hull.vel[0]"', others)
        self.assertNotIn("pan.speed", others)
        self.assertIn("#define POLICY_AT_PAN_SPEED 1\n", self.header)

    def test_names_stay_text(self):
        names = {"pan": "*/ int oops; /*", "nod": "a??/&#10;#error $ é\\", "gyro": "INT-OOPS"}
        model = PROBE
        for old, new in names.items():
            model = model.replace(f'"{old}"', f'"{new}"')
        self.write("m.xml", model)
        self.run_tool("train", "--model", "m.xml", "--penalty", "speeds=1", "--steps", 1,
                      "--observe", "angles,'*/ int oops; /*' * 2,'INT-OOPS'[0]/'INT-OOPS'[1] > 0",
                      "--history", 1, "-o", "p.upn")
        self.export()
        self.assertNotIn("oops", self.call("cc", "-E", "-P", "-std=c99", "main.c"))
        self.assertIn("int oops;", self.header)

    def test_a_damaged_program_is_refused(self):
        self.train(*EVERYTHING)
        data = (self.folder / "p.upn").read_bytes()
        start = data.index(b'{"env"')
        record, length = json.JSONDecoder().raw_decode(data[start:].decode("latin-1"))
        good = record["model"]["interface"]["program"]
        count, inputs = len(good["operations"]), len(good["inputs"])

        def save(program):
            record["model"]["interface"]["program"] = program
            if program is None:
                del record["model"]["interface"]["program"]
            text = json.dumps(record, separators=(",", ":")).encode().ljust(length)
            self.write("p.upn", resealed(data[:start] + text + data[start + length:]))

        save(good)
        self.run_tool("export", "p.upn", "-o", "policy.h")
        changes = [{key: 7.5} for key in good if key != "seconds"]
        changes += [{"operations": [*good["operations"][:-1], last]} for last in (
            ["add", 0, count - 1], ["add", 0], ["sin", -1], ["previous", 0], ["last_action", 2],
            ["input", inputs], ["constant", "exit(1)"], [], "time")]
        changes += [{"frame": [*good["frame"][1:], count]}, {"frame": good["frame"][1:]},
                    {"history": 2}, {"seconds": 0}, {"controls": [[0, 1, 2, 3]] * 2},
                    {"commands": [{"name": "goal", "zero": True, "ranges": [[1, 0]]}]},
                    {"quaternions": [{"index": inputs - 4, "reference": [1, 0, 0, 0]}]}]
        for change in changes:
            save({**good, **change})
            self.refused("export", "p.upn", "-o", "policy.h", status=1, saying="is damaged")
        save(None)
        self.refused("export", "p.upn", "-o", "policy.h", status=1, saying="is missing")
