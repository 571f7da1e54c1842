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
        ("who,time,state\n1,1,a\n2,1,b", {}, "same time.\nName all the columns that tell individuals"),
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
        ("who,state\nx,a\nx,b\ny,a\ny,b", {}, "'who' may tell individuals apart.*\n.*episode=.who"),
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


@pytest.mark.parametrize(("usual", "slip"), [("worn", "Worn"), ("high", "High."), ("ok", "OK"), ("L1", "l1")])
def test_a_label_typed_in_two_ways_is_refused_until_the_user_says(usual, slip):
    states = [slip, usual, "new", usual]
    with pytest.raises(bw.ModelError, match=f"'{slip}' and '{usual}' may be one state.*\n.*match_case"):
        bw.read_log(states)
    assert episodes(bw.read_log(states, match_case=False)) == [[usual, usual, "new", usual]]
    assert episodes(bw.read_log(states, match_case=True)) == [states]
    with pytest.raises(bw.ModelError, match="may be one state"):
        bw.read_log([" > ".join(states)])
    with pytest.raises(bw.ModelError, match="may be one action"):
        bw.read_log({"state": [1, 2, 1, 2], "action": states})


@pytest.mark.parametrize("states", [["AA", "Aa", "aa"], ["a", "A"], ["AaBb", "AABB", "aabb"]])
def test_genotypes_differ_in_case(states):
    assert episodes(bw.read_log(states)) == [states]


def test_a_dict_of_sequences_is_told_from_a_dict_of_columns():
    assert episodes(bw.read_log({"ann": list("aba"), "bob": np.array(list("bb"))})) == [list("aba"), list("bb")]
    assert episodes(bw.read_log({"u1": list("ab"), "u2": list("bb")})) == [list("ab"), list("bb")]
    for names in ({"who": list("xx"), "tier": list("ab")}, {"jan": list("ab"), "feb": list("bb")}):
        with pytest.raises(bw.ModelError, match="no column 'state'"):
            bw.read_log(names)


TABLES = {
    "steps": ({"state": list("aba"), "x": [1, 1, 1], "y": [1, 1, 1]}, {}),
    "wide": ({"s1": list("ab"), "s2": list("bb"), "x": [1, 1], "y": [1, 1]}, {"state": ["s1", "s2"]}),
    "paths": ({"path": ["a > b"], "x": [1], "y": [1]}, {}),
    "list": (list("aba"), {}),
    "array": (np.array([0, 1, 0]), {}),
}
NO_USE = {
    "steps": [{"weight": {"end": "x"}}, {"reward": ["x", "y"]}, {"day_first": True}, {"state": "state", "path": "x"}],
    "wide": [{role: "x"} for role in ("time", "next_state", "done", "path")] + [{"weight": {"end": "x"}}],
    "paths": [{role: "x"} for role in ("episode", "time", "action", "reward", "cost", "next_state", "done")],
    "list": [{"episode": "state"}, {"reward": "state"}, {"day_first": True}, {"ignore": "state"}],
    "array": [{"action": "x"}, {"sheet": "x"}, {"delimiter": ";"}, {"weight": "x"}],
}


@pytest.mark.parametrize(("layout", "option"), [(layout, one) for layout, each in NO_USE.items() for one in each])
def test_an_option_that_would_have_no_effect_is_refused(layout, option):
    source, needed = TABLES[layout]
    assert bw.read_log(source, **needed).n_steps
    with pytest.raises(bw.ModelError, match=r"no use|is one column"):
        bw.read_log(source, **needed, **option)


@pytest.mark.parametrize(
    "times",
    [
        {"year": [2030, 2030, 2031], "month": [12, 12, 1], "day": [30, 31, 1]},
        {"day": [30, 31, 1], "month": ["Dec", "Dec", "Jan"], "year": [2030, 2030, 2031]},
        {"date": ["30.12.2030", "31.12.2030", "01.01.2031"], "month": [12, 12, 1]},
        {"time": ["0:00", "12:00 AM", "00:00:00"], "date": ["2030-12-30", "2030-12-31", "2031-01-01"]},
        {"date": [20301230, 20301231, 20310101]},
        {"date": [30122030, 31122030, 1012031]},
    ],
)
def test_a_time_may_be_packed_or_spread_over_columns_and_stays_on_the_log(times, tmp_path):
    log = bw.read_log(pd.DataFrame(times | {"state": list("abc")})[::-1], split_gaps=True)
    log.write(path := tmp_path / "log.csv")
    for each in (log, bw.read_log(path)):
        assert episodes(each) == [list("abc")]
        np.testing.assert_array_equal(each.time, np.arange("2030-12-30", "2031-01-02", dtype="M8[D]"))


@pytest.mark.parametrize(
    "periods",
    [
        [203011, 203012, 203101, 203103],
        [112030, 122030, 12031, 32031],
        ["11.2030", "12.2030", "01.2031", "03.2031"],
        ["11/2030", "12/2030", "1/2031", "3/2031"],
        [20303, 20304, 20311, 20313],
        [203051, 203052, 203101, 203103],
        [42001, 42002, 42003, 42005],
    ],
)
def test_periods_written_as_numbers_have_no_gap_at_new_year(periods):
    log = bw.read_log({"period": periods[::-1], "state": list("dcba")}, split_gaps=True)
    assert episodes(log) == [list("abc"), ["d"]]


def test_columns_that_add_up_to_no_date_still_give_an_order():
    table = {"season": [2, 1, 1], "game": [1, 12, 3], "state": list("cba")}
    assert episodes(log := bw.read_log(table, time=["season", "game"])) == [list("abc")]
    assert log.time is None
    with pytest.raises(bw.ModelError, match="no distances"):
        bw.read_log(table, time=["season", "game"], split_gaps=True)


@pytest.mark.parametrize("times", [[11, 12, 1, 2], ["23:10", "23:50", "0:20", "1:30"]])
def test_a_time_that_wraps_round_is_not_sorted(times):
    with pytest.raises(bw.ModelError, match="seems to start again"):
        bw.read_log({"time": times, "state": list("abcd")})
    assert episodes(bw.read_log({"time": times, "state": list("abcd")}, time=False)) == [list("abcd")]


def test_an_episode_may_be_keyed_by_several_columns():
    table = {"firm": [1, 1, 1, 1], "rater": list("xyxy"), "year": [1, 1, 2, 2], "state": list("abcd")}
    assert episodes(bw.read_log(table, episode=["firm", "rater"])) == [list("ac"), list("bd")]


@pytest.mark.parametrize("more", [{}, {"id": [1, 1, 1]}])
def test_rows_that_chain_keep_their_own_weights(more):
    table = {"state": list("aab"), "next_state": list("aba"), "n": [7, 2, 5]}
    assert bw.fit(bw.read_log(table | more, weight="n")).counts.to_numpy().tolist() == [[7, 2], [5, 0]]


def test_no_step_follows_a_truncated_one_though_time_runs_on():
    table = {"step": range(4), "state": list("abcd"), "truncated": [0, 1, 0, 0]}
    assert episodes(bw.read_log(table)) == [list("ab"), list("cd")]


def test_a_log_does_not_change_with_its_source():
    states, rewards = np.array([0, 1, 0], np.int32), np.array([1.0, 2, 3])
    dates = np.arange("2030-01-01", "2030-01-04", dtype="M8[D]").astype("M8[us]")
    logs = [bw.read_log(states), bw.read_log({"state": states, "reward": rewards, "date": dates})]
    before = [log.table() for log in logs]
    states[:], rewards[:], dates[:] = 1, 0, dates[0]
    assert all(log.table().equals(table) for log, table in zip(logs, before, strict=True))
    with pytest.raises(ValueError, match="read-only"):
        logs[1].reward[0] = 5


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
