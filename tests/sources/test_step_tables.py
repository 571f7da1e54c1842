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
    with pytest.raises(bw.ModelError, match="has no column of steps"):
        bw.from_table(pd.DataFrame(np.eye(2), ["a", "b"], ["a", "b"]), first_step=25)


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "m.csv").write_text(text)
        return bw.read(tmp_path / "m.csv", **options)

    return read


@pytest.mark.parametrize(
    "text",
    [
        "age,from,to,p,cost\n60-64,a,a,.5,1\n60-64,a,b,.5,1\n65+,a,a,.6,2\n65+,a,b,.4,2\n,b,b,1,0\n",
        "age,state,a,b,cost\n60,a,.5,.5,1\n,b,0,1,0\n65,a,.6,.4,2\n,b,0,1,0\n",
        "state,age group,a,b,cost\na,65 to 69,.6,.4,2\na,60 to 64,.5,.5,1\nb,60 to 64,0,1,0\nb,65 to 69,0,1,0\n",
        "Age 60\n,a,b,cost\na,.5,.5,1\nb,0,1,0\n\nAge 65\n,a,b,cost\na,.6,.4,2\nb,0,1,0\n",
        "Age 60\n,a,b\na,.5,.5\nb,0,1\n\nstate,cost\na,1\nb,0\n\n"
        "Age 65\n,a,b\na,.6,.4\nb,0,1\n\nstate,cost\na,2\nb,0\n",
    ],
)
def test_bands_and_matrices_by_age_are_steps(read, text):
    model = read(text, step_size=1, first_step=64)
    assert bw.solve(model, bw.Horizon(3)).value("a") == pytest.approx(1 + 0.5 * 2 + 0.5 * 0.6 * 2)


@pytest.mark.parametrize("next_age", [True, False])
def test_the_age_of_a_machine_is_no_step(next_age):
    rows = {"age": [0, 1, 1], "action": ["keep", "keep", "sell" if next_age else "replace"], "cost": [1, 5, 3]}
    table = pd.DataFrame(rows | ({"next_age": [1, 1, 0]} if next_age else {}))
    with pytest.raises(bw.ModelError, match="part of the state"):
        bw.from_table(table.assign(state="ok", next_state="ok", p=1))


def test_actions_that_each_have_their_own_age_are_in_doubt(read):
    text = "age,state,action,to,p,cost\n1,a,keep,a,1,1\n2,a,sell,a,1,3\n"
    with pytest.raises(bw.ModelError, match=r'step="age".*ignore="age"'):
        read(text)
    assert bw.solve(read(text, step="age"), bw.Horizon(2)).value("a") == pytest.approx(4)


def test_matrices_for_one_and_two_years_are_no_steps(read):
    text = "year,from,to,p\n1,A,A,.9\n1,A,D,.1\n2,A,A,.8\n2,A,D,.2\n,D,D,1\n"
    with pytest.raises(bw.ModelError, match="cumulative"):
        read(text)
    assert bw.cohort(read(text, step="year"), 2, start="A").shares[2, 0] == pytest.approx(0.72)
