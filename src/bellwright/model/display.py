"""A model in words, for the terminal, the notebook and the report."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from bellwright.display.text import TextTable, label_text

if TYPE_CHECKING:
    from bellwright.model.model import Model

LISTED_LABELS = 6
LISTED_CHARACTERS = 40  # of each label in such a list


def facts(model: Model) -> dict[str, str]:
    """What a model has, by name."""
    kind = "decision process" if model.has_choices else "reward process" if model.rewards else "chain"
    found = {"kind": kind, "states": listed(model.states)}
    if len(model.actions):
        found |= {"actions": listed(model.actions), "pairs": f"{model.n_pairs:,}"}
    count, name = model.at(0).counted_transitions()
    found[name] = f"{count:,}"
    if model.time != "steps":
        found["time"] = model.time
    if steps := getattr(model, "n_steps", None):
        found["steps"] = f"{steps:,} (the sizes are those of the first)"
    for name, is_cost in (("rewards", False), ("costs", True)):
        if names := [name for name, reward in model.rewards.items() if reward.is_cost == is_cost]:
            found[name] = listed(names)
    for name, members in (("terminal", model.terminal), ("start", model.start)):
        if members is not None and members.any():
            found[name] = listed(model.states.take(np.flatnonzero(members)))
    if model.sets:
        found["sets"] = listed(list(model.sets))
    if model.discount is not None:
        found["discount"] = f"{model.discount:.15g}"
    return found


def listed(labels: Sequence[Any] | np.ndarray[Any, Any]) -> str:
    """The first few labels, and how many there are if that is more."""
    shown = ", ".join(label_text(label, LISTED_CHARACTERS) for label in labels[:LISTED_LABELS])
    return shown if len(labels) <= LISTED_LABELS else f"{shown}, ... ({len(labels):,} in all)"


def as_html(model: Model) -> str:
    """What a notebook shows of a model."""
    rows = [*facts(model).items(), *(("note", note) for note in model.notes)]
    return TextTable(["Model", ""], [[name, label_text(text, 2000)] for name, text in rows], [False, False], 0).html()
