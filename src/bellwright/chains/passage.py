"""The expected visits to each state before a chain stops."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from bellwright.chains.balance import Balance
from bellwright.chains.enclosure import Enclosure
from bellwright.chains.inflow import ROUNDINGS, Inflow
from bellwright.chains.results import NEGLIGIBLE, first_accurate
from bellwright.chains.structure import breadth_first, restricted
from bellwright.linear.elimination import SWEEPS, eliminate
from bellwright.model import Rows
from bellwright.runtime.arrays import Index, Mask, Vector, offsets_of, owners, positions

SMALL_CHAIN = 30_000  # entries: up to here elimination goes first, since even giving up takes no time
SERIES_STEPS = 1000  # a discount that leaves nothing after so many makes plain steps the quickest of the slow methods
UNDERFLOW = 1e-250  # more than any number of visits can move where `discount * probability` underflows


def visits_until(rows: Rows, stops: Mask, start: Enclosure, discount: float = 1.0) -> Enclosure:
    """Expected discounted visits. Each state in `stops` gets the probability that the chain stops there.

    At discount 1, every state must be able to reach one of those.
    """
    n, support = rows.n_rows, positions(start.values > 0)
    if discount == 0 or stops[support].all():
        return Enclosure(*(part.copy() for part in start))
    states = positions(breadth_first(rows, support, stops=stops)[1] >= 0)
    result = Enclosure.exact(np.zeros(n))
    result.put(states, first_accurate(_attempts(rows, stops, start.values, discount, states), len(states)))
    return result.rounded(2 * len(support) + 2)  # the rounding of the start, and of scaling it in `_restarting`


def _attempts(rows: Rows, stops: Mask, start: Vector, discount: float, states: Index) -> Iterator[Enclosure | None]:
    """The visits to `states`, which are all that the start leads to."""
    idle = np.ones(len(stops), np.bool_)
    idle[states] = stops[states]

    def by_elimination(sweeps: float) -> Enclosure | None:
        if (factors := eliminate(rows, idle, discount, sweeps=sweeps)) is None:
            return None
        visits = factors.solve_transposed(start)
        return Enclosure.around(visits, factors.error(visits, transposed=True)).take(states)

    def per_run(shares: Enclosure | None) -> Enclosure | None:
        if shares is None:
            return None
        # By the lemma of docs/elimination.md, each rounding of a row of `restarting` counts twice.
        roundings = 2 * len(restarting.successors) + 8 * (len(states) + 1)
        last = len(states)
        values, lower, upper = shares.take(np.arange(last)).over(shares.take(np.array([last])))
        return Enclosure(values, lower - UNDERFLOW, upper + UNDERFLOW).rounded(roundings)

    if len(rows.successors) <= SMALL_CHAIN:
        yield by_elimination(SWEEPS)
    restarting = _restarting(rows, stops, start, discount)
    balance = Balance(restricted(restarting, np.append(states, rows.n_rows)))
    yield per_run(balance.by_sweeps())
    if discount**SERIES_STEPS < NEGLIGIBLE * (1 - discount) / 2 and not stops.any():
        yield _by_series(rows, start, discount).take(states)
    if len(rows.successors) > SMALL_CHAIN:
        yield by_elimination(SWEEPS)
    yield from map(per_run, balance.by_slower_methods())
    yield by_elimination(np.inf)


def _by_series(rows: Rows, start: Vector, discount: float) -> Enclosure:
    """Add up the discounted distributions, until all later ones are negligible together."""
    steps = math.ceil(math.log(NEGLIGIBLE * (1 - discount) / 4, discount))
    inflow, term, total = Inflow(rows), start, start.copy()
    for _ in range(steps):
        term = inflow(term)
        term *= discount
        total += term
    rest = 1.01 * discount**steps / (1 - discount)
    return Enclosure(total, total - UNDERFLOW, total + rest).rounded(steps * (ROUNDINGS + 2))


def _restarting(rows: Rows, stops: Mask, start: Vector, discount: float) -> Rows:
    """The chain that goes to one added state in place of stopping, and from there to the start."""
    n, support = rows.n_rows, positions(start > 0)
    ending = np.where(stops, 1.0, (1 - discount) * rows.sums(rows.probabilities))
    kept = ~stops[owners(rows.offsets)]
    lengths = np.diff(rows.offsets) * ~stops
    ends = np.cumsum(lengths)[ending > 0]
    successors = np.insert(rows.successors[kept], ends, n)
    probabilities = np.insert(discount * rows.probabilities[kept], ends, ending[ending > 0])
    offsets = offsets_of(np.append(lengths + (ending > 0), len(support)))
    return Rows.of(offsets, np.append(successors, support.astype(np.int32)), np.append(probabilities, start[support]))
