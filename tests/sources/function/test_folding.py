"""Passes in which compiled functions write no outcome down, against the interpreter and against plain Python."""

import itertools
import math
from typing import NamedTuple

import numpy as np
import pytest

import bellwright as bw
from bellwright.runtime.threads import at_most_threads
from bellwright.sources.function.compiled import search
from bellwright.sources.function.implicit.folding import Folding
from bellwright.sources.function.implicit.pairs import Selection

GRID = bw.Grid(row=9, column=7)


class Tables(NamedTuple):
    """A random model as parameters, so that one compilation serves every seed."""

    limits: np.ndarray  # of two ranges of actions, which may be empty
    chances: np.ndarray
    rewards: np.ndarray
    powers: np.ndarray  # a negative one needs the interpreter


def tables_of(seed):
    rng = np.random.default_rng(seed)
    limits = np.sort(rng.integers(-20, 20, (*GRID.shape, 4))) * (rng.random((*GRID.shape, 1)) < 0.9)
    limits[0, 0] = 3, 5, 5, 9
    chances = rng.multinomial(4, [1 / 3] * 3, GRID.shape) / 4
    return Tables(limits, chances, rng.integers(-8, 9, (*GRID.shape, 40)) / 4, np.ones(GRID.shape, int))


def offered(state, tables):
    low, gap, resumed, high = tables.limits[state[0], state[1]]
    yield from range(resumed, high)
    for action in range(low, gap):
        if action % 7:
            yield action


def step(state, action, tables):
    row, column = state
    for k in range(3):
        earned = {"pay": tables.rewards[row, column, action] * k, "fee": 2 ** int(tables.powers[state]) * (k - action)}
        yield tables.chances[row, column, k], ((row + action * k) % 9, column), earned


def model_of(tables, **options):
    return bw.from_function(GRID, offered, step, parameters=tables, store=False, **options)


def surveyed(model):
    table = model.factors.table
    return list(model.actions), [one.tolist() for one in (*table.pairs, table.terminal)], table.facts, model.digest


@pytest.fixture
def folded(monkeypatch):
    """The states that were tallied without records, a few at a time."""
    states, tallies = [], Folding.tallies

    def spy(self, first, pairs):
        if found := tallies(self, first, pairs):
            states.extend(range(first, first + len(found[0])))
        return found

    monkeypatch.setattr(Folding, "tallies", spy)
    for name, size in ("FIRST_SKIM", 2), ("SKIM_GROWTH", 1), ("BLOCK", 64):
        monkeypatch.setattr(search, name, size)
    return states


@pytest.mark.parametrize("seed", range(8))
def test_a_survey_without_records_finds_what_the_interpreter_does(seed, folded):
    with at_most_threads(1 + seed % 2):
        compiled = model_of(tables_of(seed), compile=True)
    assert folded == list(range(len(GRID)))
    assert surveyed(compiled) == surveyed(model_of(tables_of(seed), compile=False))


@pytest.mark.parametrize("seed", range(8))
def test_the_best_of_any_selection_is_that_of_plain_python(seed):
    tables, rng = tables_of(seed), np.random.default_rng(seed)
    table, ahead = model_of(tables, compile=True).factors.table, rng.integers(-9, 9, GRID.shape) / 2
    actions = [list(offered(state, tables)) for state in GRID]
    states = np.flatnonzero([len(one) > 3 for one in actions])
    first, stride = rng.integers(2, size=len(states)), rng.integers(1, 3, len(states))
    chosen = [actions[state][a::b] for state, a, b in zip(states, first, stride, strict=True)]
    selection = Selection(states, first, np.array(list(map(len, chosen))), stride)
    found = table.best(selection, {"fee": -0.5, "pay": 2.0}, ahead.ravel())
    for state, own, best, place, second in zip(states.tolist(), chosen, *found, strict=True):
        outcomes = [step(GRID[state], action, tables) for action in own]
        worth = [sum(p * (2 * r["pay"] - r["fee"] / 2 + ahead[after]) for p, after, r in one) for one in outcomes]
        assert (best, place, second) == (max(worth), worth.index(max(worth)), sorted([-math.inf, *worth])[-2])


def test_states_that_need_the_interpreter_are_left_to_it_and_the_rest_are_folded(folded):
    tables = tables_of(0)
    tables.limits[1, 2], tables.powers[1, 2] = (1, 3, 4, 6), -1
    compiled, interpreted = model_of(tables, compile=True), model_of(tables, compile=False)
    assert GRID.find((1, 2)) not in folded
    assert len(GRID) - 1 in folded
    assert surveyed(compiled) == surveyed(interpreted)
    own, right = (bw.solve(model, bw.Horizon(4, reward="fee")).values for model in (compiled, interpreted))
    assert own.tolist() == right.tolist()


@pytest.mark.parametrize(
    ("field", "number"),
    [("rewards", np.nan), ("rewards", np.inf), ("chances", 0.0), ("chances", 0.4), ("chances", -0.25)],
)
def test_a_faulty_row_is_refused_in_the_interpreters_words(field, number, folded):
    tables, messages = tables_of(1), []
    tables.limits[7, 3], tables.chances[7, 3] = (1, 3, 4, 6), (0.5, 0.25, 0.25)
    getattr(tables, field)[7, 3] = number
    for way in True, False:
        with pytest.raises(bw.ModelError, match=r"\(7, 3\)") as refusal, np.errstate(invalid="ignore"):
            model_of(tables, compile=way)
        messages.append(str(refusal.value))
    assert messages[0] == messages[1]


def test_an_action_that_two_ranges_share_is_refused(folded):
    tables = tables_of(1)
    tables.limits[7, 3] = 1, 5, 4, 6
    with pytest.raises(bw.ModelError, match=r"\(7, 3\)"):
        model_of(tables, compile=True)


def test_rounded_probabilities_are_rescaled_and_told_of_as_in_the_interpreter():
    tables = tables_of(2)
    tables.chances[:] = 0.3333333
    compiled, interpreted = model_of(tables, compile=True), model_of(tables, compile=False)
    assert compiled.notes == interpreted.notes != ()
    assert surveyed(compiled) == surveyed(interpreted)


@pytest.mark.parametrize("actions", [[0.5, 1.5, -2.0], ["b", "a"], [(0, 1), (0, 2), (1, 3), (1, 2)]], ids=str)
def test_actions_of_any_kind_keep_their_order(actions):
    numbers = {action: i for i, action in enumerate(actions)}

    def move(state, action):
        yield 1.0, (state[0], (state[1] + 1) % 7), numbers[action] * (state[1] - 3)

    model = bw.from_function(GRID, actions, move, store=False, compile=True)
    assert list(model.actions) == actions
    policy = bw.solve(model, bw.Discounted(0.5)).policy
    assert (policy[0, 0], policy[0, 6]) == (actions[0], actions[-1])


def test_an_index_may_count_from_the_end_of_an_array_but_not_pass_it():
    prices = np.arange(63.0).reshape(GRID.shape)

    def look(state, back, reach):
        yield 1.0, state, prices[-1 - state[0], back * reach]

    model = bw.from_function(GRID, [-1], look, parameters=7, store=False, compile=True)
    assert bw.solve(model, bw.Horizon(1)).values.tolist() == np.repeat(prices[::-1, 0], 7).tolist()
    for reach in 8, -7:
        with pytest.raises(IndexError):
            model.with_parameters(reach)


def test_an_empty_array_holds_zeros_so_that_every_call_gives_the_same():
    def leftover(state, action):
        used = np.full(50, 7.0).sum()
        yield 1.0, state, used + (np.empty(50).sum() if state == (8, 5) else 0.0)

    model = bw.from_function(GRID, [0], leftover, store=False, compile=True)
    assert bw.solve(model, bw.Horizon(1)).values.tolist() == [350] * len(GRID)


def test_other_parameters_keep_no_reward_that_they_do_not_give():
    def paid(state, action, has_fee):
        if has_fee:
            yield 1.0, state, {"pay": 1.0, "fee": 2.0}
        else:
            yield 1.0, state, {"pay": 1.0}

    model = bw.from_function(GRID, [0], paid, parameters=True, store=False, compile=True)
    assert list(model.with_parameters(False).rewards) == ["pay"]


@pytest.mark.parametrize("store", [False, True])
def test_rewards_are_in_the_order_in_which_they_come_up(store):
    def late(state, action, is_on):
        if is_on and state[0] == 1:
            yield 1.0, state, {"pay": 1.0, "setup": 3.0}
        elif is_on and state[0] == 2:
            yield 1.0, state, 0
        elif is_on and state[0] > 2:
            yield 1.0, state, {"holding": 2.0}
        else:
            yield 1.0, state, {"pay": 1.0}

    def built(is_on, compile):
        return bw.from_function(bw.Grid(x=300), [0, 1], late, parameters=is_on, store=store, compile=compile)

    models = built(True, False), built(True, True), built(False, True).with_parameters(True)
    assert [list(model.rewards) for model in models] == [["pay", "setup", "holding"]] * 3
    assert len({model.digest for model in models}) == 1


def test_no_two_small_models_have_one_digest():
    def paying(state, action, pay):
        yield 1.0, state, pay[action]

    def weighing(state, action, cut):
        for reward in range(cut, 4) if action else range(cut):
            yield 1.0, state, reward

    def digest(actions, step, parameters, **options):
        options |= {"parameters": parameters, "store": False, "compile": False}
        return bw.from_function(bw.Grid(x=1), actions, step, **options).digest

    assert len({digest(range(6), paying, pay) for pay in itertools.product([0, 5], repeat=6)}) == 64
    assert len({digest(range(2), weighing, cut, normalize=True) for cut in (1, 2, 3)}) == 3
