"""What the flags of a task do, and the reasons that `check`, `eval` and the report give."""

import html
import json
import math
import shutil

from tools import ARM, FIXTURES, ROOT, ToolTest

STORED = FIXTURES / "tasks"
POLICY = STORED / "puck-v3.upn"
FLOATING = """<mujoco><option gravity="0 0 0"/><worldbody><body name="craft">
    <freejoint name="root"/><geom size="0.1"/><site name="jet"/></body></worldbody>
    <actuator><motor site="jet" gear="1 0 0 0 0 0" ctrlrange="-1 1" ctrllimited="true"/>
    </actuator></mujoco>"""


class TaskTest(ToolTest):
    tool = "upn"

    def setUp(self):
        super().setUp()
        for name in ("puck.xml", "puck.yaml"):
            shutil.copy(STORED / name, self.folder)

    def train(self, *args, output="p.upn", steps=1024):
        done = self.run_tool("train", *args, "--steps", steps, "-o", output)
        return {**self.run_json("info", output, "--json"), "said": done.stderr}

    def eval(self, *args, policy=POLICY, episodes=20):
        return self.run_json("eval", policy, "--episodes", episodes, "--json", *args)

    def miss(self, policy):
        return self.eval("--measure", "norm(miss)", policy=policy)["measures"]["norm(miss)"]


class Flags(TaskTest):
    def test_it_learns_to_follow_a_command_with_a_history_told_its_physics_or_not(self):
        self.train("--task", "puck.yaml", output="new.upn", steps=1)
        for algo, parameters in (("upn", 1), ("dr", 0), ("nominal", 0)):
            info = self.train("--task", "puck.yaml", "--algo", algo, "--history", 2, steps=30000)
            self.assertEqual(info["observations"], 3 * 4 + 2 * 2)
            self.assertIn(f"+ {parameters} parameters", self.run_tool("info", "p.upn").stdout)
            self.assertLess(self.miss("p.upn"), 0.6 * self.miss("new.upn"))

    def test_nominal_physics_are_the_middle_of_every_range(self):
        def weights(algo, spread):
            self.train("--task", "puck.yaml", "--algo", algo, "--param",
                       f"mass:puck={1 - spread}:{1 + spread}", "--vary", f"push=0:{spread}")
            return self.eval("--real", "mass:puck=1,push=0", policy="p.upn")["return"]

        self.assertEqual(weights("nominal", 0.5), weights("nominal", 0.25))
        self.assertNotEqual(weights("dr", 0.5), weights("dr", 0.25))

    def test_a_built_in_robot_takes_a_history_and_the_trainers_flags(self):
        info = self.train("--env", "hopper", "--history", 1, "--layers", 8, "--batch", 64, steps=1)
        self.assertEqual((info["observations"], info["hidden"], info["steps"]), (25, [8], 64))
        self.assertIn("forward", self.eval(policy="p.upn", episodes=1)["shares"])
        self.refused("train", "--env", "bowling", "--rate", 0.1, "-o", "g.upn", status=2,
                     saying="is for robots")

    def test_each_flag_of_the_trainer_reaches_it(self):
        chosen = {"discount": 0.5, "gae": 0.5, "rate": 0.02, "envs": 8, "batch": 512,
                  "minibatch": 128, "epochs": 7, "clip": 0.01, "entropy": 0.5, "log-std": -3,
                  "activation": "swish", "critic-activation": "relu"}
        returns = set()
        for flags in [[]] + [[f"--{name}", value] for name, value in chosen.items()]:
            self.train("--task", "puck.yaml", *flags, steps=2048)
            returns.add(self.eval(policy="p.upn", episodes=1)["return"])
        self.assertEqual(len(returns), 1 + len(chosen))
        flags = [f"--{name}={value}" for name, value in chosen.items()]
        self.assertEqual(self.run_json("check", "--task", "puck.yaml", *flags, "--json")["trainer"],
                         {"layers": [16], **chosen})

    def test_the_critic_sees_what_is_hidden(self):
        """Physics that move nothing can change the training only by way of the critic."""
        def score(*more):
            self.train("--model", "puck.xml", "--penalty", "x=1", "--batch", 256, *more)
            return self.eval(policy="p.upn", episodes=1)["return"]

        self.assertEqual(score(), score("--set", "friction=0.5"))
        self.assertNotEqual(score(), score("--vary", "friction=0.4:0.6"))

    def test_starts_commands_and_relative_values_in_eval(self):
        def first(measure, *more):
            return self.eval("--episode-steps", 1, "--measure", measure, *more,
                             episodes=200)["extremes"][measure]

        for found, wanted in zip(first("previous(x)") + first("goal[0]"), (0.4, 0.6, 0, 0.8)):
            self.assertAlmostEqual(found, wanted, delta=0.015)
        self.assertEqual(first("previous(x)", "--start", "x=0.25"), [0.25, 0.25])
        self.assertEqual(first("goal", "--command", "goal=0.5,0.25"), [0.25, 0.5])
        self.assertEqual(first("goal", "--zero-share", "goal=1"), [0, 0])
        for relative in ("kp=times 1.5", "kp=plus 100"):
            self.assertEqual(self.eval("--real", relative)["return"],
                             self.eval("--real", "kp=300")["return"])
        self.assertNotEqual(self.eval("--vary", "damping:*=times 5:6")["return"],
                            self.eval()["return"])
        for wrong in ("goal=1,2,3", "other=1"):
            self.run_tool("eval", POLICY, "--command", wrong, status=1 + (wrong == "other=1"))

    def test_a_free_robot_sees_its_place_only_if_an_expression_depends_on_it(self):
        self.write("m.xml", FLOATING)
        for penalty, sees in (("craft.vel - 1", False), ("craft.pos[2] - 1", False),
                              ("craft.pos", True), ("norm(root[0:2] - 1)", True)):
            info = self.train("--model=m.xml", "--penalty", f"{penalty}=1", "--batch=32", steps=1)
            self.assertEqual("root[0]" in info["model"]["interface"]["inputs"], sees, penalty)


class TrainingOn(TaskTest):
    def test_with_no_task_it_goes_on_in_its_own(self):
        old = self.run_json("info", POLICY, "--json")
        new = self.train("--from", POLICY)
        self.assertNotIn("warning", new["said"])
        self.assertEqual(new["steps"], old["steps"] + 1024)
        for field in ("command", "vary", "let", "starts", "history", "action_scale", "reward"):
            self.assertEqual(new["model"][field], old["model"][field])
        self.assertEqual((new["trainer"], new["hidden"]), (old["trainer"], [16]))
        self.assertAlmostEqual(self.miss("p.upn") / self.miss(POLICY), 1, delta=0.2)

    def test_flags_amend_that_task_and_a_task_replaces_it(self):
        new = self.train("--from", POLICY, "--param", "mass:puck=plus 0:3", "--penalty", "speeds=1")
        self.assertEqual(new["params"][0]["high"], 3)
        self.assertEqual(list(new["model"]["penalty"]), ["action - last_action", "speeds"])
        new = self.train("--from", POLICY, "--task", "puck.yaml", "--action-scale", 0.25)
        self.assertIn("spanned other ranges", new["said"])
        for flags, cause in ((["--history", 3], "another number of observations"),
                             (["--layers", 8], "other hidden layers"),
                             (["--algo", "dr"], "was told theta")):
            self.refused("train", "--from", POLICY, *flags, "-o", "q.upn", status=1, saying=cause)

    def test_a_policy_of_format_1_keeps_its_readings_and_ranges(self):
        old = STORED / "joints.upn"
        new = self.train("--from", old, "--rate", 1e-9, "--batch", 32, steps=1)
        self.assertNotIn("warning", new["said"])
        now, then = (self.eval(policy=policy)["return"] for policy in ("p.upn", old))
        self.assertAlmostEqual(now / then, 1, delta=0.02)


class Stored(TaskTest):
    def test_format_3_needs_no_task_file(self):
        stored = json.loads((STORED / "puck-v3.json").read_text())
        self.assertAlmostEqual(self.eval(episodes=4)["return"], stored["return"], 3)
        self.run_tool("prior", POLICY, "--points", 4, "--worlds", 4, "-o", "t.csv")
        self.run_tool("search", POLICY, "--prior", "t.csv", "--trials", 2, "--method", "worlds")
        shown = self.run_tool("info", POLICY).stdout
        for line in ("mass:puck    plus -0.5 to 0.5", "damping:*    times 0.8 to 1.2",
                     "goal = 0.2 to 0.8, -0.3 to 0.3; drawn at each reset", "x = plus -0.1 to 0.1",
                     "miss = puck.pos[0:2] - goal", "along from 0 to 1", "discount 0.8"):
            self.assertIn(line, shown)

    def test_a_name_that_an_expression_uses_must_keep_its_meaning(self):
        shutil.copy(POLICY, self.folder / "p.upn")
        text = (STORED / "puck.xml").read_text()
        self.write("puck.xml", text.replace('"right"', '"spare"'))
        self.eval(policy="p.upn")
        self.write("puck.xml", text.replace('"left"', '"spare"').replace('"right"', '"left"'))
        self.train("--task", "puck.yaml")
        self.write("puck.xml", text)
        self.refused("eval", "p.upn", status=1, saying="has changed since training")
        self.write("puck.xml", text.replace('qpos="0.5 0"', 'qpos="0.6 0"'))
        self.refused("eval", POLICY, "--model", "puck.xml", status=1, saying="inputs or outputs")

    def test_a_checkpoint_of_format_2_carries_on(self):
        if self.train("--task", "puck.yaml")["model"]["mujoco"] != 3012000:
            self.skipTest("a checkpoint is tied to its version of MuJoCo")
        shutil.copy(STORED / "puck-v2.checkpoint", self.folder / "p.upn.checkpoint")
        info = self.train("--model", "puck.xml", "--param", "mass=0.8:1.2", "--set", "delay=0.02",
                          "--penalty", "x=1", "--episode-steps", 50, steps=60000)
        self.assertIn("carrying on from step", info["said"])
        self.assertEqual(info["model"]["format"], 2)


class Reasons(TaskTest):
    def test_the_figures_agree_with_measures_of_the_same(self):
        target = "([0.5, 0] + 0.5 * action)"
        measures = ["exp(-norm(miss) / 0.2)", "sum((action - last_action)^2)", "time",
                    "abs(action - last_action)", f"max(abs(action) >= 0.98, {target} >= [9, 0.29])"]
        found = self.eval("--command", "goal=0.2:2,0:1", "--each", "--measure", *measures)
        paid, jerk, time, changes, limits = (found["measures"][text] for text in measures)
        shares, actions = found["shares"], found["actions"]
        self.assertAlmostEqual(time, 0.02 * 13)
        self.assertEqual(found["extremes"]["time"], [0.02, 0.5])
        self.assertAlmostEqual(shares["exp(-norm(miss) / 0.2)"], 25 * paid)
        self.assertAlmostEqual(shares["(action - last_action)^2"], -0.01 * 25 * jerk)
        self.assertAlmostEqual(sum(shares.values()), found["return"], 4)
        self.assertAlmostEqual(sum(e["return"] for e in found["each"]) / 20, found["return"], 4)
        self.assertAlmostEqual(actions["change"], sum(changes) / 2)
        self.assertAlmostEqual(actions["largest_change"], found["extremes"][measures[3]][1])
        for control, change, limit in zip(actions["controls"].values(), changes, limits):
            self.assertAlmostEqual(control["change"], 0.5 * change)
            self.assertAlmostEqual(control["at_limits"], limit)
            self.assertGreater(limit, 0.1)

    def test_a_mean_is_over_steps_and_each_ending_is_counted(self):
        self.train("--task", "puck.yaml", "--alive", "time - goal[0]=-9:0", "--zero-share=goal=0")
        found = self.eval("--each", "--measure", "time", "goal[0]", policy="p.upn", episodes=40)
        lengths = [min(25, math.ceil(each["measures"]["goal[0]"] / 0.02)) for each in found["each"]]
        early = sum(each["measures"]["goal[0]"] < 0.5 for each in found["each"])
        self.assertEqual([each["steps"] for each in found["each"]], lengths)
        self.assertEqual(found["endings"], {"time limit": 40 - early, "time - goal[0]": early})
        self.assertEqual(found["ended_early"], early / 40)
        self.assertAlmostEqual(found["measures"]["time"],
                               sum(0.01 * n * (n + 1) for n in lengths) / sum(lengths))
        self.assertIn(f"{early} episodes outside the range of time - goal[0]",
                      self.run_tool("eval", "p.upn", "--episodes", 40).stdout)

    def test_what_diverged_or_is_not_finite_has_no_figure(self):
        found = self.eval("--let", "miss=sqrt(0.5 - goal[0])", "--measure", "sqrt(-time)", "miss")
        self.assertEqual(found["endings"]["diverged"], found["diverged"])
        self.assertTrue(0 < found["diverged"] < 20)
        self.assertIsNone(found["measures"]["sqrt(-time)"])
        self.assertGreater(found["measures"]["miss"], 0)
        self.refused("eval", POLICY, "--measure", "mis", status=1, saying="nearest: miss")

    def test_the_same_bytes_at_any_thread_count(self):
        def printed(threads):
            checked = self.run_json("check", "--task", "puck.yaml", "--json", "--threads", threads)
            return checked["random_actions"], self.run_tool(
                "eval", POLICY, "--episodes", 300, "--json", "--each", "--measure", "miss",
                "--threads", threads).stdout

        self.assertEqual(printed(1), printed(7))

    def test_the_report_gives_them_as_text(self):
        self.run_tool("run", "--task", "puck.yaml", "--reward", "x<y=1", "--steps=1", "--points", 4,
                      "--worlds", 4, "--trials", 2, "--searches", 1, "-o", "out")
        page = (self.folder / "out" / "report.html").read_text("utf-8")
        self.assertNotIn("x<y", page)
        for words in ("x<y", "(action - last_action)^2", "at the time limit<td>100", "across"):
            self.assertIn(words, html.unescape(page))

    def test_check_names_what_no_robot_could_measure(self):
        self.write("m.xml", FLOATING)
        found = self.run_json("check", "--model", "m.xml", "--json", "--observe",
                              "craft.spin,2 * craft.vel,craft.gravity")
        warning, = found["warnings"]
        self.assertIn("observes craft.vel, which no sensor on board gives", warning)
        self.assertEqual(self.run_json("check", "--model", ARM, "--json")["warnings"], [])

    def test_check_passes_the_example_robots(self):
        tasks = [*ROOT.glob("examples/robots/*/task.yaml"), ARM.with_name("task.yaml")]
        for task in tasks:
            self.assertEqual(self.run_json("check", "--task", task, "--json")["faults"], [], task)
