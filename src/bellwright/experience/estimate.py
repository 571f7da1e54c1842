"""Values that are estimated from episodes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from bellwright.display.text import TextTable
from bellwright.model import Labels, ModelError
from bellwright.runtime.arrays import Vector

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class Estimate:
    """Values estimated from episodes. Their uncertainty is statistical: these are not proven bounds."""

    states: Labels  # the labels, in the order of the arrays
    values: Vector  # the estimate for each state, or NaN if it has none
    standard_error: Vector  # of each value: infinite after a single episode, and NaN where none is known
    start: Vector | None = None  # the model's start distribution, or where the log's episodes start

    @property
    def start_value(self) -> float:
        """The value under `start`. It is a `ModelError` if there is none."""
        if self.start is None:
            raise ModelError("there is no start distribution. Give the model one with model.starting_at(state).")
        return float(self.start[self.start > 0] @ self.values[self.start > 0])

    def table(self) -> pd.DataFrame:
        """A frame with a row for each state, with its value and standard error."""
        import pandas as pd

        return pd.DataFrame(self._columns(list(self.states)))

    def _columns(self, states: Any) -> dict[str, Any]:
        return {"state": states, "value": self.values, "standard_error": self.standard_error}

    def __repr__(self) -> str:
        return str(TextTable.of(self._columns(self.states)))
