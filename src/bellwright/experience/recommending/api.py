"""Proposing policies, judging them, and keeping the surest. docs/logs.md gives the reasons why the bound holds."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from bellwright.experience.arguments import Seed, check_confidence, generator_of
from bellwright.experience.logs.censoring import UNKNOWN_SHARE
from bellwright.experience.logs.log import Log, check_log
from bellwright.experience.logs.resampling import random_half
from bellwright.experience.markov.api import markov_test
from bellwright.experience.recommending.empirical import EmpiricalModel
from bellwright.experience.recommending.gain import gain_of
from bellwright.experience.recommending.problem import Problem
from bellwright.experience.recommending.proposal import best_policy, best_rule
from bellwright.experience.recommending.result import Recommendation
from bellwright.model import Labels, ModelError, Objective, Policy, PolicyLike
from bellwright.runtime.arrays import Vector
from bellwright.runtime.messages import ColumnOption, Option

# Shares of the allowed error, which sum to 1 with two halves. The last bound has a high cost, and so misses it least.
HALF_SHARE, RULE_SHARE, WHOLE_SHARE = 0.3, 0.3, 0.1


class Candidate(NamedTuple):
    """A proposed policy, with its estimated gain and a lower bound on that."""

    policy: Vector
    gain: float
    lower: float


def recommend(
    log: Log,
    objective: Objective,
    *,
    confidence: float = 0.95,
    seed: Seed = None,
    baseline: PolicyLike = None,
    start: Any = None,
    order: int = 1,
) -> Recommendation:
    """Find a policy that departs from the baseline only where the `log` supports it, or else keep the baseline.

    The `Recommendation` has the policy, its estimated gain, and a lower bound on the gain that allows for the policy
    having been chosen from the same log. This assumes that nothing unlogged drove the logged actions.

    - `objective`: `Discounted`, `Total`, `Until`, or `Reach` without a step limit.
    - `confidence`: the probability with which the bound holds.
    - `seed`: decides how the log is split. Trying seeds until one pleases voids the confidence.
    - `baseline`: the present policy. By default it takes each action as often as the log does in that state.
    - `start`: a state or a distribution from which to count the gain. By default, where the logged episodes start.
    - `order`: make the last so many steps the state, as in `fit`.

    Raises `ModelError` if the log has no actions or rewards, if it shows signs that episodes ended although it does not
    say so (see `terminal` and `ended` of `read_log`), or if without a discount some state leads to no end.
    """
    error, rng = 1 - check_confidence(confidence), generator_of(seed)
    if check_log(log).action is None:
        raise ModelError(
            "the log has no actions to choose among. Name their column with " + ColumnOption("action") + "."
        )
    problem = Problem.of(log, objective, baseline, start, order)
    whole = EmpiricalModel.of(problem)
    if whole.baseline is None:
        state = problem.skeleton.states[int((whole.chain(problem.baseline).endless() & problem.visited).argmax())]
        raise ModelError(
            f"nothing in the log leads from state {state!r} to an end, so without a discount its value is not known.\n"
            "Name the states in which episodes end with " + Option("terminal") + ", or use a discount."
        )
    policy = present = Policy.from_weights(problem.skeleton, problem.baseline)
    best = max([Candidate(problem.baseline, 0.0, 0.0), *_candidates(whole, error, rng)], key=lambda found: found.lower)
    if best.lower > 0:
        policy = Policy.from_weights(problem.skeleton, best.policy)
    value = problem.sign * float(problem.start @ (whole.baseline.values + problem.head_start))
    is_known = whole.baseline.occupancy[problem.visits == 0].sum() <= UNKNOWN_SHARE
    return Recommendation(
        policy=policy,
        baseline=present,
        gain=best.gain,
        gain_lower=best.lower,
        confidence=confidence,
        baseline_value=value if is_known else math.nan,
        order=int(order),
        notes=(*log.notes, *_notes(problem)),
        _visits=problem.visits,
        _test=partial(markov_test, log, seed=seed if isinstance(seed, Integral) else rng, order=order),
    )


def _candidates(whole: EmpiricalModel, error: float, rng: np.random.Generator) -> Iterator[Candidate]:
    """Four policies, all of whose bounds hold but with probability `error`."""
    side = random_half(whole.problem.log, rng)
    halves = [EmpiricalModel.of(whole.problem, rows, whole) for rows in (side, ~side)]
    log_odds, held_out = -math.log(HALF_SHARE * error), 0.0
    for proposer, judge in (halves, halves[::-1]):
        policy = best_policy(proposer).policy
        if (judged := gain_of(policy, judge)) and (overall := gain_of(policy, whole)):
            # The whole log flatters the proposal, so it may only lower the figures. That tempers a lucky judge.
            lower = min(judged.lower(log_odds), overall.lower(log_odds))
            yield Candidate(policy, min(judged.estimate, overall.estimate), lower)
            held_out += judged.estimate / 2

    # No steps are left to judge what the whole log proposes, so the bound must hold for all that it might have been.
    policy, cost = best_rule(whole)
    if overall := gain_of(policy, whole):
        yield Candidate(policy, overall.estimate, overall.lower(cost - math.log(RULE_SHARE * error)))
    policy, cost = best_policy(whole)
    if overall := gain_of(policy, whole):
        lower = overall.lower(cost - math.log(WHOLE_SHARE * error))
        yield Candidate(policy, min(max(held_out, lower), overall.estimate), lower)


def _notes(problem: Problem) -> Iterator[str]:
    states, dead_ends = problem.skeleton.states, problem.dead_ends & problem.visited
    if dead_ends.any():
        yield (
            f"No step from {Labels(states.take(np.flatnonzero(dead_ends)))} was seen, so the bound assumes the "
            "worst there. If episodes really end there, say so with " + Option("terminal") + "."
        )
    if (untried := (problem.visits == 0) & (problem.over_pairs(problem.visits) > 0)[problem.pair_state]).any():
        pair = int(untried.argmax())
        yield (
            f"The baseline takes actions that the log never does, such as {problem.skeleton.action_of(pair)!r} in "
            f"state {states[int(problem.pair_state[pair])]!r}, so the bound assumes the best of them."
        )
    if not problem.skeleton.has_choices:
        yield "The log has only one action in each state, so more of the same data cannot show a better one."
