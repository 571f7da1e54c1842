"""A fault in any solver or accelerator gives bounds that still hold, or an error."""

from contextlib import suppress
from decimal import Decimal
from functools import partial
from itertools import product

import long_run
import numpy as np
import pytest
from exact import assert_between, chain_of, however_far, pairs_of
from long_run import cyclic_model, stiff_model

import bellwright as bw
from bellwright.graph.components import strong_components
from bellwright.linear.elimination import Factors, FaultyElimination
from bellwright.linear.exact import Elimination
from bellwright.solvers.undiscounted import gains, methods, shortest_path


@pytest.fixture
def plant(monkeypatch):
    """Have a function's result spoiled. The test fails unless that function is called."""
    calls = []

    def plant(owner, name, spoil):
        function = getattr(owner, name)

        def faulty(*args, **options):
            calls.append(name)
            return spoil(function(*args, **options))

        monkeypatch.setattr(owner, name, faulty)

    yield plant
    assert calls


def one_percent_more(numbers):
    return [x * 101 / 100 for x in numbers] if isinstance(numbers, list) else numbers * 1.01


def one_percent_more_in_one(numbers):
    largest = max(range(len(numbers)), key=lambda state: abs(numbers[state]))
    numbers = numbers.copy()
    numbers[largest] = numbers[largest] * 101 / 100
    return numbers


SPOILS = pytest.mark.parametrize("spoil", [one_percent_more, one_percent_more_in_one])


def assert_right_or_refused(model, objective, value_of, **options):
    truth = [max(column) for column in zip(*map(value_of, product(*pairs_of(model))), strict=True)]
    with suppress(FaultyElimination):
        solution = however_far(bw.solve, model, objective, **options)
        assert_between(solution.lower, truth, solution.upper)
        if solution.policy_loss < np.inf:
            assert_between(solution.lower, value_of(chain_of(solution.policy)), solution.upper)


def assert_waits_right_or_refused(seeds, **options):
    for seed in seeds:
        assert_right_or_refused(stiff_model(seed), bw.Until(0), partial(long_run.until, target={0}), **options)


@SPOILS
@pytest.mark.parametrize("down", [0.5, 0.75], ids=["fair", "astronomical"])
def test_a_faulty_elimination_proves_nothing_of_a_walk(plant, spoil, down):
    n = 300
    rows = np.diag([1 - down] * n, 1) + np.diag([down] * n, -1)
    rows[0, 0], rows[n] = down, np.arange(n + 1) == n
    truth = n * (n + 1) if down == 0.5 else sum(2 * (3 ** (k + 1) - 1) for k in range(n))
    plant(Factors, "solve", spoil)
    with suppress(FaultyElimination):
        solution = however_far(bw.evaluate, bw.from_arrays(rows), bw.Until(n, reward=1))
        assert solution.lower[0] <= truth <= solution.upper[0]


@SPOILS
def test_a_faulty_elimination_proves_nothing_of_a_decision_process(plant, spoil):
    plant(Factors, "solve", spoil)
    assert_waits_right_or_refused(range(25), method="policy_iteration")


def test_the_factors_of_another_policy_prove_nothing(plant):
    kept = []
    plant(methods.PathSearch, "factorize", lambda factors: kept.append(factors) or kept[0])
    rows = [[1, 1e-30], [1, 1e-31], [0, 1]]
    with pytest.raises(FaultyElimination):
        bw.solve(bw.from_pairs(rows, [1, 1, 0], [0, 0, 1], [0, 1, 0]), bw.Until(1), method="policy_iteration", tol=1)


@SPOILS
def test_faulty_ordered_sweeps_prove_nothing(plant, spoil):
    plant(methods, "topological_gauss_seidel", lambda found: (spoil(found[0]), True))
    for seed in range(25):
        objective, value_of = bw.Reach(0), partial(long_run.reach_probability, target={0})
        assert_right_or_refused(cyclic_model(seed), objective, value_of)
    assert_waits_right_or_refused(range(25))


def test_a_margin_that_is_too_small_proves_nothing(plant):
    plant(methods, "values_of", lambda margin: margin / 100)
    assert_waits_right_or_refused(range(25), method="value_iteration", max_rounds=3)


@SPOILS
def test_faulty_fractions_prove_nothing_of_a_total(plant, spoil):
    plant(Elimination, "total", spoil)
    seesaw = bw.from_pairs(np.eye(3)[[1, 2, 0, 2, 2]], [1, 5, -1, 5, 0], [0, 0, 1, 1, 2], [0, 1, 0, 1, 0])
    with pytest.raises(FaultyElimination):
        bw.solve(seesaw, bw.Total())


@SPOILS
def test_faulty_fractions_prove_nothing_of_a_gain(plant, spoil):
    plant(Elimination, "total", spoil)
    model = bw.from_pairs([[1, 1e-20], [1, 3e-20], [1e-20, 1]], [0, 0, 4], [0, 0, 1], [0, 1, 0])
    assert_right_or_refused(model, bw.Average(), long_run.gain)


def last_solve_only(spoil):
    """Spare the count of steps, whose own check would catch any large fault first."""
    return lambda numbers: numbers if min(numbers) >= 0 and isinstance(numbers[0], Decimal) else spoil(numbers)


@SPOILS
@pytest.mark.parametrize("step", ["total", "gain"])
def test_faulty_decimals_prove_nothing_of_a_bias(plant, spoil, step):
    plant(Elimination, step, last_solve_only(spoil) if step == "total" else spoil)
    for seed in range(20):
        model = stiff_model(seed)
        chain = chain_of(policy := bw.Policy.uniform(model))
        with suppress(FaultyElimination):
            solution = however_far(bw.evaluate, model, bw.Average(), policy)
            assert_between(solution.lower, long_run.gain(chain), solution.upper)
            assert_between(solution.bias_bounds[0], long_run.bias(chain), solution.bias_bounds[1])


@SPOILS
@pytest.mark.parametrize("spares_steps", [False, True])
def test_faulty_decimals_prove_nothing_of_a_total(plant, spoil, spares_steps):
    plant(Elimination, "total", last_solve_only(spoil) if spares_steps else spoil)
    for seed in range(30):
        model = stiff_model(seed, cancelling=True)
        policy = bw.Policy.uniform(model)
        with suppress(FaultyElimination):
            solution = however_far(bw.evaluate, model, bw.Until(0), policy)
            assert_between(solution.lower, long_run.until(chain_of(policy), {0}), solution.upper)


@SPOILS
def test_a_faulty_count_of_visits_proves_nothing_by_renewal(plant, spoil):
    plant(Factors, "solve_transposed", spoil)
    model = bw.from_arrays([[1, 1e-18], [2e-18, 1]], [3.0, 0.0])
    assert_right_or_refused(model, bw.Average(), long_run.gain)


def test_any_policy_gives_a_true_lower_bound_by_renewal(plant):
    plant(gains, "towards_best_metastable_set", lambda choice: np.array([0, 2], np.int32))
    model = bw.from_pairs([[1, 1e-20], [1, 3e-20], [1e-20, 1]], [0, 0, 4], [0, 0, 1], [0, 1, 0])
    assert_right_or_refused(model, bw.Average(), long_run.gain)


def test_a_faulty_bias_proves_nothing(monkeypatch):
    def noisy(bellman, start):
        for proposal in methods.relative_value_iteration(bellman, start):
            yield proposal._replace(backup=bellman.backup(1.01 * proposal.backup.values[::-1].copy()))

    monkeypatch.setitem(methods.BIAS_METHODS, "value_iteration", noisy)
    for seed in range(20):
        assert_right_or_refused(cyclic_model(seed), bw.Average(), long_run.gain, method="value_iteration", max_rounds=9)


def test_collapsing_the_wrong_states_proves_only_true_upper_bounds(monkeypatch):
    rng, used = np.random.default_rng(0), []

    def any_groups(equation, values, flatness):
        used.append(flatness)
        return strong_components(equation.dynamics, rng.random(equation.dynamics.n_pairs) < 0.7)

    monkeypatch.setattr(shortest_path, "near_end_components", any_groups)
    # No bounds meet this tolerance, and without fractions the collapsed problem has the last word.
    monkeypatch.setattr(shortest_path._Solver, "use_fractions", lambda self: None)
    monkeypatch.setattr(shortest_path._Solver, "needs_precision", lambda self: not self.problem.is_subproblem)
    for seed in range(60):
        model = cyclic_model(seed, most_states=6)
        value_of = partial(long_run.reach_probability, target={0}, avoid={model.n_states - 1})
        assert_right_or_refused(model, bw.Reach(0, avoid=model.n_states - 1), value_of, tol=1e-300)
    assert used
