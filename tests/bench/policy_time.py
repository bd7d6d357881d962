"""CPU time to a policy, against earlier versions, Stable-Baselines3 and a bare mj_step loop.

The targets in time.mk run it. Every run has one thread, and its result is kept as soon as it ends,
so a stage that is started again does only what is missing.

The time that counts is that of whole runs, since the learning rate is spread over the budget. The
baseline is trained on three seeds, and its policies' mean return is the mark. Budgets then go up or
down by factors of root 2, to the least at which three new policies reach that mark on average.
"""
import argparse
import json
import math
import re
import shutil
import statistics
import tempfile
from pathlib import Path
from typing import Any, Callable, NamedTuple

from studies import BUILD, cost

HERE = Path(__file__).resolve().parent
EXAMPLES = HERE.parents[1] / "examples"
JUDGING_SEED = 1000  # every policy is judged on the same fresh episodes

Run = dict[str, Any]


class Robot(NamedTuple):
    title: str
    task: str | Path  # a built-in robot, or a task file
    steps: int  # the baseline's budget
    is_released: bool  # whether the released version is its baseline
    episodes: int = 200  # that judge a policy
    model: str = ""  # a public one, as a pattern under --models


G1 = Robot("Menagerie's G1", HERE / "tasks/g1.yaml", 20_000, False, model="unitree_g1/scene.xml")
ROBOTS = {  # the cheapest first
    "reacher": Robot("The five-joint arm", EXAMPLES / "robots/reacher/task.yaml", 2_000_000, False),
    "quadrotor": Robot("The quadrotor", EXAMPLES / "robots/quadrotor/task.yaml", 2_000_000, False),
    "arm": Robot("The tutorial's arm", EXAMPLES / "arm/task.yaml", 2_000_000, True),
    "hopper": Robot("Hopper", "hopper", 2_000_000, True),
    "minitaur": Robot("Minitaur", "minitaur", 1_000_000, True, 100),
    "walker": Robot("Walker", "walker", 1_500_000, True, 100),
    "cheetah": Robot("Cheetah", "cheetah", 700_000, True, 50),
    "so100": Robot("Menagerie's SO-ARM100", HERE / "tasks/so100.yaml", 300_000, False, 100,
                   "trs_so_arm100/scene.xml"),
    "ant": Robot("Gymnasium's Ant", HERE / "tasks/ant.yaml", 300_000, False, 40,
                 "mujoco/assets/ant.xml"),
    "quadruped": Robot("The quadruped", EXAMPLES / "robots/quadruped/task.yaml", 2_000_000, False,
                       40),
}

# The released version reads no task file, so this is examples/arm/task.yaml as flags.
ARM_FLAGS = ["--model", EXAMPLES / "arm/arm.xml", "--episode-steps", 150,
             "--penalty", "tip_error=100", "--observe", "joints", "--set", "delay=0.04",
             "--param", "mass:payload=0:2", "--param", "damping:elbow=0.1:1"]

# The keys of a task file that a baseline does not know. It gets all the others.
NEWER_KEYS = "mirror|activation|critic-activation"

# The quadruped's usual training, which is set beside a bare loop of as many actions.
WALKING_STEPS = 6_000_000


def call(*command: object) -> Any:
    """A command's JSON, with its CPU seconds and peak megabytes."""
    spent = cost(*command)
    return {**spent.output, "seconds": round(spent.seconds, 2), "megabytes": spent.megabytes}


class Results:
    """One stage's file: a result for each of its runs, by name."""

    def __init__(self, stage: str) -> None:
        self.path = options.results / f"{stage}.json"
        self.runs: dict[str, Any] = json.loads(self.path.read_text()) if self.path.exists() else {}

    def get(self, name: str, measure: Callable[[], Any]) -> Any:
        if name not in self.runs:
            self.keep(name, measure())
        return self.runs[name]

    def keep(self, name: str, result: Any) -> None:
        self.runs[name] = result
        print(self.path.stem, name, result, flush=True)
        lines = [f"{json.dumps(key)}: {json.dumps(value)}" for key, value in self.runs.items()]
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.path.with_suffix(".new").write_text("{" + ",\n ".join(lines) + "}\n")
        self.path.with_suffix(".new").replace(self.path)

    def has_budget(self, who: str) -> bool:
        """Whether the search for a budget has ended, on as many seeds as are asked for."""
        return who in self.runs and self.runs[who]["seeds"] >= options.seeds

    def seeds(self, who: str, steps: int, measure: Callable[[int, int], Run]) -> list[Run]:
        return [self.get(f"{who} {steps} {seed}", lambda: measure(steps, seed))
                for seed in range(1, options.seeds + 1)]


def mean(runs: list[Run], key: str) -> float:
    return statistics.mean(run[key] for run in runs)


# ---- Training and judging ----

def flags_of(robot: Robot) -> list[object]:
    if isinstance(robot.task, str):
        return ["--env", robot.task]
    if not robot.model:
        return ARM_FLAGS if robot.is_released else ["--task", robot.task]
    found = sorted(options.models.rglob(robot.model)) if options.models else []
    if not found:
        raise SystemExit(f"{robot.title} needs MODELS=DIR, a folder with {robot.model} in it")
    return ["--task", robot.task, "--model", found[0]]


def baseline_flags(robot: Robot) -> list[object]:
    if isinstance(robot.task, str) or robot.model or robot.is_released:
        return flags_of(robot)
    plain = work / "task.yaml"
    plain.write_text(re.sub(rf"(?m)^({NEWER_KEYS}):.*$", "", robot.task.read_text()))
    return ["--task", plain, "--model", robot.task.with_name("model.xml")]


def train(tool: Path, flags: list[object], steps: int, seed: int) -> Run:
    """Leaves the policy in work/policy.upn."""
    (work / "policy.upn").unlink(missing_ok=True)
    return call(tool, "train", *flags, "--steps", steps, "--seed", seed, "--threads", 1, "--json",
                "-o", work / "policy.upn")


def judge(episodes: int) -> Any:
    return call(upn, "eval", work / "policy.upn", "--episodes", episodes, "--seed", JUDGING_SEED,
                "--threads", 1, "--json")


def run_of(tool: Path, flags: list[object], episodes: int) -> Callable[[int, int], Run]:
    def run(steps: int, seed: int) -> Run:
        trained = train(tool, flags, steps, seed)
        return {"seconds": trained["seconds"], "return": round(judge(episodes)["return"], 3),
                "coarse": trained.get("coarse")}
    return run


def find_budget(results: Results, who: str, steps: int, rungs: range, first: int,
                measure: Callable[[int, int], Run], reaches: Callable[[list[Run]], bool]) -> None:
    """Tries budgets of steps * 2^(rung / 2): down until one fails, or up until one reaches."""
    def tried(rung: int) -> dict[str, Any]:
        budget = int(round(steps * 2 ** (rung / 2), -3))
        runs = results.seeds(who, budget, measure)
        return {"steps": budget, "reached": reaches(runs), "seeds": len(runs)}

    # a search with more seeds starts where the one with fewer ended
    if who in results.runs:
        first = round(2 * math.log2(results.runs[who]["steps"] / steps))
    rung, best = first, tried(first)
    while not best["reached"] and rung + 1 in rungs:
        rung += 1
        best = tried(rung)
    while best["reached"] and rung <= first and rung - 1 in rungs and tried(rung - 1)["reached"]:
        rung -= 1
        best = tried(rung)
    results.keep(who, best)


def measure_robot(name: str) -> None:
    robot, results = ROBOTS[name], Results(name)
    if results.has_budget("ours"):
        return
    tool = options.released if robot.is_released else options.before
    old = results.seeds("baseline", robot.steps,
                        run_of(tool, baseline_flags(robot), robot.episodes))
    find_budget(results, "ours", robot.steps, range(-6, 3), -1,
                run_of(upn, flags_of(robot), robot.episodes),
                lambda runs: mean(runs, "return") >= mean(old, "return"))


def measure_peer() -> None:
    """It is slow, so it gets no more steps than ours needed."""
    def run(steps: int, seed: int) -> Run:
        got = call(options.peer, "-B", HERE / "ppo_peer_run.py", steps, seed)
        return {"seconds": round(got["training_seconds"], 2), "return": round(got["return"], 3)}

    results = Results("hopper")
    if not results.has_budget("ours"):
        raise SystemExit("run `make bench-time ROWS=hopper` first")
    hopper, ours = ROBOTS["hopper"], results.runs["ours"]
    mark = mean(runs_at(results, "baseline", hopper.steps, ours), "return")

    # the stages may have run on other machines, so ours is timed again beside it
    results.seeds("beside", ours["steps"], run_of(upn, flags_of(hopper), hopper.episodes))
    find_budget(results, "peer", ours["steps"], range(-4, 1), 0, run,
                lambda runs: mean(runs, "return") >= mark)


# ---- Against the floors ----

def beside_bare(policy: Path, steps: int) -> list[Run]:
    """Three repeats, each with the seconds for an action of training and of mj_step alone."""
    repeats = [call(bare, "steps", policy, steps) for _ in range(3)]
    return [{key: repeat[key] for key in ("training", "bare")} for repeat in repeats]


def briefly_trained(robot: Robot, steps: int) -> Path:
    train(upn, flags_of(robot), steps, 1)
    return work / "policy.upn"


def measure_memory() -> Run:
    one = call(bare, "load", flags_of(G1)[-1])
    return {"model": round(one["bytes"] / 2 ** 20), "one copy": one["megabytes"],
            "training": train(upn, flags_of(G1), 1, 1)["megabytes"]}


def measure_whole_training() -> list[Run]:
    robot = ROBOTS["quadruped"]
    run = run_of(upn, flags_of(robot), robot.episodes)
    return [run(WALKING_STEPS, seed) for seed in range(1, options.seeds + 1)]


FLOORS: dict[str, Callable[[], Any]] = {
    "memory": measure_memory,
    "arm": lambda: beside_bare(briefly_trained(ROBOTS["arm"], 100_000), 50_000),
    "walking": lambda: beside_bare(EXAMPLES / "robots/quadruped/policy.upn", 20_000),
    "whole": measure_whole_training,
    "ant": lambda: beside_bare(briefly_trained(ROBOTS["ant"], 10_000), 8_000),
    "g1": lambda: beside_bare(briefly_trained(G1, 1), 2_000),
}
FLOOR_TITLES = {"g1": G1.title, "ant": ROBOTS["ant"].title, "walking": ROBOTS["quadruped"].title,
                "arm": ROBOTS["arm"].title}


# ---- Tables ----

def runs_at(results: Results, who: str, steps: int, found: Run) -> list[Run]:
    """The runs of one budget, on the seeds that a search had."""
    return [results.runs[f"{who} {steps} {seed}"] for seed in range(1, found["seeds"] + 1)]


def spread(runs: list[Run], key: str) -> str:
    values = [run[key] for run in runs]
    digits = ".0f" if abs(mean(runs, key)) >= 100 else ".3g"
    ends = f" ({min(values):{digits}} to {max(values):{digits}})" if len(runs) > 1 else ""
    return f"{mean(runs, key):{digits}}{ends}"


def cells(runs: list[Run], steps: int) -> str:
    return f"{steps / 1e6:.2g} | {spread(runs, 'return')} | {mean(runs, 'seconds'):.3g}"


def print_robots() -> None:
    print("| Robot | Seeds | Baseline: million steps | return | seconds | Now: million steps | "
          "return | seconds | Ratio |\n" + "|---" * 9 + "|")
    ratios = []
    for name, robot in ROBOTS.items():
        results = Results(name)
        if "ours" not in results.runs:
            continue
        found = results.runs["ours"]
        old = runs_at(results, "baseline", robot.steps, found)
        new = runs_at(results, "ours", found["steps"], found)
        ratios.append(mean(old, "seconds") / mean(new, "seconds"))
        print(f"| {robot.title} | {len(new)} | {cells(old, robot.steps)} | "
              f"{cells(new, found['steps'])} | "
              f"{'' if found['reached'] else 'not reached: under '}{ratios[-1]:.1f}× |")
    if ratios:
        print(f"\nTheir geometric mean is {statistics.geometric_mean(ratios):.1f}×.\n")

    results = Results("hopper")
    if "peer" in results.runs:
        found = results.runs["peer"]
        peer = runs_at(results, "peer", found["steps"], found)
        ours = runs_at(results, "beside", results.runs["ours"]["steps"], found)
        print(f"Stable-Baselines3 on Hopper: {cells(peer, found['steps'])} | "
              f"{'' if found['reached'] else 'not reached: over '}"
              f"{mean(peer, 'seconds') / mean(ours, 'seconds'):.1f}× our "
              f"{mean(ours, 'seconds'):.3g} s\n")


def print_floors() -> None:
    results = Results("floors")
    print("| Model | Training, µs an action | The bare loop | Ratio, % |\n|---|---|---|---|")
    for name, title in FLOOR_TITLES.items():
        if runs := results.runs.get(name):
            shares = [{"share": round(100 * run["bare"] / run["training"])} for run in runs]
            print(f"| {title} | {1e6 * mean(runs, 'training'):.3g} | "
                  f"{1e6 * mean(runs, 'bare'):.3g} | {spread(shares, 'share')} |")
    if "walking" in results.runs and (whole := results.runs.get("whole")):
        floor = WALKING_STEPS * mean(results.runs["walking"], "bare")
        print(f"\nThe quadruped's whole training takes {spread(whole, 'seconds')} s, to a return "
              f"of {spread(whole, 'return')}. As many actions take the bare loop {floor:.0f} s.")
    if "memory" in results.runs:
        sizes = results.runs["memory"].items()
        print("\nMegabytes:", ", ".join(f"{key} {size:.0f}" for key, size in sizes))


def main() -> None:
    if options.stage == "robots":
        for name in options.rows or ROBOTS:
            measure_robot(name)
    elif options.stage == "peer":
        measure_peer()
    elif options.stage == "floors":
        for name in options.rows or FLOORS:
            Results("floors").get(name, FLOORS[name])
    print_robots()
    print_floors()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stage", choices=["robots", "peer", "floors", "tables"])
    parser.add_argument("rows", nargs="*")
    parser.add_argument("--results", type=Path, default=HERE / "results")
    parser.add_argument("--seeds", type=int, choices=range(1, 11), default=3)
    for path_flag in "--models", "--released", "--before", "--peer":
        parser.add_argument(path_flag, type=Path)
    options = parser.parse_args()
    known = [*ROBOTS] if options.stage == "robots" else [*FLOORS]
    if not set(options.rows) <= set(known):
        parser.error(f"the rows are: {' '.join(known)}")

    # copies of the tools, so that a rebuild does not disturb a long stage
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        upn, bare = work / "upn", work / "bare"
        for built in BUILD / "upn", BUILD / "tests/bench/bare":
            if built.exists():
                shutil.copy(built, work)
        main()
