from fractions import Fraction
from math import comb, gcd

import numpy as np
import pytest
from exact import assert_between, solve_linear

import bellwright as bw
from bellwright.chains import balance
from bellwright.linear.elimination import classes


@pytest.fixture
def split():
    """State a goes to b or c; b absorbs; c and d swap."""
    return bw.from_arrays([[0, 0.25, 0.75, 0], [0, 1, 0, 0], [0, 0, 0, 1], [0, 0, 1, 0]], states="abcd", start="a")


def test_classes_say_which_states_recur_and_with_what_period(split):
    found = bw.classes(split)
    assert list(found) == [(["a"], False, 0), (["b"], True, 1), (["c", "d"], True, 2)]
    assert found.recurrent == found[1:]
    assert found.transient == [found.of("a")]
    assert not found.is_irreducible
    assert not found.is_aperiodic
    assert found.table()["period"].tolist() == [0, 1, 2, 2]


def test_each_recurrent_class_has_a_stationary_distribution(split):
    distributions = bw.stationary(split)
    np.testing.assert_allclose(distributions, [[0, 1, 0, 0], [0, 0, 0.5, 0.5]])
    assert [dict(each)["c"] for each in distributions] == [0, 0.5]
    assert distributions.table()["state"].tolist() == ["b", "c", "d"]


def test_the_long_run_is_the_time_average_from_the_start(split):
    np.testing.assert_allclose(bw.long_run(split), [0, 0.25, 0.375, 0.375])
    np.testing.assert_allclose(bw.stationary(split).long_run({"b": 0.5, "d": 0.5}), [0, 0.5, 0.25, 0.25])
    assert bw.long_run(split, "c").upper[1] == 0


def test_absorption_reads_by_state_by_class_or_whole(split):
    ends = bw.absorption(split)
    assert dict(ends["a"]) == {"b": 0.25, "c": 0.75}
    assert list(ends.into("d")) == [0.75, 0, 1, 1]
    assert list(ends.steps) == [1, 0, 0, 0]
    np.testing.assert_allclose(list(ends), ends)
    np.testing.assert_allclose(ends, [[0.25, 0.75], [1, 0], [0, 1], [0, 1]])


def test_visits_and_return_times_are_infinite_where_they_should_be(split):
    assert list(bw.visits(split)) == [1, np.inf, np.inf, np.inf]
    assert list(bw.visits(split, "c")) == [0, 0, np.inf, np.inf]
    assert list(bw.return_times(split)) == [np.inf, 1, 2, 2]


def test_every_result_prints_its_labels(split):
    for analysis in (bw.classes, bw.stationary, bw.long_run, bw.absorption, bw.visits, bw.return_times):
        assert "d" in repr(analysis(split)).split()
        assert "d</td>" in analysis(split)._repr_html_()


def test_switches_rarer_than_rounding_still_decide_the_distribution():
    np.testing.assert_allclose(bw.stationary(bw.from_arrays([[1, 1e-18], [2e-18, 1]])), [[2 / 3, 1 / 3]], rtol=1e-14)


def test_a_result_serves_as_a_start():
    model = bw.examples.five_state_walk()
    np.testing.assert_allclose(bw.distribution(model, 3, start=bw.long_run(model)), 0.2)


def test_a_decision_process_needs_a_policy_first():
    model = bw.examples.forest()
    with pytest.raises(bw.ModelError, match=r"model\.under\(policy\)"):
        bw.stationary(model)
    np.testing.assert_allclose(bw.long_run(model.under(["wait"] * 3)), [0.1, 0.09, 0.81])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: bw.long_run(model), "no start"),
        (lambda model: bw.visits(model, "z"), "no state 'z'"),
        (lambda model: bw.visits(model, 0, discount=2), "from 0 to 1"),
        (lambda model: bw.distribution(model, -1, 0), "whole number"),
        (lambda model: bw.distribution(model, 1.5, 0), "whole number"),
        (lambda model: bw.absorption(model).into(0), "never ends in state 0"),
        (lambda model: bw.stationary(model)["x"], "pick one first"),
    ],
)
def test_a_question_without_an_answer_is_refused(call, message):
    with pytest.raises(bw.ModelError, match=message):
        call(bw.from_arrays([[0, 0.5, 0.5], [0, 1, 0], [0, 0, 1]]))


@pytest.mark.parametrize("steps", [10**6, 10**18, 10**18 + 1, 1e9])
def test_a_periodic_chain_keeps_its_phase_after_any_number_of_steps(steps):
    result = bw.distribution(bw.examples.ehrenfest(10), steps)
    assert_between(result.lower, [Fraction(comb(10, k), 512) * (k % 2 == steps % 2) for k in range(11)], result.upper)
    assert (result.upper - result.lower).max() < 1e-7


def test_a_long_cycle_turns_the_right_way():
    model = bw.from_function(0, None, lambda hour: [(1, (hour + 1) % 7)])
    assert bw.distribution(model, 10**30)[10**30 % 7] == pytest.approx(1)


def test_more_steps_than_rounding_allows_raise_unless_the_chain_has_settled():
    with pytest.raises(bw.ConvergenceError, match="has not settled"):
        bw.distribution(bw.from_arrays([[1, 1e-18], [2e-18, 1]]), 10**18, 0)


def test_haddad_and_monmeges_chain_is_absorbed_after_1e30_steps(corpus):
    model = bw.read(next((corpus / "qvbs").glob("haddad-monmege_N100*")))
    ends, start = bw.absorption(model), model.states[int(model.start.argmax())]
    assert sorted(ends[start]) == pytest.approx([0.3, 0.7], rel=1e-12)
    assert ends.steps[start] == pytest.approx(1.901475900342344e30, rel=1e-12)


def random_chain(seed):
    rng = np.random.default_rng(seed)
    n = int(rng.integers(1, 8))
    weights = np.zeros((n, n))
    for row in weights:
        count = rng.integers(1, 4)
        row[rng.integers(n, size=count)] = 10.0 ** -rng.uniform(0, rng.choice([1, 30]), count)
    model = bw.from_arrays(weights / weights.sum(axis=1, keepdims=True))
    exact = np.array([[Fraction(p) for p in row] for row in model.dynamics.pair_rows().matrix(n).toarray()])
    return model, exact / exact.sum(axis=1, keepdims=True)


def exact_visits(matrix, discount):
    system = np.eye(len(matrix), dtype=int) - discount * matrix
    return np.array(solve_linear(system.T.tolist(), [Fraction(i == 0) for i in range(len(matrix))]))


def assert_tight(result, truth):
    assert_between(result.lower, truth, result.upper)
    np.testing.assert_allclose(result, np.array(truth, float), rtol=1e-12, atol=1e-250)
    assert (result.upper <= result.lower * (1 + 1e-10) + 1e-200).all()


@pytest.mark.parametrize("seed", range(80))
def test_every_analysis_encloses_the_exact_answer(seed):
    model, matrix = random_chain(seed)
    n = len(matrix)
    walks = [np.linalg.matrix_power(matrix > 0, steps) for steps in range(3 * n)]
    reaches = np.logical_or.reduce(walks)
    recurrent = (reaches <= reaches.T).all(axis=1)
    for i in range(n):
        period = gcd(*(steps for steps, walk in enumerate(walks) if walk[i, i]))
        assert bw.classes(model).of(i) == (np.flatnonzero(reaches[i] & reaches[:, i]).tolist(), recurrent[i], period)

    until_settled = exact_visits(matrix * ~recurrent[:, None], 1)
    assert_tight(bw.visits(model, 0), np.where(recurrent & reaches[0], np.inf, until_settled))
    assert_tight(bw.visits(model, 0, discount=0.9), exact_visits(matrix, Fraction(0.9)))
    assert_tight(bw.distribution(model, 9, 0), np.linalg.matrix_power(matrix, 9)[0])

    ends, long_run, times = bw.absorption(model), 0, np.full(n, np.inf, object)
    assert ends.steps.lower[0] <= until_settled[~recurrent].sum() <= ends.steps.upper[0]
    for end, result in zip(ends.ends, bw.stationary(model), strict=True):
        members = reaches[end]
        system = (np.eye(n, dtype=int) - matrix * members[:, None]).T
        system[end] = Fraction(1)
        exact = np.array(solve_linear(system.tolist(), [Fraction(i == end) for i in range(n)]))
        assert_tight(result, exact)
        chance = until_settled[members].sum()
        assert ends.into(end).lower[0] <= chance <= ends.into(end).upper[0]
        long_run, times[members] = long_run + chance * exact, 1 / exact[members]
    assert_tight(bw.long_run(model, 0), long_run)
    assert_tight(bw.return_times(model), times)


@pytest.mark.parametrize(("n", "up"), [(190, 1 / 8), (130, 1 / 32), (100, 1 / 512)])
def test_a_queue_that_is_hardly_ever_full_spoils_neither_its_own_results_nor_another_class(n, up):
    matrix = np.zeros((n + 2, n + 2))
    for i in range(n):
        matrix[i, [max(i - 1, 0), min(i + 1, n - 1)]] = 1 - up, up
    matrix[n:, n:] = [[0.875, 0.125], [0.375, 0.625]]
    weights = np.array([(Fraction(up) / Fraction(1 - up)) ** i for i in range(n)])
    exact, model = np.r_[weights / weights.sum(), 0.75, 0.25], bw.from_arrays(matrix)
    assert_tight(bw.stationary(model).within_class, exact)
    np.testing.assert_allclose(bw.return_times(model), (1 / exact).astype(float), rtol=1e-12)


def test_return_times_that_cannot_be_bounded_are_still_return_times(monkeypatch):
    monkeypatch.setattr(classes, "SMALL_CLASS", 1)
    monkeypatch.setattr(balance, "_attempts", lambda *args: [])
    with pytest.raises(bw.ConvergenceError, match="cannot be bounded") as caught:
        bw.return_times(bw.from_arrays([[0.875, 0.125], [0.375, 0.625]]))
    assert_between(caught.value.solution.lower, [Fraction(4, 3), 4], caught.value.solution.upper)


@pytest.mark.parametrize(("failure", "repair"), [(1e-14, 0.5), (1e-14, 1e-3), (1e-18, 1e-4)])
def test_a_rare_state_keeps_its_digits_after_the_chain_has_settled(failure, repair):
    result = bw.distribution(bw.from_arrays([[1 - failure, failure], [repair, 1 - repair]]), 10**12, 0)
    exact = failure / (failure + repair)
    assert exact * (1 - 1e-6) - 1e-15 <= result.lower[1] <= exact <= result.upper[1] <= exact * (1 + 1e-6) + 1e-15


def test_a_whole_number_that_was_meant_as_a_state_is_told_apart():
    with pytest.raises(IndexError, match=r"long_run\(model\)\[2\]"):
        bw.stationary(bw.examples.five_state_walk())[2]


def test_a_bare_matrix_is_told_how_to_become_a_model():
    with pytest.raises(TypeError, match="from_arrays"):
        bw.stationary(np.eye(2))
