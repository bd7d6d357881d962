"""The locomotion study: its quick mode from nothing, and the results that ship."""

import json
import math
import re
import shutil
import statistics
import subprocess
import time

from tools import RECORDS, ROOT, TRAINED, ToolTest, lengthy

SETTINGS = [robot + latents for robot in ("hopper", "walker", "cheetah") for latents in "25"]
BASELINES = ("dr", "memory", "maml")


def row(text, title, after=""):
    """The cells of the first row with this title that follows `after`."""
    line = re.search(rf"^\| {re.escape(title)} \|(.*)\|$", text[text.index(after):], re.M)
    return [cell.strip() for cell in line.group(1).split("|")]


def percent_leads(name, method, rival, milestone):
    """In each of a shipped record's 30 random worlds, which are its last."""
    record = json.loads((RECORDS / f"{name}.json").read_text())
    ours, theirs = ([case[milestone] for case in record[stage]["jump_start"][-30:]]
                    for stage in (method, rival))
    return [100 * (a - b) / statistics.mean(theirs) for a, b in zip(ours, theirs)]


class Quick(ToolTest):
    tool = "paper"

    def study(self, folder, *flags):
        return self.run_tool("locomotion", folder, "--quick", *flags)

    @lengthy
    def test_every_stage_runs_once_and_is_charged_alike(self):
        first = self.study("study")
        for name in SETTINGS:
            record = json.loads((self.folder / "study" / f"{name}.json").read_text())
            for baseline in BASELINES:
                for used, allowed in zip(record[baseline]["steps"], record["paper"]["steps"]):
                    self.assertEqual(used[-1], allowed[-1])
                    self.assertTrue(0.9 * allowed[0] <= used[0] <= allowed[0])
            self.assertEqual(record["worlds"]["steps"][0], [5 * 4, 10 * 4, 20 * 4])
            self.assertEqual(record["ceiling"]["steps"], [[25 * 4]] * 2)
            self.assertEqual(len(row(first.stdout, name)), 11)
            self.assertEqual(record["fit"]["steps"], [[4]] * 4)
            later = json.loads((self.folder / "study" / f"{name}-seed3.json").read_text())
            for baseline in BASELINES:
                self.assertEqual(later[baseline]["steps"],
                                 [steps[-1:] for steps in later["paper"]["steps"]])
                self.assertEqual(later[baseline]["recipe"], record[baseline]["recipe"])
                self.assertNotEqual(later[f"{baseline}_simulated"], record[f"{baseline}_simulated"])
        page = (self.folder / "study" / "figures.html").read_text("utf-8")
        self.assertEqual(page.count("<figure>"), 3 + 6 + 6)
        self.assertFalse(list(self.folder.rglob("*.checkpoint")))

        # The recipes with a memory differ in nothing else, so each one's history reached its net.
        tuned = json.loads((self.folder / "study" / "hopper5.json").read_text())
        scores = {tuple(tuned[stage]["returns"]) for stage in tuned
                  if stage.startswith("memory_tuning") or stage == "dr_tuning_3"}
        self.assertEqual(len(scores), 5)

        repeats = list((self.folder / "study").glob("*-*.upn"))
        self.assertEqual(len(repeats), 6 * 2 + 1)
        returns = {tuple(json.loads(path.read_text())["simulated_truth"])
                   for path in (self.folder / "study").glob("hopper5*.json")}
        self.assertEqual(len(returns), 4)
        for policy in repeats:
            policy.unlink()

        again = self.study("study")
        self.assertEqual(again.stdout, first.stdout)
        self.assertEqual(again.stderr.count("\n"), 1)

        self.refused("locomotion", "study", status=1, saying="differs in its steps")
        self.write("study/hopper2.json", '{"format": 1,\n"plan"')
        self.refused("locomotion", "study", "--quick", status=1, saying="hopper2.json, line 2")
        self.write("study/hopper2.json", '{"format": 2}')
        self.refused("locomotion", "study", "--quick", status=1, saying="newer version")

    def test_policies_can_be_kept_apart_and_are_never_replaced(self):
        flags = ("--only", "hopper2", "--part", "searches")
        self.study("study", "--policies", "mine", *flags)
        kept = {path.name: path.read_bytes() for path in (self.folder / "mine").iterdir()}
        self.assertEqual(sorted(kept), ["hopper2.csv", "hopper2.upn"])
        self.assertEqual([path.name for path in (self.folder / "study").iterdir()],
                         ["hopper2.json"])

        self.refused("locomotion", "mine", "--quick", *flags, status=2,
                     saying="would replace mine/hopper2.upn")
        self.assertEqual({path.name: path.read_bytes()
                          for path in (self.folder / "mine").iterdir()}, kept)

    @lengthy
    def test_a_killed_study_ends_with_the_same_results(self):
        record = self.folder / "killed" / "hopper5.json"
        command = self.command("locomotion", "killed", "--quick", "--only", "hopper5")
        with subprocess.Popen(command, cwd=self.folder, stdout=subprocess.DEVNULL,
                              stderr=subprocess.DEVNULL) as process:
            while process.poll() is None and not record.exists():
                time.sleep(0.001)
            process.kill()
        self.study("killed", "--only", "hopper5")
        self.study("whole", "--only", "hopper5", "--threads", 1)
        self.assertEqual(record.read_text(), (self.folder / "whole" / record.name).read_text())


class Shipped(ToolTest):
    tool = "paper"

    def setUp(self):
        super().setUp()
        shutil.copytree(RECORDS, self.folder / "records")
        self.tables = self.run_tool("locomotion", "records", "--policies", TRAINED,
                                    timeout=60).stdout

    def test_the_page_shows_what_the_records_hold(self):
        page = (ROOT / "docs" / "locomotion.md").read_text("utf-8")
        for line in self.tables.splitlines():
            self.assertIn(line, page)

    def test_a_paired_interval(self):
        record = json.loads((RECORDS / "walker5.json").read_text())
        ours, plain = ([case[0] for case in record[method]["jump_start"][5:]]
                       for method in ("worlds", "no_prior"))
        leads = [a - b for a, b in zip(ours, plain)]
        interval = 2.04523 * statistics.stdev(leads) / 30 ** 0.5
        self.assertEqual(row(self.tables, "`worlds`", after="After 5 trials")[3],
                         f"{statistics.mean(leads):+.0f} ± {interval:.0f}")

    def test_a_lead_over_all_the_settings(self):
        shares = [percent_leads(name, "paper", "no_prior", 0) for name in SETTINGS]
        by_world = [statistics.mean(world) for world in zip(*shares)]
        interval = 2.04523 * statistics.stdev(by_world) / 30 ** 0.5
        self.assertEqual(row(self.tables, "Policy Prior", after="After 5 trials")[6],
                         f"{statistics.mean(by_world):+.1f} ± {interval:.1f}%")

    def test_a_lead_over_seeds_and_worlds(self):
        leads = [[percent_leads(name + seed, "paper", "no_prior", 2)
                  for seed in ("", "-seed2", "-seed3")] for name in SETTINGS]
        by_world = [statistics.mean(world) for world in zip(*sum(leads, []))]
        pooled = statistics.mean(statistics.variance(map(statistics.mean, s)) for s in leads)
        interval = math.hypot(2.04523 * statistics.stdev(by_world) / 30 ** 0.5,  # t at 29 degrees
                              2.17881 * (pooled / 18) ** 0.5)  # and at 12
        self.assertEqual(row(self.tables, "Policy Prior after 20, over No Prior after 20")[6],
                         f"{statistics.mean(by_world):+.1f} ± {interval:.1f}%")

    def test_no_prior_is_policy_prior_less_its_rows(self):
        record = json.loads((RECORDS / "hopper5.json").read_text())
        self.assertEqual(record["paper"]["kept"], 0)
        for field in ("trials", "jump_start"):
            self.assertEqual(record["no_prior"][field], record["paper"][field])


class Newcomer(ToolTest):
    tool = "upn"

    def test_each_shipped_policy_runs_and_can_be_searched(self):
        for robot, least in (("hopper", 1000), ("walker", 1400), ("cheetah", 2400)):
            policy, table = TRAINED / f"{robot}5.upn", TRAINED / f"{robot}5.csv"
            self.assertGreater(self.run_json("eval", policy, "--episodes", 12, "--json")["return"],
                               least)
            self.assertEqual(len(table.read_text().splitlines()), 1 + 250)
        found = self.run_json("search", TRAINED / "hopper5.upn", "--prior", TRAINED / "hopper5.csv",
                              "--method", "worlds", "--trials", 5, "--json")
        self.assertGreater(found["jump_start"], 1000)
