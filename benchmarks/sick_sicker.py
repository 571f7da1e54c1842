"""The Sick-Sicker cohort of the DARTH group's introductory tutorial, with its published distributions."""

import numpy as np
from scipy import stats

import bellwright as bw

STRATEGIES = ("SoC", "A", "B", "AB")
PARAMETERS = {
    "dies": stats.gamma(20, scale=1 / 10000),
    "falls": stats.gamma(30, scale=1 / 200),
    "heals": stats.gamma(60, scale=1 / 120),
    "worsens": stats.gamma(84, scale=1 / 800),
    "ratio_sick": stats.lognorm(0.01, scale=3),
    "ratio_sicker": stats.lognorm(0.02, scale=10),
    "ratio_b": stats.lognorm(0.02, scale=0.6),
    "cost_healthy": stats.gamma(100, scale=20),
    "cost_sick": stats.gamma(177.8, scale=22.5),
    "cost_sicker": stats.gamma(225, scale=66.7),
    "cost_a": stats.gamma(73.5, scale=163.3),
    "cost_b": stats.gamma(86.2, scale=150.8),
    "utility_healthy": stats.beta(200, 3),
    "utility_sick": stats.beta(130, 45),
    "utility_sicker": stats.beta(230, 230),
    "utility_a": stats.beta(300, 15),
}
BASE_CASE = dict(
    zip(PARAMETERS, [0.002, 0.15, 0.5, 0.105, 3, 10, 0.6, 2e3, 4e3, 15e3, 12e3, 13e3, 1, 0.75, 0.5, 0.95], strict=True)
)
COST, EFFECT = (bw.Horizon(75, 1 / 1.03, reward=name, counting="simpson") for name in ("cost", "qaly"))


def arrays(p, strategy):
    """The matrix, costs and utilities, for single numbers or with a first axis of draws."""
    a, b, zero = "A" in strategy, "B" in strategy, 0 * p.dies
    lives, sick, sicker = np.exp([-p.dies, -p.dies * p.ratio_sick, -p.dies * p.ratio_sicker])
    falls, heals, worsens = -np.expm1([-p.falls, -p.heals, -p.worsens * p.ratio_b**b])
    matrix = [
        [lives * (1 - falls), lives * falls, zero, 1 - lives],
        [sick * heals, sick * (1 - heals - worsens), sick * worsens, 1 - sick],
        [zero, zero, sicker, 1 - sicker],
        [zero, zero, zero, zero + 1],
    ]
    drugs = a * p.cost_a + b * p.cost_b
    cost = [p.cost_healthy, p.cost_sick + drugs, p.cost_sicker + drugs, zero]
    utility = [p.utility_healthy, p.utility_a if a else p.utility_sick, p.utility_sicker, zero]
    return np.moveaxis(matrix, (0, 1), (-2, -1)), np.transpose(cost), np.transpose(utility)


def model(matrix, cost, utility):
    return bw.from_arrays(matrix, {"qaly": utility}, costs={"cost": cost}, start=0, axes="draw,state,next")


def build(p):
    return {strategy: model(*arrays(p, strategy)) for strategy in STRATEGIES}


def analysed(draws):
    return bw.sensitivity(build, PARAMETERS, (COST, EFFECT), draws=draws, seed=1, nominal=BASE_CASE)
