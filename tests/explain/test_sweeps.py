import time
from fractions import Fraction
from itertools import pairwise, product

import numpy as np
import pytest
from exact import best_values, chain_of, chain_values, pairs_of

import bellwright as bw
from bellwright.explain import sweep


def small_model(seed, first_action_pays=None):
    rng = np.random.default_rng(seed)
    rows = rng.dirichlet(np.full(4, 0.3), 12)
    rewards = rng.normal(size=12)
    if first_action_pays is not None:
        rewards[::3] = first_action_pays
    return bw.from_pairs(rows, rewards, np.repeat(range(4), 3), np.tile(range(3), 4))


def one_choice(*rewards):
    return bw.from_pairs(np.ones((len(rewards), 1)), rewards, [0] * len(rewards), range(len(rewards)))


def test_finds_the_break_even_costs_of_repair(cases):
    swept = sweep(bw.read(cases / "maintenance.csv"), bw.Discounted(0.99), (0, 5000), action="repair", points=2)
    assert [round(one.at, 1) for one in swept.break_evens] == [1306.1, 1879.7]
    assert [one.changes for one in swept.break_evens] == [{"poor": ("repair", "replace")}, {"worn": ("repair", "run")}]
    assert (swept.name, swept.minimize) == ("cost of repair", True)


@pytest.mark.parametrize("seed", range(8))
def test_finds_every_corner_of_the_exact_envelope_from_two_points(seed):
    at_0, at_1 = (
        [sum(chain_values(chain, 0.9)) for chain in product(*pairs_of(small_model(seed, pay)))] for pay in (0, 1)
    )
    lines = [(value, other - value) for value, other in zip(at_0, at_1, strict=True)]
    x, corners = Fraction(-9), []
    while True:
        value, slope = max(lines, key=lambda line: (line[0] + line[1] * x, line[1]))
        x = min(((value - other) / (steeper - slope) for other, steeper in lines if steeper > slope), default=9)
        if x >= 9:
            break
        corners.append(float(x))
    swept = sweep(small_model(seed, 0), bw.Discounted(0.9), (-9, 9), action=0, points=2)
    assert [one.at for one in swept.break_evens] == pytest.approx(corners, abs=1e-9)


@pytest.mark.parametrize("seed", range(8))
def test_each_segments_policy_is_best_up_to_its_ends(seed):
    model = small_model(seed)
    swept = sweep(model, bw.Discounted(0.5), (0, 0.999), vary="discount", points=5)
    for low, high, policy in swept.segments:
        for discount in (low + 1e-7, (low + high) / 2, high - 1e-7):
            assert chain_values(chain_of(policy), discount) == best_values(model, discount)
    assert all(one.high == pytest.approx(other.low) for one, other in pairwise(swept.segments))
    for discount, values in zip(swept.parameters, swept.values, strict=True):
        assert values == pytest.approx(np.array(best_values(model, discount), float), rel=1e-6)


@pytest.mark.parametrize("centre", [0.013, 0.52, 0.987])
def test_finds_an_action_that_is_best_only_between_two_points_of_the_grid(centre):
    swept = sweep(lambda x: one_choice(1.0, 1 + 1e-6 - (x - centre) ** 2), bw.Discounted(0.5), (0, 1))
    assert [one.at for one in swept.break_evens] == pytest.approx([centre - 1e-3, centre + 1e-3], abs=1e-8)


@pytest.mark.parametrize("pays", [lambda x: x - 0.5, lambda x: np.sign(x - 0.5), lambda x: max(x - 0.5, 0)])
@pytest.mark.parametrize("high", [1, 1.13])
def test_locates_a_crossing_a_jump_and_the_end_of_a_tie(pays, high):
    (found,) = sweep(lambda x: one_choice(0.0, pays(x)), bw.Discounted(0.5), (0, high)).break_evens
    assert found.at == pytest.approx(0.5, abs=1e-5)
    assert found.changes == {0: (0, 1)}


def test_a_tie_at_the_start_is_no_break_even():
    swept = sweep(one_choice(0.0, 0.0), bw.Discounted(0.5), (0, 1), action=1)
    assert not swept.break_evens
    assert swept.segments[0].policy[0] == 1


def test_tied_moves_in_a_symmetric_grid_are_no_changes():
    assert not sweep(bw.examples.corner_grid(), bw.Discounted(0.5), (0.5, 0.99), vary="discount").break_evens


def test_follows_a_model_whose_states_come_and_go():
    def build(risk):
        def step(state, action):
            if state == "safe" and action == "dare":
                return [(1 - risk, "safe", 1), (risk, "lost", 1)]
            return [(1, state, 0.5 * (state == "safe"))]

        return bw.from_function(["safe"], ["wait", "dare"], step)

    swept = sweep(build, bw.Discounted(0.9), (0, 1))
    (found,) = swept.break_evens  # 1 / (1 - 0.9 (1 - risk)) = 5
    assert (swept.name, found.at, found.changes) == ("risk", pytest.approx(1 / 9), {"safe": ("dare", "wait")})
    assert np.isnan(swept.values[0, swept.states.index("lost")])


def test_under_a_horizon_it_follows_the_first_action():
    model = bw.from_pairs([[1, 0], [0, 1], [0, 1]], [1, 0, 2], [0, 0, 1], ["cash", "invest", "rest"])
    (by_steps,) = sweep(model, lambda steps: bw.Horizon(steps, 0.6), range(1, 9)).break_evens
    assert (by_steps.low, by_steps.high, by_steps.is_located) == (3, 4, True)  # 1.96 beats 1.92, but 2.176 not 2.352
    assert not sweep(model, bw.Horizon(2), (0, 0.9), vary="discount").break_evens
    (by_reward,) = sweep(model, bw.Horizon(3), (0, 9), action="rest").break_evens
    assert by_reward.at == pytest.approx(1.5)


def test_too_many_changes_are_given_as_ranges_that_miss_none():
    model = bw.examples.garnet(300)
    swept = sweep(model, bw.Discounted(0.9), (-5, 5), action=0, change="add", points=4, max_break_evens=3)
    assert sum(one.is_located for one in swept.break_evens) <= 3 < sum(one.n_changes for one in swept.break_evens)
    policy = dict(swept.segments[0].policy)
    for one in swept.break_evens:
        policy |= {state: new for state, (_, new) in one.changes.items()}
    assert set(policy.values()) == {0}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"between": (0, 1)}, "say what to vary"),
        ({"between": (1, 1), "action": "repair"}, "a lower and a higher"),
        ({"between": (0, np.inf), "action": "repair"}, "a lower and a higher"),
        ({"between": (0, 1), "action": "run"}, "runs from 0 to 400"),
        ({"between": (0, 1), "action": "repiar"}, "Did you mean 'repair'"),
        ({"between": (0, 1), "action": "repair", "states": "new"}, "none of these states"),
        ({"between": (0.5, 1.5), "vary": "discount"}, "from 0 to 1"),
        ({"between": (0.5, 0.9), "vary": "discount", "action": "repair"}, "one thing"),
    ],
)
def test_refuses_a_sweep_that_makes_no_sense(cases, arguments, message):
    with pytest.raises(bw.ModelError, match=message):
        sweep(bw.read(cases / "maintenance.csv"), bw.Discounted(0.99), **arguments)


@pytest.mark.parametrize("seed", range(6))
def test_a_huge_value_that_no_state_leads_to_moves_no_break_even(seed):
    rng = np.random.default_rng(seed)
    rows, costs = np.pad(rng.dirichlet(np.full(4, 0.3), 9), ((0, 0), (0, 1))), rng.random(8)
    pairs = np.repeat(range(5), 2)[:9], np.tile(range(2), 5)[:9]
    plain, huge = (
        sweep(
            bw.from_pairs(rows, None, *pairs, costs=[*costs, cost]), bw.Discounted(0.9), (-2, 2), action=1, change="add"
        )
        for cost in (1, 1e12)
    )
    assert [one.at for one in huge.break_evens] == pytest.approx([one.at for one in plain.break_evens], abs=1e-4)


def test_a_range_with_a_step_brackets_each_change():
    swept = sweep(bw.examples.maintenance(), bw.Discounted(0.99), range(500, 2500, 100), action="repair")
    assert [(one.low, one.high, one.is_located) for one in swept.break_evens] == [
        (1300, 1400, True),
        (1800, 1900, True),
    ]


def test_the_one_policy_of_a_growing_model_covers_all_its_states():
    (segment,) = sweep(bw.examples.forest, bw.Discounted(0.9), range(2, 7)).segments
    assert segment.policy.actions.tolist() == ["wait"] * 6


def test_a_file_name_is_not_a_model():
    with pytest.raises(TypeError, match="a Model is needed"):
        sweep("model.csv", bw.Discounted(0.9), (0, 1), action="repair")


def test_finds_an_action_that_leads_only_just_beside_a_tie_at_discount_0():
    """Going on is worth 0.002 d - d^2, which beats stopping up to d = 0.002."""
    model = bw.from_pairs(np.eye(4)[[3, 1, 2, 3]], [0, 0, 0.002, -1], [0, 0, 1, 2], ["stop", *["on"] * 3], terminal=[3])
    swept = sweep(model, bw.Discounted(0.5), (0, 0.999), vary="discount")
    assert [segment.policy[0] for segment in swept.segments] == ["on", "stop"]
    assert swept.break_evens[0].at == pytest.approx(0.002)


@pytest.mark.parametrize("order", [[0, 1], [1, 0]])
def test_finds_a_change_between_two_points_at_which_all_policies_are_infinite(order):
    """Two loops pay x - 1 and x - 2 a step, and there is no way out: only the first is worth taking from 1 to 2."""
    rows, actions = np.eye(3)[[*np.add(order, 1), 1, 2]], [*np.take(["near", "far"], order), "loop", "loop"]
    model = bw.from_pairs(rows, [0, 0, -1, -2], [0, 0, 1, 2], actions)
    swept = sweep(model, bw.Total(), (0, 3.1), action="loop", change="add", points=2)
    assert [policy[0] for low, high, policy in swept.segments if low < 1.5 < high] == ["near"]


def test_a_point_at_which_the_total_has_no_limit_does_not_end_the_sweep():
    """Going round pays x and then -1, which swings for ever at x = 1."""
    model = bw.from_pairs(np.eye(3)[[2, 1, 0]], [0, 0, -1], [0, 0, 1], ["stop", "round", "back"], terminal=[2])
    (found,) = sweep(model, bw.Total(), (0, 2), action="round").break_evens
    assert (found.at, found.changes) == (pytest.approx(1, abs=1e-6), {0: ("stop", "round")})


def test_vary_names_an_argument_and_an_error_names_its_value():
    with pytest.raises(bw.ModelError, match=r"with fire at 1\.5: "):
        sweep(bw.examples.forest, bw.Discounted(0.9), (0.5, 1.5), vary="fire", points=2)


def bandit_arm(n, seed, successors=None):
    rng = np.random.default_rng(seed)
    rows = rng.dirichlet(np.ones(n), (2, n))
    if successors:
        rows *= rng.random((2, n, n)) < successors / n
        rows[:, range(n), np.roll(range(n), 1)] += 1 / n
    rows /= rows.sum(axis=2, keepdims=True)
    return rows, rng.random((n, 2))


def whittle_indices(rows, rewards, discount):
    """From playing everywhere, rest in one more state at a time, with a fresh solve for each policy."""
    n, plays, indices = len(rewards), np.ones(len(rewards), int), {}
    while plays.any():
        matrix = np.eye(n) - discount * rows[plays, range(n)]
        matrix[:, 0] = 1
        lines = np.linalg.solve(matrix, np.c_[rewards[range(n), plays], 1 - plays])
        lines[0] = 0
        level, slope = (np.c_[rewards[:, 0] - rewards[:, 1], np.ones(n)] + discount * (rows[0] - rows[1]) @ lines).T
        crossings = np.where((plays == 1) & (slope > 0), -level / slope, np.inf)
        indices[int(crossings.argmin())], plays[crossings.argmin()] = crossings.min(), 0
    return indices


@pytest.mark.parametrize("method", ["auto", "policy_iteration"])
@pytest.mark.parametrize("objective", [bw.Average(), bw.Discounted(0.9), bw.Discounted(0.99999)])
def test_break_evens_that_lie_close_together_are_told_apart(objective, method):
    """A method that is named takes the general search."""
    rows, rewards = bandit_arm(150 if method == "auto" else 12, 1)
    rows[:, 1], rewards[1] = rows[:, 0], rewards[0] + [0, 3e-7]
    arm = bw.from_arrays({"rest": rows[0], "play": rows[1]}, rewards)
    swept = sweep(arm, objective, (-2, 2), action="rest", change="add", method=method)
    indices = whittle_indices(rows, rewards, objective.step_discount)
    assert [one.changes for one in swept.break_evens] == [{state: ("play", "rest")} for state in indices]
    assert [one.at for one in swept.break_evens] == pytest.approx(list(indices.values()), abs=2e-8)


@pytest.mark.parametrize("objective", [bw.Average(minimize=True), bw.Discounted(0.95), bw.Discounted(0.5)])
@pytest.mark.parametrize("seed", range(6))
def test_pivoting_and_the_general_search_agree_where_round_numbers_tie(objective, seed):
    rng = np.random.default_rng(seed)
    rows = np.eye(6)[rng.integers(6, size=(18, 2))].mean(axis=1)
    model = bw.from_pairs(rows, rng.integers(1, 4, 18), np.repeat(range(6), 3), np.tile(range(3), 6))
    arguments = {"between": (-3, 3), "action": 1, "change": ["add", "scale"][seed % 2], "points": 4}
    pivoted, searched = (sweep(model, objective, **arguments, method=name) for name in ("auto", "policy_iteration"))
    assert [one.at for one in pivoted.break_evens] == pytest.approx([one.at for one in searched.break_evens], abs=1e-7)
    assert pivoted.values[-1] == pytest.approx(searched.values[-1])


def test_an_arm_that_stays_put_at_rest_has_its_gittins_indices():
    """The best state's index is its reward, and the worst one's is the discounted mean from there."""
    rows, rewards = bandit_arm(40, 2, successors=3)
    arm = bw.from_arrays({"rest": np.eye(40), "play": rows[1]}, rewards * [0, 1])
    swept = sweep(arm, bw.Discounted(0.99), (0, 1), action="rest")
    means = 0.01 * np.linalg.solve(np.eye(40) - 0.99 * rows[1], rewards[:, 1])
    assert len(swept.break_evens) == 40
    assert (swept.break_evens[0].at, swept.break_evens[-1].at) == pytest.approx((means.min(), rewards[:, 1].max()))


def test_a_horizon_may_be_swept_past_discount_1():
    """Cash pays 3 now, and investing pays 2 in the next step."""
    model = bw.from_pairs(np.eye(3)[[2, 1, 2]], [3, 0, 2], [0, 0, 1], ["cash", "invest", "collect"], terminal=[2])
    (found,) = sweep(model, bw.Horizon(2), (0.5, 2), vary="discount").break_evens
    assert (found.at, found.changes) == (pytest.approx(1.5), {0: ("cash", "invest")})


@pytest.mark.parametrize("varied", [{"action": "repair"}, {"vary": "discount"}])
def test_the_time_limit_and_the_progress_are_those_of_the_whole_sweep(varied, monkeypatch):
    now, shown = [time.monotonic()], []

    def take_a_second(progress):
        now[0] += 1
        shown.append(progress)

    monkeypatch.setattr("time.monotonic", lambda: now[0])
    with pytest.raises(bw.ConvergenceError, match=r"time_limit=1\.5 s, before the sweep was done"):
        sweep(bw.examples.maintenance(), bw.Discounted(0.9), (0, 0.9), **varied, time_limit=1.5, progress=take_a_second)
    assert 2 <= len(shown) <= 4
    assert shown[-1].rounds > shown[0].rounds


def test_the_discount_of_a_model_that_changes_with_the_step_may_be_swept():
    """Cash pays 1 now, and investing pays what the second step gives."""
    rows, pairs = np.eye(3)[[2, 1, 2]], ([0, 0, 1], ["cash", "invest", "collect"])
    model = bw.by_step([bw.from_pairs(rows, [1, 0, pay], *pairs, terminal=[2]) for pay in (0, 4)])
    (found,) = sweep(model, bw.Horizon(2), (0.1, 1), vary="discount").break_evens
    assert found.at == pytest.approx(0.25)
    with pytest.raises(bw.ModelError, match="changes with the step"):
        sweep(model, bw.Horizon(2), (0, 1), action="cash")
