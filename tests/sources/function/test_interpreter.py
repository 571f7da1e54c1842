import sys
from dataclasses import dataclass
from enum import Enum
from fractions import Fraction
from itertools import product

import numpy as np
import pytest

import bellwright as bw
from bellwright.sources.function import recipe, search, store


def pairs_of(model):
    """{(state, action): (reward, {next state: probability})}"""
    matrix, rewards = model.dynamics.pair_rows().matrix(model.n_states).toarray(), model.reward().per_pair
    return {
        (model.states[state], model.action_of(pair)): (
            round(rewards[pair], 12),
            {model.states[j]: round(matrix[pair, j], 12) for j in np.flatnonzero(matrix[pair])},
        )
        for pair, state in enumerate(model.dynamics.pair_state)
    }


def test_only_reachable_states_are_found_and_those_without_actions_end_the_process():
    def step(state, action):
        yield Fraction(1, 4), state + action, 8
        yield 0.75, 0
        yield 0, 99, 1

    model = bw.from_function(0, lambda state: [2] if state < 3 else [], step, sets={"high": lambda state: state > 1})
    assert pairs_of(model) == {(0, 2): (2, {0: 0.75, 2: 0.25}), (2, 2): (2, {0: 0.75, 4: 0.25}), (4, None): (0, {4: 1})}
    assert model.terminal.tolist() == [False, False, True]
    assert model.start.tolist() == [1, 0, 0]
    assert model.sets["high"].tolist() == [False, True, True]


def test_repeated_outcomes_add_up_but_keep_rewards_that_differ():
    model = bw.from_function("a", ["go"], lambda s, a: [(0.25, "a", 4), (0.5, "a", 0), (0.25, "a", 4)], costs=True)
    assert model.dynamics.rows.probabilities.tolist() == [0.5, 0.5]
    assert model.reward("cost").per_entry.tolist() == [0, 4]
    assert model.reward("cost").is_cost


def test_a_chain_of_dataclasses_needs_no_actions_or_rewards():
    @dataclass(frozen=True)
    class Clock:
        hour: int

    model = bw.from_function(Clock(0), None, lambda clock: [(1, Clock(clock.hour + 1))] if clock.hour < 2 else [])
    assert model.states == [Clock(0), Clock(1), Clock(2)]
    assert model.terminal.tolist() == [False, False, True]
    assert not model.rewards


@pytest.mark.parametrize(
    ("start", "expected"),
    [((0, 1), {(0, 1): 1}), ([3, 1, 3, 2], {3: 0.5, 1: 0.25, 2: 0.25}), ({"b": 0.9, "a": 0.1}, {"b": 0.9, "a": 0.1})],
)
def test_the_start_is_a_state_a_list_or_a_distribution(start, expected):
    model = bw.from_function(start, None, lambda state: [(1, state)])
    assert list(zip(model.states, model.start, strict=True)) == list(expected.items())


@pytest.mark.parametrize("options", [{}, {"after": min}, {"after": min, "vectorized": True}])
def test_a_start_without_actions_is_a_model_of_one_terminal_state(options):
    assert bw.from_function("end", [], min, **options).terminal.tolist() == [True]


def test_a_remainder_that_rounds_below_zero_is_no_outcome():
    assert 1 - 0.9 - 0.1 < 0
    assert bw.from_function(0, None, lambda s: [(0.9, 0), (0.1, 1), (1 - 0.9 - 0.1, 2)]).states == [0, 1]


def test_numpy_numbers_become_plain_labels():
    model = bw.from_function((0, "a"), lambda s: [np.int64(1)], lambda s, a: [(1, (np.minimum(s[0] + a, 1), "a"))])
    assert repr((model.states, model.actions)) == "([(0, 'a'), (1, 'a')], [1])"


def test_a_dict_meant_as_one_state_is_refused():
    with pytest.raises(bw.ModelError, match="A dict is read as a distribution"):
        bw.from_function({"stock": 3, "day": 0}, None, lambda s: [(1, s)])


def test_weights_are_accepted_with_normalize():
    model = bw.from_function(0, ["go"], lambda s, a: [(3, 0, 4), (1, 1, 0)], normalize=True)
    assert pairs_of(model)[0, "go"] == (3, {0: 0.75, 1: 0.25})


@pytest.mark.parametrize(
    ("actions", "step", "message"),
    [
        (["go"], lambda s, a: [(0.9, 0, 0)], r"state 0, action 'go' sum to 0\.9"),
        (["go"], lambda s, a: [], r"step\(0, 'go'\) gave no outcomes"),
        (["go"], lambda s, a: [(0, 1, 0)], "sum to 0,"),
        (["go"], lambda s, a: 5, r"step\(0, 'go'\) gave 5"),
        (["go"], lambda s, a: None, r"step\(0, 'go'\) gave None"),
        (["go"], lambda s, a: {(1, 0): 0.5}, "gave a dict"),
        (["go"], lambda s, a: (1.0, 0, 0), "return a list of them"),
        (["go"], lambda s, a: [("left", 1.0, 0)], "probability is not a number"),
        (["go"], lambda s, a: [(-0.5, 0, 0), (1.5, 0, 0)], "probability is not a number from 0 to 1"),
        (["go"], lambda s, a: [(np.nan, 0, 0)], "probability is not a number"),
        (["go"], lambda s, a: [(1, [0], 0)], "next state cannot be hashed"),
        (["go"], lambda s, a: [(1, 0, "5")], "reward is not a number"),
        (["go"], lambda s, a: [(1, 0, np.inf)], "must be a finite number"),
        (["go"], lambda s, a: [(1, s + 1, 0)], "more than 50 states.*the latest is 50"),
        (["go", "go"], lambda s, a: [(1, 0, 0)], "given twice"),
        ([["go"]], lambda s, a: [(1, 0, 0)], "action .* cannot be hashed"),
        (lambda s: "go", lambda s, a: [(1, 0, 0)], r"actions\(0\) gave 'go'"),
        (lambda s: None, lambda s, a: [(1, 0, 0)], "empty list where the process ends"),
        (3, lambda s, a: [(1, 0, 0)], "actions must be"),
    ],
)
def test_a_faulty_function_is_refused_with_the_call_and_the_cause(actions, step, message):
    with pytest.raises(bw.ModelError, match=message):
        bw.from_function(0, actions, step, max_states=50)


def test_an_error_in_the_users_code_keeps_its_type_and_gains_the_call():
    def step(state, action):
        yield 1, state + 1, len(None) if state == 2 else 0

    with pytest.raises(TypeError, match=r"This happened in step\(2, 'go'\)"):
        bw.from_function(0, ["go"], step)


def test_progress_shows_only_on_a_terminal(monkeypatch, capsys):
    monkeypatch.setattr(recipe, "QUIET_SECONDS", 0)
    bw.from_function(0, None, lambda state: [(1, 0)])
    assert capsys.readouterr().err == ""
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    bw.from_function(0, None, lambda state: [(1, 0)])
    assert "states so far" in capsys.readouterr().err


def orders(state):
    return range(4 - state[0], -1, -1) if state[1] != "shut" else []


def after(state, order):
    return (state[0] + order, state[1]), -2.0 * order


def sales(shelf):
    yield 0.5, (shelf[0], "busy"), 0
    yield 0.4, (max(shelf[0] - 2, 0), 7), 3 * min(shelf[0], 2)
    yield 0.1, (0, "shut"), 0


@pytest.mark.parametrize("batch", [3, 1000])
@pytest.mark.parametrize("vectorized", [False, True])
def test_states_after_the_decision_give_the_same_model_with_one_row_each(vectorized, batch, monkeypatch):
    def step(state, order):
        shelf, reward = after(state, order)
        return [(probability, successor, reward + more) for probability, successor, more in sales(shelf)]

    monkeypatch.setattr(search, "FIRST_BLOCK", batch)
    calls = []
    model = bw.from_function((0, 7), orders, lambda s: calls.append(s) or sales(s), after=after, vectorized=vectorized)
    assert pairs_of(model) == pairs_of(bw.from_function((0, 7), orders, step))
    assert len(calls) == len(set(calls)) == 10
    assert model.dynamics.rows.n_rows == 10 + 1


def test_vectorized_actions_may_be_rows_of_numbers():
    model = bw.from_function(
        0, [(1, 0), (0, 2)], lambda s: [(1, s)], after=lambda s, a: (a[:, 0], a.sum(axis=1)), vectorized=True
    )
    assert pairs_of(model)[0, (0, 2)] == (2, {0: 1})
    assert pairs_of(model)[0, (1, 0)] == (1, {1: 1})


@pytest.mark.parametrize(
    ("actions", "after", "vectorized", "message"),
    [
        ([1], lambda s, a: 0, False, "after must return"),
        ([1], lambda s, a: ([0], 0), False, "cannot be hashed"),
        ([1], lambda s, a: (0, None), False, "not a number"),
        ([1, 2], lambda s, a: (0, np.zeros(3)), True, "each of the 2 actions"),
        ([1, 2], lambda s, a: (0, np.array([0, np.nan])), True, "state 0, action 2 has the reward nan"),
        (["a"], lambda s, a: (0, 0), True, "actions that are numbers"),
        ([1], None, True, "applies to after="),
    ],
)
def test_a_faulty_state_after_the_decision_is_refused(actions, after, vectorized, message):
    with pytest.raises(bw.ModelError, match=message):
        bw.from_function(0, actions, lambda s: [(1, 0)], after=after, vectorized=vectorized)


def test_an_iterator_or_an_enum_stands_for_its_members():
    light = Enum("Light", "red green")
    model = bw.from_function(light, light, lambda state, action: [(1, action, 0)])
    assert model.states == model.actions == [light.red, light.green]
    for start in (product([0, 1], [2]), {(0, 2): "a", (1, 2): "b"}.keys()):
        assert bw.from_function(start, None, lambda state: [(1, state)]).states == [(0, 2), (1, 2)]


def test_outcomes_that_a_generator_returns_do_not_pass_for_the_end_of_a_chain():
    def step(state):
        if state == 1:
            return [(1, 0)]
        yield 1, 1

    with pytest.raises(bw.ModelError, match=r"step\(1\) returned .* Yield each outcome"):
        bw.from_function(0, None, step)


@pytest.mark.parametrize(
    ("sets", "message"),
    [([0], "sets must be a dict"), ({"goal": [7]}, r"sets\['goal'\]"), ({"goal": len}, r"sets\['goal'\]")],
)
def test_a_faulty_set_is_named(sets, message):
    with pytest.raises((bw.ModelError, TypeError), match=message):
        bw.from_function(0, None, lambda state: [(1, 0)], sets=sets)


@pytest.mark.parametrize(
    "step",
    [
        lambda s: (np.array([0.2, 0.3, 0.5]), np.arange(3), np.ones(3)),
        lambda s: [(np.array([0.5, 0.5]), np.arange(2), np.ones(2))],
    ],
)
def test_arrays_of_outcomes_are_refused_with_the_way_to_give_them(step):
    with pytest.raises(bw.ModelError, match=r"return zip\(probabilities, next_states, rewards\)"):
        bw.from_function(0, None, step)


@pytest.mark.parametrize(
    ("actions", "step"),
    [
        (["go"], lambda draw: lambda s, a: [(1, draw(5))]),
        (["go"], lambda draw: lambda s, a: [(1, 0, draw(10**9))]),
        (None, lambda draw: lambda s: [(1, min(s + 1, 9))] if draw(2) or s == 0 else []),
    ],
)
def test_a_function_that_draws_its_outcomes_is_refused(actions, step):
    with pytest.raises(bw.ModelError, match="must be deterministic"):
        bw.from_function(range(10), actions, step(np.random.default_rng(0).integers))


@pytest.mark.parametrize("vectorized", [False, True])
def test_named_rewards_are_0_where_they_are_left_out(vectorized):
    def step(shelf):
        return [(0.5, 0, {"sales": 4 * shelf}), (0.5, 0, 0)]

    options = {"after": lambda s, order: (order, {"bill": 3 * order}), "vectorized": vectorized}
    model = bw.from_function(0, [0, 1], step, costs="bill", **options)
    assert {name: (one.per_pair.tolist(), one.is_cost) for name, one in model.rewards.items()} == {
        "bill": ([0, 3], True),
        "sales": ([0, 2], False),
    }


@pytest.mark.parametrize(
    ("second", "costs", "message"), [(1, False, "others are plain numbers"), (0, ["bil"], "costs names 'bil'")]
)
def test_named_rewards_that_do_not_fit_are_refused(second, costs, message):
    with pytest.raises(bw.ModelError, match=message):
        bw.from_function(0, None, lambda s: [(0.5, 0, {"bill": 1}), (0.5, 0, second)], costs=costs)


def test_parameters_are_copied_and_reach_every_function():
    given = {"last": 2, "pay": np.array([5.0])}
    model = bw.from_function(
        0,
        lambda s, p: ["on"] if s < p["last"] else [],
        lambda s, a, p: [(1, s + 1, p["pay"][0])],
        sets={"end": lambda s, p: s == p["last"]},
        parameters=given,
    ).starting_at(1)
    given["last"], given["pay"][0] = 3, 7
    other = model.with_parameters(given)
    assert (model.reward().per_pair.tolist(), other.reward().per_pair.tolist()) == ([5, 5, 0], [7, 7, 7, 0])
    assert (other.sets["end"].tolist(), other.start.tolist()) == ([False, False, False, True], [0, 1, 0, 0])
    with pytest.raises(bw.ModelError, match="has no parameters"):
        bw.examples.forest().with_parameters(given)


def test_a_model_gives_its_arrays_back_as_from_pairs_takes_them():
    model = bw.examples.inventory(5)
    again = bw.from_pairs(*model.to_arrays(), states=model.states, actions=model.actions)
    assert pairs_of(again) == pairs_of(model)


@pytest.mark.parametrize(
    ("actions", "step", "message"),
    [
        (["go"], lambda s, a: [(0.9 if s == 7 else 1, (s + 1) % 50, 0)], r"state 7, action 'go' sum to 0\.9"),
        (["go"], lambda s, a: [(1, (s + 1) % 50, np.inf if s == 7 else 0)], "state 7, action 'go' has the reward inf"),
        (["go"], lambda s, a: [(float(s != 7), (s + 1) % 50, 0)], "state 7, action 'go' sum to 0,"),
        (["go", "go"], lambda s, a: [(1, (s + 1) % 50, 0)], "given twice"),
    ],
)
def test_a_large_model_is_checked_like_a_small_one(actions, step, message, monkeypatch):
    monkeypatch.setattr(store, "SMALL_MODEL", 3)
    monkeypatch.setattr(search, "FIRST_BLOCK", 30)
    with pytest.raises(bw.ModelError, match=message):
        bw.from_function(0, actions, step)


def test_a_large_model_is_rescaled_like_a_small_one(monkeypatch):
    def build():
        return bw.from_function(0, None, lambda s: [(0.333, 0, 1), (0.333, 0, 2), (0.333, 1, 6)], normalize=True)

    small = build()
    monkeypatch.setattr(store, "SMALL_MODEL", 3)
    assert pairs_of(build()) == pairs_of(small)
    assert build().notes == small.notes == ("2 rows were rescaled to sum to 1.",)


def test_a_model_that_will_not_fit_is_refused_with_what_it_needs(monkeypatch):
    monkeypatch.setattr(store, "SMALL_MODEL", 3)
    monkeypatch.setattr(store, "CHECKED_BYTES", 1000)
    monkeypatch.setattr(store, "available_bytes", lambda: 1e3)
    with pytest.raises(bw.ModelError, match=r"needs about 0\.032 GB, and .* are free"):
        bw.from_function(bw.Grid(a=1000, b=1000), None, lambda s: [(1, s, 1)], compile=False, store=True)
