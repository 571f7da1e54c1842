"""Rates and durations in a table: telling them from probabilities, and telling when each reward is paid."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import PurePath
from typing import Any

import numpy as np

from bellwright.model import Draft, Labels, ModelError
from bellwright.model.diagnose import NEAR
from bellwright.model.errors import refuse
from bellwright.runtime.arrays import Index, Mask, Vector, owners, positions, sums_by
from bellwright.runtime.messages import ColumnOption, Option
from bellwright.sources.layouts import names
from bellwright.sources.layouts.listing import Listing, unit_of
from bellwright.sources.layouts.names import ONCE, PER_TIME, Earning, Named
from bellwright.tables import Sheet
from bellwright.tables.cells import filled
from bellwright.tables.grid import HEAD_ROWS
from bellwright.tables.spelling import key, words

YEARS = np.arange(1950, 2100)
ROUNDED_STAY = 0.05  # by what share a typed mean stay may miss the one that the probabilities give
_IN_PERCENT = re.compile(r"(?<!\d)(?<!\d )%|per ?cent", re.IGNORECASE)
_SUFFIX = re.compile(rf"(.+) ({PER_TIME}|{ONCE})")  # as `write` heads the two parts of one reward


def heed_titles(part: Listing, rows: Sequence[Sequence[Any]], worksheet: str, named: Named) -> None:
    """What stands above a table may say that its numbers are percentages or rates, and so no counts."""
    titles = [cell for row in rows for cell in filled(row) if isinstance(cell, str)]
    said = {word for title in titles for word in words(title)}
    if part.are_counts is None and said.isdisjoint(names.COUNT_WORDS):
        says_shares = not said.isdisjoint(names.SHARE_WORDS) or any("%" in title for title in titles)
        part.are_counts = False if says_shares else None
    titles.append(worksheet)
    hints = [*titles, PurePath(part.origin.split(", sheet ")[0]).stem]
    lengthy = [title for title in hints if names.time_in_title(title) == "duration"]
    if lengthy and unit_of(part.row_sums()) is None:
        raise names.time_refusal(part.place(), lengthy[0], "duration")
    part.are_rates = _are_rates(part, titles, hints, named) if named.rates is None else named.rates
    if not part.are_rates:
        are_seen = any(names.speaks_of_shares(hint) for hint in hints)
        part.may_be_rates = named.rates is None and part.are_counts is None and not are_seen
        return
    for title in filter(names.has_scale, titles):
        raise _scale_refusal(part.place(), title)
    part.are_counts, part.period = False, next(filter(None, map(names.period_in, reversed(titles))), None)
    if not part.has_percent_signs and any(map(_IN_PERCENT.search, titles)):
        part.weights = part.weights / 100
        part.notes += ("The rates were read as percentages.",)
    if part.is_matrix:
        refuse(
            f"{part.place(entry)}{part.name(part.state[entry], part.action[entry])} has {part.weights[entry]:g} on "
            "the diagonal, where rates have 0 or minus the sum of the others.\n"
            "If these are probabilities, pass " + Option("rates", False) + ". If they are rates, clear the diagonal."
            for entry in positions((part.state == part.successor) & (part.weights > 0))[:1]
        )


def _scale_refusal(place: str, said: str) -> ModelError:
    return ModelError(
        f"{place}{said!r} puts the rates on another scale.\n"
        "Convert them to events for each individual in one unit of time, and change those words."
    )


def _are_rates(part: Listing, titles: list[str], hints: list[str], named: Named) -> bool:
    """A generator says so itself. A rating agency's "transition rates" are shares, which shows in their sums."""
    rated = [title for title in hints if names.time_in_title(title) == "rate" or names.time_in(title) == "rate"]
    if not part.is_matrix and part.weight_name not in rated and key(part.weight_name) in names.WEIGHT_KEYS:
        return False
    if not rated and not (part.weights < 0).any():
        return False
    is_own = part.state == part.successor
    stays = is_own & (part.weights > 0)
    if (is_own & (part.weights < 0)).any() and not stays.any():
        return True
    if not rated:
        return False
    is_free = named.probability is None
    are_whole = bool(stays.any() and unit_of(part.row_sums()))
    if is_free and not part.is_matrix and names.is_intensity(part.weight_name):
        return not (are_whole and "hazard" in key(part.weight_name))  # which in discrete time is a probability
    if are_whole:
        return False
    # Some write a generator's diagonal without its sign.
    is_half = np.allclose(2 * part.weights[stays], sums_by(part.state, part.weights)[part.state[stays]], NEAR, 0)
    if part.is_matrix and (stays & (np.bincount(part.state)[part.state] > 1)).any() and not is_half:
        return False
    text = " ".join(titles)
    says_otherwise = part.has_percent_signs or _IN_PERCENT.search(text) or names.speaks_of_shares(text)
    is_plain = is_free and any(map(names.surely_rates, titles)) and not says_otherwise
    if is_plain and not may_be_shares(part.pairs(), is_own, part.weights):
        return True
    raise ModelError(
        f"{part.place()}{rated[0]!r} suggests rates, but the numbers may as well be shares or counts for one step.\n"
        "If they are rates in continuous time, pass " + Option("rates", True) + ". If not, pass "
        + Option("rates", False) + ", and give each state its chance of staying."
    )  # fmt: skip


def may_be_shares(pairs: Index, is_own: Mask, rates: Vector) -> bool:
    """Whether "rate" leaves these in doubt: a state leads to itself, or half the rows that branch sum to 1 or 100."""
    if (is_own & (rates > 0)).any():
        return True
    moves = rates > 0
    row = np.unique(pairs[moves], return_inverse=True)[1]
    sums, branches = sums_by(row, rates[moves]), np.bincount(row) > 1
    return bool(branches.any()) and any(
        sums.max() <= unit * (1 + NEAR) and 2 * np.isclose(sums[branches], unit, NEAR, 0).sum() >= branches.sum()
        for unit in (1, 100)
    )


def duration_column(sheet: Sheet, named: Named, others: Iterable[str], *, are_counts: bool = False) -> str | None:
    """The column of durations: the one that the user named, or the only one of the `others` that surely has them."""
    if named.duration is not None:
        return sheet.require((), named.duration)
    if are_counts:  # beside which it may be the time that all those transitions took together
        return None
    found = [name for name in others if names.surely_durations(name) and not _is_prose(sheet, name)]
    return found[0] if len(found) == 1 else None


def holds_times(sheet: Sheet, column: str) -> bool:
    """Steps that all take 1 are what a model has anyway. A "time" that is a year or no number says when."""
    if not sheet.has_numbers(column):
        return words(column)[-1] != "time" and not _is_prose(sheet, column) and not sheet.blanks(column).all()
    numbers = sheet.parse(column).numbers
    return bool((numbers != 1).any() and not np.isin(numbers, YEARS).all())


def _is_prose(sheet: Sheet, column: str) -> bool:
    """Words, or "1 year" all the way down, which only says what a step is."""
    cells = set(filled(sheet.take(slice(HEAD_ROWS)).values(column)))
    if not cells or sheet.has_numbers(column):
        return False
    return len(cells) == 1 or not any(re.search(r"\d", str(cell)) for cell in cells)


def refuse_derived_durations(listing: Listing, column: str) -> None:
    """Beside a chain, people list how many steps a stay lasts, 1 / (1 - p). That is no length of one step."""
    assert listing.durations is not None
    stays = positions((listing.state == listing.successor) & (listing.weights > 0))
    if not len(stays):
        return
    row = listing.pair_numbers()
    leaving = 1 - listing.weights[stays] / sums_by(row, np.nan_to_num(listing.weights))[row[stays]]
    products = (listing.durations[stays] * leaving)[leaving > 0]
    # Under the heading that `write` gives, one match may be chance.
    is_telling = len(set(listing.durations[stays][leaving > 0].tolist()) - {1}) > (key(column) == "duration")
    if is_telling and np.allclose(products, 1, ROUNDED_STAY, 0):
        raise ModelError(
            f"{listing.place()}{column!r} is the mean number of steps before a state is left, which follows from the "
            "probabilities.\nLeave it out with " + Option("ignore", column) + ". If each single transition does take "
            "that long, pass " + ColumnOption("duration", column) + "."
        )  # fmt: skip


def refuse_other_weights(listing: Listing, sheet: Sheet, is_guess: bool) -> None:
    """A "rate" may be one of interest, beside a column that says where each row leads."""
    pair = listing.pair_numbers() if listing.unread else listing.state
    for name in listing.unread:
        is_rival = key(name) in names.WEIGHT_KEYS
        if is_guess and not is_rival and pair.max(initial=0) + 1 < len(pair):
            numbers, own = np.nan_to_num(sheet.parse(name).numbers), np.zeros(len(pair))
            own[pair] = listing.weights
            goes_by_state = (own[pair] == listing.weights).all() and not names.is_intensity(listing.weight_name)
            is_rival = unit_of(sums_by(pair, numbers)) is not None or bool(goes_by_state and numbers.min() >= 0)
        if is_rival:
            raise ModelError(
                f"{listing.place()}there is a column {name!r} beside the rates. If it says where each event leads, "
                "multiply the two. If the rates are whole without it, pass " + Option("ignore", name) + ".\n"
                f"If {listing.weight_name!r} is no rate of transitions, pass " + ColumnOption("probability", name)
                + " and " + Option("ignore", listing.weight_name) + "."
            )  # fmt: skip


def refuse_rivals(sheet: Sheet, others: Iterable[str], column: str) -> None:
    """Beside the `column` of rates or durations, another may hold more rates, or put each row in a unit of its own."""
    for name in filter(None, others):
        head = filled(sheet.take(slice(HEAD_ROWS)).values(name))
        has_units = key(name) in names.UNIT_KEYS or (head and all(names.unit_in(str(cell)) for cell in head))
        units = sheet.labels(name, blank=True)[1] if has_units else Labels(0)
        if len(units) == 1 and names.has_scale(said := f"{name} {units[0]}"):
            raise _scale_refusal(sheet.place(), said)
        if len(units) > 1:
            raise ModelError(
                f"{sheet.place()}the column {name!r} has {units}, but all of {column!r} must be in one unit of time.\n"
                "Convert them. If they are, leave that column out with " + Option("ignore", name) + "."
            )
        if names.surely_rates(name) and sheet.has_numbers(name):
            raise names.time_refusal(sheet.place(), name, "rate")


def with_time(draft: Draft, listing: Listing, ordered: Callable[[Any], Any], paid: str | None) -> Draft:
    """The draft with the listing's rates or durations, and each of its `entry_rewards` paid once or per time."""
    durations = None if listing.durations is None else ordered(np.nan_to_num(listing.durations, nan=1))
    if listing.are_rates and durations is not None:
        raise ModelError(
            f"{listing.place()}a model has rates or durations. Leave one out with " + Option("ignore") + "."
        )
    parts: dict[str, dict[str, Vector]] = {ONCE: {}, PER_TIME: {}}
    kinds: dict[str, bool] = {}
    notes, is_used = list(draft.notes), False
    for earning in listing.rewards:
        numbers = draft.entry_rewards[earning.name]
        per_pair, differing = _by_pair(draft, numbers)
        name, basis = _stated_basis(listing, earning)
        if basis is None:
            basis, is_used = paid or _usual_basis(listing, earning, numbers, len(differing) > 0), True
            manner = "accrues per unit of time" if basis == PER_TIME else "is paid once for each transition"
            other = Option("paid", ONCE if basis == PER_TIME else PER_TIME)
            notes += [] if paid else [f"{name!r} {manner}. If that is not meant, pass " + other + "."]
        if kinds.setdefault(name, earning.is_cost) != earning.is_cost or name in parts[basis]:
            raise ModelError(f"{listing.place()}two rewards or costs would be called {name!r}. Rename one.")
        if basis == PER_TIME:
            _check_accrual(draft, listing, earning, differing)
        parts[basis][name] = per_pair if basis == PER_TIME else numbers
    if paid is not None and not is_used:
        raise ModelError(
            f"{listing.place()}no reward leaves open when it is paid, so " + Option("paid") + " has no use."
        )
    return replace(
        draft,
        rates=listing.are_rates,
        durations=durations,
        entry_rewards=parts[ONCE],
        time_rewards=parts[PER_TIME],
        costs=[name for name, is_cost in kinds.items() if is_cost],
        notes=tuple(notes),
    )


def has_both_parts(listing: Listing) -> bool:
    """Whether a heading is one that `write` gives a model with durations."""
    return any(_SUFFIX.fullmatch(earning.name) for earning in listing.rewards)


def _by_pair(draft: Draft, numbers: Vector) -> tuple[Vector, Index]:
    """Each pair's number, and the possible transitions that have another."""
    pair, possible = owners(draft.rows.offsets), positions(draft.rows.probabilities > 0)
    per_pair = numbers[draft.rows.offsets[:-1]]
    per_pair[pair[possible[::-1]]] = numbers[possible[::-1]]
    return per_pair, possible[numbers[possible] != per_pair[pair[possible]]]


def _stated_basis(listing: Listing, earning: Earning) -> tuple[str, str | None]:
    """The name of a reward, and when its headings say that it is paid."""
    if match := _SUFFIX.fullmatch(earning.name):
        return match[1], match[2]
    stated = {names.basis_in(heading.text) for heading in listing.headings[earning]}
    if len(stated) > 1:
        raise ModelError(
            f"{listing.place()}the headings of {earning.name!r} differ on when it is paid.\n"
            f"End each with '{PER_TIME}' or '{ONCE}'."
        )
    return earning.name, stated.pop()


def _usual_basis(listing: Listing, earning: Earning, numbers: Vector, varies: bool) -> str:
    """As in `from_rates`, what goes by state accrues. A list does not show by what its column goes."""
    by = {heading.by for heading in listing.headings[earning]}
    if not listing.are_rates or varies or by == {"transition"} or not numbers.any():
        return ONCE
    if by == {"state"}:
        return PER_TIME
    kind = earning.plain().name
    raise ModelError(
        f"{listing.place()}{earning.name!r} may accrue per unit of time, or be paid once for each transition.\n"
        f"Head it '{kind} {PER_TIME}' or '{kind} {ONCE}', or pass " + Option("paid", PER_TIME) + " or "
        + Option("paid", ONCE) + "."
    )  # fmt: skip


def _check_accrual(draft: Draft, listing: Listing, earning: Earning, differing: Index) -> None:
    refuse(
        f"{draft.place(draft.rows.entries(np.array([pair])))}{earning.name!r} accrues per unit of time, so it must be "
        f"the same on every row of {draft.name(pair)}."
        for pair in np.unique(draft.rows.offsets.searchsorted(differing, "right") - 1)
    )
    for heading in listing.headings[earning]:
        period = names.period_in(heading.text)
        if period and listing.period and period != listing.period:
            raise ModelError(
                f"{listing.place()}{earning.name!r} is per {period}, but the model's time is in {listing.period}s.\n"
                f"Give it per {listing.period}."
            )
