"""Compiled builds against interpreted ones. Each compilation takes a while, so one model tries many things at once."""
# ruff: noqa: RUF005

import bisect
import dataclasses
import functools
import itertools
import logging
import math
import pickle
import random
import subprocess
import sys
from enum import Enum
from fractions import Fraction
from typing import NamedTuple

import numpy as np
import pytest

import bellwright as bw
from bellwright.runtime.threads import at_most_threads
from bellwright.sources.function import recipe, store
from bellwright.sources.function.compiled import program, search


def facts(model):
    rows = model.dynamics.rows
    rewards = {
        name: (one.per_pair.tolist(), one.per_entry is None or one.per_entry.tolist(), one.is_cost)
        for name, one in model.rewards.items()
    }
    arrays = [model.dynamics.first_pair, model.dynamics.pair_row, *rows, model.pair_action, model.terminal, model.start]
    sets = {name: mask.tolist() for name, mask in model.sets.items()}
    return list(model.states), list(model.actions), [one.tolist() for one in arrays], list(rewards.items()), sets


@pytest.fixture
def handovers(monkeypatch):
    """The blocks that compiled code left to the interpreter."""
    blocks, finish = [], search.CompiledSearch._block

    def spy(self, start, stop, found):
        if found is None:
            blocks.append(start)
        return finish(self, start, stop, found)

    monkeypatch.setattr(search.CompiledSearch, "_block", spy)
    return blocks


def both_ways(*arguments, **options):
    compiled = bw.from_function(*arguments, compile=True, **options)
    assert facts(compiled) == facts(bw.from_function(*arguments, compile=False, **options))
    return compiled


class Machine(NamedTuple):
    wear: int
    mode: str
    is_late: bool = False


DAMAGE = {0: 0.5, 1: 0.25, 3: 0.25}
PRICES = {"run": 0, "repair": 2.5, "scrap": 7}
SPEEDS = [[1, 2], [3], [4, 5, 6]]


def clamp(level, most=9):
    return min(max(level, 0), most)


def worn(machine, by):
    return machine._replace(wear=clamp(machine.wear + by), is_late=by > 1)


def choices(machine):
    if machine.mode == "gone":
        return []
    return ["run"] + (["repair", "scrap"] if machine.wear in (3, 4, 9) else [])


def operate(machine, action):
    outcomes = []
    if action == "scrap":
        return [(1, Machine(0, "gone"))]
    if action == "repair":
        outcomes.append((0.0, Machine(-1, "never"), {"never": math.inf}))
        return outcomes + [(1, Machine(wear=0, mode="mended"), {"upkeep": PRICES[action]})]
    for damage, probability in DAMAGE.items():
        made = SPEEDS[machine.wear % 3][-1]
        outcomes.append((probability, worn(machine, damage), {"upkeep": PRICES.get(action, 1), "units made": made}))
    return outcomes


def test_named_tuples_text_dicts_and_named_rewards_are_compiled(handovers):
    sets = {"late": lambda machine: machine.is_late}
    model = both_ways(Machine(0, "new"), choices, operate, costs=["upkeep"], sets=sets)
    assert not handovers
    assert [(name, one.is_cost) for name, one in model.rewards.items()] == [("upkeep", True), ("units made", False)]
    assert repr(model.states[1]) == "Machine(wear=1, mode='new', is_late=False)"
    assert [model.states.find(one) for one in [(1, "new", False), (1, "old", False), 7, [1]]] == [1, -1, -1, -1]


def test_tuples_comprehensions_and_nested_functions_are_compiled(handovers):
    rates, size = (0.125, 0.25, 0), 3

    def step(queues, served):
        def changed(i, by):
            lengths = list(queues)
            lengths[i] += by
            return tuple(max(0, min(length, size)) for length in lengths)

        first, *others = queues
        cost = sum(length**2 for length in others) + any(length == size for length in queues) + sum(queues) / 2
        yield from [(rate, changed(i, 1), cost) for i, rate in enumerate(rates)]
        yield 0.125, (*others, first), cost
        yield 1 - sum(rates) - 0.125, queues[:served] + (0,) + queues[served + 1 :], 0

    both_ways((0, 0, 0), lambda queues: [i for i, length in enumerate(queues) if length or not i], step)
    assert not handovers


class Light(Enum):
    RED, GREEN = 1, 2


@dataclasses.dataclass(frozen=True)
class Crossing:
    cars: int
    light: Light
    share: float = 0.0


class Road:
    def __init__(self):
        self.cuts, self.flow = [1, 2, 4], np.arange(12, dtype=np.int32).reshape(6, 2)
        self.levels = np.array([0.5, 0.5, 1.25, 2, np.nan])

    def step(self, scale, state, light):
        match light:
            case Light.RED:
                cars = state.cars
            case _:
                cars = max(state.cars - 2, 0)
        pay = bisect.bisect(self.cuts, cars) + self.flow[cars, 1] * scale + math.sqrt(cars) + np.clip(cars, 1, 3)
        pay += 10 * np.searchsorted(self.cuts, cars) + 100 * np.searchsorted(self.levels, cars / 2)
        for first, second in itertools.product(range(2), repeat=2):
            share = round(min(state.share + 0.1 * first, 0.3), 1)
            later = dataclasses.replace(state, cars=min(cars + second, 5), light=light, share=share)
            yield math.comb(2, 1) / 8, later, pay if light is Light.RED else -pay


def test_dataclasses_enums_methods_and_library_functions_are_compiled(handovers):
    both_ways(Crossing(0, Light.RED), Light, functools.partial(Road().step, 0.5))
    assert not handovers


@dataclasses.dataclass
class Shop:
    capacity: int
    demand: np.ndarray
    prices: dict


def orders(stock, shop):
    return range(shop.capacity - stock + 1) if stock != shop.prices["closing"] else ()


def restock(stock, order, shop):
    return stock + order, -shop.prices["unit"] * order


def sell(shelf, shop):
    for wanted, probability in enumerate(shop.demand):
        yield probability, max(shelf - wanted, 0), shop.prices["sale"] * min(shelf, wanted)


def trade(stock, order, shop):
    shelf, paid = restock(stock, order, shop)
    return [(probability, left, paid + earned) for probability, left, earned in sell(shelf, shop)]


def random_shop(seed):
    rng = np.random.default_rng(seed)
    prices = {"unit": rng.random(), "sale": 5 * rng.random(), "closing": int(rng.integers(1, 40))}
    return Shop(int(rng.integers(2, 25)), rng.dirichlet(np.ones(rng.integers(1, 12))), prices)


@pytest.fixture(params=["small", "large"])
def size(request, monkeypatch):
    """Whether models count as large, and come in many blocks on three threads."""
    if request.param == "large":
        monkeypatch.setattr(store, "SMALL_MODEL", 5)
        monkeypatch.setattr(search, "BLOCK", 60)
        monkeypatch.setattr(search, "NARROW", 30)
        bw.set_threads(3)
    yield request.param
    bw.set_threads(None)


@pytest.mark.parametrize("options", [{"step": trade}, {"step": sell, "after": restock}], ids=["plain", "after"])
def test_other_parameters_give_the_interpreters_model_without_compiling(size, options):
    model = both_ways(0, orders, parameters=random_shop(0), **options)
    compilations = program._machine_code.cache_info().misses
    for seed in range(1, 12):
        interpreted = bw.from_function(0, orders, parameters=random_shop(seed), compile=False, **options)
        assert facts(model.with_parameters(random_shop(seed))) == facts(interpreted)
        with at_most_threads(1):
            assert facts(model.with_parameters(random_shop(seed))) == facts(interpreted)
    assert program._machine_code.cache_info().misses == compilations


@pytest.mark.parametrize("seed", range(4))
def test_merged_probabilities_and_mean_rewards_are_the_exact_ones_rounded(size, seed):
    shop = random_shop(seed)
    model = bw.from_function(0, orders, trade, parameters=shop, compile=True)
    matrix, rewards, states, actions = model.to_arrays()
    for row, reward, state, action in zip(matrix.toarray(), rewards, states, actions, strict=True):
        if action < 0:
            continue
        exact, mean, largest = [Fraction(0)] * model.n_states, Fraction(0), 0
        for probability, successor, earned in trade(model.states[state], model.actions[action], shop):
            exact[model.states.index(successor)] += Fraction(probability)
            mean, largest = mean + Fraction(probability) * Fraction(earned), max(largest, abs(earned))
        assert row == pytest.approx([float(one) for one in exact], rel=1e-15, abs=0)
        assert abs(reward - mean) <= 1e-15 * largest


def test_a_large_model_gets_each_outcomes_reward_back_from_what_the_functions_were(monkeypatch):
    shop = random_shop(3)
    small = bw.from_function(0, orders, trade, parameters=shop)
    monkeypatch.setattr(store, "SMALL_MODEL", 5)
    large = bw.from_function(0, orders, trade, parameters=shop, compile=True).starting_at(0)
    shop.demand[:], shop.prices["sale"] = 0, 100
    assert large.reward().per_entry is None
    outcomes = small.reward().per_entry.tolist()
    assert large.with_outcomes().reward().per_entry.tolist() == outcomes
    assert pickle.loads(pickle.dumps(large)).reward().per_entry.tolist() == outcomes
    policy = bw.solve(small, bw.Discounted(0.9)).policy
    assert large.under(policy).reward().per_entry.tolist() == small.under(policy).reward().per_entry.tolist()
    logs = [bw.simulate(model, policy, episodes=5, steps=9, seed=1).table() for model in (small, large)]
    assert logs[0].equals(logs[1])


def hazards(state, trouble):
    """A long, thin chain that does something at state 2,500 which compiled code cannot do as Python does."""
    here, items = trouble if state == 2500 else 0, [1, 2]
    if here != 1:
        reward = 0.5
    if here == 2:
        reward = (state * 2**52 * 2**20 + 1) % 1000
    elif here == 3:
        reward = (state - 2498) ** (2499 - state)
    elif here == 4:
        reward = items[state]
    elif here == 5:
        reward = SPEEDS[1][state - 2499]
    elif here == 6:
        reward = 1 / (state - 2500)
    elif here == 7:
        reward = math.log(2500 - state)
    elif here == 8:
        reward = DAMAGE[state]
    elif here == 9:
        reward = int(state * 1e300) % 7
    elif here == 10:
        reward = BYTES[state - 2499] * 2
    elif here == 11:
        reward = BYTES[state]
    elif here == 12:
        raise LookupError(f"no rule for {state}")
    elif here == 14:
        yield 1, 0, {"bonus": 1}
        return
    elif here == 15:
        reward = (2**53 + state - 2499) - 2**53
    if state < 3000:
        yield 1 + (here == 16), state + 1, 0 if trouble == 14 else reward


BYTES = np.array([1, 200], np.uint8)


@pytest.mark.filterwarnings("ignore:overflow encountered")
@pytest.mark.parametrize("trouble", [0, 2, 3, 9, 10, 14, 15])
def test_where_compiled_code_would_differ_the_interpreter_takes_over(trouble, handovers):
    both_ways(0, None, hazards, parameters=trouble)
    assert bool(handovers) == bool(trouble)


@pytest.mark.parametrize(
    ("trouble", "error"),
    [
        (1, UnboundLocalError),
        (4, IndexError),
        (5, IndexError),
        (6, ZeroDivisionError),
        (7, ValueError),
        (8, KeyError),
        (11, IndexError),
        (12, LookupError),
        (16, bw.ModelError),
    ],
)
def test_the_users_own_error_comes_with_its_arguments(trouble, error):
    with pytest.raises(error, match=r"step\(2500\)"):
        bw.from_function(0, None, hazards, parameters=trouble, compile=True)


def test_a_state_of_a_new_form_is_compiled_for_anew():
    model = both_ways(0, None, lambda state: [(1, state + (0.5 if state >= 2500 else 1))] if state < 2600 else [])
    assert model.states[2501] == 2500.5


def test_a_compiled_search_stops_at_max_states():
    with pytest.raises(bw.ModelError, match=r"more than 2,700 states.*the latest is 2700"):
        bw.from_function(0, None, hazards, parameters=0, compile=True, max_states=2700)


def test_code_that_differs_from_the_interpreter_is_caught_by_the_sample():
    levels = np.array([1, 1])

    def step(state):
        yield 1, 0, (levels[0] > state) + (levels[1] > state)  # NumPy adds booleans as `or`

    with pytest.raises(bw.ModelError, match="differs from Python for state 0"):
        bw.from_function(0, None, step, compile=True)


def drift(cell, push, wall):
    for down, probability in [(0, 0.5), (1, 0.25), (-1, 0.25)]:
        yield probability, (min(max(cell[0] + down, 0), wall), (cell[1] + push) % 5), cell[0] * push


def test_a_grid_is_the_list_of_its_states(size, monkeypatch):
    monkeypatch.setattr(program, "COMPILED_SET", 0)
    grid, options = (
        bw.Grid(depth=200, lane=5),
        {"parameters": 199, "sets": {"deep": lambda cell, wall: cell[0] == wall}},
    )
    model = both_ways(grid, [0, 1], drift, **options)
    assert facts(model) == facts(
        bw.from_function(list(itertools.product(range(200), range(5))), [0, 1], drift, **options)
    )
    with pytest.raises(bw.ModelError, match=r"step\(\(199, 0\), 0\).*depth is 200, but must be .* from 0 to 199"):
        model.with_parameters(200)


def test_what_a_function_refers_to_is_read_anew_for_each_build():
    jumps, last = [2], 4

    def step(state):
        for jump in jumps:
            yield 1 / len(jumps), min(state + jump, last)

    assert both_ways(0, None, step).states == [0, 2, 4]
    jumps.append(3)
    last = 5
    assert both_ways(0, None, step).states == [0, 2, 3, 4, 5]


def named(state):
    yield 1, min(state + 1, 3000), len(f"{state}")


def mixed(state):
    reward = "none" if state < 0 else 1
    yield 1, 0, reward


def endless(state):
    return endless(state - 1) if state else [(1, 0)]


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (named, r"test_compiled.py, line \d+: `f'{state}'` is an expression that is not compiled"),
        (mixed, r"test_compiled.py, line \d+: in `reward = .*`, a value has one type here and another elsewhere"),
        (endless, "endless calls itself"),
        (lambda state: [(1, random.Random(0).randint(0, 1))], "calls Random of random"),
        (lambda state: [(1, "end")], "in the states, .* int and str"),
        (eval("lambda state: [(1, 0)]"), "Python kept no source"),
    ],
)
def test_insisting_on_compiling_says_what_stands_in_the_way(step, message):
    with pytest.raises(bw.ModelError, match=message):
        bw.from_function(0, None, step, compile=True)


def test_a_long_build_that_cannot_be_compiled_says_why_in_one_line(monkeypatch, caplog):
    monkeypatch.setattr(recipe, "COMPILING_SECONDS", 0)
    monkeypatch.setattr(recipe, "TRANSLATING_SECONDS", 0)
    with caplog.at_level(logging.WARNING, "bellwright"):
        bw.from_function(0, None, named)
        assert not caplog.messages
        monkeypatch.setattr(recipe, "QUIET_SECONDS", 0)
        assert bw.from_function(0, None, named).n_states == 3001
    (line,) = caplog.messages
    assert "test_compiled.py, line" in line


def test_a_small_model_does_not_load_numba():
    code = "import sys, bellwright as bw; bw.examples.tandem_queues(); sys.exit('numba' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], env={"PYTHONPATH": ":".join(sys.path)}).returncode == 0


SQUARE = np.arange(9.0).reshape(3, 3)


def misshapen(state, trouble):
    size, own = 3 - (state == 2500), np.zeros(3)
    if trouble == 0:
        own[0] = SQUARE[np.ones(size) > 0].sum()
    elif trouble == 1:
        own[0] = SQUARE[1, np.ones(size) > 0].sum()
    elif trouble == 2:
        own[np.ones(size) > 0] = 1
    else:
        own += np.ones(6 - size)
    yield 1, min(state + 1, 3000), own[0]


@pytest.mark.parametrize(("trouble", "error"), [(0, IndexError), (1, IndexError), (2, IndexError), (3, ValueError)])
def test_an_array_of_the_wrong_shape_raises_numpys_error(trouble, error):
    with pytest.raises(error, match=r"step\(2500\)"):
        bw.from_function(0, None, misshapen, parameters=trouble, compile=True)


@pytest.mark.parametrize(
    "late",
    [
        lambda k: np.fill_diagonal(SQUARE, k) or 0,
        lambda k: np.ascontiguousarray(SQUARE[k]).fill(0) or 0,
        lambda k: np.outer(SQUARE[k], SQUARE[k], SQUARE).sum(),
        lambda k: np.dot(SQUARE[k], SQUARE, out=SQUARE[k]).sum(),
        lambda k: SQUARE[k].flat[5],
        lambda k: np.take_along_axis(SQUARE[k], np.arange(4), 0).sum(),
        lambda k: SQUARE.take(np.arange(4), k).sum(),
    ],
)
def test_what_numba_would_write_to_a_constant_or_read_past_its_end_is_not_compiled(late):
    def step(state):
        yield 1, state, late(state[0] - 2499) if state[0] == 2500 else 0.0

    with pytest.raises(bw.ModelError, match="cannot be compiled"):
        bw.from_function(bw.Grid(x=3000), None, step, compile=True)
