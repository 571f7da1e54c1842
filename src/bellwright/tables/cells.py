"""The cells of a column, and their codes among one set of labels."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from itertools import accumulate, count, pairwise
from typing import Any, NamedTuple, Self

import numpy as np

from bellwright.model import Labels, ModelError
from bellwright.model.labels import compact_labels
from bellwright.model.spelling import spell
from bellwright.runtime.arrays import Index, Mask, Vector, frozen, mask_of
from bellwright.runtime.threads import WORK_PER_THREAD, even_blocks, gather, in_parallel
from bellwright.tables.hashing import Dictionary, TextTooLongError, by_appearance
from bellwright.tables.spelling import as_arrow, labels_in, whole_numbers

BATCH_CELLS = 32_768  # worked on at a time; more would leave the cache
HASHED_TEXTS = 500_000  # Arrow has coded fewer before a kernel could be loaded
MOST_THREADS = 4  # to code labels: each meets most of them anew, and one thread has to merge what they found

Speller = Callable[[Sequence[Any]], list[str]]


class Coded(NamedTuple):
    """A column as positions among its distinct values, with -1 for a blank."""

    codes: Index
    values: Sequence[Any]


class Unreadable(str):
    """A workbook's cell that should have a value but has none, as it is shown. It is refused wherever it is needed."""

    cause: str

    def __new__(cls, shown: str, cause: str) -> Self:
        cell = super().__new__(cls, shown)
        cell.cause = cause
        return cell


class Column:
    """Cells as Python values, which spares a small table the loading of Arrow."""

    kind: Any = None  # the type that all cells are stored as, if there is one
    holds_text = False

    def __init__(self, cells: Any) -> None:
        self._cells = cells

    def __len__(self) -> int:
        return len(self._cells)

    def __getitem__(self, row: int) -> Any:
        return self._cells[row]

    def take(self, rows: Index | slice) -> Column:
        return Column(self._cells[rows] if isinstance(rows, slice) else [self._cells[row] for row in rows.tolist()])

    def values(self) -> list[Any]:
        return list(self._cells)

    def blanks(self) -> Mask:
        return np.fromiter(map(is_blank, self._cells), np.bool_, len(self))

    def encoded(self) -> tuple[Index, Column]:
        """Each cell's position among the distinct ones, which go by first appearance and include the blanks."""
        codes, values = distinct(self._cells)
        return codes, Column(values)

    def blocks(self) -> list[tuple[int, int]]:
        """Consecutive parts that threads can encode side by side."""
        return [(0, len(self))]

    def followed_by(self, others: Sequence[Column]) -> Column:
        return Column([cell for column in (self, *others) for cell in column.values()])

    def split(self, separator: str) -> tuple[Index, Column]:
        """How many pieces each cell has, and all of them as texts. A tuple is in pieces already."""
        cells = [list(map(spell, c)) if isinstance(c, tuple) else spell(c).split(separator) for c in self.values()]
        return np.fromiter(map(len, cells), np.int64, len(cells)), Column([piece for cell in cells for piece in cell])

    def plain_numbers(self, mark: str | None) -> tuple[Vector, Index]:
        """The numbers that can be cast in bulk with this decimal mark, and the rows that are left to read."""
        return np.empty(len(self)), np.arange(len(self))

    def timestamps(self) -> np.ndarray[Any, Any] | None:
        """The cells as dates, if they can be cast in bulk."""
        return None

    def lists(self, labels: Labels, spelled: Speller) -> bool:
        """Whether the cells can be seen in bulk to be just these labels, in order."""
        return False


class ArrowColumn(Column):
    """Cells in an Arrow chunked array."""

    def __init__(self, cells: Any) -> None:
        super().__init__(cells)
        self.kind = cells.type
        self._is_coded = str(cells.type).startswith("dictionary")
        self._is_string = str(cells.type) in ("string", "large_string")
        self.holds_text = self._is_coded or self._is_string

    def __getitem__(self, row: int) -> Any:
        return self._cells[row].as_py()

    def take(self, rows: Index | slice) -> Column:
        if isinstance(rows, slice):
            return ArrowColumn(self._cells[rows])
        return ArrowColumn(self._cells.take(rows) if len(rows) else self._cells[:0])

    def values(self) -> list[Any]:
        return list(self._cells.to_pylist())

    def blanks(self) -> Mask:
        import pyarrow as pa
        import pyarrow.compute as pc

        cells = self._cells
        if self._is_coded:
            dictionaries = pa.chunked_array([chunk.dictionary for chunk in cells.chunks], self.kind.value_type)
            if cells.null_count or len(self) < len(dictionaries) or ArrowColumn(dictionaries).blanks().any():
                codes, values = self.encoded()
                return values.blanks()[codes]
            return np.zeros(len(self), np.bool_)
        if self._is_string:
            flags = pc.or_(pc.equal(cells, ""), pc.utf8_is_space(cells)).fill_null(True)
        else:
            flags = pc.is_null(cells, nan_is_null=True)
        return np.asarray(flags.to_numpy(), np.bool_)

    def encoded(self) -> tuple[Index, Column]:
        import pyarrow as pa

        if not len(self):
            return Column([]).encoded()
        if self._is_coded:
            whole = self._cells.chunk(0) if self._cells.num_chunks == 1 else self._cells.combine_chunks()
            values = pa.chunked_array([whole.dictionary])
            if whole.null_count or len(whole) < HASHED_TEXTS:
                codes, indices = ArrowColumn(pa.chunked_array([whole.indices])).encoded()
                return codes, ArrowColumn(values.take(indices._cells))
            codes, used = np.empty(len(whole), np.int32), np.empty(len(values), np.int32)
            count = by_appearance(frozen(whole.indices.to_numpy().astype(np.int32, copy=False)), codes, used)
            return codes, ArrowColumn(values.take(used[:count]))
        if self._is_string and len(self) >= HASHED_TEXTS and not self._cells.null_count:
            with suppress(TextTooLongError):
                dictionary = Dictionary()
                codes = np.concatenate([dictionary.codes_of(chunk) for chunk in self._cells.chunks if len(chunk)])
                return codes, ArrowColumn(pa.chunked_array([dictionary.texts().cast(self.kind)]))
        chunks = self._cells.dictionary_encode(null_encoding="encode").chunks
        codes = np.concatenate([chunk.indices.to_numpy() for chunk in chunks])
        return codes, ArrowColumn(pa.chunked_array([chunks[-1].dictionary]))

    def blocks(self) -> list[tuple[int, int]]:
        if self._is_coded and len(self):
            return list(pairwise(accumulate((len(chunk) for chunk in self._cells.chunks if len(chunk)), initial=0)))
        return even_blocks(len(self), min(len(self), MOST_THREADS * WORK_PER_THREAD)) or [(0, 0)]

    def followed_by(self, others: Sequence[Column]) -> Column:
        import pyarrow as pa

        if any(column.kind is None or column.kind != self.kind for column in others):
            return super().followed_by(others)
        return ArrowColumn(pa.chunked_array([c for each in (self, *others) for c in each._cells.chunks], self.kind))

    def split(self, separator: str) -> tuple[Index, Column]:
        import pyarrow as pa
        import pyarrow.compute as pc

        if not self.holds_text:
            return super().split(separator)
        texts = self._cells.cast("large_string")
        parts = in_parallel(lambda start, stop: pc.split_pattern(texts[start:stop], separator), self.blocks())
        lists = pa.chunked_array([chunk for part in parts for chunk in part.chunks])
        return pc.list_value_length(lists).to_numpy().astype(np.int64), ArrowColumn(pc.list_flatten(lists))

    def plain_numbers(self, mark: str | None) -> tuple[Vector, Index]:
        if self._is_coded:
            codes, values = self.encoded()
            numbers, unread = values.plain_numbers(mark)
            unread = np.flatnonzero(mask_of(unread, len(values))[codes]) if len(unread) else unread
            return gather(numbers, codes), unread
        numbers = np.empty(len(self))
        if self._is_string:
            left = np.zeros(len(self), np.bool_)
            in_parallel(_cast_texts, even_blocks(len(self)), self._cells, mark, numbers, left)
            return numbers, np.flatnonzero(left)
        if not str(self.kind).startswith(("int", "uint", "float", "double")):
            return super().plain_numbers(mark)
        # Joining always copies, so that no model keeps a frame's memory.
        in_parallel(_join, even_blocks(len(self)), self._cells, numbers)
        return numbers, np.arange(0)

    def timestamps(self) -> np.ndarray[Any, Any] | None:
        import pyarrow as pa

        if self._is_coded:
            codes, values = self.encoded()
            return None if (stamps := values.timestamps()) is None else stamps[codes]
        if pa.types.is_timestamp(self.kind):
            return np.asarray(self._cells.to_numpy())
        for zone in (None, "UTC") if self._is_string or pa.types.is_date(self.kind) else ():
            try:
                return np.asarray(self._cells.cast(pa.timestamp("us", zone)).to_numpy())
            except pa.ArrowException:
                continue
        return None

    def lists(self, labels: Labels, spelled: Speller) -> bool:
        import pyarrow as pa

        kind = self.kind.value_type if self._is_coded else self.kind
        if len(self) != len(labels) or str(kind) not in ("string", "large_string", "int64"):
            return False
        texts = as_arrow(labels, spelled)
        return bool(self._cells.cast(texts.type).equals(pa.chunked_array([texts])))


def is_blank(cell: object) -> bool:
    """Whether a cell is missing or holds only spaces."""
    return cell is None or (not cell.strip() if isinstance(cell, str) else isinstance(cell, float) and cell != cell)


def filled(cells: Iterable[Any]) -> list[Any]:
    """The cells that are not blank."""
    return [cell for cell in cells if not is_blank(cell)]


def distinct(cells: Sequence[Any]) -> Coded:
    """Code the cells in order of first appearance. Blank cells are values like any other here."""
    seen = dict(zip(dict.fromkeys(cells), count()))
    return Coded(np.fromiter(map(seen.__getitem__, cells), np.int32, len(cells)), list(seen))


def code_labels(columns: Sequence[Column], kind: str, are_typed: bool) -> tuple[list[Index], Labels]:
    """Each column's codes, with -1 for a blank. Cells that a person typed are cleaned, and a frame's are not."""
    try:
        parts = [in_parallel(_encode, column.blocks(), column) for column in columns]
    except TypeError as error:
        raise ModelError(f"{kind} labels must be hashable, such as text, numbers or tuples ({error}).") from None
    values = [_stacked([own for _, own in column]) for column in parts]
    merged, cells = _stacked(_without_points(values) if are_typed else values).encoded()
    given = cells.values()
    names: Sequence[Any]
    if are_typed:
        names = whole_numbers(given) or labels_in(given)
    else:
        names = [None if cell != cell else cell for cell in given]
    if (names != given or None in names) and len(set(names) - {None}) < len(names):
        # Cleaning has made two cells one label, or a cell blank.
        renumbered, names = distinct([None, *names])
        merged, names = renumbered[1:][merged] - 1, names[1:]
    # Each part numbered its own values. Its stretch of `merged` gives their final numbers.
    tables = iter(np.split(merged, np.cumsum([len(own) for column in parts for _, own in column])))
    codes = [_renumbered([(own, next(tables)) for own, _ in column]) for column in parts]
    return codes, compact_labels(names, kind)


def _encode(start: int, stop: int, column: Column) -> tuple[Index, Column]:
    return column.take(slice(start, stop)).encoded()


def _stacked(columns: Sequence[Column]) -> Column:
    return columns[0].followed_by(columns[1:])


def _without_points(columns: list[Column]) -> list[Column]:
    """pandas writes 1.0 for 1 in a column that has a blank. Beside a column of integers, that is the same label."""
    pointed = [_all_end_in_point_zero(column) for column in columns]
    if not any(pointed) or all(whole_numbers(column.values()) is None for column in columns):
        return columns
    return [
        Column([spell(cell)[:-2] for cell in column.values()]) if has_points else column
        for column, has_points in zip(columns, pointed, strict=True)
    ]


def _all_end_in_point_zero(column: Column) -> bool:
    texts = (spell(cell) for some in (column.take(slice(10)), column) for cell in some.values())
    return all(not text or text.endswith(".0") for text in texts)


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


def _join(start: int, stop: int, cells: Any, numbers: Vector) -> None:
    pieces = [chunk.to_numpy(zero_copy_only=False) for chunk in cells[start:stop].chunks]
    np.concatenate([np.zeros(0), *pieces], out=numbers[start:stop])


def _cast_texts(start: int, stop: int, cells: Any, mark: str | None, numbers: Vector, left: Mask) -> None:
    import pyarrow.compute as pc

    own, is_tidy = cells[start:stop], True
    # A wide table has few rows in a chunk, for which the calls would cost more than the work.
    for texts in [own.combine_chunks()] if 0 < len(own) <= BATCH_CELLS else own.chunks:
        rows, start, part = slice(start, start + len(texts)), start + len(texts), None
        if mark == "." or not pc.any(pc.match_substring(texts, ".")).as_py():
            texts = pc.replace_substring(texts, ",", ".") if mark == "," else texts
            # Failing is slow, so after one failure spaces and blanks are dealt with first.
            part = _floats(texts) if is_tidy else None
            if part is None:
                texts, is_tidy = pc.utf8_trim_whitespace(texts), False
                part = _floats(pc.if_else(pc.equal(texts, ""), None, texts))
        if part is None:
            left[rows] = True
        else:
            numbers[rows] = part


def _floats(texts: Any) -> Vector | None:
    try:
        return np.asarray(texts.cast("float64").to_numpy(zero_copy_only=False))
    except ValueError:
        return None
