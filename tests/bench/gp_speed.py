"""Time to fit a GP and suggest a point in six dimensions, beside BoTorch and Optuna.

    make build/tests/bench/gp_driver && build/peers/bin/python tests/bench/gp_speed.py

Each repeat gives every method the same random points of Hartmann-6, and takes its CPU time on one
thread from raw data to a proposal. The proposal is judged by the function's true value there. The
exit status is 1 if a ratio misses its target, or the proposals are worse than a peer's by more
than two standard errors of the paired difference.
"""
import argparse
import sys

import numpy as np

from gp_methods import METHODS, PROBLEMS, mean_and_error

PROBLEM = PROBLEMS["Hartmann-6"]
TARGETS = {20: 50, 270: 8, 1000: 3}  # points: times faster than the faster peer
PEERS = ["BoTorch", "Optuna"]


def suggest(method: str, count: int, seed: int) -> tuple[float, float]:
    """The seconds taken, and the proposal's regret."""
    search = METHODS[method](PROBLEM.dims, seed, False)
    for point in np.random.default_rng([count, seed]).random((count, PROBLEM.dims)).tolist():
        search.tell(point, PROBLEM.regret(point))
    proposal = search.ask()
    return search.seconds, PROBLEM.regret(proposal)


def compare(count: int, repeats: int) -> bool:
    """Print one row, and say whether it met its targets."""
    runs = np.array([[suggest(m, count, seed) for m in METHODS] for seed in range(repeats)])
    seconds = dict(zip(METHODS, np.median(runs[:, :, 0], axis=0)))
    regrets = dict(zip(METHODS, runs[:, :, 1].T))
    ratio = min(seconds[peer] for peer in PEERS) / seconds["gp_bo.h"]
    excess = [mean_and_error(regrets["gp_bo.h"] - regrets[peer]) for peer in PEERS]
    cells = [f"{seconds[m] * 1e3:,.1f} ms" for m in METHODS]
    cells += [f"{ratio:.1f}x ({TARGETS[count]}x)"]
    cells += ["{:.2f} ± {:.2f}".format(*mean_and_error(regrets[m])) for m in METHODS]
    print(f"| {count} |", " | ".join(cells), "|", flush=True)
    return bool(ratio >= TARGETS[count]) and all(mean <= 2 * error for mean, error in excess)


def main() -> int:
    parser = argparse.ArgumentParser(description="Speed beside BoTorch and Optuna.")
    parser.add_argument("--repeats", type=int, default=11, help="data sets of each size")
    repeats = parser.parse_args().repeats
    for method in METHODS:
        suggest(method, min(TARGETS), 0)  # lazy imports and first calls are not timed

    print("| Points |", " | ".join(METHODS), "| Ratio (target) |",
          " | ".join(f"Regret: {m}" for m in METHODS), "|\n" + "|---" * 8 + "|")
    return 0 if all([compare(count, repeats) for count in TARGETS]) else 1


if __name__ == "__main__":
    sys.exit(main())
