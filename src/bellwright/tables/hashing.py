"""Numbering millions of short texts.

Arrow's own dictionary waits for memory three times for each text: for the slot, the text's offset and its bytes. Here
a slot holds the text itself, and is fetched well before it is needed.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from bellwright.runtime.arrays import Index, offsets_of
from bellwright.runtime.jit import kernel, prefetch

LONGEST_TEXT = 64  # bytes; every slot is as wide as the longest text
BATCH_TEXTS = 32_768  # numbered at a time; more would leave the cache
TEXTS_AHEAD = 64  # whose slots are fetched together
GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # Fibonacci hashing
_FIRST_BYTES = np.array([(1 << 8 * count) - 1 for count in range(9)], np.uint64)  # masks of a word


class TextTooLongError(ValueError):
    """A text would not fit a slot."""


class Dictionary:
    """Gives each new text the next number.

    A slot is a word that has the text's number + 1 above a byte with its length, and then the words of the text.
    """

    def __init__(self) -> None:
        self._slots, self._count = np.zeros((0, 1), np.uint64), 0

    def codes(self, data: Index, bounds: Index) -> Index:
        """The number of each text. `data` are `padded` bytes, and each row of `bounds` is a start and a stop."""
        if (longest := int((bounds[:, 1] - bounds[:, 0]).max(initial=0))) > LONGEST_TEXT:
            raise TextTooLongError
        width = max((longest + 7) // 8 + 1, self._slots.shape[1])
        if width > self._slots.shape[1] or 2 * (self._count + len(bounds)) > len(self._slots):
            known, offsets = self._known()
            self._slots = np.zeros((2 << (self._count + 2 * len(bounds)).bit_length(), width), np.uint64)
            self._count = 0
            self.codes(padded(known), _bounds_of(offsets))
        words = np.ndarray((len(data) - 7,), "<u8", data, strides=(1,))  # the eight bytes from each position on
        codes = np.empty(len(bounds), np.int32)
        self._count = _insert(words, bounds, self._slots, self._count, codes)
        return codes

    def codes_of(self, texts: Any) -> Index:
        """The number of each text of an Arrow array that has no nulls."""
        codes = np.empty(len(texts), np.int32)
        _, ends, data = texts.buffers()
        offsets = np.frombuffer(ends, np.int32 if texts.type == "string" else np.int64, texts.offset + len(texts) + 1)
        for start in range(0, len(texts), BATCH_TEXTS):
            own = offsets[texts.offset + start :][: BATCH_TEXTS + 1]
            codes[start : start + BATCH_TEXTS] = self.codes(padded(data[own[0] : own[-1]]), _bounds_of(own))
        return codes

    def texts(self) -> Any:
        """The texts in the order of their numbers, as an Arrow array."""
        return strings(*self._known())

    def _known(self) -> tuple[Index, Index]:
        ordered = np.empty((self._count, self._slots.shape[1]), "<u8")
        _by_number(self._slots, ordered)
        data = ordered.view(np.uint8)
        is_text = np.arange(data.shape[1] - 8, dtype=np.uint8) < data[:, :1]
        return data[:, 8:][is_text], offsets_of(data[:, 0].astype(np.int64))


def padded(data: Any) -> Index:
    """A copy of some bytes, followed by enough zeros that a whole slot can be read from any of them."""
    return np.concatenate([np.frombuffer(data, np.uint8), np.zeros(LONGEST_TEXT + 8, np.uint8)])


def _bounds_of(offsets: Index) -> Index:
    """The start and the stop of each of consecutive texts, from the start of the first."""
    return np.stack([offsets[:-1] - offsets[0], offsets[1:] - offsets[0]], axis=1, dtype=np.int32)


def strings(data: Index, offsets: Index) -> Any:
    """The Arrow array of the texts that lie between these offsets. It shares their memory."""
    import pyarrow as pa

    ends = pa.py_buffer(np.ascontiguousarray(offsets, np.int32))
    return pa.StringArray.from_buffers(len(offsets) - 1, ends, pa.py_buffer(data))


@kernel
def by_appearance(given: Index, codes: Index, used: Index) -> int:
    """Renumber the `given` codes in order of first appearance, note which each was, and return how many there are."""
    renumbered, count = np.full(len(used), -1, np.int32), 0
    for row in range(len(given)):
        old = np.uint32(given[row])
        if renumbered[old] < 0:
            renumbered[old], used[count], count = count, old, count + 1
        codes[row] = renumbered[old]
    return count


@kernel
def _by_number(table: Index, ordered: Index) -> None:
    for slot in range(len(table)):
        number = np.int64(table[slot, 0] >> np.uint64(8))
        if number > 0:
            for k in range(table.shape[1]):
                ordered[number - 1, k] = table[slot, k]


@kernel
def _insert(words: Index, bounds: Index, table: Index, count: int, codes: Index) -> int:
    """Fill in `codes`, and return the new count. Loops over a text's few words are `while`, so as to stay scalar."""
    one, eight, width = np.uint64(1), np.uint64(8), np.uint64(table.shape[1])
    slots, last_slot = table.reshape(table.size), np.uint64(len(table) - 1)
    keys, homes = np.empty(TEXTS_AHEAD * table.shape[1], np.uint64), np.empty(TEXTS_AHEAD, np.uint64)
    for first in range(0, len(codes), TEXTS_AHEAD):
        rows = np.uint64(min(TEXTS_AHEAD, len(codes) - first))
        for i in range(rows):
            row, key = np.uint64(first) + np.uint64(i), np.uint64(i) * width
            at, left = np.uint64(bounds[row, 0]), np.uint64(bounds[row, 1] - bounds[row, 0])
            keys[key], mixed, k = left, left, one
            while k < width:
                taken = min(left, eight)
                keys[key + k] = word = words[at] & _FIRST_BYTES[taken]
                mixed = (mixed ^ word ^ (mixed >> np.uint64(32))) * GOLDEN
                at, left, k = at + eight, left - taken, k + one
            homes[i] = ((mixed ^ (mixed >> np.uint64(32))) * GOLDEN >> np.uint64(32)) & last_slot
            prefetch(slots, homes[i] * width)
            prefetch(slots, (homes[i] + one) * width - one)
        for i in range(rows):
            slot, key = homes[i], np.uint64(i) * width
            while slots[slot * width]:
                k = one if slots[slot * width] & np.uint64(255) == keys[key] else width + one
                while k < width and slots[slot * width + k] == keys[key + k]:
                    k += one
                if k == width:
                    break
                slot = (slot + one) & last_slot
            else:
                count += 1
                keys[key] |= np.uint64(count) << eight
                for j in range(width):
                    slots[slot * width + np.uint64(j)] = keys[key + np.uint64(j)]
            codes[np.uint64(first) + np.uint64(i)] = (slots[slot * width] >> eight) - one
    return count
