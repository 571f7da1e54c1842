import math

import pandas as pd
import pytest


@pytest.fixture
def coin(tmp_path):
    """A game that pays 1 a step and goes on with probability 0.5."""
    (path := tmp_path / "coin.csv").write_text("state,next_state,probability,reward\non,on,0.5,1\non,off,0.5,1\n")
    return path, "--terminal", "off", "--discount", 0.9


@pytest.fixture
def taxi(tmp_path):
    (path := tmp_path / "taxi.csv").write_text(
        "state,action,next_state,probability,fares,fuel\ns,wait,s,1,0,0\ns,drive,s,1,3,2\n"
    )
    return path, "--reward-column", "fares", "--cost-column", "fuel", "--start", "s", "--discount", 0.9


@pytest.mark.parametrize("command", ["solve", "evaluate"])
def test_a_radius_gives_the_worst_or_the_best_case(run, coin, command):
    assert run(command, *coin, "--radius", 0.1, "--json").json["values"][0] == pytest.approx(1 / (1 - 0.9 * 0.4))
    best = run(command, *coin, "--radius", 0.1, "--best-case", "--json").json
    assert (best["case"], best["values"][0]) == ("best", pytest.approx(1 / (1 - 0.9 * 0.6)))
    assert "worst-case value" in run(command, *coin, "--radius", 0.1).out


def test_intervals_come_from_a_table(run, coin, tmp_path):
    (limits := tmp_path / "limits.csv").write_text("state,next_state,lower,upper\non,on,0.2,0.9\non,off,0,0.7\n")
    assert run("solve", *coin, "--intervals", limits, "--json").json["values"][0] == pytest.approx(1 / (1 - 0.9 * 0.3))


def test_a_fleet_shares_its_budgets(run, taxi, tmp_path):
    (fleet := tmp_path / "fleet.csv").write_text("state,taxis\ns,40\n")
    command = "solve", *taxi[:5], "--start", fleet, "--discount", "1/1.25"
    capped = *command, "--horizon", 2, "--each-step-at-most", "fuel=20"
    assert "--size 40" in run(*capped).err
    result = run(*capped, "--size", 40, "--json").json  # a quarter of them drive
    assert (result["start_value"], result["spending"]["fuel"]) == pytest.approx((0.75 * 1.8, 20 * 1.8))
    assert result["spending_by_step"]["fuel"] == pytest.approx([20, 20])
    assert "for each unit" in run(*command, "--at-most", "fuel=5").err
    assert "reaches is 400" in run(*command, "--size", 40, "--at-least", "fuel=500").err


def test_the_plan_of_every_step_is_saved(run, taxi, tmp_path):
    command = "solve", *taxi, "--horizon", 2, "--each-step-at-most", "fuel=0,2", "--policy-out"
    assert run(*command, plan := tmp_path / "plan.csv").code == 0
    assert pd.read_csv(plan)[["step", "action"]].to_numpy().tolist() == [[0, "wait"], [1, "drive"]]
    assert "is an input" in run(*command, taxi[0]).err
    assert "one file" in run(*command, plan, "--out", plan).err


def test_a_budget_gives_a_stochastic_policy_and_a_price(run, taxi):
    result = run("solve", *taxi, "--at-most", "fuel=5", "--json").json
    assert (result["start_value"], result["prices"]["fuel"]) == pytest.approx((7.5, 1.5))
    assert "wait 75%, drive 25%" in run("solve", *taxi, "--at-most", "fuel=5").out
    stopped = run("solve", *taxi, "--at-most", "fuel=-1", "--max-rounds", 1)
    assert stopped.code == 3
    assert "not yet within the budgets" in stopped.out


@pytest.mark.parametrize(
    ("more", "message"),
    [
        (["--at-least", "fuel=25"], "no policy keeps fuel at least 25"),
        (["--at-most", "fuel"], "NAME=NUMBER"),
        (["--at-most", "fuel=5", "--radius", 0.1], "cannot be combined"),
        (["--best-case", "--reward", "fares"], "--radius"),
    ],
)
def test_a_variant_that_cannot_be_solved_gets_one_message(run, taxi, more, message):
    result = run("solve", *taxi, *more)
    assert result.code == 2
    assert message in result.err


def test_a_cap_in_each_step_shows_the_spending_and_the_price_of_each(run, taxi):
    capped = "solve", *taxi, "--horizon", 2, "--each-step-at-most"
    result = run(*capped, "fuel=1,0.5", "--json").json
    assert result["spending_by_step"]["fuel"] == pytest.approx([1, 0.5])
    assert result["prices_by_step"]["fuel"] == pytest.approx([1.5, 1.35])
    assert "fuel price" in run(*capped, "fuel=1").out
    assert "--each-step-at-most needs a number of steps" in run("solve", *taxi, "--each-step-at-most", "fuel=1").err


def test_a_horizon_may_have_a_discount_above_1(run, coin):
    result = run("solve", *coin[:-1], 2, "--horizon", 3, "--radius", 0.1, "--json").json
    assert result["values"][0] == pytest.approx(1 + 0.8 + 0.64)


def test_a_temperature_gives_the_soft_minimum_and_a_given_policy_its_entropy(run, tmp_path):
    table = tmp_path / "two.csv"
    table.write_text("state,action,next_state,probability,cost\ns,a,s,1,1\ns,b,s,1,1\n")
    options = "--discount", 0.5, "--temperature", 3
    assert "soft expected cost" in run("solve", table, *options).out
    run("solve", table, *options, "--out", tmp_path / "soft.json")
    for command in ["solve"], ["evaluate", "--policy", tmp_path / "soft.json"]:
        result = run(*command, table, *options, "--json")
        assert result.json["values"] == pytest.approx([2 * (1 - 3 * math.log(2))])
        assert result.json["temperature"] == 3
    assert "--temperature" in run("solve", table, *options, "--radius", 0.1).err
