"""Backward induction as a checkpoint: the values, their proven errors and the choices so far."""

from __future__ import annotations

from bellwright.certify.horizon import Errors, Stage
from bellwright.model.schedule import Choices
from bellwright.operators import Space
from bellwright.runtime.arrays import Vector
from bellwright.solvers.checkpoints.checkpoint import Snapshot, offsets_of_choices, policy_from
from bellwright.solvers.ranks import Collective


def snapshot(stage: Stage, values: Vector, space: Space, choices: Choices, team: Collective) -> Snapshot:
    """The choices are saved at every step where they change on some rank."""
    changes = sorted({left for own in team.share(choices.changes) for left in own if left <= stage.done})
    arrays = {"values": space.get(values)}
    for left in changes:
        arrays[f"choices_{left}"] = offsets_of_choices(choices[len(choices) - left])
    return Snapshot(arrays, {"done": stage.done, "errors": stage.errors, "changes": changes})


def resume(saved: Snapshot, choices: Choices) -> tuple[int, Errors, Vector]:
    """Record the saved choices anew, and say where to go on from."""
    for left in saved.facts["changes"]:
        choices.record(left, policy_from(choices.model, saved.arrays[f"choices_{left}"]).choice)
    return saved.facts["done"], Errors(*saved.facts["errors"]), saved.arrays["values"]
