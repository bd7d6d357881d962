"""Each command, on a small input and a large one, beside its floor or its peer.

`make bench-commands` runs it. All times are CPU times, on one thread.
"""
import argparse
import ctypes
import os
import re
import tempfile
import time
from pathlib import Path
from typing import Callable

from policy_time import EXAMPLES, G1, HERE
from studies import BUILD, Cost, Study, cost, run

os.environ["OPENBLAS_NUM_THREADS"] = "1"  # before NumPy loads it
import numpy  # noqa: E402
import onnxruntime  # noqa: E402

UPN, GPBO, BARE = BUILD / "upn", BUILD / "gpbo", BUILD / "tests/bench/bare"
REACHER = EXAMPLES / "robots/reacher"
ONE_THREAD = "--threads", 1
JUDGING_EPISODES = 100  # that `search` and `report` play at the end


def each_call(work: Callable[[], object], seconds: float = 0.2) -> float:
    start, calls = time.process_time(), 0
    while not calls or time.process_time() - start < seconds:
        for _ in range(batch := 1 + calls // 4):
            work()
        calls += batch
    return (time.process_time() - start) / calls


def short(number: float) -> str:
    return f"{number:.0f}" if number >= 10 else f"{number:.2g}"


def beside(seconds: float, floor: float) -> str:
    return f"{short(seconds)} s, {seconds / floor:.1f}×"


def print_table(heading: list[str], rows: dict[str, list[str]]) -> None:
    lines = [heading, *([name, *cells] for name, cells in rows.items())]
    first, *rest = ["| " + " | ".join(line) + " |" for line in lines]
    print(first, "|---" * len(heading) + "|", *rest, "", sep="\n", flush=True)


def print_columns(corner: str, columns: dict[str, dict[str, str]]) -> None:
    names = next(iter(columns.values()))
    print_table([corner, *columns], {name: [c[name] for c in columns.values()] for name in names})


# ---- A robot's commands, beside one load of its model and the mj_step calls of their episodes ----

def time_robot(task: Path, model: Path, length: int, work: Path) -> dict[str, str]:
    flags = ["--task", task, "--model", model, "--episode-steps", length]
    policy, log, fitted = work / "policy.upn", work / "log.csv", work / "fitted.upn"
    trained = cost(UPN, "train", *flags, "--steps", 1, *ONE_THREAD, "--json", "-o", policy)
    load = min(cost(BARE, "load", model).seconds for _ in range(2))
    action = run(BARE, "play", policy, 30).output["bare"]
    cells = {"The floor: a load, and an action": f"{short(load)} s, {short(1e6 * action)} µs"}

    def add(name: str, spent: Cost, actions: float = 0) -> None:
        cells[name] = beside(spent.seconds, load + actions * action)

    def add_playing(name: str, episodes: int, command: str, *words: object) -> None:
        add(name, cost(UPN, command, policy, *words), episodes * length)

    # Training's steps are noisy, and so are `check`'s, so their floors are rough.
    checked = cost(UPN, "check", *flags, *ONE_THREAD)
    add("`check`", checked, int(re.findall(rb"Tested +(\d+)", checked.output)[0]) * length)
    add("`train`, one iteration", trained, trained.output["steps"])
    add_playing("`eval`", 100, "eval", "--episodes", 100, "--log", log, *ONE_THREAD)
    add_playing("`prior`, 10 × 10", 100, "prior", "--points", 10, "--worlds", 10, *ONE_THREAD,
                "-o", work / "table.csv")
    add_playing("`search`", 20 + JUDGING_EPISODES, "search", "--trials", 20, *ONE_THREAD)
    add_playing("`report`", 1 + JUDGING_EPISODES, "report", *ONE_THREAD)
    add_playing("`play -o page.html`", 1, "play", "-o", work / "page.html")
    fit = cost(UPN, "fit", log, *flags, *ONE_THREAD, "--json", "-o", fitted)
    add("`fit`, one episode's log", fit, fit.output["cost"] * length)

    # These play nothing.
    add("`export` as C", cost(UPN, "export", policy, "-o", work / "policy.h"))
    add("`export` as ONNX", cost(UPN, "export", policy, "-o", work / "policy.onnx"))
    add("`export` as MJCF", cost(UPN, "export", fitted, "-o", work / "fitted.xml"))
    add("`info`", cost(UPN, "info", policy))
    return cells


def robots(work: Path) -> None:
    subjects = {"The five-joint arm": (REACHER / "task.yaml", REACHER / "model.xml", 100)}
    if options.models:
        found = sorted(options.models.rglob(G1.model))
        if not found:
            raise SystemExit(f"{options.models} has no {G1.model} in it")
        subjects[G1.title] = Path(G1.task), found[0], 25
    print_columns("Command", {title: time_robot(*subject, Path(tempfile.mkdtemp(dir=work)))
                              for title, subject in subjects.items()})


# ---- Long logs, beside the mj_step calls that they take ----

def logs(work: Path) -> None:
    policy = REACHER / "policy.upn"
    action = run(BARE, "play", policy, 30).output["bare"]
    fit = [UPN, "fit", "--task", REACHER / "task.yaml", *ONE_THREAD, "--json", "-o", work / "f.upn"]

    def write(rows: int) -> tuple[Path, Cost]:
        log = work / f"{rows}.csv"
        return log, cost(UPN, "eval", policy, "--episode-steps", rows, *ONE_THREAD, "--log", log)

    brief, _ = write(50)
    fitting_brief = cost(*fit, brief).seconds
    rows = {}
    for length in 2_000, 100_000:
        # Judging plays a log twice: before the fit, and after it.
        log, written = write(length)
        judged = cost(*fit, brief, "--judge", log).seconds - fitting_brief
        rows[f"{length:,}"] = [beside(written.seconds, length * action),
                               beside(judged, 2 * length * action), ""]
    fitted = cost(*fit, work / "2000.csv")
    rows["2,000"][-1] = beside(fitted.seconds, fitted.output["cost"] * 2000 * action)
    print_table(["Rows of the arm's log", "`eval --log`", "`fit --judge`", "`fit`"], rows)


# ---- Rankers, beside the attempts that they make ----

def rankers(work: Path) -> None:
    rows = {}
    for game in "bowling", "basketball":
        played = cost(UPN, "eval", EXAMPLES / f"trained/{game}.upn", *ONE_THREAD, "--json")
        attempts = played.output["episodes"] * played.output["length"]
        floor = attempts * run(BARE, "attempt", game, 1000).output["bare"]
        rows[game.title()] = [f"{attempts:,.0f}", beside(played.seconds, floor)]
    print_table(["Ranker", "Attempts", "`eval`"], rows)


# ---- One action of a policy, beside ONNX Runtime ----

def through_ctypes(policy: Path, observations: int, parameters: int, controls: int) -> float:
    library, loaded = ctypes.CDLL(str(BUILD / "libsimprior.so")), ctypes.c_void_p()
    if library.upn_policy_load(bytes(policy), ctypes.byref(loaded), None) != 0:
        raise SystemExit(f"the library cannot load {policy}")
    obs, action = (ctypes.c_float * observations)(), (ctypes.c_float * controls)()
    theta = (ctypes.c_double * parameters)()
    return each_call(lambda: library.upn_act(loaded, obs, theta, action))


def time_net(layers: str, work: Path) -> dict[str, str]:
    policy, header, graph = work / "net.upn", work / "policy.h", work / "net.onnx"
    trained = cost(UPN, "train", "--env", "hopper", "--layers", layers, "--steps", 20_000,
                   "--exact", *ONE_THREAD, "-o", policy)
    cells = {"`train`, 20,000 steps": f"{short(trained.seconds)} s, {trained.megabytes} MB"}
    for name, words in {"`export` as C": ["export", policy, "-o", header],
                        "`export` as ONNX": ["export", policy, "-o", graph],
                        "`import`": ["import", graph, "-o", work / "imported.upn"]}.items():
        cells[name] = f"{short(cost(UPN, *words).seconds)} s"

    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(graph, settings)
    inputs = {i.name: numpy.ones((1, i.shape[1]), "float32") for i in session.get_inputs()}
    sizes = [array.size for array in (*inputs.values(), session.run(None, inputs)[0])]
    run(os.environ.get("CC", "cc"), "-O2", "-I", work, "-I", HERE.parents[1], HERE / "act.c",
        BUILD / "obj/upn.o", "-lm", "-pthread", "-o", work / "act")
    from_c = run(work / "act", policy).output
    for name, seconds in {"ONNX Runtime, from Python": each_call(lambda: session.run(None, inputs)),
                          "`upn_act`, through ctypes": through_ctypes(policy, *sizes),
                          "`upn_act`": from_c["upn_act"],
                          "the exported header": from_c["header"]}.items():
        cells[f"An action: {name}"] = f"{short(1e6 * seconds)} µs"
    return cells


def nets(work: Path) -> None:
    print_columns("Hopper's hidden layers",
                  {layers: time_net(layers, work) for layers in ("64,64", "512,256,128")})


# ---- gpbo, at the usual size and at ten times it ----

def smooth_in_numpy(study: Study) -> None:
    """The least that `new` must do: read the table, and solve one GP for all its worlds."""
    table = numpy.loadtxt(study.table, delimiter=",", skiprows=1)
    settings, returns = numpy.hsplit(table, [len(study.names)])
    squares = (settings ** 2).sum(1)
    kernel = numpy.exp(2 * settings @ settings.T - squares - squares[:, None])
    numpy.linalg.solve(kernel + numpy.eye(len(table)), returns)


def studies(work: Path) -> None:
    usual = {"rows": 250, "worlds": 100, "dims": 5, "trials": 20}
    cases = {", ".join(f"{size} {what}" for what, size in usual.items()): usual}
    cases |= {f"Ten times the {what}": {**usual, what: 10 * size} for what, size in usual.items()}
    # A study holds 5,000 trials, so its last `ask` comes after 4,999.
    cases["4,999 trials"] = {**usual, "trials": 4999}
    commands, rows = ["ask", "best", "show", "report"], {}
    for name, sizes in cases.items():
        study = Study(tempfile.mkdtemp(dir=work), **sizes)
        costs = [cost(*study.new), study.fill(), *(cost(GPBO, c, study.path) for c in commands)]
        rows[name] = [short(each_call(lambda: smooth_in_numpy(study), 0.05)),
                      *(short(c.seconds) for c in costs), str(max(c.megabytes for c in costs))]
    print_table(["Seconds", "NumPy", *(f"`{c}`" for c in ["new", "tell --from", *commands]),
                 "Most MB"], rows)


PARTS = {part.__name__: part for part in (robots, logs, rankers, nets, studies)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=" ".join(PARTS))
    parser.add_argument("--models", type=Path, help="a folder with MuJoCo Menagerie in it")
    options = parser.parse_args()
    if not set(options.parts) <= set(PARTS):
        parser.error(f"the parts are: {' '.join(PARTS)}")
    for part in options.parts or PARTS:
        with tempfile.TemporaryDirectory() as folder:
            PARTS[part](Path(folder))
