"""Gradients against central differences."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, sparse

import bellwright as bw

RNG = np.random.default_rng(1)
N, A, STEP = 5, 3, 1e-6
P = RNG.random((N, A, N)) * (RNG.random((N, A, N)) < 0.6) + 0.3 * np.eye(N)[-1]
P /= P.sum(axis=2, keepdims=True)
R, WEIGHTS, LAST = RNG.normal(size=(N, A, N)), RNG.normal(size=N), RNG.normal(size=N)
D = bw.Discounted(0.9)
CASES = {
    "discounted": (D, 0, ()),
    "soft": (D, 0.7, ()),
    "soft, ending": (bw.Discounted(0.9, minimize=True), 0.7, [4]),
    "horizon": (bw.Horizon(4, 1.1, LAST), 0, [4]),
    "soft horizon": (bw.Horizon(4, 0.9, LAST, minimize=True), 0.7, [4]),
    "counted": (bw.Horizon(5, [0.9, 0.8, 1, 0.7, 0.9], LAST, counting="simpson"), 0, ()),
    "discounts by state": (bw.Horizon(3, [[0.9, 0.8, 1, 0.7, 0.9]]), 0, ()),
    "total": (bw.Total(), 0, [4]),
    "until": (bw.Until(4, minimize=True), 0, ()),
    "reach": (bw.Reach(0, avoid=4), 0, ()),
    "reach within": (bw.Reach(0, avoid=4, within=3), 0, ()),
    "average": (bw.Average(), 0, ()),
}


def solved(model, objective, temperature=0, policy=None):
    if policy is None:
        return bw.solve(model, objective, temperature=temperature, tol=1e-11)
    return bw.evaluate(model, objective, policy, temperature=temperature, tol=1e-11)


def slope(function):
    return (function(STEP) - function(-STEP)) / (2 * STEP)


@pytest.mark.parametrize("policy", [None, np.full((N, A), 1 / A)], ids=["solve", "evaluate"])
@pytest.mark.parametrize("case", CASES)
def test_rewards_and_probabilities_match_differences(case, policy):
    objective, temperature, terminal = CASES[case]
    counts = None
    if temperature and policy is None:
        counts = RNG.random((N, A) if objective.n_steps is None else (4, N, A))
        counts[..., terminal, :] = 0

    def solution(P, R):
        return solved(bw.from_arrays(P, R, terminal=terminal, normalize=True), objective, temperature, policy)

    def target(P, R):
        found = solution(P, R)
        return WEIGHTS @ found.values + (0 if counts is None else found.log_likelihood(counts))

    gradient = bw.gradient(solution(P, R), WEIGHTS, choices=counts)
    for_P, for_R, _ = gradient.arrays(P, R, centred=True)
    towards, other = RNG.random(P.shape), RNG.normal(size=R.shape)
    assert (for_R * other).sum() == pytest.approx(slope(lambda h: target(P, R + h * other)), rel=1e-5, abs=1e-7)
    within = towards * (P > 0)
    by_differences = slope(lambda h: target(P + h * within, R))
    assert (for_P * within).sum() == pytest.approx(by_differences, rel=1e-5, abs=1e-7)
    if not terminal:
        assert gradient.centred @ within[P > 0] == pytest.approx(by_differences, rel=1e-5, abs=1e-7)
    # A probability of 0 can only rise.
    one_sided = (4 * target(P + 1e-5 * towards, R) - target(P + 2e-5 * towards, R) - 3 * target(P, R)) / 2e-5
    assert (for_P * towards).sum() == pytest.approx(one_sided, rel=1e-4, abs=1e-6)


def test_the_plain_derivative_is_that_of_rows_which_need_not_sum_to_1():
    def value(P):
        return np.linalg.solve(np.eye(N) - 0.9 * P, (P * R[:, 0]).sum(axis=1))[0]

    chain, other = P[:, 0], RNG.normal(size=(N, N))
    gradient = bw.gradient(solved(bw.from_arrays(chain, R[:, 0], start=0), D))
    for_P = gradient.arrays(chain, R[:, 0]).P
    assert (for_P * other).sum() == pytest.approx(slope(lambda h: value(chain + h * other)))
    assert gradient.probabilities == pytest.approx(for_P[chain > 0])


@pytest.mark.parametrize("steps", [None, 4])
def test_the_discount_the_temperature_and_terminal_values_match_differences(steps):
    model, counts = bw.from_arrays(P, costs=R), RNG.random((N, A) if steps is None else (steps, N, A))

    def solution(discount=0.9, temperature=0.7, last=LAST):
        return solved(model, bw.Horizon(steps, discount, last) if steps else bw.Discounted(discount), temperature)

    def target(**changes):
        return WEIGHTS @ solution(**changes).values + solution(**changes).log_likelihood(counts)

    gradient = bw.gradient(solution(), WEIGHTS, choices=counts)
    assert gradient.discount == pytest.approx(slope(lambda h: target(discount=0.9 + h)), rel=1e-5)
    assert gradient.temperature == pytest.approx(slope(lambda h: target(temperature=0.7 + h)), rel=1e-5)
    if steps:
        assert gradient.terminal_values @ WEIGHTS == pytest.approx(slope(lambda h: target(last=LAST + h * WEIGHTS)))


def test_each_named_reward_of_a_sum_gets_its_own_in_its_own_form():
    rewards, costs = {"sales": R, "unused": LAST}, {"rent": np.array(2.0), "wear": {1: 3.0, 2: 1.0}}
    objective = bw.Discounted(0.9, reward={"sales": 1, "rent": -1, "wear": -0.5})

    def solution(wear=3.0):
        return solved(bw.from_arrays(P, rewards, costs=costs | {"wear": {1: wear, 2: 1.0}}, start=0), objective)

    gradient = bw.gradient(solution())
    _, for_rewards, for_costs = gradient.arrays(None, rewards, costs=costs)
    assert for_costs["rent"] == pytest.approx(-10)
    assert for_costs["wear"][1] == pytest.approx(slope(lambda h: solution(3 + h).start_value))
    assert for_rewards["sales"].sum() == pytest.approx(10)
    assert not for_rewards["unused"].any()
    with pytest.raises(bw.ModelError, match="depend on the reward"):
        gradient.arrays(P, rewards)


def test_derivatives_come_back_in_the_axes_labels_and_storage_that_were_given():
    def arrays(P, R, **options):
        return bw.gradient(solved(bw.from_arrays(P, R, **options), D, 1), WEIGHTS).arrays(P, R)

    for_P, for_R, _ = arrays(P, R)
    turned = arrays(P.transpose(0, 2, 1), R.transpose(0, 2, 1), axes="state,next,action")
    np.testing.assert_allclose(turned.P, for_P.transpose(0, 2, 1))
    np.testing.assert_allclose(turned.R, for_R.transpose(0, 2, 1))
    for kind in sparse.csr_array, sparse.csc_matrix, sparse.lil_array:
        listed = arrays([kind(P[:, a]) for a in range(A)], [R[:, a] for a in range(A)])
        assert type(listed.P[1]) is kind
        np.testing.assert_allclose(listed.P[1].toarray(), for_P[:, 1] * (P[:, 1] > 0))
    names, shuffled = list("vwxyz"), list("zvxwy")
    frames = {a: pd.DataFrame(P[:, a], names, names).loc[shuffled, shuffled[::-1]] for a in (2, 0, 1)}
    labelled = arrays(frames, R.transpose(1, 0, 2), states=names, actions=[0, 1, 2])
    np.testing.assert_allclose(labelled.P[2].loc[names, names], for_P[:, 2])


@pytest.mark.parametrize("temperature", [0, 0.2])
def test_a_large_model_matches_differences(temperature):
    model = bw.examples.garnet(400).starting_at(0)
    rewards, other = model.reward().per_pair, RNG.normal(size=model.n_pairs)
    by_differences = slope(lambda h: solved(model.with_rewards(rewards + h * other), D, temperature).start_value)
    assert bw.gradient(solved(model, D, temperature)).rewards @ other == pytest.approx(by_differences, rel=1e-4)


def test_a_state_that_is_never_left_has_an_infinite_derivative_for_its_reward_alone():
    gradient = bw.gradient(solved(bw.from_arrays([[0.5, 0.5], [0, 1]], [3, 0], start=0), bw.Total()))
    assert gradient.rewards.tolist() == pytest.approx([2, np.inf])
    assert gradient.centred.tolist() == pytest.approx([6, -6, 0])


def test_the_table_labels_each_input_and_ranks_them_by_their_effect():
    moves = [[0.75, 0.25], [0, 1]]
    model = bw.from_arrays(moves, costs={"care": [100, 0]}, states=["ill", "well"], terminal=["well"], start="ill")
    gradient = bw.gradient(solved(model, bw.Total()))
    table = gradient.table()
    assert table.input.tolist() == ["care", "probability", "probability"]
    assert table.next_state.tolist() == [None, "ill", "well"]
    assert table.derivative.tolist() == pytest.approx([4, 1600, 0])
    assert gradient.ranked().effect.tolist() == pytest.approx([4, -3])
    assert gradient.ranked(1).input.tolist() == ["care"]
    assert "care" in repr(gradient)


def test_what_has_no_gradient_is_refused_with_the_cause():
    model, apart = bw.from_arrays(P, R, start=0), bw.from_arrays(np.eye(2), [1, 0], start=0)
    for solution, choices, cause in [
        (bw.worst_case(model, D, radius=0.01), None, "worst case"),
        (bw.solve(bw.from_arrays(P, R), D), None, "no start"),
        (bw.solve(model, D), np.ones((N, A)), "temperature"),
        (bw.solve(apart, bw.Total()), None, "state 0 is worth an infinite"),
        (bw.solve(apart, bw.Average()), None, "2 recurrent classes"),
        (bw.solve(bw.by_step([model, model.with_rewards(1.0)]), bw.Horizon(2)), None, "changes with the step"),
    ]:
        with pytest.raises(bw.ModelError, match=cause):
            bw.gradient(solution, choices=choices)


def test_maximum_likelihood_gives_rusts_estimates_for_bus_engines(corpus):
    buses = pd.read_csv(corpus / "logs/rust_bus_group4.csv").query("period > 0")
    seen, mileage, kept = pd.crosstab(buses.state, buses.decision), np.arange(90), np.zeros((90, 90))
    for miles, share in buses.usage.value_counts(normalize=True).items():
        np.add.at(kept, (mileage, np.minimum(mileage + int(miles), 89)), share)
    model = bw.from_arrays([kept, np.tile(kept[0], (90, 1))])
    features = np.zeros((90, 2, 2))
    features[:, 1, 0], features[:, 0, 1] = -1, -0.001 * mileage

    def loss(parameters):
        solution = bw.solve(model.with_rewards(features @ parameters), bw.Discounted(0.9999), temperature=1)
        return -solution.log_likelihood(seen), -bw.gradient(solution, choices=seen).rewards @ features.reshape(-1, 2)

    best = optimize.minimize(loss, [2.0, 10.0], jac=True)
    assert best.success
    assert [*best.x, best.fun] == pytest.approx([10.0750, 2.2930, 163.584], abs=3e-4)
