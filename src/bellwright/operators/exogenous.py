"""The Bellman operator of stored rows that an exogenous matrix follows: `r + discount * P (Q v)`."""

from __future__ import annotations

from collections.abc import Callable

from bellwright.model import Dynamics
from bellwright.model.exogenous import Exogenous
from bellwright.operators.cpu import CpuBellman
from bellwright.operators.cpu.sweeps import NO_RANGES, Ranges, widened
from bellwright.operators.protocol import Backup, Bellman, Operator, PreconditionerFactory, Range
from bellwright.runtime.arrays import Index, Vector
from bellwright.runtime.jit import kernel


class ExogenousBellman(Bellman):
    """`P Q` is never formed, but for refinement, which asks `written_out` for it. The `resting` states stay put."""

    can_precondition = False

    def __init__(
        self,
        inner: CpuBellman,
        exogenous: Exogenous,
        resting: Index,
        written_out: Callable[[], Dynamics | None] = lambda: None,
    ) -> None:
        self._inner, self._exogenous, self._resting, self._written_out = inner, exogenous, resting, written_out
        self._resting_pairs = inner.dynamics.first_pair[resting]
        self.space, self.discount, self.rewards = inner.space, inner.discount, inner.rewards
        self.is_chain, self.entries = inner.is_chain, inner.entries + inner.space.size * len(exogenous.components)
        self.longest_row, self.row_error = inner.longest_row + exogenous.terms, inner.row_error + exogenous.row_error

    def backup(self, values: Vector) -> Backup:
        _, image, _, _, choice, _ = self._inner.backup(self._exogenous.expect(values))
        return backup_of(values, self._at_rest(values, image), choice)

    def advance(self, values: Vector, count: int) -> Vector:
        for _ in range(count):
            values = self._at_rest(values, self._inner.advance(self._exogenous.expect(values), 1))
        return values

    def expect(self, values: Vector) -> Vector:
        expected = self._inner.expect(self._exogenous.expect(values))
        expected[self._resting_pairs] = values[self._resting]
        return expected

    def advantages(self, values: Vector) -> Vector:
        dynamics = self._written_out()
        assert dynamics is not None
        return CpuBellman(dynamics, self.rewards, self.discount).advantages(values)

    def shifted(self, base: Vector) -> tuple[Operator, float] | None:  # type: ignore[override]
        dynamics = self._written_out()
        return None if dynamics is None else CpuBellman(dynamics, self.rewards, self.discount).shifted(base)

    def fix(self, choice: Index) -> Bellman:
        return self if self.is_chain else ExogenousBellman(self._inner.fix(choice), self._exogenous, self._resting)

    def with_rewards(self, rewards: Vector) -> ExogenousBellman:
        return ExogenousBellman(self._inner.with_rewards(rewards), self._exogenous, self._resting, self._written_out)

    def preconditioner(self, make: PreconditionerFactory, values: Vector) -> None:
        return None

    def _at_rest(self, values: Vector, image: Vector) -> Vector:
        image[self._resting] = self.rewards[self._resting_pairs] + self.discount * values[self._resting]
        return image


def backup_of(values: Vector, image: Vector, choice: Index) -> Backup:
    """With the ranges of an image that was put together from parts."""
    low, high, least, greatest = map(float, _ranges(values, image))
    return Backup(values, image, Range(low, high), Range(least, greatest), choice)


@kernel
def _ranges(values: Vector, image: Vector) -> Ranges:
    ranges = NO_RANGES
    for state in range(len(image)):
        ranges = widened(ranges, values[state], image[state])
    return ranges
