"""Exponentials, powers and logarithms of small dense chains, which keep their structure. Errors are only estimated."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg
from scipy.sparse import csgraph, csr_array

from bellwright.runtime.arrays import Mask, Vector
from bellwright.runtime.rounding import UNIT_ROUNDOFF

NEGLIGIBLE = 1e-150  # a smaller probability is dropped, since products of two would be subnormal and very slow
NOISE = 1e-11  # what rounding may leave where a root or a logarithm has a zero


class Stride(NamedTuple):
    """Where a stretch of time leads from each state, and what it earns."""

    matrix: Vector
    earned: Vector  # [state, reward]

    def then(self, later: Stride) -> Stride:
        """Nothing is subtracted, and rescaling keeps a row's miss from doubling with each squaring."""
        matrix = self.matrix @ later.matrix
        matrix[matrix < NEGLIGIBLE] = 0
        return Stride(matrix / matrix.sum(1, keepdims=True), self.earned + self.matrix @ later.earned)

    def repeated(self, times: int) -> Stride:
        """By squaring, for one time or more."""
        whole = self
        for bit in f"{times:b}"[1:]:
            whole = whole.then(whole)
            whole = whole.then(self) if bit == "1" else whole
        return whole


class Root(NamedTuple):
    """The valid matrix that is nearest to a principal power or logarithm."""

    matrix: Vector
    principal: Any  # which may be complex
    error: float  # the largest difference from the chain's matrix, once this one is taken back to the chain's step
    is_valid: bool  # whether it is the principal one, but for rounding


def reachable(matrix: Vector | Mask) -> Mask:
    """Which states each can reach, itself included."""
    found: Mask = np.isfinite(csgraph.shortest_path(csr_array(matrix > 0), method="D", unweighted=True))
    return found


def exponential(generator: Vector, earning: Vector, time: float) -> tuple[Stride, float]:
    """`exp(Q t)` and its integral times the rewards, with the most by which a second way of computing it differs."""
    n, scales = len(generator), np.abs(earning).max(0, initial=NEGLIGIBLE)
    # Van Loan's block matrix gives both in one exponential.
    block = np.block([[generator, earning / scales], [np.zeros((len(scales), n + len(scales)))]])
    squarings = max(math.frexp(-generator.diagonal().min())[1] + math.frexp(time)[1], 0)
    possible, strides = reachable(generator), []
    for count in (squarings, squarings + 1):
        short = math.ldexp(time, -count)
        found = linalg.expm(np.hstack([block[:, :n] * short, block[:, n:]]))
        matrix = np.where(possible & (found[:n, :n] >= NEGLIGIBLE), found[:n, :n], 0)
        earned = np.where(possible @ (earning != 0), found[:n, n:] * scales * short, 0)
        strides.append(Stride(matrix / matrix.sum(1, keepdims=True), earned).repeated(2**count))
    return strides[0], max(float(np.abs(strides[0].matrix - strides[1].matrix).max()), UNIT_ROUNDOFF)


def power(matrix: Vector, exponent: float) -> Root:
    """The stochastic matrix that is nearest to `P ** exponent`."""
    principal = _quietly(linalg.fractional_matrix_power, matrix, exponent)
    nearest, is_valid = _nearest(principal, matrix, exponent, is_generator=False)
    inverse = round(1 / exponent) if math.isclose(1 / exponent, round(1 / exponent)) else 1 / exponent
    back = _quietly(linalg.fractional_matrix_power, nearest, inverse)
    return _judged(nearest, principal, back - matrix, is_valid)


def logarithm(matrix: Vector) -> Root:
    """The generator that is nearest to `log P`."""
    principal = _quietly(linalg.logm, matrix)
    nearest, is_valid = _nearest(principal, matrix, 1, is_generator=True)
    return _judged(nearest, principal, linalg.expm(nearest) - matrix, is_valid)


def _judged(nearest: Vector, principal: Any, differences: Any, is_valid: bool) -> Root:
    error = max(float(np.abs(differences).max()), UNIT_ROUNDOFF)
    return Root(nearest, principal, error, is_valid and error < math.sqrt(UNIT_ROUNDOFF))


def _quietly(function: Callable[..., Any], *arguments: Any) -> Any:
    """SciPy warns of a singular matrix, but the error tells more."""
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        return np.nan_to_num(function(*arguments), posinf=0, neginf=0)


def _nearest(principal: Any, matrix: Vector, exponent: float, *, is_generator: bool) -> tuple[Vector, bool]:
    """Row by row in least squares, after Kreinin and Sidelnikova, and whether that changes nothing but rounding.

    A row is shifted until it has the right sum, and what falls below 0 drops out, until nothing does.
    """
    given, is_own = principal.real, np.eye(len(matrix), dtype=np.bool_)
    is_noise = (np.abs(given) < NOISE) & (given < min(exponent, 1) * matrix / 10) & ~is_own
    kept = reachable(matrix) & ~is_noise
    total, is_unbounded = (0, is_own) if is_generator else (1, np.zeros_like(is_own))
    while True:
        excess = (np.where(kept, given, 0).sum(1, keepdims=True) - total) / kept.sum(1, keepdims=True)
        # To shift by mere rounding would swamp the smallest entries.
        nearest = np.where(kept, given - np.where(np.abs(excess) < NOISE, 0, excess), 0)
        if not (negative := (nearest < 0) & ~is_unbounded).any():
            break
        kept &= ~negative
    if is_generator:
        nearest[is_own] = -np.where(is_own, 0, nearest).sum(1)
    else:
        nearest /= nearest.sum(1, keepdims=True)
    return nearest, bool(np.abs(nearest - principal).max() <= 2 * NOISE)
