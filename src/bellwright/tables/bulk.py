"""The quick way through a huge and regular text table, which numbers each repeated cell while it is in the cache.

That takes half the time of Arrow's parser and dictionary. Whatever is unusual is left to those, for the same cells.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from bellwright.runtime.arrays import Index, Mask
from bellwright.runtime.jit import kernel
from bellwright.runtime.threads import even_blocks, in_parallel
from bellwright.tables.hashing import LONGEST_TEXT, Dictionary, padded, strings
from bellwright.tables.spelling import key

LONGEST_BLOCK = 1 << 26  # bytes; a longer one has lines that end in some other way
SAMPLED_BYTES = 200_000  # show whether the cells of a column repeat
Part = tuple[list[list[Any]], Dictionary]  # one thread's texts or codes, by column and block
_LINE_FEED, _RETURN, _QUOTE = b'\n\r"'


def read_columns(
    data: Any, cuts: list[int], delimiter: str, head: Sequence[Sequence[str]], labels: Collection[str]
) -> list[Any]:
    """Each column of the `head` with its cells from these blocks, or none unless every line has one plain cell of each.

    `labels` are the headings of columns that are worth numbering even if their first cells all differ.
    """
    try:
        block, bounds = _block(data, cuts[0], data.find(b"\n", cuts[0] + SAMPLED_BYTES) + 1, delimiter, len(head))
        are_coded = [_is_worth_coding(cells, block, own, labels) for cells, own in zip(head, bounds, strict=True)]
        parts = in_parallel(_read_blocks, even_blocks(len(cuts) - 1, len(data)), data, cuts, delimiter, are_coded)
        return _joined(head, parts, are_coded)
    except ValueError:
        return []


def _is_worth_coding(head: Sequence[str], block: Index, bounds: Index, labels: Collection[str]) -> bool:
    longest, texts = max(np.diff(bounds).max(), *(len(cell.encode()) for cell in head)), _texts(block, bounds)
    is_label = any(key(cell) in labels for cell in head) and ":" not in head[-1]  # times of day seldom repeat
    return bool(longest <= LONGEST_TEXT) and (is_label or 2 * len(texts.unique()) <= len(texts))


def _read_blocks(start: int, stop: int, data: Any, cuts: list[int], delimiter: str, are_coded: list[bool]) -> Part:
    columns: list[list[Any]] = [[] for _ in are_coded]
    dictionary = Dictionary()  # one for all columns, since states and next states take half the cache that way
    for first, last in pairwise(cuts[start : stop + 1]):
        block, bounds = _block(data, first, last, delimiter, len(columns))
        for chunks, own, is_coded in zip(columns, bounds, are_coded, strict=True):
            chunks.append(dictionary.codes(block, own) if is_coded else _texts(block, own))
    return columns, dictionary


def _joined(head: Sequence[Sequence[str]], parts: list[Part], are_coded: list[bool]) -> list[Any]:
    """A chunked array for each column, with all codes in the first thread's dictionary."""
    import pyarrow as pa

    whole, above = parts[0][1], [pa.array(cells, pa.string()) for cells in head]
    tables: list[Any] = [None, *(whole.codes_of(own.texts()) for _, own in parts[1:])]
    above = [whole.codes_of(cells) if is_coded else cells for cells, is_coded in zip(above, are_coded, strict=True)]
    texts = whole.texts()

    def column(i: int, _: int) -> Any:
        chunks = [above[i]]
        for (columns, _own), table in zip(parts, tables, strict=True):
            is_final = table is None or not are_coded[i]
            chunks += columns[i] if is_final else [np.take(table, codes, out=codes) for codes in columns[i]]
        if are_coded[i]:
            chunks = [pa.DictionaryArray.from_arrays(np.concatenate(chunks), texts, safe=False)]
        return pa.chunked_array(chunks)

    return in_parallel(column, list(pairwise(range(len(head) + 1))))


def _texts(block: Index, bounds: Index) -> Any:
    return strings(block, bounds.ravel()).take(np.arange(0, bounds.size, 2, dtype=np.int32))


def _block(data: Any, first: int, last: int, delimiter: str, width: int) -> tuple[Index, Index]:
    """Whole lines as `padded` bytes, and the bounds of their cells. Odd ones are a `ValueError`."""
    last = last or len(data)
    if last - first > LONGEST_BLOCK:
        raise ValueError
    block = padded(memoryview(data)[first:last] if last < len(data) else data[first:].rstrip(b"\r\n") + b"\n")
    if block.max() > 127:
        str(block.data, "utf-8")  # or else it raises
    has_quotes, has_returns = (data.find(byte, first, last) >= 0 for byte in (b'"', b"\r"))
    return block, _cell_bounds(block, ord(delimiter), width, has_quotes, has_returns)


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
