"""Signs that episodes which a log shows as cut off have in fact ended. docs/logs.md gives the reasons.

Taking an ending for a cut-off credits a customer who left with the future of one who stayed, so whatever estimates a
value refuses a log with such a sign.
"""

from __future__ import annotations

import math

import numpy as np

from bellwright.experience.logs.log import Log
from bellwright.model import Labels, ModelError
from bellwright.runtime.arrays import Index, Mask, Vector, positions_within
from bellwright.runtime.messages import Option

FALSE_ALARM = 1e-4  # how often a sign may show in a log whose episodes were cut off at random
UNKNOWN_SHARE = 0.05  # how much of a value may rest on what the log does not show: more biases it more
_IF_CUT_OFF = "If they were only cut off, pass " + Option("ended", "none") + "."


def check_cut_offs(log: Log, ends: Mask, discount: float) -> None:
    """Refuse a log whose episodes may have ended in other states than these."""
    if doubt := _dead_end_doubt(log, ends) or early_stop_doubt(log, ends, discount):
        raise ModelError(doubt)


def early_stop_doubt(log: Log, ends: Mask, discount: float) -> str | None:
    """Why the episodes that stop before the log does may have ended, and the way out. Dead ends are left aside."""
    if log._stops is None or not log._stops.is_early.any():
        return None
    ends = ends | dead_ends(log)
    early = _weights(log) * (log._stops.is_early & ~ends[log.state[log.last_rows]])
    if log._stops.has_closing_time and _would_matter(log, early.sum(), ends, discount):
        sign = "while others run until it closes"
    elif favoured := _favoured_stop(log, early, ends):
        sign = f"and {favoured} more often than chance explains"
    else:
        return None
    return (
        f"{early.sum():,.0f} episodes stop before the log does, {sign}, so they may have ended. If they did, read the "
        "log with "
        + Option("ended", "early")
        + ", or if the others did too, "
        + Option("ended", "all")
        + ". "
        + _IF_CUT_OFF
    )


def dead_ends(log: Log) -> Mask:
    """The states that are not terminal, and in which the log stops but takes no step."""
    stops = np.bincount(log.state[log.last_rows], minlength=len(log.states))
    found: Mask = (stops > 0) & (stops == np.bincount(log.state, minlength=len(stops))) & ~log.terminal
    return found


def _dead_end_doubt(log: Log, ends: Mask) -> str | None:
    """If cut-offs fall on a share q of the rows at random, they fall on all k rows of a state with probability q^k."""
    stops = np.bincount(log.state[log.last_rows], log.weights, len(ends)) * ~ends
    if log._stops is None or stops.sum() <= 1:
        return None
    share = stops.sum() / (_weights(log) @ log.lengths)
    is_suspect = dead_ends(log) & (stops * math.log(share) < math.log(FALSE_ALARM / len(stops)))
    if not is_suspect.any():
        return None
    names = Labels(log.states.take(np.flatnonzero(is_suspect)))
    return (
        f"{stops[is_suspect].sum():,.0f} episodes stop in {names} and none goes on from there, so they may have "
        "ended.\nIf they did, read the log with " + Option("terminal", names) + ". " + _IF_CUT_OFF
    )


def _would_matter(log: Log, early: float, ends: Mask, discount: float) -> bool:
    """Whether so many endings are a fair share of the episodes, or of all that cuts a future short.

    The discount does that to a share of the steps. So in a short log, a few endings can take off most of a value.
    """
    weights = _weights(log)
    others = (1 - discount) * (weights @ (log.lengths - 1)) + discount * (weights @ ends[log.state[log.last_rows]])
    return bool(
        early >= UNKNOWN_SHARE * weights.sum() or discount * early > UNKNOWN_SHARE * (others + discount * early)
    )


def _favoured_stop(log: Log, early: Vector, ends: Mask) -> str | None:
    """A state or an action that draws early stops. Random cut-offs would fall evenly on the rows of one age."""
    at_risk, age = np.repeat(_weights(log), log.lengths) * ~ends[log.state], positions_within(log.offsets)
    at_risk[log.last_rows] = early  # the other episodes had no chance to stop early there
    rows_by_age = np.bincount(age, at_risk)
    hazard = np.bincount(age[log.last_rows], early, len(rows_by_age)) / np.where(rows_by_age > 0, rows_by_age, 1)
    chances = at_risk * hazard[age]
    if (state := _most_stopped_at(log.state, log, early, chances)) >= 0:
        return f"in state {log.states[state]!r}"
    if log.action is None or (log.action[at_risk > 0] < 0).any():
        return None
    action = _most_stopped_at(log.action, log, early, chances)
    return f"on action {log.actions[action]!r}" if action >= 0 else None


def _most_stopped_at(codes: Index, log: Log, early: Vector, chances: Vector) -> int:
    """The code at which episodes stop too often for chance, by Chernoff's bound on a sum of coin flips. Or -1."""
    expected = np.bincount(np.maximum(codes, 0), chances)
    seen = np.bincount(np.maximum(codes[log.last_rows], 0), early, len(expected))
    ratio = np.maximum(seen / np.where(expected > 0, expected, 1), 1)
    surprise = expected * (ratio * np.log(ratio) - ratio + 1)
    return int(surprise.argmax()) if surprise.max() > math.log(len(expected) / FALSE_ALARM) else -1


def _weights(log: Log) -> Vector:
    return np.ones(log.n_episodes) if log.weights is None else log.weights
