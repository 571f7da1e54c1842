import numpy as np
import pytest

import bellwright as bw

MATRIX = "from,a,b{}\na,0.5,0.5{}\nb,0.25,0.75{}\n"
PLAIN = MATRIX.format("", "", "")
BY_ACTION = "state,action,a,b\na,run,1,0\na,fix,1,0\nb,run,0,1\nb,fix,1,0\n"


def read(tmp_path, text, **options):
    (tmp_path / "model.csv").write_text(text)
    return bw.read(tmp_path / "model.csv", **options)


@pytest.mark.parametrize(
    "text",
    [
        "state,to,p,cost,cost sd\nb,b,0.75,20,4\na,b,0.5,10,\nb,a,0.25,20,4\na,a,0.5,10,\n",
        MATRIX.format(",cost,sd", ",10,", ",20,4"),
        MATRIX.format(",costSD,cost", ",-,10", ",4,20"),
        PLAIN + "\nstate,cost,SE\nb,20,4\na,10,0\n",
        PLAIN + "\nCosts\nstate,mean,std. dev.\na,10,\nb,20,4\n",
        PLAIN + "\nstate,a,b\ncost,10,20\ncost sd,,4\n",
    ],
)
def test_a_spread_reaches_its_own_state_in_every_layout_and_is_no_reward(text, tmp_path):
    model = read(tmp_path, text)
    assert (len(model.rewards), model.notes) == (1, ())
    by_state = bw.sensitivity(model, bw.Horizon(1), draws=2000).states().set_index("state")
    assert [*by_state["mean"][["a", "b"]], *by_state.sd[["a", "b"]]] == pytest.approx([10, 20, 0, 4], abs=0.3)


def test_the_spreads_of_a_states_cost_and_an_actions_add_up(tmp_path):
    model = read(tmp_path, BY_ACTION + "\nstate,cost,sd\na,0,\nb,20,3\n\naction,cost,sd\nrun,0,\nfix,50,4\n", start="b")
    table = bw.sensitivity(model, bw.Horizon(1), policies=["run", "fix"], draws=3000).table()
    assert list(table.sd) == pytest.approx([3, 5], rel=0.06)


def test_each_column_of_actions_may_have_its_own_spread(tmp_path):
    model = read(tmp_path, BY_ACTION + "\nCosts\nstate,run,run sd,fix,fix sd\na,1,,50,4\nb,20,3,60,5\n", start="b")
    table = bw.sensitivity(model, bw.Horizon(1), policies=["run", "fix"], draws=3000).table()
    assert list(table.sd) == pytest.approx([3, 5], rel=0.06)


@pytest.mark.parametrize(
    ("headings", "options"),
    [(",low cost,high cost", {}), (",cost,max cost", {}), (",cost,cost sd", {"cost": ["cost", "cost sd"]})],
)
def test_rewards_that_only_resemble_spreads_stay_rewards(headings, options, tmp_path):
    model = read(tmp_path, MATRIX.format(headings, ",1,2", ",3,4"), **options)
    assert [list(reward.per_pair) for reward in model.rewards.values()] == [[1, 3], [2, 4]]


def test_the_interval_of_a_probability_is_not_that_of_a_reward(tmp_path):
    model = read(tmp_path, "state,to,p,lower,upper,cost\na,a,1,0.9,1,5\n")
    assert model.uncertainty is None
    assert "'lower', 'upper'" in model.notes[0]


def test_a_table_of_deviations_is_left_out_with_a_note(tmp_path):
    model = read(tmp_path, PLAIN + "\nCost\nstate,amount\na,10\nb,20\n\nCost SD\nstate,amount\na,1\nb,2\n")
    assert np.array_equal(model.reward().per_pair, [10, 20])
    assert model.notes[-1].startswith("Not read")


@pytest.mark.parametrize(
    "text",
    [
        "state,to,p,cost,sd,profit,sd\na,a,1,50,4,7,2\n",
        MATRIX.format(",cost,sd,profit,sd", ",50,4,7,2", ",0,,0,"),
        PLAIN + "\nstate,cost,sd,profit,sd\na,50,4,7,2\nb,0,,0,\n",
    ],
)
def test_each_reward_may_have_a_column_of_the_same_name(text, tmp_path):
    model = read(tmp_path, text, start="a")
    assert model.notes == ()
    table = bw.sensitivity(model, cost=bw.Horizon(1), effect=bw.Horizon(1), draws=3000).table()
    assert list(table.sd) == pytest.approx([4, 2], rel=0.06)
