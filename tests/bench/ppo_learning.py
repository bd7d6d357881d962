"""The training return after 1e6 steps on Hopper, beside Stable-Baselines3's, on the same seeds.

`make peers-learning` runs it. Each figure is the mean of about the last 200 training episodes.
"""
import statistics
import tempfile
from typing import Callable

from stable_baselines3 import PPO

from ppo_peer import BUILD, DRIVER, like_ours, ours, with_its_defaults

STEPS = 1_000_000
SEEDS = 1, 2, 3


def our_return(seed: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        return float(ours(f"{BUILD}/upn", "train", "--env", "hopper", "--steps", STEPS, "--seed",
                          seed, "--json", "-o", f"{folder}/policy.upn")["return"])


def peer_return(learner: PPO) -> float:
    learner.learn(STEPS)
    return statistics.mean(float(episode["r"]) for episode in learner.ep_info_buffer)


def print_row(learner: str, train: Callable[[int], float]) -> None:
    returns = [train(seed) for seed in SEEDS]
    print(f"| {learner} | {', '.join(f'{value:.0f}' for value in returns)} | "
          f"{statistics.mean(returns):.0f} ± {statistics.stdev(returns):.0f} |", flush=True)


def main() -> None:
    settings = ours(DRIVER, "settings")
    print(f"| Learner | Seeds {', '.join(map(str, SEEDS))} | Mean ± sd |\n|---|---|---|")
    print_row("`upn.h`", our_return)
    print_row("Stable-Baselines3, with our settings",
              lambda seed: peer_return(like_ours(settings, seed, monitored=True)))
    print_row("Stable-Baselines3, with its defaults",
              lambda seed: peer_return(with_its_defaults(settings["xml"], seed)))


if __name__ == "__main__":
    main()
