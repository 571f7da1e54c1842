"""When to repair, replace or harvest."""

from collections.abc import Iterator
from pathlib import Path

import bellwright as bw
from bellwright.examples.arguments import PROBABILITY, checked

# By age in quarters, from Howard, Dynamic Programming and Markov Processes (1960). A car of age 0 is never traded in.
PRICE = (
    2000, 1840, 1680, 1560, 1300, 1220, 1150, 1080, 900, 840, 780, 730, 600, 560, 520, 480, 440, 420, 400, 380, 360,
    345, 330, 315, 300, 290, 280, 265, 250, 240, 230, 220, 210, 200, 190, 180, 170, 160, 150, 140,
)  # fmt: skip
TRADE_IN = (
    0, 1460, 1340, 1230, 1050, 980, 910, 840, 710, 650, 600, 550, 480, 430, 390, 360, 330, 310, 290, 270, 255, 240,
    225, 210, 200, 190, 180, 170, 160, 150, 145, 140, 135, 130, 120, 115, 110, 105, 95, 87, 80,
)  # fmt: skip
RUNNING_COST = (
    50, 53, 56, 59, 62, 65, 68, 71, 75, 78, 81, 84, 87, 90, 93, 96, 100, 103, 106, 109, 112, 115, 118, 121, 125, 129,
    133, 137, 141, 145, 150, 155, 160, 167, 175, 182, 190, 205, 220, 235, 250,
)  # fmt: skip
SURVIVAL = (
    1, 0.999, 0.998, 0.997, 0.996, 0.994, 0.991, 0.988, 0.985, 0.983, 0.98, 0.975, 0.97, 0.965, 0.96, 0.955, 0.95,
    0.945, 0.94, 0.935, 0.93, 0.925, 0.919, 0.91, 0.9, 0.89, 0.88, 0.865, 0.85, 0.82, 0.79, 0.76, 0.73, 0.66, 0.59,
    0.51, 0.43, 0.3, 0.2, 0, 0,
)  # fmt: skip


def maintenance() -> bw.Model:
    """Run, repair or replace a machine that wears out: four states, read from a table of costs."""
    return bw.read(Path(__file__).with_name("maintenance.csv"), encoding="utf-8")


def car_replacement() -> bw.Model:
    """Howard's problem: each quarter, keep the car or trade it for one of any age. One that breaks down is 40."""
    ages = {f"age {age}": age for age in range(1, 41)}
    purchases = {f"buy age {age}": age for age in range(40)}

    def step(state: str, action: str) -> Iterator[tuple[float, str, float]]:
        age = purchases.get(action, ages[state])
        cost = RUNNING_COST[age] + (0 if action == "keep" else PRICE[age] - TRADE_IN[ages[state]])
        yield SURVIVAL[age], f"age {min(age + 1, 40)}", cost
        yield 1 - SURVIVAL[age], "age 40", cost

    return bw.from_function(list(ages), ["keep", *purchases], step, costs=True).starting_at("age 1")


@checked(ages=(2, 10_000_000), fire=PROBABILITY)
def forest(ages: int = 3, fire: float = 0.1, wildlife: float = 4, timber: float = 2) -> bw.Model:
    """Wait or cut a forest, which has one of `ages` ages and burns down with probability `fire` in a step.

    The oldest pays `wildlife` if it is kept, and `timber` if cut. Cutting a younger one pays 1, but for the youngest.
    """
    oldest = ages - 1

    def step(age: int, action: str) -> list[tuple[float, int, float]]:
        if action == "cut":
            return [(1, 0, timber if age == oldest else min(age, 1))]
        reward = wildlife if age == oldest else 0
        return [(fire, 0, reward), (1 - fire, min(age + 1, oldest), reward)]

    return bw.from_function(0, ["wait", "cut"], step, max_states=ages)
