"""Regret of the method `none` beside BoTorch and Optuna: 20 seeds of 30 trials.

    make build/tests/bench/gp_driver && build/peers/bin/python tests/bench/gp_quality.py

A seed gives every method the same noise. The peers take most of an hour, so each of their runs is
kept in gp_quality_peers.csv as it ends; delete that file to run them again. The exit status is 1
if `none` is worse than a peer by more than two standard errors of the difference.
"""
import argparse
import csv
import itertools
import math
import pathlib
import sys

import numpy as np

from gp_methods import METHODS, PROBLEMS, mean_and_error

SEEDS = range(20)
TRIALS = 30
PEERS = ["BoTorch", "Optuna"]
CASES = list(itertools.product(PROBLEMS, ["exact", "noisy"]))
MEASURES = ["the recommended setting", "the best setting tried"]
CACHE = pathlib.Path(__file__).with_name("gp_quality_peers.csv")

Runs = dict[tuple[str, str, str, int], list[float]]


def run(method: str, name: str, noise: str, seed: int) -> list[float]:
    """One search, and its true regret by each of MEASURES."""
    problem = PROBLEMS[name]
    search = METHODS[method](problem.dims, seed, noise == "noisy")
    errors = np.random.default_rng(seed).normal(0, problem.noise * (noise == "noisy"), TRIALS)
    regrets = []
    for error in errors:
        point = search.ask()
        regrets.append(problem.regret(point))
        search.tell(point, regrets[-1] + error)
    return [problem.regret(search.best()), min(regrets)]


def run_peers() -> Runs:
    """The peers' runs: those in the cache, and the rest, which are added to it."""
    if not CACHE.exists():
        CACHE.write_text("method,function,noise,seed,recommended,best_tried\n")
    _, *rows = csv.reader(CACHE.read_text().splitlines())
    runs = {(r[0], r[1], r[2], int(r[3])): [float(r[4]), float(r[5])] for r in rows}
    for seed, (name, noise), peer in itertools.product(SEEDS, CASES, PEERS):
        key = (peer, name, noise, seed)
        if key not in runs:
            print(f"{len(runs) + 1} of {len(SEEDS) * len(CASES) * len(PEERS)}:", *key,
                  file=sys.stderr)
            runs[key] = [float(f"{regret:.5g}") for regret in run(*key)]
            with CACHE.open("a") as file:
                csv.writer(file, lineterminator="\n").writerow([*key, *runs[key]])
    return runs


def report(runs: Runs, measure: int) -> bool:
    """Print one table, and say whether `none` held its own in every row."""
    print(f"\nRegret of {MEASURES[measure]}: mean ± standard error (median)\n")
    print("| Function |", " | ".join(METHODS), "| Worse than |\n|---|---|---|---|---|")
    held = True
    for name, noise in CASES:
        regrets = {m: [runs[m, name, noise, seed][measure] for seed in SEEDS] for m in METHODS}
        stats = {m: mean_and_error(regrets[m]) for m in METHODS}
        mean, error = stats["gp_bo.h"]
        beaten_by = [p for p in PEERS if mean - stats[p][0] > 2 * math.hypot(error, stats[p][1])]
        cells = [f"{stats[m][0]:.3g} ± {stats[m][1]:.2g} ({np.median(regrets[m]):.3g})"
                 for m in METHODS]
        cells.append(", ".join(beaten_by) or "neither")
        print(f"| {name}, {noise} |", " | ".join(cells), "|")
        held = held and not beaten_by
    return held


def main() -> int:
    parser = argparse.ArgumentParser(description="Regret beside BoTorch and Optuna.")
    parser.add_argument("--peers-only", action="store_true", help="only fill the cache")
    peers_only = parser.parse_args().peers_only
    runs = run_peers()
    if peers_only:
        return 0
    for (name, noise), seed in itertools.product(CASES, SEEDS):
        runs["gp_bo.h", name, noise, seed] = run("gp_bo.h", name, noise, seed)
    return 0 if all([report(runs, measure) for measure in range(len(MEASURES))]) else 1


if __name__ == "__main__":
    sys.exit(main())
