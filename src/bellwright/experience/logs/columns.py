"""Which columns of a table play which role in a log, and each as labels, amounts, weights or times."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from bellwright.model import Labels, ModelError
from bellwright.model.errors import refuse
from bellwright.model.labels import compact_labels
from bellwright.runtime.arrays import Index, Vector, combined, positions
from bellwright.runtime.messages import ColumnOption, Option
from bellwright.tables import Sheet
from bellwright.tables.account import several
from bellwright.tables.spelling import caseless, key
from bellwright.tables.times import Times, is_clock

_INDIVIDUALS = ("trajectory", "customer", "patient", "user", "machine", "subject", "session")
USUAL_NAMES = {
    "episode": ("episode", "episode_id", "id", *_INDIVIDUALS, *(f"{name}_id" for name in _INDIVIDUALS)),
    "time": ("time", "step", "t", "timestep", "timestamp", "date", "period", "year", "month", "week", "day"),
    "state": ("state", "current_state", "observation", "status"),
    "action": ("action", "decision"),
    "reward": ("reward",),
    "cost": ("cost",),
    "next_state": ("next_state", "next_observation"),
    "done": ("done", "terminated"),
    "truncated": ("truncated",),
    "is_terminal": ("is_terminal",),
    "path": ("path",),
    "weight": ("episode_weight",),  # not "weight", which a log of patients may well have
}
COUNTS = ("count", "counts", "frequency", "freq", "weight")  # the weights of a table that names no individuals
NOT_AVAILABLE = frozenset(["NA", "N/A", "#N/A", "NaN", "nan", "NULL"])  # how programs write a missing value in a file

_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {month[:n]: str(i) for i, month in enumerate(_MONTHS.split(), 1) for n in (3, 4, 9)}
_UNITS = {"year": "Y", "yr": "Y", "month": "M", "mo": "M", "day": "D", "hour": "h", "hr": "h", "minute": "m"}
_RANGES = {"Y": (1, 9999), "M": (1, 12), "D": (1, 366), "h": (0, 24), "m": (0, 59)}
_GENOTYPE = re.compile(r".|(?:(.)/?\1)+")  # in a, A, AA and AaBb, case is meant

Roles: TypeAlias = dict[str, list[str]]  # the columns that were read, by role


@dataclass(frozen=True)
class Request:
    """What the user said of a table."""

    columns: dict[str, Any]  # by role: a name, several, or False for none
    ended: str | None
    split_gaps: bool
    day_first: bool | None
    match_case: bool | None

    def hints(self) -> list[Any]:
        """The names by which a header is recognised."""
        return [*self.names(), *(name for names in USUAL_NAMES.values() for name in names)]

    def names(self) -> list[Any]:
        """The columns that the user named."""
        lists = (given.values() if isinstance(given, dict) else several(given) for given in self.columns.values())
        return [name for names in lists for name in names if name is not False]

    def find(self, sheet: Sheet, role: str, usual: Sequence[str] = ()) -> list[str]:
        """The columns that play a role: those that the user named, or else the one with a usual name."""
        if role in self.columns:
            return [sheet.require([role], name) for name in several(self.columns[role]) if name is not False]
        taken = {sheet.find([], name) for name in self.names()}
        found = [name for one in usual or USUAL_NAMES[role] if (name := sheet.find([one])) and name not in taken]
        if role == "time" and len(found) > 1 and (parts := _parts_of_a_date(sheet, found)):
            return parts
        if len(found) > 1 and key(found[0]) != key(role):
            both = ", or give it once all that together tell it" if role in ("episode", "time") else ""
            raise ModelError(
                f"{sheet.place()}any of {found} may be the {role}. Choose one with " + ColumnOption(role) + f"{both}."
            )
        return found[:1]

    def allow(self, sheet: Sheet, layout: str, single: Sequence[str], multiple: Sequence[str]) -> None:
        """Refuse columns that this layout could not use. It takes one of each `single` role."""
        for role, given in self.columns.items():
            if given is not False and role not in (*single, *multiple):
                message = f"{sheet.place()}{layout} has no use for " + ColumnOption(role, given)
                raise ModelError(message + ". Leave that option out.")
            if role in single and (isinstance(given, dict) or len(several(given)) > 1):
                raise ModelError(f"{sheet.place()}in {layout}, " + ColumnOption(role) + f" is one column, not {given}.")

    def labels(self, sheet: Sheet, columns: list[str], kind: str) -> tuple[list[Index], Labels]:
        """Codes among sorted labels, so that the order of the rows changes nothing. A missing state or action is -1."""
        codes, labels = sheet.labels(*columns, kind=kind, blank=kind != "episode")
        return self.sorted(sheet, codes, labels)

    def episodes(self, sheet: Sheet, columns: list[str]) -> Index:
        """A code for each individual. Whole numbers serve as they are, which spares hashing them."""
        codes = []
        for name in columns:
            numbers = sheet.parse(name).numbers if str(first_cell(sheet, name)).isdigit() else np.full(1, np.nan)
            if numbers.min() >= 0 and numbers.max() < 2**31 and (numbers.astype(np.int32) == numbers).all():
                codes.append(numbers.astype(np.int32))
            else:
                codes += self.labels(sheet, [name], "episode")[0]
        return combined(*codes)

    def sorted(self, sheet: Sheet, codes: list[Index], labels: Labels) -> tuple[list[Index], Labels]:
        """The same codes among labels that are sorted, and of which no two are one word typed in two ways."""
        if labels.are_numbers:
            return codes, labels
        found = list(labels)
        same = self._usual_spellings(sheet, codes, labels)
        kept = np.flatnonzero(same == np.arange(len(found))).tolist()
        if labels.kind == "state" and sheet.origin:
            kept = [i for i in kept if found[i] not in NOT_AVAILABLE]
        try:
            kept.sort(key=found.__getitem__)
        except TypeError:
            kept.sort(key=lambda i: repr(found[i]))
        rank = np.full(len(found), -1, np.int32)
        rank[kept] = np.arange(len(kept))
        rank = np.append(rank[same], np.int32(-1))
        return [rank.take(coded) for coded in codes], compact_labels([found[i] for i in kept], labels.kind)

    def _usual_spellings(self, sheet: Sheet, codes: list[Index], labels: Labels) -> Index:
        """For each label, the position of the one that it is most often typed as. No sum to 1 shows a log's slips."""
        found, same = list(labels), np.arange(len(labels))
        texts = [] if self.match_case else [label for label in found if isinstance(label, str)]
        whole = "\n".join([*texts, ""])
        plain = caseless(whole).split("\n")[:-1]  # one call for them all is far quicker, with a million ids
        if len(plain) > len(texts):
            plain = [caseless(f"{text}\n")[:-1] for text in texts]
        if len(set(plain)) == len(plain):
            return same
        words, usual = dict(zip(texts, plain, strict=True)), dict[str, int]()
        uses = np.bincount(np.concatenate(codes) + 1, minlength=len(found) + 1)[1:]
        for i in np.argsort(-uses, kind="stable").tolist():
            word = words.get(found[i])
            if word is None or (self.match_case is None and _GENOTYPE.fullmatch(word)):
                continue
            same[i] = usual.setdefault(word, i)
            if same[i] != i and self.match_case is None:
                raise ModelError(
                    f"{sheet.place()}{found[i]!r} and {found[same[i]]!r} may be one {labels.kind}, typed in two ways.\n"
                    "Spell them alike, or say whether they differ with " + Option("match_case") + "."
                )
        return same

    def times(self, sheet: Sheet, columns: list[str]) -> tuple[str, Times]:
        """The "time" of each row. Or only its "rank", if several columns do not add up to a date."""
        if len(columns) == 1:
            return "time", sheet.times(columns[0], day_first=self.day_first)
        parts = [self._part_of_a_time(sheet, name) for name in columns]
        if all(unit != "?" for unit, _ in parts):
            parts.sort(key=lambda part: "dYMDhmc".index(part[0]))
        if not re.fullmatch("YM|(YM?D|d)(c|hm?)?", "".join(unit for unit, _ in parts)):
            return "rank", combined(*(np.unique(part, return_inverse=True)[1] for _, part in parts))
        unit, first = parts[0]
        total = first.astype("M8[D]") if unit == "d" else (first - 1970).astype(np.int64).astype("M8[Y]")
        for unit, part in parts[1:]:
            steps = np.rint(1e6 * part) if unit == "c" else part - _RANGES[unit][0]
            total = total + steps.astype(np.int64).astype("m8[us]" if unit == "c" else f"m8[{unit}]")
        return "time", total.astype("M8[us]")

    def _part_of_a_time(self, sheet: Sheet, column: str) -> tuple[str, Times]:
        """Its unit in NumPy's letters, or "d" for a date, "c" for a time of day and "?" for anything else."""
        first, unit = first_cell(sheet, column), _UNITS.get(key(column), "?")
        if key(first) in _MONTH_NUMBERS:
            (codes,), names = sheet.labels(column)
            if all(key(name) in _MONTH_NUMBERS for name in names):
                return "M", np.array([int(_MONTH_NUMBERS[key(name)]) for name in names])[codes]
        part = sheet.times(column, day_first=self.day_first)
        if part.dtype.kind == "M" or is_clock(first):
            return "c" if is_clock(first) else "d", part
        lowest, highest = _RANGES.get(unit, (0, 0))
        return unit if ((part >= lowest) & (part <= highest) & (part % 1 == 0)).all() else "?", part


def amounts_in(sheet: Sheet, column: str) -> Vector:
    """Rewards or costs, with NaN for one that is missing, as that of an episode's last row may be."""
    numbers, cause = sheet.parse(column)
    if len(rows := np.flatnonzero(np.isnan(numbers) & ~sheet.blanks(column))):
        cells = zip(rows.tolist(), sheet.take(rows).values(column), strict=True)
        refuse(sheet.fault(row, column, cause(row)) for row, cell in cells if str(cell).strip() not in NOT_AVAILABLE)
    return np.array(numbers, np.float64)


def weights_in(sheet: Sheet, column: str) -> Vector:
    """Numbers of episodes."""
    weights = sheet.numbers(column)
    faults = positions(~np.isfinite(weights) | (weights < 0))
    refuse(sheet.fault(row, column, f"{weights[row]:g}, not a number of episodes") for row in faults)
    return weights


def first_cell(sheet: Sheet, column: str) -> Any:
    return sheet.take(slice(1)).values(column)[0]


def with_month_numbers(text: str) -> str:
    """A text in lower case, with numbers for the names of months."""
    return re.sub(
        "[a-z]+", lambda word: f" {_MONTH_NUMBERS[word[0]]} " if word[0] in _MONTH_NUMBERS else word[0], text.lower()
    )


def _parts_of_a_date(sheet: Sheet, found: list[str]) -> list[str]:
    """Those of some columns with usual names that tell one time together, or none."""
    names = {key(name): name for name in found}
    clock = [names.pop("time")] if "time" in names and is_clock(first_cell(sheet, names["time"])) else []
    if not names.keys() <= {"date", "year", "month", "week", "day"}:
        return []
    if "date" in names:
        return [names["date"], *clock]
    is_whole = "year" in names or list(names) == ["day"]
    return [*names.values(), *clock] if is_whole and ("day" in names or not clock) else []
