"""Prior tables and searches in build/upn: whose table it is, diverged episodes, and stops."""

import csv
import json
import os
import re
import shutil
import signal
import statistics
import subprocess

from tools import ARM, FIXTURES, RECORDS, TRAINED, ToolTest, lengthy

HOPPER = FIXTURES / "hopper2-v1.upn"
ARM_POLICY, ARM_TABLE = FIXTURES / "arm-v1.upn", FIXTURES / "arm-v2.csv"
GAIN = 150  # of the arm's motors, at which about half of its episodes diverge
ONE_TRIAL = ["--method", "none", "--trials", 1]


class TableTest(ToolTest):
    tool = "upn"

    def rows(self, path):
        with open(self.folder / path, newline="") as file:
            return list(csv.DictReader(file))

    def without_notes(self, path):
        return self.write(path.name, re.sub(r",[^,\n]*\n", "\n", path.read_text()))

    def train_arm(self, *flags):
        """A policy that is as good as untrained."""
        return ["--model", ARM, "--penalty", "tip_error=100", "--observe", "joints",
                "--episode-steps", 50, "--steps", 1, *flags]


class Origin(TableTest):
    def test_the_notes_give_the_physics_that_each_column_was_played_in(self):
        still = self.train_arm("--param", "mass:payload=0:2", "--param", "damping:elbow=0.1:1",
                               "--reset-noise", 0)
        self.run_tool("train", *still, "-o", "a.upn")
        self.run_tool("prior", "a.upn", "--points", 2, "--worlds", 70, "-o", "t.csv")
        rows = self.rows("t.csv")
        worlds = {name: physics for row in rows for name, *physics in re.findall(
            r"(world_\d+) of 70 has mass:payload=(\S+) damping:elbow=(\S+)\]", row["notes"])}
        self.assertEqual(len(worlds), 70)
        for row, name in zip(rows * 2, ("world_1", "world_2", "world_65", "world_70")):
            payload, damping = map(float, worlds[name])
            again = self.run_json("eval", "a.upn", "--episodes", 1, "--json", "--truth",
                                  f"{payload / 2},{(damping - 0.1) / 0.9}", "--at",
                                  *(f"{key}={row[key]}" for key in list(row)[:2]))
            self.assertAlmostEqual(again["return"] / float(row[name]), 1, delta=1e-3)

    @lengthy
    def test_each_shipped_table_is_its_policys(self):
        # A later seed's table does not ship, but running its stages leaves one there.
        shipped = [table for table in RECORDS.glob("*.csv") if "-seed" not in table.name]
        for table in [*TRAINED.glob("*.csv"), *shipped]:
            policy = TRAINED / (table.stem.removesuffix("-nine") + ".upn")
            self.run_tool("prior", policy, "--points", 1, "--worlds", 1, "-o", "t.csv")
            essentials = self.rows("t.csv")[0]["notes"].split(" [world_")[0]
            self.assertRegex(essentials, r"\[higher is better\] \[policy \w{16}\] \[trained on ")
            self.assertEqual({row["notes"].split(" [world_")[0] for row in self.rows(table)},
                             {essentials}, table)

    def test_another_policys_table_is_refused_with_or_without_its_notes(self):
        for policy, table in [("hopper2.upn", "walker2.csv"), (HOPPER, "hopper2.csv"),
                              ("basketball.upn", "bowling.csv")]:
            self.refused("search", TRAINED / policy, "--prior", TRAINED / table, status=1,
                         saying="another policy's table: it was made with policy")
        self.refused("search", TRAINED / "hopper2.upn", "--prior",
                     self.without_notes(TRAINED / "walker2.csv"), status=1,
                     saying="drawn for foot_mass from 2 to 10")

    def test_a_policys_own_table_is_accepted(self):
        shutil.copy(ARM_POLICY, self.folder / "moved")
        self.run_tool("search", "moved", "--model", FIXTURES / "arm-v1.xml", "--prior", ARM_TABLE,
                      *ONE_TRIAL)

        # So is one that was cut down to its last three worlds, with its notes or without.
        with open(TRAINED / "hopper2.csv", newline="") as file:
            rows = [row[:2] + row[-4:] for row in csv.reader(file)]
        rows[0][2:5] = ["world_1", "world_2", "world_3"]
        for end in (5, 6):
            self.write("thin.csv", "".join(",".join(row[:end]) + "\n" for row in rows))
            self.run_tool("search", TRAINED / "hopper2.upn", "--prior", "thin.csv", *ONE_TRIAL)

        # A user's own may cover any part of the ranges.
        self.write("own.csv", "friction,foot_mass,world_1\n" + "".join(
            f"{0.3 + i / 50},{3 + i * i % 5},{i}\n" for i in range(20)))
        self.run_tool("search", HOPPER, "--prior", "own.csv", *ONE_TRIAL)


class Diverging(TableTest):
    def test_diverged_trials_are_crashes_and_are_never_recommended(self):
        search = ["search", ARM_POLICY, "--prior", ARM_TABLE, "--trials", 6, "--real"]
        mixed = 0
        for gain in (400, GAIN):
            found = self.run_json(*search, f"gain={gain}", "--json")
            for outcome in (found, *found["others"].values()):
                sound = [trial for trial in outcome["trials"] if not trial["crashed"]]
                self.assertEqual([trial["return"] is None for trial in outcome["trials"]],
                                 [trial["crashed"] for trial in outcome["trials"]])
                self.assertTrue(all(-1e6 < trial["return"] < -1 for trial in sound))
                if sound:
                    self.assertIn(outcome["best"]["params"], [trial["params"] for trial in sound])
                else:
                    self.assertEqual((outcome["best"], outcome["jump_start"]), (None, None))
                mixed += 0 < len(sound) < 6
            crashes = sum(trial["crashed"] for trial in found["trials"])
            self.assertEqual(self.run_tool(*search, f"gain={gain}").stdout.count(" crashed  "),
                             crashes)
            self.assertTrue(gain != 400 or crashes >= 5)
        self.assertGreater(mixed, 0)

    def test_diverged_episodes_only_lower_a_mean(self):
        def evaluate(gain, episodes):
            return self.run_json("eval", ARM_POLICY, "--real", f"gain={gain}", "--episodes",
                                 episodes, "--json")

        # Each further episode that diverges must pull the mean down.
        runs = [evaluate(GAIN, episodes) for episodes in range(1, 13)]
        drops = [after["return"] < before["return"] for before, after in zip(runs, runs[1:])
                 if before["return"] is not None and after["diverged"] > before["diverged"]]
        self.assertTrue(drops and all(drops))

        self.assertEqual([evaluate(1e5, 3)[key] for key in ("return", "sd", "diverged")],
                         [None, None, 3])
        self.assertIn("No return", self.run_tool("eval", ARM_POLICY, "--real", "gain=1e5").stdout)

    def hot_arm(self, gain):
        """The arm's model, with motors that many times as strong."""
        model = (FIXTURES / "arm-v1.xml").read_text()
        return self.write("hot.xml", model.replace("<motor ", f'<motor gear="{gain}" '))

    def test_a_diverged_cell_is_the_worst_of_its_world(self):
        made = self.run_json("prior", ARM_POLICY, "--model", self.hot_arm(180), "--points", 4,
                             "--worlds", 24, "-o", "t.csv", "--json")
        columns = [[float(row[f"world_{e + 1}"]) for row in self.rows("t.csv")] for e in range(24)]
        dead = [column for column in columns if len(set(column)) == 1]
        marked = 0
        for column in columns:
            rest = [cell for cell in column if cell != min(column)]
            if rest and min(column) <= 1.9999 * min(rest):
                marked += len(column) - len(rest)
        self.assertTrue(dead and marked)
        self.assertEqual(marked + 4 * len(dead), made["diverged"])
        self.assertEqual({column[0] for column in dead}, {min(map(min, columns))})
        self.assertGreater(min(map(min, columns)), 20 * statistics.median(sum(columns, [])))

    def test_there_is_no_table_without_a_sound_cell(self):
        self.refused("prior", ARM_POLICY, "--model", self.hot_arm(1e5), "--points", 3, "--worlds",
                     2, "-o", "t.csv", status=1, saying="diverged in all 6 episodes")

    def test_a_run_shows_its_crashes(self):
        run = ["run", *self.train_arm("--param", "mass:payload=0:2"), "--points", 4, "--worlds", 3,
               "--trials", 2, "--searches", 2, "--real", "gain=1e9", "-o"]
        self.assertIn("Under `worlds`, 4 of 4 trials crashed", self.run_tool(*run, "a").stdout)
        self.assertEqual(self.run_json(*run, "b", "--json")["search"]["methods"]["none"],
                         [{"trials": 2, "jump_start": None, "sd": None, "crashed": 4}])
        page = (self.folder / "a" / "report.html").read_text("utf-8")
        self.assertEqual(page.count("4 of 4 trials crashed"), 3)
        self.assertNotRegex(page, r"\b(nan|inf)\b")


class Stops(TableTest):
    def stop(self, *args):
        """Stops a prior after its first batch of cells. The signal is blocked, so it waits in the
        new process until that is ready for it."""
        def prepare():
            signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
            os.kill(os.getpid(), signal.SIGTERM)

        self.assertIn("the same command carries on",
                      self.run_tool(*args, status=1, preexec_fn=prepare).stderr)

    @lengthy
    def test_a_stopped_prior_carries_on_to_the_same_bytes(self):
        for policy, points, worlds, batch in ((ARM_POLICY, 3, 70, 64),
                                              (TRAINED / "basketball.upn", 2, 2, 1)):
            prior = ["prior", policy, "--points", points, "--worlds", worlds, "--seed", 4, "-o"]
            self.run_tool(*prior, "whole.csv")
            self.stop(*prior, "t.csv", "--threads", 1)
            self.stop(*prior, "t.csv", "--threads", 1)
            self.assertFalse((self.folder / "t.csv").exists())
            self.assertEqual(self.run_json(*prior, "t.csv", "--json")["resumed_at"], 2 * batch)
            self.assertEqual(sorted(os.listdir(self.folder)), ["t.csv", "whole.csv"])
            self.assertEqual(len(set(self.files().values())), 1)
            (self.folder / "t.csv").unlink()

    def test_other_work_is_not_reused(self):
        size = ["--points", 10, "--worlds", 7, "--threads", 1, "--json", "-o"]
        self.run_tool("train", *self.train_arm("--param", "mass:payload=0:2", "--param",
                                               "damping:elbow=0.1:1"), "-o", "other.upn")
        self.write("moon.xml", (FIXTURES / "arm-v1.xml").read_text().replace(
            "<option ", '<option gravity="0 0 -1.6" '))
        self.stop("prior", ARM_POLICY, *size, "t.csv")
        saved = (self.folder / "t.csv.checkpoint").read_bytes()
        for checkpoint, words in [
                (saved, ["other.upn", *size]), (saved, [ARM_POLICY, "--seed", 2, *size]),
                (saved, [ARM_POLICY, "--model", "moon.xml", *size]),
                (saved, [ARM_POLICY, "--points", 11, *size[2:]]),
                (saved[:-9], [ARM_POLICY, *size]),
                (saved[:99] + bytes([saved[99] ^ 1]) + saved[100:], [ARM_POLICY, *size])]:
            self.write("t.csv.checkpoint", checkpoint)
            done = self.run_tool("prior", *words, "t.csv")
            self.assertIn("starting afresh", done.stderr)
            self.assertEqual(json.loads(done.stdout)["resumed_at"], 0)

    def test_a_run_carries_on_with_its_table(self):
        task = self.train_arm("--param", "mass:payload=0:2")
        size = ["--points", 10, "--worlds", 7, "--threads", 1]
        run = ["run", *task, *size, "--trials", 1, "--searches", 1, "--json", "-o"]
        self.run_tool(*run, "whole", stdout=subprocess.DEVNULL)
        (self.folder / "d").mkdir()
        self.stop("prior", "whole/policy.upn", *size, "-o", "d/prior.csv")
        self.assertEqual(self.run_json(*run, "d")["prior"]["resumed_at"], 64)
        self.assertEqual(self.rows("d/prior.csv"), self.rows("whole/prior.csv"))
        self.assertEqual(sorted(os.listdir(self.folder / "d")),
                         ["policy.upn", "prior.csv", "report.html"])
