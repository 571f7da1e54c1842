"""What rows that miss 1 are taken for, and where following the advice leads."""

import numpy as np
import pytest

import bellwright as bw


def refusal(P, **options):
    with pytest.raises(bw.ModelError) as caught:
        bw.from_arrays(P, **options)
    return caught.value


@pytest.mark.parametrize(
    ("P", "cause"),
    [
        ([[0.7, 0.4], [0.3, 0.6]], "swapped"),
        ([[70, 40], [30, 60]], "swapped"),
        ([[0.51, 0.51], [0.49, 0.49]], "swapped"),
        ({"fine": np.eye(2), "swapped": [[0.7, 0.4], [0.3, 0.6]]}, "swapped"),
        ([[-0.1, 0.1], [2, -2]], "matrix of rates"),
        ([[0, 0.2, 0], [3.5, 0, 0.1], [0, 3.5, 0]], "Rates are no probabilities"),
        ([[30, 10], [7, 0]], "counts"),
        ([[75, 25], [99.5, 0.5]], "percentages"),
        ([[1, 0.5, 0.5], [0.2, 0.9, 0.9], [0, 0, 1]], "merged"),
        ([[0.2, 0.1], [0.3, 0.4]], "Most rows are far"),
        ([[0, 0], [0.5, 0.5]], "all zeros"),
    ],
)
def test_rescaling_is_not_offered_for_what_is_something_else(P, cause):
    error = refusal(P)
    assert cause in str(error)
    assert "normalize" not in [option.keyword for option in error.options]


@pytest.mark.parametrize("P", [[[0.7, 0.4], [0.3, 0.6]], [[70, 40], [30, 60]], [[-0.1, 0.1], [2, -2]]])
def test_rescaling_does_not_pass_a_transposed_matrix_or_a_generator(P):
    assert str(refusal(P, normalize=True)) == str(refusal(P))


def test_the_weights_of_a_graph_can_be_rescaled():
    walk = bw.from_arrays([[0, 1.5, 0.5], [1.5, 0, 0], [0.5, 0, 0]], normalize=True)
    assert np.asarray(bw.distribution(walk, 1, start=0)).tolist() == [0, 0.75, 0.25]


def test_a_row_of_zeros_is_an_ending_only_where_no_other_action_would_be_lost():
    (option,) = refusal([[0, 0], [0.5, 0.5]]).options
    assert bw.from_arrays([[0, 0], [0.5, 0.5]], **{option.keyword: option.value}).terminal.tolist() == [True, False]
    assert not refusal({"go": [[0, 0], [0.5, 0.5]], "stay": np.eye(2)}).options


def test_one_less_the_others_may_be_just_below_zero():
    tail = 1 - 0.9 - 0.1
    assert tail < 0
    model = bw.from_arrays({"a": [[0.9, 0.1, tail]] * 3, "b": np.eye(3)}, start=[0.9, 0.1, tail])
    assert (model.dynamics.n_transitions, model.start[2]) == (9, 0)
    assert bw.Policy.of(model, [[1, tail]] * 3)[0] == "a"
    assert "must be from 0 to 1" in str(refusal([[1 + 1e-6, -1e-6], [0, 1]]))
