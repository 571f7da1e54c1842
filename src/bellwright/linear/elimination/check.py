"""The check of every solve that a bound rests on. It catches gross faults, and proves nothing."""

from __future__ import annotations

import numpy as np

from bellwright.model import Rows
from bellwright.runtime.arrays import Mask, Vector, frozen
from bellwright.runtime.jit import kernel
from bellwright.runtime.rounding import SMALLEST_NORMAL, roundings


class FaultyElimination(RuntimeError):
    """A solve contradicts the model, which no rounding can make it do."""

    def __init__(self, *_: object) -> None:
        super().__init__(
            "elimination gave a result that does not satisfy the model's equations, so no bounds are given. "
            "This is a fault in Bellwright or in the machine. Please report it, with the model."
        )


def check_solution(
    rows: Rows,
    absorbing: Mask,
    discount: float,
    stopping: Vector,
    *,
    b: Vector,
    x: Vector,
    error: Vector,
    transposed: bool,
) -> None:
    """Raise unless `x` solves the equations as nearly as `error` says. `stopping` is each state's chance of that.

    In a stiff chain the error allows a large residual. But all mass stops in the end, which stiffness does not blunt.
    """
    stopping, b, x, error = map(frozen, (stopping, b, x, error))
    is_sound = _satisfies(rows, frozen(absorbing), discount, stopping, b, x, error, transposed)
    if transposed:
        lost = abs((x * stopping).sum() - b.sum())
        is_sound = is_sound and lost <= 2 * (error * stopping).sum() + len(b) * SMALLEST_NORMAL
    if not is_sound:
        raise FaultyElimination


def check_stationary(rows: Rows, skipped: Mask, x: Vector, error: Vector, total: int) -> None:
    """Raise unless `x` is stationary and adds up to `total`, as nearly as `error` says. It is 0 where `skipped`."""
    zeros, error = np.zeros(len(x)), error + roundings(2 * len(rows.successors) + len(x)) * x
    if not abs(x.sum() - total) <= error.sum():
        raise FaultyElimination
    check_solution(rows, skipped, 1.0, zeros, b=zeros, x=x, error=error, transposed=True)


@kernel
def _satisfies(
    rows: Rows,
    absorbing: Mask,
    discount: float,
    stopping: Vector,
    b: Vector,
    x: Vector,
    error: Vector,
    is_transposed: bool,
) -> bool:
    """Whether `|b - A x| <= 2 |A| error` in each entry. Half of that covers the rounding here.

    It reads the model's own rows, and shares no code with the elimination.
    """
    offsets, successors, probabilities = rows
    residual, allowed = b - stopping * x, stopping * error + SMALLEST_NORMAL
    for i in range(len(x)):
        if absorbing[i]:
            continue
        total = 0.0
        for k in range(np.uint64(offsets[i]), np.uint64(offsets[i + 1])):
            total += probabilities[k]
        for k in range(np.uint64(offsets[i]), np.uint64(offsets[i + 1])):
            j, weight = successors[k], discount * probabilities[k] / total
            if j == i:
                continue
            target, source = (np.int64(j), np.int64(i)) if is_transposed else (np.int64(i), np.int64(j))
            residual[i] -= weight * x[i]
            allowed[i] += weight * error[i]
            residual[target] += weight * x[source]
            allowed[target] += weight * error[source]
    for i in range(len(x)):  # noqa: SIM110 (Numba has no generators here)
        if abs(residual[i]) > 2 * allowed[i] or error[i] < 0:
            return False
    return True
