import numpy as np
import pytest

import bellwright as bw
from bellwright.linear.visits import visits_for_totals


@pytest.mark.parametrize("discount", [0, 0.9, 0.999])
@pytest.mark.parametrize("shape", ["random", "shared rows", "ring"])
def test_counts_agree_with_a_dense_solve(shape, discount):
    rng, n = np.random.default_rng(0), 300
    rows = np.roll(np.eye(n), 1, axis=1) if shape == "ring" else rng.dirichlet(np.full(n, 0.5), n)
    rows = rows[np.arange(n) % 5] if shape == "shared rows" else rows
    start, reward = np.eye(n)[0], rng.random(n)
    counts = visits_for_totals(bw.from_arrays(rows).dynamics, start, discount, reward[None], accuracy=1e-9)
    truth = np.linalg.solve(np.eye(n) - discount * rows.T, start)
    assert np.abs(counts - truth) @ reward <= 1e-9 * truth @ reward


def test_a_rare_state_with_a_huge_reward_gets_its_digits_and_one_out_of_reach_no_visits():
    chain = bw.from_arrays([[1, 1e-20, 0], [1, 0, 0], [0, 0, 1]])
    counts = visits_for_totals(chain.dynamics, np.eye(3)[0], 0.5, np.array([[1, 1e20, 1]]), accuracy=1e-9)
    assert counts.tolist() == pytest.approx([2, 1e-20, 0], rel=1e-8, abs=0)
