"""A model with one reward to maximise: the one seam between a way of holding a model and the objectives.

Stored rows, intervals and a user's functions each have a `Process`. A reduction asks it for equations, and never
what kind it is.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, singledispatch
from typing import TYPE_CHECKING, Any

import numpy as np

from bellwright.certify import EXACT, Equation, InputError
from bellwright.graph.reachability import Graph
from bellwright.model import Dynamics, Model, ModelError, Objective, Policy, Schedule
from bellwright.model.mixing import mixing_error, reward_mixing_error
from bellwright.model.schedule import Choices
from bellwright.operators.devices import OperatorFactory, operator_for
from bellwright.runtime.arrays import Mask, Vector, frozen, mask_of, offsets_of, positions, sums_by
from bellwright.runtime.limits import Limits
from bellwright.runtime.rounding import SMALLEST_FLOAT, padded
from bellwright.solvers import methods
from bellwright.solvers.ranks import ALONE, Collective, Ranks
from bellwright.solvers.solution import Solution

if TYPE_CHECKING:
    from bellwright.certify.horizon import Step
    from bellwright.operators.cpu.stepwise import Stack
    from bellwright.solvers.problem import Answer, Problem


class Process(ABC):
    """What a reduction may know of a model."""

    model: Model  # the one whose pairs its operators choose among
    ranks: Ranks = ALONE
    temperature = 0.0  # of its maxima

    @abstractmethod
    def equation(self, discount: float, step: int = 0) -> Equation:
        """That of one step."""

    @abstractmethod
    def under(self, policy: Policy) -> Process:
        """What is left once a stationary policy has made the choices."""

    @property
    def has_choices(self) -> bool:
        return self.model.has_choices

    def suited_to(self, method: str, limits: Limits) -> Process:
        """The same for a solve by this method, which may need less than stored rows."""
        return self

    def serve(self, crew: Collective) -> None:
        """Do a share of the work that rank 0 hands out, until that shares None."""
        crew.share(None)

    def turns(self, steps: int) -> Sequence[int] | None:
        """The steps of a horizon at which another equation takes over, from 0 on, or None if it is stationary."""
        return None

    def stack(self, last: int, schedule: Schedule | None = None) -> tuple[Stack, Step] | None:
        """Small steps up to this one, but never step 0, for one call, with the worst of their errors."""
        return None

    def recorder(self, steps: int) -> Choices:
        """What keeps the policy of each step of a horizon."""
        return Choices(self.model, steps)

    def method(self, name: str) -> methods.Method:
        """The method of this name for its discounted equations."""
        return methods.named(name)

    def stored(self, needed_by: object) -> StoredProcess:
        """The same with its rows in main memory, for work on the graph. `needed_by` is named if that cannot be."""
        raise ModelError(f"{needed_by} needs fixed probabilities that are stored. Use Discounted or Horizon.")

    def stopped_in(self, states: Mask, needed_by: object) -> Process:
        """The same, but for these states, which stay put."""
        process = self.stored(needed_by)
        return replace(process, model=replace(process.model, dynamics=process.dynamics.resting_in(states)))

    def answer(self, problem: Problem, in_steps: Callable[[Objective, Problem], Answer]) -> Answer:
        """That of the objective's own reduction, unless its time has to be reduced to steps first."""
        return in_steps(problem.objective, problem)

    def solution(self, **fields: Any) -> Solution:
        """The kind of solution that it has."""
        solution = object.__new__(Solution)
        vars(solution).update(fields)  # a frozen class's own way would take a tenth of a small solve
        return solution


@dataclass(eq=False)
class StoredProcess(Process):
    """Rows and rewards in arrays, which `operator` takes to a device or spreads over ranks."""

    model: Model
    objective: Objective
    sign: float  # by which the objective's reward becomes one to maximise
    operator: OperatorFactory
    ranks: Ranks = ALONE
    error: InputError = EXACT
    given: Policy | None = None  # the policy whose reward process `model` is
    source: StoredProcess | None = None  # the process that it is a policy of

    @property
    def dynamics(self) -> Dynamics:
        return self.model.dynamics

    @property
    def rewards(self) -> Vector:
        """To maximise, for each pair."""
        rewards = self.objective.reward_in(self.model).per_pair
        return rewards if self.sign > 0 else frozen(0.0 - rewards)

    def equation(self, discount: float, step: int = 0) -> Equation:
        return Equation(self.operator(self.dynamics, self.rewards, discount), self.error, lambda: self._zero_states)

    def under(self, policy: Policy) -> StoredProcess:
        policy = Policy.of(self.model, policy)
        rows, most, share, residue = map(self.ranks.team.greatest, _mixing_error(policy, self.objective))
        error = InputError(rows, most, share, residue)
        chain = replace(self, model=reward_process(policy, self.objective), error=error, given=policy, source=self)
        return chain if self.error.is_exact else replace(chain, error=self._error_under(policy, chain))

    def stored(self, needed_by: object) -> StoredProcess:
        return self

    @cached_property
    def _zero_states(self) -> Mask:
        rewards, errors = self.rewards, self.error.per_pair
        sizes = rewards if errors is None else np.abs(rewards) + errors
        return zero_value_states(self.dynamics, sizes, len(self.ranks.ghosts))

    def _error_under(self, policy: Policy, chain: StoredProcess) -> InputError:
        """The error of the pairs that a policy takes, on top of that of mixing them into its chain."""
        (pairs, weights), errors = policy.support(), chain.error.of_each(chain.rewards)
        if (own := self.error.of_each(self.rewards)) is not None:
            # A product that underflows must still be an error.
            terms = np.where(own[pairs] > 0, padded(weights * own[pairs]) + SMALLEST_FLOAT, 0.0)
            errors = sums_by(self.dynamics.pair_state[pairs], terms) + (0.0 if errors is None else errors)
        return InputError.of_pairs(padded(self.error.rows + chain.error.rows), errors)


@dataclass(eq=False)
class ScheduledProcess(Process):
    """What is left once a policy for each step has made the choices."""

    process: Process
    schedule: Schedule

    def __post_init__(self) -> None:
        self.model, self.ranks = self.process.model, self.process.ranks

    @property
    def has_choices(self) -> bool:
        return False

    def equation(self, discount: float, step: int = 0) -> Equation:
        return self.process.under(self.schedule.steps[step]).equation(discount, step)

    def under(self, policy: Policy) -> Process:
        return self

    def turns(self, steps: int) -> Sequence[int]:
        # Ranks make each operator together, but their own parts of a schedule turn at different steps.
        if len(turns := self.process.turns(steps) or ()) == steps:
            return turns
        return sorted(set().union(*self.ranks.team.share({*self.schedule.turns(), *turns})))

    def stack(self, last: int, schedule: Schedule | None = None) -> tuple[Stack, Step] | None:
        return self.process.stack(last, self.schedule)

    def stopped_in(self, states: Mask, needed_by: object) -> Process:
        return ScheduledProcess(self.process.stopped_in(states, needed_by), self.schedule)

    def solution(self, **fields: Any) -> Solution:
        return self.process.solution(**fields)


@singledispatch
def process_of(model: Model, objective: Objective, device: str = "cpu", ranks: Ranks = ALONE) -> Process:
    """The process that an objective sees in a model. A kind of model that is not stored rows registers its own."""
    return StoredProcess(model, objective, objective.sign(model), ranks.operator or operator_for(device), ranks)


def reward_process(policy: Policy, objective: Objective) -> Model:
    """The model that a policy leaves, with the objective's reward alone.

    A sum of rewards is taken before a stochastic policy's actions are mixed, since afterwards their rounding would
    not cancel.
    """
    return policy.reward_process(objective.named_reward(policy.model), with_outcomes=False)


def zero_value_states(dynamics: Dynamics, rewards: Vector, ghosts: int = 0) -> Mask:
    """Those from which no reward can be reached. Any of the `ghosts`, successors on other ranks, may earn one."""
    earns = mask_of(dynamics.pair_state[rewards != 0], dynamics.n_states)
    if earns.all():
        return ~earns
    # The search needs only the pairs of states that earn nothing, which are often few.
    counts = np.pad(np.where(earns, 0, np.diff(dynamics.first_pair)), (0, ghosts))
    idle = Graph(dynamics.select(positions(~earns[dynamics.pair_state]), offsets_of(counts)))
    return ~idle.reaching(np.pad(earns, (0, ghosts), constant_values=True)).states[: len(earns)]


def turn_before(turns: Sequence[int] | None, step: int) -> int:
    """The first step that has the same equation as this one."""
    return 0 if turns is None else turns[bisect_right(turns, step) - 1]


def _mixing_error(policy: Policy, objective: Objective) -> tuple[float, float, float, float]:
    """The numbers of an `InputError`."""
    if policy.weights is None:
        return 0.0, 0.0, 0.0, 0.0
    dynamics, rewards = policy.model.dynamics, objective.reward_in(policy.model).per_pair
    return mixing_error(dynamics), *reward_mixing_error(dynamics, rewards, policy.weights)
