"""Advantages in twice the working precision."""

from __future__ import annotations

from bellwright.model import Rows
from bellwright.runtime.arrays import Index, Vector
from bellwright.runtime.jit import kernel
from bellwright.runtime.rounding import two_product, two_sum


@kernel
def expect_precisely(
    start: int, stop: int, rows: Rows, discount: float, values: Vector, heads: Vector, tails: Vector
) -> None:
    """Each row's discounted expected value, as the unevaluated sum of a head and a tail."""
    for row in range(start, stop):
        head, tail, excess, excess_tail = 0.0, 0.0, -1.0, 0.0
        for k in range(rows.offsets[row], rows.offsets[row + 1]):
            product, product_tail = two_product(rows.probabilities[k], values[rows.successors[k]])
            head, lost = two_sum(head, product)
            tail += lost + product_tail
            excess, lost = two_sum(excess, rows.probabilities[k])
            excess_tail += lost
        tail -= head * (excess + excess_tail)  # dividing by the row's sum, to first order
        heads[row], lost = two_product(discount, head)
        tails[row] = lost + discount * tail


@kernel
def add_precisely(
    first_pair: Index, pair_row: Index, rewards: Vector, values: Vector, heads: Vector, tails: Vector, out: Vector
) -> None:
    for state in range(len(first_pair) - 1):
        for pair in range(first_pair[state], first_pair[state + 1]):
            change, lost = two_sum(heads[pair_row[pair]], -values[state])
            out[pair] = (rewards[pair] + change) + (lost + tails[pair_row[pair]])
