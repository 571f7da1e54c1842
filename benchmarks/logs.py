"""Simulating and fitting beside QuantEcon, and a large CSV log from end to end.

python benchmarks/logs.py [race | file]    (needs: pip install quantecon)
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from timing import fastest, peak_memory

import bellwright as bw
from bellwright.tables import write_sheet

SIMULATED, FITTED, ROWS = 10_000_000, 5_000_000, 10_000_000


def seconds(function, *arguments, **options):
    """The best of a few runs, after one that warms up."""
    function(*arguments, **options)
    return fastest(lambda: function(*arguments, **options))[0]


def race():
    import quantecon

    print(f"{'':34}{'QuantEcon':>10}{'Bellwright':>12}{'ratio':>8}")
    for size in (3, 10, 100, 1000):
        P = np.random.default_rng(size).dirichlet(np.ones(size), size)
        theirs, ours = quantecon.MarkovChain(P), bw.from_arrays(P)
        states = theirs.simulate(FITTED, random_state=0)
        rows = {
            "simulate 1e7 steps": (seconds(theirs.simulate, SIMULATED), seconds(bw.simulate, ours, steps=SIMULATED)),
            "fit 5e6 steps": (seconds(quantecon.markov.estimate_mc, states), seconds(fitted, states)),
        }
        for name, (peer, own) in rows.items():
            print(f"{f'{name}, {size} states':34}{peer:9.3f}s{own:11.3f}s{peer / own:7.1f}x", flush=True)


def fitted(states):
    return bw.fit(bw.read_log(states)).model


def write_log(path, states, branches):
    """Episodes of 20 rows with text labels and rewards in cents, ordered by time as an event log is."""
    rng, pairs = np.random.default_rng(0), 4 * states
    P = np.zeros((pairs, states))
    P[np.arange(pairs).repeat(branches), rng.integers(states, size=pairs * branches)] = rng.random(pairs * branches)
    names = {"states": [f"s{i}" for i in range(states)], "actions": ["wait", "mail", "call", "visit"]}
    P = (P / P.sum(1, keepdims=True)).reshape(states, 4, states)
    model = bw.from_arrays(P, rng.normal(size=(states, 4)).round(2), **names)
    table = bw.simulate(model, bw.Policy.uniform(model), episodes=ROWS // 20, steps=19, seed=0).table()
    write_sheet(table.iloc[np.argsort(table.step.to_numpy(), kind="stable")], path)


def use_log(path):
    marks = [time.perf_counter()]
    log = bw.read_log(path)
    marks.append(time.perf_counter())
    for use in (bw.markov_test, lambda log: bw.fit(log).model):
        use(log)
        marks.append(time.perf_counter())
    peak = peak_memory() / 1e9
    bw.recommend(log, bw.Discounted(0.95))
    times = "".join(f"{span:9.1f}s" for span in [*np.diff(marks), marks[-1] - marks[0]])
    print(f"{len(log.states):6}{times}{peak:7.2f} GB{time.perf_counter() - marks[-1]:10.1f}s")


def file():
    print(f"\nA CSV log of {ROWS:,} rows, in a fresh process")
    print("states      read      test       fit     total      peak  recommend", flush=True)
    for states, branches in ((20, 5), (2000, 30)):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "log.csv"
            for job in (["write_log", path, states, branches], ["use_log", path]):
                subprocess.run([sys.executable, __file__, *map(str, job)], check=True)


if __name__ == "__main__":
    name, *arguments = sys.argv[1:] or ["all"]
    for job in (race, file) if name == "all" else [globals()[name]]:
        job(*(int(argument) if argument.isdigit() else argument for argument in arguments))
