"""The probability of having reached a target, over time: default, failure and incidence curves."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from bellwright.explain.plots import style
from bellwright.explain.units import SHARE, Units, UnitsLike
from bellwright.model import Model, ModelError, PolicyLike, Reach, check_model
from bellwright.model.start import start_phrase, start_weights
from bellwright.solvers import evaluate

MOST_TIMES = 25  # each takes a solve, and more would not look smoother


@style.picture
def reach(
    model: Model,
    objective: Reach,
    policy: PolicyLike = None,
    *,
    states: Sequence[Hashable] | None = None,
    units: UnitsLike = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the probability of having reached the target by each time up to the objective's `within`.

    There is one curve from the model's start. Without a start there is one from each state if they are at most seven,
    and `states` picks others. It draws on `ax`, or on a new figure, and returns the `Axes`.
    """
    check_model(model, 0, timed=True)
    if not (isinstance(objective, Reach) and objective.within):
        raise ModelError("this draws Reach(target, within=...), for a time above 0.")
    words, end = Units.of(units, model.rewards), objective.within
    times = np.linspace(0, end, MOST_TIMES) if model.time != "steps" else style.spread(int(end) + 1, MOST_TIMES)
    undecided = np.flatnonzero(~objective.ends(model)[1] & ~model.terminal)
    shown = undecided[:0] if model.start is not None or len(undecided) > len(style.COLORS) else undecided
    shown = shown if states is None else model.states.indices(states)
    if len(shown) > len(style.COLORS):
        raise ModelError(f"there is room for the curves of {len(style.COLORS)} states, not {len(shown):,}.")
    solutions = (evaluate(model, replace(objective, within=time), policy) for time in times.tolist())
    curves = np.array([one.values[shown] if len(shown) else [one.values @ start_weights(model)] for one in solutions]).T
    names = model.states.take(shown).tolist() if len(shown) else [start_phrase(model)]
    ax, entries = style.axes(ax), list[tuple[Artist, str]]()
    for i in np.argsort(-curves[:, -1], kind="stable").tolist():
        (curve,) = ax.plot(times, curves[i], color=style.COLORS[i], linewidth=2, clip_on=False)
        if curves[i, -1] > 0 or len(names) == 1:
            entries.append((curve, f"{style.text(names[i], 30)}: {SHARE.amount(curves[i, -1])}"))
        else:
            curve.remove()
    style.legend(ax, entries, f"after {style.text(words.length(model, end), 40)}")
    style.plain_numbers(ax.xaxis, whole=model.time == "steps")
    style.amount_axis(ax.yaxis, "probability", SHARE)
    ax.set(xlim=(0, end), ylim=(0, None), xlabel=style.text(words.time_axis(model), 40))
    style.title(ax, replace(objective, within=None).describe(model, words) + ", over time")
    return ax
