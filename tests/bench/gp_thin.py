"""`worlds` with a thin table beside `none`: jump starts after 20 trials on the shipped policies.

    make bench-thin
    python3 tests/bench/gp_thin.py [--seeds N] [POLICY ..]

A thin table is the first columns of the paper's own for that policy. All searches get the same
seeds.
"""
import argparse
import csv
import json
import os
import statistics
import subprocess
import tempfile
from pathlib import Path

UPN = Path(os.environ.get("BUILD", "build"), "upn")
TRAINED = Path("examples/trained")
PARAMETERS = 2  # of each policy below
RECORDS = Path("examples/paper/records")
TABLES = {"hopper2": TRAINED / "hopper2.csv", "bowling": RECORDS / "bowling-nine.csv",
          "basketball": RECORDS / "basketball-nine.csv"}


def jump_start(policy: str, seed: int, *flags: str) -> float:
    command = [str(UPN), "search", str(TRAINED / f"{policy}.upn"), "--trials", "20", "--seed",
               str(seed), "--threads", "1", "--json", *flags]
    return float(json.loads(subprocess.check_output(command))["jump_start"])


def write_thin_table(rows: list[list[str]], worlds: int, path: Path) -> None:
    with path.open("w", newline="") as file:
        csv.writer(file).writerows(row[:PARAMETERS + worlds] for row in rows)


def compare(policy: str, seeds: range, path: Path) -> None:
    lines = TABLES[policy].read_text().splitlines()
    rows = [row[:-1] for row in csv.reader(lines)]  # the last column holds notes
    plain = [jump_start(policy, seed, "--method", "none") for seed in seeds]
    mean = statistics.mean(plain)
    print(f"| {policy} | {mean:.4g} |", end="", flush=True)
    for worlds in 3, 6, len(rows[0]) - PARAMETERS:
        write_thin_table(rows, worlds, path)
        gains = []
        for seed, baseline in zip(seeds, plain):
            thin = jump_start(policy, seed, "--method", "worlds", "--prior", str(path))
            gains.append(100 * (thin - baseline) / mean)
        error = statistics.stdev(gains) / len(gains) ** 0.5
        print(f" {100 + statistics.mean(gains):.1f}% ± {error:.1f} |", end="", flush=True)
    print()


def main() -> None:
    parser = argparse.ArgumentParser(description="Thin tables beside no table.")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("policies", nargs="*", default=list(TABLES))
    arguments = parser.parse_args()
    print("| | `none` | 3 worlds | 6 worlds | All 9 or 10 |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for policy in arguments.policies:
            compare(policy, range(1, arguments.seeds + 1), Path(folder, "thin.csv"))


if __name__ == "__main__":
    main()
