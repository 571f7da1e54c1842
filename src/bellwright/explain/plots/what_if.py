"""Pictures of a comparison and of a sweep."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from bellwright.display.digits import grouped, number, percent_digits
from bellwright.display.text import counted, label_text
from bellwright.explain.comparison.result import chosen_name, costliest
from bellwright.explain.plots import style
from bellwright.explain.sweeps.result import changed
from bellwright.explain.units import Measure, Unit, Units, UnitsLike
from bellwright.model.start import start_phrase

if TYPE_CHECKING:
    from bellwright.explain import BreakEven, Comparison, Sweep

MOST_BARS = 8
LONGEST_MIX = 24  # characters of a random choice that are spelled out
MOST_NAMED = 5  # break-even points that are spelled out
NAMED_CHANGES = 2  # at each of them


@style.picture
def comparison(result: Comparison, name: str | None = None, *, units: UnitsLike = None, ax: Axes | None = None) -> Axes:
    """Draw a bar for each of the eight states that account for most of a policy's gap to the best.

    `result` is what `compare` returns, and `name` picks one of its policies if there are several. It draws on `ax`, or
    on a new figure, and returns the `Axes`.
    """
    name = chosen_name(result, name)
    alternative, ax = result.alternatives[name], style.axes(ax)
    measure = Measure.of(result.best, units)
    amount_text = measure.unit.amount
    policy = f"the policy \u201c{label_text(name, 30)}\u201d"
    if not alternative.differs.any():
        style.title(ax, f"{policy} is the best")
        ax.set_axis_off()
        return ax
    top = costliest(alternative, int(np.clip(np.count_nonzero(alternative.contributions), 1, MOST_BARS)))
    if alternative.solution.policy.weights is not None:
        top["action"] = [old if len(old) <= LONGEST_MIX or "%" not in old else "a mix" for old in top["action"]]
    words = [
        f"{style.text(state, 24)}:  {style.text(amount_text(amount), 40)}  "
        f"({style.text(old, LONGEST_MIX)} \u2192 {style.text(new)})"
        for state, amount, old, new in zip(top["state"], top["loses"], top["action"], top["best action"], strict=True)
    ]
    style.bars(ax, top["loses"], style.COLORS[0], words)
    label = style.text(f"{measure.heading} that the state accounts for", 80)
    if others := int(np.count_nonzero(alternative.differs)) - len(words):
        rest = np.sort(alternative.contributions)[: -len(words)].sum()
        label += f"\n({counted(others, 'other state')}: {style.numeral(rest)})"
    ax.set_xlabel(label)
    style.title(ax, f"Where {policy} loses {amount_text(alternative.gap)} to the best")
    return ax


@style.picture
def sweep(result: Sweep, *, units: UnitsLike = None, ax: Axes | None = None) -> Axes:
    """Draw the best value from the start along a parameter, with the break-even points at which the policy changes.

    `result` is what `sweep` returns. Ranges whose changes were not located are shaded. It draws on `ax`, or on a new
    figure, and returns the `Axes`.
    """
    ax, located = style.axes(ax), [one for one in result.break_evens if one.is_located]
    ax.plot(result.parameters, result.start_values, color=style.COLORS[0], linewidth=2)
    ax.set_xlim(result.parameters[0], result.parameters[-1])
    at = np.array([one.at for one in located])
    heights, entries = np.interp(at, result.parameters, result.start_values), list[tuple[Artist, str]]()
    if len(located) <= MOST_NAMED:
        for one, height, marker, color in zip(located, heights, style.MARKERS, style.COLORS[1:], strict=False):
            ax.axvline(one.at, color=style.PALE, linewidth=1, zorder=0)
            entries.append((ax.plot(one.at, height, marker, color=color, markersize=8)[0], _words(one)))
    else:
        kept = style.spread(len(at))
        (ticks,) = ax.plot(at[kept], heights[kept], "|", color=style.COLORS[5], markersize=12, markeredgewidth=1.3)
        entries.append((ticks, "at each mark"))
    crowded = [one for one in result.break_evens if not one.is_located]
    shades = [ax.axvspan(one.low, one.high, color=style.PALE, alpha=0.6, linewidth=0, zorder=0) for one in crowded]
    entries += [(shade, "at points that\nwere not located") for shade in shades[:1]]
    style.legend(ax, entries, "the best policy changes")
    style.plain_numbers(ax.xaxis, ax.yaxis)
    ax.set_xlabel(style.text(result.name, 40))
    model = result.segments[0].policy.model
    named = set(Units.of(units, model.rewards).rewards.values())
    heading = Unit(named.pop() if len(named) == 1 else "").heading(
        "lowest cost" if result.minimize else "highest value"
    )
    ax.set_ylabel(f"{style.text(heading, 40)}, {style.text(start_phrase(model), 28)}")
    outcome = counted(len(result.break_evens), "break-even point") if entries else "one policy is best throughout"
    style.title(ax, f"Varying the {label_text(result.name, 30)}: {'at least ' * bool(crowded)}{outcome}")
    return ax


def _words(one: BreakEven) -> str:
    lines = [f"at {grouped(number(one.at, percent_digits(one.at, 5)))}"]
    for state, old, new in zip(*changed(one, NAMED_CHANGES).values(), strict=True):
        lines.append(f"{style.text(state, 12)}: {style.text(old, 11)} \u2192 {style.text(new, 11)}")
    if one.n_changes > NAMED_CHANGES:
        lines[-1] = f"and {one.n_changes - NAMED_CHANGES + 1:,} more states"
    return "\n".join(lines)
