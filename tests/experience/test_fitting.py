import json

import numpy as np
import pytest
from scipy import sparse, stats

import bellwright as bw


@pytest.fixture(scope="module")
def facts(corpus):
    def search(node):
        for key, value in node.items():
            if key.startswith("logs/"):
                yield key.removeprefix("logs/"), value["facts"]
            elif isinstance(value, dict):
                yield from search(value)

    return dict(search(json.loads((corpus / "answers.json").read_text())))


def test_no_step_crosses_episodes_and_a_cut_off_state_is_unknown():
    fitted = bw.fit(bw.read_log([list("xyz"), list("xz")]))
    assert fitted.probabilities.to_dict("index") == {"x": {"x": 0, "y": 0.5, "z": 0.5}, "y": {"x": 0, "y": 0, "z": 1}}
    assert fitted.unknown == ["z"]
    with pytest.raises(bw.ModelError, match=r"what follows \['z'\].*\n.*terminal=.*drop.*stay"):
        _ = fitted.model
    model = bw.fit(bw.read_log([list("xyz"), list("xz")]), unknown="stay").model
    assert model.sets["unknown"].tolist() == [False, False, True]
    assert not model.terminal.any()
    declared = bw.fit(bw.read_log([list("xyz"), list("xz")], terminal="z"))
    assert (declared.unknown, declared.model.terminal.tolist()) == ([], [False, False, True])


def test_dropping_unknown_states_is_as_if_the_episodes_had_been_cut_off_before_them():
    def log(*episodes):
        states = [state for episode in episodes for state in episode]
        rows = {"id": [i for i, episode in enumerate(episodes) for _ in episode], "state": states}
        return bw.read_log(rows | {"action": ["go"] * len(states), "cost": list(map(ord, states))}, terminal="e")

    dropped = bw.fit(log("mnmmnnmab", "cd", "mfe", "ggh"), unknown="drop")
    shorter = bw.fit(log("mnmmnnm", "mfe", "gg"))
    assert dropped.table().equals(shorter.table())
    assert dropped.model.start.tolist() == shorter.model.start.tolist()
    assert "4 of the steps are left out" in dropped.model.notes[-1]
    with pytest.raises(bw.ModelError, match="nothing is left"):
        bw.fit(bw.read_log(list("xyz")), unknown="drop")
    with pytest.raises(bw.ModelError, match='"drop" or "stay"'):
        bw.fit(bw.read_log(list("xyx")), unknown="zero")


def test_intervals_are_exact_even_for_what_was_never_seen():
    fitted = bw.fit(bw.read_log([list("ab")] * 3 + [list("ba")] * 2 + [list("bb")] * 5))
    assert fitted.interval("a", "a") == pytest.approx((0, 0.7076), abs=5e-5)
    expected = stats.binomtest(2, 7).proportion_ci(0.9)
    assert fitted.interval("b", "a", confidence=0.9) == pytest.approx(tuple(expected))
    assert fitted.table(0.9).loc[1, ["lower", "upper"]].tolist() == pytest.approx(list(expected))
    assert fitted.limits()[2][0] == pytest.approx(0.7076, abs=5e-5)


def test_a_fit_has_the_logged_policy_the_mean_rewards_and_the_pairs_that_are_rare():
    log = bw.read_log(
        {"state": list("aaaaba"), "action": ["x", "x", "x", "y", "x", None], "cost": [1, 2, 6, 0.1, 5, None]}
    )
    fitted = bw.fit(log)
    assert fitted.logged_policy.probabilities("a") == {"x": 0.75, "y": 0.25}
    assert fitted.model.reward().per_pair.tolist() == [3, 0.1, 5]
    assert fitted.rare(2).to_numpy().tolist() == [["b", "y", 0], ["a", "y", 1], ["b", "x", 1]]
    solution = bw.solve(fitted.model, bw.Discounted(0.5))
    assert solution.policy["a"] == "y"
    assert "numerical, not statistical" in solution.model.notes[0]


def test_a_prior_is_added_to_every_count():
    fitted = bw.fit(bw.read_log(list("aaaba")), prior=1)
    assert fitted.model.dynamics.pair_rows().matrix(2).toarray() == pytest.approx(
        np.array([[3, 2], [2, 1]]) / [[5], [3]]
    )
    assert fitted.table()["count"].tolist() == [2, 1, 1, 0]


def test_counts_agree_with_a_plain_tally_whether_states_are_few_or_many():
    for size in (4, 3000):
        states = np.random.default_rng(0).integers(size, size=40_000)
        table = bw.fit(bw.read_log(states)).table()
        steps, counts = np.unique(np.c_[states[:-1], states[1:]], axis=0, return_counts=True)
        np.testing.assert_array_equal(table[["state", "next_state", "count"]], np.c_[steps, counts])


def test_a_higher_order_solves_what_the_first_cannot():
    # The right door is the one that was shown a step before.
    episodes = [(cue, door) for cue in "LR" for door in "LR"]
    table = {
        "episode": np.repeat(range(4), 3),
        "state": [state for cue, _ in episodes for state in (cue, "hall", "out")],
        "action": [action for _, door in episodes for action in ("walk", door, None)],
        "reward": [reward for cue, door in episodes for reward in (0, float(cue == door), 0)],
    }
    fitted = bw.fit(bw.read_log(table, terminal="out"), order=2)
    solution = bw.solve(fitted.model, bw.Discounted(0.5))
    assert solution.start_value == pytest.approx(0.5)
    assert solution.policy["R", "walk", "hall"] == "R"
    assert solution.policy[fitted.state_after(["hall", "L", "L", "walk", "hall"])] == "L"


def test_a_history_has_as_many_states_as_the_order_or_as_have_passed():
    fitted = bw.fit(bw.read_log(list("abcabz"), terminal="z"), order=3)
    assert set(fitted.model.states) == {("a",), ("a", "b"), tuple("abc"), tuple("bca"), tuple("cab"), "z"}


@pytest.mark.parametrize("form", [list, np.array, sparse.csr_array])
def test_a_matrix_of_counts_is_fitted(form):
    fitted = bw.fit(form([[3, 1], [0, 0]]), states=["well", "dead"], terminal="dead")
    assert fitted.probabilities.loc["well"].tolist() == [0.75, 0.25]


@pytest.mark.parametrize(
    ("counts", "message"), [([[0.5, 0.5], [1, 0]], "not counts"), ([[1, -1], [1, 1]], "count -1"), ([[0]], "is 0")]
)
def test_what_cannot_be_counts_is_refused(counts, message):
    with pytest.raises(bw.ModelError, match=message):
        bw.fit(counts)


@pytest.mark.parametrize("name", ["rain.csv", "preproglucacon.csv"])
def test_published_sequences_give_their_matrices_and_statistics(corpus, facts, name):
    log = bw.read_log(corpus / "logs" / name, state=facts[name]["column"])
    fitted, test, computed = bw.fit(log), bw.markov_test(log, seed=0), facts[name]["computed"]
    assert fitted.model.states == facts[name]["states"]
    assert fitted.counts.to_numpy().tolist() == computed["counts"]
    np.testing.assert_allclose(fitted.probabilities, facts[name]["mle"], atol=1e-7)
    assert test.pearson == pytest.approx(computed["order_1_vs_2"]["pearson"])
    assert test.degrees_of_freedom == computed["order_1_vs_2"]["dof"]
    if "stationary" in facts[name]:
        np.testing.assert_allclose(np.ravel(bw.stationary(fitted.model)), facts[name]["stationary"], atol=1e-7)


def test_published_panels_and_paths_give_their_counts(corpus, facts):
    def fitted(name, **options):
        return bw.fit(bw.read_log(corpus / "logs" / name, **options))

    holson = facts["holson.csv"]
    assert fitted("holson.csv", wide=True).counts.to_numpy().tolist() == holson["computed"]["pooled_counts"]
    first = fitted("holson.csv", state=["time1", "time2"]).probabilities
    np.testing.assert_allclose(first, holson["mle_time1_to_time2"], atol=1e-7)
    cav = fitted("cav.csv", episode="PTNUM", time="years", terminal=4, as_steps=True)
    assert cav.counts.to_numpy().tolist() == facts["cav.csv"]["counts_from_states_1_to_3"]
    assert "unevenly spaced" in cav.notes[0]
    paths = fitted("channel_paths.csv", weight={"sale": "total_conversions", "none": "total_null"}).counts.sum()
    assert (paths["sale"], paths["none"]) == (19785, 68602)
    steps = fitted("rust_bus_group4.csv", episode="Bus_ID").table()
    # A new engine's first month is counted as one step of mileage.
    driven = np.where(steps.action == 1, 1, steps.next_state - steps.state)
    assert np.bincount(driven, steps["count"]).tolist() == facts["rust_bus_group4.csv"]["usage_counts"]


def test_published_counts_give_their_matrices_and_the_cost_of_hiv(corpus, facts):
    folder, hiv = corpus / "logs", facts["hiv_mono_counts.csv"]
    np.testing.assert_allclose(
        bw.fit(folder / "craigsendi.csv").probabilities, facts["craigsendi.csv"]["mle"], atol=1e-7
    )
    ratings = bw.fit(folder / "tm_abs.csv")
    assert [*ratings.counts.sum(axis=1), 0] == facts["tm_abs.csv"]["computed"]["row_totals"]
    assert ratings.unknown == ["D"]
    model = bw.fit(folder / "hiv_mono_counts.csv", terminal="D").model
    shares = np.array([bw.distribution(model, year, "A") for year in range(1, 21)])
    assert shares @ hiv["state_cost"] @ 1.06 ** -np.arange(1.0, 21) == pytest.approx(hiv["computed"]["cost"])
    assert shares[:, :3].sum() == pytest.approx(hiv["computed"]["life_years"])


def test_counts_may_have_any_headings_but_no_option_that_they_cannot_use():
    counts = {"was": list("aab"), "became": list("abb"), "n": [1, 9, 20]}
    assert bw.fit(counts, state="was", next_state="became").probabilities.loc["a", "b"] == 0.9
    for source, option in ((counts, {"state": "was", "states": ["x", "y"]}), ([[1, 2], [3, 4]], {"state": "was"})):
        with pytest.raises(bw.ModelError, match="no use"):
            bw.fit(source, **option)


def test_a_fit_does_not_change_with_the_counts_that_it_was_given():
    counts, states, terminal = np.array([[3.0, 1], [0, 0]]), ["well", "dead"], np.array([False, True])
    fitted = bw.fit(counts, states=states, terminal=terminal)
    counts[:], states[0], terminal[:] = 1, "ill", False
    assert fitted.probabilities.loc["well"].tolist() == [0.75, 0.25]
    assert fitted.model.terminal.tolist() == [False, True]
