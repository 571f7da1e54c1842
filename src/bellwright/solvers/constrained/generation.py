"""Dantzig and Wolfe's column generation.

The best mixture of the policies so far puts a price on each budget. The ordinary solver then finds the best policy at
those prices, which joins the others, and whose value bounds that of every policy within the budgets.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Generator, Iterator
from typing import NamedTuple

import numpy as np

from bellwright.certify.constrained import lagrangian_bound
from bellwright.certify.tolerance import RELATIVE_WIDTH
from bellwright.linear.stagnation import Stagnation
from bellwright.model import Policy
from bellwright.runtime.arrays import Vector, positions
from bellwright.runtime.rounding import roundings
from bellwright.solvers.constrained.linear_program import hint_from_program
from bellwright.solvers.constrained.master import Mixture, best_mixture
from bellwright.solvers.constrained.pricing import Hint, Pricing

OVERRUN = 1e-9  # of a limit: a budget that is missed by no more counts as met, or none could be met exactly
NEGLIGIBLE = 1e-11  # of each total: a policy that adds less only makes up for rounding, and is left out
SHARE_OF_GAP = 0.1  # a round's solves need be no closer than this
FLOOR = 1e-10  # of the totals that are added up: closer bounds would cost rounds for digits that nobody reads
PATIENCE = 30  # rounds for each budget in which the gap has to halve
ROUGH = 1e-3  # of a total: how closely it is worked out while there is no gap to go by
MARKUPS = 1, 3  # on the guessed prices, tried before the objective is dropped to look for any policy within budgets
GUESS_GAIN = 0.3  # a secant step that leaves more of the gap than this is followed by the mixture's own prices
REPEATS = 4  # of known policies in a row, each added up ten times more closely, before rounding gets the blame
FEW_BUDGETS = 3  # with more, the search takes so many rounds that it pays to ask for hints
MOST_ENTRIES = 1_000_000  # a larger linear program is never tried
LAP = 6  # rounds for each budget, within which the search commonly ends
FINER = 0.25  # times the accuracy that is asked for: that of a hint, which leaves room for checking it


class Query(NamedTuple):
    """What one round solves."""

    weights: Vector  # of the objective, which is 1 or 0, and then the prices
    tol: float | None
    total_tols: Vector | None = None
    occupancy: Vector | None = None  # of a policy to add in place of the best one at these prices


class Column(NamedTuple):
    policy: Policy
    totals: Vector  # what it reaches at least: of the objective, and then for each budget
    weights: Vector  # of the totals in the sum for which it is best


class Outcome(NamedTuple):
    """The best mixture so far. It is the verdict of a round."""

    columns: list[Column]
    shares: Vector  # of each column
    upper: float  # on every policy within the budgets
    prices: Vector  # those that prove `upper`
    gap: float  # from the mixture's value to `upper`, or infinity if it misses a budget
    goal: float  # the gap that is good enough
    is_at_floor: bool = False  # the search itself says when it has stalled
    may_stall: bool = False

    @property
    def is_accurate(self) -> bool:
        return self.gap <= self.goal

    @property
    def totals(self) -> Vector:
        totals: Vector = self.shares @ np.array([column.totals for column in self.columns])
        return totals

    @property
    def turnover(self) -> Vector:
        """The size of what is added up for each total. Where gains and losses cancel, it exceeds the total."""
        return self.shares @ np.abs([column.totals for column in self.columns])

    @property
    def main(self) -> Policy:
        return self.columns[int(self.shares.argmax())].policy

    def occupancy(self, pricing: Pricing) -> Vector:
        """That of the mixture."""
        first, *others = positions(self.shares > 0).tolist()
        total: Vector = self.shares[first] * pricing.occupancy(self.columns[first].policy)
        for i in others:
            total += self.shares[i] * pricing.occupancy(self.columns[i].policy)
        return total


class Generation:
    """The search. `tol` is the gap that is asked for, or else that is `relative` to the value.

    With many budgets it asks the linear program for a hint if that is small, and then any `adviser`.
    """

    _outcome: Outcome
    _mixture: Mixture | None = None
    _is_mixed = False  # whether that mixture is of the present columns
    _sizes: Vector  # what a miss of each budget is measured against

    def __init__(
        self,
        pricing: Pricing,
        tol: float | None,
        relative: float = RELATIVE_WIDTH,
        adviser: Callable[[], Hint | None] | None = None,
    ) -> None:
        self._pricing, self._tol, self._relative, self._adviser = pricing, tol, relative, adviser
        self._needs, self._columns = pricing.needs, list[Column]()
        self._upper, self._prices = math.inf, np.zeros(len(pricing.needs))  # the best bound so far, and its prices
        self._leeway = OVERRUN / 2 * np.abs(pricing.needs)
        self._repeats = 0  # how many rounds in a row have found no new policy
        self._floor = FLOOR + roundings(8.0 * np.count_nonzero(pricing.start))

    def solve(self, hint: Hint | None = None) -> Outcome:
        """Raises `InfeasibleError` once prices prove that no policy is within the budgets."""
        self._pricing.run.drive(self._proposals(hint), self._certify)
        outcome = self._outcome
        if not self._tol and abs(outcome.totals[0]) <= outcome.gap:
            # A value of 0 has no digits to get right. It is measured by the best without budgets, or by a reward.
            scale = max(abs(max(column.totals[0] for column in outcome.columns)), self._pricing.smallest_reward)
            outcome = outcome._replace(goal=max(outcome.goal, self._floor * scale))
        parts = outcome.shares[:, None] * np.array([[1.0, *column.totals] for column in outcome.columns])
        matters = (np.abs(parts) > NEGLIGIBLE * np.abs(parts).sum(axis=0)).any(axis=1)
        return outcome._replace(shares=np.where(matters, outcome.shares, 0.0))

    def _proposals(self, first: Hint | None) -> Generator[tuple[Query], float, None]:
        """The search's own queries, and between them the hints that many budgets need."""
        if first is not None:
            yield (self._following(first),)
        for count, query in enumerate(self._queries(), 1):
            yield (query,)
            for hint in self._hints(count) if len(self._needs) > FEW_BUDGETS else ():
                if hint is not None:
                    yield (self._following(hint),)

    def _hints(self, count: int) -> Iterator[Hint | None]:
        """Those to try after so many queries. A larger linear program is tried each time that the search doubles."""
        pricing, (laps, rest) = self._pricing, divmod(count, LAP * len(self._needs))
        may_program = pricing.program_entries <= MOST_ENTRIES
        is_small = may_program and pricing.has_small_program
        if count == 1 and is_small:
            yield hint_from_program(pricing)
        if count == 1 and self._adviser is not None:
            yield self._adviser()
        if not rest and laps.bit_count() == 1 and may_program and not is_small:
            yield hint_from_program(pricing)

    def _queries(self) -> Iterator[Query]:
        """Try no prices and then guessed ones. Find any mixture within the budgets, and improve on it."""
        pricing, needs = self._pricing, self._needs
        yield Query(np.append(1.0, np.zeros(len(needs))), self._tol and self._tol / 4)
        value, *others = max(self._columns, key=lambda column: column.totals[0]).totals
        reached = np.array(others)
        tols = ROUGH * np.append(abs(value) or 1, np.maximum(self._sizes, np.abs(reached)))
        for markup in MARKUPS:
            yield Query(np.append(1.0, markup * pricing.exchange_rates() * (reached < needs)), tols[0], tols)
            if self._repeats or not self._master().miss:
                break
        yield from self._towards_budgets(tols[0])
        yield from self._towards_bound()

    def _following(self, hint: Hint) -> Query:
        tol = SHARE_OF_GAP * (self._tol or self._relative * abs(hint.value))
        return Query(hint.weights, tol or None, occupancy=hint.occupancy)

    def _towards_budgets(self, value_tol: float) -> Iterator[Query]:
        """Until a mixture is within the budgets, or as near as rounding allows."""
        allowed = OVERRUN if self._needs.all() else 0.0
        while self._master().miss > allowed and self._repeats < 2 * REPEATS:
            mixture = self._master()
            tol = SHARE_OF_GAP ** (2 + self._repeats) * mixture.miss
            yield Query(np.append(0.0, mixture.prices), tol, np.append(value_tol, tol * self._sizes))
        if self._master().miss:  # by rounding, so what this mixture reaches has to do
            rounding = roundings(4 * (len(self._needs) + 4)) * self._outcome.turnover[1:]
            self._needs = np.minimum(self._needs, self._outcome.totals[1:] - rounding)
            self._judge()

    def _towards_bound(self) -> Iterator[Query]:
        """Add policies until the best mixture is as good as the bound allows."""
        stagnation, patience = Stagnation(), PATIENCE * len(self._needs)
        is_guess, last_gap, self._repeats = False, math.inf, 0
        while not self._outcome.is_accurate and self._repeats < REPEATS:
            gap, goal, repeats = self._outcome.gap, self._outcome.goal, self._repeats
            if stagnation.observe(gap) >= patience:
                return
            guess = self._interpolated() if not is_guess or gap < GUESS_GAIN * last_gap else None
            is_guess, last_gap = guess is not None, gap
            weights = np.append(1.0, self._master().prices) if guess is None else guess
            tol = SHARE_OF_GAP ** (1 + repeats) * max(gap * (GUESS_GAIN if is_guess else 1), 2 * goal)
            # A total's error counts at its price, and a budget without a price yet at the gap for each of its size.
            yield Query(weights, tol, tol / len(weights) / np.maximum(weights, np.append(1.0, gap / self._sizes)))
            if is_guess:  # a guess that finds a known policy is no sign of rounding
                self._repeats = min(self._repeats, repeats)

    def _interpolated(self) -> Vector | None:
        """The same mixture of the prices that gave its policies: a secant step, since large models respond smoothly."""
        mixture, weights = self._master(), np.array([column.weights for column in self._columns])
        if (mixture.shares[weights[:, 0] == 0] > 0).any():
            return None
        return np.append(1.0, mixture.shares @ weights[:, 1:] * (mixture.prices > 0))

    def _certify(self, query: Query) -> Outcome:
        """Solve at these prices, for a bound and a policy."""
        pricing, weights = self._pricing, query.weights
        priced = pricing.best(weights, query.tol)
        # A limit that was typed as the least that can be reached is no error for being rounded the wrong way.
        needs = pricing.needs if weights[0] else pricing.needs - self._leeway
        bound = lagrangian_bound(priced.start_bounds[1], weights[1:], needs)
        if not weights[0] and bound < 0:
            raise pricing.infeasible(weights[1:])
        if weights[0] and bound < self._upper:
            self._upper, self._prices = bound, weights[1:]
        if query.occupancy is None:
            policy, totals = priced.policy, pricing.rough_totals(priced, weights, query.total_tols)
        else:
            policy = pricing.policy_with(query.occupancy, priced.policy)
            totals = pricing.totals(policy)
        column = Column(policy, totals, weights)
        if not pricing.run.seconds_left():  # so these totals may be far off
            if not self._columns:
                self._outcome = self._alone(column._replace(totals=np.zeros(len(totals))))
            return self._outcome
        self._add(column)
        is_hint = query.occupancy is not None
        if weights[0] and (is_hint or not weights[1:].any()) and (self._surpluses(totals) >= 0).all():
            alone, gap = self._alone(column), self._upper - float(totals[0])
            # Without prices it is the best policy of all, however wide the bounds.
            goal = self._goal(alone, spread=math.inf) if is_hint else gap
            if gap <= goal:
                self._outcome = alone._replace(gap=gap, goal=goal)
                return self._outcome
        return self._judge()

    def _add(self, column: Column) -> None:
        if not self._columns:
            self._sizes = np.where(self._needs == 0, np.abs(column.totals[1:]), np.abs(self._needs))
            self._sizes[self._sizes == 0] = 1
        for i, known in enumerate(self._columns):
            if np.array_equal(known.policy.choice, column.policy.choice) and known.policy == column.policy:
                self._columns[i] = known._replace(totals=np.maximum(known.totals, column.totals))
                self._repeats += 1
                return
        self._columns.append(column)
        self._repeats = 0

    def _alone(self, column: Column) -> Outcome:
        return Outcome([column], np.ones(1), self._upper, self._prices, math.inf, 0.0)

    def _judge(self) -> Outcome:
        """Mix the policies so far."""
        totals, self._is_mixed = np.array([column.totals for column in self._columns]), False
        is_within = bool((self._surpluses(totals) >= 0).all())
        shares = np.ones(1)
        if len(totals) > 1:  # with hundreds of budgets even the first mixture is costly, and a hint may spare it
            shares, is_within = self._master().shares, not self._master().miss
        outcome = Outcome(self._columns.copy(), shares, self._upper, self._prices, math.inf, 0.0)
        if is_within:
            goal = self._goal(outcome, spread=float(np.ptp(totals[:, 0])))
            outcome = outcome._replace(gap=self._upper - float(outcome.totals[0]), goal=goal)
        self._outcome = outcome
        return outcome

    def _master(self) -> Mixture:
        if self._mixture is None or not self._is_mixed:
            totals, run = np.array([column.totals for column in self._columns]), self._pricing.run
            self._mixture = best_mixture(totals[:, 0], self._surpluses(totals), self._sizes, self._mixture, run)
            self._is_mixed = True
        return self._mixture

    def _surpluses(self, totals: Vector) -> Vector:
        """A policy that meets a budget exactly has a total that rounding puts on either side of it."""
        surpluses: Vector = totals[..., 1:] - self._needs
        surpluses[(surpluses < 0) & (surpluses >= -self._leeway)] = 0
        return surpluses

    def _goal(self, outcome: Outcome, spread: float) -> float:
        """Half of what is asked for, since the mixed policy has yet to be evaluated."""
        if self._tol:
            return self._tol / 2
        size, turnover = abs(float(outcome.totals[0])), outcome.turnover
        added_up = float(turnover[0] + self._prices @ turnover[1:])
        return max(self._relative * min(size, spread), self._floor * added_up) / 2
