"""The further work that a page takes: what it costs, and how to do without it."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager

from bellwright.model import Model, ModelError
from bellwright.solvers import ConvergenceError, Interrupted

STEP_ENTRIES = 1000  # what a step costs however small the model


def entries(model: Model) -> float:
    """The transitions of its first step. Rows that are not stored are never written out for a page."""
    first = model.at(0)
    return first.transitions.n_transitions if first.is_stored else math.inf


def work(model: Model, steps: float | None = None) -> float:
    """The entries that so many steps read, or that one does."""
    return (steps or 1) * (entries(model) + STEP_ENTRIES)


@contextmanager
def optional() -> Iterator[None]:
    """For a part that the page can do without, if it is refused or does not converge. Ctrl-C still ends the report."""
    try:
        yield
    except Interrupted:
        raise
    except (ModelError, ConvergenceError):
        return
