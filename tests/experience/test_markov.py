import numpy as np
import pytest
from log_study import rejections
from log_worlds import customers, machines, random_world
from scipy import stats

import bellwright as bw
from bellwright.experience import contingency
from bellwright.runtime import threads


@pytest.fixture
def few_shuffles(monkeypatch):
    """Take the path of a huge log, which is also the quickest."""
    monkeypatch.setattr(contingency, "SHUFFLED_STEPS", 1)


def test_a_middle_state_that_remembers_where_it_came_from_is_found():
    test = bw.markov_test(bw.read_log([list("xmx")] * 20 + [list("ymy")] * 20), seed=0)
    assert (test.verdict, test.clue, test.best_order) == ("memory found", "the previous state", 2)
    assert (test.pearson, test.degrees_of_freedom) == (pytest.approx(40), 1)
    assert test.p_value < 1e-4
    assert test.effect == pytest.approx(1, abs=0.05)
    assert test.contexts.loc[0, ["state", "share", "usual"]].tolist() == ["m", 1, 0.5]


@pytest.mark.parametrize("states", ["sxyxyxy", "ab", "aaa"])
def test_a_few_steps_are_no_evidence_either_way(states):
    test = bw.markov_test(bw.read_log(list(states)), seed=0)
    assert (test.verdict, test.p_value) == ("too little data", 1)


def test_many_steps_over_too_many_states_are_too_little_data():
    assert (
        bw.markov_test(bw.read_log(np.random.default_rng(0).integers(300, size=3000)), seed=0).verdict
        == "too little data"
    )


def test_a_long_log_without_memory_is_cleared():
    log = bw.simulate(bw.from_arrays([[0.9, 0.1], [0.4, 0.6]]), steps=20_000, seed=0)
    test = bw.markov_test(log, seed=0)
    assert (test.verdict, test.best_order) == ("none found", 1)
    entropy = 0.8 * stats.entropy([0.9, 0.1], base=2) + 0.2 * stats.entropy([0.4, 0.6], base=2)
    assert test.held_out_loss[1] == pytest.approx(entropy, rel=0.03)


def test_the_p_value_of_one_table_is_that_of_dealing_it_at_random():
    log = bw.read_log([list("xmu")] * 7 + [list("xmv")] * 3 + [list("ymu")] * 3 + [list("ymv")] * 7)
    exact = stats.fisher_exact([[7, 3], [3, 7]]).pvalue
    assert bw.markov_test(log, seed=0).p_value == pytest.approx(1.2 * exact, abs=0.03)


def test_an_action_that_works_a_step_late_is_memory_which_order_two_removes():
    rng = np.random.default_rng(0)
    action = rng.integers(2, size=3000)
    log = bw.read_log({"state": np.roll(action, 2) ^ (rng.random(3000) < 0.3), "action": action})
    test = bw.markov_test(log, seed=0)
    assert (test.verdict, test.clue, test.best_order) == ("memory found", "the previous action", 2)
    assert bw.markov_test(log, seed=0, order=2).p_value > 0.001 > test.p_value


def test_memory_that_shows_only_in_two_earlier_states_together_is_found():
    states = [0, 1, 1]
    for flip in np.random.default_rng(0).random(2000) < 0.2:
        states.append(states[-2] ^ states[-3] ^ int(flip))
    test = bw.markov_test(bw.read_log(states), seed=0)
    assert (test.verdict, test.best_order) == ("memory found", 3)


@pytest.mark.usefixtures("few_shuffles")
def test_true_processes_are_rarely_rejected_even_if_sparse_and_logged_by_habit():
    rng, worlds = np.random.default_rng(0), [customers(), machines(), random_world("sparse", 40, 3, 4, seed=0)]
    assert np.mean([rejections(world, rng, 70, 1000, stickiness=0.8) for world in worlds]) <= 0.07


@pytest.mark.usefixtures("few_shuffles")
def test_many_sparse_states_that_often_repeat_raise_no_false_alarm():
    size, rng = 1500, np.random.default_rng(0)
    P = 0.4 * np.eye(size)
    np.add.at(P, (np.arange(size).repeat(30), rng.integers(size, size=30 * size)), 0.02)
    logs = (bw.simulate(bw.from_arrays(P), episodes=3000, steps=15, seed=seed) for seed in range(3))
    assert min(bw.markov_test(log, seed=0).p_value for log in logs) > 0.01


@pytest.mark.usefixtures("few_shuffles")
def test_second_order_memory_is_nearly_always_found():
    assert rejections(customers(), np.random.default_rng(0), 30, 3000, stickiness=0.8, memory=0.3).mean() >= 0.9


def test_a_seed_gives_the_same_p_value_at_any_number_of_threads(monkeypatch):
    log, found = customers().log(np.random.default_rng(1), 2000), set()
    for count in (1, 3):
        monkeypatch.setattr(threads, "_chosen", count)
        found.add(bw.markov_test(log, seed=4).p_value)
    assert len(found) == 1
