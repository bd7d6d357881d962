"""The curve that training writes, and the report that is made from the files that exist."""

import csv
import re
import signal
import subprocess
import time

from tools import ARM, TRAINED, ToolTest

# Each step earns 3 from the first term, and the time takes ten values with a mean square of 0.0154.
TASK = ["--model", ARM, "--param", "mass:payload=0:2", "--episode-steps", 10, "--layers", 8,
        "--reward", "max(1.5, 0)=2", "--penalty", "time=10", "--reward", "-norm(tip_error)=1"]


class Curves(ToolTest):
    tool = "upn"

    def rows(self, name):
        with open(self.folder / name, newline="") as file:
            return list(csv.DictReader(file))

    def read(self, name):
        return (self.folder / name).read_bytes()

    def test_the_columns_are_the_terms_of_a_mean_step(self):
        result = self.run_json("train", *TASK, "--steps", 6000, "--curve", "c.csv", "-o", "p.upn",
                               "--json")
        rows = self.rows("c.csv")
        self.assertEqual(int(rows[-1]["steps"]), result["steps"])
        self.assertAlmostEqual(float(rows[-1]["return"]), result["return"], delta=1e-3)
        for row in rows:
            terms = [float(row[name]) for name in ("max(1.5, 0)", "time^2", "'-norm(tip_error)")]
            self.assertEqual(terms[0], 3)
            self.assertAlmostEqual(terms[1], -0.154, delta=0.02)
            self.assertAlmostEqual(sum(terms), float(row["reward"]), delta=1e-4)
            self.assertAlmostEqual(10 * sum(terms), float(row["return"]), delta=0.5)

    def test_neither_the_curve_nor_an_interruption_changes_anything(self):
        train = ["train", *TASK, "--alive", "elbow=0.5:2", "--steps", 30000]
        self.run_tool(*train, "-o", "plain.upn", "--threads", 1)
        self.run_tool(*train, "-o", "whole.upn", "--curve", "whole.csv", "--threads", 2)

        # Stop a run once its curve can be read. A kill would leave rows past the checkpoint.
        train += ["-o", "p.upn", "--curve", "c.csv", "--threads", 1]
        self.write("c.csv", "")
        process = subprocess.Popen(self.command(*train), cwd=self.folder, stderr=subprocess.DEVNULL)
        while process.poll() is None and len(self.rows("c.csv")) < 2:
            time.sleep(0.002)
        process.send_signal(signal.SIGINT)
        self.assertNotEqual(process.wait(), 0)
        self.assertTrue(self.read("whole.csv").startswith(self.read("c.csv")))
        self.write("c.csv", self.read("whole.csv")[:-20])
        self.assertIn("carrying on", self.run_tool(*train).stderr)

        self.assertEqual(self.read("c.csv"), self.read("whole.csv"))
        self.assertEqual({self.read("p.upn"), self.read("whole.upn")}, {self.read("plain.upn")})

    def test_a_curve_replaces_no_other_file(self):
        self.write("notes.csv", "steps,return\n1,2\n")
        train = ["train", "--env", "hopper", "--steps", 1, "-o", "p.upn", "--curve"]
        self.refused(*train, "notes.csv", status=2, saying="would replace")
        self.refused(*train, "./p.upn", status=2, saying="is where the policy")
        self.refused(*train, "p.upn.checkpoint", status=2, saying="is where the policy")

    def test_a_report_is_made_again_without_training(self):
        search = ["--trials", 3, "--searches", 1]
        self.run_tool("run", *TASK, "--steps", 4000, "--points", 6, "--worlds", 4, *search,
                      "--seed", 7, "--curve", "d/curve.csv", "-o", "d")
        before = self.files()
        self.run_tool("report", "d/policy.upn", *search)
        pages = [re.sub(r",? ?in [\d.]+ (s|min)\b", "", self.read(f"d/{name}.html").decode())
                 for name in ("report", "policy")]
        self.assertEqual(*[re.sub(r"(?s)Training return.*?</figure>", "", page) for page in pages])
        self.assertIn("Training return", pages[1])
        self.assertEqual({**self.files(), **before}, self.files())

        # Another policy in that folder has neither that table nor that curve.
        self.run_tool("train", *TASK, "--steps", 1, "-o", "d/other.upn")
        self.assertIn("no table", self.run_tool("report", "d/other.upn").stderr)
        page = self.read("d/other.html").decode()
        self.assertIn("Why it earns that", page)
        self.assertNotRegex(page, "Training return|No episode ended|Jump start")
        for flag, name, saying in (("--curve", "d/curve.csv", "does not end at this policy"),
                                   ("--curve", "d/prior.csv", "not a curve"),
                                   ("--prior", "d/prior.csv", "another policy's table")):
            self.refused("report", "d/other.upn", flag, name, status=1, saying=saying)
        self.refused("report", TRAINED / "hopper2.upn", "-o", "d/curve.csv", status=2,
                     saying="would replace the training curve")
