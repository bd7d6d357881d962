"""build/upn and build/paper on Bowling and Basketball."""

import csv
import json
import math
import re
import shutil
import signal
import statistics
import subprocess
import time

from tools import FIXTURES, RECORDS, ROOT, TRAINED, ToolTest, lengthy

BOWLING, BASKETBALL = TRAINED / "bowling.upn", TRAINED / "basketball.upn"
TRAIN = ["train", "--env", "bowling", "--steps", 1000]


class Tool(ToolTest):
    tool = "upn"

    @lengthy
    def test_run_from_nothing(self):
        # The JSON parses, so Chipmunk's banner is not in it.
        result = self.run_json("run", *TRAIN[1:], "--points", 3, "--worlds", 3, "--trials", 1,
                               "--searches", 1, "-o", "out", "--json")
        self.assertEqual(result["train"]["steps"], 1000)
        self.assertEqual(list(result["search"]["methods"]), ["none", "paper", "worlds"])
        self.assertEqual(sorted(path.name for path in self.files()),
                         ["policy.upn", "prior.csv", "report.html"])
        page = (self.folder / "out" / "report.html").read_text("utf-8")
        self.assertEqual(page.count("<animateTransform"), 2 * 3)
        self.assertIn("AUCCESS on the test tasks", page)
        info = self.run_json("info", "out/policy.upn", "--json")
        self.assertEqual([p["name"] for p in info["params"]], ["friction", "restitution"])

    @lengthy
    def test_an_interrupted_run_on_other_threads_ends_with_the_same_bytes(self):
        train = ["train", "--env", "bowling", "--algo", "dr", "--steps", 4200, "-o"]
        with subprocess.Popen(self.command(*train, "b.upn", "--threads", 1), cwd=self.folder,
                              stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
            time.sleep(0.2)
            process.send_signal(signal.SIGTERM)
        self.run_tool(*train, "b.upn", "--threads", 3)
        self.run_tool(*train, "a.upn", "--threads", 2)
        self.assertEqual(len(self.files()), 2)
        self.assertEqual(len(set(self.files().values())), 1)
        self.refused("prior", "a.upn", "-o", "a.csv", status=1, saying="no parameters to set")

    def test_the_prior_is_a_grid_at_low_fidelity(self):
        with open(RECORDS / "basketball-nine.csv", newline="") as file:
            rows = [list(map(float, row[:-1])) for row in list(csv.reader(file))[1:]]
        self.assertEqual([row[:2] for row in rows[:11:10]], [[0, 0], [0.111111, 0]])
        self.assertEqual((len(rows), len(rows[0])), (100, 2 + 9))

        # Five tasks and five attempts allow only these values.
        scores = [0] + [1 - math.log(k) / math.log(6) for k in range(1, 6)]
        sums = {0}
        for _ in range(5):
            sums = {round(total + score / 5, 9) for total in sums for score in scores}
        for cell in {cell for row in rows for cell in row[2:]}:
            self.assertLess(min(abs(cell - total) for total in sums), 1e-6)

    @lengthy
    def test_the_shipped_rankers_play_well_and_use_theta(self):
        def auccess(*args):
            return self.run_json("eval", *args, "--real", "none", "--json")["return"]
        self.assertGreater(auccess(BOWLING), 0.75)
        self.assertGreater(auccess(BASKETBALL, "--truth", "0.5,0.8"), 0.8)
        self.assertLess(auccess(BASKETBALL, "--truth", "0.5,0.8", "--at", "restitution=0.4"), 0.5)
        found = self.run_json("search", BOWLING, "--prior", TRAINED / "bowling.csv", "--method",
                              "worlds", "--trials", 2, "--json")
        self.assertGreater(found["jump_start"], 0.5)

    def test_bad_input(self):
        self.refused(*TRAIN, "--latents", 5, "-o", "p.upn", status=2, saying="has 2 latents")
        self.refused("train", "--env", "darts", "-o", "p.upn", status=2, saying="basketball")
        self.refused("train", "--env", "bowling", "--steps", 3, "-o", "p.upn", status=1,
                     saying="too few to learn from")
        self.refused("train", "--env", "bowling", "--steps", "1e12", "-o", "p.upn", status=1,
                     saying="attempts")
        self.refused("eval", BOWLING, "--real", "weak", status=2, saying="damped or none")
        self.refused("eval", BOWLING, "--truth", "0.5,-1", status=2, saying="from 0 to 1")
        self.refused("search", BOWLING, "--prior", TRAINED / "hopper2.csv", status=1,
                     saying="hopper2.csv")
        self.refused("eval", FIXTURES / "toy-v1.ranker", status=1, saying="does not record")
        self.write("cut.upn", BOWLING.read_bytes()[:5000])
        self.refused("eval", "cut.upn", status=1, saying="truncated")


class Study(ToolTest):
    tool = "paper"

    @lengthy
    def test_every_stage_runs_once_and_is_charged_alike(self):
        study = ["bandits", "study", "--quick", "--only", "bowling"]
        first = self.run_tool(*study)
        record = json.loads((self.folder / "study" / "bowling.json").read_text())
        allowed = record["paper"]["steps"][0][-1]
        self.assertTrue(20 * 20 <= allowed <= 20 * 20 * 20)
        self.assertEqual(record["dr"]["steps"], [[allowed]])
        self.assertEqual(record["estimated"]["steps"], [[allowed + 20]])
        self.assertTrue(first.stdout.startswith("### 3 seeds of training"))

        # A later seed has its own rankers and budget, and needs none of its files once it is done.
        later = json.loads((self.folder / "study" / "bowling-seed3.json").read_text())
        self.assertEqual(later["dr"]["steps"], [later["paper"]["steps"][0][-1:]])
        self.assertEqual(later["estimated"]["estimate"], record["estimated"]["estimate"])
        rankers = {path.read_bytes() for path in (self.folder / "study").glob("*.upn")}
        self.assertEqual(len(rankers), 2 * 3)
        for path in (self.folder / "study").glob("*-seed*"):
            if path.suffix != ".json":
                path.unlink()

        again = self.run_tool(*study)
        self.assertEqual(again.stdout, first.stdout)
        self.assertEqual(again.stderr.count("\n"), 1)
        self.refused("bandits", "study", status=1, saying="differs in its steps")

        # The game's own name goes to the wider table. An older folder keeps the names that it has,
        # and gains the stages that it lacks.
        folder = self.folder / "study"
        self.assertIn("world_4", (folder / "bowling.csv").read_text())
        (folder / "bowling.csv").rename(folder / "bowling-wide.csv")
        (folder / "bowling-nine.csv").rename(folder / "bowling.csv")
        tables = {path: path.read_bytes() for path in folder.glob("*.csv")}
        for stage in ("readings", "no_prior", "best_reading", "fresh_paper", "fresh_worlds"):
            del record[stage]
        del record["prior"]["ending"], record["wider_prior"]["ending"]
        self.write("study/bowling.json", json.dumps(record))
        self.assertEqual(self.run_tool(*study).stdout, first.stdout)
        self.assertEqual({path: path.read_bytes() for path in folder.glob("*.csv")}, tables)

    def test_the_page_shows_what_the_records_hold(self):
        shutil.copytree(RECORDS, self.folder / "records")
        tables = self.run_tool("bandits", "records", "--policies", TRAINED, timeout=60).stdout
        page = (ROOT / "docs" / "bandits.md").read_text("utf-8")
        for line in tables.splitlines():
            self.assertIn(line, page)
        figures = (self.folder / "records" / "bandits.html").read_text("utf-8")
        self.assertEqual(figures.count("<figure>"), 2 + 3 + 2 * 9)

        record = json.loads((RECORDS / "bowling.json").read_text())
        leads = [ours[1] - theirs[0] for ours, theirs
                 in zip(record["worlds"]["jump_start"], record["dr"]["jump_start"])]
        means = [statistics.mean(leads[i:i + 5]) for i in range(0, 50, 5)]
        interval = 2.26216 * statistics.stdev(means) / 10 ** 0.5
        self.assertEqual(re.search(r"trials, less DR \| (.*?) \|", tables)[1],
                         f"{statistics.mean(means):+.3f} ± {interval:.3f}")

        # Over both seeds and worlds: Student's t has 2 degrees for the one, and 9 for the other.
        cells = []
        for name in ("bowling", "bowling-seed2", "bowling-seed3"):
            trained = json.loads((RECORDS / f"{name}.json").read_text())
            leads = [ours[2] - theirs[2] for ours, theirs
                     in zip(trained["paper"]["jump_start"], trained["no_prior"]["jump_start"])]
            cells.append([statistics.mean(leads[i:i + 5]) for i in range(0, 50, 5)])
        by_seed, by_world = ([*map(statistics.mean, rows)] for rows in (cells, zip(*cells)))
        interval = math.hypot(4.30265 * statistics.stdev(by_seed) / 3 ** 0.5,
                              2.26216 * statistics.stdev(by_world) / 10 ** 0.5)
        self.assertEqual(re.search(r"Prior after 20, less No Prior \| .*?: (.*?) \|", tables)[1],
                         f"{statistics.mean(by_seed):+.3f} ± {interval:.3f}")

        ours, theirs = ([case[0] for case in record[stage]["jump_start"]]
                        for stage in ("fresh_worlds", "fresh_paper"))
        self.assertEqual((len(ours), len(theirs)), (30, 30))
        self.assertIn(f"a share of the first | {100 * sum(ours) / sum(theirs):.1f}% |", tables)
