"""Probabilistic sensitivity analysis: how a decision fares over draws of its uncertain inputs."""

from bellwright.explain.probabilistic.api import sensitivity
from bellwright.explain.probabilistic.result import Sensitivity

__all__ = ["Sensitivity", "sensitivity"]
