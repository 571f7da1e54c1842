"""Bounds on stationary distributions. docs/chain-methods.md and docs/elimination.md have the arguments.

Three rest on a solve without subtraction, which is checked. The fourth takes any candidate for the flows `f` out of the
states, which satisfy `f = f J` for the chain of jumps `J`.
"""

from __future__ import annotations

import numpy as np

from bellwright.certify.interval import Interval
from bellwright.linear.elimination import Factors
from bellwright.linear.elimination.check import check_stationary
from bellwright.linear.elimination.classes import solve_small_classes, weights_of_tree
from bellwright.model import Rows
from bellwright.operators.cpu.transposed import ROUNDINGS, TransposedChain
from bellwright.runtime.arrays import Index, Mask, Vector, sums_by
from bellwright.runtime.jit import kernel
from bellwright.runtime.rounding import SMALLEST_NORMAL, UNIT_ROUNDOFF, two_product, two_sum

NOISE = (ROUNDINGS + 4) * UNIT_ROUNDOFF  # bounds the error of a residual, as a share of the terms in it


def of_small_classes(rows: Rows, of_state: Index, wanted: Mask) -> tuple[Vector, Interval, Mask]:
    """Each state's probability within its class, its bounds, and the `wanted` classes that are left over with 0."""
    values, errors, is_left = solve_small_classes(rows, of_state, wanted)
    is_solved = wanted & ~is_left
    if count := int(np.count_nonzero(is_solved)):
        check_stationary(rows, ~is_solved[of_state], values, errors * values, count)
    return values, Interval(values * (1 - errors), np.minimum(values * (1 + errors), 1)), is_left


def of_tree(rows: Rows) -> tuple[Vector, Interval] | None:
    """The distribution of an irreducible chain and its bounds, or None unless it is a tree."""
    if (weights := weights_of_tree(rows)) is None:
        return None
    # A path from the root passes each entry once at most, and the last state's row is summed.
    count = 2 * len(rows.successors) + 2 * len(weights) + 1
    values = weights / weights.sum()
    bounds = Interval.exact(weights).rounded(count, np.ones(len(weights), np.bool_)).normalized()
    check_stationary(rows, np.zeros(len(values), np.bool_), values, bounds.widths, 1)
    return values, bounds


def of_cycles(factors: Factors, root: int) -> tuple[Vector, Interval]:
    """From the factors of an irreducible chain that stops at `root`: the visits between two to it, and the bounds."""
    _, successors, probabilities = factors.rows.take(np.array([root]))
    visits, error, _ = factors.bounded(sums_by(successors, probabilities, factors.rows.n_rows), transposed=True)
    # Rounding in the root's row is all in that sum: the row's scale cancels when the counts are normalised.
    return visits, Interval.around(visits, error).rounded(len(successors)).normalized()


def flow_residual(jump: TransposedChain, x: Vector, source: Vector | float) -> Vector:
    """`source + x J - x`."""
    residual = jump(x)
    residual -= x
    residual += source
    return residual


def imbalance_of(jump: TransposedChain, x: Vector, source: Vector | float) -> Vector:
    """A bound on the size of each entry of the exact residual."""
    computed, size = np.abs(flow_residual(jump, x, source)), np.abs(x)
    underflow = jump.entries * SMALLEST_NORMAL * (1 + size.max())
    bound: Vector = computed + NOISE * (computed + jump(size) + np.abs(source)) + underflow
    return bound


def of_flows(
    jump: TransposedChain, flows: Vector, *, base: Vector, imbalance: Vector, root: int, cover: Vector
) -> Interval | None:
    """Bounds on the distribution, if `cover - cover J >= imbalance` at every state but the `root`.

    But for a few roundings of themselves and of the `base` that they correct, the residual of the flows must be within
    `imbalance`.
    """
    size = np.abs(cover)
    is_covered = cover - jump(cover) - NOISE * (size + jump(size)) >= imbalance
    is_covered[root] = True
    size += NOISE * (np.abs(flows) + base)
    if not (is_covered.all() and size[root] < flows[root] / 2 and size.sum() < flows.sum()):
        return None
    # The exact flows, scaled to agree at the root, are within `size` plus this share of themselves.
    share = Interval.around(np.ones(1), size[root] / flows[root])
    flow = Interval.around(np.maximum(flows, 0), size).over(share)
    weights = flow.over(Interval.exact(jump.moving).rounded(ROUNDINGS))
    return weights.normalized() if weights.upper.max() < np.inf else None


@kernel
def precise_residual(rows: Rows, flows: Vector) -> tuple[Vector, Vector]:
    """`f J - f` in twice the working precision, and its error, for an `f` within four roundings of `flows`.

    Each transition carries its probability times one number for its row, and so exactly as much out as in.
    """
    offsets, successors, probabilities = rows
    n = len(flows)
    heads, tails, sizes, terms = np.zeros(n), np.zeros(n), np.zeros(n), np.zeros(n)
    for state in range(n):
        total = lost = 0.0
        for k in range(offsets[state], offsets[state + 1]):
            total, error = two_sum(total, probabilities[k] if successors[k] != state else 0.0)
            lost += error
        for k in range(offsets[state], offsets[state + 1]):
            if successors[k] != state:
                carried, carried_tail = two_product(flows[state] / (total + lost), probabilities[k])
                for end, sign in ((np.int64(state), -1.0), (np.int64(successors[k]), 1.0)):
                    heads[end], error = two_sum(heads[end], sign * carried)
                    tails[end] += error + sign * carried_tail
                    sizes[end] += carried
                    terms[end] += 1
    for state in range(n):
        heads[state] += tails[state]
        rounding = 2 * ((terms[state] + 2) * UNIT_ROUNDOFF) ** 2 * sizes[state] + terms[state] * SMALLEST_NORMAL
        tails[state] = rounding + 2 * UNIT_ROUNDOFF * abs(heads[state])
    return heads, tails
