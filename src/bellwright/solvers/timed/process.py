"""The process of a model with rates or durations: it poses a problem in steps, and lifts the answer to that."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from bellwright.certify import EXACT, Equation, InputError, Interval
from bellwright.certify.reductions import EquivalentRates, Stepped
from bellwright.certify.tolerance import check_size
from bellwright.model import (
    NO_ACTION,
    Discounted,
    Dynamics,
    Labels,
    Model,
    ModelError,
    Objective,
    Policy,
    Reward,
    Total,
)
from bellwright.model.discounts import LARGEST_RATE
from bellwright.model.model import needs_steps
from bellwright.model.objectives import RewardObjective
from bellwright.model.timed import TimedModel
from bellwright.operators.devices import OperatorFactory, operator_for
from bellwright.runtime.arrays import Vector, frozen, sums_by
from bellwright.runtime.rounding import SMALLEST_FLOAT, padded, roundings
from bellwright.solvers.lookahead import Lookahead, looked_ahead
from bellwright.solvers.problem import Answer, Problem
from bellwright.solvers.process import Process, StoredProcess
from bellwright.solvers.solution import Round
from bellwright.solvers.timed.bounded import solve_up_to_time

# Discounting is uniformised up to so many steps in the time `1 / rate`, and so many for an average transition.
# Its methods are quicker then. Beyond, the jump chain takes fewer rounds and keeps more digits.
MOST_STEPS, MOST_WAITING = 1e5, 10

InSteps: TypeAlias = Callable[[Objective, Problem], Answer]


@dataclass(eq=False)
class TimedProcess(Process):
    """It has no equation of its own, so whatever asks for one is refused."""

    model: TimedModel
    operator: OperatorFactory
    given: Policy | None = None

    @classmethod
    def of(cls, model: Model, objective: Objective, device: str) -> TimedProcess:
        assert isinstance(model, TimedModel)
        if objective.time_bound is not None and model.rates is None:
            raise ModelError(
                "a model with durations takes no limit on the time, since its state alone does not say how long the "
                "present transition has left. Use an objective without one."
            )
        objective.discount_rate(model)
        return cls(model, operator_for(device))

    def equation(self, discount: float, step: int = 0) -> Equation:
        raise ModelError(needs_steps(self.model.time))

    def under(self, policy: Policy) -> TimedProcess:
        return replace(self, given=policy)

    def answer(self, problem: Problem, in_steps: InSteps) -> Answer:
        if problem.objective.time_bound is not None:
            return solve_up_to_time(problem, self.model, self.given)
        equivalent = EquivalentRates.of(self.model, problem.objective.discount_rate(self.model))
        return (self._per_time if problem.objective.is_per_step else self._summed)(problem, in_steps, equivalent)

    def _summed(self, problem: Problem, in_steps: InSteps, equivalent: EquivalentRates) -> Answer:
        objective, reward = problem.objective, problem.objective.reward_in(self.model)
        if equivalent.rate > LARGEST_RATE:  # it stands for a discount of 0, under which nothing accrues
            reward = replace(reward, per_time=None)
        posed = (_uniformly if _is_mild(equivalent) else _by_jumps)(equivalent, reward, objective)
        found = self._answer(problem, in_steps, posed)

        def lookahead() -> Lookahead:
            (rewards, errors), (lower, upper) = equivalent.jump_rewards(reward), found.interval.signed(problem.sign)
            ended = objective.ends(self.model)[1]
            return Lookahead(rewards, 1.0, lower, upper, problem.sign < 0, ended, equivalent.rate, errors)

        return found._replace(lookahead=lookahead)

    def _per_time(self, problem: Problem, in_steps: InSteps, equivalent: EquivalentRates) -> Answer:
        """Each uniformised step earns what a unit of time does, so the gain is the same, and the bias is scaled."""
        model, posed = self.model, _uniformly(equivalent, problem.objective.reward_in(self.model), problem.objective)
        found, (_, steps, rewards, error, _) = self._answer(problem, in_steps, posed), posed
        extras, step = found.extras or {}, float(steps.times[0])

        def bias_bounds() -> tuple[Vector, Vector]:
            lower, upper = extras["bias_bounds"]()
            with np.errstate(over="ignore"):  # the step is a power of 2, but a product may leave the range of doubles
                return np.nextafter(lower * step, -np.inf), np.nextafter(upper * step, np.inf)

        def bias() -> Vector:
            return np.where(Interval(*bias_bounds()).magnitudes < np.inf, extras["bias"](), np.nan) * step

        def lookahead() -> Lookahead:
            times, gain = equivalent.times, found.interval.signed(problem.sign).take(model.jumps.pair_state)
            excess = rewards - gain.middle
            off = gain.abs_error + steps.share * np.abs(excess) + (0.0 if error.per_pair is None else error.per_pair)
            # What is never left earns its excess for ever.
            is_endless = np.isinf(model.holding_times) & (np.abs(excess) > off)
            with np.errstate(over="ignore"):
                check_size(float(((np.abs(excess) + off) * times).max()))
            excess = np.where(is_endless, np.copysign(np.inf, excess), excess * times)
            return Lookahead(excess, 1.0, *bias_bounds(), problem.sign < 0, None, 0.0, padded(off * times))

        return found._replace(extras={"bias": bias, "bias_bounds": bias_bounds}, lookahead=lookahead)

    def _answer(self, problem: Problem, in_steps: InSteps, posed: _Posed) -> Answer:
        """The answer to the problem in steps, without the state that discounting adds."""
        model, size = self.model, self.model.n_states
        process = posed.process(model, problem.sign, self.operator, self.given)
        added = process.model.n_states - size
        inner = replace(
            problem,
            model=(process.source or process).model,
            objective=process.objective,
            process=process,
            given=process.given,
            start_values=None if problem.start_values is None else np.pad(problem.start_values, (0, added)),
            start_choice=None if problem.start_choice is None else _with_added(problem.start_choice, model, added),
        )
        found, trace = in_steps(inner.objective, inner), problem.run.trace

        def policy(chosen: Policy) -> Policy:
            return self.given or Policy.unchecked(model, chosen.choice[:size])

        if trace:
            trace[:] = [
                Round(one.values[:size], policy(one.policy), one.lower[:size], one.upper[:size]) for one in trace
            ]
        interval = Interval(*(bound[:size] for bound in found.interval))
        return found._replace(interval=interval, policy=policy(found.policy))


class _Posed(NamedTuple):
    """A problem in steps. A stochastic policy's weights are multiplied by `scales`, if there are any."""

    objective: Objective
    steps: Stepped
    rewards: Vector
    error: InputError
    scales: Vector | None

    def process(self, timed: TimedModel, sign: float, operator: OperatorFactory, given: Policy | None) -> StoredProcess:
        added, objective = self.steps.dynamics.n_states - timed.n_states, self.objective
        rewards, share, errors = frozen(np.pad(self.rewards, (0, added))), self.error.rows, self.error.per_pair
        errors = None if errors is None else np.pad(errors, (0, added))
        model = replace(timed.jump_chain(), dynamics=self.steps.dynamics, rewards={"reward": Reward(rewards)})
        if added:
            more: dict[str, Any] = {"states": Labels(timed.n_states + 1), "start": None, "sets": {}}
            more["pair_action"] = frozen(np.append(timed.pair_action, NO_ACTION).astype(np.int32))
            model = replace(model, terminal=frozen(np.append(timed.terminal, True)), **more)
        if isinstance(objective, RewardObjective):
            objective = replace(objective, reward="reward", minimize=sign < 0)
        weights = None if given is None else given.weights
        if weights is not None and self.scales is not None:
            weights = _reweighted(weights, self.scales, timed.jumps)
            # A weight's error is one in each number of its pair. What underflows is within the error of mixing.
            off = 2 * self.steps.share + roundings(4)
            share, errors = share + off, padded(off * np.abs(rewards) + (0.0 if errors is None else errors))
        error = EXACT if not share and errors is None else InputError.of_pairs(share, errors)
        process = StoredProcess(model, objective, sign, operator, error=error)
        if given is None:
            return process
        weights = None if weights is None else np.append(weights, np.ones(added))
        return process.under(Policy(model, _with_added(given.choice, timed, added), weights))


def _is_mild(equivalent: EquivalentRates) -> bool:
    """Whether it is discounted, and so evenly that uniformising loses neither time nor digits."""
    fastest, usual = float(equivalent.exits.max()) + equivalent.rate, float(equivalent.exits.mean()) + equivalent.rate
    return fastest <= min(MOST_STEPS * equivalent.rate, MOST_WAITING * usual) and equivalent.rate > 0


def _uniformly(equivalent: EquivalentRates, reward: Reward, objective: Objective) -> _Posed:
    steps = equivalent.uniformized()
    rewards, errors = equivalent.rewards(reward, steps.times if equivalent.rate else None)
    # With durations, a policy's shares of the transitions are other shares of the time.
    scales = equivalent.times if equivalent.model.rates is None else None
    objective = Discounted(steps.discount) if equivalent.rate else objective
    return _Posed(objective, steps, rewards, InputError.of_pairs(steps.share, errors), scales)


def _by_jumps(equivalent: EquivalentRates, reward: Reward, objective: Objective) -> _Posed:
    """A sum over all time is one over the transitions, so no rate's size costs anything."""
    steps, (rewards, errors) = equivalent.jumps(), equivalent.jump_rewards(reward)
    has_rates = equivalent.model.rates is not None
    error = InputError.of_pairs(steps.share if has_rates or equivalent.rate else 0.0, errors)
    # With rates, a policy's shares of the time are other shares of the transitions.
    scales = 1 / steps.times if has_rates else None
    return _Posed(Total() if equivalent.rate else objective, steps, rewards, error, scales)


def _reweighted(weights: Vector, scales: Vector, jumps: Dynamics) -> Vector:
    """Each state's weights times the scales, summing to 1. Exponents are kept apart, or a product could underflow."""
    (fractions, exponents), states = np.frexp(weights), jumps.pair_state
    fractions, more = np.frexp(fractions * scales)
    exponents = np.where(weights > 0, exponents + more, (exponents + more).min())
    scaled = np.ldexp(fractions, exponents - np.maximum.reduceat(exponents, jumps.first_pair[:-1])[states] + 1)
    return np.where(weights > 0, np.maximum(scaled / sums_by(states, scaled)[states], SMALLEST_FLOAT), 0.0)


def _with_added(choice: Any, model: Model, added: int) -> Any:
    return np.append(choice, np.full(added, model.n_pairs)).astype(np.int32)


def uniformized_under(policy: Policy, objective: Objective) -> tuple[Model, Objective, float]:
    """The reward process in equal steps that a policy leaves, an objective with the same values, and a step's time."""
    model = policy.model
    assert isinstance(model, TimedModel)
    posed = _uniformly(EquivalentRates.of(model, objective.discount_rate(model)), objective.reward_in(model), objective)
    process = posed.process(model, objective.sign(model), operator_for("cpu"), policy)
    return process.model, process.objective, float(posed.steps.times[0])


def looked_ahead_in_time(model: Model, ahead: Lookahead) -> tuple[Vector, Vector]:
    """What each pair is worth if it is kept until its next transition, and a bound on how far that may be off."""
    assert isinstance(model, TimedModel)
    assert isinstance(ahead.reward, np.ndarray)
    steps = EquivalentRates.of(model, ahead.rate or 0.0).jumps()
    added = steps.dynamics.n_states - model.n_states
    rewards, lower, upper = (np.pad(numbers, (0, added)) for numbers in (ahead.reward, ahead.lower, ahead.upper))
    # An error in a probability is one in the value that it multiplies.
    sizes = Interval(lower, upper).magnitudes
    room = np.where(np.isfinite(sizes), 2 * steps.share * sizes, 0.0)
    plain = Lookahead(frozen(rewards), 1.0, lower - room, upper + room, ahead.minimize)
    q, error = (
        part[: model.n_pairs] for part in looked_ahead(replace(model.jump_chain(), dynamics=steps.dynamics), plain)
    )
    return q, error if ahead.reward_error is None else np.where(np.isfinite(q), error + ahead.reward_error, 0.0)
