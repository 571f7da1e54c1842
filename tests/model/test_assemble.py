import copy
import pickle

import numpy as np
import pytest
from scipy import sparse

import bellwright as bw
from bellwright.model import Draft, Labels, Rows, assemble
from bellwright.runtime import threads


def draft(**changes):
    fields = {
        "pair_state": [0, 0, 1],
        "pair_action": [0, 1, 0],
        "offsets": [0, 2, 3, 4],
        "successors": [0, 1, 1, 0],
        "probabilities": [0.5, 0.5, 1, 1],
        "rewards": [1.0, 2, 3],
    }
    arrays = {name: np.array(changes.pop(name, default)) for name, default in fields.items()}
    rows = Rows(arrays.pop("offsets"), arrays.pop("successors"), arrays.pop("probabilities"))
    labels = {"states": Labels("ab"), "actions": Labels("xy", "action")}
    return Draft(rows=rows, pair_rewards={"reward": arrays.pop("rewards")}, **labels, **arrays, **changes)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"successors": [0, 2, 1, 0]}, "state 'a', action 'x' has the successor 2"),
        ({"successors": [0, 1, -1, 0]}, "state 'a', action 'y' has the successor -1"),
        ({"successors": [0, 1, 1, 2**32]}, "state 'b', action 'x' has the successor"),
        ({"offsets": [0, 3, 2, 4]}, "offsets must rise"),
        ({"offsets": [0, 2, 3, 2**32 + 4]}, "offsets must rise"),
        ({"offsets": [0, 2, 2, 4], "probabilities": [0.5] * 4}, "action 'y' sum to 0, not 1"),
        ({"pair_state": [0, 0, 2]}, "pair 2 has the state number 2"),
        ({"pair_action": [0, 5, 0]}, "pair 1 has the action number 5"),
        ({"pair_action": [1, 1, 0]}, "state 'a', action 'y' is given twice"),
        ({"shared_row": np.array([0, 1, 3])}, "pair 2 has the row number 3"),
        ({"probabilities": [np.nan, 0.5, 1, 1]}, "action 'x' has the probability nan"),
        ({"probabilities": [1.5, -0.5, 1, 1]}, "action 'x' has the probability -0.5"),
        ({"probabilities": [0.99, 0.009, 1, 1]}, "sum to 0.999, not 1"),
        ({"rewards": [1, 2, np.inf]}, "state 'b', action 'x' has the reward inf"),
        ({"rewards": [1, 2]}, "2 values of 'reward' where 3 are needed"),
        ({"start": [0.5, 0.6]}, "the start sum to 1.1"),
        ({"terminal": ["c"]}, "there is no state 'c'"),
    ],
)
def test_whatever_a_kernel_would_trust_is_refused_by_name(changes, message):
    with pytest.raises(bw.ModelError, match=message):
        assemble(draft(**changes))


def test_every_problem_is_listed_with_its_place():
    bad = draft(probabilities=[0.5, 0.4, 1, 0.7], origin="plant.csv", locate=lambda entries: f"line {entries[0] + 2}")
    with pytest.raises(bw.ModelError) as refusal:
        assemble(bad)
    assert [problem.split(":")[0] for problem in refusal.value.problems] == ["plant.csv, line 2", "plant.csv, line 5"]


def test_pairs_are_sorted_zeros_dropped_and_terminal_states_put_to_rest():
    model = assemble(draft(pair_state=[1, 0, 0], pair_action=[0, 1, 0], probabilities=[0, 1, 1, 1], terminal=["b"]))
    assert [model.actions_at(state) for state in "ab"] == [["y", "x"], []]
    assert model.dynamics.rows.matrix(2).toarray().tolist() == [[0, 1], [1, 0], [0, 1]]
    assert model.reward().per_pair.tolist() == [2, 3, 0]


def test_rescaled_rows_are_counted():
    model = assemble(draft(probabilities=[1, 3, 1, 2]), normalize=True)
    assert model.dynamics.rows.probabilities.tolist() == [0.25, 0.75, 1, 1]
    assert model.notes == ("2 rows were rescaled to sum to 1.",)


def test_a_fault_is_found_wherever_threads_divide_the_work(monkeypatch):
    monkeypatch.setattr(threads, "WORK_PER_THREAD", 1)
    monkeypatch.setattr(threads, "_chosen", 4)
    state, action = np.divmod(np.arange(300), 100)
    for pair in range(0, 300, 7):
        rows = sparse.csr_array((np.ones(300), np.zeros(300, np.int32), np.arange(301, dtype=np.int32)), (300, 3))
        twice = action.copy()
        twice[pair] = (action[pair] + 50) % 100
        with pytest.raises(bw.ModelError, match="given twice"):
            bw.from_pairs(rows, None, state, twice)
        rows.indices[pair] = 3
        with pytest.raises(bw.ModelError, match=f"state {pair // 100}, action {pair % 100} has the successor 3"):
            bw.from_pairs(rows, None, state, action)


def test_equal_rows_are_stored_once_and_nearly_equal_ones_are_not():
    rng = np.random.default_rng(0)
    distinct = rng.dirichlet(np.ones(50), 30)
    distinct[1] = distinct[0][[0, 2, 1, *range(3, 50)]]
    rows = distinct[rng.integers(30, size=5000)]
    model = bw.from_pairs(rows, None, *np.divmod(np.arange(5000), 100))
    assert model.dynamics.rows.n_rows == 30
    assert np.array_equal(model.dynamics.pair_rows().matrix(50).toarray(), rows)


@pytest.mark.parametrize("copy", [True, False])
def test_the_callers_arrays_are_kept_only_on_request(copy):
    rows, rewards = sparse.csr_array(np.array([[0.5, 0.5], [0, 1]])), np.array([1.0, 2])
    model = bw.from_pairs(rows, rewards, [0, 1], [0, 0], copy=copy)
    assert np.shares_memory(model.dynamics.rows.probabilities, rows.data) != copy
    assert np.shares_memory(model.reward().per_pair, rewards) != copy
    assert rewards.flags.writeable
    assert not model.reward().per_pair.flags.writeable


def test_a_model_stays_immutable_through_copying_and_pickling():
    model = bw.examples.maintenance()
    assert copy.deepcopy(model) is model
    revived = pickle.loads(pickle.dumps(model))
    assert not any(array.flags.writeable for array in (*revived.dynamics.rows, revived.reward().per_pair))
