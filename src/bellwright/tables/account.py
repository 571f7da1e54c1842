"""What a reading left out, and what the user asked it to leave out."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from bellwright.model import Labels, ModelError
from bellwright.runtime.arrays import Index
from bellwright.tables.spelling import key, label_in

LISTED_RANGES = 4  # more ranges of lines than this would bury the message
LISTED_NAMES = 12  # and so would more names


class Account:
    """Shared by all the tables of one reading. Each column, row and table that gets no role is entered here."""

    def __init__(self, ignore: Any = None) -> None:
        self._ignored = several(ignore)
        self._unmatched, self._seen = list(self._ignored), dict[str, None]()
        self._columns: dict[str, dict[str, None]] = defaultdict(dict)  # these three go by origin
        self._lines: dict[tuple[str, str], list[Index]] = defaultdict(list)
        self._tables: dict[str, None] = {}

    def ignored(self, names: Sequence[Any]) -> list[int]:
        """The positions of those names, of columns, rows or tables, that the user asked to leave out."""
        if not self._ignored:
            return []
        texts, found = [label_in(name) for name in names], set()
        self._seen |= dict.fromkeys(filter(None, texts))
        for wanted in self._ignored:
            # Case counts only where it has to, as among the states AA, Aa and aa.
            matches = [i for i, text in enumerate(texts) if text == label_in(wanted)]
            matches = matches or [i for i, text in enumerate(texts) if text and key(text) == key(wanted)]
            found.update(matches)
            if matches and wanted in self._unmatched:
                self._unmatched.remove(wanted)
        return sorted(found)

    def check_ignored(self, place: str) -> None:
        """Refuse a name to leave out that nothing has, since what was meant by it has been read."""
        for name in self._unmatched:
            seen = Labels(self._seen)
            raise ModelError(f"{place}there is no {name!r} to leave out.{seen.suggestion(name)} There are {seen}.")

    def leave_columns(self, origin: str, names: Iterable[str]) -> None:
        for name in names:
            self._columns[origin][repr(name) if name else "(unnamed)"] = None

    def leave_lines(self, origin: str, unit: str, numbers: Index) -> None:
        if len(numbers):
            self._lines[origin, unit].append(numbers)

    def leave_table(self, description: str) -> None:
        self._tables[description] = None

    def notes(self) -> tuple[str, ...]:
        """The one note on all that was left out, or none."""
        parts = defaultdict(list)
        for origin, names in self._columns.items():
            parts[origin].append(f"the {'column' if len(names) == 1 else 'columns'} {_listed(list(names))}")
        for (origin, unit), numbers in self._lines.items():
            parts[origin].append(describe_lines(np.concatenate(numbers), unit))
        places = [" and ".join(own) + (f" of {origin}" if origin else "") for origin, own in parts.items()]
        places += self._tables
        return (f"Not read: {'; '.join(places)}.",) if places else ()


def several(names: Any) -> list[Any]:
    """None, one name or a collection of names as a list."""
    return [] if names is None else list(names) if isinstance(names, list | tuple | set) else [names]


def describe_lines(numbers: Index, unit: str) -> str:
    """Line numbers as ranges, such as "lines 3, 12-14"."""
    numbers = np.unique(numbers)
    if not len(numbers):
        return ""
    runs = np.split(numbers, np.flatnonzero(np.diff(numbers) > 1)[:LISTED_RANGES] + 1)
    ranges = [f"{run[0]}" if len(run) == 1 else f"{run[0]}-{run[-1]}" for run in runs[:LISTED_RANGES]]
    more = " and more" if len(runs) > LISTED_RANGES else ""
    return f"{unit if len(numbers) == 1 else unit + 's'} {', '.join(ranges)}{more}"


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - LISTED_NAMES:,} more" if len(names) > LISTED_NAMES else ""
    return ", ".join(names[:LISTED_NAMES]) + more
