"""A vector that a chain with rates carries through time: by uniformised steps until it settles, or by squaring."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bellwright.certify import Interval
from bellwright.certify.poisson import LOST, Decay, Enclosure, Norm, Passed, Poisson
from bellwright.certify.tolerance import RELATIVE_WIDTH, USELESS_WIDTH
from bellwright.certify.transient import once_settled
from bellwright.graph.predecessors import transpose
from bellwright.model import Rows
from bellwright.operators.cpu.uniformized import Stepper
from bellwright.runtime.arrays import Vector
from bellwright.runtime.limits import most_sweeps
from bellwright.runtime.rounding import SMALLEST_NORMAL, padded, roundings
from bellwright.solvers.driver import Run
from bellwright.solvers.timed.squaring import Exponential, Squaring

HEADROOM = 1 / 32  # of the uniformisation rate over the largest: more takes more steps, less costs the diagonal digits
FIRST_STRIDE, STRIDE_GROWTH = 128, 6  # steps between two looks at whether it has settled: so many, or 1/6 of all so far
STRIDE_ENTRIES = 5_000_000  # or as many as read this much, which takes four times as long as a look at a small chain
TRUNCATION = 1e-8  # of what is negligible, for each part that is left out
TAIL_SHARE = 1e-10  # of the smallest value: a tail of the Poisson weights below this may be left out too
ALWAYS_SQUARED, MOST_SQUARED = 40, 3000  # states: the first need no compiled code, and more take too much memory
STEP_COST = 50  # in entries, beside those of the matrix
KEPT_CELLS = 20_000_000  # of the matrices that are kept for a length of time that recurs


class Goal(NamedTuple):
    """Which of the two are needed, and the relative error that is allowed them, given their values."""

    instant: bool
    integral: bool
    allowed: Callable[[Vector], float]

    def shortfall(self, found: Passed) -> float:
        """The largest error that is needed and above its goal, or else 0."""
        needed = [one for one, is_needed in zip(found, self[:2], strict=True) if is_needed]
        return max(0.0 if one.relative <= self.allowed(one.values) else one.relative for one in needed)


class Flow:
    """`x' = Q x` for values by state, or `x' = x Q` for a distribution, which moves `forward`.

    `moves` has the rates between distinct states, and `killing` each state's rate of leaving them all, for nothing.
    Each may be off by the share `rounding`. Errors up to `negligible`, in a vector of norm 1, do not count.
    """

    def __init__(self, moves: Rows, killing: Vector, rounding: float, *, forward: bool, negligible: float) -> None:
        self.moves, self.killing, self.forward, self.negligible = moves, killing, forward, negligible
        self.norm: Norm = (lambda x: float(x.sum())) if forward else (lambda x: float(x.max()))
        self.limit: Callable[[], Interval] | None = None  # a distribution that stays as it is, and that it tends to
        self.techniques: dict[str, None] = {}
        self._leaving = moves.sums(moves.probabilities) + killing
        fastest = float(self._leaving.max())
        self._rate = (1 + HEADROOM) * max(fastest, LOST) if fastest else 0.0  # or its reciprocal could overflow
        self._longest = int(np.diff(moves.offsets).max())
        # Of an entry of `P`: the rate, its scaling, and the length of the time. The diagonal magnifies a sum of those.
        self._entry_error = rounding + roundings(4)
        self._diagonal_error = (self._entry_error + roundings(self._longest + 2)) / HEADROOM
        self._squaring = Squaring(moves, killing, rounding, forward=forward, truncation=TRUNCATION * negligible)
        self._kept: dict[float, Exponential] = {}

    def after(self, start: Enclosure, time: float, goal: Goal, run: Run, repeats: int = 1) -> Passed | None:
        """It is None if the run is over or rounding would swamp it. This `time` may be asked for `repeats` times."""
        size, largest = self.moves.n_rows, self.norm(start.values)
        if not (time and largest and self._rate):
            return Passed(start, start.scaled(time))
        scale = math.ldexp(1.0, math.frexp(padded(largest))[1])
        x, mean, found = start.values / scale, self._rate * time, None
        budget = self._squaring.cost(time) / repeats if size <= MOST_SQUARED else math.inf
        if size > ALWAYS_SQUARED and time not in self._kept and (found := self._by_steps(x, mean, goal, run, budget)):
            # Time is what is exact, and the rate is whatever makes it `mean` steps.
            found = found._replace(integral=found.integral.scaled(1 / self._rate))
        is_rough = found is None or goal.shortfall(found) > RELATIVE_WIDTH
        if is_rough and size <= MOST_SQUARED and not run.is_over():
            found = self._by_squaring(x, time, goal, run, recurs=repeats > 1) or found
        if found is None or goal.shortfall(found) > USELESS_WIDTH:
            return None
        instant, integral = found.instant.scaled(scale), found.integral.scaled(scale)
        # A rate that underflowed when it was mixed is off by an amount, for the whole time.
        relative, absolute = start.relative, start.absolute + (size * LOST + time * SMALLEST_NORMAL) * scale
        return Passed(instant.widened(relative, absolute), integral.widened(relative, padded(time * absolute)))

    @cached_property
    def _rows(self) -> Rows:
        """Those of the matrix that multiplies a column, without its diagonal."""
        offsets, successors, rates = self.moves
        if self.forward:
            return Rows.of(*transpose(offsets, successors, self.moves.n_rows, rates / self._rate))
        return Rows.of(offsets, successors, rates / self._rate)

    @cached_property
    def _stepper(self) -> Stepper:
        return Stepper(self._rows, 1 - self._leaving / self._rate)

    @cached_property
    def _step_error(self) -> float:
        return padded(self._diagonal_error + roundings(int(np.diff(self._rows.offsets).max()) + 3))

    def _by_steps(self, x: Vector, mean: float, goal: Goal, run: Run, budget: float) -> Passed | None:
        """Its integral is in steps. It gives up rather than cost more than the `budget`, in entries."""
        stepper, poisson, step = self._stepper, Poisson(mean), 0
        x, needed = stepper.put(x), np.array(goal[:2], np.float64)
        before, sums, tails = np.zeros(len(x)), np.zeros((2, len(x))), np.zeros(2)
        most = budget / (stepper.entries + STEP_COST)
        self.techniques["uniformisation"] = None
        while step < poisson.stop:
            stride = max(FIRST_STRIDE, step // STRIDE_GROWTH, STRIDE_ENTRIES // (stepper.entries + STEP_COST))
            if step >= poisson.first:
                stride = max(math.ceil(mean) - step, 8 + int(math.sqrt(mean)))
            stop = min(
                step + min(stride, most_sweeps(stepper.entries)),
                poisson.first if step < poisson.first else poisson.stop,
            )
            # Steps are a bet on settling, and half the cost of squaring is the stake.
            if (mean > most and stop > most / 2) or step * self._step_error > USELESS_WIDTH or run.is_over():
                return None
            x, before = stepper.advance(x, before, poisson.weights(step, stop) * needed, sums)
            step, run.rounds = stop, run.rounds + 1
            run.seconds_left()
            if step <= poisson.first:
                head = Enclosure(stepper.get(sums[1]), *self._errors(poisson, step))
                probe = _Probe(stepper.get(before), stepper.get(x), head, step)
                settled, is_final = self._settled(probe, mean, goal)
                if is_final:
                    self.techniques["settled early"] = None
                    return settled
            elif step > mean:
                tails = poisson.tails(step) * padded(self.norm(x))
                least = np.array([stepper.get(total).min() for total in sums])
                floors = TRUNCATION * self.negligible * np.array([1, min(mean, 1)])
                if (tails * needed <= np.maximum(TAIL_SHARE * least, floors)).all():
                    break
        relative, absolute = self._errors(poisson, step)
        instant, integral = (
            self._with_tail(Enclosure(stepper.get(total), relative + poisson.rounding, absolute), tail)
            for total, tail in zip(sums, tails, strict=True)
        )
        return Passed(instant, integral)

    def _errors(self, poisson: Poisson, steps: int) -> tuple[float, float]:
        """Those of a vector after so many steps, or of a sum of the vectors up to there."""
        relative = padded(math.expm1(steps * (self._step_error + roundings(2))))
        return relative, LOST * self.moves.n_rows * (steps + 2) * (poisson.mean + 2)

    def _with_tail(self, total: Enclosure, tail: float) -> Enclosure:
        """A tail that is small beside every entry is a relative error, which later stages cannot magnify."""
        if 0 < tail <= TAIL_SHARE * (least := float(total.values.min())):
            return total.widened(padded(tail / least), 0.0)
        return total.widened(0.0, tail)

    def _settled(self, probe: _Probe, mean: float, goal: Goal) -> tuple[Passed | None, bool]:
        """Bounds with what later steps add, and whether they are close enough, or as close as they will ever be."""
        before, x, head, _ = probe
        size = len(x)
        floor = TRUNCATION * self.negligible / (size * mean) / (size * mean)
        earlier = Decay.of_step(before, x, self._step_error, floor, self.norm)
        decays = [earlier.advanced()]
        if not self.forward:  # a value is a mean of those before it, less what is killed
            hazards = self.killing / self._rate
            flat = Interval(np.full(size, x.min()), np.full(size, x.max()))
            decays.append(Decay(flat, hazards.min() * (1 - self._entry_error), hazards.max() * (1 + self._entry_error)))
        is_at_floor = earlier.most - earlier.least <= 4 * self._step_error
        found = self._bounded(decays, probe, mean)
        if is_at_floor and self.limit is not None and (found is None or goal.shortfall(found)):
            now, limit = Enclosure(x, head.relative, head.absolute).bounds, self.limit()
            mass = Interval.exact(np.array([x.sum() / limit.middle.sum()]))
            if (near := once_settled(now, limit.times(mass), limit.times(mass), self.negligible)) is not None:
                found = self._bounded([*decays, Decay(near, 0.0, 0.0)], probe, mean)
        return found, is_at_floor or (found is not None and not goal.shortfall(found))

    def _bounded(self, decays: list[Decay], probe: _Probe, mean: float) -> Passed | None:
        remainders = [found for decay in decays if (found := decay.remainder(mean, probe.step))]
        if not remainders:
            return None
        instant, total = remainders[0]
        for other in remainders[1:]:
            instant, total = instant.intersection(other[0]), total.intersection(other[1])
        head = probe.head
        total = Interval(head.values + total.lower, head.values + total.upper).rounded(1)
        both = (Enclosure.of(one, self.negligible * size, self.norm) for one, size in ((instant, 1), (total, mean)))
        return Passed(*(one.widened(head.relative, head.absolute) for one in both))

    def _by_squaring(self, x: Vector, time: float, goal: Goal, run: Run, *, recurs: bool) -> Passed | None:
        size, exponential = self._squaring.size, self._kept.get(time)
        if exponential is None:
            is_kept = recurs and 2 * size**2 * (len(self._kept) + 1) <= KEPT_CELLS
            seeds = np.eye(size) if is_kept else np.append(x, 0.0)[:, None]
            exponential = self._squaring.exponential(time, seeds if goal.integral else seeds[:, :0], run)
            if exponential is None:
                return None
            if is_kept:
                self._kept[time] = exponential
        self.techniques["scaling and squaring"] = None
        return exponential.applied_to(x)


class _Probe(NamedTuple):
    """The vectors before and after the last of so many steps, and the sum of all before the latter."""

    before: Vector
    x: Vector
    head: Enclosure
    step: int
