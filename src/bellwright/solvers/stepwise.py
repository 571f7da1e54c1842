"""The process of a horizon whose model, discount or counting changes with the step.

Each time at which an action is chosen gets an ordinary model, whose own process gives the equation. If a reward is
counted at the very end, that time has one too, in which nothing moves.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from bellwright.certify import EXACT, Equation
from bellwright.certify.horizon import Step, combined, counting_error
from bellwright.model import Dynamics, Horizon, Model, Objective, Policy, Reward, Schedule
from bellwright.model.by_step import ByStep, dynamics_at, rule_at, small_steps, unrolled
from bellwright.model.counting import counted_terms
from bellwright.operators import Range
from bellwright.operators.cpu.stepwise import Stack, StateDiscounted
from bellwright.operators.protocol import row_rounding
from bellwright.runtime.arrays import Mask, frozen, mask_of, offsets_of
from bellwright.runtime.limits import Limits
from bellwright.solvers.methods.start import on_host
from bellwright.solvers.process import Process, process_of
from bellwright.solvers.ranks import ALONE, Ranks


@dataclass(eq=False)
class StepwiseProcess(Process):
    """The objective gives each step's discount, whichever one its equation is asked for with."""

    model: Model
    objective: Objective
    device: str = "cpu"
    given: Policy | None = None
    stopped: Mask | None = None
    limits: Limits | None = None  # of a solve that needs no more than each step's operator
    latest: list[tuple[object, Equation]] = field(default_factory=list)  # each with what it was made from

    def equation(self, discount: float, step: int = 0) -> Equation:
        """Those of one model differ only by their weights and their rule, and Simpson's rule alternates between two."""
        if not self.model.is_stationary:
            return self._made(step)
        objective, times = self.objective, np.array([step])
        weights = np.hstack([*objective.weights(times), *objective.discounts(self.model, times)])
        facts = step == objective.n_steps, weights.tobytes(), self.given
        found = next((equation for known, equation in self.latest if known == facts), None) or self._made(step)
        self.latest[:] = [*self.latest[-1:], (facts, found)]
        return found

    def _made(self, step: int) -> Equation:
        objective, times = self.objective, np.array([step])
        process, error = process_of(self.model.at(step), objective, self.device), EXACT
        given = None if self.given is None else rule_at(self.model, step, self.given)
        (discounts,) = objective.discounts(self.model, times)
        if self.limits is not None and len(discounts) == 1 and not self._is_counted:
            process = process.suited_to("auto", self.limits)
        if self._is_counted:
            process = process.stored("counting")
            (own, earlier), model = counted_terms(self.model, objective, times), process.model
            error = counting_error(own, earlier, is_mixed=given is not None and given.weights is not None)
            rewards = {"counted": Reward(frozen(own + earlier))}
            model = replace(model, dynamics=dynamics_at(self.model, step, objective.n_steps), rewards=rewards)
            process = replace(process, model=model, objective=Horizon(1))
        if given is not None:
            process = process.under(given)
        if self.stopped is not None:
            process = process.stopped_in(self.stopped, objective)
        operator, own_error, *_ = process.equation(float(discounts.max()))
        if len(discounts) > 1:
            operator = StateDiscounted(on_host(operator, "a discount by state"), discounts)
        return Equation(operator, own_error if error is EXACT else combined(own_error, error))

    def under(self, policy: Policy) -> StepwiseProcess:
        return replace(self, given=policy)

    def suited_to(self, method: str, limits: Limits) -> StepwiseProcess:
        return replace(self, limits=limits)

    def stopped_in(self, states: Mask, needed_by: object) -> StepwiseProcess:
        return replace(self, stopped=states, latest=[])

    def turns(self, steps: int) -> Sequence[int]:
        return self.model.turns(steps) if self.objective.is_stationary else range(steps)

    def stack(self, last: int, schedule: Schedule | None = None) -> tuple[Stack, Step] | None:
        model, objective = self.model, self.objective
        steps = small_steps(dynamics_at(model, time, objective.n_steps) for time in range(last, 0, -1))[::-1]
        if self.given is not None or not steps:
            return None
        times = np.arange(last + 1 - len(steps), last + 1)
        dynamics, (own, earlier) = unrolled(steps), counted_terms(model, objective, times)
        rewards = objective.sign(model) * (own + earlier)
        discounts = np.broadcast_to(objective.discounts(model, times), (len(times), model.n_states))
        largest = float(discounts.max())
        worst = Step(
            discount=largest,
            rewards=Range(float(rewards.min()), float(rewards.max())),
            rounding=row_rounding(dynamics.longest_row, dynamics.row_error, largest),
            error=counting_error(own, earlier, is_mixed=False) if self._is_counted else EXACT,
        )
        if schedule is not None and len(rewards) > discounts.size:
            rules = [rule_at(model, time, schedule.steps[time]) for time in times.tolist()]
            if any(rule.weights is not None for rule in rules):
                return None
            first_pairs = offsets_of(np.array([step.n_pairs for step in steps]))[:-1]
            taken = np.array([rule.choice for rule in rules]) + first_pairs[:, None]
            rewards = np.where(mask_of(taken, len(rewards)), rewards, -np.inf)
        if self.stopped is not None:
            dynamics = _waiting_in(dynamics, self.stopped)
        return Stack(dynamics, rewards, discounts), worst

    @property
    def _is_counted(self) -> bool:
        return self.objective.n_decisions != self.objective.n_steps


@process_of.register(ByStep)
def _by_step(model: Model, objective: Objective, device: str = "cpu", ranks: Ranks = ALONE) -> Process:
    return StepwiseProcess(model, objective, device)


def process_for(model: Model, objective: Objective, device: str = "cpu", ranks: Ranks = ALONE) -> Process:
    """The model's own process, unless the objective weighs its steps or states differently."""
    if model.time != "steps":
        from bellwright.solvers.timed.process import TimedProcess  # a solve in steps starts sooner without it

        return TimedProcess.of(model, objective, device)
    return (process_of if objective.is_stationary else _by_step)(model, objective, device, ranks)


def _waiting_in(dynamics: Dynamics, states: Mask) -> Dynamics:
    """Unrolled dynamics in which these states lead to themselves at the next step, with each of their entries."""
    rows, n_states = dynamics.rows, len(states)
    origins = dynamics.pair_state.repeat(np.diff(rows.offsets))
    waits = states[origins % n_states] & (origins < dynamics.n_states - n_states)
    successors = np.where(waits, origins + n_states, rows.successors)
    return replace(dynamics, rows=rows._replace(successors=frozen(successors)))
