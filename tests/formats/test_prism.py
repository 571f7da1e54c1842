import os
from contextlib import suppress
from itertools import count

import numpy as np
import pytest
from file_models import members, random_model, rewards, transitions

import bellwright as bw

FILES = {
    "m.tra": "# Transitions (MDP)\n3 3 4\n0 0 1 1/4 go\n0 0 2 0.75 go\n0 1 0 1\n1 0 2 1 go\n",
    "m.lab": '0="init" 1="deadlock" 2="far away"\n1: 0\n2: 1 2\n',
    "m.sta": "(x,b)\n0:(-1,true)\n1:(0,false)\n2:(7,true)\n",
    "m1.srew": '# Reward structure "time"\n3 2\n0 1\n2 5\n',
    "m1.trew": '# Reward structure "time"\n3 3 3\n0 0 2 2\n0 0 1 2\n1 0 2 4\n',
    "m2.trew": "3 3 1\n0 0 1 8\n",
    "m3.srew": '# Reward structure "idle"\n3 0\n',
}
A, B, C = (-1, True), (0, False), (7, True)


def read(tmp_path, files, **options):
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    return bw.read(tmp_path / "m.tra", **options)


def test_the_files_beside_the_transitions_are_read_too(tmp_path):
    model = read(tmp_path, FILES)
    assert transitions(model) == {(A, "go"): {B: 0.25, C: 0.75}, (A, 1): {A: 1}, (B, "go"): {C: 1}, (C, 0): {C: 1}}
    assert members(model) == {"init": [B], "deadlock": [C], "far away": [C]}
    assert model.start.tolist() == [0, 1, 0]
    assert {name: list(rewards(model, name).values()) for name in model.rewards} == {
        "time": [3, 1, 4, 5],
        "reward2": [2, 0, 0, 0],
        "idle": [0, 0, 0, 0],
    }


def test_lines_may_come_in_any_order(tmp_path):
    expected = read(tmp_path, FILES)
    model = read(tmp_path, {"m.tra": "3 3 4\n0 0 2 0.75 go\n1 0 2 1 go\n0 1 0 1\n0 0 1 1/4 go\n"})
    assert (transitions(model), rewards(model, "reward2")) == (transitions(expected), rewards(expected, "reward2"))


def test_a_chain_alone_starts_in_state_0_and_its_deadlocks_stay_put(tmp_path):
    model = read(tmp_path, {"m.tra": "3 2\n0 1 0.5 east\n0 1 0.5 west\n", "m.trew": "3 1\n0 1 6\n"})
    assert transitions(model) == {(0, None): {1: 1}, (1, None): {1: 1}, (2, None): {2: 1}}
    assert members(model) == {"init": [0], "deadlock": [1, 2]}
    assert model.reward().per_pair.tolist() == [6, 0, 0]


def test_transition_rewards_may_name_their_actions_as_transitions_do(tmp_path):
    assert rewards(read(tmp_path, FILES | {"m2.trew": "3 3 1\n0 0 1 8 go\n"}), "reward2")[A, "go"] == 2


def test_the_rewards_of_a_model_with_a_numbered_name_are_left_to_it(tmp_path):
    assert not read(tmp_path, {"m.tra": "1 1\n0 0 1\n", "m1.tra": "1 1\n0 0 1\n", "m1.srew": "1 1\n0 1\n"}).rewards


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("dtmc\n0 0 1\n", "Storm's older"),
        ("# Transitions (CTMC)\n1 1 1\n0 0 0 1\n", "only a chain's file can hold rates"),
        ("2 2\n0 1 3.5\n1 0 0.2\n", "If these are rates.*CTMC"),
        ("2 2 2 1\n", "POMDP"),
        ("1 1\n0 0 [0.9,1]\n", "interval"),
        ("2 2\n0 0.5:0 0.5:1\n", "row form"),
        ("2000000000 1\n0 0 1\n", "2,000,000,000 states cannot be right"),
        ("2000000000 2000000000\n0 0 1\n", "counts 2,000,000,000 transitions, but the file holds 1"),
        ("2 2 2\n0 0 1 1\n1 1 1 1\n", "line 3: the choices of a state must count up from 0"),
        ("2 2 3\n1 0 1 0.5\n0 0 1 1\n1 0 0 0.25\n", "lines 2-4: the probabilities of state 1, action 0 sum to 0.75"),
        ("2 1 2\n0 0 0 0.5 go\n0 0 1 0.5 stay\n", "line 3: all lines of a choice must have one action"),
        ("2 2 3\n0 0 0 0.5 go\n1 0 1 1\n0 0 1 0.5\n", "line 4: all lines of a choice must have one action"),
        ("1 1\n- 1 -\n0 0 1\n", "line 2: expected an initial state from 0 to 0"),
        ("2 2\n- 1 -\n0 0 1\n1 1 x\n", "line 4: a probability must be a number"),
        ("0 1 0.5\n", "line 1: the header must give the numbers of states"),
    ],
)
def test_a_fault_in_the_transitions_is_named(tmp_path, text, message):
    with pytest.raises(bw.ModelError, match=message):
        read(tmp_path, {"m.tra": text})


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("m2.trew", "3 3 1\n0 1 2 8\n", "m2.trew, line 2: m.tra has no such transition"),
        ("m2.trew", "3 3 2\n0 0 1 8\n0 0 1 9\n", "line 3: this transition has another reward too"),
        ("m3.srew", "4 0\n", "m3.srew: this is for 4 states, but the model has 3"),
        ("m3.srew", '# Reward structure "time"\n3 0\n', "'time' is in another file too"),
        ("m1.trew", '# Reward structure "fuel"\n3 3 0\n', "is for the reward 'time', but m1.trew for 'fuel'"),
        ("m3.trew.gz", "", "m3.trew.gz is part of the model in m.tra, but is compressed"),
        ("m.bellwright", "", "m.bellwright: the file is damaged"),
        ("m.tra", "3 3 4\n- - 0 -\n" + FILES["m.tra"].partition("4\n")[2], "m.lab: its initial states are not those"),
        ("m.lab", '0="init"\n0: 1\n', "m.lab, line 2: a label must be a whole number from 0 to 0"),
        ("m.sta", "(x)\n0:(1)\n", "m.sta: this lists 1 states"),
    ],
)
def test_a_fault_in_a_file_beside_them_is_named(tmp_path, name, text, message):
    with pytest.raises(bw.ModelError, match=message):
        read(tmp_path, FILES | {name: text})


def test_writing_beside_another_model_s_files_is_refused_and_leaves_them(tmp_path):
    read(tmp_path, FILES)
    with pytest.raises(bw.ModelError, match=r"m\.sta, m1\.srew.* would be read as part of this model"):
        bw.write(random_model(0), tmp_path / "m.tra")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == FILES


def written(tmp_path, model):
    bw.write(model, tmp_path / "m.tra")
    return {path.suffix: path.read_text() for path in tmp_path.iterdir() if path.suffix != ".bellwright"}


def test_a_decision_process_is_written_as_prism_imports_it(tmp_path):
    """No comment above the counts, no keyword for a name, both built-in labels, and one reward for each choice."""
    moves, earned = [[[0.25, 0.75], [1, 0]], [[0, 1], [0, 1]]], [[[4, 0], [0, 0]], [[0, 2], [0, 0]]]
    assert written(tmp_path, bw.from_arrays(moves, earned, axes="state,action,next", actions=["max", "go"])) == {
        ".tra": "2 4 5\n0 0 0 0.25 max_2\n0 0 1 0.75 max_2\n0 1 0 1 go\n1 0 1 1 max_2\n1 1 1 1 go\n",
        ".lab": '0="init" 1="deadlock"\n0: 0\n',
        ".srew": '# Reward structure "reward"\n# State rewards\n2 0\n',
        ".trew": '# Reward structure "reward"\n# Transition rewards\n2 4 3\n0 0 0 1\n0 0 1 1\n1 0 1 2\n',
    }


def test_a_chain_s_rewards_are_written_as_those_of_its_states(tmp_path):
    files = written(tmp_path, bw.from_arrays(np.eye(2), [0, 2.5]))
    assert [files[suffix].splitlines()[2:] for suffix in (".srew", ".trew")] == [["2 1", "1 2.5"], ["2 0"]]


def test_keywords_of_prism_4_10_are_avoided_too(tmp_path):
    names = [f"{letter}{one}{other}" for letter in ("", "P", "R") for one in ("min", "max") for other in ("min", "max")]
    text = written(tmp_path, bw.from_pairs(np.ones((12, 1)), None, [0] * 12, names))[".tra"]
    assert [line.split()[-1] for line in text.splitlines()[1:]] == [f"{name}_2" for name in names]


@pytest.mark.parametrize(
    "text", ["3 1\n- 1 -\n- 2 -\n0 1 1\n", "3 1 1\r\n- - 1 -\r\n- - 2 -\r\n0 0 1 1\r\n"], ids=["chain", "choices"]
)
def test_the_transitions_may_open_with_the_initial_states(tmp_path, text):
    assert read(tmp_path, {"m.tra": text}).start.tolist() == [0, 0.5, 0.5]
    assert read(tmp_path, {"m.lab": '0="init"\n1: 0\n2: 0\n'}).start.tolist() == [0, 0.5, 0.5]


def test_a_pomdp_is_read_without_its_observations_on_request(tmp_path):
    files = {
        "m.tra": "# Transitions (POMDP)\n2 2 2 5\n- - 1 - 4\n0 0 1 1 4 go\n1 0 0 1 3\n",
        "m.trew": "2 2 1\n0 0 1 7\n",
    }
    model = read(tmp_path, files, fully_observed=True)
    assert (transitions(model), model.start.tolist()) == ({(0, "go"): {1: 1}, (1, 0): {0: 1}}, [0, 1])
    assert (model.reward().per_pair.tolist(), "only a bound" in model.notes[0]) == ([7, 0], True)


def two_actions(first, *earned):
    """PRISM's export of a chain in which two actions lead from state 0 to state 1."""
    return {
        "m.tra": f"# Transitions (DTMC)\n2 3\n0 1 {first} a\n0 1 {1 - first} b\n1 1 1\n",
        "m.trew": f"# Reward structure\n# Transition rewards\n2 {len(earned)}\n"
        + "".join(f"0 1 {r}\n" for r in earned),
    }


@pytest.mark.parametrize(
    ("files", "mean"), [(two_actions(0.5, 10), 5), (two_actions(0.25, 8, 4), 5), (two_actions(0.25, 0, 4), 3)]
)
def test_a_reward_that_prism_exported_is_paid_for_one_action_of_a_chain(tmp_path, files, mean):
    assert read(tmp_path, files).reward().per_pair.tolist() == [mean, 0]


def test_a_reward_is_refused_where_it_matters_which_action_of_a_chain_earns_it(tmp_path):
    with pytest.raises(bw.ModelError, match=r"m\.trew, line 4: .* not known which of them earn this"):
        read(tmp_path, two_actions(0.25, 10))


def test_files_beside_the_model_that_are_left_out_are_listed(tmp_path):
    others = dict.fromkeys(["m5.srew", "m.trans.rew", "m.lab.gz", "m.txt", "more.srew", "m7.tra", "m7.srew"], "")
    assert read(tmp_path, FILES | others).notes[-1] == "Not read: m.trans.rew; m5.srew."


def test_an_extension_may_be_in_either_case(tmp_path):
    model = read(tmp_path, {"m.tra": "2 1\n0 1 1 go\n", "m.LAB": '0="init"\n1: 0\n', "m.SREW": "2 1\n0 3\n"})
    assert (model.start.tolist(), model.reward().per_pair.tolist()) == ([0, 1], [3, 0])
    assert model.notes[-1] == "Not read: the names of the chain's actions."


def test_metadata_is_refused_for_a_model_that_prism_has_exported_since(tmp_path):
    bw.write(bw.from_arrays([[1.0]], states=["only"]), tmp_path / "m.tra")
    with pytest.raises(bw.ModelError, match=r"m\.bellwright: .* is for another model"):
        read(tmp_path, {"m.tra": "# Transitions (DTMC)\n1 1\n0 0 1\n"})


def test_a_model_is_not_written_over_the_numbered_rewards_of_another(tmp_path):
    files = {"m.tra": "1 1\n0 0 1\n", "m1.srew": "1 1\n0 1\n", "m2.srew": "1 1\n0 2\n"}
    read(tmp_path, files)
    with pytest.raises(bw.ModelError, match=r"m2\.srew would no longer be read with m\.tra"):
        bw.write(bw.from_arrays([[1.0]], [5]), tmp_path / "m2.tra")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == files


@pytest.mark.parametrize("step", ["fsync", "replace"])
def test_a_rewrite_that_is_interrupted_anywhere_reads_as_the_old_model_the_new_one_or_neither(
    tmp_path, monkeypatch, step
):
    def facts(model):
        return transitions(model), model.reward().per_pair.tolist(), model.start.tolist()

    def interrupted(*arguments):
        if next(calls) == stop:
            raise KeyboardInterrupt
        real(*arguments)

    old = bw.from_arrays([[1.0, 0], [0, 1]], [1, 2], states=["a", "b"]).starting_at("a")
    new = bw.from_arrays([[0, 1.0], [1, 0]], [3, 4], states=["c", "d"]).starting_at("d")
    path, real, outcomes = tmp_path / "m.tra", getattr(os, step), []
    for stop in range(12):  # noqa: B007
        bw.write(old, path)
        with monkeypatch.context() as patch, suppress(KeyboardInterrupt):
            calls = count()
            patch.setattr(os, step, interrupted)
            bw.write(new, path)
        try:
            outcomes.append([facts(old), facts(new)].index(facts(bw.read(path))))
        except bw.ModelError as error:
            outcomes.append(str(error).partition(": ")[2])
    assert set(outcomes) == {0, 1, "Bellwright was interrupted while it wrote this model. Write it again."}


def test_rates_are_not_offered_rescaling(tmp_path):
    with pytest.raises(bw.ModelError, match="If these are rates") as refusal:
        read(tmp_path, {"m.tra": "2 2\n0 1 3.5\n1 0 0.2\n"})
    assert "normalize" not in " ".join(refusal.value.problems)
