"""All the break-even points of an action's reward in a small model, by parametric policy iteration."""

from __future__ import annotations

from bisect import bisect_right
from itertools import pairwise

import numpy as np

from bellwright.explain.sweeps.family import Family
from bellwright.explain.sweeps.result import BreakEven, Point
from bellwright.model import Policy
from bellwright.operators.cpu import CpuBellman
from bellwright.solvers import Solution, solve
from bellwright.solvers.parametric import MOST_STATES, pieces_between
from bellwright.solvers.series import Series

PIVOTED_ENTRIES = 2_000_000_000  # by default, no more pivots are made than read this much: a few seconds' worth
PIVOT_OVERHEAD, PAIR_COST = 200_000, 25  # in entries: what even the smallest pivot costs, and each pair's advantages


def pivoted_points(family: Family, first: Solution, max_break_evens: int | None, series: Series) -> list[Point] | None:
    """The points of the grid and every break-even, in order. None where that is for the general search to find."""
    model, objective, grid, options = first.model, first.objective, family.grid, series.options
    is_plain = options.get("method", "auto") == "auto" and options.get("device", "cpu") == "cpu"
    if family.line is None or family.is_whole or not is_plain or model.time != "steps":
        return None
    if model.n_states > MOST_STATES or not (objective.is_discounted or objective.is_per_step):
        return None
    sign = objective.sign(model)
    bellman = CpuBellman(model.dynamics, sign * family.line.base, objective.step_discount)
    pivot_cost = bellman.entries + PAIR_COST * model.n_pairs + model.n_states**2 // 8 + PIVOT_OVERHEAD
    affordable = PIVOTED_ENTRIES // pivot_cost
    most = affordable if max_break_evens is None else max_break_evens
    last = series.solve(solve, *family.problem(grid[-1]), warm_start=first)
    if np.count_nonzero(first.policy.choice != last.policy.choice) > most:
        return None
    direction, between = sign * family.line.direction, (grid[0], grid[-1])
    pieces = pieces_between(bellman, direction, first.policy.choice, between, max(affordable, 2 * most), series.run)
    series.check(first)
    if pieces is None or len(pieces) - 1 > most:
        return None
    size = max(map(abs, between))
    if (tol := options.get("tol")) and max(piece.error(size, bellman.discount) for piece in pieces) > tol:
        return None

    policies, lows = [Policy(model, piece.choice) for piece in pieces], [piece.low for piece in pieces]
    changes = {low: BreakEven(low, low, *two) for low, two in zip(lows[1:], pairwise(policies), strict=True)}
    points = []
    for parameter in sorted({*grid, *lows}):
        number = bisect_right(lows, parameter) - 1
        values = sign * pieces[number].values(parameter) + 0.0
        points.append(Point(parameter, policies[number], values, changes.get(parameter)))
    return points
