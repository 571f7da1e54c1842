"""Storing equal rows once, as when many pairs lead to the same stock level."""

from __future__ import annotations

import math

import numpy as np

from bellwright.model.dynamics import ENTRIES_AHEAD, Rows, fetch_entries
from bellwright.runtime.arrays import Index, Vector, frozen
from bellwright.runtime.jit import are_same, helper, kernel
from bellwright.runtime.threads import balanced_blocks, gather, in_parallel

SHARED_ENTRIES = 20_000  # a smaller model is solved before sharing could pay
SHARED_ROW_LENGTH = 6  # shorter rows are as quick to read as to look up
PROBES = 8  # a row that is not found in so many tries stays unshared, which keeps the time linear


def share_rows(rows: Rows) -> tuple[Rows, Index] | None:
    """The distinct rows, and which of them each row is; or None unless that at least halves the rows."""
    entries = len(rows.successors)
    if entries < max(SHARED_ENTRIES, SHARED_ROW_LENGTH * rows.n_rows) or not _sample_has_twins(rows):
        return None
    twin = np.arange(rows.n_rows, dtype=np.int32)
    blocks = balanced_blocks(rows.offsets)
    found = in_parallel(_match, blocks, rows, twin, rows.n_rows // 2)
    if any(len(block) > rows.n_rows // 2 for block in found):
        return None
    # Each thread numbered its own distinct rows. Matching those with each other gives the final numbers.
    merged = np.concatenate(found)
    distinct = _match(0, len(merged), rows, merged, len(merged))
    if len(distinct) > rows.n_rows // 2:
        return None
    for (start, stop), numbers in zip(blocks, np.split(merged, np.cumsum([len(f) for f in found])), strict=False):
        twin[start:stop] = gather(numbers, twin[start:stop])
    return rows.take(distinct), frozen(twin)


def _sample_has_twins(rows: Rows) -> bool:
    """If every row has a twin, a sample of this size holds eight pairs of twins on average."""
    size = min(rows.n_rows, 4 * math.isqrt(rows.n_rows))
    sample = np.random.default_rng(0).choice(rows.n_rows, size, replace=False, shuffle=False).astype(np.int32)
    return size - len(_match(0, size, rows, sample, size)) >= size // 1000 + 3


@kernel
def _match(start: int, stop: int, matrix: Rows, rows: Index, most: int) -> Index:
    """Return the distinct ones of `rows[start:stop]`, and overwrite each row with its position among them.

    It gives up on finding more than `most`.
    """
    offsets, successors, probabilities = matrix
    distinct, count = np.empty(min(stop - start, most) + 1, np.int32), 0
    follower, match = np.zeros(len(distinct), np.int32), 0  # what came after each row last time is tried first
    slots = 64
    while slots < 2 * len(distinct):
        slots *= 2
    table = np.zeros(slots, np.int32)
    for i in range(start, stop):
        row, previous = rows[i], match
        first, last = offsets[row], offsets[row + 1]
        for k in range(0, min(last - first, 256), 16):
            fetch_entries(matrix, np.uint64(first) + np.uint64(k) + ENTRIES_AHEAD)
        match = follower[previous]
        if count == 0 or not _are_equal(matrix, row, distinct[match]):
            slot, match = _signature(successors, probabilities, first, last), count
            for _ in range(PROBES):
                slot = (slot + 1) & (slots - 1)
                if table[slot] == 0:
                    table[slot] = count + 1
                    break
                if _are_equal(matrix, row, distinct[table[slot] - 1]):
                    match = table[slot] - 1
                    break
            follower[previous] = match
        if match == count:
            distinct[count], count = row, count + 1
            if count > most:
                break
        rows[i] = match
    return distinct[:count]


@helper
def _signature(successors: Index, probabilities: Vector, first: int, last: int) -> int:
    """A hash of a few entries only: rows that agree in it are compared in full anyway."""
    mixed = np.uint64(last - first)
    if last > first:
        for k in (np.uint64(first), np.uint64(first + (last - first) // 2), np.uint64(last - 1)):
            mixed += np.uint64(np.uint32(successors[k])) + np.float64(probabilities[k]).view(np.uint64)
            mixed = (mixed ^ (mixed >> np.uint64(29))) * np.uint64(0x9E3779B97F4A7C15)
    return int(np.int64(mixed >> np.uint64(33)))


@helper
def _are_equal(rows: Rows, one: int, other: int) -> bool:
    first, second, length = rows.offsets[one], rows.offsets[other], rows.offsets[one + 1] - rows.offsets[one]
    return bool(
        rows.offsets[other + 1] - second == length
        and are_same(rows.successors, first, second, length)
        and are_same(rows.probabilities, first, second, length)
    )
