"""The discounted objective: the method that was asked for, and then ways past rounding where it falls short."""

from __future__ import annotations

from functools import partial

import numpy as np

from bellwright.certify import Certificate, Equation, Interval, Tolerance, Verdict
from bellwright.certify.discounted import exact_bracket, macqueen
from bellwright.certify.tolerance import RELATIVE_WIDTH
from bellwright.model import Discounted, Policy
from bellwright.operators import Operator, Space
from bellwright.solvers import methods
from bellwright.solvers.driver import Proposal
from bellwright.solvers.methods.in_place import OrderedSweeps
from bellwright.solvers.problem import Answer, Problem
from bellwright.solvers.solution import Round

REFINEMENTS = 4  # each gains up to 16 digits
WIDENING = 8  # how much wider the bounds may become, at the rounding floor, for the sake of the policy


def solve_discounted(objective: Discounted, problem: Problem) -> Answer:
    equation = problem.process.equation(objective.discount)
    operator, method = equation.operator, problem.process.method(problem.method)
    start = methods.Start.on(
        operator.space, problem.start_values, problem.start_choice, problem.techniques, problem.run
    )
    verdict = _solved(problem, equation, problem.tolerance, method, start)
    (interval, choice), is_accurate = verdict.certificate(), verdict.is_accurate
    if not is_accurate and equation.error.rows and not problem.run.is_over():
        interval = _narrowed_state_by_state(problem, equation, interval)
        is_accurate = _is_within(operator.space, interval, problem.tolerance)
    scale = 0.0 if is_accurate else operator.smallest_reward
    policy = Policy.unchecked(problem.process.model, choice, verdict.log_weights)
    return Answer(interval, policy, verdict.gap, is_accurate, problem.lookahead(interval), scale=scale)


def _solved(
    problem: Problem, equation: Equation, tolerance: Tolerance, method: methods.Method, start: methods.Start
) -> Verdict:
    """The method's best verdict, improved by iterative refinement for as long as that is needed and helps."""
    best, operator = _drive(problem, equation, tolerance, method, start), equation.operator
    for _ in range(REFINEMENTS):
        if best.is_accurate or problem.run.is_over():
            break
        interval = best.certificate().interval
        # Rounding can leave states short of their digits that are worth next to nothing beside any reward.
        may_rest = tolerance.absolute is None and best.may_stall
        if may_rest and _is_within(operator.space, interval, tolerance, operator.smallest_reward):
            return _with_small_values_resolved(problem, equation, best, interval)
        if (remainder := equation.remainder(operator.space.put(interval.middle))) is None:
            break
        problem.techniques.add("refinement")
        finer = _drive(problem, remainder, tolerance, problem.process.method("auto"), start.afresh())
        if not finer.gap < best.gap:
            break
        best = finer
    return best


def _drive(
    problem: Problem, equation: Equation, tolerance: Tolerance, method: methods.Method, start: methods.Start
) -> Verdict:
    certify, describe = partial(macqueen, equation, tolerance), partial(_round, problem, equation)
    verdict: Verdict = problem.run.drive(method(equation.operator, start), certify, describe)
    return verdict


def _round(problem: Problem, equation: Equation, proposal: Proposal, verdict: Verdict) -> Round:
    get, (interval, greedy) = equation.operator.space.get, verdict.certificate()
    is_whole = not proposal.is_relative and equation.base is None
    values = get(proposal.backup.values) if is_whole else interval.middle
    choice = greedy if proposal.policy is None else get(proposal.policy)
    policy = Policy.unchecked(problem.process.model, choice, verdict.log_weights)
    return problem.round(values, Certificate(interval, choice), policy)


def _is_within(space: Space, interval: Interval, tolerance: Tolerance, smallest_reward: float = 0.0) -> bool:
    """Whether each state has its digits, or else a width that is negligible beside this reward."""
    lower, upper = (space.range(space.put(bound)) for bound in interval)
    negligible = RELATIVE_WIDTH * min(smallest_reward, upper.high - lower.low)
    allowed = np.maximum(tolerance.widths(interval, spread=lower.high - upper.low), negligible)
    return not space.sum(space.put(interval.widths > allowed))


def _with_small_values_resolved(problem: Problem, equation: Equation, best: Verdict, interval: Interval) -> Verdict:
    """Far from every reward, values such as 1e-40 still tell which way to go.

    The bounds cannot resolve them. But if rewards have one sign, nothing cancels, and sweeps that start those states
    from 0 give each its own digits.
    """
    operator, (lower, upper) = equation.operator, interval
    ordered = OrderedSweeps.of(operator, problem.techniques, problem.run)
    is_lost = (upper - lower > RELATIVE_WIDTH * np.abs(upper)).any()
    if ordered is None or not (is_lost and problem.process.has_choices) or _has_both_signs(operator):
        return best
    values = ordered.resolve(np.where((lower > 0) | (upper < 0), interval.middle, 0.0))
    candidate = macqueen(equation, problem.tolerance, operator.backup(values))
    return candidate if candidate.gap <= WIDENING * best.gap else best


def _has_both_signs(operator: Operator) -> bool:
    low, high = operator.reward_range
    return low < 0 < high


def _narrowed_state_by_state(problem: Problem, equation: Equation, interval: Interval) -> Interval:
    """Narrow the bounds of an inexact equation by solving two exact ones on either side of it."""
    if (bracket := exact_bracket(equation, interval)) is None:
        return interval
    run, (lower, upper) = problem.run, interval

    def bounds_of(exact: Equation) -> Interval:
        start = methods.Start(None, None, methods.Techniques(), run)
        return _solved(problem, exact, problem.tolerance.share(0.25), methods.auto, start).certificate().interval

    with run.unrecorded():
        lower = np.maximum(lower, bounds_of(bracket[0]).lower)
        if not run.is_over():
            upper = np.minimum(upper, bounds_of(bracket[1]).upper)
    return Interval(lower, upper)
