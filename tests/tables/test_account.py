import pandas as pd
import pytest

import bellwright as bw
from bellwright.tables import open_sheet


def test_one_note_lists_the_columns_and_lines_that_got_no_role(tmp_path):
    (path := tmp_path / "log.csv").write_text("Export of May\n,state,who,remark,void\n0,a,x,ok,\n1,b,y,,\n2,c,y,,\n")
    sheet = open_sheet(path, hints=["state", "who"])
    sheet.leave_columns(sheet.unread(["state", None]))
    sheet.leave_rows(slice(2, None))
    assert sheet.notes == ("Not read: the columns 'who', 'remark' and lines 1, 5 of log.csv.",)


def test_what_the_user_leaves_out_is_gone_and_needs_no_note(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "book.xlsx") as book:
        for name in ("May", "June"):
            pd.DataFrame({"state": [name], "Seen by": ["x"]}).to_excel(book, sheet_name=name, index=False)
    sheet = open_sheet(path, hints=["state"], ignore=["may", "seen_by"])
    assert (sheet.columns, sheet.values(0), sheet.notes) == (["state"], ["June"], ())


def test_a_name_to_leave_out_must_be_there():
    with pytest.raises(bw.ModelError, match=r"no 'remarc' to leave out\. Did you mean 'remark'"):
        open_sheet({"state": ["a"], "remark": ["x"]}, ignore="remarc")
