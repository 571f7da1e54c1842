"""State spaces that are products of counts."""

from __future__ import annotations

import math
from numbers import Real
from types import MappingProxyType
from typing import Any

import numpy as np

from bellwright.model.errors import ModelError, check_count
from bellwright.model.labels import ComputedNames
from bellwright.runtime.arrays import LARGEST_INDEX, Index


class Grid(ComputedNames):
    """Every tuple of whole numbers below these counts, with the last part running fastest.

    As the states of `from_function`, it needs no search, and its labels take no memory. `counts` has each part's count.

    >>> list(Grid(stock=2, day=2))
    [(0, 0), (0, 1), (1, 0), (1, 1)]
    """

    def __init__(self, /, **counts: int) -> None:
        if not counts:
            raise ModelError("a Grid needs the count of each part of a state, as in Grid(stock=20, day=7).")
        self._counts = {name: check_count(count, f"the Grid's {name}") for name, count in counts.items()}
        self.shape = tuple(self._counts.values())
        if (size := math.prod(self.shape)) > LARGEST_INDEX:
            raise ModelError(f"{self} has {size:,} states, and a model can have {LARGEST_INDEX:,}.")

    @property
    def counts(self) -> MappingProxyType[str, int]:
        return MappingProxyType(self._counts)

    def at(self, positions: Index) -> list[tuple[int, ...]]:
        return list(zip(*(part.tolist() for part in np.unravel_index(positions, self.shape)), strict=True))

    def parts(self, positions: Index) -> dict[str, Index]:
        return dict(zip(self._counts, np.unravel_index(positions, self.shape), strict=True))

    def find(self, name: object) -> int:
        if not isinstance(name, tuple) or len(name) != len(self.shape):
            return -1
        position = 0
        for part, count in zip(name, self.shape, strict=True):
            if not _is_level(part, count):
                return -1
            position = position * count + int(part)
        return position

    def fault(self, name: object) -> str:
        if isinstance(name, tuple) and len(name) == len(self.shape):
            for part, (title, count) in zip(name, self._counts.items(), strict=True):
                if not _is_level(part, count):
                    return f"{title} is {part!r}, but must be a whole number from 0 to {count - 1}"
        return f"a state is a tuple ({', '.join(self._counts)}{',' if len(self.shape) == 1 else ''})"

    def __len__(self) -> int:
        return math.prod(self.shape)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Grid) and list(self._counts.items()) == list(other._counts.items())

    def __hash__(self) -> int:
        return hash(self.shape)

    def __repr__(self) -> str:
        return f"Grid({', '.join(f'{name}={count}' for name, count in self._counts.items())})"


def _is_level(part: Any, count: int) -> bool:
    is_number = isinstance(part, int | np.bool_ | Real)
    return is_number and bool(0 <= part < count and part == int(part))
