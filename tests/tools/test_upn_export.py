"""`upn export`: the header is compiled, and compared with upn.h running the same policy."""

import math
import random
import shutil
import struct
import subprocess

from tools import ARM, FIXTURES, ROOT, TRAINED, ToolTest

STRICT = ["-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Wvla", "-Wconversion", "-Werror", "-I."]

# Prints the largest gap in 20,000 inputs, some of them far outside what training met.
COMPARE = r"""
#include "policy.h"
#include "upn.h"
#include <stdio.h>
#include <stdlib.h>

/* upn.h knows nothing of quaternions, so it gets the sign that the simulator would give. */
static void face_the_reference(float *obs, int q)
{
#if POLICY_QUATERNIONS
    double dot = 0;
    obs += policy_quaternion_at[q];
    for (int i = 0; i < 4; i++)
        dot += isnan(obs[i]) ? 0 : obs[i] * policy_quaternion_reference[4 * q + i];
    for (int i = 0; i < 4; i++)
        obs[i] *= dot < 0 ? -1 : 1;
#endif
}

int main(int argc, char **argv)
{
    upn_policy *policy;
    if (upn_policy_load(argv[1], &policy, NULL) != UPN_OK || argc != 2 + 2 * POLICY_PARAMETERS)
        return 1;
    upn_rng rng = {1};
    double worst = 0, unsaturated = 0, unit[8], theta[8];
    float obs[POLICY_OBSERVATIONS], want[POLICY_CONTROLS], got[POLICY_CONTROLS];
    for (int k = 0; k < 20000; k++) {
        for (int i = 0; i < POLICY_OBSERVATIONS; i++)
            obs[i] = (float)((2 * upn_rng_uniform(&rng) - 1) * (k % 10 ? 1 : 1e6));
        for (int i = 0; i < POLICY_PARAMETERS; i++) {
            double low = atof(argv[2 + 2 * i]), high = atof(argv[3 + 2 * i]);
            unit[i] = upn_rng_uniform(&rng) * (k % 7 ? 1 : -3) + (k % 7 ? 0 : 2);
            theta[i] = low + unit[i] * (high - low);
        }
        obs[0] = k % 100 == 1 ? NAN : obs[0];
        for (int q = 0; q < POLICY_QUATERNIONS; q++)
            face_the_reference(obs, q);
        if (policy_act_unit(obs, theta, got) != upn_act(policy, obs, unit, want))
            return 2;
        for (int i = 0; i < POLICY_CONTROLS; i++) {
            worst = fmax(worst, isnan(got[i]) ? 1 : fabs(got[i] - want[i]));
            unsaturated += fabs(want[i]) < 1;
        }
    }
    printf("%g %g\n", worst, unsaturated);
    upn_policy_destroy(policy);
    return 0;
}
"""

# Prints the count of bad inputs and the controls, for the observations and theta on each line.
ACT = r"""
#include "policy.h"
#include <stdio.h>

int main(void)
{
    for (;;) {
        float obs[POLICY_OBSERVATIONS], control[POLICY_CONTROLS];
        double theta[POLICY_PARAMETERS + 1];
        for (int i = 0; i < POLICY_OBSERVATIONS; i++)
            if (scanf("%f", obs + i) != 1)
                return 0;
        for (int i = 0; i < POLICY_PARAMETERS; i++)
            if (scanf("%lf", theta + i) != 1)
                return 1;
        printf("%d", policy_act(obs, theta, control));
        for (int i = 0; i < POLICY_CONTROLS; i++)
            printf(" %.9g", (double)control[i]);
        puts("");
    }
}
"""

# Each kind of quaternion, after a sensor of three numbers. The free body starts upside down.
TUMBLER = """<mujoco><option gravity="0 0 0"/><worldbody>
    <body name="hull" quat="0 1 0 0"><freejoint name="root"/><geom size="0.2"/><site name="imu"/>
      <body pos="0 0 0.5"><joint name="neck" type="ball"/><geom size="0.1"/></body></body>
  </worldbody>
  <actuator><motor joint="neck" gear="1 0 0" ctrllimited="true" ctrlrange="-0.01 0.01"/></actuator>
  <sensor><gyro name="gyro" site="imu"/><framequat name="frame" objtype="site" objname="imu"/>
    <ballquat name="bent" joint="neck"/></sensor></mujoco>"""


def raw_action(path, obs):
    """The net of a policy with no theta, read straight from its file."""
    data = path.read_bytes()
    inputs, _, actions, layers, *hidden = struct.unpack_from("<12i", data, 20)
    widths = [inputs, *hidden[:layers], actions]
    count = sum(out * (into + 1) for into, out in zip(widths, widths[1:]))
    floats = struct.unpack_from(f"<{count + 2 * inputs}f", data, 128)
    x = [max(-5, min((value - mean) * scale, 5))
         for value, mean, scale in zip(obs, floats[count:], floats[count + inputs:])]
    for layer, (into, out) in enumerate(zip(widths, widths[1:])):
        x = list(map(math.tanh, x)) if layer else x
        x = [sum(w * v for w, v in zip(floats[j * into:], x)) + floats[out * into + j]
             for j in range(out)]
        floats = floats[out * (into + 1):]
    return [max(-1, min(value, 1)) for value in x]


class Export(ToolTest):
    tool = "upn"

    def compile(self, source, *flags, compiler="cc"):
        self.write("main.c", source)
        done = subprocess.run([compiler, "main.c", *flags], cwd=self.folder, capture_output=True)
        self.assertEqual(done.returncode, 0, done.stderr.decode())

    def output(self, *command):
        return subprocess.check_output(list(map(str, command)), cwd=self.folder, text=True)

    def export(self, policy):
        """Builds ACT, and returns the inputs' names."""
        inputs = self.run_json("export", policy, "-o", "policy.h", "--json")["inputs"]
        self.compile(ACT, "-Ofast", *STRICT, "-lm")
        return inputs

    def act(self, *rows):
        text = "\n".join(" ".join(map(str, row)) for row in rows)
        lines = subprocess.check_output(["./a.out"], cwd=self.folder, text=True, input=text)
        return [list(map(float, line.split())) for line in lines.splitlines()]

    def test_theta_is_held_to_its_range_and_counted(self):
        self.export(FIXTURES / "arm-v1.upn")
        obs = [0.5, 1.0, 0, 0]
        top, grams, low, below, middle, nan, rounded, degrees = self.act(
            [*obs, 2, 0.5], [*obs, 1600, 0.5], [*obs, 0, 0.1], [*obs, -1, 0], [*obs, 1, 0.5],
            [*obs, "nan", 0.5], [*obs, 2.0000002, 0.5], [28.6, 57.3, 0, 0, 1, 0.5])
        self.assertEqual([top[0], low[0], middle[0]], [0, 0, 0])
        self.assertEqual([grams, below, nan], [[1, *top[1:]], [2, *low[1:]], [1, *middle[1:]]])
        self.assertEqual(rounded, top)
        self.assertNotEqual(top[1:], middle[1:])
        self.assertGreater(degrees[0], 0)

    def check_either_sign(self, width, firsts):
        rng = random.Random(1)
        header = (self.folder / "policy.h").read_text()
        self.assertEqual(header.count("in the order w, x, y, z"), len(firsts))
        for first in firsts:
            self.assertIn(f"Inputs {first} to {first + 3} are a unit quaternion", header)
            rows = [[rng.gauss(0, 0.5) for _ in range(width)] for _ in range(50)]
            for axis in range(4):  # some of these are exactly as near to either sign
                rows[axis][first:first + 4] = [float(i == axis) for i in range(4)]
            flipped = [[-x if first <= i < first + 4 else x for i, x in enumerate(row)]
                       for row in rows]
            self.assertEqual(self.act(*rows), self.act(*flipped))
            self.assertGreater(len({tuple(answer) for answer in self.act(*rows)}), 10)

    def test_each_kind_of_quaternion_may_have_either_sign(self):
        self.write("m.xml", TUMBLER)
        self.run_tool("train", "--model", "m.xml", "--penalty", "gyro=1", "--steps", 1, "--observe",
                      "gyro,frame,bent,root,root.speed,neck,root.attitude,neck.attitude", "-o", "p")
        inputs = self.export("p")
        names = ["frame[0]", "bent[0]", "root[3]", "neck[0]", "root.attitude[0]",
                 "neck.attitude[0]"]
        self.check_either_sign(len(inputs), [inputs.index(name) for name in names])

        # The net gets the sign that it was trained on, even where w is a little under 0.
        self.run_tool("train", "--model", "m.xml", "--penalty", "gyro=1", "--steps", 1, "--observe",
                      "frame,root.attitude[2]", "--activation", "tanh", "-o", "p")
        self.export("p")
        obs = [-0.001, 1, 0, 0, 0]
        self.assertAlmostEqual(100 * self.act(obs)[0][1], raw_action(self.folder / "p", obs)[0],
                               delta=1e-5)
        self.assertIn("Input 4 is only part of a", (self.folder / "policy.h").read_text())

        # So is a part of a sensor's or a joint's.
        self.run_tool("train", "--model", "m.xml", "--penalty", "gyro=1", "--steps", 1, "--observe",
                      "frame[0] * neck[1],root[2],gyro", "-o", "p")
        self.run_tool("export", "p", "-o", "policy.h")
        self.assertEqual((self.folder / "policy.h").read_text().count("is only part of a"), 2)

    def test_a_policy_of_raw_signs_gets_the_sign_that_it_knows(self):
        # Its joint's quaternion stayed near (-0.8, 0.6, 0, 0), where w > 0 would be the wrong rule.
        policy = FIXTURES / "quaternion-v1.upn"
        self.check_either_sign(len(self.export(policy)), [0])
        obs = [-0.8, 0.6, 0.01, 0, 0.1, 0, 0]
        for got, want in zip(self.act(obs)[0][1:], raw_action(policy, obs)):
            self.assertAlmostEqual(got, 4 * want, delta=1e-4)

    def test_actions_match_the_trainers(self):
        self.compile('#define UPN_IMPLEMENTATION\n#include "upn.h"\n', f"-I{ROOT}", "-c", "-o",
                     "upn.o")
        self.run_tool("train", "--env", "hopper", "--algo", "dr", "--steps", 1, "-o", "dr.upn")
        for policy, ends in ((FIXTURES / "arm-v1.upn", [0, 2, 0.1, 1]), ("dr.upn", []),
                             (TRAINED / "minitaur.upn", None), (TRAINED / "walker5.upn", None)):
            params = self.run_json("export", policy, "-o", "policy.h", "--json")["params"]
            stated = [end for param in params for end in (param["low"], param["high"])]
            self.compile(COMPARE, "-O1", f"-I{ROOT}", "upn.o", "-lm", "-pthread")
            output = self.output("./a.out", policy, *(ends or stated))
            worst, unsaturated = map(float, output.split())
            self.assertLess(worst, 1e-5, policy)
            self.assertGreater(unsaturated, 2000)

    def test_it_needs_only_libm_and_keeps_to_the_actuators_ranges(self):
        self.run_tool("export", FIXTURES / "arm-v1.upn", "-o", "policy.h")
        self.run_tool("export", FIXTURES / "hopper2-v1.upn", "--prefix", "leg", "-o", "leg.h")
        source = """#include "policy.h"\n#include "leg.h"\n#include "policy.h"
            int main(void) {
                const double theta[POLICY_PARAMETERS] = {1, 0.5};
                float most = 0, unit[2], torque[POLICY_CONTROLS];
                for (int k = 0; k < 81; k++) {
                    float obs[POLICY_OBSERVATIONS] = {0};
                    for (int i = 0, rest = k; i < 4; i++, rest /= 3)
                        obs[i] = 1e30f * (float)(rest % 3 - 1);
                    policy_act_unit(obs, theta, unit);
                    policy_act(obs, theta, torque);
                    if (torque[0] != 25 * unit[0] || torque[1] != 12 * unit[1])
                        return 1;
                    most = fabsf(torque[0]) > most ? fabsf(torque[0]) : most;
                }
                return most != 25 || LEG_CONTROLS != 3 || POLICY_PERIOD != 0.02;
            }\n"""
        for compiler, standard in (("g++", "-std=c++17"), ("cc", "-std=c99")):
            self.compile(source, standard, *STRICT, "-lm", compiler=compiler)
            self.output("./a.out")
        self.compile(source, "-c", "-fno-stack-protector", "-fno-pic")
        self.assertEqual(self.output("nm", "-u", "main.o").split()[1::2], ["tanhf"])

        comment = (self.folder / "policy.h").read_text().split("*/")[0]
        places = [comment.index(part) for part in (
            '0  "shoulder"', '3  "elbow.speed"', '0  "mass:payload", trained from 0 to 2',
            '1  "elbow_motor", from -12 to 12')]
        self.assertEqual(places, sorted(places))

    def test_names_from_the_model_stay_text(self):
        shutil.copy(ARM, self.folder / "a*.xml")
        names = {"elbow_motor": "*/ int oops; /*", "shoulder_motor": "a??/&#10;#error é\\",
                 "tip_error": "%s $ @ &quot;*\\&#10;/"}
        text = ARM.read_text()
        for old, new in names.items():
            text = text.replace(old, new)
        self.write("a*.xml", text)
        self.run_tool("train", "--model", "a*.xml", "--reward", "elbow=1", "--steps", 1,
                      "-o", "a.upn")
        self.run_tool("export", "a.upn", "-o", "policy.h")
        self.compile('#include "policy.h"\n', "-std=c99", *STRICT, "-c")
        self.assertNotIn("oops", self.output("cc", "-E", "-P", "-std=c99", "main.c"))
        self.assertIn("int oops;", (self.folder / "policy.h").read_text())

    def test_refusals(self):
        shutil.copy(FIXTURES / "hopper2-v1.upn", self.folder / "a.upn")
        self.refused("export", "a.upn", "-o", "./a.upn", status=2, saying="would replace")
        shutil.copy(FIXTURES / "gpbo_v1.study", self.folder / "real.study")
        self.write("mine.h", "int mine;\n")
        for name in ("real.study", "mine.h"):
            self.refused("export", "a.upn", "-o", name, status=2, saying="would replace")
        for name in ("policy.tflite", "policy.pt", "a.b/policy.json", "model.xml"):
            (self.folder / "a.b").mkdir(exist_ok=True)
            self.refused("export", "a.upn", "-o", name, status=2, saying=".h for a C header")
        for name in ("policy.hpp", "policy.hpp", "a.b/policy"):
            self.run_tool("export", "a.upn", "-o", name)
        self.refused("export", "a.upn", "--prefix", "a-b", "-o", "p.h", status=2,
                     saying="a name in C")
        self.refused("export", TRAINED / "bowling.upn", "-o", "p.h", status=1,
                     saying="is a ranker")
