"""Action elimination, in Hastings' temporary form: a sweep skips the rows that cannot be best.

Between two sweeps, no Q-value rises by more than the discount times the greatest rise of any value. So a pair's last
Q-value, plus all such rises since, is a ceiling. The result is that of a full sweep, bit for bit.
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

SCREENED_ENTRIES = 300_000  # a smaller model is swept before the bookkeeping is done
SKIPPED_ENTRIES = 40  # per state: what skipping has to save to repay reading rows out of order
STATES_PER_CHUNK = 32  # their challengers' rows are fetched together, and must then fit the nearest cache
SAMPLED_SHARE = 128  # one state in so many is screened to foresee how many rows would have to be read
SCATTER_COST = 35  # reading a row out of order costs as much as this many more entries


def suits_screening(dynamics: Dynamics) -> bool:
    entries = len(dynamics.rows.successors)
    skipped = entries / dynamics.n_states - entries / dynamics.n_pairs
    return entries >= SCREENED_ENTRIES and dynamics.shared_row is None and skipped >= SKIPPED_ENTRIES


class Screen:
    """The ceilings of one operator. They start as the Q-values of all-zero values, which are the rewards."""

    def __init__(self, dynamics: Dynamics, rewards: Vector, discount: float) -> None:
        self._dynamics, self._rewards, self._discount = dynamics, rewards, discount
        self._incumbent: Index | None = None  # tried first, and never trusted
        self._ceilings: Vector | None = None  # each less the rise up to its own time, so that none needs updating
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
        ceilings = self._rewards.copy() if self._ceilings is None else self._ceilings
        # If Ctrl-C leaves the ceilings half written, the next sweep is a full one.
        incumbent, self._are_whole = self._incumbent if self._are_whole else None, False

        problem = dynamics.rows, self._rewards, self._discount
        screened = dynamics.first_pair, *problem, rise, ceilings, incumbent, values, image, choice
        if incumbent is not None and self._would_pay(screened):
            parts = [ranges for ranges, _ in in_parallel(_sweep, blocks, *screened)]
        else:
            full = dynamics.first_pair, None, *problem, values, values, image, choice, ceilings
            parts, rise = in_parallel(sweep_states, blocks, *full), 0.0
        self._ceilings, self._values, self._rise, self._travel = ceilings, values.copy(), rise, travel
        self._incumbent, self._are_whole = choice.copy(), True
        return parts

    def _would_pay(self, screened: tuple[Any, ...]) -> bool:
        dynamics = self._dynamics
        start = dynamics.n_states // 2
        stop = start + 1 + dynamics.n_states // SAMPLED_SHARE
        read = _sweep(start, stop, *screened)[1] + stop - start
        length = len(dynamics.rows.successors) / dynamics.n_pairs
        return bool(read * (length + SCATTER_COST) < (dynamics.first_pair[stop] - dynamics.first_pair[start]) * length)


@kernel
def _sweep(
    start: int,
    stop: int,
    first_pair: Index,
    rows: Rows,
    rewards: Vector,
    discount: float,
    rise: float,
    ceilings: Vector,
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
                count += np.uint64((not ceilings[pair] < bar) & (pair != held))
            for i in range(listed, count):
                fetch_row(rows, challengers[i])
            ceilings[held], ends[state - chunk] = image[state] - rise, count
        read, at = read + int(np.int64(count)), np.uint64(0)
        for state in range(chunk, last):
            best, chosen = image[state], np.uint64(incumbent[state])
            while at < ends[state - chunk]:
                rival, at = np.uint64(challengers[at]), at + ONE
                q = rewards[rival] + discount * row_dot(rows, rival, values)
                wins = (q > best) | ((q == best) & (rival < chosen))
                ceilings[rival], best, chosen = q - rise, q if wins else best, rival if wins else chosen
            ranges = widened(ranges, values[state], best)
            image[state], choice[state] = best, chosen
    return ranges, read
