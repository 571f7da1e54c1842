"""The values of a chain without chance, by doubling the length of every state's path again and again."""

from __future__ import annotations

import numpy as np

from bellwright.operators.cpu.bellman import CpuBellman
from bellwright.runtime.arrays import Index, Vector
from bellwright.runtime.jit import kernel
from bellwright.runtime.rounding import UNIT_ROUNDOFF
from bellwright.runtime.threads import even_blocks, in_parallel


def along_paths(chain: CpuBellman, rewards: Vector) -> Vector:
    """For a discount below 1 and one successor in each row. `k` doublings do the work of `2 ** k` sweeps."""
    ends = chain.dynamics.pair_rows().successors.copy()
    sums, weight = rewards.copy(), chain.discount
    further, longer = np.empty_like(ends), np.empty_like(sums)
    while weight > UNIT_ROUNDOFF:
        in_parallel(_double, even_blocks(len(ends), 2 * len(ends)), weight, ends, sums, further, longer)
        ends, further, sums, longer, weight = further, ends, longer, sums, weight * weight
    return sums


@kernel
def _double(start: int, stop: int, weight: float, ends: Index, sums: Vector, further: Index, longer: Vector) -> None:
    for state in range(np.uint64(start), np.uint64(stop)):
        end = np.uint32(ends[state])
        further[state], longer[state] = ends[end], sums[state] + weight * sums[end]
