"""Cutting the rows of a log into episodes."""

from __future__ import annotations

import numpy as np

from bellwright.experience.logs.log import Log, Stops
from bellwright.experience.logs.records import SPLIT, Records
from bellwright.experience.logs.timing import check_gaps, mark_early_stops, sort_rows
from bellwright.model import Labels, ModelError
from bellwright.model.errors import refuse
from bellwright.model.labels import unused_label
from bellwright.runtime.arrays import Index, Mask, positions
from bellwright.runtime.messages import ColumnOption
from bellwright.sources.endings import TERMINATED


def log_of(records: Records, ended: str | None, split_gaps: bool) -> Log:
    """The episodes of these rows, which are used up. The two options are those of `read_log`."""
    columns = records.columns
    if "weight" in columns:
        records.take(np.flatnonzero(columns["weight"]))
    if not len(records) or not len(records.states):
        raise ModelError(f"{records.place()}the log has no states, or only episodes of weight 0.")
    sort_rows(records)
    shows_endings = ended is not None or "done" in columns or records.terminal.any()
    has_closing_time = "episode" in columns and not shows_endings and mark_early_stops(records)
    if ended == "early":
        mark_early_stops(records)
    if ended in ("all", "early"):
        columns["done"] = columns.get("done", False) | columns.pop("early", records.closes)
    check_gaps(records, split_gaps)
    _follow_next_states(records)
    _split_at_missing_states(records, split_gaps)
    _stop_at_terminal_states(records)
    offsets = np.append(np.flatnonzero(columns["opens"]), len(records))
    if len(offsets) > len(records):
        raise ModelError(
            f"{records.place()}no episode has two states, so there is no step to learn from.\n"
            "If all rows are one episode, pass " + ColumnOption("episode", False) + ". If each row says where it led, "
            "name that column with " + ColumnOption("next_state") + "."
        )
    _check_steps(records)
    early = columns["early"][offsets[1:] - 1] if "early" in columns else np.zeros(len(offsets) - 1, np.bool_)
    return Log(
        states=records.states,
        actions=records.actions,
        offsets=offsets,
        state=columns["state"],
        action=columns.get("action"),
        reward=columns.get("reward"),
        terminal=records.terminal,
        is_cost=records.is_cost,
        weights=columns["weight"][offsets[:-1]] if "weight" in columns else None,
        notes=tuple(records.notes),
        _stops=Stops(early, has_closing_time) if ended is None else None,
    )


def _follow_next_states(records: Records) -> None:
    """Add a last row wherever a step leads to a state that is not on the row below it."""
    columns = records.columns
    state, following, done = columns["state"], columns.pop("next_state", None), columns.pop("done", None)
    if following is None:
        if done is None:
            return
        following = np.where(records.closes, -1, np.roll(state, -1))
        following[done & ~records.terminal[following]] = -1
    if done is not None:
        following = _ending_in_terminal_states(records, following, done & ~records.terminal[state])
    closes = records.closes
    breaks = ~closes & (following >= 0) & (following != np.roll(state, -1))
    if count := int((breaks & ~records.terminal[following]).sum()):
        records.notes.append(f"{count:,} rows do not start where the row before led, and so start a new episode.")
    columns["opens"][1:] |= breaks[:-1]
    added = (closes | breaks) & (following >= 0) & ~records.terminal[state]
    records.add_rows_after(added, following[added])


def _ending_in_terminal_states(records: Records, following: Index, done: Mask) -> Index:
    """A state that only endings lead to becomes terminal. Any other ending leads to one added state."""
    is_live = np.zeros(len(records.states) + 1, np.bool_)
    is_live[records.columns["state"]] = is_live[following[~done]] = is_live[-1] = True
    records.terminal[following[done & ~is_live[following]]] = True
    diverted = done & ((following < 0) | ~records.terminal[following])
    if not diverted.any():
        return following
    label = unused_label(TERMINATED, records.states)
    records.states, records.terminal = Labels([*records.states, label]), np.append(records.terminal, True)
    return np.where(diverted, np.int32(len(records.states) - 1), following)


def _split_at_missing_states(records: Records, split_gaps: bool) -> None:
    columns = records.columns
    if columns["state"].min() >= 0:
        return
    missing = columns["state"] < 0
    if not split_gaps:
        rows = records.source_rows
        is_added = (rows == np.roll(rows, 1)) & ("episode" not in columns)
        refuse(
            f"{records.place(rows[i])}{'the row below is empty' if is_added[i] else 'a state is missing'}, so the "
            "steps to and from there are not known.\nFill it in, or " + SPLIT + "."
            for i in positions(missing)
        )
    records.notes.append(f"{missing.sum():,} rows have no state. A new episode starts after each.")
    columns["opens"][1:] |= missing[:-1]
    records.take(np.flatnonzero(~missing))


def _stop_at_terminal_states(records: Records) -> None:
    """Drop the rows that stay in a terminal state, and move its reward to the step that led there."""
    if not records.terminal.any():
        return
    columns = records.columns
    ends = records.terminal[columns["state"]]
    beyond = np.roll(ends, 1) & ~columns["opens"]
    stays = beyond & (columns["state"] == np.roll(columns["state"], 1))
    if "episode" in columns:
        message = "the episode goes on after a terminal state.\nIf it can, then that state is not terminal."
        records.refuse_rows((beyond & ~stays)[1:], message, span=2)
    columns["opens"] |= beyond & ~stays
    if (reward := columns.get("reward")) is not None:
        earns = ends & (np.nan_to_num(reward) != 0)
        message = "a terminal state goes on earning.\nIf it does, then it is not terminal."
        records.refuse_rows((earns & stays)[1:], message, span=2)
        if len(rows := np.flatnonzero(earns & ~columns["opens"])):
            reward[rows - 1] += reward[rows]
            records.notes.append(f"{len(rows):,} rewards in terminal states were added to the steps that led there.")
        reward[ends] = np.nan
    if "action" in columns:
        columns["action"][ends] = -1
    if stays.any():
        records.take(np.flatnonzero(~stays))


def _check_steps(records: Records) -> None:
    columns = records.columns
    if "reward" in columns:
        name = "cost" if records.is_cost else "reward"
        message = f"the {name} of this step is empty or infinite.\nWrite 0 where there was none."
        records.refuse_rows(~records.closes & ~np.isfinite(columns["reward"]), message)
    if "action" in columns and (blank := ~records.closes & (columns["action"] < 0)).any():
        acts = np.bincount(columns["state"][~records.closes & ~blank], minlength=len(records.states)) > 0
        message = 'the action is missing.\nIf nothing was done, give that a name, such as "wait".'
        records.refuse_rows(blank & acts[columns["state"]], message)
