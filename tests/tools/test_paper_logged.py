"""The study of logged trials: one cheap case from nothing, and the results that ship."""

import json
import re
import shutil
import statistics

from tools import RECORDS, ROOT, ToolTest


class Logged(ToolTest):
    tool = "paper"

    def study(self, folder, *flags):
        return self.run_tool("logged", folder, "--examples", ROOT / "examples", *flags)

    def test_a_case_runs_once_and_is_not_mixed_with_another_study(self):
        flags = ("--only", "quadrotor", "--cases", 1)
        first = self.study("study", *flags)
        record = json.loads((self.folder / "study" / "quadrotor.json").read_text())
        self.assertEqual(len(record["first 1"]["errors"]), 2)
        self.assertIn(f"| quadrotor | {record['first 1']['return']:.5g} "
                      f"| {record['worlds 1']['return']:.5g} |", first.stdout)

        again = self.study("study", *flags)
        self.assertEqual((again.stdout, again.stderr), (first.stdout, ""))
        self.refused("logged", "study", "--tuning", status=1, saying="differs in its tuning")
        self.refused("logged", "study", "--only", "hoper", status=2, saying="matches no row")

    def test_the_page_has_the_shipped_results(self):
        shutil.copytree(RECORDS / "logged", self.folder / "shipped")
        printed = self.study("shipped", "--cases", 0).stdout
        page = (ROOT / "docs" / "fitted.md").read_text("utf-8")
        for line in re.findall(r"^\|.*$", printed, re.M):
            self.assertIn(line, page)

        record = json.loads((RECORDS / "logged" / "hopper-damped.json").read_text())
        cases = [stage.split()[1] for stage in record if stage.startswith("first")]
        ours, theirs = (statistics.mean(record[f"{column} {case}"]["return"] for case in cases)
                        for column in ("first", "rival"))
        self.assertIn(f"| Hopper, damped | {100 * ours / theirs:.1f}% ±", printed)
