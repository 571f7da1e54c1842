"""Rates and lengths of step on the command line."""

import numpy as np
import pandas as pd
import pytest

PRINTED = "From/to,A,B,D,NR\nA,76.95,16.15,1.90,5.00\nB,0.00,57.60,32.40,10.00\n"


@pytest.fixture
def machine(tmp_path):
    (path := tmp_path / "machine.csv").write_text("from,to,rate\nup,down,0.5\ndown,up,2\n")
    return path


@pytest.fixture
def ratings(tmp_path):
    (path := tmp_path / "ratings.csv").write_text(PRINTED)
    return path


def test_a_list_of_rates_gives_the_availability_with_no_options(run, machine):
    assert ["up", "0.800000"] in [line.split()[:2] for line in run("analyze", machine).out.splitlines()]


def test_rates_become_a_step_and_the_step_rates_again(run, machine, tmp_path):
    assert run("discretize", machine, "--step", 1, "--out", tmp_path / "step.csv").code == 0
    step = pd.read_csv(tmp_path / "step.csv").set_index(["state", "next_state"]).probability
    assert step["up", "down"] == pytest.approx(0.2 * (1 - np.exp(-2.5)))
    printed = run("discretize", tmp_path / "step.csv", "--to-rates").out
    assert printed.split()[3:] == ["up", "-0.5", "0.5", "down", "2", "-2"]


def test_a_printed_matrix_of_ratings_gives_a_shorter_step_and_a_default_curve(run, ratings, tmp_path):
    half = run("discretize", ratings, "--spread", "NR", "--step", "1/2", "--json").json["transitions"]
    entries = dict(zip(zip(half["state"], half["next_state"], strict=True), half["probability"], strict=True))
    assert [entries["A", "A"], entries["B", "B"], entries["A", "B"]] == pytest.approx([0.9, 0.8, 0.1])
    assert (
        run("cohort", ratings, "--spread", "NR", "--start", "B", "--steps", 10, "--out", tmp_path / "b.csv").code == 0
    )
    assert pd.read_csv(tmp_path / "b.csv").D.tolist() == pytest.approx(1 - 0.64 ** np.arange(11))


def test_simulated_events_give_their_rates_back(run, machine, tmp_path):
    log = tmp_path / "events.csv"
    assert run("simulate", machine, "--time", 50, "--episodes", 20, "--seed", 0, "--out", log).code == 0
    assert pd.read_csv(log).time.max() == 50
    rates = run("fit-rates", log, "--confidence", 0.999, "--json").json["rates"]
    assert rates["state"] == ["down", "up"]
    assert (np.less(rates["lower"], [2, 0.5]) & np.greater(rates["upper"], [2, 0.5])).all()


def test_fit_sends_visits_at_irregular_times_to_fit_rates(run, tmp_path):
    (log := tmp_path / "visits.csv").write_text("time,state\n0,a\n1,a\n9,b\n12,b\n40,a\n")
    assert "bellwright fit-rates" in run("fit", log).err


@pytest.mark.parametrize(
    ("options", "cause"), [([], "either --step"), (["--step", "monthly"], "such as 0.25"), (["--step", "1/0"], "1/12")]
)
def test_a_step_must_be_a_length(run, machine, options, cause):
    assert cause in run("discretize", machine, *options).err
