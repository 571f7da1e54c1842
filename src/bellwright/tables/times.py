"""A column of times: numbers, times of day, or dates in any one spelling."""

from __future__ import annotations

import re
import warnings
from collections.abc import Callable
from datetime import date, time, timedelta
from typing import Any, TypeAlias

import numpy as np

from bellwright.runtime.arrays import Vector
from bellwright.runtime.messages import Option
from bellwright.tables.cells import Column
from bellwright.tables.numbers import Parsed, is_number

Times: TypeAlias = np.ndarray[Any, Any]  # numbers, or datetime64
Cause: TypeAlias = Callable[[int], str | None]  # what is wrong with a row that has NaN or NaT

_YEAR_LAST = re.compile(r"(\d{1,2})[-/.](\d{1,2})[-/.](\d{4}|\d{2})(?!\d)")
_CLOCK = re.compile(r"(\d+):(\d\d)(?::(\d\d(?:\.\d+)?))? ?(?:([ap])\.?m\.?)?", re.IGNORECASE)
_YEAR, _MONTH, _DAY = r"((?:19|20)\d\d)", "(0[1-9]|1[0-2])", r"(0[1-9]|[12]\d|3[01])"
# Dates that are written as numbers, which drop a leading 0, and how to spell them out. The first that fits all counts.
_PACKED: dict[str, Callable[..., str]] = {
    rf"{_YEAR}{_MONTH}": "{}-{}".format,
    rf"{_YEAR}([1-4])": "{}Q{}".format,
    rf"{_YEAR}(0[1-9]|[1-4]\d|5[0-3])": lambda year, week: _monday(int(year), int(week)),
    rf"{_YEAR}{_MONTH}{_DAY}": "{}-{}-{}".format,
    rf"{_YEAR}{_MONTH}{_DAY}([01]\d|2[0-3])((?:[0-5]\d){{0,2}})": "{}{}{}T{}{:0<4}".format,
    rf"([1-9]|1[0-2])\.?{_YEAR}": "{1}-{0:0>2}".format,
    rf"([1-9]|[12]\d|3[01]){_DAY}{_YEAR}": "{}/{}/{}".format,
}


def parse_times(cells: Column, as_numbers: Callable[[], Parsed], day_first: bool | None) -> tuple[Times, Cause]:
    """Numbers unless they all spell dates, times of day as seconds, and otherwise dates. No cell may be blank."""
    first = cells[0]
    is_numeral = isinstance(first, str) and "/" not in first and is_number(first)
    if is_numeral or not (isinstance(first, str | date | time | timedelta) or hasattr(first, "to_timestamp")):
        parsed = as_numbers()
        if _spelled_out(parsed.numbers[:1]) is None:
            return parsed
        numbers = np.unique(parsed.numbers)
        codes, texts = numbers.searchsorted(parsed.numbers), _spelled_out(numbers)
        if texts is None:
            return parsed
    elif (stamps := cells.timestamps()) is not None:
        return stamps.copy(), lambda row: None  # a frame may change later
    else:
        codes, distinct = cells.encoded()
        values = distinct.values()
        if is_clock(first):
            seconds = np.array([_seconds(value) for value in values])
            return seconds[codes], lambda row: f"{values[codes[row]]!r}, which is not a time"
        texts = [str(value.to_timestamp() if hasattr(value, "to_timestamp") else value).strip() for value in values]
    dates, causes = _dates(texts, day_first)
    return dates[codes], lambda row: causes.get(codes[row], f"{texts[codes[row]]!r}, which is not a number or a date")


def is_clock(cell: Any) -> bool:
    """Whether a cell is a time of day, or a span of time."""
    return not np.isnan(_seconds(cell))


def _monday(year: int, week: int) -> str:
    return str(date.fromisocalendar(year, 1, 1) + timedelta(weeks=week - 1))


def _seconds(cell: Any) -> float:
    if isinstance(cell, timedelta):
        return cell.total_seconds()
    if not (match := _CLOCK.fullmatch(str(cell).strip())):
        return np.nan
    hours = int(match[1]) % 12 + 12 * (match[4] in "pP") if match[4] else int(match[1])
    return 3600 * hours + 60 * int(match[2]) + float(match[3] or 0)


def _spelled_out(numbers: Vector) -> list[str] | None:
    """The dates that these distinct numbers stand for, as 202401 and 12024 do for a month, or None."""
    for pattern, spell in _PACKED.items():
        texts = []
        for number in numbers:
            if not (match := re.fullmatch(pattern, f"{number:.4f}".removesuffix(".0000"))):
                break
            texts.append(spell(*match.groups()))
        else:
            # 42001, 42002, ... count days, and not the Aprils of successive years.
            is_counter = pattern.endswith(_YEAR) and len(numbers) > 1 and np.ptp(numbers // 10_000) == 0
            return None if is_counter and numbers[0] > 10_000 else texts
    return None


def _dates(texts: list[str], day_first: bool | None) -> tuple[Times, dict[int, str]]:
    import pandas as pd

    causes: dict[int, str] = {}
    matches = {i: match for i, text in enumerate(texts) if (match := _YEAR_LAST.match(text))}
    if day_first is None:
        day_first = any(int(match[1]) > 12 or "." in match[0] for match in matches.values())
        if not day_first and all(int(match[2]) <= 12 for match in matches.values()):
            doubtful = [i for i, match in matches.items() if int(match[1]) != int(match[2])]
            remedy = "which may have the day or the month first. Say which with " + Option("day_first")
            causes = {i: f"{texts[i]!r}, " + remedy for i in doubtful[:1]}
    # With the year first no parser can swap the day and the month, as pandas does to a date that it finds impossible.
    ordered = [re.sub("[年月]", "-", text).replace("日", " ").strip() for text in texts]
    for i, match in matches.items():
        day, month = (match[1], match[2]) if day_first else (match[2], match[1])
        year = match[3] if len(match[3]) == 4 else f"{19 if int(match[3]) > 68 else 20}{match[3]}"
        ordered[i] = f"{year}-{month:0>2}-{day:0>2}{texts[i][match.end() :]}" if int(month) <= 12 else ""
    # A text without a year, such as "May" or "1-5", would be given one.
    dated = [text if re.search(r"\d{4}|\d-[A-Za-z]{3}-\d\d", text) else "" for text in ordered]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        parsed = pd.to_datetime(dated, format="mixed", errors="coerce", utc=True)
    dates = parsed.tz_localize(None).to_numpy().astype("M8[us]")
    dates[list(causes)] = np.datetime64("NaT", "us")
    return dates, causes
