"""Attribution on the command line."""

import pandas as pd
import pytest


def test_paths_need_no_options_and_give_a_sheet(run, tmp_path):
    (paths := tmp_path / "paths.csv").write_text("path;conversions;nulls\nad > mail;30;20\nad;0;50\nmail;10;40\n")
    assert "40 conversions in 150 journeys" in run("attribution", paths, "--out", out := tmp_path / "out.csv").out
    assert pd.read_csv(out).removal_effect.tolist() == pytest.approx([1, 0.5])


def test_a_log_of_touches_takes_its_columns_by_name(run, tmp_path):
    (log := tmp_path / "log.csv").write_text("who,source,event\n1,ad,click\n1,mail,click\n1,,order\n2,ad,click\n")
    named = "--episode-column who --channel-column source --conversions-column event --goal order --ignore time"
    assert "1 conversion in 2 journeys" in run("attribution", log, *named.split()).out
