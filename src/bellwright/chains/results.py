"""What the analyses return, and the choice among their attempts."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from bellwright.certify.tolerance import RELATIVE_WIDTH, USELESS_WIDTH
from bellwright.chains.enclosure import Enclosure
from bellwright.display.text import SHOWN_ROWS, Bounded, TextTable
from bellwright.model import Labels
from bellwright.runtime.arrays import Index, Vector, frozen
from bellwright.solvers.errors import ConvergenceError

if TYPE_CHECKING:
    import pandas as pd

NEGLIGIBLE = 1e-15  # no probability or number of visits has to be bounded more closely than this
ENDLESS = 1e200  # a time beyond this need only be bounded from below
SHOWN_DIGITS = 6


class Listed(ABC):
    """A result that prints as a table."""

    @abstractmethod
    def listing(self, rows: int = SHOWN_ROWS) -> TextTable:
        """The table that printing shows, cut short to this many `rows`."""

    def __repr__(self) -> str:
        return str(self.listing())

    def _repr_html_(self) -> str:
        return self.listing().html()


@dataclass(frozen=True, eq=False, repr=False)
class StateValues(Listed):
    """A number for each state, with proven bounds.

    `result[state]` reads one by its label, and `dict(result)` and `np.asarray(result)` convert them all. `values`,
    `lower` and `upper` are arrays in the order of `states`, and `name` says what they measure. The bounds close to 1e-6
    of each value, or to 1e-15 if that is wider, wherever rounding allows. Printing shows only the digits they prove.
    """

    name: str
    states: Labels
    values: Vector
    lower: Vector
    upper: Vector

    @classmethod
    def of(cls, name: str, states: Labels, numbers: Enclosure) -> StateValues:
        values = np.minimum(np.maximum(numbers.values, numbers.lower), numbers.upper)
        return cls(name, states, frozen(values), frozen(numbers.lower), frozen(numbers.upper))

    def keys(self) -> Labels:
        """The states, so that `dict(result)` works."""
        return self.states

    def items(self) -> Iterator[tuple[Any, float]]:
        """Each state with its number."""
        return zip(self.states, self, strict=True)

    def table(self) -> pd.DataFrame:
        """A DataFrame with a row for each state: its number and the bounds."""
        import pandas as pd

        states = self.states.take(np.arange(len(self)))
        return pd.DataFrame({"state": states, self.name: self.values, "lower": self.lower, "upper": self.upper})

    def __getitem__(self, state: Hashable) -> float:
        return float(self.values[self.states.index(state)])

    def __contains__(self, state: object) -> bool:
        return state in self.states

    def __len__(self) -> int:
        return len(self.values)

    def __iter__(self) -> Iterator[float]:
        return map(float, self.values)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Vector:
        return np.array(self.values, dtype, copy=copy)

    def bounded(self, states: Index | slice = slice(None)) -> Bounded:
        """The numbers at the positions `states`, as a column of a listing that shows only proven digits."""
        return Bounded(self.lower[states], self.upper[states], SHOWN_DIGITS)

    def listing(self, rows: int = SHOWN_ROWS) -> TextTable:
        return TextTable.of({self.states.kind: self.states, self.name: self.bounded()}, rows)


def first_accurate(attempts: Iterable[Enclosure | None], size: int) -> Enclosure:
    """The first attempt that reaches the default accuracy, or else the closest."""
    best, least = None, np.inf
    for attempt in attempts:
        if attempt is not None and (looseness := attempt.looseness(NEGLIGIBLE)) < least:
            best, least = attempt, looseness
            if least <= RELATIVE_WIDTH:
                break
    return best or Enclosure.unknown(size)


def checked(result: StateValues, cause: str) -> StateValues:
    """The result, unless its bounds are too wide to be of use."""
    if Enclosure(result.values, result.lower, result.upper).looseness(NEGLIGIBLE, ENDLESS) > USELESS_WIDTH:
        raise ConvergenceError(cause, result)
    return result
