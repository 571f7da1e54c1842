"""Columns that say how uncertain the reward beside them is: a standard deviation, a range or a confidence interval."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from bellwright.model.spelling import spell
from bellwright.model.uncertainty import Spread
from bellwright.runtime.arrays import Index, Vector, positions
from bellwright.sources.layouts.names import plain
from bellwright.tables import Sheet
from bellwright.tables.cells import Column
from bellwright.tables.grid import HEAD_ROWS
from bellwright.tables.spelling import without_unit

_KINDS = {
    "deviation": r"s ?[de]|sem|sigma|std? ?(?:dev|err)\w*|std|standard (?:deviation|error)",
    "low": r"low|lower|lowest|lo|min|minimum|lb|ll|lcl|lci",
    "high": r"high|higher|highest|hi|upper|max|maximum|ub|ul|ucl|uci",
    "range": r"range|ci|interval",
}
_FILLERS = r"of|the|for|in|bound|limit|value|estimate|confidence|credible|ci|interval|range|\d+"
_CONFIDENCE = re.compile(r"\b(?:[lu]?ci|[lu]cl|confidence|credible|95)\b")
_BETWEEN = re.compile(r"(?<=[\d%])\s*(?:[-\u2013\u2014;]|to|\.\.|, )\s*")

SpreadColumns = dict[str, dict[str, str]]  # for a column of rewards, its column of each of the kinds


class Spreads(NamedTuple):
    """With a number for each row of a sheet, or for each transition."""

    parts: tuple[Spread, ...] = ()
    problems: tuple[str, ...] = ()

    def plus(self, other: Spreads) -> Spreads:
        return Spreads(self.parts + other.parts, self.problems + other.problems)

    def taken(self, rows: Index) -> Spreads:
        """Those of these rows, with none for the row -1."""
        return self._replace(parts=tuple(part.moved(lambda n: np.append(n, np.nan)[rows]) for part in self.parts))


def kind_of(heading: str) -> str | None:
    """Whether a heading mentions a "deviation", a "low" or a "high" end, or a whole "range"."""
    text = plain(heading)
    return next((kind for kind, pattern in _KINDS.items() if re.search(rf"\b(?:{pattern})\b", text)), None)


def spread_columns(sheet: Sheet, owners: Iterable[str], free: Iterable[str]) -> SpreadColumns:
    """Those of the `free` columns that name one of the `owners`, as "cost sd" does, or are an "sd" right after one."""
    found: SpreadColumns = defaultdict(dict)
    owners, free, before = list(owners), set(free), None
    for heading in sheet.columns:
        kind = kind_of(heading) if heading in free else None
        owner = _owner(heading, kind, [name for name in owners if name != heading], before) if kind else None
        if kind and owner and kind not in found[owner]:
            found[owner][kind] = heading
        before = owner or (heading if heading in owners else None)
    for kinds in found.values():
        if ("low" in kinds) != ("high" in kinds):  # a "max cost" alone is no range
            kinds.pop("low" if "low" in kinds else "high")
    return {owner: kinds for owner, kinds in found.items() if kinds}


def columns_in(found: SpreadColumns) -> list[str]:
    return [column for kinds in found.values() for column in kinds.values()]


def positions_in(sheet: Sheet, found: SpreadColumns) -> list[int]:
    return [_position(sheet, heading, owner) for owner, kinds in found.items() for heading in kinds.values()]


def _position(sheet: Sheet, heading: str, owner: str) -> int:
    """Each reward may have its own column "sd", which is then the next one after it."""
    later = sheet.columns.index(owner)
    return sheet.columns.index(heading, later if heading in sheet.columns[later:] else 0)


def _owner(heading: str, kind: str, owners: list[str], before: str | None) -> str | None:
    def subject(text: str) -> set[str]:
        return set(re.sub(rf"\b(?:{_KINDS[kind]}|{_FILLERS})\b", " ", plain(text)).split())

    for own in (subject(heading), subject(without_unit(heading))):
        # "Cost low" is not about "cost high".
        fitting = [name for name in owners if own <= set(plain(name).split()) and not _is_twin(name, own)]
        exact = [name for name in fitting if own and own == subject(without_unit(name))]
        if len(exact) == 1:
            return exact[0]
        if before in fitting:
            return before
        if own and len(fitting) == 1:
            return fitting[0]
    return None


def _is_twin(name: str, subject: set[str]) -> bool:
    kind = kind_of(without_unit(name))
    return kind is not None and kind_of(" ".join(subject)) != kind


def read_spreads(sheet: Sheet, found: SpreadColumns, rewards: Mapping[str, str]) -> Spreads:
    """For the rows of a sheet. `rewards` has the name in the model of each column of amounts."""
    spreads = Spreads()
    for column, name in rewards.items():
        if column in found:
            problems: list[str] = []
            own = [sheet.columns.index(column), *positions_in(sheet, {column: found[column]})]
            spread = _spread(sheet.select(own), name, column, found[column], problems)
            spreads = spreads.plus(Spreads((spread,), tuple(problems)))
    return spreads


def _spread(sheet: Sheet, name: str, column: str, kinds: dict[str, str], problems: list[str]) -> Spread:
    """A standard deviation wins over a range in the same row."""
    amount = sheet.parse(column).numbers
    deviation, low, high = np.full((3, len(sheet)), np.nan)
    if "deviation" in kinds:
        deviation = _numbers(sheet, kinds["deviation"], column, problems)
        problems += [sheet.fault(row, kinds["deviation"], "below 0") for row in positions(deviation < 0)[:1]]
    heading = kinds.get("low", kinds.get("range", ""))
    if "low" in kinds:
        low, high = (_numbers(sheet, kinds[end], column, problems) for end in ("low", "high"))
    elif heading:
        low, high = (_numbers(half, heading, column, problems) for half in _halves(sheet, heading))
    is_outside = ~((low <= amount) & (amount <= high)) & ~(np.isnan(low) & np.isnan(high)) & ~np.isnan(amount)
    problems += [
        f"{sheet.place(row)}the {column!r} is {amount[row]:g}, which must lie between a low end and a high end. "
        "Give both as amounts, or neither."
        for row in positions(is_outside)[:1]
    ]
    if _CONFIDENCE.search(text := plain(heading)):
        level = next((int(word) for word in text.split() if word in ("80", "90", "99")), 95)
        implied = (high - low) / (2 * NormalDist().inv_cdf(0.5 + level / 200))
        deviation = np.where(np.isnan(deviation), implied, deviation)
    has_range = np.isnan(deviation) & (low < high)
    low, high = (np.where(has_range, end, np.nan) for end in (low, high))
    return Spread(name, np.where(has_range | (deviation > 0), amount, np.nan), deviation, low, high)


def _numbers(sheet: Sheet, heading: str, owner: str, problems: list[str]) -> Vector:
    numbers, cause = sheet.parse(heading)
    faulty = positions(~np.isfinite(numbers) & ~sheet.blanks(heading))[:HEAD_ROWS].tolist()
    cells = sheet.values(heading) if faulty else ()
    problems += [sheet.fault(row, heading, cause(row)) for row in faulty if spell(cells[row]).strip("-\u2013\u2014 ")][
        :1
    ]
    head = sheet.take(slice(HEAD_ROWS))
    if "%" in re.sub(r"\d\s*%", "", heading) + str(head.values(heading)) and "%" not in owner + str(head.values(owner)):
        problems.append(f"{sheet.place()}{heading!r} is in percent, and {owner!r} is not. Give it as an amount.")
    return numbers


def _halves(sheet: Sheet, heading: str) -> list[Sheet]:
    """The sheet twice, with the first and then the second number of each cell such as "80 - 120"."""
    parts = [_BETWEEN.split(spell(cell).strip("()[] "), maxsplit=1) for cell in sheet.values(heading)]
    at = sheet.columns.index(heading)

    def with_cells(texts: Sequence[str]) -> Sheet:
        cells = [Column(texts) if i == at else column for i, column in enumerate(sheet.grid.cells)]
        return Sheet(replace(sheet.grid, cells=cells), sheet.header)

    return [with_cells([part[0] for part in parts]), with_cells(["".join(part[1:]) for part in parts])]
