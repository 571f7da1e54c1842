"""Models whose transitions take time: an exponential one, by their rates, or a given duration."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from bellwright.model.dynamics import Dynamics, Rows, Time
from bellwright.model.errors import ModelError
from bellwright.model.labels import Labels
from bellwright.model.layout import Layout, named
from bellwright.model.mixing import mixed, mixed_rewards
from bellwright.model.model import NO_ACTION, Model, needs_steps
from bellwright.model.outline import PairsOnly
from bellwright.model.policy import Policy, PolicyLike
from bellwright.model.rewards import Reward, RewardLike
from bellwright.model.stack import Stack
from bellwright.runtime.arrays import Index, Vector, frozen, offsets_of, owners
from bellwright.runtime.rounding import SMALLEST_FLOAT, UNIT_ROUNDOFF

if TYPE_CHECKING:
    from scipy.sparse import csr_array


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class TimedModel(Model):
    """A model in continuous time, or a semi-Markov one. `time` is "rates" or "durations".

    - `jumps` has where each pair's next transition leads, with a row for each pair.
    - `rates` or `durations` has a number for each of its entries, as it was given. A pair that never moves has one
      entry, which leads to its own state at rate 0.
    - A reward's `per_time` accrues while a pair is in force. Its `per_pair` and `per_entry` are paid once for each
      transition: with rates when it happens, and with durations when it starts.
    """

    jumps: Dynamics
    rates: Vector | None = None
    durations: Vector | None = None

    @classmethod
    def of(cls, jumps: Model, *, rates: Vector | None = None, durations: Vector | None = None) -> TimedModel:
        """From the model that takes a step at each transition. Its own `dynamics` refuse whatever asks for steps."""
        given = "states", "actions", "pair_action", "rewards", "terminal", "start", "sets", "discount", "notes", "axes"
        return cls(
            **{name: getattr(jumps, name) for name in given},
            dynamics=PairsOnly(jumps.dynamics.first_pair, needs_steps("durations" if rates is None else "rates")),
            jumps=jumps.dynamics,
            rates=None if rates is None else frozen(rates),
            durations=None if durations is None else frozen(durations),
        )

    @property
    def time(self) -> Time:
        return "durations" if self.rates is None else "rates"

    @property
    def transitions(self) -> Dynamics:
        return self.jumps

    @property
    def timings(self) -> list[Vector]:
        return [given for given in (self.rates, self.durations) if given is not None]

    def jump_chain(self) -> Model:
        """The model in steps that takes one at each transition. It has no rewards."""
        shown = self.states, self.actions, self.jumps, self.pair_action
        return Model(*shown, rewards={}, terminal=self.terminal, start=self.start, sets=self.sets, axes=self.axes)

    @cached_property
    def exit_rates(self) -> Vector:
        """The sum of each pair's rates."""
        return frozen(self.rate_rows().sums(self.rate_rows().probabilities))

    @cached_property
    def holding_times(self) -> Vector:
        """The mean time to each pair's next transition, which is infinite if it has no rates."""
        rows = self.jumps.rows
        if self.durations is not None:
            return frozen(rows.sums(rows.probabilities * self.durations))
        with np.errstate(divide="ignore"):
            return frozen(1 / self.exit_rates)

    def rate_rows(self) -> Rows:
        """The rows of `jumps` with rates in place of probabilities."""
        if self.rates is None:
            raise ModelError("this needs rates, and the model has durations.")
        return self.jumps.rows._replace(probabilities=self.rates)

    def generator(self) -> csr_array:
        """The rates as a SciPy array with a row for each pair. At its own state is minus the sum of the others."""
        rows, own = self.rate_rows(), self.jumps.pair_state
        moving = np.where(rows.successors == own[owners(rows.offsets)], 0.0, rows.probabilities)
        diagonal = Rows.of(np.arange(len(own) + 1), own, rows.sums(moving))
        return rows._replace(probabilities=moving).matrix(self.n_states) - diagonal.matrix(self.n_states)

    def reward(self, which: RewardLike = None) -> Reward:
        if which != 1:
            return super().reward(which)
        return Reward(frozen(np.zeros(self.n_pairs)), per_time=super().reward(1).per_pair)

    def reward_name(self, which: RewardLike = None) -> str:
        return "time" if which == 1 else super().reward_name(which)

    def with_rewards(self, R: Any = None, *, costs: Any = None, axes: str | None = None) -> TimedModel:
        """With rates, numbers by state or pair accrue per unit of time. All others are paid once per transition."""
        layout = Layout.of(self, axes)
        rewards = dict(replace(self.jump_chain(), rewards=self.rewards).with_rewards(R, costs=costs, axes=axes).rewards)
        numbers = [*named(R, "").values(), *named(costs, "").values()]
        for (name, reward), one in zip(list(rewards.items()), numbers, strict=True):
            if self.rates is not None and not isinstance(layout.rewards(one, name, self.n_pairs), Stack):
                rewards[name] = Reward(frozen(np.zeros(self.n_pairs)), None, reward.is_cost, reward.per_pair)
        return replace(self, rewards=rewards)

    def under(self, policy: PolicyLike) -> TimedModel:
        """The reward process that a policy leaves.

        With rates, a stochastic policy shares a state's time among its actions, so their rates and rewards are
        averaged. With durations it draws one action for each transition.
        """
        policy = Policy.of(self, policy)
        if not self.has_choices:
            return self
        (pairs, weights), rows = policy.support(), self.jumps.rows
        per_state, entries = offsets_of(np.bincount(self.jumps.pair_state[pairs])), rows.entries(pairs)
        jumps = self.jumps.select(pairs) if policy.weights is None else mixed(self.jumps, pairs, weights, per_state)
        rates, durations = (None if given is None else given[entries] for given in (self.rates, self.durations))
        if rates is not None and policy.weights is not None:
            shares = np.repeat(weights, np.diff(rows.offsets)[pairs])
            scaled = np.where(rates > 0, np.maximum(rates * shares, SMALLEST_FLOAT), 0.0)
            taken, rates, kept = jump_rows(jumps.rows._replace(probabilities=scaled), jumps.pair_state)
            miss = float(np.abs(taken.sums(taken.probabilities) - 1).max()) + UNIT_ROUNDOFF
            jumps, entries = replace(jumps, rows=taken, row_miss=miss), entries[kept]
        rewards = {}
        for name, reward in self.rewards.items():
            once = Reward.of_entries(jumps.rows, reward.of_outcomes(rows)[entries], reward.is_cost)
            rewards[name] = replace(once, per_time=self._accruing_under(name, pairs, weights, per_state))
        no_actions = frozen(np.full(self.n_states, NO_ACTION, np.int32))
        chain = replace(self.jump_chain(), actions=Labels(0, "action"), dynamics=jumps, pair_action=no_actions)
        chain = replace(chain, rewards=rewards, discount=self.discount, notes=self.notes)
        return TimedModel.of(chain, rates=rates, durations=durations)

    def _accruing_under(self, name: str, pairs: Index, weights: Vector, per_state: Index) -> Vector | None:
        per_time = self.rewards[name].per_time
        if per_time is None:
            return None
        if self.rates is not None:
            return mixed_rewards(per_time, pairs, weights, per_state)
        first = per_time[pairs[per_state[:-1]]]
        if (per_time[pairs] != np.repeat(first, np.diff(per_state))).any():
            raise ModelError(
                f"this policy draws among actions whose {name} per unit of time differs, which no reward process with "
                "durations can hold. Pass the policy to evaluate instead."
            )
        return frozen(first)


def jump_rows(rates: Rows, own: Index) -> tuple[Rows, Vector, Index]:
    """Rows of probabilities from rows of rates, the rate of each entry, and which of the given entries it is.

    Rates of 0 are dropped. A row that has no others leads to its `own` state, with an entry whose origin is arbitrary.
    """
    offsets, successors, numbers = rates
    kept = np.flatnonzero(numbers > 0)
    lengths = np.diff(kept.searchsorted(offsets))
    successors, numbers, idle = successors[kept], numbers[kept], np.flatnonzero(lengths == 0)
    if len(idle):
        places = offsets_of(lengths)[idle]
        successors, numbers = np.insert(successors, places, own[idle]), np.insert(numbers, places, 0.0)
        kept, lengths = np.insert(kept, places, 0), np.maximum(lengths, 1)
    rows = Rows.of(offsets_of(lengths), successors, numbers)
    totals = np.repeat(rows.sums(numbers), lengths)
    probabilities = np.divide(numbers, totals, out=np.ones(len(numbers)), where=totals > 0)
    # A quotient that underflows must stay positive, or the graph would lose an edge.
    return rows._replace(probabilities=frozen(np.maximum(probabilities, SMALLEST_FLOAT))), numbers, kept
