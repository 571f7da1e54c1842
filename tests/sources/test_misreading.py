"""Tables that could pass for another model than the one that was meant, and where each error's advice leads."""

import numpy as np
import pandas as pd
import pytest
from model_facts import facts

import bellwright as bw

CHAIN = {("a", None): {("a",): 0.75, ("b",): 0.25}, ("b", None): {("a",): 1}}
FROM_ONE = {(1, None): {(1,): 0.75, (2,): 0.25}, (2, None): {(1,): 1}}
LIST, MATRIX = "from,to,p\na,a,0.75\na,b,0.25\nb,a,1\n", ",a,b\na,0.75,0.25\nb,1,0\n"
RATES = ",two,one,none\ntwo,,4,\none,52,,2\nnone,,52,\n"


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "m.csv").write_text(text, "utf-8")
        return bw.read(tmp_path / "m.csv", **options)

    return read


@pytest.fixture
def refusal(read):
    def refusal(text, **options):
        with pytest.raises(bw.ModelError) as caught:
            read(text, **options)
        return caught.value

    return refusal


def advice(error):
    return {option.keyword: option.value for option in error.options}


def with_column(text, *cells):
    return "".join(f"{line},{cell}\n" for line, cell in zip(text.splitlines(), cells, strict=True))


@pytest.mark.parametrize(
    "text",
    [
        '"a" "b"\n"a" 0.75 0.25\n"b" 1 0\n',
        '"a","b"\n"a",0.75,0.25\n"b",1,0\n',
        "     a    b\na 0.75 0.25\nb 1.00 0.00\n",
        "    to\nfrom  a  b\n   a 30 10\n   b  7  0\n",
        "next    a   b\nstate\na      30  10\nb       7   0\n",
        "        a   b\nstate\na      30  10\nb       7   0\n",
        "| | a | b |\n|---|--:|:---|\n| a | 0.75 | 0.25 |\n| b | 1 | 0 |\n",
        "A chain of 2 states, by rows:\n     a    b\na 0.75 0.25\nb 1.00 0.00\n",
        ",a,b\na,0.75,0.25\nb,1,0\nAll,0.8,0.2\n",
        "a,75,25\nb,100,0\n",
        ",a,b\n0,0.75,0.25\n1,1,0\n",
        '"","a","b"\n"1",0.75,0.25\n"2",1,0\n',
        ",a,b,All\na,30,10,40\nb,7,0,7\n",
        ",a,b\na,30,10\nb,7,0\nAll,37,10\n",
        ",a,b\na,30,10\nb,7,0\n,37,10\n",
        ",a,b\na,30,10\n# checked\n\nb,7,0\n\nSteady state,0.8,0.2\n\nMonths,36\n",
        with_column(MATRIX, "patients", 40, 7),
        with_column(",a,b\na,75,25\nb,100,0", "patients", 40, 7),
        "Transition rates (%)\n,a,b\na,75,25\nb,100,0\n",
        with_column(LIST, "duration", 1, 1, 1),
        with_column(LIST, "interest rate", 0.05, 0.05, 0.04),
        with_column(LIST, "time", "May", "May", "June"),
        LIST + "\nTotal,,2\n\nDiscount,0.95\n",
        "from,to,n,source\na,a,3,survey\na,b,1,guess\nb,a,2,survey\nb,a,2,guess\n",
        MATRIX.replace("\n", "\n\n"),
        ",a,b,Total\na,30,10,45\nb,7,0,7\nTotal,37,10,52\n",
    ],
)
def test_ordinary_tables_are_read(read, text):
    assert facts(read(text)) == CHAIN


@pytest.mark.parametrize(
    "text",
    [
        "row_0,1.0,2.0\n1,0.75,0.25\n2,1,0\n",
        "1,0.75,0.25\n2,1,0\n",
        "0,1,2\n1,0.75,0.25\n2,1,0\n",
        "1 2\n1 3 1\n2 5 0\n",
    ],
)
def test_numbered_states_are_told_from_the_numbers(read, text):
    assert facts(read(text)) == FROM_ONE


@pytest.mark.parametrize("text", ["2\n0.75 0.25\n1 0\n", "Year,2024\n,0,1\n0,0.75,0.25\n1,1,0\n"])
def test_a_number_above_a_matrix_is_no_row_of_it(read, text):
    assert read(text).dynamics.rows.matrix(2).toarray().tolist() == [[0.75, 0.25], [1, 0]]


def test_empty_rows_and_empty_blocks_take_no_title_from_their_neighbours(read):
    model = read(f"run\n{MATRIX}\nfix\na\nb,1,0\n\nsell\n,a,b\na\nb\n\nState,Cost\na,1\nb,2\n")
    assert (model.actions, model.reward().per_pair.tolist()) == (["run", "fix"], [1, 2, 2])


def test_a_matrix_as_r_prints_one_without_names(read):
    model = read("     [,1] [,2]\n[1,] 0.75 0.25\n[2,] 1.00 0.00\n")
    assert model.dynamics.rows.matrix(2).toarray().tolist() == [[0.75, 0.25], [1, 0]]


@pytest.mark.parametrize("text", ["10,5\n3,2\n1,4\n", "1,2,3\n10,5,2\n3,4,5\n", "10,5,3\n2,1,4\n"])
def test_counts_that_are_not_square_lose_no_row_or_column(refusal, text):
    assert "not a from/to matrix" in str(refusal(text))


@pytest.mark.parametrize("columns", [["1", "2"], [1, 2], [1.0, 2.0]])
@pytest.mark.parametrize("index", [[2, 1], pd.RangeIndex(2, 0, -1)])
def test_a_frames_integer_row_labels_are_kept(tmp_path, columns, index):
    frame = pd.DataFrame([[1, 0], [0.75, 0.25]], index, columns)
    frame.rename(columns=str).to_parquet(tmp_path / "m.parquet")
    for model in (bw.from_table(frame), bw.read(tmp_path / "m.parquet")):
        assert facts(model) == FROM_ONE


def test_one_note_lists_all_that_was_left_out_and_ignore_settles_it(read):
    text = "Plant 7\n" + with_column(with_column(LIST, "by", *"xyx"), "checked", *"yny") + "Total,,2\n"
    assert read(text).notes == ("Not read: the columns 'by', 'checked' and lines 1, 6 of m.csv.",)
    assert read(with_column(LIST, "by", *"xyx"), ignore="By").notes == ()
    with pytest.raises(bw.ModelError, match="no 'bye' to leave out"):
        read(text, ignore="bye")


def test_a_table_can_be_left_out_by_its_title(read, refusal):
    text = f"{MATRIX}\nFleet\nstate,trucks\na,3\nb,4\n"
    assert "ignore" in advice(refusal(text))
    assert facts(read(text, ignore="Fleet")) == CHAIN


@pytest.mark.parametrize("options", [{"probability": "a"}, {"next_state": "b"}, {"action": "x"}, {"sheet": "May"}])
def test_an_option_that_would_have_no_effect_is_refused(refusal, options):
    assert refusal(MATRIX, **options)


@pytest.mark.parametrize("normalize", [False, True])
@pytest.mark.parametrize(
    "text",
    [
        "from,ctl,to,p\na,stay,a,1\na,go,b,1\nb,stay,b,1\nb,go,a,1\n",
        "from,ctl,to,percent\na,stay,a,100\na,go,b,100\nb,go,a,100\n",
        "from,ctl,to,count\na,stay,a,5\na,go,b,9\nb,stay,b,3\nb,go,a,2\n",
        "from,ctl,to,count\na,0,a,5\na,0,b,0\na,1,b,9\nb,1,a,2\n",
    ],
)
def test_actions_under_another_heading_are_not_averaged_over(read, refusal, text, normalize):
    assert advice(refusal(text, normalize=normalize))["action"] == "ctl"
    rows = facts(read(text, action="ctl"))
    assert [outcomes for (state, _), outcomes in rows.items() if state == "a"] == [{("a",): 1}, {("b",): 1}]


def test_counts_of_several_years_are_added_only_on_request(read, refusal):
    text = "year,from,to,n\n2020,a,a,1\n2020,a,b,1\n2021,a,a,2\n2021,b,a,5\n"
    assert facts(read(text, ignore=advice(refusal(text))["ignore"])) == CHAIN


@pytest.mark.parametrize("normalize", [False, True])
@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (with_column(LIST, "rate", 2, 2, 3), "'rate' stands for rates"),
        (with_column(",a,b\na,3,1\nb,7,0", "days", 2, 3), "'days' stands for durations"),
        (MATRIX + "holding time,2,3\n", "stands for durations"),
        (MATRIX + "\nstate,cost,duration\na,1,2\nb,1,3\n", "stands for durations"),
        (MATRIX + "\nstate,duration\na,2\nb,3\n", "stands for durations"),
        ("Counts\n,a,b\na,3,1\nb,7,0\nDurations\n,a,b\na,2,5\nb,4,4\n", "'Durations' stands for durations"),
        ("Failures and repairs per hour\n\n" + RATES, "suggests rates"),
        (RATES.replace("52", "5.2"), "Rates are no probabilities"),
        ("from,to,p\na,b,0.2\nb,c,0.5\nc,a,0.05\n", "chance of staying was left out"),
        ("from,to,p\na,a,1\na,b,1\nb,b,0.5\nb,a,0.5\nb,a,1\n", "merged"),
        ("from,action,season,to,p\na,go,wet,a,1\na,go,dry,a,1\n", "'season' tells a state's rows apart"),
        (",a,b\na,80,35\nb,20,65\n", "swapped"),
        (",a,b\na,0.8,0.35\nb,0.2,0.65\n", "swapped"),
        (",a,b,c\na,80,35,30\nb,15,60,30\nc,4,5,41\n", "swapped"),
        (",,From\n,,a,b\nTo,a,30,7\n,b,10,0\n", "Swap its rows and columns"),
        (",from a,from b\nto a,30,7\nto b,10,0\n", "Swap its rows and columns"),
        ("from,action,to,p\nworn,run,worn,1\nWorn,fix,worn,1\n", "'worn' and 'Worn' look like those of one state"),
        ("from,to,p\nnew,worn,1\nworn,worn,0.5\nWorn,new,0.5\n", "look like those of one state"),
        ("from,to,n\nnew,very worn,3\nvery worn,very worn,5\nvery_worn,new,1\n", "look like those of one state"),
        ("from,action,to,n\na,run,a,3\na,Run,b,1\nb,run,a,1\n", "look like those of one action"),
        ("from,to,p\nnew,Worn,1\nworn,new,1\n", "Spell them alike"),
        (with_column(LIST, "repair cost", *["#DIV/0!"] * 3), "#DIV/0!"),
        (with_column(LIST, "cost per visit", "2.5k", "3k", "1k"), "'2.5k', which is not a number"),
        (",a,b\na,30,10\n,5\nb,7,0\n", "is empty"),
        (with_column(LIST, "duration", "2 h", "2 h", "3 h"), "not a number"),
        (with_column(LIST, "episode end", "no", "yes", "no"), "may say where the process ends"),
        (",a,Reward\na,0.9,0.1\n", "'Reward' appears only as a destination"),
        (with_column(MATRIX, "c2", "#REF!", "#REF!"), "#REF!"),
    ],
)
def test_what_is_something_else_is_refused_and_rescaling_is_neither_offered_nor_done(refusal, text, cause, normalize):
    error = refusal(text, normalize=normalize)
    assert cause in str(error)
    assert "normalize" not in advice(error)


def test_rates_are_not_read_as_counts_when_their_column_is_named(refusal):
    assert "suggests rates" in str(refusal("from,to,lambda\na,b,2\nb,a,3\n", probability="lambda"))


def test_counts_under_another_heading_need_only_be_named(read, refusal):
    text = "from,to,Anzahl\na,a,3\na,b,1\nb,a,7\n"
    assert "probability" in advice(refusal(text))
    assert facts(read(text, probability="Anzahl")) == CHAIN


def test_percentages_miss_a_hundred_and_can_be_rescaled(read, refusal):
    for text in (",a,b\na,72%,24%\nb,100%,0%\n", "Percent\n,a,b\na,72,24\nb,96,0\n"):
        error = refusal(text)
        assert "sum to 96, not 100" in str(error)
        assert facts(read(text, **advice(error))) == CHAIN


@pytest.mark.parametrize(
    "text",
    [
        ",AA,Aa,aa\nAA,1,0,0\nAa,0.25,0.5,0.25\naa,0,0,1\n",
        "from,to,n\nAA,AA,4\nAa,AA,1\nAa,Aa,2\nAa,aa,1\naa,aa,4\n",
        "from,action,to,n\ns_1_12,up,s_11_2,1\ns_11_2,down,s,1\ns,up,s,1\n",
        "from,to,n\nVII,vii,1\nvii,I,2\nI,VII,3\n",
    ],
)
def test_labels_may_differ_in_case_on_purpose(read, text):
    assert read(text).n_states == 3


def test_loss_is_a_state_or_a_cost_as_the_sums_or_the_user_say(read, refusal):
    ending = {("a", None): {("a",): 0.75, ("Loss",): 0.25}}
    shares, counts = ",a,Loss\na,0.75,0.25\n", ",a,Loss\na,3,1\n"
    assert advice(refusal(shares))["terminal"] == ["Loss"]
    assert facts(read(with_column(MATRIX, "Loss", 5, 7)))["b", None] == {("a", 7): 1}
    offered = advice(refusal(counts))
    for text in (shares, counts):
        assert facts(read(text, terminal=offered["terminal"])) == ending
    assert facts(read(counts, cost=offered["cost"])) == {("a", None): {("a", 1): 1}}


def test_a_rare_end_state_is_not_lost_in_the_rounding(read):
    model = read(",a,b,Loss\na,0.7501,0.2499,0.0001\nb,1,0,0\n", terminal="Loss")
    assert model.states == ["a", "b", "Loss"]
    with pytest.raises(bw.ModelError, match="'Loss' appears only as a destination"):
        read(",a,b,Loss\na,0.7501,0.2499,0.0001\nb,1,0,0\n")


@pytest.mark.parametrize(
    "text", [",a,x,b\na,0.75,0,0.25\nx,0,0,0\nb,1,0,0\n", with_column(",a,b\na,30,10\nb,7,0", "x", 2500, 1800)]
)
def test_an_unused_state_or_another_column_can_be_left_out_of_a_matrix(read, refusal, text):
    assert facts(read(text, ignore=advice(refusal(text))["ignore"])) == CHAIN


def test_a_matrix_may_give_the_start(read):
    assert read(with_column(MATRIX, "start probability", 0.25, 0.75)).start.tolist() == [0.25, 0.75]


def test_a_list_or_a_bare_square_may_stand_under_the_name_of_each_action(read):
    expected = {(state, action): row for (state, _), row in CHAIN.items() for action in ("run", "rest")}
    assert facts(read(f"run\n{LIST}\nrest\n{LIST}")) == expected
    model = read("stay\n1,0\n0,1\nswap\n0,1\n1,0\n")
    assert np.array_equal(model.dynamics.pair_rows().matrix(2).toarray(), [[1, 0], [0, 1], [0, 1], [1, 0]])


def test_whole_numbers_in_which_no_state_stays_may_be_rates_or_counts(read, refusal):
    assert {(option.keyword, option.value) for option in refusal(RATES).options} == {("rates", True), ("rates", False)}
    # By detailed balance, 1 : 4/52 : 8/52**2.
    assert bw.stationary(read(RATES, rates=True))["none"] == pytest.approx(8 / (52**2 + 4 * 52 + 8))
    for counted in (read(RATES, rates=False), read("Number of moves\n" + RATES)):
        assert facts(counted, 4)["one", None] == {("two",): 0.963, ("none",): 0.037}


@pytest.mark.parametrize(
    "top",
    [
        "to,a,b",
        "next state,a,b",
        "destination/origin,a,b",
        "t+1 \\ t,a,b",
        "2020\\2010,a,b",
        "state,a,b\nnext_state",
        '"Counts (columns = from, rows = to)"\n,a,b',
        "Origin in columns\n,a,b",
    ],
)
def test_counts_that_may_go_by_column_are_refused(refusal, top):
    assert "the rows may be the next states" in str(refusal(top + "\na,30,7\nb,10,0\n"))


@pytest.mark.parametrize(
    "top", ["from,a,b", "2010\\2020,a,b", '"from rows, to columns"\n,a,b', "columns = from\nfrom,a,b", "to,a,b\nfrom"]
)
def test_counts_that_go_by_row_are_read(read, top):
    assert facts(read(top + "\na,30,10\nb,7,0\n")) == CHAIN


@pytest.mark.parametrize(
    ("text", "slip", "meant"),
    [
        ("state,action,to,p\nnew,run,worn,1\nworn,run,worn,1\nwron,repair,new,1\n", "wron", "worn"),
        ("from,to,count\ngood,good,50\ngood,poor,5\npoor,poor,9\npoorr,good,7\n", "poorr", "poor"),
        ("from,to,p\ngood,good,0.5\ngod,poor,0.5\npoor,good,1\n", "god", "good"),
        ("from,to,rate\nin use,down,0.1\ndown,in use,2\nin uses,idle,3\nidle,down,4\n", "in uses", "in use"),
        ("state,action,to,count\nnew,run,new,7\nnew,runn,old,3\nold,run,old,5\n", "runn", "run"),
    ],
)
def test_a_slip_of_one_letter_does_not_make_a_state_or_an_action(read, refusal, text, slip, meant):
    assert f"{slip!r} and {meant!r}" in str(refusal(text, normalize=True))
    assert read(text.replace(slip, meant)).n_states < 4


@pytest.mark.parametrize(
    "labels", [("stage A", "stage B"), ("AAA", "AA"), ("level III", "level II"), ("s10", "s1"), ("hot", "not")]
)
def test_labels_that_differ_by_a_code_are_two(read, labels):
    assert read("state,action,to,p\n{0},go,{1},1\n{1},stay,{1},1\n".format(*labels)).n_states == 2


def test_near_labels_with_whole_rows_are_two(read):
    assert read("from,to,p\nslow,low,1\nlow,high,1\nhigh,low,1\n").n_states == 3


@pytest.mark.parametrize("text", ["0,1,0.4\n0,2,0.6\n1,2,1\n", "1,1,5\n1,2,3\n2,1,4\n", "0,1,1\n1,0,1\n"])
def test_a_short_list_without_a_header_is_no_matrix(refusal, text):
    assert "Add a header" in str(refusal(text, normalize=True))


@pytest.mark.parametrize("cells", [("share", 0.75, 0.25, 1), ("loans", 30, 10, 7)])
def test_a_rate_of_interest_does_not_displace_the_weights(read, refusal, cells):
    text = with_column("from,to,rate\nb,a,0.02\nb,c,0.02\nc,b,0.05\n", *cells)
    assert advice(refusal(text)) == {"probability": cells[0], "ignore": "rate"}
    model = read(text, probability=cells[0], ignore="rate", terminal="a", rates=False)
    assert facts(model)["b", None] == {("a",): 0.75, ("c",): 0.25}


def test_rates_that_share_out_a_whole_are_in_doubt(refusal):
    assert "rates" in advice(refusal("from,to,rate\ntrial,paid,0.3\ntrial,lost,0.7\npaid,lost,0.05\n", terminal="lost"))


def test_the_mean_stay_of_a_chain_is_no_duration(read, refusal):
    text = with_column(MATRIX, "mean sojourn time", 4, 1)
    assert advice(refusal(text)) == {"ignore": "mean sojourn time", "duration": "mean sojourn time"}
    assert read(text, ignore="mean sojourn time").n_states == 2


@pytest.mark.parametrize("cells", [("duration", "short", "long", ""), ("time", 2019, 2019, 2021), ("age", 0, 0, 7)])
def test_remarks_under_the_name_of_a_time_are_left_out(read, cells):
    model = read(with_column(LIST, *cells))
    assert facts(model) == CHAIN
    assert cells[0] in model.notes[0]


def test_a_state_called_sd_is_no_standard_deviation(read, refusal):
    text = ",cost,SD,PR,PD\nPR,5,0.1,0.8,0.1\nPD,9,0,0,1\n"
    assert advice(refusal(text, normalize=True)) == {"terminal": ["SD"]}
    assert facts(read(text, terminal="SD"))["PR", None] == {("SD", 5): 0.1, ("PR", 5): 0.8, ("PD", 5): 0.1}


def test_cumulative_percentages_are_no_counts(refusal):
    assert "cumulative" in str(refusal(",a,b,c\na,70,90,100\nb,20,80,100\nc,0,30,100\n", normalize=True))


def test_options_without_effect_are_refused():
    with pytest.raises(bw.ModelError, match="delimiter= has no use"):
        bw.from_table({"from": ["a"], "to": ["a"], "p": [1]}, delimiter=";")
    with pytest.raises(bw.ModelError, match="wide= has no use"):
        bw.read_log(["a", "b", "a"], wide=True)


@pytest.mark.parametrize("rates", [[[0, 2.5], [3, 0]], [[0, 0.9, 0.2], [0.2, 0, 0.7], [0.5, 0.4, 0]]])
def test_an_array_of_rates_is_not_rescaled(rates):
    with pytest.raises(bw.ModelError, match="from_rates"):
        bw.from_arrays(np.array(rates), normalize=True)


def test_an_undirected_graph_is_rescaled():
    walk = bw.from_arrays(np.array([[0, 3, 1], [3, 0, 2], [1, 2, 0.0]]), normalize=True)
    assert facts(walk)[0, None] == {(1,): 0.75, (2,): 0.25}


def test_a_transposed_draw_is_refused_behind_one_that_is_merely_off():
    draws = np.tile([[0.9, 0.1], [0.3, 0.7]], (20, 1, 1))
    draws[1, 0, 0], draws[13] = 0.8, draws[13].T.copy()
    with pytest.raises(bw.ModelError, match=r"(?s)draw 13.*swapped"):
        bw.from_arrays(draws, axes="draw,state,next", normalize=True)


def test_a_column_that_is_spelled_unlike_its_row_is_no_end(refusal):
    text = ",A,B,CCC,D\nA,95,5,0,0\nB,1,89,8,2\nCCC/C,0,20,50,30\n"
    assert "'CCC/C' has a row but no column" in str(refusal(text, terminal=["CCC", "D"]))


@pytest.mark.parametrize("pair", ["condition,next condition", "from_class,to_class", "prevGrade,Grade", "x,x_next"])
def test_a_pair_of_headings_holds_the_states(read, pair):
    assert facts(read(LIST.replace("from,to", pair))) == CHAIN
    assert facts(read("Title\n{1},{0},n\na,a,3\nb,a,1\na,b,2\n".format(*pair.split(",")))) == CHAIN


@pytest.mark.parametrize("header", ["from age,to age,p,x,y", "x,next x,p,y,next y"])
def test_other_pairs_are_not_guessed_at(refusal, header):
    assert "there is no column 'state'" in str(refusal(header + "\n1,1,1,1,1\n"))


def test_wide_letters_make_no_state_among_rates(refusal):
    assert "look like those of one state" in str(
        refusal("from,to,rate\n\uff55p,worn,1\nup,down,2\nworn,up,3\ndown,up,4\n")
    )
