"""Laying the ranks' results end to end."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate
from typing import Any, overload

import numpy as np
from numpy.typing import NDArray

from bellwright.model import Labels, Model, Policy, Schedule
from bellwright.model.outline import PairsOnly
from bellwright.model.schedule import Choices
from bellwright.runtime.arrays import Index, frozen
from bellwright.solvers.cluster.outline import SPREAD, Outline, outline_fields
from bellwright.solvers.cluster.parts import Part
from bellwright.solvers.solution import Round, Solution


@overload
def gather(own: Solution) -> Solution | None: ...
@overload
def gather(own: Part) -> Model | None: ...
def gather(own: Solution | Part) -> Solution | Model | None:
    """Join the solutions of the ranks' parts into one for all states. Every rank calls it with its `own`.

    Rank 0 gets the whole solution, and the others get `None`. Its model has the labels, the pairs and the start but no
    transitions, so it has no Q-values. Given a `Part` in place of a solution, this returns that model alone.

    Raises `TypeError` for the solution of a whole model, which every rank has already.
    """
    part = own.model if isinstance(own, Solution) else own
    if not isinstance(part, Part):
        raise TypeError("gather takes the solution of a Part. That of a whole model is already whole on every rank.")
    with part.team.together():
        if not isinstance(own, Solution):
            outlines = part.team.gather(_without_labels(part))
            return _joined_outline(part, outlines) if outlines else None
        if not (pieces := part.team.gather(for_sending(own))):
            return None
        return replace(joined(_joined_outline(part, [one.model for one in pieces]), pieces), objective=own.objective)


def for_sending(piece: Solution) -> Solution:
    """A block's solution without what every rank has or none needs. Labels and objectives may not even be pickled."""
    bare = joined(_without_labels(piece.model), [piece])
    return replace(bare, objective=None, lookahead=piece.lookahead)  # type: ignore[arg-type]


def joined(model: Model, pieces: Sequence[Solution]) -> Solution:
    """One solution of `model`, whose states are those of the pieces in turn."""
    pieces = [piece for piece in pieces if piece.model.n_states] or pieces

    def results_of(blocks: Sequence[Solution | Round]) -> dict[str, Any]:
        policy = _joined_policy(model, [block.policy for block in blocks])
        return {"policy": policy, **_joined_fields(blocks, "values", "lower", "upper")}

    rounds = zip(*(piece.trace for piece in pieces), strict=True)
    trace = tuple(Round(**results_of(blocks)) for blocks in rounds)
    lookahead = None if isinstance(model, Outline) else pieces[0].lookahead
    if lookahead is not None:
        lookahead = lookahead._replace(**_joined_fields([piece.lookahead for piece in pieces], "lower", "upper"))
    return replace(pieces[0], model=model, trace=trace, lookahead=lookahead, **results_of(pieces))


def combined_schedule(
    model: Model, schedules: Sequence[Any], combine: Callable[[Sequence[Policy]], Policy]
) -> Schedule:
    """The schedule of `model` whose every step is what `combine` makes of that step of the others."""
    n_steps, steps = len(schedules[0].steps), [schedule.steps for schedule in schedules]
    combined: Sequence[Policy]
    if all(isinstance(choices, Choices) for choices in steps):  # a long horizon is stored only where it changes
        combined = Choices(model, n_steps)
        for left in sorted({left for choices in steps for left in choices.changes}):
            combined.record(left, combine([choices[n_steps - left] for choices in steps]).choice)
    else:
        combined = [combine(policies) for policies in zip(*steps, strict=True)]
    first = combine([Policy(one.model, one.choice, one.weights) for one in schedules])
    return Schedule(model, first.choice, first.weights, combined)


def _without_labels(model: Model) -> Outline:
    return replace(Outline(**outline_fields(model)), states=Labels(model.n_states), actions=Labels(len(model.actions)))


def _joined_outline(part: Part, outlines: Sequence[Model]) -> Model:
    ends = _joined_pairs(outlines, [one.dynamics.first_pair[1:] for one in outlines])
    return replace(
        outlines[0],
        states=part.whole.states,
        actions=part.actions,
        dynamics=PairsOnly(np.append(np.int32(0), ends), SPREAD),
        pair_action=frozen(_end_to_end([one.pair_action for one in outlines])),
        terminal=frozen(_end_to_end([one.terminal for one in outlines])),
        start=part.whole.start,
        sets=part.whole.sets or {},
    )


def _joined_policy(model: Model, policies: Sequence[Policy]) -> Policy:
    if isinstance(policies[0], Schedule):
        return combined_schedule(model, policies, partial(_joined_policy, model))
    choice = _joined_pairs([policy.model for policy in policies], [policy.choice for policy in policies])
    if all(policy.weights is None for policy in policies):
        return Policy(model, frozen(choice))
    weights = [np.bincount(*policy.support(), policy.model.n_pairs) for policy in policies]
    return Policy(model, frozen(choice), frozen(_end_to_end(weights)))


def _joined_pairs(blocks: Sequence[Model], pairs: Sequence[Index]) -> Index:
    """Pairs that each block counts from 0, as counted over them all."""
    pairs_before = accumulate((block.n_pairs for block in blocks), initial=0)
    return _end_to_end([own + before if before else own for own, before in zip(pairs, pairs_before, strict=False)])


def _joined_fields(blocks: Sequence[Any], *names: str) -> dict[str, Any]:
    return {name: _end_to_end([getattr(block, name) for block in blocks]) for name in names}


def _end_to_end(arrays: Sequence[NDArray[Any]]) -> NDArray[Any]:
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)
