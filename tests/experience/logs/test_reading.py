import numpy as np
import pandas as pd
import polars as pl
import pytest

import bellwright as bw
from bellwright.experience.logs.derived import unweighted

ROWS = {
    "who": ["ann", "ann", "ann", "bob", "bob"],
    "when": ["2024-01-31", "2024-02-29", "2024-03-31", "2024-01-31", "2024-02-29"],
    "tier": ["low", "high", "gone", "high", "low"],
    "offer": ["mail", "None", None, "None", "mail"],
    "profit": [1.5, 4, None, 3, 2],
}
NAMES = {"episode": "who", "time": "when", "state": "tier", "action": "offer", "reward": "profit", "terminal": "gone"}


def episodes(log):
    return [list(states) for _, states in log.table().groupby("episode").state]


@pytest.mark.parametrize("kind", ["pandas", "dates", "polars", "csv", "xlsx", "parquet"])
def test_any_table_with_its_rows_in_any_order_gives_the_same_log(kind, tmp_path):
    source = frame = pd.DataFrame(ROWS).iloc[[4, 2, 0, 3, 1]].reset_index(drop=True)
    if kind == "dates":
        source = frame.assign(when=pd.to_datetime(frame.when))
    elif kind == "polars":
        source = pl.from_pandas(frame)
    elif kind != "pandas":
        getattr(frame, f"to_{kind.replace('xlsx', 'excel')}")(source := tmp_path / f"log.{kind}", index=False)
    log = bw.read_log(source, **NAMES)
    assert episodes(log) == [["low", "high", "gone"], ["high", "low"]]
    assert log.table().action.tolist() == ["mail", "None", None, "None", "mail"]
    np.testing.assert_array_equal(log.reward, [1.5, 4, np.nan, 3, 2])
    assert log.ended.tolist() == [True, False]
    assert log.notes == ()


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (["b", "a", "b"], [["b", "a", "b"]]),
        (pd.Series([5, 7, 5]), [[5, 7, 5]]),
        (pl.Series(["b", "a"]), [["b", "a"]]),
        (np.array([5, 7, 5], np.uint8), [[5, 7, 5]]),
        (np.array([-1, 2**40]), [[-1, 2**40]]),
        (np.array([[0, 1], [1, 1]]).T, [[0, 1], [1, 1]]),
        ([["x", "y", "z"], ["x", "z"]], [["x", "y", "z"], ["x", "z"]]),
        ([[(0, 0), (0, 1)]], [[(0, 0), (0, 1)]]),
        (["a > b>c", "b > a"], [["a", "b", "c"], ["b", "a"]]),
    ],
)
def test_plain_sequences_are_episodes(source, expected):
    assert episodes(bw.read_log(source)) == expected


def test_an_individual_in_a_row_may_enter_late_and_leave_early():
    frame = pd.DataFrame({"s1": ["a", None], "s2": ["b", "b"], "s3": [None, "a"], "d1": ["x", None], "d2": [None, "y"]})
    log = bw.read_log(frame, state=["s1", "s2", "s3"], action=["d1", "d2"])
    assert episodes(log) == [["a", "b"], ["b", "a"]]
    assert log.table().action.tolist() == ["x", None, "y", None]


def test_weighted_paths_count_as_often_as_they_say():
    frame = {"path": ["a > b", "b"], "won": [2, 0], "lost": [1, 4]}
    counts = bw.fit(bw.read_log(frame, weight={"sale": "won", "none": "lost"})).counts
    assert counts.loc["a", "b"] == 3
    assert counts.loc["b"].to_dict() == {"a": 0, "b": 0, "none": 5, "sale": 2}
    assert len(unweighted(bw.read_log({"a > b": 3, "b > a > a": 2}))) == 12


def test_next_states_close_an_episode_and_break_it_where_rows_do_not_chain():
    log = bw.read_log({"state": list("abd"), "next_state": list("bca"), "reward": [1, 2, 3]})
    assert episodes(log) == [list("abc"), list("da")]
    np.testing.assert_array_equal(log.reward, [1, 2, np.nan, 3, np.nan])


def test_a_step_that_is_done_leads_to_a_terminal_state():
    log = bw.read_log({"state": list("aba"), "next_state": list("bza"), "done": [0, 1, 1]})
    assert episodes(log) == [list("abz"), ["a", "terminated"]]
    assert log.ended.all()
    assert episodes(bw.read_log([["a", "b"], ["a"]], ended="all")) == [["a", "b", "terminated"], ["a", "terminated"]]


def test_a_terminal_state_ends_an_episode_and_keeps_its_reward():
    log = bw.read_log({"state": list("azzbz"), "reward": [1, 10, 0, 2, 0]}, terminal="z")
    assert episodes(log) == [list("az"), list("bz")]
    assert log.reward[[0, 2]].tolist() == [11, 2]


def test_uneven_times_are_reported_and_can_be_split():
    table = {"time": [0, 1, 2, 5, 6], "state": list("ababa")}
    assert "1 of 4 gaps differ from the usual 1" in bw.read_log(table).notes[0]
    assert episodes(bw.read_log(table, split_gaps=True)) == [list("aba"), list("ba")]
    assert episodes(bw.read_log(["a", "b", None, "c", "d"], split_gaps=True)) == [list("ab"), list("cd")]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("id,time,state\n1,1,a\n1,2,b\n1,1,c", {}, "lines 2, 4: two rows of one episode have the same time"),
        ("who,time,state\n1,1,a\n2,1,b", {}, "same time.\nName the column of individuals"),
        ("time,state\n1,a\n2,\n3,b", {}, "line 3: a state is missing"),
        ("time,state\n1,a\n2,NA\n3,b", {}, "line 3: a state is missing"),
        ("state,reward\na,1\nb,lots", {}, "line 3: the 'reward' is 'lots'"),
        ("state\na\n\nb\nc", {}, "line 2: the row below is empty"),
        ("state,action\na,go\na,\nb,go", {}, "line 3: the action is missing"),
        ("state,reward\na,\nb,1", {}, "line 2: the reward of this step is empty"),
        ("id,state\n1,a\n1,z\n1,a", {"terminal": "z"}, "lines 3-4: the episode goes on after a terminal state"),
        ("state\na\nDead", {"terminal": "dead"}, "Did you mean 'Dead'"),
        ("id,state\n1,a\n2,b", {}, "no episode has two states"),
        ("month,day,state\n1,31,a\n2,1,b", {}, "may be the time"),
        ("x,y\na,b\nc,d", {}, "no column 'state'.*action=.*reward=.*episode=.*time="),
        ("id,segment\n1,\n1,", {"state": "segment"}, "the column of states, 'segment', is empty"),
        ("who,state\nx,a\nx,b\ny,a\ny,b", {}, "'who' may tell individuals apart.\n.*episode=False"),
        ("account_no,time,state\n7,1,a\n8,2,b\n7,3,a\n8,4,b", {}, "'account_no' may tell individuals apart"),
        ("path,count\na > b,-1", {}, "line 2: the 'count' is -1"),
    ],
)
def test_a_faulty_log_is_refused_by_line(tmp_path, text, options, message):
    (path := tmp_path / "log.csv").write_text(text)
    with pytest.raises(bw.ModelError, match=message):
        bw.read_log(path, **options)


@pytest.mark.parametrize("source", [[], [(0, 1), (1, 0)], ["a", ["b"]], 3, ["a"], [[], []], np.zeros(0, int)])
def test_sequences_that_are_empty_or_ambiguous_are_refused(source):
    with pytest.raises(bw.ModelError):
        bw.read_log(source)


@pytest.mark.parametrize("extension", ["csv", "xlsx", "parquet"])
def test_a_written_log_reads_back_the_same(tmp_path, extension):
    log = bw.read_log(ROWS, **NAMES)
    log.write(path := tmp_path / f"log.{extension}")
    for again in (bw.read_log(path), bw.read_log(log.table())):
        pd.testing.assert_frame_equal(again.table(), log.table())


def test_the_missing_values_that_r_writes_are_missing(tmp_path):
    (path := tmp_path / "log.csv").write_text("id,s1,s2,s3,r1,r2\n1,a,b,NA,5,NA\n2,b,a,b,6,7\n")
    log = bw.read_log(path, state=["s1", "s2", "s3"], reward=["r1", "r2"])
    assert episodes(log) == [list("ab"), list("bab")]


def test_labels_that_may_be_one_are_pointed_out():
    assert "'High.' and 'high' count as different states" in bw.read_log(["high", "low", "High."]).notes[0]


def test_one_sequence_may_have_other_columns():
    rng, days = np.random.default_rng(0), np.arange(800)
    table = {"state": rng.choice(["dry", "wet"], 800), "wind": rng.choice(list("NESW"), 800), "rain": rng.random(800)}
    table["degrees"] = rng.integers(40, size=800)
    assert bw.read_log(table).n_episodes == 1
    assert bw.read_log(table | {"time": days, "season": days // 91}).n_episodes == 1
    assert bw.read_log(table | {"season": days // 91}, episode=False).n_episodes == 1


def test_months_that_a_spreadsheet_counts_in_days_are_evenly_spaced():
    days = np.arange("2024-01", "2025-01", dtype="M8[M]").astype("M8[D]").astype(int) + 25569
    log = bw.read_log({"date": days, "state": list("ab") * 6}, split_gaps=True)
    assert (log.notes, log.n_episodes) == ((), 1)
