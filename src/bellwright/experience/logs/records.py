"""The rows of a log as they were written, before they are cut into episodes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bellwright.model import Labels
from bellwright.model.errors import refuse
from bellwright.runtime.arrays import Index, Mask, positions
from bellwright.runtime.messages import Option

SPLIT = "pass " + Option("split_gaps", True) + " to start a new episode after each gap"
_FILLERS = {"action": -1, "reward": np.nan, "opens": False, "done": False}


@dataclass(kw_only=True)
class Records:
    """Columns of equal length on their way to a `Log`. Each stage edits them in place.

    They are "state" and any of "episode", "time", "action", "reward", "next_state", "done" and "weight". The stages add
    "opens" (the row is the first of an episode), "early" (its episode stops here, before the log does) and "row" (where
    in the table it came from, if not from its own position).
    """

    columns: dict[str, np.ndarray[Any, Any]]
    states: Labels
    actions: Labels
    terminal: Mask
    place: Callable[..., str]  # the opening of a message about some rows of the table
    is_cost: bool = False
    notes: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.columns["state"])

    @property
    def closes(self) -> Mask:
        """Which rows are the last of an episode."""
        return np.roll(self.columns["opens"], -1)

    @property
    def source_rows(self) -> Index:
        """Where in the table each row came from."""
        return self.columns["row"] if "row" in self.columns else np.arange(len(self), dtype=np.int32)

    def take(self, rows: Index) -> None:
        """Keep these rows, in this order."""
        self.columns["row"] = self.source_rows
        for name, column in self.columns.items():
            self.columns[name] = column.take(rows)

    def add_rows_after(self, rows: Mask, states: Index | int) -> None:
        """Below each marked row, add one that has only a state."""
        self.take(np.repeat(np.arange(len(rows)), rows + 1))
        new = np.flatnonzero(rows) + np.arange(1, rows.sum() + 1)
        self.columns["state"][new] = states
        for name in _FILLERS.keys() & self.columns.keys():
            self.columns[name][new] = _FILLERS[name]

    def refuse_rows(self, faulty: Mask, message: str, span: int = 1) -> None:
        """Refuse each marked row. With a span of 2, the message names the row after it too."""
        if faulty.any():
            rows = self.source_rows
            refuse(self.place(rows[i : i + span]) + message for i in positions(faulty))
