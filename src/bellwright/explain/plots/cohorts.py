"""Where a cohort is, step by step."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.ticker import PercentFormatter

from bellwright import chains
from bellwright.chains import Cohort, distribution
from bellwright.display.text import counted
from bellwright.explain.flow import runs_of
from bellwright.explain.plots import style
from bellwright.explain.plots.groups import grouping
from bellwright.explain.plots.layouts import positions_on_line
from bellwright.explain.units import Units, UnitsLike
from bellwright.model import Labels, Model, ModelError, Policy, PolicyLike, Schedule
from bellwright.model.discounts import check_length
from bellwright.model.errors import check_count
from bellwright.runtime.arrays import Index, Vector
from bellwright.solvers import Solution

MOST_TIMES = 101  # at which the distribution is worked out
MOST_NUMBERS = 25_000_000  # times by states: a large model gets fewer times, down to FEWEST_TIMES
FEWEST_TIMES = 6
MOST_ROWS = 120  # of the heat map; neighbouring states share one
OVERLAP = 1e-4  # groups whose shares pass 1 by more than rounding does cannot be stacked
STACKED_SHARE = 0.75  # bands are drawn if the states that get a colour hold this much of the cohort


@style.picture
def cohort(
    model: Model | Solution | Cohort,
    steps: float | None = None,
    policy: PolicyLike = None,
    *,
    start: Any = None,
    units: UnitsLike = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the share of a cohort in each state over `steps` steps, under `policy` or under a solution's own.

    The cohort begins in `start`, a state or a distribution, or else at the model's own start. It is drawn as stacked
    bands if a few states hold most of it, and as a heat map otherwise. It draws on `ax`, or on a new figure, and
    returns the `Axes`. Raises `ModelError` if the start or the policy is missing. More than seven states are
    grouped by the model's sets or by a part. For other groups, pass `bw.cohort(...).grouped(by)`. With rates, `steps`
    is a time. A solution's horizon is the default.
    """
    title = "Where the cohort is"
    if isinstance(model, Solution):
        steps = model.objective.time_bound if steps is None else steps
        if model.case is not None and policy is None:
            title += f", under the {model.case}-case policy at the model's own probabilities"
        policy = model.policy if policy is None else policy
        model = model.model
    if isinstance(model, Cohort):
        if not (steps is None and policy is None and start is None):
            raise ModelError("a cohort has its steps, policy and start already. Leave them out.")
        course = _sampled(model)
        model = model.model
    else:
        course = _followed(model, steps, policy, start)
    words, ax = Units.of(units, model.rewards), style.axes(ax)
    states, times, shares = course
    weights = shares.mean(axis=0, dtype=np.float64)
    line = positions_on_line(model) if states is model.states else None
    is_scale = len(states) > len(style.COLORS) and (line is not None or style.are_numbers(states))
    are_apart = shares.sum(axis=1).max() < 1 + OVERLAP
    if are_apart and not is_scale and np.sort(weights)[-len(style.COLORS) :].sum() >= STACKED_SHARE * weights.sum():
        _bands(ax, states, times, shares, weights)
    else:
        _heat_map(ax, states, np.arange(len(states)) if line is None else line[0], times, shares, weights)
    style.title(ax, title)
    _time_axis(ax, model, words)
    return ax


@style.picture
def rewards(cohort: Cohort, name: str | None = None, *, units: UnitsLike = None, ax: Axes | None = None) -> Axes:
    """Draw what a cohort earns or costs in each step, undiscounted, of the reward of this `name` or of its only one.

    `cohort` is what `bw.cohort` returns. It draws on `ax`, or on a new figure, and returns the `Axes`.
    """
    if not isinstance(cohort, Cohort):
        raise TypeError(f"this draws what bw.cohort returns, not a {type(cohort).__name__}.")
    model, ax = cohort.model, style.axes(ax)
    words, name = Units.of(units, model.rewards), model.reward_name(name)
    amounts, color = cohort.rewards[name], style.COLORS[model.rewards[name].is_cost]
    kept = style.spread(len(amounts))
    if cohort.times is None:
        ax.stairs(amounts[kept[:-1]], kept, fill=True, alpha=0.75, color=color)
    else:
        ax.fill_between(cohort.times[kept], amounts[kept], alpha=0.75, linewidth=0, color=color)
    ax.margins(x=0)
    subject = f"{words.reward(model, name)} per {words.period(model)}"
    style.amount_axis(ax.yaxis, words.reward(model, name), words.unit(model, name))
    style.title(ax, f"Expected {subject}, undiscounted")
    _time_axis(ax, model, words)
    return ax


class Course(NamedTuple):
    """The share in each state, or group of states, at some times."""

    states: Labels
    times: Any
    shares: Any


def _followed(model: Model, length: Any, policy: PolicyLike, start: Any) -> Course:
    """Where the model stays the same, the steps between the times that are drawn can be leapt over."""
    count = int(np.clip(MOST_NUMBERS // model.n_states, FEWEST_TIMES, MOST_TIMES))
    if length is None:
        raise ModelError("say for how long to follow the cohort, as in plot.cohort(model, 40).")
    if model.time != "steps":
        if not check_length(length, "the time"):
            raise ModelError("a picture of a cohort needs a time above 0.")
        return _sampled(chains.cohort(model, np.linspace(0, length, count), policy, start=start))
    steps = check_count(length, "steps")
    if isinstance(policy, Schedule) and steps > len(policy.steps):
        raise ModelError(f"this policy covers {counted(len(policy.steps), 'step')}, not {steps:,}.")
    if not model.is_stationary:
        return _sampled(chains.cohort(model, steps, policy, start=start))
    policy, times = policy if isinstance(policy, Schedule) else Policy.of(model, policy), style.spread(steps + 1, count)
    groups = grouping(model)
    shares = [groups.sums(now).astype(np.float32) for now in _evolve(model, policy, start, times)]
    return Course(groups.labels, times, np.array(shares))


def _sampled(found: Cohort) -> Course:
    kept = style.spread(check_count(len(found.shares) - 1, "a cohort's steps") + 1, MOST_TIMES)
    times = kept if found.times is None else found.times[kept]
    if found.states is not found.model.states:
        return Course(found.states, times, found.shares[kept])
    groups = grouping(found.model)
    return Course(groups.labels, times, np.array([groups.sums(found.shares[time]) for time in kept]))


def _time_axis(ax: Axes, model: Model, words: Units) -> None:
    style.plain_numbers(ax.xaxis, whole=model.time == "steps")
    ax.set_xlabel(style.text(words.time_axis(model), 40))


def _evolve(model: Model, policy: Policy, start: Any, times: Index) -> Iterator[Vector]:
    """The distribution at each of these times, of which the first is 0."""
    now, step = start, 0
    for steps, current in runs_of(policy, int(times[-1])):
        chain = Policy.of(model, current).reward_process({})
        for time in times[(times <= steps.stop) & (times >= step + (step > 0))].tolist():
            now, step = distribution(chain, time - step, now).values, time
            yield now
        if step == times[-1]:
            return
        now, step = distribution(chain, steps.stop - step, now).values, steps.stop


def _bands(ax: Axes, states: Labels, times: Index, shares: Any, weights: Vector) -> None:
    groups = style.Groups.of(states, weights)
    bands = [np.bincount(groups.of_code[:-1], row, len(groups.names))[: len(groups.names)] for row in shares]
    areas = ax.stackplot(times, np.transpose(bands), colors=groups.colors, edgecolor="white", linewidth=0.5)
    style.legend(ax, list(zip(areas, groups.names, strict=True))[::-1], style.text(states.kind))
    ax.set(xlim=(0, times[-1]), ylim=(0, 1), ylabel="share of the cohort")
    ax.yaxis.set_major_formatter(PercentFormatter(1))


def _heat_map(ax: Axes, states: Labels, places: Index, times: Index, shares: Any, weights: Vector) -> None:
    order = np.argsort(places, kind="stable")
    # The states that the cohort all but never reaches, at either end, would only squeeze the picture.
    low, high = np.cumsum(weights[order]).searchsorted(np.array([1e-4, 1 - 1e-4]) * weights.sum())
    order = order[low : high + 1]
    each = -(-len(order) // MOST_ROWS)
    rows = np.array([np.add.reduceat(row[order], np.arange(0, len(order), each)) for row in shares]).T
    edges = np.concatenate([[0], (times[1:] + times[:-1]) / 2, times[-1:]])
    heights = np.arange(len(rows) + 1) * each - 0.5
    mesh = ax.pcolormesh(edges, heights, rows, cmap="Blues", norm=PowerNorm(0.4, 0), rasterized=True)
    label = "share of the cohort" + f" in each {each:,} states" * (each > 1)
    ax.figure.colorbar(mesh, cax=ax.inset_axes((1.03, 0, 0.04, 1)), label=label, format=PercentFormatter(1)).set_ticks(
        [tick for tick in (0, 0.01, 0.05, 0.2, 0.5, 1) if tick <= rows.max()] if rows.max() >= 0.05 else [0, rows.max()]
    )
    style.name_ticks(ax, "y", states.take(order).tolist())
    ax.set_ylabel(style.text(states.kind))
