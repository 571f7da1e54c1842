"""Stock, savings and stakes. Most of these name the state after the decision, which keeps large ones small."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

import bellwright as bw
from bellwright.examples.arguments import PROBABILITY, check_size, checked

Pair = tuple[int, int]


@checked(win=PROBABILITY, goal=(2, 10_000))
def gambler(win: float = 0.4, goal: int = 100) -> bw.Model:
    """Sutton and Barto's gambler, who stakes whole amounts on a coin and earns 1 on reaching `goal`.

    `win` is the chance of winning a toss. A state is the capital, which starts at half the goal, and an action a stake.
    """

    def stakes(capital: int) -> range:
        return range(1, min(capital, goal - capital) + 1)

    def step(capital: int, stake: int) -> list[tuple[float, int, float]]:
        return [(win, capital + stake, capital + stake == goal), (1 - win, capital - stake, 0)]

    return bw.from_function(range(goal + 1), stakes, step).starting_at(goal // 2)


@checked(capacity=(0, 10_000), demand=(0, math.inf))
def inventory(
    capacity: int = 20,
    demand: float = 4,
    price: float = 5,
    unit_cost: float = 2,
    order_cost: float = 6,
    holding_cost: float = 0.25,
) -> bw.Model:
    """How much to order, when demand is Poisson and sales beyond the stock are lost. The start is an empty shelf.

    The shelf holds `capacity` units, and `demand` is the mean for a step. Each unit sold earns `price`. An order costs
    `order_cost` and `unit_cost` for each unit, and each unit on the shelf after it costs `holding_cost`.
    """
    exactly = capped_poisson(demand, capacity)
    at_least = [max(1 - math.fsum(exactly[:level]), 0.0) for level in range(capacity + 1)]

    def after(stock: int, order: int) -> tuple[int, float]:
        return stock + order, -order_cost * (order > 0) - unit_cost * order - holding_cost * (stock + order)

    def step(shelf: int) -> Iterator[tuple[float, int, float]]:
        for sold in range(shelf):
            yield exactly[sold], shelf - sold, price * sold
        yield at_least[shelf], 0, price * shelf

    levels = range(capacity + 1)
    return bw.from_function(levels, lambda stock: range(capacity - stock + 1), step, after=after).starting_at(0)


@checked(most_cars=(0, 100), most_moved=(0, 100))
def jacks_car_rental(most_cars: int = 20, most_moved: int = 5) -> bw.Model:
    """Sutton and Barto's two car lots. An action moves cars overnight from the first to the second, or back.

    A state is the cars in each lot, which holds `most_cars`. At most `most_moved` are moved in a night.
    """

    def day(requests: float, returns: float) -> tuple[Any, Any]:
        """For each number of cars in the morning: the distribution of the number at night, and the mean rented."""
        night, rented = np.zeros((most_cars + 1, most_cars + 1)), np.zeros(most_cars + 1)
        for cars in range(most_cars + 1):
            for out, probability in enumerate(capped_poisson(requests, cars)):
                night[cars, cars - out :] += probability * np.array(capped_poisson(returns, most_cars - cars + out))
                rented[cars] += probability * out
        return night.tolist(), rented

    (first, first_rented), (second, second_rented) = day(3, 3), day(4, 2)

    def moves(cars: Pair) -> range:
        return range(-min(cars[1], most_moved), min(cars[0], most_moved) + 1)

    def after(cars: Pair, moved: Any) -> tuple[Any, Any]:
        one, other = np.minimum(cars[0] - moved, most_cars), np.minimum(cars[1] + moved, most_cars)
        return (one, other), 10 * (first_rented[one] + second_rented[other]) - 2 * abs(moved)

    def step(morning: Pair) -> Iterator[tuple[float, Pair]]:
        for one, chance in enumerate(first[morning[0]]):
            for other, other_chance in enumerate(second[morning[1]]):
                yield chance * other_chance, (one, other)

    lots = bw.Grid(first=most_cars + 1, second=most_cars + 1)
    return bw.from_function(lots, moves, step, after=after, vectorized=True)


@checked(wealth_levels=(1, 20_000), income_levels=(1, 100), persistence=(-1, 1))
def savings(wealth_levels: int = 50, income_levels: int = 7, persistence: float = 0.9) -> bw.Model:
    """Consume or save, under a persistent income. A state is the levels of both, and an action the next wealth.

    They have `wealth_levels` and `income_levels` levels. `persistence` is the autocorrelation of log income.
    """
    check_size(wealth_levels**2 * income_levels)
    wealth, log_income = np.linspace(0.01, 15, wealth_levels), np.linspace(-0.7, 0.7, income_levels)
    shocks = np.exp(-0.5 * ((log_income - persistence * log_income[:, None]) / 0.15) ** 2)
    shocks /= shocks.sum(axis=1, keepdims=True)
    cash = 1.01 * wealth[:, None] + np.exp(log_income)

    def affordable(state: Pair) -> Any:
        return np.flatnonzero(cash[state] - wealth > 0.01)

    def after(state: Pair, saved: int) -> tuple[Pair, float]:
        return (saved, state[1]), -1 / (cash[state] - wealth[saved])

    def step(decided: Pair) -> list[tuple[float, Pair]]:
        saved, income = decided
        return [(probability, (saved, level)) for level, probability in enumerate(shocks[income])]

    return bw.from_function(bw.Grid(wealth=wealth_levels, income=income_levels), affordable, step, after=after)


def capped_poisson(mean: float, cap: int) -> list[float]:
    """The distribution of the lesser of a Poisson count and `cap`."""
    if mean == 0:
        return [1.0] + [0.0] * cap
    below = [math.exp(k * math.log(mean) - mean - math.lgamma(k + 1)) for k in range(cap)]
    return [*below, max(1 - math.fsum(below), 0)]
