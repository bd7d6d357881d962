"""examples/train_gymnasium.py, whose structures must keep in step with upn.h."""

import ctypes
import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

from tools import BUILD, ROOT

sys.path.insert(0, str(ROOT / "examples"))
try:
    import train_gymnasium as example
except ImportError:
    if os.environ.get("CI"):
        raise
    example = None


@unittest.skipUnless(example, "needs Gymnasium: run `.ci/install peers`")
class Example(unittest.TestCase):
    def test_its_structures_are_the_header_s(self):
        checks = []
        for name, mirror in (("simprior_env", example.Env), ("upn_ppo_config", example.Config),
                             ("upn_policy_info", example.Info), ("upn_error", example.Error)):
            checks.append(f"sizeof({name}) <= {ctypes.sizeof(mirror)}")
            checks += [f"offsetof({name}, {field.replace('threads', 'workers.threads')}) == "
                       f"{getattr(mirror, field).offset}"
                       for field, _ in mirror._fields_ if field != "rest"]
        with tempfile.TemporaryDirectory() as folder:
            source = Path(folder) / "check.c"
            source.write_text('#include "upn.h"\n' + "".join(
                f'_Static_assert({check}, "{check}");\n' for check in checks))
            subprocess.run(["cc", "-fsyntax-only", f"-I{ROOT}", source], check=True)

    def test_it_learns_and_numpy_acts_as_the_library_does(self):
        library = ctypes.CDLL(str(BUILD / "libsimprior.so"))
        policy = example.train(library, 30000)
        act, action = example.to_numpy(library, policy), (ctypes.c_float * 1)()
        for obs, theta in (([1, 0.1, 0], 0.5), ([0.9, -0.4, 1], 0), ([-1, 0, -40], 2)):
            given = (ctypes.c_float * 3)(*obs), (ctypes.c_double * 1)(theta)
            library.upn_act(policy, *given, action)
            self.assertAlmostEqual(act(obs, [theta])[0], action[0], delta=1e-5)
        library.upn_policy_destroy(policy)
        self.assertGreater(example.mean_return(act, 0, 5), -700)  # doing nothing earns about -1200
