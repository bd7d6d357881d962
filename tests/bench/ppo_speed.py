"""Training and acting, beside Stable-Baselines3 and PyTorch. `make bench-peers` runs it.

Each ratio is the median over repeats in which the two sides take turns.
"""
import statistics
import tempfile
import time
from typing import Any, Callable

import mujoco
import stable_baselines3
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv

from ppo_peer import BUILD, DRIVER, like_ours, ours

STEPS = 65536


def steps_a_second(learner: PPO, steps: int) -> float:
    start = time.perf_counter()
    learner.learn(steps)
    rate = learner.num_timesteps / (time.perf_counter() - start)
    learner.env.close()
    return rate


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
    print("| Work | Ours, a second | Peer | Its rate | Ratio (range) | Target |")
    print("|---" * 6 + "|")

    actor = Actor(settings["width"]).eval()
    frozen = torch.jit.freeze(torch.jit.trace(actor, torch.rand(1, 16)))
    compare("One action", 25, 7, lambda: 1 / ours(DRIVER, "act"),
            {"PyTorch, eager": lambda: actions_a_second(actor),
             "PyTorch, frozen TorchScript": lambda: actions_a_second(frozen)})
    compare("Training like for like, one thread", 3, 5,
            lambda: ours(DRIVER, "train", STEPS, settings["width"]),
            {"Stable-Baselines3": lambda: steps_a_second(like_ours(settings, 1), STEPS)})
    compare("Training on two cores, each as it comes", 12, 3, upn_as_it_comes,
            {"Hopper-v5 x 16, one process": lambda: as_it_comes(DummyVecEnv),
             "Hopper-v5 x 16, subprocesses": lambda: as_it_comes(SubprocVecEnv)})


if __name__ == "__main__":
    main()
