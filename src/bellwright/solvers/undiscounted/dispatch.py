"""From the user's objective and sign to a maximisation, and back."""

from __future__ import annotations

from functools import cache, partial

import numpy as np

from bellwright.graph.end_components import end_components
from bellwright.graph.reachability import Graph
from bellwright.model import Average, Model, ModelError, Objective, Policy, Reach, Total, Until
from bellwright.model.endings import ends_of
from bellwright.model.objectives import RewardObjective
from bellwright.model.per_state import mask_over
from bellwright.runtime.arrays import Mask, Vector, frozen
from bellwright.runtime.rounding import UNIT_ROUNDOFF
from bellwright.solvers import methods
from bellwright.solvers.accuracy import widths
from bellwright.solvers.driver import Bounds
from bellwright.solvers.lookahead import Lookahead
from bellwright.solvers.solution import Round
from bellwright.solvers.task import Answer, Task, signed
from bellwright.solvers.undiscounted.average import methods as average
from bellwright.solvers.undiscounted.average.bias import Bias, bias_of
from bellwright.solvers.undiscounted.average.settling import Settling
from bellwright.solvers.undiscounted.decimals import Eliminated, Process, Quantity, in_decimals
from bellwright.solvers.undiscounted.job import Job, Outcome
from bellwright.solvers.undiscounted.reach import solve_reach
from bellwright.solvers.undiscounted.stopping import search
from bellwright.solvers.undiscounted.total import solve_total, solve_until
from bellwright.solvers.undiscounted.within import solve_within


def solve_undiscounted(task: Task, objective: Objective) -> Answer:
    """Solve `Total`, `Reach`, `Until` or `Average`."""
    if isinstance(objective, Reach) and objective.within is not None:
        return solve_within(task, objective)
    if not isinstance(objective, Reach | Total | Until | Average):
        raise TypeError(f"an objective such as bw.Discounted(0.99) is needed, not {objective!r}.")
    _check_method(task, objective)
    model, graph, minimize = task.model, Graph(task.model.dynamics), objective.minimizes(task.model)
    job = Job(task, methods.Chosen(), -1.0 if minimize else 1.0, partial(_round, model, minimize))
    if isinstance(objective, Reach):
        target, ended = ends_of(model, objective)
        return _answer(job, solve_reach(job, graph, target, ended), objective, ended)
    given = model.reward(objective.reward).per_pair
    rewards = frozen(0.0 - given) if minimize else given
    if isinstance(objective, Average):
        outcome = Settling(job, graph, job.equation(rewards), end_components(graph)).solve()
        answer = _answer(job, _in_more_digits(job, objective, outcome, Eliminated.gain), objective, None)
        return _with_bias(job, objective, answer)
    goal = mask_over(model.states, objective.target, model.sets) if isinstance(objective, Until) else None
    outcome = solve_total(job, graph, rewards) if goal is None else solve_until(job, graph, rewards, goal)
    return _answer(job, _in_more_digits(job, objective, outcome, Eliminated.total), objective, goal)


def _in_more_digits(job: Job, objective: RewardObjective, outcome: Outcome, quantity: Quantity) -> Outcome:
    """The last resort for a chain. Unlike exact fractions, it serves a random policy and thousands of states."""
    model, (lower, upper, choice) = job.task.model, outcome.bounds
    if not outcome.is_lacking or model.has_choices:
        return outcome
    is_decided = None if isinstance(objective, Average) else lower == upper
    process = _process(job, objective, Policy.of(model, None), job.sign)
    if (found := in_decimals(quantity, process, model.dynamics.pair_rows(), is_decided)) is None:
        return outcome
    job.chosen.add("more digits")
    np.fmax(lower, found[0], out=lower, where=lower < upper)
    np.fmin(upper, found[1], out=upper, where=lower < upper)
    return Outcome(Bounds(lower, upper, choice), False)


def _process(job: Job, objective: RewardObjective, policy: Policy, sign: float = 1.0) -> Process:
    policy = policy if job.task.given is None else job.task.given
    return Process(policy, sign * policy.model.reward(objective.reward).per_pair)


def _with_bias(job: Job, objective: Average, answer: Answer) -> Answer:
    """The bias takes longer than the gain, so it is only worked out when it is read."""
    dynamics, choice = job.task.model.dynamics, answer.policy.choice
    rewards = job.task.model.reward(objective.reward).per_pair

    @cache
    def bias() -> Bias:
        chain = job.equation(rewards[choice])._replace(dynamics=dynamics.select(choice))
        return bias_of(job, chain, _process(job, objective, answer.policy))

    def lookahead() -> Lookahead:
        gain, doubt, (_, lower, upper) = answer.lower / 2 + answer.upper / 2, answer.upper - answer.lower, bias()
        model = job.task.with_actions
        relative = _rewards(model, objective) - gain[model.dynamics.pair_state]
        return Lookahead(relative, 1.0, lower - doubt, upper + doubt, job.sign < 0)

    return answer._replace(bias=lambda: bias().values, bias_bounds=lambda: bias()[1:], lookahead=lookahead)


def _check_method(task: Task, objective: Objective) -> None:
    methods.named(task.method)
    if task.method not in (usable := average.METHODS if isinstance(objective, Average) else search.METHODS):
        name = type(objective).__name__
        raise ModelError(f"the method {task.method!r} does not apply to {name}. Choose one of {', '.join(usable)}.")
    if task.method == "direct" and task.model.has_choices:
        raise ModelError("the method 'direct' evaluates one policy. To find the best, use 'policy_iteration'.")


def _answer(job: Job, outcome: Outcome, objective: Objective, ended: Mask | None) -> Answer:
    (lower, upper, choice), minimize = outcome.bounds, job.sign < 0
    loss = float(widths(lower, upper).max()) * (1 + 4 * UNIT_ROUNDOFF)
    lower, upper = signed(lower, upper, minimize)
    return Answer(
        lower=lower,
        upper=upper,
        policy=Policy(job.task.model, frozen(choice.astype(np.int32))),
        loss=loss,
        method=job.chosen.describe(job.task.method),
        is_accurate=outcome.is_accurate,
        lookahead=Lookahead(_rewards(job.task.with_actions, objective), 1.0, lower, upper, minimize, ended),
        scale=0.0 if outcome.is_accurate else float(np.abs(_rewards(job.task.model, objective)[choice]).max()),
    )


def _rewards(model: Model, objective: Objective) -> Vector:
    return (
        model.reward(objective.reward).per_pair if isinstance(objective, RewardObjective) else np.zeros(model.n_pairs)
    )


def _round(model: Model, minimize: bool, values: Vector, bounds: Bounds) -> Round:
    policy = Policy(model, frozen(bounds.choice.astype(np.int32)))
    return Round(0.0 - values if minimize else values, policy, *signed(bounds.lower, bounds.upper, minimize))
