"""MSO and SO-PUP through the tools, and the Minitaur study: its quick mode, and what ships."""

import json
import math
import shutil
import statistics

from tools import ARM, FIXTURES, RECORDS, ROOT, TRAINED, ToolTest, lengthy

TASK = ["--model", ARM, "--param", "mass:payload=0:2", "--penalty", "tip_error=1",
        "--episode-steps", 10]


class Latents(ToolTest):
    tool = "upn"

    def test_a_latent_policy_goes_through_the_whole_method(self):
        for algo in ("mso", "pup"):
            self.tool = "upn"
            self.run_tool("train", *TASK, "--algo", algo, "--latent-size", 3, "--steps", 1,
                          "-o", algo)
            self.run_tool("prior", algo, "--points", 12, "--worlds", 4, "-o", "t.csv")
            found = self.run_json("search", algo, "--prior", "t.csv", "--trials", 3, "--json")
            self.assertEqual(list(found["best"]["params"]), ["z1", "z2", "z3"])
            self.assertEqual(len({trial["return"] for trial in found["trials"]}), 3)

            self.tool = "gpbo"
            self.run_tool("new", f"{algo}.study", "--prior", "t.csv")
            asked = self.run_json("ask", f"{algo}.study")["params"]
            self.assertTrue(all(-1 <= asked[name] <= 1 for name in ("z1", "z2", "z3")))

    def test_the_schedule_is_followed_and_counted(self):
        def train(name, *flags):
            return self.run_json("train", *TASK, "--algo", "mso", *flags, "-o", name, "--json")

        schedule = ["--update-worlds", 4, "--search-every", 2, "--search-episodes", 7,
                    "--steps", 4 * 4096]
        result = train("a", *schedule, "--search-by", "bo", "--threads", 1)
        self.assertEqual((result["search_steps"], result["steps"]), (2 * 280, 4 * 4096 + 2 * 280))
        train("b", *schedule, "--search-by", "bo", "--threads", 3)
        train("c", *schedule, "--search-by", "random")
        a, b, c = ((self.folder / name).read_bytes()[128:4000] for name in "abc")
        self.assertEqual(a, b)
        self.assertNotEqual(a, c)

        result = train("d", "--preset", "replication", "--steps", 4096)
        self.assertEqual((result["search_steps"], result["steps"]), (2 * 250, 4096 + 2 * 250))

    @lengthy
    def test_run_reports_on_the_latent(self):
        self.run_tool("run", *TASK, "--algo", "pup", "--steps", 1, "--points", 6, "--worlds", 4,
                      "--trials", 2, "-o", "out")
        self.assertEqual((self.folder / "out" / "report.html").read_text("utf-8").count(">z2<"), 1)

    def test_a_flag_of_another_algorithm_is_refused(self):
        self.refused("train", *TASK, "--search-every", 2, "-o", "a", status=2, saying="--algo mso")
        self.refused("train", *TASK, "--latent-size", 2, "-o", "a", status=2, saying="mso or pup")

    @lengthy
    def test_the_shipped_policy_walks_after_a_search(self):
        found = self.run_json("search", TRAINED / "minitaur.upn", "--method", "worlds", "--json",
                              "--prior", TRAINED / "minitaur.csv", "--trials", 4)
        self.assertGreater(found["jump_start"], 3)


class Study(ToolTest):
    tool = "paper"

    @lengthy
    def test_the_quick_mode_runs_each_stage_once(self):
        first = self.run_tool("mso", "study", "--quick")
        self.assertEqual(len(list((self.folder / "study" / "mso").glob("*.json"))), 6)
        page = (self.folder / "study" / "mso.html").read_text("utf-8")
        self.assertEqual(page.count("class='clip'"), 6)

        again = self.run_tool("mso", "study", "--quick")
        self.assertEqual(again.stdout, first.stdout)
        self.assertEqual(again.stderr.count("\n"), 1)
        self.refused("mso", "study", "--quick", "--steps", 9, "--only", "fair", status=1,
                     saying="differs in its steps")

    def test_a_released_study_keeps_its_sizes(self):
        # The fixture is examples/trained/mso/fair-dr-1.json of version 0.1.0.
        stored = (FIXTURES / "fair-dr-1-v1.json").read_text()
        (self.folder / "old" / "mso").mkdir(parents=True)
        self.write("old/mso/fair-dr-1.json", stored)
        self.assertEqual(self.run_tool("mso", "old", "--only", "fair-dr-1").stderr, "")
        self.assertEqual((self.folder / "old/mso/fair-dr-1.json").read_text(), stored)
        self.refused("mso", "old", "--only", "fair-dr-4", status=2, saying="to fair-mso-3")

    def test_the_page_shows_what_the_records_hold(self):
        shutil.copytree(RECORDS / "mso", self.folder / "records" / "mso")
        tables = self.run_tool("mso", "records", timeout=60).stdout
        page = (ROOT / "docs" / "mso.md").read_text("utf-8")
        for line in tables.splitlines():
            self.assertIn(line, page)

        records = [json.loads(path.read_text()) for path in RECORDS.glob("mso/fair-*.json")]
        self.assertEqual(len(records), 4 * 8)
        for record in records:
            self.assertAlmostEqual(record["learning"]["steps"], 6e6, delta=2 * 8192)
        means = [statistics.mean(draw[0] for draw in record["slope"]["unadapted"])
                 for record in records if "prior" not in record]
        self.assertIn(f"| {statistics.mean(means):.2f} ± {statistics.stdev(means):.2f} |", tables)

        def metres(arm, search):
            return [[draw[-1] for draw in json.loads(path.read_text())["slope"][search]]
                    for path in sorted(RECORDS.glob(f"mso/fair-{arm}-*.json"))]

        leads = [[a - b for a, b in zip(ours, theirs)]
                 for ours, theirs in zip(metres("mso", "worlds"), metres("dr", "unadapted"))]
        by_seed, by_draw = ([statistics.mean(row) for row in rows] for rows in (leads, zip(*leads)))
        interval = math.hypot(2.36462 * statistics.stdev(by_seed) / 8 ** 0.5,  # t at 7 degrees
                              2.04523 * statistics.stdev(by_draw) / 30 ** 0.5)  # and at 29
        self.assertIn(f"| {statistics.mean(by_seed):+.2f} ± {interval:.2f} |", tables)
