"""The part of a chain that is ever entered. Under a policy that renews, that can be a few states of millions."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from bellwright.operators.cpu.bellman import CpuBellman
from bellwright.runtime.arrays import Index, Mask, frozen, positions
from bellwright.runtime.jit import kernel

CORE_SHARE = 0.25  # a larger part of the states is not worth copying


def core_of(chain: CpuBellman) -> tuple[Index, CpuBellman] | None:
    """The states that some state leads to, and their own chain. All others follow from them by one sweep."""
    is_entered = np.zeros(chain.space.size, np.bool_)
    _mark(chain.dynamics.rows.successors, is_entered)
    if np.count_nonzero(is_entered) > CORE_SHARE * len(is_entered):
        return None
    states = positions(is_entered)
    kept = chain.dynamics.select(states)
    rows = kept.rows._replace(successors=frozen(states.searchsorted(kept.rows.successors).astype(np.int32)))
    return states, CpuBellman(replace(kept, rows=rows), chain.rewards[states], chain.discount)


@kernel
def _mark(successors: Index, is_entered: Mask) -> None:
    for k in range(len(successors)):
        is_entered[np.uint32(successors[k])] = True
