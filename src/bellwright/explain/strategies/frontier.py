"""Dominance and the efficient frontier. Amounts whose bounds overlap count as equal, so rounding decides nothing."""

from __future__ import annotations

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from bellwright.certify import Interval
from bellwright.runtime.arrays import Index
from bellwright.runtime.rounding import roundings


class Frontier(NamedTuple):
    """Strategies by their positions."""

    order: list[int]  # all of them, by cost
    points: list[list[int]]  # those on the frontier, by cost, with equal ones together
    dominators: dict[int, tuple[int, ...]]  # of each other one: a strategy that beats it, or two whose mixture does

    def steps(self) -> list[tuple[int, int]]:
        """Each strategy of the frontier but the cheapest, after the one that its ICER is taken against."""
        return [(before[0], strategy) for before, point in pairwise(self.points) for strategy in point]


def find_frontier(cost: Interval, effect: Interval) -> Frontier:
    """The lower convex hull of these points, where more effect is better. A point on one of its edges stays on it."""
    costs, effects = _ranks(cost), _ranks(effect)
    order: list[int] = np.lexsort((-effects, costs)).tolist()
    dominators: dict[int, tuple[int, ...]] = {}
    points: list[list[int]] = []
    for strategy in order:
        leader = points[-1][0] if points else None
        if leader is None or effects[strategy] > effects[leader]:
            points.append([strategy])
        elif effects[strategy] == effects[leader] and costs[strategy] == costs[leader]:
            points[-1].append(strategy)
        else:
            dominators[strategy] = (leader,)
    hull: list[list[int]] = []
    for point in points:
        while len(hull) > 1:
            before, middle, after = hull[-2][0], hull[-1][0], point[0]
            if icer_bounds(cost, effect, before, middle)[0] <= icer_bounds(cost, effect, middle, after)[1]:
                break
            dominators |= dict.fromkeys(hull.pop(), (before, after))
        hull.append(point)
    return Frontier(order, hull, dominators)


def icer_bounds(cost: Interval, effect: Interval, cheaper: int, dearer: int) -> tuple[float, float]:
    """Proven bounds on the ratio of the differences, which the bounds show to be above 0."""
    least = (cost.lower[dearer] - cost.upper[cheaper]) / (effect.upper[dearer] - effect.lower[cheaper])
    most = (cost.upper[dearer] - cost.lower[cheaper]) / (effect.lower[dearer] - effect.upper[cheaper])
    return float(least * (1 - roundings(5))), float(most * (1 + roundings(5)))


def _ranks(amounts: Interval) -> Index:
    """Overlapping bounds share a rank, so that being equal is transitive."""
    order = np.argsort(amounts.lower, kind="stable")
    is_apart = amounts.lower[order][1:] > np.maximum.accumulate(amounts.upper[order])[:-1]
    ranks = np.empty(len(order), np.int64)
    ranks[order] = np.append(0, np.cumsum(is_apart))
    return ranks
