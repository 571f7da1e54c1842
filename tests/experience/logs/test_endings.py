"""Customers pay 1 a month and leave at random. What they are worth has a closed form."""

import numpy as np
import pandas as pd
import pytest

import bellwright as bw

OBJECTIVE = bw.Discounted(0.9)
VALUES = {
    "recommend": lambda log: bw.recommend(log, OBJECTIVE, seed=0).baseline_value,
    "first_visit_values": lambda log: bw.first_visit_values(log, OBJECTIVE).start_value,
    "td_values": lambda log: bw.td_values(log, OBJECTIVE, 0.5).start_value,
    "fit": lambda log: bw.evaluate((fitted := bw.fit(log)).model, OBJECTIVE, fitted.logged_policy).start_value,
}


def rows(lengths, seed=0):
    rng, size = np.random.default_rng(seed), sum(lengths)
    month = np.concatenate([np.arange(length) for length in lengths])
    state, action = rng.choice(["low", "high"], size), rng.choice(["mail", "wait"], size)
    customer = np.repeat(np.arange(len(lengths)), lengths)
    return pd.DataFrame({"customer": customer, "month": month, "state": state, "action": action, "reward": 1.0})


def is_last(table):
    return table.customer != table.customer.shift(-1)


@pytest.fixture(scope="module")
def leaving():
    """One in ten leaves each month, and has no more rows. The log closes after a year."""
    return rows(np.minimum(np.random.default_rng(0).geometric(0.1, 2000), 12))


@pytest.fixture(scope="module")
def churning(leaving):
    """The same, with a last row that says so."""
    gone = leaving[is_last(leaving) & (leaving.month < 11)]
    return pd.concat([leaving, gone.assign(month=gone.month + 1, state="gone", action=None, reward=None)])


@pytest.mark.parametrize("name", ["recommend", "first_visit_values", "td_values"])
def test_a_state_in_which_episodes_only_stop_must_be_declared(churning, name):
    with pytest.raises(bw.ModelError, match=r"marks no endings.*\n.*terminal=\['gone'\]"):
        VALUES[name](bw.read_log(churning))
    assert VALUES[name](bw.read_log(churning, terminal="gone")) == pytest.approx(1 / (1 - 0.81), rel=0.04)
    assert np.isnan(VALUES[name](bw.read_log(churning, ended="none")))


@pytest.mark.parametrize("prior", [0, 1])
def test_a_fit_brings_nobody_back_from_such_a_state(churning, prior):
    fitted = bw.fit(bw.read_log(churning), prior=prior, unknown="stay")
    value = bw.evaluate(fitted.model, OBJECTIVE, fitted.logged_policy).start_value
    assert value == pytest.approx(1 / (1 - 0.81), rel=0.04)


@pytest.mark.parametrize("name", VALUES)
def test_episodes_that_stop_before_the_log_closes_are_ambiguous_until_the_user_says(leaving, name):
    with pytest.raises(bw.ModelError, match=r'marks no endings.*\n.*ended="early"'):
        VALUES[name](bw.read_log(leaving))
    assert VALUES[name](bw.read_log(leaving, ended="early")) == pytest.approx(1 / (1 - 0.81), rel=0.04)
    assert VALUES[name](bw.read_log(leaving, ended="none")) == pytest.approx(10)


@pytest.mark.parametrize("name", VALUES)
def test_one_early_stop_is_enough_to_ask_and_a_written_log_remembers_the_answer(name, tmp_path):
    table, path = rows([30] * 50 + [12]), tmp_path / "log.csv"
    bw.read_log(table, terminal="never seen").write(path)
    for log in (bw.read_log(table), bw.read_log(path)):
        with pytest.raises(bw.ModelError, match="after the last row of 1 episode"):
            VALUES[name](log)
    bw.read_log(table, ended="none").write(path)
    assert VALUES[name](bw.read_log(path)) == pytest.approx(10)


def test_counts_need_no_answer_but_a_model_does_even_without_rewards(leaving):
    fitted = bw.fit(bw.read_log(leaving, reward=False))
    assert fitted.table()["count"].sum() == len(leaving) - 2000
    assert "marks no endings" in fitted.notes[-1]
    for use in (lambda: fitted.model, fitted.model_table):
        with pytest.raises(bw.ModelError, match="marks no endings"):
            use()


def test_late_arrivals_run_to_the_same_close_and_equal_lengths_need_not():
    table = rows(np.random.default_rng(0).integers(1, 30, 200))
    arriving = table.assign(month=table.month - table.groupby("customer").month.transform("max"))
    assert VALUES["td_values"](bw.read_log(arriving)) == pytest.approx(10)
    staggered = bw.read_log((equal := rows([3] * 20)).assign(month=equal.month + equal.customer))
    for log in (staggered, bw.read_log(staggered.table())):
        with pytest.raises(bw.ModelError, match="marks no endings"):
            VALUES["td_values"](log)


def test_empty_rows_after_someone_has_left_do_not_hide_that():
    table = {"id": [1, 1, 1, 2, 2, 2], "state": ["a", "a", "a", "a", "a", None], "reward": [1] * 6}
    assert bw.read_log(table, split_gaps=True, ended="early").ended.tolist() == [False, True]


def test_all_the_episodes_end_that_next_states_reveal():
    log = bw.read_log({"state": list("abab"), "next_state": list("bzbz"), "reward": [1, 2, 1, 2]}, ended="all")
    assert bw.td_values(log, bw.Total()).start_value == pytest.approx(3)


@pytest.mark.parametrize("extension", ["csv", "xlsx", "parquet"])
@pytest.mark.parametrize("leaves", [0, 0.1])
def test_a_simulated_log_says_for_itself_also_from_a_file(tmp_path, extension, leaves):
    model = bw.from_arrays([[1 - leaves, leaves], [0, 1]], [1, 0], terminal=[1], start=0)
    (log := bw.simulate(model, episodes=100, steps=10, seed=0)).write(path := tmp_path / f"log.{extension}")
    share = log.ended.sum() / log.n_steps
    for each in (log, bw.read_log(path)):
        assert VALUES["td_values"](each) == pytest.approx(1 / (1 - 0.9 * (1 - share)), rel=0.15 * bool(leaves) + 1e-9)


def test_customers_who_are_billed_on_different_days_are_all_there_when_the_log_closes():
    months = pd.date_range("2024-01-01", periods=3, freq="MS")
    dates = [month + pd.Timedelta(days=day) for day in range(28) for month in months[: 3 - (day == 5)]]
    table = rows([3 - (day == 5) for day in range(28)]).assign(month=dates)
    assert np.flatnonzero(bw.read_log(table, ended="early").ended).tolist() == [5]


def test_the_target_of_reach_needs_no_declaring(churning):
    found = bw.recommend(bw.read_log(churning), bw.Until("gone", reward=1), seed=0)
    assert found.baseline_value == pytest.approx(10, rel=0.05)


def test_a_few_undeclared_endings_are_allowed_for_in_the_bound():
    # Mail earns 0.01 more, but 2 of 6,000 mails lost a customer worth 1,000.
    table = rows([40] * 300).assign(state="here")
    table["reward"] += 0.01 * (table.action == "mail")
    last = table.index[is_last(table)][:2]
    table.loc[last, "state"], table.loc[last - 1, "action"] = "gone", "mail"
    assert bw.recommend(bw.read_log(table), bw.Discounted(0.999), seed=0).policy.probabilities("here") != {"mail": 1}


@pytest.mark.parametrize("options", [{"ended": True}, {"ended": "some"}, {"done": True}])
def test_other_ways_to_say_how_episodes_ended_are_refused(options):
    with pytest.raises(bw.ModelError, match='"all"'):
        bw.read_log(["a", "b"], **options)
