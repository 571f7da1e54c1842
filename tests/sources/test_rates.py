import pickle

import numpy as np
import pytest
from scipy import sparse

import bellwright as bw
from bellwright.model import Draft, Labels, Rows, assemble

GENERATOR = np.array([[-3, 1, 2], [0.5, -0.5, 0], [0, 0, 0]])
RATES = np.maximum(GENERATOR, 0)


@pytest.mark.parametrize("given", [GENERATOR, RATES, sparse.csr_array(GENERATOR), RATES.tolist()])
def test_every_form_gives_the_same_generator_back(given):
    model = pickle.loads(pickle.dumps(bw.from_rates(given, [1, 2, 3])))
    assert model.time == "rates"
    assert (model.generator().toarray() == GENERATOR).all()
    assert model.reward().per_time.tolist() == [1, 2, 3]
    assert model.holding_times.tolist() == [1 / 3, 2, np.inf]


def test_payments_by_transition_join_a_cost_that_accrues():
    model = bw.from_rates(GENERATOR, costs=[1, 2, 3], once=np.arange(9).reshape(3, 3), terminal=[2])
    cost = model.reward()
    assert cost.is_cost
    assert (cost.per_time.tolist(), cost.per_entry.tolist()) == ([1, 2, 0], [1, 2, 3, 0])
    assert model.with_rewards(costs=[4, 5, 6]).reward().per_time.tolist() == [4, 5, 0]
    assert model.with_rewards(costs=np.ones((3, 3))).reward().per_time is None


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ([[0.9, 0.1], [0, 1]], "If these are probabilities"),
        ([[-1, 2], [1, -2]], "Transpose the matrix"),
        ([[-1000.001, 1000], [1, -1]], "sum to 1000, but its diagonal is -1000.001"),
        ([[0, -1], [1, 0]], "state 0 has the rate -1.0"),
        ([[0, np.nan], [1, 0]], "state 0 has the rate nan"),
    ],
)
def test_what_is_no_matrix_of_rates_is_refused(given, message):
    with pytest.raises(bw.ModelError, match=message):
        bw.from_rates(given)


def test_a_diagonal_that_was_typed_with_few_decimals_is_noted():
    model = bw.from_rates([[-0.667, 0.333, 0.333], [1, -1, 0], [1, 0, -1]])
    assert model.generator()[0, 0] == -0.666
    assert "taken as rounded" in model.notes[0]


def test_a_random_policy_averages_the_rates():
    model = bw.from_rates({"rest": np.zeros((2, 2)), "go": [[0, 4], [8, 0]]}, [[0, 4], [8, 0]], axes=None)
    chain = model.under({0: {"rest": 0.75, "go": 0.25}, 1: "rest"})
    assert chain.generator().toarray().tolist() == [[-1, 1], [0, 0]]
    assert chain.reward().per_time.tolist() == [1, 8]


def test_durations_follow_their_entries_when_pairs_are_sorted():
    rows = Rows.of(np.array([0, 1, 3]), np.array([0, 1, 2]), np.array([1, 0.5, 0.5]))
    pairs = {"pair_state": np.array([1, 0]), "pair_action": np.array([-1, -1]), "rows": rows, "terminal": [2]}
    model = assemble(Draft(states=Labels(3), actions=Labels(0), durations=np.array([5.0, 0, 3]), **pairs))
    assert (model.time, model.durations.tolist()) == ("durations", [0, 3, 5, 1])
    with pytest.raises(bw.ModelError, match="state 0 takes no time"):
        assemble(Draft(states=Labels(3), actions=Labels(0), durations=np.array([5.0, 0, 0]), **pairs))
