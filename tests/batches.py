"""Random arrays with a draw axis, and a way to tell which path a batch took."""

from contextlib import contextmanager
from unittest import mock

import numpy as np

import bellwright as bw
from bellwright.solvers.batches.driver import Solving

CHAINS, DECISIONS = "draw,state,next", "draw,state,action,next"


def random_arrays(rng, draws, n_states, n_actions):
    """Sparse rows whose zeros differ by draw, and rewards on a scale of each draw's own, of one sign or both."""
    shape = (draws, n_states, n_actions, n_states)
    P = rng.random(shape) * (rng.random(shape) < 0.7) * (rng.random(shape[1:]) < 0.7)
    P[..., rng.integers(n_states)] += 0.01
    R = rng.normal(size=shape[:3]) * 10.0 ** rng.integers(-9, 10, (draws, 1, 1))
    return P / P.sum(axis=-1, keepdims=True), np.where(rng.random((draws, 1, 1)) < 0.5, R, np.abs(R))


def random_batch(rng, draws=18, n_states=3, n_actions=2, *, is_cost=False, **options):
    P, R = random_arrays(rng, draws, n_states, n_actions)
    return bw.from_arrays(P, **{"costs" if is_cost else "R": R}, axes=DECISIONS, **options)


@contextmanager
def solved_alone():
    """Yields a mock that counts the draws which are left to the general path."""
    with mock.patch.object(Solving, "_solve_alone", autospec=True, side_effect=Solving._solve_alone) as alone:
        yield alone
