"""A log's steps with their lengths, and whether its times are those of events or of visits."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from bellwright.experience.logs.log import Log
from bellwright.experience.logs.spacing import RARE_REPEATS
from bellwright.model import NO_ACTION, ModelError
from bellwright.runtime.arrays import Index, Mask, Vector
from bellwright.runtime.messages import ColumnOption, Option

SECONDS = {"second": 1, "minute": 60, "hour": 3600, "day": 86_400, "week": 604_800, "month": 2_629_800,
           "quarter": 7_889_400, "year": 31_557_600}  # fmt: skip
TELLING_STEPS = 30  # so many visits in a row would hardly all find a change


@dataclass(frozen=True, eq=False)
class Steps:
    """From each row to the next of its episode."""

    source: Index
    action: Index
    target: Index
    gaps: Vector
    weights: Vector

    @classmethod
    def of(cls, log: Log, unit: str | None) -> Steps:
        if log.time is None:
            raise ModelError("rates need times. Name their column with " + ColumnOption("time") + ".")
        if np.isnan(log.time).any():
            raise ModelError(
                "the log does not say when the last step of an episode arrived.\nGive each episode a last row, with "
                "the state that it reached and the time, and name the states that end one with "
                + Option("terminal")
                + "."
            )
        rows = np.delete(np.arange(len(log)), log.last_rows)
        return cls(
            source=log.state[rows],
            action=np.full(len(rows), NO_ACTION) if log.action is None else log.action[rows],
            target=log.state[rows + 1],
            gaps=_in_unit(log.time[rows + 1] - log.time[rows], unit),
            weights=np.ones(len(rows)) if log.weights is None else np.repeat(log.weights, log.lengths - 1),
        )


def _in_unit(gaps: np.ndarray[Any, Any], unit: str | None) -> Vector:
    if gaps.dtype.kind != "m":
        if unit is not None:
            raise ModelError(Option("unit") + " is for dates. These times are numbers, and rates are per one of them.")
        return gaps.astype(np.float64)
    if (seconds := SECONDS.get(str(unit).lower().removesuffix("s"))) is None:
        opening = "the times are dates, so the rates need a unit" if unit is None else f"there is no unit {unit!r}"
        raise ModelError(f"{opening}. Pass " + Option("unit", "years") + f", or any of {'s, '.join(SECONDS)}s.")
    return np.asarray(gaps / np.timedelta64(seconds, "s"))


def _inner_repeats(log: Log) -> Mask:
    """For each step but the last of an episode, whether it keeps the state. The last may only end the watching."""
    is_inner = np.ones(len(log), np.bool_)
    is_inner[log.last_rows] = is_inner[log.last_rows - 1] = False
    repeats: Mask = (log.state == np.roll(log.state, -1))[is_inner]
    return repeats


def what_was_observed(log: Log, steps: Steps) -> tuple[str, str | None]:
    """Either "events" or "visits", and the note on what shows it."""
    if log.has_event_times:
        return "events", None
    repeats = _inner_repeats(log)
    if len(steps.gaps) > 1 and np.allclose(steps.gaps, steps.gaps[0]):
        found, sign = "visits", "the gaps are all alike"
    elif repeats.any() and repeats.mean() >= RARE_REPEATS:
        found, sign = "visits", "rows often repeat the state"
    elif len(repeats) >= TELLING_STEPS and not repeats.any():
        found, sign = "events", "each row but the last changes the state"
    else:
        raise ModelError(
            "the log does not show what its times are.\nIf each is the moment at which its state was entered, pass "
            + Option("observed", "events")
            + ". If the state was only looked at then, pass "
            + Option("observed", "visits")
            + "."
        )
    other = Option("observed", "visits" if found == "events" else "events")
    return found, f"The times were taken as those of {found}, since {sign}. If they are not, pass " + other + "."
