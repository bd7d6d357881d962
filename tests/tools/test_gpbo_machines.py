"""gpbo with what real machines have: log scales, integers, drift, spreadsheets, several robots."""

import json
import math
import random
import shutil
import subprocess

from gpbo_case import GpboTest
from tools import FIXTURES


def hill(x, y):
    return math.exp(-4 * (x - 0.7) ** 2 - 8 * (y - 0.3) ** 2)


def rows(count, slope=0.0):
    draw = random.Random(1).random
    settings = [(round(draw(), 4), round(draw(), 4)) for _ in range(count)]
    return [(x, y, round(hill(x, y) + slope * t, 5)) for t, (x, y) in enumerate(settings)]


def sheet(lines, header="x,y,value"):
    return "\n".join([header, *(",".join(map(str, line)) for line in lines)]) + "\n"


class Kinds(GpboTest):
    def test_a_gain_over_many_decades(self):
        advice = self.new("--param", "gain=1e-4:10", "x=0:1e6", study="linear").stderr
        self.assertEqual(advice.count("decades"), 1)
        done = self.new("--param", advice.split()[-1])
        self.assertEqual(done.stderr, "")
        self.assertIn("on a log scale", done.stdout)
        self.search(lambda gain: -math.log(gain / 0.003) ** 2, 20)
        self.assertLess(abs(math.log(self.best()["params"]["gain"] / 0.003)), math.log(1.5))
        self.assertIn("log₁₀ of gain", self.run_tool("report", "s", "-o", "/dev/stdout").stdout)
        self.refused("tell", "s", 1, "--at", "gain=0", status=1, saying="must be above 0")

    def test_two_registers(self):
        self.new("--param", "a=0:7:int", "b=0:5:int")
        tried = self.search(lambda a, b: -(a - 5) ** 2 - 2 * (b - 2) ** 2, 20)
        self.assertEqual({type(value) for params in tried for value in params.values()}, {int})
        self.assertEqual(len({tuple(params.values()) for params in tried}), 20)
        self.assertEqual(self.best()["params"], {"a": 5, "b": 2})
        self.refused("tell", "s", 1, "--at", "a=1.5", "b=2", status=1, saying="a must be a whole")

    def test_ranges_that_do_not_suit(self):
        for text, status, saying in (("0:1:log", 1, "above 0"), ("0:2.5:int", 1, "whole numbers"),
                                     ("1:2:3", 2, "only :log or :int"), ("1:log", 2, "'log'")):
            self.refused("new", "s", "--param", f"x={text}", status=status, saying=saying)


class Sheets(GpboTest):
    def setUp(self):
        super().setUp()
        self.new("--param", "x=0:1", "y=0:1")

    def load(self, text, *flags):
        self.write("t.csv", text)
        return self.run_tool("tell", self.study, "--from", "t.csv", *flags)

    def test_forty_rows_are_forty_tells(self):
        self.assertEqual(json.loads(self.load(sheet(rows(40))).stdout), {"told": 40, "skipped": 0})
        loaded = self.trials(), self.ask()
        self.new("--param", "x=0:1", "y=0:1", study="typed")
        for x, y, value in rows(40):
            self.tell(value, x=x, y=y)
        self.assertEqual((self.trials(), self.ask()), loaded)

    def test_all_or_none(self):
        for bad, saying in (((0.5, 7, 1), "line 42: y is outside"), ((0.5, 0.5, ""), "or void"),
                            ((0.5, "high", 1), "line 42, column 2"), ((0.5, 0.5), "has 2 cells")):
            self.write("t.csv", sheet([*rows(40), bad, *rows(2)]))
            self.refused("tell", "s", "--from", "t.csv", status=1, saying=saying)
        self.write("t.csv", sheet(rows(3), "x,y,speed"))
        self.refused("tell", "s", "--from", "t.csv", status=1, saying="--column")
        self.refused("tell", "s", 1, "--from", "t.csv", status=2, saying="with --from")

        before = self.files()
        self.run_tool("tell", "s", "--from", "t.csv", "--column", "speed")
        self.assertIn("all 3 trials", self.run_tool("undo", "s").stderr)
        self.assertEqual(self.files(), before)

    def test_a_file_told_twice_adds_only_what_is_new(self):
        self.load(sheet(rows(5)))
        self.assertIn("skipped 5 of the 5 rows", self.load(sheet(rows(5))).stderr)
        grown = self.load(sheet(rows(7) + rows(1)))
        self.assertEqual(json.loads(grown.stdout), {"told": 3, "skipped": 5})
        self.load(sheet(rows(5)), "--again")
        self.assertEqual(len(self.trials()), 13)

    def test_a_sheet_as_people_keep_it(self):
        self.new("--param", "x=0:1", "y=0:1", "z=2:2", study="fixed")
        self.load("\ufeffBench 2;;;;;;\r\nTrial;Y;X;Score;SD;Outcome;who\r\n"
                  "2;0,5;1;crashed;;;Al\r\n1;0,25;0;-1,5;0,1;ok;Bo\r\n;;;;;;\r\n3;0;0;0;;Void;\r\n")
        self.assertEqual(self.trials(), [
            {"trial": 1, "params": {"x": 0, "y": 0.25, "z": 2}, "value": -1.5, "sd": 0.1},
            {"trial": 2, "params": {"x": 1, "y": 0.5, "z": 2}, "crashed": True},
            {"trial": 3, "params": {"x": 0, "y": 0, "z": 2}, "void": True}])
        self.write("t.csv", "x,y,z,value\n0,0,3,1\n")
        self.refused("tell", "fixed", "--from", "t.csv", status=1, saying="z is outside")

    def test_a_battery_is_reported_and_sorted_rows_are_no_trend(self):
        self.load(sheet(rows(25, -0.04)))
        done = self.run_tool("best", "s")
        best = json.loads(done.stdout)
        self.assertAlmostEqual(best["trend"]["per_trial"], -0.04, delta=0.002)
        self.assertAlmostEqual(best["predicted"], hill(**best["params"]) - 1, delta=0.04)
        for text in (done.stderr, self.run_tool("ask", "s").stderr,
                     self.run_tool("show", "s").stdout,
                     self.run_tool("report", "s", "-o", "/dev/stdout").stdout):
            self.assertRegex(text, r"values fall by 0\.0[34]")

        self.new("--param", "x=0:1", "y=0:1", "--steady", study="steady")
        self.load(sheet(rows(25, -0.04)))
        self.assertNotIn("trend", self.best())
        self.new("--param", "x=0:1", "y=0:1", study="sorted")
        self.assertIn("sorted", self.load(sheet(sorted(rows(25), key=lambda row: -row[2]))).stderr)
        self.assertNotIn("trend", self.best())


class Bench(GpboTest):
    def setUp(self):
        super().setUp()
        self.new("--param", "x=0:1", "y=0:1")

    def test_three_robots_told_in_any_order(self):
        for _ in range(6):
            first, second, third = asked = self.run_json("ask", "s", "--count", 3)
            self.assertEqual(self.run_json("ask", "s", "--count", 3), asked)
            self.assertEqual(len({str(trial["params"]) for trial in asked}), 3)
            rounded = {name: round(value, 3) for name, value in second["params"].items()}
            told = [self.tell(hill(**third["params"]), "--trial", third["trial"]),
                    self.tell(hill(**rounded), **rounded), self.tell(hill(**first["params"]))]
            self.assertEqual([trial["trial"] for trial in told],
                             [third["trial"], second["trial"], first["trial"]])
            self.assertEqual((told[0]["params"], told[2]["params"]),
                             (third["params"], first["params"]))
        best = self.best()["observed"]
        self.assertGreater(best["value"], 0.99)
        self.assertIn(best, self.trials())

    def test_a_result_is_never_filed_under_a_guess(self):
        asked = self.run_json("ask", "s", "--count", 3)
        self.refused("tell", "s", 1, status=1, saying="--trial N")
        self.refused("tell", "s", 1, "--at", "x=0.5", status=1, saying="trial 3 (x=")
        self.refused("tell", "s", 1, "--trial", 4, status=1, saying="not pending")
        self.tell(1, "--trial", 2)
        self.refused("tell", "s", 1, "--trial", 2, status=1, saying="told already")

        # One robot's repeated message closes no other's trial, and undoing withdraws none.
        self.tell(2, "--trial", 1)
        self.assertEqual(self.tell(2, **asked[0]["params"])["trial"], 4)
        for _ in range(3):
            self.run_tool("undo", "s")
        self.assertEqual(self.run_json("show", "s", "--json")["all_pending"], asked)

        self.write("t.csv", sheet([*trial["params"].values(), 1] for trial in asked[:0:-1]))
        self.run_tool("tell", "s", "--from", "t.csv")
        self.assertEqual([trial["trial"] for trial in self.trials()], [3, 2])
        self.assertEqual(self.run_json("ask", "s"), asked[0])

    def test_the_sample_opens_and_carries_on(self):
        sample = FIXTURES / "gpbo_v2_bench.study"
        shutil.copy(sample, self.folder / "s")
        self.assertEqual(self.trials()[2],
                         {"trial": 5, "params": {"gain": 0.1, "taps": 4}, "value": 0.25})
        self.assertEqual([t["trial"] for t in self.run_json("ask", "s", "--count", 2)], [3, 4])
        self.tell(1, "--trial", 4)
        self.run_tool("undo", "s")
        self.assertEqual((self.folder / "s").read_bytes(), sample.read_bytes())

    def test_processes_at_once(self):
        def at_once(commands):
            started = [subprocess.Popen(self.command(*command), cwd=self.folder,
                                        stdout=subprocess.PIPE) for command in commands]
            return [json.loads(process.communicate()[0]) for process in started]

        asked = at_once([("ask", "s", "--another")] * 8)
        self.assertEqual(len({str(trial["params"]) for trial in asked}), 8)
        at_once(("tell", "s", trial["trial"], "--trial", trial["trial"]) for trial in asked)
        self.assertCountEqual(self.trials(), [{**t, "value": t["trial"]} for t in asked])


class Tables(GpboTest):
    def table(self, name, top, count):
        """Of a log gain and a whole number of taps, in worlds that all peak near `top`."""
        draw = random.Random(2).uniform
        settings = [(10 ** draw(-4, 1), draw(1, 8)) for _ in range(count)]
        lines = [(*setting, *(self.system(*setting, top * world) for world in (0.8, 1, 1.25)))
                 for setting in settings]
        return self.write(name, sheet(lines, "gain,taps,world_1,world_2,world_3"))

    @staticmethod
    def system(gain, taps, top=0.003):
        return math.exp(-math.log10(gain / top) ** 2 / 4 - (taps - 5) ** 2 / 20)

    def test_everything_together(self):
        self.new("--prior", self.table("t.csv", 0.01, 60), "--param", "gain=1e-4:10:log",
                 "taps=1:8:int")
        for round_ in range(7):
            for trial in reversed(self.run_json("ask", "s", "--count", 3)):
                self.tell(self.system(**trial["params"]) - 0.12 * round_, "--trial", trial["trial"])
        best = self.best()
        self.assertGreater(self.system(**best["params"]), 0.93)
        self.assertAlmostEqual(best["trend"]["per_trial"], -0.04, delta=0.01)

    def test_a_new_table_is_as_if_the_study_had_started_with_it(self):
        ranges = ("--param", "gain=1e-4:10:log", "taps=1:8:int")
        large = self.table("large.csv", 0.003, 420)
        results = []
        for study, old in (("a", ("--prior", large)), ("b", ()),
                           ("c", ("--prior", self.table("old.csv", 3, 40)))):
            self.new(*old, *ranges, study=study)
            self.tell(0.2, gain=1, taps=4)
            if study != "a":
                self.ask()
                self.assertIn("withdrawn", self.run_tool("prior", study, large).stderr)
            results.append((self.ask(), self.best(), (self.folder / study).read_bytes()))
        self.assertEqual(results, results[:1] * 3)
        self.assertIn(b'"smoothed":true', results[0][2])
        self.assertGreater(self.system(**results[0][0]), 0.8)

    def test_a_table_of_another_policy_or_other_parameters_is_refused(self):
        table = FIXTURES / "arm-v2.csv"
        self.new("--prior", table)
        policy = table.read_text().split("[policy ")[1][:16]
        self.write("other.csv", table.read_text().replace(policy, "0" * 16))
        self.refused("prior", "s", "other.csv", status=1, saying="start a new study")
        self.refused("prior", "s", self.table("t.csv", 1, 9), status=1, saying="parameters are")
