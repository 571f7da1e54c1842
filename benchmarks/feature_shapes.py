"""Inputs of other shapes than the ring, for `features.py --shape`.

Each changes a few of the ring's inputs, and names the features and the sizes that it is meant for.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from feature_inputs import Inputs
from pyarrow import csv
from scipy import sparse
from workloads import FAMILIES

import bellwright as bw
from bellwright.model import Labels
from bellwright.tables import write_sheet

MILLION = 1_000_000
# Two counters that race each other: many states with short rows, labels, rewards and named actions, as in protocols.
RACE = """
mdp
const int N = {size};
module left
  x : [0..N];
  [] x < N -> 0.3 : (x' = x + 1) + 0.7 : (x' = max(0, x - 1));
  [both] x < N -> (x' = x + 1);
  [end] x = N -> true;
endmodule
module right
  y : [0..N];
  [] y < N -> 1/3 : (y' = y + 1) + 2/3 : (y' = y);
  [both] y < N -> 0.5 : (y' = y + 1) + 0.5 : (y' = 0);
endmodule
label "ahead" = x > y;
rewards "time" true : 1; [both] true : 2.5; endrewards
"""


def stochastic(weights: Any) -> sparse.csr_array:
    return sparse.csr_array(sparse.diags_array(1 / weights.sum(axis=1)) @ weights)


def scattered(n: int) -> sparse.csr_array:
    """A ring and four random successors: mixes in a few steps."""
    rng = np.random.default_rng(0)
    targets = np.column_stack([np.roll(np.arange(n), -1), rng.integers(n, size=(n, 4))])
    return stochastic(sparse.csr_array((rng.random(5 * n), targets.ravel(), 5 * np.arange(n + 1))))


def lattice(n: int, dimensions: int, wrapped: bool = False) -> sparse.csr_array:
    """Steps to the neighbours at random rates, so that it is not reversible but for a line: mixes slowly."""
    side = round(n ** (1 / dimensions))
    offsets = [-1, 1, 1 - side, side - 1] if wrapped else [-1, 1]
    weights = line = sparse.diags_array([np.ones(side - abs(k)) for k in offsets], offsets=offsets, format="csr")
    for _ in range(dimensions - 1):
        weights = sparse.kronsum(weights, line, "csr")
    weights.data = np.random.default_rng(0).uniform(0.9, 1.1, weights.nnz)
    return stochastic(weights)


def tandem(n: int) -> sparse.csr_array:
    """Two queues in a row at 90% load, whose rarest states have probabilities near 1e-90 at a million states."""
    side = round(n**0.5)
    up, same = sparse.eye_array(side, k=1), sparse.eye_array(side)
    moves = 0.31 * sparse.kron(up, same) + 0.345 * (sparse.kron(up.T, up) + sparse.kron(same, up.T))
    return stochastic(moves + sparse.diags_array(np.maximum(1 - moves.sum(axis=1), 0)))


class Chain(Inputs):
    words, sizes = ("from_arrays and stationary",), (30, 3000, MILLION)

    def __init__(self, make: Callable[[int], Any], n: int, folder: Path) -> None:
        super().__init__(n, folder)
        self.mc = sparse.csr_matrix(make(n))


class FullChain(Inputs):
    """Any state may follow any other, and the walk is as long whatever their number."""

    words, sizes = ("simulate", "read_log and fit"), (3, 10, 100, 1000)

    def __init__(self, n: int, folder: Path) -> None:
        super().__init__(n, folder)
        self.mc, self.steps = np.random.default_rng(n).dirichlet(np.ones(n), n), 10 * MILLION
        self.chain = bw.from_arrays(self.mc)


class Transitions(Inputs):
    """A CSV with fifty rows for each state."""

    words, sizes = ("read .csv",), (200_000,)

    def __init__(self, labels: str, is_shuffled: bool, n: int, folder: Path) -> None:
        super().__init__(n, folder)
        rng, pair = np.random.default_rng(0), np.repeat(np.arange(5 * n), 10)
        table = {"state": pair // 5, "action": pair % 5, "next_state": rng.integers(n, size=len(pair))}
        if labels == "short":  # few digits and one-word numbers are what pandas reads fastest
            table |= {"probability": np.full(len(pair), 0.1), "reward": pair % 7}
        else:
            states = pa.array(np.arange(n) if labels == "numbered" else [f"stock {i}" for i in range(n)])
            names = {"state": states, "action": pa.array([f"order {i}" for i in range(5)]), "next_state": states}
            table = {column: names[column].take(numbers) for column, numbers in table.items()}
            table["probability"] = rng.dirichlet(np.ones(10), 5 * n).ravel()
            table["reward"] = rng.random(5 * n).round(2)[pair]
        rows = pa.table(table).take(rng.permutation(len(pair))) if is_shuffled else pa.table(table)
        self.model_csv = folder / "model.csv"
        csv.write_csv(rows, self.model_csv, csv.WriteOptions(quoting_style="none"))


def protocol(n: int, folder: Path) -> bw.Model:
    import stormpy

    (folder / "race.prism").write_text(RACE.format(size=round(0.6 * n**0.5)))
    options = stormpy.BuilderOptions(build_full=True)
    options.set_build_state_valuations(False)
    built = stormpy.build_model(stormpy.parse_prism_program(folder / "race.prism"), options=options)
    stormpy.io.export_to_drn(built, str(folder / "race.drn"))
    return bw.read(folder / "race.drn")


class ModelFiles(Inputs):
    """Numbered states, as other tools' files have them."""

    words = tuple(f"{verb} .{suffix}" for verb in ("read", "write") for suffix in ("drn", "umb", "npz", "tra"))
    sizes = (MILLION,)

    def __init__(self, make: Callable[[int, Path], bw.Model], n: int, folder: Path) -> None:
        super().__init__(n, folder)
        self.model = make(n, folder)


class EventLog(Inputs):
    """`10 n` rows in episodes of 20, with text labels and rewards in cents, ordered by time."""

    words, sizes = ("read_log, CSV", "read_log, markov_test and fit"), (MILLION,)

    def __init__(self, states: int, branches: int, n: int, folder: Path) -> None:
        super().__init__(n, folder)
        rng, pairs = np.random.default_rng(0), 4 * states
        P = np.zeros((pairs, states))
        P[np.arange(pairs).repeat(branches), rng.integers(states, size=pairs * branches)] = rng.random(pairs * branches)
        names = {"states": [f"s{i}" for i in range(states)], "actions": ["wait", "mail", "call", "visit"]}
        P = (P / P.sum(1, keepdims=True)).reshape(states, 4, states)
        model = bw.from_arrays(P, rng.normal(size=(states, 4)).round(2), **names)
        table = bw.simulate(model, bw.Policy.uniform(model), episodes=n // 2, steps=19, seed=0).table()
        self.log_csv = folder / "log.csv"
        write_sheet(table.iloc[np.argsort(table.step.to_numpy(), kind="stable")], self.log_csv)


class Extreme(Inputs):
    """One of the ring's inputs as the model, and a log of that model: `2 n` steps in episodes of this length."""

    words = (
        *("read_log, a frame", "Log.table", "fit", "Fit.table", "markov_test", "recommend", "first_visit_values"),
        *("td_values", "monte_carlo", "q_learning", "$ solve model.npz", "$ evaluate", "$ compare", "$ report"),
    )
    sizes = (100_000, MILLION)

    def __init__(self, name: str, length: int, n: int, folder: Path) -> None:
        super().__init__(n, folder)
        self.model = getattr(self, name)
        self.length = min(length, 2 * n)

    @cached_property
    def log(self) -> bw.Log:
        policy = bw.Policy.uniform(self.model)
        return bw.simulate(self.model, policy, episodes=2 * self.n // self.length, steps=self.length, seed=0)


class WhatIf(Inputs):
    """A family of `workloads.py` at `n` per cent of its size, with two budgets that bind."""

    words, sizes = ("solve, plain", "worst_case", "best_case", "solve_constrained", "compare", "sweep"), (100,)
    radius, nudged, nudges = 0.005, 0, (-0.5, 0.5)
    TIGHTNESS = 0.25  # each budget lies this far from what the best policy spends towards what a thrifty one does

    def __init__(self, family: str, n: int, folder: Path) -> None:
        super().__init__(n, folder)
        w, rng = FAMILIES[family](n / 100), np.random.default_rng(1)
        costs = {name: rng.random(len(w.rewards)) for name in ("fuel", "wear")}
        costs["both"] = costs["fuel"] + costs["wear"]
        start = np.full(w.transitions.shape[1], 1 / w.transitions.shape[1])
        self.model = bw.from_pairs(w.transitions, w.rewards, w.state, w.action, costs=costs, start=start)
        self.budgeted = self.model
        self.objective = bw.Discounted(w.discount, reward="reward")
        self.policy = bw.solve(self.model, bw.Discounted(0, reward="reward")).policy

    @cached_property
    def budgets(self) -> dict[str, float]:
        best, thrifty = (bw.solve(self.model, one).policy for one in (self.objective, bw.Discounted(0, reward="both")))

        def spent(name: str, policy: bw.Policy) -> float:
            return bw.evaluate(self.model, bw.Discounted(self.objective.discount, reward=name), policy).start_value

        tight = self.TIGHTNESS
        return {name: (1 - tight) * spent(name, best) + tight * spent(name, thrifty) for name in ("fuel", "wear")}


def with_pair_labels(model: bw.Model) -> bw.Model:
    return replace(model, states=Labels([divmod(state, 1000) for state in range(model.n_states)]))


SHAPES: dict[str, partial[Inputs]] = {
    "ring": partial(Inputs),
    "chain-scattered": partial(Chain, scattered),
    "chain-line": partial(Chain, partial(lattice, dimensions=1)),
    "chain-cycle": partial(Chain, partial(lattice, dimensions=1, wrapped=True)),
    "chain-grid": partial(Chain, partial(lattice, dimensions=2)),
    "chain-cube": partial(Chain, partial(lattice, dimensions=3)),
    "chain-tandem": partial(Chain, tandem),
    "walk": partial(FullChain),
    **{f"table-{labels}": partial(Transitions, labels, False) for labels in ("named", "numbered", "short")},
    **{f"table-{labels}-shuffled": partial(Transitions, labels, True) for labels in ("named", "short")},
    "file-random": partial(ModelFiles, lambda n, _: bw.examples.garnet(max(10, 3 * n // 100), 10, 10)),
    "file-states": partial(ModelFiles, lambda n, _: bw.examples.garnet(n, 2, 2)),
    "file-labels": partial(ModelFiles, lambda n, _: with_pair_labels(bw.examples.garnet(n, 2, 2))),
    "file-actions": partial(ModelFiles, lambda n, _: bw.examples.garnet(1, n, 1)),
    "file-successors": partial(ModelFiles, lambda n, folder: Inputs(n, folder).fan),
    "file-protocol": partial(ModelFiles, protocol),
    "log-20": partial(EventLog, 20, 5),
    "log-2000": partial(EventLog, 2000, 30),
    "extreme-states": partial(Extreme, "model", 10 * MILLION),
    "extreme-actions": partial(Extreme, "wide", 1),
    "extreme-successors": partial(Extreme, "fan", 20),
    **{f"whatif-{family}": partial(WhatIf, family) for family in ("garnet", "dense", "inventory", "savings")},
}
