"""One column of a log, as labels, amounts or weights."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from bellwright.model import Labels
from bellwright.model.errors import refuse
from bellwright.model.labels import compact_labels
from bellwright.runtime.arrays import Index, Vector, positions
from bellwright.tables import Sheet

NOT_AVAILABLE = frozenset(["NA", "N/A", "#N/A", "NaN", "nan", "NULL"])  # how programs write a missing value in a file


def labels_in(sheet: Sheet, columns: list[Any], kind: str) -> tuple[list[Index], Labels]:
    """Codes among sorted labels, so that the order of the rows changes nothing. A missing state or action is -1."""
    codes, labels = sheet.labels(*columns, kind=kind, blank=kind != "episode")
    if labels.are_numbers:
        return codes, labels
    found = list(labels)
    missing = NOT_AVAILABLE if kind == "state" and sheet.origin else ()
    order = _sorted_positions(found, [i for i, name in enumerate(found) if name not in missing])
    names, rank = [found[i] for i in order], np.full(len(found) + 1, -1, np.int32)
    rank[order] = np.arange(len(order))
    return [rank.take(coded) for coded in codes], compact_labels(names, kind)


def amounts_in(sheet: Sheet, column: Any) -> Vector:
    """Rewards or costs, with NaN for one that is missing, as that of an episode's last row may be."""
    numbers, cause = sheet.parse(column)
    if len(rows := np.flatnonzero(np.isnan(numbers) & ~sheet.blanks(column))):
        cells = zip(rows.tolist(), sheet.take(rows).values(column), strict=True)
        refuse(sheet.fault(row, column, cause(row)) for row, cell in cells if str(cell).strip() not in NOT_AVAILABLE)
    return np.array(numbers, np.float64)


def weights_in(sheet: Sheet, column: Any) -> Vector:
    """Numbers of episodes."""
    weights = sheet.numbers(column)
    faults = positions(~np.isfinite(weights) | (weights < 0))
    refuse(sheet.fault(row, column, f"{weights[row]:g}, not a number of episodes") for row in faults)
    return weights


def in_order(labels: Iterable[Any]) -> list[Any]:
    """Sorted, even if their types are mixed."""
    found = list(labels)
    return [found[i] for i in _sorted_positions(found, range(len(found)))]


def _sorted_positions(labels: list[Any], kept: Sequence[int]) -> list[int]:
    try:
        return sorted(kept, key=labels.__getitem__)
    except TypeError:
        return sorted(kept, key=lambda position: repr(labels[position]))


def lookalikes(labels: Labels) -> Iterator[str]:
    """A note on the first two labels that may be one, typed in two ways. No sum to 1 would give that away in a log."""
    texts = [] if labels.are_numbers else [label for label in labels if isinstance(label, str)]
    plain = [unicodedata.normalize("NFKC", text).casefold().rstrip(".") for text in texts]
    if len(set(plain)) < len(plain):
        first: dict[str, str] = {}
        one, other = next(
            (first[key], text) for key, text in zip(plain, texts, strict=True) if first.setdefault(key, text) != text
        )
        yield f"{one!r} and {other!r} count as different {labels.kind}s. If they are one, spell them alike."
