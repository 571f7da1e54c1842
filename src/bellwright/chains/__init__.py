"""Where a chain goes: its classes, its distributions over time and in the long run, and where it ends."""

from bellwright.chains.cohorts import Cohort, cohort
from bellwright.chains.equilibrium import Stationary, long_run, return_times, stationary
from bellwright.chains.evolution import distribution
from bellwright.chains.results import StateValues
from bellwright.chains.structure import Classes, CommunicatingClass, classes
from bellwright.chains.transient import Absorption, absorption, visits

__all__ = [
    "Absorption",
    "Classes",
    "Cohort",
    "CommunicatingClass",
    "StateValues",
    "Stationary",
    "absorption",
    "classes",
    "cohort",
    "distribution",
    "long_run",
    "return_times",
    "stationary",
    "visits",
]
