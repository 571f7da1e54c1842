"""What a further pass over a model costs, by which the report decides what to leave out."""

from __future__ import annotations

import math

from bellwright.model import Model

STEP_ENTRIES = 1000  # what a step costs however small the model


def entries(model: Model) -> float:
    """The transitions of its first step. Rows that are not stored are never written out for a page."""
    first = model.at(0)
    return first.transitions.n_transitions if first.is_stored else math.inf


def work(model: Model, steps: float | None = None) -> float:
    """The entries that so many steps read, or that one does."""
    return (steps or 1) * (entries(model) + STEP_ENTRIES)
