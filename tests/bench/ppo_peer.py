"""Stable-Baselines3's PPO on our Hopper, for the benchmarks that compare the two learners."""
import json
import os
import subprocess
from typing import Any

import gymnasium
import mujoco
import numpy as np
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

BUILD = os.environ.get("BUILD", "build")
DRIVER = f"{BUILD}/on-peers/tests/bench/ppo_driver"  # linked with the peers' own MuJoCo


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


def like_ours(s: dict[str, Any], seed: int) -> PPO:
    """The peer on one thread, with the settings `s` of upn.h's trainer."""
    torch.set_num_threads(1)
    envs = DummyVecEnv([lambda: Hopper(s["xml"])] * s["envs"])
    return PPO(
        "MlpPolicy",
        VecNormalize(envs, clip_obs=5, gamma=s["gamma"]),
        lambda remaining: s["learning_rate"] * max(remaining, 0), s["horizon"], s["minibatch"],
        s["epochs"], s["gamma"], s["lambda"], s["clip"], ent_coef=s["entropy"], seed=seed,
        device="cpu",
        policy_kwargs={"net_arch": [s["width"]] * 2, "log_std_init": s["log_std"]})
