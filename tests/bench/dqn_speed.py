"""A ranker's training step, beside PyTorch's on the same net and threads. `make peers-dqn` runs it.

PyTorch gets its batch ready-made, fused AdamW, and the faster of its two memory layouts. On one
thread both sides are timed by their CPU time. `dqn_speed.py NET THREADS REPEATS` gives one row.
"""
import json
import os
import statistics
import subprocess
import sys
import time
from typing import Any

import torch

from ranker_peer import Ranker, Shape

DRIVER = f"{os.environ.get('BUILD', 'build')}/tests/bench/dqn_driver"


def ours(net: str, threads: int) -> Any:
    """The last line, since Chipmunk's banner may come first."""
    return json.loads(subprocess.check_output([DRIVER, net, str(threads)]).splitlines()[-1])


def peer_step(job: Any, layout: torch.memory_format, steps: int) -> float:
    net = Ranker(Shape(**job["shape"])).to(memory_format=layout)
    assert sum(p.numel() for p in net.parameters()) == job["weights"]
    adam = torch.optim.AdamW(net.parameters(), 1e-3, fused=True)
    batch = job["scenes"], job["samples"]
    pictures = torch.rand(job["scenes"], 3, job["size"], job["size"]).to(memory_format=layout)
    actions, thetas = torch.rand(*batch, 3), torch.rand(*batch, 2)
    solved = torch.rand(batch).round()
    clock = time.process_time if torch.get_num_threads() == 1 else time.perf_counter
    times = []
    for _ in range(1 + steps):
        start = clock()
        adam.zero_grad()
        scores = net(pictures, actions, thetas)
        torch.nn.functional.binary_cross_entropy_with_logits(scores, solved).backward()
        torch.nn.utils.clip_grad_norm_(net.parameters(), 1, foreach=True)
        adam.step()
        times.append(clock() - start)
    return statistics.median(times[1:])


def compare(net: str, threads: int, repeats: int, steps: int) -> list[Any]:
    torch.set_num_threads(threads)
    jobs, peers = [], []
    for _ in range(repeats):
        jobs.append(ours(net, threads))
        peers.append(min(peer_step(jobs[0], layout, steps)
                         for layout in (torch.contiguous_format, torch.channels_last)))
    ratios = [peer / job["update"] for job, peer in zip(jobs, peers)]
    print(f"| {net} | {threads} | {1e3 * statistics.median(j['update'] for j in jobs):.1f} ms | "
          f"{1e3 * statistics.median(peers):.1f} ms | {statistics.median(ratios):.2f}× "
          f"({min(ratios):.2f}-{max(ratios):.2f}) |", flush=True)
    return jobs


def main() -> None:
    print(f"| Net | Threads | `upn.h` | PyTorch {torch.__version__} | Ratio |")
    print("|---|---|---|---|---|")
    if len(sys.argv) == 4:
        compare(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]),
                1 if sys.argv[1] == "resnet18" else 100)
        return
    jobs = compare("default", 1, 5, 100) + compare("default", 2, 5, 100)
    compare("resnet18", 1, 3, 1)
    compare("resnet18", 2, 3, 2)
    print(f"\nRanking 40,000 actions takes {statistics.median(j['ranking'] for j in jobs):.3f} s.")


if __name__ == "__main__":
    main()
