"""Putting the rows of a log in the order of time, and what their times show."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from bellwright.experience.logs.records import SPLIT, Records
from bellwright.runtime.arrays import Index
from bellwright.runtime.messages import ColumnOption

CALENDAR_SLACK = 0.11  # gaps between dates may differ by this share and count as even, as months do
NUMBER_SLACK = 1e-3  # and gaps between numbers by this share, as rounded ones do
CALENDAR_GAPS = (28, 29, 30, 31, 90, 91, 92, 365, 366)  # numbers so far apart are dates, as spreadsheets count them
PILE_UP_ERRORS = 4  # in standard errors, how many more episodes stop at a closing time than a step before it


def sort_rows(records: Records) -> None:
    """Sort by episode and time, and mark the rows that open an episode."""
    columns = records.columns
    episode, time = columns.get("episode"), columns.get("time")
    columns.setdefault("opens", np.zeros(len(records), np.bool_))
    is_sorted = episode is None or bool((episode[1:] >= episode[:-1]).all())
    if is_sorted and time is not None:
        is_sorted = bool(((time[1:] >= time[:-1]) | (episode is not None and episode[1:] > episode[:-1])).all())
    if not is_sorted:
        keys = np.zeros(len(records), np.int64) if episode is None else episode * np.int64(len(records))
        keys += np.arange(len(keys)) if time is None else _ranks(time)
        records.take(np.argsort(keys))
    columns["opens"][0] = True
    if (episode := columns.get("episode")) is not None:
        within = episode[1:] == episode[:-1]
        columns["opens"][1:] |= ~within
        if (weight := columns.get("weight")) is not None:
            changes = within & (weight[1:] != weight[:-1])
            records.refuse_rows(changes, "the weight changes within an episode, which can have only one.", span=2)


def mark_early_stops(records: Records) -> bool:
    """Mark the episodes that stop at a time from which another goes on. Without times, all start together.

    The result says whether the log has a closing time: a last one, at which episodes pile up.
    """
    columns = records.columns
    last = np.flatnonzero(records.closes)
    lengths = np.diff(last, prepend=-1)

    def before_last(steps: int) -> np.ndarray[Any, Any]:
        """The time so many steps before its end, of each episode that is long enough."""
        is_long = lengths > steps
        return columns["time"][last[is_long] - steps] if "time" in columns else lengths[is_long] - steps

    stops, nowhere = before_last(0), np.zeros(len(last), np.bool_)
    early, earlier = (stops <= times.max() if len(times) else nowhere for times in map(before_last, (1, 2)))
    columns["early"] = np.zeros(len(records), np.bool_)
    columns["early"][last] = early
    weights = columns["weight"][last] if "weight" in columns else np.ones(len(last))
    at_close, just_before = weights[~early].sum(), weights[early & ~earlier].sum()
    return bool(at_close - just_before > PILE_UP_ERRORS * math.sqrt(at_close + just_before))


def check_gaps(records: Records, split_gaps: bool) -> None:
    """Refuse repeated times and note uneven ones. The times are then dropped."""
    if (time := records.columns.pop("time", None)) is None:
        return
    within, gaps = ~records.columns["opens"][1:], np.diff(time)
    are_dates = time.dtype.kind == "M"
    gaps = gaps / np.timedelta64(1, "D") if are_dates else gaps
    remedy = "Name the column of individuals with " + ColumnOption("episode") + "."
    remedy = "Keep one of them." if "episode" in records.columns else remedy
    records.refuse_rows(within & (gaps == 0), "two rows of one episode have the same time.\n" + remedy, span=2)
    if not within.any():
        return
    usual = float(np.quantile(gaps[within], 0.5, method="lower"))
    slack = CALENDAR_SLACK if are_dates or usual in CALENDAR_GAPS else NUMBER_SLACK
    uneven = within & (np.abs(gaps - usual) > usual * slack)
    if not uneven.any():
        return
    remedy = "Each still counts as one step. To drop the longer ones, " + SPLIT + "."
    if split_gaps:
        records.columns["opens"][1:] |= uneven & (gaps > usual)
        remedy = "A new episode starts after each longer one."
    records.notes.append(
        f"The times are unevenly spaced: {uneven.sum():,} of {within.sum():,} gaps differ from the usual "
        f"{usual:.4g}{' days' * are_dates}, and range from {gaps[within].min():.4g} to {gaps[within].max():.4g}. "
        + remedy
    )


def _ranks(times: np.ndarray[Any, Any]) -> Index:
    import pandas as pd

    ranks: Index = pd.factorize(times, sort=True)[0]
    return ranks
