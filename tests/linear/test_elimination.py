from fractions import Fraction

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.linalg import spsolve

import bellwright as bw
from bellwright.linear.elimination import Factors, FaultyElimination, PolicyEliminator, eliminate, fronts
from bellwright.linear.elimination import factors as factors_module
from bellwright.model import Rows


@pytest.fixture(autouse=True)
def planned_however_small(monkeypatch):
    """The solvers' tests on small models cover the single front that these would otherwise get."""
    monkeypatch.setattr(fronts, "DENSE_STATES", 0)


def rows_of(matrix):
    matrix = sparse.csr_array(matrix)
    return Rows.of(matrix.indptr, matrix.indices, matrix.data)


def stochastic(weights):
    return sparse.csr_array(sparse.diags_array(1 / weights.sum(axis=1)) @ weights)


def path(n, up=0.5):
    return stochastic(sparse.diags_array([np.full(n - 1, 1 - up), np.full(n - 1, up)], offsets=[-1, 1]))


def grid(side):
    return sparse.csr_array(sparse.kronsum(path(side), path(side)) / 2)


def scattered(n, successors, rng):
    sources = np.repeat(np.arange(n), successors)
    return stochastic(
        sparse.csr_array((rng.random(len(sources)), (sources, rng.integers(n, size=len(sources)))), (n, n))
    )


def only(n, *states):
    return np.isin(np.arange(n), states)


def exact_inverse(rows, absorbing, discount):
    n = rows.n_rows
    table = np.array([[Fraction(i == j % n) for j in range(2 * n)] for i in range(n)])
    for i in np.flatnonzero(~absorbing):
        entries = range(rows.offsets[i], rows.offsets[i + 1])
        total = sum(Fraction(rows.probabilities[k]) for k in entries)
        for k in entries:
            table[i, rows.successors[k]] -= Fraction(discount) * Fraction(rows.probabilities[k]) / total
    for k in range(n):
        if table[k, k] == 0:
            return None
        row = table[k] / table[k, k]
        table -= np.outer(table[:, k], row)
        table[k] = row
    return table[:, n:]


def assert_encloses(values, errors, exact):
    for value, error, truth in zip(values, errors, exact, strict=True):
        assert Fraction(value - error) <= truth <= Fraction(value + error)


@pytest.mark.parametrize("seed", range(150))
def test_the_error_bound_holds_against_exact_arithmetic(seed):
    rng = np.random.default_rng(seed)
    n = int(rng.integers(1, 10))
    offsets = np.r_[0, np.cumsum(rng.integers(1, 6, n))]
    weights = 10.0 ** -rng.uniform(0, rng.choice([1, 20, 170]), offsets[-1])
    weights /= np.repeat(np.add.reduceat(weights, offsets[:-1]), np.diff(offsets))
    rows = Rows.of(offsets, rng.integers(n, size=offsets[-1]), weights)
    absorbing, discount = rng.random(n) < 0.25, rng.choice([1, 1, 1, 0, 0.9, 1 - 2.0**-53])
    factors, inverse = eliminate(rows, absorbing, discount), exact_inverse(rows, absorbing, discount)
    if inverse is None or inverse.max() > 1e270:
        assert factors is None or inverse is not None
        return
    b = rng.random(n) * (rng.random(n) < 0.6)
    signed = b * rng.choice([-1, 1], n)
    x, y = factors.solve(b), factors.solve_transposed(b)
    assert factors.relative_error < 1e-12
    assert_encloses(x, factors.error(x), inverse @ [Fraction(v) for v in b])
    assert_encloses(y, factors.error(y, transposed=True), inverse.T @ [Fraction(v) for v in b])
    assert_encloses(factors.solve(signed), factors.error(x), inverse @ [Fraction(v) for v in signed])
    for transposed, matrix in (False, inverse), (True, inverse.T):
        for right in b, -b, signed:
            assert_encloses(*factors.bounded(right, transposed=transposed)[:2], matrix @ [Fraction(v) for v in right])


SHAPES = {
    "grid": lambda rng: grid(70),
    "scattered": lambda rng: scattered(1200, 3, rng),
    "several components": lambda rng: stochastic(sparse.tril(scattered(3000, 6, rng), 40) + sparse.eye_array(3000)),
    "dense": lambda rng: stochastic(sparse.csr_array(rng.random((300, 300)))),
    "hub": lambda rng: stochastic(sparse.csr_array(grid(30) + only(900, 5) * np.ones((900, 1)))),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_both_solves_agree_with_lu_on_a_well_conditioned_chain(shape):
    rng = np.random.default_rng(0)
    matrix = SHAPES[shape](rng)
    n = matrix.shape[0]
    absorbing, b = rng.random(n) < 0.01, rng.random(n)
    system = sparse.csc_array(sparse.eye_array(n) - 0.99 * sparse.diags_array(1.0 * ~absorbing) @ matrix)
    factors = eliminate(rows_of(matrix), absorbing, 0.99, sweeps=1e6)
    np.testing.assert_allclose(factors.solve(b), spsolve(system, b), rtol=1e-10)
    np.testing.assert_allclose(factors.solve_transposed(b), spsolve(system.T, b), rtol=1e-10)


def test_a_shuffled_fair_walk_of_a_million_states_keeps_seven_digits_without_fill():
    last = 1_000_000
    i = np.random.default_rng(0).permutation(last + 1)
    ends = (i == 0) | (i == last)
    factors = eliminate(rows_of(path(last + 1)[i][:, i]), ends)
    assert factors.plan.entries < last
    assert factors.relative_error < 1e-7
    for b, exact in [(i == last, i / last), (~ends, i * (last - i))]:
        x = factors.solve(b)
        assert (np.abs(x - exact) <= factors.error(x)).all()


def test_a_walk_against_the_drift_keeps_its_digits_over_1e190_steps():
    n = 400
    factors = eliminate(rows_of(path(n, up=0.75)), only(n, 0))
    # From the far end a step down takes 1, and each earlier one takes 4 more than three times the next.
    assert factors.solve(~only(n, 0))[1] == pytest.approx(3 ** (n - 1) - 2, rel=1e-12)


def test_too_many_steps_for_floating_point_give_none():
    assert eliminate(rows_of(path(2000, up=0.75)), only(2000, 0)) is None


def test_probabilities_that_underflow_stay_inside_their_bounds():
    n = 2000
    factors = eliminate(rows_of(path(n, up=0.25)), only(n, 0, n - 1))
    x = factors.solve(only(n, n - 1))
    assert_encloses(x, factors.error(x), [Fraction(3**i - 1, 3 ** (n - 1) - 1) for i in range(n)])
    assert factors.error(x)[0] < 1e-280


def test_the_fill_of_a_grid_hardly_depends_on_the_numbering():
    matrix, i = grid(100), np.random.default_rng(0).permutation(10_000)
    for numbered in (matrix, matrix[i][:, i]):
        assert eliminate(rows_of(numbered), discount=0.5).plan.entries < 30 * 10_000  # a band would have 100 a state


def test_an_acyclic_chain_has_no_fill():
    matrix = stochastic(sparse.tril(scattered(5000, 20, np.random.default_rng(0))) + sparse.eye_array(5000))
    assert eliminate(rows_of(matrix), discount=0.5).plan.entries == 0


def test_a_large_random_chain_is_past_the_budget():
    assert eliminate(rows_of(scattered(20_000, 5, np.random.default_rng(0))), discount=0.5) is None


def test_policies_that_share_one_plan_get_their_own_values():
    rng, n = np.random.default_rng(0), 300
    rows = sparse.vstack([path(n, 0.2), sparse.eye_array(n, format="csr")[np.arange(n) - 2]], format="csr")
    rows = rows[np.arange(2 * n).reshape(2, n).T.ravel()]
    eliminator = PolicyEliminator(bw.from_pairs(rows, None, *np.divmod(np.arange(2 * n), 2)).dynamics, None)
    plans = []
    for _ in range(6):
        choice, rewards = (2 * np.arange(n) + rng.integers(2, size=n)).astype(np.int32), rng.random(n)
        plans.append((factors := eliminator.eliminate(choice, 0.9)).plan)
        expected = spsolve((sparse.eye_array(n) - 0.9 * rows[choice]).tocsc(), rewards)
        np.testing.assert_allclose(factors.solve(rewards), expected, rtol=1e-12)
    assert plans[-1] is plans[-2]


def spoiling(original, pick):
    """A function that makes one of the arrays of its arguments or its result 1% too large."""

    def spoiled(*args):
        result = original(*args)
        pick(args, result)[...] *= 1.01
        return result

    spoiled.for_work = lambda work: spoiled
    return spoiled


FAULTS = {
    "inner weights": ("split_transitions", lambda args, result: result[0].weights[::2]),
    "outer weights": ("split_transitions", lambda args, result: result[1].weights),
    "exits": ("split_transitions", lambda args, result: result[2]),
    "lower factor": ("fill_factors", lambda args, result: args[3]),
    "upper factor": ("fill_factors", lambda args, result: args[4]),
    "pivots": ("fill_factors", lambda args, result: args[5]),
    "substitution": ("substitute", lambda args, result: args[5]),
    "one entry of a solution": ("substitute", lambda args, result: args[5][150:151]),
}


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("up", [0.5, 0.75], ids=["fair", "stiff"])
@pytest.mark.parametrize("fault", [*FAULTS, "result"])
def test_a_fault_of_one_percent_is_caught(fault, up, transposed, monkeypatch):
    def solve():
        return eliminate(rows_of(path(300, up)), only(300, 0)).bounded(~only(300, 0), transposed=transposed)

    assert np.isfinite(solve().error).all()
    if fault == "result":
        name = "solve_transposed" if transposed else "solve"
        monkeypatch.setattr(Factors, name, spoiling(getattr(Factors, name), lambda args, result: result))
    else:
        name, pick = FAULTS[fault]
        monkeypatch.setattr(factors_module, name, spoiling(getattr(factors_module, name), pick))
    with pytest.raises(FaultyElimination):
        solve()


@pytest.mark.parametrize("transposed", [False, True])
def test_a_chain_that_has_to_be_killed_passes_the_check(transposed):
    factors = eliminate(rows_of(path(2000, up=0.75)), only(2000, 0), may_kill=True)
    assert factors.bounded(~only(2000, 0), transposed=transposed).values.max() > 1e200


class AfterLooks:
    """Limits that run out once they have been asked so many times."""

    def __init__(self, looks):
        self.looks = looks

    def seconds_left(self):
        self.looks -= 1
        return float(self.looks > 0)


def test_the_ordering_and_the_arithmetic_both_stop_when_time_runs_out():
    rows = rows_of(scattered(8000, 5, np.random.default_rng(0)))
    assert factors_module.plan_elimination(rows, None, np.inf, limits=AfterLooks(1)) is None
    plan = factors_module.plan_elimination(rows, None, np.inf)
    assert factors_module.factorize(plan, rows, 0.5, limits=AfterLooks(3)) is None
