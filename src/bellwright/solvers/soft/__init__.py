"""Soft maxima: logit choice and maximum-entropy control."""

from bellwright.solvers.soft.process import check_temperature, soft_process
from bellwright.solvers.soft.solution import SoftSolution

__all__ = ["SoftSolution", "check_temperature", "soft_process"]
