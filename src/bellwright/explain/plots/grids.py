"""Values and actions on a grid."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PatchCollection
from matplotlib.colors import ListedColormap
from matplotlib.image import AxesImage
from matplotlib.patches import Rectangle

from bellwright.explain.plots import style
from bellwright.explain.plots.layouts import Grid, directions, find_grid
from bellwright.explain.plots.lines import BIAS, telling_bias
from bellwright.explain.plots.marks import mark_amounts, mark_cells
from bellwright.explain.plots.traces import shown_rounds, traced_round
from bellwright.explain.units import Measure, UnitsLike
from bellwright.model import Model, ModelError
from bellwright.solvers import Solution

MOST_PIXELS = 1_000  # along a side of the image
MOST_FADED = 2_000  # cells
PANELS_ACROSS = 4  # more rounds go in two rows
PANEL_SIZE = 3.0  # inches
SQUAREST = 4  # cells are square unless one side of the grid is this many times the other


@style.picture
def grid(
    solution: Solution,
    *,
    shape: tuple[int, int] | None = None,
    at: Mapping[str, Any] | None = None,
    color: Literal["value", "action"] = "value",
    round: int | Literal["all"] | None = None,
    units: UnitsLike = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw values as colours on a grid, with an arrow for each action that is a move and its name for any other.

    States are pairs such as `(row, column)`, or are numbered row by row as in Gymnasium, where `shape` is found from
    the transitions unless it is given as `(rows, columns)`. Of states with more parts, `at={"day": 0}` fixes all but
    two. Other states raise `ModelError`. `color="action"` shows the policy's regions instead. `round` picks a round of
    a solve with `trace=True`, counted from 1, and `"all"` draws up to eight side by side. All rounds have one colour
    scale. It draws on `ax`, or on a new figure, and returns the `Axes`.
    """
    model = solution.model
    if (cells := find_grid(model, shape, at)) is None:
        raise ModelError(
            "these states are not on a grid: they need two parts each, or pass shape=(rows, columns). "
            "Fix any further parts with at={name: level}."
        )
    if color not in ("value", "action"):
        raise ModelError(f"color must be 'value' or 'action', not {color!r}.")
    if round == "all" and color == "action":
        raise ModelError("round='all' draws values with their actions. For color='action', pick one round.")
    measure = Measure.of(solution, units)
    subject = f"{'best action for the ' * (color == 'action')}{measure.phrase}"
    subject += "".join(f", {name} = {level}" for name, level in (at or {}).items()).replace(",", ", where", 1)
    if round == "all":
        return _panels(ax, solution, measure, cells, subject)
    ax = style.axes(ax)
    style.title(ax, subject if round is None else f"{subject}, round {round}")
    _draw(ax, solution, measure, cells, color, round)
    return ax


def _panels(ax: Axes | None, solution: Solution, measure: Measure, cells: Grid, subject: str) -> Axes:
    numbers = shown_rounds(solution).tolist()
    across = len(numbers) if len(numbers) <= PANELS_ACROSS else -(-len(numbers) // 2)
    down = -(-len(numbers) // across)
    ax = style.axes(ax, (PANEL_SIZE * across + 1, PANEL_SIZE * down + 0.5))
    ax.set_axis_off()
    style.title(ax, f"{subject}, round by round")
    style.settled_points(ax)
    width = 0.92 / across  # the rest is for the colour bar
    for i, number in enumerate(numbers):
        row, column = divmod(i, across)
        panel = ax.inset_axes(((column + 0.1) * width, 1 - (row + 0.9) / down, 0.86 * width, 0.78 / down))
        panel.set_in_layout(False)
        style.title(panel, f"round {number}")
        _draw(panel, solution, measure, cells, "value", number, has_key=i == across - 1)
    return ax


def _draw(
    ax: Axes, solution: Solution, measure: Measure, cells: Grid, color: str, round: int | None, has_key: bool = True
) -> None:
    model, shown = solution.model, solution if round is None else traced_round(solution, round)
    codes, moves = style.action_codes(shown.policy), directions(model, cells)
    values, heading = shown.values, measure.heading
    if round is None and (bias := telling_bias(solution)) is not None:
        values, heading = bias, measure.unit.heading(BIAS)
    # Maps are read from the top, and quantities from the bottom.
    is_map = moves is not None or not (model.has_choices or cells.names)
    if cells.names:
        ax.set(ylabel=style.text(cells.names[0]), xlabel=style.text(cells.names[1]))
    if color == "action":
        numbers, colors, limits, groups = style.action_colors(model.actions, np.where(cells.row >= 0, codes, -1))
        image = _paint(ax, cells, cells.image(numbers), is_map, colors, **limits)
        style.action_key(ax, image, groups)
    else:
        scale = {} if round is None else _scale_of_rounds(solution)
        image = _paint(ax, cells, cells.image(values), is_map, style.SCALE, **scale)
        if has_key:
            style.color_bar(ax, image, heading)
    if moves is not None:
        _fade_unentered(ax, cells, model)
    _frame(ax, cells)
    if color == "value":
        mark_cells(ax, image, cells, model, values, codes, moves)
    elif groups is None:
        mark_amounts(ax, image, cells.image(numbers))


def _scale_of_rounds(solution: Solution) -> dict[str, float]:
    """One scale for all rounds, so that a colour means the same in each."""
    values = np.concatenate([traced_round(solution, number).values for number in shown_rounds(solution)])
    values = values[np.isfinite(values)]
    return {"vmin": values.min(), "vmax": values.max()} if len(values) else {}


def _paint(ax: Axes, cells: Grid, numbers: Any, is_map: bool, colors: Any, **scale: Any) -> AxesImage:
    height, width = cells.shape
    pixels = numbers[np.ix_(style.spread(height, MOST_PIXELS), style.spread(width, MOST_PIXELS))]
    rows = (height - 0.5, -0.5) if is_map else (-0.5, height - 0.5)
    look: dict[str, Any] = {
        "origin": "upper" if is_map else "lower",
        "extent": (-0.5, width - 0.5, *rows),
        "aspect": "equal" if max(height / width, width / height) <= (SQUAREST if is_map else 1.5) else "auto",
    }
    ax.set_facecolor(style.PALE)  # walls
    if (infinite := np.isinf(pixels)).any():
        ax.imshow(np.where(infinite, 1, np.nan), ListedColormap([style.COLORS[5]]), interpolation="nearest", **look)
        style.footnote(ax, "orange: infinite")
    return ax.imshow(np.where(infinite, np.nan, pixels), colors, interpolation="nearest", **look | scale)


def _frame(ax: Axes, cells: Grid) -> None:
    ax.apply_aspect()
    ax.spines[:].set_visible(False)
    ax.tick_params(length=0)
    style.name_ticks(ax, "x", cells.column_labels)
    style.name_ticks(ax, "y", cells.row_labels)


def _fade_unentered(ax: Axes, cells: Grid, model: Model) -> None:
    """A cell that no move ends in, such as a cliff, would otherwise look like any other."""
    is_entered = np.zeros(model.n_states, np.bool_) if model.start is None else model.start > 0
    is_entered[model.at(0).transitions.rows.successors] = True
    if 0 < len(states := np.flatnonzero(~is_entered & (cells.row >= 0))) <= MOST_FADED:
        squares = [
            Rectangle((x - 0.5, y - 0.5), 1, 1) for x, y in zip(cells.column[states], cells.row[states], strict=True)
        ]
        ax.add_collection(PatchCollection(squares, facecolor="white", alpha=0.55, linewidth=0), autolim=False)
        style.footnote(ax, "pale: no move ends there")
