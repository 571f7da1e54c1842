"""Rates as steps, steps of another length, and steps as rates."""

import math
from decimal import Decimal, localcontext

import numpy as np
import pytest

import bellwright as bw

YEARLY = np.array([[0.9, 0.08, 0.02], [0.1, 0.8, 0.1], [0, 0, 1]])


def dense(model):
    return model.dynamics.pair_rows().matrix(model.n_states).toarray()


def exact_exponential(rates, time):
    """By Taylor's series and squaring, in 80 digits."""
    with localcontext(prec=80):
        short = np.vectorize(Decimal)(rates) * Decimal(time) / 2**100
        short -= np.diag(short.sum(1))
        total = term = np.eye(len(rates), dtype=int).astype(object)
        for k in range(1, 6):
            term = term @ short / k
            total = total + term
        for _ in range(100):
            total = total @ total
        return total.astype(float)


def test_a_step_of_rates_has_the_closed_form_and_accrues_both_kinds_of_reward():
    fail, mend, step = 0.3, 1.1, 2.5
    model = bw.from_rates([[0, fail], [mend, 0]], costs=[0, 200], once=[[0, 50], [0, 0]], start=0)
    share, decay = fail / (fail + mend), -math.expm1(-(fail + mend) * step)
    down = share * (step - decay / (fail + mend))
    found = bw.discretize(model, step)
    assert dense(found)[0, 1] == pytest.approx(share * decay, rel=1e-14)
    assert found.reward().per_pair[0] == pytest.approx(200 * down + 50 * fail * (step - down), rel=1e-14)
    assert found.reward().is_cost
    assert found.start.tolist() == [1, 0]


@pytest.mark.parametrize("seed", range(8))
def test_stiff_rates_keep_their_digits_and_their_zeros(seed):
    rng = np.random.default_rng(seed)
    rates = 10 ** rng.uniform(-6, 3, (6, 6)) * (rng.random((6, 6)) < 0.4) * (1 - np.eye(6))
    rates[5], time = 0, 10 ** rng.uniform(-2, 5)
    found, exact = dense(bw.discretize(bw.from_rates(rates), time)), exact_exponential(rates, time)
    np.testing.assert_allclose(found, exact, rtol=1e-9, atol=1e-30)
    assert np.abs(found - exact).max() < 1e-14
    assert found[5].tolist() == [0, 0, 0, 0, 0, 1]


def test_whole_multiples_add_up_what_their_steps_earn():
    model = bw.from_arrays(YEARLY, [1, 5, 0])
    found = bw.discretize(model, 5)
    np.testing.assert_allclose(dense(found), np.linalg.matrix_power(YEARLY, 5), rtol=1e-14)
    np.testing.assert_allclose(found.reward().per_pair, bw.evaluate(model, bw.Horizon(5)).values, rtol=1e-12)


@pytest.mark.parametrize(("steps", "years"), [(12, 1), (4, 1), (2, 3)])
def test_the_parts_of_a_step_make_it_up(steps, years):
    found = dense(bw.discretize(bw.from_arrays(YEARLY), years / steps))
    np.testing.assert_allclose(np.linalg.matrix_power(found, steps), np.linalg.matrix_power(YEARLY, years), atol=1e-13)
    assert found[2].tolist() == [0, 0, 1]


def test_a_part_of_a_step_earns_its_share():
    assert bw.discretize(bw.from_arrays(YEARLY, [12, 24, 0]), 1 / 12).reward().per_pair.tolist() == [1, 2, 0]


def test_the_generator_comes_back_with_its_zeros_though_its_rates_are_equal():
    model = bw.from_rates(np.diag([0.5, 0.5, 0.5], 1))
    found = bw.to_rates(bw.discretize(model, 1)).generator().toarray()
    np.testing.assert_allclose(found, model.generator().toarray(), rtol=1e-12, atol=0)


def test_ratings_have_no_generator_but_one_near_it(corpus):
    model = bw.read(corpus / "logs/JLT.csv")
    with pytest.raises(bw.ModelError, match=r"has no valid generator.* -0\.000419"):
        bw.to_rates(model)
    with pytest.raises(bw.ModelError, match="nearest=True"):
        bw.discretize(model, 1 / 12)
    for found, whole in ((bw.to_rates(model, nearest=True), 1), (bw.discretize(model, 1 / 12, nearest=True), 12)):
        error = np.abs(dense(bw.discretize(found, whole)) - dense(model)).max()
        assert error < 5e-4
        assert f"up to {error:.2g}" in found.notes[-1]


@pytest.mark.parametrize("P", [[[0, 1], [1, 0]], [[0.2, 0.8], [0.7, 0.3]], np.eye(3)[[1, 2, 2]]])
def test_a_matrix_without_a_root_is_refused_and_the_nearest_is_valid(P):
    for convert in (bw.to_rates, lambda model, **options: bw.discretize(model, 0.5, **options)):
        with pytest.raises(bw.ModelError, match="nearest=True"):
            convert(bw.from_arrays(P))
        assert "only the nearest" in convert(bw.from_arrays(P), nearest=True).notes[-1]


def test_an_action_is_held_for_the_step_where_there_is_a_choice():
    rates = {"slow": np.array([[0, 1.0], [2, 0]]), "fast": np.array([[0, 0.0], [5, 0]])}
    model = bw.from_rates(rates, available=np.array([[True, False], [True, True]]))
    slow, fast = (exact_exponential(np.array([[0, 1.0], [mend, 0]]), 0.5) for mend in (2, 5))
    np.testing.assert_allclose(dense(bw.discretize(model, 0.5)), [*slow, fast[1]], rtol=1e-14)


def test_what_cannot_be_converted_is_refused():
    choices = {"from": list("aabb"), "action": list("wxyz"), "to": list("bbaa"), "p": [1] * 4}
    for model, step, cause in [
        (bw.from_table(choices), 2, "can lead to state 'b'"),
        (bw.from_table(choices), 0.5, "Choose a policy"),
        (bw.from_table(choices | {"duration": [2] * 4}), 1, "durations"),
        (bw.from_arrays(YEARLY), 0, "the step must be"),
        (bw.from_rates(np.eye(2001, k=1)), 1, "the limit is 2,000"),
    ]:
        with pytest.raises(bw.ModelError, match=cause):
            bw.discretize(model, step)
