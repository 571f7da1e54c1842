"""Tables are written with a semicolon for a new line, and the steps that they hold as pairs of letters."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest

import bellwright as bw


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (path := tmp_path / "log.csv").write_text(text.replace(";", "\n") + "\n")
        return path

    return save


def steps(source, **options):
    table = bw.fit(bw.read_log(source, **options)).table()
    return Counter(f"{row.state}{row.next_state}" for row in table.itertuples() for _ in range(row.count))


def offers(source, **options):
    with pytest.raises(bw.ModelError) as refusal:
        bw.read_log(source, **options)
    return [{option.keyword: option.value} for option in refusal.value.options]


@pytest.mark.parametrize(
    ("text", "offer", "if_so", "if_not"),
    [
        ("state,sp;1,2;1,3;3,3;2,1", {"next_state": "sp"}, "12 13 33 21", "11 13 32"),
        ("id,state,To;1,a,b;1,b,z;2,b,a", {"next_state": "To"}, "ab bz ba", "ab"),
        ("t,state,then;1,0,1;2,1,1;3,1,0;4,0,0", {"next_state": "then"}, "01 11 10 00", "01 11 10"),
        ("state,next_state,people;a,a,3;a,b,1;b,a,2", {"weight": "people"}, "aa aa aa ab ba ba", "aa ab ba"),
        ("path,visitors;a > b,2;b > b,1", {"weight": "visitors"}, "ab ab bb", "ab bb"),
        ("id,n,state;1,2,a;1,2,b;2,1,b;2,1,b", {"weight": "n"}, "ab ab bb", "ab bb"),
        ("id,billed,state;1,2031-02-01,a;1,2031-01-01,b", {"time": "billed"}, "ba", "ab"),
        ("id,Jahr,Monat,state;1,2031,1,b;1,2030,12,a", {"time": "Jahr"}, "ab", "ba"),
        ("state,to;a,x;b,y", {"next_state": "to"}, "ax by", "ab"),
        ("id,state,next_state,k;1,a,a,1;2,a,b,2", {"weight": "k"}, "aa ab ab", "aa ab"),
        ("plot,state;1,a;2,b;1,c;2,a", {"episode": "plot"}, "ac ba", "ab bc ca"),
        ("plot,day,state;1,1,a;1,2,b;2,3,a;2,4,a", {"episode": "plot"}, "ab aa", "ab ba aa"),
        ("id,ym,state;1,203101,a;1,203012,b", {"time": "ym"}, "ba", "ab"),
        ("id,wave,state;1,2,a;1,1,b;1,3,c;2,2,a;2,1,c", {"time": "wave"}, "ba ac ca", "ab bc ac"),
        ("at,state;1700000900,a;1700000007,b;1700000100,c", {"time": "at"}, "bc ca", "ab bc"),
        ("month,fy,state;1,2031,c;12,2030,b;11,2030,a", {"time": ["fy", "month"]}, "ab bc", "ca ab"),
        ("on,time,state;2031-01-01,9:00,a;2031-01-02,8:00,b", {"time": ["on", "time"]}, "ab", "ba"),
        ("who,state;x,a;y,b;x,c;y,a", {"episode": "who"}, "ac ba", "ab bc ca"),
        ("site,id,state;1,1,a;1,1,b;1,2,a;2,1,c;2,1,c", {"episode": ["site", "id"]}, "ab cc", "ab bc cc"),
        ("run,t,state;1,1,a;1,2,b;2,3,a", {"episode": "run"}, "ab", "ab ba"),
        ("state,treatment;a,x;a,y;b,x", {"action": "treatment"}, "aa ab", "aa ab"),
        (
            "id,state,left;1,a,0;1,a,0;1,a,1;2,a,0;2,a,0;2,a,1;3,a,0;3,a,0;3,a,1",
            {"done": "left"},
            "aa " * 6 + "aterminated " * 3,
            "aa " * 6,
        ),
    ],
)
def test_a_column_that_could_matter_is_refused_and_either_answer_gives_its_counts(saved, text, offer, if_so, if_not):
    role, leave_out = offers(path := saved(text))
    assert role == offer
    assert steps(path, **role) == Counter(if_so.split())
    assert steps(path, **leave_out) == Counter(if_not.split())


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("state,next_state,count;a,a,2;a,b,1;b,a,1;Total,,4", {}, "aa aa ab ba"),
        ("3;1;1;3", {}, "31 11 13"),
        ("a;b;a", {}, "ab ba"),
        ("a > b;b > a > a", {}, "ab ba aa"),
        ("route;a->b;b->b", {}, "ab bb"),
        ("y,id;y,1;n,1", {"state": "y"}, "yn"),
        ("level;1;2;2", {}, "12 22"),
        ("id,region,age,y1,y2,y3;1,north,34,a,b,b;2,south,51,a,a,b", {"wide": True}, "ab bb aa ab"),
        ("Nov,Dec,Jan,freq;a,b,b,2;b,a,,1", {"wide": True}, "ab ab bb bb ba"),
        ("before,after;a,b;b,b", {"wide": True}, "ab bb"),
        ("id,state,was,remark;1,a,,new;1,b,a,;1,a,b,b;1,c,a,called", {}, "ab ba ac"),
        ("id,state,then;1,a,b;1,b,;2,b,b;2,b,", {}, "ab bb"),
        ("id,born,sex,state;1,1980-01-01,2,1;1,1980-01-01,2,2;2,1970-01-01,1,2;2,1970-01-01,1,2", {}, "12 22"),
        ("id,state,next_state,age;1,a,b,30;2,b,b,41;3,b,b,25", {}, "ab bb bb"),
    ],
)
def test_what_is_certain_is_read_and_traits_do_not_stop_a_file(saved, text, options, expected):
    assert steps(saved(text), **options) == Counter(expected.split())


@pytest.mark.parametrize(
    ("text", "options", "cause", "remedy", "expected"),
    [
        ("0;1;0;1", {}, "may be a header", {"state": "0"}, "10 01"),
        ("mood;a;b", {}, "may be a header", {"state": "mood"}, "ab"),
        ("1,2;2,2;1,1", {"wide": True}, "may be a header", {"state": ["1", "2"]}, "22 11"),
        ("id,sex,y1,y2;1,1,1,2;2,2,2,2", {"wide": True}, "'sex'. may hold states", {"state": ["y1", "y2"]}, "12 22"),
        ("s1,a1,s2,a2;a,x,b,y", {"wide": True}, "'a1', 'a2'. may hold states", {"state": ["s1", "s2"]}, "ab"),
        ("town,pre,post;x,a,b;y,b,b", {"wide": True}, "'town'", {"state": ["pre", "post"]}, "ab bb"),
        ("2031,2030;a,b", {"wide": True}, "out of order", {"state": ["2030", "2031"]}, "ba"),
        ("t1,t10,t2;a,c,b", {"wide": True}, "out of order", {"state": ["t1", "t2", "t10"]}, "ab bc"),
        ("y1,y2,cases;a,b,2;b,b,1", {"wide": True}, "'cases' may count", {"weight": "cases"}, "ab ab bb"),
        ("f,t,state;1,1,a;2,1,b;1,2,b;2,2,b", {"episode": False}, "same time", {"episode": "f"}, "ab bb"),
        ("step,state,done;0,a,0;1,b,1;0,b,1", {}, "same time", {"time": False}, "ab bterminated bterminated"),
        ("id,t,state;1,1,a;1,1,b;1,2,c", {}, "same time", {"time": False}, "ab bc"),
        ("id,state,x;1,a,b;2,b,b", {"ignore": "x"}, "no episode has two", {"episode": False}, "ab"),
        ("state,n;a,1;b,2", {"weight": "n"}, "weight changes", {"weight": False}, "ab"),
        ("user,session,state;1,1,a;1,1,b;1,2,a", {}, "any of", {"episode": ["user", "session"]}, "ab"),
        (
            "id,wave,state;1,1,a;1,2,a;1,3,a;2,2,b;2,3,b",
            {"ended": "early"},
            "'wave' may say when",
            {"time": "wave"},
            "aa aa bb",
        ),
    ],
)
def test_each_remedy_gives_the_right_counts(saved, text, options, cause, remedy, expected):
    with pytest.raises(bw.ModelError, match=cause):
        bw.read_log(path := saved(text), **options)
    assert steps(path, **options | remedy) == Counter(expected.split())


@pytest.mark.parametrize(("text", "options"), [("id,state;1,a;id,state;2,b;2,a", {}), ("7,a;7,b;7,a", {"state": "a"})])
def test_a_heading_among_the_states_is_a_repeated_or_a_missing_header(saved, text, options):
    with pytest.raises(bw.ModelError, match="is also the heading"):
        bw.read_log(saved(text), **options)


@pytest.mark.parametrize("labels", [["w3", "w2", "w1"], ["Mar", "Feb", "Jan"], ["Feb-21", "Jan-21", "Dec-20"]])
def test_labels_that_run_backwards_may_be_times(labels):
    assert offers({"when": labels, "state": list("abc")})[0] == {"time": "when"}
    assert steps({"when": labels[::-1], "state": list("abc")}) == {"ab": 1, "bc": 1}


def test_dates_that_are_in_order_are_the_times(saved):
    path = saved("id,billed,state;1,2031-01-01,a;1,2031-02-01,a;1,2031-03-01,a;2,2031-03-01,a;3,2031-01-01,a")
    assert bw.read_log(path, ended="early").ended.tolist() == [False, False, True]


def test_one_note_lists_all_that_was_not_read(saved):
    path = saved("Export;id,state,remark,price;1,a,hi,2.5;1,b,,1.5")
    assert bw.read_log(path).notes == ("Not read: the columns 'remark', 'price' and line 1 of log.csv.",)


def test_individuals_that_take_turns_at_random_show_in_their_states():
    rng = np.random.default_rng(0)
    unit = rng.integers(4, size=400)
    flips = pd.Series(rng.random(400) < 0.1).groupby(unit).cumsum()
    table = {"time": np.arange(400), "line": np.take(list("wxyz"), unit), "state": np.take(["up", "down"], flips % 2)}
    assert offers(table)[0] == {"episode": "line"}


def test_a_column_that_decides_the_next_state_may_be_an_action():
    operation = np.random.default_rng(0).integers(2, size=300)
    state = np.take(["new", "worn"], np.roll(operation, 1))
    assert offers({"state": state, "op": np.take(["fix", "run"], operation)})[0] == {"action": "op"}


@pytest.mark.parametrize("keys", [(), ("id",), ("time",), ("id", "time")])
@pytest.mark.parametrize("size", [60, 12_000])
def test_random_covariates_never_stop_a_log(keys, size):
    for seed in range(5):
        rng = np.random.default_rng(seed)
        table = {"state": rng.choice(["dry", "wet"], size), "wind": rng.choice(list("NESW"), size)}
        table |= {"rain": rng.random(size), "degrees": rng.integers(40, size=size), "flag": rng.random(size) < 0.3}
        known = {"id": np.arange(size) // 6, "time": np.arange(size)}
        log = bw.read_log(table | {name: known[name] for name in keys})
        assert log.notes == ("Not read: the columns 'wind', 'rain', 'degrees', 'flag'.",)
