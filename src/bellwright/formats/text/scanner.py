"""Splitting a piece of text into numbers and words. A kernel finds them, and Arrow converts the ones that take care."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from bellwright.runtime.arrays import Index, Vector, frozen
from bellwright.runtime.jit import helper, kernel

# What a byte does. From SEPARATOR on it ends a number, and from SPACE on it ends a word in every syntax.
PLAIN, DIGIT, SIGN, SLASH, QUOTE, SEPARATOR, MARK, SPACE, COMMENT, NEWLINE = range(10)
WHOLE, DECIMAL, WORD = -1, -2, -3  # the codes of tokens; a word's is then replaced by its position among the words
_FRACTION = -4
_EXACT_DIGITS = 15  # a float holds every whole number of so many digits


class Syntax(NamedTuple):
    kinds: Index  # of each byte
    word_end: int  # the first kind that ends a word

    @classmethod
    def of(cls, comment: str, separators: str = "", marks: str = "", *, within_words: bool = False) -> Syntax:
        """Separators are skipped, and each mark is a token. With `within_words`, neither ends a word."""
        kinds = np.full(256, PLAIN, np.uint8)
        special = {DIGIT: "0123456789", SIGN: "+-.$", QUOTE: '"', SPACE: " \t\f\v", NEWLINE: "\r\n"}
        special |= {SEPARATOR: separators, MARK: marks, SLASH if comment == "//" else COMMENT: comment}
        for kind, characters in special.items():
            kinds[list(characters.encode())] = kind
        return cls(frozen(kinds), SPACE if within_words else SEPARATOR)


class Scan(NamedTuple):
    numbers: Vector  # of each token but the words
    codes: Index  # of each token: WHOLE, DECIMAL, or a position in `words`
    line_ends: Index  # how many tokens there are up to the end of each line
    word_tokens: Index
    words: list[bytes]


def scan(piece: bytes, syntax: Syntax) -> Scan:
    """The tokens of some lines."""
    if not piece.endswith(b"\n"):
        piece += b"\n"  # the kernel stops at it, and so needs no other test for the end
    numbers, codes, line_ends, decimals, decimal_spans, words, word_spans = _scan(
        np.frombuffer(piece, np.uint8), *syntax
    )
    if len(decimals):
        numbers[decimals] = _without_gaps(_spans(piece, decimal_spans).cast(pa.float64()), np.float64)
    if not len(words):
        return Scan(numbers, codes, line_ends, words, [])
    distinct = _spans(piece, word_spans).dictionary_encode()
    codes[words] = _without_gaps(distinct.indices, np.int32)
    return Scan(numbers, codes, line_ends, words, distinct.dictionary.to_pylist())


def _spans(piece: bytes, spans: Index) -> Any:
    """The spans as Arrow strings without a copy: the gap between each two of them is a null."""
    every_other = pa.py_buffer(b"\x55" * (len(spans) // 8 + 1))
    buffers = [every_other, pa.py_buffer(spans), pa.py_buffer(piece)]
    return pa.Array.from_buffers(pa.large_binary(), len(spans) - 1, buffers)


def _without_gaps(array: Any, dtype: type) -> Index:
    return np.frombuffer(array.buffers()[1], dtype, len(array))[::2]


@kernel
def _scan(text: Index, kinds: Index, word_end: int) -> tuple[Vector, Index, Index, Index, Index, Index, Index]:
    size = len(text)
    numbers, codes, line_ends = np.empty(size), np.empty(size, np.int32), np.empty(size, np.int64)
    decimals, decimal_spans = np.empty(size, np.int64), np.empty(size, np.int64)
    words, word_spans = np.empty(size, np.int64), np.empty(2 * size, np.int64)
    i = n_tokens = n_lines = n_decimals = n_words = 0
    while i < size:
        kind = kinds[_byte(text, i)]
        if kind == SPACE or kind == SEPARATOR:  # noqa: SIM109
            i += 1
        elif kind == NEWLINE:
            line_ends[n_lines] = n_tokens
            n_lines += 1
            i += 1 + int(_byte(text, i) == 13 and _byte(text, i + 1) == 10)
        elif kind == COMMENT or (kind == SLASH and _byte(text, i + 1) == _byte(text, i)):
            while kinds[_byte(text, i)] != NEWLINE:
                i += 1
        else:
            stop, code, number = i + 1, WORD, 0.0
            if kind == DIGIT or kind == SIGN:  # noqa: SIM109
                stop, code, number = _number(text, i)
                while kinds[_byte(text, stop)] < SEPARATOR:
                    stop, code = stop + 1, WORD
            elif kind == QUOTE:
                while kinds[_byte(text, stop)] != NEWLINE and kinds[_byte(text, stop)] != QUOTE:
                    stop += 1
                stop += int(kinds[_byte(text, stop)] == QUOTE)
            elif kind != MARK:
                while kinds[_byte(text, stop)] < word_end:
                    stop += 1
            if code == WORD:
                words[n_words], word_spans[2 * n_words], word_spans[2 * n_words + 1] = n_tokens, i, stop
                n_words += 1
            elif code == DECIMAL:
                decimals[n_decimals], decimal_spans[2 * n_decimals] = n_tokens, i
                decimal_spans[2 * n_decimals + 1] = stop
                n_decimals += 1
            numbers[n_tokens], codes[n_tokens] = number, DECIMAL if code == _FRACTION else code
            n_tokens += 1
            i = stop
    return (
        numbers[:n_tokens],
        codes[:n_tokens],
        line_ends[:n_lines],
        decimals[:n_decimals],
        decimal_spans[: 2 * n_decimals],
        words[:n_words],
        word_spans[: 2 * n_words],
    )


@helper
def _number(text: Index, start: int) -> tuple[int, int, float]:
    """Where the number that starts here ends, its code, and its value unless that is left to Arrow."""
    first = start + int(_byte(text, start) == 45)  # "-"
    i, whole = _digits(text, first)
    if i == first:
        return start + 1, WORD, 0.0
    is_exact, number = i - first <= _EXACT_DIGITS, -whole if first > start else whole
    if _byte(text, i) == 47 and is_exact:  # "/"
        stop, denominator = _digits(text, i + 1)
        if denominator > 0 and stop - i <= _EXACT_DIGITS:
            return stop, _FRACTION, number / denominator
    point = i
    if _byte(text, i) == 46:  # "."
        i, _ = _digits(text, i + 1)
    if _byte(text, i) | 32 == 101:  # "e" or "E"
        exponent = i + 1 + int(_byte(text, i + 1) == 43 or _byte(text, i + 1) == 45)
        i, _ = _digits(text, exponent)
        if i == exponent:
            return i, WORD, 0.0
    if i > point or not is_exact:
        return i, DECIMAL, 0.0
    # A name such as 007 must stay as typed.
    return i, WORD if _byte(text, first) == 48 and i > first + 1 else WHOLE, number


@helper
def _digits(text: Index, start: int) -> tuple[int, float]:
    """Where these digits end, and their value unless there are too many for a float."""
    i, value = start, 0
    while 48 <= _byte(text, i) <= 57:
        value = (10 * value + _byte(text, i) - 48) & (2**56 - 1)
        i += 1
    return i, float(value)


@helper
def _byte(text: Index, i: int) -> int:
    return int(text[np.uint64(i)])
