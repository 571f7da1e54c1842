"""The bias and its bounds, against exact fractions and closed forms."""

import long_run
import numpy as np
import pytest
from exact import assert_between, chain_of
from long_run import stiff_model
from scipy import sparse

import bellwright as bw
from bellwright.solvers.driver import Run
from bellwright.solvers.undiscounted import average


def solutions(seeds):
    for seed in seeds:
        model = stiff_model(seed, cancelling=seed % 4 == 0)
        if seed % 3:
            yield bw.solve(model, bw.Average(minimize=seed % 2 == 0))
        else:
            yield bw.evaluate(model, bw.Average(), bw.Policy.uniform(model))


@pytest.fixture
def no_decimals(monkeypatch):
    monkeypatch.setattr(average, "in_decimals", lambda *args: None)


def test_the_bias_of_a_stiff_policy_is_right_to_the_last_digits():
    for solution in solutions(range(60)):
        truth = long_run.bias(chain_of(solution.policy))
        assert_between(solution.bias_bounds[0], truth, solution.bias_bounds[1])
        assert solution.bias == pytest.approx(np.array(truth, float), rel=1e-12, abs=1e-15)


@pytest.mark.usefixtures("no_decimals")
def test_in_floating_point_alone_the_bounds_hold_and_a_bias_is_right_or_missing():
    missing = 0
    for solution in solutions(range(40)):
        truth = long_run.bias(chain_of(solution.policy))
        assert_between(solution.bias_bounds[0], truth, solution.bias_bounds[1])
        is_known, truth = ~np.isnan(solution.bias), np.array(truth, float)
        assert solution.bias[is_known] == pytest.approx(
            truth[is_known], rel=1e-3, abs=2e-3 + 1e-6 * np.abs(truth).max()
        )
        missing += not is_known.all()
    assert missing < 6


def waiting_rooms(n):
    """Each of many states waits 2**70 steps to join a pair that earns a third, and earns the nearest float to that."""
    rows = sparse.lil_array((n + 2, n + 2))
    rows.setdiag(1)
    rows[:n, n], rows[n, n:], rows[n + 1, n:] = 2.0**-70, [0, 1], [0.5, 0.5]
    return bw.from_arrays(rows.tocsr(), [1 / 3] * n + [1, 0])


def test_a_long_wait_makes_the_last_digit_of_a_reward_count():
    # The float falls short of a third by a third of 2**-54, and the bias where the pair is joined is 4/9.
    assert bw.evaluate(waiting_rooms(500), bw.Average()).bias[:500] == pytest.approx(4 / 9 - 2**16 / 3, rel=1e-12)


@pytest.mark.usefixtures("no_decimals")
def test_a_bias_that_cannot_be_bounded_closely_is_not_a_number():
    solution = bw.evaluate(waiting_rooms(500), bw.Average())
    assert np.isnan(solution.bias[:500]).all()
    assert solution.bias[500:] == pytest.approx([4 / 9, -2 / 9])


@pytest.mark.usefixtures("no_decimals")
def test_a_chain_that_fills_in_has_the_bias_that_its_rewards_were_made_from():
    rng, n = np.random.default_rng(0), 3000
    rows = sum(sparse.eye_array(n, format="csr")[rng.permutation(n)] for _ in range(4)) / 4  # all states equally likely
    heights = rng.permutation(n) - (n - 1) / 2
    solution = bw.evaluate(bw.from_arrays(rows, 1e6 + heights - rows @ heights), bw.Average())
    assert_between(solution.bias_bounds[0], heights, solution.bias_bounds[1])
    assert solution.bias == pytest.approx(heights, abs=1e-6 * n)


def test_ctrl_c_while_the_bias_is_worked_out_leaves_no_rough_one_behind(monkeypatch):
    solution = bw.evaluate(bw.examples.garnet(200), bw.Average(), [0] * 200)
    with monkeypatch.context() as patch:
        patch.setattr(average, "Run", lambda **limits: Run(was_interrupted=True, stopped="interrupted"))
        with pytest.raises(KeyboardInterrupt):
            _ = solution.bias
    assert np.isfinite(solution.bias).all()


def test_a_random_policy_whose_rewards_cancel_in_every_state_has_no_bias():
    model = bw.from_pairs([[1, 0], [0.5, 0.5], [0.5, 0.5]], [0, -1, 1], [0, 1, 1], [0, 0, 1])
    assert bw.evaluate(model, bw.Average(), bw.Policy.uniform(model)).bias.tolist() == [0, 0]


@pytest.mark.usefixtures("no_decimals")
@pytest.mark.parametrize("n_penalised", [1, 300])
@pytest.mark.parametrize("penalty", [1e6, 1e12, 1e30])
def test_a_penalty_costs_no_digits_in_states_that_never_meet_it(penalty, n_penalised):
    rng, n = np.random.default_rng(0), 200
    rows, heights = sum(np.eye(n)[rng.permutation(n)] for _ in range(4)) / 4, rng.permutation(n) - (n - 1) / 2
    whole = np.pad(np.vstack([rows, np.eye(n)[[0] * n_penalised]]), [(0, 0), (0, n_penalised)])
    model = bw.from_arrays(whole, np.append(heights - rows @ heights, [-penalty] * n_penalised))
    bias = bw.evaluate(model, bw.Average()).bias
    assert bias[:n] == pytest.approx(heights, abs=1e-6 * n)
    assert bias[n:] == pytest.approx(heights[0] - penalty, rel=1e-6)


def test_a_queue_with_a_trap_far_from_where_it_settles_has_a_bias_in_any_unit():
    n = 930
    up, down, rewards = np.full(n, 0.5), np.full(n, 0.25), np.random.default_rng(0).random(n)
    up[:6], down[:6], up[-6:], down[-6:] = 0.05, 0.5, 0.3, 0.3
    up[-1] = down[0] = 0
    rows = sparse.diags_array([down[1:], 1 - up - down, up[:-1]], offsets=[-1, 0, 1]).tocsr()
    small, large = (bw.evaluate(bw.from_arrays(rows, unit * rewards), bw.Average()) for unit in (1, 2.0**50))
    assert small.values + small.bias == pytest.approx(rewards + rows @ small.bias, abs=1e-6)
    assert large.bias / 2.0**50 == pytest.approx(small.bias, rel=1e-5, abs=1e-5)


def test_a_bias_too_large_for_floating_point_leaves_the_others_alone():
    model = bw.from_arrays([[1, 1e-280, 0], [0, 0, 1], [0, 1, 0]], [1e30, 1e30, -1e30])
    bias = bw.evaluate(model, bw.Average()).bias
    assert np.isnan(bias[0])
    assert bias[1:] == pytest.approx([5e29, -5e29])


def test_a_policy_with_no_gain_to_be_had_crosses_free_ground_to_the_best_prize():
    """The first action walks left, the second right, and the third leaves, for a prize only at the right end."""
    n = 5
    state, action = np.divmod(np.arange(3 * n + 1), 3)
    ends = np.where((action == 2) | (state == n), n, np.clip(state + 2 * action - 1, 0, n - 1))
    model = bw.from_pairs(np.eye(n + 1)[ends], 1.0 * ((state == n - 1) & (action == 2)), state, action)
    assert bw.solve(model, bw.Average()).bias == pytest.approx([1] * n + [0])


def test_a_bias_too_large_for_floating_point_does_not_keep_the_gain_from_being_found():
    model = bw.from_pairs([[1, 1e-280], [0, 1], [0, 1]], [2e30, 0, 1e30], [0, 1, 1], [0, 0, 1])
    solution = bw.solve(model, bw.Average())
    assert solution.values == pytest.approx([1e30, 1e30])
    assert solution.policy.choice.tolist() == [0, 2]
