"""The Bellman operator that calls a model's functions, and stores only the rows of the present policy.

A pair's worth is `sum p (r + discount * Q v) / sum p` over its outcomes as the functions give them. The rounding that
is claimed also covers the distance to the merged rows that would be stored, so the bounds hold for both.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from bellwright.model import Rows
from bellwright.operators import Backup, Bellman, Operator, Range, Rounding
from bellwright.operators.cpu import CpuBellman
from bellwright.operators.cpu.space import HostSpace
from bellwright.operators.exogenous import ExogenousBellman, backup_of
from bellwright.runtime.arrays import LARGEST_INDEX, Index, Vector
from bellwright.runtime.limits import UNLIMITED, Limits
from bellwright.runtime.memory import available_bytes
from bellwright.runtime.rounding import SMALLEST_FLOAT, UNIT_ROUNDOFF, padded, roundings
from bellwright.sources.function.implicit.climb import Climb
from bellwright.sources.function.implicit.model import CalledFactors, Factors, Stored
from bellwright.sources.function.implicit.pairs import Selection

CALL_COST, INTERPRETED_CALL_COST = 10, 1000  # of an outcome, in stored entries read
STORING_SWEEPS = 4  # after so many full sweeps' worth of calls, rows that fit are stored, which costs two more
REFINED_BYTES = 2**30  # refinement needs stored rows, and is not worth more memory than this
SEARCHED_ACTIONS = 8  # in a state, on average: with fewer, a local search calls most of them anyway

Best = Callable[[Selection, dict[str, float], Vector, Limits], tuple[Vector, Index, Vector]]


class Earning(NamedTuple):
    """The reward to maximise: a weighted sum of the model's, and so much for each step."""

    weights: dict[str, float]
    per_step: float
    of_stored: Callable[[Stored], Vector]  # the same for each pair of stored rows


def bellman_of(factors: Factors, stored: Stored, rewards: Vector, discount: float, *, is_whole: bool) -> Bellman:
    """The operator of endogenous rows with the exogenous matrix after them. `is_whole` if they are all the rows."""
    bellman = CpuBellman(stored[0], rewards, discount)
    if not factors.exogenous:
        return bellman
    written_out = partial(factors.whole_if_within, REFINED_BYTES) if is_whole else lambda: None
    return ExogenousBellman(bellman, factors.exogenous, factors.resting, written_out)


@dataclass
class _Chain:
    """The latest policy whose rows were stored."""

    offsets: Index
    bellman: Bellman | None = None


class UnstoredOperator(Operator):
    """Each state remembers by how much its best pair led. Until the values have moved as far, it calls no other."""

    def __init__(
        self, factors: CalledFactors, earning: Earning, discount: float, limits: Limits, best: Best | None = None
    ) -> None:
        table = factors.table
        self._factors, self._earning, self._limits, self._best = factors, earning, limits, best or table.best
        self.space, self.discount = HostSpace(len(table.states)), float(discount)
        self.entries = (table.facts.outcomes + 1) * (CALL_COST if table.is_compiled else INTERPRETED_CALL_COST)
        self.can_precondition = not factors.exogenous
        self._first, self._counts = factors.first_pair[:-1], np.diff(factors.first_pair)
        self._offsets, self._lead = np.zeros(self.space.size, np.int32), np.zeros(self.space.size)
        self._latest: Vector | None = None  # the values that those are for
        self._chain, self._called, self._may_store = _Chain(self._offsets), 0, factors.may_store and best is None
        self._stored: Bellman | None = None

    @cached_property
    def _gains_and_losses(self) -> tuple[float, float]:
        """Bounds on the mean of the positive terms of any pair's reward, and of the negative ones."""
        weights, per_step, _ = self._earning
        gains, losses = max(per_step, 0.0), max(-per_step, 0.0)
        for name, weight in weights.items():
            gain, loss, _ = self._factors.table.extent(name)
            gains, losses = gains + max(weight * gain, -weight * loss), losses + max(weight * loss, -weight * gain)
        return padded(gains), padded(losses)

    @cached_property
    def rounding(self) -> Rounding:
        """The terms of a reward add up to its mean in size, but for twice those of the rarer sign.

        That mean is at most the image and the values together, which with the values' own terms makes three sizes.
        """
        table, exogenous = self._factors.table, self._factors.exogenous
        outcomes = table.facts.longest + table.row_facts.longest
        terms = (outcomes + 1) * (max(len(self._earning.weights), 1) + 1) + 2 * exogenous.terms + 16
        growth, share = max(self.discount, 1.0), roundings(terms) + exogenous.row_error
        least_sum = min(table.facts.least_sum, table.row_facts.least_sum)
        underflow = growth * 2 * terms * SMALLEST_FLOAT / least_sum
        return Rounding(3 * growth * share, underflow, absolute=2 * share * min(self._gains_and_losses))

    @property
    def reward_range(self) -> Range:
        gains, losses = self._gains_and_losses
        return Range(-losses, gains)

    @property
    def smallest_reward(self) -> float:
        weights, per_step, _ = self._earning
        sizes = [abs(weight) * self._factors.table.extent(name).smallest for name, weight in weights.items() if weight]
        return min([*sizes, abs(per_step) or np.inf])

    def backup(self, values: Vector) -> Backup:
        if self._stored is None and self._pays_to_store():
            self._chain.bellman, stored = None, self._factors.endogenous()
            self._stored = bellman_of(
                self._factors, stored, self._earning.of_stored(stored), self.discount, is_whole=True
            )
        if self._stored is not None:
            return self._stored.backup(values)
        # The first backup is never cut short, so that there are always bounds.
        ahead, limits = self._ahead(values), UNLIMITED if self._latest is None else self._limits
        lead, offsets, image = self._lead_at(values), self._offsets.copy(), np.empty(self.space.size)
        is_unsure = ~(lead > 0)
        unsure = np.flatnonzero(is_unsure)
        self._fill_incumbents(image, values, ahead, self._needing_incumbents(is_unsure), limits)
        image[unsure], offsets[unsure], second = self._search(unsure, image, ahead, limits)
        image[self._factors.resting] = self.discount * values[self._factors.resting]
        backup = backup_of(values, image, self._first + offsets)
        with np.errstate(invalid="ignore"):
            lead[unsure] = (image[unsure] - second) * (1 - 4 * self.rounding.relative) - 4 * self.rounding.of(backup)
        self._lead, self._offsets, self._latest = lead, offsets, values.copy()
        return backup

    def linearize(self, values: Vector, choice: Index) -> Bellman:
        if self._stored is not None:
            return self._stored.linearize(values, choice)
        chain, offsets = self._chain, choice - self._first
        if chain.bellman is None or not np.array_equal(offsets, chain.offsets):
            chain.bellman = None  # so that the next can take its memory
            stored = self._factors.rows(choice, np.arange(self.space.size + 1))
            bellman = bellman_of(self._factors, stored, self._earning.of_stored(stored), self.discount, is_whole=False)
            chain.offsets, chain.bellman = offsets, bellman
        return chain.bellman

    def shifted(self, base: Vector) -> tuple[Operator, float] | None:
        if (dynamics := self._factors.whole_if_within(REFINED_BYTES)) is None:
            return None
        return CpuBellman(dynamics, self._earning.of_stored(self._factors.whole()), self.discount).shifted(base)

    def local_search(self) -> Operator | None:
        table = self._factors.table
        if not table.is_compiled or self._factors.first_pair[-1] < SEARCHED_ACTIONS * self.space.size:
            return None
        search = _LocalSearch(self._factors, self._earning, self.discount, UNLIMITED, self._best)
        search._chain, search._offsets = self._chain, self._offsets
        search.entries = 3 * self.entries * self.space.size // int(self._factors.first_pair[-1])
        return search

    def _ahead(self, values: Vector) -> Vector:
        """What arriving in each state is worth, or in each state after a decision."""
        table, (weights, per_step, _) = self._factors.table, self._earning
        ahead = self.discount * self._factors.exogenous.expect(values)
        if table.decided is not None:
            ahead = expectation(table.decided, ahead) + table.row_reward(weights)
        return ahead + per_step if per_step else ahead

    def _lead_at(self, values: Vector) -> Vector:
        """By how much each state's incumbent is sure to lead at these values."""
        if self._latest is None:
            return self._lead.copy()
        moved = self.space.range(values - self._latest)
        drift = padded(self.discount * (moved.span + 4 * UNIT_ROUNDOFF * moved.magnitude))
        with np.errstate(invalid="ignore"):
            return (self._lead - drift) * (1 - 4 * UNIT_ROUNDOFF)

    def _needing_incumbents(self, is_unsure: Index) -> Index:
        return np.flatnonzero(~is_unsure)

    def _fill_incumbents(self, image: Vector, values: Vector, ahead: Vector, states: Index, limits: Limits) -> None:
        """What the incumbents of these states are worth: by their stored rows, where those are at hand."""
        chain = self._chain
        if chain.bellman is not None and len(states) * CALL_COST > self.space.size:
            image[:] = chain.bellman.advance(values, 1)
            states = states[chain.offsets[states] != self._offsets[states]]
        image[states] = self._call(Selection.one_each(states, self._offsets[states]), ahead, limits)[0]

    def _search(self, states: Index, image: Vector, ahead: Vector, limits: Limits) -> tuple[Vector, Index, Vector]:
        """The worth of each state's best pair, its offset, and the worth of the second best."""
        return self._call(self._factors.table.pairs.all_of(states), ahead, limits)

    def _call(self, selection: Selection, ahead: Vector, limits: Limits) -> tuple[Vector, Index, Vector]:
        self._called += int(selection.counts.sum())
        return self._best(selection, self._earning.weights, ahead, limits)

    def _pays_to_store(self) -> bool:
        pairs = int(self._factors.first_pair[-1])
        if not self._may_store or self._called < STORING_SWEEPS * pairs or pairs > LARGEST_INDEX:
            return False
        self._may_store = False
        return self._factors.table.stored_bytes(pairs) < available_bytes() / 4


class _LocalSearch(UnstoredOperator):
    """Climbs from each incumbent through the actions beside it. That finds the best if their worth has one peak."""

    def _needing_incumbents(self, is_unsure: Index) -> Index:
        return np.arange(self.space.size)

    def _search(self, states: Index, image: Vector, ahead: Vector, limits: Limits) -> tuple[Vector, Index, Vector]:
        before, call = self._offsets[states], partial(self._call, ahead=ahead, limits=limits)
        climb = Climb.of(states, self._counts[states], before, image[states])
        for stride in self._factors.table.strides():
            climb.gallop(stride, call)
        # Values on a grid are seldom quite concave, so a small dip must not end the search, once most have settled.
        if 2 * np.count_nonzero(climb.offsets != before) <= self.space.size:
            climb.look_around(call)
        return climb.best, climb.offsets, climb.second


def expectation(rows: Rows, values: Vector) -> Vector:
    """The mean of the values under each row."""
    return CpuBellman(rows.as_chain(), np.zeros(rows.n_rows), 1.0).expect(values)
