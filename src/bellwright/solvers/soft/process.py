"""A model with a temperature as a `Process`, which the ordinary reductions solve."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from numbers import Real
from typing import Any

import numpy as np

from bellwright.certify import Equation, InputError
from bellwright.certify.tolerance import LARGEST_VALUE
from bellwright.model import Model, ModelError, Objective, Policy, check_model
from bellwright.model.inputs import on_host
from bellwright.model.schedule import Choices
from bellwright.operators.cpu import CpuBellman
from bellwright.operators.soft import LIBRARY_ROUNDINGS, SoftBellman
from bellwright.runtime.arrays import Mask
from bellwright.runtime.messages import Option
from bellwright.runtime.rounding import SMALLEST_FLOAT, padded, roundings
from bellwright.solvers.methods import Method
from bellwright.solvers.process import Process, zero_value_states
from bellwright.solvers.ranks import Ranks
from bellwright.solvers.soft.newton import soft_method
from bellwright.solvers.soft.schedule import LogitChoices
from bellwright.solvers.soft.solution import SoftSolution
from bellwright.solvers.stepwise import process_for


def check_temperature(temperature: object) -> float:
    """A temperature as a float."""
    temperature = on_host(temperature)
    if not (isinstance(temperature, float | Real) and 0 <= float(temperature) < LARGEST_VALUE):
        allowed = f" must be a number from 0 to {LARGEST_VALUE:g}, not {temperature!r}."
        raise ModelError(Option("temperature", python="temperature") + allowed)
    return float(temperature)


def soft_process(temperature: float, model: Model, objective: Objective, device: str, ranks: Ranks) -> SoftProcess:
    """What an objective sees in a model at a temperature above 0."""
    check_model(model, objective.n_steps)  # entropy is earned by the step, so rates and durations are refused
    if not objective.is_weighted_sum:
        raise ModelError(f"a temperature needs a discount below 1 or a horizon, not {objective!r}.")
    if device != "cpu":
        raise ModelError(f"the device {device!r} cannot take a temperature. Use 'cpu'.")
    if objective.n_decisions != objective.n_steps:
        raise ModelError("a temperature counts each step at its start. Leave out " + Option("counting") + ".")
    return SoftProcess(process_for(model, objective, device, ranks), objective, temperature)


@dataclass(eq=False)
class SoftProcess(Process):
    """The process `hard`, in which each step also earns the temperature times the entropy of its choice."""

    hard: Process
    objective: Objective
    temperature: float
    given: Policy | None = None  # the policy that has made the choices of `hard`

    def __post_init__(self) -> None:
        self.model = self.hard.model

    @property
    def has_choices(self) -> bool:
        return self.given is None and self.hard.has_choices

    def equation(self, discount: float, step: int = 0) -> Equation:
        equation = self.hard.equation(discount, step)
        if (bellman := equation.operator.explicit) is None:
            raise ModelError("a temperature needs a model whose rows are stored, and the same discount in all states.")
        if self.has_choices:
            return Equation(SoftBellman(bellman, self.temperature), equation.error, lambda: self._zero_states)
        if self.given is None or self.given.weights is None:
            return equation
        return _with_entropy(bellman, equation.error, self.given, self.temperature)

    def under(self, policy: Policy) -> SoftProcess:
        return SoftProcess(self.hard.under(policy), self.objective, self.temperature, policy)

    def turns(self, steps: int) -> Sequence[int] | None:
        return self.hard.turns(steps)

    def recorder(self, steps: int) -> Choices:
        if not self.has_choices:
            return self.hard.recorder(steps)
        return LogitChoices(self, self.objective.step_discount if self.objective.is_stationary else 1.0, steps)

    def method(self, name: str) -> Method:
        return soft_method(name) if self.has_choices else self.hard.method(name)

    def solution(self, **fields: Any) -> SoftSolution:
        return SoftSolution(**fields, temperature=self.temperature)

    @cached_property
    def _zero_states(self) -> Mask:
        """Those that reach neither a reward nor a choice."""
        process = self.hard.stored("a temperature")
        is_choice = (np.diff(process.dynamics.first_pair) > 1)[process.dynamics.pair_state]
        return zero_value_states(process.dynamics, np.where(is_choice, 1.0, process.rewards))


def _with_entropy(chain: CpuBellman, error: InputError, policy: Policy, temperature: float) -> Equation:
    """The equation of a stochastic policy's chain, once each state also earns for its entropy."""
    first_pair = policy.model.dynamics.first_pair
    is_random = np.add.reduceat(policy.per_pair > 0, first_pair[:-1], dtype=np.int32) > 1
    rewards = chain.rewards + temperature * policy.entropies
    rewards[is_random & (rewards == 0)] = SMALLEST_FLOAT  # a reward of 0 passes for exact
    most_actions = int(np.diff(first_pair).max())
    of_bonus = roundings(2 * most_actions + LIBRARY_ROUNDINGS + 4) + error.reward_share
    residue = error.reward_residue + padded(temperature * (1 + math.log(most_actions)) * of_bonus) + 4 * SMALLEST_FLOAT
    share = error.reward_share + roundings(2)
    error = InputError(error.rows, share * float(np.abs(rewards).max()) + residue, share, residue)
    return Equation(chain.with_rewards(rewards), error, cache(partial(zero_value_states, chain.dynamics, rewards)))
