"""Trains Gymnasium's Swimmer with Stable-Baselines3, imports the policy, and compares the returns.

    python3 examples/import_sb3.py [FOLDER]

It needs `upn` on the PATH, Stable-Baselines3, gymnasium[mujoco] and onnxscript. FOLDER gets
swimmer.onnx, swimmer.yaml and swimmer.upn. It fails if the returns differ.
"""

import json
import statistics
import subprocess
import sys
from pathlib import Path
from typing import Any

import gymnasium
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

STEPS, EPISODES = 100000, 10

# What Gymnasium's Swimmer-v5 observes and pays, and how it starts.
TASK = """period: 0.04
episode-steps: 1000
reset-noise: 0.1
observe: [free_body_rot, angles, slider1.speed, slider2.speed, free_body_rot.speed, speeds]
reward: {(slider1 - previous(slider1)) / dt: 1}
penalty: {action: 0.0001}
"""


class Whole(torch.nn.Module):
    """VecNormalize lies outside the policy, so an export of the policy alone would lack it."""

    def __init__(self, policy: Any, normaliser: VecNormalize) -> None:
        super().__init__()
        self.policy, self.limit = policy, normaliser.clip_obs
        moments: Any = normaliser.obs_rms
        self.register_buffer("mean", torch.tensor(moments.mean).float())
        self.register_buffer("std", torch.tensor(moments.var + normaliser.epsilon).sqrt().float())

    def forward(self, obs: torch.Tensor) -> Any:
        seen = torch.clamp((obs - self.mean) / self.std, -self.limit, self.limit)
        return self.policy(seen, deterministic=True)


def own_episode(model: PPO, normaliser: VecNormalize, seed: int) -> tuple[float, list[str]]:
    """An episode's return in Gymnasium, and the flags that make `upn eval` start where it did."""
    env: Any = gymnasium.make("Swimmer-v5")
    obs, _ = env.reset(seed=seed)
    start = []
    for i in range(env.unwrapped.model.njnt):
        joint = env.unwrapped.data.joint(i)
        start += [f"--start={joint.name}={joint.qpos[0]}:{joint.qpos[0]}",
                  f"--start={joint.name}.speed={joint.qvel[0]}:{joint.qvel[0]}"]
    total, is_over = 0.0, False
    while not is_over:
        action, _ = model.predict(normaliser.normalize_obs(obs), deterministic=True)
        obs, reward, _, is_over, _ = env.step(action)
        total += reward
    return total, start


def main() -> None:
    folder = Path(sys.argv[1] if len(sys.argv) > 1 else "build/sb3")
    folder.mkdir(parents=True, exist_ok=True)
    torch.set_num_threads(1)
    torch.distributions.Distribution.set_default_validate_args(False)  # or the exporter stops
    normaliser = VecNormalize(make_vec_env("Swimmer-v5", 8, seed=1))
    model = PPO("MlpPolicy", normaliser, n_steps=256, batch_size=256, learning_rate=1e-3, seed=1,
                device="cpu")
    model.learn(STEPS)
    torch.onnx.export(Whole(model.policy, normaliser).eval(), (torch.zeros(1, 8),),
                      folder / "swimmer.onnx", verbose=False)

    def upn(*words: str) -> Any:
        return json.loads(subprocess.check_output(["upn", *words, "--json"], cwd=folder))

    swimmer = Path(gymnasium.__file__).parent / "envs/mujoco/assets/swimmer.xml"
    (folder / "swimmer.yaml").write_text(f"model: {json.dumps(str(swimmer))}\n{TASK}")
    upn("import", "swimmer.onnx", "--task", "swimmer.yaml", "-o", "swimmer.upn")

    # Both play from the same starts.
    episodes = [own_episode(model, normaliser, seed) for seed in range(EPISODES)]
    own = [total for total, _ in episodes]
    ours = [upn("eval", "swimmer.upn", "--episodes=1", *start)["return"] for _, start in episodes]
    gaps = [abs(a - b) for a, b in zip(own, ours)]
    print(f"The mean return is {statistics.mean(own):.2f} in Stable-Baselines3, and "
          f"{statistics.mean(ours):.2f} imported.\nAn episode's differs by "
          f"{statistics.median(gaps):.1e} at the median, and {max(gaps):.1e} at most.")

    # Some episodes magnify a float's rounding, as they do between two runs of Gymnasium itself.
    if statistics.median(gaps) > 0.01:
        sys.exit("That is too much.")


if __name__ == "__main__":
    main()
