"""A search among nearby actions, for models whose actions are amounts: an order, a release, a price.

There the Q-values of a state mostly rise to one peak, which lies near that of the last round or of the state before.
Climbing to it reads a few rows where a backup reads all. Where that misses much, as under a fixed cost, it
also probes every so many actions for a second peak. It proves nothing, since it can still miss one.
"""

from __future__ import annotations

import math

import numpy as np

from bellwright.model.dynamics import Rows, fetch_entries
from bellwright.operators.cpu.bellman import CpuBellman, merged
from bellwright.operators.cpu.policy_sweeps import Equation
from bellwright.operators.cpu.sweeps import NO_RANGES, Ranges, best_pair, q_value, widened
from bellwright.operators.protocol import Backup
from bellwright.runtime.arrays import Index, Vector
from bellwright.runtime.jit import helper, kernel
from bellwright.runtime.threads import even_blocks, in_parallel

LEAST_ACTIONS = 11  # a state, on average: a climb reads about four rows, and out of order
PROBED_ACTIONS = 30  # with fewer, probing for a second peak reads half of the rows
LEAST_ENTRIES = 200_000  # a smaller model is backed up as soon as it is searched
STATES_PER_CHUNK = 16  # each takes a hint from the one before; chunks do not, so threads change no result
SAMPLED_SHARE = 32  # one chunk in so many is also backed up in full
MISSED_SHARE = 0.2  # of the sample's improvements: if it misses more, the actions have no order to go by
LEAST_IMPROVABLE = 0.15  # of the first sample: with fewer, the rewards all but decide and a backup skips most rows
STATES_AHEAD = 4  # how far ahead rows are fetched


def suits_nearby_search(bellman: CpuBellman) -> bool:
    return len(bellman.rewards) >= LEAST_ACTIONS * bellman.space.size and bellman.entries >= LEAST_ENTRIES


class NearbySearch:
    """Call it with values and the pairs to start from. It gives None once a sample has shown that it misses much."""

    def __init__(self, bellman: CpuBellman) -> None:
        self._bellman, self._improvable, self._missed = bellman, 0, 0
        dynamics, self._chunks = bellman.dynamics, -(-bellman.space.size // STATES_PER_CHUNK)
        self._equation = dynamics.first_pair, dynamics.rows, bellman.rewards, bellman.discount
        actions = len(bellman.rewards) // bellman.space.size
        may_probe = actions >= PROBED_ACTIONS and dynamics.shared_row is None  # a backup of shared rows is as cheap
        self._strides = [0, math.isqrt(2 * actions)] if may_probe else [0]  # those that have not failed

    def __call__(self, values: Vector, incumbent: Index) -> Backup | None:
        if not self._strides:
            return None
        bellman, image, choice = self._bellman, np.empty(len(values)), np.empty(len(values), np.int32)
        arguments = self._equation, bellman.dynamics.shared_row, bellman.ahead(values), incumbent, image, choice
        while self._strides and not self._pays(*_sample(self._chunks, self._strides[0], *arguments)):
            self._strides, self._improvable, self._missed = self._strides[1:], 0, 0
        if not self._strides:
            return None
        blocks = even_blocks(self._chunks, 4 * len(values) * bellman.entries // len(bellman.rewards))
        return Backup(
            values, image, *merged(in_parallel(_search, blocks, self._strides[0], *arguments, values)), choice
        )

    def _pays(self, sampled: int, improvable: int, missed: int) -> bool:
        """By this sample and the earlier ones."""
        self._improvable, self._missed = self._improvable + improvable, self._missed + missed
        return self._missed <= MISSED_SHARE * self._improvable and self._improvable >= LEAST_IMPROVABLE * sampled


@kernel
def _search(
    start: int,
    stop: int,
    stride: int,
    equation: Equation,
    shared_row: Index | None,
    ahead: Vector,
    incumbent: Index,
    image: Vector,
    choice: Index,
    values: Vector,
) -> Ranges:
    ranges = NO_RANGES
    for state in range(start * STATES_PER_CHUNK, min(stop * STATES_PER_CHUNK, len(image))):
        if shared_row is None:
            _fetch_around(equation[1], incumbent[min(state + STATES_AHEAD, len(image) - 1)])
        _climb(state, stride, equation, shared_row, ahead, incumbent, image, choice)
        ranges = widened(ranges, values[state], image[state])
    return ranges


@kernel
def _sample(
    chunks: int,
    stride: int,
    equation: Equation,
    shared_row: Index | None,
    ahead: Vector,
    incumbent: Index,
    image: Vector,
    choice: Index,
) -> tuple[int, int, int]:
    """The states tried, those whose incumbent can be bettered, and those where a climb gains under half of that."""
    first_pair, rows, rewards, discount = equation
    sampled = improvable = missed = 0
    for chunk in range(min(SAMPLED_SHARE, chunks) // 2, chunks, SAMPLED_SHARE):
        for state in range(chunk * STATES_PER_CHUNK, min((chunk + 1) * STATES_PER_CHUNK, len(image))):
            held = _climb(state, stride, equation, shared_row, ahead, incumbent, image, choice)
            best, _ = best_pair(np.uint64(state), first_pair, shared_row, rows, rewards, discount, ahead, None)
            improvable, missed = improvable + int(best > held), missed + int(best - image[state] > image[state] - held)
            sampled += 1
    return sampled, improvable, missed


@helper
def _climb(
    state: int,
    stride: int,
    equation: Equation,
    shared_row: Index | None,
    ahead: Vector,
    incumbent: Index,
    image: Vector,
    choice: Index,
) -> float:
    """Write down the peak and its pair, and return the incumbent's Q-value."""
    first_pair, rows, rewards, discount = equation
    first, last, chosen = np.int64(first_pair[state]), np.int64(first_pair[state + 1]), np.int64(incumbent[state])
    best = held = q_value(np.uint64(chosen), shared_row, rows, rewards, discount, ahead)
    if state % STATES_PER_CHUNK:
        hint = min(first + choice[state - 1] - first_pair[state - 1], last - 1)
        if abs(hint - chosen) > 1:
            q = q_value(np.uint64(hint), shared_row, rows, rewards, discount, ahead)
            best, chosen = (q, hint) if q > best else (best, chosen)
    best, chosen = _peak(best, chosen, first, last, equation, shared_row, ahead)
    if stride:
        other, foot = -np.inf, first
        for probe in range(last - 1, first, -stride):
            q = q_value(np.uint64(probe), shared_row, rows, rewards, discount, ahead)
            other, foot = (q, np.int64(probe)) if q > other else (other, foot)
        if abs(foot - chosen) >= stride:
            other, foot = _peak(other, foot, first, last, equation, shared_row, ahead)
        best, chosen = (other, foot) if other > best else (best, chosen)
        q = q_value(np.uint64(first), shared_row, rows, rewards, discount, ahead)  # which may spare a fixed cost
        best, chosen = (q, first) if q > best else (best, chosen)
    image[state], choice[state] = best, chosen
    return held


@helper
def _peak(
    best: float,
    foot: np.int64,
    first: np.int64,
    last: np.int64,
    equation: Equation,
    shared_row: Index | None,
    ahead: Vector,
) -> tuple[float, np.int64]:
    """From a pair and its Q-value, go up or else down the state's pairs for as long as they get better."""
    (_, rows, rewards, discount), chosen = equation, foot
    for step in (1, -1):
        pair = foot + step if chosen == foot else last
        while first <= pair < last:
            q = q_value(np.uint64(pair), shared_row, rows, rewards, discount, ahead)
            if not q > best:
                break
            best, chosen, pair = q, pair, pair + step
    return best, chosen


@helper
def _fetch_around(rows: Rows, row: int) -> None:
    """Ask for this row and the two beside it."""
    first, last = rows.offsets[max(row - 1, 0)], rows.offsets[min(row + 2, len(rows.offsets) - 1)]
    for entry in range(first, min(last, first + 256), 16):
        fetch_entries(rows, np.uint64(entry))
