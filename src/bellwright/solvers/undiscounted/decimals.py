"""A policy's values by elimination in as many digits as its chain needs, where floating point has too few.

docs/undiscounted-proofs.md has the argument for the bounds.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from decimal import MAX_EMAX, MIN_EMIN, Context, Decimal, localcontext
from typing import NamedTuple

import numpy as np

from bellwright.certify.tolerance import LARGEST_VALUE
from bellwright.linear.elimination import plan_elimination
from bellwright.model import Policy, Rows
from bellwright.runtime.arrays import Mask, Vector
from bellwright.solvers.undiscounted.rational import TooLargeError

BUDGET = 5_000_000  # multiplications of short decimals: a few seconds
ENTRY_COST = 10  # what reading one transition costs, in those
SHORT_DIGITS = 200  # a longer decimal counts for the square of its length in these
SPARE_DIGITS = 60  # beyond those of the longest wait
ERROR = Decimal("1e-45")  # of the largest reward: what those digits leave of all the roundings that the budget allows
ZERO, ONE = Decimal(0), Decimal(1)

Numbers = list[Decimal]
Row = dict[int, Decimal]


class Process(NamedTuple):
    """A policy with the reward of each pair, from which a random policy's mixture can be made again in more digits."""

    policy: Policy
    rewards: Vector

    @property
    def reward_sizes(self) -> Vector:
        """Of the pairs that the policy takes."""
        return np.abs(self.rewards[self.policy.support()[0]])


class Eliminated:
    """A chain with all states eliminated but one of each closed class, its anchor. Only rewards are ever negative."""

    def __init__(self, rows: list[Row], order: Iterable[int], budget: float) -> None:
        self.rows, self.anchors = rows, []
        self.turns: list[tuple[int, Decimal, Row]] = []  # a state, its chance of moving, and the shares passed back
        sources: list[set[int]] = [set() for _ in rows]
        for state, row in enumerate(rows):
            row.pop(state, None)
            for end in row:
                sources[end].add(state)
        for state in order:
            row = rows[state]
            if not row:
                self.anchors.append(state)
                continue
            if (budget := budget - (len(row) + 1) * (len(sources[state]) + 1)) < 0:
                raise TooLargeError
            moving = sum(row.values(), ZERO)
            shares = {source: rows[source].pop(state) / moving for source in sources[state]}
            for end, weight in row.items():
                sources[end].remove(state)
                for source, share in shares.items():
                    if source != end:
                        rows[source][end] = rows[source].get(end, ZERO) + share * weight
                        sources[end].add(source)
            self.turns.append((state, moving, shares))
        self.steps = self._gathered([ONE] * len(rows))

    def total(self, rewards: Numbers) -> Numbers:
        """The expected sum of the rewards before an anchor."""
        gathered = self._gathered(rewards)
        for anchor in self.anchors:
            gathered[anchor] = ZERO
        return self._substituted(gathered)

    def gain(self, rewards: Numbers) -> Numbers:
        """At an anchor, this is what a round trip earns over the steps that it takes."""
        gathered, gains = self._gathered(rewards), [ZERO] * len(rewards)
        for anchor in self.anchors:
            gains[anchor] = gathered[anchor] / self.steps[anchor]
        return self._substituted(gains)

    def bias(self, rewards: Numbers) -> Numbers:
        relative = self.total([reward - gain for reward, gain in zip(rewards, self.gain(rewards), strict=True)])
        return [value - mean for value, mean in zip(relative, self.gain(relative), strict=True)]

    def _gathered(self, rewards: Numbers) -> Numbers:
        """What each state earns until it, an anchor or a state that is eliminated later comes next."""
        gathered = list(rewards)
        for state, _, shares in self.turns:
            for source, share in shares.items():
                gathered[source] += share * gathered[state]
        return gathered

    def _substituted(self, values: Numbers) -> Numbers:
        for state, moving, _ in reversed(self.turns):
            values[state] = sum((p * values[end] for end, p in self.rows[state].items()), values[state]) / moving
        return values


Quantity = Callable[[Eliminated, Numbers], Numbers]


def in_decimals(
    quantity: Quantity, process: Process, rows: Rows, stops: Mask | None = None
) -> tuple[Vector, Vector] | None:
    """Bounds on a total, a gain or a bias, unless that would take too long. `rows` are the policy's rounded ones."""
    dynamics, (pairs, _) = process.policy.model.dynamics, process.policy.support()
    budget = BUDGET - ENTRY_COST * int(np.diff(dynamics.rows.offsets)[dynamics.pair_row[pairs]].sum())
    if budget < 0 or (plan := plan_elimination(rows, stops)) is None or plan.entries**2 > budget * rows.n_rows:
        return None
    digits = SPARE_DIGITS + 20
    while True:
        with localcontext(Context(digits, Emin=MIN_EMIN, Emax=MAX_EMAX)):
            mixed, rewards = _mixture(process, plan.absorbing)
            try:
                chain = Eliminated(mixed, plan.order.tolist(), budget / (1 + (digits / SHORT_DIGITS) ** 2))
            except TooLargeError:
                return None
            needed = SPARE_DIGITS + max(chain.total([ONE] * len(rewards))).max(ONE).adjusted() + 1
            if needed <= digits:
                values, error = quantity(chain, rewards), ERROR * Decimal(process.reward_sizes.max())
                lower, upper = (np.array([float(value + sign * error) for value in values]) for sign in (-1, 1))
                return np.nextafter(lower.clip(max=LARGEST_VALUE), -np.inf), np.nextafter(
                    upper.clip(-LARGEST_VALUE), np.inf
                )
        digits = needed + 1


def _mixture(process: Process, stops: Mask) -> tuple[list[Row], Numbers]:
    """Each state's row and reward, with the policy's weights and each row scaled to sum to 1."""
    dynamics, (pairs, weights) = process.policy.model.dynamics, process.policy.support()
    states = dynamics.pair_state[pairs]
    offsets, successors, probabilities = (part.tolist() for part in dynamics.rows.take(dynamics.pair_row[pairs]))
    rows: list[Row] = [{} for _ in stops]
    rewards, totals = [ZERO] * len(stops), [ZERO] * len(stops)
    for state, weight in zip(states.tolist(), weights.tolist(), strict=True):
        totals[state] += Decimal(weight)
    for i in np.flatnonzero(~stops[states]).tolist():
        state, entries = int(states[i]), slice(offsets[i], offsets[i + 1])
        share, chances = Decimal(weights[i]) / totals[state], list(map(Decimal, probabilities[entries]))
        rewards[state] += share * Decimal(process.rewards[pairs[i]])
        share /= sum(chances)
        for end, chance in zip(successors[entries], chances, strict=True):
            rows[state][end] = rows[state].get(end, ZERO) + share * chance
    return rows, rewards
