"""What the gaps between a log's times say: that rows are equal steps, events, or visits at irregular times."""

from __future__ import annotations

from typing import Any

import numpy as np

from bellwright.experience.logs.log import Log
from bellwright.runtime.arrays import Mask, Vector
from bellwright.runtime.messages import Option

UNEVEN = "The times are unevenly spaced"  # how the note on them opens
FAR = 1.5  # a gap that is so many times as long or as short as the usual one is no step like the others
FAR_SHARE = 0.01  # of the gaps may be far from the usual, and bias no probability by more than that
TIME_OF_DAY = 1 / 8  # of a day, by which the time of a daily row may vary, as it does with summer time
LONGEST_HOLIDAY = 5  # working days
HOLIDAY_SHARE = 0.1  # of the gaps between working days may span one
RARE_REPEATS = 0.05  # a log of events may repeat a state in this share of its rows, as when one is entered twice


def unequal_steps(log: Log) -> str | None:
    """Why the rows of a log with uneven times must not each count as a step, unless they may."""
    assert log.time is not None
    is_step = np.ones(len(log) - 1, np.bool_)
    is_step[log.last_rows[:-1]] = False
    if (np.diff(log.state)[is_step] == 0).mean() < RARE_REPEATS:  # events, whose times only give their order
        return None
    are_dates = log.time.dtype.kind == "M"
    time = (log.time - np.datetime64(0, "D")) / np.timedelta64(1, "D") if are_dates else log.time
    within = is_step & ~np.isnan(np.diff(time))
    if not len(gaps := np.diff(time)[within]):
        return None
    usual = float(np.quantile(gaps, 0.5, method="lower"))
    longer, shorter = gaps > usual * FAR, gaps < usual / FAR
    if (longer | shorter).mean() <= FAR_SHARE or (abs(usual - 1) < TIME_OF_DAY and _are_working_days(time, within)):
        return None
    message = (
        f"the gaps between the log's rows range from {gaps.min():.4g} to {gaps.max():.4g}{' days' if are_dates else ''}"
        ", so they are no steps of one length.\nTo estimate rates from the times, use "
        "fit_rates (`bellwright fit-rates`). If each row is one step whatever its time, read the log with "
    ) + Option("as_steps", True)
    if shorter.mean() <= FAR_SHARE:
        message += ". If rows are missing, read it with " + Option("split_gaps", True)
    return message + "."


def _are_working_days(time: Vector, within: Mask) -> bool:
    """Whether the gaps are only one or two weekdays that never occur, and a few holidays."""
    days: Any = np.nan_to_num(time, nan=np.nanmax(time))
    days = days - days[0]
    if (np.abs(days - np.rint(days)) > TIME_OF_DAY).any():
        return False
    weeks, weekdays = np.divmod(np.rint(days).astype(np.int64), 7)
    is_working = np.bincount(weekdays, minlength=7) > 0
    gaps = np.diff(weeks * is_working.sum() + np.cumsum(is_working)[weekdays])[within]
    are_few = (gaps > 1).mean() <= HOLIDAY_SHARE and (gaps > LONGEST_HOLIDAY).mean() <= FAR_SHARE
    return bool(is_working.sum() in (5, 6) and are_few)
