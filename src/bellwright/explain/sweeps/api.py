"""`sweep`."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from itertools import chain
from typing import Any, Unpack

import numpy as np

from bellwright.explain.start import start_mean
from bellwright.explain.sweeps import family
from bellwright.explain.sweeps.family import Family
from bellwright.explain.sweeps.pivots import pivoted_points
from bellwright.explain.sweeps.result import BreakEven, Point, Segment, Sweep
from bellwright.explain.sweeps.search import BreakEvenSearch
from bellwright.model import Labels, Model, ModelError, Objective, Policy
from bellwright.model.errors import check_count
from bellwright.runtime.arrays import Vector
from bellwright.runtime.messages import Option
from bellwright.solvers.api import Options, check_types
from bellwright.solvers.series import Series


def sweep(
    model: Model | Callable[..., Model],
    objective: Objective | Callable[..., Objective],
    between: tuple[float, float] | range,
    *,
    vary: str | None = None,
    action: Hashable = None,
    states: Any = None,
    change: str = "set",
    points: int = 21,
    max_break_evens: int | None = None,
    **options: Unpack[Options],
) -> Sweep:
    """Vary one parameter, and find the break-even points at which the best policy changes. Returns a `Sweep`.

    `between` is the lowest and the highest value of the parameter, or a `range` of whole numbers. The parameter is:

    - with `action=`, the reward or cost of that action in all states that offer it, or only in `states`. `change` says
      whether to `"set"` that reward to the parameter, to `"add"` the parameter to it, or to `"scale"` it. With rates
      or durations, it is what the action earns per unit of time, or failing that what it is paid once;
    - with `vary="discount"` or `vary="horizon"`, that part of the objective;
    - where `model` or `objective` is a function that makes one, its first argument, or the one that `vary` names.

    The search starts from a grid of `points` values. It locates at most `max_break_evens`, and gives the others as
    ranges. The default is 500 for a small model, and falls to 10 at 10,000 states or two million transitions. For an
    action's reward under `Discounted` or `Average`, with up to 2,000 states, it is as many as take a few seconds.
    `options` are those of `solve`. `time_limit` is for the whole sweep, and the others hold for each solve.

    Raises `ModelError` if the problem is ill-posed at some value, and `ConvergenceError` if the time is up or a solve
    stops short.
    """
    if max_break_evens is not None:
        max_break_evens = check_count(max_break_evens, "max_break_evens", 0)
    problems = _family(model, objective, family.even_grid(between, points), vary, action, states, change)
    series = Series("sweep", options)
    search = BreakEvenSearch(problems, max_break_evens, series)
    minimize = search.first.objective.minimizes(search.first.model)
    return _swept(problems, pivoted_points(problems, search.first, max_break_evens, series) or search, minimize)


def _family(
    model: Any, objective: Any, grid: Sequence[Any], vary: str | None, action: Hashable, states: Any, change: str
) -> Family:
    is_function = callable(model) or callable(objective)
    if action is None and (states is not None or change != "set"):
        given = Option("states") + " and " + Option("change")
        raise ModelError(given + " are for the reward of an action. Name it with " + Option("action") + ".")
    if action is not None and (vary is not None or is_function):
        raise ModelError(
            "a sweep varies one thing: the reward of " + Option("action") + ", or else " + Option("vary") + "."
        )
    if is_function:
        return family.over_argument(model, objective, grid, vary)
    check_types(model, objective, timed=True)
    if action is not None:
        return family.over_rewards(model, objective, grid, action, states, change)
    if vary in ("discount", "horizon") and model.time == "rates":
        raise ModelError(
            f"a model with rates has no steps, and so no {vary} to vary. In Python, pass a function as the objective, "
            "such as lambda rate: bw.Discounted(rate=rate)."
        )
    if vary in ("discount", "horizon"):
        return (family.over_discounts if vary == "discount" else family.over_horizons)(model, objective, grid)
    cause = "say what to vary" if vary is None else f"the model is no function, so it has no {vary!r} to vary"
    raise ModelError(
        f"{cause}. Name an action with " + Option("action") + ", or give " + Option("vary") + " discount, horizon, "
        "or an argument of a function that makes the model."
    )


def _swept(problems: Family, points: Iterable[Point], minimize: bool) -> Sweep:
    low, high = problems.grid[0], problems.grid[-1]
    rows: dict[float, tuple[Labels, Vector]] = {}
    start_values: dict[float, float] = {}
    break_evens: list[BreakEven] = []
    for parameter, policy, values, change in points:
        if not rows:
            first = policy
        rows[parameter], start_values[parameter] = (policy.model.states, values), start_mean(policy.model, values)
        if change is None:
            continue
        if change.high == low:
            first = change.after  # the sweep began on a tie
        elif change.n_changes:
            break_evens.append(change)
        elif not break_evens and policy.model.n_states > first.model.n_states:
            first = change.after  # the same policy, for a model that has grown

    parameters = sorted(rows)
    states, table = _aligned([rows[parameter] for parameter in parameters])
    return Sweep(
        name=problems.name,
        parameters=np.array(parameters, np.float64),
        states=states,
        values=table,
        start_values=np.array([start_values[parameter] for parameter in parameters]),
        segments=tuple(_segments(low, high, first, break_evens)),
        break_evens=tuple(break_evens),
        minimize=minimize,
    )


def _aligned(rows: list[tuple[Labels, Vector]]) -> tuple[Labels, Vector]:
    """A model that a function builds may have other states, or another order of them, at each point."""
    states = rows[0][0]
    if all(own == states for own, _ in rows):
        return states, np.stack([values for _, values in rows])
    states = Labels(dict.fromkeys(chain.from_iterable(own for own, _ in rows)))
    table = np.full((len(rows), len(states)), np.nan)
    for row, (own, values) in zip(table, rows, strict=True):
        row[states.indices(own)] = values
    return states, table


def _segments(low: float, high: float, policy: Policy, break_evens: list[BreakEven]) -> Iterator[Segment]:
    for one in break_evens:
        yield Segment(low, one.low, one.before)
        low, policy = one.high, one.after
    yield Segment(low, high, policy)
