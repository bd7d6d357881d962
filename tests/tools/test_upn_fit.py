"""`upn fit`, and all that goes on from a fitted policy, on an arm whose true physics are known."""

import csv
import json
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from tools import BUILD, FIXTURES, ToolTest, lengthy, resealed

HEAVY = ("--truth", "0.9,0.5")  # a payload of 1.8 kg, and an elbow's damping of 0.55
LIGHT = ("--truth", "0.1,0.5")
BEST = -6.1  # the return that twelve trials find with the heavy payload; the middle gives -18
TASK = """model: arm-v1.xml
penalty: {tip_error: 100}
observe: [joints]
episode-steps: 150
set: {delay: 0.04}
param: {mass:payload: 0:2, damping:elbow: 0.1:1}
output: arm.upn
"""


class Fitted(ToolTest):
    """Each test starts with arm.upn, a log of each payload, and heavy.upn, which is fitted."""

    tool = "upn"

    @classmethod
    def setUpClass(cls):
        scratch = tempfile.TemporaryDirectory()
        cls.addClassCleanup(scratch.cleanup)
        cls.start = Path(scratch.name)
        shutil.copy(FIXTURES / "arm-v1.xml", cls.start)
        shutil.copy(FIXTURES / "arm-v1.upn", cls.start / "arm.upn")

        def upn(*args):
            return json.loads(subprocess.check_output([BUILD / "upn", *args, "--json"],
                                                      cwd=cls.start))
        for name, world, told in (("heavy", HEAVY, 1), ("light", LIGHT, 1), ("other", HEAVY, 1.5)):
            upn("eval", "arm.upn", *world, "--at", f"mass:payload={told}", "--episodes", "1",
                "--log", f"{name}.csv")
        cls.found = upn("fit", "arm.upn", "heavy.csv", "--judge", "other.csv", "-o", "heavy.upn")

    def setUp(self):
        super().setUp()
        shutil.copytree(self.start, self.folder, dirs_exist_ok=True)

    def upn(self, *args):
        return self.run_json(*args, "--json")

    def score(self, policy, setting, *world):
        at = [f"{name}={value}" for name, value in setting.items()]
        return self.upn("eval", policy, *world, "--episodes", 4, "--at", *at)["return"]

    def gpbo(self, *args):
        return subprocess.check_output([BUILD / "gpbo", *map(str, args)], cwd=self.folder,
                                       stderr=subprocess.DEVNULL, text=True)

    # ---- The command ----

    def test_one_log_tells_the_payload_and_the_setting_to_use(self):
        mass = self.found["params"]["mass:payload"]
        self.assertAlmostEqual(mass["mean"], 1.8, delta=0.1)
        self.assertTrue(mass["told"] and mass["sd"] < 0.1 and self.found["explained"])
        self.assertGreater(self.score("arm.upn", self.found["best"]["params"], *HEAVY), 1.05 * BEST)
        self.assertAlmostEqual(self.found["best"]["predicted"], BEST, delta=0.7)

        [judged] = self.found["judged"]
        self.assertEqual(judged["log"], "other.csv")
        self.assertLess(judged["after"], judged["before"] / 4)
        self.assertIn("mass:payload", (self.folder / "heavy.html").read_text("utf-8"))

    def test_it_names_an_effect_that_the_task_lacks_on_any_number_of_threads(self):
        self.upn("eval", "arm.upn", *HEAVY, "--real", "frictionloss=plus3", "--episodes", 1,
                 "--at", "mass:payload=1", "--log", "stiff.csv")
        words = self.run_tool("fit", "arm.upn", "stiff.csv", "-o", "a.upn", "--threads", 1).stdout
        self.assertRegex(words, r"Effects that the model lacked:\n(  .*\n)*  frictionloss")
        self.assertIn("The setting to use: mass:payload=", words)
        self.run_tool("fit", "arm.upn", "stiff.csv", "-o", "b.upn", "--threads", 3)
        self.assertEqual((self.folder / "a.upn").read_bytes(), (self.folder / "b.upn").read_bytes())

    def test_it_says_when_the_model_cannot_explain_a_log(self):
        crossed = ("shoulder_motor.control=elbow_motor.control*-1",
                   "elbow_motor.control=shoulder_motor.control*0.3")
        words = self.run_tool("fit", "arm.upn", "heavy.csv", "--column", *crossed).stdout
        self.assertIn("The model cannot explain the log", words)

    def test_a_second_fit_goes_on_and_counts_each_log_once(self):
        shutil.copy(self.folder / "heavy.csv", self.folder / "a copy, renamed.csv")
        self.refused("fit", "heavy.upn", "a copy, renamed.csv", status=1, saying="no new log")
        again = self.upn("fit", "heavy.upn", "heavy.csv", "other.csv", "-o", "heavy.upn")
        self.assertEqual([log["name"] for log in again["logs"]], ["heavy.csv", "other.csv"])
        self.assertAlmostEqual(again["params"]["mass:payload"]["mean"], 1.8, delta=0.1)

    def test_a_log_that_contradicts_a_fit_replaces_it(self):
        done = self.run_tool("fit", "heavy.upn", "light.csv", "--json")
        self.assertAlmostEqual(json.loads(done.stdout)["params"]["mass:payload"]["mean"], 0.2,
                               delta=0.05)

    def test_a_task_stands_in_for_a_policy_and_is_trained_in_afterwards(self):
        self.write("task.yaml", TASK)
        policy = (self.folder / "arm.upn").read_bytes()
        found = self.upn("fit", "task.yaml", "heavy.csv")
        self.assertEqual((found["params"], found["best"]), (self.found["params"], None))
        self.assertEqual((self.folder / "arm.upn").read_bytes(), policy)

        self.upn("fit", "--task", "task.yaml", "heavy.csv", "-o", "task.upn")
        for command in (("eval",), ("prior", "-o", "t.csv"), ("export", "-o", "policy.h")):
            self.refused(command[0], "task.upn", *command[1:], status=1, saying="has no policy")
        trained = self.upn("train", "--from", "task.upn", "--steps", 4096, "-o", "new.upn")
        self.assertEqual((trained["kept"], trained["before"]), (True, None))
        self.assertAlmostEqual(trained["best"]["params"]["mass:payload"], 1.8, delta=0.1)
        self.upn("eval", "new.upn", "--episodes", 1)

    def test_mistakes_are_refused_and_lose_nothing(self):
        self.write("task.yaml", TASK)
        for args, saying in (
                (("arm.upn",), "at least one log"),
                (("arm.upn", "heavy.csv", "-o", "arm.upn"), "would be lost"),
                (("task.yaml", "heavy.csv", "-o", "heavy.upn"), "would be lost"),
                (("arm.upn", "heavy.csv", "-o", "heavy.csv"), "heavy.csv"),
                (("arm.upn", "heavy.csv", "--task", "task.yaml"), "not both"),
                (("--env", "bowling", "heavy.csv"), "is a game")):
            self.refused("fit", *args, status=2, saying=saying)
        self.refused("fit", "arm.upn", "missing.csv", status=1, saying="missing.csv")
        self.refused("train", "--from", "heavy.upn", "--param", "gain=0.5:1", "-o", "x.upn",
                     status=2, saying="other parameters")

    # ---- The fitted policy ----

    def test_it_is_the_same_net_in_other_worlds(self):
        info = self.upn("info", "heavy.upn")
        self.assertEqual(info["fit"]["params"], self.found["params"])
        self.assertIn("The setting to use", self.run_tool("info", "heavy.upn").stdout)

        # On the stand-in nothing has changed. In simulation the payload is now always heavy.
        light = {"mass:payload": 0.2}
        self.assertEqual(self.score("heavy.upn", {**light, "damping:elbow": 0.55}, *LIGHT),
                         self.score("arm.upn", light, *LIGHT))
        self.assertAlmostEqual(self.upn("eval", "heavy.upn", "--episodes", 8)["return"], BEST,
                               delta=0.7)
        self.assertLess(self.score("heavy.upn", light), 10 * BEST)

    def test_it_finds_its_model_from_another_folder(self):
        (self.folder / "deep").mkdir()
        self.upn("fit", "heavy.upn", "other.csv", "-o", "deep/fitted.upn")
        moved = self.folder / "moved"
        shutil.copytree(self.folder / "deep", moved / "deep")
        shutil.move(self.folder / "arm-v1.xml", moved)
        self.upn("eval", "moved/deep/fitted.upn", "--episodes", 1)

    def test_the_first_format_opens_and_a_damaged_or_newer_one_is_refused(self):
        sample = FIXTURES / "arm-fitted-v1.upn"
        self.assertAlmostEqual(self.upn("eval", sample, "--episodes", 8)["return"], BEST, delta=0.7)
        whole = sample.read_bytes()
        for old, new, saying in ((b'"fit": {"format": 1', b'"fit": {"format": 2', "newer simprior"),
                                 (b'"worlds": [[', b'"worlds": [[], [', "damaged"),
                                 (b'"kind": "mass"', b'"kind": "mess"', "damaged")):
            self.assertIn(old, whole)
            self.write("edited.upn", resealed(whole.replace(old, new)))
            self.refused("info", "edited.upn", status=1, saying=saying)

    # ---- Training on ----

    @lengthy
    def test_training_on_keeps_only_a_gain(self):
        self.upn("eval", "arm.upn", *HEAVY, "--real", "gain=0.8", "--episodes", 1, "--log", "w.csv")
        found = self.upn("fit", "arm.upn", "w.csv", "-o", "weak.upn")
        world = (*HEAVY, "--real", "gain=0.8")
        before = self.score("arm.upn", found["best"]["params"], *world)

        good = self.upn("train", "--from", "weak.upn", "--steps", 1e5, "-o", "good.upn")
        self.assertTrue(good["kept"] and good["after"] > good["before"])
        self.assertGreater(self.score("good.upn", good["best"]["params"], *world), before)

        # The same gain is not believed of worlds that were far from explaining the log.
        whole, misfit = (self.folder / "weak.upn").read_bytes(), 1.0
        wrong = re.sub(rb'"misfit": [^,]*, "explained": true',
                       b'"misfit": %.1f, "explained": false' % misfit, whole)
        self.write("wrong.upn", resealed(wrong))
        doubted = self.upn("train", "--from", "wrong.upn", "--steps", 1e5, "-o", "doubted.upn")
        self.assertEqual((doubted["kept"], doubted["after"]), (False, good["after"]))
        self.assertAlmostEqual(doubted["needed"] - good["needed"], 2 * misfit * -good["before"])

        words = self.run_tool("train", "--from", "weak.upn", "--steps", 8192, "--rate", 0.5,
                              "-o", "bad.upn").stdout
        self.assertIn("holds the starting policy", words)
        self.assertEqual(self.score("bad.upn", found["best"]["params"], *world), before)

    # ---- Searching on ----

    def test_one_logged_trial_does_what_twelve_scores_do(self):
        found = self.upn("search", "arm.upn", "--method", "fit", "--trials", 1, *HEAVY)
        self.assertEqual(len(found["trials"]), 1)
        self.assertLess(found["trials"][0]["return"], 2 * BEST)
        self.assertGreater(found["jump_start"], 1.05 * BEST)

    @lengthy
    def test_a_search_recovers_from_the_fit_of_another_robot(self):
        best = self.score("arm.upn", {"mass:payload": 0.2}, *LIGHT)
        found = self.upn("search", "heavy.upn", "--method", "fit", "--trials", 4, *LIGHT)
        self.assertLess(found["trials"][0]["return"], 5 * best)
        self.assertGreater(found["jump_start"], 1.15 * best)

    def study(self, trials, world):
        for _ in range(trials):
            setting = json.loads(self.gpbo("ask", "s.study"))["params"]
            self.gpbo("tell", "s.study", self.score("arm.upn", setting, *world))
        return json.loads(self.gpbo("best", "s.study"))

    def test_earlier_trials_count_in_gpbo_and_scores_overrule_a_wrong_fit(self):
        self.upn("prior", "heavy.upn", "--points", 24, "--worlds", 16, "-o", "heavy-table.csv")
        first = next(csv.DictReader((self.folder / "heavy-table.csv").read_text().splitlines()))
        self.assertAlmostEqual(float(first["mass:payload"]),
                               self.found["best"]["params"]["mass:payload"], places=4)
        self.assertAlmostEqual(float(first["world_16"]), BEST, delta=1)
        for world, more, best in ((HEAVY, 2, BEST),
                                  (LIGHT, 8, self.score("arm.upn", {"mass:payload": 0.2}, *LIGHT))):
            (self.folder / "s.study").unlink(missing_ok=True)
            self.gpbo("new", "s.study", "--param", "mass:payload=0:2", "damping:elbow=0.1:1")
            self.study(1, world)
            self.gpbo("prior", "s.study", "heavy-table.csv")
            found = self.study(more, world)
            self.assertEqual(len(json.loads(self.gpbo("show", "s.study", "--json"))["trials"]),
                             1 + more)
            self.assertGreater(self.score("arm.upn", found["params"], *world), 1.15 * best)
