"""Where a cohort is, step by step."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.ticker import PercentFormatter

from bellwright import chains
from bellwright.chains import Cohort, distribution
from bellwright.display.text import counted
from bellwright.explain.flow import runs_of
from bellwright.explain.plots import style
from bellwright.explain.plots.layouts import positions_on_line
from bellwright.model import Labels, Model, ModelError, Policy, PolicyLike, Schedule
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
    steps: int | None = None,
    policy: PolicyLike = None,
    *,
    start: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the share of a cohort in each state over `steps` steps, under `policy` or under a solution's own.

    The cohort begins in `start`, a state or a distribution, or else at the model's own start. It is drawn as stacked
    bands if a few states hold most of it, and as a heat map otherwise. It draws on `ax`, or on a new figure, and
    returns the `Axes`. Raises `ModelError` if the start or the policy is missing. What `bw.cohort` returns, grouped or
    not, is drawn as it is.
    """
    if isinstance(model, Sequence):
        raise TypeError("a picture shows one draw's cohort, and not a Batch's. Pass batch[draw] or result[draw].")
    title = "Where the cohort is"
    if isinstance(model, Solution):
        if model.case is not None and policy is None:
            title += f", under the {model.case}-case policy at the model's own probabilities"
        policy = model.policy if policy is None else policy
        model = model.model
    if isinstance(model, Cohort):
        if not (steps is None and policy is None and start is None):
            raise ModelError("a cohort has its steps, policy and start already. Leave them out.")
        states, times, shares = model.states, *_sampled(model)
        model = model.model
    else:
        states, times, shares = model.states, *_followed(model, check_count(steps, "steps"), policy, start)
    ax, weights = style.axes(ax), shares.mean(axis=0, dtype=np.float64)
    are_apart = shares.sum(axis=1).max() < 1 + OVERLAP
    if are_apart and np.sort(weights)[-len(style.COLORS) :].sum() >= STACKED_SHARE * weights.sum():
        _bands(ax, states, times, shares, weights)
    else:
        found = positions_on_line(model.at(0)) if states is model.states else None
        _heat_map(ax, states, np.arange(len(states)) if found is None else found[0], times, shares, weights)
    style.title(ax, title)
    style.plain_numbers(ax.xaxis, whole=True)
    ax.set_xlabel("step")
    return ax


def _times(steps: int, n_states: int) -> Index:
    return style.spread(steps + 1, int(np.clip(MOST_NUMBERS // n_states, FEWEST_TIMES, MOST_TIMES)))


def _sampled(found: Cohort) -> tuple[Index, Any]:
    times = _times(check_count(len(found.shares) - 1, "a cohort's steps"), len(found.states))
    return times, found.shares[times]


def _followed(model: Model, steps: int, policy: PolicyLike, start: Any) -> tuple[Index, Any]:
    """Some times, and the shares at each. Where the model stays the same, the steps between them can be leapt over."""
    if isinstance(policy, Schedule) and steps > len(policy.steps):
        raise ModelError(f"this policy covers {counted(len(policy.steps), 'step')}, not {steps:,}.")
    if not model.is_stationary:
        return _sampled(chains.cohort(model, steps, policy, start=start))
    policy, times = policy if isinstance(policy, Schedule) else Policy.of(model, policy), _times(steps, model.n_states)
    shares = np.empty((len(times), model.n_states), np.float32)
    for row, now in zip(shares, _evolve(model, policy, start, times), strict=True):
        row[:] = now
    return times, shares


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
    style.legend(ax, list(zip(areas, groups.names, strict=True))[::-1], states.kind)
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
    ax.set_ylabel(states.kind)
