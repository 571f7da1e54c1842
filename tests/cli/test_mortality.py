import pandas as pd
import pytest


@pytest.fixture
def book(tmp_path):
    def arm(stays, cost):
        return pd.DataFrame(
            {"from": ["ill", "dead"], "ill": [stays, 0], "dead": [1 - stays, 1], "cost": [cost, 0], "qaly": [0.5, 0]}
        )

    sheets = {"Usual": arm(0.5, 10), "Drug": arm(0.75, 30), "Life": pd.DataFrame({"Age": [60, 61], "qx": [0.2, 0.3]})}
    with pd.ExcelWriter(path := tmp_path / "trial.xlsx") as writer:
        for name, frame in sheets.items():
            frame.to_excel(writer, sheet_name=name, index=False)
    return path


def test_a_life_table_in_the_workbook_applies_to_every_strategy(run, book):
    options = "--life-table", f"{book}:Life", "--age", 60, "--hazard-ratio", "ill=2", "--start", "ill", "--horizon", 2
    costs = run("cost-effectiveness", book, *options, "--json").json["strategies"]["cost"]
    assert costs == pytest.approx([10 * (1 + 0.5 * 0.64), 30 * (1 + 0.75 * 0.64)])


def test_an_age_without_a_life_table_is_refused(run, book):
    assert "--life-table and --age" in run("evaluate", book, "--sheet", "Usual", "--age", 60, "--horizon", 2).err
