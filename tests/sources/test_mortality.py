import math

import numpy as np
import pandas as pd
import pytest
from stepwise import sick_sicker

import bellwright as bw

STATES = ["well", "ill", "dead"]
ALIVE = np.array([[0.9, 0.1, 0], [0.2, 0.7, 0.1], [0, 0, 1]])
LIFE = {"age": [60, 61, 62], "qx": [0.1, 0.2, 1]}


def disease(costs=(1, 10, 0), matrix=ALIVE):
    return bw.from_arrays(matrix, costs={"cost": costs}, states=STATES, start="well")


def matrix_at(model, step):
    return model.at(step).to_arrays("cost").P.toarray()


def test_survivors_move_as_the_model_says():
    aged = bw.with_mortality(disease(), LIFE, age=61, hazard_ratios={"ill": 2})
    assert aged.n_steps == 2
    assert matrix_at(aged, 0) == pytest.approx(np.array([[0.72, 0.08, 0.2], [0.128, 0.448, 0.424], [0, 0, 1]]))
    assert matrix_at(aged, 1).tolist() == [[0, 0, 1]] * 3
    assert bw.evaluate(aged, bw.Horizon(2)).start_value == pytest.approx(1 + 0.72 + 0.8)


@pytest.mark.parametrize(("length", "steps"), [(1 / 12, 24), (0.4, 5), (2, 1)])
def test_cycles_of_any_length_add_up_to_the_table(length, steps):
    aged = bw.with_mortality(disease(matrix=np.eye(3)), LIFE, age=60, cycle_length=length)
    assert bw.cohort(aged, steps).shares[-1, 0] == pytest.approx(0.9 * 0.8, rel=1e-12)


def test_sick_sicker_has_its_published_qalys_with_a_life_table(corpus):
    alive, _, utilities = sick_sicker("SoC", mortality=0)
    matrix = np.pad(alive, (0, 1))  # the fifth state is the first year sick, which costs 0.01 QALY more
    matrix[4], matrix[0, 4], matrix[0, 1] = matrix[1], matrix[0, 1], 0
    model = bw.from_arrays(matrix, [*utilities, utilities[1] - 0.01], start=0)
    table, ratios = corpus / "logs/us_mortality_2015.csv", {1: 3, 4: 3, 2: 10}
    aged = bw.with_mortality(model, table, age=25, dead=3, hazard_ratios=ratios)
    assert bw.evaluate(aged, bw.Horizon(75, 1 / 1.03, counting="simpson")).start_value == pytest.approx(19.1992859658)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("Life table\n\nAge (x);q(x);lx\n60;0,1;1000\n61+;0,3;900\nSource: a statistics office\n", {}),
        (f"age,mx per 1000\n55-59,3\n60-64,{-1000 * math.log(0.9)}\n", {}),
        (f"age,qx,mx\n<1,0.5,0.7\n1,0.5,0.7\n60,0.5,{-math.log(0.9)}\n", {}),
        ("age,Male,Female\n60,0.2,10%\n", {"death_probability": "female"}),
    ],
)
def test_life_tables_are_read_as_they_are_published(tmp_path, text, options):
    (path := tmp_path / "life.csv").write_text(text)
    assert matrix_at(bw.with_mortality(disease(), path, age=60, **options), 0)[0] == pytest.approx([0.81, 0.09, 0.1])


@pytest.mark.parametrize(
    ("table", "options", "cause"),
    [
        ({"age": [60, 65], "qx": [0.1, 0.2]}, {}, "within the band"),
        ({"age": [60, 61, 60], "qx": [0.1, 0.2, 0.1]}, {}, "one sex and year"),
        ({"age": [60], "qx": [12.5]}, {}, "per 1,000"),
        ({"age": [60], "qx (%)": [0.9]}, {}, "plain shares"),
        ({"age": [60.5], "qx": [0.1]}, {}, "whole years"),
        ({"age": [60], "Male": [0.1]}, {}, "death_probability= or death_rate="),
        (LIFE, {"age": 59}, "from 60 to 62"),
        (LIFE, {"cycle_length": 0}, "above 0"),
        (LIFE, {"dead": "ill"}, "can be left"),
        (LIFE, {"hazard_ratios": {"il": 2}}, "'il'"),
        (LIFE, {"hazard_ratios": {"ill": -2}}, "negative"),
        (LIFE, {"on_death": {"price": 2}}, "no reward 'price'"),
        ({"age": [60], "men": [0.1]}, {}, r"Name one of \['men'\] with"),
        ({"age": [60]}, {}, "has only ages"),
    ],
)
def test_what_is_unclear_is_refused(table, options, cause):
    with pytest.raises(bw.ModelError, match=cause):
        bw.with_mortality(disease(), table, **{"age": 60} | options)


def test_the_dead_of_another_cause_do_not_die_again():
    def model(**options):
        return bw.from_arrays([[0.5, 0.5, 0], [0, 1, 0], [0, 0, 1]], states=["well", "killed", "dead"], **options)

    with pytest.raises(bw.ModelError, match="'killed' is never left"):
        bw.with_mortality(model(), LIFE, age=60)
    shares = bw.cohort(bw.with_mortality(model(terminal="killed"), LIFE, age=60), 3, start="well").shares[-1]
    assert shares[1] == pytest.approx(0.45 + 0.45 * 0.4)


def test_a_death_earns_what_the_model_or_the_user_says():
    costs = np.array([[1, 101, 0], [10, 10, 510], [0, 0, 0]])
    with pytest.raises(bw.ModelError, match=r"dies in 'well'.*on_death="):
        bw.with_mortality(disease(costs), LIFE, age=60)
    told = bw.with_mortality(disease(costs), LIFE, age=60, on_death={"cost": 500})
    assert told.reward().per_pair == pytest.approx([1 + 0.09 * 100 + 0.1 * 500, 10 + 0.19 * 500, 0])
    own = bw.with_mortality(disease(costs), LIFE, age=60, hazard_ratios={"well": 0})
    assert own.reward().per_pair == pytest.approx([11, 10 + 0.19 * 500, 0])


def test_counts_and_spreads_are_drawn_once_for_all_ages():
    frame = pd.DataFrame({"from": ["well"], "well": [30], "dead": [10], "cost": [100], "cost sd": [20]})
    aged = bw.with_mortality(bw.from_table(frame, terminal="dead", start="well"), LIFE, age=60)
    analysis = bw.sensitivity(aged, bw.Horizon(3), draws=20, seed=1)
    inputs = analysis.parameters()
    stays, cost = inputs["well \u2192 well"], inputs["cost of well"]
    assert stays.std() > 0.01
    assert analysis.draws().iloc[:, -1].to_numpy() == pytest.approx(
        cost * (1 + 0.9 * stays + 0.72 * stays**2), rel=1e-12
    )
