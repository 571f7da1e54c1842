"""The sweep kernels.

An argument of None selects a variant at compile time: no `first_pair` for a chain, no `shared_row` where pairs have
their own rows, no `ahead` where all values are 0, and no `values`, `choice` or `q_values` where nobody asks for the
ranges, the choices or the Q-values.
"""

from __future__ import annotations

import numpy as np

from bellwright.model.dynamics import ENTRIES_AHEAD, LONG_ROW, ONE, Rows, fetch_entries
from bellwright.runtime.arrays import Index, Vector
from bellwright.runtime.jit import helper, kernel, summing_helper

Ranges = tuple[float, float, float, float]  # of the residual, then of the image
NO_RANGES = (np.inf, -np.inf, np.inf, -np.inf)


@helper
def row_dot(rows: Rows, row: np.uint64, values: Vector) -> float:
    k, stop = np.uint64(rows.offsets[row]), np.uint64(rows.offsets[row + ONE])
    if stop - k >= LONG_ROW:
        return _long_dot(rows, k, stop, values)
    total = 0.0
    while k < stop:
        total += rows.probabilities[k] * values[np.uint32(rows.successors[k])]
        k += ONE
    return total


@summing_helper
def _long_dot(rows: Rows, start: np.uint64, stop: np.uint64, values: Vector) -> float:
    """Successors that are consecutive, as in a band or a full row, spare the look-up of each value."""
    first, length = np.uint64(np.uint32(rows.successors[start])), stop - start
    if np.uint64(np.uint32(rows.successors[stop - ONE])) + ONE == first + length:
        total, strays = 0.0, np.uint32(0)
        for k in range(length):
            total += rows.probabilities[start + k] * values[first + k]
            strays = np.uint32(strays | (np.uint32(rows.successors[start + k]) ^ np.uint32(first + k)))
        if not strays:
            return total
    total = 0.0
    for k in range(start, stop):
        total += rows.probabilities[k] * values[np.uint32(rows.successors[k])]
    return total


@helper
def widened(ranges: Ranges, old: float, new: float) -> Ranges:
    change = new - old if abs(new - old) < np.inf else np.inf
    return min(ranges[0], change), max(ranges[1], change), min(ranges[2], new), max(ranges[3], new)


@helper
def best_pair(
    state: np.uint64,
    first_pair: Index | None,
    shared_row: Index | None,
    rows: Rows,
    rewards: Vector,
    discount: float,
    ahead: Vector | None,
    q_values: Vector | None,
) -> tuple[float, np.uint64]:
    """`ahead` holds the values, or the expected value of each row if rows are shared."""
    if first_pair is None:
        return rewards[state] + discount * _expected(state, shared_row, rows, ahead), state
    first = np.uint64(first_pair[state])
    best, chosen = -np.inf, first
    for pair in range(first, np.uint64(first_pair[state + ONE])):
        q = rewards[pair] + discount * _expected(np.uint64(pair), shared_row, rows, ahead)
        if q_values is not None:
            q_values[pair] = q
        chosen = np.uint64(pair) if q > best else chosen
        best = q if q > best else best
    return best, chosen


@helper
def q_value(
    pair: np.uint64, shared_row: Index | None, rows: Rows, rewards: Vector, discount: float, ahead: Vector
) -> float:
    """That of one pair, for a kernel that reads rows out of order."""
    expected = row_dot(rows, pair, ahead) if shared_row is None else ahead[np.uint32(shared_row[pair])]
    return rewards[pair] + discount * expected  # type: ignore[no-any-return]


@helper
def _expected(pair: np.uint64, shared_row: Index | None, rows: Rows, ahead: Vector | None) -> float:
    if ahead is None:
        return 0.0
    if shared_row is None:
        fetch_entries(rows, np.uint64(rows.offsets[pair]) + ENTRIES_AHEAD)
        return row_dot(rows, pair, ahead)
    return ahead[np.uint32(shared_row[pair])]  # type: ignore[no-any-return]


@kernel
def expect_rows(start: int, stop: int, rows: Rows, values: Vector, expected: Vector) -> None:
    for row in range(np.uint64(start), np.uint64(stop)):
        expected[row] = _expected(np.uint64(row), None, rows, values)


@kernel
def sweep_states(
    start: int,
    stop: int,
    first_pair: Index | None,
    shared_row: Index | None,
    rows: Rows,
    rewards: Vector,
    discount: float,
    ahead: Vector | None,
    values: Vector | None,
    image: Vector,
    choice: Index | None,
    q_values: Vector | None,
) -> Ranges:
    ranges = NO_RANGES
    for state in range(np.uint64(start), np.uint64(stop)):
        best, chosen = best_pair(np.uint64(state), first_pair, shared_row, rows, rewards, discount, ahead, q_values)
        image[state] = best
        if values is not None:
            ranges = widened(ranges, values[state], best)
        if choice is not None:
            choice[state] = chosen
    return ranges


@kernel
def sweep_repeatedly(
    first_pair: Index,
    rows: Rows,
    rewards: Vector,
    discount: float,
    values: Vector,
    count: int,
    each_ranges: Vector | None,
    each_choice: Index | None,
) -> Vector:
    """Many sweeps of a model so small that a call for each would cost more than the sweep."""
    values, image = values.copy(), np.empty_like(values)
    for sweep in range(count):
        ranges = NO_RANGES
        for state in range(np.uint64(len(values))):
            image[state], chosen = best_pair(np.uint64(state), first_pair, None, rows, rewards, discount, values, None)
            if each_choice is not None:
                each_choice[sweep, state], ranges = chosen, widened(ranges, values[state], image[state])
        if each_ranges is not None:
            for i in range(4):
                each_ranges[sweep, i] = ranges[i]
        values, image = image, values
    return values


@kernel
def back_up_in_place(
    order: Index,
    first_pair: Index,
    pair_row: Index,
    rows: Rows,
    rewards: Vector,
    discount: float,
    values: Vector,
    count: int,
) -> None:
    for _ in range(count):
        for state in order:
            best = -np.inf
            for pair in range(first_pair[state], first_pair[state + 1]):
                best = max(best, rewards[pair] + discount * row_dot(rows, np.uint64(pair_row[pair]), values))
            values[state] = best
