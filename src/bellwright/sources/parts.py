"""A model of which each rank generates its own block of states."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from bellwright.model import NO_ACTION, Draft, Labels, Model, ModelError, assemble
from bellwright.model.inputs import as_floats, as_numpy
from bellwright.model.matrices import as_rows
from bellwright.operators.mpi import Team, with_ghosts
from bellwright.runtime.arrays import Index
from bellwright.solvers.cluster.parts import Part, Whole, block_of, part_of


def part_from_pairs(
    P: Any,
    R: Any,
    state: Any,
    action: Any,
    *,
    comm: Any = None,
    actions: Iterable[Hashable] | None = None,
    normalize: bool = False,
) -> Part:
    """Make this MPI rank's block of a model from the pairs of its own states, so that no rank holds the whole.

    Pair `i` is `action[i]` in `state[i]`, earns `R[i]` and leads on by row `i` of `P`, a dense or sparse matrix with a
    column for every state of the whole model. `state` and `action` are positions, and `actions` can name the latter.
    `normalize=True` rescales rows that do not sum to 1.

    Every rank of `comm`, an mpi4py communicator that is `MPI.COMM_WORLD` by default, calls it. Rank 0 gives the first
    states, rank 1 the next, and so on; a rank may give none. Each gets a `Part` to pass to `solve` or `evaluate`.

    Raises `ModelError` on all ranks if the pairs of any are at fault, or if the blocks leave a gap or overlap.
    """
    team = Team(comm)
    with team.together():
        (rows, n_states), rewards = as_rows(P), as_floats(R, "R")
        state, action = _positions(state, "state", rows.n_rows), _positions(action, "action", rows.n_rows)
        if rewards.shape != (rows.n_rows,):
            raise ModelError(f"R needs one number for each of the {rows.n_rows} rows of P, not shape {rewards.shape}.")
        if len(rows.successors) and not 0 <= rows.successors.min() <= rows.successors.max() < n_states:
            raise ModelError(f"P is a damaged sparse matrix: it has entries outside its {n_states} columns.")
        own, n_actions = _own_states(team, state, n_states), int(team.greatest(action.max(initial=-1))) + 1
        names = Labels(n_actions if actions is None else actions, "action")
        successors, ghosts = with_ghosts(rows.successors, own, n_states)
        # With a pair that stays put for each ghost, and one to spare, even an empty block is a model to check as usual.
        padding = np.arange(len(own), len(own) + len(ghosts) + 1, dtype=np.int32)
        draft = Draft(
            states=Labels(len(own) + len(padding)),
            actions=Labels.checked(names, len(names), "action"),
            pair_state=np.append(state - own.start, padding),
            pair_action=np.append(action, np.full(len(padding), NO_ACTION)),
            rows=rows._replace(successors=successors).with_loops(padding),
            pair_rewards={"reward": np.append(rewards, np.zeros(len(padding)))},
        )
        block = replace(block_of(_assembled(draft, own, ghosts, normalize), range(len(own))), states=Labels(own))
        return part_of(block, own, Whole(Labels(n_states)), team, ghosts)


def _positions(given: Any, what: str, count: int) -> Index:
    numbers = as_numpy(given, what)
    if numbers.shape != (count,) or (count and (numbers.dtype.kind not in "iu" or numbers.min() < 0)):
        raise ModelError(f"{what} needs a position, a whole number from 0, for each of the {count} rows of P.")
    return numbers.astype(np.int64, copy=False)


def _own_states(team: Team, state: Index, n_states: int) -> range:
    """This rank's, once it is clear that the blocks of all ranks cover the model in turn."""
    spans = team.share((range(state.min(), state.max() + 1) if len(state) else None, n_states))
    blocks, stop = [], 0
    for rank, (span, columns) in enumerate(spans):
        if columns != spans[0][1]:
            raise ModelError(f"P has {columns} columns on rank {rank}, but {spans[0][1]} on rank 0.")
        if span and span.start != stop:
            raise ModelError(
                f"the states of rank {rank} start at {span.start}, not {stop}. Each block follows the last."
            )
        blocks.append(span or range(stop, stop))
        stop = blocks[-1].stop
    if stop != n_states or not stop:
        raise ModelError(f"the ranks give pairs for {stop} states, but P has {n_states} columns.")
    return blocks[team.rank]


def _assembled(draft: Draft, own: range, ghosts: Index, normalize: bool) -> Model:
    try:
        return assemble(draft, normalize=normalize)
    except ModelError:
        # Fail again, with the numbers that the user knows the states by. That list is too large to make for nothing.
        return assemble(replace(draft, states=Labels([*own, *ghosts.tolist(), None])), normalize=normalize)
