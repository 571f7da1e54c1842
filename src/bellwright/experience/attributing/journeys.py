"""Customer journeys, from a table of paths or from a log of touches."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bellwright.display.text import counted
from bellwright.experience.logs.columns import COUNTS, USUAL_NAMES, Request, amounts_in, weights_in
from bellwright.experience.logs.episodes import sorted_rows
from bellwright.experience.logs.layouts import without_total
from bellwright.experience.logs.paths import paths_in
from bellwright.model import Labels, ModelError
from bellwright.model.errors import refuse
from bellwright.runtime.arrays import Index, Mask, Vector, mask_of, offsets_of, owners, positions
from bellwright.runtime.messages import ColumnOption, Option
from bellwright.tables import Sheet, match_labels, open_sheet
from bellwright.tables.spelling import key, words

_PEOPLE = ("user", "customer", "visitor", "client", "cookie", "lead", "account", "journey")
NAMES = {
    "path": ("path", "paths", "journey", "channel_path", "conversion_path"),
    "channel": ("channel", "channel_name", "channel_grouping", "touchpoint"),
    "conversions": ("conversions", "total_conversions", "conversion", "converted", "conv", "is_conversion"),
    "revenue": ("revenue", "total_conversion_value", "conversion_value", "total_revenue", "value"),
    "nulls": ("nulls", "total_null", "total_nulls", "null", "non_conversions"),
    "weight": (*COUNTS, "n", "journeys", "users", "total_paths"),
    "episode": ("episode", *_PEOPLE, *(f"{name}_id" for name in _PEOPLE), "user_pseudo_id"),
    "time": (*USUAL_NAMES["time"], "datetime", "event_time", "event_timestamp"),
}
GOALS = ("conversion", "purchase")  # as a label, these mark a conversion and are no channel
MISSING = ("null", "na", "n/a", "#n/a", "nan")
_ONLY_WINNERS = "No journey failed to convert, so the chain cannot tell how often a channel leads nowhere."


@dataclass(frozen=True, eq=False)
class Journeys:
    """Journey `j` has the `touches[offsets[j]:offsets[j + 1]]`, as positions in `channels`."""

    channels: Labels
    offsets: Index
    touches: Index
    conversions: Vector  # how many took it and converted
    nulls: Vector  # and how many did not
    revenue: Vector | None  # of all its conversions
    notes: tuple[str, ...] = ()


def read_journeys(source: Any, request: Request, goal: Any, separator: str | None, **options: Any) -> Journeys:
    """Every journey has a touch and was taken by someone, and every channel is touched."""
    hints = [*request.names(), *(name for names in NAMES.values() for name in names)]
    sheet = without_total(open_sheet(source, hints=hints, **options))
    table = _Table(sheet, request)
    if "channel" not in request.columns and (path := table.find("path")):
        journeys = _from_paths(table, path, goal, separator)
    elif channel := table.find("channel"):
        if separator is not None:
            raise ModelError(f"{sheet.place()}a log of touches has no use for " + Option("separator") + ".")
        journeys = _from_touches(table, channel, goal)
    else:
        raise ModelError(
            f"{sheet.place()}there is no column 'path' or 'channel' among {Labels(sheet.columns)}.\nName that of paths "
            "such as a > b > c with " + ColumnOption("path") + ", or for a row for each touch, that of the channels "
            "with " + ColumnOption("channel") + "."
        )  # fmt: skip
    journeys = _tidied(journeys)
    if not journeys.conversions.any():
        raise ModelError(f"{sheet.place()}no touch led to a conversion, so there is nothing to attribute.")
    if journeys.revenue is not None and not journeys.revenue.any():
        raise ModelError(f"{sheet.place()}all revenue is 0. Leave it out with " + ColumnOption("revenue", False) + ".")
    sheet.leave_columns(sheet.unread(table.read))
    return replace(journeys, notes=journeys.notes + (_ONLY_WINNERS,) * (not journeys.nulls.any()) + sheet.notes)


class _Table:
    """A sheet, and the columns of it that have been given a role."""

    def __init__(self, sheet: Sheet, request: Request) -> None:
        self.sheet, self.request, self.read = sheet, request, list[str]()

    def find_all(self, role: str) -> list[str]:
        usual = [name for name in NAMES[role] if key(name) not in map(key, self.read)]
        found = self.request.find(self.sheet, role, usual)
        self.read += found
        return found

    def find(self, role: str) -> str | None:
        return next(iter(self.find_all(role)), None)

    def lacks(self, role: str, meaning: str, otherwise: str = "") -> ModelError:
        message = f"{self.sheet.place()}no column says {meaning}. The columns are {Labels(self.sheet.columns)}.\n"
        return ModelError(message + "Name it with " + ColumnOption(role) + otherwise + ".")

    def goal_among(self, labels: Labels, goal: Any) -> int:
        """The position of the label that marks a conversion, or -1."""
        if goal is None:
            return next((i for i, label in enumerate(labels) if _word(label) in GOALS), -1)
        if (position := int(match_labels(labels, [goal])[0])) < 0:
            raise ModelError(f"{self.sheet.place()}the goal {goal!r} does not occur.{labels.suggestion(goal)}")
        return position

    def revenue(self, converts: Mask) -> Vector | None:
        """That of each row. It may be left blank where nothing was sold."""
        if not (column := self.find("revenue")):
            return None
        amounts, sheet = amounts_in(self.sheet, column), self.sheet
        amounts[np.isnan(amounts) & ~converts] = 0
        refuse(
            sheet.fault(row, column, "missing" if np.isnan(amounts[row]) else f"{amounts[row]:g}, which is no revenue")
            for row in positions(~np.isfinite(amounts) | (amounts < 0))
        )
        refuse(
            sheet.fault(row, column, f"{amounts[row]:g}, yet the row has no conversion")
            for row in positions((amounts > 0) & ~converts)
        )
        return amounts


def _from_paths(table: _Table, path: str, goal: Any, separator: str | None) -> Journeys:
    sheet, request = table.sheet, table.request
    request.allow(sheet, "a table of paths", ("path", "conversions", "revenue", "nulls", "weight"), ())
    lengths, codes, found = paths_in(sheet, path, "channel", separator)
    (touches,), channels = request.sorted(sheet, [codes], found)
    offsets = offsets_of(lengths)
    if separator is None and (joined := next((name for name in channels if set(name) & set(">,;|")), None)):
        sign = next(sign for sign in ">,;|" if sign in joined)
        if sign == ">" or lengths.max() == 1:
            message = f"{sheet.place()}{joined!r} may be several channels. Say what stands between two with "
            raise ModelError(message + Option("separator", sign) + ".")

    # Paths may be written out as "start > a > conversion" and "start > b > null".
    sale, keys = table.goal_among(channels, goal), list(map(_word, channels))
    endings = [i for i, name in enumerate(keys) if i == sale or name == "null"]
    is_touch = touches >= 0
    _refuse_steps(sheet, offsets, ~is_touch, "a channel is missing from the path.")
    if endings:
        is_touch = ~np.isin(touches, endings)
        is_early = ~is_touch & ~mask_of(offsets[1:] - 1, len(touches))
        ending = channels[touches[is_early.argmax()]]
        _refuse_steps(sheet, offsets, is_early, f"the path goes on after {ending!r}. Make a row of each journey.")
    if "start" in keys and np.array_equal(positions(touches == keys.index("start")), offsets[:-1]):
        is_touch[offsets[:-1]] = False
    conversions, nulls, notes = _outcomes(table, touches[offsets[1:] - 1] == sale if sale >= 0 else None)
    touches[~is_touch] = -1
    return Journeys(channels, offsets, touches, conversions, nulls, table.revenue(conversions > 0), notes)


def _refuse_steps(sheet: Sheet, offsets: Index, is_faulty: Mask, message: str) -> None:
    if is_faulty.any():
        refuse(sheet.place(row) + message for row in np.unique(owners(offsets)[is_faulty]).tolist())


def _outcomes(table: _Table, ends_in_goal: Mask | None) -> tuple[Vector, Vector, tuple[str, ...]]:
    """For each path, how many converted and how many did not."""
    sheet, won, lost = table.sheet, table.find("conversions"), table.find("nulls")
    total = None if lost else table.find("weight")
    if won:
        conversions = weights_in(sheet, won) if sheet.has_numbers(won) else sheet.flags(won).astype(np.float64)
    elif ends_in_goal is not None:
        conversions = ends_in_goal.astype(np.float64)
    else:
        ending = ", or the label that ends a converting path with " + Option("goal")
        raise table.lacks("conversions", "how many converted", ending)
    if lost:
        return conversions, weights_in(sheet, lost), ()
    are_flags = bool(((conversions == 0) | (conversions == 1)).all())
    if not total:
        _refuse_other_counts(table)
        return conversions, 1 - conversions if are_flags else 0 * conversions, ()
    counts = weights_in(sheet, total)
    if are_flags and not key(won or "").endswith("s"):
        notes = [f"{won!r} was read as whether all of a row's {total!r} converted."] if won else []
        return counts * conversions, counts * (1 - conversions), tuple(notes)
    refuse(sheet.fault(row, total, f"less than its {won!r}") for row in positions(counts < conversions))
    return conversions, counts - conversions, ()


def _refuse_other_counts(table: _Table) -> None:
    """Those who did not convert change every result, so a column that may count them is never left out unasked."""
    sheet, taken = table.sheet, [*table.read, *table.request.find(table.sheet, "revenue", NAMES["revenue"])]
    for name in () if table.request.columns.keys() & {"nulls", "weight"} else sheet.unread(taken):
        numbers, is_id = sheet.parse(name).numbers, words(name)[-1:] == ["id"] or key(name) in _PEOPLE
        if not is_id and (numbers >= 0).any() and not (np.nan_to_num(numbers) % 1).any():
            raise ModelError(
                f"{sheet.place()}{name!r} would not be read. If it counts those who did not convert, pass "
                + ColumnOption("nulls", name) + ", and if it counts all who took the path, "
                + ColumnOption("weight", name) + ".\nIf it is revenue, pass " + ColumnOption("revenue", name)
                + ", and otherwise " + Option("ignore", name) + "."
            )  # fmt: skip


def _from_touches(table: _Table, channel: str, goal: Any) -> Journeys:
    """A user's journey ends at each conversion, and the touches after the last are one that did not convert."""
    sheet, request, notes = table.sheet, table.request, []
    request.allow(sheet, "a log of touches", ("channel", "conversions", "revenue"), ("episode", "time"))
    if not (people := table.find_all("episode")):
        raise table.lacks("episode", "whose touch each is")
    if not (clocks := table.find_all("time")) and "time" not in request.columns:
        in_order = ", or if each user's rows are in order, pass " + ColumnOption("time", False)
        raise table.lacks("time", "when each touch was", in_order)
    touches, channels, converts = _channels_and_conversions(table, channel, goal)
    user = request.episodes(sheet, people)
    rows = np.argsort(converts, kind="stable") if clocks else np.arange(len(sheet))  # at one time, touches come first
    time = request.times(sheet, clocks)[1] if clocks else None
    rows = rows[sorted_rows(user[rows], None if time is None else time[rows])]
    goes_on = np.append(np.diff(user[rows]) == 0, False)
    revenue, sold = table.revenue(converts), converts[rows]
    if (sold & goes_on).any() and not (goes_on & (sold != np.roll(sold, -1))).any():
        notes.append("All of a user's rows say alike whether they converted, which was read as one conversion.")
        sold &= ~goes_on
        revenue = revenue if revenue is None else _of_each_user(sheet, revenue, user)
    touches, last = touches[rows], positions(sold | ~goes_on)
    if time is not None and (ties := int((goes_on[:-1] & ~sold[1:] & (time[rows[1:]] == time[rows[:-1]])).sum())):
        notes.append(f"In {counted(ties, 'case')}, two touches have the same time. They keep the table's order.")
    won = sold[last].astype(np.float64)
    revenue = revenue if revenue is None else revenue[rows[last]]
    return Journeys(channels, np.append(0, last + 1), touches, won, 1 - won, revenue, tuple(notes))


def _channels_and_conversions(table: _Table, column: str, goal: Any) -> tuple[Index, Labels, Mask]:
    """Each row's channel, or -1 for a conversion that is no touch as well, and whether it is a conversion."""
    sheet, won = table.sheet, table.find("conversions")
    (touches,), channels = table.request.labels(sheet, [column], "channel")
    events, kinds = touches, channels
    if won and not (goal is None and sheet.holds_flags(won)):
        (events,), kinds = sheet.labels(won, blank=True)
    if won and goal is None and (events is touches or table.goal_among(kinds, None) < 0):
        converts = sheet.flags(won)
    elif (sale := table.goal_among(kinds, goal)) >= 0:
        converts = events == sale
    else:
        raise table.lacks("conversions", "which rows are conversions", ", or their channel with " + Option("goal"))
    no_channels = {*MISSING, *GOALS, *([] if goal is None else [_word(goal)])}
    touches[np.isin(touches, [i for i, name in enumerate(channels) if _word(name) in no_channels])] = -1
    refuse(sheet.fault(row, column, "no channel") for row in positions((touches < 0) & ~converts))
    return touches, channels, converts


def _of_each_user(sheet: Sheet, revenue: Vector, user: Index) -> Vector:
    """On each of a user's rows, the one amount that some or all of them have."""
    amounts = np.zeros(user.max() + 1)
    np.maximum.at(amounts, user, revenue)
    refuse(
        f"{sheet.place(row)}all of this user's rows are conversions, with different revenues.\n"
        "Mark only the rows at which a conversion happened."
        for row in positions((revenue > 0) & (revenue != amounts[user]))
    )
    return amounts[user]


def _tidied(journeys: Journeys) -> Journeys:
    """Without what is no touch, journeys that have none or that nobody took, and channels that are then unused."""
    offsets, touches, is_taken = journeys.offsets, journeys.touches, journeys.conversions + journeys.nulls > 0
    if touches.min() < 0 or not is_taken.all():
        is_kept = (touches >= 0) & np.repeat(is_taken, np.diff(offsets))
        offsets, touches = offsets_of(is_kept)[offsets], touches[is_kept]
    kept, used = np.diff(offsets) > 0, mask_of(touches, len(journeys.channels))
    notes = journeys.notes
    if direct := journeys.conversions[~kept].sum():
        notes += (f"Conversions that follow no touch go to no channel, and are left out: {direct:,.10g}.",)
    return Journeys(
        channels=Labels(journeys.channels.take(positions(used)).tolist(), "channel"),
        offsets=offsets[np.append(True, kept)].astype(np.int64),
        touches=touches if used.all() else (np.cumsum(used, dtype=np.int32) - 1)[touches],
        conversions=journeys.conversions[kept],
        nulls=journeys.nulls[kept],
        revenue=None if journeys.revenue is None else journeys.revenue[kept],
        notes=notes,
    )


def _word(label: Any) -> str:
    return str(label).strip("()").casefold()
