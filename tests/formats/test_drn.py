import pytest
from file_models import members, rewards, transitions

import bellwright as bw

TEXT = """// A made-up model
@type: MDP
@parameters

@reward_models
time energy
@nr_states
3
@model
state 0 [1, 0] init "two words"
//[x=0]
\taction go [0.5, 2]
\t\t1 : 1/4
\t\t2 : 0.75
\taction go [0, 3e0]
\t\t0 : 1
\taction __NOLABEL__ [0, 0]
\t\t2 : 1
state 1 [0, 0] min(a,b)
\taction 007
\t\t1 : 1
state 2
\t\t2 : 1
"""


def read(tmp_path, text, **options):
    (tmp_path / "model.drn").write_bytes(text if isinstance(text, bytes) else text.encode())
    return bw.read(tmp_path / "model.drn", **options)


@pytest.mark.parametrize(
    "text",
    [TEXT, "\ufeff" + TEXT.replace("\n", "\r\n"), TEXT.replace("\t", "  ").rstrip(), TEXT.replace("\n", " \r\r")],
    ids=["plain", "windows", "spaces", "empty lines and old line ends"],
)
def test_a_model_is_read_as_storm_means_it(tmp_path, text):
    model = read(tmp_path, text)
    assert transitions(model) == {
        (0, "go"): {1: 0.25, 2: 0.75},
        (0, "go#2"): {0: 1},
        (0, 2): {2: 1},
        (1, "007"): {1: 1},
        (2, 0): {2: 1},
    }
    assert list(rewards(model, "time").values()) == [1.5, 1, 1, 0, 0]
    assert list(rewards(model, "energy").values()) == [2, 3, 0, 0, 0]
    assert members(model) == {"init": [0], "two words": [0], "min(a,b)": [1]}
    assert model.start.tolist() == [1, 0, 0]


def test_a_repeat_s_label_never_equals_a_name_in_the_file(tmp_path):
    assert read(tmp_path, TEXT.replace("__NOLABEL__", "go#2")).actions_at(0) == ["go", "go#2'", "go#2"]


@pytest.mark.parametrize(("line", "names"), [(" time ", ["reward", "time"]), ("time  ", ["time", "reward"])])
def test_a_reward_without_a_name_keeps_its_place(tmp_path, line, names):
    assert list(read(tmp_path, TEXT.replace("time energy", line)).rewards) == names


HEADER = "@type: DTMC\n@parameters\n\n@reward_models\n\n@nr_states\n13\n@model\n"


@pytest.mark.parametrize(
    ("listed", "expected"), [("[]", {}), ("[5]", {"reward": 5}), ("[5, 6]", {"reward1": 5, "reward2": 6})]
)
def test_the_first_brackets_tell_how_many_rewards_have_no_name(tmp_path, listed, expected):
    """PRISM exports empty brackets for a model without rewards, and Storm lets any line leave them out."""
    body = "".join(f"state {state}\n\taction 0 {listed * (state == 12)}\n\t\t0 : 1\n" for state in range(13))
    assert {name: r.per_pair[12] for name, r in read(tmp_path, HEADER + body).rewards.items()} == expected


def test_an_action_s_number_is_its_label_wherever_it_stands(tmp_path):
    text = TEXT.replace("action go", "action 1").replace("action 007", "action 7")
    assert (read(tmp_path, text).actions_at(0), read(tmp_path, text).actions_at(1)) == ([1, "1#2", 2], [7])


def test_placeholders_stand_for_numbers(tmp_path):
    text = TEXT.replace("@reward", "@placeholders\n$0 : 3/4\n$1 : 8\n@reward").replace("0.75", "$0")
    model = read(tmp_path, text.replace("[0.5, 2]", "[0.5, $1]"))
    assert (transitions(model)[0, "go"][2], rewards(model, "energy")[0, "go"]) == (0.75, 8)


def test_several_initial_states_are_a_uniform_start_with_a_note(tmp_path):
    model = read(tmp_path, TEXT.replace("state 2", "state 2 init"))
    assert model.start.tolist() == [0.5, 0, 0.5]
    assert "2 initial states" in model.notes[0]


def test_normalize_rescales_a_row(tmp_path):
    assert transitions(read(tmp_path, TEXT.replace("0.75", "0.25"), normalize=True))[0, "go"] == {1: 0.5, 2: 0.5}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("MDP", "Markov Automaton", "a Markov automaton"),
        ("MDP", "Markov Automaton", "Markov automaton"),
        ("MDP", "POMDP", r"partially observed model \(POMDP\)"),
        ("MDP", "DTMC", "state 0 has several choices, but the model is a chain"),
        ("@parameters\n", "@parameters\np q", "parametric"),
        ("0.75", "[0.5, 0.8]", "interval"),
        ("0.75", "0.65", "lines 13-14: the probabilities of state 0, action 'go' sum to 0.9"),
        ("0.75", "p", "line 14: a probability must be a number"),
        ("0.75", "0,75", "line 14: expected"),
        ("1/4", "1/0", "line 13: a probability must be a number"),
        ("2 : 0.75", "3 : 0.75", "line 14: a successor must be a whole number from 0 to 2"),
        ("[0.5, 2]", "[0.5]", "line 12: the brackets must hold a number for each of the 2"),
        ("[1, 0]", "[1, 0,5]", "line 10: the brackets must hold a number for each of the 2"),
        ("state 1", "state 2", "state 2 stands where state 1 must"),
        ("\n3\n", "\n2000000000\n", "@nr_states is 2,000,000,000, but the file holds 3"),
        ("@model", "@nr_choices\n6\n@model", "@nr_choices is 6, but the file holds 5"),
        ("state 2\n\t\t2 : 1", "state 2", "line 22: this state has no transitions"),
        ("@type: MDP", "type: MDP", "line 2: a DRN header"),
    ],
)
def test_a_fault_is_named(tmp_path, old, new, message):
    with pytest.raises(bw.ModelError, match=message):
        read(tmp_path, TEXT.replace(old, new))


def test_a_windows_line_end_counts_once(tmp_path):
    with pytest.raises(bw.ModelError, match=r"line 14: a probability must be a number\.\nThe line reads '2 : p'"):
        read(tmp_path, TEXT.replace("0.75", "p").replace("\n", "\r\n"))


def test_utf_16_is_refused_by_name(tmp_path):
    with pytest.raises(bw.ModelError, match="save it again as UTF-8"):
        read(tmp_path, TEXT.encode("utf-16"))


@pytest.mark.parametrize(("old", "line"), [("go [0, 3", 15), ("energy", 6)], ids=["body", "header"])
def test_a_name_in_another_encoding_is_refused_by_its_line(tmp_path, old, line):
    with pytest.raises(bw.ModelError, match=f"line {line}: the byte 0xE9 is not UTF-8"):
        read(tmp_path, TEXT.replace(old, f"é{old}").encode("cp1252"))


@pytest.mark.parametrize("name", ["1,2", "0,0,1", "-1,x", "1:2", "a,b", "(1,2)"])
def test_an_action_s_name_runs_to_the_next_space(tmp_path, name):
    model = read(tmp_path, TEXT.replace("go [0.5", f"{name} [0.5").replace("007", name))
    assert (model.actions_at(0), model.actions_at(1)) == ([name, "go", 2], [name])
    assert rewards(model, "energy")[0, name] == 2


@pytest.mark.parametrize(
    ("names", "expected"),
    [("  ", {"reward1": 1, "reward2": 2, "reward3": 3}), ("c  a", {"a": 1, "reward": 2, "c": 3})],
)
def test_prism_lists_its_rewards_from_the_last_to_the_first(tmp_path, names, expected):
    header = f"// Exported by prism\n@type: DTMC\n@parameters\n\n@reward_models\n{names}\n@nr_states\n1\n@model\n"
    model = read(tmp_path, header + "state 0 [3, 2, 1] init\n\taction 0 [0, 0, 0]\n\t\t0 : 1\n")
    assert [(name, reward.per_pair[0]) for name, reward in model.rewards.items()] == list(expected.items())


def test_a_pomdp_is_read_without_its_observations_on_request(tmp_path):
    text = TEXT.replace("MDP", "POMDP").replace("0 [1, 0]", "0 {3} [1, 0]").replace("state 2", "state 2 {0}")
    model, plain = read(tmp_path, text, fully_observed=True), read(tmp_path, TEXT)
    assert (members(model), rewards(model, "time")) == (members(plain), rewards(plain, "time"))
    assert "only a bound" in model.notes[0]


def test_what_is_left_out_is_listed(tmp_path):
    assert read(tmp_path, TEXT).notes == ("Not read: the values of the states' variables.",)
    body = "".join(f"state {state}\n\taction {'go' if state == 5 else 0}\n\t\t0 : 1\n" for state in range(13))
    assert read(tmp_path, HEADER + body).notes == ("Not read: the names of the chain's actions.",)
    assert read(tmp_path, HEADER + body.replace("go", "0")).notes == ()
