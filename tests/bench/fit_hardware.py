"""The fit on logs of a real double pendulum: fitted to one, and judged on four others.

    make bench-hardware LOGS=FOLDER
    python3 tests/bench/fit_hardware.py FOLDER

docs/fit.md says where the logs are. It fails unless each error is at most half the first guess's,
and their mean is below that of the lab's own model.
"""
import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

UPN = Path(os.environ.get("BUILD", "build"), "upn")
FITTED = "excite_00"
JUDGED = ["excite_03", "excite_06", "excite_12", "swing_up"]
LAB_ERROR = 0.181  # radians
COLUMNS = ["shoulder=pos_meas1", "elbow=pos_meas2", "shoulder.speed=vel_meas1",
           "elbow.speed=vel_meas2", "shoulder.control=tau_meas1", "elbow.control=tau_meas2"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="holds excite_00.csv and the other four")
    folder = parser.parse_args().folder
    logs = [str(folder / f"{name}.csv") for name in [FITTED, *JUDGED]]
    with tempfile.TemporaryDirectory() as scratch:
        run = subprocess.run([str(UPN), "fit", "examples/pendulum/task.yaml", logs[0], "--judge",
                              *logs[1:], "--column", *COLUMNS, "--json", "-o",
                              str(Path(scratch, "fitted.upn"))], stdout=subprocess.PIPE)
    if run.returncode != 0:
        sys.exit(run.returncode)

    result = json.loads(run.stdout)
    print("| Log | First guess | Fitted |\n|---|---|---|")
    for name, row in zip([FITTED, *JUDGED], result["fitted"] + result["judged"]):
        print(f"| `{name}` | {row['before']:.3f} | {row['after']:.3f} |")
    before, after = (statistics.mean(row[key] for row in result["judged"])
                     for key in ("before", "after"))
    print(f"| Mean of the last four | {before:.3f} | {after:.3f} |")
    if after >= LAB_ERROR or any(row["after"] > row["before"] / 2 for row in result["judged"]):
        sys.exit("an error is too large")


if __name__ == "__main__":
    main()
