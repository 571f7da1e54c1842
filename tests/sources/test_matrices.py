"""From/to matrices."""

import csv

import numpy as np
import openpyxl
import pandas as pd
import pytest
from model_facts import facts

import bellwright as bw

CHAIN = {("a", None): {("a",): 0.75, ("b",): 0.25}, ("b", None): {("a",): 1}}
NUMBERED = {(0, None): {(0,): 0.75, (1,): 0.25}, (1, None): {(0,): 1}}
PLANT = {
    ("new", "run"): {("new", 0): 0.75, ("worn", 0): 0.25},
    ("worn", "run"): {("worn", 120): 1},
    ("worn", "repair"): {("new", 900): 0.8, ("worn", 900): 0.2},
}
RUN, REPAIR = ",new,worn\nnew,0.75,0.25\nworn,0,1\n", ",new,worn\nnew,,\nworn,0.8,0.2\n"
RUN_WITH_COST, REPAIR_WITH_COST = ",new,worn,cost\nnew,0.75,0.25,0\nworn,,1,120\n", ",new,worn,cost\nworn,0.8,0.2,900\n"
COSTS = "state,run,repair\nnew,0,\nworn,120,900\n"


def workbook(path, **sheets):
    """The texts as worksheets, with numbers as numbers."""
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, text in sheets.items():
        sheet = book.create_sheet(name)
        for row in csv.reader(text.splitlines()):
            sheet.append([float(cell) if cell.replace(".", "").isdigit() else cell or None for cell in row])
    book.save(path)
    return path


@pytest.fixture(params=["csv", "xlsx"])
def read(request, tmp_path):
    def read(text, **options):
        path = tmp_path / f"plant.{request.param}"
        workbook(path, Sheet1=text) if request.param == "xlsx" else path.write_text(text, "utf-8")
        return bw.read(path, **options)

    return read


@pytest.mark.parametrize(
    "text",
    [
        "from,a,b\na,0.75,0.25\nb,1,0\n",
        ",a,b\na,0.75,0.25\nb,1,\n",
        "From \\ To,a,b\nb,1,-\na,3/4,1/4\n",
        "weather,a,b\na,75%,25%\nb,100%,0%\n",
        ",a,b\na,75,25\nb,100,0\n",
        ",a,b\na,30,10\nb,7,0\n",
        ",a,b\na,30,10\nb,1,0\n",
        "Counts of 2024\n\n,a,b,Total\na,30,10,40\nb,7,0,7\nTotal,37,10,47\n\nSource: our records\n",
        ",,To,\n,,a,b\nFrom,a,0.75,0.25\n,b,1,0\n",
        "from,a,b,remark,notes\na,0.75,0.25,checked\nb,1,0,\n",
        "remark,from,a,b\nchecked,a,0.75,0.25\nnot yet,b,1,0\n",
        "FROM,A,B\n,%,%\na,75,25\nb,100,0\n",
        "state,to a,To_b\na,0.75,0.25\nb,1,0\n",
        "b,a,from\n0.25,0.75,a\n0,1,b\n",
        "a,b\n0.75,0.25\n1,0\n",
    ],
)
def test_a_matrix_of_probabilities_percentages_or_counts(read, text):
    assert facts(read(text)) == CHAIN


@pytest.mark.parametrize("header", ["", "0,1\n"])
def test_a_bare_square_of_numbers(read, header):
    assert facts(read(header + "0.75,0.25\n1,0\n")) == NUMBERED


def test_numbers_as_labels_are_not_taken_for_probabilities(read):
    assert facts(read(",0,1\n0,0.75,0.25\n1,1,0\n")) == NUMBERED
    model = read("stay,0,1\n0,1,0\n1,0,1\nswap,0,1\n0,0,1\n1,1,0\n")
    assert facts(model) == {(s, a): {(s ^ (a == "swap"),): 1} for s in (0, 1) for a in ("stay", "swap")}


def test_numbered_actions_are_not_taken_for_the_states(read):
    model = read("action,state,0,1\n0,0,1,0\n0,1,0,1\n1,0,0,1\n1,1,1,0\n")
    assert facts(model) == {(s, a): {(s ^ a,): 1} for s in (0, 1) for a in (0, 1)}


def test_totals_are_told_by_their_numbers_and_not_only_by_their_name(read):
    assert facts(read(",a,b,Gesamt\na,30,10,40\nb,7,0,7\nGesamt,37,10,47\n")) == CHAIN
    assert facts(read(",a,b,n\na,0.75,0.25,40\nb,1,0,7\n")) == CHAIN
    disability = read(",none,partial,total\nnone,8,1,1\npartial,2,5,3\ntotal,0,0,4\n")
    assert disability.states == ["none", "partial", "total"]


def test_states_may_have_the_names_of_columns(read):
    model = read(",a,p,to,loss,c\na,1\np,1\nto,1\nloss,1\nc,,,,1\n")
    assert (model.states, dict(model.rewards)) == (["a", "p", "to", "loss", "c"], {})


@pytest.mark.parametrize(
    "text",
    [
        f"run\n{RUN_WITH_COST}\nrepair\n{REPAIR_WITH_COST}",
        f"Plant 7\n\nAction: run\n{RUN_WITH_COST}Action: repair\n{REPAIR_WITH_COST}",
        f"Plant 7\nrun{RUN_WITH_COST}\nrepair{REPAIR_WITH_COST}",
        f"run\n{RUN_WITH_COST}repair\nworn,0.8,0.2,900\n",
        f"run\n{RUN}repair\n,worn,new\nworn,0.2,0.8\nCosts\n{COSTS}",
        f"run{RUN}repair{REPAIR}{COSTS.replace('state', 'cost')}",
        f"run{RUN}repair{REPAIR}\nstate,action,cost\nnew,run,0\nworn,run,120\nworn,repair,900\n",
        "state,action,new,worn,cost\nnew,run,0.75,0.25,0\nworn,run,0,1,120\n,repair,0.8,0.2,900\n",
        "Action,From,new,worn,Cost ($)\nrun,new,0.75,0.25,0\n,worn,0,1,120\nrepair,worn,0.8,0.2,900\n",
    ],
)
def test_a_block_or_a_row_for_each_action(read, text):
    model = read(text)
    assert facts(model) == PLANT
    assert model.reward().is_cost


@pytest.mark.parametrize(
    "sheets",
    [
        {"run": RUN_WITH_COST, "repair": REPAIR_WITH_COST, "Empty": ""},
        {"Read me": "Made in March\nAsk the plant office", "run": RUN, "repair": REPAIR, "Monthly costs": COSTS[5:]},
        {"run": RUN, "repair": REPAIR, "Sheet3": "state,action,cost\nnew,run,0\nworn,run,120\nworn,repair,900\n"},
        {
            "run": "from,to,p\nnew,new,0.75\nnew,worn,0.25\nworn,worn,1",
            "repair": "from,to,p\nworn,new,0.8\nworn,worn,0.2",
            "cost": COSTS,
        },
    ],
)
def test_a_sheet_for_each_action(tmp_path, sheets):
    assert facts(bw.read(workbook(tmp_path / "plant.xlsx", **sheets))) == PLANT


def test_one_sheet_can_be_chosen_and_errors_name_their_sheet(tmp_path):
    path = workbook(tmp_path / "plant.xlsx", run=RUN, repair=REPAIR.replace("0.2", "0.1"))
    assert not bw.read(path, sheet="Run").has_choices
    with pytest.raises(
        bw.ModelError, match=r"plant\.xlsx, sheet 'repair', row 3: .*'worn', action 'repair' sum to 0\.9"
    ):
        bw.read(path)
    with pytest.raises(bw.ModelError, match="The sheets are"):
        bw.read(path, sheet="replace")


def test_a_sheet_that_looks_like_part_of_the_model_is_not_passed_over(tmp_path):
    with pytest.raises(bw.ModelError, match="sheet 'repair', rows 1-2: this table names the model's states"):
        bw.read(workbook(tmp_path / "plant.xlsx", run=RUN, repair="new,1,0\nworn,0.8,0.2\n"))


def test_rewards_may_come_from_a_second_file_or_frame(read, tmp_path):
    (tmp_path / "costs.csv").write_text(COSTS)
    assert facts(read(f"run{RUN}repair{REPAIR}", cost_table=tmp_path / "costs.csv")) == PLANT
    by_state = read(RUN, reward_table={"state": ["worn", "new"], "euros": [1, 2]})
    assert by_state.reward().per_pair.tolist() == [2, 1]
    by_transition = read(RUN, reward_table=pd.DataFrame([[4, 8], [0, 1]], ["new", "worn"], ["new", "worn"]))
    assert by_transition.reward().per_pair.tolist() == [5, 1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (",a,b\na,75,24\nb,100,0\n", r" 2: the probabilities of state 'a' sum to 99, not 100"),
        (",a,b\na,0.75,x\nb,1,0\n", " 2: the cell under 'b' is 'x', which is not a number"),
        (",a,b\na,0.75,1\nb,0.25,0\n", "rows and columns seem to be swapped"),
        ("to \\ from,a,b\na,3,7\nb,1,0\n", "Swap its rows and columns"),
        (",a,b\na,3,1\nb,0,0\n", r"terminal=\['b'\]"),
        (",a,b\na,3,-1\nb,5,0\n", "the probability -1"),
        (",new,worn\nnew,0.75,0.25\nwron,0,1\n", "state 'wron' has a row but no column. Did you mean 'worn'"),
        (f"run{RUN_WITH_COST}sell{REPAIR_WITH_COST}new,,,-50\n", "the 'cost' is not 0, but its row leads nowhere"),
        ("state,action,a\na,stay,1\nb,,1\n", " 3: the 'action' is empty"),
        (",a,b\na,30,=40-B2\nb,7,0\n", "the formula '=40-B2', whose value was not saved"),
        (",a,b,c\na,1,1,1\nb,0,1,0\nc,0,0,1\n", "sum to 3"),
        (RUN + RUN, "not each has a name"),
        (RUN + "worn,1,0\n", "state 'worn' has 2 rows"),
        (",a,b,,a,b\na,1,0,,0,1\nb,1,0,,0,1\n", "side by side"),
        (f"run{RUN}repair{REPAIR.replace('new,,', 'new,0,0')}", "'new', action 'repair' .*\nThe row is all zeros"),
        (f"run{RUN_WITH_COST}repair{REPAIR}", "action 'repair' has no 'cost' column"),
        (f"run{RUN}repair{REPAIR}costs\n{COSTS.replace('900', '')}", "no cost for state 'worn', action 'repair'"),
        (f"run{RUN}repair{REPAIR}{COSTS}", "If it holds rewards or costs, say so"),
        ("0.5,0.5\n0.75,0.25\n1,0\n", "not a from/to matrix"),
    ],
)
def test_a_faulty_matrix_is_refused_with_the_cause(read, text, message):
    with pytest.raises(bw.ModelError, match=message):
        read(text)


def test_a_pandas_matrix_is_read_by_its_labels():
    matrix = [[0.75, 0.25], [1, 0]]
    assert facts(bw.from_table(pd.DataFrame(matrix, list("ab"), list("ab"))[["b", "a"]])) == CHAIN
    assert facts(bw.from_table(pd.DataFrame(matrix))) == NUMBERED
    assert facts(bw.from_table(pd.DataFrame(matrix, columns=["0", "1"]))) == {
        (str(s), a): {(str(t),): p for (t,), p in row.items()} for (s, a), row in NUMBERED.items()
    }
    assert facts(bw.from_table(pd.crosstab(list("aaaabbb"), list("aaabaaa"), margins=True))) == CHAIN


@pytest.mark.parametrize("way", ["savetxt", "pandas"])
def test_a_large_matrix_keeps_every_digit(tmp_path, way):
    matrix = np.random.default_rng(0).dirichlet(np.ones(200), 200)
    np.savetxt(tmp_path / "m.txt", matrix) if way == "savetxt" else pd.DataFrame(matrix).to_csv(tmp_path / "m.txt")
    assert np.array_equal(bw.read(tmp_path / "m.txt").dynamics.rows.matrix(200).toarray(), matrix)


def test_published_matrices(corpus):
    def matrix(name, **options):
        model = bw.read(corpus / "logs" / name, **options)
        return model.dynamics.rows.matrix(model.n_states).toarray()

    assert matrix("JLT.csv")[0, :2] == pytest.approx([0.891, 0.0963])
    assert matrix("craigsendi.csv")[1] == pytest.approx([0.5811321, 0.24150943, 0.17735849])
    assert matrix("tm_abs.csv", terminal="D")[0, 0] == pytest.approx(208 / 232)
    assert matrix("blanden.csv", normalize=True)[1] == pytest.approx([0.2475248, 0.2772277, 0.2574257, 0.2178218])
    with pytest.raises(bw.ModelError, match=r"(?s)'2nd' sum to 1\.01.*normalize") as caught:
        matrix("blanden.csv")
    assert "'3rd' sum to 0.99" in caught.value.problems[1]


@pytest.mark.parametrize(
    "costs",
    [
        "action,new,worn\nrun,0,120\nrepair,,900\n",
        ",worn,new\nrepair,900,\nrun,120,0\n",
        "Yearly figures\nOption,new,worn\nrun,0,120\nrepair,n/a,900\n",
        "state,run,repair\nnew,0,-\nworn,120,900\n",
        "Condition,Strategy,Cost\nnew,run,0\nworn,run,120\nworn,repair,900\n",
        "Strategy,Condition,USD\nrun,new,0\nrun,worn,120\nrepair,worn,900\n",
        "Strategy,State,Cost\nrun,new,0\nrun,worn,120\nrepair,worn,900\n",
        "state,Run ($),REPAIR\nnew,0,\nworn,120,900\nTotal,120,900\n\nSource: the finance team\n",
        "state,Run cost,Cost of repair\nnew,0,\nworn,120,900\n",
        "state,action,cost\nnew,run,0\nnew,repair,not allowed\nworn,run,120\nworn,repair,900\n",
    ],
)
def test_costs_go_by_the_state_that_is_left_and_unneeded_cells_may_say_anything(tmp_path, costs):
    model = bw.read(workbook(tmp_path / "plant.xlsx", run=RUN, repair=REPAIR, costs=costs))
    assert facts(model) == facts(bw.read(workbook(tmp_path / "plain.xlsx", run=RUN, repair=REPAIR, costs=COSTS)))
    assert model.rewards["cost"].per_pair.tolist() == [0, 120, 900]


def test_a_cost_that_is_needed_must_be_a_number(tmp_path):
    with pytest.raises(bw.ModelError, match="sheet 'costs', row 3: the 'repair' is 'n/a'"):
        bw.read(workbook(tmp_path / "plant.xlsx", run=RUN, repair=REPAIR, costs=COSTS.replace("900", "n/a")))


def test_only_a_whole_row_of_not_applicable_leaves_an_action_out(tmp_path):
    path = workbook(tmp_path / "plant.xlsx", run=RUN, repair=REPAIR.replace("new,,", "new,N/A,n/a"))
    assert bw.read(path).n_pairs == 3
    with pytest.raises(bw.ModelError, match="the cell under 'new' is 'n/a'"):
        bw.read(workbook(path, run=RUN, repair=REPAIR.replace("new,,", "new,n/a,1")))


def test_a_misspelt_row_does_not_become_a_state(tmp_path):
    repair = ",new,worn,cost\nnew,1,0,900\nwron,0.8,0.2,900\n"
    with pytest.raises(bw.ModelError, match=r"row 3: state 'wron' has a row but no column\. Did you mean 'worn'"):
        bw.read(workbook(tmp_path / "plant.xlsx", run=RUN_WITH_COST, repair=repair))


def test_a_numbered_state_that_is_never_entered_is_no_typo(read):
    block = ",age 1,age 2,age 3\nage 0,1,,\nage 1,,1,\nage 2,,,1\n"
    assert read(f"wait\n{block}hurry\n{block}", terminal="age 3").n_states == 4


def test_a_workbook_with_macros_is_read_like_any_other(tmp_path):
    assert bw.read(workbook(tmp_path / "plant.xlsm", run=RUN, repair=REPAIR)).n_pairs == 3


def test_frames_in_the_wrong_place_are_pointed_to_the_right_one(tmp_path):
    sheets = pd.read_excel(workbook(tmp_path / "plant.xlsx", run=RUN, repair=REPAIR), sheet_name=None)
    with pytest.raises(bw.ModelError, match="pass its path"):
        bw.from_table(sheets)
    with pytest.raises(TypeError, match="use from_table"):
        bw.read(sheets["run"])


def test_costs_below_the_matrix_of_an_action_are_its_own(tmp_path):
    run, repair = f"{RUN}\nCosts\nstate,cost\nnew,0\nworn,120\n", f"{REPAIR}\nCosts\nstate,cost\nworn,900\n"
    path = workbook(tmp_path / "plant.xlsx", run=run, repair=repair)
    assert bw.read(path).rewards["cost"].per_pair.tolist() == [0, 120, 900]
    with pytest.raises(bw.ModelError, match="no cost for state 'worn', action 'repair'"):
        bw.read(workbook(path, run=run, repair=REPAIR))
    both = bw.read(workbook(path, run=f"{RUN}\nCosts\n{COSTS}", repair=REPAIR))
    assert both.rewards["cost"].per_pair.tolist() == [0, 120, 900]


def test_a_misspelt_state_among_the_costs_is_no_footnote(tmp_path):
    with pytest.raises(bw.ModelError, match=r"no state 'wron'\. Did you mean 'worn'"):
        bw.read(workbook(tmp_path / "plant.xlsx", run=RUN, repair=REPAIR, costs=COSTS.replace("worn", "wron")))
