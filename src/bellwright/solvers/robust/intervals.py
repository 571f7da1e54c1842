"""From a radius or from limits to a model's rows with room around them."""

from __future__ import annotations

from dataclasses import replace
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from bellwright.model import Dynamics, Model, Reward, Rows
from bellwright.model.errors import refuse
from bellwright.operators.intervals import Intervals
from bellwright.runtime.arrays import Index, Vector, frozen, offsets_of, owners, positions, sums_by
from bellwright.runtime.rounding import UNIT_ROUNDOFF

SUM_SLACK = 1e-12  # limits whose sum is on the wrong side of 1 by no more than this were merely rounded


class IntervalRows(NamedTuple):
    """A model's rows moved to within their intervals, and the mean reward of each pair there."""

    dynamics: Dynamics
    rewards: Vector
    intervals: Intervals

    def negated(self) -> IntervalRows:
        extras = frozen(-self.intervals.extras)
        return IntervalRows(self.dynamics, -self.rewards, self.intervals._replace(extras=extras))


class Limits(NamedTuple):
    """The interval of each transition that may move."""

    pairs: Index
    successors: Index
    lower: Vector
    upper: Vector


def pair_name(model: Model, pair: int) -> str:
    """A pair as messages name it."""
    state, action = f"state {model.states[model.dynamics.pair_state[pair]]!r}", model.action_of(pair)
    return state if action is None else f"{state}, action {action!r}"


def interval_rows(model: Model, reward: Reward, uncertainty: float | Limits) -> IntervalRows:
    """From the limits of some transitions, or a radius for all."""
    if isinstance(uncertainty, Limits):
        return _within(model, reward, uncertainty)
    room, extras = frozen(np.array([uncertainty], np.float64)), np.zeros(0)
    if reward.per_entry is not None:
        extras = reward.per_entry - np.repeat(reward.per_pair, np.diff(model.dynamics.rows.offsets))
    return IntervalRows(model.dynamics, reward.per_pair, Intervals(room, room, frozen(extras)))


def _within(model: Model, reward: Reward, limits: Limits) -> IntervalRows:
    """Outcomes without limits keep their probability, and those that share a next state keep their proportions."""
    rows, n = model.dynamics.pair_rows(), np.int64(model.n_states)
    known = len(rows.successors)
    listed = np.concatenate([owners(rows.offsets) * n + rows.successors, limits.pairs * n + limits.successors])
    keys, places = np.unique(listed, return_inverse=True)
    given = np.bincount(places[:known], rows.probabilities, len(keys))
    lower, upper = given.copy(), given.copy()
    lower[places[known:]], upper[places[known:]] = limits.lower, limits.upper

    pairs = keys // n
    least, most = np.bincount(pairs, lower), np.bincount(pairs, upper)
    refuse(
        f"no probabilities fit the intervals of {pair_name(model, pair)}: their "
        + (f"lower limits sum to {least[pair]:.7g}" if least[pair] > 1 else f"upper limits sum to {most[pair]:.7g}")
        + ". Widen them, and give one for every outcome that may move."
        for pair in positions((least > 1 + SUM_SLACK) | (most < 1 - SUM_SLACK)).tolist()
    )
    is_alone = (np.bincount(limits.pairs, minlength=len(least)) == 1) & (np.bincount(pairs) > 1)
    refuse(
        f"{pair_name(model, pair)} has an interval for only one outcome, which cannot move while the others keep their "
        "probabilities. Give intervals to those that make up the difference too."
        for pair in positions(is_alone & (least < most)).tolist()
    )
    possible, rewards, extras = upper > 0, reward.per_pair, np.zeros(0)
    if reward.per_entry is not None:
        pays = _merged(places[:known], rows.probabilities, reward.per_entry, len(keys))
        extras = np.where(given > 0, pays, rewards[pairs])[possible]
    keys, pairs, lower, upper = keys[possible], pairs[possible], lower[possible], upper[possible]
    share = np.divide(1 - least, most - least, out=np.zeros(len(most)), where=most > least).clip(0, 1)
    centre = np.minimum(lower + share[pairs] * (upper - lower), upper)
    rows = Rows.of(offsets_of(np.bincount(pairs)), keys % n, centre)
    if len(extras):
        rewards = rows.sums(centre * extras)
        extras = extras - rewards[pairs]
    # The model's own row length and miss cover the rounding of what was taken over from it.
    longest = max(int(np.diff(rows.offsets).max()), model.dynamics.longest_row)
    miss = max(float(np.abs(rows.sums(centre) - 1).max()) + UNIT_ROUNDOFF, model.dynamics.row_miss)
    dynamics = replace(model.dynamics, rows=rows, shared_row=None, longest_row=longest, row_miss=miss)
    return IntervalRows(dynamics, rewards, Intervals(frozen(centre - lower), frozen(upper - centre), frozen(extras)))


def _merged(places: Index, probabilities: Vector, pays: Vector, count: int) -> Vector:
    """The mean pay of the outcomes in each place, exactly where gains and losses would cancel its digits."""
    weighted = probabilities / np.bincount(places, probabilities)[places] * pays
    means = sums_by(places, weighted, count)
    is_mixed = (np.bincount(places, pays > 0) > 0) & (np.bincount(places, pays < 0) > 0)
    terms: dict[int, list[tuple[Fraction, Fraction]]] = {}
    for k in positions(is_mixed[places]).tolist():
        terms.setdefault(places[k], []).append((Fraction(probabilities[k]), Fraction(pays[k])))
    for place, outcomes in terms.items():
        means[place] = sum(p * pay for p, pay in outcomes) / sum(p for p, _ in outcomes)
    return means
