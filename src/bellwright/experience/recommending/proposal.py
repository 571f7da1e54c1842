"""The policies that some of a log's steps suggest.

How one is found affects only how often a gain is shown. The confidence depends on its `cost` alone.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bellwright.experience.recommending.evaluation import EmpiricalModel
from bellwright.model import Discounted, Draft, Labels, Rows, assemble
from bellwright.runtime.arrays import Index, Vector
from bellwright.solvers import solve
from bellwright.solvers.errors import best_effort

LEAST_VISITS = 10  # an action seen less often in a state is never proposed there
PESSIMISM = 0.4  # in standard errors, what a departure must earn: more makes fewer and surer changes
ROUNDS = 2  # the errors depend on the values, which the first round takes from the baseline
TIE = 1e-7  # of the range of outcomes: a departure that earns less is a tie, which the baseline wins
HIGHEST_DISCOUNT = 0.9999  # keeps a loop that merely looks endless from being worth infinitely much
EXPECTED_EXCEPTIONS = 0.2  # to a simple rule: more makes rules with exceptions cheaper, and those without dearer
OPPOSED_ERRORS = 2.5  # a state is an exception if its own steps speak against the rule by so many standard errors


class Suggestion(NamedTuple):
    """A policy, and the price of evaluating it on the steps that suggested it.

    Each policy of a kind has a weight that no outcome affects, and the weights sum to 1 at most. If each gets that
    share of the allowed error, the bounds hold for all of them at once. The cost is minus the weight's logarithm.
    """

    policy: Vector
    cost: float


def best_policy(model: EmpiricalModel) -> Suggestion:
    """The best policy when each state may keep the baseline for nothing, or take one action at a pessimism penalty."""
    from scipy import sparse

    problem = model.problem
    cost = float(np.log1p(problem.over_pairs(problem.departures.astype(np.float64))).sum())  # all weigh the same
    options = np.flatnonzero(problem.departures & (model.visits >= LEAST_VISITS))
    if not len(options) or model.baseline is None:
        return Suggestion(problem.baseline, cost)
    n_states, values = len(problem.ends), model.baseline.values
    matrix = sparse.vstack([model.under(problem.baseline), model.transitions[options]], format="csr")
    draft = Draft(
        states=Labels(n_states),
        actions=Labels(len(options) + 1, "action"),
        pair_state=np.append(np.arange(n_states), problem.pair_state[options]),
        pair_action=np.append(np.zeros(n_states, np.int64), np.arange(len(options)) + 1),
        rows=Rows.of(matrix.indptr, matrix.indices, matrix.data),
    )
    for _ in range(ROUNDS):
        penalised = model.rewards - PESSIMISM * _standard_errors(model, values) - TIE * _extent(model, values)
        draft.pair_rewards = {
            "reward": np.append(problem.over_pairs(problem.baseline * model.rewards), penalised[options])
        }
        choices = assemble(draft)
        solution = best_effort(solve, choices, Discounted(min(problem.discount, HIGHEST_DISCOUNT)))
        values = solution.values
    choice: Index = choices.pair_action[solution.policy.choice]
    return Suggestion(problem.switched(options[choice[choice > 0] - 1]), cost)


def best_rule(model: EmpiricalModel) -> Suggestion:
    """The most promising rule that takes one action in every state, but in those whose own steps are few or opposed.

    There are so few rules that they cost little, and so they can show a gain that is spread too thinly over the states
    for any one to show its part. "Each state's usual action" must not be a rule: a logger that learns makes the lucky
    action the usual one.
    """
    problem, old = model.problem, model.baseline
    if old is None or not problem.departures.any():
        return Suggestion(problem.baseline, 0.0)
    pair = np.flatnonzero(problem.departures)
    _, rule = np.unique(problem.skeleton.pair_action[pair], return_inverse=True)
    advantages, errors = model.advantages(old.values)[pair], _standard_errors(model, old.values)[pair]
    follows = (model.visits[pair] >= LEAST_VISITS) & (advantages > -OPPOSED_ERRORS * errors)

    # The rules weigh the same, and each state of one is an exception with a small chance.
    states, exceptions = np.bincount(rule), np.bincount(rule, ~follows)
    chance = EXPECTED_EXCEPTIONS / states
    costs = np.log(len(states)) - exceptions * np.log(chance) - (states - exceptions) * np.log1p(-chance)
    weights = problem.over_pairs(old.occupancy)[problem.pair_state[pair]] * follows
    gains, variances = np.bincount(rule, weights * advantages), np.bincount(rule, (weights * errors) ** 2)
    best = np.where(exceptions < states, gains - np.sqrt(2 * costs * variances), -np.inf).argmax()
    return Suggestion(problem.switched(pair[follows & (rule == best)]), float(costs[best]))


def _standard_errors(model: EmpiricalModel, values: Vector) -> Vector:
    """Of each pair's Q-value less the baseline's."""
    problem, visits = model.problem, np.maximum(model.visits, 1)
    variance = model.variance(1.0, problem.discount * values[problem.successors]) / visits
    # One more step, at the far end of the range, keeps a few steps that agree from looking certain.
    variance += (_extent(model, values) / (visits + 1)) ** 2
    of_baseline = problem.over_pairs(problem.baseline**2 * variance)[problem.pair_state]
    return np.sqrt(np.maximum((1 - 2 * problem.baseline) * variance + of_baseline, 0))


def _extent(model: EmpiricalModel, values: Vector) -> float:
    """The range of a step's reward plus its next value."""
    lowest, highest = model.reward_range
    return float(highest - lowest + model.problem.discount * np.ptp(values[model.problem.visited]))
