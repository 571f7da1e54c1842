"""Where a cohort is, step by step."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.ticker import PercentFormatter

from bellwright.chains import distribution
from bellwright.display.text import counted
from bellwright.explain.flow import runs_of
from bellwright.explain.plots import style
from bellwright.explain.plots.layouts import positions_on_line
from bellwright.model import Model, ModelError, Policy, PolicyLike, Schedule
from bellwright.model.errors import check_count
from bellwright.runtime.arrays import Index, Vector
from bellwright.solvers import Solution

MOST_TIMES = 101  # at which the distribution is worked out
MOST_NUMBERS = 25_000_000  # times by states: a large model gets fewer times, down to FEWEST_TIMES
FEWEST_TIMES = 6
MOST_ROWS = 120  # of the heat map; neighbouring states share one
STACKED_SHARE = 0.75  # bands are drawn if the states that get a colour hold this much of the cohort


@style.picture
def cohort(
    model: Model | Solution, steps: int, policy: PolicyLike = None, *, start: Any = None, ax: Axes | None = None
) -> Axes:
    """Draw the share of a cohort in each state over `steps` steps, under `policy` or under a solution's own.

    The cohort begins in `start`, a state or a distribution, or else at the model's own start. It is drawn as stacked
    bands if a few states hold most of it, and as a heat map otherwise. It draws on `ax`, or on a new figure, and
    returns the `Axes`. Raises `ModelError` if the start or the policy is missing.
    """
    title = "Where the cohort is"
    if isinstance(model, Solution):
        if model.case is not None and policy is None:
            title += f", under the {model.case}-case policy at the model's own probabilities"
        policy = model.policy if policy is None else policy
        model = model.model
    steps = check_count(steps, "steps")
    if not isinstance(policy, Schedule):
        policy = Policy.of(model, policy)
    elif steps > len(policy.steps):
        raise ModelError(f"this policy covers {counted(len(policy.steps), 'step')}, not {steps:,}.")
    times = style.spread(steps + 1, int(np.clip(MOST_NUMBERS // model.n_states, FEWEST_TIMES, MOST_TIMES)))
    shares = np.empty((len(times), model.n_states), np.float32)
    for row, now in zip(shares, _evolve(model, policy, start, times), strict=True):
        row[:] = now
    ax, weights = style.axes(ax), shares.mean(axis=0, dtype=np.float64)
    if np.sort(weights)[-len(style.COLORS) :].sum() >= STACKED_SHARE:
        _bands(ax, model, times, shares, weights)
    else:
        _heat_map(ax, model, times, shares, weights)
    style.title(ax, title)
    style.plain_numbers(ax.xaxis, whole=True)
    ax.set_xlabel("step")
    return ax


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


def _bands(ax: Axes, model: Model, times: Index, shares: Any, weights: Vector) -> None:
    groups = style.Groups.of(model.states, weights)
    bands = [np.bincount(groups.of_code[:-1], row, len(groups.names))[: len(groups.names)] for row in shares]
    areas = ax.stackplot(times, np.transpose(bands), colors=groups.colors, edgecolor="white", linewidth=0.5)
    style.legend(ax, list(zip(areas, groups.names, strict=True))[::-1], "state")
    ax.set(xlim=(0, times[-1]), ylim=(0, 1), ylabel="share of the cohort")
    ax.yaxis.set_major_formatter(PercentFormatter(1))


def _heat_map(ax: Axes, model: Model, times: Index, shares: Any, weights: Vector) -> None:
    found = positions_on_line(model)
    order = np.arange(model.n_states) if found is None else np.argsort(found[0], kind="stable")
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
    style.name_ticks(ax, "y", model.states.take(order).tolist())
    ax.set_ylabel("state")
