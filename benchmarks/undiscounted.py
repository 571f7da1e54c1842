"""Time the objectives without a discount: python benchmarks/undiscounted.py [--qvbs FOLDER]

`Average` is compared with the discounted solve of the same model. With --qvbs, Storm's default sound solver is raced on
models of the Quantitative Verification Benchmark Set, whose PRISM files must lie in that folder. Storm builds each
model and hands it over as a UMB file, and only solving is timed. That needs: pip install stormpy
"""

from __future__ import annotations

import argparse
import math
import statistics
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from scipy import sparse
from timing import fastest
from workloads import FAMILIES

import bellwright as bw

WALK_STATES = 1_000_000
GRID_SIDES = 316, 1000
# The file, its constants, the target, the reward (1 counts steps, None asks for a probability), and what is optimised.
QUERIES = [
    ("consensus.2.prism", "K=64", '"finished"', "steps", "max"),
    ("consensus.2.prism", "K=32", '"finished" & !"agree"', None, "max"),
    ("firewire.false.prism", "delay=36,deadline=200", '"done"', "time", "max"),
    ("firewire.false.prism", "delay=36,deadline=200", '"done"', "time", "min"),
    ("firewire.false.prism", "delay=36,deadline=200", '"done"', None, "min"),
    ("resource-gathering.pm", "B=200,GOLD_TO_COLLECT=50,GEM_TO_COLLECT=50", '"success"', 1, "min"),
    ("wlan.0.prism", "COL=0", "s1=12 & s2=12", "cost", "max"),
    ("wlan.0.prism", "COL=20", "s1=12 & s2=12", "time", "min"),
    ("wlan.0.prism", "COL=20", "col=COL", None, "max"),
    ("zeroconf.prism", "N=1000,K=4,reset=false", "l=4 & ip=1", None, "max"),
    ("zeroconf.prism", "N=1000,K=4,reset=false", "l=4 & ip=1", None, "min"),
    ("zeroconf.prism", "N=1000,K=8,reset=true", "l=4 & ip=1", None, "max"),
]


def time_average() -> None:
    print(f"{'workload':12} {'discounted':>11} {'average':>10} {'ratio':>6} {'its bias':>10}")
    for name, make in FAMILIES.items():
        w = make()

        def solve(objective: bw.Objective, w=w) -> bw.Solution:
            return bw.solve(bw.from_pairs(w.transitions, w.rewards, w.state, w.action, copy=False), objective)

        solve(bw.Discounted(w.discount)), solve(bw.Average())
        discounted, average = (
            fastest(partial(solve, goal), 3)[0] for goal in (bw.Discounted(w.discount), bw.Average())
        )
        bias = fastest(lambda: solve(bw.Average()).bias, 2)[0] - average
        print(f"{name:12} {discounted:9.3f} s {average:8.3f} s {average / discounted:5.1f}x {bias:8.3f} s", flush=True)


def time_walk() -> None:
    last, half = WALK_STATES, np.full(WALK_STATES, 0.5)
    rows = sparse.diags_array([half, half], offsets=[-1, 1], format="csr")
    model = bw.from_pairs(rows, None, np.arange(last + 1), np.zeros(last + 1, int), terminal=[0, last])
    for what, objective in (("chance", bw.Reach(last)), ("steps", bw.Until([0, last], reward=1))):
        seconds, _ = fastest(partial(bw.evaluate, model, objective), 3, math.inf)
        print(f"fair walk of {last:,} states, {what} to the end: {seconds:.2f} s", flush=True)


def time_grids() -> None:
    for slip in (0.2, 0.5):
        seconds = []
        for side in GRID_SIDES:
            model = bw.examples.gridworld("\n".join(["." * side] * (side - 1) + ["." * (side - 1) + "G"]), slip)
            seconds.append(fastest(partial(bw.solve, model, bw.Until("G", reward=1, minimize=True)), 2)[0])
        small, large = seconds
        print(f"steps to a grid's corner, slip {slip}: {small:.2f} s, and {large:.2f} s with ten times the states")


def race_storm(folder: Path, file: str, constants: str, target: str, reward: str | int | None, sense: str) -> float:
    import stormpy

    source = (folder / file).read_text(encoding="utf-8-sig")
    if '"' not in target:
        source, target = f'{source}\nlabel "goal" = {target};', '"goal"'
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "model.prism").write_text(source)
        program, _ = stormpy.instantiate_constants(stormpy.parse_prism_program(f"{scratch}/model.prism"), constants)
        theirs = stormpy.build_model(program, options=stormpy.BuilderOptions(build_full=True))
        stormpy.io.export_to_umb(theirs, f"{scratch}/model.umb")
        fresh = [bw.read(f"{scratch}/model.umb") for _ in range(6)]  # so that no run reuses what another cached
    operator = {None: "P", 1: "T"}.get(reward, f'R{{"{reward}"}}')
    (formula,) = stormpy.parse_properties(f"{operator}{sense}=? [F {target}]")
    their_time, result = fastest(partial(stormpy.model_checking, theirs, formula))

    goal = np.logical_and.reduce([fresh[0].sets[part.strip('!" ')] ^ ("!" in part) for part in target.split("&")])
    minimize = sense == "min"
    objective = (
        bw.Reach(goal, minimize=minimize) if reward is None else bw.Until(goal, reward=reward, minimize=minimize)
    )
    bw.solve(fresh.pop(), objective)
    our_time, solution = fastest(lambda: bw.solve(fresh.pop(), objective))
    assert math.isclose(solution.start_value, result.get_value(next(iter(theirs.initial_states))), rel_tol=3e-6)
    name, ratio = f"{file.split('.')[0]} {operator[0]}{sense}", their_time / our_time
    print(f"{name:26} {theirs.nr_states:>9,} {their_time:8.4f} s {our_time:8.4f} s {ratio:6.1f}x", flush=True)
    return ratio


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--qvbs", type=Path, help="race Storm on the models in this folder, and do nothing else")
    if (folder := parser.parse_args().qvbs) is None:
        time_average()
        time_walk()
        time_grids()
    else:
        print(f"{'query':26} {'states':>9} {'Storm':>10} {'Bellwright':>10}")
        print(f"geometric mean {statistics.geometric_mean(race_storm(folder, *query) for query in QUERIES):.1f}x")
