"""Controlled queues, in which one thing at most happens in a step."""

from collections.abc import Iterator
from itertools import product

import bellwright as bw
from bellwright.examples.arguments import PROBABILITY, checked

Lengths = tuple[int, int]


@checked(capacity=(0, 1_000_000), arrival=PROBABILITY, service=PROBABILITY)
def admission_queue(
    capacity: int = 30, arrival: float = 0.45, service: float = 0.5, fee: float = 10, waiting_cost: float = 0.5
) -> bw.Model:
    """Admit a customer for `fee` or turn them away, when each in the queue costs `waiting_cost` a step.

    The queue holds `capacity`. In a step one customer comes with probability `arrival`, or one leaves with `service`.
    """
    if arrival + service > 1:
        raise bw.ModelError(f"arrival and service are chances for one step, so {arrival} + {service} must not pass 1.")

    def step(length: int, action: str) -> Iterator[tuple[float, int, float]]:
        admitted, cost = action == "admit", waiting_cost * length
        yield arrival, length + admitted, fee * admitted - cost
        yield service, max(length - 1, 0), -cost
        yield 1 - (arrival + service), length, -cost

    return bw.from_function(0, lambda length: ["admit", "refuse"] if length < capacity else ["refuse"], step)


@checked(capacity=(1, 1_000), arrival=(0, 0.3))
def tandem_queues(capacity: int = 15, arrival: float = 0.25, effort_cost: float = 2) -> bw.Model:
    """Two queues in a row, each served slowly or fast. Each waiting job costs 1 a step, and fast service costs more.

    Each queue holds `capacity`. A job comes with probability `arrival`, and each fast server costs `effort_cost`.
    """
    rates = {"slow": 0.2, "fast": 0.35}

    def step(lengths: Lengths, speeds: tuple[str, ...]) -> Iterator[tuple[float, Lengths, float]]:
        first, second = lengths
        first_rate, second_rate = rates[speeds[0]], rates[speeds[1]]
        cost = first + second + effort_cost * speeds.count("fast")
        yield arrival, (min(first + 1, capacity), second), cost
        yield first_rate, (first - 1, second + 1) if first and second < capacity else lengths, cost
        yield second_rate, (first, max(second - 1, 0)), cost
        yield 1 - (arrival + first_rate + second_rate), lengths, cost

    return bw.from_function((0, 0), list(product(rates, repeat=2)), step, costs=True)
