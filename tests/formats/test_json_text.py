import json
import math

import numpy as np
import pandas as pd
import pytest

from bellwright.formats.json_text import json_pieces, read_json, write_json


def round_trip(value):
    return json.loads("".join(json_pieces(value)), parse_constant=pytest.fail)


@pytest.mark.parametrize("copies", [1, 15_000])
def test_short_and_long_arrays_keep_every_bit(copies, monkeypatch):
    monkeypatch.setattr("bellwright.formats.json_text.BATCH_NUMBERS", 50_000)
    numbers = [0.1, -1 / 3, 5e-324, 1.7976931348623157e308, 1e22, math.inf, -math.inf] * copies
    assert round_trip(np.array([*numbers, math.nan])) == [*numbers, None]


def test_long_arrays_are_read_back_to_the_bit(tmp_path, monkeypatch):
    monkeypatch.setattr("bellwright.formats.json_text.ARROW_NUMBERS", 1)
    numbers = [0.1, -1 / 3, 5e-324, 1.7976931348623157e308, 1e22, math.inf, -math.inf]
    text = '"values": [1, 2, 3, 4, 5, 6, 7, 8]'
    write_json({"states": [text], "values": np.array(numbers), "bias": np.full(9, math.nan)}, tmp_path / "s.json")
    fields = read_json(tmp_path / "s.json").fields
    assert (fields["states"], fields["values"], fields["bias"]) == ([text], numbers, [None] * 9)


def test_labels_that_json_lacks_are_spelled():
    labels = [np.int64(3), (0, 1), "inf", None, frozenset(), 2.5]
    assert round_trip({(1, 2): labels}) == {"(1, 2)": [3, "(0, 1)", "inf", None, "frozenset()", 2.5]}


def test_a_list_of_tuples_is_spelled():
    assert round_trip([(0, "a"), (np.int64(1), "b")]) == ["(0, 'a')", "(1, 'b')"]


def test_a_frame_is_an_object_of_parallel_lists():
    assert round_trip(pd.DataFrame({"state": ["a", "b"], "n": [1, 2]})) == {"state": ["a", "b"], "n": [1, 2]}
