"""The picture of an attribution."""

from __future__ import annotations

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from bellwright.display.text import counted
from bellwright.experience import Attribution
from bellwright.explain.plots import style
from bellwright.model import ModelError
from bellwright.model.errors import check_count


@style.picture
def attribution(result: Attribution, outcome: str = "conversions", *, most: int = 15, ax: Axes | None = None) -> Axes:
    """Draw a bar with its interval for each of the `most` channels with the most credit, beside their last touches.

    `result` is what `attribution` returns, and `outcome` is "conversions" or "revenue". It draws on `ax`, or on a new
    figure, and returns the `Axes`.
    """
    if not isinstance(result, Attribution):
        raise TypeError(f"this draws what bw.attribution returns, not a {type(result).__name__}.")
    if outcome not in result.credits:
        raise ModelError(f"the outcome must be one of {list(result.credits)}, not {outcome!r}.")
    credit, ax = result.credits[outcome], style.axes(ax)
    top = np.argsort(-credit.attributed, kind="stable")[: check_count(most, "most")]
    rows = np.arange(len(top))
    bars = ax.barh(rows, credit.attributed[top], color=style.COLORS[4])
    entries: list[tuple[Artist, str]] = [(bars[0], "attributed")]
    if credit.interval is not None and result.confidence:
        lines = ax.hlines(rows, credit.interval[0, top], credit.interval[1, top], color=style.INK)
        entries.append((lines, f"{100 * result.confidence:g}% interval"))
    entries.append((ax.plot(credit.last_touch[top], rows, "D", color=style.COLORS[5], markersize=4)[0], "last touch"))
    ax.set_yticks(rows, [style.text(name, 26) for name in result.channels.take(top)], fontsize=style.SMALL_TEXT)
    ax.set(ylim=(max(len(rows), 3) - 0.4, -0.6), xlabel=outcome)
    style.plain_numbers(ax.xaxis)
    style.legend(ax, entries)
    style.title(ax, f"{outcome} by channel, of {style.numeral(credit.total)} in all")
    if hidden := len(result.channels) - len(top):
        style.footnote(ax, f"{counted(hidden, 'more channel')} not shown")
    return ax
