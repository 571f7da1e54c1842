"""Advantages in twice the working precision, as `cpu/precise.py` works them out."""

from __future__ import annotations

from numba import cuda

from bellwright.operators.cuda.backend import gpu
from bellwright.runtime import rounding
from bellwright.runtime.arrays import Index, Vector

two_sum, two_product = gpu.helper(rounding.two_sum), gpu.two_product


def expect_precisely(
    n_rows: int,
    offsets: Index,
    successors: Index,
    probabilities: Vector,
    discount: float,
    values: Vector,
    heads: Vector,
    tails: Vector,
) -> None:
    """Each row's discounted expected value, as the unevaluated sum of a head and a tail."""
    for row in range(cuda.grid(1), n_rows, cuda.gridsize(1)):
        head, tail, excess, excess_tail = 0.0, 0.0, -1.0, 0.0
        for k in range(offsets[row], offsets[row + 1]):
            product, product_tail = two_product(probabilities[k], values[successors[k]])
            head, lost = two_sum(head, product)
            tail += lost + product_tail
            excess, lost = two_sum(excess, probabilities[k])
            excess_tail += lost
        tail -= head * (excess + excess_tail)
        heads[row], lost = two_product(discount, head)
        tails[row] = lost + discount * tail


def add_precisely(
    n_states: int, first_pair: Index, rewards: Vector, values: Vector, heads: Vector, tails: Vector, out: Vector
) -> None:
    """The heads and tails are those of each pair."""
    for state in range(cuda.grid(1), n_states, cuda.gridsize(1)):
        for pair in range(first_pair[state], first_pair[state + 1]):
            change, lost = two_sum(heads[pair], -values[state])
            out[pair] = (rewards[pair] + change) + (lost + tails[pair])
