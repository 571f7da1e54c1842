"""Elimination without subtraction in Python's own numbers: exact in `Fraction`, and to any digits in `Decimal`."""

from __future__ import annotations

import math
from collections.abc import Iterable
from decimal import Decimal, getcontext
from fractions import Fraction
from typing import Generic, TypeVar

from bellwright.runtime.limits import Limits

N = TypeVar("N", Fraction, Decimal)

SHORT_BITS, SHORT_DIGITS = 1000, 200  # a longer fraction, or decimal, costs the square of its length in these
WORK_PER_LOOK = 1000  # at the limits: some milliseconds


class TooLargeError(Exception):
    """The arithmetic would take too long, or the time is up."""


class Budget:
    """The work that is left, in multiplications and additions of short numbers."""

    def __init__(self, work: float, limits: Limits) -> None:
        self.left, self._limits, self._unwatched = work, limits, 0.0

    def spend(self, operations: int, like: Fraction | Decimal) -> None:
        """Pay for so many operations on numbers as long as this one."""
        if isinstance(like, Decimal):
            work = operations * (1 + (getcontext().prec / SHORT_DIGITS) ** 2)
        else:
            work = operations * cost_of_bits(like.denominator.bit_length())
        self.left -= work
        self._unwatched += work
        if self.left < 0:
            raise TooLargeError
        if self._unwatched >= WORK_PER_LOOK:
            self._unwatched = 0.0
            if not self._limits.seconds_left():
                raise TooLargeError

    def lift(self) -> None:
        """What remains costs about as much as what is done, so only the limits are to stop it."""
        self.left = math.inf


def cost_of_bits(bits: int) -> int:
    """What one operation costs on fractions of this length."""
    return 1 + (bits // SHORT_BITS) ** 2


class Elimination(Generic[N]):
    """A chain with all states eliminated but its reference states: the last of each closed class in the order."""

    def __init__(self, rows: Iterable[dict[int, N]], order: Iterable[int], one: N, budget: Budget) -> None:
        self._rows: list[dict[int, N]] = [dict(row) for row in rows]
        self._one: N = one
        self._zero: N = one - one
        self._budget = budget
        self._pivots: list[tuple[int, N, dict[int, N]]] = []  # a state, its chance of moving, and its sources' shares
        self.references: list[int] = []
        sources: list[set[int]] = [set() for _ in self._rows]
        for state, row in enumerate(self._rows):
            row.pop(state, None)
            for end in row:
                sources[end].add(state)
        for state in order:
            if self._rows[state]:
                self._eliminate(state, sources)
            else:
                self.references.append(state)

    def total(self, rewards: list[N]) -> list[N]:
        """The expected sum of the rewards before a reference state."""
        gathered = self._forward(rewards)
        for state in self.references:
            gathered[state] = self._zero
        return self._backward(gathered)

    def gain(self, rewards: list[N]) -> list[N]:
        """The long-run mean reward. At a reference state, it is what a round trip earns over its steps."""
        gathered, steps = self._forward(rewards), self._forward([self._one] * len(rewards))
        gains = [self._zero] * len(rewards)
        for state in self.references:
            gains[state] = gathered[state] / steps[state]
        return self._backward(gains)

    def _eliminate(self, state: int, sources: list[set[int]]) -> None:
        rows, row, zero = self._rows, self._rows[state], self._zero
        moving = sum(row.values(), zero)
        self._budget.spend(len(row), moving)
        shares = {}
        for end in row:
            sources[end].remove(state)
        for source in sources[state]:
            its_row = rows[source]
            share = shares[source] = its_row.pop(state) / moving
            self._budget.spend(len(row) + 1, share)
            for end, weight in row.items():
                if end != source:
                    its_row[end] = its_row.get(end, zero) + share * weight
                    sources[end].add(source)
        self._pivots.append((state, moving, shares))

    def _forward(self, rewards: list[N]) -> list[N]:
        """What each state earns until it, a reference state or one that is eliminated later comes next."""
        gathered = list(rewards)
        for state, _, shares in self._pivots:
            self._budget.spend(len(shares), gathered[state])
            for source, share in shares.items():
                gathered[source] += share * gathered[state]
        return gathered

    def _backward(self, values: list[N]) -> list[N]:
        for state, moving, _ in reversed(self._pivots):
            row = self._rows[state]
            values[state] = sum((weight * values[end] for end, weight in row.items()), values[state]) / moving
            self._budget.spend(len(row), values[state])
        return values
