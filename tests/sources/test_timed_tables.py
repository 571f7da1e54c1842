"""Rates and durations in tables, and what could pass for them."""

import numpy as np
import pytest

import bellwright as bw

LIST = "from,to,rate\nup,down,2\ndown,up,3\n"
MATRIX = ",up,down\nup,,2\ndown,3,\n"
GENERATOR = [[-2, 2], [3, -3]]
PRINTED = """Average one-year transition rates (%)
From/to,A,B,D,NR
A,80.00,9.01,1.00,10.00
B,5.00,60.00,15.00,19.99
"""


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "m.csv").write_text(text, "utf-8")
        return bw.read(tmp_path / "m.csv", **options)

    return read


@pytest.fixture
def advice(read):
    def advice(text, **options):
        with pytest.raises(bw.ModelError) as caught:
            read(text, **options)
        return [(option.keyword, option.value) for option in caught.value.options]

    return advice


def with_column(text, *cells):
    return "".join(f"{line},{cell}\n" for line, cell in zip(text.splitlines(), cells, strict=True))


def parts(model, name=None):
    reward = model.reward(name)
    return None if reward.per_time is None else reward.per_time.tolist(), reward.per_pair.tolist()


@pytest.mark.parametrize(
    "text",
    [
        LIST,
        LIST.replace("rate", "Failure intensity (1/h)"),
        LIST.replace("rate", "lambda"),
        LIST.replace("rate", "q") + "up,up,-2\n",
        "from,to,rate,cause\nup,down,1.5,wear\nup,down,0.5,shock\ndown,up,3,repair\n",
        "rate per year" + MATRIX,
        "Transition rates\n" + MATRIX.replace(",,", ",0,"),
        ",up,down\nup,-2,2\ndown,3,-3\n",
        ",up,down,Total\nup,-2,2,0\ndown,3,-3,0\n",
        "Generator (%)\n,up,down\nup,-200,200\ndown,300,-300\n",
        "-2,2\n3,-3\n",
    ],
)
def test_rates_are_read_without_options(read, text):
    assert read(text).generator().toarray().tolist() == GENERATOR


@pytest.mark.parametrize(
    "text",
    [
        "Failures and repairs per hour\n" + MATRIX,
        "Discount rate\n" + MATRIX,
        "Rating migration rates\n" + MATRIX,
        "Transition rates\n,up,down\nup,,200%\ndown,300%,\n",
        "Transition rates (%)\n,up,down\nup,,200\ndown,300,\n",
        LIST.replace("rate", "q"),
        LIST + "up,up,7\n",
        "Probabilities\n" + MATRIX,
    ],
)
def test_rates_in_doubt_are_read_once_that_is_said(read, advice, text):
    assert ("rates", True) in advice(text)
    assert read(text, rates=True).generator().toarray().tolist() == GENERATOR


@pytest.mark.parametrize(
    "text",
    [
        "Transition rates\n,a,b\na,0.75,0.25\nb,1,0\n",
        "Transition rates (%)\n,a,b\na,75,25\nb,100,0\n",
        "from,to,transition rate\na,a,75\na,b,25\nb,a,100\n",
        "Failure rates\nfrom,to,probability\na,a,0.75\na,b,0.25\nb,a,1\n",
    ],
)
def test_what_analysts_call_rates_stay_probabilities(read, text):
    assert read(text).to_arrays().P.toarray().tolist() == [[0.75, 0.25], [1, 0]]


def test_rates_that_sum_to_one_in_every_row_may_be_shares(read, advice):
    text = "from,to,rate\na,b,0.3\na,c,0.7\nb,a,1\nc,a,1\n"
    assert advice(text) == [("rates", True), ("rates", False)]
    assert [read(text, rates=rates).time for rates in (True, False)] == ["rates", "steps"]


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        (with_column(LIST, "probability", 1, 1), {}, "stands for rates"),
        (with_column(LIST, "probability", 1, 1), {"rate": "rate"}, "multiply the two"),
        (with_column(LIST, "repair rate", 0, 4), {}, "'repair rate' stands for rates"),
        (with_column(LIST, "unit", "per year", "per day"), {}, "one unit of time"),
        (with_column(LIST, "duration", 2, 3), {}, "rates or durations"),
        (with_column(LIST.replace("rate", "rate per year"), "cost per hour", 0, 9), {}, "is per hour"),
        ("from,to,rate,age\na,b,1,60\na,b,2,61\nb,a,1,60\nb,a,1,61\n", {}, "cannot change with 'age'"),
        ("from,to,rate,cost/h\na,b,1,5\na,c,2,6\nb,a,1,0\nc,a,4,0\n", {}, "the same on every row of state 'a'"),
        (LIST.replace("2", "-2"), {}, "line 2: state 'up' has the rate -2"),
        (",a,b\na,-2,3\nb,2,-3\n", {}, "Transpose"),
        (",a,b\na,0.9,0.1\nb,0.2,0.8\n", {"rates": True}, "on the diagonal"),
        (LIST, {"paid": "once"}, "has no use"),
        ("from,to,p,duration\na,b,1,2 days\nb,a,1,3\n", {}, "'2 days', which is not a number"),
    ],
)
def test_what_would_change_the_answer_is_refused(read, text, options, cause):
    with pytest.raises(bw.ModelError, match=cause):
        read(text, **options)


def test_a_column_under_another_heading_needs_only_be_named(read, advice):
    text = LIST.replace("rate", "repair rate")
    assert read(text, **dict(advice(text))).generator().toarray().tolist() == GENERATOR
    text = "from,to,p,days\na,b,1,2\nb,a,1,3\n"
    assert advice(text)[0] == ("duration", "days")
    assert read(text, duration="days").holding_times.tolist() == [2, 3]


@pytest.mark.parametrize(
    ("text", "accruing", "once"),
    [
        (with_column(LIST, "cost per hour", 0, 9), [0, 9], [0, 0]),
        (with_column(LIST, "Cost ($/h)", 0, 9), [0, 9], [0, 0]),
        (with_column(LIST, "cost per failure", 5, 0), None, [5, 0]),
        (with_column(with_column(LIST, "cost per time", 0, 9), "cost once", 5, 0), [0, 9], [5, 0]),
        (with_column("rates" + MATRIX, "cost", 0, 9), [0, 9], [0, 0]),
        (with_column(",a,b\na,-2,2\nb,0,0", "cost", 0, 9), [0, 9], [0, 0]),
        (",a,b\na,-2,2\nb,,\n\nstate,cost\na,0\nb,9\n", [0, 9], [0, 0]),
        ("Rates\n" + MATRIX + "\nCosts\n,up,down\nup,,5\ndown,,\n", None, [5, 0]),
        ("from,to,rate,cost\na,b,1,4\na,b,3,8\nb,a,1,0\n", None, [7, 0]),
        ("from,to,p,duration,cost\na,b,1,2,5\nb,a,1,3,0\n", None, [5, 0]),
        (",a,b,duration (days),daily cost\na,0,1,2,5\nb,1,0,3,0\n", [5, 0], [0, 0]),
    ],
)
def test_headings_and_layouts_say_when_a_reward_is_paid(read, text, accruing, once):
    assert parts(read(text)) == (accruing, once)


def test_a_cost_in_a_list_of_rates_may_be_either(read, advice):
    text = with_column(LIST, "cost", 0, 9)
    assert advice(text) == [("paid", "per time"), ("paid", "once")]
    assert parts(read(text, paid="per time")) == ([0, 9], [0, 0])
    assert parts(read(text, paid="once")) == (None, [0, 9])


def test_each_block_of_rates_is_an_action(read):
    model = read("slow\n,a,b\na,-1,1\nb,2,-2\n\nfast\n,a,b\na,,\nb,5,-5\n")
    assert model.generator().toarray().tolist() == [[-1, 1], [2, -2], [5, -5]]


def _with_events(state):
    yield 0.25, state, {"toll": 3}
    yield 0.75 if state < 2 else 0, state + 1, {"toll": 1}


@pytest.mark.parametrize("extension", ["csv", "xlsx", "parquet"])
@pytest.mark.parametrize(
    "make",
    [
        lambda: bw.from_rates([[0, 1 / 3], [0, 0]], costs=[1, 9], once=[[0, 5], [0, 0]], start=1),
        lambda: bw.from_rates({"x": [[0, 2], [1, 0]], "y": [[0, 4], [0, 0]]}, {"fee per hour": [1, 2]}, terminal=[1]),
        lambda: bw.from_function(0, None, _with_events, rates=True, per_time={"toll": float}),
        lambda: bw.from_table({"from": [0, 0, 1], "to": [0, 1, 0], "p": [0.5, 0.5, 1], "duration": [0, 2.5, 1]}),
        lambda: bw.from_table({"from": [0], "to": [0], "p": [1], "duration": [1], "cost per time": [2]}),
    ],
)
def test_a_written_model_comes_back(tmp_path, make, extension):
    model = make()
    bw.write(model, tmp_path / f"m.{extension}")
    back = bw.read(tmp_path / f"m.{extension}")
    assert (back.time, list(back.rewards), back.notes) == (model.time, list(model.rewards), ())
    for found, given in zip(back.jumps.rows, model.jumps.rows, strict=True):
        assert found.tolist() == given.tolist()
    assert back.holding_times.tolist() == model.holding_times.tolist()
    assert [parts(back, name) for name in back.rewards] == [parts(model, name) for name in model.rewards]


def test_a_printed_rating_matrix_takes_one_option(read):
    with pytest.raises(bw.ModelError, match=r"spread=\['NR'\]"):
        read(PRINTED)
    model = read(PRINTED, spread="NR")
    assert list(model.states) == ["A", "B", "D"]
    expected = [np.array([80, 9.01, 1]) / 90.01, np.array([5, 60, 15]) / 80, [0, 0, 1]]
    np.testing.assert_allclose(model.to_arrays().P.toarray(), expected, rtol=1e-15)


def test_spreading_hides_no_wrong_row(read):
    with pytest.raises(bw.ModelError, match="state 'A' sum to 9"):
        read(PRINTED.replace("9.01", "0.91") + "D,0,0,100,0\n", spread="NR")


def test_two_processors_have_their_published_availability(read):
    rates = "2,RC,0.00036 2,RB,0.00004 RC,1,120 RB,1,6 1,2,0.25 1,0,0.0002 0,1,0.25"
    model = read("\n".join(["from,to,rate", *rates.split()]))
    (shares,) = bw.stationary(model)
    assert shares["2"] == pytest.approx(0.9983916, rel=1e-7)
    assert bw.evaluate(model, bw.Until(["RB", "0"], reward=1)).value("2") == pytest.approx(24_857.217, rel=2e-6)


def test_repairs_that_take_days_have_their_published_cost(read):
    rows = """1,run,1,.9,0,1 1,run,2,.1,0,1 2,run,2,.8,0,1 2,run,3,.1,0,1 2,run,4,.05,0,1 2,run,5,.05,0,1
        2,repair,1,1,7,1 3,run,3,.7,0,1 3,run,4,.1,0,1 3,run,5,.2,0,1 3,repair,1,1,7,1 4,run,4,.5,0,1 4,run,5,.5,0,1
        4,repair,1,1,5,1 5,repair,1,1,10,2"""
    model = read("\n".join(["state,action,next_state,probability,cost,duration", *rows.split()]))
    assert bw.solve(model, bw.Average()).values[0] == pytest.approx(0.4337899543, rel=2e-6)


@pytest.mark.parametrize(
    "text",
    [
        *(LIST.replace("rate", heading) for heading in ("rate per 1000", "rate (FIT)", "intensity (10^-6/h)")),
        '"Transition rates per 100,000 person-years"\n' + MATRIX,
        with_column(LIST, "unit", "per million hours", "per million hours"),
    ],
)
def test_rates_on_another_scale_are_refused(read, text):
    with pytest.raises(bw.ModelError, match="on another scale"):
        read(text, rates=True)


def test_units_are_known_under_any_heading(read):
    with pytest.raises(bw.ModelError, match="one unit of time"):
        read(with_column(LIST, "basis", "per year", "day"))


def test_two_estimates_of_a_rate_are_added_only_on_request(read, advice):
    text = "from,to,rate,source\nup,down,1.5,plant\nup,down,0.5,vendor\ndown,up,3,plant\n"
    assert ("ignore", "source") in advice(text)
    assert read(text, ignore="source").generator().toarray().tolist() == GENERATOR


def test_hazards_that_include_staying_are_probabilities(read):
    assert read("from,to,hazard\na,a,0.75\na,b,0.25\nb,a,1\n").time == "steps"


def test_a_diagonal_without_its_sign_is_no_count(advice):
    assert ("rates", True) in advice("Rates\n,up,down\nup,2,2\ndown,3,3\n")


def test_normalize_loses_no_rate(read, advice):
    assert advice(",a,b\na,-3,2\nb,3,-4\n") == []
    assert advice(",a,b\na,-2.02,2\nb,3,-3\n") == [("normalize", True)]
    with pytest.raises(bw.ModelError, match="Transpose"):
        read(",a,b\na,-2,3\nb,2,-3\n", normalize=True)


@pytest.mark.parametrize(
    "text",
    [
        "from,to,count,duration\na,b,10,400\nb,a,5,20\n",
        ",a,b,duration\na,0.75,0.25,4\nb,0.4,0.6,2.5\n",
        "from,to,p,MeanDays\na,b,1,9\nb,a,1,2\n",
    ],
)
def test_a_time_that_may_be_a_total_or_a_whole_stay_needs_naming(advice, text):
    assert {"duration", "ignore"} == set(dict(advice(text)))


def test_the_length_of_all_steps_is_a_remark(read):
    assert read("from,to,p,duration\na,b,1,1 year\nb,a,1,1 year\n").time == "steps"


def test_a_small_discount_is_likely_interest(read, tmp_path):
    text = "from,to,p,discount\na,a,1,0.03\n"
    with pytest.raises(bw.ModelError, match=r"put 0\.970874"):
        read(text)
    bw.write(read(text.replace("discount", "discount factor")), tmp_path / "back.csv")
    assert bw.read(tmp_path / "back.csv").discount == 0.03
