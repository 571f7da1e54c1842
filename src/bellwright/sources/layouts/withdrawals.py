"""A state that only says that someone was lost from sight, as a rating agency's "not rated" does."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from bellwright.model import Labels, ModelError
from bellwright.model.errors import refuse
from bellwright.model.per_state import mask_over
from bellwright.runtime.arrays import mask_of, positions, sums_by
from bellwright.runtime.messages import Option
from bellwright.sources.layouts.listing import Listing, unit_of
from bellwright.tables.account import several
from bellwright.tables.spelling import key

WITHDRAWN = {"nr", "wr", "wd", "notrated", "unrated", "withdrawn", "censored"}
DEFAULTS = {"d", "def", "default", "defaults", "defaulted", "sd", "dsd", "sdd"}
PRINTED_MISS = 0.005  # a printed row that misses its total by no more than this share was only rounded


def is_withdrawn(state: Any) -> bool:
    return key(state) in WITHDRAWN


def spread_over_others(listing: Listing, spread: Any, terminal: Any) -> Listing:
    """The listing without these states. What led to them is shared among a row's other states, in proportion."""
    refuse(listing.problems(listing.terminal_states(terminal)))
    if listing.are_rates or listing.steps is not None:
        raise ModelError(listing.place() + Option("spread") + " is for probabilities or counts that never change.")
    gone = mask_over(listing.states, listing.states_named(several(spread)))
    pair = listing.pair_numbers()
    is_kept = ~gone[listing.state] & ~gone[listing.successor]
    whole, left = sums_by(pair, listing.weights), sums_by(pair, listing.weights * is_kept)
    refuse(
        f"{listing.place(entry)}all of {listing.name(listing.state[entry], listing.action[entry])} leads to "
        f"{listing.states[listing.successor[entry]]!r}, so there is nothing to spread that over."
        for entry in positions((left[pair] == 0) & (listing.weights > 0) & ~gone[listing.state])
    )
    weights = listing.weights
    if not listing.are_counts and (unit := unit_of(whole)):
        whole[np.abs(whole / unit - 1) <= PRINTED_MISS] = unit
        weights = weights * np.divide(whole, left, out=np.ones(len(left)), where=left > 0)[pair]

    # Agencies print no row for a default, which nobody leaves.
    ends = listing.terminal_states(None).copy()
    rowless = positions(~mask_of(listing.state, len(gone)) & ~gone)
    defaults = [state for state in rowless.tolist() if key(listing.states[state]) in DEFAULTS]
    ends[defaults] = True
    note = f"What leads to {Labels(listing.states.take(positions(gone)))} was spread over the rest of each row."
    note += "".join(f" The process ends in {listing.states[state]!r}." for state in defaults)
    kept, position = replace(listing, weights=weights).take(positions(is_kept)), np.cumsum(~gone) - 1
    return replace(
        kept,
        states=Labels(listing.states.take(positions(~gone)).tolist()),
        state=position[kept.state],
        successor=position[kept.successor],
        terminal=ends[~gone],
        sets={name: members[~gone] for name, members in listing.sets.items()},
        start=None if listing.start is None else listing.start[~gone],
        notes=(*listing.notes, note),
    )
