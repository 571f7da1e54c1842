"""States as they are typed."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import bellwright as bw
from bellwright.cli import output
from bellwright.cli.builders import literal
from bellwright.cli.files import file_and_sheet

if TYPE_CHECKING:
    from bellwright.model import Labels
    from bellwright.runtime.arrays import Mask, Vector


def label_named(labels: Labels, name: str) -> Any:
    """The label that is typed so, where `3` and `(0,1)` find the number and the tuple. An unknown name is kept."""
    from bellwright.tables.spelling import match_labels

    position = labels.find(name)
    if position < 0:
        position = labels.find(literal(name))
    if position < 0:
        position = int(match_labels(labels, [name])[0])
    return name if position < 0 else labels[position]


def states_named(model: bw.Model, names: Sequence[str], option: str) -> Mask:
    """The mask of these states and sets of states."""
    import numpy as np

    from bellwright.model.per_state import mask_over

    members = np.zeros(model.n_states, np.bool_)
    for name in names:
        label = name if name in model.sets else label_named(model.states, name)
        try:
            members |= mask_over(model.states, label, model.sets)
        except bw.ModelError as error:
            raise bw.ModelError(f"{option}: {error}") from None
    return members


def start_named(model: bw.Model, name: str) -> Vector:
    """The distribution that `--start` stands for. A state or a set wins over a file of the same name."""
    file, sheet = file_and_sheet(name)
    if _is_table(model, name):
        from bellwright.sources.start import read_amounts

        amounts, notes = read_amounts(file, model.states, sheet)
        output.notes(notes)
        return amounts / amounts.sum()  # type: ignore[no-any-return]
    members = states_named(model, [name], "--start")
    if not members.any():
        raise bw.ModelError(f"--start: the set {name!r} has no states.")
    return members / members.sum()  # type: ignore[no-any-return]


def head_count_named(model: bw.Model, name: str) -> float:
    """How many `--start` stands for: the sum of a table's amounts, unless they are shares."""
    from bellwright.model.per_state import head_count
    from bellwright.sources.start import read_amounts

    file, sheet = file_and_sheet(name)
    return head_count(model.states, read_amounts(file, model.states, sheet)[0]) if _is_table(model, name) else 1.0


def _is_table(model: bw.Model, name: str) -> bool:
    file, sheet = file_and_sheet(name)
    is_own = name in model.sets or label_named(model.states, name) in model.states
    return bool(sheet or os.path.isfile(file)) and not is_own
