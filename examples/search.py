"""The search from Python, through ctypes, with a table from a simulator of its own.

    make shared && python3 examples/search.py build/libsimprior.so

With no argument it uses the installed library. A catapult must hit a mark 20 m away. Its spring's
strength and the air's drag are known only roughly, and the real one also throws into a wind.
"""

import ctypes
import math
import random
import sys
from ctypes import POINTER, Structure, byref, c_char, c_double, c_int, c_uint64, c_void_p
from typing import Any, Sequence

Doubles = POINTER(c_double)
METHOD_WORLDS = 2


# These mirror gp_bo.h, field for field.
class Prior(Structure):
    _fields_ = [("rows", c_int), ("points", Doubles), ("mean", Doubles), ("variance", Doubles),
                ("gap_variance", c_double), ("trial_variance", c_double)]


class Table(Structure):
    _fields_ = [("rows", c_int), ("worlds", c_int), ("points", Doubles), ("returns", Doubles),
                ("constants", c_void_p)]


class Config(Structure):
    _fields_ = [("dims", c_int), ("low", Doubles), ("high", Doubles), ("names", c_void_p),
                ("method", c_int), ("minimize", c_int), ("seed", c_uint64), ("max_step", c_double),
                ("candidate_count", c_int), ("candidates", Doubles), ("prior", Prior),
                ("table", Table), ("kinds", POINTER(c_int)), ("steady", c_int)]


class Result(Structure):
    _fields_ = [("params", c_double * 64), ("trial", c_int), ("predicted", c_double),
                ("sd", c_double), ("expected_gain", c_double), ("observed_params", c_double * 64),
                ("observed_trial", c_int), ("observed", c_double), ("similar_count", c_int),
                ("similar_worlds", c_int * 5), ("similar_weights", c_double * 5),
                ("fell_back", c_int), ("trend", c_double), ("trend_sd", c_double)]


class Error(Structure):
    _fields_ = [("status", c_int), ("message", c_char * 256)]


def doubles(values: Sequence[float]) -> Any:
    return (c_double * len(values))(*values)


def call(function: Any, *arguments: Any) -> None:
    """Whatever can fail takes an error last, and returns 0 if it has not."""
    error = Error()
    if function(*arguments, byref(error)) != 0:
        raise RuntimeError(error.message.decode())


def miss(degrees: float, draw: float, strength: float, drag: float, wind: float = 0) -> float:
    """The simulator: how many metres from the mark a stone lands."""
    x, y, step = 0.0, 1.0, 0.01
    vx, vy = (strength * draw * part(math.radians(degrees)) for part in (math.cos, math.sin))
    while y > 0:
        slowing = drag * math.hypot(vx + wind, vy) * step
        vx, vy = vx - slowing * (vx + wind), vy - slowing * vy - 9.81 * step
        x, y = x + vx * step, y + vy * step
    return abs(x - 20)


def main(path: str = "libsimprior.so") -> None:
    library = ctypes.CDLL(path)
    library.gpbo_default_config.restype = Config

    uniform = random.Random(1).uniform
    worlds = [(uniform(18, 30), uniform(0, 0.04)) for _ in range(40)]
    settings = [(degrees, draw / 20) for degrees in range(20, 61, 5) for draw in range(8, 21)]
    returns = [miss(*setting, *world) for setting in settings for world in worlds]

    low, high = doubles([20, 0.4]), doubles([60, 1])
    config = library.gpbo_default_config(2, low, high)
    config.method, config.minimize = METHOD_WORLDS, 1
    config.table = Table(len(settings), len(worlds), doubles(sum(settings, ())), doubles(returns))
    search, setting, best = c_void_p(), doubles([0, 0]), Result()
    call(library.gpbo_create, byref(config), byref(search))

    for trial in range(1, 6):
        call(library.gpbo_ask, search, setting)
        metres = miss(setting[0], setting[1], strength=21, drag=0.02, wind=3)
        call(library.gpbo_tell, search, setting, c_double(metres))
        print(f"trial {trial}: {setting[0]:.1f} degrees, draw {setting[1]:.3f}: {metres:.2f} m off")

    call(library.gpbo_best, search, byref(best))
    print(f"best: {best.params[0]:.1f} degrees, draw {best.params[1]:.3f}")
    library.gpbo_destroy(search)


if __name__ == "__main__":
    main(*sys.argv[1:])
