"""The study of the shipped Minitaur's falls: its quick mode, and the results that ship."""

import json
import shutil
import statistics

from tools import RECORDS, ROOT, TRAINED, ToolTest, lengthy


class Falls(ToolTest):
    tool = "paper"

    @lengthy
    def test_each_stage_runs_once(self):
        first = self.run_tool("falls", "study", "--quick")
        record = json.loads((self.folder / "study" / "minitaur.json").read_text())
        hard = [draw for draw in (1, 2) if record[f"tuned {draw}"]["falls"] >= 0.25]
        self.assertIn(2, hard)  # it is heavy and weak
        for draw in hard:
            self.assertIn(f"{record[f'alone {draw}']['metres']:.1f} m |\n", first.stdout)
        self.assertFalse(list(self.folder.rglob("*.checkpoint")))

        again = self.run_tool("falls", "study", "--quick")
        self.assertEqual((again.stdout, again.stderr), (first.stdout, ""))

    def test_the_page_shows_what_the_record_holds(self):
        shutil.copy(RECORDS / "minitaur.json", self.folder)
        tables = self.run_tool("falls", ".", "--policies", TRAINED).stdout
        page = (ROOT / "docs" / "mso.md").read_text("utf-8")
        for line in tables.splitlines():
            self.assertIn(line, page)

        record = json.loads((RECORDS / "minitaur.json").read_text())
        falls = [record[f"tuned {draw}"]["falls"] for draw in range(1, 31)]
        interval = 2.04523 * statistics.stdev(falls) / 30 ** 0.5
        self.assertIn(f"| After 25 trials | {100 * statistics.mean(falls):.1f}% ± "
                      f"{100 * interval:.1f} |", tables)
