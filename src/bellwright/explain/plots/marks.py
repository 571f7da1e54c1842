"""What goes into the cells of a grid: arrows, names or shapes for the actions, and numerals for the values."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.image import AxesImage

from bellwright.display.text import label_text
from bellwright.explain.plots import style
from bellwright.explain.plots.layouts import Grid
from bellwright.model import Model
from bellwright.runtime.arrays import Index, Vector, owners

ARROW_POINTS = 11  # the least distance between arrows; where cells are smaller, only some get one
SMALLEST_TEXT = 6  # points
LIGHT = 0.55  # of the colour scale: from here on, dark ink shows better than white


def mark_cells(
    ax: Axes, image: AxesImage, cells: Grid, model: Model, values: Vector, codes: Index, moves: Vector | None
) -> None:
    """Put into the cells what fits: the action first, then the value."""
    size = np.array(style.settled_points(ax))[::-1] / cells.shape
    every = np.ceil(ARROW_POINTS / size).astype(int)
    states = np.flatnonzero(
        (cells.row >= 0) & (cells.row % every[0] == every[0] // 2) & (cells.column % every[1] == every[1] // 2)
    )
    side = float((size * every).min())
    x, y, values, codes = cells.column[states], cells.row[states], values[states], codes[states]
    is_light = ~np.isfinite(values) | (np.ma.filled(image.norm(np.nan_to_num(values, posinf=0, neginf=0)), 0) > LIGHT)
    inks = np.where(is_light, style.INK, "white")
    # A round's own values carry rounding, which would make a terminal state look worth 8e-17.
    numerals = [style.numeral(value) for value in np.where(model.terminal[states] & (abs(values) < 1e-9), 0, values)]
    font = _write_size([*numerals, "end"], size, 3)
    has_numerals = every.max() == 1 and font >= SMALLEST_TEXT
    up = (-1 if ax.yaxis_inverted() else 1) * 0.15 * (has_numerals and model.has_choices)
    if has_numerals:
        _write(ax, x, y - 1.8 * up, numerals, inks, font)
        ends = model.terminal[states] & model.has_choices
        names = _end_names(model, states[ends])
        _write(ax, x[ends], y[ends] + up, names, inks[ends], min(font, _write_size(names, size, 3)))
    if moves is not None:
        _arrows(ax, x[codes >= 0], y[codes >= 0] + up, moves[codes[codes >= 0]], inks[codes >= 0], side, has_numerals)
    elif model.has_choices:
        names = [label_text(action) for action in model.actions.take(codes)]
        if (font := _write_size(names, size * every, 3 if has_numerals else 1.3)) >= SMALLEST_TEXT:
            _write(ax, x, y + up, names, inks, font)
            if not has_numerals:
                style.footnote(ax, "each cell shows its action")
        elif len((groups := style.Groups.of_actions(model.actions, codes)).names) <= len(style.COLORS):
            _shapes(ax, x, y + up, groups, codes, side)


def mark_amounts(ax: Axes, image: AxesImage, amounts: Any) -> None:
    """Write each cell's number into it, if there is room."""
    size = np.array(style.settled_points(ax))[::-1] / amounts.shape
    if size.min() < SMALLEST_TEXT:
        return
    y, x = np.nonzero(~np.isnan(amounts))
    numerals = [style.numeral(amount) for amount in amounts[y, x].tolist()]
    if (font := _write_size(numerals, size, 1.2)) >= SMALLEST_TEXT:
        _write(ax, x, y, numerals, np.where(np.asarray(image.norm(amounts[y, x])) > LIGHT, style.INK, "white"), font)


def _end_names(model: Model, states: Index) -> list[str]:
    """The mark that each exit has on its map, or else what arriving there pays, which tells a goal from a hole."""
    model = model.at(0)
    pays = np.zeros(model.n_states)
    if model.is_stored and len(model.rewards) == 1 and (per_entry := model.reward().per_entry) is not None:
        rows = model.transitions.rows
        arriving = rows.probabilities * ~model.terminal[model.transitions.pair_state[owners(rows.offsets)]]
        total, weight = (np.bincount(rows.successors, one, len(pays)) for one in (arriving * per_entry, arriving))
        np.divide(total, weight, out=pays, where=weight > 0)
    names = []
    for state in states.tolist():
        mark = next((name for name, members in model.sets.items() if len(name) <= 3 and members[state]), None)
        names.append(mark or ("end" + f" {pays[state]:+.2g}" * bool(pays[state])))
    return names


def _write_size(words: list[str], cell: Vector, lines: float) -> float:
    longest = max(map(len, words), default=1) + 0.5
    return float(min(cell[1] / (longest * style.LETTER_WIDTH), cell[0] / lines, 10))


def _write(ax: Axes, x: Index, y: Any, words: list[str], inks: Any, font: float) -> None:
    for at_x, at_y, word, ink in zip(x, y, words, inks, strict=True):
        ax.text(at_x, at_y, style.text(word), color=ink, fontsize=font, ha="center", va="center", in_layout=False)


def _arrows(ax: Axes, x: Index, y: Any, moves: Vector, inks: Any, side: float, is_shared: bool) -> None:
    inches = min(side * (0.4 if is_shared else 0.7), 26) / 72
    look: dict[str, Any] = {
        "pivot": "middle",
        "units": "inches",
        "width": inches / 11,
        "headwidth": 4,
        "headaxislength": 4.2,
    }
    if len(x):
        ax.quiver(x, y, moves[:, 1], -moves[:, 0], color=inks, scale=1 / inches, scale_units="inches", **look)


def _shapes(ax: Axes, x: Index, y: Any, groups: style.Groups, codes: Index, side: float) -> None:
    """For actions whose names do not fit. All have one ink, since a change of it would pass for one of action."""
    entries = []
    for group, (name, marker) in enumerate(zip(groups.names, style.MARKERS, strict=False)):
        taken = groups.of_code[codes] == group
        ink: dict[str, Any] = {"marker": marker, "linestyle": "", "mfc": "white", "mec": style.INK, "mew": 0.5}
        entries.append((ax.plot(x[taken], y[taken], markersize=min(0.45 * side, 8), **ink)[0], name))
    below = -(34 if ax.get_xlabel() else 18) / style.points(ax)[1]
    look: dict[str, Any] = {"frameon": False, "fontsize": style.SMALL_TEXT, "handletextpad": 0.1, "columnspacing": 1}
    columns = max(int(style.points(ax)[0] / (30 + 5.5 * max(map(len, groups.names), default=0))), 1)
    if entries:
        ax.legend(*zip(*entries, strict=True), loc="upper center", bbox_to_anchor=(0.5, below), ncols=columns, **look)
