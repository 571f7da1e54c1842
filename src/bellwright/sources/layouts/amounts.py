"""Reading one table of rewards: by state, by action, by both, or by transition."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from bellwright.model import Labels, ModelError
from bellwright.model.errors import LISTED_PROBLEMS, refuse
from bellwright.runtime.arrays import Index, positions
from bellwright.sources.layouts import names
from bellwright.sources.layouts.margins import ROUNDED_TOTAL
from bellwright.sources.layouts.names import Earning, Named, earning_in
from bellwright.sources.layouts.reward_tables import LABEL_COLUMNS, Known, RewardTable
from bellwright.sources.layouts.transitions import earning_columns
from bellwright.tables import Sheet
from bellwright.tables.grid import HEAD_ROWS
from bellwright.tables.sheet import is_total
from bellwright.tables.spelling import key

_ROLES = {"state": names.STATE, "action": names.ACTION, "successor": names.NEXT_STATE}
_SUMMARIES = {"average", "mean", "min", "max"}


class Amounts(NamedTuple):
    """The cells of one reward, which are those of `columns`, one column after the other."""

    earning: Earning
    table: RewardTable
    columns: list[int]
    codes: dict[str, Index]  # for some of "state", "action" and "successor": what each cell is about
    blank: float = np.nan  # what an empty cell means


def earning_of(table: RewardTable) -> Earning | None:
    """What a table as a whole holds. The nearest title tells its kind, and the shortest of that kind its name."""
    found = [earning for earning in map(earning_in, [*table.titles, *table.sheet.columns]) if earning]
    titled = [earning for earning in map(earning_in, table.titles) if earning and earning.is_cost == found[0].is_cost]
    return min(titled, key=lambda earning: len(earning.name)) if titled else found[0].plain() if found else None


def is_about_model(sheet: Sheet, states: Known, actions: Known) -> bool:
    """Whether a table has a number for many of the states or actions, and so must not be passed over."""
    cells = [*sheet.header, *(row[0] for row in sheet.grid.head)]
    return any(2 * known.count(cells) > max(min(len(known.labels), len(cells)), 2) for known in (states, actions))


def read_amounts(table: RewardTable, states: Known, actions: Known) -> tuple[list[Amounts], list[str]]:
    """The rewards in a table, and the names of its other columns of numbers."""
    sheet, known = table.sheet, {"state": states, "action": actions, "successor": states}
    labels = _label_columns(sheet, states, actions) or {"state": 0}
    sheet = _without_asides(sheet, labels, known)
    table = table._replace(sheet=sheet)
    rows = {role: _codes(sheet, column, known[role]) for role, column in labels.items()}
    free = [i for i in range(len(sheet.columns)) if i not in labels.values()]
    earning = earning_of(table)
    assert earning is not None

    found = []
    if spread := _spread(sheet, free, rows, states, actions):
        role, columns, heads = spread
        codes = {name: np.tile(coded, len(columns)) for name, coded in rows.items()} | {role: heads.repeat(len(sheet))}
        found.append(Amounts(earning, table, columns, codes, blank=0 if role == "successor" else np.nan))
        free = [i for i in free if i not in columns and not _is_summary(sheet.columns[i])]
    taken = [name for i, name in enumerate(sheet.columns) if i not in free]
    for own, name in earning_columns(sheet, Named(), taken).items():
        found.append(Amounts(own, table, [sheet.columns.index(name)], rows))
        free.remove(sheet.columns.index(name))
    numeric = [i for i in free if sheet.has_numbers(i)]
    if found:
        return found, [sheet.columns[i] for i in numeric if not _is_summary(sheet.columns[i])]
    return [Amounts(earning, table, [_only_column(sheet, numeric or free, earning, actions)], rows)], []


def _label_columns(sheet: Sheet, states: Known, actions: Known) -> dict[str, int]:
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


def _is_summary(name: Any) -> bool:
    return is_total(name) or key(name) in _SUMMARIES


def _without_asides(sheet: Sheet, labels: dict[str, int], known: dict[str, Known]) -> Sheet:
    """Without footnotes and totals. A transition that is thereby left with no reward is refused later."""
    is_aside = np.zeros(len(sheet), np.bool_)
    for role, column in labels.items():
        (codes,), texts = sheet.labels(column, blank=True)
        rows = positions(np.append(known[role].find(texts) < 0, False)[codes])[:LISTED_PROBLEMS]
        strays = sheet.take(rows)
        is_aside[rows] |= strays.has_one_cell() | np.array(list(map(_is_summary, strays.values(column))), np.bool_)
    return sheet.take(positions(~is_aside)) if is_aside.any() else sheet


def _codes(sheet: Sheet, column: int, known: Known) -> Index:
    (codes,), texts = sheet.labels(column, kind=known.labels.kind)
    found: Index = known.find(texts)[codes]
    refuse(
        f"{sheet.place(row)}the transitions have no {known.labels.kind} {texts[codes[row]]!r}."
        f"{known.labels.suggestion(texts[codes[row]])}\n"
        f"Their {known.labels.kind}s are {known.labels}. Use the same names, or move this row to a table of its own."
        for row in positions(found < 0)[:5]
    )
    return found


def _spread(
    sheet: Sheet, free: list[int], rows: dict[str, Index], states: Known, actions: Known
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


def _only_column(sheet: Sheet, columns: list[int], earning: Earning, actions: Known) -> int:
    """The one column of numbers, or the one that totals the others."""
    totals = [i for i in columns if is_total(sheet.columns[i])]
    if len(totals) == 1 and len(columns) > 1:
        numbers = {i: np.nan_to_num(sheet.parse(i).numbers, posinf=0, neginf=0) for i in columns}
        total = numbers.pop(totals[0])
        with np.errstate(over="ignore", invalid="ignore"):
            columns = totals if np.allclose(sum(numbers.values()), total, ROUNDED_TOTAL, 0) else columns
    if len(columns) != 1:
        kind, shown = earning.plain().name, Labels([sheet.columns[i] for i in columns])
        raise ModelError(
            f"{sheet.place()}it is not clear which of the columns {shown} holds the {kind}.\n"
            f"Call that one {kind!r}, or add a column 'total' if they add up."
            + f" For a column per action, head them {actions.labels}."
            * bool(len(actions.labels))
        )
    return columns[0]
