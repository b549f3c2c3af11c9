"""Stable-Baselines3's SAC, at its defaults and on one core, until it solves a task.

``bench/replay.py`` runs this in an environment of its own, so it imports nothing of accel.
Usage: ``python bench/sac.py TASK SEED SCORE ROUND_STEPS EPISODES MOST_STEPS``. It prints JSON.
"""

import json
import sys
import time

import gymnasium
import stable_baselines3
import torch
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor


def solve(task, seed, target, round_steps, episodes, most_steps):
    """Return the steps and the CPU time of learning. The frozen episodes are not timed."""
    torch.set_num_threads(1)
    agent = stable_baselines3.SAC("MlpPolicy", task, seed=seed, device="cpu")
    judged = Monitor(gymnasium.make(task))
    judged.reset(seed=seed + 1)
    seconds, score = 0.0, float("-inf")
    while score < target and agent.num_timesteps < most_steps:
        began = time.process_time()
        agent.learn(round_steps, reset_num_timesteps=False)
        seconds += time.process_time() - began
        score = float(evaluate_policy(agent, judged, episodes)[0])
        print(f"SAC: {agent.num_timesteps:,} steps, {seconds:.0f} s, {score:.0f}", file=sys.stderr)
    version = stable_baselines3.__version__
    return {"steps": agent.num_timesteps, "seconds": seconds, "score": score, "version": version}


if __name__ == "__main__":
    print(json.dumps(solve(sys.argv[1], *map(int, sys.argv[2:]))))
