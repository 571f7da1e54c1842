"""A column of times: numbers, or dates in any one spelling."""

from __future__ import annotations

import re
import warnings
from collections.abc import Callable
from datetime import date, time, timedelta
from typing import Any

import numpy as np

from bellwright.runtime.messages import Option
from bellwright.tables.cells import Column
from bellwright.tables.numbers import Parsed, is_number

Times = tuple[np.ndarray[Any, Any], Callable[[int], str | None]]  # NaN or NaT at each fault, and its cause
_YEAR_LAST = re.compile(r"(\d{1,2})[-/.](\d{1,2})[-/.](\d{4}|\d{2})(?!\d)")
_CLOCK = re.compile(r"\d+:\d\d(:\d\d(\.\d+)?)?")


def parse_times(cells: Column, as_numbers: Callable[[], Parsed], day_first: bool | None) -> Times:
    """Numbers if the first cell is one, times of day as seconds, and otherwise dates. No cell may be blank."""
    first = cells[0]
    is_numeral = isinstance(first, str) and "/" not in first and is_number(first)
    if is_numeral or not (isinstance(first, str | date | time | timedelta) or hasattr(first, "to_timestamp")):
        return as_numbers()
    if (stamps := cells.timestamps()) is not None:
        return stamps, lambda row: None
    import pandas as pd

    codes, distinct = cells.encoded()
    values = distinct.values()
    texts = [str(value.to_timestamp() if hasattr(value, "to_timestamp") else value).strip() for value in values]
    if isinstance(first, time | timedelta) or _CLOCK.fullmatch(texts[0]):
        spans = pd.to_timedelta([f"{text}:00" if text.count(":") == 1 else text for text in texts], errors="coerce")
        return spans.total_seconds().to_numpy()[codes], lambda row: f"{texts[codes[row]]!r}, which is not a time"
    dates, causes = _dates(texts, day_first)
    return dates[codes], lambda row: causes.get(codes[row], f"{texts[codes[row]]!r}, which is not a number or a date")


def _dates(texts: list[str], day_first: bool | None) -> tuple[np.ndarray[Any, Any], dict[int, str]]:
    import pandas as pd

    causes = {}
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
    spelled = pd.Series(
        [text if re.search(r"\d{4}|\d-[A-Za-z]{3}-\d\d", text) else "" for text in ordered], dtype=object
    )
    dates = np.full(len(texts), np.datetime64("NaT", "us"))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for form in ("ISO8601", "mixed"):
            left = np.isnat(dates)
            parsed = pd.to_datetime(spelled[left], format=form, errors="coerce", utc=True)
            dates[left] = parsed.dt.tz_localize(None).to_numpy()
    dates[list(causes)] = np.datetime64("NaT", "us")
    return dates, causes
