import pickle
import tracemalloc
import weakref
from collections.abc import Sequence
from fractions import Fraction

import numpy as np
import pytest
from batches import CHAINS, DECISIONS, random_arrays, random_batch, solved_alone
from exact import assert_between, assert_proven, best_of, best_values, chain_of, chain_values
from scipy import sparse
from stepwise import COUNTINGS, exact_values, sick_sicker

import bellwright as bw
from bellwright.linear.elimination import factors
from bellwright.model import batch as batches
from bellwright.solvers.batches import tiled

DISCOUNTED = bw.Discounted(0.9)


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(batches, "CHUNK_WORK", 1)
    monkeypatch.setattr(batches, "thread_count", lambda: 1)


@pytest.fixture
def batch():
    return random_batch(np.random.default_rng(0), 35, start=0)


def assert_agree(result, singles):
    assert len(result) == len(singles)
    for draw, single in enumerate(singles):
        assert (result.lower[draw] <= single.upper).all()
        assert (single.lower <= result.upper[draw]).all()
        np.testing.assert_allclose(result.values[draw], single.values, rtol=2e-6, atol=2 * single.gap)


@pytest.mark.parametrize("seed", range(8))
def test_discounted_bounds_and_policies_hold_in_fractions(seed):
    rng, discount = np.random.default_rng(seed), [0.0, 0.5, 0.95, 0.9999][seed % 4]
    batch = random_batch(rng, is_cost=seed % 3 == 0, terminal=[2] * (seed % 2))
    with solved_alone() as alone:
        result = bw.solve(batch, bw.Discounted(discount))
    assert alone.call_count <= 1
    for draw, model in enumerate(batch):
        truth, policy = best_values(model, discount), bw.Policy.of(model, list(result.actions[draw]))
        assert_between(result.lower[draw], truth, result.upper[draw])
        assert_between(result.lower[draw], chain_values(chain_of(policy), discount), result.upper[draw])
        assert_proven(result[draw], truth)
    assert_agree(result, [bw.solve(model, bw.Discounted(discount)) for model in batch])


@pytest.mark.parametrize("counting", COUNTINGS)
@pytest.mark.parametrize("seed", range(4))
def test_horizon_bounds_hold_in_fractions(seed, counting):
    rng, steps = np.random.default_rng(seed), [1, 4, 5, 7][seed]
    stages = [random_batch(rng, 17, is_cost=seed == 1) for _ in range(3)]
    batch = stages[0] if seed == 3 else bw.by_step([stages[0], stages[1], stages[1], stages[2][0], stages[2]])
    discounts = rng.uniform(0.5, 1.3, (steps, 3)) if seed % 2 else np.full((steps, 3), 0.97)
    last = rng.normal(size=3) * (seed != 1)
    objective = bw.Horizon(steps, discounts if seed % 2 else 0.97, last, counting=counting)
    rules = rng.integers(2, size=(steps, 3))
    schedule = bw.Schedule.from_steps(batch[0], rules.tolist())
    with solved_alone() as alone:
        best, followed = bw.solve(batch, objective), bw.evaluate(batch, objective, schedule)
    assert not alone.called
    for draw in range(len(batch)):
        model = batch[draw]
        known = [model.at(step) for step in range(steps if seed == 3 else 5)], steps, discounts, counting, last
        assert_between(best.lower[draw], exact_values(*known, best=best_of(model.at(0))), best.upper[draw])
        truth = exact_values(*known, lambda time, state: {int(rules[min(time, steps - 1), state]): 1})
        assert_between(followed.lower[draw], truth, followed.upper[draw])
    assert (best.actions == [bw.solve(model, objective).policy.actions for model in batch]).all()


def test_a_long_horizon_carries_its_rounding_along():
    rewards = 0.1 * np.arange(1, 18)[:, None]
    result = bw.evaluate(bw.from_arrays(np.ones((17, 1, 1)), rewards, axes=CHAINS), bw.Horizon(15_000))
    assert_between(result.lower[:, 0], [15_000 * Fraction(reward) for reward in rewards[:, 0]], result.upper[:, 0])
    assert (result.gap < 1e-9 * result.values[:, 0]).all()


def test_a_small_value_keeps_its_digits_beside_a_huge_one():
    batch = bw.from_arrays(np.eye(2), [[1e12, 1e-12], [2e12, -3e-12], [1, 1]], axes=CHAINS)
    for objective, weight in (bw.Discounted(0.5), 2), (bw.Horizon(4), 4), (bw.Horizon(4, counting="simpson"), 4):
        result = bw.evaluate(batch, objective)
        assert_agree(result, [bw.evaluate(model, objective) for model in batch])
        np.testing.assert_allclose(result.value(1), weight * np.array([1e-12, -3e-12, 1]), rtol=1e-6)
        assert ((result.upper - result.lower)[:, 1] <= 1e-4 * np.abs(result.value(1))).all()


def test_larger_draws_match_numpy():
    rng = np.random.default_rng(1)
    P, R = rng.dirichlet(np.full(40, 0.05), (50, 40, 3)), rng.random((50, 40, 3))
    with solved_alone() as alone:
        result = bw.solve(bw.from_arrays(P, R, axes=DECISIONS), bw.Discounted(0.99))
    q = R + 0.99 * np.einsum("dsan,dn->dsa", P, result.values)
    assert not alone.called
    np.testing.assert_allclose(q.max(axis=2), result.values, rtol=1e-11)
    assert (q.argmax(axis=2) == result.choices).all()


def test_a_draw_that_is_left_short_is_solved_alone(batch, monkeypatch):
    iterate = tiled.iterate_policies

    def spoiled(start, stop, rows, rewards, discounts, sweeps, values, *others):
        iterate(start, stop, rows, rewards, discounts, sweeps, values, *others)
        values[1, 0, 4] *= 1.01
        values[0, 2, 7] = np.nan

    monkeypatch.setattr(iterate, "for_work", lambda work: spoiled)
    with solved_alone() as alone:
        result = bw.solve(batch, DISCOUNTED)
    assert [call.args[-1] for call in alone.call_args_list] == [7, 20]
    assert_agree(result, [bw.solve(model, DISCOUNTED) for model in batch])


@pytest.mark.parametrize(
    ("objective", "options"),
    [
        (bw.Total(), {}),
        (bw.Average(), {}),
        (bw.Reach([2]), {}),
        (bw.Reach([2], within=3), {}),
        (bw.Until([2], reward=1, minimize=True), {}),
        (bw.Horizon(0, terminal_values=[1, 2, 3]), {}),
        (bw.Discounted(0.9, reward=1), {}),
        (DISCOUNTED, {"method": "value_iteration", "tol": 1e-7}),
        (DISCOUNTED, {"temperature": 0.5}),
        (DISCOUNTED, {"warm_start": [1, 2, 0], "seed": 1}),
    ],
)
def test_every_objective_and_option_gives_what_each_draw_gives_alone(objective, options):
    rng = np.random.default_rng(2)
    P, R = rng.dirichlet(np.ones(3), (5, 3, 2)), rng.random((5, 3, 2))
    result = bw.solve(bw.from_arrays(P, R, axes=DECISIONS, terminal=[2]), objective, **options)
    singles = [bw.solve(bw.from_arrays(*own, terminal=[2]), objective, **options) for own in zip(P, R, strict=True)]
    assert_agree(result, singles)


@pytest.mark.parametrize("policy", [[1, 0, 1], {0: {0: 0.25, 1: 0.75}, 1: 0, 2: 1}])
@pytest.mark.parametrize("objective", [DISCOUNTED, bw.Horizon(6)])
def test_a_policy_is_evaluated_in_every_draw(batch, policy, objective):
    result = bw.evaluate(batch, objective, policy)
    assert_agree(result, [bw.evaluate(model, objective, policy) for model in batch])
    assert (result.actions == [1, 0, 1]).all()
    with pytest.raises(bw.ModelError, match="needs a policy"):
        bw.evaluate(batch, objective)


def test_sick_sicker_has_its_published_cost_and_a_net_benefit():
    matrices, costs, utilities = map(np.array, zip(*map(sick_sicker, ["SoC", "A", "B"]), strict=True))
    labels = {"states": ["H", "S1", "S2", "D"], "start": "H"}
    batch = bw.from_arrays(matrices, {"qaly": utilities}, costs={"cost": costs}, axes=CHAINS, **labels)
    cost, qaly, net = (
        bw.evaluate(batch, bw.Horizon(75, 1 / 1.03, counting="simpson", reward=reward)).start_value
        for reward in ("cost", "qaly", {"qaly": 1e5, "cost": -1})
    )
    np.testing.assert_allclose(cost, [152_282, 285_889, 260_222], rtol=1e-5)
    np.testing.assert_allclose(net, 1e5 * qaly - cost, rtol=1e-12)


class Lazy(Sequence):
    def __init__(self, make, count):
        self.make, self.count = make, count

    def __len__(self):
        return self.count

    def __getitem__(self, draw):
        return self.make(range(self.count)[draw])


@pytest.mark.parametrize("objective", [DISCOUNTED, bw.Horizon(3, counting="trapezoid")])
@pytest.mark.parametrize("form", [list, iter, lambda batch: Lazy(batch.model, len(batch)), lambda batch: batch])
def test_a_list_a_generator_and_a_lazy_sequence_are_batches(batch, form, objective, small_chunks):
    with solved_alone() as alone:
        result = bw.solve(form(batch), objective)
    assert not alone.called
    singles = [bw.solve(model, objective) for model in batch]
    assert_agree(result, singles)
    assert list(result.start_value) == pytest.approx([single.start_value for single in singles])


def test_listed_models_may_offer_other_actions():
    stay, move = np.eye(2), [[0, 1], [1, 0]]
    models = [bw.from_arrays({"stay": stay, name: move}, [[0, 1], [2, 0]]) for name in ("walk", "run")]
    result = bw.solve(models, bw.Discounted(0.5))
    assert result.actions.tolist() == [["walk", "stay"], ["run", "stay"]]
    assert result[1].policy[0] == "run"


def test_a_generator_is_not_held_whole(batch, monkeypatch):
    monkeypatch.setattr(batches, "HELD_MODELS", 4)
    alive, most = weakref.WeakSet(), []

    def models():
        for model in batch:
            alive.add(model)
            most.append(len(alive))
            yield model

    result = bw.solve(models(), DISCOUNTED)
    assert max(most) <= 10 < len(result)
    with pytest.raises(bw.ModelError, match="generator are not kept"):
        result[0]


def test_a_lazy_sequence_that_changes_is_found_out(batch):
    lazy = Lazy(batch.model, 3)
    result = bw.solve(lazy, DISCOUNTED)
    lazy.make = lambda draw: batch[draw + 1]
    with pytest.raises(bw.ModelError, match="draw 1 is another model"):
        result[1]


def test_working_memory_does_not_grow_with_the_draws(monkeypatch):
    monkeypatch.setattr(batches, "CHUNK_VALUES", 20_000)
    many = bw.from_arrays(np.full((20, 20), 0.05), np.random.default_rng(0).random((20_000, 20)), axes=CHAINS)
    bw.evaluate(many, DISCOUNTED)
    tracemalloc.start()
    result = bw.evaluate(many, DISCOUNTED)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.2 * (3 * result.values.nbytes + result.choices.nbytes)


def test_a_bad_draw_of_a_list_is_named(batch):
    other = bw.from_arrays(np.eye(2), [1, 2])
    with pytest.raises(bw.ModelError, match=r"draw 2 has the states \[0, 1\]"):
        bw.solve([*batch[:2], other], DISCOUNTED)
    with pytest.raises(bw.ModelError, match="draw 1: the values pass"):
        bw.solve([other, other.with_rewards([1e295, 0])], DISCOUNTED)
    with pytest.raises(bw.ModelError, match="draw 1: the values pass"):
        bw.solve([other, other.with_rewards([1e308, -1e308])], bw.Horizon(9))
    with pytest.raises(bw.ModelError, match="draw 1: the probabilities"):
        bw.solve((bw.from_arrays([[p]], [1]) for p in (1, 0.5)), DISCOUNTED)
    with pytest.raises(TypeError, match="This was draw 1"):
        bw.solve([other, None], DISCOUNTED)
    with pytest.raises(bw.ModelError, match="one draw at least"):
        bw.solve([], DISCOUNTED)


def test_a_draw_that_falls_short_leaves_the_others_solved():
    batch = bw.from_arrays(np.full((2, 2), 0.5), [[1, 2], [1e15, 3e15], [3, 4]], axes=CHAINS)
    with pytest.raises(bw.ConvergenceError, match="draw 1: rounding keeps") as caught:
        bw.evaluate(batch, DISCOUNTED, tol=1e-6)
    assert (caught.value.solution.gap <= 1e-6).tolist() == [True, False, True]


@pytest.mark.parametrize("objective", [DISCOUNTED, bw.Average()])
def test_limits_progress_and_ctrl_c_act_between_draws(batch, objective, small_chunks):
    seen = []
    whole = bw.solve(batch, objective, progress=lambda progress: seen.append(progress.rounds))
    assert seen == sorted(seen)
    assert seen[0] < seen[-1] == len(batch)

    def interrupt(progress):
        if progress.rounds >= 16:
            raise KeyboardInterrupt

    with pytest.raises(bw.Interrupted, match="interrupted after 16 draws") as caught:
        bw.solve(batch, objective, progress=interrupt)
    np.testing.assert_array_equal(caught.value.solution.values, whole.values[:16])
    with pytest.raises(bw.ConvergenceError, match="time_limit") as caught:
        bw.solve(batch, objective, time_limit=1e-9)
    assert 0 < len(caught.value.solution) < len(batch)


def test_large_draws_share_their_pattern_and_their_ordering(monkeypatch):
    def walk(up):
        return sparse.diags_array([[1 - up] * 399, [up] * 399], offsets=[-1, 1], format="csr")

    options = {"terminal": [0, 399], "axes": CHAINS}
    batch, plans, make_plan = bw.from_arrays([walk(up) for up in (0.5, 0.49, 0.52)], **options), [], factors.make_plan
    assert batch[2].dynamics.rows.successors is batch[0].dynamics.rows.successors
    monkeypatch.setattr(factors, "make_plan", lambda *given: plans.append(1) or make_plan(*given))
    bw.evaluate(batch[0], bw.Reach([399]), method="direct")
    for_one = len(plans)
    result = bw.evaluate(batch, bw.Reach([399]), method="direct")
    assert 0 < len(plans) - for_one <= for_one
    np.testing.assert_allclose(
        result.value(100)[[0, 2]], [100 / 399, (1 - (12 / 13) ** 100) / (1 - (12 / 13) ** 399)], 1e-6
    )


def test_a_result_is_a_table_of_solutions_that_later_changes_leave_alone():
    P, R = random_arrays(np.random.default_rng(3), 4, 3, 2)
    policy, labels = {"a": "x", "b": "y"}, {"states": "abc", "actions": "xy", "terminal": ["c"]}
    batch = bw.from_arrays(P, R, axes=DECISIONS, start=[[1, 0, 0], [0, 1, 0], [0.5, 0.5, 0], [10, 30, 0]], **labels)
    result = bw.evaluate(batch, DISCOUNTED, policy, trace=True)
    P[:], R[:], policy["a"] = 0, 0, "y"
    result = pickle.loads(pickle.dumps(result))
    last = result[-1]
    assert (last.policy["a"], list(last.values), bool(last.trace)) == ("x", list(result.values[3]), True)
    assert result.start_value[3] == pytest.approx(0.25 * last.value("a") + 0.75 * last.value("b"))
    assert [bound[3] for bound in result.start_bounds] == list(last.start_bounds)
    table = result.table()
    assert table.iloc[4].tolist() == [1, "b", "y", result.values[1, 1], result.lower[1, 1], result.upper[1, 1]]
    assert table.action[2] is None
    assert repr(result).startswith("4 draws on 3 states: expected reward at discount 0.9")


def test_what_cannot_take_a_batch_says_so(batch, tmp_path):
    for refused in (
        lambda: bw.stationary(batch),
        lambda: bw.compare(batch, DISCOUNTED, [0, 0, 0]),
        lambda: bw.sweep(batch, DISCOUNTED, (0, 1)),
        lambda: bw.plot.diagram(batch),
        lambda: bw.write(batch, tmp_path / "batch.npz"),
        lambda: bw.report(batch, DISCOUNTED, tmp_path / "batch.html"),
        lambda: bw.write_solution(bw.solve(batch, DISCOUNTED), tmp_path / "batch.json"),
    ):
        with pytest.raises(TypeError, match="Batch"):
            refused()
    with pytest.raises(bw.ModelError, match="a batch keeps no checkpoint"):
        bw.solve(batch, DISCOUNTED, checkpoint=tmp_path / "saved")
    with pytest.raises(TypeError, match="no option 'tolerance'"):
        bw.solve(batch, DISCOUNTED, tolerance=None)


def test_draws_with_other_zeros_lie_side_by_side_unless_a_row_repeats_a_successor():
    plain, other = bw.from_arrays([[0.5, 0.5], [0, 1]], [1, 0]), bw.from_arrays([[0, 1], [0.5, 0.5]], [1, 0])
    with solved_alone() as alone:
        result = bw.evaluate([plain, other], bw.Discounted(0.5))
    assert not alone.called
    np.testing.assert_allclose(result.values, [[4 / 3, 0], [1.2, 0.4]])
    repeating = bw.from_arrays(sparse.csr_array(([0.25, 0.5, 0.25, 1], [0, 1, 0, 1], [0, 3, 4])), [1, 0])
    np.testing.assert_allclose(bw.evaluate([other, repeating], bw.Discounted(0.5)).values, result.values[::-1])
