import pickle
from itertools import product

import pytest

import bellwright as bw


def solved(**counts):
    """Stay and earn the sum of the parts, or leave for the first state."""
    first = (0,) * len(counts)
    model = bw.from_function(bw.Grid(**counts), [0, 1], lambda s, a: [(1, first if a else s, sum(s) * (1 - a))])
    return bw.solve(model, bw.Discounted(0.5))


def test_a_grid_is_the_product_of_its_counts():
    states, listed = solved(a=2, b=3, c=4).model.states, list(product(range(2), range(3), range(4)))
    assert states == listed == pickle.loads(pickle.dumps(states))
    assert (states[-1], states[5:20:7]) == (listed[-1], listed[5:20:7])
    assert [states.index(state) for state in listed] == list(range(24))
    assert not any(one in states for one in [(2, 0, 0), (0, -1, 0), (0, 0.5, 0), (0, 0), "abc", (0, 0, "a")])


@pytest.mark.parametrize(
    ("counts", "message"),
    [({}, "needs the count"), ({"stock": 0}, "stock must be a whole number"), ({"a": 10**5, "b": 10**5}, "can have")],
)
def test_faulty_counts_are_refused(counts, message):
    with pytest.raises(bw.ModelError, match=message):
        bw.Grid(**counts)


def test_a_successor_of_another_shape_is_refused():
    with pytest.raises(bw.ModelError, match=r"not on the grid: a state is a tuple \(stock,\)"):
        bw.from_function(bw.Grid(stock=3), None, lambda state: [(1, 0)])


def test_tables_give_each_part_a_column_and_are_read_back(tmp_path):
    solution = solved(stock=3, value=2)
    table = solution.table()
    assert list(table.columns[:5]) == ["state", "stock", "value'", "action", "value"]
    assert table["value"].to_numpy() == pytest.approx(2 * (table["stock"] + table["value'"]), abs=1e-5)
    assert solution.policy.table()["stock"].tolist() == [0, 0, 1, 1, 2, 2]
    bw.write_solution(solution, tmp_path / "best.csv")
    assert bw.read_policy(tmp_path / "best.csv", solution.model) == solution.policy


def test_plots_take_the_parts_for_axes():
    pytest.importorskip("matplotlib")
    assert bw.plot.line(solved(stock=4)).get_xlabel() == "stock"
    solution = solved(stock=2, day=3, price=2)
    ax = bw.plot.grid(solution, at={"day": 2})
    assert (ax.get_ylabel(), ax.get_xlabel()) == ("stock", "price")
    assert ax.images[0].get_array().ravel().tolist() == pytest.approx([4, 6, 6, 8], abs=1e-4)
    with pytest.raises(bw.ModelError, match="no state has day=3"):
        bw.plot.grid(solution, at={"day": 3})
