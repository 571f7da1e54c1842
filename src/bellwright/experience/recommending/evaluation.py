"""Off-policy evaluation: a policy's gain in the model that some of a log's steps suggest, and how wrong that may be."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bellwright.experience.chain import Chain
from bellwright.experience.logs.transitions import reward_moments
from bellwright.experience.recommending.problem import Problem
from bellwright.runtime.arrays import Mask, Vector, positions_within
from bellwright.runtime.rounding import UNIT_ROUNDOFF

PRACTICE_ERRORS = 2  # how many standard errors show that the logged episodes beat their own action frequencies


class Evaluation(NamedTuple):
    """What a policy earns and where it goes."""

    values: Vector
    occupancy: Vector  # the discounted number of times that it takes each pair
    error: float  # a bound on the numerical error of the value at the start


@dataclass(frozen=True, eq=False)
class EmpiricalModel:
    """The frequencies and mean rewards of some rows. A policy here is a probability for each pair."""

    problem: Problem
    visits: Vector  # of each pair, in these rows
    probabilities: Vector  # of each transition
    means: Vector  # the reward of each transition
    noise: Vector  # and its variance
    reward_range: tuple[float, float]  # in the whole log

    @classmethod
    def of(cls, problem: Problem, rows: Mask | None = None, whole: EmpiricalModel | None = None) -> EmpiricalModel:
        """That of all rows, or of some. A pair that has none of those borrows its estimate from the `whole` log."""
        entry = problem.entry if rows is None else np.where(rows, problem.entry, np.int32(-1))
        seen, means, noise = reward_moments(entry, problem.rewards, len(problem.successors))
        visits = problem.over_entries(seen)
        probabilities, is_unseen = seen / np.maximum(visits, 1)[problem.entry_pair], visits[problem.entry_pair] == 0
        if whole is None:
            rewards = problem.rewards[entry >= 0]
            probabilities[is_unseen], means[is_unseen] = 1, rewards.mean()
            return cls(problem, visits, probabilities, means, noise, (rewards.min(), rewards.max()))
        probabilities[is_unseen], means[is_unseen] = whole.probabilities[is_unseen], whole.means[is_unseen]
        return cls(problem, visits, probabilities, means, noise, whole.reward_range)

    @cached_property
    def rewards(self) -> Vector:
        """The mean reward of each pair, and 0 where nothing more counts."""
        return self.mean(self.means) * self.problem.is_live

    @cached_property
    def transitions(self) -> Any:
        """A sparse matrix by pair and next state. A pair where nothing more counts stays put."""
        from scipy.sparse import csr_array

        problem, kept = self.problem, self.probabilities > 0
        sources = problem.pair_state[problem.entry_pair]
        places = problem.entry_pair[kept], np.where(problem.ends[sources], sources, problem.successors)[kept]
        return csr_array((self.probabilities[kept], places), (len(self.visits), len(problem.ends)))

    @cached_property
    def baseline(self) -> Evaluation | None:
        return self.evaluate(self.problem.baseline)

    def under(self, policy: Vector) -> Any:
        """A sparse matrix by state and next state."""
        from scipy.sparse import csr_array

        first_pair = self.problem.skeleton.dynamics.first_pair
        matrix = csr_array((policy, np.arange(len(policy)), first_pair)) @ self.transitions
        matrix.eliminate_zeros()
        return matrix

    def chain(self, policy: Vector) -> Chain:
        return Chain(self.under(policy), self.problem.ends, self.problem.discount)

    def evaluate(self, policy: Vector) -> Evaluation | None:
        """None if the policy has no finite value here."""
        problem, chain = self.problem, self.chain(policy)
        if chain.endless().any():
            return None
        values = chain.values(problem.over_pairs(policy * self.rewards))
        occupancy = chain.visits(problem.start)[problem.pair_state] * policy
        # However the values were found, their error at the start is the sum of their residuals over all visits.
        residuals = np.abs(problem.over_pairs(policy * self.advantages(values)))
        sizes = self.mean(np.abs(self.means) + np.abs(values[problem.successors])) + np.abs(values[problem.pair_state])
        terms = problem.over_pairs(problem.over_entries(np.ones(len(self.means))) + 4)[problem.pair_state]
        error = occupancy @ (residuals[problem.pair_state] + UNIT_ROUNDOFF * terms * sizes)
        return Evaluation(values, occupancy, 2 * abs(float(error)))  # doubled, since the visits are inexact too

    def advantages(self, values: Vector) -> Vector:
        """Each pair's Q-value less its state's value."""
        problem = self.problem
        q_values: Vector = self.rewards + problem.discount * (self.transitions @ values)
        return (q_values - values[problem.pair_state]) * problem.is_live

    def mean(self, per_entry: Vector) -> Vector:
        """For each pair, the mean over its steps of a number for each transition."""
        return self.problem.over_entries(self.probabilities * per_entry)

    def variance(self, reward_weight: Vector | float, per_entry: Vector) -> Vector:
        """For each pair, the variance over its steps of the weighted reward plus a number for each transition."""
        weight = np.broadcast_to(reward_weight, self.visits.shape)[self.problem.entry_pair]
        outcome = weight * self.means + per_entry
        outcome -= self.mean(outcome)[self.problem.entry_pair]
        return self.mean(outcome**2 + weight**2 * self.noise)


class Gain(NamedTuple):
    """An estimated gain, and what is uncertain about it."""

    estimate: float
    variance: float
    harms: Vector  # what each pair, and the start, would take off if it always had the worst outcome
    draws: Vector  # how often each of those was seen
    error: float  # a bound on the numerical error of the estimate

    def lower(self, log_odds: float) -> float:
        """A bound that fails with probability `exp(-log_odds)`.

        An outcome that is due `log_odds` times stays away with that probability, so a variance of 0 proves no more.
        The two allowances are joined as in Wilson's interval, which for a count of rare losses is near the exact limit.
        """
        from scipy.special import ndtri_exp

        harms, room = self.harms[self.draws > 0], self.draws[self.draws > 0] + 1
        worst_first = np.argsort(-harms / room)
        steps, losses = (np.append(0, x[worst_first]).cumsum() for x in (room, harms))
        missed = float(np.interp(log_odds, steps, losses))
        margin = missed / 2 + math.hypot(missed / 2, ndtri_exp(-log_odds) * math.sqrt(self.variance))
        return float(self.estimate - self.error - margin - self.harms[self.draws == 0].sum())


def gain_of(policy: Vector, model: EmpiricalModel) -> Gain | None:
    """The gain of a policy, taken as chosen without the model's rows. None if there is none to evaluate.

    To first order its error is a sum over steps: each step's surprise in reward and next value, times how much more
    often the policy takes that pair, over how often the pair was seen.
    """
    problem = model.problem
    if np.array_equal(policy, problem.baseline):
        return None
    old, new = model.baseline, model.evaluate(policy)
    if old is None or new is None:
        return None
    gains, pair, after = new.values - old.values, problem.entry_pair, problem.successors
    future = problem.discount * (new.occupancy[pair] * new.values[after] - old.occupancy[pair] * old.values[after])
    per_step = model.variance(new.occupancy - old.occupancy, future)
    estimate = float(problem.start @ gains)
    harms, draws = _harms(model, old, new), model.visits
    variance = np.where(draws > 1, per_step / np.maximum(draws - 1, 1), harms**2 * draws).sum()
    if problem.start_draws < np.inf:
        variance += problem.start @ (gains - estimate) ** 2 / max(problem.start_draws - 1, 1)
        worst_start = estimate - gains[problem.visited & ~problem.ends].min(initial=estimate)
        harms, draws = np.append(harms, worst_start), np.append(draws, problem.start_draws)
    surplus, baseline_variance = _logged_practice(model, old) if problem.is_logged else (0.0, 0.0)
    return Gain(estimate - surplus, float(variance + baseline_variance), harms, draws, old.error + new.error)


def _harms(model: EmpiricalModel, old: Evaluation, new: Evaluation) -> Vector:
    """What each pair would take off the gain if it always had the worst reward and next state in the log."""
    problem, more, gains = model.problem, new.occupancy - old.occupancy, new.values - old.values

    def fall(weights: Vector, values: Vector) -> Vector:
        """How far each pair's weight times its next value could fall, if it led to any visited or terminal state."""
        known = values[problem.visited | problem.skeleton.terminal]
        usual = model.mean(values[problem.successors])
        return np.maximum(weights * (usual - known.min()), weights * (usual - known.max())).clip(0)  # type: ignore[no-any-return]

    lowest, highest = model.reward_range
    by_reward = np.maximum(more * (model.rewards - lowest), more * (model.rewards - highest))
    # The two ways to split the next state's part both overstate it.
    by_next_state = np.minimum(
        fall(more, old.values) + fall(new.occupancy, gains), fall(more, new.values) + fall(old.occupancy, gains)
    )
    harms: Vector = by_reward + problem.discount * by_next_state
    # A state from which no step was seen may also be one in which episodes end.
    state = problem.pair_state
    by_ending = new.occupancy * new.values[state] - old.occupancy * old.values[state]
    return np.where(problem.dead_ends[state], np.maximum(harms, by_ending), harms)


def _logged_practice(model: EmpiricalModel, old: Evaluation) -> tuple[float, float]:
    """What the logger earns beyond its action frequencies, and the variance from estimating both."""
    problem, log, advantages = model.problem, model.problem.log, model.advantages(old.values)
    weights = problem.over_pairs(old.occupancy) ** 2 / np.maximum(problem.over_pairs(problem.visits), 1)
    of_frequencies = float(weights @ problem.over_pairs(problem.baseline * advantages**2))
    if log.n_episodes < 2 or problem.start_draws == np.inf:
        return 0.0, of_frequencies
    # Any policy, even one with memory, beats the baseline by the mean of its discounted advantages.
    discounts = (problem.discount ** np.arange(log.lengths.max()))[positions_within(log.offsets)]
    of_rows = np.append(advantages[problem.entry_pair], 0)[problem.entry]
    surpluses = np.add.reduceat(of_rows * discounts, log.offsets[:-1])
    of_surplus = float(surpluses.var(ddof=1)) / len(surpluses)
    is_clear = surpluses.mean() > PRACTICE_ERRORS * math.sqrt(of_surplus)
    return (float(surpluses.mean()), of_frequencies + of_surplus) if is_clear else (0.0, of_frequencies)
