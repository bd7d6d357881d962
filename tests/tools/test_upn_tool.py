"""build/upn as a user runs it, on a Hopper that has barely been trained."""

import csv
import json
import shutil
import signal
import statistics

from tools import ARM, FIXTURES, ToolTest, lengthy, resealed

TRAIN = ["train", "--env", "hopper", "--latents", 2, "--steps", 8000]
POLICY = FIXTURES / "hopper2-v1.upn"
ARM_TASK = ["--param", "mass:payload=0:2", "--penalty", "tip_error=100", "--observe", "joints"]
BRIEFLY = ["--points", 4, "--worlds", 3, "--trials", 1, "--searches", 1]


class UpnTest(ToolTest):
    tool = "upn"

    def read(self, name):
        return (self.folder / name).read_bytes()

    def make_prior(self, name="t.csv", *more):
        return self.run_json("prior", POLICY, "--points", 12, "--worlds", 5, "-o", name, "--json",
                             *more)


class Train(UpnTest):
    def test_a_seed_gives_the_same_file_at_any_thread_count(self):
        result = self.run_json(*TRAIN, "--threads", 1, "-o", "a.upn", "--json")
        self.run_tool(*TRAIN, "--threads", 3, "-o", "b.upn")
        self.run_tool(*TRAIN, "--seed", 2, "-o", "c.upn")
        self.assertEqual(self.read("a.upn"), self.read("b.upn"))
        self.assertNotEqual(self.read("a.upn")[128:1000], self.read("c.upn")[128:1000])
        self.assertEqual(sorted(path.name for path in self.files()), ["a.upn", "b.upn", "c.upn"])
        self.assertEqual(result["steps"], 8192)
        self.assertGreater(result["return"], 0)
        self.assertGreater(result["seconds"], 0)

    def test_an_interrupted_run_carries_on_to_the_same_bytes(self):
        train = [*TRAIN[:-1], 12000, "--threads", 1, "-o"]
        self.run_tool(*train, "whole.upn")

        self.interrupt(*train, "p.upn")
        self.assertFalse((self.folder / "p.upn").exists())

        self.refused(*train, "p.upn", "--seed", 2, status=1, saying="differs from the run")
        result = self.run_json(*train, "p.upn", "--json")
        self.assertTrue(0 < result["resumed_at"] < result["steps"])
        self.assertEqual(self.read("p.upn"), self.read("whole.upn"))
        self.assertFalse((self.folder / "p.upn.checkpoint").exists())

    def test_a_run_carries_on_after_its_folder_is_renamed(self):
        def train(folder, *more):
            return ["train", "--model", f"{folder}/arm.xml", *ARM_TASK, "--steps", 12000,
                    "--threads", 1, *more, "-o", f"{folder}/p.upn"]

        (self.folder / "old").mkdir()
        shutil.copy(ARM, self.folder / "old")
        self.interrupt(*train("old"))
        (self.folder / "old").rename(self.folder / "new")
        self.refused(*train("new", "--penalty", "elbow=1e-9"), status=1, saying="differs from the")
        self.assertGreater(self.run_json(*train("new", "--json"))["resumed_at"], 0)
        resumed = self.read("new/p.upn")
        self.assertEqual(self.run_json(*train("new", "--json"))["resumed_at"], 0)
        self.assertEqual(self.read("new/p.upn"), resumed)

    def test_the_sample_checkpoint_carries_on_as_the_task_that_it_was(self):
        def train(weight, *more):
            return ["train", "--model", FIXTURES / "faults" / "intvelocity.xml", "--param",
                    "mass=0.8:1.2", "--penalty", f"knee.speed={weight}", "--episode-steps", 50,
                    "--steps", 60000, "-o", "p.upn", *more]

        shutil.copy(FIXTURES / "knee-v1.checkpoint", self.folder / "p.upn.checkpoint")
        self.refused(*train(2), status=1, saying="differs from the run")
        self.interrupt(*train(1))
        self.assertEqual(self.run_json(*train(1, "--json"))["resumed_at"], 24576 + 4096)
        control, = self.run_json("export", "p.upn", "-o", "p.h", "--json")["outputs"]
        self.assertEqual((control["low"], control["high"]), (-2.6, -0.8))
        self.assertEqual(self.run_json("eval", "p.upn", "--episodes", 2, "--json")["length"], 50)

    def interrupt(self, *args):
        # The signal is blocked, so it waits for training to begin, and stops it after an iteration.
        def send_early():
            signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
            signal.raise_signal(signal.SIGTERM)

        done = self.run_tool(*args, status=1, preexec_fn=send_early)
        self.assertIn("the same command carries on", done.stderr)

    def test_a_damaged_checkpoint_is_kept_and_named(self):
        self.write("p.upn.checkpoint", b"UPN-CKPT" + bytes(10))
        self.refused(*TRAIN, "-o", "p.upn", status=1,
                     saying="p.upn.checkpoint: the file is truncated")

    def test_it_replaces_no_file_of_another_kind(self):
        study = (FIXTURES / "gpbo_v1.study").read_bytes()
        for name in ("a.upn", "b.upn.checkpoint", "c/policy.upn", "d/policy.upn.checkpoint",
                     "e/prior.csv", "f/report.html"):
            (self.folder / name).parent.mkdir(exist_ok=True)
            self.write(name, study)
        for command in (["train", "-o", "a.upn"], ["train", "-o", "b.upn"],
                        *(["run", "--replace", "-o", folder] for folder in "cdef")):
            self.refused(*command, "--env", "hopper", "--steps", "1e12", status=2,
                         saying="would replace the study")

    @lengthy
    def test_it_says_when_no_episode_has_ended(self):
        task = ["--model", ARM, *ARM_TASK, "--steps", 4096]
        self.assertIn("no episode has ended", self.run_tool("train", *task, "-o", "p.upn").stdout)
        result = self.run_json("run", *task, *BRIEFLY, "-o", "out", "--json")["train"]
        self.assertEqual((result["return"], result["episodes"]), (None, 0))
        self.assertIn("No episode ended", self.read("out/report.html").decode())

    @lengthy
    def test_breaking_the_simulator_does_not_pay(self):
        trained = self.run_json("train", "--model", FIXTURES / "faults" / "wheel.xml", "--penalty",
                                "tilt=1", "--observe", "tilt,tilt.speed,wheel.speed", "--steps",
                                "4e5", "-o", "p.upn", "--json")
        self.assertGreater(trained["diverged"], 50)
        result = self.run_json("eval", "p.upn", "--episodes", 20, "--json")
        self.assertEqual((result["diverged"], result["length"]), (0, 500))
        self.assertGreater(result["return"], -1.1 * 500 * 3.14**2)  # what hanging still costs

    def test_nothing_but_divergence_leaves_no_policy(self):
        # The weight falls for ever, and passes any limit on speed in the middle of an episode.
        self.write("fall.xml", """<mujoco><option gravity="0 0 -1e4"/><worldbody><body>
            <joint name="z" type="slide"/><geom size="0.1"/></body></worldbody><actuator>
            <motor joint="z" ctrllimited="true" ctrlrange="-1 1"/></actuator></mujoco>""")
        self.refused("train", "--model", "fall.xml", "--penalty", "z=1", "--steps", 8000,
                     "-o", "p.upn", status=1, saying="every episode diverged")

    def test_domain_randomisation_has_nothing_to_tune(self):
        self.run_tool(*TRAIN, "--algo", "dr", "-o", "dr.upn")
        self.assertEqual(self.run_json("info", "dr.upn", "--json")["algo"], "dr")
        self.assertGreater(self.run_json("eval", "dr.upn", "--episodes", 2, "--json")["return"], 0)
        for command in (["search"], ["prior", "-o", "t.csv"], ["eval", "--at", "friction=0.5"]):
            self.refused(command[0], "dr.upn", *command[1:], status=1, saying="--algo dr")


class Stages(UpnTest):
    def test_info_gives_what_the_file_records(self):
        info = self.run_json("info", POLICY, "--json")
        self.assertEqual((info["env"], info["observations"], info["actions"]), ("hopper", 11, 3))
        self.assertEqual(info["params"][1], {"name": "foot_mass", "low": 2, "high": 15})
        self.assertIn("foot_mass    2 to 15", self.run_tool("info", POLICY).stdout)

    def test_the_prior_is_in_physical_units_and_repeatable(self):
        result = self.make_prior("t.csv", "--threads", 1)
        self.make_prior("u.csv", "--threads", 3)
        self.assertEqual(self.read("t.csv"), self.read("u.csv"))
        self.assertEqual(result["kept"] + result["dropped"], 12)

        header, *rows = csv.reader(self.read("t.csv").decode().splitlines())
        self.assertEqual(header, ["friction", "foot_mass"] + [f"world_{e}" for e in range(1, 6)]
                         + ["notes"])
        self.assertEqual(len({tuple(row[2:-1]) for row in rows}), 12)
        for row in rows:
            self.assertTrue(0.2 <= float(row[0]) <= 1 and 2 <= float(row[1]) <= 15)
            self.assertEqual(len(set(row[2:-1])), 5)

    def test_search_compares_the_methods_and_eval_confirms_the_jump_start(self):
        self.make_prior()
        world = ["--truth", "0.9,0.1", "--seed", 3, "--json"]
        result = self.run_json("search", POLICY, "--prior", "t.csv", "--trials", 4, *world)
        self.assertEqual(result["method"], "worlds")
        self.assertEqual({name: len(other["trials"]) for name, other in result["others"].items()},
                         {"paper": 4, "none": 4})
        alone = self.run_json("search", POLICY, "--trials", 4, *world)
        self.assertEqual(alone["trials"], result["others"]["none"]["trials"])

        at = [f"--at={name}={value}" for name, value in result["best"]["params"].items()]
        self.assertAlmostEqual(self.run_json("eval", POLICY, *at, *world)["return"],
                               result["jump_start"], delta=0.02 * result["jump_start"])

    def test_the_sample_policy_and_table_still_give_a_search(self):
        found = self.run_json("search", POLICY, "--prior", FIXTURES / "hopper2-v1.csv", "--method",
                              "worlds", "--trials", 2, "--json")
        self.assertEqual(list(found["best"]["params"]), ["friction", "foot_mass"])
        self.assertGreater(found["jump_start"], 100)

    def test_eval_heeds_each_flag(self):
        choices = [[], ["--seed", 2], ["--real", "none"], ["--real", "damped"], ["--truth", "1,1"],
                   ["--at", "foot_mass=3"]]
        returns = [self.run_json("eval", POLICY, "--episodes", 3, "--json", *flags)["return"]
                   for flags in choices]
        self.assertEqual(len(set(returns)), len(choices))
        self.assertGreater(statistics.median(returns), 100)

    def test_run_writes_every_stage_and_a_report(self):
        done = self.run_tool("run", *TRAIN[1:], "--points", 8, "--worlds", 4, "--trials", 2,
                             "--searches", 1, "-o", "new/out", "--json")
        self.assertEqual(list(json.loads(done.stdout)["search"]["methods"]),
                         ["none", "paper", "worlds"])
        self.assertEqual(sorted(path.name for path in self.files()),
                         ["policy.upn", "prior.csv", "report.html"])
        page = self.read("new/out/report.html").decode()
        for part in ("<svg", "foot_mass", "Before the search", "After the search"):
            self.assertIn(part, page)
        self.assertNotRegex(page, r"(src|href)=[\"']?http")

    @lengthy
    def test_run_keeps_another_runs_policy(self):
        def run(*more):
            return ["run", *TRAIN[1:5], *BRIEFLY, "-o", "out", *more]

        self.run_tool(*run("--steps", 4000))
        first = self.read("out/policy.upn")
        self.run_tool(*run("--steps", 4000))
        for other in (["--steps", 8000], ["--steps", 4000, "--seed", 2], ["--steps", "1e12"]):
            self.refused(*run(*other), status=2, saying="give --replace")
        self.assertEqual(self.read("out/policy.upn"), first)

        # A policy does not record MSO's schedule, so only training shows that it differs.
        mso = ["--steps", 4000, "--algo", "mso", "--search-episodes"]
        self.run_tool(*run(*mso, 1, "--replace"))
        second = self.read("out/policy.upn")
        self.assertNotEqual(second, first)
        self.assertIn("is kept", self.run_tool(*run(*mso, 2), status=1).stderr)
        self.assertEqual(self.read("out/policy.upn"), second)
        result = self.run_json(*run(*mso, 2, "--replace", "--json"))
        self.assertGreater(result["train"]["resumed_at"], 0)
        self.assertNotEqual(self.read("out/policy.upn"), second)


class BadInput(UpnTest):
    def test_every_command_has_help(self):
        for command in ("run", "train", "prior", "search", "eval", "info"):
            self.assertIn(command, self.run_tool("--help").stdout)
            self.assertIn("--json", self.run_tool(command, "--help").stdout)

    def test_wrong_usage_names_the_cause(self):
        self.write("p.upn", POLICY.read_bytes())
        for args, saying in [
            (["fly"], "fly"),
            (["train", "-o", "p.upn"], "--env"),
            (["train", "--env", "frog", "-o", "p.upn"], "hopper"),
            ([*TRAIN, "--latents", 3, "-o", "p.upn"], "latents"),
            (["train", "--env", "hopper", "--steps", 0, "-o", "p.upn"], "--steps"),
            (["train", "--env", "hopper", "--steps", "many", "-o", "p.upn"], "many"),
            ([*TRAIN, "--threads", 0, "-o", "p.upn"], "--threads"),
            ([*TRAIN, "--colour", "-o", "p.upn"], "--colour"),
            (["prior", "p.upn", "-o", "./p.upn"], "would replace the policy"),
            (["prior", "p.upn", "--points", 5000, "--worlds", 5000, "-o", "t.csv"], "limit"),
            (["search", "p.upn", "--method", "paper"], "needs --prior"),
            (["search", "p.upn", "--truth", "0.5"], "needs 2 values"),
            (["search", "p.upn", "--truth", "0.5,7"], "foot_mass"),
            (["search", "p.upn", "--real", "windy"], "damped"),
            (["eval", "p.upn", "--at", "mass=3"], "foot_mass"),
            (["eval", "p.upn", "--at", "foot_mass=0.5"], "2 to 15"),
            (["run", "--env", "hopper", "--truth", "1", "-o", "out"], "needs 5 values"),
        ]:
            with self.subTest(args=args):
                self.refused(*args, status=2, saying=saying)

    def test_a_bad_policy_file_names_the_cause(self):
        good = POLICY.read_bytes()
        for content, saying in [
            (b"", "empty"),
            (b"friction,world_1\n", "not a policy"),
            (good[:500], "truncated"),
            (good[:500] + bytes([good[500] ^ 1]) + good[501:], "checksum"),
            (good[:8] + b"\x03" + good[9:], "newer"),
            (resealed(good.replace(b'"env"', b'"who"')), "does not record"),
            (resealed(good.replace(b'"hopper"', b'"kipper"')), "kipper"),
            (resealed(good.replace(b'"upn"', b'"xyz"')), "xyz"),
            (resealed(good.replace(b'"upn"', b'"dr"')), "does not fit"),
            (resealed(good.replace(b"15.0", b"16.0")), "parameters are not"),
        ]:
            with self.subTest(saying=saying):
                self.write("p.upn", content)
                self.refused("eval", "p.upn", status=1, saying=saying)
        self.refused("info", "absent.upn", status=1, saying="absent.upn: No such file")

    def test_a_table_of_other_parameters_is_refused(self):
        for text, saying in [("friction,mass,world_1\n0.5,3,100\n", "mass"),
                             ("friction,foot_mass,world_1\n0.5,0.3,100\n", "trained from 2 to 15")]:
            self.write("t.csv", text)
            self.refused("search", POLICY, "--prior", "t.csv", status=1, saying=saying)

    def test_an_output_that_cannot_be_written_is_refused_before_the_work(self):
        self.write("file", "kept")
        long = ["--env", "hopper", "--steps", "1e12", "-o"]
        self.refused("train", *long, "absent/p.upn", status=1, saying="absent/p.upn")
        self.refused("train", *long, ".", status=1, saying="cannot")
        self.refused("run", *long, "file", status=1, saying="Not a directory")
