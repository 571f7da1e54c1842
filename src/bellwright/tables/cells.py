"""The cells of a column: a list for a small table, which spares loading Arrow, or else an Arrow chunked array."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import count
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from bellwright.runtime.arrays import Index, Mask, frozen
from bellwright.runtime.jit import kernel
from bellwright.tables.hashing import Dictionary, TextTooLongError, bounds_of, padded

HASHED_TEXTS = 500_000  # Arrow has coded fewer before a kernel could be loaded
BATCH_CELLS = 32_768  # worked on at a time; more would leave the cache

Cells: TypeAlias = Any


class Coded(NamedTuple):
    """A column as positions among its distinct values, with -1 for a blank."""

    codes: Index
    values: Sequence[Any]


def is_blank(cell: object) -> bool:
    """Whether a cell is missing or holds only spaces."""
    return cell is None or (not cell.strip() if isinstance(cell, str) else isinstance(cell, float) and cell != cell)


def filled(cells: Iterable[Any]) -> list[Any]:
    """The cells that are not blank."""
    return [cell for cell in cells if not is_blank(cell)]


def listed(cells: Cells) -> list[Any]:
    """The cells as Python values."""
    return cells if isinstance(cells, list) else list(cells.to_pylist())


def take(cells: Cells, rows: Index | slice) -> Cells:
    """The cells of these rows."""
    if isinstance(rows, slice):
        return cells[rows]
    if not len(rows):
        return cells[:0]
    return [cells[row] for row in rows.tolist()] if isinstance(cells, list) else cells.take(rows)


def is_text(cells: Cells) -> bool:
    """Whether this is an Arrow column of strings."""
    return not isinstance(cells, list) and str(cells.type) in ("string", "large_string")


def is_coded(cells: Cells) -> bool:
    """Whether this is an Arrow column that stores each value once."""
    return not isinstance(cells, list) and hasattr(cells.type, "index_type")


def blanks(cells: Cells) -> Mask:
    """Which cells are blank."""
    if isinstance(cells, list):
        return np.fromiter(map(is_blank, cells), np.bool_, len(cells))
    import pyarrow as pa
    import pyarrow.compute as pc

    if is_coded(cells) and any(blanks(pa.chunked_array([chunk.dictionary])).any() for chunk in cells.chunks):
        return blanks(cells.cast(cells.type.value_type))
    if is_text(cells):
        flags = pc.or_(pc.equal(cells, ""), pc.utf8_is_space(cells)).fill_null(True)
    else:
        flags = pc.is_null(cells, nan_is_null=True)
    return np.asarray(flags.to_numpy(), np.bool_)


def distinct(cells: Cells) -> Coded:
    """Code the cells in order of first appearance. Blank cells are values like any other here."""
    codes, values = encoded(cells)
    return Coded(codes, listed(values))


def encoded(cells: Cells) -> tuple[Index, Cells]:
    """Like `distinct`, but the values stay cells of the same kind."""
    if isinstance(cells, list):
        seen = dict(zip(dict.fromkeys(cells), count()))
        return np.fromiter(map(seen.__getitem__, cells), np.int32, len(cells)), list(seen)
    import pyarrow as pa

    if not len(cells):
        return np.zeros(0, np.int32), []
    if is_coded(cells):
        whole = cells.chunk(0) if cells.num_chunks == 1 else cells.combine_chunks()
        values = pa.chunked_array([whole.dictionary])
        if whole.null_count or len(whole) < HASHED_TEXTS:
            codes, used = encoded(pa.chunked_array([whole.indices]))
        else:
            codes, used = np.empty(len(whole), np.int32), np.empty(len(values), np.int32)
            used = used[: _by_appearance(frozen(whole.indices.to_numpy().astype(np.int32, copy=False)), codes, used)]
        return codes, values.take(used)
    if is_text(cells) and len(cells) >= HASHED_TEXTS and not cells.null_count:
        with suppress(TextTooLongError):
            return _hashed(cells)
    chunks = cells.dictionary_encode(null_encoding="encode").chunks
    return np.concatenate([chunk.indices.to_numpy() for chunk in chunks]), pa.chunked_array([chunks[-1].dictionary])


def _hashed(texts: Cells) -> tuple[Index, Cells]:
    import pyarrow as pa

    dictionary, codes = Dictionary(), []
    for batch in (chunk[i : i + BATCH_CELLS] for chunk in texts.chunks for i in range(0, len(chunk), BATCH_CELLS)):
        _, ends, data = batch.buffers()
        kind = np.int32 if batch.type == "string" else np.int64
        offsets = np.frombuffer(ends, kind, batch.offset + len(batch) + 1)[batch.offset :]
        first, last = offsets[[0, -1]].tolist()
        codes.append(dictionary.codes(padded(data[first:last]), bounds_of(offsets)))
    return np.concatenate(codes), pa.chunked_array([dictionary.texts().cast(texts.type)])


@kernel
def _by_appearance(given: Index, codes: Index, used: Index) -> int:
    """Renumber the `given` codes in order of first appearance, note which each was, and return how many there are."""
    renumbered, count = np.full(len(used), -1, np.int32), 0
    for row in range(len(given)):
        old = np.uint32(given[row])
        if renumbered[old] < 0:
            renumbered[old], used[count], count = count, old, count + 1
        codes[row] = renumbered[old]
    return count


def stacked(columns: Sequence[Cells]) -> Cells:
    """Columns one below the other."""
    if any(isinstance(cells, list) or cells.type != columns[0].type for cells in columns):
        return [cell for cells in columns for cell in listed(cells)]
    import pyarrow as pa

    return pa.chunked_array([chunk for cells in columns for chunk in cells.chunks], columns[0].type)
