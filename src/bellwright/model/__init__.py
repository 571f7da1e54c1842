"""What a problem is: the model, policies, objectives and their validation."""

from bellwright.model.assemble import assemble
from bellwright.model.draft import Draft
from bellwright.model.dynamics import Dynamics, Rows
from bellwright.model.errors import ModelError
from bellwright.model.grid import Grid
from bellwright.model.labels import Labels
from bellwright.model.model import NO_ACTION, Model, check_model
from bellwright.model.objectives import Average, Discounted, Horizon, Objective, Reach, Total, Until
from bellwright.model.policy import Policy, PolicyLike
from bellwright.model.rewards import Reward, RewardLike
from bellwright.model.schedule import Schedule

__all__ = [
    "NO_ACTION",
    "Average",
    "Discounted",
    "Draft",
    "Dynamics",
    "Grid",
    "Horizon",
    "Labels",
    "Model",
    "ModelError",
    "Objective",
    "Policy",
    "PolicyLike",
    "Reach",
    "Reward",
    "RewardLike",
    "Rows",
    "Schedule",
    "Total",
    "Until",
    "assemble",
    "check_model",
]
