import numpy as np
import pandas as pd
import pytest

import bellwright as bw


@pytest.fixture
def ages(cases):
    return pd.read_csv(cases / "ages.csv")


def deaths(model):
    return bw.cohort(model, model.n_steps, start="well").table()["dead"].tolist()


def test_a_column_of_ages_is_found_by_itself(cases, ages):
    for model in bw.read(cases / "ages.csv"), bw.from_table(ages[::-1]), bw.from_table(ages[:-1], terminal="dead"):
        assert deaths(model) == pytest.approx([0, 0.1, 0.1 + 0.7 * 0.2 + 0.2 * 0.5])
        assert bw.evaluate(model, bw.Horizon(2)).value("well") == pytest.approx(100 + 0.7 * 100 + 0.2 * 1000)
        assert model.notes == ("The model changes with 'age': steps 0 to 1 are 60 to 61.",)
    assert bw.cohort(model, 2, start="well").table().age.tolist() == [60, 61, 62]


def test_another_name_is_offered_as_the_column_of_steps(ages):
    ages = ages.rename(columns={"age": "Alter"})
    with pytest.raises(bw.ModelError, match='step="Alter"'):
        bw.from_table(ages[:-1], terminal="dead")
    assert deaths(bw.from_table(ages, step="Alter", first_step=61)) == pytest.approx([0, 0.2])


def test_a_year_that_repeats_no_state_is_no_step(ages):
    cited = ages[ages.age != 61].assign(age=[1999, 1999, 1999, 2005, 2005, 2020]).rename(columns={"age": "year"})
    assert bw.from_table(cited).is_stationary
    assert bw.from_table(cited.assign(year=[1999, 2001, 2003, 2005, 2007, 2020])).is_stationary


def test_bands_of_ages_need_the_length_of_a_step(ages):
    ages = ages.replace({"age": {61: 63}})
    with pytest.raises(bw.ModelError, match=r"from 60 to 63.*step_size=1.*step_size=3"):
        bw.from_table(ages)
    assert bw.from_table(ages, step_size=3).n_steps == 2
    yearly = bw.from_table(ages, step_size=1, first_step=62)
    assert [yearly.at(step).reward().per_pair.max() for step in range(yearly.n_steps)] == [900, 1000, 1000, 1000]
    monthly = bw.from_table(ages, step_size=0.08333333)
    assert [monthly.at(step).reward().per_pair.max() for step in range(monthly.n_steps)] == [900] * 36 + [1000] * 36
    with pytest.raises(bw.ModelError, match="less than a step"):
        bw.from_table(ages, step_size=5)


def test_steps_may_offer_different_actions():
    rows = [(0, "work", 2), (0, "rest", 1), (1, "rest", 1), (1, "retire", 3)]
    table = pd.DataFrame(rows, columns=["step", "action", "reward"]).assign(state="s", next_state="s", probability=1)
    best = bw.solve(bw.from_table(table), bw.Horizon(2))
    assert [rule["s"] for rule in best.policy.steps] == ["work", "retire"]


def test_a_fault_is_placed_by_its_line(ages, tmp_path):
    ages.loc[8, "probability"] = 0.3
    ages.to_csv(tmp_path / "ages.csv", index=False)
    with pytest.raises(bw.ModelError, match=r"ages.csv, lines 10-11: .*'ill' sum to 0.8"):
        bw.read(tmp_path / "ages.csv")


def test_a_state_that_one_age_lacks_is_not_taken_for_terminal(ages):
    with pytest.raises(bw.ModelError, match="'ill' has no rows for age 61") as caught:
        bw.from_table(ages.drop([8, 9]))
    assert not caught.value.options


def test_options_of_steps_need_steps(ages):
    with pytest.raises(bw.ModelError, match="must be from 60 to 61, not 25"):
        bw.from_table(ages, first_step=25)
    with pytest.raises(bw.ModelError, match="no list of transitions with a column of steps"):
        bw.from_table(pd.DataFrame(np.eye(2), ["a", "b"], ["a", "b"]), first_step=25)
