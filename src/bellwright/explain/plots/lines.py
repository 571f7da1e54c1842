"""Value and action along states that have one part."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from bellwright.explain.plots import style
from bellwright.explain.plots.layouts import positions_on_line
from bellwright.explain.units import Measure, Unit, UnitsLike
from bellwright.model import Model
from bellwright.runtime.arrays import Index, Mask, Vector
from bellwright.solvers import Solution

MOST_BARS = 12  # named states get a bar each up to this many
BIAS = "bias: the total beyond the average"
MOST_MARKERS = 150  # more would hide each other's shapes


@style.picture
def line(solution: Solution, *, units: UnitsLike = None, ax: Axes | None = None) -> Axes:
    """Draw the value of each state, marked with its action.

    States that are numbers, or are named like "age 3", lie at that number. Others get a dot, or a bar if they are
    few. Where there are too many to tell apart, a band spans their values. Actions that are numbers get
    a scale of their own if there are more than five. Where all states have the same long-run average, their bias is
    drawn instead. It draws on `ax`, or on a new figure, and returns the `Axes`.
    """
    model, ax, measure = solution.model, style.axes(ax), Measure.of(solution, units)
    codes, values, name, words = style.action_codes(solution.policy), solution.values, measure.name, measure.phrase
    if (bias := telling_bias(solution)) is not None:
        gain = measure.unit.amount(solution.lower.min(), solution.upper.max())
        values, name, words = bias, BIAS, f"{words}: {gain} from every state"
    style.title(ax, words)
    if model.n_states <= MOST_BARS and positions_on_line(model) is None:
        _bars(ax, model, np.flatnonzero(~settled(solution)), values, codes, measure.unit)
        style.amount_axis(ax.xaxis, name, measure.unit)
        return ax
    states, x, is_ordered = along_states(ax, model)
    values, codes = values[states], codes[states]
    style.amount_axis(ax.yaxis, name, measure.unit)
    groups = style.Groups.of_actions(model.actions, codes)
    are_amounts = len(groups.names) > style.MOST_SHAPES and style.are_numbers(model.actions)
    color = style.GREY if model.has_choices and not (are_amounts or solution.temperature) else style.COLORS[0]
    # A terminal state is worth 0 whatever it pays to get there, so a line to it would be a false slope.
    is_end = model.terminal[states] & (values == 0)
    entries = _curve(ax, x, np.where(is_end, np.nan, values), color, is_ordered) + _ends(ax, x[is_end])
    if are_amounts:
        _amounts(ax, x, np.append(np.array(model.actions[:], np.float64), np.nan)[codes])
    elif model.has_choices and not solution.temperature:
        style.legend(ax, _marks(ax, x, values, groups.of_code[codes], groups) + entries, "action")
    else:
        style.legend(ax, entries)
    return ax


def telling_bias(solution: Solution) -> Vector | None:
    """The bias, if that is all that tells the states apart."""
    is_level = solution.lower.max() <= solution.upper.min()
    return solution.bias if solution.bias is not None and is_level and np.isfinite(solution.bias).all() else None


def settled(solution: Solution) -> Mask:
    """The states whose value says nothing, since all is over there. If that is all of them, none."""
    model = solution.model
    is_over: Mask = solution.objective.ends(model)[1] | (model.terminal & (solution.values == 0))
    if model.is_stationary and model.is_stored and not model.has_choices:
        rows, own = model.transitions.rows, model.transitions.pair_row
        stays = (np.diff(rows.offsets)[own] == 1) & (rows.successors[rows.offsets[own]] == np.arange(model.n_states))
        is_over = is_over | (stays & (solution.values == 0))
    return np.zeros_like(is_over) if is_over.all() else is_over


def along_states(ax: Axes, model: Model) -> tuple[Index, Vector, bool]:
    """Lay the states along the horizontal axis: which comes when, where it lies, and whether a line may join them."""
    style.plain_numbers(ax.yaxis)
    if (found := positions_on_line(model)) is None:
        style.name_ticks(ax, "x", model.states, may_slant=True)
        ax.set_xlabel("state")
        return np.arange(model.n_states), np.arange(model.n_states, dtype=np.float64), False
    x, name = found
    states = np.argsort(x, kind="stable")[: np.count_nonzero(~np.isnan(x))]
    style.plain_numbers(ax.xaxis, whole=bool((x[states] % 1 == 0).all()))
    ax.set_xlabel(style.text(name))
    return states, x[states], True


def _bars(ax: Axes, model: Model, states: Index, values: Vector, codes: Index, unit: Unit) -> None:
    groups, values, codes = style.Groups.of_actions(model.actions, codes), values[states], codes[states]
    colors = np.array([*groups.colors, style.GREY if model.has_choices else style.COLORS[0]])[groups.of_code[codes]]
    words = [
        f"{style.text(state, 30)}:  {style.text(unit.amount(value), 40)}"
        + f"  \u25b8 {style.text(action, 30)}" * (action is not None and model.has_choices)
        for state, value, action in zip(model.states.take(states), values, model.actions.take(codes), strict=True)
    ]
    style.bars(ax, values, colors, words)


def _curve(ax: Axes, x: Vector, values: Vector, color: str, is_ordered: bool) -> list[tuple[Artist, str]]:
    finite = np.where(np.isfinite(values), values, np.nan)
    look: dict[str, Any] = {"color": color, "linewidth": 1.2}
    if not is_ordered:
        kept = style.spread(len(x))
        ax.plot(x[kept], finite[kept], ".", **look)
    elif len(x) <= style.MOST_POINTS:
        ax.plot(x, finite, marker="." if len(x) <= MOST_MARKERS else "", **look)
    else:
        starts = style.spread(len(x))
        ax.fill_between(
            x[starts], np.fmin.reduceat(finite, starts), np.fmax.reduceat(finite, starts), alpha=0.4, **look
        )
    entries: list[tuple[Artist, str]] = []
    for infinity, edge, marker in ((np.inf, 1, 6), (-np.inf, 0, 7)):
        if len(at := x[values == infinity]):
            at = at[style.spread(len(at), MOST_MARKERS)]
            look = {"color": style.INK, "marker": marker, "linestyle": "", "transform": ax.get_xaxis_transform()}
            entries.append((ax.plot(at, np.full(len(at), edge), **look)[0], f"value {infinity}"))
    return entries


def _ends(ax: Axes, x: Vector) -> list[tuple[Artist, str]]:
    x = x[style.spread(len(x), MOST_MARKERS)]
    look: dict[str, Any] = {"color": style.INK, "markerfacecolor": "white", "markersize": 5}
    return [(ax.plot(x, np.zeros(len(x)), "o", **look)[0], "terminal")] if len(x) else []


def _marks(ax: Axes, x: Vector, values: Vector, group: Index, groups: style.Groups) -> list[tuple[Artist, str]]:
    entries: list[tuple[Artist, str]] = []
    size = 6 if len(x) <= MOST_MARKERS / 2 else 4
    for i, (name, color, marker) in enumerate(zip(groups.names, groups.colors, style.MARKERS, strict=False)):
        taken = np.flatnonzero(group == i)
        # Each action is thinned by itself, so that a rare one still shows.
        taken = taken[style.spread(len(taken), max(3 * MOST_MARKERS * len(taken) // len(x), 5))]
        ax.plot(x[taken], values[taken], marker, color=color, markersize=size, markeredgewidth=0)
        entries.append((Line2D([], [], color=color, marker=marker, linestyle=""), name))
    return entries


def _amounts(ax: Axes, x: Vector, amounts: Vector) -> None:
    """Actions that are quantities get a scale of their own."""
    blue, orange = style.COLORS[0], style.COLORS[5]
    ax.yaxis.label.set_color(blue)
    right, kept = ax.twinx(), style.spread(len(x))
    right.plot(x[kept], amounts[kept], "s", color=orange, markersize=3 if len(x) <= MOST_MARKERS else 1.5)
    right.set_ylabel("action (squares)", color=orange)
    right.spines["top"].set_visible(False)
    style.plain_numbers(right.yaxis, whole=bool((np.nan_to_num(amounts) % 1 == 0).all()))
