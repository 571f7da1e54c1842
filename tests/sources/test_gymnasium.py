import functools
from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest
from gymnasium import wrappers
from gymnasium.envs.toy_text import FrozenLakeEnv

import bellwright as bw


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("FrozenLake-v1", 0.5420259320),
        ("FrozenLake8x8-v1", 0.4146403618),
        ("CliffWalking-v1", -12.2478977001),
        ("CliffWalkingSlippery-v1", -46.3526721817),
        ("Taxi-v4", 6.3274643149),
    ],
)
def test_the_toy_environments_have_their_known_values(name, value):
    model = bw.from_gymnasium(gymnasium.make(name))
    assert bw.solve(model, bw.Discounted(0.99), tol=1e-10).start_value == pytest.approx(value, abs=1e-9)


@pytest.mark.parametrize(
    ("name", "steps", "value"), [("FrozenLake-v1", 100, 0.7441902878), ("FrozenLake8x8-v1", 200, 0.9132201502)]
)
def test_a_horizon_keeps_the_time_limit(name, steps, value):
    model = bw.from_gymnasium(name)
    assert f"Horizon({steps})" in model.notes[0]
    assert bw.solve(model, bw.Horizon(steps)).start_value == pytest.approx(value, abs=1e-9)


def test_the_best_policy_drives_the_environment_itself():
    env = gymnasium.make("CliffWalking-v1")
    model = bw.from_gymnasium(env)
    policy, (state, _), ends = bw.solve(model, bw.Discounted(0.99)).policy, env.reset(seed=0), []
    for _ in range(13):
        state, _, terminated, *_ = env.step(policy[state])
        ends.append(terminated)
    assert ends == [False] * 12 + [True]
    assert model.states == range(48)


def test_a_state_entered_both_by_ending_and_not_keeps_its_value():
    P = {0: {0: [(0.25, 1, 2, True), (0.25, 1, 2, True), (0.5, 1, 0, False)]}, 1: {0: [(1, 1, 1, False)]}}
    model = bw.from_gymnasium(SimpleNamespace(P=P, initial_state_distrib=[1, 0]))
    assert model.states == [0, 1, "terminated"]
    assert bw.solve(model, bw.Discounted(0.5)).values == pytest.approx([0.5 * 2 + 0.5 * 0.5 * 2, 2, 0])


def test_a_state_that_may_be_the_start_keeps_its_actions():
    model = bw.from_gymnasium({"in": {"go": [(1, "in", 5, True)]}})
    assert bw.solve(model, bw.Discounted(0.5)).value("in") == pytest.approx(5)


@pytest.mark.parametrize(
    ("env", "message"),
    [
        ("Blackjack-v1", "Blackjack-v1 has no table of transitions"),
        ("FrozenLaek-v1", "cannot be made: .*FrozenLake"),
        (SimpleNamespace(num_envs=2), "a vector of environments"),
        ({0: {0: [(1, 0, 0)]}}, r"must list \(probability, next state, reward, terminated\)"),
        ({0: {0: [(1, 7, 0, False)]}}, "there is no state 7"),
        ({0: {0: [(0.5, 0, 0, False)]}}, r"state 0, action 0 sum to 0\.5"),
    ],
)
def test_a_bad_environment_is_refused_with_the_cause(env, message):
    with pytest.raises(bw.ModelError, match=message):
        bw.from_gymnasium(env)


def test_settings_go_with_an_id():
    firm = bw.from_gymnasium("FrozenLake-v1", is_slippery=False)
    assert bw.solve(firm, bw.Discounted(0.5)).start_value == pytest.approx(0.5**5)  # the goal is six steps away
    with pytest.raises(bw.ModelError, match="is_slippery can go only with an id"):
        bw.from_gymnasium(gymnasium.make("FrozenLake-v1"), is_slippery=False)


def test_a_wrapper_that_transforms_rewards_is_applied_and_the_shortest_time_limit_noted():
    env = wrappers.TimeLimit(wrappers.TimeLimit(gymnasium.make("CliffWalking-v1"), 20), 50)
    env = wrappers.ClipReward(wrappers.TransformReward(wrappers.FlattenObservation(env), lambda r: 3 * r), -2, 0)
    model = bw.from_gymnasium(wrappers.RecordEpisodeStatistics(env))
    assert bw.solve(model, bw.Total()).start_value == pytest.approx(-2 * 13)
    assert ["FlattenObservation" in model.notes[0], "Horizon(20)" in model.notes[1]] == [True, True]


class Shaped(wrappers.TimeLimit):
    def step(self, action):
        state, reward, *rest = super().step(action)
        return state, reward + state, *rest


@pytest.mark.parametrize(
    "wrap",
    [
        lambda env: wrappers.StickyAction(env, 0.25),
        lambda env: wrappers.TransformAction(env, lambda action: 3 - action, env.action_space),
        wrappers.NormalizeReward,
        lambda env: Shaped(env, 10),
    ],
)
def test_a_wrapper_that_changes_what_a_step_does_is_refused(wrap):
    env = wrap(gymnasium.make("FrozenLake-v1"))
    with pytest.raises(bw.ModelError, match=f"(?s)the wrapper {type(env).__name__} .*env.unwrapped"):
        bw.from_gymnasium(env)
    assert bw.from_gymnasium(env.unwrapped).n_states == 16


def test_taxi_has_its_rain_but_not_its_fickle_passenger():
    rainy = bw.from_gymnasium("Taxi-v4", is_rainy=True, rainy_probability=0.5)
    assert set(rainy.dynamics.rows.probabilities.tolist()) == {0.25, 0.5, 1}
    with pytest.raises(bw.ModelError, match="the fickle passenger is not in P"):
        bw.from_gymnasium("Taxi-v4", fickle_passenger=True)


@pytest.mark.parametrize("start", [[0.25, 0.75], [0, 0, 0, 0.25, 0.75]], ids=["by order", "by number"])
def test_spaces_need_not_start_at_0(start):
    P = {np.int64(s): {a: [(1, s, s * a, False)] for a in (1, -1)} for s in (4, 3)}
    model = bw.from_gymnasium(SimpleNamespace(P=P, initial_state_distrib=np.array(start)))
    assert (repr(model.states), model.actions, model.start.tolist()) == ("[3, 4]", [-1, 1], [0.25, 0.75])
    assert bw.solve(model, bw.Discounted(0.5)).values == pytest.approx([6, 8])


class Toll(FrozenLakeEnv):
    def step(self, action):
        state, reward, *rest = super().step(action)
        return state, reward - 0.1, *rest


class Anywhere(FrozenLakeEnv):
    def reset(self, **options):
        super().reset(**options)
        self.s = 6
        return self.s, {}


def with_own_step(env):
    env.step = functools.wraps(env.step)(lambda action: (0, 1.0, False, False, {}))
    return env


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (Toll, "Toll overrides step"),
        (lambda: wrappers.TimeLimit(Anywhere(), 5), "Anywhere overrides reset"),
        (lambda: with_own_step(FrozenLakeEnv()), "FrozenLakeEnv overrides step"),
        (lambda: with_own_step(gymnasium.make("FrozenLake-v1")), "the wrapper TimeLimit may change"),
    ],
)
def test_an_environment_that_overrides_its_steps_or_its_start_is_refused(make, message):
    with pytest.raises(bw.ModelError, match=message):
        bw.from_gymnasium(env := make())
    assert bw.from_gymnasium(env.unwrapped.P).n_states == 16


def test_a_patched_class_is_refused(monkeypatch):
    monkeypatch.setattr(FrozenLakeEnv, "step", Toll.step)
    with pytest.raises(bw.ModelError, match="overrides step"):
        bw.from_gymnasium("FrozenLake-v1")


def test_an_environment_of_one_s_own_and_a_subclass_that_only_changes_p_are_read():
    class Own(gymnasium.Env):
        def __init__(self):
            self.P = {0: {0: [(1, 0, 3, False)]}}

        def step(self, action):
            return 0, 3, False, False, {}

    class Dearer(Own):
        def __init__(self):
            self.P = {0: {0: [(1, 0, 4, False)]}}

    assert [bw.from_gymnasium(kind()).reward().per_pair[0] for kind in (Own, Dearer)] == [3, 4]
