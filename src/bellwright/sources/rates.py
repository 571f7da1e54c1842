"""A model in continuous time from arrays of rates."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, overload

import numpy as np

from bellwright.model import Draft, Model, ModelError, assemble
from bellwright.model.batch import Batch
from bellwright.model.stack import parse_axes
from bellwright.runtime.arrays import owners, positions
from bellwright.sources.arrays import DrawAxes, draft_of, has_draws


@overload
def from_rates(rates: Any, R: Any = None, *, axes: DrawAxes, **options: Any) -> Batch: ...
@overload
def from_rates(rates: Any, R: Any = None, *, axes: str | None = None, **options: Any) -> Model: ...
def from_rates(  # type: ignore[misc]
    rates: Any,
    R: Any = None,
    *,
    axes: str | None = None,
    states: Iterable[Hashable] | None = None,
    actions: Iterable[Hashable] | None = None,
    costs: Any = None,
    once: Any = None,
    available: Any = None,
    terminal: Any = (),
    start: Any = None,
    sets: Mapping[str, Any] | None = None,
    normalize: bool = False,
) -> Model | Batch:
    """A model in continuous time, from the rate of each transition. It takes the forms and options of `from_arrays`.

    The diagonal is all zeros or a generator's: minus the sum of each row's other rates. One that is neither is a
    `ModelError`, but `normalize=True` ignores any negative one. A state with no rates is never left.

    Rewards and `costs` by state or pair accrue per unit of time. Those by transition, laid out like `rates`, are paid
    once whenever it happens. `once` adds such payments to a reward or cost that accrues, in a dict by name if there
    are several.

    >>> from_rates([[0, 0.01], [0.5, 0]], costs=[0, 200], once=[[0, 50], [0, 0]], states=["up", "down"])
    <Model: a reward process of 2 states, 2 transitions with rates; cost>
    """
    states, actions = (None if labels is None else _lasting(labels) for labels in (states, actions))
    if has_draws(axes):
        from bellwright.sources.draws import from_draws

        shared = {"states": states, "actions": actions, "available": available, "terminal": terminal, "sets": sets}
        return from_draws(
            partial(from_rates, once=once), shared, rates, R, costs, start, axes=axes, normalize=normalize
        )
    order = None if axes is None else parse_axes(axes)
    read = partial(draft_of, rates, order=order, states=states, actions=actions, available=available, copy=False)
    draft, read_as = read(R, costs)
    _check_diagonal(draft)
    paid = dict(draft.entry_rewards)
    if once is not None:
        paid |= _payments(draft, read(_by_name(draft, once), None)[0])
    accruing = draft.pair_rewards
    draft = replace(draft, rates=True, time_rewards=accruing, pair_rewards={}, entry_rewards=paid)
    draft = replace(draft, terminal=terminal, start=start, sets=sets or {})
    return replace(assemble(draft, normalize=normalize), axes=read_as)


def _lasting(labels: Iterable[Hashable]) -> Iterable[Hashable]:
    """Labels that can be read twice."""
    return list(labels) if iter(labels) is labels else labels


def _by_name(draft: Draft, once: Any) -> Mapping[str, Any]:
    names = list(draft.pair_rewards)
    if not isinstance(once, Mapping) and len(names) == 1:
        return {names[0]: once}
    if not isinstance(once, Mapping) or not once.keys() <= set(names):
        known = f"Give a dict by name, of {', '.join(map(repr, names))}" if names else "Pass these as R or costs"
        raise ModelError(f"once adds payments to a reward or cost that accrues per unit of time. {known}.")
    return once


def _payments(draft: Draft, read: Draft) -> dict[str, Any]:
    """What `once` pays at each entry of the draft, which may lack pairs that an infinite cost rules out."""
    if read.pair_rewards:
        raise ModelError("once needs a number for each transition, laid out like the rates.")
    width = len(draft.actions) + 1
    kept = np.isin(read.pair_state * width + read.pair_action, draft.pair_state * width + draft.pair_action)
    return {name: numbers[kept[owners(read.rows.offsets)]] for name, numbers in read.entry_rewards.items()}


def _check_diagonal(draft: Draft) -> None:
    """A positive one is more likely the chance of staying than a rate."""
    offsets, successors, numbers = draft.rows
    pairs = owners(offsets)
    for entry in positions((successors == draft.pair_state[pairs]) & (numbers > 0))[:1]:
        raise ModelError(
            f"{draft.name(pairs[entry])} has {numbers[entry]:g} on the diagonal, where rates have 0 or minus the sum "
            "of the others. If these are probabilities, use from_arrays. If they are rates, set the diagonal to 0."
        )
