"""Models without stored rows, and with exogenous parts, against stored ones and against fractions."""

import itertools
import pickle
import random
from fractions import Fraction
from typing import NamedTuple

import exact
import long_run
import numpy as np
import pytest
from scipy import sparse

import bellwright as bw
from bellwright.model.exogenous import Exogenous
from bellwright.runtime.limits import UNLIMITED
from bellwright.runtime.threads import at_most_threads
from bellwright.solvers.process import process_of
from bellwright.sources.function import store
from bellwright.sources.function.implicit import model as implicit
from bellwright.sources.function.implicit import q_values

GRID = bw.Grid(mood=2, stock=3)
WAYS = [{"compile": compile, "store": store} for compile in (False, True) for store in (True, False)]
DISCOUNTED = bw.Discounted(0.9)


class Tables(NamedTuple):
    """A random model as parameters, so that one compilation serves every seed."""

    offered: np.ndarray
    chances: np.ndarray
    stocks: np.ndarray
    moods: np.ndarray
    rewards: np.ndarray


def tables_of(seed, *, keeps_mood=False, is_dyadic=True, most_actions=3):
    """Dyadic numbers are merged without rounding, so that every way of holding the model has the same exact values."""
    rng, shape = np.random.default_rng(seed), (*GRID.shape, most_actions, 4)
    chances = rng.multinomial(8, [0.25] * 4, shape[:3]) / 8 if is_dyadic else rng.dirichlet([0.3] * 4, shape[:3])
    rewards = rng.integers(-64, 64, shape) / 4 if is_dyadic else rng.normal(size=shape) * 10.0 ** rng.integers(-3, 9)
    moods = np.indices(shape)[0] if keeps_mood else rng.integers(2, size=shape)
    offered = rng.integers(seed % 2, most_actions + 1, GRID.shape)
    offered[0, 0] = most_actions
    return Tables(offered, chances, rng.integers(3, size=shape), moods, rewards)


def offered(state, tables):
    return range(tables.offered[state])


def step(state, action, tables):
    for k in range(4):
        place = state[0], state[1], action, k
        yield tables.chances[place], (tables.moods[place], tables.stocks[place]), tables.rewards[place]


def swings_of(seed):
    first, second = np.random.default_rng(seed).integers(9, size=2) / 8
    return np.array([[first, 1 - first], [second, 1 - second]])


def exact_pairs(tables, swings=None):
    """As `exact.pairs_of` gives them, but from the functions themselves."""
    pairs = []
    for position, state in enumerate(GRID):
        pairs.append([] if offered(state, tables) else [(Fraction(0), {position: Fraction(1)})])
        for action in offered(state, tables):
            outcomes = [(Fraction(p), after, Fraction(reward)) for p, after, reward in step(state, action, tables)]
            total, row = sum(p for p, _, _ in outcomes), dict.fromkeys(range(len(GRID)), 0)
            for (p, (mood, stock), _), later in itertools.product(outcomes, range(2)):
                swing = int(mood == later) if swings is None else Fraction(swings[mood, later])
                row[GRID.find((later, stock))] += p * swing / total
            mean = sum(p * reward for p, _, reward in outcomes) / total
            pairs[-1].append((mean, {after: p for after, p in row.items() if p}))
    return pairs


def chain_under(pairs, policy):
    offsets = policy.choice - policy.model.dynamics.first_pair[:-1]
    return [options[offset] for options, offset in zip(pairs, offsets, strict=True)]


def best_values(pairs, discount):
    """Policy iteration."""
    values, before = [0] * len(pairs), None
    while values != before:
        worth = lambda pair: exact.backed_up([[pair]], values, discount)  # noqa: B023, E731
        before, values = values, exact.chain_values([max(options, key=worth) for options in pairs], discount)
    return values


def models_of(seed, has_swings):
    tables, swings = tables_of(seed, keeps_mood=has_swings), swings_of(seed) if has_swings else None
    options = {"parameters": tables, "exogenous": {"mood": swings} if has_swings else None}
    return [bw.from_function(GRID, offered, step, **options, **way) for way in WAYS], exact_pairs(tables, swings)


@pytest.mark.parametrize("has_swings", [False, True])
@pytest.mark.parametrize("seed", range(6))
def test_every_way_of_holding_a_model_proves_its_exact_values(seed, has_swings):
    (models, pairs), discount = models_of(seed, has_swings), [0.5, 0.95, 0.99999][seed % 3]
    best, in_five = best_values(pairs, discount), [0] * len(pairs)
    for _ in range(5):
        in_five = exact.backed_up(pairs, in_five, discount)
    for model in models:
        assert exact.pairs_of(model) == pairs
        solution = bw.solve(model, bw.Discounted(discount), trace=True)
        for bounds in [solution, *solution.trace]:
            exact.assert_between(bounds.lower, best, bounds.upper)
        earned = exact.chain_values(chain_under(pairs, solution.policy), discount)
        assert max(one - other for one, other in zip(best, earned, strict=True)) <= solution.policy_loss
        q, worth = solution.q_values, exact.backed_up([[one] for row in pairs for one in row], best, discount)
        assert all(
            abs(Fraction(got) - right) <= off for got, right, off in zip(q.per_pair, worth, q.error, strict=True)
        )
        assert list(q[0, 0].values()) == pytest.approx(q.per_pair[:3])
        first = bw.evaluate(model, bw.Discounted(discount), lambda state: 0)
        exact.assert_between(first.lower, exact.chain_values([row[0] for row in pairs], discount), first.upper)
        horizon = bw.solve(model, bw.Horizon(5, discount))
        for bounds in horizon, bw.evaluate(model, bw.Horizon(5, discount), horizon.policy):
            exact.assert_between(bounds.lower, in_five, bounds.upper)


@pytest.mark.parametrize("has_swings", [False, True])
@pytest.mark.parametrize("seed", range(6))
def test_the_average_is_proven_whether_or_not_all_states_have_one_gain(seed, has_swings):
    (stored, *others), pairs = models_of(seed, has_swings)
    best = long_run.gain(chain_under(pairs, bw.solve(stored.with_outcomes(), bw.Average()).policy))
    for model in [stored, *others]:
        solution = bw.solve(model, bw.Average())
        exact.assert_between(solution.lower, best, solution.upper)
        bias = long_run.bias(chain_under(pairs, solution.policy))
        exact.assert_between(solution.bias_bounds[0], bias, solution.bias_bounds[1])


@pytest.mark.parametrize("compile", [False, True])
@pytest.mark.parametrize("seed", range(12))
def test_a_backup_without_rows_is_within_its_stated_rounding(seed, compile):
    """The later backups are at values that have hardly moved, where states call only their incumbents."""
    tables = tables_of(seed, is_dyadic=False, most_actions=9)
    model = bw.from_function(GRID, offered, step, parameters=tables, store=False, compile=compile)
    operator = process_of(model, DISCOUNTED).suited_to("auto", UNLIMITED).equation(0.9).operator
    rng, pairs = np.random.default_rng(seed), exact_pairs(tables)
    values = rng.normal(size=len(GRID)) * 10.0 ** rng.integers(-3, 9)
    for move in 0, 1e-9, 0.1, 3, 1e-3:
        values = values + move * np.abs(tables.rewards).max() * rng.normal(size=len(GRID))
        backup = operator.backup(values)
        right = exact.backed_up(pairs, [*map(Fraction, values)], 0.9)
        assert max(abs(Fraction(got) - one) for got, one in zip(backup.image, right)) <= operator.rounding.of(backup)  # noqa: B905
        operator.linearize(values, backup.choice)


@pytest.mark.parametrize("seed", range(3))
def test_a_local_search_that_misses_the_best_action_is_put_right(seed):
    tables = tables_of(2 * seed + 1, most_actions=200)
    model = bw.from_function(GRID, offered, step, parameters=tables, store=False, compile=True)
    solution = bw.solve(model, DISCOUNTED)
    assert "local search" in solution.method
    exact.assert_between(solution.lower, best_values(exact_pairs(tables), 0.9), solution.upper)


def test_a_local_search_climbs_through_each_part_of_an_action():
    def aim(target, shot):
        yield 1.0, target, -((shot[0] - target % 9) ** 2) - (shot[1] - target // 9) ** 2

    model = bw.from_function(range(81), list(np.ndindex(9, 9)), aim, store=False, compile=True)
    solution = bw.solve(model, DISCOUNTED)
    assert list(solution.policy.values()) == [(target % 9, target // 9) for target in range(81)]
    assert solution.rounds == 1


def test_other_parameters_give_the_model_that_a_fresh_build_does():
    model = bw.from_function(GRID, offered, step, parameters=tables_of(0), store=False, compile=True)
    assert exact.pairs_of(model.with_parameters(tables_of(1))) == exact_pairs(tables_of(1))


def test_a_solution_saved_with_rows_is_read_without_them_and_the_reverse_names_the_cause(tmp_path):
    solution = bw.solve(shop(store=True), PROFIT)
    bw.write_solution(solution, path := tmp_path / "best.json")
    assert (bw.read_solution(path, shop(store=False)).values == solution.values).all()
    bw.write_solution(bw.solve(shop(store=False), PROFIT), path)
    with pytest.raises(bw.ModelError, match="store=False"):
        bw.read_solution(path, shop(store=True))


def order(stock):
    return ["wait", "order"][: 0 if stock == 9 else 1 if stock > 5 else 2]


def trade(stock, action):
    shelf = stock + 4 * (action == "order")
    for wanted, chance in enumerate([0.25, 0.5, 0.25]):
        yield chance, max(shelf - wanted, 0), {"sales": 3 * min(shelf, wanted), "bills": shelf - stock + shelf / 8}


def shop(**options):
    return bw.from_function(0, order, trade, costs=["bills"], sets={"bare": [0]}, **options)


def restock(stock, action):
    return stock + 4 * (action == "order"), {"bills": 4 * (action == "order")}


def sell(shelf):
    for wanted, chance in enumerate([0.25, 0.5, 0.25]):
        yield chance, max(shelf - wanted, 0), {"sales": 3 * min(shelf, wanted), "bills": shelf / 8}


def shared_shop(**options):
    return bw.from_function(0, order, sell, after=restock, costs=["bills"], sets={"bare": [0]}, **options)


def seasonal_shop(*, store):
    """With `store=True`, the seasons are written into the step."""
    turns, grid = np.array([[0.75, 0.25], [0.5, 0.5]]), bw.Grid(stock=10, season=2)

    def seasonal(state, action):
        for chance, stock, money in trade(state[0], action):
            for season, share in enumerate(turns[state[1]]) if store else [(state[1], 1)]:
                yield chance * share, (stock, season), money | {"sales": money["sales"] * (1 + state[1])}

    options = {"costs": ["bills"], "sets": {"bare": [(0, 0)]}, "exogenous": None if store else {"season": turns}}
    return bw.from_function(grid, lambda state: order(state[0]), seasonal, **options)


NET = {"sales": 1, "bills": -1}
PROFIT = bw.Discounted(0.9, reward=NET)


def thrifty(state):
    return "order" if np.ravel(state)[0] < 2 else "wait"


def written(model, folder, name):
    bw.write(model, folder / name)
    return bw.solve(bw.read(folder / name), PROFIT).values


USES = {
    "methods": lambda m, _: [
        bw.solve(m, PROFIT, method=name).values
        for name in [
            "value_iteration",
            "policy_iteration",
            "modified_policy_iteration",
            "gauss_seidel",
            "linear_program",
        ]
    ],
    "steps counted": lambda m, _: bw.solve(m, bw.Discounted(0.9, reward=1)).values,
    "a cost": lambda m, _: bw.solve(m, bw.Discounted(0.9, reward="bills")).values,
    "a random start": lambda m, _: bw.solve(m, PROFIT, seed=1, warm_start=np.ones(m.n_states)).values,
    "reach": lambda m, _: [bw.solve(m, bw.Reach("bare", within=steps)).values for steps in (None, 3)],
    "until": lambda m, _: bw.evaluate(m, bw.Until("bare", reward=1), lambda state: "wait").values[:3],
    "counting": lambda m, _: bw.solve(m, bw.Horizon(4, reward=NET, counting="trapezoid")).values,
    "discounts by step": lambda m, _: bw.solve(m, bw.Horizon(3, [1, 0.5, 0.9], reward=NET)).values,
    "by_step": lambda m, _: bw.solve(bw.by_step([m, m.starting_at(m.states[1])]), bw.Horizon(2, reward=NET)).values,
    "a batch": lambda m, _: bw.solve([m, m], PROFIT).values,
    "soft": lambda m, _: bw.solve(m, PROFIT, temperature=0.5).values,
    "a random policy": lambda m, _: bw.evaluate(m, PROFIT, bw.solve(m, PROFIT, temperature=2).policy).values,
    "the policy's loss": lambda m, _: bw.evaluate(m, PROFIT, thrifty).policy_loss,
    "table": lambda m, _: bw.solve(m, PROFIT).q_values.table()["value"],
    "text": lambda m, _: len(str(bw.solve(m, PROFIT)).splitlines()),
    "q_values": lambda m, _: bw.q_values(m, PROFIT, np.arange(m.n_states)).per_pair,
    "gradient": lambda m, _: bw.gradient(bw.solve(m, PROFIT)).rewards,
    "worst case": lambda m, _: bw.worst_case(m, PROFIT, radius=0.1).values,
    "budget": lambda m, _: (
        bw.solve_constrained(m, bw.Discounted(0.9, reward="sales"), at_most={"bills": 12}).start_value
    ),
    "compare": lambda m, _: bw.compare(m, PROFIT, thrifty).table().select_dtypes("number").fillna(0),
    "cohort": lambda m, _: bw.cohort(m, 4, thrifty).shares,
    "long run": lambda m, _: np.asarray(bw.long_run(m.under(thrifty))),
    "arrays": lambda m, _: m.to_arrays("sales").P.toarray(),
    "with_rewards": lambda m, _: bw.solve(m.with_rewards(np.arange(m.n_states)), DISCOUNTED).values,
    "pickle": lambda m, _: bw.solve(pickle.loads(pickle.dumps(m)), PROFIT).values,
    "a pickled solution": lambda m, _: pickle.loads(pickle.dumps(bw.solve(m, PROFIT))).q_values.per_pair,
    "write": lambda m, folder: written(m, folder, "shop.csv"),
}


@pytest.mark.parametrize("use", USES)
def test_whatever_takes_a_stored_model_gives_the_same_without_its_rows(use, tmp_path):
    for make in shop, shared_shop, seasonal_shop:
        unstored = make(store=False)
        assert not unstored.is_stored
        got, expected = USES[use](unstored, tmp_path), USES[use](make(store=True), tmp_path)
        np.testing.assert_allclose(got, expected, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("make", [shop, shared_shop, seasonal_shop])
def test_simulations_agree_with_the_values(make):
    model = make(store=False)
    for objective in PROFIT, bw.Horizon(6, reward=NET):
        solution = bw.solve(model, objective)
        estimate = bw.monte_carlo(model, objective, solution.policy, episodes=2000, seed=0)
        np.testing.assert_allclose(estimate.values, solution.values, atol=0.6)


def test_a_short_simulation_calls_only_the_states_that_it_can_reach():
    called = set()

    def walk(place, stride):
        called.add(place)
        return [(0.5, min(place + stride, 999), 1), (0.5, place, 0)]

    model = bw.from_function(range(1000), [1, 2], walk, store=False, compile=False)
    called.clear()
    log = bw.simulate(model, lambda place: 2, steps=5, episodes=20, start=100, seed=0).table()
    assert called == {100, 102, 104, 106, 108}
    assert (log.groupby("episode")["state"].last() - 100 == 2 * log.groupby("episode")["reward"].sum()).all()


@pytest.fixture
def no_room(monkeypatch):
    """For any rows but those of a policy."""
    monkeypatch.setattr(implicit, "available_bytes", lambda: 0)
    monkeypatch.setattr(implicit, "UNCHECKED_BYTES", 40_000)
    monkeypatch.setattr(q_values, "ENTRIES_AT_ONCE", 1000)


def crowded(**options):
    return bw.from_function(range(200), range(50), lambda s, a: [(0.5, (s + a) % 200, s % 7), (0.5, 0, -a)], **options)


def test_solving_needs_no_rows_but_a_policys_and_the_rest_says_what_it_needs(no_room, tmp_path):
    model, stored = crowded(store=False, compile=False), crowded(compile=False)
    for objective in DISCOUNTED, bw.Horizon(3), bw.Average():
        solution, expected = bw.solve(model, objective), bw.solve(stored, objective)
        assert solution.values == pytest.approx(expected.values, rel=1e-5)
        assert solution.q_values[7] == pytest.approx(expected.q_values[7], rel=1e-4, abs=1e-4)
        assert bw.evaluate(model, objective, solution.policy).values == pytest.approx(expected.values, rel=1e-5)
        assert len(bw.simulate(model, solution.policy, steps=3, seed=0).table()) == 4
        assert len(solution.table()) == 200
        assert "200" in str(solution)
        bw.write_solution(solution, tmp_path / "solution.json")
        saved = bw.read_solution(tmp_path / "solution.json", model)
        assert (saved.values == solution.values).all()
    counted, expected = (bw.cohort(one, 3, lambda state: 1, counting="trapezoid") for one in (model, stored))
    assert counted.totals["reward"] == pytest.approx(expected.totals["reward"])
    for use in model.to_arrays, lambda: bw.solve(model, bw.Reach([5])), lambda: bw.write(model, tmp_path / "model.csv"):
        with pytest.raises(bw.ModelError, match=r"needs the model's rows, but stored, they would take about 0\.000"):
            use()


def test_rows_that_will_not_fit_are_not_stored_unless_that_is_insisted_on(monkeypatch):
    monkeypatch.setattr(store, "SMALL_MODEL", 0)
    monkeypatch.setattr(store, "CHECKED_BYTES", 1000)
    monkeypatch.setattr(store, "available_bytes", lambda: 1000)
    assert not crowded(compile=False).is_stored
    with pytest.raises(bw.ModelError, match=r"(?s)needs about .* GB.*store=False"):
        crowded(compile=False, store=True)


@pytest.mark.parametrize("objective", [bw.Discounted(0.99), bw.Horizon(9), bw.Average()], ids=repr)
def test_a_solve_that_a_limit_stopped_resumes_from_its_checkpoint(objective, tmp_path):
    def build(bonus):
        return bw.from_function(
            range(30),
            [0, 1],
            lambda s, a: [(0.9, min(s + a, 29), bonus * (s == 29) - a), (0.1, s // 2, 0)],
            store=False,
        )

    path, expected = tmp_path / "run", bw.solve(build(900).with_outcomes(), objective)
    with pytest.raises(bw.ConvergenceError) as stopped:
        bw.solve(build(900), objective, max_rounds=2, checkpoint=path)
    assert (stopped.value.solution.lower <= expected.upper).all()
    assert (expected.lower <= stopped.value.solution.upper).all()
    with pytest.raises(bw.ModelError, match="model"):
        bw.solve(build(901), objective, checkpoint=path)
    assert bw.solve(build(900), objective, checkpoint=path).values == pytest.approx(expected.values, rel=1e-5)


@pytest.mark.parametrize(
    "outcomes",
    [[(0.5, 0, 1), (0.4, 1, 1)], [(1, 0, np.inf)], [(1, 0, np.nan)], [(-0.5, 0, 0), (1.5, 1, 0)], [], [(0, 1, 1)]],
    ids=str,
)
def test_a_faulty_row_is_refused_in_the_words_for_a_stored_one(outcomes):
    def faulty(state, action):
        return outcomes if (state, action) == (3, "b") else [(1, min(state + 1, 5), 1)]

    messages = []
    for stores in True, False:
        with pytest.raises(bw.ModelError) as refusal:
            bw.from_function(0, ["a", "b"], faulty, store=stores)
        messages.append(str(refusal.value))
    assert messages[1].startswith(messages[0])


def test_functions_that_change_after_the_model_is_made_are_caught_or_do_not_matter():
    prices = [1.0] * 50

    def priced(state, action):
        yield 1.0, (state + action) % 50, prices[state]

    interpreted, compiled = (bw.from_function(0, [1, 2], priced, store=False, compile=way) for way in (False, True))
    prices[37] = 9.0
    with pytest.raises(bw.ModelError, match="other outcomes for state 37"):
        bw.solve(interpreted, DISCOUNTED)
    assert bw.solve(compiled, DISCOUNTED).values == pytest.approx(10)


def test_a_function_that_is_seldom_random_is_caught():
    def noisy(state, action):
        yield 1.0, (state + 1) % 500, random.random() if state == 333 else action

    with pytest.raises(bw.ModelError, match="deterministic"):
        bw.solve(bw.from_function(0, [1, 2], noisy, store=False), DISCOUNTED)


def test_several_exogenous_parts_act_as_their_kronecker_product_which_is_never_formed(monkeypatch):
    monkeypatch.delattr(Exogenous, "multiplied_out")
    rng, grid = np.random.default_rng(0), bw.Grid(price=3, stock=4, day=40)
    prices, days = rng.dirichlet(np.ones(3), 3), sparse.csr_array(np.roll(np.eye(40), 1, axis=1))

    def hold(state, stock):
        yield 1.0, (state[0], stock, state[2]), (state[1] - stock) * (state[0] + state[2] % 7)

    rewards = [[next(hold(state, stock))[2] for stock in range(4)] for state in grid]
    P = [np.kron(np.kron(prices, np.eye(4)[[stock] * 4]), days.toarray()) for stock in range(4)]
    expected = bw.solve(bw.from_arrays(np.stack(P, axis=1), rewards, axes="state,action,next"), DISCOUNTED)
    for stores, threads in itertools.product([True, False], [1, 2]):
        with at_most_threads(threads):
            model = bw.from_function(grid, range(4), hold, exogenous={"day": days, "price": prices}, store=stores)
            assert bw.solve(model, DISCOUNTED).values == pytest.approx(expected.values, rel=1e-5)


@pytest.mark.parametrize("way", WAYS, ids=str)
def test_a_step_that_moves_an_exogenous_part_is_refused(way):
    tables = tables_of(1, keeps_mood=True)
    tables.moods[1, 2, 0] = 0
    with pytest.raises(bw.ModelError, match=r"from \(1, 2\) to \(0, \d\), but must pass mood on unchanged"):
        bw.from_function(GRID, offered, step, parameters=tables, exogenous={"mood": np.eye(2)}, **way)


@pytest.mark.parametrize("stores", [True, False])
def test_a_state_after_the_decision_must_pass_the_exogenous_parts_on(stores):
    def build(after, step):
        return bw.from_function(GRID, [0, 2], step, after=after, exogenous={"mood": np.eye(2)[::-1]}, store=stores)

    model = build(lambda state, stock: ((state[0], stock), state[0] * stock), lambda decided: [(1, decided)])
    assert bw.solve(model, bw.Horizon(3)).values.tolist() == [2, 2, 2, 4, 4, 4]
    with pytest.raises(bw.ModelError, match=r"after gives 0 for \(1, 0\) and for other levels too"):
        build(lambda state, stock: (stock, 0), lambda stock: [(1, (0, stock))])
    with pytest.raises(bw.ModelError, match=r"by way of \(1, 0\) to \(0, 0\)"):
        build(lambda state, stock: ((state[0], stock), 0), lambda decided: [(1, (0, decided[1]))])


@pytest.mark.parametrize(
    ("start", "options", "message"),
    [
        (GRID, {"exogenous": {"moon": np.eye(2)}}, r"names 'moon', but the parts of the Grid are \['mood', 'stock'\]"),
        (GRID, {"exogenous": {"mood": np.eye(3)}}, "each of its 2 levels, not shape"),
        (GRID, {"exogenous": {"mood": [[0.5, 0.1], [0.5, 0.9]]}}, "row 0 .* sums to 0.6, not 1. Its columns do"),
        (GRID, {"exogenous": {"mood": [[1.5, -0.5], [0, 1]]}}, "-0.5 in row 0, column 1"),
        (GRID, {"exogenous": np.eye(2)}, "must be a dict"),
        ((0, 0), {"exogenous": {"mood": np.eye(2)}}, "names parts of a Grid"),
        (GRID, {"exogenous": {"mood": np.eye(2)}, "rates": True}, "rates=True goes with neither exogenous="),
        (GRID, {"store": False, "rates": True}, "nor store=False"),
        (GRID, {"store": "no"}, "store must be True, False or None"),
    ],
)
def test_options_that_cannot_be_are_refused_by_name(start, options, message):
    with pytest.raises(bw.ModelError, match=message):
        bw.from_function(start, None, lambda state: [(1, state)], **options)


@pytest.mark.parametrize("stores", [True, False])
@pytest.mark.parametrize(("weight", "pay"), [(1e-300, 1e-30), (1e300, -1e10)])
def test_weights_of_any_size_give_the_values_of_their_probabilities(weight, pay, stores, monkeypatch):
    monkeypatch.setattr(store, "SMALL_MODEL", 0)

    def weighed(state, action):
        return [(weight, 0, pay), (weight, 1, 3 * pay)] if action else [(1, state, 2 * pay - abs(pay))]

    model = bw.from_function(0, [0, 1], weighed, normalize=True, store=stores)
    assert bw.solve(model, bw.Horizon(3)).values == pytest.approx(6 * pay, rel=1e-12, abs=0)
