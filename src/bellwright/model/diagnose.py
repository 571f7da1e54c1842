"""Messages for a draft that failed a check, or that needs tidying: the place, the cause and the way out."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain

import numpy as np

from bellwright.model.draft import Draft
from bellwright.model.model import NO_ACTION
from bellwright.model.sums import unexplained_misses
from bellwright.runtime.arrays import Index, Mask, positions
from bellwright.runtime.messages import Option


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
    faults = [
        ((successors < 0) | (successors > last), successors, "the successor", f"a state's number, 0 to {last}"),
        (~((probabilities >= 0) & (probabilities < np.inf)), probabilities, "the probability", "from 0 to 1"),
    ]
    for name, rewards in draft.entry_rewards.items():
        faults.append((~np.isfinite(rewards) & (probabilities != 0), rewards, f"the {name}", "a finite number"))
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
    misses = (sums == 0) | np.isinf(sums) if normalize else unexplained_misses(draft.rows, sums)
    for row in positions(misses & (row_pair >= 0)):
        remedy = "Add the missing outcome" if sums[row] < 1 else "Correct them"
        if 0 < sums[row] < np.inf:
            remedy += ", or pass " + Option("normalize", True) + " to rescale the row"
        yield (
            f"{draft.place(_entries(draft, row))}the probabilities of {draft.name(row_pair[row])} "
            f"sum to {sums[row]:.7g}, not 1.\n" + remedy + "."
        )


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
        yield (
            f"{draft.place(arrival[arrival >= 0])}state {state!r} {cause}.{suggestion}\n"
            "Add its transitions, or declare that the process ends there with " + Option("terminal", [state]) + "."
        )
