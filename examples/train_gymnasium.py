"""Trains on a Gymnasium environment through ctypes, and then runs the policy from NumPy alone.

    make shared && python3 examples/train_gymnasium.py build/libsimprior.so [STEPS]

The pendulum must swing up and stay there. Theta is its mass, which the policy is told.
"""

import ctypes
import os
import sys
from ctypes import (CFUNCTYPE, POINTER, Structure, byref, c_char, c_char_p, c_double, c_float,
                    c_int, c_int64, c_uint64, c_void_p)
from typing import Any, Callable

import gymnasium
import numpy as np

LIGHTEST, HEAVIEST = 0.7, 1.3
RUNNING, TERMINATED = 0, 1
Floats = POINTER(c_float)
Open, Close = CFUNCTYPE(c_void_p, c_void_p), CFUNCTYPE(None, c_void_p)
Reset = CFUNCTYPE(None, c_void_p, POINTER(c_double), c_uint64, Floats)
Step = CFUNCTYPE(c_int, c_void_p, Floats, Floats, Floats)


# These mirror upn.h. `rest` is room for the fields that follow, which keep their defaults.
class Env(Structure):
    _fields_ = [("obs_dim", c_int), ("action_dim", c_int), ("theta_dim", c_int),
                ("max_steps", c_int), ("user", c_void_p), ("open", Open), ("close", Close),
                ("reset", Reset), ("step", Step)]


class Latent(Structure):
    _fields_ = [("counts", c_int * 7), ("propose", c_void_p), ("user", c_void_p),
                ("random_episodes", c_int)]


class Config(Structure):
    _fields_ = [("steps", c_int64), ("seed", c_uint64), ("hide_theta", c_int), ("latent", Latent),
                ("hidden_layers", c_int), ("hidden", c_int * 8), ("envs", c_int),
                ("horizon", c_int), ("epochs", c_int), ("minibatch", c_int),
                *((name, c_double) for name in (
                    "learning_rate", "final_learning_rate", "gamma", "lambda", "clip",
                    "value_weight", "entropy_weight", "max_gradient_norm", "initial_log_std")),
                ("environment", c_char_p), ("threads", c_int), ("rest", c_char * 1024)]


class Info(Structure):
    _fields_ = [("obs_dim", c_int), ("action_dim", c_int), ("theta_dim", c_int),
                ("hidden_layers", c_int), ("hidden", c_int * 8), ("steps", c_int64),
                ("environment", c_char_p), ("mean", Floats), ("scale", Floats), ("layers", Floats),
                ("activation", c_int), ("output", c_int), ("input_limit", c_float),
                ("rest", c_char * 256)]


class Error(Structure):
    _fields_ = [("status", c_int), ("message", c_char * 256)]


def make() -> Any:
    """upn.h gives actions from -1 to 1, and keeps the time limit itself."""
    pendulum = gymnasium.make("Pendulum-v1").unwrapped
    return gymnasium.wrappers.RescaleAction(pendulum, np.float32(-1), np.float32(1))


def start(env: Any, theta: float, seed: int) -> Any:
    env.unwrapped.m = LIGHTEST + theta * (HEAVIEST - LIGHTEST)
    return env.reset(seed=seed)[0]


def loud(function: Callable[..., Any]) -> Callable[..., Any]:
    """An exception cannot pass through C. ctypes would print it, and train on without the step."""
    def guarded(*arguments: Any) -> Any:
        try:
            return function(*arguments)
        except BaseException:
            sys.excepthook(*sys.exc_info())
            os._exit(1)
    return guarded


def wrap() -> Env:
    """Gymnasium's environment as a simprior_env. An instance is its place in a list, from 1."""
    instances = [make()]
    obs_dim = instances[0].observation_space.shape[0]
    action_dim = instances[0].action_space.shape[0]

    def open_one(user: int) -> int:
        instances.append(make())
        return len(instances) - 1

    def reset(instance: int, theta: Any, seed: int, obs: Any) -> None:
        for i, number in enumerate(start(instances[instance], theta[0], seed)):
            obs[i] = number

    def step(instance: int, action: Any, obs: Any, reward: Any) -> int:
        seen, reward[0], ended, _, _ = instances[instance].step(np.float32(action[:action_dim]))
        for i, number in enumerate(seen):
            obs[i] = number
        return TERMINATED if ended else RUNNING

    return Env(obs_dim, action_dim, 1, 200, None, Open(loud(open_one)),
               Close(loud(lambda instance: instances[instance].close())), Reset(loud(reset)),
               Step(loud(step)))


def train(library: Any, steps: int) -> c_void_p:
    library.upn_ppo_default_config.restype = Config
    config, env, policy, error = library.upn_ppo_default_config(), wrap(), c_void_p(), Error()
    config.steps, config.gamma, config.environment = steps, 0.95, b"Pendulum-v1"
    config.envs, config.horizon, config.minibatch, config.epochs = 16, 64, 128, 10
    config.threads = 1  # Python runs one callback at a time
    if library.upn_train(byref(config), byref(env), byref(policy), byref(error)) != 0:
        raise RuntimeError(error.message.decode())
    return policy


def to_numpy(library: Any, policy: c_void_p) -> Callable[[Any, Any], Any]:
    """Copies the net, and returns a function of the observation and theta that does as upn_act."""
    library.upn_policy_describe.restype = Info
    info = library.upn_policy_describe(policy)
    widths = [info.obs_dim + info.theta_dim, *info.hidden[:info.hidden_layers], info.action_dim]
    mean, scale = np.array(info.mean[:widths[0]]), np.array(info.scale[:widths[0]])
    layers, at = [], 0
    for inputs, outputs in zip(widths, widths[1:]):
        numbers = np.array(info.layers[at:at + outputs * (inputs + 1)])
        layers.append((numbers[:-outputs].reshape(outputs, inputs), numbers[-outputs:]))
        at += len(numbers)

    def act(obs: Any, theta: Any) -> Any:
        x = (np.r_[obs, np.clip(theta, 0, 1)] - mean) * scale
        x = np.clip(x, -info.input_limit, info.input_limit)
        for weights, bias in layers[:-1]:
            x = np.tanh(weights @ x + bias)
        return np.clip(layers[-1][0] @ x + layers[-1][1], -1, 1)
    return act


def mean_return(act: Callable[[Any, Any], Any], theta: float, episodes: int = 10) -> float:
    env, total = make(), 0.0
    for seed in range(episodes):
        obs = start(env, theta, seed)
        for _ in range(200):
            obs, reward, _, _, _ = env.step(act(obs, [theta]))
            total += reward / episodes
    return total


def main() -> None:
    library = ctypes.CDLL(sys.argv[1] if len(sys.argv) > 1 else "libsimprior.so")
    policy = train(library, int(float(sys.argv[2])) if len(sys.argv) > 2 else 300000)
    act = to_numpy(library, policy)
    library.upn_policy_destroy(policy)
    for theta in (0.0, 0.5, 1.0):
        print(f"mass {LIGHTEST + theta * (HEAVIEST - LIGHTEST):.1f} kg: "
              f"the return is {mean_return(act, theta):.0f}, "
              f"and {mean_return(lambda *_: np.zeros(1), theta):.0f} with no control")


if __name__ == "__main__":
    main()
