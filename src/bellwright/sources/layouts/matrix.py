"""A from/to matrix: a row for each state, or for each state and action, and a column for each next state."""

from __future__ import annotations

import re
from collections import Counter
from typing import Any

import numpy as np

from bellwright.model import NO_ACTION, Labels, ModelError
from bellwright.model.errors import LISTED_PROBLEMS, refuse
from bellwright.model.labels import SEARCHED_LABELS
from bellwright.runtime.arrays import Index, Mask, Vector, positions
from bellwright.runtime.messages import Option
from bellwright.sources.layouts import names
from bellwright.sources.layouts.blocks import Block
from bellwright.sources.layouts.listing import Listing
from bellwright.sources.layouts.margins import without_margins
from bellwright.sources.layouts.names import Named
from bellwright.sources.layouts.transitions import complain_of_earnings, earning_columns, numbers_of
from bellwright.tables import Sheet, spell
from bellwright.tables.cells import Column, code_labels
from bellwright.tables.spelling import key, label_in, words

_NOTHING = {"-", "\u2013", "\u2014", "."}  # what people put for a zero


def read_matrix(block: Block, named: Named, has_siblings: bool) -> Listing:
    """The transitions of one matrix. Columns that are not states may hold the action, rewards, totals or remarks."""
    sheet, labels = block.sheet, block.labels
    own = set(sheet.columns[: len(sheet)] if labels is None else map(label_in, sheet.values(labels)))
    if labels is not None and _lists_destinations(sheet.header[labels]):
        raise ModelError(f"{sheet.place()}the rows of this matrix are the next states. Swap its rows and columns.")
    decision = _action_column(sheet, named, own, labels)
    earnings = earning_columns(sheet, named, own | {sheet.columns[labels or 0]} | set("rRcC"))
    across = [
        i
        for i, name in enumerate(sheet.columns)
        if i not in (labels, decision) and name not in earnings.values()
        if name in own or (i >= (labels or 0) and _is_destination(sheet, i))
    ]
    sheet, across = without_margins(sheet, labels, across)
    if labels is not None:
        _refuse_other_tables(sheet, labels, across, list(earnings.values()))
    state, successors, states = _states(sheet, labels, across)
    action, actions = np.full(len(sheet), NO_ACTION, np.int32), Labels(0, "action")
    if decision is not None:
        (action,), actions = sheet.labels(decision, kind="action", blank=True)
        state, action = (state, _filled_down(action)) if decision < (labels or 0) else (_filled_down(state), action)
        refuse(sheet.fault(row, decision, None) for row in positions(action < 0))
    refuse(sheet.fault(row, labels or 0, None) for row in positions(state < 0))
    _refuse_repeats(sheet, state, action, states)

    row = np.zeros(0, np.int64)
    listing = Listing(
        states=states,
        actions=actions,
        state=row,
        action=row,
        successor=row,
        weights=np.zeros(0),
        are_counts=None,
        notes=sheet.notes,
        origin=sheet.origin,
        locate=lambda entries: sheet.lines(row[entries]),
    )
    filled, found, unoffered = np.zeros(len(sheet), np.bool_), [], _not_applicable(sheet, across)
    for _, column in sorted(zip(successors, across, strict=True)):
        numbers, is_filled = _weights(sheet, column, listing, state, unoffered)
        filled |= is_filled
        found.append((rows := np.flatnonzero(numbers), numbers[rows]))
    row = np.concatenate([rows for rows, _ in found])
    listing.state, listing.action = state[row], action[row]
    listing.successor = np.repeat(np.sort(successors), [len(rows) for rows, _ in found])
    listing.weights = np.concatenate([numbers for _, numbers in found])
    live = np.bincount(row, minlength=len(sheet)) > 0
    if has_siblings or decision is not None:
        _refuse_typos(sheet, state, successors, states)
        remedy = "If the action is not available there, leave the row empty. If the process ends, use " + Option(
            "terminal"
        )
        listing.complain(
            filled & ~live,
            lambda i: f"{sheet.place(i)}the row of state {states[state[i]]!r} is all zeros.\n" + remedy + ".",
            state,
        )
    for earning, name in earnings.items():
        earned = numbers_of(sheet.take(positions(live)), name, listing, state[live], action[live])
        listing.rewards[earning] = earned[(live.cumsum() - 1)[row]]
        complain_of_earnings(sheet, name, listing, ~live)
    return listing


def _lists_destinations(corner: Any) -> bool:
    return words(corner)[:1] in (["to"], ["next"]) and "from" in words(corner)


def _action_column(sheet: Sheet, named: Named, states: set[Any], labels: int | None) -> int | None:
    wanted = names.keys(names.ACTION) - {"a"} if named.action is None else {key(named.action)}
    found = (i for i, name in enumerate(sheet.columns) if i != labels and name not in states and key(name) in wanted)
    return next(found, None)


def _refuse_other_tables(sheet: Sheet, labels: int, across: list[int], earnings: list[str]) -> None:
    """Rewards that touch a matrix but are not in the order of its rows would be given to the wrong states."""
    down = list(map(label_in, sheet.values(labels)))
    for row, label in enumerate(down):
        if label not in sheet.columns and len(key(label)) > 1 and key(label) in names.EARNING_WORDS:
            raise ModelError(
                f"{sheet.place(row)}the row {label!r} is not a state, and does not say when it is paid.\n"
                f"Move it to a column {label!r}, with a number for each state that a step leaves. "
                f"If it depends on the state that is entered, make it a matrix called {label!r}."
            )
    for column in (sheet.columns.index(name) - 1 for name in earnings):
        if column > labels and column not in across and sheet.columns[column] not in earnings:
            beside = list(map(label_in, sheet.values(column)))
            if beside != down and set(beside) == set(down):
                raise ModelError(
                    f"{sheet.place()}the column {sheet.columns[column]!r} has the states in another order than the "
                    "rows of the matrix.\nLeave an empty column between the two tables."
                )


def _is_destination(sheet: Sheet, column: int) -> bool:
    """Whether a column that names no row holds numbers."""
    numbers = sheet.parse(column).numbers
    if not sheet.columns[column]:
        unnamed = "a number, but the column has no name. Name it, or quote any cell that holds the delimiter"
        refuse(sheet.fault(row, column, unnamed) for row in positions(~np.isnan(numbers))[:1])
        return False
    return not np.isnan(numbers).all()


def _states(sheet: Sheet, labels: int | None, across: list[int]) -> tuple[Index, Index, Labels]:
    header = [sheet.header[i] for i in across]
    down = header[: len(sheet)] if labels is None else sheet.values(labels)
    # A frame that was read from a file has its numbers as text in the header only.
    are_typed = sheet.grid.is_typed or set(header).isdisjoint(down)
    (state, successors), states = code_labels([Column(down), Column(header)], "state", are_typed)
    if state.max(initial=0) < len(states) - 1:  # only the header shows where the states without a row belong
        (successors, state), states = code_labels([Column(header), Column(down)], "state", are_typed)
    if not across or not 0 < len(sheet) <= len(state):
        raise ModelError(f"{sheet.place()}this matrix has {len(sheet)} rows but {len(across)} columns of states.")
    if len(set(successors.tolist())) < len(successors):
        raise ModelError(
            f"{sheet.place()}the state {Counter(map(spell, header)).most_common(1)[0][0]!r} has two columns. "
            "If these are tables side by side, give each its own column of states, after an empty column."
        )
    return state, successors, states


def _filled_down(codes: Index) -> Index:
    """A label that heads several rows is often typed once, or merged."""
    filled: Index = codes[np.maximum.accumulate(np.where(codes < 0, 0, np.arange(len(codes))))]
    return filled


def _refuse_repeats(sheet: Sheet, state: Index, action: Index, states: Labels) -> None:
    pairs = state * np.int64(len(sheet) + 1) + action
    distinct, counts = np.unique(pairs, return_counts=True)
    refuse(
        f"{sheet.place(rows)}state {states[state[rows[0]]]!r} has {len(rows)} rows. "
        "If they are for different actions, add a column 'action', or a title above each block."
        for rows in (np.flatnonzero(pairs == pair) for pair in distinct[counts > 1])
    )


def _refuse_typos(sheet: Sheet, state: Index, successors: Index, states: Labels) -> None:
    """A misspelt row would be a new state, and would quietly take this action from the state that was meant."""
    rowless = states.take(np.setdiff1d(successors, state)[:SEARCHED_LABELS]).tolist()
    for row in positions(~np.isin(state, successors))[:LISTED_PROBLEMS]:
        label = states[state[row]]
        others = Labels([other for other in rowless if _without_digits(other) != _without_digits(label)])
        if suggestion := others.suggestion(label):
            raise ModelError(
                f"{sheet.place(row)}state {label!r} has a row but no column.{suggestion}\n"
                "If it is a state of its own, give it a column of zeros."
            )


def _without_digits(label: Any) -> str:
    return re.sub(r"[-.\d]", "", spell(label))


def _not_applicable(sheet: Sheet, across: list[int]) -> Mask:
    """The rows that say "n/a" throughout. Beside numbers, it may as well mean that one is not known."""
    rows = np.isnan(sheet.parse(across[0]).numbers)
    for column in across:
        if not rows.any():
            break
        rows[rows] = [key(cell) == "na" for cell in sheet.take(positions(rows)).values(column)]
    return rows


def _weights(sheet: Sheet, column: int, listing: Listing, state: Index, unoffered: Mask) -> tuple[Vector, Mask]:
    """A column with 0 for each empty cell, and which cells are not empty."""
    numbers, cause = sheet.parse(column)
    if not (missing := np.isnan(numbers)).any():
        return numbers, ~missing
    empty = sheet.blanks(column) | unoffered
    if (missing & ~empty).any():
        empty |= [spell(cell).strip() in _NOTHING for cell in sheet.values(column)]
        cell = f"the cell under {sheet.columns[column]!r}"
        listing.complain(
            missing & ~empty, lambda row: f"{sheet.place(row)}{cell} is " + (cause(row) or "empty") + ".", state
        )
    return np.where(empty, 0, numbers), ~empty
