"""The kernels. Each sweep is made for a number of lanes, so that its loops over lanes unroll.

A state has a group of neighbouring lanes within a warp. They spread over its pairs, and over the entries of each.
A warp stays together in every loop that trades values, so lanes with nothing left to do go round idly. Counters are cut
to 32 bits, since at 64 the arithmetic on them would take longer than the memory does.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

from numba import cuda, float64
from numpy import int32, uint32

from bellwright.operators.cuda import gpu
from bellwright.runtime import rounding
from bellwright.runtime.arrays import Index, Vector

Kernel = Callable[..., None]
WARP, WARPS = gpu.WARP, gpu.BLOCK // gpu.WARP
LOADS = 4  # the entries that a lane asks for before it waits for any, which hides the memory's latency

swap, in_any_lane = gpu.swap, gpu.in_any_lane
two_sum, two_product = gpu.helper(rounding.two_sum), gpu.two_product


class Lanes(NamedTuple):
    """Powers of two, whose product is at most a warp."""

    per_state: int  # how many pairs of a state are worked on at once
    per_row: int


@gpu.helper
def _row_dot(
    offsets: Index, successors: Index, probabilities: Vector, values: Vector, row: Any, is_idle: Any, lanes: int
) -> float:
    """Every lane of the row gets the same sum."""
    total, k, left = 0.0, 0, int32(0)
    if not is_idle:
        k = offsets[row] + (cuda.threadIdx.x & (lanes - 1))
        left = int32(offsets[row + 1] - k)
    while left > 0:
        has_2, has_3, has_4 = left > lanes, left > 2 * lanes, left > 3 * lanes
        s1, p1 = successors[k], probabilities[k]
        s2, p2 = (successors[k + lanes], probabilities[k + lanes]) if has_2 else (s1, 0.0)
        s3, p3 = (successors[k + 2 * lanes], probabilities[k + 2 * lanes]) if has_3 else (s1, 0.0)
        s4, p4 = (successors[k + 3 * lanes], probabilities[k + 3 * lanes]) if has_4 else (s1, 0.0)
        v1, v2, v3, v4 = values[s1], values[s2], values[s3], values[s4]
        total += p1 * v1 + p2 * v2 + p3 * v3 + p4 * v4
        k, left = k + LOADS * lanes, int32(left - LOADS * lanes)
    distance = lanes >> 1
    while distance:
        total += swap(total, distance)
        distance >>= 1
    return total


@gpu.helper
def _first_best(best: float, chosen: Any, per_row: int, group: int) -> tuple[float, Any]:
    distance = per_row
    while distance < group:
        rival, its_pair = swap(best, distance), swap(chosen, distance)
        if (rival > best) | ((rival == best) & (its_pair < chosen)):
            best, chosen = rival, its_pair
        distance <<= 1
    return best, chosen


@gpu.helper
def _widened(low: float, high: float, number: float) -> tuple[float, float]:
    return number if number < low else low, number if number > high else high


@gpu.helper
def _report(four: tuple[float, float, float, float], are_sums: bool, reports: Vector) -> None:
    """Merge each lane's least and greatest number, and two more of the same or two sums, into those of the block."""
    board = cuda.shared.array((WARPS, 4), float64)
    for i in range(4):
        merged, distance = four[i], WARP >> 1
        while distance:
            merged = _merge(i, are_sums, merged, swap(merged, distance))
            distance >>= 1
        if cuda.threadIdx.x % WARP == 0:
            board[cuda.threadIdx.x // WARP, i] = merged
    cuda.syncthreads()
    for i in range(cuda.threadIdx.x, 4, cuda.blockDim.x):
        merged = board[0, i]
        for warp in range(1, WARPS):
            merged = _merge(i, are_sums, merged, board[warp, i])
        reports[i * cuda.gridDim.x + cuda.blockIdx.x] = merged


@gpu.helper
def _merge(i: int, are_sums: bool, one: float, other: float) -> float:
    return one + other if are_sums and i >= 2 else max(one, other) if i & 1 else min(one, other)


@functools.cache
def sweep_states(lanes: Lanes, is_chain: bool, is_shared: bool, is_last: bool) -> Kernel:
    """`ahead` holds the values, or the expected value of each row if rows are shared.

    Only the last of a run of sweeps stores its choices and reports its ranges.
    """
    per_state, per_row = lanes
    group = per_state * per_row

    def sweep(
        n_states: int,
        first_pair: Index,
        shared_row: Index,
        offsets: Index,
        successors: Index,
        probabilities: Vector,
        rewards: Vector,
        discount: float,
        ahead: Vector,
        values: Vector,
        image: Vector,
        choice: Index,
        reports: Vector,
    ) -> None:
        low, high, least, greatest = math.inf, -math.inf, math.inf, -math.inf
        state, lane = uint32(cuda.grid(1) // group), cuda.threadIdx.x & (group - 1)
        while in_any_lane(state < n_states):
            first, stop, old = uint32(0), uint32(0), 0.0
            if state < n_states:
                first, stop = (
                    (state, uint32(state + 1))
                    if is_chain
                    else (uint32(first_pair[state]), uint32(first_pair[state + 1]))
                )
                old = values[state] if is_last else 0.0
            best, chosen, pair = -math.inf, int32(first), uint32(first + lane // per_row)
            while in_any_lane(pair < stop):
                q = rewards[pair] if pair < stop else -math.inf
                if not is_shared:
                    q += discount * _row_dot(offsets, successors, probabilities, ahead, pair, pair >= stop, per_row)
                elif pair < stop:
                    q += discount * ahead[shared_row[pair]]
                if is_chain:
                    best = q
                    break
                if q > best:
                    best, chosen = q, int32(pair)
                pair = uint32(pair + per_state)
            best, chosen = _first_best(best, chosen, per_row, group)
            if first < stop and lane == 0:
                image[state] = best
                if is_last:
                    low, high = _widened(low, high, best - old if abs(best - old) < math.inf else math.inf)
                    least, greatest = _widened(least, greatest, best)
                if is_last and not is_chain:
                    choice[state] = chosen
            state = uint32(state + cuda.gridsize(1) // group)
        if is_last:
            _report((low, high, least, greatest), False, reports)

    return sweep


@functools.cache
def expect_rows(lanes: int) -> Kernel:
    def expect(n_rows: int, offsets: Index, successors: Index, probabilities: Vector, values: Vector, out: Any) -> None:
        row = cuda.grid(1) // lanes
        while in_any_lane(row < n_rows):
            total = _row_dot(offsets, successors, probabilities, values, row, row >= n_rows, lanes)
            if row < n_rows and cuda.threadIdx.x & (lanes - 1) == 0:
                out[row] = total
            row += cuda.gridsize(1) // lanes

    return expect


def survey(size: int, one: Vector, other: Vector, reports: Vector) -> None:
    """The least and greatest entry of one vector, its sum, and its product with the other."""
    low, high, total, product = math.inf, -math.inf, 0.0, 0.0
    for i in range(cuda.grid(1), size, cuda.gridsize(1)):
        low, high, total, product = min(low, one[i]), max(high, one[i]), total + one[i], product + one[i] * other[i]
    _report((low, high, total, product), True, reports)


def expect_precisely(
    n_rows: int,
    offsets: Index,
    successors: Index,
    probabilities: Vector,
    discount: float,
    values: Vector,
    heads: Vector,
    tails: Vector,
) -> None:
    """Each row's discounted expected value, as the unevaluated sum of a head and a tail, as the CPU works it out."""
    for row in range(cuda.grid(1), n_rows, cuda.gridsize(1)):
        head, tail, excess, excess_tail = 0.0, 0.0, -1.0, 0.0
        for k in range(offsets[row], offsets[row + 1]):
            product, product_tail = two_product(probabilities[k], values[successors[k]])
            head, lost = two_sum(head, product)
            tail += lost + product_tail
            excess, lost = two_sum(excess, probabilities[k])
            excess_tail += lost
        tail -= head * (excess + excess_tail)
        heads[row], lost = two_product(discount, head)
        tails[row] = lost + discount * tail


def add_precisely(
    n_states: int, first_pair: Index, rewards: Vector, values: Vector, heads: Vector, tails: Vector, out: Vector
) -> None:
    """The heads and tails are those of each pair."""
    for state in range(cuda.grid(1), n_states, cuda.gridsize(1)):
        for pair in range(first_pair[state], first_pair[state + 1]):
            change, lost = two_sum(heads[pair], -values[state])
            out[pair] = (rewards[pair] + change) + (lost + tails[pair])
