"""Giving transitions the rewards that stand in tables of their own."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from bellwright.model import NO_ACTION, ModelError
from bellwright.runtime.arrays import Index, Mask, Vector, positions
from bellwright.runtime.messages import Option
from bellwright.sources.layouts.listing import Heading, Listing
from bellwright.sources.layouts.names import (
    EARNING_WORDS,
    Earning,
    basis_in,
    earning_in,
    refuse_time,
    time_in_title,
    time_refusal,
)
from bellwright.sources.layouts.regions import Region
from bellwright.sources.layouts.reward_tables import (
    Amounts,
    LabelMatcher,
    RewardTable,
    earning_of,
    is_about_model,
    read_amounts,
    tables_in,
)
from bellwright.sources.layouts.spreads import Spreads, kind_of, read_spreads
from bellwright.tables import Sheet
from bellwright.tables.numbers import is_number
from bellwright.tables.spelling import key, words

Term = list[Amounts]  # one amount for each transition, from one table or from one for each action


class RewardRegion(NamedTuple):
    """Cells that hold no transitions."""

    region: Region
    kind: str = ""  # "reward" or "cost", if the user said that they hold that


class TableLocation(NamedTuple):
    """Where the transitions of one action begin."""

    worksheet: str
    line: int


def add_rewards(listing: Listing, regions: Iterable[RewardRegion], locations: Sequence[TableLocation]) -> None:
    """Add a reward for each table in these regions. `locations` has one for each action, if each has its own table."""
    states, actions = LabelMatcher(listing.states), LabelMatcher(listing.actions)
    found = [each for table in _tables(regions, states, actions) for each in read_amounts(table, states, actions)]
    found = _with_actions(found, actions, locations)
    for earning, terms in _as_rewards(_as_terms(found, listing), listing).items():
        listing.rewards[earning] = np.sum([_looked_up(term, listing) for term in terms], axis=0)
        for amounts in (amounts for term in terms for amounts in term if amounts.spreads):
            listing.spreads = listing.spreads.plus(_spreads(amounts, earning, listing))
        listing.headings[earning] = [_heading(amounts) for term in terms for amounts in term]
    listing.notes += tuple(note for amounts in found for note in _never_paid(amounts, listing))


def _heading(amounts: Amounts) -> Heading:
    """The heading of its column, or else the nearest title, that says when it is paid."""
    texts = [amounts.table.sheet.columns[amounts.columns[0]]] if len(amounts.columns) == 1 else []
    text = next(filter(basis_in, texts + amounts.table.titles), "")
    return Heading(
        text, "transition" if "successor" in amounts.codes else "state" if "state" in amounts.codes else None
    )


def _tables(regions: Iterable[RewardRegion], states: LabelMatcher, actions: LabelMatcher) -> Iterator[RewardTable]:
    """The tables that say that they hold rewards or costs. Any other is refused if it may, and left out if not."""
    by_sheet: dict[tuple[str, str], list[tuple[Region, RewardTable]]] = defaultdict(list)
    for whole, kind in regions:
        own = by_sheet[whole.body.origin, kind]
        for region, table in tables_in(whole, states, actions) if len(whole.body) else ():
            has_numbers = any(is_number(cell) for row in table.sheet.grid.head for cell in row)
            if any(kind_of(title) == "deviation" and earning_in(title) for title in table.titles[:1]) and not kind:
                region.leave()  # such as "Cost SD", which is no further cost
            elif len(table.sheet.header) > 1 and (has_numbers or any(map(earning_in, table.sheet.columns))):
                own.append((region, table._replace(titles=[*table.titles, kind])))
            else:
                region.leave()  # a legend
        if not len(whole.body):
            whole.leave()
    for (origin, kind), tables in by_sheet.items():
        if kind and not tables:
            raise ModelError(f"{origin or 'the frame'}: the table of {kind}s has no row with a label and a number.")
        are_relevant = [is_about_model(table.sheet, states, actions) for _, table in tables]
        for (region, table), is_relevant in zip(tables, are_relevant, strict=True):
            must_be_here = not any(are_relevant) and any(map(earning_in, (region.body.name, kind)))
            # One with neither known labels nor a header is likely a list of settings.
            if earning_of(table) and (is_relevant or must_be_here or any(table.sheet.columns[1:])):
                yield table
            else:
                _refuse_unexplained(table, is_relevant, states, actions)
                region.leave()


def _refuse_unexplained(table: RewardTable, is_relevant: bool, states: LabelMatcher, actions: LabelMatcher) -> None:
    sheet = table.sheet
    if is_relevant:
        refuse_time(sheet.place(), sheet.columns)
        for title in table.titles:
            if kind := time_in_title(title):
                raise time_refusal(sheet.place(), title, kind)
        raise ModelError(
            f"{sheet.place(np.arange(len(sheet)))}this table names the model's states or actions, or has their shape, "
            "but is not a matrix with a header, and does not say what it holds.\n"
            "If it holds rewards or costs, say so in a title or a heading. If it is no part of the model, leave it "
            "out by its title or its sheet with " + Option("ignore") + "."
        )
    if loose := [row for row, cells in enumerate(sheet.grid.head) if _is_amount(cells[0], states, actions)]:
        raise ModelError(
            f"{sheet.place(loose)}{sheet.grid.head[loose[0]][0]!r} stands alone, so it is not clear when it "
            "is paid.\nMake a table with a row for each action or state, and a column 'cost' or 'reward'."
        )


def _is_amount(name: Any, states: LabelMatcher, actions: LabelMatcher) -> bool:
    """Whether a setting is called "Cost" or "Repair cost", unlike "Cost of capital"."""
    return earning_in(name) is not None and (key(name) in EARNING_WORDS or name in states or name in actions)


def _with_actions(found: list[Amounts], actions: LabelMatcher, locations: Sequence[TableLocation]) -> list[Amounts]:
    """A table that names no action is about one alone if its title says so, or if each matrix has such a table."""
    owners = {
        i: _owner(amounts.table.sheet, locations) for i, amounts in enumerate(found) if "action" not in amounts.codes
    }
    for i, owner in owners.items():
        amounts = found[i]
        titled = [code for code in actions.find(amounts.table.titles).tolist() if code >= 0]
        worksheet = amounts.table.sheet.grid.name
        neighbours = {action for action, location in enumerate(locations) if location.worksheet == worksheet}
        if titled or (owner >= 0 and neighbours <= set(owners.values())):
            codes = np.full(len(amounts.columns) * len(amounts.table.sheet), titled[0] if titled else owner)
            earning = amounts.earning.plain() if amounts.earning.name in actions else amounts.earning
            found[i] = amounts._replace(earning=earning, codes=amounts.codes | {"action": codes})
    return found


def _owner(sheet: Sheet, locations: Sequence[TableLocation]) -> int:
    """The action whose transitions lie beside a table, or else nearest above it; or -1."""
    name, last = sheet.grid.name, sheet.grid.row_numbers[-1]
    above = [
        (location.line, action)
        for action, location in enumerate(locations)
        if location.worksheet == name and location.line < last
    ]
    return max(above)[1] if above else -1


def _as_terms(found: list[Amounts], listing: Listing) -> list[Term]:
    """Tables of one name belong together if they are about different actions. Otherwise each stands for itself."""
    by_name = defaultdict(list)
    for amounts in found:
        by_name[amounts.earning.name].append(amounts)
    terms = []
    for group in by_name.values():
        covered = [np.unique(amounts.codes.get("action", np.arange(-1, len(listing.actions)))) for amounts in group]
        are_disjoint = len(np.unique(np.concatenate(covered))) == sum(map(len, covered))
        terms += [group] if are_disjoint else [[amounts] for amounts in group]
    return terms


def _as_rewards(terms: list[Term], listing: Listing) -> dict[Earning, list[Term]]:
    """The model's rewards, each with the terms that add up to it. Two of one name are called after their titles."""
    rewards: dict[Earning, list[Term]] = {}
    for is_cost in (False, True):
        alike = [term for term in terms if term[0].earning.is_cost == is_cost]
        has_others = any(earning.is_cost == is_cost for earning in listing.rewards)
        are_paid_alike = not listing.is_timed or len({basis_in(_heading(term[0]).text) for term in alike}) == 1
        if len(alike) == 2 and not has_others and are_paid_alike and _add_up(alike[0][0], alike[1][0]):
            earning = alike[0][0].earning.plain()
            rewards[earning] = alike
            terms = [term for term in terms if term[0].earning.is_cost != is_cost]
            listing.notes += (f"The {earning.name} of a step is that of its state plus that of its action.",)
    names = [earning.name for earning in (*listing.rewards, *rewards, *(term[0].earning for term in terms))]
    for term in terms:
        earning, table = term[0].earning, term[0].table
        if names.count(earning.name) > 1:
            shared = {"", *(title for other in terms if other is not term for title in other[0].table.titles)}
            earning = earning._replace(name=next((t for t in table.titles if t not in shared), earning.name))
        if earning.name in {known.name for known in (*listing.rewards, *rewards)}:
            raise ModelError(
                f"{table.sheet.place(0)}the {earning.name!r} is given here and elsewhere.\n"
                "Keep one, or give each table a title of its own. One that is about a single action needs its name."
            )
        rewards[earning] = [term]
    return rewards


def _add_up(one: Amounts, other: Amounts) -> bool:
    """Whether one is by state and one by action, so that neither can include the other, and both are plainly alike."""
    kind = one.earning.plain().name
    are_alike = all({kind, kind + "s"} & set(words(each.earning.name)) for each in (one, other))
    are_by_each = {tuple(one.codes), tuple(other.codes)} == {("state",), ("action",)}
    return are_by_each and are_alike and _units(one) == _units(other)


def _units(amounts: Amounts) -> set[str]:
    headings = [*amounts.table.titles, amounts.table.sheet.columns[amounts.columns[0]]]
    return set(re.findall(r"[(\[]([^()\[\]]*)[)\]]", " ".join(headings)))


def _never_paid(amounts: Amounts, listing: Listing) -> Iterator[str]:
    """People expect the cost of a terminal state to be paid on entering it."""
    if amounts.codes.keys() == {"state"}:
        sheet, states = amounts.table.sheet, amounts.codes["state"]
        numbers = np.concatenate([sheet.parse(column).numbers for column in amounts.columns])
        for cell in positions((np.abs(numbers) > 0) & ~np.isin(states, listing.state[_earners(amounts, listing)]))[:1]:
            yield (
                f"{sheet.place(cell % len(sheet))}no step leaves state {listing.states[states[cell]]!r}, so its "
                f"{amounts.earning.plain().name} is never paid. To count it, add it to the transitions that enter it."
            )


def _earners(amounts: Amounts, listing: Listing) -> Mask:
    """The transitions that need an amount. With rates, a state accrues one even if it is never left."""
    if not listing.are_rates:
        return np.asarray(listing.weights != 0)
    return np.asarray((listing.weights > 0) | ("successor" not in amounts.codes))


def _looked_up(term: Term, listing: Listing) -> Vector:
    """What each transition earns. A cell that no transition needs may say anything."""
    earned, cells = np.full(len(listing.state), np.nan), []
    for amounts in term:
        sheet = amounts.table.sheet
        numbers = [np.where(sheet.blanks(i), amounts.blank, sheet.parse(i).numbers) for i in amounts.columns]
        cells.append(cell := _cells(amounts, listing))
        earned[cell >= 0] = np.concatenate(numbers)[cell[cell >= 0]]

    def describe(entry: int) -> str:
        for amounts, cell in zip(term, cells, strict=True):
            sheet = amounts.table.sheet
            i, row = divmod(int(cell[entry]), len(sheet))
            if cell[entry] >= 0 and (cause := sheet.parse(amounts.columns[i]).cause(row)):
                return sheet.fault(row, amounts.columns[i], cause)
        first, state, action = term[0], listing.state[entry], listing.action[entry]
        what = listing.name(state, action if "action" in first.codes else NO_ACTION)
        if "state" not in first.codes and action != NO_ACTION:
            what = f"action {listing.actions[action]!r}"
        if "successor" in first.codes:
            what += f", next state {listing.states[listing.successor[entry]]!r}"
        return f"{first.table.sheet.place()}there is no {first.earning.plain().name} for {what}. Add one, if only 0."

    listing.complain(np.isnan(earned) & _earners(term[0], listing), describe, listing.state)
    return earned


def _spreads(amounts: Amounts, earning: Earning, listing: Listing) -> Spreads:
    """For each transition, from the columns beside those of the amounts."""
    sheet, spreads = amounts.table.sheet, Spreads()
    position, row = np.divmod(_cells(amounts, listing), len(sheet))
    for i, column in enumerate(amounts.columns):
        own = read_spreads(sheet, amounts.spreads or {}, {sheet.columns[column]: earning.name})
        spreads = spreads.plus(own.taken(np.where(position == i, row, -1)))
    return spreads


def _cells(amounts: Amounts, listing: Listing) -> Index:
    """For each transition, the cell that is about it, or -1."""
    sheet = amounts.table.sheet
    given, wanted = np.zeros(len(sheet) * len(amounts.columns), np.int64), np.zeros(len(listing.state), np.int64)
    # Number the combinations that occur, role by role, so that no product of sizes can overflow.
    for role, codes in amounts.codes.items():
        size = np.int64(len(listing.actions if role == "action" else listing.states) + 1)
        occurring, given = np.unique(given * size + codes, return_inverse=True)
        keys = wanted * size + getattr(listing, role)
        wanted = np.minimum(occurring.searchsorted(keys), len(occurring) - 1)
        wanted[occurring[wanted] != keys] = -1
    if len(repeats := positions(np.bincount(given) > 1)):
        rows = positions(given == repeats[0]) % len(sheet)
        raise ModelError(f"{sheet.place(rows)}the same {amounts.earning.plain().name} is given twice. Keep one.")
    return np.append(np.argsort(given), -1)[wanted]
