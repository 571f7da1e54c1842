"""The inputs of `features.py` at one size. A job names the ones that it needs as its arguments."""

from __future__ import annotations

import math
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import sick_sicker
from attribution import made_up_paths
from scipy import sparse

import bellwright as bw

DISCOUNTED = bw.Discounted(0.98, reward="yield")
EPISODE = 20  # steps, in the log
ACTIONS = ["hold", "push", "overhaul"]


def rows_of(successors: np.ndarray, n_states: int, seed: int) -> sparse.csr_array:
    """A row of random probabilities for each row of successors."""
    pairs, width = successors.shape
    weights = np.random.default_rng(seed).dirichlet(np.full(width, 2.0), pairs).ravel()
    offsets = np.arange(pairs + 1, dtype=np.int32) * width
    rows = sparse.csr_array((weights, successors.ravel().astype(np.int32), offsets), (pairs, n_states))
    rows.sum_duplicates()
    return rows


class Inputs:
    """A fleet of `n` named states on a ring with three actions each, some odd shapes, and all that is made of them."""

    words: tuple[str, ...] = ("",)  # the beginnings of the names of the features that are timed on this shape
    sizes: tuple[int, ...] = (30, 100_000, 1_000_000)  # states, with 12 transitions each
    objective, radius, nudged, nudges = DISCOUNTED, 0.01, ACTIONS[0], (0, 1)  # of the what-if questions

    def __init__(self, n: int, folder: Path) -> None:
        self.n, self.folder, self.steps = n, folder, 10 * n
        self.names = [f"unit {number}" for number in range(n)]
        self.state, self.action = np.divmod(np.arange(3 * n), 3)
        self.R, self.fuel = np.random.default_rng(1).random((2, 3 * n)).round(3) + 0.2 * self.action

    @cached_property
    def P(self) -> sparse.csr_array:
        drift = np.array([0, 9, -14])[self.action, None] + np.random.default_rng(2).integers(-25, 26, (3 * self.n, 4))
        drift[:, 0] = 1  # so that every policy has one recurrent class
        return rows_of((self.state[:, None] + drift) % self.n, self.n, 3)

    def _fleet(self, **options: object) -> bw.Model:
        sets = {"goal": np.arange(self.n) % 97 == 11, "trap": np.arange(self.n) % 131 == 5}
        named = {"states": self.names, "actions": ACTIONS, "start": self.names[0], "sets": sets}
        return bw.from_pairs(self.P, {"yield": self.R}, self.state, self.action, **named, **options)

    @cached_property
    def model(self) -> bw.Model:
        return self._fleet()

    @cached_property
    def budgeted(self) -> bw.Model:
        return self._fleet(costs={"fuel": self.fuel})

    @cached_property
    def budgets(self) -> dict[str, float]:
        return {"fuel": 30}

    @cached_property
    def ending(self) -> bw.Model:
        return self._fleet(terminal=self.model.sets["goal"] | self.model.sets["trap"])

    @cached_property
    def policy(self) -> dict[str, str]:
        return dict.fromkeys(self.names, "push")

    @cached_property
    def chain(self) -> bw.Model:
        return self.model.under(self.policy)

    @cached_property
    def absorbing(self) -> bw.Model:
        return bw.from_arrays(self.P[1::3], states=self.names, start=self.names[9], terminal=self.names[:2])

    @cached_property
    def solution(self) -> bw.Solution:
        return bw.solve(self.model, DISCOUNTED)

    @cached_property
    def traced(self) -> bw.Solution:
        """Of a grid, since that is what pictures show."""
        side = math.isqrt(self.n)
        layout = "\n".join(["." * side] * (side - 1) + ["." * (side - 1) + "G"])
        return bw.solve(bw.examples.gridworld(layout), bw.Discounted(0.9), trace=True)

    @cached_property
    def numbered(self) -> bw.Solution:
        return bw.solve(bw.from_pairs(self.P, self.R, self.state, self.action), bw.Discounted(0.98))

    @cached_property
    def comparison(self) -> object:
        return bw.compare(self.model, DISCOUNTED, {"push": self.policy})

    @cached_property
    def counted(self) -> bw.Model:
        return bw.fit(self.log, unknown="drop").model

    @cached_property
    def uncertain(self) -> object:
        return sick_sicker.analysed(10_000)

    @cached_property
    def swept(self) -> object:
        return bw.sweep(self.model, DISCOUNTED, (0, 1), action="hold", change="add", points=3, max_break_evens=0)

    @cached_property
    def draws(self) -> tuple[np.ndarray, np.ndarray]:
        """As many models of four states as the others have states."""
        rng = np.random.default_rng(4)
        return rng.dirichlet(np.ones(4), (self.n, 4, 2)), rng.random((self.n, 4, 2))

    @cached_property
    def dense(self) -> tuple[np.ndarray, np.ndarray]:
        """With about as many entries as the fleet."""
        rng, side = np.random.default_rng(4), math.isqrt(2 * self.n)
        return rng.dirichlet(np.ones(side), (side, 6)), rng.random((side, 6))

    @cached_property
    def cascade(self) -> bw.Model:
        """A long chain of components of three states each."""
        state, action = np.divmod(np.arange(2 * self.n), 2)
        first = state - state % 3
        successors = np.stack([first + (state + 1) % 3, first + 3 + action, first + 5], 1).clip(max=self.n - 1)
        return self._odd(successors, state, action)

    @cached_property
    def wide(self) -> bw.Model:
        """One state with `n` actions."""
        state = np.concatenate([np.zeros(self.n, int), np.arange(1, 10)])
        successors = np.random.default_rng(5).integers(10, size=(len(state), 3))
        successors[self.n :, 0] = 9
        return self._odd(successors, state, np.concatenate([np.arange(self.n), np.zeros(9, int)]))

    @cached_property
    def fan(self) -> bw.Model:
        """One row with `n` successors."""
        spokes = rows_of(np.tile([0, self.n - 1], (self.n, 1)), self.n, 6)
        rows = sparse.vstack([rows_of(np.arange(self.n)[None], self.n, 7), spokes], format="csr")
        state, action = np.arange(-1, self.n).clip(0), np.arange(self.n + 1) == 1
        rewards = {"yield": self.R[: self.n + 1]}
        return bw.from_pairs(rows, rewards, state, action.astype(int), terminal=[self.n - 1], start=0)

    def _odd(self, successors: np.ndarray, state: np.ndarray, action: np.ndarray) -> bw.Model:
        last = int(state[-1])
        rows = rows_of(successors, last + 1, 8)
        return bw.from_pairs(rows, {"yield": self.R[: len(state)]}, state, action, terminal=[last], start=0)

    @cached_property
    def tiny(self) -> Inputs:
        return Inputs(20, self.folder)

    @cached_property
    def frame(self) -> pd.DataFrame:
        entries, names = self.P.tocoo(), np.array(self.names, object)
        pair = entries.row
        columns = {"state": names[self.state[pair]], "action": np.array(ACTIONS, object)[self.action[pair]]}
        return pd.DataFrame(
            columns | {"next_state": names[entries.col], "probability": entries.data, "reward": self.R[pair]}
        )

    @cached_property
    def toy_text(self) -> dict[int, dict[int, list[tuple[float, int, float, bool]]]]:
        """Gymnasium's form of a model, with a tenth of the states since it is so large."""
        n = max(self.n // 10, 5)
        return {s: {a: [(0.5, (s + a + k) % n, a, False) for k in (1, 3)] for a in range(4)} for s in range(n)}

    @cached_property
    def log(self) -> bw.Log:
        """`10 n` steps among twenty states."""
        model = self.tiny.model
        return bw.simulate(model, bw.Policy.uniform(model), episodes=10 * self.n // EPISODE, steps=EPISODE, seed=0)

    @cached_property
    def rates(self) -> sparse.csr_array:
        return self.P[1::3] - sparse.diags_array(self.P[1::3].diagonal())

    @cached_property
    def timed(self) -> bw.Model:
        return bw.from_rates(self.rates, self.R[1::3], start=0)

    @cached_property
    def queue(self) -> bw.Model:
        """A chain with rates, of 1,000 states at most."""
        n = min(self.n, 1_000)
        return bw.from_rates(np.eye(n, k=1) + 1.5 * np.eye(n, k=-1), costs=np.arange(n), start=0)

    @cached_property
    def yearly(self) -> bw.Model:
        return bw.discretize(self.queue, 1)

    @cached_property
    def queue_csv(self) -> Path:
        bw.write(self.queue, path := self.folder / "queue.csv")
        return path

    @cached_property
    def visits(self) -> bw.Log:
        """`n` visits at irregular times to a queue of five states."""
        model, rng = bw.from_rates(np.eye(5, k=1) + 1.5 * np.eye(5, k=-1)), np.random.default_rng(0)
        ticks = bw.simulate(bw.discretize(model, 0.05), steps=10 * self.n, seed=0).state
        seen = np.sort(rng.choice(len(ticks), self.n, replace=False))
        return bw.read_log({"time": 0.05 * seen + rng.uniform(0, 0.001, self.n), "state": ticks[seen]})

    @cached_property
    def paths(self) -> pd.DataFrame:
        """`n` customer journeys, and at least enough for a conversion."""
        return made_up_paths(max(self.n, 200), 12, 4)

    @cached_property
    def paths_csv(self) -> Path:
        self.paths.to_csv(path := self.folder / "paths.csv", index=False)
        return path

    @cached_property
    def visits_csv(self) -> Path:
        self.visits.write(path := self.folder / "visits.csv")
        return path

    @cached_property
    def walk(self) -> np.ndarray:
        """The states that the chain goes through."""
        return bw.simulate(self.chain, steps=self.steps // 2, seed=0).state

    @cached_property
    def log_frame(self) -> pd.DataFrame:
        return self.log.table()

    @cached_property
    def log_csv(self) -> Path:
        self.log_frame.to_csv(path := self.folder / "log.csv", index=False)
        return path

    @cached_property
    def policy_csv(self) -> Path:
        bw.write_policy(self.solution.policy, path := self.folder / "policy.csv")
        return path

    @cached_property
    def solution_json(self) -> Path:
        bw.write_solution(self.solution, path := self.folder / "solution.json")
        return path

    @cached_property
    def chain_npz(self) -> Path:
        bw.write(self.chain, path := self.folder / "chain.npz")
        return path

    def __getattr__(self, name: str) -> Path:
        """`model_csv` is the fleet as a .csv file, and so on."""
        if not name.startswith("model_"):
            raise AttributeError(name)
        if not (path := self.folder / name.replace("_", ".")).exists():
            bw.write(self.model, path)
        return path

    @cached_property
    def ddp(self) -> object:
        from quantecon.markov import DiscreteDP

        return DiscreteDP(self.R, sparse.csr_matrix(self.P), DISCOUNTED.discount, self.state, self.action)

    @cached_property
    def mc(self) -> sparse.csr_matrix:
        return sparse.csr_matrix(self.P[1::3])

    @cached_property
    def storm(self) -> object:
        import stormpy

        return stormpy.build_model_from_drn(str(self.model_drn))

    @cached_property
    def gzipped_umb(self) -> Path:
        from stormpy import io

        options = io.UmbExportOptions()
        options.compression = io.CompressionMode.GZIP
        io.export_to_umb(self.storm, str(path := self.folder / "gzipped.umb"), options=options)
        return path

    @cached_property
    def storm_ending(self) -> object:
        import stormpy

        bw.write(self.ending, path := self.folder / "ending.drn")
        return stormpy.build_model_from_drn(str(path))
