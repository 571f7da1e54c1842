"""A log from a table or from sequences."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain, islice
from numbers import Real
from typing import Any, Literal, TypeAlias

import numpy as np

from bellwright.experience.logs.columns import Request, with_month_numbers
from bellwright.experience.logs.episodes import Records, log_of, sort_rows
from bellwright.experience.logs.layouts import is_path, records_in
from bellwright.experience.logs.left_out import check_left_out
from bellwright.experience.logs.log import Log
from bellwright.experience.logs.spacing import UNEVEN, unequal_steps
from bellwright.model import Labels, ModelError
from bellwright.model.spelling import spell
from bellwright.runtime.arrays import Index, Mask, frozen
from bellwright.runtime.jit import kernel
from bellwright.runtime.messages import ColumnOption, Option
from bellwright.runtime.threads import even_blocks, in_parallel
from bellwright.tables import match_labels, open_sheet
from bellwright.tables.spelling import key

SMALL_NUMBERS = 2**16  # states may be numbered this far beyond the length of the log, and still be found by a table
_HEADS_A_TIME = re.compile(r"from|to|before|after|(t|y|time|wave|year|month|week|day)\d+|(19|20)\d\d")

Column: TypeAlias = str | Literal[False] | None


def read_log(
    source: Any,
    *,
    episode: Column | Sequence[str] = None,
    time: Column | Sequence[str] = None,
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
    weight: Column | Mapping[Hashable, str] = None,
    split_gaps: bool = False,
    as_steps: bool = False,
    day_first: bool | None = None,
    match_case: bool | None = None,
    **options: Any,
) -> Log:
    """Read episodes into a `Log`.

    `source` is a CSV, TSV, Excel or Parquet file, a pandas or polars frame, a dict of columns, one sequence of states,
    a list or dict of such sequences, or a dict from paths such as `"a > b > c"` to their counts.

    A row of a table is a step: the state, the action taken there and the reward for it. Only the state is needed. A
    column that is not named here is found by its usual names, and `False` says that there is none.

    - `state`, `action`, `reward` or `cost`: those columns.
    - `episode`, `time`: whose step it is and when, as a number or a date. With these, rows may come in any order.
      Each may list several columns, as `["firm", "rater"]` or, with the largest unit first, `["date", "clock"]`.
    - `next_state`: where each step led. Otherwise that is the state of the episode's next row.
    - `done`: a column that marks the steps which ended their episodes.
    - `terminal`: the state or states in which episodes end.
    - `ended`: which of the other episodes ended with their last row, rather than being cut off there: `"all"`,
      `"none"`, or `"early"` for those that stop before the log's last time, as customers who leave do. Whatever
      computes a value needs this if the log marks no endings and its episodes do not all run to the same close.
    - `wide`: each row is an individual, with a column of states for each time. Or give `state` as a list of columns,
      and then `action` and `reward` as well.
    - `path`: a column of whole episodes, written as `a > b > c`.
    - `weight`: a column of how many episodes each stands for. For paths it may be a dict from a terminal state to the
      column of how many went on to that state.
    - `split_gaps`: start a new episode after a missing state, or after a longer gap in time than is usual.
    - `as_steps`: each row is one step, whatever its time. Without this, only `fit_rates` takes a log whose gaps differ
      widely, unless they are those of working days, or its rows are events that each change the state.
    - `day_first`: whether 01/02/2024 is in February.
    - `match_case`: whether "Worn" and "worn" differ. By default a log with both is refused, but AA, Aa and aa differ.
    - `ignore`: a column to leave out, or a list of them.
    - `sheet`, `encoding`, `delimiter`, `decimal`: as for `from_table`.

    Raises `ModelError`, naming the line, for two rows of one episode at the same time, a missing state, action or
    reward, and an episode that leaves a terminal state. It also refuses an option that the layout has no use for, and a
    column without a role that looks as if it should have one. Other such columns are listed in the log's `notes`.

    >>> read_log([["x", "y", "z"], ["x", "z"]], terminal="z")
    <Log: 2 episodes (2 ended), 3 steps, 3 states>
    """
    if ended not in (None, "all", "early", "none"):
        raise ModelError(Option("ended") + f' must be "all", "early" or "none", not {ended!r}.')
    if done is True:  # type: ignore[comparison-overlap]
        raise ModelError("done names a column. If every episode ran to its end, pass " + Option("ended", "all") + ".")
    columns = {"episode": episode, "time": time, "state": state, "action": action, "reward": reward, "cost": cost}
    columns |= {"next_state": next_state, "done": done, "path": path}
    given: dict[str, Any] = columns | {"weight": dict(weight) if isinstance(weight, Mapping) else weight}
    given = {role: names for role, names in given.items() if names is not None}
    request = Request(given, ended, split_gaps, day_first, match_case)
    if not _is_table(source, request, wide):
        _refuse_table_options(request, options | {"wide": True if wide and _is_flat(source) else None})
        if (records := _integer_records(source)) is not None:
            _declare_terminal(records, terminal)
            sort_rows(records)
            return log_of(records, ended, split_gaps)
        source, wide = _as_table(source), False
    amounts = [given.get(role) or role for role in ("reward", "cost") if isinstance(given.get(role, ""), str)]
    sheet = open_sheet(source, hints=request.hints(), numbers=amounts, **options)
    sheet, roles, records = records_in(sheet, request, wide)
    _declare_terminal(records, terminal)
    sort_rows(records)
    check_left_out(sheet, roles, records, request)
    if day_first is not None and "time" not in roles:
        raise ModelError(f"{sheet.place()}no column of times is read, so " + Option("day_first") + " has no use.")
    log = log_of(records, ended, split_gaps)
    is_uneven = not as_steps and any(note.startswith(UNEVEN) for note in log.notes)
    return replace(log, notes=log.notes + sheet.notes, unequal_steps=unequal_steps(log) if is_uneven else None)


def _declare_terminal(records: Records, terminal: Any) -> None:
    states = records.states
    is_one = isinstance(terminal, str) or not isinstance(terminal, Iterable) or terminal in states
    names = [] if terminal is None else [terminal] if is_one else list(dict.fromkeys(terminal))
    for name, position in zip(names, match_labels(states, names), strict=True):
        if position >= 0:
            records.terminal[position] = records.marks_endings = True
            continue
        message = f"terminal state {name!r} does not occur in the log.{states.suggestion(name)}"
        # A short log may never reach a terminal state, so only a sure slip of the pen is an error.
        if spell(name).casefold() in {spell(state).casefold() for state in states}:
            raise ModelError(f"{records.place()}the {message}")
        records.notes.append(f"The {message}")
        records.add_terminal_state(name)


def _is_table(source: Any, request: Request, wide: bool) -> bool:
    if isinstance(source, list | tuple):
        return bool(source) and isinstance(source[0], Mapping)
    if not isinstance(source, Mapping):
        is_frame = hasattr(source, "collect") or hasattr(source, "columns")
        return is_frame or isinstance(source, str | os.PathLike) or not isinstance(source, Iterable)
    if all(map(np.isscalar, source.values())):
        return not all(isinstance(name, str) for name in source)
    if wide or request.names() or not set(map(key, request.hints())).isdisjoint(map(key, source)):
        return True
    if not all(hasattr(cells, "__len__") and not isinstance(cells, str) for cells in source.values()):
        return True
    if len(set(map(len, source.values()))) > 1:
        return False
    # Lists of one length are sequences if they share their labels, unless their keys may be times.
    names, labels = map(key, source), [set(map(spell, cells)) for cells in source.values()]
    are_times = all(_HEADS_A_TIME.fullmatch(name) or with_month_numbers(name) != name for name in names)
    are_apart = any(own.isdisjoint(chain(*labels[:i], *labels[i + 1 :])) for i, own in enumerate(labels))
    return are_times or are_apart


def _is_flat(source: Any) -> bool:
    """Whether it has no rows of states, one for each individual."""
    items = source.values() if isinstance(source, Mapping) else source
    return isinstance(items, Collection) and all(map(np.isscalar, islice(items, 1)))


def _refuse_table_options(request: Request, options: dict[str, Any]) -> None:
    unused: list[Option] = [ColumnOption(role, given) for role, given in request.columns.items() if given is not False]
    options = options | {"day_first": request.day_first}
    unused += [Option(name) for name, given in options.items() if given is not None]
    if unused:
        raise ModelError("these are sequences and not a table, so " + unused[0] + " has no use. Leave it out.")


def _integer_records(source: Any) -> Records | None:
    """An array of small whole numbers, with an episode in each row, without the detour of a table. Or else None."""
    if not (isinstance(source, np.ndarray) and source.dtype.kind in "iu" and source.ndim in (1, 2) and source.size):
        return None
    if np.ma.is_masked(source):
        return None
    numbers = frozen(np.asarray(source, np.int64).ravel())
    state, occurs = np.empty(len(numbers), np.int32), np.zeros(len(numbers) + SMALL_NUMBERS, np.bool_)
    highest = max(in_parallel(_narrow, even_blocks(len(numbers)), numbers, state, occurs))
    if highest >= len(occurs):
        return None
    names = np.flatnonzero(occurs[: highest + 1])
    if highest >= len(names):
        state = (np.cumsum(occurs[: highest + 1], dtype=np.int32) - 1)[state]
    columns: dict[str, Any] = {"state": state}
    if source.ndim == 2:
        columns["episode"] = np.repeat(np.arange(len(source), dtype=np.int32), source.shape[1])
    return Records(
        columns=columns,
        states=Labels(len(names) if highest < len(names) else names),
        place=lambda rows=None: "" if rows is None else f"position {np.min(rows)}: ",
    )


def _as_table(source: Any) -> dict[str, Any]:
    """One sequence of states, a list or dict of several, texts such as "a > b", or a dict from those to weights."""
    if isinstance(source, Mapping):
        if all(map(np.isscalar, source.values())):
            return {"path": list(source), "episode_weight": list(source.values())}
        source = [cells.tolist() if hasattr(cells, "tolist") else list(cells) for cells in source.values()]
    if isinstance(source, np.ndarray) and source.ndim == 2:
        return {"episode": np.repeat(np.arange(len(source)), source.shape[1]), "state": source.ravel()}
    if hasattr(source, "dtype") and isinstance(next(iter(source), None), Real):
        return {"state": source}
    items = source.tolist() if hasattr(source, "tolist") else list(source)
    kinds = set(map(type, items))
    if kinds == {str} and any(map(is_path, set(items))):
        return {"path": items}
    if kinds == {tuple} and len(set(map(len, items))) == 1:
        raise ModelError(
            "tuples of one length may be states or episodes. Write each episode as a list: [[state, state, ...], ...]."
        )
    if not any(issubclass(kind, Iterable) and not issubclass(kind, str | bytes) for kind in kinds):
        return {"state": np.array(items) if kinds == {int} else items}
    if any(issubclass(kind, str | bytes) or not issubclass(kind, Iterable) for kind in kinds):
        raise ModelError("this mixes states and lists of states. Write each episode as a list: [[state, ...], ...].")
    episodes = [item.tolist() if hasattr(item, "tolist") else list(item) for item in items]
    return {"episode": np.repeat(np.arange(len(items)), list(map(len, episodes))), "state": [*chain(*episodes)]}


@kernel
def _narrow(start: int, stop: int, numbers: Index, narrowed: Index, occurs: Mask) -> int:
    """Copy numbers and mark those that occur. The result is the highest, or `len(occurs)` if one has no place there."""
    highest = 0
    for i in range(np.uint64(start), np.uint64(stop)):
        if not 0 <= numbers[i] < len(occurs):
            return len(occurs)
        narrowed[i], highest = numbers[i], max(highest, numbers[i])
        if not occurs[np.uint64(numbers[i])]:  # threads that wrote at every row would fight over the cache line
            occurs[np.uint64(numbers[i])] = True
    return highest
