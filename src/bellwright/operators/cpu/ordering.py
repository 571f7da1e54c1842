"""The order in which value flows through a model, whatever the user's numbering."""

from __future__ import annotations

import numpy as np

from bellwright.graph.components import Components
from bellwright.graph.reachability import Graph
from bellwright.model import Dynamics
from bellwright.runtime.arrays import Index, Vector
from bellwright.runtime.jit import kernel

SMALL_COMPONENT = 200  # states: within no more, a depth-first order is as good as any


def flow_order(dynamics: Dynamics, components: Components, values: Vector) -> Index:
    """Components successors first, and within each the states by their distance to the best state."""
    if components.sizes.max() <= SMALL_COMPONENT:
        return components.order.copy()
    seeds = np.zeros(len(values), np.bool_)
    seeds[values.argmax()] = True
    near = Graph(dynamics).reaching(seeds).order
    return _regroup(components.order, components.offsets, components.of_state, near)


@kernel
def _regroup(order: Index, offsets: Index, component: Index, near: Index) -> Index:
    """`near` holds all of a component or none of it."""
    order, free = order.copy(), offsets.copy()
    for state in near:
        order[free[component[state]]] = state
        free[component[state]] += 1
    return order
