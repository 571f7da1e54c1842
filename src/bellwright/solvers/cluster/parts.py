"""One rank's block of a model's states."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

import numpy as np

from bellwright.model import Dynamics, Labels, Model, Reward, Rows
from bellwright.operators.mpi import Team, with_ghosts
from bellwright.runtime.arrays import Index, Mask, Vector, even_cuts, frozen
from bellwright.solvers.cluster.outline import Outline, outline_fields


class Whole(NamedTuple):
    """What concerns all the states. Only rank 0 needs more than the labels."""

    states: Labels
    start: Vector | None = None
    sets: Mapping[str, Mask] | None = None


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Part(Outline):
    """The block of a model's states that one MPI rank holds. `read_part` and `part_from_pairs` make one.

    `solve` and `evaluate` take it in place of a model, and give each rank the solution for its own states. `gather`
    joins those. Its `states`, `n_states` and `n_pairs` are this rank's alone. Any other function that needs the
    transitions raises `ModelError`.
    """

    is_part: ClassVar[bool] = True
    own: range
    """The positions of its states in the whole model."""
    ghosts: Index
    """The positions of the other ranks' states that its pairs lead to. It receives their values before each sweep."""
    block: Model
    """Its states with their transitions. Successors count its own states from 0, and then the ghosts."""
    whole: Whole
    """The labels of all the states, and on rank 0 the start and the sets."""
    team: Team
    """The ranks that hold the model. `team.comm` is their communicator."""


def part_of(block: Model, own: range, whole: Whole, team: Team, ghosts: Index | None = None) -> Part:
    """Unless `ghosts` is given, the block's successors still have their numbers in the whole model."""
    if ghosts is None:
        rows = block.dynamics.rows
        successors, ghosts = with_ghosts(rows.successors, own, len(whole.states))
        block = replace(block, dynamics=replace(block.dynamics, rows=rows._replace(successors=successors)))
    return Part(**outline_fields(block), own=own, ghosts=ghosts, block=block, whole=whole, team=team)


def share_of(model: Model, team: Team) -> Part:
    """This rank's part of a model that every rank has."""
    dynamics = model.dynamics
    work_before = dynamics.rows.offsets[dynamics.first_pair] if dynamics.shared_row is None else dynamics.first_pair
    own = states_by_rank(work_before, team.size)[team.rank]
    return part_of(block_of(model, own), own, Whole(model.states), team)


def states_by_rank(work_before: Index, n_ranks: int) -> list[range]:
    """Blocks of equal work, from the work before each state and before the end. Some may be empty."""
    cuts = [0, *even_cuts(work_before, n_ranks).tolist(), len(work_before) - 1]
    return list(map(range, cuts, cuts[1:]))


def block_of(model: Model, own: range) -> Model:
    """The pairs of these states, with their successors as they are."""
    first_pair = model.dynamics.first_pair[own.start : own.stop + 1]
    pairs = slice(first_pair[0], first_pair[-1])
    return Model(
        states=Labels(model.states[own.start : own.stop]),
        actions=model.actions,
        dynamics=_dynamics_of(model.dynamics, pairs, frozen(first_pair - first_pair[0])),
        pair_action=model.pair_action[pairs],
        rewards={name: Reward(one.per_pair[pairs], None, one.is_cost) for name, one in model.rewards.items()},
        terminal=model.terminal[own.start : own.stop],
        notes=model.notes,
    )


def _dynamics_of(dynamics: Dynamics, pairs: slice, first_pair: Index) -> Dynamics:
    if dynamics.shared_row is not None:
        return dynamics.select(np.arange(pairs.start, pairs.stop), first_pair)
    offsets, successors, probabilities = dynamics.rows
    entries = slice(offsets[pairs.start], offsets[pairs.stop])
    rows = Rows.of(offsets[pairs.start : pairs.stop + 1] - entries.start, successors[entries], probabilities[entries])
    return replace(dynamics, first_pair=first_pair, rows=rows)
