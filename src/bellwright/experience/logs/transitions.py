"""The distinct pairs and transitions of a log, and the counting of combinations of codes that finds them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bellwright.experience.logs.log import Log
from bellwright.model import NO_ACTION
from bellwright.runtime.arrays import Index, Vector, frozen
from bellwright.runtime.jit import helper, kernel
from bellwright.runtime.threads import even_blocks, in_parallel

SLOTS_PER_ROW = 2  # a table of all combinations is quicker than sorting, unless it is this much longer than the log


@dataclass(frozen=True, eq=False)
class Transitions:
    """The distinct pairs and transitions of a log, in sorted order."""

    entry: Index  # the transition of each row, or -1 for the last of an episode
    entry_pair: Index  # the pair of each transition
    successors: Index
    seen: Index  # how often each transition occurs, whatever the weights
    pair_state: Index
    pair_action: Index

    @classmethod
    def of(cls, log: Log, with_rows: bool = True) -> Transitions:
        """`entry` is left empty unless `with_rows` is set."""
        if log.action is not None:
            pair, pair_state, pair_action, _ = numbered(_states_left(log), log.action)
            return cls(*_leaving(pair, log, with_rows), pair_state, pair_action)
        # A tally stops short of the log's last row, so one long sequence needs no marks.
        states = log.state if log.n_episodes == 1 and not with_rows else _states_left(log)
        entry, sources, successors, seen = _leaving(states, log, with_rows, len(log.states))
        opens = np.diff(sources, prepend=-1) > 0
        return cls(entry, np.cumsum(opens) - 1, successors, seen, sources[opens], np.full(opens.sum(), NO_ACTION))


def reward_moments(entry: Index, rewards: Vector, size: int, weights: Vector | None = None) -> Vector:
    """For each of `size` transitions: the weight of its rows, and the mean and the variance of their rewards."""
    weights = np.empty(0) if weights is None else weights
    typical, seen, sums, squares = _sums_around_first(frozen(entry), frozen(rewards), size, frozen(weights)).T
    excess, variance = (total / np.where(seen > 0, seen, 1) for total in (sums, squares))
    return np.stack([seen, typical + excess, np.maximum(variance - excess**2, 0)])


def _states_left(log: Log) -> Index:
    """The state of each row, or -1 for the last of an episode."""
    states = log.state.copy()
    states[log.last_rows] = -1
    return states


def _leaving(sources: Index, log: Log, with_rows: bool, limit: int = 0) -> Numbered:
    """The combinations of each row's source with the state of the next row."""
    if with_rows:
        return numbered(sources, np.roll(log.state, -1))
    return Numbered(np.empty(0, np.int32), *tallied(sources[:-1], log.state[1:], limit))


@kernel
def _sums_around_first(entry: Index, rewards: Vector, size: int, weights: Vector) -> Vector:
    """Summing what rewards differ by keeps one that never varies exactly as it was logged."""
    table = np.zeros((size, 4))
    for row in range(np.uint64(len(entry))):
        if entry[row] >= 0:
            at, weight = np.uint32(entry[row]), weights[row] if len(weights) else 1.0
            if table[at, 1] == 0:
                table[at, 0] = rewards[row]
            excess = rewards[row] - table[at, 0]
            table[at, 1] += weight
            table[at, 2] += weight * excess
            table[at, 3] += weight * excess * excess
    return table


class Numbered(NamedTuple):
    codes: Index  # int32: the combination of each row, or -1
    first: Index  # the first part of each combination
    second: Index
    counts: Index  # how often each occurs


def tallied(first: Index, second: Index, limit: int = 0) -> tuple[Index, Index, Index]:
    """The two parts of each combination, and how often it occurs. A `limit` above all codes saves two passes."""
    first, second, width, size = _laid_out(first, second, limit)
    if size:
        table = _table(first, second, width, size)
        keys = np.flatnonzero(table)
        return *_parts(keys, width), table[keys]
    keys, counts = np.unique(_keys(first, second, width), return_counts=True)
    return *_parts(keys, width), counts


def numbered(first: Index, second: Index) -> Numbered:
    """Give each row the number of its combination, in sorted order. Rows whose `first` is -1 are left out."""
    first, second, width, size = _laid_out(first, second)
    codes = np.empty(len(first), np.int32)
    if size:
        table = _table(first, second, width, size)
        keys = np.flatnonzero(table)
        counts = table[keys]
        table[keys] = np.arange(len(keys))
        in_parallel(_look_up, even_blocks(len(first)), first, second, width, table, codes)
    else:
        import pandas as pd

        codes[:] = -1
        found, keys = pd.factorize(_keys(first, second, width), sort=True)
        codes[first >= 0], counts = found, np.bincount(found)
    return Numbered(codes, *_parts(keys, width), counts)


def _laid_out(first: Index, second: Index, limit: int = 0) -> tuple[Index, Index, int, int]:
    """The columns as kernels take them, and the width and size of a table for them: 0 if it would be too large."""
    first, second = (frozen(np.ascontiguousarray(column, np.int32)) for column in (first, second))
    height, width = (limit or int(column.max(initial=0)) + 1 for column in (first, second))
    width += 1  # for -1
    size = height * width
    return first, second, width, size if size <= SLOTS_PER_ROW * len(first) + 2**16 else 0


def _keys(first: Index, second: Index, width: int) -> Index:
    kept = first >= 0
    keys: Index = first[kept] * np.int64(width)
    keys += second[kept] + 1
    return keys


def _parts(keys: Index, width: int) -> tuple[Index, Index]:
    first = keys // width
    return first.astype(np.int32), (keys - first * width - 1).astype(np.int32)


def _table(first: Index, second: Index, width: int, size: int) -> Index:
    # Each thread has a table of its own, so the table's size counts against threads.
    table, *others = in_parallel(
        _count, even_blocks(len(first), len(first) // (1 + size // 2**20)), first, second, width, size
    )
    for other in others:
        table += other
    return table


@helper
def _key(first: int, second: int, width: int) -> np.uint64:
    return np.uint64(np.int64(first) * width + second + 1)


@kernel
def _count(start: int, stop: int, first: Index, second: Index, width: int, size: int) -> Index:
    table = np.zeros(size, np.int32)
    for i in range(np.uint64(start), np.uint64(stop)):
        if first[i] >= 0:
            table[_key(first[i], second[i], width)] += 1
    return table


@kernel
def _look_up(start: int, stop: int, first: Index, second: Index, width: int, table: Index, codes: Index) -> None:
    for i in range(np.uint64(start), np.uint64(stop)):
        codes[i] = table[_key(first[i], second[i], width)] if first[i] >= 0 else -1
