"""From a listing to a model: grouping its entries by pair, and scaling their weights to probabilities."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice
from typing import Any

import numpy as np

from bellwright.model import Draft, Labels, Model, ModelError, Rows, assemble
from bellwright.model.errors import LISTED_PROBLEMS, refuse
from bellwright.model.labels import SEARCHED_LABELS
from bellwright.model.per_state import distribution_over
from bellwright.runtime.arrays import Vector
from bellwright.runtime.messages import ColumnOption
from bellwright.sources.endings import with_endings
from bellwright.sources.layouts.listing import Listing
from bellwright.sources.layouts.pairing import paired
from bellwright.sources.layouts.transitions import ESTIMATED
from bellwright.tables.spelling import key

_HOW_TO_NAME = (
    "Name any that matters with "
    + ColumnOption("action")
    + ", "
    + ColumnOption("reward")
    + " or "
    + ColumnOption("cost")
    + "."
)
NEAR = 0.025  # rows that sum to 1 or to 100 within this share are taken as meant to


def listed_model(listing: Listing, terminal: Any, start: Any, normalize: bool) -> Model:
    """Check a listing and make a model of it. One error holds the faults of its cells and those of its rows."""
    states, ends = listing.states, listing.terminal_states(terminal)
    faults = list(dict.fromkeys(islice(listing.problems(ends), LISTED_PROBLEMS)))
    if not len(listing.state) and not ends.all():
        refuse(faults or [f"{listing.origin or 'the table'} has no transitions."])
    start = listing.start if start is None else listing.states_named(start)
    pairs = paired(listing.state, listing.action, len(states), len(listing.actions))
    draft = Draft(
        states=states,
        actions=listing.actions,
        pair_state=pairs.state,
        pair_action=pairs.action,
        rows=Rows.of(pairs.offsets, pairs.ordered(listing.successor), pairs.ordered(listing.weights)),
        costs=[earning.name for earning in listing.rewards if earning.is_cost],
        terminal=ends if ends.any() else (),
        sets=listing.sets,
        discount=listing.discount,
        notes=listing.notes + _unread_note(listing),
        form="table",
        origin=listing.origin,
        locate=lambda entries: listing.locate(pairs.as_written(entries)),
    )
    draft = _as_probabilities(draft, listing.are_counts)
    # Cells at fault have been reported, and must not be again.
    rewards = {earning.name: pairs.ordered(_or_zero(numbers)) for earning, numbers in listing.rewards.items()}
    try:
        what = f"the start in {listing.origin or 'the table'}" if start is listing.start else "the start"
        draft.start = None if start is None else distribution_over(states, start, what)
        if listing.ends is not None:
            draft = with_endings(replace(draft, entry_rewards=rewards), pairs.ordered(listing.ends))
        model = assemble(_with_rewards(draft, rewards), normalize=normalize)
    except ModelError as error:
        raise _refusal(chain(faults, _with_causes(listing, draft, error.problems))) from None
    refuse(faults)
    return model


def _unread_note(listing: Listing) -> tuple[str, ...]:
    """Other columns are of no interest, unless one of them may hold the rewards or the actions."""
    may_matter = not listing.rewards or (listing.are_counts and not len(listing.actions))
    return (
        (f"These columns were not read: {Labels(listing.unread)}. " + _HOW_TO_NAME,)
        if listing.unread and may_matter
        else ()
    )


def _refusal(problems: Iterable[str]) -> ModelError:
    return ModelError(*list(dict.fromkeys(problems))[:LISTED_PROBLEMS])


def _or_zero(numbers: Vector) -> Vector:
    return np.where(missing, 0, numbers) if (missing := np.isnan(numbers)).any() else numbers


def _as_probabilities(draft: Draft, are_counts: bool | None) -> Draft:
    """Percentages are told by their sums, and a matrix of counts by whole numbers that sum to neither 1 nor 100."""
    offsets, successors, given = draft.rows
    weights = _or_zero(given)
    with np.errstate(all="ignore"):
        sums, lengths = draft.rows.sums(weights), np.diff(offsets)
        live = sums[sums > 0]
        # An absorbing state may be typed as a lone 1 among counts.
        near_one = np.abs(sums[(sums > 0) & (lengths > 1)] - 1) <= NEAR
        if not are_counts and len(live) and np.mean(np.abs(live / 100 - 1) <= NEAR) >= 0.5:
            weights, sums = weights / 100, sums / 100
        elif are_counts or (are_counts is None and _look_like_counts(weights) and np.sum(live > 2) > near_one.sum()):
            weights = np.where(weights > 0, weights / np.repeat(np.where(sums > 0, sums, 1), lengths), weights)
            sums = np.where(sums > 0, 1.0, sums)
            draft.notes = tuple(dict.fromkeys((*draft.notes, ESTIMATED)))
        if weights is not given and (missing := np.isnan(given)).any():  # stand-ins, so as not to fault the sum too
            shares = np.maximum(1 - sums, 0) / draft.rows.sums(missing.astype(np.float64))
            weights[missing] = np.nan_to_num(np.repeat(shares, lengths)[missing])
    return replace(draft, rows=Rows.of(offsets, successors, weights))


def _look_like_counts(weights: Vector) -> bool:
    return bool((weights == np.rint(weights)).all() and weights.max(initial=0) > 1)


def _with_rewards(draft: Draft, rewards: dict[str, Vector]) -> Draft:
    """Rewards that are the same for all of a pair's outcomes go by pair, which lets equal rows be shared."""
    starts = draft.rows.offsets[:-1]
    for numbers in rewards.values():
        changes = numbers[1:] != numbers[:-1]
        changes[starts[1:] - 1] = False
        if changes.any():
            return replace(draft, entry_rewards=rewards)
    return replace(draft, entry_rewards={}, pair_rewards={name: numbers[starts] for name, numbers in rewards.items()})


def _with_causes(listing: Listing, draft: Draft, problems: Iterable[str]) -> Iterator[str]:
    """The problems, each with its likely cause where the table as a whole shows one."""
    _, successors, probabilities = draft.rows
    arriving = np.bincount(successors, probabilities)
    is_transposed = np.allclose(arriving, 1, atol=NEAR) and not np.allclose(
        draft.rows.sums(probabilities), 1, atol=NEAR
    )
    twins: list[tuple[str, str]] = []
    for labels in (listing.states, listing.actions):
        seen: dict[str, str] = {}
        texts = (label for label in labels[:SEARCHED_LABELS] if isinstance(label, str) and label[:1].isalpha())
        twins += [(seen[key(text)], text) for text in texts if seen.setdefault(key(text), text) != text]
    for problem in problems:
        if "sum to" in problem:
            problem += " The columns sum to 1: are rows and columns swapped?" * (
                is_transposed and listing.are_counts is None
            )
            if listing.unread and not len(listing.actions):
                problem += (
                    f" Are the actions in one of {Labels(listing.unread)}? Name it with " + ColumnOption("action") + "."
                )
            for one, other in [pair for pair in twins[:20] if any(repr(text) in problem for text in pair)][:1]:
                problem += f" Are {one!r} and {other!r} meant to be the same?"
        yield problem
