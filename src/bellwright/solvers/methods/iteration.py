"""The methods that only ever sweep."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from bellwright.operators import Operator
from bellwright.runtime.limits import most_sweeps
from bellwright.solvers.driver import Proposal, Proposals
from bellwright.solvers.methods.start import Start, on_host

SINGLE_SWEEPS = 1000  # after this many, a round grows to a share of the sweeps so far, as checking each is wasteful
EVALUATION_SWEEPS = 20


def value_iteration(bellman: Operator, start: Start) -> Proposals:
    """Apply the operator again and again."""
    values = start.first_values(bellman)
    for count in _growing(bellman, 1):
        backup = bellman.backup(values)
        yield Proposal(backup)
        values = backup.image if count == 1 else bellman.sweep(backup.image, count - 1).image


def modified_policy_iteration(bellman: Operator, start: Start) -> Proposals:
    """Act greedily, then evaluate that policy by a few sweeps only."""
    values = start.first_values(bellman)
    for count in _growing(bellman, EVALUATION_SWEEPS):
        backup = bellman.backup(values)
        yield Proposal(backup)
        values = bellman.linearize(values, backup.choice).sweep(backup.image, count).image


def gauss_seidel(operator: Operator, start: Start) -> Proposals:
    """Back up the states in their order, each using the newest values. Only a plain sweep can certify the result."""
    bellman = on_host(operator, "gauss_seidel")
    values, order = start.first_values(bellman), np.arange(bellman.space.size, dtype=np.int32)
    for count in _growing(bellman, 1):
        yield Proposal(bellman.backup(values))
        values = bellman.in_place(values, order, count)


def _growing(bellman: Operator, least: int) -> Iterator[int]:
    """The number of sweeps in each round."""
    total = 0
    while True:
        count = least if total < SINGLE_SWEEPS else max(least, min(total // 20, most_sweeps(bellman.entries)))
        total += count
        yield count
