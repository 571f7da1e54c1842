"""From columns of cells to codes among one set of labels."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from bellwright.model import Labels, ModelError
from bellwright.model.labels import compact_labels
from bellwright.runtime.arrays import Index
from bellwright.runtime.threads import WORK_PER_THREAD, even_blocks, in_parallel
from bellwright.tables.cells import BATCH_CELLS, Cells, distinct, encoded, is_coded, listed, stacked
from bellwright.tables.spelling import labels_in, whole_numbers, without_points

MOST_THREADS = 4  # each meets most labels anew, and one thread has to merge what they found


def code_labels(columns: list[Cells], kind: str, are_typed: bool) -> tuple[list[Index], Labels]:
    """Each column's codes, with -1 for a blank. Cells that a person typed are cleaned, and a frame's are not."""
    try:
        parts = [_encoded_parts(cells) for cells in columns]
    except TypeError as error:
        raise ModelError(f"{kind} labels must be hashable, such as text, numbers or tuples ({error}).") from None
    values = [stacked([own for _, own in column]) for column in parts]
    if are_typed and len(columns) > 1:
        bare = [without_points(cells) for cells in values]
        if any(a is not b for a, b in zip(bare, values, strict=True)) and _has_whole_column(values):
            values = bare
    merged, cells = distinct(stacked(values))
    names = _typed_names(cells) if are_typed else [None if cell != cell else cell for cell in cells]
    if names != cells or None in names:
        merged, names = _without_repeats(merged, names)
    # Each part numbered its own values. Its stretch of `merged` gives their final numbers.
    tables = iter(np.split(merged, np.cumsum([len(own) for column in parts for _, own in column])))
    codes = [_renumbered([(own, next(tables)) for own, _ in column]) for column in parts]
    return codes, compact_labels(names, kind)


def _encoded_parts(cells: Cells) -> list[tuple[Index, Cells]]:
    """Consecutive parts of a column, each coded by itself, so that threads can share the work."""
    if isinstance(cells, list) or not len(cells):
        blocks = [(0, len(cells))]
    elif is_coded(cells):
        blocks = list(pairwise(accumulate((len(chunk) for chunk in cells.chunks if len(chunk)), initial=0)))
    else:
        blocks = even_blocks(len(cells), min(len(cells), MOST_THREADS * WORK_PER_THREAD))
    return in_parallel(lambda start, stop: encoded(cells[start:stop]), blocks)


def _renumbered(parts: list[tuple[Index, Index]]) -> Index:
    """Each part's codes looked up in its table, one part after the other."""
    bounds = list(accumulate((len(codes) for codes, _ in parts), initial=0))
    final, by_start = np.empty(bounds[-1], np.int32), dict(zip(bounds, parts, strict=False))

    def renumber(start: int, stop: int) -> None:
        codes, table = by_start[start]
        for i in range(0, len(codes), BATCH_CELLS):
            table.take(codes[i : i + BATCH_CELLS], out=final[start:stop][i : i + BATCH_CELLS], mode="clip")

    in_parallel(renumber, list(pairwise(bounds)))
    return final


def _has_whole_column(columns: list[Cells]) -> bool:
    return any(whole_numbers(listed(cells)) is not None for cells in columns)


def _typed_names(cells: Sequence[Any]) -> Sequence[Any]:
    numbers = whole_numbers(cells)
    return labels_in(cells) if numbers is None else numbers


def _without_repeats(codes: Index, names: Sequence[Any]) -> tuple[Index, Sequence[Any]]:
    """Cleaning can make two cells one label, or a cell blank."""
    if len(set(names) - {None}) == len(names):
        return codes, names
    renumbered, values = distinct([None, *names])
    return renumbered[1:][codes] - 1, values[1:]
