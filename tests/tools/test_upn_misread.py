"""build/upn on models that are easy to misread, and on the policies that it stored for them."""

import csv
import functools
import json
import math
import re
import shutil
import struct
import subprocess
import unittest

from tools import ARM, BUILD, FIXTURES, ToolTest, resealed

FAULTS = FIXTURES / "faults"
STORED = FIXTURES / "tasks"


@functools.cache
def mujoco_version():
    return json.loads(subprocess.run(
        [BUILD / "upn", "check", "--model", ARM, "--episode-steps", "3", "--json"],
        stdout=subprocess.PIPE, check=True).stdout)["task"]["model"]["mujoco"]


needs_mujoco_3 = unittest.skipIf(mujoco_version() < 3012000, "it needs MuJoCo 3.12")


class MisreadTest(ToolTest):
    tool = "upn"

    def model(self, name, *edits):
        """Copies one of the models, with each (old, new) replaced."""
        text = (FAULTS / name).read_text()
        for old, new in edits:
            self.assertIn(old, text)
            text = text.replace(old, new)
        self.write(name, text)
        return name

    def training(self, model, *flags):
        return ["train", "--model", model, "--episode-steps", 3, *flags, "--steps", 1,
                "-o", "p.upn"]

    def train(self, model, *flags):
        """Returns the task's record."""
        self.run_tool(*self.training(model, *flags))
        return self.run_json("info", "p.upn", "--json")["model"]

    def controls(self, record):
        return {each["name"]: (round(each["low"], 3), round(each["high"], 3))
                for each in record["interface"]["outputs"]}

    def score(self, *flags, policy="p.upn"):
        return self.run_json("eval", policy, "--episodes", 4, "--json", *flags)["return"]


class Ranges(MisreadTest):
    def test_a_speed_runs_both_ways_and_a_ball_turns_both_ways(self):
        record = self.train(self.model("intvelocity.xml"), "--reward", "knee=1")
        low, high = self.controls(record)["v"]
        self.assertTrue(-low == high > 0)
        record = self.train(self.model("ball.xml"), "--reward", "j1.upright=1")
        self.assertEqual(self.controls(record), {"m": (-1.047, 1.047)})
        self.assertAlmostEqual(self.score(), 0, delta=0.3)

    @needs_mujoco_3
    def test_a_joints_force_limit_and_several_controls(self):
        record = self.train(self.model("joint_limit.xml"), "--reward", "hip=1")
        self.assertEqual(self.controls(record), {"m": (-60, 60)})
        record = self.train(self.model("two_controls.xml"), "--reward", "j1=1", "--set", "gain=2")
        self.assertEqual(self.controls(record),
                         {"first.pos": (-1, 1), "first.vel": (-5, 5), "second": (0.2, 2.4)})

    def test_a_urdf_trains_within_its_efforts(self):
        self.assertEqual(self.controls(self.train(self.model("arm.urdf"), "--reward", "j=1")),
                         {"j": (-10, 10)})
        self.score()

    def test_a_urdf_that_blows_up_is_told_what_it_lacks(self):
        check = ["check", "--model", self.model("arm.urdf", ('effort="10"', 'effort="1e5"')),
                 "--episode-steps", 5]
        self.assertIn("Joint j has no armature", self.run_tool(*check, status=1).stderr)
        self.run_tool(*check, "--set", "armature=50")

    def test_a_range_that_cannot_be_inferred_is_asked_for_and_kept(self):
        model = self.model("force_sensor.xml", ("<motor", "<position"),
                           ('ctrllimited="true" ctrlrange="-1 1"', ""))
        task = ["--reward", "m.control=1"]
        self.refused(*self.training(model, *task), status=1, saying="--control")
        self.refused(*self.training(model, *task, "--control", "n=0:1"), status=1,
                     saying="nearest: m")
        record = self.train(model, *task, "--control", "m=6.99:7.01")
        self.assertEqual(self.controls(record), {"m": (6.99, 7.01)})
        self.assertAlmostEqual(self.score(), 3 * 7, delta=0.03)


class Units(MisreadTest):
    def names(self, model, saying, *flags):
        """Both `check` and `train` stop. Returns the flags that they offer."""
        done = self.run_tool("check", "--model", model, "--reward", "j.speed=1", "--episode-steps",
                             3, *flags, status=1)
        self.assertIn(saying, done.stderr)
        self.assertNotIn("ready", done.stdout)
        self.refused(*self.training(model, "--reward", "j.speed=1", *flags), status=1,
                     saying=saying)
        return [f"--control={flag}" for flag in re.findall("--control '(.*)'", done.stderr)]

    def test_degrees_in_a_ctrlrange(self):
        model = self.model("degrees.xml")
        cure = self.names(model, "98% of that range is past the stops")
        self.assertEqual(self.controls(self.train(model, "--reward", "j=1", *cure)),
                         {"s": (-0.785, 0.785)})
        meant = self.run_tool(*self.training(model, "--reward", "j=1", "--control", "s=-45:45"))
        self.assertIn("warning: servo s", meant.stderr)

    def test_its_siblings(self):
        radians = ("<worldbody>", '<compiler angle="radian"/><worldbody>')
        motor = [("<position", "<motor"), ('kp="20"', "")]
        small = (' range="-45 45"', ' range="-1.57 1.57"')
        for edits, saying in (
                ([small, *motor], "meant as radians"),
                ([radians, *motor], "14.3 turns. Were those meant as degrees"),
                ([('limited="true" range="-45 45"', "")], "14.3 turns. Were they meant as degrees"),
                ([small, ('axis="0 1 0"', 'type="slide"')], "96% of that range is past"),
                ([("<position", '<intvelocity actrange="-45 45"')], "Correct its actrange"),
                ([*motor, ("</mujoco>", '<keyframe><key qpos="30"/></keyframe></mujoco>')],
                 "starts at 30, past its stops")):
            self.names(self.model("degrees.xml", *edits), saying)

    @needs_mujoco_3
    def test_a_servo_with_several_controls(self):
        model = self.model("two_controls.xml", ('"j1"', '"j"'),
                           ('posrange="-1 1"', 'posrange="-57 57"'))
        self.assertEqual(self.names(model, "servo first.pos"), ["--control=first.pos=-1:1"])

    def test_a_little_overshoot_is_no_fault_and_a_bound_in_degrees_is_doubted(self):
        model = self.model("degrees.xml", ('ctrlrange="-45 45"', 'ctrlrange="-1 1"'))
        found = self.run_json("check", "--model", model, "--reward", "j=1", "--alive", "j=-12:12",
                              "--episode-steps", 3, "--json")
        self.assertEqual(found["warnings"],
                         ["--alive j=-12:12 is in radians. Was it meant as degrees?"])

    def test_max_speed_is_a_flag_that_the_policy_keeps(self):
        model = self.model("force_sensor.xml", ('qvel="1"', 'qvel="2000"'))
        task = ["--reward", "j=1"]
        self.assertIn("raise --max-speed", self.run_tool("check", "--model", model, *task,
                                                         status=1).stderr)
        self.assertEqual(self.train(model, *task, "--max-speed", 3000)["max_speed"], 3000)
        self.assertAlmostEqual(self.score(), 3 + 2000 * 0.02 * (1 + 2 + 3), delta=0.1)


class Names(MisreadTest):
    def use_every_name(self, model, *flags):
        interface = self.train(model, *flags)["interface"]
        inputs, outputs = interface["inputs"], interface["outputs"]
        flags = ["--observe", ",".join(inputs)]
        for name in inputs:
            flags += ["--reward", f"{name}=1", "--penalty", f"{name}=1",
                      "--alive", f"{name}=-1e3:1e3", "--param", f"noise:{name}=0:1",
                      "--set", f"delay:{name}=0.01"]
        for name, low, high in (each.values() for each in outputs):
            flags += ["--control", f"{name}={low}:{high}", "--param", f"gain:{name}=0.5:1",
                      "--param", f"action_noise:{name}=0:1", "--set", f"action_delay:{name}=0.01",
                      "--penalty", f"{name}.control=1"]
        self.assertEqual(self.train(model, *flags)["interface"], interface)
        return inputs, [each["name"] for each in outputs]

    def test_things_with_no_name(self):
        model = self.model("force_sensor.xml", ('name="f" actuator="m"', 'joint="j"'),
                           ("actuatorfrc", "jointvel"), ('name="m" ', ""),
                           ("</body>", '</body><body><joint/><geom size="1" pos="0 9 0"/></body>'),
                           ('qpos="1" qvel="1"', ""))
        self.assertEqual(self.use_every_name(model, "--reward", "j=1"),
                         (["j", "joint#1", "j.speed", "joint#1.speed", "sensor#0"], ["j"]))
        start = self.train(model, "--reward", "j=1", "--param", "damping:joint#1=0:1")["start"]
        record = self.train(model, "--reward", "j=1", "--keyframe", start)
        self.assertEqual(record["start"], "key#0")

    @needs_mujoco_3
    def test_an_actuator_with_several_controls(self):
        self.use_every_name(self.model("two_controls.xml"), "--reward", "j1=1")

    def test_a_bound_on_an_unnamed_roots_place_shows_it_to_the_policy(self):
        model = self.model("soft_foot.xml", ('name="root"', ""))
        for bound, first in (("joint#0[2]=-1:1", "joint#0[2]"), ("joint#0[0]=-1:1", "joint#0[0]")):
            self.assertEqual(self.train(model, "--alive", bound)["interface"]["inputs"][0], first)


class Loading(MisreadTest):
    @needs_mujoco_3
    def test_a_plugin_loads_and_its_settings_are_part_of_the_model(self):
        self.train(self.model("plugin.xml"), "--reward", "j=1")
        self.score()
        self.model("plugin.xml", ('value="4"', 'value="5"'))
        self.refused("eval", "p.upn", status=1, saying="in its plugins")

    def test_a_newer_model_is_told_how_to_get_a_newer_mujoco(self):
        model = self.model("wheel.xml", ("<option", '<option not_yet_invented="1"'))
        self.assertRegex(self.run_tool("check", "--model", model, status=1).stderr,
                         r"(?s)not_yet_invented.*MuJoCo \d\.\d+\.\d.*newer")

    def test_a_model_can_be_checked_before_it_has_a_reward(self):
        text = self.run_tool("check", "--model", ARM, "--episode-steps", 3).stdout
        self.assertIn("The model runs. To train it, add --reward", text)


class Physics(MisreadTest):
    """Each reward is a reading whose value is known, whatever the policy does."""

    def test_a_gain_scales_the_force_limit(self):
        self.train(self.model("saturated.xml"), "--reward", "torque=1", "--set", "gain=0.5")
        self.assertAlmostEqual(self.score(), 3 * 1.5, 5)

    @needs_mujoco_3
    def test_a_dc_motors_gain(self):
        self.train(self.model("dcmotor.xml"), "--reward", "torque=1", "--reset-noise", 0,
                   "--period", 0.002)
        self.assertAlmostEqual(self.score("--real", "gain=0.5") / self.score(), 0.5, delta=0.07)

    def test_a_muscle_does_not_grow_with_its_load(self):
        self.train(self.model("muscle.xml"), "--reward", "j1=1", "--control", "m=0.999:1",
                   "--reset-noise", 0, "--period", 0.002)
        self.assertAlmostEqual(self.score("--real", "mass=10") / self.score(), 0.1, delta=0.005)

    def test_an_attitude_feels_the_slope(self):
        motor = '<actuator><motor site="imu" gear="0" ctrlrange="0 1" ctrllimited="true"/>'
        self.train(self.model("slope.xml", ("<sensor>", motor + "</actuator><sensor>")),
                   "--reward", "q[2]=1", "--set", "slope=15", "--reset-noise", 0)
        self.assertAlmostEqual(self.score() / 3, -math.sin(math.radians(15 / 2)), 2)

    def test_a_models_own_noise_or_sleep_follows_the_seed(self):
        if 300 <= mujoco_version() < 3012000:
            self.skipTest("this MuJoCo has neither")
        model = self.model("sensor_noise.xml" if mujoco_version() < 300 else "sleep.xml")
        policies = []
        for threads in (1, 2):
            self.train(model, "--reward", "j=1", "--threads", threads)
            policies.append((self.folder / "p.upn").read_bytes())
        self.assertEqual(*policies)

    def test_overlapping_parameters_combine_or_are_refused(self):
        task = ["check", "--model", ARM, "--penalty", "tip_error=1", "--episode-steps", 5, "--json"]
        effects = self.run_json(*task, "--param", "inertia:forearm=0.5:2", "mass:forearm=0.3:1",
                                "mass:payload=0:2", "mass=0.8:1.2")["effects"]
        self.assertGreater(min(effects.values()), 1e-3)
        self.refused(*task, "--param", "damping:elbow=0:1", "--set", "damping=1", status=1,
                     saying="--param damping:elbow would change nothing")

    def test_the_narrower_setting_wins_in_either_order(self):
        scores = []
        for settings in (["damping:elbow=9", "damping=0"], ["damping=0", "damping:elbow=9"],
                         ["damping=0"]):
            self.train(ARM, "--reward", "elbow=1", "--set", *settings)
            scores.append(self.score())
        self.assertTrue(scores[0] == scores[1] != scores[2], scores)

    def test_a_friction_at_the_models_own_value_changes_nothing(self):
        self.train(self.model("soft_foot.xml"), "--reward", "root[0]=1")
        self.assertEqual(self.score("--real", "friction:floor=0.7"), self.score("--real", "none"))

    @needs_mujoco_3
    def test_a_reward_sees_through_a_sensors_own_delay(self):
        self.train(self.model("sensor_delay.xml"), "--reward", "c=1")
        self.assertAlmostEqual(self.score(), 0.02 + 0.04 + 0.06, 6)


class Edits(MisreadTest):
    def pretend_another_mujoco(self, *parts):
        """As if another version had trained the policy, and had compiled those parts otherwise."""
        data = (self.folder / "p.upn").read_bytes()
        ours = b'"mujoco": %d' % mujoco_version()
        data = data.replace(ours, ours[:-1] + b"9")
        for part in parts:
            data = re.sub(b'("%s": ")[0-9a-f]{16}' % part, rb"\g<1>" + 16 * b"f", data)
        self.write("p.upn", resealed(data))

    @needs_mujoco_3
    def test_each_edit_is_refused(self):
        self.train(self.model("edited.xml"), "--penalty", "e=1")
        for edit, part in ((('name="a"', 'name="a" gravcomp="1"'), "bodies"),
                           (('mpos=".3 0 0"', 'mpos="0 0 .3"'), "keyframes"),
                           (('active="false"', 'active="true"'), "tendons or equalities"),
                           (("damping", 'actuatorfrcrange="-.1 .1" damping'), "joints")):
            self.model("edited.xml", edit)
            self.refused("eval", "p.upn", status=1, saying=f"in its {part}. Train again")

    def test_two_bodies_that_swap_names(self):
        text = ARM.read_text()
        self.write("arm.xml", text)
        self.train("arm.xml", "--param", "mass:payload=0:2", "--reward", "elbow=1")
        self.write("arm.xml", text.replace("upper_arm", "humerus"))
        self.score()
        self.write("arm.xml", text.replace('"payload"', '"hand"').replace('"forearm"', '"payload"'))
        self.refused("eval", "p.upn", status=1, saying="in its names")

    def test_on_another_version_the_files_tell_whether_it_was_edited(self):
        (self.folder / "parts").mkdir()
        corners = [0, 0, 0, .1, 0, 0, 0, .1, 0, 0, 0, .1]

        def write(size=1, mass=1, more=""):
            self.write("parts/rock.msh",
                       struct.pack("<4i12f", 4, 0, 0, 0, *(size * x for x in corners)))
            self.write("rock.xml", '<mujoco><asset><mesh name="rock" file="rock.msh"/></asset>'
                       f'<worldbody><body><geom type="mesh" mesh="rock" mass="{mass}"{more}/>'
                       "</body></worldbody></mujoco>")

        write()
        self.train(self.model("wheel.xml", ("<worldbody>", '<include file="rock.xml"/>'
                                            '<compiler meshdir="parts"/><worldbody>')),
                   "--reward", "tilt=1")
        score = self.score()
        self.pretend_another_mujoco(b"bodies")
        self.assertEqual(self.score(), score)
        write(more='\r\n rgba="1 0 0 1"/><!-- <geom size="1"/> --><light')
        self.assertEqual(self.score(), score)
        for edit in ({"size": 2}, {"mass": 2}):
            write(**edit)
            self.refused("eval", "p.upn", status=1, saying="has changed since training")
            self.assertIn("has changed", self.run_tool("info", "p.upn").stderr)

    def test_a_newer_format_is_refused(self):
        self.train(ARM, "--reward", "elbow=1")
        data = (self.folder / "p.upn").read_bytes()
        self.write("p.upn", resealed(data.replace(b'"format": 3', b'"format": 4')))
        self.refused("info", "p.upn", status=1, saying="format 4, from a newer simprior")


class Stored(MisreadTest):
    """Policies of each format, against what the version that trained them made of them."""

    def setUp(self):
        super().setUp()
        shutil.copytree(STORED, self.folder, dirs_exist_ok=True)

    def table(self, path):
        with open(self.folder / path) as file:
            return [float(cell) for row in list(csv.reader(file))[1:] for cell in row[:4]]

    def acts_as_it_did(self, name, controls):
        policy = f"{name}.upn"
        then = json.loads((STORED / f"{name}.json").read_text())
        self.assertAlmostEqual(self.score(policy=policy), then["return"], 3)
        self.run_tool("prior", policy, "--points", 3, "--worlds", 2, "-o", "now.csv")
        now = self.table("now.csv")
        for i, cell in enumerate(self.table(f"{name}.csv")):
            self.assertAlmostEqual(now[i], cell, 3)
        self.run_tool("search", policy, "--prior", f"{name}.csv", "--trials", 2)
        self.assertEqual(self.controls(self.run_json("info", policy, "--json")["model"]), controls)
        exported = self.run_json("export", policy, "-o", "policy.h", "--json")
        self.assertEqual(self.controls({"interface": exported}), controls)

    def test_from_mujoco_2(self):
        self.acts_as_it_did("joints", {"nod": (0, 1), "actuator#1": (-2, 2), "bend": (-2.6, -0.8)})
        self.assertEqual(self.run_tool("eval", "joints.upn", "--episodes", 1).stderr, "")
        text = (STORED / "joints.xml").read_text()
        self.write("joints.xml", text.replace('mass="1"', 'mass="2"'))
        self.refused("eval", "joints.upn", status=1, saying="since training, in its bodies")

    def test_format_2_from_mujoco_2(self):
        self.assertAlmostEqual(self.score(policy="joints-v2.upn"),
                               json.loads((STORED / "joints-v2.json").read_text())["return"], 3)
        text = (STORED / "joints.xml").read_text()
        self.write("joints.xml", text.replace('name="cart"', 'name="trolley"'))
        self.assertEqual(self.run_tool("eval", "joints-v2.upn", "--episodes", 1).stderr, "")
        self.write("joints.xml", text.replace(' actrange="-2.6', ' actrange="-2.5'))
        self.refused("eval", "joints-v2.upn", status=1, saying="in its actuators. Train again")

    @needs_mujoco_3
    def test_from_mujoco_3(self):
        self.acts_as_it_did("servos", {"kick": (-1, 1), "first": (-1, 1), "second": (-5, 5),
                                       "actuator#3": (-1, 1)})
