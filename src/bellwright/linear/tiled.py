"""Policy iteration on many small models at once, with a draw on each lane.

`I - discount * P` needs no pivoting, so every lane's elimination takes the same steps.
"""

from __future__ import annotations

import numpy as np

from bellwright.linear.dense import SMALL_ROUNDS, TIE
from bellwright.operators.cpu.tiled import TiledRows, back_up, copy_tile
from bellwright.runtime.arrays import Index, Vector
from bellwright.runtime.jit import helper, kernel
from bellwright.runtime.lanes import add_product, any_above, filled, larger, load, magnitude, store, where_above

POLICY = 3  # where the policy being evaluated lies in the work space, after the three that a backup uses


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
    factor: Vector,
) -> None:
    """Leave each draw's values, their backup and its pairs. Each policy is greedy after so many more `sweeps`."""
    size = values.shape[1]
    ends = np.empty(size, np.int64)
    for tile in range(start, stop):
        own = min(tile, len(rewards) - 1)
        for state in range(size):
            store(work, 1, state, filled(0.0))
            store(work, 2, state, filled(rows.first[state]))
        for _ in range(SMALL_ROUNDS):
            for sweep in range(sweeps):
                back_up(rows, tile, rewards, own, discounts, 0, work, 1 - sweep % 2)
            copy_tile(work, 2, work, POLICY)
            _evaluate(rows, tile, rewards, discounts[0, 0], work, factor, ends)
            back_up(rows, tile, rewards, own, discounts, 0, work, 0)
            if not _improves(work):
                break
        copy_tile(work, 0, values, tile)
        copy_tile(work, 1, image, tile)
        copy_tile(work, 2, choice, tile)


@helper
def _evaluate(
    rows: TiledRows, tile: int, rewards: Vector, discount: float, work: Vector, factor: Vector, ends: Index
) -> None:
    """Solve `v = r + discount * P v` into `work[0]`, a row at a time, which stays in the nearest cache.

    `factor[i]` comes to give `v[i]` from the later values, up to `ends[i]`: that is soon where states only move up by a
    little.
    """
    size, zero = len(ends), filled(0.0)
    for state in range(size):
        end, constant = _write_row(rows, tile, rewards, discount, work, factor, state)
        for earlier in range(state):
            weight = load(factor, state, earlier)
            if any_above(weight, zero):
                end, constant = max(end, ends[earlier]), add_product(constant, weight, load(work, 0, earlier))
                for j in range(earlier + 1, ends[earlier]):
                    store(factor, state, j, add_product(load(factor, state, j), weight, load(factor, earlier, j)))
        scale = filled(1.0) / (filled(1.0) - load(factor, state, state))
        for j in range(state + 1, end):
            store(factor, state, j, scale * load(factor, state, j))
        store(work, 0, state, scale * constant)
        ends[state] = end
    for state in range(size - 1, -1, -1):
        value = load(work, 0, state)
        for j in range(state + 1, ends[state]):
            value = add_product(value, load(factor, state, j), load(work, 0, j))
        store(work, 0, state, value)


@helper
def _write_row(
    rows: TiledRows, tile: int, rewards: Vector, discount: float, work: Vector, factor: Vector, state: int
) -> tuple[int, Vector]:
    """Set `factor[state]` to the policy's discounted row. It returns where that ends, and the policy's reward."""
    own, earning, zero = min(tile, len(rows.probabilities) - 1), min(tile, len(rewards) - 1), filled(0.0)
    for j in range(len(factor)):
        store(factor, state, j, zero)
    end, reward = 0, zero
    for pair in range(rows.first[state], rows.stop[state]):
        is_taken = where_above(magnitude(load(work, POLICY, state) - filled(pair)), zero, zero, filled(1.0))
        if any_above(is_taken, zero):
            reward, weight = add_product(reward, is_taken, load(rewards, earning, pair)), is_taken * filled(discount)
            for k in range(np.uint64(rows.offsets[pair]), np.uint64(rows.offsets[pair + 1])):
                j = rows.successors[k]
                store(factor, state, j, add_product(load(factor, state, j), weight, load(rows.probabilities, own, k)))
                end = max(end, j + 1)
    return end, reward


@helper
def _improves(work: Vector) -> bool:
    """Whether some draw has a state whose best pair is not the policy's, and beats it by more than a tie."""
    zero = most = filled(0.0)
    for state in range(work.shape[1]):
        value, change = load(work, 0, state), magnitude(load(work, 2, state) - load(work, POLICY, state))
        gain = load(work, 1, state) - value - filled(TIE) * magnitude(value)
        most = larger(most, where_above(change, zero, gain, zero))
    return any_above(most, zero)
