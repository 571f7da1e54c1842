"""Policy iteration on many small models at once, with a draw on each lane.

`I - discount * P` needs no pivoting, so every lane's elimination takes the same steps.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bellwright.linear.dense import SMALL_ROUNDS, TIE
from bellwright.operators.cpu.tiled import TiledRows, back_up, choose_first, copy_tile
from bellwright.runtime.arrays import Index, Vector
from bellwright.runtime.jit import helper, kernel
from bellwright.runtime.lanes import (
    add_product,
    any_above,
    empty_tiles,
    filled,
    larger,
    load,
    magnitude,
    store,
    where_above,
)

POLICY, ROW = 3, 4  # in the work space, after the three that a backup uses: the policy, and the row being eliminated


class Factor(NamedTuple):
    """Sparse rows that give each state's value from those of later states."""

    offsets: Index
    columns: Index
    weights: Vector


def work_space(n_states: int) -> tuple[Vector, Factor]:
    """The last two arguments of `iterate_policies`, for one thread."""
    most = n_states * (n_states - 1) // 2
    factor = Factor(np.zeros(n_states + 1, np.int64), np.empty(most, np.int32), empty_tiles(1, most))
    return empty_tiles(ROW + 1, n_states), factor


@kernel
def iterate_policies(
    start: int,
    stop: int,
    rows: TiledRows,
    rewards: Vector,
    discounts: Vector,
    sweeps: int,
    values: Vector,
    image: Vector,
    choice: Vector,
    work: Vector,
    factor: Factor,
) -> None:
    """Leave each draw's values, their backup and its pairs. Each policy is greedy after so many more `sweeps`."""
    choose_first(rows, work)
    for tile in range(start, stop):
        own = min(tile, len(rewards) - 1)
        for state in range(values.shape[1]):
            store(work, 1, state, filled(0.0))
        for _ in range(SMALL_ROUNDS):
            for sweep in range(sweeps):
                back_up(rows, tile, rewards, own, discounts, 0, work, 1 - sweep % 2)
            copy_tile(work, 2, work, POLICY)
            _evaluate(rows, tile, rewards, discounts[0, 0], work, factor)
            back_up(rows, tile, rewards, own, discounts, 0, work, 0)
            if not _improves(work):
                break
        copy_tile(work, 0, values, tile)
        copy_tile(work, 1, image, tile)
        copy_tile(work, 2, choice, tile)


@helper
def _evaluate(rows: TiledRows, tile: int, rewards: Vector, discount: float, work: Vector, factor: Factor) -> None:
    """Solve `v = r + discount * P v` into `work[0]`, a row at a time, which stays in the nearest cache."""
    offsets, columns, weights = factor
    size, zero, entries = work.shape[1], filled(0.0), 0
    for state in range(size):
        constant = _write_row(rows, tile, rewards, discount, work, state)
        for earlier in range(state):
            weight = load(work, ROW, earlier)
            if any_above(weight, zero):
                constant = add_product(constant, weight, load(work, 0, earlier))
                for k in range(np.uint64(offsets[earlier]), np.uint64(offsets[earlier + 1])):
                    store(work, ROW, columns[k], add_product(load(work, ROW, columns[k]), weight, load(weights, 0, k)))
        scale = filled(1.0) / (filled(1.0) - load(work, ROW, state))
        for later in range(state + 1, size):
            if any_above(load(work, ROW, later), zero):
                store(weights, 0, entries, scale * load(work, ROW, later))
                columns[entries], entries = later, entries + 1
        store(work, 0, state, scale * constant)
        offsets[state + 1] = entries
    for state in range(size - 1, -1, -1):
        value = load(work, 0, state)
        for k in range(np.uint64(offsets[state]), np.uint64(offsets[state + 1])):
            value = add_product(value, load(weights, 0, k), load(work, 0, columns[k]))
        store(work, 0, state, value)


@helper
def _write_row(rows: TiledRows, tile: int, rewards: Vector, discount: float, work: Vector, state: int) -> Vector:
    """Set `work[ROW]` to the policy's discounted row for this state, and return its reward."""
    own, earning = min(tile, len(rows.probabilities) - 1), min(tile, len(rewards) - 1)
    reward = zero = filled(0.0)
    for j in range(work.shape[1]):
        store(work, ROW, j, zero)
    for pair in range(rows.first[state], rows.stop[state]):
        is_taken = where_above(magnitude(load(work, POLICY, state) - filled(pair)), zero, zero, filled(1.0))
        if any_above(is_taken, zero):
            reward, weight = add_product(reward, is_taken, load(rewards, earning, pair)), is_taken * filled(discount)
            for k in range(np.uint64(rows.offsets[pair]), np.uint64(rows.offsets[pair + 1])):
                j = rows.successors[k]
                store(work, ROW, j, add_product(load(work, ROW, j), weight, load(rows.probabilities, own, k)))
    return reward


@helper
def _improves(work: Vector) -> bool:
    """Whether some draw has a state whose best pair is not the policy's, and beats it by more than a tie."""
    zero = most = filled(0.0)
    for state in range(work.shape[1]):
        value, change = load(work, 0, state), magnitude(load(work, 2, state) - load(work, POLICY, state))
        gain = load(work, 1, state) - value - filled(TIE) * magnitude(value)
        most = larger(most, where_above(change, zero, gain, zero))
    return any_above(most, zero)
