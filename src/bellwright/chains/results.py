"""What the analyses return, and the choice among their attempts."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from bellwright.certify import Interval
from bellwright.certify.tolerance import RELATIVE_WIDTH, USELESS_WIDTH
from bellwright.display.text import SHOWN_ROWS, Bounded, TextTable
from bellwright.model import Labels
from bellwright.runtime.arrays import Index, Vector, frozen
from bellwright.solvers.driver import Progress, Run
from bellwright.solvers.errors import ConvergenceError, Interrupted

if TYPE_CHECKING:
    import pandas as pd

NEGLIGIBLE = 1e-15  # no probability or number of visits has to be bounded more closely than this
ENDLESS = 1e200  # a time beyond this need only be bounded from below
SHOWN_DIGITS = 6

Reporter: TypeAlias = Callable[[Progress], object]


class Estimate(NamedTuple):
    """Proven bounds, and beside them the computed values, which are often far closer than their middle."""

    values: Vector
    bounds: Interval

    @classmethod
    def exact(cls, values: Vector) -> Estimate:
        return cls(values.copy(), Interval.exact(values))

    @classmethod
    def unknown(cls, size: int, most: float = np.inf) -> Estimate:
        return cls(np.full(size, np.nan), Interval(np.zeros(size), np.full(size, float(most))))

    @classmethod
    def of(cls, result: StateValues) -> Estimate:
        return cls(result.values, Interval(result.lower, result.upper))

    @property
    def lower(self) -> Vector:
        return self.bounds.lower

    @property
    def upper(self) -> Vector:
        return self.bounds.upper

    def take(self, positions: Index) -> Estimate:
        return Estimate(self.values[positions], self.bounds.take(positions))

    def copy(self) -> Estimate:
        return Estimate(self.values.copy(), Interval(self.lower.copy(), self.upper.copy()))

    def put(self, positions: Index, other: Estimate | float) -> None:
        values, (lower, upper) = other if isinstance(other, Estimate) else Estimate.exact(np.array(other))
        self.values[positions], self.lower[positions], self.upper[positions] = values, lower, upper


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
    def of(cls, name: str, states: Labels, numbers: Estimate) -> StateValues:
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


def first_accurate(attempts: Iterable[Estimate | None], unknown: Estimate, run: Run) -> Estimate:
    """The first attempt that reaches the default accuracy, or else the closest by the time that the run is over."""
    best, least = unknown, np.inf
    with run.interruptible():
        for attempt in () if run.is_over() else attempts:
            width = np.inf if attempt is None else attempt.bounds.relative_width(NEGLIGIBLE)
            if attempt is not None and width < least:
                best, least = attempt, width
            run.rounds += 1
            run.report(least)
            if least <= RELATIVE_WIDTH or run.is_over():
                break
    return best


def checked(result: StateValues, cause: str, run: Run) -> StateValues:
    """The result, unless its bounds are too wide to be of use, or the run was stopped before they had closed."""
    width = Interval(result.lower, result.upper).relative_width(NEGLIGIBLE, ENDLESS)
    if run.was_interrupted or (run.stopped and width > RELATIVE_WIDTH):
        raise stopped(result, run)
    if width > USELESS_WIDTH:
        raise ConvergenceError(cause, result)
    return result


def stopped(result: StateValues, run: Run) -> ConvergenceError:
    """The error for a run that a limit or Ctrl-C has ended."""
    assert run.stopped
    message = run.stopped + f", with the bounds up to {Interval(result.lower, result.upper).gap:.3g} apart."
    return (Interrupted if run.was_interrupted else ConvergenceError)(message, result)
