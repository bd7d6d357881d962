"""Nets from other tools, against what PyTorch made of them; and policies trained from C."""

import json
import math
import os
import shutil
import unittest

import test_upn_firmware as firmware
from tools import BUILD, FIXTURES, ROOT, environment

NETS = FIXTURES / "onnx"
ANSWERS = json.loads((NETS / "answers.json").read_text())
HAS_ONNX = "absent" not in (BUILD / "onnx-objects").read_text()
needs_onnx = unittest.skipUnless(HAS_ONNX or os.environ.get("CI"), "upn was built without ONNX")

# The probe's servos have their homes at 0.9 and 0.2, and reach 1 and 2 either way.
MODEL = ["--model", "m.xml", "--penalty", "gyro=1", "--episode-steps", 30]
TASK = [*MODEL, "--observe", "angles,gyro"]
UNIT = ["--control", "b=-1:1"]


def clip(x, limit):
    return max(-limit, min(limit, x))


class Imported(firmware.Firmware):
    def setUp(self):
        super().setUp()
        self.write("m.xml", firmware.PROBE)

    def gives(self, net, flags, control, rows=None):
        """The exported header's controls must be `control` of PyTorch's outputs."""
        self.run_tool("import", NETS / f"{net}.onnx", *flags, "-o", "p.upn")
        self.export()
        answers = self.act([0, *row] for row in rows or ANSWERS["inputs"])
        wanted = [control(*outputs) for outputs in ANSWERS[net.rsplit("-", 1)[0]]]
        self.assertEqual(len(answers), len(wanted))
        for answer, controls in zip(answers, wanted):
            for got, want in zip(answer[1:], controls):
                self.assertAlmostEqual(got, want, delta=1e-5, msg=net)


@needs_onnx
class Nets(Imported):
    def test_each_exporter_s_net_acts_as_it_did_in_pytorch(self):
        nets = [path.stem for path in sorted(NETS.glob("*.onnx")) if path.stem[:-4] in ANSWERS]
        self.assertEqual(len(nets), 15)
        for net in nets:
            self.gives(net, [*TASK, *UNIT], lambda a, b: (clip(a, 1), clip(b, 1)))

    def test_outputs_mean_what_their_trainer_meant(self):
        self.gives("sb3-ppo-new", [*TASK, "--control", "b=-0.3:2", "--gives-controls"],
                   lambda a, b: (clip(a, 1), max(-0.3, min(2, b))))
        self.gives("sb3-sac-old", TASK, lambda a, b: (a, 2 * b))
        self.gives("playground-new", [*TASK, "--action-scale", 0.5],
                   lambda a, b: (clip(0.9 + a / 2, 1), 0.2 + b / 2))
        self.assertGreater(max(abs(b) for _, b in ANSWERS["rsl"]), 1.5)
        self.gives("rsl-new", [*TASK, "--action-scale", 0.25, "--clip-actions", 20],
                   lambda a, b: (clip(0.9 + a / 4, 1), clip(0.2 + b / 4, 2)))

    def test_outputs_that_could_mean_two_things_are_not_guessed(self):
        net, squashed = NETS / "rsl-old.onnx", NETS / "sb3-sac-new.onnx"
        for more in ([], ["--action-scale", 0.25, *UNIT]):
            self.refused("import", net, *TASK, *more, "-o", "p.upn", status=1,
                         saying="does not show what its outputs are")
        self.refused("import", net, *TASK, "--clip-actions", 3, "-o", "p.upn", status=1,
                     saying="is for servos with an --action-scale")
        self.refused("import", squashed, *TASK, "--gives-controls", "-o", "p.upn", status=1,
                     saying="output 1 runs from -1 to 1, and for b the task needs -2 to 2")

    def test_a_wide_action_is_seen_and_paid_for_as_its_trainer_did(self):
        """The net's inputs are a reading and its last action; or a reading, twice, and that."""
        for seen in (["--observe", "gyro,last_action"], ["--observe", "nod", "--history", 1,
                                                         "--param", "mass:hull=3:5"]):
            results = []
            for limit in (8, 50):
                self.run_tool("import", NETS / "rsl-old.onnx", *MODEL, *seen, "-o", "p.upn",
                              "--let", "jerk=action-last_action", "--penalty", "jerk=3",
                              "--reward", "action[1]=1", "--action-scale", 0.25,
                              "--clip-actions", limit)
                results.append(self.run_json("eval", "p.upn", "--episodes", 2, "--json")["return"])
            self.assertAlmostEqual(results[0], results[1], delta=1e-4 * abs(results[0]))

        # Training on must not lose what the net knew.
        self.run_tool("train", "--from", "p.upn", "--steps", 20000, "-o", "more.upn")
        after = self.run_json("eval", "more.upn", "--episodes", 2, "--json")["return"]
        self.assertGreater(after, results[1] - 0.05 * abs(results[1]))

    def test_theta_may_lie_anywhere_and_in_any_units(self):
        task = [*MODEL, *UNIT, "--observe", "gyro", "--param", "com:hull[0]=-90:70",
                "--param", "encoder_offset:nod=-60:100"]
        rows = ANSWERS["inputs"]

        def unit(a, b):
            return clip(a, 1), clip(b, 1)

        self.gives("sb3-normalised-new", task, unit)
        self.gives("sb3-ppo-old", [*task, "--after-theta", 2], unit,
                   [[a, d, e, b, c] for a, b, c, d, e in rows])
        self.gives("playground-old", [*task, "--theta-as", "80,-80"], unit,
                   [[a, b, c, -10 - d, 20 - e] for a, b, c, d, e in rows])

    def test_large_readings_are_not_bad_for_a_net_with_no_normaliser(self):
        self.run_tool("import", NETS / "sb3-ppo-old.onnx", *MODEL, *UNIT, "--observe",
                      "1000 * angles,gyro[0:2]", "--param", "kp:a=200:400", "-o", "p.upn")
        self.export()
        self.assertEqual([row[0] for row in self.act([[0, 0.9, 0.2, 0, 0, 400],
                                                      [0, 900, 0.2, 0, 0, 400]])], [0, 1])

    def test_a_wild_input_cannot_take_a_control_past_its_limits(self):
        self.run_tool("import", NETS / "rsl-old.onnx", *TASK, *UNIT, "-o", "p.upn")
        self.export()
        for bad, a, b in self.act([0, x, -x, x, x, -x] for x in (3e38, -1e30, math.inf, math.nan)):
            self.assertTrue(bad > 0 and abs(a) <= 1 and abs(b) <= 1)

    def test_every_command_takes_an_imported_policy(self):
        self.write("task.yaml", "model: m.xml\npenalty: {gyro: 1}\nepisode-steps: 30\n"
                                "observe: [angles, 'gyro[0:2]']\nparam: {mass:hull: 3:5}\n"
                                "layers: 64,64\nactivation: relu\nalgo: mso\noutput: other.upn\n")
        made = self.run_json("import", NETS / "playground-old.onnx", "--task", "task.yaml",
                             "-o", "p.upn", "--json")
        self.assertEqual([made[key] for key in ("algo", "hidden", "activation", "squashed")],
                         ["upn", [8, 6], "swish", True])
        self.assertEqual(made, self.run_json("info", "p.upn", "--json"))
        before = self.run_json("eval", "p.upn", "--episodes", 4, "--json")["return"]
        self.run_tool("prior", "p.upn", "--points", 6, "--worlds", 4, "-o", "p.csv")
        self.run_tool("search", "p.upn", "--prior", "p.csv", "--method", "worlds", "--trials", 2)
        self.run_tool("play", "p.upn", "-o", "p.html")
        self.run_tool("eval", "p.upn", "--truth", 0.8, "--episodes", 1, "--log", "trial.csv")
        self.run_tool("fit", "p.upn", "trial.csv", "-o", "fitted.upn")
        chosen, = self.run_json("export", "fitted.upn", "-o", "p.onnx", "--json")["params"]
        self.assertTrue(3 <= chosen["fitted"] <= 5)
        self.run_tool("train", "--from", "p.upn", "--steps", 1, "-o", "more.upn")
        after = self.run_json("eval", "more.upn", "--episodes", 4, "--json")["return"]
        self.assertAlmostEqual(after, before, delta=0.01 * abs(before))

    def test_a_net_without_the_parameters_is_not_told_them(self):
        made = self.run_json("import", NETS / "sb3-td3-old.onnx", *TASK, "--param", "mass:hull=3:5",
                             "-o", "p.upn", "--json")
        self.assertEqual((made["algo"], made["observations"]), ("dr", 5))

    def test_what_does_not_fit_is_refused_with_its_cause(self):
        net = NETS / "sb3-ppo-new.onnx"
        shutil.copy(NETS / "rsl-new.onnx", self.folder)
        self.write("cut.onnx", net.read_bytes()[:2000])
        self.write("model.zip", b"PK\3\4")
        self.write("empty.onnx", "")
        for words, saying in (
                ([NETS / "sb3-random-old.onnx"], "RandomNormalLike node"),
                (["rsl-new.onnx"], "rsl-new.onnx.data, which must lie beside it"),
                (["cut.onnx"], "cut short"), (["empty.onnx"], "not an ONNX file"),
                (["model.zip"], "export it to ONNX first"), (["m.xml"], "not an ONNX file"),
                ([net, "--head", "linear_4"], "gives 1 numbers, and the task has 2 controls"),
                ([net, "--head", "nothing"], "there are: view, linear_4, sum_1"),
                ([net, "--history", 1], "takes 5 numbers, and the task observes 12")):
            self.refused("import", *words, *TASK, *UNIT, "-o", "p.upn", status=1, saying=saying)
        self.refused("import", net, "-o", "p.upn", status=2, saying="needs a task")
        self.refused("import", net, *TASK, *UNIT, "-o", "cut.onnx", status=2,
                     saying="would replace")

    def test_graphs_nested_without_end_are_refused(self):
        heads, size = [], 0
        for tag in [0x32, 0x2a, 0x0a] * 30000 + [0x3a]:  # an attribute's graph's node's attribute
            length = [size >> 7 * i & 127 | 128 for i in range(3)] + [size >> 21]
            heads.append(bytes([tag, *length]))
            size += 5
        self.write("deep.onnx", b"".join(reversed(heads)))
        self.refused("import", "deep.onnx", *TASK, "-o", "p.upn", status=1, saying="too deeply")


@needs_onnx
class OurOwn(Imported):
    def test_an_export_comes_back_byte_for_byte(self):
        for flags in (firmware.EVERYTHING, ["--algo", "pup", "--param", "mass:hull=3:5"]):
            self.train(*flags)
            self.run_tool("export", "p.upn", "-o", "p.onnx")
            self.run_tool("import", "p.onnx", "-o", "back.upn")
            self.assertEqual(*((self.folder / name).read_bytes() for name in ("p.upn", "back.upn")))
        self.refused("import", "p.onnx", *TASK, "-o", "back.upn", status=1, saying="the net takes")

    def test_it_finds_its_model_from_another_folder(self):
        self.train("--observe", "angles")
        for folder in ("project/out", "project/in/deep"):
            (self.folder / folder).mkdir(parents=True)
        for name in ("m.xml", "p.upn"):
            (self.folder / name).rename(self.folder / "project" / name)
        self.run_tool("export", "project/p.upn", "-o", "project/out/p.onnx")
        (self.folder / "project").rename(self.folder / "moved")
        self.run_tool("import", "moved/out/p.onnx", "-o", "moved/in/deep/p.upn")
        self.run_tool("eval", "moved/in/deep/p.upn", "--episodes", 1)

    def test_the_first_format_is_still_read(self):
        self.run_tool("import", NETS / "own-v1.onnx", "-o", "p.upn")
        self.assertEqual(*(self.run_json("eval", policy, "--episodes", 2, "--json")
                           for policy in ("p.upn", FIXTURES / "hopper2-v1.upn")))

    def test_an_export_replaces_only_an_export(self):
        shutil.copy(NETS / "rsl-old.onnx", self.folder / "theirs.onnx")
        for _ in range(2):
            self.run_tool("export", FIXTURES / "hopper2-v1.upn", "-o", "ours.onnx")
        self.refused("export", FIXTURES / "hopper2-v1.upn", "-o", "theirs.onnx", status=2,
                     saying="would replace")


# It trains for one iteration, saves the policy, and prints one of its actions.
TRAINER = r"""
#include <stdio.h>
#include <string.h>
#include "envs.h"
#include "upn.h"

int main(int argc, char **argv)
{
    envs_config robot = envs_hopper(2);
    envs_task *task;
    upn_policy *policy;
    upn_range ranges[2];
    robot.history = strcmp(argv[2], "history") == 0;
    if (argc != 3 || envs_create(&robot, &task, NULL))
        return 1;
    for (int i = 0; i < 2; i++) {
        ranges[i] = (upn_range){"", robot.params[i].lo, robot.params[i].hi};
        strcpy(ranges[i].name, robot.params[i].name);
    }
    simprior_env env = envs_episodic(task);
    upn_ppo_config config = upn_ppo_default_config();
    config.steps = 1, config.envs = 2, config.horizon = 32, config.minibatch = 64;
    config.environment = strcmp(argv[2], "blind") == 0 ? "hopper" : "mine */\n";
    config.hide_theta = strcmp(argv[2], "blind") == 0;
    config.ranges = strcmp(argv[2], "bare") && !config.hide_theta ? ranges : NULL;
    if (upn_train(&config, &env, &policy, NULL) || upn_policy_save(policy, argv[1], NULL))
        return 1;

    float obs[32] = {1.2f, 0.01f}, action[3];
    upn_act(policy, obs, (double[]){0.25, 1}, action);
    printf("%.9g %.9g %.9g\n", action[0], action[1], action[2]);
    upn_policy_destroy(policy);
    envs_destroy(task);
    return 0;
}
"""


class FromC(Imported):
    def test_it_works_as_far_as_its_task_is_known(self):
        self.write("trainer.c", TRAINER)
        sanitized = ["-fsanitize=address,undefined"] * ("sanitize" in BUILD.name)
        self.call(os.environ.get("CC", "cc"), f"-I{ROOT}", *sanitized, "trainer.c",
                  BUILD / "obj/upn.o", BUILD / "obj/envs.o", "-lmujoco", "-lchipmunk", "-lm",
                  "-pthread", "-o", "trainer", env=environment())
        actions = {kind: [*map(float, self.call("./trainer", f"{kind}.upn", kind).split())]
                   for kind in ("ranges", "blind", "bare", "history")}

        # A built-in robot is known again by its parameters, or by its name.
        for kind in ("ranges", "blind"):
            self.assertIn("the built-in hopper",
                          self.run_tool("eval", f"{kind}.upn", "--episodes", 2).stderr)
        self.run_tool("prior", "ranges.upn", "--points", 3, "--worlds", 3, "-o", "table.csv")

        # Any other is described and exported, and says how to give it a task.
        for kind, theta, size in (("bare", [0.25, 1], 11), ("history", [0.4, 15], 25)):
            info = self.run_json("info", f"{kind}.upn", "--json")
            self.assertEqual((info["env"], info["about"]), ("unknown", "mine */\n"))
            self.assertIn('"mine */\\n"', self.run_tool("info", f"{kind}.upn").stdout)
            self.refused("eval", f"{kind}.upn", status=1, saying=f"`upn import {kind}.upn --env")
            shutil.copy(self.folder / f"{kind}.upn", self.folder / "p.upn")
            self.export()
            answer, = self.act([[0, 1.2, 0.01, *[0] * (size - 2), *theta]])
            for got, want in zip(answer[1:], actions[kind], strict=True):
                self.assertAlmostEqual(got, want, delta=1e-6)

        # With one, it is the policy that was known again.
        hopper = ["--env", "hopper", "--latents", 2]
        self.run_tool("import", "bare.upn", *hopper, "-o", "given.upn")
        self.assertEqual(*(self.run_json("eval", name, "--episodes", 3, "--json")
                           for name in ("given.upn", "ranges.upn")))
        self.run_tool("import", "history.upn", *hopper, "--history", 1, "-o", "given.upn")
        self.run_tool("train", "--from", "bare.upn", *hopper, "--steps", 1, "-o", "given.upn")
        self.refused("import", "history.upn", *hopper, "-o", "p.upn", status=1, saying="takes 27")

        # A model's task must have the policy's ranges.
        third = '<motor joint="pan" ctrlrange="-1 1"/></actuator>'
        self.write("m.xml", firmware.PROBE.replace("</actuator>", third)
                   .replace('ctrl="0.9 0.2"', 'ctrl="0.9 0.2 0"'))
        task = [*MODEL, "--observe", "root,gyro,nod", "--param", "friction=0.2:1"]
        self.refused("import", "ranges.upn", *task, "--param", "mass:hull=2:9", "-o", "p.upn",
                     status=1, saying="from 2 to 15, and the task's is mass:hull, from 2 to 9")
        self.run_tool("import", "ranges.upn", *task, "--param", "mass:hull=2:15", "-o", "p.upn")
        self.run_tool("eval", "p.upn", "--episodes", 2)


class WithoutOnnx(Imported):
    def test_a_build_without_it_names_what_to_install(self):
        self.tool = "tests/upn-without-onnx"
        policy = FIXTURES / "hopper2-v1.upn"
        self.run_tool("export", policy, "-o", "policy.h")
        self.refused("export", policy, "-o", "policy.onnx", status=1, saying="libonnx-dev")
        self.refused("import", NETS / "rsl-old.onnx", *TASK, "-o", "p.upn", status=1,
                     saying="protobuf-c-compiler")
