"""Messages for a draft that failed a check, or that needs tidying: the place, the cause and the way out."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np

from bellwright.model.draft import Draft
from bellwright.model.dynamics import Rows
from bellwright.model.model import NO_ACTION
from bellwright.model.sums import NEGATIVE_ROUNDING, unexplained_misses
from bellwright.runtime.arrays import Index, Mask, Vector, mask_of, owners, positions
from bellwright.runtime.messages import Option

NEAR = 0.025  # a sum within this share of its mark is taken as meant to meet it
FAR_MISS = 0.15  # where most rows miss 1 by more, their numbers are hardly probabilities


class Misreading(NamedTuple):
    """What the numbers as a whole seem to be, if not probabilities by row."""

    advice: str
    forbids_rescaling: bool = False


_SWAPPED = Misreading("The columns sum alike, so rows and columns seem to be swapped. Transpose the matrix.", True)
_CUMULATIVE = Misreading("Each row rises to the whole, so these seem to be cumulative. Take their differences.", True)
_GENERATOR = "The diagonal is negative, as in a matrix of rates. Use from_rates, or head their column 'rate'."
_PERCENTAGES = Misreading("If these are percentages, divide them by 100.")
_COUNTS = Misreading("If these are counts, estimate the model with `fit`, or head their column 'count'.")
_MERGED = "Several actions or groups seem to be merged. Give each an action of its own, or keep only one."
_NO_STAYING = (
    "No state leads to itself. If the chance of staying was left out, add it. If these are weights, divide each row by "
    "its sum. Rates are no probabilities: "
)
_OTHER_SCALE = Misreading("Most rows are far from that. Add any missing outcomes, or divide weights by their sum.")


def index_problems(draft: Draft) -> Iterator[str]:
    """Pairs that point outside the states, the actions or the rows."""
    ranges = [
        ("state", draft.pair_state, 0, len(draft.states)),
        ("action", draft.pair_action, NO_ACTION, len(draft.actions)),
        ("row", draft.shared_row, 0, draft.rows.n_rows),
    ]
    for kind, numbers, least, count in ranges:
        for pair in () if numbers is None else positions((numbers < least) | (numbers >= count)):
            assert numbers is not None
            yield f"{draft.place()}pair {pair} has the {kind} number {numbers[pair]}, outside 0 to {count - 1}."


def problems(draft: Draft, terminal: Mask, normalize: bool) -> Iterator[str]:
    """Every fault of a draft whose pairs are in range. Pairs of terminal states are not held against it."""
    live = ~terminal[draft.pair_state]
    rows = np.arange(len(live)) if draft.shared_row is None else draft.shared_row
    row_pair = np.full(draft.rows.n_rows, -1)
    row_pair[rows[live]] = positions(live)
    if _is_generator(draft, row_pair):
        return iter([draft.place() + "these are not probabilities.\n" + _GENERATOR])
    return chain(
        _entry_problems(draft, row_pair),
        _reward_problems(draft, rows, live),
        _sum_problems(draft, row_pair, normalize),
        _repeated_pairs(draft, rows, live),
        _dead_ends(draft, terminal),
    )


def _entries(draft: Draft, row: int) -> Index:
    return np.arange(*draft.rows.offsets[row : row + 2])


def _entry_problems(draft: Draft, row_pair: Index) -> Iterator[str]:
    offsets, successors, probabilities = draft.rows
    last = len(draft.states) - 1
    are_sound = (probabilities >= -NEGATIVE_ROUNDING) & (probabilities < np.inf)
    faults = [
        ((successors < 0) | (successors > last), successors, "the successor", f"a state's number, 0 to {last}"),
        (
            ~are_sound,
            probabilities,
            "the probability",
            "from 0 to 1",
        ),
    ]
    for name, rewards in draft.entry_rewards.items():
        faults.append((~np.isfinite(rewards) & (probabilities > 0), rewards, f"the {name}", "a finite number"))
    for faulty, numbers, what, needed in faults:
        entries = positions(faulty)
        pairs = row_pair[offsets.searchsorted(entries, "right") - 1]
        for entry, pair in zip(entries[pairs >= 0], pairs[pairs >= 0], strict=True):
            place = draft.place(np.array([entry]))
            yield f"{place}{draft.name(pair)} has {what} {numbers[entry]}, which must be {needed}."


def _reward_problems(draft: Draft, rows: Index, live: Mask) -> Iterator[str]:
    for name, rewards in draft.pair_rewards.items():
        for pair in positions(~np.isfinite(rewards) & live):
            yield (
                f"{draft.place(_entries(draft, rows[pair]))}{draft.name(pair)} has the {name} {rewards[pair]}, "
                "which must be a finite number. If the action is not available there, leave it out."
            )


def _sum_problems(draft: Draft, row_pair: Index, normalize: bool) -> Iterator[str]:
    with np.errstate(all="ignore"):
        sums = draft.rows.sums(draft.rows.probabilities)
        misses = unexplained_misses(draft.rows, sums) & (row_pair >= 0)
        is_scalable = (sums > 0) & (sums < np.inf)
        misreading = _misreading(draft, row_pair, sums, misses & is_scalable) if (misses & is_scalable).any() else None
    if normalize and not (misreading and misreading.forbids_rescaling):
        misses &= ~is_scalable
    can_move = mask_of(draft.pair_state[row_pair[(sums != 0) & (row_pair >= 0)]], len(draft.states))
    for row in positions(misses):
        entries, state = _entries(draft, row), int(draft.pair_state[row_pair[row]])
        if not draft.rows.probabilities[entries].any():
            remedy = "The row is all zeros. " + zero_row_remedy(draft.states[state], can_move[state])
        elif misreading:
            remedy = misreading.advice
        else:
            remedy = "Add the missing outcome" if sums[row] < 1 else "Correct them"
            remedy += ", or pass " + Option("normalize", True) + " to rescale the row." if is_scalable[row] else "."
        yield (
            f"{draft.place(entries)}the probabilities of {draft.name(row_pair[row])} "
            f"sum to {sums[row] * draft.total:.7g}, not {draft.total}.\n" + remedy
        )


def zero_row_remedy(state: object, has_other_actions: bool) -> str:
    """A state that can move on must not be declared terminal, which would drop its other rows."""
    if has_other_actions:
        return "If the action is not available there, leave it out."
    return "Add its outcomes, or declare that the process ends there with " + Option("terminal", [state]) + "."


def _diagonal(draft: Draft, row_pair: Index) -> Vector:
    """For each row, what leads back to its own state."""
    offsets, successors, probabilities = draft.rows
    stays = successors == np.append(draft.pair_state, -1)[row_pair][owners(offsets)]
    return draft.rows.sums(np.where(stays, probabilities, 0))


def _is_generator(draft: Draft, row_pair: Index) -> bool:
    probabilities = draft.rows.probabilities
    if not (probabilities < -NEGATIVE_ROUNDING).any():
        return False
    with np.errstate(all="ignore"):
        leaving = draft.rows.sums(np.maximum(probabilities, 0))
        moves = (row_pair >= 0) & (leaving > 0)
        return bool(moves.any() and np.allclose(_diagonal(draft, row_pair)[moves], -leaving[moves], FAR_MISS, 0))


def _misreading(draft: Draft, row_pair: Index, sums: Vector, misses: Mask) -> Misreading | None:
    """Rescaling would make a valid model of any of these, but not always the one that was meant."""
    live = (row_pair >= 0) & (sums > 0)
    given = draft.rows.probabilities[live[owners(draft.rows.offsets)]]
    is_table = draft.form == "table"  # whereas arrays often hold the weights of a graph
    are_far, are_off = (2 * np.sum(np.abs(sums[live] - 1) > miss) > max(live.sum(), 2) for miss in (FAR_MISS, NEAR))
    if draft.form and any(is_transposed(draft, draft.rows.probabilities, sums, misses, unit) for unit in (1, 100)):
        return _SWAPPED
    if draft.form and any(is_cumulative(draft.rows, unit) for unit in (1, 100)):
        return _CUMULATIVE
    whole = np.rint(sums[misses])
    if given.max() <= 1 and whole.min() > 1 and np.allclose(sums[misses], whole, NEAR / whole.max(), 0):
        return Misreading(_MERGED, is_table)
    if np.allclose(sums[misses], 100, NEAR, 0):
        return _PERCENTAGES
    if are_off and not _diagonal(draft, row_pair)[live & (misses | (np.diff(draft.rows.offsets) > 1))].any():
        remedy = "for those, pass " + Option("rates", True) + "." if is_table else "for those, use from_rates."
        return Misreading(_NO_STAYING + remedy, is_table or (bool(draft.form) and not _is_graph(draft, row_pair, sums)))
    if (given == np.rint(given)).all():
        return _COUNTS
    return _OTHER_SCALE if are_far else None


def _is_graph(draft: Draft, row_pair: Index, sums: Vector) -> bool:
    """Whether all weights are alike, or as much enters each state as leaves it, as along undirected edges."""
    _, successors, weights = draft.rows
    given, live, size = weights[weights > 0], row_pair >= 0, len(draft.states)
    entering = np.bincount(successors.clip(0, size - 1), weights, size)
    return given.min() == given.max() or np.allclose(entering[draft.pair_state[row_pair[live]]], sums[live])


def is_cumulative(rows: Rows, unit: int) -> bool:
    """Whether every row rises to `unit`, some by way of other numbers."""
    offsets, _, numbers = rows
    lengths, rises = np.diff(offsets), np.diff(numbers, prepend=0) >= 0
    rises[offsets[:-1][lengths > 0]] = True
    is_partial = (numbers > 0) & (numbers < unit)
    return bool(lengths.all() and (numbers[offsets[1:] - 1] == unit).all() and rises.all() and is_partial.sum() > 2)


def is_transposed(draft: Draft, weights: Vector, sums: Vector, misses: Mask, unit: int) -> bool:
    """Whether that holds for the matrix of some action."""
    return bool(
        are_transposed(draft.pair_action + 1, draft.rows._replace(probabilities=weights), sums, misses, unit).any()
    )


def are_transposed(action: Index, rows: Rows, sums: Vector, misses: Mask, unit: int) -> Mask:
    """For the matrix of each `action`, whether its columns sum to `unit` far more nearly than its rows in `misses`."""
    count = int(action.max(initial=0)) + 1
    keys = action[owners(rows.offsets)] * np.int64(2**32) + rows.successors + 2**31
    columns, column = np.unique(keys, return_inverse=True)
    totals = np.bincount(column, rows.probabilities)
    owner, totals = (columns >> 32)[totals > 0], totals[totals > 0]
    is_square = (np.bincount(owner, minlength=count) > 1) & (np.bincount(action[sums > 0], minlength=count) > 1)
    by_column, by_row = np.zeros((2, count))
    np.maximum.at(by_column, owner, np.abs(totals / unit - 1))
    np.maximum.at(by_row, action[misses], np.abs(sums[misses] / unit - 1))
    swapped: Mask = is_square & (by_column <= NEAR) & (by_row > 2 * by_column + NEAR / 5)
    return swapped


def _repeated_pairs(draft: Draft, rows: Index, live: Mask) -> Iterator[str]:
    keys = draft.pair_state * np.int64(len(draft.actions) + 1) + draft.pair_action
    order = np.argsort(keys, kind="stable")
    repeats = order[1:][np.diff(keys[order]) == 0]
    for pair in repeats[live[repeats]]:
        yield f"{draft.place(_entries(draft, rows[pair]))}{draft.name(pair)} is given twice. Keep one of the two."


def _dead_ends(draft: Draft, terminal: Mask) -> Iterator[str]:
    dead = ~terminal
    dead[draft.pair_state] = False
    if not dead.any():
        return
    successors = draft.rows.successors
    arrivals = positions((successors >= 0) & (successors < len(dead)))[::-1]
    first_arrival = np.full(len(dead), -1)
    first_arrival[successors[arrivals]] = arrivals
    for count, position in enumerate(positions(dead)):
        state, arrival = draft.states[position], first_arrival[position : position + 1]
        cause = "appears only as a destination" if arrival[0] >= 0 else "has no action"
        # A near miss is slow to find, and means nothing among numbers.
        suggestion = draft.states.suggestion(state) if isinstance(state, str) and count < 5 else ""
        remedy = "Add its transitions, or declare that the process ends there with " + Option("terminal", [state]) + "."
        if suggestion and repr(state).casefold() in suggestion.casefold():  # as an ending, the slip would pass
            remedy = "Spell them alike, or add its transitions."
        yield f"{draft.place(arrival[arrival >= 0])}state {state!r} {cause}.{suggestion}\n" + remedy
