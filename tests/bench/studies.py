"""Made-up tables of any size, and `gpbo` studies on them, for the benchmarks of whole processes."""
import json
import math
import os
import random
import subprocess
import time
from pathlib import Path
from typing import Any, NamedTuple, Sequence

BUILD = Path(os.environ.get("BUILD", "build"))


class Run(NamedTuple):
    output: Any
    seconds: float


def run(*command: object) -> Run:
    start = time.perf_counter()
    done = subprocess.run([str(word) for word in command], capture_output=True, check=True)
    seconds = time.perf_counter() - start
    return Run(json.loads(done.stdout) if done.stdout.startswith(b"{") else done.stdout, seconds)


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

    def fill(self) -> None:
        for _ in range(self.trials):
            run(*self.tell([0.05 + 0.9 * value for value in self.point()]))
