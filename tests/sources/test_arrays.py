import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import bellwright as bw

# The three-state forest, by action (wait, cut), state and next state, with its published values at discount 0.9.
P = np.array([[[0.1, 0.9, 0], [0.1, 0, 0.9], [0.1, 0, 0.9]], [[1, 0, 0], [1, 0, 0], [1, 0, 0]]])
R = np.array([[0, 0], [0, 1], [4, 2.0]])
VALUES = [26.244, 29.484, 33.484]
PER_TRANSITION = np.repeat(R.T[:, :, None], 3, 2)
KINDS = ["csr", "csc", "coo", "lil", "dok", "dia", "bsr"]
SPARSE = [getattr(sparse, f"{kind}_{family}") for kind in KINDS for family in ("array", "matrix")]


class Tensor:
    """What a torch tensor with a gradient on a GPU offers: no way to NumPy but through detach and cpu."""

    def __init__(self, array, steps=()):
        self.array, self.steps, self.ndim = array, steps, array.ndim

    def detach(self):
        return Tensor(self.array, (*self.steps, "detach"))

    def cpu(self):
        return Tensor(self.array, (*self.steps, "cpu"))

    def numpy(self):
        assert set(self.steps) == {"detach", "cpu"}
        return self.array


class DeviceArray:
    __module__ = "cupy"

    def __init__(self, array):
        self.get = lambda: array


def values(model):
    return bw.solve(model, bw.Discounted(0.9), tol=1e-9).values


def matrix_of(model):
    return model.dynamics.pair_rows().matrix(model.n_states).toarray()


FORMS = {
    "action first": (P, R, None),
    "state first": (P.transpose(1, 0, 2), R, None),
    "action last": (P.transpose(1, 2, 0), PER_TRANSITION.transpose(1, 2, 0), "state,next,action"),
    "nested lists": (P.tolist(), R.tolist(), None),
    "list of arrays": (list(P), list(PER_TRANSITION), None),
    "dict": ({"wait": P[0], "cut": P[1]}, R, None),
    "Fortran order": (np.asfortranarray(P), R, None),
    "rewards by action first": (P, R.T, None),
    "rewards per transition": (P, PER_TRANSITION, None),
    "sparse rewards": (P, sparse.csr_array(R), None),
    "sparse with three axes": (sparse.coo_array(P.transpose(1, 0, 2)), R, None),
    "sparse by state": ([sparse.csr_array(each) for each in P.transpose(1, 0, 2)], R, None),
    "object array": (np.array([sparse.csr_matrix(each) for each in P], object), R, None),
    "torch": (Tensor(P), Tensor(R), None),
    "list of torch": ([Tensor(each) for each in P], R, None),
    "CuPy": (DeviceArray(P), DeviceArray(R), None),
} | {kind.__name__: (list(map(kind, P)), list(map(kind, PER_TRANSITION)), None) for kind in SPARSE}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_the_forest_has_its_published_values(form):
    transitions, rewards, axes = FORMS[form]
    assert values(bw.from_arrays(transitions, rewards, axes=axes)) == pytest.approx(VALUES)


def test_a_matrix_is_a_chain_or_a_reward_process():
    walk = 0.4 * (np.eye(5, k=1) + np.eye(5, k=-1)) + np.diag([0.6, 0.2, 0.2, 0.2, 0.6])
    assert not bw.from_arrays(walk).rewards
    solution = bw.evaluate(bw.from_arrays(walk, [1, 0, 0, 0, 5]), bw.Discounted(0.5))
    assert solution.values == pytest.approx([1.55967886, 0.45887600, 0.50526316, 1.81480821, 7.66137377])
    assert bw.from_arrays([[0.25, 0.75], [1, 0]], [[4, 8], [1, np.nan]]).reward().per_pair.tolist() == [7, 1]


def test_one_state_with_two_actions():
    model = bw.from_arrays([[[1], [1]]], [[0, 4]])
    assert bw.evaluate(model, bw.Discounted(0.5), [[0.25, 0.75]]).values == pytest.approx([6])


def test_a_cube_is_refused_until_its_axes_are_named():
    cube = np.array([[[1, 0], [0.5, 0.5]], [[0.25, 0.75], [0, 1]]])
    with pytest.raises(bw.ModelError, match='axes="state,action,next"'):
        bw.from_arrays(cube)
    assert matrix_of(bw.from_arrays(cube, axes="state,action,next"))[1].tolist() == [0.5, 0.5]
    assert matrix_of(bw.from_arrays(cube, axes="action, state, next_state"))[1].tolist() == [0.25, 0.75]
    assert matrix_of(bw.from_arrays(list(cube)))[1].tolist() == [0.25, 0.75]


def test_actions_are_left_out_by_an_infinite_reward_or_cost_or_a_mask():
    barred = np.array([[False, True], [False, False], [True, False]])
    junk = np.where(barred.T[:, :, None], np.nan, P)
    for options in (
        {"R": np.where(barred, -np.inf, R)},
        {"costs": np.where(barred, np.inf, R)},
        {"available": ~barred},
    ):
        model = bw.from_arrays(junk, actions=["wait", "cut"], **options)
        assert [model.actions_at(s) for s in range(3)] == [["wait"], ["wait", "cut"], ["cut"]]


def test_labels_terminal_states_start_sets_and_named_rewards_are_kept():
    options = {"states": "xyz", "terminal": ["z"], "start": "y", "sets": {"young": ["x"]}}
    model = bw.from_arrays(P, {"wood": R, "shade": [0, 1, 2]}, costs={"labour": {"x": 3}}, **options)
    assert (model.terminal.tolist(), model.start.tolist()) == ([False, False, True], [0, 1, 0])
    assert model.sets["young"].tolist() == [True, False, False]
    assert {name: (r.is_cost, r.per_pair.tolist()) for name, r in model.rewards.items()} == {
        "wood": (False, [0, 0, 0, 1, 0]),
        "shade": (False, [0, 0, 1, 1, 0]),
        "labour": (True, [3, 3, 0, 0, 0]),
    }


def test_pandas_objects_are_aligned_by_their_labels():
    frames = {a: pd.DataFrame(P[i], list("xyz"), list("xyz"))[["z", "x", "y"]] for i, a in enumerate(["wait", "cut"])}
    model = bw.from_arrays(frames, pd.DataFrame(R, list("xyz"), ["wait", "cut"]).iloc[::-1, ::-1])
    assert (model.states, values(model)) == (["x", "y", "z"], pytest.approx(VALUES))
    process = bw.from_arrays(frames["wait"], pd.Series({"z": 3, "x": 1, "y": 2}))
    assert process.reward().per_pair.tolist() == [1, 2, 3]
    assert bw.from_arrays(P[0], pd.Series({2: 3, 0: 1, 1: 2})).reward().per_pair.tolist() == [1, 2, 3]


@pytest.mark.parametrize("zeros", ["none", "one", "corners", "most"])
def test_a_large_dense_array_is_copied_exactly(zeros):
    rng = np.random.default_rng(0)
    dense = rng.random((3, 300, 300))
    dense[1, 7, 5] *= zeros == "none"
    dense[:, :, 1:] *= rng.random((3, 300, 299)) < (0.1 if zeros == "most" else 1)
    dense[:, :, 1:] *= np.abs(np.arange(1, 300) - np.arange(300)[:, None]) < (90 if zeros == "corners" else 300)
    dense /= dense.sum(2, keepdims=True)
    expected, rewards = dense.transpose(1, 0, 2).reshape(900, 300).copy(), np.ones((300, 3))
    model = bw.from_arrays(dense, rewards)
    dense[:] = rewards[:] = np.nan
    assert np.array_equal(matrix_of(model), expected)
    assert len(model.dynamics.rows.successors) == np.count_nonzero(expected)
    assert (model.reward().per_pair == 1).all()


def test_a_full_array_can_be_kept_without_a_copy():
    dense = np.random.default_rng(0).dirichlet(np.ones(200), (200, 3))
    assert np.shares_memory(bw.from_arrays(dense, copy=False).dynamics.rows.probabilities, dense)
    dense[0, 1, :2] = 0, dense[0, 1, :2].sum()
    model = bw.from_arrays(dense, copy=False)
    assert model.dynamics.rows.probabilities.min() > 0
    assert np.array_equal(matrix_of(model), dense.reshape(600, 200))


def test_a_sparse_ring_stays_sparse_and_is_copied():
    n = 100_000
    ring = sparse.csr_array((np.ones(n), np.roll(np.arange(n), -1), np.arange(n + 1)))
    bw.from_arrays(ring, np.ones(n))
    tracemalloc.start()
    model = bw.from_arrays(ring, np.ones(n))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    ring.data[:] = 0
    assert peak < 15e6
    assert values(model) == pytest.approx(np.full(n, 10))


@pytest.mark.parametrize("kind", ["csr", "csc", "coo"])
@pytest.mark.parametrize("wild", [-1, 3, 2**31 - 1, 2**32 + 1])
@pytest.mark.parametrize("as_list", [False, True])
def test_a_sparse_matrix_with_a_wild_index_is_refused(kind, wild, as_list):
    matrix = sparse.coo_array(P[0]).asformat(kind)
    indices = (matrix.col if kind == "coo" else matrix.indices).astype(np.int64 if wild >= 2**31 else np.int32)
    indices[1] = wild
    setattr(matrix, *(("coords", (matrix.row, indices)) if kind == "coo" else ("indices", indices)))
    with pytest.raises(bw.ModelError):
        bw.from_arrays([matrix, matrix] if as_list else matrix)


def test_a_sparse_matrix_with_wild_offsets_is_refused():
    matrix = sparse.csr_array(P[0])
    matrix.indptr[1] = 10**9
    with pytest.raises(bw.ModelError, match="damaged"):
        bw.from_arrays(matrix)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"P": P.reshape(6, 3)}, "from_pairs"),
        ({"P": P.transpose(1, 2, 0)}, 'axes="state,next,action"'),
        ({"P": P, "axes": "state,action,next"}, "2 states but 3 next states"),
        ({"P": P, "axes": "s,a"}, "axes must"),
        ({"P": [[0.5, 0.5], [1]]}, "different lengths"),
        ({"P": [["a", "b"], ["c", "d"]]}, "real numbers"),
        ({"P": np.eye(2) * 1j}, "real numbers"),
        ({"P": None}, "2 or 3 axes"),
        ({"P": np.zeros((0, 0))}, "at least one state"),
        ({"P": [np.eye(2), np.eye(3)]}, "one shape"),
        ({"P": P, "R": [1, 2]}, r"shape \(2,\), but needs \(3,\)"),
        ({"P": P, "R": np.zeros((3, 2, 3))}, "the reward has shape"),
        ({"P": P, "R": np.where(R == 4, np.nan, R)}, "state 2, action 0 has the reward nan"),
        ({"P": P * [[[1]], [[0]]], "states": "xyz"}, "state 'x', action 1 sum to 0"),
        ({"P": P, "actions": ["wait"]}, "1 action labels were given for 2"),
    ],
)
def test_bad_arrays_are_refused_with_the_cause(arguments, message):
    with pytest.raises(bw.ModelError, match=message):
        bw.from_arrays(**arguments)


def test_icu_sepsis_has_its_known_value(corpus):
    with np.load(corpus / "icu-sepsis" / "dynamics.npz") as data:
        model = bw.from_arrays(data["tx_mat"], data["r_mat"], start=data["d_0"])
    assert bw.solve(model, bw.Discounted(0.99), tol=1e-10).start_value == pytest.approx(0.8013343903, abs=1e-9)


@pytest.mark.parametrize(("entry", "message"), [(np.nan, "nan"), (-0.1, "-0.1"), (np.inf, "inf"), (0.5, "sum to")])
@pytest.mark.parametrize("width", [200, 130, 10])
def test_one_bad_entry_of_a_dense_array_is_found(entry, message, width):
    P = np.tile((np.arange(200) < width) / width, (200, 1))
    P[131, 7] = entry
    with pytest.raises(bw.ModelError, match=f"state 131.*{message}"):
        bw.from_arrays(P)


def test_tensors_that_require_gradients_serve_wherever_arrays_do():
    model, cut = bw.from_arrays(P, R), np.array([[0.0, 1.0]] * 3)
    for policy in (Tensor(cut), list(map(Tensor, cut)), Tensor(np.ones(3, int)), lambda _: Tensor(np.array(1))):
        assert bw.evaluate(model, bw.Discounted(0.9), policy).values == pytest.approx([0, 1, 2], abs=1e-5)
    warm = bw.solve(model, bw.Discounted(0.9), warm_start=Tensor(np.ones(3)))
    assert warm.values == pytest.approx(VALUES)
    last = bw.solve(model, bw.Horizon(1, terminal_values=Tensor(np.full(3, 10.0))))
    assert last.values == pytest.approx([10, 11, 14])
    chain = bw.from_arrays(list(map(Tensor, P[0])), start=Tensor(np.array([0.0, 1, 0])))
    assert (matrix_of(chain).tolist(), chain.start.tolist()) == (P[0].tolist(), [0, 1, 0])


@pytest.mark.parametrize(("name", "sign"), [("R", 1), ("costs", -1)])
def test_an_infinite_loss_leaves_a_pair_out(name, sign):
    amounts = {"R": None} | {name: sign * np.array([5, -np.inf, -1])}
    model = bw.from_pairs([[0.5, 0.5], [0, 0], [0, 1]], state=[0, 0, 1], action=["a", "b", "a"], **amounts)
    assert (model.actions_at(0), model.reward().per_pair.tolist()) == (["a"], [5 * sign, -sign])


@pytest.mark.parametrize("kind", ["csr", "csc"])
def test_entries_at_one_place_of_a_sparse_matrix_add_up(kind):
    places = ([0, 0, 1, 1], [0, 3, 4]) if kind == "csr" else ([0, 0, 0, 1], [0, 2, 4])
    matrix = getattr(sparse, f"{kind}_array")(([0.75, -0.25, 0.5, 1], *places))
    for model in (bw.from_arrays(matrix), bw.from_pairs(matrix, None, [0, 1], [0, 0])):
        assert matrix_of(model).tolist() == [[0.5, 0.5], [0, 1]]
    assert matrix.nnz == 4


def test_a_frame_is_aligned_where_only_its_header_has_the_numbers_as_text():
    model = bw.from_arrays(pd.DataFrame([[1, 0], [0.75, 0.25]], [2, 1], ["1", "2"]))
    assert (model.states, matrix_of(model).tolist()) == ([2, 1], [[0, 1], [0.25, 0.75]])


def test_a_start_may_be_head_counts_but_not_faulty_probabilities_or_a_list_of_the_states():
    for start in ({0: 300, 1: 100}, [3, 1, 0], [37.5, 12.5, 0]):
        assert bw.from_arrays(P[0], start=start).start.tolist() == [0.75, 0.25, 0]
    for start in ([0.5, 0.6, 0], [0, 1, 2], [0, 0, 0]):
        with pytest.raises(bw.ModelError, match="the probabilities of the start sum to"):
            bw.from_arrays(P[0], start=start)
