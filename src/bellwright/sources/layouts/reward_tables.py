"""Reading one table of rewards, by state, by action, by both or by transition, with the labels of the transitions."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from bellwright.model import Labels, ModelError
from bellwright.model.errors import LISTED_PROBLEMS, refuse
from bellwright.model.labels import SEARCHED_LABELS
from bellwright.model.spelling import spell
from bellwright.runtime.arrays import Index, Mask, positions
from bellwright.sources.layouts import names
from bellwright.sources.layouts.matrix import ROUNDED_TOTAL
from bellwright.sources.layouts.names import Earning, Named, earning_in, title_in
from bellwright.sources.layouts.regions import LABEL_COLUMNS, Region, Row
from bellwright.sources.layouts.spreads import SpreadColumns, columns_in, positions_in, spread_columns
from bellwright.sources.layouts.transitions import earning_columns, leave_others
from bellwright.tables import Sheet
from bellwright.tables.cells import Column, filled, is_blank
from bellwright.tables.grid import HEAD_ROWS
from bellwright.tables.numbers import is_number
from bellwright.tables.sheet import is_total
from bellwright.tables.spelling import Spellings, key, without_unit

_ROLES = {"state": names.STATE, "action": names.ACTION, "successor": names.NEXT_STATE}
_WORK = {"minutes", "hours", "days"}  # beside costs, these are what is paid for, and not how long a step takes
_FILLERS = {*names.EARNING_WORDS, "", "-", "\u2013", "of", "to", "for", "per", "under", "p", "transition",
            "transitions", "matrix", "probabilities"}  # fmt: skip


class LabelMatcher:
    """The model's states or actions, to be found in a table of rewards however that spells them."""

    def __init__(self, labels: Labels) -> None:
        self.labels, self._spellings = labels, Spellings(labels)

    def find(self, cells: Sequence[Any]) -> Index:
        """The position of each cell, or -1. "Repair ($)" and "cost of repair" find "repair", unless that is there."""
        found = self._spellings.find(cells)
        if len(missing := positions(found < 0)) and self._by_core:
            exact = set(found.tolist())
            for i in missing[:SEARCHED_LABELS]:
                position = self._by_core.get(_core(cells[i]), -1)
                found[i] = -1 if position in exact else position
        return found

    def count(self, cells: Sequence[Any]) -> int:
        """How many of the labels these cells name."""
        return len(set(self.find(cells).tolist()) - {-1})

    def __contains__(self, cell: Any) -> bool:
        return bool(self.find([cell])[0] >= 0)

    @cached_property
    def _by_core(self) -> dict[str, int]:
        cores = [_core(label) for label in self.labels] if len(self.labels) <= SEARCHED_LABELS else []
        counts = Counter(cores)
        return {core: position for position, core in enumerate(cores) if len(core) > 1 and counts[core] == 1}


class RewardTable(NamedTuple):
    """A table with whatever may say what it holds."""

    sheet: Sheet
    titles: list[str]  # the nearest first: its top left cell, the lines above it, its worksheet


class Amounts(NamedTuple):
    """The cells of one reward, which are those of `columns`, one column after the other."""

    earning: Earning
    table: RewardTable
    columns: list[int]
    codes: dict[str, Index]  # for some of "state", "action" and "successor": what each cell is about
    blank: float = np.nan  # what an empty cell means
    spreads: SpreadColumns | None = None  # of the table


def tables_in(region: Region, states: LabelMatcher, actions: LabelMatcher) -> Iterator[tuple[Region, RewardTable]]:
    """The table in a region, and any below it that has neither a header nor the model's labels."""

    def own_rows() -> Mask:
        side = Sheet(region.body, [None] * len(region.body.cells)).trimmed().values(0)
        is_own: Mask = (states.find(side) >= 0) | (actions.find(side) >= 0)
        is_own[~is_own] = [is_total(cell) for cell in compress(side, ~is_own)]
        return is_own

    for part in region.with_tail_apart(own_rows):
        yield part, _headed(part, states, actions)


def _core(label: Any) -> str:
    """What "Cost of repair ($)" and "Transition matrix - Repair" have in common."""
    words = re.split(r"[\s_:]+", without_unit(spell(label)[:200]).casefold())
    return " ".join(word for word in words if word not in _FILLERS)


def _expected(row: Row, states: LabelMatcher, actions: LabelMatcher) -> int:
    """How many cells of a row could head a column."""
    cells = filled(row)
    labels = (states.find(cells) >= 0) | (actions.find(cells) >= 0)
    return sum(
        bool(label or key(cell) in names.LABEL_WORDS or earning_in(cell))
        for cell, label in zip(cells, labels, strict=True)
    )


def _headed(region: Region, states: LabelMatcher, actions: LabelMatcher) -> RewardTable:
    """The last two rows above a table may share its header, as where "Action" spans the actions, or units follow."""
    body, above = region.body, region.heading
    last = [row for row in above[-2:] if len(filled(row)) > 1 or is_blank(row[0])]
    best = max(reversed(last), key=lambda row: _expected(row, states, actions), default=[None] * len(body.cells))
    header = [next(iter(filled([cell, *(row[i] for row in last)])), None) for i, cell in enumerate(best)]
    spanning = [spell(cell) for row in last if row is not best for cell in filled(row)]
    lines = [title_in(row) for row in reversed(above) if row is not best]
    return _table(Sheet(body, header), [*spanning, *lines], states, actions)


def _table(sheet: Sheet, lines: list[str], states: LabelMatcher, actions: LabelMatcher) -> RewardTable:
    sheet = sheet.trimmed()
    corner = title_in(sheet.header[:1])
    heads = max(states.count(sheet.header), actions.count(sheet.header))
    sides = [cell for row in sheet.grid.head for cell in row[:LABEL_COLUMNS] if cell is row[0] or not is_number(cell)]
    if len(sheet) == 1 and heads == len(sheet.header) and is_number(sides[0]):
        sheet = _transposed(sheet, has_corner=False)
    elif heads > 1 and not (states.count(sides) or actions.count(sides)):
        sheet = _transposed(sheet, has_corner=True)
    is_title = earning_in(corner) is not None or corner in actions
    return RewardTable(
        sheet.without_ignored(), list(filter(None, [corner if is_title else "", *lines, sheet.grid.name]))
    )


def _transposed(sheet: Sheet, has_corner: bool) -> Sheet:
    """A table with its labels along the top, as one with them down the side."""
    rows = [sheet.header, *sheet.grid.head]
    cells = [Column(row[has_corner:]) for row in rows]
    grid = replace(sheet.grid, cells=cells, row_numbers=sheet.grid.row_numbers[:1].repeat(len(cells[0])))
    return Sheet(grid, [row[0] if has_corner else None for row in rows])


def earning_of(table: RewardTable) -> Earning | None:
    """What a table as a whole holds. The nearest title tells its kind, and the shortest of that kind its name."""
    found = [earning for earning in map(earning_in, [*table.titles, *table.sheet.columns]) if earning]
    titled = [earning for earning in map(earning_in, table.titles) if earning and earning.is_cost == found[0].is_cost]
    return min(titled, key=lambda earning: len(earning.name)) if titled else found[0].plain() if found else None


def is_about_model(sheet: Sheet, states: LabelMatcher, actions: LabelMatcher) -> bool:
    """Whether a table has a number for many of the states or actions, and so must not be passed over."""
    if len(sheet) == len(states.labels) > 1 and sum(map(is_number, sheet.grid.head[0])) >= len(sheet) == len(
        sheet.header
    ):
        return True
    sides = (cell for row in sheet.grid.head for cell in row[:LABEL_COLUMNS] if cell is row[0] or not is_number(cell))
    cells = [*sheet.header, *sides]
    return any(
        2 * known.count(cells) > max(min(len(known.labels), len(sheet.header) + len(sheet.grid.head)), 2)
        for known in (states, actions)
    )


def read_amounts(table: RewardTable, states: LabelMatcher, actions: LabelMatcher) -> list[Amounts]:
    """The rewards in a table."""
    sheet, known = table.sheet, {"state": states, "action": actions, "successor": states}
    labels = _label_columns(sheet, states, actions) or {"state": 0}
    sheet = _without_asides(sheet, labels, known)
    table = table._replace(sheet=sheet)
    rows = {role: _codes(sheet, column, known[role]) for role, column in labels.items()}
    free = [i for i in range(len(sheet.columns)) if i not in labels.values()]
    earning = earning_of(table)
    assert earning is not None

    found = []
    headings = [sheet.columns[i] for i in free]
    is_label = (states.find(headings) >= 0) | (actions.find(headings) >= 0)
    spreads = spread_columns(sheet, headings, compress(headings, ~is_label))
    free = [i for i in free if sheet.columns[i] not in columns_in(spreads)]
    if across := _across(sheet, free, rows, states, actions):
        role, columns, heads = across
        codes = {name: np.tile(coded, len(columns)) for name, coded in rows.items()} | {role: heads.repeat(len(sheet))}
        found.append(Amounts(earning, table, columns, codes, blank=0 if role == "successor" else np.nan))
        free = [i for i in free if i not in columns and not names.is_summary(sheet.columns[i])]
    taken = [name for i, name in enumerate(sheet.columns) if i not in free]
    for own, name in earning_columns(sheet, Named(), taken)[0].items():
        found.append(Amounts(own, table, [sheet.columns.index(name)], rows))
        free.remove(sheet.columns.index(name))
    if not found:
        numeric = [i for i in free if sheet.has_numbers(i) and not names.time_in(sheet.columns[i])]
        found = [Amounts(earning, table, [_only_column(sheet, numeric or free, earning, actions)], rows)]
    read = [column for amounts in found for column in amounts.columns]
    spreads = {owner: kinds for owner, kinds in spreads.items() if sheet.columns.index(owner) in read}
    leave_others(sheet, [*labels.values(), *read, *positions_in(sheet, spreads)], _WORK)
    return [amounts._replace(spreads=spreads) for amounts in found]


def _label_columns(sheet: Sheet, states: LabelMatcher, actions: LabelMatcher) -> dict[str, int]:
    """The columns of states, actions and next states. One such as "Strategy" is told by what it holds."""
    first_rows, kinds = sheet.take(slice(HEAD_ROWS)), {"state": states, "action": actions}
    # A state or an action may itself be called "a" or "to".
    is_label = (states.find(sheet.header) >= 0) | (actions.find(sheet.header) >= 0)
    named = {role: sheet.columns.index(name) for role, synonyms in _ROLES.items() if (name := sheet.find(synonyms))}
    columns = {role: i for role, i in named.items() if not is_label[i]}
    for role, known in kinds.items():
        if columns.get(role) == 0 and known.count(sheet.header) and not known.count(first_rows.values(0)):
            del columns[role]  # the corner of "Action, run, repair" names the header
    for i in range(min(len(sheet.columns), LABEL_COLUMNS)):
        if i in columns.values() or (i > 0 and (is_label[i] or first_rows.has_numbers(i))):
            continue
        cells = first_rows.values(i)
        fits = {
            role: (count, count / len(known.labels))
            for role, known in kinds.items()
            if role not in columns and (count := known.count(cells))
            if i == 0 or 2 * (known.find(cells) >= 0).sum() > len(cells)
        }
        if len(fits) == 2 and fits["state"] == fits["action"]:
            raise ModelError(f"{sheet.place()}these rows may be states or actions. Head them 'state' or 'action'.")
        if fits:
            columns[max(fits, key=fits.__getitem__)] = i
    return columns


def _without_asides(sheet: Sheet, labels: dict[str, int], known: dict[str, LabelMatcher]) -> Sheet:
    """Without footnotes and totals. A transition that is thereby left with no reward is refused later."""
    is_aside, is_ignored = np.zeros((2, len(sheet)), np.bool_)
    for role, column in labels.items():
        (codes,), texts = sheet.labels(column, blank=True)
        rows = positions(np.append(known[role].find(texts) < 0, False)[codes])[:LISTED_PROBLEMS]
        strays = sheet.take(rows)
        is_aside[rows] |= strays.has_one_cell() | np.array(list(map(names.is_summary, strays.values(column))), np.bool_)
        is_ignored[rows[sheet.grid.account.ignored(strays.values(column))]] = True
    if (is_aside | is_ignored).all():
        return sheet
    sheet.leave_rows(positions(is_aside))
    return sheet.take(positions(~is_aside & ~is_ignored))


def _codes(sheet: Sheet, column: int, known: LabelMatcher) -> Index:
    (codes,), texts = sheet.labels(column, kind=known.labels.kind)
    found: Index = known.find(texts)[codes]
    refuse(
        f"{sheet.place(row)}the transitions have no {known.labels.kind} {texts[codes[row]]!r}."
        f"{known.labels.suggestion(texts[codes[row]])}\n"
        f"Their {known.labels.kind}s are {known.labels}. Use the same names, or move this row to a table of its own."
        for row in positions(found < 0)[:5]
    )
    return found


def _across(
    sheet: Sheet, free: list[int], rows: dict[str, Index], states: LabelMatcher, actions: LabelMatcher
) -> tuple[str, list[int], Index] | None:
    """If labels head some of the `free` columns: their role, those columns, and the labels' codes."""
    # States along the top are where a step leads only if the rows say where it starts.
    across = {"action": actions, "successor" if "state" in rows else "state": states}
    header = [sheet.header[i] for i in free]
    heads = {role: known.find(header) for role, known in across.items() if role not in rows}
    counts = {role: int((codes >= 0).sum()) for role, codes in heads.items()}
    if not any(counts.values()):
        return None
    if list(counts.values()) == [len(states.labels)] * 2:
        raise ModelError(
            f"{sheet.place()}these columns may be actions or next states. "
            "List the rewards in the columns state, action and reward instead."
        )
    role = max(counts, key=counts.__getitem__)
    found = positions(heads[role] >= 0)
    if len(set(heads[role][found].tolist())) < len(found):
        raise ModelError(
            f"{sheet.place()}some of the columns {Labels(sheet.columns)} have one name.\n"
            "If these are two tables, give each its own column of labels, after an empty column."
        )
    return role, [free[i] for i in found], heads[role][found]


def _only_column(sheet: Sheet, columns: list[int], earning: Earning, actions: LabelMatcher) -> int:
    """The one column of numbers, or the one that totals the others."""
    totals = [i for i in columns if is_total(sheet.columns[i])]
    if len(totals) == 1 and len(columns) > 1:
        numbers = {i: np.nan_to_num(sheet.parse(i).numbers, posinf=0, neginf=0) for i in columns}
        total = numbers.pop(totals[0])
        columns = totals if np.allclose(sum(numbers.values()), total, ROUNDED_TOTAL, 0) else columns
    if len(columns) != 1:
        kind, shown = earning.plain().name, Labels([sheet.columns[i] for i in columns])
        raise ModelError(
            f"{sheet.place()}it is not clear which of the columns {shown} holds the {kind}.\n"
            f"Call that one {kind!r}, or add a column 'total' if they add up."
            + (f" For a column per action, head them {actions.labels}." if len(actions.labels) else "")
        )
    return columns[0]
