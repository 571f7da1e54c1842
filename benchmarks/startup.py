"""Time the first call of common jobs in a new process: python benchmarks/startup.py.

"cold" has an empty cache of compiled kernels, as after installing. "warm" is the next process, and "again" a second
call in that one. Importing NumPy, SciPy and pandas is left out. The times are CPU seconds, of all threads.
Small commands are timed whole, beside a Python that only imports NumPy.
"""

from __future__ import annotations

import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from workloads import garnet, queues

import bellwright as bw

SCALE = 0.05  # large enough to need the compiler, and small enough that the work itself hardly counts
COMMANDS = {
    "import numpy": ["-c", "import numpy"],
    "bellwright --help": ["-m", "bellwright", "--help"],
    "bellwright solve": ["-m", "bellwright", "solve", "maintenance", "--discount", "0.9"],
    "bellwright report": ["-m", "bellwright", "report", "maintenance", "--discount", "0.9", "--out", "small.html"],
}


def jobs() -> dict[str, Callable[[], Any]]:
    random, slow = garnet(SCALE, 0), queues(SCALE, 0)
    entries = random.transitions.tocoo()
    table = pd.DataFrame(
        {
            "state": random.state[entries.row],
            "action": random.action[entries.row],
            "next_state": entries.col,
            "probability": entries.data,
            "reward": random.rewards[entries.row],
        }
    )

    def model(w: Any = random) -> bw.Model:
        return bw.from_pairs(w.transitions, w.rewards, w.state, w.action)

    def uniform() -> bw.Policy:
        return bw.Policy.uniform(model())

    return {
        "a small table, solved": lambda: bw.solve(bw.examples.maintenance(), bw.Discounted(0.99)),
        "from_table": lambda: bw.from_table(table),
        "Discounted, quick to mix": lambda: bw.solve(model(), bw.Discounted(random.discount)),
        "Discounted, slow to mix": lambda: bw.solve(model(slow), bw.Discounted(slow.discount)),
        "Horizon": lambda: bw.solve(model(), bw.Horizon(10)),
        "Average": lambda: bw.solve(model(), bw.Average()),
        "Reach": lambda: bw.solve(model(), bw.Reach(0, avoid=np.arange(1, 100))),
        "stationary": lambda: bw.stationary(uniform().reward_process()),
        "simulate": lambda: bw.simulate(
            (policy := uniform()).model.starting_at(0), policy, episodes=99, steps=999, seed=0
        ),
    }


def seconds(job: Callable[[], Any]) -> float:
    started = time.process_time()
    job()
    return time.process_time() - started


def python(arguments: list[str], cache: str) -> bytes:
    environment = os.environ | {"NUMBA_CACHE_DIR": cache, "OPENBLAS_NUM_THREADS": "1"}
    return subprocess.check_output([sys.executable, *arguments], env=environment, cwd=cache)


def in_new_process(name: str, cache: str) -> list[float]:
    return list(map(float, python([os.path.abspath(__file__), name], cache).split()))


def whole_process(arguments: list[str], cache: str) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    python(arguments, cache)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main() -> None:
    if len(sys.argv) > 1:
        job = jobs()[sys.argv[1]]
        print(seconds(job), seconds(job))
        return
    print(f"{'seconds':<26}{'cold':>7}{'warm':>7}{'again':>8}")
    for name, arguments in COMMANDS.items():
        with tempfile.TemporaryDirectory() as cache:
            print(f"{name:<26}{whole_process(arguments, cache):7.2f}{whole_process(arguments, cache):7.2f}", flush=True)
    for name in jobs():
        with tempfile.TemporaryDirectory() as cache:
            (cold, _), (warm, again) = in_new_process(name, cache), in_new_process(name, cache)
        print(f"{name:<26}{cold:7.2f}{warm:7.2f}{again:8.3f}", flush=True)


if __name__ == "__main__":
    main()
