"""For the benchmarks of whole processes: what one costs, and `gpbo` studies of any size."""
import json
import math
import os
import random
import resource
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple, Sequence

BUILD = Path(os.environ.get("BUILD", "build"))


class Run(NamedTuple):
    output: Any
    seconds: float


def run(*command: object) -> Run:
    start = time.perf_counter()
    done = subprocess.run([str(word) for word in command], capture_output=True)
    seconds = time.perf_counter() - start
    if done.returncode:
        raise SystemExit(f"{' '.join(map(str, command))}\n{done.stderr.decode()}")
    return Run(json.loads(done.stdout) if done.stdout.startswith(b"{") else done.stdout, seconds)


class Cost(NamedTuple):
    output: Any
    seconds: float  # of CPU
    megabytes: int  # at the peak


def cost(*command: object) -> Cost:
    """GNU time starts the command, since a child of Python would inherit Python's peak."""
    def spent() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    with tempfile.NamedTemporaryFile("r") as log:
        start = spent()
        output = run("/usr/bin/time", "-f", "%M", "-o", log.name, *command).output
        return Cost(output, spent() - start, int(log.read()) // 1024)


def noisy_return(setting: Sequence[float], world: Sequence[float], rng: random.Random) -> float:
    """Best near the world's own parameters."""
    distance = math.dist(setting, world) ** 2 / len(world)
    return 1000 * math.exp(-5 * distance) + rng.gauss(0, 50)


class Study:
    """A study of `worlds` after some trials at random settings."""

    def __init__(self, folder: str, rows: int, worlds: int, dims: int, trials: int) -> None:
        self.rng = random.Random(1)
        self.names = [f"x{d}" for d in range(dims)]
        self.table, self.path = Path(folder, "table.csv"), Path(folder, "gpbo.study")
        self.new = [BUILD / "gpbo", "new", self.path, "--prior", self.table]
        self.ask = [BUILD / "gpbo", "ask", self.path]

        self.truth, *columns = [self.point() for _ in range(worlds + 1)]
        lines = [",".join(self.names + [f"world_{e + 1}" for e in range(worlds)])]
        for setting in [self.point() for _ in range(rows)]:
            returns = [noisy_return(setting, world, self.rng) for world in columns]
            lines.append(",".join(f"{value:.6g}" for value in setting + returns))
        self.table.write_text("\n".join(lines) + "\n")
        self.trials = trials

    def point(self) -> list[float]:
        return [self.rng.random() for _ in self.names]

    def tell(self, setting: Sequence[float]) -> list[object]:
        at = [f"--at={name}={value}" for name, value in zip(self.names, setting)]
        return [BUILD / "gpbo", "tell", self.path, noisy_return(setting, self.truth, self.rng), *at]

    def fill(self) -> Cost:
        """Tells all the trials, from one file."""
        lines, path = [",".join(self.names + ["value"])], self.path.with_name("trials.csv")
        for _ in range(self.trials):
            setting = [0.05 + 0.9 * value for value in self.point()]
            value = noisy_return(setting, self.truth, self.rng)
            lines.append(",".join(map(str, [*setting, value])))
        path.write_text("\n".join(lines) + "\n")
        return cost(BUILD / "gpbo", "tell", self.path, "--from", path)
