"""Returns, and values that are estimated from episodes."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from bellwright.display.text import TextTable
from bellwright.model import Labels, ModelError
from bellwright.model.discounts import check_discount
from bellwright.runtime.arrays import Vector

if TYPE_CHECKING:
    import pandas as pd

UNDERFLOW = -746  # a weight whose logarithm is lower is 0 in floating point, and slow to work out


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


def discounted_return(rewards: Iterable[float], discount: float) -> float:
    """The sum of the `rewards`, each weighted by `discount` to the power of its step. The first counts in full.

    Raises `ModelError` unless the rewards are finite numbers and the discount is from 0 to 1.

    >>> discounted_return([0, 0, 0, 5], 0.5)
    0.625
    """
    discount = check_discount(discount)
    try:
        numbers = np.asarray(rewards if hasattr(rewards, "shape") else list(rewards), np.float64)
    except (TypeError, ValueError) as error:
        raise ModelError(f"the rewards must be a sequence of numbers: {error}") from None
    if numbers.ndim != 1:
        raise ModelError(f"the rewards must be one sequence of numbers, not an array of shape {numbers.shape}.")
    if not (finite := np.isfinite(numbers)).all():
        raise ModelError(f"the reward of step {finite.argmin()} is {numbers[finite.argmin()]}, not a finite number.")
    if 0 < discount < 1:
        numbers = numbers[: int(UNDERFLOW / math.log(discount)) + 1]
    return float((numbers * discount ** np.arange(len(numbers))).sum())
