"""The long-run average where all states have the same gain, which takes no graph and no stored rows.

For any `h`, each state's best gain lies between the least and the most of `T h - h`, and the greedy policy earns at
least the least (Odoni). A backup of `v` at a discount just below 1 is an undiscounted one of `h = discount * v`.
"""

from __future__ import annotations

from dataclasses import replace
from functools import cache, partial

import numpy as np

from bellwright.certify import Certificate, Equation, Interval, Verdict
from bellwright.certify.gain import odoni
from bellwright.certify.tolerance import RELATIVE_WIDTH
from bellwright.model import Average, Policy
from bellwright.operators import Backup
from bellwright.solvers import methods
from bellwright.solvers.driver import Proposal
from bellwright.solvers.lookahead import Lookahead
from bellwright.solvers.problem import Answer, Problem
from bellwright.solvers.solution import Round
from bellwright.solvers.undiscounted.average import Bias, bias_of
from bellwright.solvers.undiscounted.methods import REGULARISATIONS

CLOSED = 1e-3  # of the width allowed for a typical reward: bounds at their rounding floor count as closed within this


def solve_for_one_gain(objective: Average, problem: Problem) -> Answer | None:
    """None if the bounds do not close, as when gains differ, or if the method is one for stored rows."""
    if problem.method != "auto":
        return None
    values, gap = None, np.inf
    for regularisation in REGULARISATIONS:
        equation = problem.process.equation(1 - regularisation)
        operator, certifier = equation.operator, _Certifier(problem, equation)
        start = methods.Start.on(operator.space, values, problem.start_choice, problem.techniques, problem.run)
        verdict = problem.run.drive(methods.auto(operator, start), certifier, certifier.round)
        if verdict.is_accurate or problem.run.is_over():
            return _answer(objective, problem, verdict)
        if not verdict.gap < gap / 2:
            break
        values, gap = certifier.latest.values, verdict.gap
    return None


class _Certifier:
    latest: Backup

    def __init__(self, problem: Problem, equation: Equation) -> None:
        self._problem, self._equation = problem, equation

    def __call__(self, backup: Backup) -> Verdict:
        self.latest, rewards = backup, self._equation.operator.reward_range
        gain, error = odoni(self._equation, backup)
        size = max(gain.low, -gain.high, 0.0)
        wanted = self._problem.tolerance.width(size, rewards.span)
        if self._problem.tolerance.absolute is None:  # a gain of 0 has no digits
            wanted = max(wanted, min(5 * error, CLOSED * RELATIVE_WIDTH * rewards.magnitude))
        floor = 2 * error + (1 - self._equation.operator.discount) * backup.extent.span
        interval = partial(np.full, len(backup.values))
        return Verdict(
            gap=gain.span,
            goal=max(wanted - floor, floor) / 2,
            is_accurate=gain.span <= wanted,
            is_at_floor=backup.residual.span <= floor / 2,
            may_stall=True,
            certificate=lambda: Certificate(Interval(interval(gain.low), interval(gain.high)), backup.choice),
        )

    def round(self, proposal: Proposal, verdict: Verdict) -> Round:
        certificate = verdict.certificate()
        policy = Policy.unchecked(self._problem.process.model, certificate.choice)
        return self._problem.round(certificate.interval.middle, certificate, policy)


def _answer(objective: Average, problem: Problem, verdict: Verdict) -> Answer:
    interval, choice = verdict.certificate()
    policy = Policy.unchecked(problem.process.model, choice)

    @cache  # the bias takes the rows of the policy, so it is only worked out when it is read
    def bias() -> Bias:
        process = problem.process.under(policy) if problem.given is None else problem.process
        chain = process.stored(objective)
        equation = Equation.undiscounted(chain.dynamics, chain.rewards, chain.error)
        values, bounds = bias_of(replace(problem, process=chain), equation, chain.dynamics.first_pair[:-1])
        return Bias(problem.sign * values + 0.0, bounds.signed(problem.sign))

    def lookahead() -> Lookahead:
        (lower, upper), gain = bias().interval, interval.signed(problem.sign)
        lower, upper = np.nextafter(lower - gain.upper, -np.inf), np.nextafter(upper - gain.lower, np.inf)
        return Lookahead(objective.reward, 1.0, lower, upper, problem.sign < 0)

    extras = {"bias": lambda: bias().values, "bias_bounds": lambda: tuple(bias().interval)}
    return Answer(interval, policy, verdict.gap, verdict.is_accurate, lookahead, extras=extras)
