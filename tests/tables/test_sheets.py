"""Cells as numbers and times, and finding a table that has no known column."""

from datetime import date, datetime

import numpy as np
import openpyxl
import pandas as pd
import pytest

import bellwright as bw
from bellwright.tables import open_sheet, write_sheet


def column(*cells, **options):
    return open_sheet({"x": list(cells), "other": [1] * len(cells)}, **options)


@pytest.mark.parametrize(
    ("text", "number"),
    [
        *[("85%", 0.85), ("66.7 %", 0.667), ("12,5%", 0.125), ("1/3", 1 / 3), ("-1/4", -0.25), ("½", 0.5), (".5", 0.5)],
        *[("$1,200.50", 1200.5), ("1.200,50 €", 1200.5), ("-$5", -5), ("$-5", -5), ("($5)", -5), ("$ (5)", -5)],
        *[("CHF 1'200", 1200), ("1\u202f200", 1200), ("1,00,000", 1e5), ("1.000.000", 1e6), ("900元", 900)],
        *[
            ("\u22123", -3),
            ("\uff11\uff12", 12),
            ("+2", 2),
            ("1,5E-03", 0.0015),
            ("0,125", 0.125),
            ("1234,567", 1234.567),
        ],
    ],
)
def test_a_number_may_be_dressed(text, number):
    assert column(text).numbers("x").tolist() == [number]


@pytest.mark.parametrize(
    "text", ["1-5", "1 1/2", "1½", "10²", "1/0", "1,2,3", "5 6", "(5", "--5", "1_000", "0x10", "%", "."]
)
def test_what_is_not_surely_a_number_is_refused(text):
    with pytest.raises(bw.ModelError, match=r"row 0: the 'x' is .*not a number"):
        column(text).numbers("x")


def test_a_column_settles_its_own_decimal_mark():
    assert column("1,500", "2.25").numbers("x").tolist() == [1500, 2.25]
    assert column("1,500", "2,25", "1.000").numbers("x").tolist() == [1.5, 2.25, 1000]


def test_a_fraction_that_excel_made_a_date_is_named():
    with pytest.raises(bw.ModelError, match="Excel turns a typed 1/3 into a date"):
        column(datetime(2024, 1, 3)).numbers("x")


@pytest.mark.parametrize(
    "cells",
    [
        ["2024-02-01", "2024-03-13"],
        ["2024/2/1", "2024/3/13"],
        ["01/02/2024", "13/03/2024"],
        ["2/1/24", "3/13/24"],
        ["01.02.2024", "13.03.2024 00:00"],
        ["1 Feb 2024", "March 13, 2024"],
        ["2024年2月1日", "2024年3月13日"],
        ["2024-02-01T01:00:00+01:00", "2024-03-13T00:00:00Z"],
        [date(2024, 2, 1), datetime(2024, 3, 13)],
        pd.to_datetime(["2024-02-01", "2024-03-13"]),
        pd.period_range("2024-02-01", "2024-03-13")[[0, -1]],
        pd.Series(["2024-02-01", "2024-03-13"]),
    ],
)
def test_dates_in_any_one_spelling(cells):
    assert np.array_equal(open_sheet({"x": cells}).times("x"), np.array(["2024-02-01", "2024-03-13"], "M8[D]"))


def test_times_may_be_numbers_or_clock_times():
    assert column("1", "2,5").times("x").tolist() == [1, 2.5]
    assert column("9:30", "10:00:05").times("x").tolist() == [34200, 36005]


def test_a_date_that_reads_two_ways_needs_an_option():
    with pytest.raises(bw.ModelError, match=r"'01/02/2024', which may have the day or the month first.*day_first"):
        column("01/01/2024", "01/02/2024").times("x")
    assert column("01/02/2024").times("x", day_first=False)[0] == np.datetime64("2024-01-02")


@pytest.mark.parametrize("cells", [["13/01/2024", "01/13/2024"], ["2024-01-01", "soon"], ["2024-01-01", "2024-13-01"]])
def test_a_bad_date_is_refused_by_its_row(cells):
    with pytest.raises(bw.ModelError, match=r"row 1: .*not a number or a date"):
        column(*cells).times("x")


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("Visits\nExported,today\n\nwho,when,what\n1,1,a\n1,2,b\n2,1,a\n", ["who", "when", "what"]),
        ("who,what\n1,state\n1,city\n", ["who", "what"]),
        ("weather\nvery dry\nwet, cold\nvery wet\ndry\n".replace(",", ""), ["weather"]),
        ("Weather in May\nstate\ndry\nwet\n", ["state"]),
    ],
)
def test_the_header_is_found_whatever_its_names(tmp_path, text, columns):
    (tmp_path / "log.csv").write_text(text)
    assert open_sheet(tmp_path / "log.csv", hints=["state", "action"]).columns == columns


def test_the_worksheet_with_the_expected_columns_is_taken_or_else_one_must_be_chosen(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    for row in (["state", "action"], [1, "go"]):
        (book.worksheets[1] if len(book.worksheets) > 1 else book.create_sheet("Data")).append(row)
    book.save(tmp_path / "log.xlsx")
    assert open_sheet(tmp_path / "log.xlsx", hints=["state"]).place(0) == "log.xlsx, sheet 'Data', row 2: "
    with pytest.raises(bw.ModelError, match="Choose one with sheet="):
        open_sheet(tmp_path / "log.xlsx")


@pytest.mark.parametrize("suffix", [".csv", ".xlsx", ".parquet"])
def test_a_written_frame_keeps_blanks_infinities_and_flags(tmp_path, suffix):
    frame = pd.DataFrame({"name": ["a", None, "c"], "x": [0.1 + 0.2, np.nan, -np.inf], "ok": [True, False, True]})
    write_sheet(frame, tmp_path / f"t{suffix}")
    sheet = open_sheet(tmp_path / f"t{suffix}")
    assert sheet.labels("name", blank=True)[0][0].tolist() == [0, -1, 1]
    assert sheet.numbers("x", blank=7).tolist() == [0.1 + 0.2, 7, -np.inf]
    assert sheet.flags("ok").tolist() == [True, False, True]


def test_a_point_that_may_group_thousands_is_not_guessed_in_a_workbook(tmp_path):
    write_sheet({"x": ["1.200", "500"], "y": [1, 2]}, path := tmp_path / "costs.xlsx")
    with pytest.raises(bw.ModelError, match=r"1\.2 with a decimal point but 1200 with a decimal comma"):
        open_sheet(path).numbers("x")
    assert open_sheet(path, decimal=",").numbers("x").tolist() == [1200, 500]


def test_a_no_break_space_is_a_space_unless_it_was_written_on_purpose(tmp_path):
    spellings = ["very good", "very\xa0good"]
    (typed := tmp_path / "typed.csv").write_text("x,y\n" + "".join(f"{text},1\n" for text in spellings), "utf-8")
    assert list(open_sheet(typed).labels("x")[1]) == ["very good"]
    write_sheet({"x": spellings, "y": [1, 2]}, written := tmp_path / "written.csv")
    assert list(open_sheet(written).labels("x")[1]) == spellings
