"""A fixed number of steps, by backward induction."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Callable

from bellwright.model import Horizon, ModelError, Policy, Schedule
from bellwright.model.endings import terminal_values_of
from bellwright.model.schedule import Choices
from bellwright.operators import Backup, Operator
from bellwright.operators.cpu import CpuBellman
from bellwright.runtime.arrays import Index, Vector, frozen
from bellwright.runtime.rounding import UNIT_ROUNDOFF
from bellwright.solvers.accuracy import USELESS_WIDTH
from bellwright.solvers.driver import Certificate, Proposal, Proposals
from bellwright.solvers.induction import SETTLED_AFTER, Induction, Stage
from bellwright.solvers.lookahead import Lookahead
from bellwright.solvers.ranks import ALONE
from bellwright.solvers.solution import Round
from bellwright.solvers.task import Answer, Blur, Task, process_of, signed

METHODS = ("auto", "backward_induction", "value_iteration", "iteration", "direct")  # all one and the same here
BATCHED_ENTRIES = 500_000  # a small model takes as many steps in one call as read this much

OperatorOf = Callable[[int], tuple[Operator, Blur]]  # from a step


def solve_horizon(
    task: Task, objective: Horizon, schedule: Schedule | None = None, operator_of: OperatorOf | None = None
) -> Answer:
    """The best policy for each step, or the value of a given one. `operator_of` gives a step another operator."""
    model, run, minimize = task.model, task.run, objective.minimizes(task.model)
    if task.method not in METHODS:
        raise ModelError(f"the method {task.method!r} does not apply to a Horizon. Use 'backward_induction' or 'auto'.")
    if schedule is not None and len(schedule.steps) != objective.steps:
        raise ModelError(f"the policy covers {len(schedule.steps)} steps, but the horizon has {objective.steps}.")
    sign, last = -1.0 if minimize else 1.0, terminal_values_of(model, objective)
    choices = Choices(model, objective.steps)
    if objective.steps == 0:
        idle = Schedule(model, model.dynamics.first_pair[:-1], None, choices)
        return Answer(last, last.copy(), idle, 0.0, "backward_induction", True)

    steps = Steps(task, objective, sign, choices, schedule, operator_of)
    space, start = steps.bellman.space, Stage(0, (0.0, 0.0, 0.0), sign * last)
    if checkpoint := run.checkpoint:
        from bellwright.solvers.checkpoints import stages

        checkpoint.snapshot = lambda: stages.snapshot(induction.reached, space, choices, run.ranks.team)
        start = stages.resume(checkpoint.resumed, choices, model) if checkpoint.resumed else start
    start = start._replace(values=space.put(start.values))
    induction: Induction = Induction(steps.bellman, objective.steps, start, is_stationary=schedule is None)

    def describe(proposal: Proposal, certificate: Certificate) -> Round:
        lower, upper, choice = certificate.bounds()
        policy = Policy(model, frozen(choice)) if schedule is None else schedule.steps[-induction.done]
        return Round(sign * space.get(proposal.backup.image) + 0.0, policy, *signed(lower, upper, minimize))

    run.drive(steps.proposals(induction, start.values), lambda backup: steps.certify(induction, backup), describe)
    # The schedule has every step that was worked out, so the bounds must be those of the last, not of the narrowest.
    final, before = induction.latest, induction.before
    lower, upper, choice = final.bounds()
    loss = run.ranks.team.greatest(float((upper - lower).max())) * (1 + 4 * UNIT_ROUNDOFF)
    lower, upper = signed(lower, upper, minimize)
    resting = model.terminal & (last == 0)
    lower[resting] = upper[resting] = 0
    lookahead = Lookahead(objective.reward, objective.discount, *signed(*before()[:2], minimize), minimize)
    policy = Schedule(model, frozen(choice), None, choices) if schedule is None else schedule
    has_leapt = final.is_accurate and induction.done < objective.steps
    size = run.ranks.team.greatest(float(abs(lower + upper).max())) / 2 if has_leapt else 0.0
    is_useless = 0 < USELESS_WIDTH * size < loss  # the rounding of the steps that were leapt over
    is_accurate = final.is_accurate and (not is_useless if task.tol is None else loss <= task.tol)
    return Answer(lower, upper, policy, loss, "backward_induction", is_accurate, lookahead)


class Steps:
    """Backs up one step after another, from the last, each with its own operator, and records what is chosen."""

    def __init__(
        self,
        task: Task,
        objective: Horizon,
        sign: float,
        choices: Choices,
        schedule: Schedule | None,
        operator_of: OperatorOf | None,
    ) -> None:
        self._task, self._objective, self._choices, self._schedule = task, objective, choices, schedule
        self._sign = sign
        rewards = sign * task.model.reward(objective.reward).per_pair
        self.bellman = task.operator(task.model.dynamics, rewards, objective.discount)
        self._operator_of = operator_of or self._plain_operator
        # Ranks make each operator together, but their own schedules turn at different steps.
        is_by_step = operator_of is not None or (schedule is not None and task.run.ranks is not ALONE)
        self._turns = range(objective.steps) if is_by_step else [0] if schedule is None else schedule.turns()
        self._batch: tuple[Vector, Index] | None = None  # the ranges and choices of steps that are not yet counted
        self._may_batch = task.run.trace is None and task.run.checkpoint is None and task.run.max_rounds == math.inf

    def proposals(self, induction: Induction, values: Vector) -> Proposals:
        step, turn = self._objective.steps - induction.done - 1, None
        while step >= 0:
            if turn is None or step < turn:
                turn = self._turns[bisect_right(self._turns, step) - 1]
                self._operator, self._blur = self._operator_of(step)
            operator, self._batch = self._operator, None
            if self._may_batch and isinstance(operator, CpuBellman) and operator.is_small:
                unchecked = max(SETTLED_AFTER, induction.done // 4)  # steps with no look at whether values have settled
                count = min(step - turn, unchecked, BATCHED_ENTRIES // (operator.entries + len(values)))
                if count > 1:
                    values, ranges, choices = operator.backups(values, count)
                    self._batch, step = (ranges, choices), step - count
            backup = operator.backup(values)
            yield Proposal(backup)
            values, step = backup.image, step - 1

    def certify(self, induction: Induction, backup: Backup) -> Certificate:
        is_recorded = self._schedule is None and (self._task.model.has_choices or induction.done == 0)
        if self._batch is not None:
            ranges, choices = self._batch
            if is_recorded:
                self._choices.record_each(induction.done + 1, choices)
            induction.carry(self._operator, self._blur, ranges)
            self._task.run.rounds += len(ranges)
        if is_recorded:
            self._choices.record(induction.done + 1, self.bellman.space.get(backup.choice))
        return induction.certify(self._operator, self._blur, backup)

    def _plain_operator(self, step: int) -> tuple[Operator, Blur]:
        task, objective = self._task, self._objective
        if self._schedule is None:
            return self.bellman, task.blur
        process, blur = process_of(Policy.of(task.model, self._schedule.steps[step]), objective, task.run.ranks)
        rewards = self._sign * process.reward(objective.reward).per_pair
        return task.operator(process.dynamics, rewards, objective.discount), blur
