"""One whole run of Stable-Baselines3 on Hopper, as JSON: `ppo_peer_run.py STEPS SEED [SETTINGS]`.

Its time is of training alone, without Python's start or the imports.
"""
import json
import re
import statistics
import sys
import time
from pathlib import Path

from stable_baselines3 import PPO

from ppo_peer import Hopper, like_ours

# What was tried for it, on seed 101: all for 5e5 steps, and the first and last for 2e6. The first
# did best in both, and is the default.
OURS = {"envs": 32, "horizon": 128, "minibatch": 512, "epochs": 3, "learning_rate": 3e-3,
        "width": 64, "gamma": 0.995, "lambda": 0.95, "clip": 0.2, "entropy": 0.005, "log_std": -0.2}
SETTINGS = {
    "wide": {**OURS, "envs": 64, "horizon": 64, "gamma": 0.99, "learning_rate": 2e-3,
             "epochs": 4, "entropy": 0},
    "gentle": {**OURS, "envs": 64, "horizon": 64, "gamma": 0.99, "learning_rate": 1e-3,
               "epochs": 5, "minibatch": 256, "entropy": 0, "log_std": -0.5},
    "ours": OURS,
}


def hopper_xml() -> str:
    """The model's text, from the string literals in envs.h."""
    source = (Path(__file__).resolve().parents[2] / "envs.h").read_text()
    literals = source.split("envs__hopper_xml[] =")[1].split(";\n")[0]
    return "".join(json.loads(text) for text in re.findall(r'".*"', literals))


def judge(learner: PPO, xml: str, episodes: int = 200) -> float:
    """The mean return of fresh episodes, with no exploration."""
    hopper, normaliser, returns = Hopper(xml), learner.get_vec_normalize_env(), []
    for episode in range(episodes):
        obs, _ = hopper.reset(seed=1000 + episode)
        total, is_over = 0.0, False
        while not is_over:
            action, _ = learner.predict(normaliser.normalize_obs(obs), deterministic=True)
            obs, reward, fell, timed_out, _ = hopper.step(action)
            total, is_over = total + reward, fell or timed_out
        returns.append(float(total))
    return statistics.mean(returns)


def main() -> None:
    steps, seed, name = (*sys.argv[1:], next(iter(SETTINGS)))[:3]
    xml = hopper_xml()
    learner = like_ours({**SETTINGS[name], "xml": xml}, int(seed))
    start = time.process_time()
    learner.learn(int(steps))
    seconds = time.process_time() - start
    print(json.dumps({"training_seconds": seconds, "return": judge(learner, xml)}))


if __name__ == "__main__":
    main()
