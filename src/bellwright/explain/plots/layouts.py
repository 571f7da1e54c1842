"""Where states lie: along a line or on a grid, and which way each action moves."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import fields, is_dataclass
from operator import attrgetter, itemgetter
from typing import Any, NamedTuple

import numpy as np

from bellwright.explain.plots.style import are_numbers, spread
from bellwright.model import Model, ModelError
from bellwright.runtime.arrays import Index, Vector, owners

SAMPLED_PAIRS = 20_000  # enough to see how a model moves
SAMPLED_ENTRIES = 2_000_000
CELLS_PER_STATE = 50  # a grid that is emptier than this shows nothing
LOCAL_SHARE = 0.8  # of the probability must go to neighbouring cells for numbered states to be taken for a grid
LEAST_DRIFT = 0.12  # cells a step; an action that moves less on average has no direction
UNNAMED = "part {}"  # of a plain tuple, counted from 1
_PAIR = re.compile(r"\(\s*([^,()]+?)\s*,\s*([^,()]+?)\s*\)")
_NUMBERED = re.compile(r"(\D*?)(-?\d+(?:\.\d+)?)(\D*)")


class Part(NamedTuple):
    """One part of each state, as a position in `labels`, or -1 for a state that has no parts."""

    name: str
    levels: Index
    labels: Sequence[Any]


class Grid(NamedTuple):
    """The row and the column of each state, or -1 for one that has no cell, such as an added end state."""

    row: Index
    column: Index
    row_labels: Sequence[Any]
    column_labels: Sequence[Any]
    names: tuple[str, str] | None = None

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.row_labels), len(self.column_labels)

    def image(self, per_state: Any, blank: float = np.nan) -> Any:
        """One number for each state as a matrix."""
        cells, placed = np.full(self.shape, blank), self.row >= 0
        cells[self.row[placed], self.column[placed]] = per_state[placed]
        return cells


def positions_on_line(model: Model) -> tuple[Vector, str] | None:
    """The number that each state is or has in its name, as in "age 3", and what it counts. An end state has NaN."""
    if len(parts := model.states.parts(np.arange(model.n_states))) == 1:
        ((name, levels),) = parts.items()
        return levels.astype(np.float64), name
    labels = _placed(model)
    numbers, name = np.full(model.n_states, np.nan), "state"
    if not are_numbers(labels):
        if not isinstance(labels[0], str) or not (first := _NUMBERED.fullmatch(labels[0])):
            return None
        before, _, after = first.groups()
        try:
            labels = [float(label.removeprefix(before).removesuffix(after)) for label in labels]
        except (AttributeError, ValueError):
            return None
        name = f"{before}{after}".strip(" _-=") or name
    numbers[: len(labels)] = labels
    return (numbers, name) if np.isfinite(numbers[: len(labels)]).all() else None


def parts_of(model: Model) -> list[Part]:
    """The parts of states that are those of a `Grid`, tuples, dataclasses or spelled pairs. Others have none."""
    if levels := model.states.parts(np.arange(model.n_states)):
        return [Part(name, part, range(part.max() + 1)) for name, part in levels.items()]
    named = {} if model.states.are_numbers else _columns(_placed(model))
    return [Part(name, *_ranked(part, model.n_states)) for name, part in named.items()]


def find_grid(model: Model, shape: tuple[int, int] | None = None, at: Mapping[str, Any] | None = None) -> Grid | None:
    """The grid of states that have two parts besides those fixed `at` a level, or of numbered ones that go by rows."""
    if shape is None and ((parts := parts_of(model)) or at):
        return _plane(parts, at or {})
    labels = _placed(model)
    if shape is not None:
        if min(shape) < 1 or shape[0] * shape[1] not in (len(labels), model.n_states):
            raise ModelError(f"shape={shape} does not have a cell for each of the {len(labels):,} states.")
        return _row_by_row(model, *shape)
    width = _width(model, len(labels)) if are_numbers(labels) and model.at(0).is_stored else None
    return None if width is None else _row_by_row(model, len(labels) // width, width)


def _plane(parts: list[Part], at: Mapping[str, Any]) -> Grid | None:
    by_name = {part.name: part for part in parts}
    for name, level in at.items():
        if name not in by_name or level not in by_name[name].labels:
            raise ModelError(f"no state has {name}={level!r}. The parts of a state are {list(by_name)} here.")
    if len(free := [part for part in parts if part.name not in at]) != 2:
        return None
    rows, columns = free
    if len(rows.labels) * len(columns.labels) > CELLS_PER_STATE * len(rows.levels):
        return None
    is_kept = rows.levels >= 0
    for name, level in at.items():
        is_kept &= by_name[name].levels == by_name[name].labels.index(level)
    if not is_kept.any():
        raise ModelError(f"no state has {', '.join(f'{name}={level!r}' for name, level in at.items())}.")
    names = None if not at and rows.name == UNNAMED.format(1) else (rows.name, columns.name)
    row, column = (np.where(is_kept, part.levels, -1) for part in free)
    return Grid(row, column, rows.labels, columns.labels, names)


def directions(model: Model, grid: Grid) -> Vector | None:
    """The step in rows and columns that each action stands for, if the actions are moves."""
    if not (2 <= len(model.actions) <= 9 and model.at(0).is_stored):
        return None
    state, action, successor, probability = _sample(model)
    step = np.stack([grid.row[successor] - grid.row[state], grid.column[successor] - grid.column[state]])
    # Walls and jumps, such as a fall from a cliff, say nothing about an action's direction.
    counts = (action >= 0) & (grid.row[state] >= 0) & (grid.row[successor] >= 0) & (np.abs(step).max(axis=0) == 1)
    totals = [np.bincount(action[counts], (probability * part)[counts], len(model.actions)) for part in (*step, 1)]
    drift = np.stack(totals[:2], axis=1) / np.maximum(totals[2], 1e-300)[:, None]
    length = np.hypot(*drift.T)
    angle = np.round(np.arctan2(*drift.T) / (np.pi / 4)) * (np.pi / 4)
    compass: Vector = np.stack([np.sin(angle), np.cos(angle)], axis=1).round(6) * (length >= LEAST_DRIFT)[:, None]
    moves = {(down + 0.0, right + 0.0) for down, right in compass.tolist() if down or right}
    are_distinct = len(moves) == np.count_nonzero(length >= LEAST_DRIFT) >= max(len(model.actions) - 1, 2)
    return compass if are_distinct and all((-down, -right) in moves for down, right in moves) else None


def _placed(model: Model) -> Sequence[Any]:
    """The states, less a last one that was only added for episodes to end in."""
    labels = model.states[:]
    is_added = len(labels) > 1 and model.terminal[-1] and type(labels[-1]) is not type(labels[0])
    return labels[:-1] if is_added else labels


def _row_by_row(model: Model, height: int, width: int) -> Grid:
    row, column = np.divmod(np.arange(model.n_states), width)
    row[height * width :] = -1
    return Grid(row, column, range(height), range(width))


def _width(model: Model, cells: int) -> int | None:
    """The length of a row, if the states mostly lead to their neighbours on such a grid."""
    state, _, successor, probability = _sample(model)
    moves = (successor < cells) & (successor != state)
    if model.start is not None and np.count_nonzero(model.start) == 1:
        moves &= model.start[successor] == 0  # a fall may lead back there from anywhere
    apart, probability = np.abs(successor - state)[moves], probability[moves]
    by_distance = np.bincount(apart, probability, 3)
    width = int(by_distance[2:].argmax()) + 2
    is_local = by_distance[[1, width]].sum() >= LOCAL_SHARE * probability.sum() and by_distance[[1, width]].all()
    wraps = (apart == 1) & (state[moves] // width != successor[moves] // width)
    return width if is_local and cells % width == 0 and not wraps.any() else None


def _sample(model: Model) -> tuple[Index, Index, Index, Vector]:
    """The state, action, successor and probability of some transitions."""
    model = model.at(0)
    dynamics = model.transitions
    count = min(SAMPLED_PAIRS, max(SAMPLED_ENTRIES // dynamics.longest_row, 1))
    is_small = model.n_pairs <= count
    pairs = spread(model.n_pairs, count) if is_small else np.random.default_rng(0).integers(model.n_pairs, size=count)
    rows = dynamics.rows.take(dynamics.pair_row[pairs])
    pair = pairs[owners(rows.offsets)]
    return dynamics.pair_state[pair], model.pair_action[pair], rows.successors, rows.probabilities


def _columns(labels: Sequence[Any]) -> dict[str, list[Any]]:
    """Each part of these labels by its name."""
    first = labels[0]
    if len(set(map(type, labels))) > 1:
        return {}
    if is_dataclass(first):
        return {field.name: list(map(attrgetter(field.name), labels)) for field in fields(first)}
    if isinstance(first, tuple) and len(set(map(len, labels))) == 1:
        names = getattr(first, "_fields", [UNNAMED.format(i + 1) for i in range(len(first))])
        return {name: list(map(itemgetter(i), labels)) for i, name in enumerate(names)}
    # A table spells a pair out.
    if isinstance(first, str) and _PAIR.fullmatch(first) and all(found := list(map(_PAIR.fullmatch, labels))):
        return {UNNAMED.format(i): _unspelled([one[i] for one in found if one]) for i in (1, 2)}
    return {}


def _unspelled(part: list[str]) -> list[Any]:
    try:
        numbers = {spelled: int(spelled) if spelled.lstrip("-").isdigit() else float(spelled) for spelled in set(part)}
    except ValueError:
        return [spelled.strip("'\"") for spelled in part]
    return [numbers[spelled] for spelled in part]


def _ranked(part: list[Any], n_states: int) -> tuple[Index, Sequence[Any]]:
    """The position of each state's part among all that occur: numbers in order, anything else as it comes."""
    distinct: Sequence[Any] = list(dict.fromkeys(part))
    if are_numbers(distinct):
        distinct = sorted(distinct)
        # A row or column that is all wall keeps its place.
        if all(isinstance(one, int) for one in distinct) and distinct[-1] - distinct[0] < 1.5 * len(distinct):
            distinct = range(distinct[0], distinct[-1] + 1)
    ranks = np.full(n_states, -1)
    ranks[: len(part)] = list(map({one: rank for rank, one in enumerate(distinct)}.__getitem__, part))
    return ranks, distinct
