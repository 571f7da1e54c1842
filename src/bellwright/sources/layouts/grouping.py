"""From a listing to a model: grouping its entries by pair, and scaling their weights to probabilities."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice
from typing import Any

import numpy as np

from bellwright.model import Draft, Model, ModelError, Rows, assemble
from bellwright.model.diagnose import NEAR, is_cumulative, is_transposed
from bellwright.model.errors import LISTED_PROBLEMS, refuse
from bellwright.model.per_state import distribution_over
from bellwright.model.uncertainty import Uncertainty
from bellwright.runtime.arrays import Index, Vector, mask_of, positions
from bellwright.runtime.messages import Option, options_in
from bellwright.runtime.threads import gather
from bellwright.sources.endings import with_endings
from bellwright.sources.layouts.listing import Listing, unit_of
from bellwright.sources.layouts.timing import with_time
from bellwright.sources.layouts.transitions import ESTIMATED
from bellwright.sources.layouts.withdrawals import is_withdrawn


def listed_model(listing: Listing, terminal: Any, start: Any, normalize: bool, paid: str | None = None) -> Model:
    """Check a listing and make a model of it. One error holds the faults of its cells and those of its rows."""
    states, ends = listing.states, listing.terminal_states(terminal)
    faults = list(dict.fromkeys(islice(listing.problems(ends), LISTED_PROBLEMS)))
    if not len(listing.state) and not ends.all():
        refuse(faults or [f"{listing.origin or 'the table'} has no transitions."])
    start = listing.start if start is None else listing.states_named(start)
    order, firsts = _by_pair(listing)

    def ordered(column: Any) -> Any:
        return column if order is None else gather(column, order)

    leaders = firsts if order is None else order[firsts]
    draft = Draft(
        states=states,
        actions=listing.actions,
        pair_state=listing.state[leaders],
        pair_action=listing.action[leaders],
        rows=Rows.of(np.append(firsts, len(listing.state)), ordered(listing.successor), ordered(listing.weights)),
        costs=[earning.name for earning in listing.rewards if earning.is_cost],
        terminal=ends if ends.any() else (),
        sets=listing.sets,
        discount=listing.discount,
        notes=listing.notes,
        form="table",
        total=100 if listing.has_percent_signs else 1,
        origin=listing.origin,
        locate=lambda entries: listing.locate(entries if order is None else order[entries]),
    )
    written = draft.rows
    if listing.are_rates:
        refuse(faults)  # a rate that is not known would only fault the diagonal too
        draft.rows, are_counts = written._replace(probabilities=_or_zero(written.probabilities)), False
    else:
        draft, are_counts = _as_probabilities(draft, listing.are_counts, normalize)
        if are_counts and listing.may_be_rates and not faults and listing.weights.min() >= 0:
            _refuse_whole_rates(listing)
    # Cells at fault have been reported, and must not be again.
    rewards = {earning.name: ordered(_or_zero(numbers)) for earning, numbers in listing.rewards.items()}
    try:
        what = f"the start in {listing.origin or 'the table'}" if start is listing.start else "the start"
        draft.start = None if start is None else distribution_over(states, start, what)
        if listing.ends is not None:
            draft = with_endings(replace(draft, entry_rewards=rewards), ordered(listing.ends))
        if listing.is_timed:
            draft = with_time(replace(draft, entry_rewards=rewards), listing, ordered, paid)
        model = assemble(draft if listing.is_timed else _with_rewards(draft, rewards), normalize=normalize)
    except ModelError as error:
        raise _refusal(chain(faults, _with_ways_out(listing, error.problems))) from None
    refuse(faults)
    counts = written.probabilities if are_counts else None
    if counts is None and listing.seen is not None:
        counts = _counts_behind(written, _or_zero(ordered(listing.seen)))
    if listing.is_timed or (counts is None and not listing.spreads.parts):
        return model
    spreads = tuple(part.moved(ordered) for part in listing.spreads.parts)
    # A model keeps the order of the entries, but for zeros and the rows of terminal states.
    is_kept = (written.probabilities > 0) & ~model.terminal[ordered(listing.state)]
    known = Uncertainty(counts, spreads, problems=listing.spreads.problems).moved(lambda numbers: numbers[is_kept])
    return model.known_to(known.outside(model.terminal, model.transitions))


def _refuse_whole_rates(listing: Listing) -> None:
    """Of those who were counted, some mostly stayed where they were. A table of rates has no such entry."""
    moves = (listing.weights > 0) & (listing.state != listing.successor)
    stays = (listing.weights > 0) & ~moves
    if moves.any() and not np.isin(listing.state[stays], listing.state[moves]).any():
        raise ModelError(
            f"{listing.place()}no state leads to itself, so these whole numbers may be rates or counts.\n"
            "If they are rates in continuous time, pass " + Option("rates", True) + ". If they count the steps that "
            "were seen, pass " + Option("rates", False) + "."
        )  # fmt: skip


def _counts_behind(rows: Rows, seen: Vector) -> Vector | None:
    """The counts that stand beside probabilities, if those are their shares."""
    totals, sums = (np.repeat(rows.sums(numbers), np.diff(rows.offsets)) for numbers in (seen, rows.probabilities))
    expected = rows.probabilities * totals / np.where(sums > 0, sums, 1)
    return expected if (np.abs(seen - expected) <= NEAR * totals).all() else None


def _refusal(problems: Iterable[str]) -> ModelError:
    return ModelError(*list(dict.fromkeys(problems))[:LISTED_PROBLEMS])


def _or_zero(numbers: Vector) -> Vector:
    return np.where(missing, 0, numbers) if (missing := np.isnan(numbers)).any() else numbers


def _as_probabilities(draft: Draft, are_counts: bool | None, normalize: bool) -> tuple[Draft, bool]:
    """And whether they were counts: whole numbers that sum to neither 1 nor, as percentages do, to 100."""
    offsets, successors, given = draft.rows
    weights = _or_zero(given)
    with np.errstate(all="ignore"):
        sums, lengths = draft.rows.sums(weights), np.diff(offsets)
        unit = None if are_counts else _unit(draft, weights, sums, may_count=are_counts is None, normalize=normalize)
        if unit is None:
            weights = np.where(weights > 0, weights / np.repeat(np.where(sums > 0, sums, 1), lengths), weights)
            sums = np.where(sums > 0, 1.0, sums)
            draft.notes = tuple(dict.fromkeys((*draft.notes, ESTIMATED)))
        elif unit == 100:
            weights, sums, draft.total = weights / 100, sums / 100, 100
        if weights is not given and (missing := np.isnan(given)).any():  # stand-ins, so as not to fault the sum too
            shares = np.maximum(1 - sums, 0) / draft.rows.sums(missing.astype(np.float64))
            weights[missing] = np.nan_to_num(np.repeat(shares, lengths)[missing])
    return replace(draft, rows=Rows.of(offsets, successors, weights)), unit is None


def _unit(draft: Draft, weights: Vector, sums: Vector, *, may_count: bool, normalize: bool) -> int | None:
    """What the rows are meant to sum to, or None for counts."""
    live = sums[sums > 0]
    near_hundred = 2 * np.sum(np.abs(live / 100 - 1) <= NEAR)
    if near_hundred > len(live) or (near_hundred == len(live) > 0 and live.max() < 150):
        return 100
    if may_count and (weights == np.rint(weights)).all() and (normalize or weights.max(initial=0) > 1):
        # An absorbing state may be typed as a lone 1 among counts.
        near_one = np.abs(sums[(sums > 0) & (np.diff(draft.rows.offsets) > 1)] - 1) <= NEAR
        if np.sum(live > (1 if normalize else 2)) > near_one.sum():
            is_other = is_transposed(draft, weights, sums, sums > 0, 100) or is_cumulative(draft.rows, 100)
            return 100 if is_other else None
    middle = np.sort(live)[(len(live) - 1) // 2 : len(live) // 2 + 1]  # `np.median` is slow to import what it needs
    return 100 if len(live) and 50 < middle.mean() < 150 else 1


def _with_rewards(draft: Draft, rewards: dict[str, Vector]) -> Draft:
    """Rewards that are the same for all of a pair's outcomes go by pair, which lets equal rows be shared."""
    starts = draft.rows.offsets[:-1]
    for numbers in rewards.values():
        changes = numbers[1:] != numbers[:-1]
        changes[starts[1:] - 1] = False
        if changes.any():
            return replace(draft, entry_rewards=rewards)
    return replace(draft, entry_rewards={}, pair_rewards={name: numbers[starts] for name, numbers in rewards.items()})


def _with_ways_out(listing: Listing, problems: Iterable[str]) -> Iterator[str]:
    """What leads nowhere in a matrix may be an unused state, or a column of something else beside counts."""
    if not listing.is_matrix:
        yield from problems
        return
    is_entered = mask_of(listing.successor[listing.weights > 0], len(listing.states))
    is_rowless = ~mask_of(listing.state, len(listing.states))
    may_be_other = is_rowless & (unit_of(listing.row_sums()) is None)
    lost = list(filter(is_withdrawn, listing.states.take(positions(is_rowless)).tolist()))
    for problem in problems:
        ends = [option.value[0] for option in options_in(problem) if option.keyword == "terminal"]
        if ends and lost and not listing.are_rates:  # even at a default, which spreading makes terminal
            problem += (
                f" If {lost[0]!r} holds those lost from sight, share them out with " + Option("spread", lost) + "."
            )
        elif ends and (may_be_other | ~is_entered)[listing.states.index(ends[0])]:
            problem += " If it is no state, leave it out with " + Option("ignore", ends) + "."
        yield problem


def _by_pair(listing: Listing) -> tuple[Index | None, Index]:
    """The entries in order of state and action, or None if they are, and where each pair's begin in that order."""
    keys, order = listing.pairs(), None
    if (keys[1:] < keys[:-1]).any():
        bits = len(keys).bit_length()
        if int(keys.max()).bit_length() + bits > 62:
            keys = np.unique(keys, return_inverse=True)[1]
        # Sorting each key with its entry's number below it is stable, and several times as fast as argsort.
        order = np.arange(len(keys))
        keys <<= bits
        keys |= order
        keys.sort()
        np.bitwise_and(keys, (1 << bits) - 1, out=order)
        keys >>= bits
    return order, np.flatnonzero(np.append(len(keys) > 0, keys[1:] != keys[:-1]))
