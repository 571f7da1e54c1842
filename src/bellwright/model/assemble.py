"""The one way from a draft to a model: every source and file format ends here."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from bellwright.model.diagnose import index_problems, problems
from bellwright.model.discounts import check_discount
from bellwright.model.draft import Draft
from bellwright.model.dynamics import Dynamics, Rows
from bellwright.model.errors import ModelError, refuse
from bellwright.model.model import NO_ACTION, Model
from bellwright.model.per_state import distribution_over, mask_over
from bellwright.model.rewards import Reward
from bellwright.model.sharing import share_rows
from bellwright.model.validate import SurveyedRows, are_finite, are_offsets, survey_pairs, survey_rows
from bellwright.runtime.arrays import LARGEST_INDEX, Index, Mask, Vector, frozen, offsets_of, positions
from bellwright.runtime.rounding import SMALLEST_FLOAT, UNIT_ROUNDOFF

NOTED_MISS = 1e-9  # rescaling a row by less than this is not worth telling anyone


def assemble(draft: Draft, *, normalize: bool = False, copy: bool = False) -> Model:
    """Check a draft and make a model of it, which keeps the draft's arrays unless `copy` is set.

    A clean draft costs one compiled pass. Any other is diagnosed, and then refused or tidied.
    """
    draft = _standardized(draft)
    n_states = len(draft.states)
    has_terminal = not (isinstance(draft.terminal, tuple) and not draft.terminal)
    terminal = mask_over(draft.states, draft.terminal) if has_terminal else frozen(np.zeros(n_states, np.bool_))
    pairs = survey_pairs(draft.pair_state, draft.pair_action, n_states, len(draft.actions))
    if not pairs.is_in_range or draft.shared_row is not None:
        refuse(index_problems(draft))
    if draft.rates or draft.durations is not None:
        from bellwright.model.assemble_timed import assemble_timed

        return assemble_timed(draft, terminal, normalize)

    dynamics = None
    rewards = [*draft.pair_rewards.values(), *draft.entry_rewards.values()]
    is_tidy = pairs.is_in_order and (not has_terminal or _are_resting(draft, pairs.first_pair, positions(terminal)))
    if is_tidy and all(map(are_finite, rewards)):
        dynamics = _sound_dynamics(draft, pairs.first_pair, copy)
    if dynamics is None or dynamics.row_miss > clean_miss(dynamics.longest_row):
        refuse(problems(draft, terminal, normalize))
        draft = _rescaled(_without_zeros(_in_order(draft, terminal)))
        pairs = survey_pairs(draft.pair_state, draft.pair_action, n_states, len(draft.actions))
        dynamics = _sound_dynamics(draft, pairs.first_pair, copy=False)
        assert dynamics is not None

    return Model(
        states=draft.states,
        actions=draft.actions,
        dynamics=dynamics,
        pair_action=frozen(pairs.pair_action),
        rewards={name: _reward(draft, name, copy) for name in {**draft.pair_rewards, **draft.entry_rewards}},
        terminal=terminal,
        start=None if draft.start is None else distribution_over(draft.states, draft.start),
        sets={name: mask_over(draft.states, members) for name, members in draft.sets.items()},
        discount=None if draft.discount is None else check_discount(draft.discount),
        notes=draft.notes,
    )


def clean_miss(longest_row: int) -> float:
    """Rows whose sums miss 1 by no more than this are kept as they are."""
    return (2 * longest_row + 8) * UNIT_ROUNDOFF


def _standardized(draft: Draft) -> Draft:
    """The draft with arrays of the standard types and of lengths that agree."""
    place, n_pairs = draft.place(), len(draft.pair_state)
    if not 0 < len(draft.states) <= LARGEST_INDEX or n_pairs + len(draft.states) > LARGEST_INDEX:
        raise ModelError(f"{place}a model needs at least one state, and at most {LARGEST_INDEX:,} states and pairs.")
    offsets, successors, probabilities = draft.rows
    rows = Rows.of(
        _narrowed(offsets) if len(successors) <= LARGEST_INDEX else offsets, _narrowed(successors), probabilities
    )
    if len(successors) != len(probabilities) or not are_offsets(rows.offsets, len(successors)):
        raise ModelError(f"{place}the row offsets must rise from 0 to the number of successors and probabilities.")
    lengths = {
        "actions": (draft.pair_action, n_pairs),
        "rows": (range(rows.n_rows) if draft.shared_row is None else draft.shared_row, n_pairs),
        **{f"values of {name!r}": (rewards, n_pairs) for name, rewards in draft.pair_rewards.items()},
        **{f"outcomes of {name!r}": (rewards, len(successors)) for name, rewards in draft.entry_rewards.items()},
    }
    for what, (given, needed) in lengths.items():
        if len(given) != needed:
            raise ModelError(f"{place}there are {len(given)} {what} where {needed} are needed.")
    if draft.entry_rewards and draft.shared_row is not None:
        raise ModelError(f"{place}pairs that share rows cannot have rewards that depend on the successor.")
    return replace(
        draft,
        pair_state=frozen(np.ascontiguousarray(draft.pair_state, np.int64)),
        pair_action=frozen(np.ascontiguousarray(draft.pair_action, np.int64)),
        rows=draft.rows if isinstance(draft.rows, SurveyedRows) else rows,
        pair_rewards={name: _floats(rewards) for name, rewards in draft.pair_rewards.items()},
        entry_rewards={name: _floats(rewards) for name, rewards in draft.entry_rewards.items()},
    )


def _narrowed(numbers: Index) -> Index:
    """Clipped first, so that a huge number cannot wrap around to a valid one."""
    if numbers.dtype == np.int32 or not len(numbers) or (numbers.min() >= -1 and numbers.max() <= LARGEST_INDEX):
        return numbers
    return np.clip(numbers.astype(np.float64), -LARGEST_INDEX, LARGEST_INDEX).astype(np.int32)


def _floats(numbers: Any) -> Vector:
    return frozen(np.ascontiguousarray(numbers, np.float64))


def _are_resting(draft: Draft, first_pair: Index, ends: Index) -> bool:
    """Whether each of these states already has just the pair of a terminal state."""
    pairs, (offsets, successors, _) = first_pair[ends], draft.rows
    rows = pairs if draft.shared_row is None else draft.shared_row[pairs]
    return bool(
        (first_pair[ends + 1] - pairs == 1).all()
        and (draft.pair_action[pairs] == NO_ACTION).all()
        and (offsets[rows + 1] - offsets[rows] == 1).all()
        and (successors[offsets[rows]] == ends).all()
        and not any(rewards[pairs].any() for rewards in draft.pair_rewards.values())
        and not any(rewards[offsets[rows]].any() for rewards in draft.entry_rewards.values())
    )


def _sound_dynamics(draft: Draft, first_pair: Index, copy: bool) -> Dynamics | None:
    return sound_dynamics(first_pair, draft.rows, draft.shared_row, may_share=not draft.entry_rewards, copy=copy)


def sound_dynamics(
    first_pair: Index, rows: Rows, shared_row: Index | None, *, may_share: bool = True, copy: bool = False
) -> Dynamics | None:
    """The dynamics of pairs that are in order, unless a successor or a probability is at fault."""
    shared_row = None if shared_row is None else frozen(shared_row.astype(np.int32, copy=copy))
    # Sharing comes first: a row that equals a sound one needs no check of its own.
    if shared_row is None and may_share and (shared := share_rows(Rows(*rows))):
        rows, shared_row = shared
    elif copy:
        rows = rows.take(np.arange(rows.n_rows, dtype=np.int32))
    survey = rows.survey if isinstance(rows, SurveyedRows) else survey_rows(rows, len(first_pair) - 1)
    if not survey.is_sound:
        return None
    return Dynamics(frozen(first_pair), Rows(*rows), shared_row, survey.longest_row, survey.row_miss)


def _in_order(draft: Draft, terminal: Mask) -> Draft:
    """Pairs sorted by state, with one resting pair for each terminal state in place of any that it had."""
    ends = np.flatnonzero(terminal)
    state = np.concatenate([draft.pair_state, ends])
    kept = np.flatnonzero(np.concatenate([~terminal[draft.pair_state], np.ones(len(ends), np.bool_)]))
    order = kept[np.argsort(state[kept], kind="stable")]
    rows = Rows.of(*draft.rows.with_loops(ends))
    shared_row, taken = None, order
    if draft.shared_row is not None:
        pair_row = np.concatenate([draft.shared_row, draft.rows.n_rows + np.arange(len(ends))])
        taken, shared_row = np.unique(pair_row[order], return_inverse=True)
    nothing, entries = np.zeros(len(ends)), rows.entries(taken) if draft.entry_rewards else None
    return replace(
        draft,
        pair_state=frozen(state[order]),
        pair_action=frozen(np.concatenate([draft.pair_action, np.full(len(ends), NO_ACTION)])[order]),
        rows=rows.take(taken),
        shared_row=shared_row,
        pair_rewards={name: np.concatenate([r, nothing])[order] for name, r in draft.pair_rewards.items()},
        entry_rewards={name: np.concatenate([r, nothing])[entries] for name, r in draft.entry_rewards.items()},
    )


def _without_zeros(draft: Draft) -> Draft:
    offsets, successors, probabilities = draft.rows
    possible = probabilities > 0
    if possible.all():
        return draft
    rows = Rows.of(offsets_of(possible.view(np.int8))[offsets], successors[possible], probabilities[possible])
    return replace(draft, rows=rows, entry_rewards={name: r[possible] for name, r in draft.entry_rewards.items()})


def _rescaled(draft: Draft) -> Draft:
    rows, count = rescaled(draft.rows, draft.rows.sums(draft.rows.probabilities))
    return draft if rows is draft.rows else replace(draft, rows=rows, notes=draft.notes + rescaling_notes(count))


def rescaled(rows: Rows, sums: Vector) -> tuple[Rows, int]:
    """The rows divided by their sums, and how many of them that changes enough to tell of."""
    lengths, misses = np.diff(rows.offsets), np.abs(sums - 1)
    # Rows that are 1 to rounding keep their bits, so that writing a model and reading it back changes nothing.
    is_kept = misses <= (np.minimum(lengths, 64) + 4) * UNIT_ROUNDOFF
    if is_kept.all():
        return rows, 0
    scaled = np.maximum(rows.probabilities / np.repeat(np.where(is_kept, 1, sums), lengths), SMALLEST_FLOAT)
    return Rows.of(rows.offsets, rows.successors, scaled), int((misses > NOTED_MISS).sum())


def rescaling_notes(count: int) -> tuple[str, ...]:
    return (f"{count:,} {'row was' if count == 1 else 'rows were'} rescaled to sum to 1.",) if count else ()


def _reward(draft: Draft, name: str, copy: bool) -> Reward:
    per_pair, per_entry = draft.pair_rewards.get(name), draft.entry_rewards.get(name)
    if per_entry is None:
        assert per_pair is not None
        return Reward(frozen(per_pair.copy() if copy else per_pair), None, name in draft.costs)
    lengths = np.diff(draft.rows.offsets)
    per_entry = per_entry.copy() if per_pair is None else per_entry + np.repeat(per_pair, lengths)
    return Reward.of_entries(draft.rows, per_entry, name in draft.costs)
