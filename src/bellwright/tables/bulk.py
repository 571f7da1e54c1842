"""The quick way through a huge and regular text table: labels become codes, and numbers floats, a block at a time.

Nothing is held as text that need not be. Whatever is unusual is left to `records`, which gives the same cells.
"""

from __future__ import annotations

from itertools import chain, pairwise
from typing import Any, Literal

import numpy as np

from bellwright.runtime.arrays import Index, Mask, index_type
from bellwright.runtime.jit import kernel
from bellwright.runtime.threads import even_blocks, in_parallel
from bellwright.tables.hashing import Dictionary, padded, strings
from bellwright.tables.numbers import blank_as_null
from bellwright.tables.records import Bytes, Split, block_cuts

HUGE_FILE = 10_000_000  # bytes; a smaller file is read before a kernel could be loaded
LONGEST_BLOCK = 1 << 26  # bytes; a longer one has lines that end in some other way

Kind = Literal["label", "number", "text"]
_LINE_FEED, _RETURN, _QUOTE = b'\n\r"'


def is_huge(size: int) -> bool:
    """Whether a file of so many bytes is worth `read_columns`."""
    return size > HUGE_FILE


def read_columns(data: Bytes, delimiter: str, first_line: int, kinds: list[Kind]) -> Split | None:
    """The columns from this line on, if each line has one plain cell of each of these kinds."""
    import pyarrow as pa

    if delimiter == " " or not delimiter.isascii():
        return None
    cuts = block_cuts(data, first_line, len(kinds))
    try:
        parts = in_parallel(_read_blocks, even_blocks(len(cuts) - 1, len(data)), data, cuts, ord(delimiter), kinds)
    except ValueError:  # ours, or Arrow's for a number that it cannot read
        return None
    columns = [pa.chunked_array(list(chain(*chunks))) for chunks in zip(*parts, strict=True)]
    last = first_line + len(columns[0])
    return columns, np.arange(first_line, last, dtype=index_type(last))


def _read_blocks(start: int, stop: int, data: Bytes, cuts: list[int], delimiter: int, kinds: list[Kind]) -> list[Any]:
    """The Arrow chunks of each column."""
    import pyarrow as pa

    columns: list[Any] = [[] for _ in kinds]
    dictionary = Dictionary()  # one for all columns, since states and next states take half the cache that way
    for first, last in pairwise(cuts[start : stop + 1]):
        if last - first > LONGEST_BLOCK:
            raise ValueError
        block = padded(memoryview(data)[first:last] if last < len(data) else data[first:].rstrip(b"\r\n") + b"\n")
        has_quotes, has_returns = (data.find(byte, first, last) >= 0 for byte in (b'"', b"\r"))
        for i, bounds in enumerate(_cell_bounds(block, delimiter, len(kinds), has_quotes, has_returns)):
            if kinds[i] == "label":
                columns[i].append(dictionary.codes(block, bounds))
            else:
                texts = strings(block, bounds.ravel()).take(np.arange(0, bounds.size, 2, dtype=np.int32))
                columns[i].append(texts if kinds[i] == "text" else _floats(texts))
    labels = dictionary.texts()
    return [
        [pa.DictionaryArray.from_arrays(np.concatenate(chunks), labels, safe=False)] if kind == "label" else chunks
        for kind, chunks in zip(kinds, columns, strict=True)
    ]


def _cell_bounds(block: Index, delimiter: int, width: int, has_quotes: bool, has_returns: bool) -> Index:
    """By column and row, where each cell starts and stops, without its quotes. An odd block is a `ValueError`."""
    is_end = block == _LINE_FEED
    if (rows := np.count_nonzero(is_end)) * width > len(block):
        raise ValueError
    bounds = np.empty((width, rows, 2), np.int32)
    is_end |= block == delimiter
    ends, quotes = _bits(is_end), _bits(block == _QUOTE) if has_quotes else np.zeros(0, np.uint64)
    is_regular = _split(ends, quotes, bounds)
    line_ends = bounds[-1, :, 1]
    if not (is_regular and (block[line_ends] == _LINE_FEED).all()):
        raise ValueError
    if has_returns:
        returns = block[line_ends - 1] == _RETURN
        line_ends -= returns
        is_regular = returns.sum() == np.count_nonzero(block == _RETURN)
    if has_quotes:
        is_regular &= 2 * _unquote(block, bounds.reshape(-1, 2)) == np.bitwise_count(quotes).sum()
    if not is_regular:
        raise ValueError
    return bounds


def _bits(flags: Mask) -> Index:
    """As words of 64. What is left over is padding."""
    return np.packbits(flags[: len(flags) // 64 * 64], bitorder="little").view("<u8")


@kernel
def _split(ends: Index, quotes: Index, bounds: Index) -> bool:
    """Fill `bounds` from the bits that end a cell outside quotes, and return whether they were as many."""
    one, width, rows = np.uint64(1), np.uint64(bounds.shape[0]), np.uint64(bounds.shape[1])
    column, row, start, inside = np.uint64(0), np.uint64(0), 0, np.uint64(0)
    for word in range(len(ends)):
        bits = ends[word]
        if len(quotes):
            inside = quotes[word] ^ (inside >> np.uint64(63))
            for shift in (1, 2, 4, 8, 16, 32):  # each bit becomes the parity of the quotes up to it
                inside ^= inside << np.uint64(shift)
            bits &= ~inside
        while bits:
            if row == rows:
                return False
            lowest = bits & (~bits + one)
            stop = 64 * word + int(np.float64(lowest).view(np.int64) >> 52) - 1023  # its exponent
            bounds[column, row, 0], bounds[column, row, 1] = start, stop
            bits, start, column = bits ^ lowest, stop + 1, column + one
            if column == width:
                column, row = np.uint64(0), row + one
    return bool(row == rows)


@kernel
def _unquote(block: Index, bounds: Index) -> int:
    """Take off the quotes that enclose a whole cell, and return how many cells had them."""
    count = 0
    for cell in range(len(bounds)):
        start, stop = bounds[cell, 0], bounds[cell, 1]
        if stop - start > 1 and block[start] == _QUOTE and block[stop - 1] == _QUOTE:
            bounds[cell, 0], bounds[cell, 1], count = start + 1, stop - 1, count + 1
    return count


def _floats(texts: Any) -> Any:
    try:
        return texts.cast("float64")
    except ValueError:
        return blank_as_null(texts).cast("float64")
