import re

import numpy as np
import pandas as pd
import pytest
from log_study import advice
from log_worlds import customers, placebo, random_world, river, trap

import bellwright as bw
from bellwright.experience import chain

KEEP = "not enough data: keep the present policy"


def one_shot(rewards, **options):
    """Episodes of one step, with these rewards for each state and action."""
    rows = [(s, a, r) for (s, a), paid in rewards.items() for r in paid]
    frame = pd.DataFrame(rows, columns=["state", "action", options.pop("name", "reward")])
    return bw.read_log(frame.rename_axis("episode"), ended="all", **options)


@pytest.fixture(scope="module")
def shop():
    """Action b earns 1 more than a, in both states. It was tried often in one of them and twice in the other."""
    rng = np.random.default_rng(0)
    counts = {("busy", "a"): 3000, ("busy", "b"): 1000, ("quiet", "a"): 998, ("quiet", "b"): 2}
    return {pair: rng.normal(pair[1] == "b", 1, count) for pair, count in counts.items()}


def test_the_policy_changes_where_the_data_support_it_and_nowhere_else(shop):
    found = bw.recommend(one_shot(shop), bw.Total(), seed=0)
    assert found.policy.probabilities("busy") == {"b": 1}
    assert found.policy.probabilities("quiet") == found.baseline.probabilities("quiet") == {"a": 0.998, "b": 0.002}
    assert 0.5 < found.gain_lower < 0.8 * 0.75
    assert found.gain == pytest.approx(0.8 * 0.75, abs=0.05)
    assert found.table().advice.tolist() == ["change", "keep"]
    assert "nothing unlogged drove the logged actions" in repr(found)


def test_a_cost_is_lowered_and_its_gain_is_the_saving(shop):
    found = bw.recommend(one_shot(shop, name="cost"), bw.Discounted(0.9), seed=0, start="busy")
    assert found.policy["busy"] == "a"
    assert (found.gain, found.baseline_value) == pytest.approx((0.25, 0.25), abs=0.04)


def test_the_gain_is_counted_against_a_given_baseline(shop):
    log = one_shot(shop)
    found = bw.recommend(log, bw.Total(), seed=0, baseline={"busy": "a", "quiet": "a", "shut": "c"})
    assert found.gain == pytest.approx(0.8 * (shop["busy", "b"].mean() - shop["busy", "a"].mean()), abs=0.04)
    assert [found.policy[state] for state in ("busy", "quiet", "shut")] == ["b", "a", "c"]
    assert bw.recommend(log, bw.Total(), seed=0, baseline={"busy": "b", "quiet": "a"}).verdict == KEEP
    with pytest.raises(bw.ModelError, match=r"no action for state 'quiet'\. Did you mean 'quite'"):
        bw.recommend(log, bw.Total(), baseline={"busy": "a", "quite": "a"})


def test_a_baseline_that_was_never_tried_cannot_be_shown_to_be_worse(shop):
    found = bw.recommend(one_shot(shop), bw.Total(), seed=0, baseline={"busy": "c", "quiet": "a"})
    assert (found.verdict, found.policy["busy"]) == (KEEP, "c")
    assert "never does" in found.notes[-1]


def test_a_little_data_keep_the_present_policy():
    found = bw.recommend(one_shot({("s", "a"): [0, 1, 0], ("s", "b"): [1, 1]}), bw.Total(), seed=0)
    assert (found.verdict, found.gain, found.gain_lower) == (KEEP, 0, 0)
    assert found.policy.probabilities("s") == {"a": 0.6, "b": 0.4}


def test_a_disaster_that_an_action_has_not_met_yet_is_allowed_for():
    rewards = {("s", "a"): [1.0] * 2000, ("s", "b"): [1.5] * 60, ("t", "a"): [-100.0]}
    assert bw.recommend(one_shot(rewards), bw.Total(), seed=0).verdict == KEEP
    assert bw.recommend(one_shot(rewards | {("s", "b"): [1.5] * 4000}), bw.Total(), seed=0).policy["s"] == "b"


def test_an_outcome_that_is_due_a_few_times_may_stay_away():
    # A loss of 49 once in 50 steps would make b no better than a, and spares 140 steps more than once in 20 logs.
    rewards = {("s", "a"): [0.0] * 2000, ("s", "b"): [1.0] * 140, ("s", "c"): [-49.0]}
    assert (1 - 1 / 50) ** 140 > 0.05
    assert bw.recommend(one_shot(rewards), bw.Total(), seed=0, baseline={"s": "a"}).verdict == KEEP


def test_states_that_were_spared_a_rare_loss_are_not_taken_for_a_gain():
    rng, changes = np.random.default_rng(0), 0
    for _ in range(60):
        rewards = {(s, "b"): 1 - 50.0 * (rng.random(50) < 1 / 50) for s in range(8)}
        log = one_shot(rewards | {(s, "a"): np.zeros(200) for s in range(8)})
        changes += bw.recommend(log, bw.Total(), seed=rng).verdict != KEEP
    assert changes <= 3


def test_the_halves_do_not_share_their_luck_where_the_state_is_an_age():
    # The lengths of the episodes tell at which ages the gamble was lucky. It is fair, so every policy is worth 0.
    ages, P, R = np.arange(100), np.zeros((101, 2, 101)), np.zeros((101, 2, 101))
    P[ages, :, ages + 1], P[100, :, 100], R[ages[:-1], 1] = [1, 0.98], 1, 1
    P[ages, 1, 100] += 0.02
    R[ages[:-1], 1, 100] = -49
    model = bw.from_arrays(P, R, terminal=[100], start=0)
    logs = [bw.simulate(model, bw.Policy.uniform(model), episodes=2500, steps=100, seed=seed) for seed in range(5)]
    assert sum(bw.recommend(log, bw.Total(), seed=0).verdict != KEEP for log in logs) <= 1


def test_the_whole_log_proposes_what_neither_half_has_seen_enough():
    found = bw.recommend(one_shot({("s", "a"): [0.0] * 500, ("s", "b"): [1e6] * 12}), bw.Total(), seed=0)
    assert found.policy["s"] == "b"
    assert 0 < found.gain_lower <= found.gain <= 1e6 * 500 / 512 + 1e-6
    assert re.search(r"at least \d{3},000 at", found.summary)


def test_a_higher_confidence_gives_a_lower_bound(shop):
    loose, strict = (bw.recommend(one_shot(shop), bw.Total(), confidence=c, seed=0) for c in (0.8, 0.999))
    assert strict.gain_lower < loose.gain_lower < loose.gain


def test_a_logger_that_does_better_than_its_frequencies_is_given_credit():
    # Action a is better by 1, and the logger takes it early, where discounting makes it count most.
    frame = pd.DataFrame(
        {"episode": np.repeat(range(500), 21), "state": "s", "action": (["a"] * 10 + ["b"] * 11) * 500}
    )
    log = bw.read_log(frame.assign(reward=1.0 * (frame.action == "a")))
    over_frequencies, over_practice = 0.5 / (1 - 0.8), (0.8**10 - 0.8**20) / (1 - 0.8)
    found = bw.recommend(log, bw.Discounted(0.8), seed=0)
    assert found.gain == pytest.approx(over_practice + 0.8**20 * over_frequencies)


@pytest.mark.parametrize(
    "objective", [bw.Reach("goal"), bw.Until(["goal", "pit"], reward=1, minimize=True), bw.Total()]
)
def test_undiscounted_objectives_gain_what_evaluate_says(objective):
    P = np.array([[[0.5, 0.2, 0.3], [0.1, 0.7, 0.2]], [[0, 1, 0]] * 2, [[0, 0, 1]] * 2])
    names = {"states": ["here", "goal", "pit"], "actions": ["slow", "fast"], "terminal": ["goal", "pit"]}
    model = bw.from_arrays(P, [[-1, -0.5], [0, 0], [0, 0]], start="here", **names)
    found = bw.recommend(
        bw.simulate(model, bw.Policy.uniform(model), episodes=5000, steps=50, seed=0), objective, seed=0
    )
    new, old = (bw.evaluate(model, objective, policy).start_value for policy in (found.policy, found.baseline))
    assert found.policy["here"] == "fast"
    assert 0.7 * abs(new - old) < found.gain_lower < abs(new - old)
    assert found.baseline_value == pytest.approx(old, rel=0.03)


def test_a_higher_order_gives_advice_by_recent_history():
    rng, rows = np.random.default_rng(0), []
    for episode, (cue, door) in enumerate(rng.choice(list("LR"), (600, 2)).tolist()):
        rows += [(episode, cue, "walk", 0), (episode, "hall", door, float(cue == door))]
    log = bw.read_log(pd.DataFrame(rows, columns=["episode", "state", "action", "reward"]), ended="all")
    for baseline, start in [(None, None), ({"hall": "L"}, {"L": 0.5, "R": 0.5})]:
        found = bw.recommend(log, bw.Total(), order=2, seed=0, baseline=baseline, start=start)
        assert [found.action_after([cue, "walk", "hall"]) for cue in "LR?"] == ["L", "R", None]
        assert found.gain == pytest.approx(0.5, abs=0.06)


def test_advice_from_a_log_with_memory_carries_a_warning(shop):
    table = {"episode": np.repeat(range(40), 3), "state": list("xmxymy") * 20, "action": ["go"] * 120}
    assert "fails the Markov test" in repr(bw.recommend(bw.read_log(table), bw.Discounted(0.9, reward=1), seed=0))
    assert bw.recommend(one_shot(shop), bw.Total(), seed=0).warning is None


def test_a_gain_too_thin_for_any_one_state_is_shown_by_a_rule_that_spares_a_state_which_opposes_it():
    # In each state b leads by 1.4 standard errors, and over all thirty by 7.7. In the last it trails by 5.
    signs = np.resize([1.0, -1.0], 100)
    rewards = {(s, a): signs + 0.2 * (a == "b") for s in range(31) for a in "ab"} | {(30, "b"): signs - 0.7}
    found = bw.recommend(one_shot(rewards), bw.Total(), seed=0)
    assert [found.policy.probabilities(s) for s in range(31)] == [{"b": 1}] * 30 + [{"a": 0.5, "b": 0.5}]
    assert 0 < found.gain_lower < found.gain == pytest.approx(0.1 * 30 / 31)


def test_the_favourites_of_a_logger_that_learns_are_not_taken_for_a_gain():
    # The two actions are alike, and the logger mostly takes the one that has paid more so far.
    rng, logs, states, steps = np.random.default_rng(0), 25, 20, 1000
    sums, counts = np.zeros((2, logs * states, 2))
    each, rewards, actions = np.arange(logs * states), rng.normal(size=(steps, logs * states)), []
    for paid in rewards:
        greedy = np.where(counts > 0, sums / np.maximum(counts, 1), np.inf).argmax(1)
        actions.append(np.where(rng.random(len(each)) < 0.2, rng.integers(2, size=len(each)), greedy))
        sums[each, actions[-1]] += paid
        counts[each, actions[-1]] += 1
    table = {"episode": np.arange(states * steps), "state": np.tile(np.arange(states), steps)}
    parts = zip(np.hsplit(np.array(actions), logs), np.hsplit(rewards, logs), strict=True)
    read = (bw.read_log(table | {"action": a.ravel(), "reward": r.ravel()}, ended="all") for a, r in parts)
    assert sum(bw.recommend(log, bw.Total(), seed=0).verdict != KEEP for log in read) <= 1


def test_a_large_sparse_log_with_untried_actions_has_no_made_up_value():
    rng = np.random.default_rng(0)
    log = bw.read_log({"state": rng.integers(600, size=900), "action": rng.integers(2, size=900), "reward": [1] * 900})
    found = bw.recommend(log, bw.Discounted(0.9), seed=0, baseline=dict.fromkeys(range(600), 0))
    assert found.verdict == KEEP
    assert np.isnan(found.baseline_value)


def test_sparse_and_dense_algebra_agree(monkeypatch):
    log = river().log(np.random.default_rng(0), 5000)
    dense = bw.recommend(log, bw.Discounted(0.95), seed=0).gain_lower
    monkeypatch.setattr(chain, "DENSE_STATES", 0)
    assert 0 < dense == pytest.approx(bw.recommend(log, bw.Discounted(0.95), seed=0).gain_lower, rel=1e-4)


@pytest.mark.parametrize(
    ("columns", "objective", "message"),
    [
        (["state", "reward"], bw.Discounted(0.9), "no actions"),
        (["state", "action"], bw.Discounted(0.9), "no rewards"),
        (["state", "action", "reward"], bw.Average(), "not Average"),
        (["state", "action", "reward"], bw.Total(), "from state 0 to an end"),
    ],
)
def test_what_a_log_cannot_answer_is_refused(columns, objective, message):
    with pytest.raises(bw.ModelError, match=message):
        bw.recommend(bw.read_log(dict.fromkeys(columns, (0, 1, 0, 1))), objective)


def test_advice_is_rarely_worse_and_its_bound_holds_on_small_logs():
    rng, worlds = np.random.default_rng(0), [customers(), trap(), placebo(), random_world("random", 10, 3, 4, seed=1)]
    outcomes = [advice(world, rng, 12, steps, stickiness=0.8) for world in worlds for steps in (300, 3000)]
    changed, worse, holds, _ = np.concatenate(outcomes).mean(0)
    assert changed > 0.05
    assert worse <= 0.05
    assert holds >= 0.93


@pytest.mark.parametrize("world", [customers(), river(), placebo()], ids=lambda world: world.name)
def test_ample_data_win_most_of_the_attainable_gain(world):
    assert advice(world, np.random.default_rng(0), 6, 55_000, stickiness=0.0)[:, 3].mean() >= 0.7


@pytest.mark.parametrize(("paid", "states"), [((1.0, 1.0), 2), ((0.3, 0.1 + 0.2), 2), ((1e9, 1e9), 5), ((7, 7), 450)])
def test_no_change_is_advised_for_a_gain_that_rounding_could_make(paid, states):
    for seed in range(1 if states > 100 else 12):
        rng, size = np.random.default_rng(seed), 12 * max(300, 10 * states)
        action = rng.integers(2, size=size)
        table = {"id": np.arange(size) // 12, "state": rng.integers(states, size=size), "action": action}
        found = bw.recommend(bw.read_log(table | {"reward": np.take(paid, action)}), bw.Discounted(0.99), seed=0)
        assert (found.verdict, found.gain_lower) == (KEEP, 0)
