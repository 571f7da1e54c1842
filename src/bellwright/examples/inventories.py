"""Inventories whose state holds the orders on their way or the age of the stock, so that they soon grow large."""

import math
from collections.abc import Iterator
from itertools import accumulate, pairwise

import bellwright as bw
from bellwright.examples.arguments import checked
from bellwright.examples.economics import capped_poisson

Stock = tuple[int, ...]


@checked(lead_time=(2, 8), demand=(0, 50), penalty=(0, 1_000))
def lost_sales(lead_time: int = 2, demand: float = 5, penalty: float = 9) -> bw.Model:
    """Zipkin's problem: an order takes `lead_time` steps, and Poisson demand that the stock cannot meet is lost.

    `demand` is the mean for a step. Each unit lost costs `penalty`, and each that is left over costs 1. A state is the
    stock and the orders on their way, soonest first. Orders keep to Morton's bounds, which the best policy obeys.
    """

    def enough(mean: float) -> int:
        """The newsvendor's level for this mean demand."""
        below = accumulate(capped_poisson(mean, math.ceil(5 * mean + 10)))
        return next(level for level, share in enumerate(below) if share >= penalty / (penalty + 1))

    most_ordered, most_held = enough(demand), enough(demand * (lead_time + 1))
    chances = capped_poisson(demand, math.ceil(4 * demand + 5))

    def orders(state: Stock) -> range:
        return range(max(0, min(most_ordered, most_held - sum(state))) + 1)

    def step(state: Stock, order: int) -> Iterator[tuple[float, Stock, float]]:
        stock = state[0]
        for wanted, probability in enumerate(chances):
            left = max(stock - wanted, 0)
            yield probability, (left + state[1], *state[2:], order), left + penalty * max(wanted - stock, 0)

    return bw.from_function((0,) * lead_time, orders, step, costs=True, max_states=50_000_000)


@checked(most_ordered=(1, 30))
def perishable(most_ordered: int = 2, unit_cost: float = 3, penalty: float = 5, waste_cost: float = 7) -> bw.Model:
    """De Moor, Gijsbrechts and Boute's stock, which comes in two days, lasts five, and is sold freshest first.

    Up to `most_ordered` units are ordered each day at `unit_cost`. Demand is a rounded gamma of shape and mean 4. Each
    unit lost costs `penalty`, each that expires `waste_cost`, and each that is kept overnight 1. A state is the order
    that is coming and the stock of each age.
    """
    edges = [0.0, *(wanted + 0.5 for wanted in range(100))]
    beyond = [math.exp(-x) * (1 + x + x**2 / 2 + x**3 / 6) for x in edges]
    chances = [more - less for more, less in pairwise([*beyond, 0.0])]

    def take(stock: int, wanted: int) -> tuple[int, int]:
        """What is left of one age's stock, and of the demand."""
        return max(stock - wanted, 0), max(wanted - stock, 0)

    def step(state: Stock, order: int) -> Iterator[tuple[float, Stock, float]]:
        for wanted, probability in enumerate(chances):
            one, short = take(state[1], wanted)
            two, short = take(state[2], short)
            three, short = take(state[3], short)
            four, short = take(state[4], short)
            expired, short = take(state[5], short)
            cost = unit_cost * order + penalty * short + waste_cost * expired + one + two + three + four
            yield probability, (order, state[0], one, two, three, four), cost

    grid = bw.Grid(**dict.fromkeys(["coming", "day1", "day2", "day3", "day4", "day5"], most_ordered + 1))
    return bw.from_function(grid, range(most_ordered + 1), step, costs=True).starting_at((0,) * 6)
