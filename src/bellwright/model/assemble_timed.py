"""From a draft with rates or durations to a model: its own checks, and then those of its jump chain."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

import numpy as np

from bellwright.display.text import counted
from bellwright.model.assemble import assemble
from bellwright.model.diagnose import NEAR
from bellwright.model.draft import Draft
from bellwright.model.dynamics import Rows
from bellwright.model.errors import ModelError, refuse
from bellwright.model.rewards import Reward
from bellwright.model.sums import TYPED_DECIMALS
from bellwright.model.timed import TimedModel, jump_rows
from bellwright.runtime.arrays import Mask, Vector, frozen, owners, positions
from bellwright.runtime.messages import Option

SMALLEST, LARGEST = 1e-200, 1e100  # rate or duration: no quotient of two may underflow
LEAST_LASTING = 1e-50  # of a pair's chance of taking any time, so that its mean duration does not underflow
# By what share a generator's diagonal may miss the sum of its row: unnoticed, as seven digits do, and as typed.
EXACT_MISS, ROUNDED_MISS, TYPED_MISS = 1e-12, 3e-7, 0.02
# Numbers travel through `assemble` as rewards, which it sorts along with their pairs. No user's name starts like these.
TIME, PER_TIME = "\0", "\0per time "


def assemble_timed(draft: Draft, terminal: Mask, normalize: bool) -> TimedModel:
    """The draft's arrays have their standard types, and its pairs are in range."""
    if draft.shared_row is not None:
        raise ModelError(f"{draft.place()}pairs that share rows cannot have rates or durations.")
    live = ~terminal[draft.pair_state]
    per_time = {name: np.array(numbers, np.float64) for name, numbers in draft.time_rewards.items()}
    refuse(_accrual_problems(draft, per_time, live))
    steps, times = _of_rates(draft, live, normalize) if draft.rates else _of_durations(draft, live)
    steps = replace(
        steps,
        rates=False,
        durations=None,
        time_rewards={},
        pair_rewards={**steps.pair_rewards, **{PER_TIME + name: numbers for name, numbers in per_time.items()}},
        entry_rewards={**steps.entry_rewards, TIME: times},
    )
    jumps = assemble(steps, normalize=normalize, copy=True)
    carried = dict(jumps.rewards)
    times, rewards = carried.pop(TIME).of_outcomes(jumps.dynamics.rows), {}
    for name in dict.fromkeys([*per_time, *draft.pair_rewards, *draft.entry_rewards]):
        once = carried.get(name) or Reward(frozen(np.zeros(jumps.n_pairs)), None, name in draft.costs)
        rewards[name] = replace(once, per_time=carried[PER_TIME + name].per_pair) if name in per_time else once
    jumps = replace(jumps, rewards=rewards)
    if draft.rates:
        return TimedModel.of(jumps, rates=times)
    is_resting = terminal[jumps.dynamics.pair_state[owners(jumps.dynamics.rows.offsets)]]
    return TimedModel.of(jumps, durations=np.where(is_resting, 1.0, times))


def _of_rates(draft: Draft, live: Mask, normalize: bool) -> tuple[Draft, Vector]:
    """The draft of the jump chain, and the rate of each of its entries."""
    if draft.durations is not None:
        raise ModelError(f"{draft.place()}a model has rates or durations, not both.")
    rows, pair = draft.rows, owners(draft.rows.offsets)
    given = np.where(live[pair], rows.probabilities, 0.0)
    is_diagonal = (rows.successors == draft.pair_state[pair]) & (given < 0) & (given > -np.inf)
    moving, notes = np.where(is_diagonal, 0.0, given), draft.notes
    refuse(_range_problems(draft, moving, "rate"))
    if is_diagonal.any():
        notes += _checked_diagonal(draft, given, moving, normalize)
    jumps, rates, kept = jump_rows(Rows(rows.offsets, rows.successors, moving), draft.pair_state)
    locate, moves = draft.locate, rates > 0
    steps = replace(
        draft,
        rows=jumps,
        # What is paid at a transition is never paid where there is none.
        pair_rewards={name: np.where(moves[jumps.offsets[:-1]], r, 0.0) for name, r in draft.pair_rewards.items()},
        entry_rewards={name: np.where(moves, np.append(r, 0)[kept], 0.0) for name, r in draft.entry_rewards.items()},
        notes=notes,
        locate=None if locate is None else lambda entries: locate(kept[entries]),
    )
    return steps, rates


def _of_durations(draft: Draft, live: Mask) -> tuple[Draft, Vector]:
    rows, durations = draft.rows, np.asarray(draft.durations, np.float64)
    if durations.shape != rows.probabilities.shape:
        raise ModelError(f"{draft.place()}there are {durations.size} durations where {len(rows[1])} are needed.")
    is_possible = live[owners(rows.offsets)] & (rows.probabilities > 0)
    durations = np.where(is_possible, durations, 0.0)
    chances = np.where(is_possible, rows.probabilities, 0.0)
    instant = positions(rows.sums(np.where(durations == 0, 0.0, chances)) < LEAST_LASTING * rows.sums(chances))
    timeless = (
        f"{draft.place(rows.entries(np.array([pair])))}{draft.name(pair)} takes no time.\n"
        "Give it a duration above 0, or fold it into the transitions that follow it."
        for pair in instant
    )
    refuse(chain(_range_problems(draft, durations, "duration"), timeless))
    return draft, durations


def _range_problems(draft: Draft, numbers: Vector, what: str) -> Iterator[str]:
    for entry in positions(~((numbers == 0) | ((numbers >= SMALLEST) & (numbers <= LARGEST)))):
        pair = int(draft.rows.offsets.searchsorted(entry, "right")) - 1
        needed = f"0, or from {SMALLEST:g} to {LARGEST:g}" if 0 < numbers[entry] < np.inf else "a number from 0 up"
        place = draft.place(np.array([entry]))
        yield f"{place}{draft.name(pair)} has the {what} {numbers[entry]}, which must be {needed}."


def _accrual_problems(draft: Draft, per_time: dict[str, Vector], live: Mask) -> Iterator[str]:
    for name, numbers in per_time.items():
        if numbers.shape != live.shape:
            yield f"{draft.place()}there are {numbers.size} values of {name!r} where {len(live)} are needed."
            continue
        for pair in positions(~np.isfinite(numbers) & live):
            place = draft.place(draft.rows.entries(np.array([pair])))
            yield f"{place}{draft.name(pair)} has the {name} {numbers[pair]}, which must be a finite number."


def _checked_diagonal(draft: Draft, given: Vector, moving: Vector, normalize: bool) -> tuple[str, ...]:
    """A generator's diagonal says nothing new, unless a rate is missing or the matrix is transposed. Returns notes."""
    rows = draft.rows
    leaving, diagonal = rows.sums(moving), rows.sums(moving - given)
    misses = np.where(diagonal > 0, np.abs(diagonal - leaving), 0.0)
    is_wrong = misses > ROUNDED_MISS * diagonal
    terms = rows.sums((given != 0).astype(np.float64))
    for decimals in TYPED_DECIMALS if is_wrong.any() else ():
        digits = np.abs(given) * 10**decimals
        is_typed = rows.sums((np.abs(digits - np.rint(digits)) > 1e-9 * digits).astype(np.float64)) == 0
        is_wrong &= ~(is_typed & (2 * np.rint(misses * 10**decimals) < terms) & (misses <= TYPED_MISS * diagonal))
    is_swapped = is_wrong.any() and _columns_cancel(draft, given)
    if normalize and not is_swapped:
        return ()
    if is_wrong.any():
        remedy = "Add the missing rate, which may be one to a terminal state, or correct the diagonal."
        if is_swapped:
            remedy = "The columns sum to 0, so rows and columns seem to be swapped. Transpose the matrix."
        elif (misses <= NEAR * diagonal).all():
            remedy += " If it was only rounded, pass " + Option("normalize", True) + "."
        refuse(
            f"{draft.place(rows.entries(np.array([pair])))}the rates out of {draft.name(pair)} sum to "
            f"{leaving[pair]:.9g}, but its diagonal is {-diagonal[pair]:.9g}.\n" + remedy
            for pair in positions(is_wrong)
        )
    count = int((misses > EXACT_MISS * diagonal).sum())
    return (f"The diagonal of {counted(count, 'row')} was taken as rounded. The other rates count.",) if count else ()


def _columns_cancel(draft: Draft, given: Vector) -> bool:
    _, column = np.unique(draft.rows.successors, return_inverse=True)
    return bool((np.abs(np.bincount(column, given)) <= TYPED_MISS / 2 * np.bincount(column, np.abs(given))).all())
