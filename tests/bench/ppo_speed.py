"""Training and acting, beside Stable-Baselines3 and PyTorch. `make bench-peers` runs it.

Each ratio is the median over repeats in which the two sides take turns.
"""
import json
import os
import statistics
import subprocess
import tempfile
import time
from typing import Any, Callable

import gymnasium
import mujoco
import numpy as np
import stable_baselines3
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecNormalize

BUILD = os.environ.get("BUILD", "build")
DRIVER = f"{BUILD}/on-peers/tests/bench/ppo_driver"  # linked with the peers' own MuJoCo
STEPS = 65536


def ours(*command: object) -> Any:
    return json.loads(subprocess.check_output([str(word) for word in command]))


class Hopper(gymnasium.Env):
    """envs.h's Hopper with five parameters, as lean as a Gymnasium environment can be."""

    def __init__(self, xml: str) -> None:
        self.model = mujoco.MjModel.from_xml_string(xml)
        self.data = mujoco.MjData(self.model)
        self.qpos, self.qvel, self.ctrl = self.data.qpos, self.data.qvel, self.data.ctrl
        self.inertia_per_kg = self.model.body_inertia[1:4] / self.model.body_mass[1:4, None]
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (16,), np.float64)
        self.action_space = gymnasium.spaces.Box(-1, 1, (3,))

    def observe(self) -> np.ndarray:
        return np.concatenate([self.qpos[1:], self.qvel.clip(-10, 10), self.theta])

    def reset(self, *, seed: Any = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.theta, self.steps = self.np_random.random(5), 0
        self.model.geom_friction[:, 0] = 0.2 + 0.8 * self.theta[0]
        self.model.geom_solref[:] = -2500, -200 * 0.25 ** self.theta[1]
        self.model.body_mass[1:4] = 2 + 13 * self.theta[2:]
        self.model.body_inertia[1:4] = self.inertia_per_kg * self.model.body_mass[1:4, None]
        mujoco.mj_setConst(self.model, self.data)
        mujoco.mj_resetData(self.model, self.data)
        self.qpos += self.np_random.uniform(-0.005, 0.005, 6)
        self.qvel += self.np_random.uniform(-0.005, 0.005, 6)
        return self.observe(), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict]:
        before = self.qpos[0]
        self.ctrl[:] = action
        mujoco.mj_step(self.model, self.data, 4)
        self.steps += 1
        x, z, pitch = self.qpos[:3].tolist()
        reward = (x - before) / 0.008 + 1 - 0.001 * float(action @ action)
        fell = z <= 0.7 or abs(pitch) >= 0.4 or (self.steps > 187 and x < 1)
        return self.observe(), reward, fell, self.steps == 500, {}


def steps_a_second(learner: PPO, steps: int) -> float:
    start = time.perf_counter()
    learner.learn(steps)
    rate = learner.num_timesteps / (time.perf_counter() - start)
    learner.env.close()
    return rate


def like_for_like(s: dict[str, Any]) -> float:
    torch.set_num_threads(1)
    envs = VecNormalize(DummyVecEnv([lambda: Hopper(s["xml"])] * s["envs"]), clip_obs=5)
    return steps_a_second(PPO(
        "MlpPolicy", envs, s["learning_rate"], s["horizon"], s["minibatch"], s["epochs"],
        s["gamma"], s["lambda"], s["clip"], seed=1, device="cpu",
        policy_kwargs={"net_arch": [s["width"]] * 2, "log_std_init": s["log_std"]}), STEPS)


def as_it_comes(kind: Any) -> float:
    torch.set_num_threads(2)
    envs = make_vec_env("Hopper-v5", 16, vec_env_cls=kind,
                        vec_env_kwargs={"start_method": "fork"} if kind is SubprocVecEnv else None)
    return steps_a_second(PPO("MlpPolicy", envs, seed=1, device="cpu"), 16 * 2048)


def upn_as_it_comes() -> float:
    with tempfile.TemporaryDirectory() as folder:
        result = ours(f"{BUILD}/upn", "train", "--env", "hopper", "--steps", "3e5", "--json",
                      "-o", f"{folder}/policy.upn")
    return float(result["steps"] / result["seconds"])


class Actor(torch.nn.Module):
    """What upn_act computes. Its input is already one tensor, which favours PyTorch."""

    def __init__(self, width: int) -> None:
        super().__init__()
        linear, tanh = torch.nn.Linear, torch.nn.Tanh
        self.net = torch.nn.Sequential(linear(16, width), tanh(), linear(width, width), tanh(),
                                       linear(width, 3))
        self.mean, self.scale = torch.rand(16), torch.rand(16)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.net(((x - self.mean) * self.scale).clamp(-5, 5)).clamp(-1, 1)


def actions_a_second(actor: Any) -> float:
    torch.set_num_threads(1)
    x = torch.rand(1, 16)
    with torch.inference_mode():
        for calls in (100, 5000):  # the first lot warms it up
            start = time.perf_counter()
            for _ in range(calls):
                actor(x)
    return calls / (time.perf_counter() - start)


def compare(work: str, target: int, repeats: int, us: Callable[[], float],
            peers: dict[str, Callable[[], float]]) -> None:
    """Prints a row for each way to set the peer up. The target is against the fastest."""
    runs = [(us(), {name: peer() for name, peer in peers.items()}) for _ in range(repeats)]
    for name in peers:
        ratios = [mine / theirs[name] for mine, theirs in runs]
        print(f"| {work} | {statistics.median(mine for mine, _ in runs):,.0f} | {name} | "
              f"{statistics.median(theirs[name] for _, theirs in runs):,.0f} | "
              f"{statistics.median(ratios):.1f}x ({min(ratios):.1f}-{max(ratios):.1f}) | "
              f"{target}x |", flush=True)


def main() -> None:
    settings = ours(DRIVER, "settings")
    assert settings["mujoco"] == mujoco.__version__, "like for like needs the same MuJoCo"
    print(f"Stable-Baselines3 {stable_baselines3.__version__}, PyTorch {torch.__version__}, "
          f"MuJoCo {mujoco.__version__}")
    print("| Work | Ours, a second | Peer | Its rate | Ratio (range) | Target |\n" + "|---" * 6 + "|")

    actor = Actor(settings["width"]).eval()
    frozen = torch.jit.freeze(torch.jit.trace(actor, torch.rand(1, 16)))
    compare("One action", 25, 7, lambda: 1 / ours(DRIVER, "act"),
            {"PyTorch, eager": lambda: actions_a_second(actor),
             "PyTorch, frozen TorchScript": lambda: actions_a_second(frozen)})
    compare("Training like for like, one thread", 3, 5,
            lambda: ours(DRIVER, "train", STEPS, settings["width"]),
            {"Stable-Baselines3": lambda: like_for_like(settings)})
    compare("Training on two cores, each as it comes", 12, 3, upn_as_it_comes,
            {"Hopper-v5 x 16, one process": lambda: as_it_comes(DummyVecEnv),
             "Hopper-v5 x 16, subprocesses": lambda: as_it_comes(SubprocVecEnv)})


if __name__ == "__main__":
    main()
