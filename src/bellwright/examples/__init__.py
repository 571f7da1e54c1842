"""Classic models, each written with the public interface and short enough to copy.

Every argument has a default, and one that makes no sense raises `ModelError`. A copy needs no `@checked`.
"""

from bellwright.examples.economics import gambler, inventory, jacks_car_rental, savings
from bellwright.examples.grids import corner_grid, gridworld, jump_grid, russell_norvig
from bellwright.examples.inventories import lost_sales, perishable
from bellwright.examples.queues import admission_queue, tandem_queues
from bellwright.examples.random_models import garnet
from bellwright.examples.replacement import car_replacement, forest, maintenance
from bellwright.examples.walks import ehrenfest, five_state_walk, random_walk

__all__ = [
    "admission_queue",
    "car_replacement",
    "corner_grid",
    "ehrenfest",
    "five_state_walk",
    "forest",
    "gambler",
    "garnet",
    "gridworld",
    "inventory",
    "jacks_car_rental",
    "jump_grid",
    "lost_sales",
    "maintenance",
    "perishable",
    "random_walk",
    "russell_norvig",
    "savings",
    "tandem_queues",
]
