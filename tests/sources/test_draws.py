import numpy as np
import pandas as pd
import pytest
from batches import CHAINS, DECISIONS, random_arrays
from scipy import sparse

import bellwright as bw
from bellwright.model.tiles import Tiles

DRAWS = 19


@pytest.fixture
def arrays():
    return random_arrays(np.random.default_rng(0), DRAWS, 4, 3)


def assert_same(model, single):
    assert model.has_same_pairs(single)
    ours, theirs = (one.dynamics.pair_rows().matrix(one.n_states).toarray() for one in (model, single))
    np.testing.assert_allclose(ours, theirs, rtol=1e-14)
    assert model.rewards.keys() == single.rewards.keys()
    for name, reward in single.rewards.items():
        assert model.rewards[name].is_cost == reward.is_cost
        outcomes = model.rewards[name].of_outcomes(model.dynamics.rows), reward.of_outcomes(single.dynamics.rows)
        np.testing.assert_array_equal(*outcomes)
        np.testing.assert_allclose(model.rewards[name].per_pair, reward.per_pair, rtol=1e-13)
    assert model.start is single.start or np.allclose(model.start, single.start, 1e-15, 0)


def test_each_draw_is_the_model_of_its_own_arrays(arrays):
    P, R = arrays
    rng = np.random.default_rng(1)
    R[:, 1, 2], P[:, 1, 2], P[:, 3] = -np.inf, np.nan, -1
    by_state, by_move, starts = rng.random((DRAWS, 4)), rng.random(P.shape), rng.integers(1, 9, (DRAWS, 4))
    by_move[P == 0] = np.nan
    shared = {"pair": rng.random((4, 3)), "move": rng.random((4, 3, 4)), "label": {"b": 2.0}, "flat": np.full(4, 1.5)}
    labels = {"states": "abcd", "actions": "xyz", "terminal": ["d"], "sets": {"low": ["a"]}}
    rewards = {"R": R, "state": by_state, "led": by_state[:1], **shared}
    batch = bw.from_arrays(P, rewards, costs=by_move, axes=DECISIONS, start=starts, **labels)
    assert isinstance(batch, Tiles)
    for draw in range(DRAWS):
        own = {"R": R[draw], "state": by_state[draw], "led": by_state[0], **shared}
        assert_same(batch[draw], bw.from_arrays(P[draw], own, costs=by_move[draw], start=starts[draw], **labels))


@pytest.mark.parametrize(
    ("form", "axes"),
    [
        (lambda P: P.transpose(0, 2, 1, 3), "draw,action,state,next"),
        (lambda P: P.transpose(0, 1, 3, 2), "draw, state, next_state, action"),
        (lambda P: P.tolist(), DECISIONS),
        (lambda P: {action: P[:, :, action] for action in range(3)}, "draw,action,state,next"),
        (lambda P: [[sparse.csr_array(one[:, a]) for a in range(3)] for one in P], "draw,action,state,next"),
    ],
)
def test_probabilities_come_in_the_forms_of_a_single_model(arrays, form, axes):
    P, R = arrays
    batch = bw.from_arrays(form(P), R, axes=axes)
    assert len(batch) == DRAWS
    assert_same(batch[-1], bw.from_arrays(P[-1], R[-1]))


@pytest.mark.parametrize("most", [0, 1000])
def test_draws_may_share_their_probabilities(arrays, most, monkeypatch):
    monkeypatch.setattr("bellwright.model.batch.TILED_ENTRIES", most)
    P, R = arrays[0][0, :, 0], arrays[1][:, :, 0]
    frame = pd.DataFrame(P, index=list("abcd"), columns=list("abcd"))
    for shared in frame, sparse.csr_array(P), P[None]:
        batch = bw.from_arrays(shared, costs=R, axes=CHAINS, states="abcd")
        assert_same(batch[17], bw.from_arrays(frame, costs=R[17]))


def test_draws_may_leave_out_different_actions(arrays):
    P, R = arrays
    R[0, 1, 0] = R[5, 2, 1] = -np.inf
    for probabilities in P, P[5]:
        batch = bw.from_arrays(probabilities, R, axes=DECISIONS)
        assert_same(batch[5], bw.from_arrays(P[5], R[5]))
        assert [batch[draw].n_pairs for draw in (0, 1)] == [11, 12]


def test_rounded_rows_are_rescaled_as_in_a_single_model(arrays):
    P, R = arrays
    P[3], P[4, 0, 0], P[18, 1, 1] = P[3].astype(np.float32), [0.333, 0.333, 0.333, 0], [1, -1e-17, 0, 0]
    batch = bw.from_arrays(P, R, axes=DECISIONS)
    assert isinstance(batch, Tiles)
    assert batch[4].notes == ("Rows of 2 draws were rescaled to sum to 1.",)
    weighted = bw.from_arrays(P * np.arange(1, 20)[:, None, None, None], R, axes=DECISIONS, normalize=True)
    for draw in 3, 4, 18:
        assert_same(batch[draw], bw.from_arrays(P[draw], R[draw]))
        assert_same(weighted[draw], batch[draw])


@pytest.mark.parametrize("draw", [0, 7, 18])
@pytest.mark.parametrize(
    ("row", "reward"),
    [
        ([0.5, 0.4, 0, 0], 1),
        ([0.5, 0.4999, 0, 0], 1),
        ([1.1, -0.1, 0, 0], 1),
        ([np.nan, 1, 0, 0], 1),
        ([np.inf, 0, 0, 0], 1),
        ([0, 0, 0, 0], 1),
        ([1, 0, 0, 0], np.nan),
        ([1, 0, 0, 0], np.inf),
    ],
)
def test_a_bad_draw_gets_the_message_of_a_single_model(arrays, draw, row, reward):
    P, R = arrays
    P[draw, 2, 1], R[draw, 2, 1] = row, reward
    with pytest.raises(bw.ModelError) as single:
        bw.from_arrays(P[draw], R[draw])
    with pytest.raises(bw.ModelError) as caught:
        bw.from_arrays(P, R, axes=DECISIONS)
    assert str(caught.value) == f"draw {draw}: {single.value}"
    assert caught.value.options == single.value.options


def test_normalize_does_not_hide_a_transposed_draw():
    P = np.tile([[0.9, 0.1], [0.4, 0.6]], (5, 1, 1))
    P[3] = P[3].T.copy()
    with pytest.raises(bw.ModelError, match=r"(?s)draw 3: .*swapped"):
        bw.from_arrays(P, axes=CHAINS, normalize=True)


def test_a_shape_that_fits_two_readings_is_refused_and_both_remedies_work():
    P, R = np.full((2, 2, 2), 0.5), np.array([[1.0, 3], [5, 9]])
    with pytest.raises(bw.ModelError, match="does not tell whether its first axis is the draw"):
        bw.from_arrays(P, R, axes=CHAINS)
    assert bw.from_arrays(P, R[..., None], axes=CHAINS)[1].reward().per_pair.tolist() == [5, 9]
    assert bw.from_arrays(P, R[None], axes=CHAINS)[1].reward().per_pair.tolist() == [2, 7]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"axes": "state,action,next,draw"}, "must start with draw"),
        ({"axes": CHAINS}, "needs the axes draw,state,next"),
        ({"R": np.ones((18, 4))}, "the reward has 18 draws, but P has 19"),
        ({"R": np.ones((19, 5))}, r"has shape \(19, 5\), but needs \(4,\) by state, \(4, 3\)"),
        ({"P": np.ones((0, 4, 3, 4))}, "P has no draws"),
        ({"start": np.vstack([np.full((18, 4), 0.25), [0.5, 0, 0, 0]])}, "draw 18: .* the start sum to 0.5"),
    ],
)
def test_arrays_that_do_not_fit_are_refused(arrays, changes, message):
    with pytest.raises(bw.ModelError, match=message):
        bw.from_arrays(**{"P": arrays[0], "R": arrays[1], "axes": DECISIONS, **changes})


def test_steps_need_as_many_draws(arrays):
    P, R = arrays
    with pytest.raises(bw.ModelError, match="step 1 has 5 draws, but another has 19"):
        bw.by_step(lambda step: bw.from_arrays(P[: [19, 5][step]], R[0], axes=DECISIONS), steps=2)


def test_rates_have_draws_too():
    failing = np.array([1.0, 2.0, 5.0])
    rates = np.array([[[0, rate], [3, 0]] for rate in failing])
    batch = bw.from_rates(rates, [1, 0], axes=CHAINS)
    assert [model.exit_rates[0] for model in batch] == list(failing)
    shared = bw.from_rates(rates[1], [[1, 0], [2, 0], [4, 0]], axes=CHAINS)
    assert shared[2].reward().per_time.tolist() == [4, 0]
