"""How much each Q-value weighs in what is differentiated: the policy's visits, by one transposed solve.

With that weight `m` for each pair, a reward's derivative is `m`, and a probability's is `m` times what its outcome
is worth. docs/soft-methods.md derives both.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from bellwright.linear.dense import DENSE_STATES, visits_densely
from bellwright.linear.solver import ChainSolver
from bellwright.linear.systems import Visits
from bellwright.model import Model, ModelError, Policy, Schedule
from bellwright.operators.cpu import CpuBellman
from bellwright.operators.cpu.transposed import TransposedChain
from bellwright.operators.soft import mixture
from bellwright.runtime.arrays import Mask, Vector, sums_by
from bellwright.runtime.trail import Trail
from bellwright.solvers import ConvergenceError, Solution

ACCURACY = 1e-8  # the share of all visits by which their errors may add up
LEAST_ACCURACY = 1e-3  # the same, where the solver can get no further
MOST_STEPS = 1_000_000  # a solve may leap over steps, but a gradient takes each


class Target(NamedTuple):
    """What is differentiated: weighted values, and weighted log choice probabilities."""

    weights: Vector  # for each state
    counts: Vector | None  # for each step and pair


class Move(NamedTuple):
    """A step of the model, as the probabilities see it."""

    mass: Vector  # the weight of each pair's Q-value
    discount: float | Vector  # for each pair, or for all
    ahead: Vector  # what each successor is worth


class Adjoint(NamedTuple):
    """A gradient before it is put in the user's terms."""

    rewards: Vector
    moves: Callable[[], Iterator[Move]]  # made on request, since a horizon's take a pass each way
    last_values: Vector | None = None
    temperature: Callable[[], float] | None = None


def adjoint_of(solution: Solution, target: Target) -> Adjoint:
    """That of a solution of any objective."""
    objective = solution.objective
    if objective.n_steps is not None:
        return _Horizon(solution, target).adjoint()
    if objective.is_discounted:
        return _discounted(solution, target)
    return (_average if objective.is_per_step else _until_it_ends)(solution, target.weights)


def product(one: Vector, other: Vector) -> Vector:
    """In which 0 times infinity is 0: what never happens, or is worth nothing, adds nothing."""
    return np.multiply(one, other, out=np.zeros(len(one)), where=(one != 0) & (other != 0))


def _discounted(solution: Solution, target: Target) -> Adjoint:
    policy, discount, dynamics = solution.policy, solution.objective.step_discount, solution.model.dynamics
    counts = None if target.counts is None else target.counts[0]
    direct, start = np.zeros(dynamics.n_pairs), target.weights
    if counts is not None:
        direct = _direct(solution, policy, counts)
        start = start + discount * TransposedChain(dynamics)(direct)
    visits = _discounted_visits(solution, start)
    mass = policy.per_pair * visits[dynamics.pair_state] + direct
    moves = partial(iter, [Move(mass, discount, solution.values)])
    return Adjoint(mass, moves, None, partial(_by_temperature, solution, policy, visits, counts))


def _discounted_visits(solution: Solution, start: Vector) -> Vector:
    dynamics, policy, discount = solution.model.dynamics, solution.policy, solution.objective.step_discount
    if dynamics.n_states <= DENSE_STATES:
        return visits_densely(dynamics, policy.per_pair, discount, start)
    chain = dynamics.select(policy.choice) if policy.weights is None else mixture(dynamics, policy.weights)[0]
    system = Visits(CpuBellman(chain, np.zeros(len(start)), discount), start)
    # Errors add up to the residual over `1 - discount` at most, and the visits to this over the same at least.
    size = max(abs(float(start.sum())), (1 - discount) * system.norm(start) / 2)
    sweep = ChainSolver().solve_system(system, system.guess(), ACCURACY * size)
    if not system.is_within(sweep, LEAST_ACCURACY * size):
        raise ConvergenceError("the policy's visits did not converge, so there is no gradient.", solution)
    return sweep.image


def _direct(solution: Solution, policy: Policy, counts: Vector) -> Vector:
    """The derivatives of one step's weighted log choice probabilities with respect to its own Q-values."""
    model, states = solution.model, solution.model.dynamics.pair_state
    surprise = counts - policy.per_pair * sums_by(states, counts)[states]
    return solution.objective.sign(model) * surprise / solution.temperature


def _by_temperature(solution: Solution, policy: Policy, visits: Vector, counts: Vector | None) -> float:
    """What one step adds to the derivative with respect to the temperature."""
    model, entropies = solution.model, policy.entropies
    total = solution.objective.sign(model) * float((visits * entropies).sum())
    if counts is not None:
        centred = policy.log_weights + entropies[model.dynamics.pair_state]
        total -= float(product(counts, centred).sum()) / solution.temperature
    return total


class _Horizon:
    """Weights go forwards through the steps, and values backwards."""

    def __init__(self, solution: Solution, target: Target) -> None:
        self._solution, self._target = solution, target
        self._model, self._objective = model, objective = solution.model, solution.objective
        if (count := objective.n_decisions or 0) > MOST_STEPS:
            raise ModelError(f"a gradient takes at most {MOST_STEPS:,} steps. For more, use Discounted or Total.")
        self._times, self._states = np.arange(count), model.dynamics.pair_state
        self._shares: Vector = np.add(*objective.weights(self._times))  # of its reward that each time counts
        self._ended = objective.ends(model)[1]
        self._arrivals = TransposedChain(model.dynamics)

    def adjoint(self) -> Adjoint:
        rewards, last = np.zeros(self._model.n_pairs), self._target.weights
        for time, (_, mass, following) in enumerate(self._forwards()):
            rewards += self._shares[time] * mass
            last = following
        return Adjoint(rewards, self._moves, last, self._by_temperature)

    def _forwards(self) -> Iterator[tuple[Vector, Vector, Vector]]:
        """At each time, the weights of the states, of the pairs, and of the states at the next time."""
        visits, counts = self._target
        for time in range(len(self._times)):
            policy = self._policy(time)
            mass = policy.per_pair * np.where(self._ended, 0.0, visits)[self._states]
            if counts is not None:
                mass += _direct(self._solution, policy, counts[time])
            following = visits if time == self._objective.n_steps else self._arrivals(self._discount(time) * mass)
            yield visits, mass, following
            visits = following

    def _moves(self) -> Iterator[Move]:
        values = self._objective.last_values(self._model)
        trail = Trail(self._backed_up, len(values))
        trail.append(values)
        for left in range(1, len(self._times)):
            values = self._backed_up(left, values)
            trail.append(values)
        for time, (_, mass, _) in zip(range(self._objective.n_steps or 0), self._forwards(), strict=False):
            yield Move(mass, self._discount(time), trail[len(trail) - 1 - time])

    def _backed_up(self, left: int, ahead: Vector) -> Vector:
        """The policy's values with so many times left, from those with one less."""
        time, solution = len(self._times) - left, self._solution
        policy = self._policy(time)
        expected = ahead[self._states] if time == self._objective.n_steps else self._bellman.expect(ahead)
        q = self._shares[time] * self._bellman.rewards + self._discount(time) * expected
        values = sums_by(self._states, policy.per_pair * q)
        if solution.temperature:
            values += self._objective.sign(self._model) * solution.temperature * policy.entropies
        return np.where(self._ended, ahead, values)

    def _by_temperature(self) -> float:
        counts = self._target.counts
        return math.fsum(
            _by_temperature(self._solution, self._policy(time), visits, None if counts is None else counts[time])
            for time, (visits, _, _) in enumerate(self._forwards())
        )

    def _policy(self, time: int) -> Policy:
        policy = self._solution.policy
        return policy.steps[time] if isinstance(policy, Schedule) else policy

    def _discount(self, time: int) -> float | Vector:
        if self._objective.is_stationary:
            return self._objective.step_discount
        (discounts,) = self._objective.discounts(self._model, self._times[time : time + 1])
        return discounts[self._states] if len(discounts) > 1 else float(discounts[0])

    @cached_property
    def _bellman(self) -> CpuBellman:
        return CpuBellman(self._model.dynamics, self._objective.reward_in(self._model).per_pair, 1.0)


def _until_it_ends(solution: Solution, weights: Vector) -> Adjoint:
    """`Total`, `Until` and `Reach`. A pair that recurs for ever has an infinite weight."""
    from bellwright.chains import visits  # a discounted gradient starts sooner without it

    model, objective = solution.model, solution.objective
    _refuse_at(model, (weights != 0) & np.isinf(solution.values), "is worth an infinite amount")
    ended = objective.ends(model)[1] | model.terminal
    chain = solution.policy.reward_process({}, with_outcomes=False)
    chain = replace(chain, dynamics=chain.dynamics.resting_in(ended), rewards={})
    counts = np.zeros(model.n_states)
    for part in np.maximum(weights, 0), np.minimum(weights, 0):
        if total := part.sum():
            with np.errstate(invalid="ignore"):
                counts += total * np.where(ended, 0.0, visits(chain, part / total).values)
    mass = product(solution.policy.per_pair, counts[model.dynamics.pair_state])
    earns_for_ever = ~np.isfinite(mass) & (objective.reward_in(model).per_pair != 0)
    _refuse_at(model, sums_by(model.dynamics.pair_state, earns_for_ever) > 0, "earns for ever")
    return Adjoint(mass, partial(iter, [Move(mass, 1.0, solution.values)]))


def _average(solution: Solution, weights: Vector) -> Adjoint:
    from bellwright.chains import classes, long_run

    chain = solution.policy.reward_process({}, with_outcomes=False)
    if (count := int(classes(chain).is_recurrent.sum())) > 1:
        raise ModelError(
            f"the policy has {count:,} recurrent classes, and an average jumps with any way out of one, so it has no "
            "gradient. Use Discounted."
        )
    mass = weights.sum() * solution.policy.per_pair * long_run(chain).values[solution.model.dynamics.pair_state]
    return Adjoint(mass, partial(_with_bias, solution, mass))


def _with_bias(solution: Solution, mass: Vector) -> Iterator[Move]:
    assert solution.bias is not None
    yield Move(mass, 1.0, solution.bias)


def _refuse_at(model: Model, states: Mask, cause: str) -> None:
    if states.any():
        raise ModelError(f"state {model.states[int(states.argmax())]!r} {cause}, so there is no gradient.")
