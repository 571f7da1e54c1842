"""The standard pictures of a cost-effectiveness analysis: the plane, acceptability curves and the tornado."""

from __future__ import annotations

from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from bellwright.display.text import counted, label_text
from bellwright.explain.plots import style
from bellwright.explain.probabilistic import Sensitivity
from bellwright.explain.strategies import CostEffectiveness
from bellwright.explain.units import UnitsLike, per
from bellwright.model.errors import check_count

MOST_DOTS = 1_000  # of each strategy: more only darken the cloud
MOST_NAMED = 14  # strategies in a legend
DASHES = ("-", "--", "-.", ":")


@style.picture
def plane(result: CostEffectiveness | Sensitivity, *, units: UnitsLike = None, ax: Axes | None = None) -> Axes:
    """Draw the cost-effectiveness plane: each strategy's cost against its effect, and the frontier with its ICERs.

    `result` is what `cost_effectiveness` or `sensitivity` returns. Dominated strategies are hollow, and draws make a
    cloud around each mean. It draws on `ax`, or on a new figure, and returns the `Axes`.
    """
    analysis, ax = _economics(result), style.axes(ax)
    table, outcomes = analysis.table(), analysis._outcomes
    (cost, effect), (paid, gained) = outcomes.quantities, outcomes.measures(units)
    frontier, entries = table[~table["dominated"]], list[tuple[Artist, str]]()
    (line,) = ax.plot(frontier["effect"], frontier["cost"], color=style.INK, linewidth=1.2, zorder=2)
    for row in table.itertuples():
        position = outcomes.position(row.strategy)
        color, marker = (looks[position % len(looks)] for looks in (style.COLORS, style.MARKERS))
        if analysis.n_draws > 1:
            dots = effect.values[position, :MOST_DOTS], cost.values[position, :MOST_DOTS]
            ax.scatter(*dots, 6, color, alpha=0.22, linewidths=0, rasterized=True, zorder=1)
        fill: dict[str, Any] = (
            {"mfc": "white", "mec": color, "mew": 2} if row.dominated else {"mfc": color, "mec": style.INK}
        )
        (mark,) = ax.plot(row.effect, row.cost, marker, markersize=8, zorder=3, **fill)
        status = (
            "dominated" if row.dominated else "cheapest" if np.isnan(row.icer) else f"ICER {paid.unit.amount(row.icer)}"
        )
        if len(table) <= MOST_NAMED or not row.dominated:
            entries.append((mark, f"{style.text(row.strategy)}: {style.text(status, 40)}"))
    style.legend(ax, [*entries[:MOST_NAMED][::-1], (line, "frontier")])
    style.amount_axis(ax.xaxis, gained.name + ", of which less is better" * (effect.sign < 0), gained.unit)
    style.amount_axis(ax.yaxis, paid.name, paid.unit)
    names = ", ".join(label_text(name, style.LABEL_LENGTH) for name in analysis.frontier)
    style.title(ax, f"On the frontier: {names}")
    if analysis.n_draws > 1:
        style.footnote(ax, f"means of {counted(analysis.n_draws, 'draw')}")
    return ax


@style.picture
def acceptability(
    result: CostEffectiveness | Sensitivity, thresholds: Any = None, *, units: UnitsLike = None, ax: Axes | None = None
) -> Axes:
    """Draw the acceptability curves: how likely each strategy is to be best, by the willingness to pay.

    `result` is what `sensitivity` returns, or `cost_effectiveness` of batches. A band marks the strategy that is best
    on average, and a line each switch. It draws on `ax`, or on a new figure, and returns the `Axes`.
    """
    analysis, ax = _economics(result), style.axes(ax)
    curves, names = analysis.acceptability(thresholds), analysis._outcomes.names
    prices, shares, is_best = (
        curves[column].to_numpy().reshape(-1, len(names))[np.argsort(curves["threshold"][:: len(names)].to_numpy())]
        for column in ("threshold", "probability", "is_best")
    )
    entries = list[tuple[Artist, str]]()
    for position, (name, color) in enumerate(zip(names, cycle(style.COLORS))):
        dashes = DASHES[position % len(DASHES)]
        (curve,) = ax.plot(prices[:, position], shares[:, position], color=color, linestyle=dashes, linewidth=2)
        if len(names) <= MOST_NAMED or shares[:, position].any():
            entries.append((curve, style.text(name)))
    bands = ax.plot(prices, np.where(is_best, shares, np.nan), color=style.PALE, linewidth=8, zorder=1)
    switches = [at for at in analysis.switches()["threshold"] if prices.min() <= at <= prices.max()]
    lines = [ax.axvline(at, color=style.GREY, linewidth=0.8, zorder=0) for at in switches]
    words = "the best changes"
    style.legend(ax, [*entries[:MOST_NAMED], (bands[0], "best on average"), *((line, words) for line in lines[:1])])
    paid, gained = analysis._outcomes.measures(units)
    style.amount_axis(ax.xaxis, f"willingness to pay {per(gained.unit, 'unit of effect')}", paid.unit)
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.set(ylim=(-0.03, 1.03), ylabel="chance of being best")
    ax.margins(x=0)
    style.title(ax, f"Acceptability curves, from {counted(analysis.n_draws, 'draw')}")
    return ax


@style.picture
def tornado(
    result: Sensitivity,
    threshold: float | None = None,
    strategies: tuple[Any, Any] | None = None,
    *,
    most: int = 10,
    units: UnitsLike = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a bar for each of the `most` inputs that move the result furthest, each alone over its range.

    `result` is what `sensitivity` returns, and `threshold` and `strategies` are those of its `tornado`. It draws on
    `ax`, or on a new figure, and returns the `Axes`.
    """
    if not isinstance(result, Sensitivity):
        raise TypeError(f"tornado draws what sensitivity returns, not a {type(result).__name__}.")
    whole, ax = result.tornado(threshold, strategies), style.axes(ax)
    table, nominal = whole.dropna(subset="swing")[: check_count(most, "most")], whole.attrs["nominal"]
    rows, entries = np.arange(len(table)), list[tuple[Artist, str]]()
    low, high = (table[end].to_numpy() - nominal for end in ("at_low", "at_high"))
    for own, other, color, words in ((low, high, style.COLORS[0], "low"), (high, low, style.COLORS[1], "high")):
        # Where both ends move it the same way, the shorter bar is the thinner one, and lies on top.
        is_covered = (own * other > 0) & (np.abs(own) <= np.abs(other))
        bars = ax.barh(rows, own, np.where(is_covered, 0.3, 0.62), nominal, color=color)
        for bar, lies_on_top in zip(bars, is_covered, strict=True):
            bar.set_zorder(1 + lies_on_top)
        entries += [(bar, f"input {words}") for bar in bars[:1]]
    entries.append((ax.axvline(nominal, color=style.INK, linewidth=1, zorder=3), "nominal"))
    ax.use_sticky_edges = False
    if "best_at_low" in table and ax.get_xlim()[0] < 0 < ax.get_xlim()[1]:
        entries.append((ax.axvline(0, color=style.INK, linewidth=1, linestyle=":", zorder=3), "break-even"))
    ranges = (
        f"{style.numeral(low)} to {style.numeral(high)}" for low, high in zip(table["low"], table["high"], strict=True)
    )
    labels = [f"{style.text(name, 26)}\n{ends}" for name, ends in zip(table["parameter"], ranges, strict=True)]
    ax.set_yticks(rows, labels, fontsize=style.SMALL_TEXT - 1, linespacing=1.2)
    ax.set_ylim(max(len(rows), 3) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    style.legend(ax, entries)
    measures = result._base_case.measures(units)
    style.amount_axis(ax.xaxis, whole.attrs["measured"], measures[0].unit)
    price = result.threshold if threshold is None else threshold
    subject = (
        "Each input alone"
        if len(table) == len(whole)
        else f"The {len(table)} inputs of {len(whole):,} that matter most"
    )
    if price is not None:
        subject += f", at {measures[0].unit.amount(price)} {per(measures[-1].unit, 'unit of effect')}"
    style.title(ax, subject)
    return ax


def _economics(result: object) -> CostEffectiveness:
    analysis = result.cost_effectiveness if isinstance(result, Sensitivity) else result
    if not isinstance(analysis, CostEffectiveness):
        raise TypeError(f"this draws what cost_effectiveness or sensitivity returns, not a {type(result).__name__}.")
    return analysis
