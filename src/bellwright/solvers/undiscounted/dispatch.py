"""From the user's objective and sign to a maximisation, and back."""

from __future__ import annotations

from functools import cache

import numpy as np

from bellwright.graph.end_components import end_components
from bellwright.graph.reachability import Graph
from bellwright.model import Average, ModelError, Objective, Policy, Reach, Until
from bellwright.model.objectives import RewardObjective
from bellwright.runtime.arrays import Mask
from bellwright.solvers import methods
from bellwright.solvers.lookahead import Lookahead
from bellwright.solvers.problem import Answer, Problem
from bellwright.solvers.undiscounted.average import methods as average
from bellwright.solvers.undiscounted.average.bias import Bias, bias_of
from bellwright.solvers.undiscounted.average.settling import Settling
from bellwright.solvers.undiscounted.decimals import Eliminated, Process, Quantity, in_decimals
from bellwright.solvers.undiscounted.job import Bounds, Job, Outcome
from bellwright.solvers.undiscounted.reach import solve_reach
from bellwright.solvers.undiscounted.stopping import search
from bellwright.solvers.undiscounted.total import solve_total, solve_until


def solve_undiscounted(objective: Objective, problem: Problem) -> Answer:
    """Solve `Total`, `Reach`, `Until` or `Average`."""
    process = problem.process.stored(objective)
    _check_method(problem, objective)
    graph, job = Graph(process.dynamics), Job(problem, process, problem.round)
    if isinstance(objective, Reach):
        target, ended = objective.ends(process.model)
        return _answer(job, solve_reach(job, graph, target, ended), objective, ended)
    assert isinstance(objective, RewardObjective)
    rewards = process.rewards
    if isinstance(objective, Average):
        outcome = Settling(job, graph, job.equation(rewards), end_components(graph)).solve()
        answer = _answer(job, _in_more_digits(job, objective, outcome, Eliminated.gain), objective, None)
        return _with_bias(job, objective, answer)
    goal = objective.ends(process.model)[0] if isinstance(objective, Until) else None
    outcome = solve_total(job, graph, rewards) if goal is None else solve_until(job, graph, rewards, goal)
    return _answer(job, _in_more_digits(job, objective, outcome, Eliminated.total), objective, goal)


def _in_more_digits(job: Job, objective: RewardObjective, outcome: Outcome, quantity: Quantity) -> Outcome:
    """The last resort for a chain. Unlike exact fractions, it serves a random policy and thousands of states."""
    model, (lower, upper, choice) = job.process.model, outcome.bounds
    if not outcome.is_lacking or model.has_choices:
        return outcome
    is_decided = None if isinstance(objective, Average) else lower == upper
    process = _process(job, objective, Policy.of(model, None), job.sign)
    if (found := in_decimals(quantity, process, model.dynamics.pair_rows(), is_decided)) is None:
        return outcome
    job.techniques.add("more digits")
    np.fmax(lower, found[0], out=lower, where=lower < upper)
    np.fmin(upper, found[1], out=upper, where=lower < upper)
    return Outcome(Bounds(lower, upper, choice), False)


def _process(job: Job, objective: RewardObjective, policy: Policy, sign: float = 1.0) -> Process:
    policy = policy if job.process.given is None else job.process.given
    return Process(policy, sign * policy.model.reward(objective.reward).per_pair)


def _with_bias(job: Job, objective: Average, answer: Answer) -> Answer:
    """The bias takes longer than the gain, so it is only worked out when it is read."""
    dynamics, choice = job.process.model.dynamics, answer.policy.choice
    rewards = job.process.model.reward(objective.reward).per_pair

    @cache
    def bias() -> Bias:
        chain = job.equation(rewards[choice])._replace(dynamics=dynamics.select(choice))
        return bias_of(job, chain, _process(job, objective, answer.policy))

    def lookahead() -> Lookahead:
        gain, doubt, (_, lower, upper) = job.sign * answer.interval.middle, answer.interval.widths, bias()
        model = job.problem.model
        relative = objective.reward_in(model).per_pair - gain[model.dynamics.pair_state]
        return Lookahead(relative, 1.0, lower - doubt, upper + doubt, job.sign < 0)

    return answer._replace(
        extras={"bias": lambda: bias().values, "bias_bounds": lambda: bias()[1:]}, lookahead=lookahead
    )


def _check_method(problem: Problem, objective: Objective) -> None:
    methods.named(problem.method)
    if problem.method not in (usable := average.METHODS if isinstance(objective, Average) else search.METHODS):
        name = type(objective).__name__
        raise ModelError(f"the method {problem.method!r} does not apply to {name}. Choose one of {', '.join(usable)}.")
    if problem.method == "direct" and problem.process.has_choices:
        raise ModelError("the method 'direct' evaluates one policy. To find the best, use 'policy_iteration'.")


def _answer(job: Job, outcome: Outcome, objective: Objective, ended: Mask | None) -> Answer:
    interval, choice = outcome.bounds.certificate()
    return Answer(
        interval=interval,
        policy=job.problem.policy(choice),
        loss=interval.gap,
        is_accurate=outcome.is_accurate,
        lookahead=job.problem.lookahead(interval, ended),
        scale=0.0 if outcome.is_accurate else float(np.abs(job.process.rewards[choice]).max()),
    )
