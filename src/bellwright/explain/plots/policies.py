"""Policies that one action for each state does not describe: those that change with the step, and random ones."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from bellwright.explain.plots import style
from bellwright.explain.plots.layouts import positions_on_line
from bellwright.explain.plots.lines import along_states
from bellwright.explain.units import Units, UnitsLike
from bellwright.model import ModelError, Schedule
from bellwright.model.by_step import actions_of, recoded
from bellwright.solvers import Solution

MOST_CELLS = 300  # along a side


@style.picture
def schedule(solution: Solution, *, units: UnitsLike = None, ax: Axes | None = None) -> Axes:
    """Draw the action in each state at each step of a horizon. Of a random policy it is the likeliest.

    Raises `ModelError` if the policy is no `Schedule`. It draws on `ax`, or on a new figure, and returns the `Axes`.
    """
    model, policy = solution.model, solution.policy
    if not (isinstance(policy, Schedule) and policy.steps and model.has_choices):
        raise ModelError("this draws a policy that is chosen for each step of a Horizon. Use line or grid.")
    words, ax, actions = Units.of(units, model.rewards), style.axes(ax), actions_of(model)
    line = positions_on_line(model)
    states = np.arange(model.n_states) if line is None else np.argsort(line[0], kind="stable")
    states = states[~model.terminal[states]]
    states, steps = states[style.spread(len(states), MOST_CELLS)], style.spread(len(policy.steps), MOST_CELLS)
    rules = [policy.steps[step] for step in steps.tolist()]
    codes = [recoded(rule.model.action_codes(rule.choice[states]), rule.model.actions, actions) for rule in rules]
    cells, colors, scale, groups = style.action_colors(actions, np.transpose(codes))
    rows = (len(states) - 0.5, -0.5) if line is None else (-0.5, len(states) - 0.5)
    look: dict[str, Any] = {
        "aspect": "auto",
        "interpolation": "nearest",
        "origin": "upper" if line is None else "lower",
    }
    image = ax.imshow(cells, colors, extent=(0, len(policy.steps), *rows), **look | scale)
    style.action_key(ax, image, groups)
    style.name_ticks(ax, "y", model.states.take(states).tolist())
    style.plain_numbers(ax.xaxis, whole=True)
    ax.set(xlabel=style.text(words.time_axis(model), 40), ylabel="state")
    style.title(ax, "What to do, and when")
    return ax


@style.picture
def choices(solution: Solution, *, ax: Axes | None = None) -> Axes:
    """Draw the probability of each action along the states, as of a solve with a `temperature`.

    Of two actions it draws the rarer, and under a horizon the first step. It draws on `ax`, or on a new figure, and
    returns the `Axes`.
    """
    model, ax = solution.model, style.axes(ax)
    if not model.has_choices:
        raise ModelError("this model has no actions to choose from.")
    pairs, weights = solution.policy.support()
    owners, codes = model.transitions.pair_state[pairs], model.pair_action[pairs]
    totals = np.bincount(codes[codes >= 0], weights[codes >= 0], len(model.actions))
    drawn = np.sort(np.argsort(-totals, kind="stable")[len(totals) == 2 : len(style.COLORS)]).tolist()
    states, x, is_ordered = along_states(ax, model)
    kept = style.spread(len(states))
    states, x, entries = states[kept], x[kept], list[tuple[Artist, str]]()
    for code, color, marker in zip(drawn, style.COLORS, style.MARKERS, strict=False):
        shares = np.where(model.terminal, np.nan, np.bincount(owners, weights * (codes == code), model.n_states))
        (curve,) = ax.plot(x, shares[states], "-" if is_ordered else marker, color=color, linewidth=2, clip_on=False)
        entries.append((curve, style.text(model.actions[code])))
    ax.set_ylim(bottom=0)
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.set_ylabel("probability")
    if len(drawn) > 1:
        style.legend(ax, entries, "action")
    style.title(
        ax, f"How often {'each action' if len(drawn) > 1 else Units().state(model.actions[drawn[0]])} is chosen"
    )
    return ax
