"""What a caller sees of a solve: its options, its limits and its solution."""

import pickle

import exact
import numpy as np
import pytest
from scipy import sparse
from workloads import garnet, queues

import bellwright as bw

AT_99 = bw.Discounted(0.99)


@pytest.fixture(scope="module")
def tandem():
    w = queues(0.01)
    return bw.from_pairs(w.transitions, w.rewards, w.state, w.action)


def test_the_maintenance_table_has_its_known_policy_and_costs(plant):
    best = bw.solve(plant, AT_99)
    assert list(best.policy.values()) == ["run", "repair", "repair", "replace"]
    assert best.value("new") == pytest.approx(15662.70964, abs=1e-5)
    neglect = bw.evaluate(plant, AT_99, {"worn": "run", "poor": "run"})
    assert neglect.value("new") == pytest.approx(40634.19861, abs=1e-5)
    assert neglect.policy_loss >= 40634.19861 - 15662.70964


def test_howards_car_is_kept_from_age_4_to_26(cases):
    best = bw.solve(bw.read(cases / "car_replacement.csv"), bw.Discounted(0.97))
    assert best.value("age 1") == pytest.approx(3924.709294, abs=1e-6)
    assert all(best.policy[f"age {age}"] == ("keep" if 4 <= age <= 26 else "buy age 12") for age in range(1, 41))


def test_the_table_gives_the_runner_up_and_what_it_would_lose():
    model = bw.from_pairs([[1, 0]] * 3 + [[0, 1]], [1, 4, 3, 0], [0, 0, 0, 1], list("abca"))
    table = bw.solve(model, bw.Discounted(0.5)).table()
    assert table.loc[0, ["action", "runner_up"]].tolist() == ["b", "c"]
    assert table.loc[0, ["value", "loss"]].tolist() == pytest.approx([8, 1])
    assert table.loc[1, "runner_up"] is None


def test_a_random_policy_in_one_state_is_worth_its_mean():
    model = bw.from_pairs([[1], [1]], [0, 4], [0, 0], [0, 1])
    assert bw.evaluate(model, bw.Discounted(0.5), [[0.25, 0.75]]).values == pytest.approx([6])


@pytest.mark.parametrize("method", ["auto", "direct", "iteration"])
def test_a_long_sparse_ring_is_worth_ten_everywhere(method):
    n = 100_000
    ring = sparse.csr_array((np.ones(n), (np.arange(n) + 1) % n, np.arange(n + 1)))
    values = bw.evaluate(bw.from_arrays(ring, np.ones(n)), bw.Discounted(0.9), method=method).values
    assert np.abs(values - 10).max() < 1e-9


def test_a_trap_worth_minus_1e14_leaves_the_other_states_their_digits():
    model = bw.from_pairs([[1, 0], [1, 0], [0, 1], [0, 1]], [1, 1.001, 9, -1e12], [0, 0, 0, 1], [0, 1, 2, 0])
    best = bw.solve(model, AT_99)
    assert best.policy[0] == 1
    assert 100.1 - 1e-4 < best.lower[0] < best.upper[0] < 100.1 + 1e-4


def test_states_that_can_reach_no_reward_are_exactly_zero():
    model = bw.from_arrays([[0.5, 0.5, 0], [0, 0.3, 0.7], [0, 1, 0]], [1, 0, 0])
    solution = bw.evaluate(model, AT_99)
    assert solution.lower[1:].tolist() == solution.upper[1:].tolist() == [0, 0]


def test_one_improvement_keeps_the_incumbent_only_on_ties():
    model = bw.from_pairs([[1, 0], [0, 1], [0, 1], [1, 0]], [1, 1, 0, 2], [0, 0, 1, 1], [0, 1, 0, 1])
    assert np.asarray(bw.q_values(model, bw.Discounted(0.5), [2, 4])).tolist() == [[2, 3], [2, 3]]
    assert dict(bw.improve(model, bw.Discounted(0.5), [0, 0], policy=[1, 0])) == {0: 1, 1: 1}


def test_value_iteration_traces_its_own_iterates(plant):
    with pytest.raises(bw.ConvergenceError, match="max_rounds=2") as stop:
        bw.solve(plant, AT_99, method="value_iteration", trace=True, max_rounds=2)
    assert [one.values.tolist() for one in stop.value.solution.trace] == [[0, 0, 0, 0], [0, 120, 400, 4000]]


def test_a_warm_start_from_the_answer_takes_one_round(tandem):
    cold = bw.solve(tandem, AT_99, tol=1e-8)
    assert bw.solve(tandem, AT_99, tol=1e-5, warm_start=cold).rounds == 1 < cold.rounds


def test_ctrl_c_and_a_time_limit_end_with_the_bounds_so_far(tandem):
    def interrupt(progress):
        if progress.rounds == 3:
            raise KeyboardInterrupt

    truth = bw.solve(tandem, AT_99, tol=1e-9).values
    with pytest.raises(KeyboardInterrupt) as interrupted:
        bw.solve(tandem, AT_99, method="value_iteration", progress=interrupt)
    with pytest.raises(bw.ConvergenceError, match="time_limit") as late:
        bw.solve(tandem, AT_99, method="value_iteration", time_limit=1e-9)
    for solution in (interrupted.value.solution, late.value.solution):
        assert ((solution.lower <= truth) & (truth <= solution.upper)).all()
        assert solution.gap > 1


def test_a_tolerance_below_the_spacing_of_floats_is_an_error(plant):
    with pytest.raises(bw.ConvergenceError, match="tol=1e-15"):
        bw.solve(plant, AT_99, tol=1e-15)


def test_enumeration_counts_the_policies_and_refuses_too_many(plant, tandem):
    assert "6 policies" in bw.solve(plant, AT_99, method="enumeration").method
    with pytest.raises(bw.ModelError, match=r"about 6\.7e240 deterministic policies"):
        bw.solve(tandem, AT_99, method="enumeration")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"method": "newton"}, "does not exist"),
        ({"method": "direct"}, "evaluates one policy"),
        ({"tol": 0}, "tol must be"),
        ({"warm_start": [1, 2]}, "each of 4 states"),
        ({"device": "tpu"}, "tpu"),
    ],
)
def test_a_bad_option_is_named(plant, options, cause):
    with pytest.raises(bw.ModelError, match=cause):
        bw.solve(plant, AT_99, **options)


def test_values_that_would_overflow_are_refused():
    with pytest.raises(bw.ModelError, match="Scale the rewards down"):
        bw.evaluate(bw.from_arrays([[1]], [1e307]), AT_99)


def test_solutions_and_errors_survive_pickling(plant):
    solution = pickle.loads(pickle.dumps(bw.evaluate(plant, AT_99, bw.Policy.uniform(plant))))
    assert solution.policy_loss > 0
    error = pickle.loads(pickle.dumps(bw.ConvergenceError("stopped", solution)))
    assert (str(error), error.solution.values.tolist()) == ("stopped", solution.values.tolist())


def deterministic(successors, rewards):
    pairs = successors.size
    rows = sparse.csr_array((np.ones(pairs), successors.ravel(), np.arange(pairs + 1)), (pairs, len(successors)))
    return bw.from_pairs(rows, rewards.ravel(), *np.divmod(np.arange(pairs), successors.shape[1]))


@pytest.mark.parametrize("method", ["auto", "policy_iteration", "value_iteration"])
def test_states_a_thousand_steps_from_the_only_reward_still_head_for_it(method):
    cell = np.arange(1000)
    moves = np.stack([np.maximum(cell - 1, 0), np.minimum(cell + 1, 999)], 1)
    corridor = deterministic(moves, np.outer(cell == 999, [0.0, 1]))
    assert (bw.solve(corridor, bw.Discounted(0.9), method=method).policy.actions == 1).all()


@pytest.mark.parametrize(
    ("rewards", "weights"), [([9, -1], [0.1, 0.9]), ([1e17, 1, -1e17], [0.25, 0.5, 0.25]), ([5e-324] * 2, [0.5, 0.5])]
)
def test_rewards_that_nearly_cancel_under_a_random_policy_are_not_taken_for_none(rewards, weights):
    model = deterministic(np.zeros((1, len(rewards)), int), np.array(rewards, float))
    solution = bw.evaluate(model, bw.Discounted(0.5), [weights])
    truth = exact.chain_values(exact.chain_of(solution.policy), 0.5)
    exact.assert_between(solution.lower, truth, solution.upper)


@pytest.mark.parametrize("discount", [0.9999, 1 - 1e-6, 1 - 1e-10])
def test_clusters_that_are_almost_never_left_do_not_stall(discount):
    rng, n = np.random.default_rng(3000), 3000
    successors = np.arange(2 * n)[:, None] // 20 * 10 + rng.integers(10, size=(2 * n, 3))
    successors[:, 2] = rng.integers(n, size=2 * n)
    rows = sparse.csr_array((np.tile([0.5, 0.5, 1e-9], 2 * n), successors.ravel(), np.arange(2 * n + 1) * 3))
    model = bw.from_pairs(rows, rng.normal(size=2 * n), *np.divmod(np.arange(2 * n), 2))
    solution = bw.solve(model, bw.Discounted(discount), max_rounds=100)
    assert solution.gap < 1e-6 * np.ptp(solution.values)


def test_a_direct_solve_that_would_fill_in_is_refused():
    w = garnet(0.5)
    chain = bw.from_arrays(w.transitions[::10], w.rewards[::10])
    with pytest.raises(bw.ModelError, match="fill in"):
        bw.evaluate(chain, AT_99, method="direct")


@pytest.mark.parametrize("objective", [bw.Discounted(0.9), bw.Horizon(30, 0.9)], ids=repr)
def test_a_penalty_that_a_random_policy_risks_widens_only_the_states_that_can_meet_it(objective):
    P = [[[0.5, 0.5, 0], [0.2, 0.8, 0]], [[1, 0, 0], [0.3, 0.7, 0]], [[0, 0.5, 0.5], [0, 0, 1]]]
    model = bw.from_arrays(P, [[-1, -2], [-3, -0.5], [-1, -1e14]], axes="state,action,next")
    policy = bw.Policy.of(model, [[0.3, 0.7]] * 3)
    solution, chain, truth = bw.evaluate(model, objective, policy), exact.chain_of(policy), [0] * 3
    if isinstance(objective, bw.Discounted):
        truth = exact.chain_values(chain, 0.9)
    for _ in range(getattr(objective, "steps", 0)):
        truth = exact.backed_up([[pair] for pair in chain], truth, 0.9)
    exact.assert_between(solution.lower, truth, solution.upper)
    assert (solution.upper - solution.lower <= 3e-6 * np.abs(solution.values)).all()


def risky_policy():
    P = [[[0.5, 0.5, 0], [0.2, 0.8, 0]], [[1, 0, 0], [0.3, 0.7, 0]], [[0, 0.5, 0.5], [0, 0, 1]]]
    return bw.Policy.of(
        bw.from_arrays(P, [[-1, 2], [-3, 0.5], [-1, -1e14]], axes="state,action,next"), [[0.3, 0.7]] * 3
    )


def test_max_rounds_is_kept_wherever_it_falls_beside_a_huge_penalty():
    policy = risky_policy()
    truth = exact.chain_values(exact.chain_of(policy), 0.9)
    for limit in range(1, bw.evaluate(policy.model, bw.Discounted(0.9), policy).rounds):
        solution = exact.however_far(bw.evaluate, policy.model, bw.Discounted(0.9), policy, max_rounds=limit)
        assert solution.rounds == limit
        exact.assert_between(solution.lower, truth, solution.upper)


def test_ctrl_c_between_the_solves_beside_a_huge_penalty_keeps_the_bounds(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("bellwright.solvers.methods.auto", interrupt)
    policy = risky_policy()
    with pytest.raises(KeyboardInterrupt) as caught:
        bw.evaluate(policy.model, bw.Discounted(0.9), policy)
    solution = caught.value.solution
    exact.assert_between(solution.lower, exact.chain_values(exact.chain_of(policy), 0.9), solution.upper)


def test_a_ring_with_huge_penalties_is_solved_next_to_discount_1():
    for seed in range(12):
        state, action, rng = np.repeat(range(300), 2), np.tile([0, 1], 300), np.random.default_rng(seed)
        rewards = np.where(rng.random(600) < 0.05, -1e12, rng.random(600))
        model = bw.from_pairs(np.eye(300)[(state + 1 - 2 * action) % 300], rewards, state, action)
        assert bw.solve(model, bw.Discounted(1 - 1e-9), max_rounds=1000).rounds < 500


@pytest.mark.parametrize(
    "objective", [bw.Total(), bw.Until([2]), bw.Average(), bw.Reach([2], avoid=[1]), bw.Reach([2], within=400)], ids=str
)
@pytest.mark.parametrize("rule", [[0, 1, 0], [[0.3, 0.7]] * 3])
def test_a_given_policy_has_q_values_that_average_to_its_own_without_a_discount(objective, rule):
    P = [[[0.5, 0.25, 0.25], [0.2, 0.7, 0.1]], [[0.9, 0, 0.1], [0.3, 0.5, 0.2]], [[0, 0, 1], [0, 0, 1]]]
    model = bw.from_arrays(P, [[1, 2], [3, 0.5], [0, 0]], axes="state,action,next")
    solution = pickle.loads(pickle.dumps(bw.evaluate(model, objective, rule)))
    (pairs, weights), own = solution.policy.support(), solution.values if solution.bias is None else solution.bias
    means = np.bincount(model.dynamics.pair_state[pairs], weights * solution.q_values.per_pair[pairs])
    assert means == pytest.approx(own, rel=1e-5, abs=1e-9)
    assert "runner_up" in solution.table()


def test_a_round_and_an_objective_print_in_one_line():
    solution = bw.solve(bw.examples.forest(100), bw.Discounted(0.5), method="value_iteration", trace=True)
    assert repr(solution.trace[0]).startswith("<Round: values [0., 0., 0., ..., 0., 0., 0.], bounds at most 4")
    assert repr(bw.Horizon(3, reward="cost")) == "Horizon(3, reward='cost')"
