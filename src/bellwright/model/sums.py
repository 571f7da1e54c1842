"""When probabilities that do not quite sum to 1 are taken as rounded, and when as wrong."""

from __future__ import annotations

import numpy as np

from bellwright.model.dynamics import Rows
from bellwright.runtime.arrays import Mask, Vector, positions

ROUNDING_MISS = 1e-5  # a sum that misses 1 by no more than this was merely rounded
NEGATIVE_ROUNDING = 1e-12  # a probability no further below 0, as 1 less the others may be, is 0
TYPED_MISS = 0.002  # the most by which typed decimals may explain a row's missing 1
TYPED_DECIMALS = range(1, 7)


def unexplained_misses(rows: Rows, sums: Vector) -> Mask:
    """Which rows miss 1 by more than rounding or their typed decimals explain."""
    misses: Mask = np.abs(sums - 1) > ROUNDING_MISS
    near = positions(misses & (np.abs(sums - 1) <= TYPED_MISS * (1 + 1e-6)))
    if len(near):
        misses[near] = ~_is_explained_by_decimals(rows.take(near), sums[near])
    return misses


def is_rounded_distribution(weights: Vector) -> bool:
    """Whether these probabilities sum to 1, but for what rounding or their typed decimals explain."""
    if abs(weights.sum() - 1) <= ROUNDING_MISS:
        return True
    row = Rows.of(np.array([0, len(weights)]), np.arange(len(weights)), weights)
    return not unexplained_misses(row, weights.sum(keepdims=True)).any()


def _is_explained_by_decimals(typed: Rows, sums: Vector) -> Mask:
    """Whether each row misses 1 by less than half of its last typed digit per entry."""
    explained = np.zeros(len(sums), np.bool_)
    entries = typed.sums((typed.probabilities > 0).astype(np.float64))
    for decimals in TYPED_DECIMALS:
        digits = typed.probabilities * 10**decimals
        # The tolerance lets decimals that passed through float32 count as typed.
        untyped = typed.sums((np.abs(digits - np.rint(digits)) > 1e-7 * digits).astype(np.float64))
        explained |= (untyped == 0) & (2 * np.rint(np.abs(sums - 1) * 10**decimals) < entries)
    return explained
