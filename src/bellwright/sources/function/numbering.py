"""Numbering states and actions as they turn up."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np

from bellwright.model import Grid, Labels, ModelError

REMEMBERED_POSITIONS = 100_000  # of a grid: looking one up is five times as fast as working it out, but takes memory
_SCALARS = (np.integer, np.floating, np.bool_, np.str_)


class Numbering(dict[Any, int]):
    """Gives each new name the next number. `names` grows meanwhile, so a loop over it is a breadth-first search."""

    def __init__(self, first: Sequence[Any] = (), limit: int = sys.maxsize) -> None:
        if len(first) > limit:
            raise too_many_states(limit, first[limit])
        super().__init__(zip(first, range(len(first)), strict=True))
        self.names, self._limit = list(first), limit

    def __missing__(self, name: Any) -> int:
        number = self[name] = len(self.names)
        if number >= self._limit:
            raise too_many_states(self._limit, name)
        self.names.append(name)
        return number

    def labels(self, kind: str) -> Labels:
        """The names with Python's numbers in place of NumPy's, which are equal but print as `np.int64(3)`."""
        kinds = set(map(type, self.names))
        if tuple in kinds:
            kinds.update(map(type, chain.from_iterable(name for name in self.names if type(name) is tuple)))
        return Labels(map(_plain, self.names) if any(issubclass(one, _SCALARS) for one in kinds) else self.names, kind)


class GridNumbering(dict[Any, int]):
    """The positions on a grid. Any other name raises `OffGridError`."""

    def __init__(self, grid: Grid) -> None:
        self.names = grid

    def __missing__(self, name: Any) -> int:
        if (position := self.names.find(name)) < 0:
            raise OffGridError(f"whose next state is not on the grid: {self.names.fault(_plain(name))}")
        if super().__len__() >= REMEMBERED_POSITIONS:
            self.clear()
        self[name] = position
        return position

    def __len__(self) -> int:
        return len(self.names)

    def labels(self, kind: str) -> Labels:
        return Labels(self.names, kind)


class OffGridError(ValueError):
    """The end of a sentence about an outcome."""


def too_many_states(limit: int, latest: Any) -> ModelError:
    return ModelError(
        f"more than {limit:,} states can be reached; the latest is {latest!r}.\n"
        "If a state can grow for ever, cap it. If it holds floats, round them. If it is an object, make its "
        "class a @dataclass(frozen=True). If the model really is this large, raise max_states."
    )


def _plain(name: Any) -> Any:
    if type(name) is tuple:
        return tuple(map(_plain, name))
    return name.item() if isinstance(name, _SCALARS) else name
