"""Measures the three robots, and compares ways to train each for its stand-in real robot.

    python3 examples/robots/compare.py [ROBOT ..] [--methods NAME,..] [--seeds N,..] [--show]

It needs `upn` on the PATH. A stage trains one policy and tests it. Its result goes into
ROBOT/results/, and a stage that has one is skipped. All methods share a budget, seeds and episodes.
"""

import argparse
import json
import re
import statistics
import struct
import subprocess
import zlib
from pathlib import Path
from typing import Any, Callable

HERE = Path(__file__).resolve().parent
METHODS = {"nominal": ("nominal", 0), "dr": ("dr", 0), "dr-memory": ("dr", 2),
           "upn": ("upn", 0), "upn-memory": ("upn", 2)}  # each one's --algo and --history
TITLES = {"nominal": "Nominal physics", "dr": "Randomisation", "dr-memory": "Randomisation, memory",
          "upn": "Universal", "upn-memory": "Universal, memory"}
FRESH = 1000  # added to a policy's seed, for the episodes that test it
NONE = 1e9  # the error of a policy that finished no flight

Figures = dict[str, float]
Stage = dict[str, Figures]  # in "simulation", and on the stand-in after "0", "1" or "5" trials
Evaluate = Callable[..., Any]  # `upn eval` on one policy in one place, given further flags


def quadruped(evaluate: Evaluate) -> Figures:
    """Over all steps; and then with the stick at rest and no pushes, once it has settled."""
    moving = evaluate("--zero-share", "stick=0", "--measure", "speed_error",
                      "--measure", "turn_error", "--measure", "touchdowns / dt")
    speed, turn, feet = moving["measures"].values()
    still = evaluate("--command", "stick=0,0,0", "--vary", "push:trunk=0:0",
                     "--episode-steps", 150, "--measure", "speed_error * (time > 1) * 3 / 2",
                     "--measure", "sum(touchdowns) / 4 / dt * (time > 1) * 3 / 2")
    drift, shuffling = still["measures"].values()
    return {"speed error, m/s": speed, "return": moving["return"], "yaw-rate error, rad/s": turn,
            "falls, %": 100 * moving["ended_early"],
            "touchdowns of the busiest foot, /s": max(feet),
            "speed at rest, m/s": drift, "touchdowns at rest, /s": shuffling}


def reacher(evaluate: Evaluate) -> Figures:
    """The error is an episode's mean over its last half second."""
    result = evaluate("--each", "--measure", "distance * (time > 1.51) * 4")
    errors = [value for episode in result["each"] for value in episode["measures"].values()]
    return {"median error, mm": 1000 * statistics.median(errors), "return": result["return"],
            "largest move of a command, rad": result["actions"]["largest_change"]}


def quadrotor(evaluate: Evaluate) -> Figures:
    """From a tilt of 60 degrees. It has recovered if it keeps within 20 cm from 2 s to 5 s."""
    result = evaluate("--start", "root.tilt=1.0472:1.0472", "--start", "root.speed=-0.5:0.5",
                      "--episode-steps", 250, "--each",
                      "--measure", "distance * (time > 2.01) * 5 / 3",
                      "--measure", "(distance > 0.2) * (time > 2.01)")
    flown = [list(episode["measures"].values())
             for episode in result["each"] if episode["steps"] == 250]
    recovered = sum(astray == 0 for _, astray in flown)
    return {"mean error, cm": 100 * statistics.mean(row[0] for row in flown) if flown else NONE,
            "return": result["return"], "recoveries, %": 100 * recovered / result["episodes"]}


# How each robot is judged, with its main figure first; and its table's settings and worlds.
ROBOTS = {"reacher": (reacher, 64, 32), "quadrotor": (quadrotor, 64, 32),
          "quadruped": (quadruped, 24, 12)}


def run_stage(robot: str, method: str, seed: int, options: argparse.Namespace) -> Stage:
    """Trains a policy, and returns its figures in simulation and on the stand-in."""
    judge, points, worlds = ROBOTS[robot]
    task = HERE / robot / "task.yaml"
    policy = options.work / f"{robot}-{method}-{seed}.upn"
    table = policy.with_suffix(".csv")
    real = [word for key, value in re.findall(r"^(truth|real): (.*)$", task.read_text(), re.M)
            for word in (f"--{key}", value.replace(" ", ""))]

    def upn(*words: object, seed: int = seed) -> Any:
        command = ["upn", *map(str, words), "--seed", str(seed), "--json"]
        threads = ["--threads", options.threads] if options.threads else []
        return json.loads(subprocess.check_output(command + threads))

    def test(*place: str) -> Figures:
        return judge(lambda *flags: upn("eval", policy, "--episodes", options.episodes,
                                        *place, *flags, seed=seed + FRESH))

    def test_at(setting: dict[str, float]) -> Figures:
        return test(*real, *(f"--at={name}={value}" for name, value in setting.items()))

    # train, unless an interrupted stage has left its policy
    if not policy.exists():
        steps = ["--steps", options.steps] if options.steps else []
        algo, history = METHODS[method]
        upn("train", "--task", task, "--algo", algo, "--history", history, *steps, "-o", policy)
    figures = {"simulation": test()}
    if not method.startswith("upn"):
        return {**figures, "0": test(*real)}

    # with no trial the setting is the middle of each range; with some, it is the search's choice
    upn("prior", policy, "--points", points, "--worlds", worlds, "-o", table)
    ranges = json.loads(subprocess.check_output(["upn", "info", policy, "--json"]))["params"]
    figures["0"] = test_at({each["name"]: (each["low"] + each["high"]) / 2 for each in ranges})
    for trials in ("1", "5"):
        found = upn("search", policy, "--prior", table, "--method", "worlds",
                    "--trials", trials, *real)
        figures[trials] = test_at(found["best"]["params"]) if found["best"] else figures["0"]
    return figures


def own_method(robot: str) -> str:
    """The method that its task file trains with no flags."""
    return "upn-memory" if "\nhistory:" in (HERE / robot / "task.yaml").read_text() else "upn"


def ship(robot: str, work: Path) -> None:
    """Puts seed 1's policy beside its model, less this machine's path, and makes its table."""
    trained = (work / f"{robot}-{own_method(robot)}-1.upn").read_bytes()
    body = re.sub(rb'"path": "[^"]*"', f'"path": "{robot}/model.xml"'.encode(), trained[20:])
    body = re.sub(rb'"from_policy": "[^"]*"', b'"from_policy": "model.xml"', body)
    policy = HERE / robot / "policy.upn"
    policy.write_bytes(trained[:12] + struct.pack("<II", 20 + len(body), zlib.crc32(body)) + body)
    _, points, worlds = ROBOTS[robot]
    subprocess.check_call(["upn", "prior", str(policy), "--points", str(points),
                           "--worlds", str(worlds), "-o", str(policy.with_name("prior.csv"))])


def summary(stages: list[Stage], place: str, name: str) -> str:
    """The median over the seeds, and their range."""
    values = [stage[place][name] for stage in stages]
    if not values:
        return "not run"
    low, middle, high = ("no flight" if x == NONE else f"{x:.0f}" if abs(x) >= 100 else f"{x:.3g}"
                         for x in (min(values), statistics.median(values), max(values)))
    return f"{middle} ({low} to {high})" if len(values) > 1 else middle


def show(robot: str, folder: Path) -> None:
    """Prints the task file's own policies in simulation, and then every method on the stand-in."""
    stages = {method: [json.loads(one.read_text()) for one in folder.glob(f"{method}-[0-9]*.json")]
              for method in METHODS}
    names = [*next((done[0]["simulation"] for done in stages.values() if done), {"return": 0.0})]
    own = stages[own_method(robot)]
    print(f"\n| The {robot} in simulation | {len(own)} seeds |\n|---|---|")
    for name in names:
        print(f"| {name} | {summary(own, 'simulation', name)} |")

    print(f"\n| The {robot}'s stand-in | Trials | Seeds |", " | ".join(names[:4]), "|")
    print("|---" * (3 + len(names[:4])) + "|")
    for method, done in stages.items():
        for trials in ("0", "1", "5") if method.startswith("upn") else ("0",):
            cells = " | ".join(summary(done, trials, name) for name in names[:4])
            print(f"| {TITLES[method]} | {trials} | {len(done)} | {cells} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("robots", nargs="*", metavar="ROBOT", help=", ".join(ROBOTS))
    parser.add_argument("--methods", default=",".join(METHODS))
    parser.add_argument("--seeds", default="1,2,3")
    parser.add_argument("--show", action="store_true", help="run nothing, and print what there is")
    parser.add_argument("--ship", action="store_true", help="then replace policy.upn and prior.csv")
    parser.add_argument("--work", type=Path, default=HERE.parents[1] / "build/robots",
                        help="the folder for policies and tables")
    parser.add_argument("--steps", help="another budget; the results then stay in --work")
    parser.add_argument("--episodes", default="100", help="the same holds for this")
    parser.add_argument("--threads")
    options = parser.parse_args()
    methods = options.methods.split(",")
    for name in {*options.robots} - {*ROBOTS} | {*methods} - {*METHODS}:
        parser.error(f"there is no robot or method called {name}")

    # a run of another size must not pass for the one that is reported
    usual = not options.steps and options.episodes == "100"
    options.work /= "." if usual else f"{options.steps}-steps-{options.episodes}-episodes"
    for robot in options.robots or ROBOTS:
        folder = HERE / robot / "results" if usual else options.work / robot
        for seed in [] if options.show else map(int, options.seeds.split(",")):
            for method in methods:
                result = folder / f"{method}-{seed}.json"
                if not result.exists():
                    for needed in (folder, options.work):
                        needed.mkdir(parents=True, exist_ok=True)
                    partial = result.with_suffix(".partial")
                    partial.write_text(json.dumps(run_stage(robot, method, seed, options)) + "\n")
                    partial.replace(result)
        show(robot, folder)
        if options.ship:
            ship(robot, options.work)


if __name__ == "__main__":
    main()
