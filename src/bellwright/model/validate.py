"""Compiled checks of everything that kernels trust. They only say whether all is well; `diagnose` says what is not."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from bellwright.model.dynamics import ENTRIES_AHEAD, LONG_ROW, ONE, Rows, fetch_entries
from bellwright.runtime.arrays import Index, Vector
from bellwright.runtime.jit import kernel, summing_helper
from bellwright.runtime.threads import balanced_blocks, even_blocks, in_parallel

ENTRIES_PER_CHUNK = 128  # checked across rows, in vector registers, just ahead of the row sums


class RowSurvey(NamedTuple):
    is_sound: bool  # every successor is a state, and every probability is positive and finite
    longest_row: int
    row_miss: float


class SurveyedRows(Rows):
    """Rows that a source wrote itself and measured as it went, which spares them a second trip through memory."""

    survey: RowSurvey

    def _replace(self, /, **changed: Any) -> Rows:  # type: ignore[override]
        return Rows(*self)._replace(**changed)  # of which the survey says nothing


class PairSurvey(NamedTuple):
    is_in_range: bool
    is_in_order: bool  # by state, with no pair repeated and no state left out
    first_pair: Index  # these two are filled in only if both hold
    pair_action: Index


def survey_rows(rows: Rows, n_states: int) -> RowSurvey:
    """Read every entry once. The offsets must have passed `are_offsets`."""
    surveys = in_parallel(_survey_rows, balanced_blocks(rows.offsets), rows, n_states)
    sound, longest, miss = zip(*surveys, strict=True)
    return RowSurvey(all(sound), int(max(longest)), float(max(miss)))


def survey_pairs(pair_state: Index, pair_action: Index, n_states: int, n_actions: int) -> PairSurvey:
    first_pair, actions = np.empty(n_states + 1, np.int32), np.empty(len(pair_action), np.int32)
    first_pair[-1] = len(pair_state)
    blocks = even_blocks(len(pair_state))
    surveys = in_parallel(_survey_pairs, blocks, pair_state, pair_action, n_actions, first_pair, actions)
    in_range, in_order = map(all, zip(*surveys, strict=True))
    return PairSurvey(in_range, in_order and len(actions) > 0 and pair_state[-1] == n_states - 1, first_pair, actions)


@kernel
def are_offsets(offsets: Index, entries: int) -> bool:
    falls = False
    for i in range(len(offsets) - 1):
        falls |= offsets[i + 1] < offsets[i]
    return len(offsets) > 0 and offsets[0] == 0 and offsets[-1] == entries and not falls


@kernel
def are_own_pairs(first_pair: Index, choice: Index) -> bool:
    are_own = True
    for state in range(len(choice)):
        are_own &= (first_pair[state] <= choice[state]) & (choice[state] < first_pair[state + 1])
    return are_own


@kernel
def are_finite(numbers: Vector) -> bool:
    finite = True
    for i in range(len(numbers)):
        finite &= abs(numbers[i]) < np.inf
    return finite


@kernel
def _survey_rows(start: int, stop: int, rows: Rows, n_states: int) -> tuple[bool, int, float]:
    are_positive, highest, longest, miss = True, np.uint32(0), np.uint64(0), 0.0
    checked, end = np.uint64(rows.offsets[start]), np.uint64(rows.offsets[stop])
    for row in range(np.uint64(start), np.uint64(stop)):
        first, last = np.uint64(rows.offsets[row]), np.uint64(rows.offsets[row + ONE])
        while checked < last:
            for k in range(0, ENTRIES_PER_CHUNK, 16):
                fetch_entries(rows, checked + np.uint64(k) + ENTRIES_AHEAD)
            for k in range(checked, min(checked + np.uint64(ENTRIES_PER_CHUNK), end)):
                highest = max(highest, np.uint32(rows.successors[k]))  # a negative one wraps around to a huge one
                are_positive &= rows.probabilities[k] > 0
            checked += np.uint64(ENTRIES_PER_CHUNK)
        total, longest = 0.0, max(longest, last - first)
        if last - first >= LONG_ROW:
            total, first = sum_of(rows.probabilities, first, last), last
        while first < last:
            total, first = total + rows.probabilities[first], first + ONE
        miss = max(miss, abs(total - 1))
    return bool(are_positive and highest < n_states and miss < np.inf), int(np.int64(longest)), miss


@summing_helper
def sum_of(numbers: Vector, start: np.uint64, stop: np.uint64) -> float:
    total = 0.0
    for k in range(start, stop):
        total += numbers[k]
    return total


@kernel
def _survey_pairs(
    start: int, stop: int, pair_state: Index, pair_action: Index, n_actions: int, first_pair: Index, actions: Index
) -> tuple[bool, bool]:
    in_order, seen_in = True, np.zeros(n_actions + 1, np.int32)  # one more than the last state that offered each action
    while 0 < start < stop and pair_state[start - 1] == pair_state[start]:
        start -= 1  # a repeat can only be seen by going over the whole state
    last_state = pair_state[start - 1] if start else -1
    for pair in range(np.uint64(start), np.uint64(stop)):
        state, action = pair_state[pair], pair_action[pair]
        if not (0 <= state < len(first_pair) - 1 and -1 <= action < n_actions):
            return False, False
        if state != last_state:
            first_pair[np.uint64(state)] = pair
            in_order &= state == last_state + 1
        in_order &= seen_in[np.uint64(action + 1)] != state + 1
        actions[pair], seen_in[np.uint64(action + 1)], last_state = action, state + 1, state
    return True, in_order
