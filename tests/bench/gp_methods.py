"""gp_bo.h, BoTorch and Optuna behind one interface, and the functions that they minimise.

Everything works on the unit cube, on one thread.
"""
import os
import subprocess
import time
import warnings
from typing import Any, Callable, Protocol

import numpy as np
import optuna
import torch
from botorch.acquisition import LogExpectedImprovement, qLogNoisyExpectedImprovement
from botorch.fit import fit_gpytorch_mll
from botorch.models import SingleTaskGP
from botorch.optim import optimize_acqf
from botorch.test_functions import Ackley, Branin, Hartmann
from gpytorch.mlls import ExactMarginalLogLikelihood

Point = list[float]
START_TRIALS = 5  # the peers' space-filling trials, out of the same budget

torch.set_num_threads(1)
optuna.logging.set_verbosity(optuna.logging.ERROR)
warnings.simplefilter("ignore")


class Problem:
    """A standard function on its standard domain, less its minimum: its value is the regret."""

    def __init__(self, function: Any, noise: float) -> None:
        self.function = function.double()
        self.dims: int = function.dim
        self.noise = noise

    def regret(self, point: Point) -> float:
        low, high = self.function.bounds
        x = low + (high - low) * torch.tensor([point], dtype=torch.double)
        return float(self.function.evaluate_true(x) - self.function.optimal_value)


PROBLEMS = {
    "Branin": Problem(Branin(), 2.0),
    "Hartmann-6": Problem(Hartmann(6), 0.1),
    "Ackley-5": Problem(Ackley(5), 0.5),
}


class Method(Protocol):
    seconds: float  # CPU time of the last ask

    def tell(self, point: Point, value: float) -> None: ...
    def ask(self) -> Point: ...
    def best(self) -> Point: ...


class Ours:
    """The method `none`, through gp_driver.c. It is not told whether there is noise."""

    def __init__(self, dims: int, seed: int, noisy: bool) -> None:
        driver = os.path.join(os.environ.get("BUILD", "build"), "tests/bench/gp_driver")
        self.command = [driver, str(dims), str(seed)]
        self.trials = ""
        self.seconds = 0.0

    def tell(self, point: Point, value: float) -> None:
        self.trials += " ".join(repr(float(v)) for v in [*point, value]) + "\n"

    def query(self, question: str) -> Point:
        output = subprocess.check_output([*self.command, question], input=self.trials, text=True)
        self.seconds, *point = map(float, output.split())
        return point

    def ask(self) -> Point:
        return self.query("ask")

    def best(self) -> Point:
        return self.query("best")


class BoTorch:
    """The default GP, with log EI or, under noise, log noisy EI, as its manual advises."""

    def __init__(self, dims: int, seed: int, noisy: bool) -> None:
        torch.manual_seed(seed)
        self.sobol = torch.quasirandom.SobolEngine(dims, scramble=True, seed=seed)
        self.bounds = torch.tensor([[0.0] * dims, [1.0] * dims], dtype=torch.double)
        self.noisy = noisy
        self.points: list[Point] = []
        self.values: list[Point] = []
        self.seconds = 0.0

    def tell(self, point: Point, value: float) -> None:
        self.points.append(point)
        self.values.append([-value])

    def fit(self) -> tuple[Any, Any, Any]:
        x = torch.tensor(self.points, dtype=torch.double)
        y = torch.tensor(self.values, dtype=torch.double)
        model = SingleTaskGP(x, y)
        fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
        return model, x, y

    def ask(self) -> Point:
        if len(self.points) < START_TRIALS:
            return list(self.sobol.draw(dtype=torch.double)[0].tolist())
        start = time.process_time()
        model, x, y = self.fit()
        acquisition = (qLogNoisyExpectedImprovement(model, x) if self.noisy
                       else LogExpectedImprovement(model, y.max()))
        point, _ = optimize_acqf(acquisition, self.bounds, q=1, num_restarts=10, raw_samples=512)
        self.seconds = time.process_time() - start
        return list(point[0].tolist())

    def best(self) -> Point:
        model, x, y = self.fit()
        return self.points[int((model.posterior(x).mean if self.noisy else y).argmax())]


class Optuna:
    """GPSampler, told whether there is noise."""

    def __init__(self, dims: int, seed: int, noisy: bool) -> None:
        self.space: dict[str, Any] = {
            f"x{i}": optuna.distributions.FloatDistribution(0, 1) for i in range(dims)}
        self.study = optuna.create_study(sampler=optuna.samplers.GPSampler(
            seed=seed, n_startup_trials=START_TRIALS, deterministic_objective=not noisy))
        self.pending: Any = None
        self.seconds = 0.0

    def tell(self, point: Point, value: float) -> None:
        if self.pending:
            self.study.tell(self.pending, value)
        else:
            self.study.add_trial(optuna.trial.create_trial(
                params=dict(zip(self.space, point)), distributions=self.space, value=value))
        self.pending = None

    def ask(self) -> Point:
        start = time.process_time()
        self.pending = self.study.ask(self.space)
        self.seconds = time.process_time() - start
        return [self.pending.params[name] for name in self.space]

    def best(self) -> Point:
        return [self.study.best_params[name] for name in self.space]


METHODS: dict[str, Callable[[int, int, bool], Method]] = {
    "gp_bo.h": Ours, "BoTorch": BoTorch, "Optuna": Optuna}


def mean_and_error(values: Any) -> tuple[float, float]:
    """The mean and its standard error."""
    return float(np.mean(values)), float(np.std(values, ddof=1) / np.sqrt(len(values)))
