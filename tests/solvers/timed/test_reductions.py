"""Objectives without a time limit, on stiff rates and on durations, against 100 digits."""

import pickle
from decimal import Decimal, localcontext

import numpy as np
import pytest
from continuous import (
    DIGITS,
    TINY,
    assert_holds,
    best,
    decimals,
    generator,
    mixture,
    polling,
    solved,
    stationary,
    stiff_rates,
    with_durations,
)

import bellwright as bw

SIZE, ACTIONS = 4, 2
KINDS = ["discounted", "average", "until", "reach"]


@pytest.fixture(autouse=True)
def many_digits():
    with localcontext(DIGITS):
        yield


def stopped(matrix, b, ends):
    """The solution of `matrix v = b`, with the values `ends` in the first states."""
    matrix, b = matrix.copy(), b.copy()
    matrix[: len(ends)], b[: len(ends)] = decimals(np.eye(SIZE)[: len(ends)]), decimals(ends)
    return solved(matrix, b)


def objective_of(kind, rate):
    return {
        "discounted": bw.Discounted(rate=rate),
        "average": bw.Average(),
        "until": bw.Until([0]),
        "reach": bw.Reach([0], avoid=[1]),
    }[kind]


def check_solving_and_evaluating(model, objective, value_of, rng):
    solution = bw.solve(model, objective)
    assert_holds(solution, best(value_of, ACTIONS, SIZE))
    earned = value_of(decimals(np.eye(ACTIONS)[solution.policy.actions.astype(int)]))
    assert (earned + TINY >= decimals(solution.lower)).all()
    shares = rng.integers(0, 9, SIZE) / 8
    weights = np.column_stack([shares, 1 - shares])
    exact = value_of(decimals(weights))
    assert_holds(bw.evaluate(model, objective, weights), exact)
    return weights, exact


@pytest.mark.parametrize("kind", KINDS)
def test_bounds_hold_on_stiff_rates(kind):
    for seed in range(25):
        rng = np.random.default_rng(seed)
        rates, rate = stiff_rates(rng, SIZE, ACTIONS), 10 ** rng.uniform(-8, 3)
        per_time, once = rng.random((SIZE, ACTIONS)), rng.random(rates.shape) * (seed % 2)
        model = bw.from_rates(rates, per_time, once=once, axes="action,state,next")

        def value_of(weights, rates=rates, per_time=per_time, once=once, rate=rate):
            matrix = generator(mixture(weights, decimals(rates)))
            rewards = (weights * decimals(per_time)).sum(1) + mixture(weights, decimals(rates) * decimals(once)).sum(1)
            if kind == "discounted":
                return solved(decimals(np.eye(SIZE)) * Decimal(rate) - matrix, rewards)
            if kind == "average":
                return np.full(SIZE, stationary(matrix) @ rewards)
            return stopped(-matrix, rewards, [0]) if kind == "until" else stopped(-matrix, 0 * rewards, [1, 0])

        weights, exact = check_solving_and_evaluating(model, objective_of(kind, rate), value_of, rng)
        assert bw.evaluate(model.under(weights), objective_of(kind, rate)).values == pytest.approx(exact.astype(float))


@pytest.mark.parametrize("kind", KINDS)
def test_bounds_hold_with_durations_that_depend_on_the_successor(kind):
    for seed in range(15):
        rng = np.random.default_rng(seed)
        chances = rng.multinomial(60, np.ones(SIZE) / SIZE, (ACTIONS, SIZE)) / 64 + 1 / 64
        durations, discount = 10 ** rng.uniform(-3, 3, chances.shape), 1 - 10 ** rng.uniform(-9, -0.5)
        once, per_time = rng.random((SIZE, ACTIONS)), rng.random((SIZE, 1)).repeat(ACTIONS, 1) * (seed % 2)
        model = with_durations(chances, durations, once, per_time if seed % 2 else None)
        rate = -Decimal(discount).ln() * (kind == "discounted")
        left = np.vectorize(lambda time, rate=rate: (-rate * time).exp())(decimals(durations))
        times = decimals(chances) * ((1 - left) / rate if rate else decimals(durations))

        def value_of(weights, going=decimals(chances) * left, times=times, once=once, per_time=per_time):  # noqa: B008
            matrix, time = decimals(np.eye(SIZE)) - mixture(weights, going), mixture(weights, times).sum(1)
            rewards = (weights * decimals(once)).sum(1) + decimals(per_time[:, 0]) * time
            if kind == "average":
                return np.full(SIZE, stationary(matrix) @ rewards / (stationary(matrix) @ time))
            if kind == "reach":
                return stopped(matrix, 0 * rewards, [1, 0])
            return stopped(matrix, rewards, [0] if kind == "until" else [])

        objective = bw.Discounted(discount) if kind == "discounted" else objective_of(kind, 1)
        weights, exact = check_solving_and_evaluating(model, objective, value_of, rng)
        assert bw.evaluate(model.under(weights), objective).values == pytest.approx(exact.astype(float))


@pytest.fixture
def plant():
    """It fails at rate 0.1. A slow repair has rate 1, and a quick one has rate 4 and costs 20 more per unit of time."""
    rates = {"slow": [[0, 0.1], [1, 0]], "quick": [[0, 0.1], [4, 0]]}
    return bw.from_rates(rates, costs=[[0, 1], [10, 30]], states=["up", "down"], start="up")


def test_the_gain_and_the_bias_are_per_unit_of_time(plant):
    solution = bw.solve(plant, bw.Average())
    gain = 30 * 0.1 / 4.1
    gap = gain / 0.1  # between the two biases, whose mean over time is 0
    assert solution.values == pytest.approx([gain, gain])
    assert solution.bias == pytest.approx([-gap / 41, 40 * gap / 41])
    assert solution.q_values["down"] == pytest.approx({"slow": 10 - gain - gap / 41, "quick": 40 * gap / 41})
    assert "average cost per unit of time" in repr(solution)


def test_an_action_is_kept_until_the_next_transition_in_its_q_value(plant, tmp_path):
    solution = bw.solve(plant, bw.Discounted(rate=0.5), trace=True, warm_start=[1, 2], seed=0)
    up = solution.value("up")
    assert solution.q_values["down"] == pytest.approx({"slow": (10 + up) / 1.5, "quick": (30 + 4 * up) / 4.5})
    assert solution.trace[-1].values == pytest.approx(solution.values)
    assert repr(solution.objective) == "Discounted(rate=0.5)"
    bw.write_solution(solution, tmp_path / "saved.json")
    for again in (bw.read_solution(tmp_path / "saved.json", plant), pickle.loads(pickle.dumps(solution))):
        assert repr(again) == repr(solution)
    slower = bw.from_rates(
        {"slow": [[0, 0.05], [0.5, 0]], "quick": [[0, 0.05], [2, 0]]}, costs=[[0, 1], [10, 30]], states=["up", "down"]
    )
    with pytest.raises(bw.ModelError, match="another model"):
        bw.read_solution(tmp_path / "saved.json", slower)


def test_a_state_without_rates_earns_for_ever():
    model = bw.from_rates([[0, 2, 0], [0, 0, 0], [0, 0, 0]], [1, 3, 0])
    assert bw.evaluate(model, bw.Total()).values.tolist() == [np.inf, np.inf, 0]
    assert bw.evaluate(model, bw.Average()).values == pytest.approx([3, 3, 0])
    assert bw.evaluate(model, bw.Discounted(rate=1)).values == pytest.approx([7 / 3, 3, 0])
    assert bw.evaluate(model, bw.Until([1], reward=1)).values == pytest.approx([0.5, 0, np.inf])


def test_durations_of_one_give_the_answers_in_steps():
    rng = np.random.default_rng(0)
    chances, rewards = rng.dirichlet(np.ones(SIZE), (ACTIONS, SIZE)), rng.normal(size=(SIZE, ACTIONS))
    timed, plain = with_durations(chances, np.ones(chances.shape), rewards), bw.from_arrays(chances, rewards)
    for objective in (bw.Discounted(0.9), bw.Discounted(0), bw.Average()):
        found, right = bw.solve(timed, objective), bw.solve(plain, objective)
        assert np.asarray(found.q_values) == pytest.approx(np.asarray(right.q_values), abs=1e-5)


REFUSED = {
    "a discount per step": (lambda m: bw.solve(m, bw.Discounted(0.9)), "rate=0.1053605157"),
    "one over a horizon": (lambda m: bw.evaluate(m, bw.Horizon(3, 0.9), ["slow"] * 2), "no steps to discount"),
    "counting": (lambda m: bw.evaluate(m, bw.Horizon(3, counting="end"), ["slow"] * 2), "as they accrue"),
    "choices up to a time": (lambda m: bw.solve(m, bw.Horizon(3.5)), "cannot be solved up to a time"),
    "temperature": (lambda m: bw.solve(m, bw.Discounted(rate=1), temperature=1), "with a temperature"),
    "checkpoint": (lambda m: bw.solve(m, bw.Average(), checkpoint="unused"), "with a checkpoint"),
    "gradient": (lambda m: bw.gradient(bw.solve(m, bw.Discounted(rate=1))), "rate"),
    "worst_case": (lambda m: bw.worst_case(m, bw.Discounted(rate=1), 0.1), "has rates"),
    "budgets": (lambda m: bw.solve_constrained(m, bw.Average(), at_most={"cost": 1}), "has rates"),
    "q_values": (lambda m: bw.q_values(m, bw.Total(), [0, 0]), "has rates"),
    "by_step": (lambda m: bw.by_step([m, m]), "has rates"),
    "to_arrays": (lambda m: m.to_arrays(), "has rates"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_what_needs_steps_refuses_rates_by_name(name, plant):
    call, message = REFUSED[name]
    with pytest.raises(bw.ModelError, match=message):
        call(plant)


@pytest.mark.parametrize(
    "objective",
    [bw.Discounted(rate=0.1), bw.Horizon(3, rate=0.1), bw.Horizon(2.5), bw.Reach([0], within=0.5)],
    ids=repr,
)
def test_a_model_in_steps_refuses_an_objective_in_time(objective):
    model = bw.from_arrays([[0.5, 0.5], [1, 0]], [1, 2], start=0)
    for call in (bw.solve, bw.monte_carlo, lambda *given: bw.solve([model, model], objective)):
        with pytest.raises(bw.ModelError, match="moves in steps"):
            call(model, objective)


def test_a_ring_that_is_gone_round_quickly_has_its_average():
    """Multigrid diverges on it. The server is busy for as long as the work that it admits takes."""
    model = polling(11, speed=1000)
    busy, full = (np.array([state[part] for state in model.states]) for part in (1, 2))
    admitted = bw.evaluate(model.with_rewards(0.8 * (1 - full % 2)), bw.Average())
    assert admitted.start_value == pytest.approx(bw.long_run(model).values @ busy, rel=1e-5)
