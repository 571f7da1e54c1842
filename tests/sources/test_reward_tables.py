"""Costs in tables of their own, as analysts lay them out."""

import openpyxl
import pandas as pd
import pytest

import bellwright as bw

# Cells are set apart by "|", so that they can hold commas. The pairs are new/run, worn/run and worn/repair.
RUN, REPAIR = "|new|worn\nnew|0.75|0.25\nworn|0|1\n", "|new|worn\nnew\nworn|0.8|0.2\n"
STACKED = f"run\n{RUN}\nrepair\n{REPAIR}"
LIST = "State|Action|Next state|Probability\nnew|run|new|0.75\nnew|run|worn|0.25\nworn|run|worn|1\n"
LIST += "worn|repair|new|0.8\nworn|repair|worn|0.2\n"
BY_STATE, BY_ACTION, BY_BOTH, BY_SUM = [10, 120, 120], [5, 5, 900], [10, 120, 900], [15, 125, 1020]
STATES, ACTIONS = "State|Cost\nworn|120\nnew|10\n", "Action|Cost\nrepair|900\nrun|5\n"
GRID = "State|run|repair\nworn|120|900\nnew|10\n"

TABLES = [
    (STATES, BY_STATE),
    (ACTIONS, BY_ACTION),
    ("Costs\n" + GRID, BY_BOTH),
    ("Costs\nAction|new|worn\nrun|10|120\nrepair|n/a|900\n", BY_BOTH),
    ("Costs\nAction|run|repair\nnew|10|-\nworn|120|900\n", BY_BOTH),
    ("Costs\nnew|10\nworn|120\n", BY_STATE),
    ("Costs per action\nrun|5\nrepair|900\n", BY_ACTION),
    ("Costs\nState|new|worn\nPer month|10|120\n", BY_STATE),
    ("Action|run|repair\nCost|5|900\n", BY_ACTION),
    ("Condition|Description|Monthly cost ($)\nNew|as bought|10\nWorn|noisy, slow|$120\nTotal||130\n", BY_STATE),
    (
        "Operating costs, 2024\nPrepared by finance\n\nState|USD|Notes\nnew|10\nworn|120|repair\n\n* estimated\n",
        BY_STATE,
    ),
    ("Costs\nAction|Labour|Parts|Total\nrun|5||5\nrepair|600|300|900\nTotal|605|300|905\n", BY_ACTION),
    ("Costs\nState|Run|Repair|Total|Notes\nnew|10||10\nworn|120|900|1020|see quote\nAverage|65|900|515\n", BY_BOTH),
    ("Costs\nState|run|repair|Total cost\nnew|10||=B2+C2\nworn|120|900|=B3+C3\nTotal cost|=B2+B3\n", BY_BOTH),
    ("State|Cost of action ($)\n|run|repair\nnew|10\nworn|120|900\n", BY_BOTH),
    ("State|Run cost|Cost of repair\n|EUR|EUR\nnew|10\nworn|120|900\n", BY_BOTH),
    ("State|Action|Cost|Remark\nnew|run|10\n\nworn|run|120|rising\nworn|repair|900\nTotal||1030\n", BY_BOTH),
    ("Run costs\nState|USD\nnew|10\nworn|120\n\nRepair costs\nState|USD\nworn|900\n", BY_BOTH),
    (f"{STATES}\n{ACTIONS}\nDiscount factor|0.95\nMonths|36\n", BY_SUM),
    ("Costs\nItem|Amount\nRun cost|5\nCost per repair|900\n", BY_ACTION),
    ("Operating costs\nState|USD\nnew|10\nworn|120\n\nCosts of acting\nAction|USD\nrun|5\nrepair|900\n", BY_SUM),
]


def beside(*tables):
    """Tables side by side, with an empty column after each."""
    grids = [[line.split("|") for line in table.splitlines()] for table in tables]
    rows = [[] for _ in range(max(map(len, grids)))]
    for grid in grids:
        width = len(rows[0]) + max(map(len, grid)) + 1
        for i, row in enumerate(rows):
            row += grid[i] if i < len(grid) else []
            row += [""] * (width - len(row))
    return "".join("|".join(row) + "\n" for row in rows)


@pytest.fixture
def read(tmp_path):
    """Reads a workbook of these sheets, or one text as CSV."""

    def read(text=None, **sheets):
        if text is not None:
            (tmp_path / "plant.csv").write_text(text)
            return bw.read(tmp_path / "plant.csv")
        book = openpyxl.Workbook()
        book.remove(book.active)
        for name, cells in sheets.items():
            sheet = book.create_sheet(name.replace("_", " "))
            for row in cells.splitlines():
                sheet.append([float(c) if c.replace(".", "").isdigit() else c or None for c in row.split("|")])
        book.save(tmp_path / "plant.xlsx")
        return bw.read(tmp_path / "plant.xlsx")

    return read


def costs(model, which=None):
    assert (model.states, model.actions, model.reward(which).is_cost) == (["new", "worn"], ["run", "repair"], True)
    return model.reward(which).per_pair.tolist()


@pytest.mark.parametrize(("table", "expected"), TABLES, ids=range(len(TABLES)))
def test_a_table_of_costs_is_read_wherever_it_lies(read, table, expected):
    assert costs(read(run=RUN, repair=REPAIR, Sheet3=table)) == expected
    for transitions in (STACKED, LIST, beside("run\n" + RUN, "repair\n" + REPAIR)):
        assert costs(read(beside(transitions, table))) == expected
        assert costs(read(beside(table, transitions))) == expected
    for transitions in (STACKED, LIST):
        assert costs(read(f"{transitions}\n{table}")) == expected
        assert costs(read(f"{table}\n{transitions}")) == expected


def test_a_run_of_not_applicable_is_not_the_header_of_a_matrix(read):
    assert (
        costs(read(f"Costs\n|run|repair|sell\nnew|10|n/a|n/a\nworn|120|900|n/a\nTotal|130|n/a|n/a\n\n{STACKED}"))
        == BY_BOTH
    )


def test_an_action_is_found_in_the_title_of_its_matrix(read):
    model = read(**{"Transition matrix - Run": RUN, "P repair": REPAIR, "Costs": GRID})
    assert model.reward().per_pair.tolist() == BY_BOTH


def test_the_labels_may_come_after_the_numbers(read):
    assert costs(read(Transitions=LIST, Costs="USD|State\n120|worn\n10|new\n")) == BY_STATE
    assert costs(read(Transitions=LIST, Costs="repair|run|State\n|10|new\n900|120|worn\n")) == BY_BOTH


def test_a_cost_that_no_step_pays_is_pointed_out():
    moves = {"from": ["worn"], "to": ["failed"], "p": [1]}
    model = bw.from_table(moves, terminal="failed", cost_table={"worn": 5, "failed": 900})
    assert "no step leaves state 'failed', so its cost is never paid" in model.notes[0]


def test_merged_cells_may_name_the_axes_of_a_grid(read):
    assert costs(read(Transitions=LIST, Costs="||Action\n||run|repair\nState|new|10\n|worn|120|900\n")) == BY_BOTH


def test_a_bare_row_of_costs_goes_by_its_header(read):
    assert costs(read(Transitions=LIST, Costs="worn|new\n120|10\n")) == BY_STATE


def test_costs_by_state_and_costs_by_action_add_up(read):
    model = read(Transitions=LIST, State_costs=STATES, Action_costs=ACTIONS, Read_me="Made in May\nnew|as bought")
    assert costs(model) == BY_SUM
    assert "its state plus that of its action" in model.notes[0]
    assert costs(read(Transitions=LIST, Costs=beside(STATES, ACTIONS))) == BY_SUM


@pytest.mark.parametrize(
    ("second", "total"),
    [
        ("Costs\n" + GRID, [20, 240, 1020]),
        (ACTIONS.replace("Cost", "Cost (k$)"), BY_SUM),
        ("Costs (k$)\n" + ACTIONS, BY_SUM),
    ],
)
def test_costs_that_may_include_each_other_or_differ_in_unit_are_added_only_on_request(read, second, total):
    model = read(Transitions=LIST, Upkeep=STATES, Work=second)
    with pytest.raises(bw.ModelError, match="add them up with reward="):
        bw.solve(model, bw.Discounted(0.9))
    assert costs(model, dict.fromkeys(model.rewards, 1)) == total


def test_revenue_less_cost_is_one_option_away(read):
    model = read(run=RUN, repair=REPAIR, Revenue="State|USD\nnew|500\nworn|300\n", Costs=GRID)
    with pytest.raises(bw.ModelError, match=r"reward=\{'Revenue': 1, 'cost': -1\}"):
        bw.solve(model, bw.Discounted(0.9))
    profit = model.reward({"Revenue": 1, "cost": -1})
    assert (profit.per_pair.tolist(), profit.is_cost) == ([490, 180, -600], False)


def test_a_column_of_costs_does_not_hide_the_grid_beside_it(read):
    model = read(Transitions=LIST, Costs="State|run|repair|Fixed cost|Hours\nnew|10||1|8\nworn|120|900|2|8\n")
    assert (costs(model, "cost"), costs(model, "Fixed cost")) == (BY_BOTH, [1, 2, 2])
    assert model.notes == ("Not read: the column 'Hours' of plant.xlsx, sheet 'Costs'.",)


def test_costs_that_accompany_each_matrix_are_its_own(read):
    run, repair = "State|Cost\nworn|120\nnew|10\n", "State|Cost\nworn|900\n"
    assert costs(read(run=beside(RUN, run), repair=beside(REPAIR, repair))) == BY_BOTH
    assert costs(read(beside(STACKED, f"\n{run}\n\n{repair}"))) == BY_BOTH
    assert costs(read(f"run\n{RUN}\n{run}\nrepair\n{REPAIR}\n{repair}")) == BY_BOTH
    assert costs(read(run=RUN, repair=REPAIR, Run_costs=run, Repair_costs=repair)) == BY_BOTH
    with pytest.raises(bw.ModelError, match="no cost for state 'worn', action 'repair'"):
        read(run=f"{RUN}\n{run}", repair=REPAIR)


def test_a_square_of_costs_is_told_from_an_action_by_its_numbers(read):
    moving = "|new|worn\nnew|0|40\nworn|1000|120\n"
    assert costs(read(run=RUN, repair=REPAIR, Transition_costs=moving)) == [10, 120, 824]
    assert costs(read(run=RUN, repair=REPAIR, Sheet3="Costs of moving\n" + moving)) == [10, 120, 824]
    assert read(run=RUN, cut_costs=REPAIR).actions == ["run", "cut costs"]
    with pytest.raises(bw.ModelError, match="'cut costs' may hold rewards, or the counts of an action"):
        read(run=moving, cut_costs=moving)


def test_numbered_states_and_actions_are_not_taken_for_costs(read):
    matrices = "Action: 0\n|0|1|2\n0|1\n1|1\n2|1\n\nAction: 1\n|0|1|2\n0||1\n1||1\n2||1\n"
    for grid in ("Costs\nState|0|1\n0|0|1\n1|1|0\n2|4|5\n", "Costs\n|0|1\n0|0|1\n1|1|0\n2|4|5\n"):
        assert read(Model=matrices, Sheet2=grid).reward().per_pair.tolist() == [0, 1, 1, 0, 4, 5]
    assert read(beside(matrices, "Action|Cost\n1|0\n0|1\n")).reward().per_pair.tolist() == [1, 0] * 3


def test_settings_and_legends_are_passed_over(read):
    settings, legend = "Discount rate|0.05\nCost of capital|0.08\n", "State|Meaning\nnew|as bought\nworn|noisy\n"
    model = read(Transitions=LIST, Settings=settings, Legend=legend, Costs=f"Year|2024\n\n{STATES}")
    assert costs(model) == BY_STATE
    (note,) = model.notes
    assert note == (
        "Not read: rows 1-3 of plant.xlsx, sheet 'Legend'; rows 1-2 of plant.xlsx, sheet 'Settings'; "
        "row 1 of plant.xlsx, sheet 'Costs'."
    )


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("Action|Cost\nrepair|900\n", "sheet 'Costs': there is no cost for action 'run'. Add one, if only 0"),
        ("State|Cost\nnew|10\nworn|2.5k\n", "row 3: the 'Cost' is '2.5k', which is not a number"),
        ("State|Cost\nGood|10\nBad|120\n", r"(?s)row 2: the transitions have no state 'Good'.*\['new', 'worn'\]"),
        ("Good|10\nBad|120\n", "row 1: the transitions have no state 'Good'"),
        ("Action|Labour|Parts\nrun|5|0\nrepair|600|300\n", "(?s)which of the columns .*add a column 'total'"),
        ("State|Keep|Fix\nnew|10|0\nworn|120|900\n", r"(?s)which of the columns .*head them \['run', 'repair'\]"),
        ("State|USD\nnew|about 10\nworn|120\n", "row 2: the 'USD' is 'about 10'"),
        ("State|Cost\n|10\n|120\n", "row 2: the 'State' is empty"),
        ("State|2023|2024\nnew|9|10\nworn|99|120\n", r"which of the columns \['2023', '2024'\]"),
        ("|Revenue||Cost\nState|run|repair|run|repair\nnew|9|9|1|1\nworn|9|9|1|1\n", "If these are two tables"),
        (STATES + "new|11\n", "rows 3-4: the same cost is given twice"),
        (f"{STATES}\n{STATES}", "(?s)is given here and elsewhere.*a title of its own"),
        ("State|Action|Cost\nnew|run|10\nworn|run|120\n|repair|900\n", "(?s)row 4: the 'State' is empty.*Fill it in"),
        ("State|Cost\nnew|tbd\nworn|tbd\n", "row 2: the 'Cost' is 'tbd', which is not a number"),
    ],
)
def test_a_faulty_table_of_costs_is_refused_with_the_cause_and_the_way_out(read, table, message):
    with pytest.raises(bw.ModelError, match=message):
        read(Transitions=LIST, Costs=table)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("|new|worn|State|Cost\nnew|1|0|worn|120\nworn|0|1|new|10\n", "Leave an empty column between"),
        ("Cost|900\n\n" + RUN, "line 1: 'Cost' stands alone"),
        (f"{LIST}\nSetting|Value\nRepair cost|900\nDiscount|0.9\n", "'Repair cost' stands alone"),
        (RUN + "Cost|10|120\n", "line 4: the row 'Cost' is not a state, and does not say when it is paid"),
        (f"{STACKED}\nAction|Price\nrun|5\nrepair|900\n", "If it holds rewards or costs, say so"),
        (beside(RUN, "Option|Cost\nwait|0\nfix|900\n"), "the transitions have no state 'wait'"),
    ],
)
def test_costs_that_could_be_misread_are_refused(read, text, message):
    with pytest.raises(bw.ModelError, match=message):
        read(text)


def test_an_empty_column_within_one_table_is_no_border(read):
    assert (
        costs(read("from|to|p||action|cost\nnew|new|1||run|10\nworn|new|1||run|120\nworn|new|1||repair|900\n"))
        == BY_BOTH
    )
    assert read("|a|b||notes|cost\na|1|0||fine|3\nb|0|1||bad|4\n").reward().per_pair.tolist() == [3, 4]


def test_several_tables_can_be_passed_as_files_frames_or_dicts(tmp_path):
    for name, text in {"plant": LIST, "upkeep": STATES, "work": ACTIONS}.items():
        (tmp_path / f"{name}.csv").write_text(text)
    for tables in (
        [tmp_path / "upkeep.csv", tmp_path / "work.csv"],
        [pd.Series({"new": 10, "worn": 120}), {"run": 5, "repair": 900}],
    ):
        assert costs(bw.read(tmp_path / "plant.csv", cost_table=tables)) == BY_SUM
    rows = [{"state": "new", "USD": 10}, {"state": "worn", "USD": 120}]
    assert costs(bw.read(tmp_path / "plant.csv", cost_table=rows)) == BY_STATE
