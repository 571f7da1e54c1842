"""The likelihood of states seen at arbitrary times, and its maximum.

By uniformisation, `exp(Q t)` is the sum over m of `Poisson(m; q t) U**m` with `U = I + Q / q`. Unlike a sum over
eigenvalues this subtracts nothing, so it holds for unlikely transitions and for equal rates.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bellwright.model import ModelError
from bellwright.runtime.arrays import Index, Mask, Vector
from bellwright.runtime.jit import kernel
from bellwright.runtime.threads import even_blocks, in_parallel

MOST_EVENTS = 10_000  # that a rate may stand for in the longest gap: the time and memory of a pass grow with it
MOST_CELLS = 20_000_000  # in all the powers of U
TAIL = 1e-17  # the share of a probability that the terms left out may hold
LEAST_PROBABILITY = 1e-280  # stands in for one that underflows, far from the maximum
NO_EVENTS = 1e-6  # a rate that stands for fewer events in the whole log is 0
FLAT = 1e-2  # a slope below this, per standard error, is the top
DIFFERENCE = 1e-4  # in standard errors, by which the slope is differenced
LEAST_INFORMATION = 1e-8  # less is rounding


class Maximum(NamedTuple):
    rates: Vector
    log_likelihood: float
    log_errors: Vector  # the standard error of the logarithm of each rate that is not 0
    exposures: Vector  # for a rate of 0, how fast the log-likelihood falls as it rises


@dataclass(frozen=True, eq=False)
class Panel:
    """Pairs of consecutive visits, and the transitions that have rates."""

    cells: Index  # of each distinct pair of visits: the first state times the number of states, plus the second
    gaps: Vector
    weights: Vector
    sources: Index  # of each rate
    targets: Index
    is_exact: Mask  # the absorbing states whose visit is the moment of entering them

    def log_likelihood(self, rates: Vector) -> tuple[float, Vector]:
        """With its gradient, which costs one pass back through the same products."""
        n = len(self.is_exact)
        moves = np.zeros((n, n))
        moves[self.sources, self.targets] = rates
        leaving = moves.sum(1)
        uniform_rate = max(leaving.max(), 1 / self.gaps.max())
        mean = uniform_rate * self.gaps.max()
        step = moves / uniform_rate + np.diag(1 - leaving / uniform_rate)
        powers = _powers(step, int(mean + 10 * math.sqrt(mean)) + n + 25)
        # To enter an exact state at a time is to be elsewhere then, and to jump.
        last = np.where(self.is_exact, moves / uniform_rate, np.eye(n))
        terms = np.ascontiguousarray((powers @ last).reshape(-1, n * n).T)
        work = int(len(self.gaps) * (20 + uniform_rate * self.gaps.mean()))
        arguments = self.cells, uniform_rate * self.gaps, self.weights, terms
        parts = in_parallel(_mix.for_work(50 * work), even_blocks(len(self.gaps), work), *arguments)
        by_term = np.sum([part[1] for part in parts], axis=0).T.reshape(-1, n, n)
        by_last = np.tensordot(powers, by_term, ([0, 1], [0, 1])) * self.is_exact
        by_step = _slope_of_powers(powers, by_term @ last.T)
        gradient = (by_step - by_step.diagonal()[:, None] + by_last)[self.sources, self.targets] / uniform_rate
        exact = self.weights[self.is_exact[self.cells % n]].sum()
        return float(sum(part[0] for part in parts) + exact * math.log(uniform_rate)), gradient

    def maximum(self) -> Maximum:
        """Climb in `2 sqrt(rate x exposure)`, in which every standard error is near 1 and a rate of 0 is no edge."""
        from scipy.optimize import minimize

        n = len(self.is_exact)
        time_in = np.bincount(self.cells // n, self.weights * self.gaps, n)
        exposures = np.maximum(time_in, time_in.sum() / self.weights.sum())[self.sources]
        seen = np.bincount(self.cells, self.weights, n * n)[self.sources * n + self.targets]
        fastest = min(MOST_EVENTS, MOST_CELLS / n**2 / 4) / self.gaps.max() / np.bincount(self.sources)[self.sources]
        highest = 2 * np.sqrt(fastest * exposures)

        def fall(point: Vector) -> tuple[float, Vector]:
            height, gradient = self.log_likelihood(point**2 / (4 * exposures))
            return -height, -gradient * point / (2 * exposures)

        first = np.minimum(2 * np.sqrt(seen + 0.5), highest / 2)
        options = {"ftol": 1e-15, "gtol": 1e-6, "maxcor": 30, "maxiter": 2000}
        point = minimize(fall, first, jac=True, method="L-BFGS-B", bounds=np.c_[-highest, highest], options=options).x
        is_capped = np.abs(point) >= highest
        if np.abs(fall(point)[1][~is_capped]).max(initial=0) > FLAT:
            raise ModelError("the likelihood's maximum was not found. Allow fewer transitions, or merge rare states.")
        point = np.where(point**2 / 4 < NO_EVENTS, 0, np.abs(point))
        rates, free = point**2 / (4 * exposures), np.flatnonzero(point)
        height, gradient = self.log_likelihood(rates)

        shifts = DIFFERENCE * np.eye(len(point))[free]
        information = np.array([fall(point + shift)[1] - fall(point - shift)[1] for shift in shifts])[:, free]
        curvatures, directions = np.linalg.eigh((information + information.T) / (4 * DIFFERENCE))
        log_errors = np.zeros(len(point))
        log_errors[free] = 2 * np.sqrt(directions**2 @ (1 / np.maximum(curvatures, LEAST_INFORMATION))) / point[free]
        return Maximum(rates, height, np.where(is_capped, np.inf, log_errors), np.maximum(-gradient, 0))


def _powers(matrix: Vector, least: int) -> Vector:
    """The powers from 0 to `least` or more, by doubling."""
    powers = np.empty((2 ** least.bit_length() + 1, *matrix.shape))
    powers[0], powers[1] = np.eye(len(matrix)), matrix
    for k in 2 ** np.arange(least.bit_length()):
        powers[k + 1 : 2 * k + 1] = powers[1 : k + 1] @ powers[k]
    return powers


def _slope_of_powers(powers: Vector, slopes: Vector) -> Vector:
    """The gradient by the matrix, from those by each of its powers, which are used up."""
    for k in 2 ** np.arange((len(powers) - 1).bit_length() - 1)[::-1]:
        upper = slopes[k + 1 : 2 * k + 1]
        slopes[1 : k + 1] += upper @ powers[k].T
        slopes[k] += np.tensordot(powers[1 : k + 1], upper, ([0, 1], [0, 1]))
    return np.asarray(slopes[1])


@kernel
def _mix(start: int, stop: int, cells: Index, means: Vector, weights: Vector, terms: Vector) -> tuple[float, Vector]:
    """The log-likelihood of some visits and its gradient by `terms`, summing outwards from each Poisson's mode."""
    slopes, poisson, total = np.zeros(terms.shape), np.empty(terms.shape[1]), 0.0
    inverses = 1 / np.arange(1.0, terms.shape[1] + 1)
    for visit in range(start, stop):
        mean, row, slope = means[visit], terms[cells[visit]], slopes[cells[visit]]
        low = high = int(mean)
        poisson[low] = math.exp(low * math.log(mean) - mean - math.lgamma(low + 1.0))
        probability = poisson[low] * row[low]
        while high + 1 < len(row) and poisson[high] > TAIL * probability:
            poisson[high + 1] = poisson[high] * (mean * inverses[high])
            high += 1
            probability += poisson[high] * row[high]
        while low > 0 and poisson[low] > TAIL * probability:
            poisson[low - 1] = poisson[low] * (low / mean)
            low -= 1
            probability += poisson[low] * row[low]
        probability = max(probability, LEAST_PROBABILITY)
        total += weights[visit] * math.log(probability)
        share = weights[visit] / probability
        for m in range(np.uint64(low), np.uint64(high + 1)):
            slope[m] += share * poisson[m]
    return total, slopes
