import pytest

import bellwright as bw
from bellwright.cli.rewards import read_reward

NAMES = ["a", "b", "a-b", "2nd", "repair costs", "1e3"]


@pytest.fixture
def shop(tmp_path):
    """Rushing earns more, but costs more still."""
    rows = (
        "state,action,next_state,probability,revenue,cost,wear\ns,rest,s,1,1,0,0\ns,work,s,1,5,2,1\ns,rush,s,1,6,4,3\n"
    )
    (path := tmp_path / "shop.csv").write_text(rows)
    columns = "--reward-column", "revenue", "--cost-column", "cost", "--cost-column", "wear"
    return path, *columns, "--discount", 0.5, "--start", "s", "--reward", "revenue - cost"


@pytest.mark.parametrize(
    ("text", "reward"),
    [
        ("a-b", "a-b"),
        ("1", 1),
        ("a - b", {"a": 1, "b": -1}),
        ("b-a", {"b": 1, "a": -1}),
        ("a-b + 2nd", {"a-b": 1, "2nd": 1}),
        ("-a + 1e-3 * repair costs", {"a": -1, "repair costs": 0.001}),
        (" 2a-.5*b ", {"a": 2, "b": -0.5}),
        ("a * 3 + a - 2*1e3", {"a": 4, "1e3": -2}),
    ],
)
def test_a_sum_is_read_as_it_is_written_and_a_name_wins(text, reward):
    assert read_reward(text, bw.from_arrays([[1]], {name: [1] for name in NAMES})) == reward


@pytest.mark.parametrize("text", ["a - c", "a +", "a * b", "a - - b", "a + 3"])
def test_a_faulty_sum_is_refused_with_the_names(text):
    with pytest.raises(bw.ModelError, match="The model has 'a', 'b'"):
        read_reward(text, bw.from_arrays([[1]], {name: [1] for name in NAMES}))


def test_a_sum_is_solved_compared_and_kept_within_a_budget(run, shop):
    assert run("solve", *shop, "--json").json["start_value"] == pytest.approx(6)
    assert run("solve", *shop, "--radius", 0.1, "--json").json["start_value"] == pytest.approx(6)
    assert run("compare", *shop, "--policy", "uniform", "--json").json["policies"]["uniform"]["gap"] == pytest.approx(2)
    assert run("solve", *shop, "--at-most", "wear=1", "--json").json["start_value"] == pytest.approx(4)


def test_a_sum_is_swept_and_reported(run, shop, tmp_path):
    swept = run("sweep", *shop, "--action", "rush", "--between", -1, 9, "--json").json
    assert (swept["name"], swept["break_evens"][0]["at"]) == ("revenue - cost of rush", pytest.approx(3))
    assert run("report", *shop, "--out", tmp_path / "page.html").code == 0
    assert "Net benefit is revenue, less cost." in (tmp_path / "page.html").read_text("utf-8")
