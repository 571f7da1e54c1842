"""Putting the rows of a log in the order of time, and cutting them into episodes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bellwright.experience.logs.log import Log
from bellwright.experience.logs.spacing import UNEVEN
from bellwright.model import Labels, ModelError
from bellwright.model.errors import refuse
from bellwright.model.labels import unused_label
from bellwright.runtime.arrays import Index, Mask, positions
from bellwright.runtime.messages import ColumnOption, Option
from bellwright.sources.endings import TERMINATED

CALENDAR_SLACK = 0.11  # gaps between dates may differ by this share and count as even, as months do
NUMBER_SLACK = 1e-3  # and gaps between numbers by this share, as rounded ones do
CALENDAR_GAPS = (28, 29, 30, 31, 90, 91, 92, 365, 366)  # numbers so far apart are dates, as spreadsheets count them
LONGEST_CYCLE = 86_400  # a day in seconds: no larger time starts again
_SPLIT = "pass " + Option("split_gaps", True) + " to start a new episode after each gap."


@dataclass(kw_only=True)
class Records:
    """Columns of equal length on their way to a `Log`. Each stage edits them in place.

    They are "state" and any of "episode", "time" or its "rank", "action", "reward", "next_state", "done", "truncated"
    and "weight". The stages add "opens" (the row is the first of an episode), "resumes" (it follows a gap), "early"
    (its episode stops here, before the log does) and "row" (where in the table it came from, if not from its position).
    """

    columns: dict[str, np.ndarray[Any, Any]]
    states: Labels
    place: Callable[..., str]  # the opening of a message about some rows of the table
    actions: Labels = field(default_factory=lambda: Labels(0, "action"))
    is_cost: bool = False
    marks_endings: bool = False  # whether the table says of every episode if it ended
    notes: list[str] = field(default_factory=list)
    terminal: Mask = field(init=False)

    def __post_init__(self) -> None:
        self.terminal = np.zeros(len(self.states), np.bool_)

    def __len__(self) -> int:
        return len(self.columns["state"])

    @property
    def closes(self) -> Mask:
        """Which rows are the last of an episode."""
        return np.roll(self.columns["opens"], -1)

    @property
    def source_rows(self) -> Index:
        """Where in the table each row came from."""
        return self.columns["row"] if "row" in self.columns else np.arange(len(self), dtype=np.int32)

    @property
    def order(self) -> np.ndarray[Any, Any] | None:
        """What puts the rows of an episode in order, if anything does."""
        return self.columns.get("time", self.columns.get("rank"))

    def take(self, rows: Index) -> None:
        """Keep these rows, in this order."""
        self.columns["row"] = self.source_rows
        for name, column in self.columns.items():
            self.columns[name] = column.take(rows)

    def add_rows_after(self, rows: Mask, states: Index | int) -> None:
        """Below each marked row, add one that has only a state."""
        self.take(np.repeat(np.arange(len(rows)), rows + np.int8(1)))
        new = np.flatnonzero(rows) + np.arange(1, rows.sum() + 1)
        fillers = {"state": states, "action": -1, "reward": np.nan, "time": None, "opens": False, "done": False}
        for name in fillers.keys() & self.columns.keys():
            self.columns[name][new] = fillers[name]  # None becomes NaN or NaT

    def add_terminal_state(self, label: Any) -> None:
        self.states, self.terminal = Labels([*self.states, label]), np.append(self.terminal, True)

    def refuse_rows(self, faulty: Mask, message: str, span: int = 1) -> None:
        """Refuse each marked row. With a span of 2, the message names the row after it too."""
        if faulty.any():
            rows = self.source_rows
            refuse(self.place(rows[i : i + span]) + message for i in positions(faulty))


def sort_rows(records: Records) -> None:
    """Sort by episode and time, and mark the rows that open an episode."""
    columns = records.columns
    if "weight" in columns:
        records.take(np.flatnonzero(columns["weight"]))
    if not len(records) or not len(records.states):
        raise ModelError(f"{records.place()}the log has no states, or only episodes of weight 0.")
    episode, time = columns.get("episode"), records.order
    is_sorted = episode is None or bool((episode[1:] >= episode[:-1]).all())
    if is_sorted and time is not None:
        is_sorted = bool(((time[1:] >= time[:-1]) | (episode is not None and episode[1:] > episode[:-1])).all())
    if not is_sorted:
        records.take(sorted_rows(episode, time))
    columns["opens"] = opens = np.zeros(len(records), np.bool_)
    opens[0] = True
    if episode is not None:
        opens[1:] = columns["episode"][1:] != columns["episode"][:-1]
    elif "truncated" in columns:
        opens[1:] = columns["truncated"][:-1]


def sorted_rows(episode: Index | None, time: Any) -> Index:
    """By time and then by episode. Sorting numbers that hold their row in the low bits is far quicker than argsort."""
    ranks = [] if episode is None else [episode]
    if time is not None and (time[1:] < time[:-1]).any():
        import pandas as pd

        ranks.insert(0, pd.factorize(time, sort=True)[0])
    rows = None
    for rank in ranks:
        keys = (rank if rows is None else rank[rows]).astype(np.int64) << 32
        keys |= np.arange(len(keys))
        keys.sort()
        keys &= 2**32 - 1
        rows = keys if rows is None else rows[keys]
    assert rows is not None
    return rows


def log_of(records: Records, ended: str | None, split_gaps: bool) -> Log:
    """The episodes of these sorted rows, which are used up. The two options are those of `read_log`."""
    columns = records.columns
    if "next_state" in columns and "episode" not in columns:
        # Counted steps stand alone, even where one happens to start where another led.
        columns["opens"] |= "weight" in columns
    columns["resumes"] = _longer_gaps(records, split_gaps)
    _drop_missing_states(records, split_gaps)
    if "next_state" in columns and "episode" not in columns:
        _break_chain(records)
    is_open = ended is None and not records.marks_endings and "done" not in columns
    if ended == "all":
        columns["done"] = columns.get("done", False) | records.closes
    elif ended == "early":
        columns["done"] = columns.get("done", False) | _early_stops(records)
    elif is_open and columns["opens"][1:].any():
        columns["early"] = _early_stops(records)
    columns["opens"] |= columns.pop("resumes")
    _follow_next_states(records)
    _stop_at_terminal_states(records)
    offsets = np.append(np.flatnonzero(columns["opens"]), len(records))
    _check_steps(records, len(offsets) - 1)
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
        time=columns.get("time"),
        may_have_ended=columns["early"][offsets[1:] - 1] if "early" in columns else None,
    )


def _longer_gaps(records: Records, split_gaps: bool) -> Mask:
    """Refuse repeated times and note uneven ones. The result marks the rows at which to split."""
    columns, resumes = records.columns, np.zeros(len(records), np.bool_)
    if (time := records.order) is None:
        return resumes
    within, gaps, are_dates = ~columns["opens"][1:], np.diff(time), time.dtype.kind == "M"
    gaps = gaps / np.timedelta64(1, "D") if are_dates else gaps
    message = "two rows of one episode have the same time.\nName all the columns that tell individuals apart with "
    message += ColumnOption("episode") + ", or all that tell the time with " + ColumnOption("time") + "."
    if {"episode", "next_state", "done", "truncated"} & columns.keys():
        message += " If a row is there twice, delete one. If these are two steps, and the rows of each episode are in "
        message += "order, pass " + ColumnOption("time", False) + "."
    records.refuse_rows(within & (gaps == 0), message, span=2)
    if "rank" in columns and split_gaps:
        message = f"{records.place()}these columns of times give an order but no distances, so "
        raise ModelError(message + Option("split_gaps", True) + " cannot find gaps. Make them one column.")
    if "rank" in columns or not within.any():
        return resumes
    usual = float(gaps[within.argmax()])
    if (within & (gaps != usual)).any():
        usual = float(np.quantile(gaps[within], 0.5, method="lower"))
    slack = CALENDAR_SLACK if are_dates or usual in CALENDAR_GAPS else NUMBER_SLACK
    uneven = within & (np.abs(gaps - usual) > usual * slack)
    if not uneven.any():
        return resumes
    if "row" in columns:
        _refuse_wrapping(records, gaps, within)
    remedy: str = "Only fit_rates takes their lengths into account. To drop the longer ones, " + _SPLIT
    if split_gaps:
        resumes[1:], remedy = uneven & (gaps > usual), "A new episode starts after each longer one."
    records.notes.append(
        f"{UNEVEN}: {uneven.sum():,} of {within.sum():,} gaps differ from the usual "
        f"{usual:.4g}{' days' if are_dates else ''}, and range from {gaps[within].min():.4g} to "
        f"{gaps[within].max():.4g}. " + remedy
    )
    return resumes


def _refuse_wrapping(records: Records, gaps: Any, within: Mask) -> None:
    """Months 11, 12, 1, 2 sort as 1, 2, 11, 12, and the table's order then breaks only at the widest gap."""
    rows, opens, time = records.source_rows, records.columns["opens"], records.columns["time"]
    goes_back = within & (rows[1:] < rows[:-1])
    if (
        time.dtype.kind == "M"
        or time.max() > LONGEST_CYCLE
        or not goes_back.any()
        or 2 * goes_back.sum() > within.sum()
    ):
        return
    episode = np.cumsum(opens)[1:]
    forward = within & ~goes_back & np.isin(episode, episode[goes_back])
    is_rotated = (rows[records.closes] < rows[opens])[episode[goes_back] - 1].all()
    if is_rotated and forward.any() and gaps[goes_back].min() > gaps[forward].max():
        message = "the time seems to start again, as months or hours do.\nName the year or the date with it in "
        message += ColumnOption("time") + ". If the rows are in order, pass " + ColumnOption("time", False)
        records.refuse_rows(goes_back, message + ", and if they are not, sort them.", span=2)


def _drop_missing_states(records: Records, split_gaps: bool) -> None:
    columns = records.columns
    if columns["state"].min() >= 0:
        return
    missing = columns["state"] < 0
    if not split_gaps:
        rows = records.source_rows
        is_added = (rows == np.roll(rows, 1)) & ("episode" not in columns)
        refuse(
            f"{records.place(rows[i])}{'the row below is empty' if is_added[i] else 'a state is missing'}, so the "
            "steps to and from there are not known.\nFill it in, or " + _SPLIT
            for i in positions(missing)
        )
    records.notes.append(f"{missing.sum():,} rows have no state. A new episode starts after each.")
    columns["resumes"][1:] |= missing[:-1]
    episode = np.cumsum(columns["opens"])[~missing]
    records.take(np.flatnonzero(~missing))
    columns["opens"] = np.diff(episode, prepend=0) > 0


def _early_stops(records: Records) -> Mask:
    """The last rows of the episodes that stop at a time from which another goes on. Without times, all start as one."""
    last, time = np.flatnonzero(records.closes), records.order
    lengths, early = np.diff(last, prepend=-1), np.zeros(len(records), np.bool_)
    if (lengths > 1).any():
        early[last] = lengths < lengths.max() if time is None else time[last] <= time[last[lengths > 1] - 1].max()
    return early & ~records.columns["truncated"] if "truncated" in records.columns else early


def _break_chain(records: Records) -> None:
    """Open an episode at each row that does not start where the one before led, or that has another weight."""
    columns = records.columns
    following = columns["next_state"][:-1]
    breaks = ~columns["opens"][1:] & (following >= 0) & (following != columns["state"][1:])
    is_expected = records.terminal[following[breaks]] | (columns["done"][:-1][breaks] if "done" in columns else False)
    if count := int((~is_expected).sum()):
        records.notes.append(f"{count:,} rows do not start where the row before led, and so start a new episode.")
    if "weight" in columns:
        breaks |= (following >= 0) & (np.diff(columns["weight"]) != 0)
    columns["opens"][1:] |= breaks


def _follow_next_states(records: Records) -> None:
    """Add a last row wherever a step leads to a state that is not on the row below it."""
    columns = records.columns
    if "next_state" in columns:
        _break_chain(records)
    state, done = columns["state"], columns.pop("done", None)
    if "next_state" in columns:
        following = columns.pop("next_state")
    elif done is None:
        return
    else:
        following = np.where(records.closes, -1, np.roll(state, -1))
        following[done & ~records.terminal[following]] = -1
    if done is not None:
        following = _ending_in_terminal_states(records, following, done & ~records.terminal[state])
        columns["opens"][1:] |= (following[:-1] >= 0) & (following[:-1] != state[1:])
    added = records.closes & (following >= 0) & ~records.terminal[state]
    records.add_rows_after(added, following[added])


def _ending_in_terminal_states(records: Records, following: Index, done: Mask) -> Index:
    """A state that only endings lead to becomes terminal. Any other ending leads to one added state."""
    is_live = np.zeros(len(records.states) + 1, np.bool_)
    is_live[records.columns["state"]] = is_live[following[~done]] = is_live[-1] = True
    rows = np.flatnonzero(done)
    last = following[rows]
    records.terminal[last[~is_live[last]]] = True
    diverted = rows[(last < 0) | ~records.terminal[last]]
    if len(diverted):
        records.add_terminal_state(unused_label(TERMINATED, records.states))
        following[diverted] = len(records.states) - 1
    return following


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


def _check_steps(records: Records, n_episodes: int) -> None:
    columns = records.columns
    if n_episodes == len(records):
        message = f"{records.place()}no episode has two states, so there is no step to learn from.\n"
        message += "Name the column of individuals with " + ColumnOption("episode") + ", or if each row says where it "
        message += "led, that column with " + ColumnOption("next_state") + ". If all rows are one episode, pass "
        raise ModelError(message + ColumnOption("episode", False) + ".")
    if "weight" in columns:
        changes = ~columns["opens"][1:] & (np.diff(columns["weight"]) != 0)
        message = "the weight changes within an episode, which can have only one.\nIf the rows count steps, name "
        records.refuse_rows(changes, message + "where they led with " + ColumnOption("next_state") + ".", span=2)
    if "reward" in columns:
        name = "cost" if records.is_cost else "reward"
        message = f"the {name} of this step is empty or infinite.\nWrite 0 where there was none."
        records.refuse_rows(~records.closes & ~np.isfinite(columns["reward"]), message)
    if "action" in columns and (blank := ~records.closes & (columns["action"] < 0)).any():
        acts = np.bincount(columns["state"][~records.closes & ~blank], minlength=len(records.states)) > 0
        message = 'the action is missing.\nIf nothing was done, give that a name, such as "wait".'
        records.refuse_rows(blank & acts[columns["state"]], message)
