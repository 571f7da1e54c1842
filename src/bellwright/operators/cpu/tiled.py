"""Backups of many small models at once, and their steps forwards, with a draw on each lane.

Every array of numbers is tiled (see `runtime.lanes`), and so are the chosen pairs. A backup is `r + discount * P v`
summed in some order, so its rounding is that of `row_rounding`.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from bellwright.model import Policy
from bellwright.model.by_step import dynamics_at
from bellwright.model.dynamics import ONE
from bellwright.model.tiles import Tiles
from bellwright.runtime.arrays import Index, Vector, frozen
from bellwright.runtime.jit import helper, kernel
from bellwright.runtime.lanes import (
    LANES,
    add_product,
    alike,
    filled,
    larger,
    load,
    magnitude,
    smaller,
    store,
    where_above,
)


class TiledRows(NamedTuple):
    """State `s` chooses among the pairs `first[s]:stop[s]`, each with a row of its own."""

    first: Index
    stop: Index
    offsets: Index
    successors: Index
    probabilities: Vector


def tiled_rows(tiles: Tiles, policy: Policy | None = None, *, is_still: bool = False) -> TiledRows:
    """With the pairs of a deterministic policy alone, if one is given. If it `is_still`, every pair stays put."""
    pattern = tiles.pattern
    rows = dynamics_at(tiles.like, 0, steps=0).rows if is_still else pattern.rows
    probabilities = frozen(alike(rows.probabilities)) if is_still else tiles.probabilities
    first, stop = pattern.first_pair[:-1], pattern.first_pair[1:]
    if policy is not None:
        first, stop = frozen(policy.choice.astype(np.int32)), frozen(policy.choice.astype(np.int32) + 1)
    return TiledRows(first, stop, rows.offsets, rows.successors, probabilities)


@helper
def back_up(
    rows: TiledRows,
    tile: int,
    rewards: Vector,
    earning: int,
    discounts: Vector,
    time: int,
    work: Vector,
    source: int,
) -> tuple[Vector, Vector]:
    """Back up `work[source]`, which is 0 or 1, into the other of the two, and write the best pairs in `work[2]`.

    The rewards are `rewards[earning]`, and `discounts[time]` has one number or one for each state. It returns the
    least and the greatest new value. A state with no choice keeps its place in `work[2]`, as `choose_first` left it.
    """
    own, last = min(tile, len(rows.probabilities) - 1), discounts.shape[1] - 1
    low, high = filled(np.inf), filled(-np.inf)
    for state in range(np.uint64(len(rows.first))):
        discount = filled(discounts[np.uint64(time), min(np.uint64(state), np.uint64(last))])
        first, stop = np.uint64(rows.first[state]), np.uint64(rows.stop[state])
        best = add_product(load(rewards, earning, first), discount, _expected(rows, own, first, work, source))
        if stop > first + ONE:
            chosen = filled(rows.first[state])
            for pair in range(first + ONE, stop):
                q = add_product(load(rewards, earning, pair), discount, _expected(rows, own, pair, work, source))
                best, chosen = larger(best, q), where_above(q, best, filled(pair), chosen)
            store(work, 2, state, chosen)
        store(work, 1 - source, state, best)
        low, high = smaller(low, best), larger(high, best)
    return low, high


@helper
def _expected(rows: TiledRows, tile: int, pair: Any, work: Vector, source: int) -> Vector:
    total = filled(0.0)
    for k in range(np.uint64(rows.offsets[pair]), np.uint64(rows.offsets[np.uint64(pair) + ONE])):
        total = add_product(total, load(rows.probabilities, tile, k), load(work, source, rows.successors[k]))
    return total


@helper
def choose_first(rows: TiledRows, work: Vector) -> None:
    for state in range(len(rows.first)):
        store(work, 2, state, filled(rows.first[state]))


@helper
def copy_tile(source: Vector, one: int, target: Vector, other: int) -> None:
    for item in range(source.shape[1]):
        store(target, other, item, load(source, one, item))


@kernel
def back_up_steps(
    start: int,
    stop: int,
    rows: TiledRows,
    rewards: Vector,
    earlier: Vector,
    weights: Vector,
    discounts: Vector,
    values: Vector,
    choice: Vector,
    extremes: Vector,
    work: Vector,
    counted: Vector,
) -> None:
    """Take `values` back over steps that have the same rows, from the last row of `weights` and `discounts`.

    A step earns `rewards` times its first weight, and `earlier` times its second. The four items of `extremes` are
    widened to the least and the greatest value, and then reward.
    """
    choose_first(rows, work)
    for tile in range(start, stop):
        own, before = min(tile, len(rewards) - 1), min(tile, len(earlier) - 1)
        low, high = load(extremes, tile, 2), load(extremes, tile, 3)
        for pair in range(rewards.shape[1]):
            now, then = load(rewards, own, pair), load(earlier, before, pair)
            low, high = smaller(low, smaller(now, then)), larger(high, larger(now, then))
        store(extremes, tile, 2, low)
        store(extremes, tile, 3, high)

        low, high, source = load(extremes, tile, 0), load(extremes, tile, 1), 0
        starting = ending = np.nan
        copy_tile(values, tile, work, source)
        for time in range(len(weights) - 1, -1, -1):
            if weights[time, 0] != starting or weights[time, 1] != ending:
                starting, ending = weights[time, 0], weights[time, 1]
                for pair in range(rewards.shape[1]):
                    now, then = load(rewards, own, pair), load(earlier, before, pair)
                    store(counted, 0, pair, filled(starting) * now + filled(ending) * then)
            least, most = back_up(rows, tile, counted, 0, discounts, time, work, source)
            low, high, source = smaller(low, least), larger(high, most), 1 - source
        copy_tile(work, source, values, tile)
        copy_tile(work, 2, choice, tile)
        store(extremes, tile, 0, low)
        store(extremes, tile, 1, high)


@kernel
def move_on(
    start: int,
    stop: int,
    rows: TiledRows,
    rewards: Vector,
    first_time: int,
    end_time: int,
    now: Vector,
    shares: Vector,
    sums: Vector,
    work: Vector,
) -> None:
    """Take the distributions `now` forwards by each state's first pair, and note each time's in `shares[draw, time]`.

    `rewards` has several vectors by state, end to end. For each, two of `sums` get what is earned by draw and time, and
    the sum of the terms' sizes.
    """
    size, zero = now.shape[1], filled(0.0)
    for tile in range(start, stop):
        own, earning = min(tile, len(rows.probabilities) - 1), min(tile, len(rewards) - 1)
        first, count = tile * LANES, min(LANES, len(shares) - tile * LANES)
        for time in range(first_time, end_time):
            for lane in range(np.uint64(count)):
                for state in range(np.uint64(size)):
                    shares[np.uint64(first) + np.uint64(lane), np.uint64(time), state] = now[
                        np.uint64(tile), state, lane
                    ]
            for which in range(len(sums) // 2):
                total = sizes = zero
                for state in range(size):
                    term = load(now, tile, state) * load(rewards, earning, which * size + state)
                    total, sizes = total + term, sizes + magnitude(term)
                store(work, 0, 0, total)
                store(work, 1, 0, sizes)
                for lane in range(count):
                    for kind in range(2):
                        sums[2 * which + kind, first + lane, time] = work[kind, 0, lane]
            for state in range(size):
                store(work, 0, state, zero)
            for state in range(size):
                pair, share = rows.first[state], load(now, tile, state)
                for k in range(rows.offsets[pair], rows.offsets[pair + 1]):
                    arrived = load(work, 0, rows.successors[k])
                    store(work, 0, rows.successors[k], add_product(arrived, share, load(rows.probabilities, own, k)))
            copy_tile(work, 0, now, tile)
