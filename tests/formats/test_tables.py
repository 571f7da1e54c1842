"""Writing models as tables, and reading files that are damaged or hostile."""

import contextlib
import csv
import io
import zipfile
from dataclasses import replace
from itertools import product

import numpy as np
import openpyxl
import pyarrow as pa
import pytest
from model_facts import facts
from pyarrow import parquet

import bellwright as bw
from bellwright.tables import text as text_parser

SUFFIXES = [".csv", ".tsv", ".txt", ".xlsx", ".parquet"]
AWKWARD = [
    *(
        "=cmd()",
        "+1",
        "-x",
        "@SUM(A1)",
        "'",
        "'=x",
        "''7",
        "'7",
        "'t",
        "",
        " ",
        " a",
        "b\t",
        "\tc",
        "x\r\ny",
        "\r",
        "\x07",
    ),
    *(
        "NA",
        "nan",
        "007",
        "1",
        "1.0",
        "2.0",
        "1,2",
        "1-5",
        "磨损",
        "e\u0301",
        "é",
        '"',
        'a "b", c; d|e',
        "_x000D_",
        "#N/A",
    ),
    *("state", "to", "Total", "cost", "```", "sep=;", "\ufeffz", "TRUE", "1/3", "a", "A"),
]


def random_model(seed):
    rng = np.random.default_rng(seed)
    n, m = rng.integers(1, 6), rng.integers(1, 4)

    def labels(count):
        kinds = [range(count), rng.permutation(count) - 1, [str(i) for i in range(count)], *[AWKWARD] * 3]
        pool = list(np.array(kinds[rng.integers(len(kinds))], object))
        return [pool[i] for i in rng.permutation(len(pool))[:count]]

    def numbers():
        shape = [(n,), (n, m), (n, m, n)][rng.integers(3)]
        return (
            (rng.normal(size=shape) * 10.0 ** rng.integers(-300, 300))
            if rng.random() < 0.5
            else rng.random(shape).round(3) + 1
        )

    P = rng.random((n, m, n)) * (rng.random((n, m, n)) < 0.5) + 0.1 * np.eye(n)[rng.integers(n, size=(n, m))]
    P = P.max(2, keepdims=True) == P if rng.random() < 0.2 else P
    names = rng.permutation(["reward", "cost", "fuel (l)", "=x", "a:b", "state"]).tolist()
    is_chain = rng.random() < 0.2
    model = bw.from_arrays(
        P[:, 0] if is_chain else P,
        None if is_chain else {name: numbers() for name in names[: rng.integers(3)]} or None,
        costs=None if is_chain or rng.random() < 0.5 else {names[3]: numbers()},
        axes="state,action,next",
        states=labels(n),
        actions=None if is_chain else labels(m),
        available=None if is_chain else (rng.random((n, m)) < 0.6) | (np.arange(m) == 0),
        terminal=rng.random(n) < 0.2,
        start=rng.dirichlet(np.ones(n)) if rng.random() < 0.5 else None,
        sets={name: rng.random(n) < 0.5 for name in names[: rng.integers(3)]},
        normalize=True,
    )
    return replace(model, discount=0.95 if rng.random() < 0.3 else None)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_random_models_read_back_the_same(tmp_path, suffix):
    for seed in range(40):
        model = random_model(seed)
        bw.write(model, tmp_path / f"m{suffix}")
        back = bw.read(tmp_path / f"m{suffix}")
        assert (back.states, facts(back, digits=400)) == (model.states, facts(model, digits=400)), seed
        assert [(n, r.is_cost) for n, r in back.rewards.items()] == [(n, r.is_cost) for n, r in model.rewards.items()]
        assert (back.terminal.tolist(), back.discount) == (model.terminal.tolist(), model.discount)
        assert {n: s.tolist() for n, s in back.sets.items()} == {n: s.tolist() for n, s in model.sets.items()}
        assert back.start is None if model.start is None else back.start == pytest.approx(model.start, rel=1e-15)


def test_no_written_text_can_be_a_formula(tmp_path):
    model = bw.from_arrays(np.eye(len(AWKWARD)), -np.ones(len(AWKWARD)), states=AWKWARD)
    bw.write(model, tmp_path / "m.csv")
    with (tmp_path / "m.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.reader(file))[1:]
    assert not [row[0] for row in rows if row[0].startswith(tuple("=+-@\t\r"))]
    assert {row[3] for row in rows} == {"-1"}
    bw.write(model, tmp_path / "m.xlsx")
    column = openpyxl.load_workbook(tmp_path / "m.xlsx").active["A"]
    assert ({cell.data_type for cell in column}, column[1].value) == ({"s"}, "=cmd()")


def test_a_table_that_would_merge_two_labels_is_not_written(tmp_path):
    (tmp_path / "m.csv").write_text("kept")
    with pytest.raises(bw.ModelError, match="would both be written as '1'"):
        bw.write(bw.from_arrays(np.eye(2), states=[1, "1"]), tmp_path / "m.csv")
    assert (tmp_path / "m.csv").read_text() == "kept"


def mutations(data, count):
    rng = np.random.default_rng(len(data))
    splinters = [
        b",",
        b";",
        b"\n",
        b'"',
        b"-",
        b"0",
        b"e999",
        b"9" * 30,
        b"%",
        b"/0",
        b"\0",
        b"\xff",
        b" ",
        b"",
        b"1e308",
    ]
    for _ in range(count):
        mutant = bytearray(data)
        for _ in range(rng.integers(1, 4)):
            at, other = rng.integers(len(mutant) + 1, size=2)
            kinds = [splinters[rng.integers(len(splinters))], rng.bytes(1), mutant[other : other + 20]]
            mutant[at : at + rng.choice([0, 1, 1, 9])] = kinds[rng.choice([0, 0, 1, 2])]
        yield bytes(mutant[: rng.integers(len(mutant) + 1)] if rng.random() < 0.15 else mutant)


def assert_model_or_refusal(path, data):
    path.write_bytes(data)
    with contextlib.suppress(bw.ModelError):
        model = bw.read(path)
        matrix = model.dynamics.pair_rows().matrix(model.n_states)
        matrix.check_format(full_check=True)
        assert np.allclose(matrix.sum(1), 1), data
        assert all(np.isfinite(reward.per_pair).all() for reward in model.rewards.values()), data


TEXTS = [
    b"state,action,next_state,probability,cost,done,start_probability,set:x,discount\na,go,a,0.5,1,,1,yes,0.9\n"
    b"a,go,b,1/2,2,,,,\nb,go,a,50%,3,,,,\nb,go,a,0.5,3,1,,,\nc,,,,,yes,,,\n",
    b"from,to,count,reward\n1,1,3,0.5\n1,2,1,0.5\n2,1,4,1\n2,2,4,1\n",
    b"run\n;a;b;Total\na;3;1;4\nb;2;2;4\nTotal;5;3;8\nfix\n;a;b\nb;8;2\ncosts\n;run;fix\na;0,5;\nb;1;2\n",
    b"state,action,0,1,cost\n0,x,0.5,0.5,1\n,y,1,0,2\n1,x,0,1,3\n",
    b'from,to,p,action,,Action,Cost\n"a",b,1,x,,x,2\nb,a,1,x\n\nCosts\nState,USD\na,1\nb,2\nTotal,3\n',
    b"0.5,0.5,0\n0,1,0\n0.25,0.25,0.5\n",
]
MUTANTS = 100


@pytest.mark.parametrize(("number", "parser"), list(product(range(len(TEXTS)), ["Python", "Arrow", "bulk"])))
def test_a_mutated_text_is_a_model_or_is_refused(tmp_path, monkeypatch, number, parser):
    text = TEXTS[number]
    if parser == "bulk":
        monkeypatch.setattr(text_parser, "HUGE_FILE", 0)
    if parser != "Python":
        monkeypatch.setattr(text_parser, "LARGE_FILE", 0)
        monkeypatch.setattr(text_parser, "PYTHON_ROWS", 1)
    (tmp_path / "m.csv").write_bytes(text)
    assert bw.read(tmp_path / "m.csv").n_states > 1
    for mutant in mutations(text, MUTANTS):
        assert_model_or_refusal(tmp_path / "m.csv", mutant)


def repacked(path, change):
    """A workbook with the XML of its first sheet changed."""
    packed = io.BytesIO()
    with zipfile.ZipFile(path) as old, zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as new:
        for name in old.namelist():
            new.writestr(name, change(old.read(name)) if name.endswith("sheet1.xml") else old.read(name))
    return packed.getvalue()


@pytest.fixture
def book(cases, tmp_path):
    bw.write(bw.read(cases / "maintenance.csv"), tmp_path / "sound.xlsx")
    return tmp_path / "sound.xlsx"


def test_a_mutated_workbook_is_a_model_or_is_refused(book, tmp_path):
    sheet = zipfile.ZipFile(book).read("xl/worksheets/sheet1.xml")
    inside = (repacked(book, lambda _, xml=xml: xml) for xml in mutations(sheet, MUTANTS // 2))
    for mutant in [*mutations(book.read_bytes(), MUTANTS // 2), *inside]:
        assert_model_or_refusal(tmp_path / "m.xlsx", mutant)


def test_a_mutated_parquet_file_is_a_model_or_is_refused(cases, tmp_path):
    bw.write(bw.read(cases / "maintenance.csv"), tmp_path / "m.parquet")
    for mutant in mutations((tmp_path / "m.parquet").read_bytes(), MUTANTS):
        assert_model_or_refusal(tmp_path / "m.parquet", mutant)


@pytest.mark.parametrize("suffix", [".csv", ".json"])
def test_a_mutated_policy_or_solution_is_read_or_is_refused(cases, tmp_path, suffix):
    model, path = bw.read(cases / "maintenance.csv"), tmp_path / f"saved{suffix}"
    solution = bw.solve(model, bw.Horizon(9))
    bw.write_solution(solution, path) if suffix == ".json" else bw.write_policy(solution.policy, path)
    for mutant in mutations(path.read_bytes(), MUTANTS):
        path.write_bytes(mutant)
        with contextlib.suppress(bw.ModelError):
            policy = bw.read_solution(path, model).policy if suffix == ".json" else bw.read_policy(path, model)
            assert model.dynamics.pair_state[policy.choice].tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda xml: xml + b" " * 30_000_000, "would unpack to 30,"),
        (lambda xml: xml.replace(b"</sheetData>", b'<row r="2000000000"/></sheetData>'), "spread over far more rows"),
        (lambda xml: xml.replace(b"</sheetData>", b'<row><c r="XFD20"/></row>' * 3000 + b"</sheetData>"), "spread"),
    ],
    ids=["expands", "far row", "far columns"],
)
def test_a_workbook_that_would_be_huge_is_refused(book, change, message):
    book.write_bytes(repacked(book, change))
    with pytest.raises(bw.ModelError, match=message):
        bw.read(book)


def test_a_parquet_file_that_would_be_huge_is_refused(tmp_path):
    zeros = pa.chunked_array([pa.nulls(1_000_000, pa.int8())] * 8)
    parquet.write_table(pa.table(dict.fromkeys(["from", "to", "p"], zeros)), tmp_path / "m.parquet")
    with pytest.raises(bw.ModelError, match="would unpack to 24,000,000 cells"):
        bw.read(tmp_path / "m.parquet")


@pytest.mark.parametrize(("rows", "cells"), [(10_000, 10_000), (80_000, 10_000), (0, 2_000_000)])
def test_one_very_long_row_does_not_make_a_huge_rectangle(tmp_path, rows, cells):
    (tmp_path / "m.csv").write_text("from,to,p\n" + "a,a,1\n" * rows + "," * (cells - 1) + "x\n")
    with pytest.raises(bw.ModelError, match=f"a row has {cells:,} cells"):
        bw.read(tmp_path / "m.csv")
