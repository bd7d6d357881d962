"""The paper's two searches, written again on scikit-learn and SciPy, beside those of gp_bo.h.

    paper_peer.py compare LIBSIMPRIOR.so [WORLDS]    searches in the shipped tables' own worlds
    paper_peer.py fixture                            writes tests/fixtures/paper_posterior.h

The paper ran on GPy and Emukit. Where it is silent, this does as they do: one length for every
axis, hyperparameters of greatest likelihood from where they last stood, and an expected
improvement that counts the noise and has to beat every target, the prior's means too.
"""
import csv
import ctypes
import sys
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import stats
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT / "examples"))
from search import Config, Prior, call, doubles  # noqa: E402

METHOD_PAPER = 1
MILESTONES = (5, 10, 20)

# Each table, and the threshold of its KS filter, which at 0.1 would leave hopper5 no prior.
TABLES = {"hopper2": 0.1, "walker2": 0.1, "cheetah2": 0.1, "cheetah5": 0.1, "hopper5": 0}


class Rows(NamedTuple):
    points: Any
    means: Any
    variances: Any


def read_table(name: str) -> tuple[Any, Any]:
    """A shipped table's settings, each scaled to its span, and its returns."""
    with open(ROOT / "examples" / "trained" / f"{name}.csv", newline="") as file:
        heading, *lines = csv.reader(file)
    cells = np.array([line[:heading.index("notes")] for line in lines], dtype=float)
    points, returns = np.split(cells, [heading.index("world_1")], axis=1)
    return (points - points.min(0)) / np.ptp(points, axis=0), returns


# ---- The paper's method ----

def passes_filter(returns: Any, threshold: float) -> Any:
    """Algorithm 1: which rows are normal enough."""
    return np.array([stats.kstest(row, stats.norm(row.mean(), row.std(ddof=1)).cdf).pvalue
                     >= threshold for row in returns])


def summarise(points: Any, returns: Any) -> Rows:
    return Rows(points, returns.mean(1), returns.var(1, ddof=1))


def fit(kernel: Any, prior: Rows, points: Any, values: Any, trial_noise: float) -> Any:
    """Equation 2 on standardised targets, with an epsilon of 1."""
    targets = np.concatenate([prior.means, values])
    noise = [*(prior.variances / targets.var() + 1), *[trial_noise] * len(values)]
    model = GaussianProcessRegressor(kernel, alpha=np.array(noise), normalize_y=True)
    return model.fit(np.concatenate([prior.points, points]), targets)


def expected_improvement(model: Any, points: Any, incumbent: float) -> Any:
    mean, sd = model.predict(points, return_std=True)
    z = (mean - incumbent) / sd
    return sd * (z * stats.norm.cdf(z) + stats.norm.pdf(z))


def search_theirs(prior: Rows, points: Any, world: Any, opening: list[int]) -> list[int]:
    """Algorithm 2 among the table's rows. Returns those that it tried."""
    kernel = ConstantKernel(1) * RBF(1) + WhiteKernel(1)
    tried = list(opening)
    while len(tried) < MILESTONES[-1]:
        model = fit(kernel, prior, points[tried], world[tried], 1e-8)
        kernel = model.kernel_
        promise = expected_improvement(model, points, max([*prior.means, *world[tried]]))
        promise[tried] = -1
        tried.append(int(promise.argmax()))
    return tried


def search_ours(library: Any, prior: Rows, points: Any, world: Any,
                opening: list[int]) -> list[int]:
    """The same by GPBO_METHOD_PAPER, with its defaults."""
    count, dims = points.shape
    low, high, setting = doubles([0] * dims), doubles([1] * dims), doubles([0] * dims)
    config = library.gpbo_default_config(dims, low, high)
    config.method = METHOD_PAPER
    config.candidate_count, config.candidates = count, doubles(points.ravel())
    if len(prior.means):
        config.prior = Prior(len(prior.means), *(doubles(part.ravel()) for part in prior),
                             config.prior.gap_variance, config.prior.trial_variance)
    search = ctypes.c_void_p()
    call(library.gpbo_create, ctypes.byref(config), ctypes.byref(search))

    tried = list(opening)
    for trial in range(MILESTONES[-1]):
        if trial == len(tried):
            call(library.gpbo_ask, search, setting)
            tried.append(int(abs(points - setting[:]).sum(1).argmin()))
        row = tried[trial]
        call(library.gpbo_tell, search, doubles(points[row]), ctypes.c_double(world[row]))
    library.gpbo_destroy(search)
    return tried


# ---- Comparing the searches ----

def regrets(world: Any, tried: list[int]) -> list[float]:
    """At each milestone: 0 if the best row has been tried, and 1 for a row of the mean return."""
    return [(world.max() - world[tried[:trials]].max()) / (world.max() - world.mean())
            for trials in MILESTONES]


def search_table(library: Any, name: str, worlds: int) -> Any:
    """Regrets by [world][without, with the prior][ours, theirs][milestone]."""
    points, returns = read_table(name)
    kept = passes_filter(returns, TABLES[name])
    found = []
    for e, world in enumerate(returns.T[:worlds]):
        # The prior is of the other worlds. Without it, both open with the same three rows.
        prior = summarise(points[kept], np.delete(returns[kept], e, axis=1))
        nothing = Rows(*(part[:0] for part in prior))
        opening = np.random.default_rng(e).choice(len(points), 3, replace=False).tolist()
        found.append([[regrets(world, search_ours(library, rows, points, world, first)),
                       regrets(world, search_theirs(rows, points, world, first))]
                      for rows, first in ((nothing, opening), (prior, []))])
    return np.array(found)


def print_rows(name: str, found: Any) -> None:
    """Each of our regrets, and by how much the script's is greater."""
    t = stats.t.ppf(0.975, len(found) - 1)
    for method, both in zip(("No Prior", "Policy Prior"), found.swapaxes(0, 1)):
        ours, excess = both[:, 0], both[:, 1] - both[:, 0]
        cells = (f"{mean:.2f} | {more:+.2f} ± {t * error:.2f}"
                 for mean, more, error in zip(ours.mean(0), excess.mean(0), stats.sem(excess)))
        print(f"| {name} | {len(found)} | {method} | {' | '.join(cells)} |", flush=True)


def compare(path: str, worlds: str = "20") -> None:
    library = ctypes.CDLL(path)
    library.gpbo_default_config.restype = Config
    print("| Table | Worlds | Search | Our regret after 5 | The script's, less ours "
          "| After 10 | The same | After 20 | The same |\n" + "|---" * 9 + "|")
    everything = []
    for name in TABLES:
        everything.append(search_table(library, name, int(worlds)))
        print_rows(name, everything[-1])
    print_rows("All", np.concatenate(everything))


# ---- The posterior, for tests/gp_bo/test_internals.c ----

def fixture() -> None:
    # A corner of a shipped table is the prior, and six rows of another world are the trials.
    rows, worlds, trial_noise = 24, 14, 0.01
    points, returns = read_table("hopper5")
    points = points.round(3)
    table, tried, queries = returns[:rows, :worlds], slice(rows - 2, rows + 4), points[-4:]
    values = returns[tried, worlds + 1]
    kept = passes_filter(table, 0.1)
    prior = summarise(points[:rows][kept], table[kept])

    # Learn a length for each axis, within bounds at which the rows count.
    kernel = ConstantKernel(1, (0.5, 2)) * RBF([0.5] * 5, (0.3, 2))
    model = fit(kernel, prior, points[tried], values, trial_noise)
    means, sds = model.predict(queries, return_std=True)

    print("/* Written by `tests/bench/paper_peer.py fixture`, with scikit-learn and SciPy. */")
    print(f"#define PAPER_ROWS {rows}\n#define PAPER_WORLDS {worlds}")
    print(f"#define PAPER_KEPT {kept.sum()}\n#define PAPER_TRIAL_NOISE {trial_noise}")
    for name, numbers in {
            "POINTS": points[:rows], "RETURNS": table, "TRIED": points[tried], "VALUES": values,
            "HYPER": np.exp(model.kernel_.theta), "QUERIES": queries, "MEANS": means, "SDS": sds,
            "EIS": expected_improvement(model, queries, max([*prior.means, *values])),
            "LOG_LIKELIHOOD": model.log_marginal_likelihood_value_}.items():
        listed = ", ".join(f"{number:.14g}" for number in np.ravel(numbers))
        print(f"static const double PAPER_{name}[] = {{{listed}}};")


if __name__ == "__main__":
    warnings.simplefilter("ignore", ConvergenceWarning)
    fixture() if sys.argv[1] == "fixture" else compare(*sys.argv[2:])
