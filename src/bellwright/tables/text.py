"""CSV, TSV and their kin to a grid: by Python's csv, which takes ragged rows, and the bulk of a large file by Arrow."""

from __future__ import annotations

import csv
import mmap
import re
from collections import Counter
from collections.abc import Collection, Iterator
from itertools import chain, islice, pairwise, zip_longest
from typing import Any, TypeAlias

import numpy as np

from bellwright.model import ModelError
from bellwright.runtime.arrays import Index, index_type
from bellwright.runtime.messages import Option
from bellwright.runtime.threads import even_blocks, in_parallel
from bellwright.tables.bulk import read_columns
from bellwright.tables.cells import ArrowColumn, Column
from bellwright.tables.grid import HEAD_ROWS, MOST_COLUMNS, Grid, check_padding, columns_of
from bellwright.tables.numbers import is_number
from bellwright.tables.sheet import named_columns

# What spreadsheets save. Each further candidate would take some short Western tables for its own.
ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252", "cp1251", "gb18030", "cp932", "cp949")
SAMPLE_BYTES = 10_000_000  # show the encoding; looking at more would slow the reading of a large file
HEAD_BYTES = 100_000  # a delimiter that is not among these is not tried
DELIMITERS = "\t;,|"  # on a tie the earlier wins, as a comma may be a decimal mark
LARGE_FILE = 400_000  # bytes; a smaller file is read before Arrow could be loaded
HUGE_FILE = 10_000_000  # bytes; a smaller file is read before a kernel could be loaded
BULK_COLUMNS = 50  # of a huge file; with more, a block has too few rows to pay for the calls
PYTHON_ROWS = HEAD_ROWS  # of a large file, since a title's width differs from the table's
BLOCK_BYTES = 1 << 20  # parsed at a time; more would leave the cache, and less would add calls
LONGEST_LINE = 1 << 24  # bytes, for Arrow
BATCH_ROWS = 20_000  # held as Python objects at a time

Bytes: TypeAlias = bytes | mmap.mmap
Record = tuple[int, list[str]]  # the line on which it starts, and its fields
Batch = tuple[list[list[Any]], Index]  # the Arrow chunks of each column, and each row's line
_DECLARED_DELIMITER = re.compile(rb'"?sep=([ -~\t])"?(?=[\r\n])')  # as Excel has it
_LINE = re.compile(rb"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")


def is_large(size: int) -> bool:
    """Whether a file of so many bytes is worth Arrow."""
    return size > LARGE_FILE


def read_text(
    data: Bytes,
    origin: str,
    hints: Collection[str],
    labels: Collection[str],
    encoding: str | None,
    delimiter: str | None,
) -> Grid:
    """The cells of a delimited file. `hints` are names that its columns may have, of which `labels` head no numbers."""
    used, notes = encoding or _detected_encoding(data), list[str]()
    if not (encoding or used.startswith("utf")):
        notes.append(f"{origin} was read as {used}. If its labels look wrong, pass " + Option("encoding") + ".")
    try:
        if encoding or used != "utf-8":  # which the parsers take as it is
            data = str(data, used).removeprefix("\ufeff").encode()
        if declared := _DECLARED_DELIMITER.match(data[:20]):
            data, delimiter = data[declared.end() :], delimiter or declared[1].decode()
        delimiter = "\t" if delimiter in ("tab", "\\t") else delimiter or _likely_delimiter(data, hints, origin)
        if len(delimiter) != 1 or delimiter in '"\r\n':
            raise ModelError(f"{origin}: the delimiter must be one character, such as ';', not {delimiter!r}.")
        return Grid(*_split(data, delimiter, origin, labels), origin, delimiter=delimiter, notes=tuple(notes))
    except (UnicodeError, LookupError) as error:
        remedy = "Name its encoding with " + Option("encoding") + ", or save it as UTF-8."
        raise ModelError(f"{origin}: this is not {used} text ({error}).\n" + remedy) from None


def _detected_encoding(data: Bytes) -> str:
    import chardet

    found = chardet.detect(data[:SAMPLE_BYTES], max_bytes=SAMPLE_BYTES, include_encodings=ENCODINGS)["encoding"]
    return "utf-8" if found in (None, "ascii") else str(found).lower()


def _likely_delimiter(data: Bytes, hints: Collection[str], origin: str) -> str:
    """The one that shows the most expected column names, then rows of numbers, and then the most rows of one width."""
    scores: dict[str, tuple[int, bool, bool, int]] = {}
    for delimiter in DELIMITERS + " ":
        if data.find(delimiter.encode(), 0, HEAD_BYTES) < 0:
            continue
        try:
            rows = [fields for _, fields in islice(_records(data, delimiter, origin), HEAD_ROWS)]
        except ModelError:
            continue
        widths = Counter(len(row) for row in rows if len(row) > 1)
        alike = max(widths.values(), default=0)
        named = max((named_columns(row, hints) for row in rows), default=0)
        has_numbers = 2 * sum(any(map(is_number, row[1:])) for row in rows) >= len(rows)
        if delimiter != " ":
            fits = named > 1 or 2 * widths.total() >= len(rows)
        else:  # labels have spaces too, so this takes a printed table of numbers, or else is a last resort
            is_printed = len(rows) > 1 and all(len(row) > 1 and all(map(is_number, row[-2:])) for row in rows[-2:])
            fits = is_printed or (not scores and (named > 2 or alike == len(rows)))
            named = 0
        if fits:
            scores[delimiter] = (named if named > 1 else 0, has_numbers, delimiter != " ", alike)
    return max(scores, key=scores.__getitem__, default=",")


def _records(data: Bytes, delimiter: str, origin: str) -> Iterator[Record]:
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
            if fields and not _is_markdown(fields, delimiter):
                yield last
    except csv.Error as error:
        raise ModelError(f"{origin}, line {start}: {error}. Is a quote left open?") from None
    if last[1]:
        raise ModelError(f'{origin}, line {last[0]}: a quote (") opens here and never closes.')


def _is_markdown(fields: list[str], delimiter: str) -> bool:
    """Whether a line is the fence around a table, or the rule below its header."""
    if len(fields) == 1:
        return re.fullmatch(r"```\w*", fields[0]) is not None
    return delimiter == "|" and "---" in fields[1] and not "".join(fields).strip(" :-")


def _add_corner(head: list[Record], is_printed: bool) -> None:
    """R, and pandas in print, give the column of row names no heading, so that their header is one cell short."""
    rows = [fields for _, fields in head[:HEAD_ROWS] if len(fields) > 1]
    for i, header in enumerate(rows[:-1]):
        if all(len(row) == len(header) + 1 and row[-1] for row in rows[i + 1 :]):
            names = {row[0] for row in rows[i + 1 :]}
            if len(names) == len(rows) - i - 1 and (is_printed or names <= set(header)):
                header.insert(0, "")
            break
        if len(header) == len(rows[-1]):
            break


def _split(data: Bytes, delimiter: str, origin: str, labels: Collection[str]) -> tuple[list[Column], Index]:
    """All fields by column, and each row's line."""
    rows = _records(data, delimiter, origin)
    head = list(islice(rows, PYTHON_ROWS if is_large(len(data)) else None))
    _add_corner(head, is_printed=delimiter == " " or data[:1] == b'"')
    following = next(rows, None)
    if following is None:
        return columns_of([fields for _, fields in head], origin), np.array([line for line, _ in head], np.int64)
    import pyarrow as pa

    line, width = following[0], len(following[1])
    cuts = _cuts(data, line, width) if delimiter != " " and delimiter.isascii() and width <= MOST_COLUMNS else []
    if cuts and len(data) > HUGE_FILE and max(len(fields) for _, fields in head) == width <= BULK_COLUMNS:
        above = list(zip_longest(*(fields for _, fields in head), fillvalue=""))
        if whole := read_columns(data, cuts, delimiter, above, labels):
            last = line + len(whole[0]) - len(head)
            lines = np.arange(line - len(head), last, dtype=index_type(last))
            lines[: len(head)] = [own for own, _ in head]
            return list(map(ArrowColumn, whole)), lines
    body = _by_arrow(data, cuts, delimiter, line, width) or _by_python(chain([following], rows), origin)
    batches = [*_by_python(iter(head), origin), *body]
    lines = np.concatenate([lines for _, lines in batches])
    width = max(len(columns) for columns, _ in batches)
    check_padding(len(lines), width, len(data), origin)
    padded = (columns + [[pa.nulls(len(own), pa.string())]] * (width - len(columns)) for columns, own in batches)
    return [ArrowColumn(pa.chunked_array(chain(*parts), pa.string())) for parts in zip(*padded, strict=True)], lines


def _by_python(rows: Iterator[Record], origin: str) -> list[Batch]:
    import pyarrow as pa

    batches = []
    while batch := list(islice(rows, BATCH_ROWS)):
        columns = columns_of([fields for _, fields in batch], origin)
        chunks = [[pa.array(column.values(), pa.string())] for column in columns]
        batches.append((chunks, np.array([line for line, _ in batch], np.int64)))
    return batches


def _cuts(data: Bytes, line: int, width: int) -> list[int]:
    """Blocks of lines, from this one on. Each stays in the cache of one core, as it would not on Arrow's threads."""
    cuts, step = [next(islice(_LINE.finditer(data), line - 1, None)).start()], max(BLOCK_BYTES, 2000 * width)
    while cuts[-1] < len(data):
        cuts.append(data.find(b"\n", cuts[-1] + step) + 1 or len(data))
    return cuts


def _by_arrow(data: Bytes, cuts: list[int], delimiter: str, line: int, width: int) -> list[Batch]:
    """The rows of these blocks, or none unless each has one line and is no wider than this."""
    import pyarrow as pa

    if not cuts:
        return []
    parts = in_parallel(_parse_blocks, even_blocks(len(cuts) - 1, len(data)), data, cuts, delimiter, width)
    if not all(parts):
        return []
    table = pa.concat_tables(chain(*parts))
    return [([column.chunks for column in table.columns], np.arange(line, line + len(table)))]


def _parse_blocks(start: int, stop: int, data: Bytes, cuts: list[int], delimiter: str, width: int) -> list[Any]:
    """A table of texts for each block, or none at all if one is irregular."""
    import pyarrow as pa
    from pyarrow import csv as arrow_csv

    names = list(map(str, range(width)))
    options = (
        arrow_csv.ReadOptions(use_threads=False, column_names=names, block_size=LONGEST_LINE),
        arrow_csv.ParseOptions(delimiter=delimiter, ignore_empty_lines=False),
        arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
    )
    tables = []
    for first, last in pairwise(cuts[start : stop + 1]):
        try:
            table = arrow_csv.read_csv(pa.BufferReader(pa.py_buffer(data)[first:last]), *options)
        except pa.ArrowException:
            table = _ragged(data[first:last], delimiter, names)
        if table is None or (data.find(b'"', first, last) >= 0 and _has_odd_quotes(table)):
            return []
        tables.append(table)
    return tables


def _ragged(block: bytes, delimiter: str, names: list[str]) -> Any:
    """A block with some short lines, such as a footnote, or None if it is odder than that."""
    import pyarrow as pa

    rows = [line.decode().split(delimiter) for line in block.splitlines()]
    if b'"' in block or max(map(len, rows)) > len(names) or len(rows) * len(names) > 2 * len(block):
        return None
    columns = zip_longest(*([""] if _is_markdown(row, delimiter) else row for row in rows), names)
    return pa.table([pa.array(column[:-1], pa.string()) for column in columns], names)


def _has_odd_quotes(table: Any) -> bool:
    """Whether quotes span lines or follow a space, which Arrow would read differently."""
    import pyarrow.compute as pc

    for texts in (chunk for column in table.columns for chunk in column.chunks):
        content = texts.buffers()[2].to_pybytes()
        if b"\n" in content or b"\r" in content:
            return True
        if b'"' in content and pc.any(pc.match_substring_regex(texts, '^ +"')).as_py():
            return True
    return False
