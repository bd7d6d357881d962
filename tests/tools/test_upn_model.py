"""build/upn on a user's own model: describing a task, checking it, and finding the model again."""

import json
import shutil
import struct
from pathlib import Path

from tools import ARM, FIXTURES, ToolTest

TASK = ["--param", "mass:payload=0:2", "--param", "damping:elbow=0.1:1", "--penalty", "tip_error=1",
        "--episode-steps", 20]
SAMPLES = Path("/usr/share/mujoco/model")


class ModelTest(ToolTest):
    tool = "upn"

    def setUp(self):
        super().setUp()
        shutil.copy(ARM, self.folder)

    def edit(self, old, new, name="arm.xml"):
        text = (self.folder / name).read_text()
        self.assertIn(old, text)
        self.write(name, text.replace(old, new))

    def train(self, *flags, model="arm.xml", to="arm.upn"):
        self.run_tool("train", "--model", model, *(flags or TASK), "--steps", 1, "-o", to)

    def score(self, policy="arm.upn", *flags, **options):
        done = self.run_tool("eval", policy, "--episodes", 3, "--json", *flags, **options)
        return json.loads(done.stdout)["return"]

    def described(self, *flags):
        self.train(*flags, "--episode-steps", 5)
        return self.run_tool("info", "arm.upn").stdout


class Describing(ModelTest):
    def test_the_reward_is_as_written(self):
        self.edit("<worldbody>", '<option gravity="0 0 0"/><worldbody>')
        self.train("--reward", "shoulder=2", "--penalty", "elbow=3", "--alive", "tip_error[1]=-1:1",
                   "--set", "gain=0", "--reset-noise", 0, "--episode-steps", 10)
        self.assertAlmostEqual(self.score(), 10 * (2 * -0.4 - 3 * 1.2 ** 2 + 1), 4)

    def test_what_is_observed(self):
        for flags, seen in (
                ([], "7   shoulder, elbow, shoulder.speed, elbow.speed, tip_error[0]"),
                (["--observe", "sensors"], "3   tip_error[0], tip_error[1], tip_error[2]\n"),
                (["--observe", "tip_error[2],elbow.speed"], "2   tip_error[2], elbow.speed\n")):
            self.assertIn("Observes " + seen, self.described("--reward", "elbow=1", *flags))

    def test_a_period_need_not_be_a_whole_number_of_time_steps(self):
        self.edit("<worldbody>", '<worldbody><body pos="0 9 0"><geom size="1" type="sphere"/>'
                  '<joint name="drop" type="slide" axis="0 0 1" armature="0" damping="0"/></body>')
        self.edit('qpos="', 'qpos="0 ')
        self.train("--reward", "drop.speed=1", "--period", 0.012, "--episode-steps", 1,
                   "--reset-noise", 0)
        self.assertAlmostEqual(self.score(), -9.81 * 0.012, 6)

    def test_every_kind_of_parameter_has_an_effect(self):
        self.edit('contype="0" conaffinity="0"', 'contype="1" conaffinity="0"')
        self.edit('<size nconmax="1" njmax="8"/>', "")
        self.edit("<worldbody>", '<worldbody><geom name="table" type="plane" size="1 1 1" '
                  'pos="0 0 0.3" conaffinity="1"/>')
        names = ["mass:payload", "friction:table", "restitution:table", "damping:elbow",
                 "armature:elbow", "frictionloss:shoulder", "gain:elbow_motor", "delay:tip_error",
                 "delay:elbow_motor", "noise:elbow", "slope"]
        found = self.run_json("check", "--model", "arm.xml", "--penalty", "tip_error=1", "--json",
                              "--episode-steps", 30, *(f"--param={name}=0.1:0.3" for name in names))
        self.assertEqual(list(found["effects"]), names)
        self.assertGreater(min(found["effects"].values()), 1e-3)

    def test_a_mass_with_no_name_scales_every_body(self):
        self.train()
        each = "mass:upper_arm=2,mass:forearm=1.2,mass:payload=1"
        told = ["--at", "mass:payload=1", "--truth", "0.25,0.5"]
        self.assertEqual(self.score("arm.upn", "--real", "mass=2", *told),
                         self.score("arm.upn", "--real", each, *told))

    def test_a_mistake_is_named(self):
        for flags, status, saying in (
                (["--param", "mass:paylod=0:2"], 1, 'no body "paylod"; nearest: payload'),
                (["--param", "weight:payload=0:2"], 2, "there are: mass, friction"),
                (["--param", "mass:payload=2"], 2, "--param"),
                (["--param", "mass:payload=2:1"], 2, "--param"),
                (["--param", "mass:payload=-1:1"], 1, "mass:payload"),
                (["--param", "mass:payload=1:1"], 2, "use --set"),
                (["--param", "delay=0:40"], 1, "delay is in seconds"),
                (["--set", "delay:elbow_motor=20"], 1, "20 outlasts an episode of 10 s"),
                (["--alive", "tip_eror=0:1"], 1, "nearest: tip_error"),
                (["--reward", "tip_error[3]=1"], 1, "the last index"),
                (["--observe", "Elbow"], 1, "nearest: elbow"),
                (["--keyframe", "rest"], 1, "there are: none, home"),
                (["--env", "hopper"], 2, "--env")):
            self.refused("train", "--model", "arm.xml", "--penalty", "elbow=1", *flags,
                         "-o", "a.upn", status=status, saying=saying)
        self.refused("train", "--model", "arm.xml", "-o", "a.upn", status=2, saying="no reward")
        self.refused("check", "--model", "leg.xml", status=1, saying="cannot read leg.xml")
        self.refused("train", *TASK, "-o", "a.upn", status=2, saying="your own --model")

    def test_no_output_replaces_the_model(self):
        self.train()
        for command in (["train", "--model", "arm.xml", *TASK], ["prior", "arm.upn"]):
            self.refused(*command, "-o", "./arm.xml", status=2, saying="would replace the model")
        self.refused("export", "arm.upn", "-o", "./arm.xml", status=2, saying="has no fit")
        self.assertEqual((self.folder / "arm.xml").read_text(), ARM.read_text())

    def test_a_model_that_does_not_load_gives_the_reason_and_the_line(self):
        line = ARM.read_text().split('name="elbow"')[0].count("\n") + 1
        self.edit('name="elbow"', 'name="elbow" colour="red"')
        self.assertRegex(self.run_tool("check", "--model", "arm.xml", status=1).stderr,
                         rf"(?s)arm.xml.*colour.*line {line}\b")


class Checking(ModelTest):
    def fails(self, *flags, saying):
        done = self.run_tool("check", "--model", "arm.xml", "--episode-steps", 20, *flags, status=1)
        self.assertIn(saying, done.stderr)
        self.assertNotIn("ready", done.stdout)

    def test_a_sound_task_and_its_defaults(self):
        text = self.run_tool("check", "--model", "arm.xml", *TASK[:-2]).stdout
        for part in ("500 steps of 20 ms", "elbow_motor from -12 to 12", "-1 * tip_error^2",
                     "keyframe home", "steps a second", "to train 4000000 steps", "4 corners",
                     "ready to train"):
            self.assertIn(part, text)

    def test_a_parameter_that_changes_nothing(self):
        self.fails(*TASK[:-2], "--param", "friction:stand=0.2:1",
                   saying="friction:stand changes nothing")

    def test_a_vary_that_changes_nothing(self):
        self.fails(*TASK[:-2], "--vary", "friction:stand=0.2:1",
                   saying="--vary friction:stand changes nothing")
        self.fails(*TASK[:-2], "--vary", "push:payload=0:1", saying="push:payload changes nothing")
        self.run_tool("check", "--model", "arm.xml", "--episode-steps", 20, *TASK[:-2],
                      "--vary", "gain:*=0.9:1.1", "--vary", "armature=plus 0:0")

    def test_a_range_that_diverges(self):
        self.fails(*TASK[:-2], "--param", "stiffness:elbow=0:1e5",
                   saying="diverges")
        self.fails("--penalty", "elbow=1", "--param", "stiffness:elbow=0:2400", "--param",
                   "armature:elbow=0:0.5", "--set", "mass:payload=0",
                   saying="the corner stiffness:elbow=2400 armature:elbow=0")

    def test_a_reward_that_never_varies(self):
        self.fails("--reward", "tip_error[1]=1", saying="the reward never varies")
        self.fails("--alive", "elbow=-9:9", saying="it is 1 at every step")

    def test_episodes_that_end_at_once(self):
        self.fails("--alive", "elbow=-1:1", saying="always end within two steps")


class AsPeopleHaveThem(ModelTest):
    def test_includes_meshes_classes_servos_and_tendons_under_a_path_with_spaces(self):
        (self.folder / "my robot" / "3d parts").mkdir(parents=True)
        corners = [(0, 0, 0), (.1, 0, 0), (0, .1, 0), (0, 0, .1)]
        faces = [struct.pack("<12fH", 0, 0, 0, *corners[a], *corners[b], *corners[c], 0)
                 for a, b, c in ((0, 2, 1), (0, 1, 3), (0, 3, 2), (1, 2, 3))]
        self.write("my robot/3d parts/a foot.stl",
                   bytes(80) + struct.pack("<I", 4) + b"".join(faces))
        self.write("my robot/the body.xml", """<mujoco>
            <default><default class="leg"><joint damping="0.1" limited="true" range="-45 45"/>
              <position kp="5"/></default></default>
            <asset><mesh name="foot" file="a foot.stl"/></asset>
            <worldbody><body name="base" pos="0 0 0.3"><freejoint name="root"/><geom size="0.1"/>
              <body name="tail" pos="-0.2 0 0"><joint name="ball" type="ball" damping="0.1"/>
                <geom size="0.05"/></body>
              <body name="left leg" pos="0.2 0 0" childclass="leg"><joint name="left hip"/>
                <geom type="mesh" mesh="foot"/></body></body></worldbody>
            <tendon><fixed name="cable"><joint joint="left hip" coef="1"/></fixed></tendon>
            <actuator><position name="servo" joint="left hip" class="leg"/>
              <motor name="winch" tendon="cable"/></actuator></mujoco>""")
        self.write("my robot/scene one.xml", """<mujoco><compiler meshdir="3d parts"/>
            <size nconmax="20" njmax="80"/><include file="the body.xml"/>
            <worldbody><geom name="floor" type="plane" size="1 1 1"/></worldbody></mujoco>""")
        task = ["--param", "mass:left leg=0.2:1", "--param", "damping:cable=0:0.2", "--param",
                "friction:base=0.01:1", "--param",
                "damping:ball=0.05:0.2", "--reward", "root.speed[0]=1", "--episode-steps", 25]
        text = self.run_tool("check", "--model", "my robot/scene one.xml", *task).stdout
        self.assertIn("Observes 20  root[2], root[3]", text)
        self.assertIn("servo from -0.7854 to 0.7854", text)

        self.train(*task, model="my robot/scene one.xml")
        self.run_tool("prior", "arm.upn", "--points", 3, "--worlds", 2, "-o", "t.csv")
        self.assertIn("mass:left leg,", (self.folder / "t.csv").read_text())
        self.edit('kp="5"', 'kp="6"', "my robot/the body.xml")
        self.refused("eval", "arm.upn", status=1, saying="changed since training, in its actuators")

    def test_debians_samples(self):
        if not SAMPLES.is_dir():
            self.skipTest("libmujoco-samples is not installed")
        text = self.run_tool("check", "--model", SAMPLES / "humanoid" / "humanoid.xml", "--param",
                             "mass:torso=4:8", "--alive", "root[2]=1:2", "--episode-steps",
                             30).stdout
        self.assertIn("Controls 21", text)
        self.refused("check", "--model", SAMPLES / "mug" / "mug.xml", status=1,
                     saying="has no actuator")


class FindingTheModel(ModelTest):
    def test_a_policy_works_from_anywhere_and_moves_with_its_project(self):
        (self.folder / "project" / "out").mkdir(parents=True)
        shutil.move(self.folder / "arm.xml", self.folder / "project")
        self.train(model="project/arm.xml", to="project/out/arm.upn")
        score = self.score("project/out/arm.upn")
        self.assertEqual(self.score(self.folder / "project/out/arm.upn", cwd="/"), score)

        shutil.copy(self.folder / "project/out/arm.upn", self.folder)
        self.assertEqual(self.score(), score)
        shutil.move(self.folder / "project", self.folder / "renamed")
        self.assertEqual(self.score("renamed/out/arm.upn"), score)

        self.refused("eval", "arm.upn", status=1, saying="no longer where it was")
        self.assertEqual(self.score("arm.upn", "--model", "renamed/arm.xml"), score)
        self.run_tool("export", "arm.upn", "-o", "policy.h")

    def test_a_change_of_physics_is_noticed_and_one_of_looks_is_not(self):
        self.train()
        score = self.score()
        self.edit('size="0.04"', 'size="0.04" rgba="1 0 0 1"')
        self.assertEqual(self.score(), score)

        self.edit('mass="0.6"', 'mass="0.7"')
        for command in (["eval"], ["search"], ["prior", "-o", "t.csv"]):
            self.refused(*command, "arm.upn", status=1, saying="since training, in its bodies")
        self.assertIn("has changed", self.run_tool("export", "arm.upn", "-o", "policy.h").stderr)
        self.assertNotEqual(self.score("arm.upn", "--model", "arm.xml"), score)

        self.edit("-12 12", "-10 10")
        self.refused("eval", "arm.upn", "--model", "arm.xml", status=1,
                     saying="inputs or outputs are not the policy's")

    def test_a_stored_policy_opens(self):
        self.assertGreater(self.score(FIXTURES / "arm-v1.upn"), -10)

    def test_a_real_value_overrides_a_parameter_and_is_told(self):
        self.train()
        fixed = self.score("arm.upn", "--real", "mass:payload=1.5,damping:elbow=0.55")
        self.assertAlmostEqual(fixed, self.score("arm.upn", "--truth", "0.75,0.5"), 6)
        self.assertIn("mass:payload=1.5 ",
                      self.run_tool("eval", "arm.upn", "--real", "mass:payload=1.5").stdout)

    def test_run_writes_a_report(self):
        self.run_tool("run", "--model", "arm.xml", *TASK, "--real", "delay=0.02", "--steps", 1,
                      "--points", 6, "--worlds", 4, "--trials", 2, "-o", "out")
        self.assertIn("mass:payload", (self.folder / "out" / "report.html").read_text("utf-8"))
