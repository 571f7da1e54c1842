"""Bounds from residuals in exact fractions, or in as many digits as a chain needs.

The solutions that they check may come from anywhere. docs/undiscounted-proofs.md has the arguments.
"""

from __future__ import annotations

from collections.abc import Sequence
from decimal import Decimal, getcontext
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from bellwright.certify.equation import Equation
from bellwright.certify.gain import ClosedSets
from bellwright.certify.interval import Certificate, Interval
from bellwright.certify.tolerance import LARGEST_VALUE, check_size
from bellwright.graph.components import strong_components
from bellwright.graph.quotient import SINK
from bellwright.graph.reachability import Graph
from bellwright.linear.elimination import FaultyElimination
from bellwright.linear.exact import Budget, Elimination, N
from bellwright.model import Dynamics, Policy
from bellwright.runtime.arrays import Index, Mask, Vector, positions

HUGE = Fraction(10**300)  # in place of a number that would overflow
ZERO, ONE = Decimal(0), Decimal(1)


class InFractions:
    """An equation whose stored numbers are exact, with each row scaled to sum to 1."""

    def __init__(self, equation: Equation, budget: Budget) -> None:
        assert equation.error.is_exact
        self.dynamics, self._budget = equation.dynamics, budget
        self.rewards = [Fraction(reward) for reward in equation.rewards.tolist()]
        self._rows: dict[int, dict[int, Fraction]] = {}

    def row(self, pair: int) -> dict[int, Fraction]:
        if pair not in self._rows:
            self._rows[pair] = _scaled_row(self.dynamics, pair, Fraction, self._budget)
        return self._rows[pair]

    def residuals(self, values: list[Fraction]) -> list[Fraction]:
        """`r + P v - v` for each pair."""
        residuals = []
        for pair, state in enumerate(self.dynamics.pair_state.tolist()):
            row = self.row(pair)
            worth = sum((chance * values[end] for end, chance in row.items()), self.rewards[pair])
            self._budget.spend(len(row), worth)
            residuals.append(worth - values[state])
        return residuals


def by_exact_values(exact: InFractions, values: list[Fraction], choice: Index) -> tuple[Certificate, Mask]:
    """For a shortest path: no proper policy beats one whose values no pair improves on, even where cycles cancel.

    The pairs that are exactly as good as the chosen ones come with it.
    """
    graph, residuals = Graph(exact.dynamics), exact.residuals(values)
    is_tight = np.array([residual == 0 for residual in residuals])
    is_proper = graph.reaching(np.arange(len(values)) == SINK, graph.pairs_among(choice)).states.all()
    if values[SINK] or max(residuals) > 0 or not (is_tight[choice].all() and is_proper):
        raise FaultyElimination
    rounded = _nearest_floats(values)
    check_size(float(np.abs(rounded).max()))
    return Certificate(_outwards(rounded, rounded), choice), is_tight


def by_exact_bias(exact: InFractions, sets: ClosedSets, bias: list[Fraction], choice: Index) -> Certificate:
    """Odoni's bounds on each set's gain, from any bias and policy."""
    residuals = _nearest_floats(exact.residuals(bias))
    best = np.maximum.reduceat(residuals, exact.dynamics.first_pair[:-1])
    return Certificate(_outwards(sets.ranges(residuals[choice])[0], sets.ranges(best)[1]), choice)


class Decimals(NamedTuple):
    """A number for each state, and one bound on all their errors."""

    values: list[Decimal]
    abs_error: Decimal

    @property
    def size(self) -> Decimal:
        return max(map(abs, self.values))

    def interval(self) -> Interval:
        lower, upper = (np.array([float(x + sign * 2 * self.abs_error) for x in self.values]) for sign in (-1, 1))
        return _outwards(lower.clip(max=LARGEST_VALUE), upper.clip(min=-LARGEST_VALUE))


class InDecimals:
    """The chain of a policy on an exact model, mixed from its own weights in the digits of the present context.

    It ends in the states that are to `stop`. A residual counts once for each step to a reference state, so it takes
    twice the digits of that number of steps.
    """

    def __init__(self, policy: Policy, rewards: Vector, stop: Mask, budget: Budget) -> None:
        dynamics, (pairs, weights) = policy.model.dynamics, policy.support()
        self._graph, self._pairs, self._stop, self._budget = Graph(dynamics), pairs, stop, budget
        self.rows: list[dict[int, Decimal]] = [{} for _ in stop]
        means, totals, terms = [ZERO] * len(stop), [ZERO] * len(stop), len(pairs)
        taken = list(zip(dynamics.pair_state[pairs].tolist(), pairs.tolist(), map(Decimal, weights), strict=True))
        for state, _, weight in taken:
            totals[state] += weight
        for state, pair, weight in taken:
            if not stop[state]:
                share, mixed = weight / totals[state], self.rows[state]
                means[state] += share * Decimal(rewards[pair])
                for end, chance in _scaled_row(dynamics, pair, Decimal, budget).items():
                    mixed[end] = mixed.get(end, ZERO) + share * chance
        terms *= dynamics.longest_row + 1
        # Mixing a row and then summing over it takes fewer roundings than this, each within one unit in the last place.
        self._rel_error = 8 * (terms + 8) * Decimal(10) ** (1 - getcontext().prec)
        self.rewards = Decimals(means, self._rel_error * Decimal(np.abs(rewards[pairs]).max()))

    def total(self, solver: Elimination[Decimal], steps: list[Decimal]) -> Decimals:
        """The expected sum of the rewards before a stop. `steps` is a guess at how many come before it."""
        if sorted(solver.references) != positions(self._stop).tolist():
            raise FaultyElimination
        most_steps = self._most_steps(solver.references, steps)
        total = solver.total(self.rewards.values)
        if any(total[state] for state in solver.references):
            raise FaultyElimination
        return Decimals(total, most_steps * self._residual(self.rewards, total, skipped=solver.references))

    def gain(self, solver: Elimination[Decimal], steps: list[Decimal]) -> Decimals:
        return self._gain(solver, self._most_steps_to_classes(solver.references, steps), self.rewards)[0]

    def bias(self, solver: Elimination[Decimal], steps: list[Decimal]) -> Decimals:
        """The total of reward less gain before a reference state, less the long-run average of that total."""
        most_steps = self._most_steps_to_classes(solver.references, steps)
        _, total = self._gain(solver, most_steps, self.rewards)
        return self._difference(total, self._gain(solver, most_steps, total)[0])

    def _gain(self, solver: Elimination[Decimal], most_steps: Decimal, rewards: Decimals) -> tuple[Decimals, Decimals]:
        """The gain `g` of these rewards, and the total `t` of `r - g`, by the residuals of `P g = g` and of `t`."""
        gain = solver.gain(rewards.values)
        excess = self._difference(rewards, Decimals(gain, ZERO))
        total = solver.total(excess.values)
        if any(total[state] for state in solver.references):
            raise FaultyElimination
        residual = self._residual(excess, total)
        gain_error = residual + 2 * most_steps * self._residual(Decimals([ZERO] * len(gain), ZERO), gain)
        return Decimals(gain, gain_error), Decimals(total, most_steps * (residual + gain_error))

    def _most_steps_to_classes(self, references: list[int], steps: list[Decimal]) -> Decimal:
        """The same as `_most_steps`, once it is clear that the references are one state of each closed class."""
        classes = strong_components(self._graph.dynamics, self._graph.pairs_among(self._pairs))
        if self._stop.any() or sorted(classes.of_state[references].tolist()) != positions(classes.is_closed).tolist():
            raise FaultyElimination
        return self._most_steps(references, steps)

    def _most_steps(self, references: list[int], steps: list[Decimal]) -> Decimal:
        """If `1 + P y - y <= 1/2` outside the references, where `y` is 0, then `2 y` bounds the steps to them."""
        residual = self._residual(Decimals([ONE] * len(steps), ZERO), steps, skipped=references)
        if 2 * residual > ONE or any(steps[state] for state in references):
            raise FaultyElimination
        return 3 * max(*steps, ONE)  # with room for the rounding of the errors themselves

    def _residual(self, rewards: Decimals, values: list[Decimal], skipped: Sequence[int] = ()) -> Decimal:
        """A bound on `|r + P v - v|` in the exact chain."""
        residuals = []
        for row, reward, own in zip(self.rows, rewards.values, values, strict=True):
            self._budget.spend(len(row), own)
            residuals.append(abs(sum((chance * values[end] for end, chance in row.items()), reward - own)))
        for state in skipped:
            residuals[state] = ZERO
        return max(residuals) + rewards.abs_error + self._rel_error * (rewards.size + 2 * max(map(abs, values)))

    def _difference(self, one: Decimals, other: Decimals) -> Decimals:
        values = [a - b for a, b in zip(one.values, other.values, strict=True)]
        return Decimals(values, one.abs_error + other.abs_error + self._rel_error * (one.size + other.size))


def _scaled_row(dynamics: Dynamics, pair: int, number: type[N], budget: Budget) -> dict[int, N]:
    offsets, successors, probabilities = dynamics.rows
    index = int(dynamics.pair_row[pair])
    entries = slice(offsets[index], offsets[index + 1])
    row: dict[int, N] = {}
    for end, probability in zip(successors[entries].tolist(), probabilities[entries].tolist(), strict=True):
        row[end] = row[end] + number(probability) if end in row else number(probability)
    total = sum(row.values(), number(0))
    budget.spend(len(row), total)
    return {end: weight / total for end, weight in row.items()}


def _nearest_floats(numbers: list[Fraction]) -> Vector:
    return np.array([float(min(max(number, -HUGE), HUGE)) for number in numbers])


def _outwards(lower: Vector, upper: Vector) -> Interval:
    """From the nearest floats to the true bounds. One that is too large to be sure of says nothing."""
    lower, upper = np.where(lower > -LARGEST_VALUE, lower, -np.inf), np.where(upper < LARGEST_VALUE, upper, np.inf)
    return Interval(np.nextafter(lower, -np.inf), np.nextafter(upper, np.inf))
