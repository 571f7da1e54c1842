import re

import numpy as np
import pytest
from file_models import random_model, rewards, transitions

import bellwright as bw

PREAMBLE = "discount: 0.9\nvalues: reward\nstates: a b T\nactions: stay move\n"
MDP = PREAMBLE + "T: stay identity\nT: move uniform\n"


def read(tmp_path, text, **options):
    (tmp_path / "model.pomdp").write_text(text)
    return bw.read(tmp_path / "model.pomdp", **options)


def random_statement(rng, name, table, axes, start):
    """A statement in any of its forms, which is also carried out on a dense table."""
    depth = int(rng.integers(1, table.ndim + 1))
    index = [slice(None) if rng.random() < 0.4 else int(rng.integers(size)) for size in table.shape[:depth]]
    spelled = ["*" if i == slice(None) else rng.choice([str(i), f"{axis}{i}"]) for i, axis in zip(index, axes)]  # noqa: B905
    values = rng.integers(-4 * (name == "R"), 4, table.shape[depth:])
    forms = [(" ".join(map(str, values.ravel())), values)]
    if name != "R" and depth < 3:
        forms.append(("uniform", 1 / table.shape[2]))
    if name == "T" and depth < 3:
        forms.append(("reset", start) if depth == 2 else ("identity", np.eye(table.shape[1])))
    text, table[tuple(index)] = forms[rng.integers(len(forms))]
    return f"{name}:{' : '.join(spelled)}{rng.choice([' ', chr(10)])}{text} # a comment: 1\n"


@pytest.mark.parametrize("is_pomdp", [False, True])
def test_random_entries_overwrite_as_they_would_in_dense_tables(tmp_path, is_pomdp):
    compared = 0
    for seed in range(120):
        rng, start = np.random.default_rng(seed), np.array([0.25, 0, 0.75])
        text = "actions: a0 a1\nstates: s0 s1 s2\n" + "observations: o0 o1\n" * is_pomdp
        text += "start: 0.25 0 0.75\nT: * uniform\n" + "O: * uniform\n" * is_pomdp
        moves, seen, earned = (
            np.full((2, 3, 3), 1 / 3),
            np.full((2, 3, 2), 1 / 2),
            np.zeros((2, 3, 3, 2)[: 3 + is_pomdp]),
        )
        tables = [("T", moves, "ass"), ("R", earned, "asso"), ("O", seen, "aso")][: 2 + is_pomdp]
        for _ in range(rng.integers(10)):
            text += random_statement(rng, *tables[rng.integers(len(tables))], start)
        if not (moves.sum(2).all() and seen.sum(2).all()):
            continue
        moves /= moves.sum(2, keepdims=True)
        if is_pomdp:
            earned = np.einsum("ato,asto->ast", seen / seen.sum(2, keepdims=True), earned)
        model = read(tmp_path, text, normalize=True, fully_observed=True)
        assert model.dynamics.pair_rows().matrix(3).toarray() == pytest.approx(moves.swapaxes(0, 1).reshape(6, 3)), text
        assert model.reward().per_pair == pytest.approx((moves * earned).sum(2).T.ravel()), text
        compared += 1
    assert compared > 80


@pytest.mark.parametrize(
    ("line", "start"),
    [
        ("", [1 / 3] * 3),
        ("start: uniform", [1 / 3] * 3),
        ("start: 1", [0, 1, 0]),
        ("start: T", [0, 0, 1]),
        ("start: a b", [0.5, 0.5, 0]),
        ("start: 0 0 1", [0, 0, 1]),
        ("start:\n0.333 0.333 .333", [1 / 3] * 3),
        ("start include: 0 T", [0.5, 0, 0.5]),
        ("start exclude : a", [0, 0.5, 0.5]),
    ],
)
def test_each_way_to_give_the_start(tmp_path, line, start):
    assert read(tmp_path, f"{PREAMBLE}{line}\nT: * identity").start == pytest.approx(start)


def test_costs_the_discount_and_a_state_named_like_a_keyword(tmp_path):
    model = read(tmp_path, MDP.replace("reward", "cost") + "T: move : T : * 0 T:move:T:a 1 R: move : T : * : * +2.5")
    assert (model.discount, model.reward().is_cost, model.notes) == (0.9, True, ())
    assert (transitions(model)["T", "move"], rewards(model)["T", "move"]) == ({"a": 1}, 2.5)


@pytest.mark.parametrize("line_end", ["\r\n", "\r"])
def test_a_comment_ends_with_any_kind_of_line(tmp_path, line_end):
    model = read(tmp_path, f"{MDP}# Rewards\nR: move : a : * 2".replace("\n", line_end))
    assert rewards(model)["a", "move"] == 2


@pytest.mark.parametrize("entry", ["R: move : a : * - 2.5", "R:move:a:*-2.5", "R: move : a\n- 2.5 -2.5 -\n25e-1"])
def test_a_sign_and_a_star_are_tokens_of_their_own(tmp_path, entry):
    earned = rewards(read(tmp_path, f"{MDP}{entry}\nR: stay : b : * + 1."))
    assert (earned["a", "move"], earned["b", "stay"]) == (-2.5, 1)


def test_the_last_discount_and_kind_of_values_count(tmp_path):
    model = read(tmp_path, "discount: 0.5 values: cost " + MDP)
    assert (model.discount, model.reward().is_cost) == (0.9, False)


def test_a_pomdp_is_refused_unless_its_state_is_said_to_be_seen(tmp_path):
    with pytest.raises(bw.ModelError, match=r"(?s)\(POMDP\).*fully_observed=True"):
        read(tmp_path, "observations: 2\n" + MDP)
    assert "only a bound" in read(tmp_path, "observations: 2\n" + MDP, fully_observed=True).notes[0]


def test_a_comment_may_be_in_any_encoding_but_a_name_must_be_utf_8(tmp_path):
    (path := tmp_path / "model.mdp").write_bytes(f"# Größe\n{MDP}# Größe".encode("cp1252"))
    assert bw.read(path).n_states == 3
    path.write_bytes(MDP.replace("a b", "a Größe").encode("utf-8-sig"))
    assert bw.read(path).states == ["a", "Größe", "T"]
    for encoding, place in ("cp1252", "line 3: the byte 0xF6"), ("utf-16", "line 1: the byte 0xFF"):
        path.write_bytes(MDP.replace("a b", "a Größe").encode(encoding))
        with pytest.raises(bw.ModelError, match=f"{place} is not UTF-8"):
            bw.read(path)


def test_a_model_without_rewards_is_written_with_the_entry_that_pomdp_solve_needs(tmp_path):
    bw.write(bw.from_arrays(np.eye(2)), path := tmp_path / "model.mdp")
    assert "\nR: * : * : * 0\n" in path.read_text()
    assert not bw.read(path).rewards
    path.write_text(path.read_text().replace("* : * : * 0", "* : 1 : * 3"))
    assert bw.read(path).reward().per_pair.tolist() == [0, 3]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (MDP + "T: mvoe : a : b 1", "line 7: there is no action 'mvoe'. Did you mean 'move'"),
        (MDP + "T: move : 3 : b 1", "line 7: the number of one of the states must be a whole number from 0 to 2"),
        (MDP + "T: move : a\n0.5 0.5", r"line 7: this entry needs 3 number\(s\), and 2 follow"),
        (MDP + "T: move : a\n0.5 0.25 0", "line 8: the probabilities of state 'a', action 'move' sum to 0.75"),
        (MDP + "T: move : a identity", "line 7: 'identity' does not fit"),
        (MDP + "T: move : a : b", "line 7: expected 'T: action : state : state number'"),
        (MDP + "R: move : a : b x", "line 7: a reward must be a number"),
        (MDP + "R: move : a : b - 1\nR: move : b : b - x", r"line 8: this entry needs 1 number"),
        (MDP + "O: * uniform", "line 7: an O: entry needs 'observations:'"),
        (MDP + "discount: 0.5", "line 7: expected an entry"),
        (PREAMBLE + "T: stay identity", "state 'a', action 'move' sum to 0"),
        (PREAMBLE + "start: 0.5 0.4 0", "line 5: the start's probabilities"),
        (MDP.replace("0.9", "9"), "line 1: the discount must be"),
        (MDP.replace("a b T", "a b a"), "the name 'a' is given more than once"),
        (MDP.replace("states: a b T", ""), "no 'states:'"),
        (MDP.replace("a b T", "2000000000"), "past the limit"),
        (MDP.replace("a b T", "50000"), "2,500,050,000 probabilities .* past the limit"),
        ("observations: 2\n" + MDP + "R: * : * : * : 1 5", "the O: probabilities of action 'stay' and state 'a'"),
        ("state,action\n", "line 1: expected a keyword and a colon"),
    ],
)
def test_a_fault_is_named(tmp_path, text, message):
    with pytest.raises(bw.ModelError, match=message):
        read(tmp_path, text, fully_observed=True)


def test_a_model_that_the_format_cannot_hold_is_refused(tmp_path):
    uneven = bw.from_pairs(np.eye(2)[[0, 1, 1]], [1, 2, 3], [0, 0, 1], [0, 1, 0])
    with pytest.raises(bw.ModelError, match="state 1 has 1 of the 2"):
        bw.write(uneven, tmp_path / "model.mdp")
    several = next(model for seed in range(99) if len((model := random_model(seed)).rewards) > 1)
    with pytest.raises(bw.ModelError, match="holds one reward"):
        bw.write(several, tmp_path / "model.mdp")
    assert not list(tmp_path.iterdir())


def test_a_written_file_keeps_to_the_grammar_of_pomdp_solve(tmp_path):
    """It demands a discount, one state to start in, probabilities up to 1, and whole numbers that fit 32 bits."""
    name, unsigned = r"(?!(?:T|O|R|start|reset|cost|uniform)\b)[A-Za-z][\w-]*", r"(\d{1,9}|\d+\.\d+(e[+-]?\d+)?)"
    labels, index = rf"(\d+|{name}( {name})*)", rf"(\d+|\*|{name})"
    grammar = (
        rf"#.*\ndiscount: {unsigned}\nvalues: (reward|cost)\nstates: {labels}\nactions: {labels}\n(start: \d+\n)?"
        rf"([TR]: {index} : {index} : {index} -?{unsigned}\n)+"
    )
    extremes = bw.from_pairs([[1 + 2e-16, 0], [1e-7, 1 - 1e-7]], [3e9, -1e22], [0, 1], [0, 0])
    for model in [extremes, *(random_model(seed, every_action=True, most_rewards=1) for seed in range(30))]:
        bw.write(model, path := tmp_path / "model.mdp")
        assert re.fullmatch(grammar, text := path.read_text()), text
        assert max(map(float, re.findall(r"^T: .* (\S+)$", text, re.MULTILINE))) <= 1
