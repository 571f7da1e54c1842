import pickle
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from batches import CHAINS, random_batch
from exact import assert_between
from stepwise import COUNTINGS, exact_values, exactly, sick_sicker

import bellwright as bw


@pytest.mark.parametrize("counting", COUNTINGS)
@pytest.mark.parametrize("policy", [[1, 0, 1], {0: {0: 0.5, 1: 0.5}, 1: 0, 2: 1}])
def test_shares_and_totals_hold_in_fractions(policy, counting):
    rng = np.random.default_rng(0)
    stages = [random_batch(rng, 17, start=rng.dirichlet(np.ones(3), 17)) for _ in range(2)]
    batch = bw.by_step([stages[0], stages[0], stages[1], stages[0][3], stages[1]])
    result = bw.cohort(batch, 5, policy, discount=0.9, counting=counting)
    rule = bw.Policy.of(stages[0][0], policy).probabilities
    for draw in 0, 9, 16:
        models = [batch[draw].at(step) for step in range(5)]
        shares = start = [Fraction(p) / sum(map(Fraction, models[0].start)) for p in models[0].start]
        for step, table in enumerate(map(exactly, models), 1):
            moves = [(shares[s] * Fraction(p), table[s][a][1]) for s in range(3) for a, p in rule(s).items()]
            shares = [sum(share * row[state] for share, row in moves) for state in range(3)]
            assert_between(result.lower[draw, step], shares, result.upper[draw, step])
        values = exact_values(models, 5, np.full((5, 3), 0.9), counting, [0] * 3, lambda time, state: rule(state))
        lower, upper = (bound[draw, -1] for bound in result.total_bounds["reward"])
        assert lower <= sum(map(Fraction.__mul__, start, values)) <= upper
        assert upper - lower < 1e-12 * max(np.abs(model.reward().per_pair).max() for model in models)


@pytest.mark.parametrize("form", [lambda batch: batch, list])
def test_each_draw_is_the_cohort_that_it_has_alone(form):
    matrices, costs, utilities = map(np.array, zip(*map(sick_sicker, ["SoC", "A", "B"]), strict=True))
    batch = bw.from_arrays(matrices, {"qaly": utilities[0]}, costs={"cost": costs}, axes=CHAINS, states="HSVD")
    options = {"start": {"H": 900, "S": 100}, "discount": {"cost": 0.94, "qaly": 1}, "counting": "simpson"}
    result, alone = pickle.loads(pickle.dumps(bw.cohort(form(batch), 9, **options))), bw.cohort(batch[2], 9, **options)
    pd.testing.assert_frame_equal(result[2].table(), alone.table(), rtol=1e-12)
    rows = result.table().query("draw == 2").drop(columns="draw").reset_index(drop=True)
    pd.testing.assert_frame_equal(rows, alone.table(), rtol=1e-12)
    for by in {"sick": ["S", "V"]}, lambda state: state == "D":
        np.testing.assert_allclose(result.grouped(by).counts[2], alone.grouped(by).counts, rtol=1e-12)
    assert repr(result).startswith("The mean of 3 draws:")


def test_a_cohort_without_rewards_or_steps_has_its_shares():
    batch = bw.from_arrays([[[0.5, 0.5], [0, 1]], [[0.25, 0.75], [0, 1]]], axes=CHAINS, start=0)
    assert bw.cohort(iter(batch), 2).shares[:, 2, 0].tolist() == [0.25, 0.0625]
    assert bw.cohort(batch, 0).shares.tolist() == [[[1, 0]], [[1, 0]]]


def test_what_is_wrong_with_a_cohort_of_draws_is_named():
    model = bw.from_arrays(np.eye(2), [1, 2], start=0)
    with pytest.raises(bw.ModelError, match="draw 1: the model has no start"):
        bw.cohort([model, bw.from_arrays(np.eye(2), [1, 2])], 3)
    with pytest.raises(bw.ModelError, match="draw 1 has the rewards"):
        bw.cohort([model, model.with_rewards({"other": [1, 2]})], 3)
    with pytest.raises(bw.ModelError, match="in 1,000 draws are more than"):
        bw.cohort([model] * 1000, 1_000_000)


def test_the_last_row_has_the_rewards_of_its_own_step_where_the_model_goes_on():
    stages = [bw.from_arrays(np.ones((2, 1, 1)), [[age], [-age]], axes=CHAINS, start=0) for age in (1, 2, 3)]
    assert bw.cohort(bw.by_step(stages), 2).rewards["reward"].tolist() == [[1, 2, 3], [-1, -2, -3]]
