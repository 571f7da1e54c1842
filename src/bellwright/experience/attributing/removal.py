"""What a chain of touches loses without each channel. docs/attribution.md has the formulas.

The chain is fitted to the journeys, so it visits each state just as often as they did. That leaves one unknown for a
state and a channel: the probability that whoever is there has touched the channel. A channel takes a vector lane.
"""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import numpy as np

from bellwright.experience.attributing.journeys import Journeys
from bellwright.experience.logs.transitions import numbered
from bellwright.linear.solver import ChainSolver
from bellwright.linear.systems import System
from bellwright.model import ModelError, Rows
from bellwright.operators import Sweep
from bellwright.operators.cpu.space import HostSpace
from bellwright.runtime.arrays import Index, Vector, offsets_of, sums_by
from bellwright.runtime.jit import kernel
from bellwright.runtime.lanes import LANES, add_product, filled, load_from, store_at, tile_count
from bellwright.runtime.messages import Option
from bellwright.runtime.threads import even_blocks, in_parallel

RESIDUAL = 1e-10  # a removal effect is off by at most this times the mean length of a converting journey
ROUGH_RESIDUAL = 1e-4  # of the mean outcome, for the values that only the intervals rest on
MOST_UNKNOWNS = 150_000_000  # states times channels, at 24 bytes each


class Removal(NamedTuple):
    """For each channel: the share of an outcome that is lost without it, and its share of all such losses."""

    effects: Vector
    shares: Vector
    variances: Vector | None  # of those two, a row each
    size: float  # how many conversions of equal worth the outcome is as sure as


class TouchChain:
    """The chain whose state is the last `order` touches. A step from a state to itself changes no removal effect."""

    def __init__(self, journeys: Journeys, order: int) -> None:
        self._journeys, self._width = journeys, LANES * tile_count(len(journeys.channels))
        self._state = state = _states(journeys, order)
        self.n_states = size = int(state.max()) + 1
        if size * self._width > MOST_UNKNOWNS:
            raise ModelError(
                f"{size:,} states times {len(journeys.channels):,} channels pass the limit of {MOST_UNKNOWNS:,}. "
                "Group the channels, or take a lower " + Option("order") + "."
            )  # fmt: skip
        self._channel = np.empty(size, np.int32)
        self._channel[state] = journeys.touches
        self._last = state[journeys.offsets[1:] - 1]
        step, target, source, _ = numbered(state, _earlier(state, journeys.offsets, -1))
        counts = sums_by(step, np.repeat(journeys.conversions + journeys.nulls, np.diff(journeys.offsets)))
        self._visits = sums_by(target, counts * (source != target), size)
        is_move = (source >= 0) & (source != target)
        self._moves = source[is_move], target[is_move], counts[is_move]

    def removals(self, outcomes: list[Vector], with_variances: bool) -> list[Removal]:
        """An outcome is what the conversions of each journey are worth in all."""
        journeys, count, found = self._journeys, len(self._journeys.channels), []
        source, target, counts = self._moves
        backward = _rows(target, source, counts / self._visits[target], self.n_states)
        touched = self._solved(_Equations(backward, 1, np.zeros(self.n_states), 1.0), RESIDUAL)
        for outcome in outcomes:
            earned = sums_by(self._last, outcome, self.n_states)
            losses = np.einsum("s,sc->c", earned, touched.reshape(self.n_states, -1))
            total, worth = outcome.sum(), outcome / np.where(outcome > 0, journeys.conversions, 1)
            effects, shares, variances = np.minimum(losses / total, 1), losses / losses.sum(), None
            if with_variances:
                weights = journeys.conversions, journeys.nulls
                goal = ROUGH_RESIDUAL * total / (weights[0].sum() + weights[1].sum())
                avoiding = self._solved(_Equations(self._forward, -1, earned / self._visits, 0.0), goal)
                blocks = even_blocks(len(outcome), len(self._state) * self._width // 4)
                arguments = journeys.offsets, self._state, weights, worth, touched, avoiding, effects, shares
                sums = np.sum(in_parallel(_influences, blocks, *arguments), axis=0).reshape(2, -1)
                variances = sums[:, :count] / np.array([[total], [losses.sum()]]) ** 2
            found.append(Removal(effects[:count], shares[:count], variances, total**2 / (outcome * worth).sum()))
        return found

    def _solved(self, equations: _Equations, goal: float) -> Vector:
        """The solution by state and channel, in one row."""
        table = np.empty((self.n_states, self._width))

        def solve(start: int, stop: int) -> None:
            for first in range(start * LANES, stop * LANES, LANES):
                table[:, first : first + LANES] = _WithoutChannels(equations, self._channel - first).solved(goal)

        in_parallel(solve, even_blocks(self._width // LANES, len(self._moves[0]) * self._width))
        return table.ravel()

    @cached_property
    def _forward(self) -> Rows:
        order = np.argsort(self._moves[0], kind="stable")
        source, target, counts = (column[order] for column in self._moves)
        return _rows(source, target, counts / self._visits[source], self.n_states)


def _states(journeys: Journeys, order: int) -> Index:
    """The state of each touch. They go by first appearance, so that a sweep in their order follows the journeys."""
    import pandas as pd

    base, offsets = len(journeys.channels) + 1, journeys.offsets
    if (order := min(order, int(np.diff(offsets).max()))) == 1:
        return journeys.touches
    digits = journeys.touches + np.int32(1)
    keys, limit = digits.astype(np.int64), base
    for _ in range(order - 1):
        if limit * base >= 2**63:
            keys, limit = pd.factorize(keys)[0] + 1, len(keys) + 1
        keys, limit = _earlier(keys, offsets, 0), limit * base
        keys *= base
        keys += digits
    return np.asarray(pd.factorize(keys)[0], np.int32)


def _earlier(codes: Index, offsets: Index, at_start: int) -> Index:
    shifted: Index = np.roll(codes, 1)
    shifted[offsets[:-1]] = at_start
    return shifted


def _rows(owner: Index, other: Index, probabilities: Vector, size: int) -> Rows:
    return Rows.of(offsets_of(np.bincount(owner, minlength=size)), other, probabilities)


class _Equations(NamedTuple):
    """`x = earned + P x` for each channel, but `x = held` in the states of that channel."""

    rows: Rows
    direction: int  # in which a sweep goes through the states
    earned: Vector
    held: float


class _WithoutChannels(System):
    """The equations of some channels, given the lane of each state's channel. `A` is a Gauss-Seidel sweep."""

    def __init__(self, equations: _Equations, lane: Index) -> None:
        self._given, self._lane = equations, lane
        self._homogeneous = equations._replace(earned=np.zeros(len(lane)), held=0.0)
        self.space, self.discount = HostSpace(len(lane) * LANES), 1.0
        self.entries, self.b = len(equations.rows.successors) * LANES, self._swept(equations, self.space.zeros())

    def solved(self, goal: float) -> Vector:
        sweep = ChainSolver().solve_system(self, self.b, goal)
        if not self.is_within(sweep, goal):
            raise ModelError("the chain's equations did not converge. Leave out the longest journeys, such as a bot's.")
        return np.maximum(sweep.image, 0).reshape(-1, LANES)

    def product(self, vector: Vector) -> Vector:
        return self._swept(self._homogeneous, vector)

    def sweep(self, values: Vector, count: int = 1) -> Sweep:
        values = self._swept(self._given, values, count - 1) if count > 1 else values
        image = self._swept(self._given, values)
        return Sweep(values, image, self.space.range(image - values), self.space.range(image))

    def _swept(self, equations: _Equations, values: Vector, count: int = 1) -> Vector:
        _sweep(equations, self._lane, image := values.copy(), count)
        return image


@kernel
def _sweep(equations: _Equations, lane: Index, x: Vector, count: int) -> None:
    rows, direction, earned, held = equations
    for _ in range(count):
        for i in range(len(lane)):
            state = i if direction > 0 else len(lane) - 1 - i
            total = filled(earned[state])
            for k in range(np.uint64(rows.offsets[state]), np.uint64(rows.offsets[state + 1])):
                there = load_from(x, np.int64(rows.successors[k]) * LANES)
                total = add_product(total, filled(rows.probabilities[k]), there)
            store_at(x, state * LANES, total)
            if 0 <= lane[state] < LANES:
                x[state * LANES + lane[state]] = held


@kernel
def _influences(
    start: int,
    stop: int,
    offsets: Index,
    state: Index,
    weights: tuple[Vector, Vector],
    worth: Vector,
    touched: Vector,
    avoiding: Vector,
    effects: Vector,
    shares: Vector,
) -> Vector:
    """Over these journeys, the sums of the squares of their influence on each effect and on each share, unscaled."""
    width = len(effects)
    sums, changes, lanes = np.zeros(2 * width), np.empty(2 * width), np.empty(LANES)
    for journey in range(start, stop):
        for first in range(0, width, LANES):
            before = change = filled(0.0)
            for row in range(np.uint64(offsets[journey]), np.uint64(offsets[journey + 1])):
                at = np.int64(state[row]) * width + first
                now = load_from(touched, at)
                change, before = add_product(change, load_from(avoiding, at), before - now), now
            store_at(changes, first, add_product(change, before, filled(worth[journey])))
            store_at(changes, width + first, change)
        for ending in range(2):  # with a conversion, and without
            if weights[ending][journey] == 0:
                continue
            weight, outcome, whole = filled(weights[ending][journey]), worth[journey] * (1 - ending), filled(0.0)
            for first in range(0, width, LANES):
                whole = whole + load_from(changes, ending * width + first)
            store_at(lanes, 0, whole)
            in_all = lanes.sum()
            for first in range(0, width, LANES):
                change = load_from(changes, ending * width + first)
                on_effect = change - load_from(effects, first) * filled(outcome)
                on_share = change - load_from(shares, first) * filled(in_all)
                store_at(sums, first, add_product(load_from(sums, first), weight * on_effect, on_effect))
                store_at(sums, width + first, add_product(load_from(sums, width + first), weight * on_share, on_share))
    return sums
