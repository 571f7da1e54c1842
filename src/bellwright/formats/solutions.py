"""The fields of a saved solution, apart from its labels and its policy."""

from __future__ import annotations

import dataclasses
import hashlib
import json
import math
import zlib
from collections.abc import Callable
from typing import Any

import numpy as np

from bellwright.formats.document import Document
from bellwright.model import Average, Discounted, Horizon, Model, ModelError, Objective, Policy, Reach, Total, Until
from bellwright.model.by_step import ByStep
from bellwright.model.discounts import discount_table
from bellwright.model.objectives import DiscountedAtRate
from bellwright.model.per_state import mask_over, numbers_over
from bellwright.model.spelling import spellings
from bellwright.model.timed import TimedModel
from bellwright.runtime.arrays import Mask, Vector, frozen, mask_of, positions
from bellwright.solvers import Solution
from bellwright.solvers.cluster.outline import Outline
from bellwright.solvers.fingerprint import Fingerprint, fingerprint, labels_hash, numbers_hash
from bellwright.solvers.lookahead import Lookahead

VERSION = 2
_OBJECTIVES = {kind.__name__: kind for kind in (Discounted, DiscountedAtRate, Horizon, Total, Average, Reach, Until)}
_VERSION_1_VARIANTS = ("corner iteration", "column generation")  # the methods of a worst case and of budgets
_ROUNDING = 1e-9  # far more than a sum of Q-values loses, and far less than a mix-up that matters
_UNSTORED = "unstored "  # marks a hash of what the functions gave, which no stored model has
_SETS, _BOUNDS = ("target", "avoid"), ("lower", "upper")


def encode_solution(solution: Solution) -> dict[str, Any]:
    """What `json_pieces` takes. The trace is left out."""
    fields = {
        "values": solution.values,
        "lower": solution.lower,
        "upper": solution.upper,
        "bias": solution.bias,
        "policy_loss": _policy_loss(solution),
        "objective": _encode_objective(solution.objective, solution.model),
        "method": solution.method,
        "rounds": int(solution.rounds),
        "version": VERSION,
        "fingerprint": None if isinstance(solution.model, Outline) else _fingerprint(solution.model)._asdict(),
        "kind": None if type(solution) is Solution else type(solution).__name__,
        "case": solution.case,
        "temperature": solution.temperature or None,
    }
    if type(solution) is Solution and (ahead := solution.lookahead):
        fields["lookahead"] = _encode_lookahead(ahead, solution)
    return {name: value for name, value in fields.items() if value is not None}


def decode_solution(document: Document, model: Model, read_policy: Callable[[], Policy]) -> Solution:
    """The solution that `encode_solution` described, once its model is known to be this one."""
    if not document.fields.keys() & {"fingerprint", "model_digest"}:
        raise ModelError(
            f"{document.place} was not saved by write_solution, or its model was spread over several ranks. "
            "For the policy in it, use read_policy."
        )
    if (version := document.get("version", int)) > VERSION:
        raise ModelError(f"{document.place} was saved by a later version of Bellwright. Upgrade to read it.")
    if "temperature" in document.fields:
        raise _refusal(document, "holds a solution with a temperature, which would pass for that of the plain problem")
    if "kind" in document.fields or str(document.fields.get("method")).startswith(_VERSION_1_VARIANTS):
        raise _refusal(
            document,
            "holds a worst case, a best case or a solution within budgets, which would pass for that of the plain "
            "problem since the file has no intervals or budgets",
        )
    has_numbers, has_labels = _matches_version_1(document, model) if version == 1 else _matches(document, model)
    if not (has_numbers and has_labels):
        other = "states or actions have other labels" if has_numbers else "transitions or rewards differ"
        raise _refusal(document, f"is the solution of another model, whose {other}")
    solution = _solution_in(document, model, read_policy())
    if version == 1 and not _follows_from_lookahead(solution):
        raise _refusal(document, "is a worst or best case, or the solution of another model with other action labels")
    return solution


def _refusal(document: Document, cause: str) -> ModelError:
    return ModelError(f"{document.place} {cause}.\nSolve again, or read only its policy with read_policy.")


def _solution_in(document: Document, model: Model, policy: Policy) -> Solution:
    fields = document.fields
    try:
        lower, upper = (_vector(fields[name], model.n_states) for name in _BOUNDS)
        ahead = {"lower": lower, "upper": upper, **fields["lookahead"]} if "lookahead" in fields else None
        return Solution(
            model=model,
            objective=_decode_objective(document.part("objective"), model),
            values=_vector(fields["values"], model.n_states),
            lower=lower,
            upper=upper,
            bias=_vector(fields["bias"], model.n_states) if "bias" in fields else None,
            policy=policy,
            method=str(fields["method"]),
            rounds=int(fields["rounds"]),
            loss=float(fields["policy_loss"]),
            lookahead=None if ahead is None else _decode_lookahead(ahead, model),
        )
    except (LookupError, TypeError, ValueError, OverflowError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise ModelError(f"{document.place} is damaged: {cause}.") from None


def _policy_loss(solution: Solution) -> float:
    try:
        return solution.policy_loss
    except ModelError:  # a given policy has values even where none is best
        return math.inf


def _fingerprint(model: Model, *, by_rows: bool = False) -> Fingerprint:
    """Of everything that values depend on. A reward's name and kind choose what is optimised, so they count too."""
    if isinstance(model, ByStep):
        each = [(step, _fingerprint(model.at(step), by_rows=by_rows)) for step in model.turns(model.n_steps)]
        runs = [(step, one) for i, (step, one) in enumerate(each) if not i or one != each[i - 1][1]]
        halves = (json.dumps([model.n_steps, *((step, one[half]) for step, one in runs)]) for half in (0, 1))
        return Fingerprint(*(hashlib.sha256(half.encode()).hexdigest()[:32] for half in halves))
    if isinstance(model, TimedModel):
        return _timed_fingerprint(model)
    rewards = sorted(model.rewards.items())
    names = json.dumps([(name, bool(reward.is_cost)) for name, reward in rewards])
    if model.digest and not by_rows:
        return Fingerprint(f"{_UNSTORED}{model.digest}{zlib.crc32(names.encode()):08x}", labels_hash(model))
    terminal = model.terminal[model.dynamics.pair_state].astype(np.float64)
    numbers, labels = fingerprint(model, [terminal, *(reward.per_pair + 0.0 for _, reward in rewards)])
    return Fingerprint(f"{numbers}{zlib.crc32(names.encode()):08x}", labels)


def _timed_fingerprint(model: TimedModel) -> Fingerprint:
    """That of its jump chain, with a hash of its times and of what accrues."""
    rows, chain = model.jumps.rows, dataclasses.replace(model.jump_chain(), rewards=model.rewards)
    rewards = [reward for _, reward in sorted(model.rewards.items())]
    accruing = [np.zeros(model.n_pairs) if one.per_time is None else one.per_time + 0.0 for one in rewards]
    times = rows._replace(probabilities=model.durations if model.rates is None else model.rates)  # type: ignore[arg-type]
    timing = numbers_hash(dataclasses.replace(chain, dynamics=dataclasses.replace(model.jumps, rows=times)), accruing)
    numbers, labels = _fingerprint(chain)
    return Fingerprint(f"{numbers} {model.time} {timing}", labels)


def _matches(document: Document, model: Model) -> tuple[bool, bool]:
    """Whether the file is for this model's numbers, and whether it is for its labels."""
    saved = Fingerprint(*(document.part("fingerprint").get(half, str) for half in Fingerprint._fields))
    if saved.numbers.startswith(_UNSTORED) and model.is_stored:
        raise _refusal(document, "is the solution of a model that was made with store=False, and this one has rows")
    own = _fingerprint(model)
    if own != saved and not (model.is_stored or saved.numbers.startswith(_UNSTORED)):
        own = _fingerprint(model, by_rows=True)
    return saved.numbers == own.numbers, saved.labels == own.labels


def _matches_version_1(document: Document, model: Model) -> tuple[bool, bool]:
    """Version 1 has a digest of the numbers as they were stored, and lists the states."""
    dynamics, digest = model.dynamics, hashlib.sha256(repr([(n, r.is_cost) for n, r in model.rewards.items()]).encode())
    rewards = (reward.per_pair + 0.0 for reward in model.rewards.values())
    for array in (dynamics.first_pair, dynamics.pair_row, *dynamics.rows, model.terminal, *rewards):
        digest.update(np.ascontiguousarray(array).data)
    has_states = spellings(document.get("states", list)) == spellings(model.states)
    return document.get("model_digest", str) == digest.hexdigest(), has_states


def _follows_from_lookahead(solution: Solution) -> bool:
    """Whether the actions that the policy names can earn the values in this model, looking one step ahead.

    Version 1 has no labels of actions but the policy's, and does not mark a worst case over a horizon.
    """
    ahead, policy = solution.lookahead, solution.policy
    if ahead is None:
        return True
    # Under Average, Q-values go with the bias, whose bounds are the lookahead's.
    lower, upper = (
        (ahead.lower, ahead.upper) if isinstance(solution.objective, Average) else (solution.lower, solution.upper)
    )
    q, (pairs, weights) = solution.q_values, Policy(policy.model, policy.choice, policy.weights).support()
    states, n_states = solution.model.dynamics.pair_state[pairs], solution.model.n_states
    with np.errstate(invalid="ignore"):
        worth = np.bincount(states, weights * q.per_pair[pairs], n_states)
        errors = weights * (q.error[pairs] + _ROUNDING * np.abs(q.per_pair[pairs]))
        # A policy that was given earns its values, and one that was found comes within its bounds.
        error = np.bincount(states, errors, n_states) + (upper - lower)
        return not ((worth + error < lower) | (worth - error > upper)).any()


def _vector(numbers: Any, length: int) -> Vector:
    vector = np.asarray(numbers, np.float64)
    if vector.shape != (length,):
        raise ValueError(f"a list has {vector.size:,} numbers where {length:,} are needed")
    return frozen(vector)


def _mask(members: Any, length: int) -> Mask:
    return mask_of(np.array(members, np.int64), length)


def _encode_objective(objective: Objective, model: Model) -> dict[str, Any]:
    fields = {"kind": type(objective).__name__}
    for field in dataclasses.fields(objective):
        if (value := getattr(objective, field.name)) is None or (field.name == "counting" and value == "start"):
            continue
        if field.name in _SETS:
            members = positions(mask_over(model.states, value, model.sets))
            value = {"name": value if isinstance(value, str) else "", "positions": members}
        elif field.name == "terminal_values":
            value = numbers_over(model.states, value, "the terminal values")
        elif field.name == "discount" and not isinstance(value, float):
            value = discount_table(value, model.states).tolist()
        fields[field.name] = value
    return fields


def _decode_objective(document: Document, model: Model) -> Objective:
    fields = dict(document.fields)
    for name in fields.keys() & _SETS:
        given, mask = fields[name], _mask(fields[name]["positions"], model.n_states)
        is_named = given["name"] in model.sets or given["name"] in model.states
        is_same = is_named and np.array_equal(mask_over(model.states, given["name"], model.sets), mask)
        fields[name] = given["name"] if is_same else mask
    objective: Objective = _OBJECTIVES[fields.pop("kind")](**fields)
    return objective


def _encode_lookahead(ahead: Lookahead, solution: Solution) -> dict[str, Any]:
    """Bounds that are the solution's own are not written again."""
    fields = {name: value for name, value in ahead._asdict().items() if value is not None}
    if ahead.ended is not None:
        fields["ended"] = positions(ahead.ended)
    repeated = [name for name in _BOUNDS if np.array_equal(fields[name], getattr(solution, name))]
    return {name: value for name, value in fields.items() if name not in repeated}


def _decode_lookahead(fields: Any, model: Model) -> Lookahead:
    if isinstance(reward := fields.get("reward"), list):
        reward = _vector(reward, model.n_pairs)
    lower, upper = (_vector(fields[name], model.n_states) for name in _BOUNDS)
    ended = _mask(fields["ended"], model.n_states) if "ended" in fields else None
    discount = fields["discount"]
    discount = _vector(discount, model.n_states) if isinstance(discount, list) else float(discount)
    errors = _vector(fields["reward_error"], model.n_pairs) if "reward_error" in fields else None
    ahead = Lookahead(reward, discount, lower, upper, bool(fields["minimize"]), ended, reward_error=errors)
    if model.time == "steps":
        return ahead
    return ahead._replace(reward=_vector(reward, model.n_pairs), rate=float(fields["rate"]))
