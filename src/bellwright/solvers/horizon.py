"""A fixed number of steps, by backward induction: `Horizon`, and `Reach` within so many steps."""

from __future__ import annotations

import math

import numpy as np

from bellwright.certify import Interval, Verdict
from bellwright.certify.horizon import ALIKE, SETTLED_AFTER, Errors, Outlook, Stage, Step, carried, outlook
from bellwright.certify.interval import rounded_up
from bellwright.certify.tolerance import USELESS_WIDTH, check_size
from bellwright.graph.reachability import Graph
from bellwright.model import Horizon, ModelError, Policy, Reach, Schedule
from bellwright.model.by_step import SMALL_STEP
from bellwright.model.schedule import Choices
from bellwright.operators import Backup, Space
from bellwright.runtime.arrays import Index, Mask, Vector
from bellwright.solvers.driver import Proposal, Proposals
from bellwright.solvers.problem import Answer, Problem
from bellwright.solvers.process import Process, turn_before
from bellwright.solvers.solution import Round

METHOD = "backward_induction"
METHODS = ("auto", METHOD, "value_iteration", "iteration", "direct")  # all one and the same here
BATCHED_ENTRIES = 500_000  # a small model takes as many steps in one call as read this much


def solve_horizon(objective: Horizon, problem: Problem) -> Answer:
    """The best policy for each step, or the value of a given one."""
    last = objective.last_values(problem.model)
    answer = _induced(problem, problem.process, last)
    is_resting = problem.model.terminal & (last == 0)
    answer.interval.lower[is_resting] = answer.interval.upper[is_resting] = 0
    return answer


def solve_within(objective: Reach, problem: Problem) -> Answer:
    """A horizon on a process in which arrival is final. The graph says where the target is out of reach."""
    target, ended = objective.ends(problem.model)
    process = problem.process.stopped_in(ended, objective)
    answer = _induced(problem, process, objective.last_values(problem.model), ended)
    if problem.model.is_stationary:
        graph = Graph(problem.process.model.dynamics)
        search = graph.forced_towards if problem.sign < 0 and process.has_choices else graph.reaching
        attractor = search(target, graph.pairs_at(~ended))
        in_reach = attractor.states & (attractor.steps <= objective.n_steps)
    else:
        in_reach = target | ~(ended | problem.model.terminal)
    possible = Interval(target.astype(np.float64), in_reach.astype(np.float64))
    lower, upper = (np.clip(bound, *possible.signed(problem.sign)) for bound in answer.interval)
    return answer._replace(interval=Interval(lower, upper))


def _induced(problem: Problem, process: Process, last: Vector, ended: Mask | None = None) -> Answer:
    """The answer over the objective's steps, from these values at the end."""
    if problem.method not in METHODS:
        raise ModelError(f"the method {problem.method!r} does not apply to a Horizon. Use {METHOD!r} or 'auto'.")
    model, steps, last = problem.process.model, problem.objective.n_decisions, problem.sign * last
    assert steps is not None
    choices = problem.process.recorder(steps)
    if steps == 0:
        check_size(float(np.abs(last).max()))
        idle = Schedule(model, model.dynamics.first_pair[:-1], None, choices)
        return Answer(Interval(last + 0.0, last + 0.0), idle, 0.0, True, method=METHOD)

    induction = BackwardInduction(problem, process, choices, last)
    problem.run.drive(induction.proposals(), induction.certify, induction.round)
    # The schedule has every step that was worked out, so the bounds must be those of the last, not of the narrowest.
    stage, verdict, one_step_less = induction.latest
    interval, space = verdict.certificate().interval, induction.space
    loss = rounded_up(space.range(space.put(interval.upper - interval.lower)).high)
    is_accurate = verdict.is_accurate
    if problem.tolerance.absolute is not None:
        is_accurate &= loss <= problem.tolerance.absolute
    elif is_accurate and stage.done < steps:  # the rounding of the steps that were leapt over may drown the values
        is_accurate = not 0 < USELESS_WIDTH * space.range(space.put(interval.middle)).magnitude < loss
    if (policy := problem.given) is None:
        first = choices.at(0)
        policy = Schedule(model, first.choice, first.weights, choices)
    following = one_step_less().interval
    if ended is not None:
        following.lower[ended] = following.upper[ended] = last[ended]
    return Answer(interval, policy, loss, is_accurate, problem.lookahead(following, ended), METHOD)


class BackwardInduction:
    """Backs up one step after another, from the last, each with its own equation, and records what is chosen."""

    latest: Outlook
    space: Space
    _resumable: tuple[Stage, Vector]  # always with a step left to do, which gives the bounds

    def __init__(self, problem: Problem, process: Process, choices: Choices, last: Vector) -> None:
        self._problem, self._process, self._choices, self._steps = problem, process, choices, len(choices)
        self._turns, run = process.turns(self._steps), problem.run
        self._may_batch = run.trace is None and run.checkpoint is None and run.max_rounds == math.inf
        self._may_stack = True  # until the process has once refused
        done, errors = 0, Errors()
        if run.checkpoint:
            from bellwright.solvers.checkpoints import stages

            run.checkpoint.snapshot = lambda: stages.snapshot(*self._resumable, self.space, choices, run.ranks.team)
            if run.checkpoint.resumed:
                done, errors, last = stages.resume(run.checkpoint.resumed, choices)
        self._enter(self._steps - done - 1)
        self.space = self._equation.operator.space
        values = self.space.put(last)
        self._stage = Stage(done, errors, self.space.range(values))
        self._resumable = self._stage, values

    def proposals(self) -> Proposals:
        values = self._resumable[1]
        while (step := self._steps - self._stage.done - 1) >= 0:
            if step < self._turn:
                self._enter(step)
            if self._may_batch:
                values = self._batch(values, step - self._turn) if step > self._turn else self._stack(values, step)
            backup = self._equation.operator.backup(values)
            yield Proposal(backup)
            values = backup.image

    def certify(self, backup: Backup) -> Verdict:
        before, is_stationary = self._stage, self._turns is None
        if self._is_recording:
            self._choices.record(before.done + 1, self.space.get(backup.choice), backup.values)
        left = self._steps - before.done - 1
        self.latest = outlook(self._equation, self._step, before, backup, left, is_stationary)
        self._stage, verdict, _ = self.latest
        self._resumable = (before, backup.values) if verdict.is_accurate else (self._stage, backup.image)
        return verdict

    def round(self, proposal: Proposal, verdict: Verdict) -> Round:
        given, certificate, step = self._problem.given, verdict.certificate(), self._steps - self._stage.done
        if isinstance(given, Schedule):
            policy = given.steps[step]
        else:
            model = self._problem.process.model.at(step)
            policy = Policy.unchecked(model, certificate.choice, proposal.backup.log_weights)
        return self._problem.round(self.space.get(proposal.backup.image), certificate, policy)

    @property
    def _is_recording(self) -> bool:
        return self._problem.given is None and (self._process.has_choices or self._stage.done == 0)

    def _enter(self, step: int) -> None:
        """Take up the equation of this step."""
        self._turn = turn_before(self._turns, step)
        objective = self._problem.objective
        self._equation = self._process.equation(objective.step_discount if objective.is_stationary else 1.0, step)
        self._step = Step.of(self._equation)

    def _batch(self, values: Vector, most: int) -> Vector:
        """Take up to so many steps in one call, if the model is so small that a call costs more than a step."""
        operator, done = self._equation.operator, self._stage.done
        unchecked = max(SETTLED_AFTER, done // 4)  # steps with no look at whether the values have settled
        count = min(most, unchecked, BATCHED_ENTRIES // (operator.entries + len(values)))
        if count <= 1 or (backups := operator.backups(values, count)) is None:
            return values
        self._took(self._step, backups.ranges, backups.offsets, backups.values)
        return backups.image

    def _stack(self, values: Vector, last: int) -> Vector:
        """The same for small steps that differ, from this one back."""
        operator = self._equation.operator
        if not (self._may_stack and last and operator.is_local and operator.entries <= SMALL_STEP):
            return values
        if (stacked := self._process.stack(last)) is None:
            self._may_stack = False
            return values
        stack, worst = stacked
        values, ranges, offsets = stack.backups(values)
        self._took(worst, ranges, offsets, discounts=stack.discounts[::-1].max(axis=1))
        self._enter(last - len(ranges))
        return values

    def _took(
        self, step: Step, ranges: Vector, offsets: Index, values: Vector | None = None, discounts: Vector = ALIKE
    ) -> None:
        """Account for the steps of one call."""
        if self._is_recording:
            self._choices.record_each(self._stage.done + 1, offsets, values)
        self._stage, _ = carried(self._stage, step, ranges, discounts)
        self._problem.run.rounds += len(ranges)
