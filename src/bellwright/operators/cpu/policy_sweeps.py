"""In-place sweeps of one policy over a range of states. All other values stay as they are.

Most states of a protocol have one successor in the range, and so are worth `constant + weight * v[root]` for a
root further along their path. Only the roots are swept, in rows that lie together.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bellwright.model.dynamics import ONE, Rows
from bellwright.runtime.arrays import Index, Vector
from bellwright.runtime.jit import allocating_helper, helper, summing_helper
from bellwright.runtime.rounding import SMALLEST_NORMAL

NO_ROOT = 0  # the root of a state that leads straight out. Its value stays 0
WORTHWHILE = 0.01  # of the squared residual: values that leave more may be worse in all but that
KRYLOV_RATE, KRYLOV_GRACE = 0.8, 100.0  # the squared residual has to shrink by the one in each step, within the other

Equation = tuple[Index, Rows, Vector, float]  # the first pair of each state, the rows, the rewards and the discount


class Contracted(NamedTuple):
    """Room for a policy's chain. The first three are by state, and the rest by root or by entry of a root's row."""

    root: Index
    constant: Vector
    weight: Vector
    values: Vector
    rewards: Vector
    offsets: Index
    ends: Index
    weights: Vector
    work: Vector  # the vectors of `solve_roots`, one after another


@allocating_helper
def room_for(n_states: int, n_entries: int) -> Contracted:
    """Only the pages that are used cost anything."""
    n = n_states + 2
    return Contracted(
        root=np.empty(n, np.uint32),
        constant=np.empty(n),
        weight=np.empty(n),
        values=np.empty(n),
        rewards=np.empty(n),
        offsets=np.empty(n, np.uint64),
        ends=np.empty(n_entries, np.uint32),
        weights=np.empty(n_entries),
        work=np.empty(7 * n),
    )


@helper
def contract(chain: Contracted, equation: Equation, choice: Index, values: Vector, start: int, stop: int) -> int:
    """Lay out the chain of the states from `start` to `stop`, and return where its roots end."""
    (_, rows, rewards, discount), root, constant, weight = equation, chain.root, chain.constant, chain.weight
    n_roots, used = ONE, np.uint64(0)
    chain.values[NO_ROOT], chain.offsets[n_roots] = 0.0, used
    for state in range(np.uint64(start), np.uint64(stop)):
        pair, first = np.uint64(choice[state]), used
        earned, leaving, is_looping = rewards[pair], 1 - discount, False
        for k in range(np.uint64(rows.offsets[pair]), np.uint64(rows.offsets[pair + ONE])):
            end, probability = np.uint32(rows.successors[k]), discount * rows.probabilities[k]
            if end == state:
                is_looping = True
                continue
            leaving += probability
            if end < start or end >= stop:
                earned += probability * values[end]
            else:
                chain.ends[used], chain.weights[used], used = end, probability, used + ONE
        if is_looping:  # the pair is repeated until it leaves
            earned = earned / leaving if leaving else values[state]
            for k in range(first, used):
                chain.weights[k] /= leaving
        if used == first:
            root[state], constant[state], weight[state] = NO_ROOT, earned, 0.0
        elif used == first + ONE and chain.ends[first] < state:
            end, probability, used = chain.ends[first], chain.weights[first], first
            root[state], weight[state] = root[end], probability * weight[end]
            constant[state] = earned + probability * constant[end]
        else:
            root[state], constant[state], weight[state] = n_roots, 0.0, 1.0
            chain.values[n_roots], chain.rewards[n_roots] = values[state], earned
            n_roots += ONE
            chain.offsets[n_roots] = used
    for row in range(ONE, n_roots):
        for k in range(chain.offsets[row], chain.offsets[np.uint64(row) + ONE]):
            end = chain.ends[k]
            chain.rewards[row] += chain.weights[k] * constant[end]
            chain.ends[k], chain.weights[k] = root[end], chain.weights[k] * weight[end]
    return int(n_roots)


@helper
def sweep_roots(chain: Contracted, n_roots: int, count: int) -> None:
    for _ in range(count):
        _sweep(chain, n_roots, chain.values, 1.0)


@helper
def solve_roots(chain: Contracted, n: int, share: float, reduction: float) -> tuple[bool, int]:
    """BiCGStab on `x = sweep(x)`, which takes about the square root of the steps that sweeps alone do.

    It ends once the residuals are this `share` of their own values, or have had this `reduction`. Return whether they
    fell, and how many sweeps that took.
    """
    work = chain.work
    x, r, shadow, p = work[:n], work[n : 2 * n], work[2 * n : 3 * n], work[3 * n : 4 * n]
    v, t, scale = work[4 * n : 5 * n], work[5 * n : 6 * n], work[6 * n : 7 * n]
    for i in range(n):
        x[i] = chain.values[i]
    _sweep(chain, n, x, 1.0)
    for i in range(n):
        size = max(abs(x[i]), abs(chain.values[i]))
        scale[i] = 1 / size if size > SMALLEST_NORMAL else 0.0
        r[i] = shadow[i] = p[i] = x[i] - chain.values[i]
        x[i] = chain.values[i]
    first = rho = square = _dot(r, r, scale)
    goal, best, lag, sweeps = max(reduction**2 * first, (share / 8) ** 2), first, 1.0, 1
    while square > goal and lag < KRYLOV_GRACE:
        _apply(chain, n, p, v)
        alpha = rho / _dot(shadow, v, scale)
        for i in range(n):
            r[i] -= alpha * v[i]
        _apply(chain, n, r, t)
        omega = _dot(t, r, scale) / (_dot(t, t, scale) + SMALLEST_NORMAL)
        for i in range(n):
            x[i] += alpha * p[i] + omega * r[i]
            r[i] -= omega * t[i]
        before, rho, square = rho, _dot(shadow, r, scale), _dot(r, r, scale)
        beta = rho / before * alpha / omega
        for i in range(n):
            p[i] = r[i] + beta * (p[i] - omega * v[i])
        lag = max(lag * min(square / best, 1.0) / KRYLOV_RATE, 1.0)
        for i in range(n if square < min(best, WORTHWHILE * first) else 0):
            chain.values[i] = x[i]
        best, sweeps = min(best, square), sweeps + 2
    return best <= max(goal, WORTHWHILE * first), sweeps


@helper
def _sweep(chain: Contracted, n_roots: int, values: Vector, paid: float) -> None:
    k = np.uint64(0)
    for row in range(ONE, np.uint64(n_roots)):
        value = paid * chain.rewards[row]
        while k < chain.offsets[np.uint64(row) + ONE]:
            value += chain.weights[k] * values[chain.ends[k]]
            k += ONE
        values[row] = value


@helper
def _apply(chain: Contracted, n_roots: int, vector: Vector, lost: Vector) -> None:
    """What a sweep without rewards takes from the vector."""
    for i in range(n_roots):
        lost[i] = vector[i]
    _sweep(chain, n_roots, lost, 0.0)
    for i in range(n_roots):
        lost[i] = vector[i] - lost[i]


@summing_helper
def _dot(one: Vector, other: Vector, scale: Vector) -> float:
    total = 0.0
    for i in range(len(one)):
        total += (one[i] * scale[i]) * (other[i] * scale[i])
    return total


@helper
def expand(chain: Contracted, values: Vector, start: int, stop: int) -> None:
    for state in range(np.uint64(start), np.uint64(stop)):
        values[state] = chain.constant[state] + chain.weight[state] * chain.values[chain.root[state]]
