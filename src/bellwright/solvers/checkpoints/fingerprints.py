"""Telling whether a checkpoint belongs to this problem."""

from __future__ import annotations

import zlib
from dataclasses import fields
from itertools import chain

import numpy as np

from bellwright.model import Model, Objective, Policy, Schedule
from bellwright.model.discounts import discount_table
from bellwright.model.objectives import RewardObjective
from bellwright.model.per_state import mask_over, numbers_over
from bellwright.solvers.fingerprint import fingerprint, hash_by_state, labels_hash
from bellwright.solvers.ranks import Ranks


def problem_of(model: Model, objective: Objective, schedule: Schedule | None, ranks: Ranks) -> dict[str, str]:
    """The model and the objective as short texts. The model of a given policy is the reward process that it leaves."""
    steps = (Policy.of(model, step) for step in (schedule.steps if schedule else ()))
    if model.digest:
        reward = model.reward_name(objective.reward) if isinstance(objective, RewardObjective) else None
        taken = [[zlib.crc32(np.ascontiguousarray(one).data) for one in step.support()] for step in steps]
        numbers, labels = f"{model.digest}{zlib.crc32(repr((reward, taken)).encode()):08x}", labels_hash(model)
    else:
        rewards = [model.reward(objective.reward).per_pair] if isinstance(objective, RewardObjective) else []
        weights = (np.bincount(*step.support(), model.n_pairs) for step in steps)
        numbers, labels = fingerprint(model, chain(rewards, weights), ranks)
    return {"model": numbers, "labels": labels, "objective": _objective_text(model, objective, ranks)}


def _objective_text(model: Model, objective: Objective, ranks: Ranks) -> str:
    """Such as "Horizon(minimize=False, steps=5, discount=1.0)", with a fingerprint for what is given by state."""
    settings = {field.name: getattr(objective, field.name) for field in fields(objective) if field.name != "reward"}
    settings["minimize"] = objective.minimizes(model)
    if settings.get("counting") == "start":  # as in files from before it could be anything else
        del settings["counting"]
    if not isinstance(settings.get("discount", 1.0), float):
        table = discount_table(settings["discount"], model.states)
        # Those by step may be the same numbers as those by state.
        settings["discount"] = f"{len(table)}x{table.shape[1]} table {zlib.crc32(table.tobytes()):08x}"
    for name in "terminal_values", "target", "avoid":
        if (given := settings.get(name)) is not None:
            is_set = name != "terminal_values"
            numbers = mask_over(model.states, given, model.sets) if is_set else numbers_over(model.states, given, name)
            settings[name] = hash_by_state([numbers + 0.0], np.arange(model.n_states + 1, dtype=np.int32), ranks)
    stated = ", ".join(f"{name}={value}" for name, value in settings.items() if value is not None)
    return f"{type(objective).__name__}({stated})"
