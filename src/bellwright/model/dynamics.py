"""Sparse storage of where each state-action pair leads."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Literal, NamedTuple, Self, TypeAlias

import numpy as np

from bellwright.runtime.arrays import Index, Mask, Vector, frozen, index_type, mask_of, offsets_of, spans
from bellwright.runtime.jit import helper, kernel, prefetch
from bellwright.runtime.rounding import roundings
from bellwright.runtime.threads import balanced_blocks, in_parallel

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Time: TypeAlias = Literal["steps", "rates", "durations"]

ONE = np.uint64(1)  # kernels index with unsigned numbers, which spares Numba a test for negative ones at every read
LONG_ROW = 24  # from here on, vector instructions repay their set-up
ENTRIES_AHEAD = np.uint64(768)  # how far a pass over all rows fetches ahead
ROWS_AHEAD = 12  # and how far a pass over scattered rows does


class Rows(NamedTuple):
    """Distributions over states, as compressed sparse rows.

    Within a model every probability is positive. A row need not be sorted, and may name a successor twice.
    """

    offsets: Index  # int32, or int64 for more entries than that counts
    successors: Index  # int32
    probabilities: Vector

    @classmethod
    def of(cls, offsets: Index, successors: Index, probabilities: Vector) -> Self:
        """Read-only rows of the standard types, so that each kernel is compiled once."""
        return cls(
            frozen(np.ascontiguousarray(offsets, index_type(len(successors)))),
            frozen(np.ascontiguousarray(successors, np.int32)),
            frozen(np.ascontiguousarray(probabilities, np.float64)),
        )

    @property
    def n_rows(self) -> int:
        return len(self.offsets) - 1

    def take(self, rows: Index) -> Rows:
        """A copy of these rows, in this order."""
        rows = frozen(np.ascontiguousarray(rows, np.int32))
        offsets = np.empty(len(rows) + 1, self.offsets.dtype)
        entries = _take_offsets(self.offsets, rows, offsets)
        if entries != offsets[-1]:
            offsets = np.empty(len(rows) + 1, np.int64)
            _take_offsets(self.offsets, rows, offsets)
        successors, probabilities = np.empty(entries, np.int32), np.empty(entries)
        in_parallel(_take_entries, balanced_blocks(offsets), Rows(*self), rows, offsets, successors, probabilities)
        return Rows.of(offsets, successors, probabilities)

    def with_loops(self, states: Index) -> Rows:
        """These rows, and after them one that stays put for each of these states. A draft's types are not narrowed."""
        if not len(states):
            return self
        return Rows(
            np.append(self.offsets, len(self.successors) + 1 + np.arange(len(states))),
            np.append(self.successors, states.astype(self.successors.dtype)),
            np.append(self.probabilities, np.ones(len(states))),
        )

    def as_chain(self) -> Dynamics:
        """With one state for each row. It says nothing of their sums, so it is for work that scales them itself."""
        first_pair = frozen(np.arange(self.n_rows + 1, dtype=np.int32))
        return Dynamics(first_pair, self, None, longest_row=len(self.successors), row_miss=np.inf)

    def entries(self, rows: Index) -> Index:
        """The positions of the entries that `take` copies."""
        return spans(self.offsets, rows)

    def sums(self, per_entry: Vector) -> Vector:
        """Add up one number per entry, row by row."""
        sums = np.zeros(self.n_rows)
        filled = self.offsets[:-1] < self.offsets[1:]
        sums[filled] = np.add.reduceat(per_entry, self.offsets[:-1][filled])
        return sums

    def matrix(self, n_states: int) -> csr_array:
        """A SciPy copy, sorted and with repeated successors added up."""
        from scipy.sparse import csr_array

        matrix = csr_array((self.probabilities, self.successors, self.offsets), (self.n_rows, n_states), copy=True)
        matrix.sum_duplicates()
        return matrix


@dataclass(frozen=True, eq=False)
class Dynamics:
    """The unlabelled structure of a model. State `s` has the pairs `first_pair[s]:first_pair[s + 1]`, one at least."""

    first_pair: Index  # int32
    rows: Rows
    shared_row: Index | None  # int32: the row of each pair, or None where pair `i` has row `i` to itself
    longest_row: int  # no row has more entries
    row_miss: float  # no row's floating-point sum is further from 1

    @property
    def n_states(self) -> int:
        return len(self.first_pair) - 1

    @property
    def n_pairs(self) -> int:
        return self.rows.n_rows if self.shared_row is None else len(self.shared_row)

    @property
    def n_transitions(self) -> int:
        """The entries of all pairs, with a shared row counted for each of its pairs."""
        if self.shared_row is None:
            return len(self.rows.successors)
        return int(np.diff(self.rows.offsets)[self.shared_row].sum(dtype=np.int64))

    @property
    def row_error(self) -> float:
        """A bound on how far any row's exact sum is from 1."""
        return self.row_miss + roundings(self.longest_row)

    @cached_property
    def pair_state(self) -> Index:
        """The state of each pair."""
        return frozen(_pair_states(self.first_pair))

    @cached_property
    def pair_row(self) -> Index:
        """The row of each pair, whether or not rows are shared."""
        return frozen(np.arange(self.n_pairs, dtype=np.int32)) if self.shared_row is None else self.shared_row

    def pair_rows(self) -> Rows:
        """One row for each pair. This writes shared rows out, which can take far more memory than the model."""
        return self.rows if self.shared_row is None else self.rows.take(self.shared_row)

    def resting_in(self, states: Mask) -> Dynamics:
        """The same pairs, except that those of these states stay put."""
        rows = Rows.of(*self.rows.with_loops(np.flatnonzero(states)))
        loops = self.rows.n_rows - 1 + np.cumsum(states, dtype=np.int32)
        pair_row = frozen(np.where(states[self.pair_state], loops[self.pair_state], self.pair_row))
        if self.shared_row is None:
            return replace(self, rows=rows.take(pair_row))
        return replace(self, rows=rows, shared_row=pair_row)

    def select(self, pairs: Index, first_pair: Index | None = None) -> Dynamics:
        """Keep only these pairs: one for each state, or as many as `first_pair` says."""
        if first_pair is None:
            first_pair = np.arange(len(pairs) + 1, dtype=np.int32)
        first_pair = frozen(first_pair.astype(np.int32, copy=False))
        if self.shared_row is None:
            return Dynamics(first_pair, self.rows.take(pairs), None, self.longest_row, self.row_miss)
        rows = self.shared_row[pairs]
        used = mask_of(rows, self.rows.n_rows)
        renumbered = frozen((np.cumsum(used, dtype=np.int32) - 1)[rows])
        return Dynamics(first_pair, self.rows.take(np.flatnonzero(used)), renumbered, self.longest_row, self.row_miss)

    def pairs_of(self, states: Index) -> Index:
        """The pairs of these states, in turn."""
        return states if self.n_pairs == self.n_states else spans(self.first_pair, states)

    def restrict(self, states: Index, pairs: Index | None = None) -> Dynamics:
        """The model in which `states[i]` is state `i`. They keep all their pairs or these, which lead to no others."""
        if pairs is None:
            pairs, counts = self.pairs_of(states), self.first_pair[states + 1] - self.first_pair[states]
        else:
            counts = np.bincount(self.pair_state[pairs], minlength=self.n_states)[states]
        kept = self.select(pairs, offsets_of(counts))
        number = np.empty(self.n_states, np.int32)  # only the pages that these states touch cost anything
        number[states] = np.arange(len(states), dtype=np.int32)
        return replace(kept, rows=kept.rows._replace(successors=frozen(number.take(kept.rows.successors))))


@kernel
def _take_offsets(offsets: Index, rows: Index, taken: Index) -> int:
    total = np.int64(0)
    taken[0] = 0
    for i in range(len(rows)):
        row = np.uint64(rows[i])
        total += offsets[row + np.uint64(1)] - offsets[row]
        taken[i + 1] = total
    return int(total)


@kernel
def _take_entries(
    start: int, stop: int, rows: Rows, taken: Index, offsets: Index, successors: Index, probabilities: Vector
) -> None:
    for i in range(start, stop):
        fetch_row(rows, taken[np.uint64(min(i + ROWS_AHEAD, stop - 1))])
        source, target = np.uint64(rows.offsets[np.uint32(taken[i])]), np.uint64(offsets[i])
        end = np.uint64(offsets[i + 1])
        if end - target >= LONG_ROW:
            for k in range(end - target):
                successors[target + np.uint64(k)] = rows.successors[source + np.uint64(k)]
            for k in range(end - target):
                probabilities[target + np.uint64(k)] = rows.probabilities[source + np.uint64(k)]
            continue
        while target < end:
            successors[target], probabilities[target] = rows.successors[source], rows.probabilities[source]
            source, target = source + ONE, target + ONE


@helper
def fetch_entries(rows: Rows, first: np.uint64) -> None:
    """Ask for sixteen entries that will soon be read."""
    prefetch(rows.successors, first)
    prefetch(rows.probabilities, first)
    prefetch(rows.probabilities, first + np.uint64(8))


@helper
def fetch_row(rows: Rows, row: int) -> None:
    """Ask for the beginning of a row that will soon be read."""
    first = np.uint64(rows.offsets[np.uint32(row)])
    fetch_entries(rows, first)
    prefetch(rows.successors, first + np.uint64(9))
    prefetch(rows.probabilities, first + np.uint64(10))


@kernel
def _pair_states(first_pair: Index) -> Index:
    """A running count of the first pairs, which has no branch to mispredict."""
    states = np.zeros(first_pair[-1] + 1, np.int32)
    for state in range(1, len(first_pair)):
        states[np.uint32(first_pair[state])] += 1
    count = np.int32(0)
    for pair in range(len(states)):
        states[pair] = count = count + states[pair]
    return states[:-1]
