"""Lists of transitions."""

import re
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from model_facts import facts

import bellwright as bw
from bellwright.tables import text as parser

CLEAN = """state,action,next_state,probability,cost
new,run,new,0.75,0
new,run,worn,0.25,0
worn,run,worn,1,120.5
worn,repair,new,0.875,2500
worn,repair,worn,0.125,2500
"""
FACTS = {
    ("new", "run"): {("new", 0): 0.75, ("worn", 0): 0.25},
    ("worn", "run"): {("worn", 120.5): 1},
    ("worn", "repair"): {("new", 2500): 0.875, ("worn", 2500): 0.125},
}
HEADER, BODY = CLEAN.split("\n", 1)
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
SAVED = {
    "clean": CLEAN,
    "Windows line ends": CLEAN.replace("\n", "\r\n"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "byte-order mark": "\ufeff" + CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces as delimiter": CLEAN.replace(",", "  "),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": GERMAN,
    "thousands points": GERMAN.replace("2500", "2.500"),
    "thousands spaces and euros": GERMAN.replace("2500", "2\xa0500,00 €"),
    "thousands commas and dollars": CLEAN.replace("2500", '"$2,500"'),
    "declared delimiter": "sep=;\n" + GERMAN,
    "title": "Plant 7, by state and action\nExported,2024-01-05\n\n" + CLEAN,
    "units": f"{HEADER}\n,,,-,EUR\n{BODY}",
    "remarks": "# made in May\n" + CLEAN.replace("\nworn,run", "\n# worn\nworn,run") + "\nSource: the plant\n",
    "empty rows": CLEAN.replace("\nworn,run", "\n\n  \n,,,,\nworn,run") + ",,,,\n\n",
    "empty columns": "".join(f",{line},\n" for line in CLEAN.splitlines()),
    "stray spaces": CLEAN.replace(",", " , ").replace("\n", "\xa0\n"),
    "quotes": re.sub(r"[^,\n]+", r' "\g<0>"', CLEAN),
    "code fence": f"```csv\n{CLEAN}```\n",
    "synonyms": "From,Decision,TO,Prob.,Costs (EUR)\n" + BODY,
    "symbols": "s,a,s',p,c\n" + BODY,
    "words": "Current State,Action,Next State,Transition probability,Cost\n" + BODY,
    "other columns": "".join(f"{i or ''},{line},cost notes\n" for i, line in enumerate(CLEAN.splitlines())),
    "percent signs": CLEAN.replace("0.75", "75%").replace("0.125", "12.5 %"),
    "bare percentages": re.sub(r"(0\.\d+|1)(?=,)", lambda m: f"{float(m[0]) * 100:g}", CLEAN),
    "fractions": CLEAN.replace("0.75", "3/4").replace("0.125", "1 / 8"),
    "exponents": CLEAN.replace("0.25", "2.5E-01"),
    "totals": CLEAN + "Total,,,3,5120.5\n",
    "R's row names": "\n".join([HEADER, *(f"{i} {row}" for i, row in enumerate(BODY.split()))]).replace(",", " "),
    "Markdown": "".join(f"| {row.replace(',', ' | ')} |\n" for row in [HEADER, ":---," * 4 + "---:", *BODY.split()]),
    "any order": "\n".join([HEADER, *(BODY.splitlines()[i] for i in (0, 3, 2, 1, 4))]),
    "an outcome in two rows": CLEAN.replace("0.75,0", "0.5,0\nnew,run,new,0.25,0"),
}


@pytest.fixture(params=["small", "large", "huge"])
def read(request, tmp_path, monkeypatch):
    """Reads a text by Python's parser, or as a large or a huge file would be, mostly by Arrow's or our own."""
    if request.param != "small":
        monkeypatch.setattr(parser, "LARGE_FILE", 0)
        monkeypatch.setattr(parser, "PYTHON_ROWS", 2)
        monkeypatch.setattr(parser, "BATCH_ROWS", 2)
    if request.param == "huge":
        monkeypatch.setattr(parser, "HUGE_FILE", 0)
        monkeypatch.setattr("bellwright.tables.cells.HASHED_TEXTS", 0)

    def read(text, saved_as="utf-8", **options):
        (tmp_path / "plant.csv").write_bytes(text.encode(saved_as))
        return bw.read(tmp_path / "plant.csv", **options)

    return read


@pytest.mark.parametrize("way", SAVED)
def test_a_file_as_people_save_it_gives_the_same_model(read, way):
    model = read(SAVED[way])
    assert facts(model) == FACTS
    assert (model.states, list(model.rewards), model.reward().is_cost) == (["new", "worn"], ["cost"], True)


@pytest.mark.parametrize(
    ("labels", "encoding"),
    [
        *((["new", "磨损"], encoding) for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-16-le")),
        *((["new", label], "cp1252") for label in ("usé", "geprüft", "dañado", "5 €", "Verschleiß", "20°C")),
        (["Größe", "mäßig"], "cp1252"),
        (["bom", "Manutenção"], "cp1252"),
        (["new", "изношен"], "cp1251"),
        (["状态良好", "需要维修"], "gbk"),
        (["new", "≥5"], "utf-8"),
    ],
)
def test_common_encodings_need_no_option(read, labels, encoding):
    model = read(CLEAN.replace("new", labels[0]).replace("worn", labels[1]), encoding)
    assert model.states == labels
    assert any("encoding=" in note for note in model.notes) != encoding.startswith("utf")


def test_any_other_encoding_can_be_named(read):
    assert read(CLEAN.replace("worn", "zużyty"), "cp1250", encoding="cp1250").states == ["new", "zużyty"]
    assert facts(read("\ufeffsep=;\n" + GERMAN, encoding="utf-8")) == FACTS


def test_bytes_past_the_sample_that_do_not_fit_are_refused(read, monkeypatch):
    monkeypatch.setattr(parser, "SAMPLE_BYTES", len(CLEAN))
    assert read(CLEAN + "usé,run,new,1,0\n").states[-1] == "usé"
    with pytest.raises(bw.ModelError, match=r"(?s)not utf-8 text.*encoding="):
        read(CLEAN + "usé,run,new,1,0\n", "cp1252")


@pytest.mark.parametrize(
    "labels", [["NA", "007", "1-5", "null", "None", "nan", "TRUE", "1e3", "'t Hart"], ["1", "01", "1.0"], [10, 2, -1]]
)
def test_labels_stay_as_typed(read, labels):
    assert read("from,to,p\n" + "".join(f"{label},{labels[0]},1\n" for label in labels)).states == labels


def test_a_column_of_whole_numbers_that_pandas_wrote_with_a_point_matches_one_without(read):
    assert read("from,to,p\n1,2.0,1\n2,1.0,1\n").states == [1, 2]


def test_labels_are_no_evidence_of_the_decimal_mark(read):
    assert read('from,to,p,cost\n"1,2","1,2",1,2.125\n').reward().per_pair.tolist() == [2.125]


def test_accents_typed_in_two_ways_are_one_label(read):
    assert read("from,to,p\nus\u00e9,use\u0301,1\n").states == ["usé"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "plant.csv: the table is empty"),
        (HEADER, "line 1: the table has a header but no rows"),
        (
            CLEAN.replace("0.875", "0.775"),
            r"lines 5-6: the probabilities of state 'worn', action 'repair' sum to 0\.9,",
        ),
        (
            "Title\n\n" + CLEAN.replace("0.25", "a lot"),
            "line 5: the 'probability' of state 'new', action 'run' is 'a lot'",
        ),
        (CLEAN.replace("120.5", ""), "line 4: the 'cost' of state 'worn', action 'run' is empty"),
        (CLEAN.replace("120.5", "NaN"), "line 4: .*NaN.* not a number"),
        (CLEAN.replace("120.5", "2.5k"), "line 4: .* is '2.5k', which is not a number"),
        (CLEAN.replace("worn,run", ",run"), "line 4: the 'state' is empty"),
        (CLEAN.replace("worn,run", "worn,"), "line 4: the 'action' is empty"),
        (
            CLEAN.replace("run,worn,0.25", "run,wron,0.25"),
            r"line 3: state 'wron' .* Did you mean 'worn'\?\n.*terminal=",
        ),
        (CLEAN.replace("run,new", "Run,new"), "'Run' and 'run' look like those of one action"),
        (CLEAN.replace("2500", "2,500"), "line 5: this row has more cells than the header"),
        (CLEAN.replace("120.5", '"120,5"').replace("2500", "2.25"), "line 4: .* Use one decimal mark"),
        (CLEAN.replace("worn,run", '"worn,run'), "line 4: a quote"),
        (CLEAN + "wor", "line 7: the 'next_state' is empty"),
        (CLEAN.replace("cost", "Probability"), "2 columns are called 'probability'"),
        (CLEAN.replace("next_state", "nach"), "no column 'next_state' among"),
        (CLEAN.replace("probability", "day"), "If this is a log"),
        ("from,to,p,cost,terminal\na,b,1,1,\nb,,,5,yes\n", "line 3: the 'cost' is not 0, but its row leads nowhere"),
        ("from;to;p;cost\na;a;1;2.500\n", r"line 2: .*2\.5 with a decimal point but 2500 with a decimal comma"),
        ('from,to,p,cost\na,a,1,"2,500"\n', "Pass decimal="),
    ],
)
def test_a_faulty_file_is_refused_with_the_line_and_the_cause(read, text, message):
    with pytest.raises(bw.ModelError, match=message):
        read(text)


def test_all_problems_are_listed_at_once_and_each_only_once(read):
    with pytest.raises(bw.ModelError) as caught:
        read(
            CLEAN.replace("0.25", "?").replace("120.5", "").replace("0.875", "0.8").replace("repair,new", "repair,nwe")
        )
    assert [re.search(r"lines? ([\d-]+)", problem)[1] for problem in caught.value.problems] == ["3", "4", "5-6", "5"]


def test_lines_are_counted_past_a_cell_with_a_line_break(read):
    with pytest.raises(bw.ModelError, match="line 7: "):
        read('from,to,p,note\na,a,1,\nb,a,1,\nc,a,1,\nd,a,1,"two\nlines"\ne,a,0.5,\n')


def test_options_settle_what_a_file_leaves_open(read):
    text = "von;nach;w;Kosten\n1;2;1;2.500\n"
    options = {"state": "von", "next_state": "nach", "probability": "w", "cost": "kosten", "terminal": ["2"]}
    assert facts(read(text, decimal=",", **options)) == {(1, None): {(2, 2500): 1}}
    assert facts(read(text, decimal=".", **options)) == {(1, None): {(2, 2.5): 1}}


def test_a_column_of_counts_is_scaled_and_noted(read):
    model = read("from,to,count\na,a,3\na,b,1\nb,a,100\n")
    assert facts(model) == {("a", None): {("a",): 0.75, ("b",): 0.25}, ("b", None): {("a",): 1}}
    assert "not statistical" in model.notes[0]


def test_rewards_may_be_several_and_depend_on_the_outcome(read):
    model = read("from,to,p,profit,repair cost,cost:fuel\na,a,0.5,1,(2),3\na,a,0.5,5,-2,3\n")
    assert facts(model) == {("a", None): {("a", 1, -2, 3): 0.5, ("a", 5, -2, 3): 0.5}}
    assert {name: r.is_cost for name, r in model.rewards.items()} == {
        "profit": False,
        "repair cost": True,
        "fuel": True,
    }


def test_a_column_that_marks_the_end_of_an_episode_cuts_off_later_value(read):
    model = read("s,a,s',p,r,done\n0,go,0,0.5,1,False\n0,go,0,0.5,1,True\n")
    assert bw.solve(model, bw.Discounted(0.5)).value(0) == pytest.approx(1 / (1 - 0.25))


def test_faults_in_terminal_states_do_not_crowd_out_a_real_one(read):
    with pytest.raises(bw.ModelError, match="line 302: the 'cost' of state 300 is empty"):
        read("from,to,p,cost\n" + "".join(f"{i},0,1,\n" for i in range(301)), terminal=range(300))


def test_a_column_that_may_hold_the_rewards_is_pointed_out(read):
    (note,) = read(CLEAN.replace("cost", "Preis")).notes
    assert note.startswith("Not read: the column 'Preis' of plant.csv. Name a column of rewards with reward=")


def test_what_a_terminal_state_says_is_not_held_against_it(read):
    assert facts(read("from,to,p,cost\na,end,1,2\nend,end,,\n", terminal="end")) == {("a", None): {("end", 2): 1}}


@pytest.mark.parametrize(
    "make",
    [
        lambda frame: frame,
        lambda frame: frame.astype({"state": "category", "action": object, "cost": "Float64"}),
        lambda frame: frame.set_index(["state", "action"]),
        lambda frame: frame.iloc[[0, 4, 2, 3, 1]],
        lambda frame: frame.astype(str),
        lambda frame: frame.to_dict("list"),
        lambda frame: frame.to_dict("records"),
        pl.from_pandas,
        lambda frame: pl.from_pandas(frame).cast({"state": pl.Categorical, "cost": pl.Decimal(10, 2)}).lazy(),
        pa.table,
    ],
)
def test_every_kind_of_frame_gives_the_same_model(tmp_path, make):
    (tmp_path / "plant.csv").write_text(CLEAN)
    assert facts(bw.from_table(make(pd.read_csv(tmp_path / "plant.csv")))) == FACTS


def test_a_frame_may_have_any_hashable_labels_and_is_not_kept():
    labels = [(0, 1), frozenset("a"), " b ", 3]
    frame = pd.DataFrame({"state": labels, "next_state": labels[::-1], "probability": np.ones(4), "reward": 2.0})
    model = bw.from_table(frame)
    assert model.states == labels
    assert not np.shares_memory(model.dynamics.rows.probabilities, frame["probability"].to_numpy())


@pytest.mark.parametrize("table", [None, np.eye(2), [1, 2], {"state": 3}, {"state": [1], "to": []}, pd.DataFrame()])
def test_what_is_not_a_table_is_refused(table):
    with pytest.raises(bw.ModelError):
        bw.from_table(table)


def test_few_of_many_possible_pairs_are_grouped_too():
    state = [*range(50), *range(50)]
    model = bw.from_table(
        {"state": state, "action": state, "next_state": [0] * 50 + [1] * 50, "probability": [0.5] * 100}
    )
    assert facts(model) == {(s, s): {(0,): 0.5, (1,): 0.5} for s in range(50)}


def test_a_large_shuffled_file_matches_scipy(tmp_path):
    from scipy.sparse import coo_array

    rng = np.random.default_rng(0)
    state, action = np.divmod(rng.permutation(np.repeat(np.arange(15_000), 4)), 3)
    successor = rng.integers(5000, size=len(state))
    table = {"state": state, "action": action, "next_state": successor, "probability": 0.25, "cost": state % 7}
    pd.DataFrame(table).to_csv(tmp_path / "large.csv", index=False)
    model = bw.read(tmp_path / "large.csv")
    labels, actions = np.array(list(model.states)), np.array(list(model.actions))
    assert labels.tolist() == pd.unique(state).tolist()
    expected = coo_array((np.full(len(state), 0.25), (state * 3 + action, successor))).tocsr()
    pairs = labels[model.dynamics.pair_state] * 3 + actions[model.pair_action]
    assert (model.dynamics.pair_rows().matrix(5000) != expected[pairs][:, labels]).nnz == 0
    assert np.array_equal(model.reward().per_pair, pairs // 3 % 7)


def test_howards_car_has_its_published_policy(cases):
    solution = bw.solve(bw.read(cases / "car_replacement.csv"), bw.Discounted(0.97))
    assert solution.value("age 1") == pytest.approx(3924.709294)
    assert list(solution.policy.values()) == ["keep" if 4 <= age <= 26 else "buy age 12" for age in range(1, 41)]


def test_a_small_file_loads_no_heavy_library(cases):
    code = "import sys, bellwright; bellwright.read(sys.argv[1]); print(*sys.modules)"
    source = {"PYTHONPATH": ":".join(sys.path)}
    run = subprocess.run(
        [sys.executable, "-c", code, cases / "maintenance.csv"], capture_output=True, env=source, check=True
    )
    assert {b"pandas", b"pyarrow", b"scipy", b"numba"}.isdisjoint(run.stdout.split())


@pytest.mark.parametrize(("quote", "end"), [("", "\n"), ('"', "\r\n")])
def test_a_huge_file_is_split_as_a_small_one_is(monkeypatch, quote, end):
    rng = np.random.default_rng(0)
    columns = rng.integers(3000, size=20_000), rng.choice(["été", "", "a b"], 20_000), rng.random(20_000)
    rows = [["state", "action", "p"], *([str(cell) for cell in row] for row in zip(*columns, strict=True))]
    text = "Title" + end + "".join(",".join(quote + cell + quote for cell in row) + end for row in rows)
    for name, size in {"HUGE_FILE": 0, "BLOCK_BYTES": 50_000, "_by_arrow": None}.items():
        monkeypatch.setattr(parser, name, size)
    grid = parser.read_text(text.encode(), "", ["state"], ["state"], "utf-8", None)
    assert [column.values()[1:] for column in grid.cells] == list(map(list, zip(*rows, strict=True)))
    assert grid.row_numbers.tolist() == list(range(1, len(rows) + 2))
