"""A log from a table or from sequences."""

from __future__ import annotations

import os
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, Literal, TypeAlias

import numpy as np

from bellwright.experience.logs.layouts import NamedColumns, long_records, path_records, wide_records
from bellwright.experience.logs.log import Log
from bellwright.experience.logs.records import Records
from bellwright.experience.logs.sequences import as_table, integer_records
from bellwright.experience.logs.splitting import log_of
from bellwright.model import Labels, ModelError
from bellwright.tables import match_labels, open_sheet, spell

Column: TypeAlias = str | Literal[False] | None


def read_log(
    source: Any,
    *,
    episode: Column = None,
    time: Column = None,
    state: str | Sequence[str] | None = None,
    action: Column | Sequence[str] = None,
    reward: Column | Sequence[str] = None,
    cost: Column | Sequence[str] = None,
    next_state: Column = None,
    done: Column = None,
    terminal: Any = (),
    ended: Literal["all", "early", "none"] | None = None,
    wide: bool = False,
    path: str | None = None,
    weight: str | Mapping[Hashable, str] | None = None,
    split_gaps: bool = False,
    day_first: bool | None = None,
    **options: Any,
) -> Log:
    """Read episodes into a `Log`.

    `source` is a CSV, TSV, Excel or Parquet file, a pandas or polars frame, a dict of columns, one sequence of states,
    a list of such sequences, or a dict from paths such as `"a > b > c"` to their counts.

    A row of a table is a step: the state, the action taken there and the reward for it. Only the state is needed. A
    column that is not named here is found by its usual names, and `False` leaves it out.

    - `state`, `action`, `reward` or `cost`: those columns.
    - `episode`, `time`: whose step it is and when, as a number or a date. With these, rows may come in any order.
    - `next_state`: where each step led. Otherwise that is the state of the episode's next row.
    - `done`: a column that marks the steps which ended their episodes.
    - `terminal`: the state or states in which episodes end.
    - `ended`: which of the other episodes ended with their last row, rather than being cut off there: `"all"`,
      `"none"`, or `"early"` for those that stop before the log's last time, as customers who leave do. Left alone they
      count as cut off, but whatever estimates a value refuses the log if it shows signs that they ended.
    - `wide`: each row is an individual, with a column of states for each time. Or give `state` as a list of columns,
      and then `action` and `reward` as well.
    - `path`: a column of whole episodes, written as `a > b > c`.
    - `weight`: a column of how many episodes each stands for. For paths it may be a dict from a terminal state to the
      column of how many went on to that state.
    - `split_gaps`: start a new episode after a missing state, or after a longer gap in time than is usual.
    - `day_first`: whether 01/02/2024 is in February.
    - `sheet`, `encoding`, `delimiter`, `decimal`: as for `from_table`.

    Raises `ModelError`, naming the line, for two rows of one episode at the same time, a missing state, action or
    reward, and an episode that leaves a terminal state.

    >>> read_log([["x", "y", "z"], ["x", "z"]], terminal="z")
    <Log: 2 episodes (2 ended), 3 steps, 3 states>
    """
    if ended not in (None, "all", "early", "none"):
        raise ModelError(f'ended must be "all", "early" or "none", not {ended!r}.')
    if done is True:  # type: ignore[comparison-overlap]
        raise ModelError('done names a column. If every episode ran to its end, pass ended="all".')
    named = NamedColumns(episode, time, state, action, reward, cost, next_state, done, path, weight)
    if (records := integer_records(source)) is None:
        table = source if _is_table(source) else as_table(source)
        sheet = open_sheet(table, hints=named.hints(), numbers=named.amounts(), **options)
        if wide or named.is_wide:
            records = wide_records(sheet, named)
        else:
            records = path_records(sheet, named) if named.path_in(sheet) else long_records(sheet, named, day_first)
    _declare_terminal(records, terminal)
    return log_of(records, ended, split_gaps)


def _declare_terminal(records: Records, terminal: Any) -> None:
    states = records.states
    is_one = isinstance(terminal, str) or not isinstance(terminal, Iterable) or terminal in states
    names = [] if terminal is None else [terminal] if is_one else list(dict.fromkeys(terminal))
    found = match_labels(states, names)
    records.terminal[found[found >= 0]] = True
    for name in (name for name, position in zip(names, found, strict=True) if position < 0):
        message = f"terminal state {name!r} does not occur in the log.{states.suggestion(name)}"
        # A short log may never reach a terminal state, so only a sure slip of the pen is an error.
        if spell(name).casefold() in {spell(state).casefold() for state in states}:
            raise ModelError(f"{records.place()}the {message}")
        records.notes.append(f"The {message}")
        records.states, records.terminal = Labels([*records.states, name]), np.append(records.terminal, True)


def _is_table(source: Any) -> bool:
    if isinstance(source, Mapping):
        return not all(isinstance(key, str) and np.isscalar(value) for key, value in source.items())
    if isinstance(source, list | tuple):
        return bool(source) and isinstance(source[0], Mapping)
    is_frame = hasattr(source, "collect") or hasattr(source, "columns")
    return is_frame or isinstance(source, str | os.PathLike) or not isinstance(source, Iterable)
