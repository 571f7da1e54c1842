"""Finding where the best policy changes along a family of problems.

If `before` is best on the left and `after` on the right, solve where they are equally good. Either both are best there,
or a third policy is and splits the stretch in two (Eisner and Severance). Where values are linear in the parameter,
one secant step lands on that point.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from bellwright.explain.sweeps.family import Family
from bellwright.explain.sweeps.missed_breakpoints import differ_in_infinities, suspect
from bellwright.explain.sweeps.probe import Probe
from bellwright.explain.sweeps.result import BreakEven, Point
from bellwright.model import Model, ModelError, Policy
from bellwright.model.errors import placed
from bellwright.runtime.arrays import Vector
from bellwright.solvers import Solution, solve
from bellwright.solvers.series import Series

RESOLUTION = 1e-9  # of a grid cell: a change with no point of balance, such as a jump, is bracketed this closely
INFINITY_RESOLUTION = 1e-6  # and this closely the point at which a value turns infinite, to look on both sides of it
TIE_WIDTH = 1e-4  # of a grid cell: policies that are still tied this much further on are tied over a stretch
SECANT_STEPS = 3  # before a bisection has to make sure of progress
NESTED_SUSPECTS = 4  # how often a probe on suspicion may lead to another
SIDESTEP = 0.01  # of the way to the next probe, from a point at which the problem has no answer
FEWEST_LOCATED, MOST_LOCATED = 10, 500  # break-even points, by default: in a very large model and in a small one
SEARCHED_ENTRIES, SEARCHED_STATES = 20_000_000, 100_000  # between those, at most these divided by the model's own


class BreakEvenSearch:
    """One pass from the lowest parameter to the highest."""

    def __init__(self, family: Family, max_break_evens: int | None, series: Series) -> None:
        self._family, self._series = family, series
        self._is_crowded = False  # the last stretch had too many changes to locate
        self._first = self._solve(family.grid[0], None)
        self._allowance = _affordable(self._first.solution.model) if max_break_evens is None else max_break_evens

    @property
    def first(self) -> Solution:
        """The solution at the lowest parameter."""
        return self._first.solution

    def __iter__(self) -> Iterator[Point]:
        """The points worth keeping, in order."""
        for probe, change in self._probes():
            yield Point(probe.parameter, probe.policy, probe.solution.values, change)

    def _probes(self) -> Iterator[tuple[Probe, BreakEven | None]]:
        left, previous, policy = self._first, None, self._first.policy
        del self._first
        yield left, None
        for parameter in self._family.grid[1:]:
            end = self._solve(parameter, left, guess=self._extrapolated(parameter, left, previous))
            width, stops, previous = end.parameter - left.parameter, self._stops(left, end, previous), left
            for right in stops:
                for probe, change in self._changes(left, policy, right, width):
                    policy = change.after
                    yield probe, change
                left = right
                yield right, None

    def _extrapolated(self, parameter: float, last: Probe, earlier: Probe | None) -> Vector | None:
        """The values if they go on as they did between the last two points, where they are linear piece by piece."""
        if earlier is None or not (self._family.is_linear and last.solution.objective.is_discounted):
            return None
        reach = (parameter - last.parameter) / (last.parameter - earlier.parameter)
        return last.solution.values + reach * (last.solution.values - earlier.solution.values)

    def _stops(self, left: Probe, right: Probe, previous: Probe | None) -> Iterator[Probe]:
        """The next point of the grid, and before it those at which a change could hide."""
        if not (self._is_crowded or self._family.is_whole):
            resolution = INFINITY_RESOLUTION * (right.parameter - left.parameter)
            if differ_in_infinities(left, right):
                yield from self._around_infinities(left, right, resolution)
            elif not self._family.is_linear:
                yield from self._suspects(left, right, previous, NESTED_SUSPECTS)
        yield right

    def _around_infinities(self, left: Probe, right: Probe, resolution: float) -> Iterator[Probe]:
        """The probes on either side of each point at which a value turns infinite."""
        while differ_in_infinities(left, right):
            low, high = left, right
            while high.parameter - low.parameter > max(resolution, 4 * math.ulp(high.parameter)):
                middle = self._solve(low.parameter / 2 + high.parameter / 2, low)
                low, high = (low, middle) if differ_in_infinities(low, middle) else (middle, high)
            yield from (probe for probe in (low, high) if probe not in (left, right))
            left = high

    def _suspects(self, left: Probe, right: Probe, outside: Probe | None, depth: int) -> Iterator[Probe]:
        parameter = suspect(left, right, outside) if depth else None
        if parameter is not None and left.parameter < parameter < right.parameter:
            middle = self._solve(parameter, left)
            yield from self._suspects(left, middle, right, depth - 1)
            yield middle
            yield from self._suspects(middle, right, left, depth - 1)

    def _changes(self, left: Probe, before: Policy, right: Probe, width: float) -> Iterator[tuple[Probe, BreakEven]]:
        """Each change from `before`, which is best at `left`, in order and with the probe just after it."""
        pending = [right]
        while pending:
            right = pending[-1]
            if right.accepts(before):
                left, self._is_crowded = pending.pop(), False
                continue
            bracket: tuple[Probe, Probe] | Probe | None = None
            after = right.policy
            if self._family.is_whole:
                after, bracket = right.best_near(before), (left, right)
            elif self._allowance and not self._is_crowd(left, before, right):
                left, right = left.sharpened(), right.sharpened()  # which those after a crowded stretch are not
                after = right.best_near(before)
                bracket = self._bracket(left, before, right, after, width)
            if isinstance(bracket, Probe) and right.count_changes(before, after) <= self._allowance:
                pending.append(bracket)
                continue
            is_located = isinstance(bracket, tuple)
            self._is_crowded, self._allowance = not is_located, self._allowance - is_located
            low, high = bracket if isinstance(bracket, tuple) else (left, right)
            yield high, BreakEven(low.parameter, high.parameter, before, after, is_located)
            left, before = pending.pop(), after

    def _is_crowd(self, left: Probe, before: Policy, right: Probe) -> bool:
        """Whether there are more changes than may be located.

        Many states may change at one point, so a third policy has to show in the middle, or in the last stretch.
        """
        if right.count_changes(before, right.policy) <= self._allowance:
            return False
        if self._is_crowded:
            return True
        middle = self._solve(left.parameter / 2 + right.parameter / 2, left)
        return not (middle.accepts(before) or middle.accepts(right.policy))

    def _bracket(
        self, left: Probe, before: Policy, right: Probe, after: Policy, width: float
    ) -> tuple[Probe, Probe] | Probe:
        """The probes on either side of the change from one policy to the other, or one where neither is best."""
        resolution = max(RESOLUTION * width, 4 * math.ulp(max(abs(left.parameter), abs(right.parameter))))
        leads, steps = [(probe.parameter, probe.lead(after, before)) for probe in (left, right)], 0
        while right.parameter - left.parameter > resolution:
            parameter, steps = _secant(*leads[-2:]), steps + 1
            if left.accepts(after):  # the change is here, unless the tie goes on
                beyond = left.parameter + TIE_WIDTH * width
                if beyond >= right.parameter:
                    return left, left
                if not (probe := self._solve(beyond, left)).accepts(before):
                    return (left, left) if probe.accepts(after) else probe
                left, parameter = probe, math.nan
            if steps % (SECANT_STEPS + 1) == 0 or not left.parameter < parameter < right.parameter:
                parameter = left.parameter / 2 + right.parameter / 2
            probe = self._solve(parameter, left)
            is_before, is_after = probe.accepts(before), probe.accepts(after)
            if is_before and is_after and self._family.is_linear and steps == 1:
                return probe, probe
            if not (is_before or is_after):
                return probe
            left, right = (probe, right) if is_before else (left, probe)
            leads.append((probe.parameter, probe.lead(after, before)))
        return left, right

    def _solve(
        self, parameter: float, near: Probe | None, *, guess: Vector | None = None, may_sidestep: bool = True
    ) -> Probe:
        """Solve from a guess at the values, or else from the solution of a probe nearby."""
        family, objective = self._family, None
        start = self._series.options.get("warm_start") if near is None else near.solution
        try:
            model, objective = family.problem(parameter)
            solution = self._series.solve(solve, model, objective, warm_start=start if guess is None else guess)
        except ModelError as error:
            # Just where a cycle turns from losing to gaining, its total swings for ever.
            may_swing = objective is not None and not (objective.is_weighted_sum or family.is_whole)
            if may_swing and may_sidestep and near is not None:
                return self._solve(parameter + SIDESTEP * (near.parameter - parameter), near, may_sidestep=False)
            raise placed(f"with {family.name} at {parameter:g}: ", error) from None
        probe = Probe(parameter, solution, self._series)
        return probe if family.is_whole or self._is_crowded else probe.sharpened()


def _affordable(model: Model) -> int:
    entries = len(model.at(0).transitions.rows.successors) + model.n_pairs
    return int(np.clip(min(SEARCHED_ENTRIES / entries, SEARCHED_STATES / model.n_states), FEWEST_LOCATED, MOST_LOCATED))


def _secant(one: tuple[float, float], other: tuple[float, float]) -> float:
    (x0, y0), (x1, y1) = one, other
    return x1 - y1 / (y1 - y0) * (x1 - x0) if y1 != y0 else math.nan
