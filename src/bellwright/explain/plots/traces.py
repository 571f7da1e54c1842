"""A solve, round by round."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Hashable
from itertools import pairwise

import matplotlib as mpl
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import NullFormatter

from bellwright.certify import widths
from bellwright.display.text import counted, label_text
from bellwright.explain.plots import style
from bellwright.explain.plots.lines import MOST_MARKERS, along_states
from bellwright.model import ModelError
from bellwright.runtime.arrays import Index
from bellwright.solvers import Solution
from bellwright.solvers.display import in_its_case, value_name
from bellwright.solvers.solution import Round

MOST_CURVES = 8  # rounds in one picture
MARKED_ROUNDS = 40  # up to this many get a dot each


@style.picture
def bounds(solution: Solution, state: Hashable | None = None, *, ax: Axes | None = None) -> Axes:
    """Draw the bounds on one state's value as they close round by round, with the method's own estimate.

    `solution` comes from a solve with `trace=True`, or else this raises `ModelError`. `state` is by default the start.
    It draws on `ax`, or on a new figure, and returns the `Axes`.
    """
    model, trace, ax = solution.model, _trace(solution), style.axes(ax)
    start = 0 if model.start is None else int(model.start.argmax())
    position, kept = start if state is None else model.states.index(state), style.spread(len(trace))
    numbers = np.array([[trace[i].upper[position], trace[i].values[position], trace[i].lower[position]] for i in kept])
    upper, own, lower = np.where(np.isfinite(numbers), numbers, np.nan).T
    ax.fill_between(kept + 1, lower, upper, color=style.COLORS[4], alpha=0.25, linewidth=0)
    curves = [
        (upper, "upper bound", 5, "v", "-"),
        (own, "the method's\nestimate", 2, ".", ":"),
        (lower, "lower bound", 0, "^", "-"),
    ]
    entries = [
        (ax.plot(kept + 1, y, dashes + marker * (len(kept) <= MARKED_ROUNDS), color=style.COLORS[color])[0], name)
        for y, name, color, marker, dashes in curves
    ]
    # The first bounds of a long run can be so wide that they would flatten all the others.
    if len(kept) > MARKED_ROUNDS:
        later = numbers[len(kept) // MARKED_ROUNDS :]
        shown = np.append(later, own)
        if len(shown := shown[np.isfinite(shown)]) and (span := np.ptp(shown)):
            ax.set_ylim(shown.min() - 0.1 * span, shown.max() + 0.1 * span)
    style.legend(ax, entries)
    name = value_name(solution)
    style.title(ax, f"Bounds on the {name} of state {label_text(model.states[position], 30)}")
    style.plain_numbers(ax.yaxis)
    ax.set_ylabel(name)
    _by_round(ax, len(trace))
    return ax


@style.picture
def gap(solution: Solution, *, ax: Axes | None = None) -> Axes:
    """Draw the width of the widest bounds in each round, on a logarithmic scale.

    `solution` comes from a solve with `trace=True`, or else this raises `ModelError`. It draws on `ax`, or on a new
    figure, and returns the `Axes`. Call it again with that `ax` to add another method.
    """
    trace, ax = _trace(solution), style.axes(ax)
    kept = style.spread(len(trace))
    gaps = np.array([widths(trace[i].lower, trace[i].upper).max() for i in kept])
    drawn = len(ax.lines) % len(style.COLORS)
    marker = style.MARKERS[drawn] * (len(kept) <= MARKED_ROUNDS)
    ax.set_yscale("log")
    gaps[(gaps == 0) | np.isinf(gaps)] = np.nan
    ax.plot(kept + 1, gaps, f"-{marker}", color=style.COLORS[drawn], label=_method(solution))
    ax.yaxis.set_minor_formatter(NullFormatter())
    style.legend(ax, [(curve, textwrap.fill(str(curve.get_label()), 18)) for curve in ax.lines])
    style.title(ax, f"The gap between the {in_its_case(solution, 'bounds')}")
    ax.set_ylabel("widest gap")
    _by_round(ax, max(int(np.max(curve.get_xdata())) for curve in ax.lines))
    return ax


@style.picture
def rounds(solution: Solution, *, ax: Axes | None = None) -> Axes:
    """Draw the values of up to eight rounds, with a dot where a state's action has changed since the one before.

    `solution` comes from a solve with `trace=True`, or else this raises `ModelError`. It draws on `ax`, or on a new
    figure, and returns the `Axes`.
    """
    trace, ax = _trace(solution), style.axes(ax)
    states, x, is_ordered = along_states(ax, solution.model)
    states, x = states[kept := style.spread(len(states))], x[kept]
    shown = shown_rounds(solution) - 1
    changes = [None, *(trace[i].policy.choice != trace[last].policy.choice for last, i in pairwise(shown))]
    entries: list[tuple[Artist, str]] = []
    for i, changed, shade in zip(shown.tolist(), changes, np.linspace(0, 0.9, len(shown))[::-1], strict=True):
        color, values, name = mpl.colormaps[style.SCALE](shade), trace[i].values[states], str(i + 1)
        (curve,) = ax.plot(
            x, values, "-" if is_ordered else "_", color=color, linewidth=1.5 if len(x) <= MOST_MARKERS else 0.7
        )
        if changed is not None and solution.model.has_choices:
            size = 6 if len(x) <= MOST_MARKERS / 2 else 2
            ax.plot(x[changed[states]], values[changed[states]], "o", color=color, markersize=size)
            name += f": {counted(int(changed.sum()), 'change')}"
        entries.append((curve, name))
    if solution.model.has_choices:
        entries.append((Line2D([], [], color=style.GREY, marker="o", linestyle=""), "new action"))
    style.legend(ax, entries, "round")
    style.title(ax, f"{_method(solution).partition(' (')[0]}, round by round")
    ax.set_ylabel(value_name(solution))
    return ax


def shown_rounds(solution: Solution) -> Index:
    """The rounds for one picture, counted from 1. Of many, more are early ones, since most happens then."""
    count = len(_trace(solution))
    numbers = np.arange(1, count + 1) if count <= MOST_CURVES else np.geomspace(1, count, MOST_CURVES).round()
    return np.unique(numbers.astype(np.int64))


def traced_round(solution: Solution, number: int) -> Round:
    """One round, counted from 1."""
    trace = _trace(solution)
    if not 1 <= number <= len(trace):
        raise ModelError(f"this solve has the rounds 1 to {len(trace)}, not {number}.")
    return trace[number - 1]


def _trace(solution: Solution) -> tuple[Round, ...]:
    if not solution.trace:
        raise ModelError("this picture needs the rounds of the solve. Solve with trace=True.")
    return solution.trace


def _method(solution: Solution) -> str:
    return re.sub(r"^auto \((.*)\)$", r"\1", solution.method).replace("_", " ")


def _by_round(ax: Axes, last: int) -> None:
    ax.set_xlabel("round")
    ax.set_xlim(1 - 0.03 * last, 1.03 * last + (last == 1))
    style.plain_numbers(ax.xaxis, whole=True)
