import numpy as np
import pandas as pd

import bellwright as bw
from bellwright.display.text import Bounded, TextTable, label_text


def test_numbers_line_up_on_the_point_after_wide_characters():
    table = TextTable.of({"state": ["磨损", "a"], "value": Bounded([1.5, 100.25], [1.5, 100.25])})
    assert table.lines() == ["state   value", "磨损     1.5", "a      100.25"]


def test_a_frame_is_cut_to_its_first_and_last_rows():
    table = TextTable.of(pd.DataFrame({"n": np.arange(1000), "x": np.nan}, index=np.arange(1000)[::-1]), 4)
    assert [row[0] for row in table.rows] == ["0", "1", "2", "...", "999"]
    assert (table.n_hidden, table.rows[0][1]) == (996, "")


def test_a_label_is_one_harmless_line_of_bounded_length():
    assert label_text("a\nb\x1b\x9b\u202e\ud800") == r"a\nb\x1b\x9b\u202e\ud800"
    assert label_text("first" + "-" * 1000 + "last", 11) == "first…-last"


def test_a_notebook_shows_labels_as_text():
    model = bw.from_arrays([[1.0]], [2.0], states=["<script>"]).starting_at("<script>")
    solution = bw.solve(model, bw.Discounted(0.5))
    for page in (model._repr_html_(), solution._repr_html_()):
        assert "&lt;script&gt;" in page
        assert "<script>" not in page
    assert "From <script>: 4" in repr(solution)


def test_a_label_that_looks_like_a_gap_hides_no_row():
    assert TextTable.of({"state": ["a", "..."]}).n_hidden == 0
