"""Action elimination, in Hastings' temporary form: a sweep skips the rows that cannot be best.

Between two sweeps, no Q-value rises by more than the discount times the greatest rise of any value. So a pair's last
Q-value, plus all such rises since, is an upper bound. The result is that of a full sweep, bit for bit.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from bellwright.model.dynamics import ONE, ROWS_AHEAD, Dynamics, Rows, fetch_row
from bellwright.operators.cpu.sweeps import NO_RANGES, Ranges, row_dot, sweep_states, widened
from bellwright.runtime.arrays import Index, Vector
from bellwright.runtime.jit import kernel
from bellwright.runtime.rounding import UNIT_ROUNDOFF
from bellwright.runtime.threads import Block, in_parallel

LEAST_ENTRIES = 300_000  # a smaller model is swept before the bookkeeping is done
SKIPPED_ENTRIES = 40  # per state: what skipping has to save to repay reading rows out of order
STATES_PER_CHUNK = 32  # their challengers' rows are fetched together, and must then fit the nearest cache
SAMPLED_SHARE = 128  # one state in so many is tried, to foresee how many rows would have to be read
SCATTER_COST = 35  # reading a row out of order costs as much as this many more entries


def suits_action_elimination(dynamics: Dynamics) -> bool:
    entries = len(dynamics.rows.successors)
    if entries < LEAST_ENTRIES or dynamics.shared_row is not None:
        return False
    return entries / dynamics.n_states - entries / dynamics.n_pairs >= SKIPPED_ENTRIES


class ActionElimination:
    """The upper bounds on the Q-values of one operator. They start as those of all-zero values: the rewards."""

    def __init__(self, dynamics: Dynamics, rewards: Vector, discount: float) -> None:
        self._dynamics, self._rewards, self._discount = dynamics, rewards, discount
        self._incumbent: Index | None = None  # tried first, and never trusted
        self._q_upper: Vector | None = None  # each less the rise up to its own time, so that none needs updating
        self._values: Vector | float = 0.0
        self._rise = self._travel = 0.0
        self._are_whole = True

    @property
    def has_incumbent(self) -> bool:
        return self._incumbent is not None

    def suggest(self, choice: Index) -> None:
        self._incumbent = choice.copy()

    def sweep(self, blocks: Sequence[Block], values: Vector, image: Vector, choice: Index) -> list[Ranges]:
        dynamics, change = self._dynamics, values - self._values
        rise, fall = float(change.max()), float(change.min())
        # Every value so far is within `travel` of 0, so this covers the rounding of all that is compared.
        travel = self._travel + max(rise, -fall)
        margin = 4 * (dynamics.row_error + (dynamics.longest_row + 8) * UNIT_ROUNDOFF) * max(travel, 1e-300)
        margin *= max(self._discount, 1.0)
        rise = self._rise + self._discount * rise + margin
        q_upper = np.empty(len(self._rewards)) if self._q_upper is None else self._q_upper
        # If Ctrl-C leaves the bounds half written, the next sweep is a full one.
        incumbent, self._are_whole = self._incumbent if self._are_whole else None, False

        problem = dynamics.rows, self._rewards, self._discount
        arguments = dynamics.first_pair, *problem, rise, q_upper, incumbent, values, image, choice
        if incumbent is not None and self._would_pay(q_upper, arguments):
            if self._q_upper is None:
                q_upper[:] = self._rewards
            parts = [ranges for ranges, _ in in_parallel(_sweep, blocks, *arguments)]
        else:
            full = dynamics.first_pair, None, *problem, values, values, image, choice, q_upper
            parts, rise = in_parallel(sweep_states, blocks, *full), 0.0
        self._q_upper, self._values, self._rise, self._travel = q_upper, values.copy(), rise, travel
        self._incumbent, self._are_whole = choice.copy(), True
        return parts

    def _would_pay(self, q_upper: Vector, arguments: tuple[Any, ...]) -> bool:
        dynamics = self._dynamics
        start = dynamics.n_states // 2
        stop = start + 1 + dynamics.n_states // SAMPLED_SHARE
        pairs = slice(dynamics.first_pair[start], dynamics.first_pair[stop])
        if self._q_upper is None:  # a full sweep would have no use for the rest
            q_upper[pairs] = self._rewards[pairs]
        read = _sweep(start, stop, *arguments)[1] + stop - start
        length = len(dynamics.rows.successors) / dynamics.n_pairs
        return bool(read * (length + SCATTER_COST) < (pairs.stop - pairs.start) * length)


@kernel
def _sweep(
    start: int,
    stop: int,
    first_pair: Index,
    rows: Rows,
    rewards: Vector,
    discount: float,
    rise: float,
    q_upper: Vector,
    incumbent: Index,
    values: Vector,
    image: Vector,
    choice: Index,
) -> tuple[Ranges, int]:
    ranges, read = NO_RANGES, 0
    challengers = np.empty(first_pair[stop] - first_pair[start] + 1, np.int32)
    ends = np.empty(STATES_PER_CHUNK, np.uint64)
    for chunk in range(start, stop, STATES_PER_CHUNK):
        last, count = min(chunk + STATES_PER_CHUNK, stop), np.uint64(0)
        for state in range(chunk, last):
            fetch_row(rows, incumbent[min(state + ROWS_AHEAD, stop - 1)])
            held, listed = np.uint64(incumbent[state]), count
            image[state] = rewards[held] + discount * row_dot(rows, held, values)
            bar = image[state] - rise - 8 * UNIT_ROUNDOFF * abs(image[state])
            for pair in range(np.uint64(first_pair[state]), np.uint64(first_pair[state + 1])):
                challengers[count] = pair
                count += np.uint64((not q_upper[pair] < bar) & (pair != held))
            for i in range(listed, count):
                fetch_row(rows, challengers[i])
            q_upper[held], ends[state - chunk] = image[state] - rise, count
        read, at = read + int(np.int64(count)), np.uint64(0)
        for state in range(chunk, last):
            best, chosen = image[state], np.uint64(incumbent[state])
            while at < ends[state - chunk]:
                rival, at = np.uint64(challengers[at]), at + ONE
                q = rewards[rival] + discount * row_dot(rows, rival, values)
                wins = (q > best) | ((q == best) & (rival < chosen))
                q_upper[rival], best, chosen = q - rise, q if wins else best, rival if wins else chosen
            ranges = widened(ranges, values[state], best)
            image[state], choice[state] = best, chosen
    return ranges, read
