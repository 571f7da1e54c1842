"""The CPU's preconditioners for a chain, from the cheapest to the strongest."""

from __future__ import annotations

import numpy as np

from bellwright.graph.components import strong_components
from bellwright.linear.multilevel import Multilevel
from bellwright.model import Dynamics
from bellwright.operators.cpu.ordering import flow_order
from bellwright.operators.protocol import Preconditioner
from bellwright.runtime.arrays import Index, Mask, Vector

INCOMPLETE, MULTILEVEL, ELIMINATION = "incomplete factors", "multilevel", "elimination"
WRITTEN_OUT = 8  # shared rows are written out only if that makes them no more than this many times as large
ELIMINATION_SWEEPS = 1000  # what a round of slow multilevel steps costs
STEADY_SHARE = 0.5  # an order is kept for the next policy if one component has this share of the states


class Preconditioners:
    """Makes them for one chain after another, as a policy improves."""

    def __init__(self) -> None:
        self.elimination_sweeps = ELIMINATION_SWEEPS
        self._order: Index | None = None

    def make(
        self, name: str, chain: Dynamics, discount: float, values: Vector, held: Mask | None
    ) -> Preconditioner | None:
        """The named one, or None if it would be too costly for this chain. States that are `held` get no correction."""
        if chain.n_transitions > WRITTEN_OUT * (len(chain.rows.successors) + chain.n_states):
            return None
        rows, resting = chain.pair_rows(), _absorbing(chain) if discount == 1 else held
        if name == ELIMINATION:
            from bellwright.linear.elimination import eliminate

            factors = eliminate(rows, resting, discount, sweeps=self.elimination_sweeps)
            return None if factors is None else factors.solve
        if (order := self._order) is None:
            components = strong_components(chain)
            order = flow_order(chain, components, values)
            self._order = order if components.sizes.max() >= STEADY_SHARE * chain.n_states else None
        order = order if resting is None else order[~resting[order]]
        return Multilevel(rows, discount, order, is_deep=name == MULTILEVEL)


def _absorbing(chain: Dynamics) -> Mask:
    """Without a discount, the values of these states are given, and there is no equation to solve for them."""
    offsets, rows = chain.rows.offsets, chain.pair_row
    is_own: Mask = chain.rows.successors[offsets[rows]] == np.arange(chain.n_states)
    return is_own & (offsets[rows + 1] - offsets[rows] == 1)  # type: ignore[no-any-return]
