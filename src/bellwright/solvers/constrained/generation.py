"""Dantzig and Wolfe's column generation.

The best mixture of the policies so far puts a price on each budget. The ordinary solver then finds the best policy at
those prices, which joins the others, and whose value bounds that of every policy within the budgets.
"""

from __future__ import annotations

import math
import time
from typing import NamedTuple

import numpy as np

from bellwright.certify.tolerance import RELATIVE_WIDTH
from bellwright.model.start import start_weights
from bellwright.runtime.arrays import Vector
from bellwright.runtime.rounding import UNIT_ROUNDOFF
from bellwright.solvers.constrained.master import Mixture, best_mixture
from bellwright.solvers.constrained.problem import BudgetedProblem, Column
from bellwright.solvers.driver import Progress, Run

OVERRUN = 1e-9  # of a limit: a budget that is missed by no more counts as met, or none could be met exactly
NEGLIGIBLE = 1e-11  # of each total: a policy that adds less only makes up for rounding, and is left out
SHARE_OF_GAP = 0.1  # a round's solves need be no closer than this
FLOOR = 1e-10  # of the values that are mixed: closer bounds would cost rounds for digits that nobody reads
PATIENCE = 30  # rounds for each budget in which the gap has to halve
ROUGH = 1e-3  # of a total: how closely it is worked out while there is no gap to go by
MARKUPS = 1, 3  # on the guessed prices, tried before the objective is dropped to look for any policy within budgets
GUESS_GAIN = 0.3  # a secant step that leaves more of the gap than this is followed by the mixture's own prices
REPEATS = 4  # of known policies in a row, each added up ten times more closely, before rounding gets the blame


class GenerationResult(NamedTuple):
    columns: list[Column]
    shares: Vector  # of each column in the best mixture
    upper: float  # on every policy within the budgets
    prices: Vector  # those that prove `upper`
    is_accurate: bool

    @property
    def turnover(self) -> Vector:
        """The size of what is added up for each budget. Where gains and losses cancel, it exceeds the limit."""
        return self.shares @ np.abs([column.totals[1:] for column in self.columns])


class Generation:
    """The search. A budget's `size` is what a miss of it is measured against."""

    def __init__(self, problem: BudgetedProblem, run: Run, tol: float | None) -> None:
        self.problem, self.run, self.tol = problem, run, tol
        self.columns: list[Column] = []
        self._last_mixture: Mixture | None = None
        self._upper, self._prices = math.inf, np.zeros(len(problem.needs))  # the best bound so far, and its prices
        self._repeats = 0  # how many rounds in a row have found no new policy

    def solve(self) -> GenerationResult:
        """Try without prices and then with guessed ones, find any mixture within the budgets, and improve on it."""
        problem, needs = self.problem, self.problem.needs
        self._add_policy(np.append(1.0, self._prices), self.tol and self.tol / 4, None)
        value, reached = self.columns[0].totals[0], self.columns[0].totals[1:]
        if (reached >= needs).all():
            return self._outcome(np.ones(1), is_accurate=True)

        sizes = np.maximum(np.abs(needs), np.abs(reached))
        sizes[sizes == 0] = 1
        rough_tols = ROUGH * np.append(abs(value) or 1, sizes)
        sizes, prices = np.where(needs == 0, sizes, np.abs(needs)), problem.exchange_rates() * (reached < needs)
        for markup in MARKUPS:
            self._add_policy(np.append(1.0, markup * prices), rough_tols[0], rough_tols)
            if self._repeats or self.run.is_over() or not self._mixture(needs, sizes).miss:
                break

        mixture = self._feasible(sizes, rough_tols[0])
        if mixture.miss > OVERRUN and self.run.stopped:
            return self._outcome(mixture.shares, is_accurate=False)
        if mixture.miss:  # by rounding, so what this mixture reaches has to do
            totals = self._totals[:, 1:]
            rounding = 4 * (len(needs) + 4) * UNIT_ROUNDOFF * (mixture.shares @ np.abs(totals))
            needs = np.minimum(needs, mixture.shares @ totals - rounding)
        return self._improved(needs, sizes)

    def _feasible(self, sizes: Vector, value_tol: float) -> Mixture:
        """A mixture within the budgets, or as near as rounding or a limit allows. Or prices prove that none is."""
        needs = self.problem.needs
        while True:
            mixture = self._mixture(needs, sizes)
            is_met = mixture.miss <= (OVERRUN if needs.all() else 0)
            if is_met or self._repeats >= 2 * REPEATS or self.run.is_over():
                return mixture
            weights, tol = np.append(0.0, mixture.prices), SHARE_OF_GAP ** (2 + self._repeats) * mixture.miss
            if self._add_policy(weights, tol, np.append(value_tol, tol * sizes)) < 0:
                raise self.problem.infeasible(weights)

    def _improved(self, needs: Vector, sizes: Vector) -> GenerationResult:
        """Add policies until the best mixture is as good as the bound allows."""
        is_guess, last_gap, self._repeats = False, math.inf, 0
        milestone, deadline = math.inf, math.inf  # the gap when it last halved, and the round by which it must again
        floor = FLOOR + 8 * UNIT_ROUNDOFF * np.count_nonzero(start_weights(self.problem.model))
        while True:
            values, mixture = self._totals[:, 0], self._mixture(needs, sizes)
            value = float(mixture.shares @ values)
            gap, default = self._upper - value, RELATIVE_WIDTH * min(abs(value), float(np.ptp(values)))
            wanted = (self.tol or max(default, floor * float(mixture.shares @ np.abs(values)))) / 2
            if gap < milestone / 2:
                milestone, deadline = gap, self.run.rounds + PATIENCE * len(sizes)
            if self.run.progress:
                self.run.progress(Progress(self.run.rounds, time.monotonic() - self.run.started, gap))
            if gap <= wanted or self._repeats >= REPEATS or self.run.rounds >= deadline or self.run.is_over():
                # A value of 0 has no digits to get right, so it is measured by the best one without budgets.
                is_accurate = gap <= wanted or (not self.tol and abs(value) <= gap <= floor * abs(values.max()))
                return self._outcome(mixture.shares, is_accurate)

            guess = self._interpolated(mixture) if not is_guess or gap < GUESS_GAIN * last_gap else None
            is_guess, last_gap, repeats = guess is not None, gap, self._repeats
            weights = np.append(1.0, mixture.prices) if guess is None else guess
            tol = SHARE_OF_GAP ** (1 + repeats) * max(gap * (GUESS_GAIN if is_guess else 1), 2 * wanted)
            # A total's error counts at its price, and a budget without a price yet at the gap for each of its size.
            self._add_policy(weights, tol, tol / len(weights) / np.maximum(weights, np.append(1.0, gap / sizes)))
            if is_guess:  # a guess that finds a known policy is no sign of rounding
                self._repeats = min(self._repeats, repeats)

    def _outcome(self, shares: Vector, is_accurate: bool) -> GenerationResult:
        parts = shares[:, None] * np.column_stack([np.ones(len(shares)), self._totals])
        shares = np.where((parts > NEGLIGIBLE * np.abs(parts).sum(axis=0)).any(axis=1), shares, 0.0)
        return GenerationResult(self.columns, shares, self._upper, self._prices, is_accurate)

    def _mixture(self, needs: Vector, sizes: Vector) -> Mixture:
        totals = self._totals
        self._last_mixture = best_mixture(totals[:, 0], totals[:, 1:] - needs, sizes, self._last_mixture)
        return self._last_mixture

    def _interpolated(self, mixture: Mixture) -> Vector | None:
        """The same mixture of the prices that gave its policies: a secant step, since large models respond smoothly."""
        weights = np.array([column.weights for column in self.columns])
        if (mixture.shares[weights[:, 0] == 0] > 0).any():
            return None
        return np.append(1.0, mixture.shares @ weights[:, 1:] * (mixture.prices > 0))

    def _add_policy(self, weights: Vector, tol: float | None, total_tols: Vector | None) -> float:
        """Add the best policy for this weighted sum of the totals, and return the bound that the weights give."""
        solution, bound = self.problem.price(weights, tol)
        column = self.problem.column(weights, solution, total_tols)
        self.run.rounds += 1
        if weights[0] and bound < self._upper:
            self._upper, self._prices = bound, weights[1:]
        for i, known in enumerate(self.columns):
            if np.array_equal(known.choice, column.choice):
                self.columns[i] = known._replace(totals=np.maximum(known.totals, column.totals))
                self._repeats += 1
                return bound
        self.columns.append(column)
        self._repeats = 0
        return bound

    @property
    def _totals(self) -> Vector:
        return np.array([column.totals for column in self.columns])
