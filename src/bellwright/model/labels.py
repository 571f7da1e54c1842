"""The names of states or actions, and the way back from a name to its position."""

from __future__ import annotations

import difflib
from abc import abstractmethod
from collections import Counter
from collections.abc import Container, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import chain, pairwise
from numbers import Real
from typing import Any, overload

import numpy as np

from bellwright.model.errors import ModelError
from bellwright.runtime.arrays import Index

SEARCHED_LABELS = 20_000  # looking among more for a near miss would delay the error
SCANS = 5  # so many lookups of a text go through the list, which takes a tenth of the time of making the index
FIRST_LABELS = 64  # many a loop ends early
LABELS_AT_ONCE = 10_000  # computing more at a time is no faster, and takes memory


class ComputedNames(Sequence[Any]):
    """Names that are worked out when they are asked for, since a million tuples take far more room than their parts."""

    @abstractmethod
    def at(self, positions: Index) -> list[Any]:
        """The names at these positions."""

    @abstractmethod
    def find(self, name: object) -> int:
        """The position of a name, or -1."""

    def parts(self, positions: Index) -> dict[str, Index]:
        """Each named part of the names at these positions."""
        return {}

    def __getitem__(self, position: Any) -> Any:
        chosen = range(len(self))[position]
        if isinstance(chosen, range):
            return self.at(np.arange(chosen.start, chosen.stop, chosen.step))
        return self.at(np.array([chosen]))[0]

    def __iter__(self) -> Iterator[Any]:
        cuts = [0, FIRST_LABELS, *range(LABELS_AT_ONCE, len(self), LABELS_AT_ONCE), None]
        return chain.from_iterable(self[start:stop] for start, stop in pairwise(cuts))

    def __contains__(self, name: object) -> bool:
        return self.find(name) >= 0


class Labels(Sequence[Any]):
    """Distinct hashable names in order. Numbered ones take no memory, and the reverse lookup is made on first use."""

    def __init__(self, names: int | Iterable[Hashable], kind: str = "state") -> None:
        self.kind, self._scans = kind, SCANS
        self._names: range | list[Any] | ComputedNames
        if isinstance(names, Labels):
            self._names = names._names
        elif isinstance(names, int | np.integer):
            self._names = range(names)
        elif isinstance(names, range | ComputedNames):
            self._names = names
        else:
            self._names = names.tolist() if hasattr(names, "tolist") else list(names)

    @classmethod
    def checked(cls, names: Iterable[Hashable] | None, count: int, kind: str = "state") -> Labels:
        """A user's names for `count` things, or numbers if there are none."""
        if names is None:
            return cls(count, kind)
        labels = cls(names, kind)
        if len(labels) != count:
            raise ModelError(f"{len(labels)} {kind} labels were given for {count} {kind}s.")
        try:
            distinct = count if labels.are_numbers else len(set(labels))
        except TypeError as error:
            raise ModelError(f"{kind} labels must be hashable, such as text, numbers or tuples ({error}).") from None
        if distinct != count:
            raise ModelError(f"the {kind} label {Counter(labels).most_common(1)[0][0]!r} is given more than once.")
        return labels

    @property
    def names(self) -> Any:
        """The range, the list or the `ComputedNames` that holds them."""
        return self._names

    @property
    def are_numbers(self) -> bool:
        """Whether each label is its own position."""
        return self._names == range(len(self._names))

    def find(self, name: object) -> int:
        """The position of a label, or -1."""
        if isinstance(self._names, range):
            whole = isinstance(name, Real) and float(name).is_integer() and int(float(name)) in self._names
            return self._names.index(int(float(name))) if whole else -1  # type: ignore[arg-type]
        if isinstance(self._names, ComputedNames):
            return self._names.find(name)
        if self._scans and type(name) is str:
            self._scans -= 1
            with suppress(ValueError):
                return self._names.index(name)
            return -1
        try:
            return self._positions.get(name, -1)
        except TypeError:
            return -1

    def index(self, name: object, start: int = 0, stop: int | None = None) -> int:
        """The position of a label. An unknown one is a `ModelError` that suggests the nearest."""
        if (position := self.find(name)) < 0:
            raise ModelError(f"there is no {self.kind} {name!r}.{self.suggestion(name)}")
        return position

    def indices(self, names: Iterable[Hashable]) -> Index:
        """The positions of many labels."""
        if self.are_numbers:
            names = names if isinstance(names, np.ndarray) else list(names)
            if isinstance(names, np.ndarray) or set(map(type, names)) == {int}:
                numbers = np.asarray(names)
                if numbers.dtype.kind in "iu" and numbers.ndim == 1 and np.all((numbers >= 0) & (numbers < len(self))):
                    return numbers.astype(np.int32)
        return np.fromiter(map(self.index, Labels(names)), np.int32)

    def take(self, positions: Index) -> np.ndarray[Any, Any]:
        """The labels at these positions as an array, with None for -1."""
        if self.are_numbers and not (positions < 0).any():
            return positions.astype(np.int64)
        if isinstance(self._names, ComputedNames) and positions.ndim == 1 and len(positions) <= len(self):
            taken = np.full(len(positions), None, object)
            taken[positions >= 0] = np.fromiter(self._names.at(positions[positions >= 0]), object)
        else:
            taken = self._objects[positions]
        return taken

    def parts(self, positions: Index) -> dict[str, Index]:
        """Each part of the labels at these positions by its name, if they are those of a `Grid`."""
        return self._names.parts(positions) if isinstance(self._names, ComputedNames) else {}

    def plane(self, at: Mapping[str, int]) -> dict[str, Index]:
        """The parts that are not fixed `at` a level, for all labels, with -1 for those at other levels."""
        parts, is_kept = self.parts(np.arange(len(self))), np.ones(len(self), np.bool_)
        for name, level in at.items():
            if name not in parts or level not in parts[name]:
                raise ModelError(f"no {self.kind} has {name}={level!r}. The parts of a Grid are {list(parts)} here.")
            is_kept &= parts[name] == level
        return {name: np.where(is_kept, part, -1) for name, part in parts.items() if name not in at}

    def before(self, columns: dict[str, Any], positions: Index) -> dict[str, Any]:
        """The columns of a table about the labels at these positions: they, their parts, and then the given ones."""
        first = {self.kind: self.take(positions)}
        for name, part in self.parts(positions).items():
            first[unused_label(name, first | columns)] = part
        return first | columns

    def suggestion(self, name: object) -> str:
        """A sentence that offers the label nearest to a mistyped one, or nothing."""
        spelled = {str(label).casefold(): label for label in self._names[:SEARCHED_LABELS] if label != name}
        nearest = difflib.get_close_matches(str(name).casefold(), spelled, n=1)
        return f" Did you mean {spelled[nearest[0]]!r}?" if nearest else ""

    @cached_property
    def _positions(self) -> dict[object, int]:
        return dict(zip(self._names, range(len(self._names)), strict=True))

    @cached_property
    def _objects(self) -> np.ndarray[Any, Any]:
        return np.fromiter([*self._names, None], object, len(self) + 1)

    @overload
    def __getitem__(self, position: int) -> Any: ...
    @overload
    def __getitem__(self, position: slice) -> Sequence[Any]: ...
    def __getitem__(self, position: int | slice) -> Any:
        return self._names[position]

    def __len__(self) -> int:
        return len(self._names)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._names)

    def __contains__(self, name: object) -> bool:
        return self.find(name) >= 0

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Labels) and self._names == other._names:
            return True
        return isinstance(other, Labels | list | tuple | range) and list(self) == list(other)

    def __repr__(self) -> str:
        shown = ", ".join(map(repr, self._names[:8]))
        return f"[{shown}]" if len(self) <= 8 else f"[{shown}, ... {len(self):,} in all]"


def compact_labels(names: Sequence[Any], kind: str = "state") -> Labels:
    """Labels that take no memory, and are found at once, if the names are just 0, 1, 2 and so on."""
    counts_up = list(names[:1]) == [0] and set(map(type, names)) == {int} and list(names) == list(range(len(names)))
    return Labels(len(names) if counts_up else names, kind)


def unused_label(wanted: str, taken: Container[Any]) -> str:
    """This label, with as many primes after it as it takes to be a new one."""
    while wanted in taken:
        wanted += "'"
    return wanted
