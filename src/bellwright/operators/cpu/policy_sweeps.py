"""In-place sweeps of one policy over a range of states, without a discount. All other values stay as they are.

Most states of a protocol have one successor in the range, and so are worth `constant + weight * v[root]` for a
root further along their path. Only the roots are swept, in rows that lie together.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bellwright.model.dynamics import ONE, Rows
from bellwright.runtime.arrays import Index, Vector
from bellwright.runtime.jit import allocating_helper, helper

NO_ROOT = 0  # the root of a state that leads straight out. Its value stays 0


class Contracted(NamedTuple):
    """Room for a policy's chain. The first three are by state, and the rest by root or by entry of a root's row."""

    root: Index
    constant: Vector
    weight: Vector
    values: Vector
    rewards: Vector
    offsets: Index
    ends: Index
    weights: Vector


@allocating_helper
def room_for(n_states: int, n_entries: int) -> Contracted:
    """Only the pages that are used cost anything."""
    n = n_states + 2
    return Contracted(
        root=np.empty(n, np.uint32),
        constant=np.empty(n),
        weight=np.empty(n),
        values=np.empty(n),
        rewards=np.empty(n),
        offsets=np.empty(n, np.uint64),
        ends=np.empty(n_entries, np.uint32),
        weights=np.empty(n_entries),
    )


@helper
def contract(
    chain: Contracted, rows: Rows, rewards: Vector, choice: Index, values: Vector, start: int, stop: int
) -> int:
    """Lay out the chain of the states from `start` to `stop`, and return where its roots end."""
    root, constant, weight = chain.root, chain.constant, chain.weight
    n_roots, used = ONE, np.uint64(0)
    chain.values[NO_ROOT], chain.offsets[n_roots] = 0.0, used
    for state in range(np.uint64(start), np.uint64(stop)):
        pair, first = np.uint64(choice[state]), used
        earned, leaving, is_looping = rewards[pair], 0.0, False
        for k in range(np.uint64(rows.offsets[pair]), np.uint64(rows.offsets[pair + ONE])):
            end, probability = np.uint32(rows.successors[k]), rows.probabilities[k]
            if end == state:
                is_looping = True
                continue
            leaving += probability
            if end < start or end >= stop:
                earned += probability * values[end]
            else:
                chain.ends[used], chain.weights[used], used = end, probability, used + ONE
        if is_looping:  # the pair is repeated until it leaves
            earned = earned / leaving if leaving else values[state]
            for k in range(first, used):
                chain.weights[k] /= leaving
        if used == first:
            root[state], constant[state], weight[state] = NO_ROOT, earned, 0.0
        elif used == first + ONE and chain.ends[first] < state:
            end, probability, used = chain.ends[first], chain.weights[first], first
            root[state], weight[state] = root[end], probability * weight[end]
            constant[state] = earned + probability * constant[end]
        else:
            root[state], constant[state], weight[state] = n_roots, 0.0, 1.0
            chain.values[n_roots], chain.rewards[n_roots] = values[state], earned
            n_roots += ONE
            chain.offsets[n_roots] = used
    for row in range(ONE, n_roots):
        for k in range(chain.offsets[row], chain.offsets[np.uint64(row) + ONE]):
            end = chain.ends[k]
            chain.rewards[row] += chain.weights[k] * constant[end]
            chain.ends[k], chain.weights[k] = root[end], chain.weights[k] * weight[end]
    return int(n_roots)


@helper
def sweep_roots(chain: Contracted, n_roots: int, count: int) -> None:
    for _ in range(count):
        k = np.uint64(0)
        for row in range(ONE, np.uint64(n_roots)):
            value = chain.rewards[row]
            while k < chain.offsets[np.uint64(row) + ONE]:
                value += chain.weights[k] * chain.values[chain.ends[k]]
                k += ONE
            chain.values[row] = value


@helper
def expand(chain: Contracted, values: Vector, start: int, stop: int) -> None:
    for state in range(np.uint64(start), np.uint64(stop)):
        values[state] = chain.constant[state] + chain.weight[state] * chain.values[chain.root[state]]
