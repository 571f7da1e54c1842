import numpy as np
import pandas as pd
import pytest

import bellwright as bw


@pytest.mark.parametrize("given", [["failed"], {"failed"}, np.array([False, False, False, True])], ids=type)
def test_a_later_change_to_the_callers_target_changes_no_result(plant, given):
    policy = {"worn": "run", "poor": "run"}
    solution = bw.evaluate(plant, bw.Reach(given, within=3, minimize=True), policy)
    given.fill(True) if isinstance(given, np.ndarray) else given.clear()
    expected = bw.evaluate(plant, bw.Reach("failed", within=3, minimize=True), policy).policy_loss
    assert solution.policy_loss == expected > 0


@pytest.mark.parametrize("kind", [list, np.array, pd.Series, lambda x: dict(enumerate(x))])
def test_a_later_change_to_the_callers_terminal_values_changes_no_result(kind):
    given = kind([1.0, 2.0])
    objective = bw.Horizon(1, terminal_values=given)
    given[1] = 50.0
    assert bw.solve(bw.from_arrays([[0, 1], [0, 1]], [0, 0]), objective).values == pytest.approx([2, 2])


def test_a_target_given_by_an_iterator_serves_twice(plant):
    objective = bw.Until(iter(["failed"]), reward=1)
    assert [bw.solve(plant, objective).value("failed") for _ in range(2)] == [0, 0]


def test_an_unknown_option_is_named_with_the_known_ones(plant):
    with pytest.raises(TypeError, match=r"no option 'tolerance'.*\btol\b"):
        bw.solve(plant, bw.Discounted(0.9), tolerance=1)
