"""Backing up only near states whose value rose, for a change that creeps through a large model.

Near means their predecessors, which have to be found first, or else the states with the next numbers.
"""

from __future__ import annotations

import numpy as np

from bellwright.graph.reachability import Graph
from bellwright.model import Rows
from bellwright.operators.cpu.policy_sweeps import Equation
from bellwright.operators.cpu.sweeps import best_pair
from bellwright.runtime.arrays import Index, Mask, Vector
from bellwright.runtime.jit import kernel

UPDATED_SHARE = 0.02  # of the states: a change that spreads further is left to whole sweeps
HUB_PREDECESSORS = 100  # and so is the rise of a state with more predecessors than this
WINDOW = 32  # states that a sweep goes on for after the last rise


def prioritised_backups(
    graph: Graph, rewards: Vector, discount: float, values: Vector, seeds: Index, gain: float, least: float
) -> Vector:
    """Pass on every rise of more than `least`, from the seeds backwards, with `gain` taken off each reward."""
    dynamics, back, values = graph.dynamics, graph.predecessors, values.copy()
    queue = np.empty(len(seeds) + int(UPDATED_SHARE * len(values)), np.int32)
    queue[: len(seeds)] = seeds
    problem = dynamics.first_pair, dynamics.rows, rewards, gain, discount
    _pass_on(*problem, back.row_offsets, back.rows, back.pair_state, queue, len(seeds), least, values)
    return values


@kernel
def sweep_both_ways(equation: Equation, values: Vector, changed: Mask, gain: float, least: float) -> None:
    """In place, up the states and then down, wherever one has `changed` or one just before rose by over `least`."""
    first_pair, rows, rewards, discount = equation
    size, left = len(values), 0
    for step in range(2 * size):
        state = step if step < size else 2 * size - 1 - step
        left = WINDOW if changed[state] else left - 1
        if left > 0:
            value = best_pair(np.uint64(state), first_pair, None, rows, rewards, discount, values, None)[0] - gain
            if value > values[state] + least:
                values[state], left = value, WINDOW


@kernel
def _pass_on(
    first_pair: Index,
    rows: Rows,
    rewards: Vector,
    gain: float,
    discount: float,
    back_offsets: Index,
    back_pairs: Index,
    pair_state: Index,
    queue: Index,
    count: int,
    least: float,
    values: Vector,
) -> None:
    head = 0
    while head < count:
        first, last = back_offsets[queue[head]], back_offsets[queue[head] + 1]
        head += 1
        for k in range(first, last if last - first <= HUB_PREDECESSORS else first):
            state = pair_state[back_pairs[k]]
            value = best_pair(np.uint64(state), first_pair, None, rows, rewards, discount, values, None)[0] - gain
            if value > values[state] + least and count < len(queue):
                values[state], queue[count] = value, state
                count += 1
