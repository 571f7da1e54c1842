"""States in groups, for pictures and tables that have no room for each."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bellwright.explain.plots.layouts import parts_of, positions_on_line
from bellwright.explain.plots.style import COLORS, are_numbers
from bellwright.model import Labels, Model
from bellwright.runtime.arrays import Index, Vector

MOST_SETS = 16  # more would hardly make few groups


class Grouping(NamedTuple):
    """The group of each state. The `kind` of the labels says what the groups are."""

    labels: Labels
    codes: Index

    def sums(self, per_state: Vector) -> Vector:
        return np.bincount(self.codes, per_state, len(self.labels)).astype(np.float64, copy=False)


def grouping(model: Model, most: int = len(COLORS)) -> Grouping:
    """The states themselves if there are at `most` so many, or else their sets or one of their parts, if any."""
    alone = Grouping(model.states, np.arange(model.n_states))
    return alone if model.n_states <= most else _by_sets(model) or _by_part(model) or alone


def _by_sets(model: Model) -> Grouping | None:
    """A state that is in several sets goes with those in the same ones. A set that only marks the start is none."""
    start = np.zeros(model.n_states, np.bool_) if model.start is None else model.start > 0
    sets = {name: mask for name, mask in model.sets.items() if mask.any() and not mask.all() and (mask != start).any()}
    if not 0 < len(sets) <= MOST_SETS:
        return None
    outside = ~np.any(list(sets.values()), axis=0)
    if outside.mean() > 0.5 and (parts_of(model) or positions_on_line(model)):
        return None  # the sets are targets, and the states have a better order of their own
    patterns, codes = np.unique(np.dot(1 << np.arange(len(sets) + 1), [*sets.values(), outside]), return_inverse=True)
    names = [*sets, "all others"]
    joined = [" and ".join(name for bit, name in enumerate(names) if one >> bit & 1) for one in patterns.tolist()]
    return Grouping(Labels(joined, "set"), codes) if len(joined) <= len(COLORS) else None


def _by_part(model: Model) -> Grouping | None:
    """The first part that names a kind, such as a stage of illness, or else the first of all."""
    parts = [part for part in parts_of(model) if len(part.labels) > 1]
    if not parts:
        return None
    part = next((part for part in parts if not are_numbers(part.labels)), parts[0])
    labels = [*part.labels, *(model.states[state] for state in np.flatnonzero(part.levels < 0).tolist())]
    return Grouping(Labels(labels, part.name), np.where(part.levels < 0, len(part.labels), part.levels))
