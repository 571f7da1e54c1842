"""Splitting UTF-8 text into fields: by Python's csv, which takes ragged rows, and the bulk of a large file by Arrow."""

from __future__ import annotations

import csv
import mmap
import re
from collections.abc import Iterator
from itertools import chain, islice, pairwise, zip_longest
from typing import Any, TypeAlias

import numpy as np

from bellwright.model import ModelError
from bellwright.runtime.arrays import Index
from bellwright.runtime.threads import even_blocks, in_parallel
from bellwright.tables.cells import Cells
from bellwright.tables.grid import HEAD_ROWS, MOST_COLUMNS, check_padding, columns_of

LARGE_FILE = 400_000  # bytes; a smaller file is read before Arrow could be loaded
PYTHON_ROWS = HEAD_ROWS  # of a large file, since a title's width differs from the table's
BLOCK_BYTES = 1 << 20  # parsed at a time; more would leave the cache, and less would add calls
LONGEST_LINE = 1 << 24  # bytes, for Arrow
BATCH_ROWS = 20_000  # held as Python objects at a time

Bytes: TypeAlias = bytes | mmap.mmap
Record = tuple[int, list[str]]  # the line on which it starts, and its fields
Split = tuple[list[Cells], Index]  # the columns, and each row's line
_FENCE = re.compile(r"```\w*")  # as around a table that was copied from Markdown
_LINE = re.compile(rb"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")


def is_large(size: int) -> bool:
    """Whether a file of so many bytes is worth Arrow."""
    return size > LARGE_FILE


def split_fields(data: Bytes, delimiter: str, origin: str) -> Split:
    """All fields, by column."""
    if not is_large(len(data)):
        return as_lists(list(records(data, delimiter, origin)), origin)
    return _regular(data, delimiter, origin) or _irregular(data, delimiter, origin)


def records(data: Bytes, delimiter: str, origin: str) -> Iterator[Record]:
    """The lines that are not empty, split into fields."""
    lines: Iterator[str] = (line[0].decode() for line in _LINE.finditer(data))
    if delimiter == " ":
        lines = map(str.strip, lines)
    # The added line comes back as an empty record, unless an open quote swallows it.
    reader = csv.reader(chain(lines, ["\n"]), delimiter=delimiter, skipinitialspace=True)
    start, last = 1, (1, [""])
    try:
        for fields in reader:
            last, start = (start, fields), reader.line_num + 1
            if fields and not (len(fields) == 1 and _FENCE.fullmatch(fields[0])):
                yield last
    except csv.Error as error:
        raise ModelError(f"{origin}, line {start}: {error}. Is a quote left open?") from None
    if last[1]:
        raise ModelError(f'{origin}, line {last[0]}: a quote (") opens here and never closes.')


def as_lists(rows: list[Record], origin: str) -> Split:
    """A few records by column."""
    return columns_of([fields for _, fields in rows], origin), np.array([line for line, _ in rows], np.int64)


def block_cuts(data: Bytes, first_line: int, width: int) -> list[int]:
    """Where blocks of whole lines start from this line on, and where the last one ends.

    Giving each block to one thread keeps it in that core's cache, which Arrow's own threads do not.
    """
    cuts, step = [next(islice(_LINE.finditer(data), first_line - 1, None)).start()], max(BLOCK_BYTES, 2000 * width)
    while cuts[-1] < len(data):
        cuts.append(data.find(b"\n", cuts[-1] + step) + 1 or len(data))
    return cuts


def _parse_blocks(start: int, stop: int, data: Bytes, cuts: list[int], delimiter: str, width: int) -> list[Any]:
    """A table of texts for each block, or none at all unless every row has one line and at most this width."""
    import pyarrow as pa
    from pyarrow import csv as arrow_csv

    names = list(map(str, range(width)))
    options = (
        arrow_csv.ReadOptions(use_threads=False, column_names=names, block_size=LONGEST_LINE),
        arrow_csv.ParseOptions(delimiter=delimiter, ignore_empty_lines=False),
        arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
    )
    tables = []
    for first, last in pairwise(cuts[start : stop + 1]):
        try:
            tables.append(arrow_csv.read_csv(pa.BufferReader(pa.py_buffer(data)[first:last]), *options))
        except pa.ArrowException:
            if not (table := _ragged(data[first:last], delimiter, names)):
                return []
            tables.append(table)
        texts = (chunk for column in tables[-1].columns for chunk in column.chunks)
        if data.find(b'"', first, last) >= 0 and any(map(_has_odd_quotes, texts)):
            return []
    return tables


def _ragged(block: bytes, delimiter: str, names: list[str]) -> Any:
    """A block with some short lines, such as a footnote, or None if it is odder than that."""
    import pyarrow as pa

    rows = [[""] if _FENCE.fullmatch(line) else line.split(delimiter) for line in map(bytes.decode, block.splitlines())]
    if b'"' in block or max(map(len, rows)) > len(names) or len(rows) * len(names) > 2 * len(block):
        return None
    columns = list(zip_longest(*rows, names))
    return pa.table([pa.array(column[:-1], pa.string()) for column in columns], names)


def _regular(data: Bytes, delimiter: str, origin: str) -> Split | None:
    import pyarrow as pa

    *head, (first_line, fields) = list(islice(records(data, delimiter, origin), PYTHON_ROWS + 1)) or [(1, [])]
    if len(head) < PYTHON_ROWS or delimiter == " " or not delimiter.isascii() or len(fields) > MOST_COLUMNS:
        return None
    cuts = block_cuts(data, first_line, len(fields))
    parts = in_parallel(_parse_blocks, even_blocks(len(cuts) - 1, len(data)), data, cuts, delimiter, len(fields))
    if not all(parts):
        return None
    body, (cells, lines) = pa.concat_tables(chain(*parts)), as_lists(head, origin)
    batches = [
        (len(lines), [[pa.array(column, pa.string())] for column in cells]),
        (len(body), [column.chunks for column in body.columns]),
    ]
    return _joined(batches, len(data), origin), np.concatenate([lines, first_line + np.arange(len(body))])


def _has_odd_quotes(texts: Any) -> bool:
    """Whether quotes span lines or follow a space, which Arrow would read differently."""
    import pyarrow.compute as pc

    content = texts.buffers()[2].to_pybytes()
    return (
        b"\n" in content
        or b"\r" in content
        or (b'"' in content and pc.any(pc.match_substring_regex(texts, '^ +"')).as_py())
    )


def _irregular(data: Bytes, delimiter: str, origin: str) -> Split:
    import pyarrow as pa

    rows, batches, lines = records(data, delimiter, origin), [], [np.zeros(0, np.int64)]
    while batch := list(islice(rows, BATCH_ROWS)):
        cells, numbers = as_lists(batch, origin)
        batches.append((len(batch), [[pa.array(column, pa.string())] for column in cells]))
        lines.append(numbers)
    return _joined(batches, len(data), origin), np.concatenate(lines)


def _joined(batches: list[tuple[int, list[Any]]], size: int, origin: str) -> list[Cells]:
    """Batches, each of so many rows in columns of Arrow chunks, one below the other."""
    import pyarrow as pa

    width = max((len(columns) for _, columns in batches), default=0)
    check_padding(sum(rows for rows, _ in batches), width, size, origin)
    padded = (columns + [[pa.nulls(rows, pa.string())]] * (width - len(columns)) for rows, columns in batches)
    return [pa.chunked_array(list(chain(*parts)), pa.string()) for parts in zip(*padded, strict=True)]
