"""Cells of a workbook that do not hold what they seem to."""

import openpyxl
import pytest
import xlsxwriter

import bellwright as bw

HEADER = ["state", "action", "next_state", "probability", "cost"]
ROWS = [["new", "run", "new", 0.5, 7], ["new", "run", "worn", 0.5, 7], ["worn", "fix", "new", 1, 9]]


@pytest.fixture
def read(tmp_path):
    """Reads what XlsxWriter saves of some rows, after a change to their worksheet."""

    def read(change, rows=(HEADER, *ROWS)):
        with xlsxwriter.Workbook(tmp_path / "plant.xlsx") as book:
            sheet = book.add_worksheet()
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
            change(sheet)
        return bw.read(tmp_path / "plant.xlsx")

    return read


@pytest.mark.parametrize("cell", ["A4", "D4", "E4"])
def test_the_zero_that_stands_in_for_a_formulas_value_is_refused(read, cell):
    with pytest.raises(bw.ModelError, match=r"row 4: .* the formula '=E2\+2', whose value was not saved"):
        read(lambda sheet: sheet.write_formula(cell, "=E2+2"))


def test_a_saved_value_is_read_whatever_other_formulas_lack(read):
    def change(sheet):
        sheet.write_formula("E4", "=E2+3", None, 10)
        sheet.write_column("F1", ["check", "=D2+D3"])

    model = read(change)
    assert model.reward().per_pair.tolist() == [7, 10]


@pytest.mark.parametrize("cell", ["B4", "E4"])
def test_an_error_is_neither_a_label_nor_a_remark(read, cell):
    with pytest.raises(bw.ModelError, match=r"row 4: .* the error #REF!"):
        read(lambda sheet: sheet.write_formula(cell, "=Z1", None, "#REF!"))


def test_cells_that_are_merged_downwards_hold_for_each_row(read):
    def change(sheet):
        for cells, value in {"A2:A3": "new", "B2:B3": "run", "E2:E3": 7}.items():
            sheet.merge_range(cells, value)

    assert read(change).reward().per_pair.tolist() == [7, 9]


def test_a_number_that_is_merged_across_next_states_is_refused(read):
    rows = [["Counts"], [None, "a", "b"], ["a", 3, 1], ["b"]]
    with pytest.raises(bw.ModelError, match="row 4: the cell under 'b' is merged"):
        read(lambda sheet: (sheet.merge_range("A1:C1", "Counts"), sheet.merge_range("B4:C4", 6)), rows)


def test_a_hidden_sheet_is_in_the_note(tmp_path):
    book = openpyxl.Workbook()
    for row in (HEADER, *ROWS):
        book.active.append(row)
    book.create_sheet("Old").sheet_state = "hidden"
    book.save(tmp_path / "plant.xlsx")
    assert bw.read(tmp_path / "plant.xlsx").notes == ("Not read: plant.xlsx, hidden sheet 'Old'.",)
