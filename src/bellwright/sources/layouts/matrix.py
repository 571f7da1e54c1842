"""A from/to matrix: a row for each state, or for each state and action, and a column for each next state."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bellwright.model import NO_ACTION, Labels, ModelError
from bellwright.model.diagnose import NEAR
from bellwright.model.errors import LISTED_PROBLEMS, refuse
from bellwright.model.labels import SEARCHED_LABELS
from bellwright.model.spelling import spell
from bellwright.runtime.arrays import Index, Mask, Vector, positions
from bellwright.runtime.messages import ColumnOption, Option
from bellwright.sources.layouts import names
from bellwright.sources.layouts.axes import check_axes
from bellwright.sources.layouts.listing import Listing, unit_of
from bellwright.sources.layouts.names import Earning, Named, earning_in, refuse_time, title_in
from bellwright.sources.layouts.regions import LABEL_COLUMNS, Region, Row, counts_up, folded, labels_of
from bellwright.sources.layouts.spreads import columns_in, positions_in, read_spreads
from bellwright.sources.layouts.steps import steps_in, with_actions_as_steps
from bellwright.sources.layouts.timing import duration_column, heed_titles
from bellwright.sources.layouts.transitions import add_durations, add_earnings, earning_columns, leave_others, start_in
from bellwright.tables import Sheet
from bellwright.tables.cells import Column, code_labels, filled, is_blank
from bellwright.tables.grid import HEAD_ROWS
from bellwright.tables.numbers import is_number
from bellwright.tables.sheet import is_total
from bellwright.tables.spelling import key, label_in

ROUNDED_TOTAL = 0.03  # how far a typed total may be from the sum of rounded cells
ROUNDED_ROW = 0.005  # rows that are this near to 1 have no room for another state
CANCELLED = 1e-9  # what is left of a generator's row, whose total is 0
LISTED_COLUMNS = 5  # state, action, next state, probability and reward
_NOTHING = {"-", "\u2013", "\u2014", "."}  # what people put for a zero


@dataclass(frozen=True, eq=False)
class Matrix:
    """A table that has a row and a column for each state. It may hold transitions, or their rewards."""

    region: Region
    sheet: Sheet
    labels: int | None  # the column that names the rows; without one they follow the order of the columns
    header_row: int  # of the region's heading, or the length of that if the header is not there
    is_labelled: bool = True  # on both sides, so that it can be nothing but a matrix

    @property
    def corner(self) -> str:
        """The top left cell, if that may be a title."""
        return "" if self.labels is None else title_in([self.sheet.header[self.labels]])

    @property
    def title(self) -> str:
        """From the nearest line above that has one."""
        titles = [title for row in self.region.heading[: self.header_row] if (title := title_in(row))]
        if self.header_row == len(self.region.heading):  # so the empty rows of states come next
            titles = [title for title in titles if title not in self.sheet.columns] or titles
        return titles[-1] if titles else ""

    def has_shares(self) -> bool:
        """Whether most rows sum to 1 or to 100."""
        sheet = self.sheet.take(slice(HEAD_ROWS))
        across = [i for i, name in enumerate(sheet.columns) if not (is_total(name) or earning_in(name))]
        return unit_of(_sum(sheet, [i for i in across if i != self.labels])) is not None

    def with_tail_apart(self) -> tuple[Matrix, list[Region]]:
        """Without the rows that an empty one sets apart from those of its states."""
        if self.labels is None or not self.sheet.grid.is_typed:
            return self, []
        codes, down = labels_of(self.sheet.grid.cells[self.labels])
        states = set(map(folded, self.sheet.header)) - {""}
        own, *tail = self.region.with_tail_apart(lambda: np.array([label in states for label in down])[codes])
        return replace(self, region=own, sheet=self.sheet.take(slice(len(own.body)))), tail


def matrix_in(region: Region, above: Matrix | None) -> Matrix | None:
    """The matrix in a region, if it is one. A block below another may leave out the header that they share."""
    if not len(region.body):
        return None
    headers = list(enumerate(region.heading))[::-1][:HEAD_ROWS]
    if above and above.sheet.grid.origin == region.body.origin and all(len(filled(row)) < 2 for _, row in headers):
        shared = above.region.heading[above.header_row : above.header_row + 1]
        headers += [(len(headers), row) for row in shared if len(row) == len(region.body.cells) and headers]
    for row, header in headers:
        sheet = Sheet(region.body, header).trimmed()
        last = len(sheet.header) - 1
        for turned in (sheet, sheet.select([last, *range(last)])):
            for column in range(min(LABEL_COLUMNS, last) if turned is sheet else 1):
                if _names_rows(turned, column):
                    return Matrix(region, _spelled_as_rows(turned, column), column, row)
    matrix = _by_position(region)
    return None if matrix is None or _may_be_list(matrix) else matrix


def _may_be_list(matrix: Matrix) -> bool:
    """A few transitions between numbered states, with no header, are a square of numbers too."""
    body = Sheet(matrix.region.body, [None] * len(matrix.region.body.cells)).trimmed()
    if not 3 <= len(body.header) <= LISTED_COLUMNS or any(len(filled(row)) > 1 for row in matrix.region.heading):
        return False
    first, second = (body.parse(column).numbers for column in (0, 1))
    are_states = (
        np.isin([first, second], range(len(body) + 1)).all() and first[0] <= 1 and np.diff(first).min(initial=0) >= 0
    )
    return bool(are_states) and first[-1] > first[0] and not matrix.has_shares()


def _names_rows(sheet: Sheet, column: int) -> bool:
    """Whether the header to the right of a column mostly repeats its labels."""
    corner, *across = map(folded, sheet.header[column:])
    if any(map(is_number, sheet.header[: column + 1])):
        return False
    down = set(labels_of(sheet.grid.cells[column].take(slice(2 * SEARCHED_LABELS)))[1]) - {""}
    known = {name for name in down.intersection(across) if not is_total(name)}
    if not known or known == {corner} or (names.is_action(corner) and across[0] not in known):
        return False
    others = {name for name in across if name and name not in known and not _is_aside(name)}
    # A block may hold the rows of only those states that offer its action.
    return len(known) >= len(others) or all(label in known or is_total(label) for label in down)


def _is_aside(name: Any) -> bool:
    return is_total(name) or (len(key(name)) > 1 and earning_in(name) is not None)


def _spelled_as_rows(sheet: Sheet, labels: int) -> Sheet:
    """The sheet with the states in its header spelled as its rows spell them."""
    if len(set(map(folded, sheet.header)) - {""}) < sum(map(bool, sheet.columns)):
        return sheet
    down = set(filter(None, map(label_in, sheet.values(labels))))
    spelled = {folded(label): label for label in sorted(down)}
    pairs = zip(sheet.header, sheet.columns, strict=True)
    return Sheet(sheet.grid, [cell if name in down else spelled.get(folded(name), cell) for cell, name in pairs])


def _by_position(region: Region) -> Matrix | None:
    """A square of numbers with labels along the top, down the side or nowhere."""
    headers = [row for row, cells in enumerate(region.heading) if len(filled(cells)) > 1]
    row = headers[-1] if headers else len(region.heading)
    sheet = Sheet(region.body, region.heading[row] if headers else [None] * len(region.body.cells)).trimmed()
    count, width = len(sheet), len(sheet.header)
    if not width - 2 <= count <= width + 1 and not headers:
        return None
    if count > width + 1:
        return None
    side, top = sheet.values(0), sheet.grid.row(0)
    if headers:
        if is_blank(sheet.header[0]) and counts_up(side):  # as pandas and R number the rows
            sheet = sheet.select(range(1, width))
        states = [name for name in sheet.columns if not _is_aside(name)]
        is_square = len(states) == len(set(states) - {""}) == count and key(states[0]) not in names.LABEL_WORDS
        return Matrix(region, sheet, None, row, False) if is_square and _are_numbers(sheet.values(0)) else None
    if count == width > 2 and counts_up(side[1:]) and list(map(folded, side[1:])) == list(map(folded, top[1:])):
        return Matrix(region, Sheet(sheet.grid.take(slice(1, None)), [None, *side[1:]]), 0, row, False)
    if count == width and _are_numbers(side) and not (width > 2 and counts_up(top)):
        return Matrix(region, Sheet(sheet.grid, range(width)), None, row, False)
    if count == width + 1:
        matrix, labels = Matrix(region, Sheet(sheet.grid.take(slice(1, None)), top), None, row, False), top
    elif count == width - 1 > 1:
        matrix, labels = Matrix(region, Sheet(sheet.grid, [None, *side]), 0, row, False), side
    else:
        return None
    # A row or a column too many may as well be numbers like the others.
    texts = list(map(folded, labels))
    if len(set(texts) - {""}) < len(texts) or not all(text.isdigit() for text in texts if is_number(text)):
        return None
    return matrix if not _are_numbers(labels) or counts_up(labels) or matrix.has_shares() else None


def _are_numbers(cells: Row) -> bool:
    return all(is_number(cell) or spell(cell).strip() in _NOTHING for cell in filled(cells))


def read_matrix(matrix: Matrix, named: Named, has_siblings: bool) -> Listing:
    """The transitions of one matrix. Columns that are not states may hold the action, rewards, totals or remarks."""
    sheet, labels = matrix.sheet, matrix.labels
    _check_options(matrix, named)
    own = set(sheet.columns[: len(sheet)] if labels is None else map(label_in, sheet.values(labels)))
    ignored = sheet.grid.account.ignored(sheet.header)
    free = [i for i, name in enumerate(sheet.columns) if i != labels and i not in ignored]
    others = sheet.select([i for i in free if sheet.columns[i] not in own])
    decision = others.find([name for name in names.ACTION if name != "a"], named.action)
    step = None if decision or labels is None else _step_column(sheet, others, labels, named)
    decision, start = decision or step, others.find(names.START)
    duration = duration_column(others, named, others.unread(()))
    taken = {decision, duration, *"rRcC"}
    earnings, spreads = earning_columns(others, named, taken)
    if ends := _states_among(sheet, columns_in(spreads), own, named):
        earnings, spreads = earning_columns(others, named, taken | ends)
    beside = positions_in(sheet, spreads)
    free = [i for i in free if sheet.columns[i] not in (decision, start, duration) and i not in beside]
    across = [i for i in free if sheet.columns[i] in own or (i >= (labels or 0) and _holds_numbers(sheet, i))]
    sheet, across = _without_margins(sheet, labels, across, ignored)
    across = _next_states(sheet, across, own, earnings, named)
    earnings = {earning: name for earning, name in earnings.items() if sheet.columns.index(name) not in across}
    if labels is not None:
        _refuse_other_tables(sheet, labels, across, list(earnings.values()))
    state, successors, states = _states(sheet, labels, across)
    action, actions = np.full(len(sheet), NO_ACTION, np.int32), Labels(0, "action")
    if decision is not None:
        (action,), actions = sheet.labels(decision, kind="action", blank=True)
        if sheet.columns.index(decision) < (labels or 0):
            action = _filled_down(action)
        else:
            state = _filled_down(state)
        refuse(sheet.fault(row, decision, None) for row in positions(action < 0))
    refuse(sheet.fault(row, labels or 0, None) for row in positions(state < 0))
    _refuse_repeats(sheet, state, action, states)
    _refuse_typos(sheet, state, successors, states, is_alone=not has_siblings and decision is None)

    row = np.zeros(0, np.int64)
    read = [labels, decision, start, duration, *beside, *across, *ignored, *earnings.values()]
    listing = Listing(
        states=states,
        actions=actions,
        state=row,
        action=row,
        successor=row,
        weights=np.zeros(0),
        are_counts=None,
        start=None if start is None else start_in(sheet, start, state, len(states)),
        has_percent_signs="%" in "".join(spell(sheet.grid.cells[i][0]) for i in across),
        is_matrix=True,
        unread=leave_others(sheet, read, are_beside=True),
        origin=sheet.origin,
        locate=lambda entries: sheet.lines(row[entries]),
    )
    has_cells, is_live, found = np.zeros(len(sheet), np.bool_), np.zeros(len(sheet), np.bool_), []
    unoffered = _not_applicable(sheet, across)
    for successor, column in sorted(zip(successors, across, strict=True)):
        numbers, is_filled = _weights(sheet, column, listing, state, unoffered)
        rows = np.flatnonzero(numbers)
        has_cells |= is_filled
        is_live[rows] = True
        found.append((rows, np.full(len(rows), successor), numbers[rows]))
    row, listing.successor, listing.weights = map(np.concatenate, zip(*found, strict=True))
    listing.state, listing.action = state[row], action[row]
    check_axes(listing, matrix.sheet, labels or 0, matrix.region.heading, matrix.header_row)
    heed_titles(listing, [*matrix.region.heading[: matrix.header_row], [matrix.corner]], sheet.grid.name, named)
    # A state without rates is never left, unless its empty row may say that it lacks an action.
    has_cells |= listing.are_rates and not has_siblings and decision is None
    zeros = positions(has_cells & ~is_live)  # each keeps one entry, so that it can be refused as a row of zeros
    row, listing.weights = np.append(row, zeros), np.append(listing.weights, np.zeros(len(zeros)))
    listing.state, listing.action = state[row], action[row]
    listing.successor = np.append(listing.successor, state[zeros])
    add_durations(listing, sheet, named, duration, row)
    by_column = {column: earning.name for earning, column in earnings.items()}
    listing.spreads = read_spreads(sheet, spreads, by_column).taken(row)
    add_earnings(listing, sheet, earnings, row, ~has_cells if listing.are_rates else ~is_live)
    if step is None:
        return listing
    return with_actions_as_steps(listing, step, steps_in(sheet, step)[np.unique(action, return_index=True)[1]])


def _step_column(sheet: Sheet, others: Sheet, labels: int, named: Named) -> str | None:
    """A column of steps or ages, for each of which the states are given again. It is read like one of actions."""
    states = filled(sheet.values(labels))
    if named.step is False or len(set(states)) == len(states):
        return None
    return others.find(names.STEP, named.step)


def _check_options(matrix: Matrix, named: Named) -> None:
    sheet, labels = matrix.sheet, matrix.labels or 0
    for role in ("state", "next_state", "probability"):
        given = getattr(named, role)
        if given is not None and not (role == "state" and key(given) == key(sheet.header[labels])):
            raise ModelError(f"{sheet.place()}this is a from/to matrix, with no use for " + ColumnOption(role) + ".")


def _states_among(sheet: Sheet, spreads: list[str], own: set[Any], named: Named) -> set[str]:
    """An "SD" after a cost may be stable disease, and "Low" and "High" may be ends. Then the rows need them."""
    bare = [name for name in spreads if not earning_in(name) and sheet.columns.count(name) == 1]
    ends = set(bare).intersection(map(spell, named.terminal))
    if ends or not bare:
        return ends
    sums = _sum(sheet, [i for i, name in enumerate(sheet.columns) if name in own])
    added = sums + _sum(sheet, list(map(sheet.columns.index, bare)))
    unit = unit_of(added) or np.nan
    is_needed = np.abs(added / unit - 1).max() <= ROUNDED_ROW < np.abs(sums / unit - 1).max()
    return set(bare) if is_needed else set()


def _holds_numbers(sheet: Sheet, column: int) -> bool:
    if not sheet.columns[column]:
        unnamed = "a number, but the column has no name. Name it, or quote any cell that holds the delimiter"
        refuse(sheet.fault(row, column, unnamed) for row in positions(~np.isnan(sheet.parse(column).numbers))[:1])
    return any(map(is_number, sheet.values(column)))


def _numbers(sheet: Sheet, column: int) -> Vector:
    return np.nan_to_num(sheet.parse(column).numbers, posinf=0, neginf=0)


def _sum(sheet: Sheet, columns: list[int]) -> Vector:
    return sum((_numbers(sheet, column) for column in columns), np.zeros(len(sheet)))


def _without_margins(
    sheet: Sheet, labels: int | None, across: list[int], ignored: list[int]
) -> tuple[Sheet, list[int]]:
    """Without totals, remarks and what the user leaves out. A state may be called "total", so numbers have a say."""
    down = sheet.columns[: len(sheet)] if labels is None else [label_in(cell) or "" for cell in sheet.values(labels)]
    unwanted = np.isin(np.arange(len(sheet)), ignored if labels is None else sheet.grid.account.ignored(down))
    is_aside = np.zeros(len(sheet), np.bool_)
    if labels is not None:
        margin = next((i for i in (across[-1:] + across[:1]) if _borders(sheet, i, across, down)), None)
        across = [i for i in across if i != margin]
        states = {sheet.columns[i] for i in across}
        strays = positions(np.array([label not in states for label in down]) & ~unwanted)
        refuse_time(sheet.place(), [down[row] for row in strays])
        is_aside[strays] = [
            names.is_summary(down[row]) or (margin and down[row] == sheet.columns[margin]) for row in strays
        ]
        for row in strays[sheet.take(strays).has_one_cell()]:  # a remark, unless it is a number that lacks its label
            is_aside[row] |= bool(down[row]) or not any(map(is_number, sheet.grid.row(row)))
        if len(sheet) - 1 in strays[-1:] and len(sheet) > 2:
            last, columns = len(sheet) - 1, (_numbers(sheet, i) for i in across if sheet.columns[i] in down)
            is_aside[last] |= all(np.isclose(numbers[:last].sum(), numbers[last]) for numbers in columns)
    sheet.leave_rows(positions(is_aside))
    return sheet.take(positions(~is_aside & ~unwanted)), across


def _borders(sheet: Sheet, column: int, across: list[int], down: list[str]) -> bool:
    """Whether a column holds the totals of the others. Under a name such as pandas's "All", its row has to as well."""
    name, totals, others = sheet.columns[column], _numbers(sheet, column), [i for i in across if i != column]
    is_own = np.array([label == name for label in down])
    if is_total(name):
        states = [i for i in others if not _is_aside(sheet.columns[i])]
        fits = (np.isclose(_sum(sheet, some), totals, ROUNDED_TOTAL, CANCELLED)[~is_own] for some in (others, states))
        return any(2 * rows.sum() >= len(rows) for rows in fits)
    if len(others) < 2 or is_own.sum() != 1 or not np.isclose(totals[~is_own].sum(), totals[is_own][0]):
        return False
    return np.allclose(_sum(sheet, others), totals) and bool(totals.any())


def _next_states(
    sheet: Sheet, across: list[int], own: set[Any], earnings: dict[Earning, str], named: Named
) -> list[int]:
    """The columns of states. One with no row may be an end state, such as "Loss", or a cost, a total or a remark."""
    ends = {spell(state) for state in named.terminal}
    known = [i for i in across if sheet.columns[i] in own or sheet.columns[i] in ends]
    rowless = [i for i in across if i not in known and not names.time_in(sheet.columns[i])]
    others = [i for i in rowless if sheet.columns[i] not in earnings.values()]
    amounts = [i for i in rowless if i not in others and named.reward is None and named.cost is None]
    doubtful = [i for i in amounts if names.may_be_state(sheet.columns[i])]
    if not others and not amounts:
        return known
    sums = _sum(sheet, known)
    for unit in (1, 100):
        total, fitting = sums / unit, []
        for column in others + amounts:
            added = total + _numbers(sheet, column) / unit
            gain = np.mean(np.abs(total - 1)) - np.mean(np.abs(added - 1))
            is_likely = column in others or (column in doubtful and (added != total).any())
            has_room = is_likely and gain >= -ROUNDED_ROW / 2
            if has_room or (gain > NEAR and np.allclose(added[added > 0], 1, 0, ROUNDED_ROW)):
                total = added
                fitting.append(column)
        misses = np.abs(total[total > 0] - 1)
        if len(misses) and (np.median(misses) <= NEAR if set(others) <= set(fitting) else misses.max() <= ROUNDED_ROW):
            return sorted(known + fitting)
    for column in doubtful[:1]:
        name = sheet.columns[column]
        role = "cost" if any(e.is_cost for e, its in earnings.items() if its == name) else "reward"
        raise ModelError(
            f"{sheet.place()}the column {name!r} may be a state in which the process ends, or a {role}.\nPass "
            + Option("terminal", [name])
            + " or "
            + ColumnOption(role, name)
            + "."
        )
    whole = sums + _sum(sheet, others)
    return sorted(known + [i for i in others if len(sheet) < 2 or not np.allclose(2 * _numbers(sheet, i), whole)])


def _refuse_other_tables(sheet: Sheet, labels: int, across: list[int], earnings: list[str]) -> None:
    """Rewards that touch a matrix but are not in the order of its rows would be given to the wrong states."""
    down = list(map(label_in, sheet.values(labels)))
    for row, label in enumerate(down):
        if label not in sheet.columns and _is_aside(label):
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


def _states(sheet: Sheet, labels: int | None, across: list[int]) -> tuple[Index, Index, Labels]:
    header = [sheet.header[i] for i in across]
    down = header[: len(sheet)] if labels is None else sheet.values(labels)
    if not across or not 0 < len(sheet) <= len(down):
        raise ModelError(f"{sheet.place()}this matrix has {len(sheet)} rows but {len(across)} columns of states.")
    # A frame that was read from a file has its numbers as text in the header only.
    are_typed = sheet.grid.is_typed or set(header).isdisjoint(down)
    (state, successors), states = code_labels([Column(down), Column(header)], "state", are_typed)
    if state.max(initial=0) < len(states) - 1:  # only the header shows where the states without a row belong
        (successors, state), states = code_labels([Column(header), Column(down)], "state", are_typed)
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
        "If they are for different actions, head their column 'action', or put a title above each block."
        for rows in (np.flatnonzero(pairs == pair) for pair in distinct[counts > 1])
    )


def _refuse_typos(sheet: Sheet, state: Index, successors: Index, states: Labels, *, is_alone: bool) -> None:
    """A misspelt row would be a new state, and the one that was meant would lose an action, or be declared terminal."""
    rowless = states.take(np.setdiff1d(successors, state)[:SEARCHED_LABELS]).tolist()
    for row in positions(~np.isin(state, successors))[:LISTED_PROBLEMS]:
        label = states[state[row]]
        others = Labels([other for other in rowless if _without_digits(other) != _without_digits(label)])
        if is_alone:  # only the column in its own place will do, since a start may have no column and an end no row
            others = Labels([states[code] for code in successors[row : row + 1] if states[code] in others])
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
