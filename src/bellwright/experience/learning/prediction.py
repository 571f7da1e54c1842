"""The values of the logged policy, straight from its episodes."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bellwright.experience.arguments import check_fraction, discount_of
from bellwright.experience.chain import Chain
from bellwright.experience.estimate import Estimate
from bellwright.experience.logs.log import UNKNOWN_SHARE, Log, check_endings, check_log, rewards_of, start_of_log
from bellwright.experience.logs.transitions import Transitions
from bellwright.linear.accelerator import Accelerator, always
from bellwright.linear.preconditioners import POLYNOMIAL, Stage
from bellwright.linear.solver import ChainSettings, ChainSolver
from bellwright.linear.systems import System
from bellwright.model import Discounted, ModelError, Total
from bellwright.operators.cpu.space import HostSpace
from bellwright.runtime.arrays import Index, Mask, Vector, frozen
from bellwright.runtime.jit import kernel

GUIDE_SETUP = 25  # passes over the log: what fitting the chain and solving it costs
RESIDUAL = 1e-10  # relative to the mean returns


def first_visit_values(log: Log, objective: Discounted | Total) -> Estimate:
    """The logged policy's values, as the mean return after each state's first visit in an episode of the `log`.

    The `objective` is `Discounted` or `Total`. The `Estimate` has standard errors. An episode that was cut off is
    completed with the estimate for the state that it stopped in, not with 0. A value is NaN if over 5% of it rests on
    states from which no step was seen.

    Raises `ModelError` if the log has no rewards, if it leaves open which of its episodes ended
    (see `terminal` and `ended` of `read_log`), or under `Total` if they never end.
    """
    returns = _Returns(log, objective, 1.0, first_only=True)
    values = returns.values()
    own = np.sqrt(returns.moments(values)[1] / np.maximum(returns.counts - 1, 1))
    # A completed return inherits the error of the estimate that completes it.
    return returns.estimate(values, np.where(returns.counts == 1, np.inf, returns.fixed_point(own)))


def td_values(log: Log, objective: Discounted | Total, lam: float = 0.0) -> Estimate:
    """The logged policy's values, as TD(lambda) settles on them when it replays the `log`.

    They are solved for, so there is no step size to choose. With `lam` at 0 they are the values of the fitted chain,
    and at 1 those of every-visit Monte Carlo. The `Estimate` has NaN for standard errors. The `objective`, the values
    that are NaN and the errors raised are as for `first_visit_values`.
    """
    returns = _Returns(log, objective, check_fraction(lam, "lam"), first_only=False)
    return returns.estimate(returns.values(), np.full(len(log.states), np.nan))


class _Episodes(NamedTuple):
    """A log as the kernel reads it."""

    offsets: Index
    state: Index
    rewards: Vector
    is_counted: Mask  # the rows whose returns are averaged
    weights: Vector


class _Returns:
    """The lambda-returns of a log, which are linear in the values that complete them."""

    def __init__(self, log: Log, objective: Discounted | Total, lam: float, first_only: bool) -> None:
        self.log, self.lam, self.discount = check_log(log), lam, discount_of(objective)
        rewards = frozen(np.asarray(rewards_of(log, objective.reward), np.float64))
        check_endings(log, log.terminal)
        if self.discount == 1 and not log.ended.any():
            raise ModelError(
                "every episode of the log was cut off, so Total has no value. "
                'If they did end, say so when reading it, with terminal= or ended="all".'
            )
        offsets, state = frozen(np.asarray(log.offsets, np.int64)), frozen(np.asarray(log.state, np.int32))
        weights = frozen(np.ones(log.n_episodes) if log.weights is None else log.weights)
        is_counted, self.counts = _counted_rows(offsets, state, weights, len(log.states), first_only)
        self._episodes = _Episodes(offsets, state, rewards, is_counted, weights)
        guide: Stage = Accelerator("fitted chain", always, lambda *_: self._spread, setup=GUIDE_SETUP)
        self._solver = ChainSolver(settings=ChainSettings(stages=(POLYNOMIAL, guide)))

    def moments(self, values: Vector, reward_weight: float = 1.0) -> Vector:
        """Each state's mean return, and the mean of its squared distance from `values`."""
        sums = _sum_returns(self._episodes, self.discount, self.lam, np.array(values, np.float64), reward_weight)
        moments: Vector = sums.T / np.where(self.counts > 0, self.counts, 1)
        return moments

    def values(self) -> Vector:
        """The values if nothing is earned from the states that are never left."""
        return self.fixed_point(self.moments(np.zeros(len(self.counts)))[0])

    def fixed_point(self, constant: Vector) -> Vector:
        """The values that equal `constant` plus the mean of what completes their returns."""
        system, goal = _Completion(self, constant), RESIDUAL * float(np.abs(constant).max())
        sweep = self._solver.solve_system(system, constant, goal)
        if system.is_within(sweep, 100 * goal):
            return sweep.image
        raise ModelError("these episodes do not settle the values: some states never lead to an end. Discount more.")

    def estimate(self, values: Vector, errors: Vector) -> Estimate:
        """A return that runs into a state which is never left is taken to go on as it began, if that matters little."""
        log, is_unknown = self.log, ~self.log.terminal & (self.counts == 0)
        unknown_share = is_unknown + self.fixed_point(self.moments(1.0 * is_unknown, 0.0)[0])
        known_share = np.where(unknown_share <= UNKNOWN_SHARE, 1 - unknown_share, np.nan)
        values, errors = (np.where(log.terminal, 0, numbers / known_share) for numbers in (values, errors))
        return Estimate(log.states, values, errors, start_of_log(log))

    def _spread(self, residual: Vector) -> Vector:
        """Carry a residual along the fitted chain, which a pass over the log does by only a few steps."""
        return residual + self._chain.values(residual)

    @cached_property
    def _chain(self) -> Chain:
        from scipy.sparse import csr_array

        size, found = len(self.counts), Transitions.of(replace(self.log, action=None), with_rows=False)
        shares = found.seen / np.bincount(found.entry_pair, found.seen)[found.entry_pair]
        matrix = csr_array((shares, (found.pair_state[found.entry_pair], found.successors)), (size, size))
        ends = self.counts == 0
        return Chain(matrix, ends | Chain(matrix, ends, self.discount).endless(), self.discount)


class _Completion(System):
    """`v = constant + the mean of what completes each state's returns`. A product is a pass over the log."""

    def __init__(self, returns: _Returns, constant: Vector) -> None:
        self._returns, self.b, self.discount = returns, constant, returns.discount
        self.space, self.entries = HostSpace(len(constant)), len(returns.log.state)

    def product(self, vector: Vector) -> Vector:
        means: Vector = self._returns.moments(vector, 0.0)[0]
        return means


@kernel
def _counted_rows(
    offsets: Index, state: Index, weights: Vector, n_states: int, first_only: bool
) -> tuple[Mask, Vector]:
    """The rows whose returns count, and their weight in each state."""
    is_counted, counts, last_seen = np.zeros(len(state), np.bool_), np.zeros(n_states), np.full(n_states, -1)
    for episode in range(len(weights)):
        for row in range(offsets[episode], offsets[episode + 1] - 1):
            if not first_only or last_seen[state[row]] < episode:
                is_counted[row], last_seen[state[row]] = True, episode
                counts[state[row]] += weights[episode]
    return is_counted, counts


@kernel
def _sum_returns(episodes: _Episodes, discount: float, lam: float, values: Vector, reward_weight: float) -> Vector:
    offsets, state, rewards, is_counted, weights = episodes
    sums = np.zeros((len(values), 2))
    for episode in range(len(weights)):
        last = offsets[episode + 1] - 1
        gathered = value = values[state[last]]
        for row in range(last - 1, offsets[episode] - 1, -1):
            here = np.uint32(state[row])
            gathered = reward_weight * rewards[row] + discount * (1 - lam) * value + discount * lam * gathered
            value = values[here]
            if is_counted[row]:
                sums[here, 0] += weights[episode] * gathered
                sums[here, 1] += weights[episode] * (gathered - value) ** 2
    return sums
