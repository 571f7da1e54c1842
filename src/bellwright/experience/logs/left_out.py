"""Whether a column that got no role could fill an empty one and change the answer. docs/logs.md lists the signs."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache

import numpy as np

from bellwright.experience.logs.columns import (
    COUNTS,
    NOT_AVAILABLE,
    USUAL_NAMES,
    Request,
    Roles,
    first_cell,
    with_month_numbers,
)
from bellwright.experience.logs.episodes import Records
from bellwright.model import ModelError
from bellwright.model.errors import refuse
from bellwright.runtime.arrays import Index, Vector, combined, ranges
from bellwright.runtime.messages import ColumnOption, Option
from bellwright.tables import Sheet, match_labels
from bellwright.tables.cells import is_blank
from bellwright.tables.numbers import is_number
from bellwright.tables.sheet import flag_in
from bellwright.tables.spelling import key, words
from bellwright.tables.times import Times, is_clock

SAMPLED_ROWS, RUNS = 5000, 5  # a longer table is judged by so many rows, in runs that are spread over it
SEARCHED_ROWS = 100_000  # or by so many, if it may take that for an individual to come back
GLANCED_ROWS = 100  # tell numbers from dates and other text
MANY_NAMES = 30  # text with fewer values may be a trait or an action, and with more that repeat, it names individuals
MANY_PERIODS = 1000  # more labels than this are not searched for numbers that put them in order
EVIDENCE = 10  # in nats, how much better a column must predict the states than chance could make it
CHANCE = 0.05  # how rarely a flag may fit the ends of episodes by accident
_ID = re.compile(r"(?i:(^|[\W_])(id|no|nr|num|number|key|name|run|game|trial|ep|traj)\.?$)|[a-z]I[Dd]$")
_NEXT = re.compile(r"(?i)(to|next)([\W_]?(state|status))?")
_ACTION = re.compile(r"(?i)^a$|(^|[\W_])(act|actions?|choice|control|decision|move|treatment|intervention)$")
# Columns with such labels or headings come in runs or in turn, as individuals may.
_CALENDAR = {"monday", "mon", "january", "jan", "q1", "winter", "season", "quarter", "month", "week", "weekday", "hour"}
_MEANINGS = {
    "time": "say when each row happened",
    "episode": "tell individuals apart",
    "next_state": "say where each step led",
    "weight": "count how often each row happened",
    "done": "mark the steps that ended an episode",
    "action": "hold the actions",
}


def check_left_out(sheet: Sheet, roles: Roles, records: Records, request: Request) -> None:
    """Enter in the account the columns without a role, and refuse those that could matter. The rows are sorted."""
    read = [name for names in roles.values() for name in names]
    names = sheet.take(slice(GLANCED_ROWS)).unread(read)
    if len(names) < len(set(sheet.columns) - set(read)):  # a column may be filled further down
        names = sheet.unread(read)
    if not names:
        return
    inquiry, problems, suspects = _Inquiry(sheet, roles, records, request, names), [], set()
    for role, test in inquiry.tests().items():
        if found := [column.name for column in inquiry.columns if column.name not in suspects and test(column)]:
            suspects.update(found)
            wanted = [*found, *roles[role]] if role in roles else found[0]
            if_so = ColumnOption(role, wanted if len(found) == 1 else None)
            otherwise = Option("ignore", found) if all(found) else ColumnOption(role, False)
            message = f"{sheet.place()}{' or '.join(map(repr, found))} may {_MEANINGS[role]}, yet would not be read.\n"
            problems.append(message + "If so, pass " + if_so + ". If not, pass " + otherwise + ".")
    refuse(problems)
    if column := inquiry.rising_dates():
        names.remove(column.name)
        roles["time"], records.columns["time"] = [column.name], inquiry.dates(column)[0]
        records.notes.append(f"The dates in {column.name!r} are in order, and were read as the times.")
    sheet.leave_columns(names)


class _Column:
    """The sampled cells of a column, in the order of the log."""

    def __init__(self, sample: Sheet, name: str, order: Index) -> None:
        cells = sample.take(slice(GLANCED_ROWS)).values(name)
        given = [i for i, cell in enumerate(cells) if not is_blank(cell) and str(cell).strip() not in NOT_AVAILABLE]
        self.name, self.head = name, sample.take(np.array(given, np.int64))
        self.is_numeric = bool(given) and all(is_number(cells[i]) for i in given)
        self.numbers = sample.parse(name).numbers[order] if self.is_numeric else np.full(len(order), np.nan)
        if self.is_numeric:
            self.labels, codes = np.unique(self.numbers, return_inverse=True)
            self.codes = np.where(np.isnan(self.numbers), -1, codes)
        else:
            (codes,), labels = sample.labels(name, blank=True)
            self.labels, self.codes = labels.take(np.arange(len(labels))), codes[order]
        self.size = int(self.codes.max()) + 1
        self.is_label = not (self.numbers[np.isfinite(self.numbers)] % 1).any()
        self.keys = set(map(key, self.labels[: min(self.size, 12)].tolist()))  # enough to know flags and months
        self.is_flag = None not in map(flag_in, self.keys)
        self.numbers_rows = bool(self.numbers[0] in (0, 1) and (np.diff(self.numbers[:GLANCED_ROWS]) == 1).all())

    def ordinals(self) -> Vector:
        """Its numbers, or those in labels of one shape such as "w3", "Mar" and "Mar-20". NaN for any other."""
        if self.is_numeric or self.size > MANY_PERIODS:
            return self.numbers
        texts = [with_month_numbers(str(label)) for label in self.labels]
        if len({re.sub(r"\d+", "#", text) for text in texts}) > 1:
            return self.numbers
        parts = [re.findall(r"\d+", text)[:2] for text in texts]
        return np.array([*(np.array(own, np.float64) @ [1, 12][: len(own)] for own in parts), np.nan])[self.codes]

    def has_years(self) -> bool:
        is_year = (self.numbers > 1800) & (self.numbers < 2200)
        return bool(self.is_label and is_year.all() and np.ptp(self.labels) <= 5 * self.size)


class _Inquiry:
    """A sample of a log's rows, with the columns that are left over."""

    def __init__(self, sheet: Sheet, roles: Roles, records: Records, request: Request, names: list[str]) -> None:
        self.sheet, self.roles, self.records, self.request = sheet, roles, records, request
        self.has_steps = len(roles.get("state", ())) == 1
        # Whether the order of the rows links one step to the next.
        self.is_linked = self.has_steps and ("episode" in roles or "next_state" not in roles)
        size = SEARCHED_ROWS if self.is_linked and "episode" not in roles else SAMPLED_ROWS
        rows = np.arange(len(records)) if self.has_steps else np.flatnonzero(records.columns["opens"])
        if len(rows) > size:
            starts = np.linspace(0, len(rows) - size // RUNS, RUNS).astype(np.int64)
            rows = rows[ranges(starts, np.full(RUNS, size // RUNS))]
        self.rows, self.source, self.closes = rows, records.source_rows[rows], records.closes[rows]
        self.state, self.opens = records.columns["state"][rows], records.columns["opens"][rows]
        self.steps = np.flatnonzero((np.diff(rows) == 1) & ~self.opens[1:])  # the rows that lead to the one below
        taken, order = np.unique(self.source, return_inverse=True)
        self.sample, self.dates = sheet.take(taken), cache(self._dates)
        declined = [role for role, given in request.columns.items() if given is False]
        skipped = {key(name) for role in declined for name in USUAL_NAMES[role]}
        columns = [_Column(self.sample, name, order) for name in names if key(name) not in skipped]
        # A frame that was sorted and saved keeps its old row numbers, without a name.
        self.columns = [c for c in columns if c.size and not (c.is_numeric and key(c.name) in ("", "unnamed0"))]

    def tests(self) -> dict[str, Callable[[_Column], bool]]:
        """For each role that is empty and would matter, whether a column may fill it."""
        is_said = self.records.marks_endings or self.request.ended is not None
        tests = {
            "next_state": self.has_steps and self.may_be_next_state,
            "time": self.is_linked and self.may_be_time,
            "done": self.has_steps and not (is_said and "episode" in self.roles) and self.may_be_done,
            "episode": self.is_linked and self.may_be_episode,
            "weight": self.may_be_weight,
            "action": self.has_steps and self.may_be_action,
        }
        settled = {*self.roles, *self.request.columns}
        empty: dict[str, Callable[[_Column], bool]]
        empty = {role: test for role, test in tests.items() if test and role not in settled}
        if "episode" in self.roles and "time" not in self.roles and self.has_steps:
            return {"episode": self.may_be_part_of_episode, **empty}
        if "time" in self.roles and self.is_linked:
            has_moved = (np.diff(self.source)[self.steps] < 0).any()
            is_numbered = self.records.order is not None and self.records.order.dtype.kind != "M"
            if is_numbered and (has_moved or is_clock(first_cell(self.sheet, self.roles["time"][0]))):
                return {"time": self.may_be_part_of_time, **empty}
        return empty

    def rising_dates(self) -> _Column | None:
        """Dates that rise within each episode are sure to be its times, and change no count."""
        for column in self.columns if self.is_linked and "time" not in {*self.roles, *self.request.columns} else ():
            dates, is_sure = self.dates(column)
            if is_sure and not np.isnan(dates).any() and (dates[1:] > dates[:-1])[~self.records.closes[:-1]].all():
                return column if len(self.steps) else None
        return None

    def may_be_time(self, column: _Column) -> bool:
        """Dates that go back, or numbers that are out of order and yet spaced like times.

        Times that are in order matter only to an option that measures time, and not if they just number the steps.
        """
        measures_time = (self.request.ended == "early" or self.request.split_gaps) and not self.rising_dates()
        if len(self.dates(column)[0]):
            return self._goes_back(column) or (measures_time and self._varies(column))
        numbers, steps = column.ordinals(), self.steps
        gaps = np.diff(numbers)[steps]
        if column.has_years() and (gaps < 0).any():
            return True
        if len(steps) < 2 or not (np.abs(gaps) > 0).all():
            return False
        if (gaps > 0).all():
            is_position = (gaps == 1).all() and (np.ptp(numbers[self.opens]) == 0 or column.numbers_rows)
            return measures_time and not is_position
        episode = np.cumsum(np.isin(np.arange(len(numbers)), steps + 1, invert=True))
        spacing = np.diff(numbers[np.lexsort((numbers, episode))])[steps]
        is_even = (spacing == np.median(spacing)).mean() >= 0.8
        are_stamps = any(((numbers > scale) & (numbers < 2.5 * scale)).all() for scale in (1e9, 1e12, 1e15, 1e18))
        is_reversed = len(steps) > 3 and (gaps < 0).all()
        is_scattered = len(steps) > EVIDENCE and (np.diff(self.source)[steps] > 1).mean() > 0.5
        return bool((spacing > 0).all() and (is_even or are_stamps or is_reversed or is_scattered))

    def may_be_part_of_time(self, column: _Column) -> bool:
        """Dates, years or other times that go back once the rows are sorted by the time that was read."""
        if len(self.dates(column)[0]):
            return self._goes_back(column)
        is_rival = "time" not in self.request.columns and key(column.name) in USUAL_NAMES["time"]
        return bool((column.has_years() or is_rival) and (np.diff(column.numbers)[self.steps] < 0).any())

    def may_be_next_state(self, column: _Column) -> bool:
        """It has the labels of the states. Any trait may have numbers or flags, so those must also foretell states."""
        named, state, steps = self._as_states(column), self.state, self.steps
        shares = (named >= 0).mean(), np.isin(state, named).mean() * (column.codes >= 0).mean()
        is_coded = column.is_numeric or column.is_flag
        is_alike = (min(shares) if is_coded else max(shares)) >= 0.5 or _NEXT.fullmatch(column.name)
        if not is_alike or (named == state).all():
            return False
        foretold = named[steps] == state[steps + 1]
        if foretold.all():
            return bool((column.codes[self.closes] >= 0).any())  # or else it adds no step
        is_trait = not self._varies(column) and ("episode" in self.roles or is_coded)
        if is_trait or (len(steps) > 2 and (named[steps + 1] == state[steps]).all()):
            return False
        if not is_coded or not self.roles.keys() & {"episode", "time"}:
            return True
        frequencies = [np.bincount(codes + 1, minlength=len(self.records.states) + 1) for codes in (named, state)]
        chance = max(frequencies[0] @ frequencies[1] / len(state) ** 2, (state[steps] == state[steps + 1]).mean())
        return bool(foretold.mean() > (1 + chance) / 2)

    def may_be_done(self, column: _Column) -> bool:
        """It is a flag that is set only where episodes stop, or only before the log starts again as it began."""
        if not column.is_flag or self._follows_state(column):
            return False
        flags = np.array([bool(flag_in(key(label))) for label in column.labels.tolist()] + [False])[column.codes]
        fits = self.closes if "episode" in self.roles else np.roll(self.state, -1) == self.state[0]
        return bool(fits[flags].all() and fits.mean() ** flags.sum() < CHANCE)

    def may_be_episode(self, column: _Column) -> bool:
        """Its values repeat, and it is headed like an id, has many names, or has each in one run of rows or in turn.

        Or else a state depends more on the last one with the same value than on the one in the row above.
        """
        codes, size = column.codes, column.size
        changes = np.flatnonzero(np.diff(codes))
        is_in_runs = len(changes) == size - 1
        if self.roles.keys() & {"done", "truncated"}:
            changes = np.intersect1d(changes, self.steps)
            changes = changes[~self.records.columns["done"][self.rows[changes]]] if "done" in self.roles else changes
        if not len(changes) or not column.is_label or size == len(codes) or (codes < 0).mean() > 0.5:
            return False
        is_id = bool(_ID.search(column.name)) and key(self.roles["state"][0]) not in key(column.name)
        if is_id or 2 * size > len(codes) or (not is_in_runs and self._follows_state(column)):
            return is_id
        is_calendar = column.has_years() or not _CALENDAR.isdisjoint([*column.keys, *words(column.name)])
        takes_turns = "time" not in self.roles and (codes[size:] == codes[:-size]).all()
        if (size >= MANY_NAMES and not column.is_numeric) or ((is_in_runs or takes_turns) and not is_calendar):
            return True
        order = np.argsort(codes, kind="stable")
        is_same = np.diff(codes[order]) == 0
        rows, before = order[1:][is_same], order[:-1][is_same]
        own, above = (_loss(self.state[rows], codes[rows], self.state[past]) for past in (before, rows - 1))
        return own < 0.95 * above - EVIDENCE

    def may_be_part_of_episode(self, column: _Column) -> bool:
        """An episode's rows lie in a few blocks, and it tells those apart, as where each clinic numbers its own."""
        jumps = np.diff(self.source)[self.steps] > 1
        changes = np.diff(column.codes)[self.steps] != 0
        return bool(0 < 2 * jumps.sum() <= len(jumps) and (jumps == changes).all())

    def may_be_weight(self, column: _Column) -> bool:
        """It has numbers from 0 up, in a table that lists each case once. An individual's must be headed as counts."""
        is_index = _ID.search(column.name) or (column.numbers_rows and len(self.rows) > EVIDENCE)
        if not (column.numbers >= 0).all() or is_index:
            return False
        if key(column.name) in (*COUNTS[:-1], "n") and (column.numbers != 1).any():
            return "next_state" in self.roles or not self._varies(column)
        if column.size == 1 or column.is_flag:
            return False
        if self.is_linked:
            return "next_state" in self.roles and not len(self.steps) and self._lists_once([])
        individuals = set(map(key, USUAL_NAMES["episode"]))
        if "episode" in self.roles or any(_ID.search(c.name) or key(c.name) in individuals for c in self.columns):
            return False
        groups = [other.codes for other in self.columns if other is not column and 2 * other.size <= len(self.rows)]
        return "path" in self.roles or self._lists_once(groups)

    def may_be_action(self, column: _Column) -> bool:
        """It has few values and varies. It is headed like an action, parts counted steps, or tells much of the next."""
        if not column.is_label or column.size >= MANY_NAMES or not self._varies(column):
            return False
        if _ACTION.search(column.name):
            return True
        if "weight" in self.roles and not self.is_linked and not column.is_numeric and not self._lists_once([]):
            return 2 * column.size <= len(self.rows) and self._lists_once([column.codes])
        rows, after = self.steps, self.state[self.steps + 1]
        if "next_state" in self.roles:
            rows, after = np.arange(len(self.rows)), self.records.columns["next_state"][self.rows]
        if not column.is_numeric and (self._as_states(column) >= 0).mean() > 0.5:
            return False
        return _loss(after, self.state[rows], column.codes[rows]) < 0.75 * _loss(after, self.state[rows]) - EVIDENCE

    def _as_states(self, column: _Column) -> Index:
        """The state that each cell names, or -1."""
        if column.size > 4 * len(self.records.states) + MANY_NAMES:
            return np.full(len(self.rows), -1)
        return np.append(match_labels(self.records.states, column.labels[: column.size].tolist()), -1)[column.codes]

    def _varies(self, column: _Column) -> bool:
        return bool(np.diff(column.codes)[self.steps].any())

    def _follows_state(self, column: _Column) -> bool:
        return len(np.unique(combined(self.state, column.codes))) == len(np.unique(self.state))

    def _lists_once(self, groups: list[Index]) -> bool:
        """Whether no two rows agree in their states, actions and times, and in these codes."""
        names = [name for role in ("state", "action", "next_state", "time") for name in self.roles.get(role, ())]
        order = np.unique(self.source, return_inverse=True)[1]
        codes = [column[order] for column in self.sample.labels(*names, blank=True)[0]]
        return len(np.unique(combined(*codes, *groups))) == len(order)

    def _goes_back(self, column: _Column) -> bool:
        dates = self.dates(column)[0]
        is_unreadable = np.isnan(dates).all() and self._varies(column)
        return bool(is_unreadable or (dates[1:] < dates[:-1])[~self.records.closes[:-1]].any())

    def _dates(self, column: _Column) -> tuple[Times, bool]:
        """The dates or times of day of all rows, if the column has such, and whether they can be read only one way."""
        name, head = column.name, column.head
        if len(head) > min(len(self.rows), GLANCED_ROWS) / 2 and re.search(r"\d", str(first_cell(head, name))):
            glance = _times(head, name, (True, False))
            if glance is not None and (glance.dtype.kind == "M" or is_clock(first_cell(head, name))):
                sure = _times(self.sheet, name, [self.request.day_first])
                times = _times(self.sheet, name, (True, False)) if sure is None else sure
                if times is None or times.dtype.kind == glance.dtype.kind:
                    times = np.full(len(self.sheet), np.nan) if times is None else times
                    return times[self.records.source_rows], sure is not None and times.dtype.kind == "M"
        return np.empty(0), False


def _times(sheet: Sheet, column: str, readings: Iterable[bool | None]) -> Times | None:
    """A column with NaN or NaT for each blank, by the first setting of `day_first` that can read it."""
    is_filled = ~sheet.blanks(column)
    for day_first in readings:
        with suppress(ModelError):
            found = sheet.take(np.flatnonzero(is_filled)).times(column, day_first=day_first)
            times = np.full(len(sheet), None, found.dtype)
            times[is_filled] = found
            return times
    return None


def _loss(outcomes: Index, *known: Index) -> float:
    """In nats, how badly each outcome is predicted by the others for which the same is known."""
    context = combined(*known) + 1
    case = combined(context, outcomes)
    hits, trials = np.bincount(case)[case] - 1, np.bincount(context)[context] - 1
    usual = np.bincount(outcomes + 1)[outcomes + 1] / max(len(outcomes), 1)
    return float(-np.log((hits + usual) / (trials + 1)).sum())
