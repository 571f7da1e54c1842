"""The same process on another clock: rates as steps, steps of another length, and steps as rates."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from numbers import Real

import numpy as np
from scipy import sparse

from bellwright.graph.search import breadth_first
from bellwright.linear import matrix_functions
from bellwright.linear.matrix_functions import NEGLIGIBLE, Root, Stride
from bellwright.model import NO_ACTION, Draft, Model, ModelError, Rows, assemble, check_model
from bellwright.model.timed import TimedModel
from bellwright.runtime.arrays import Index, Vector, mask_of, positions
from bellwright.runtime.messages import Option
from bellwright.runtime.rounding import UNIT_ROUNDOFF

# The matrices are dense, and the time grows with the cube of these: some tens of seconds at the limits.
MOST_STATES = 2_000
MOST_STATES_OF_ROOT = 1_000
MOST_CUBED_STATES = 4 * MOST_STATES**3  # over all actions
STEPS = 1e-12, 1e15  # the shortest and the longest
_AS_COMPUTED = " Later bounds hold for the numbers as they were computed."


def discretize(model: Model, step: float, *, nearest: bool = False) -> Model:
    """The model in steps of this length, counted in its own unit of time or in its own steps.

    From rates `Q` this is `exp(Q step)`. From probabilities `P` it is `P ** step`, so that `1 / 12` makes a yearly
    matrix monthly. A step earns the mean of all that is earned during it, undiscounted; a part of an old step earns its
    share. What cannot be reached keeps the probability 0, and `notes` says how accurate the rest is.

    In a decision process, an action is held for the whole step, except in states that have no choice. Only a chain or
    a reward process can have its step divided.

    Raises `ModelError` if the principal root of `P` is no matrix of probabilities. `nearest=True` then takes the one
    nearest to it in least squares, and notes its error. The limit is 2,000 states, or 1,000 for a part of a step.

    >>> from bellwright import from_arrays
    >>> discretize(from_arrays([[0.81, 0.19], [0, 1]]), 1 / 2).to_arrays().P.toarray().round(9).tolist()
    [[0.9, 0.1], [0.0, 1.0]]
    """
    check_model(model, timed=True)
    if not isinstance(step, Real) or not STEPS[0] <= step <= STEPS[1]:
        raise ModelError(f"the step must be a number from {STEPS[0]:g} to {STEPS[1]:g}, not {step!r}.")
    if model.time == "durations":
        raise ModelError("a model with durations has no equal steps, since it matters how long a state has lasted.")
    step = round(step) if math.isclose(step, round(step), rel_tol=8 * UNIT_ROUNDOFF) else float(step)
    if model.time == "steps" and step % 1:
        return _with_part_of_step(model, step, nearest)
    _check_size(model, MOST_STATES)
    held = list(_held_actions(model))
    if sum(len(pairs) ** 3 for pairs, _ in held) > MOST_CUBED_STATES:
        raise ModelError(f"the cubes of the numbers of states that each action can reach pass {MOST_CUBED_STATES:.1e}.")
    given = model.generator() if isinstance(model, TimedModel) else model.dynamics.pair_rows().matrix(model.n_states)
    earning, parts, error = _earning(model), [], UNIT_ROUNDOFF
    for pairs, own in held:
        states = model.transitions.pair_state[pairs]
        matrix = given[pairs][:, states].toarray()
        if model.time == "rates":
            stride, difference = matrix_functions.exponential(matrix, earning[pairs], step)
            # However unlikely it is to be found there, a state's successors must not become impossible.
            stride.matrix[(matrix != 0) & (stride.matrix == 0)] = NEGLIGIBLE
        else:
            stride = Stride(matrix, earning[pairs]).repeated(int(step))
            difference = UNIT_ROUNDOFF * math.log2(2 * step) * math.sqrt(len(matrix))
        found = sparse.csr_array(stride.matrix[own])
        rows = sparse.csr_array((found.data, states[found.indices], found.indptr), (len(own), model.n_states))
        parts.append((pairs[own], rows, stride.earned[own]))
        error = max(error, difference)
    order = np.argsort(np.concatenate([part[0] for part in parts]))
    matrices, earned = sparse.vstack([part[1] for part in parts], "csr"), np.vstack([part[2] for part in parts])
    note = f"A step is {step:g} of the original time. Its probabilities are off by an estimated {error:.0e} at most."
    note += " Each action is held for a whole step." if model.has_choices else ""
    return _in_steps(model, matrices[order], earned[order], step, note + _AS_COMPUTED)


def to_rates(model: Model, *, nearest: bool = False) -> Model:
    """The chain in continuous time that moves in one unit of time as this one does in a step.

    Its `generator()` is the principal logarithm of the matrix. What a step earned on average accrues per unit of time.

    Raises `ModelError` if that is no valid generator. `nearest=True` then takes the one nearest to it in least squares,
    and notes its error. The limit is 1,000 states.

    >>> from bellwright import from_arrays
    >>> to_rates(from_arrays([[0.5, 0.5], [0, 1]])).generator().toarray().round(4).tolist()
    [[-0.6931, 0.6931], [0.0, 0.0]]
    """
    if isinstance(model, TimedModel):
        raise ModelError(f"this needs a model that moves in equal steps, and this one has {model.time}.")
    matrix = _chain_matrix(model)
    root = matrix_functions.logarithm(matrix)
    if np.linalg.matrix_rank(matrix) < len(matrix):
        fault = "this matrix has no generator, since it is singular"
    elif root.is_valid:
        fault = None
    else:
        # A generator's eigenvalues lie within -log det of the real axis, and it can reach nothing with probability 0.
        is_sure = np.linalg.slogdet(matrix)[1] > -math.pi or (matrix_functions.reachable(matrix) & (matrix == 0)).any()
        opening = "this matrix has no valid generator" if is_sure else "no valid generator was found"
        fault = f"{opening}: its principal logarithm {_flaw(model, root, 'rate')}"
    note = "One unit of time is a step of the original. " + _accuracy(root, fault, nearest, "generator")
    rates = np.where(np.eye(len(matrix), dtype=np.bool_), 0, root.matrix)
    accruing = {name: reward.per_pair for name, reward in model.rewards.items()}
    return assemble(replace(_draft(model, sparse.csr_array(rates), note), rates=True, time_rewards=accruing))


def _with_part_of_step(model: Model, step: float, nearest: bool) -> Model:
    matrix, earning = _chain_matrix(model), _earning(model)
    root = matrix_functions.power(matrix, step)
    flaw = _flaw(model, root, "probability")
    fault = f"this matrix has no valid principal root for a step of {step:g}: the root {flaw}"
    accuracy = _accuracy(root, None if root.is_valid else fault, nearest, "matrix")
    earned = earning * (step % 1)
    if step > 1:
        whole = Stride(matrix, earning).repeated(int(step))
        earned = whole.earned + whole.matrix @ earned
    return _in_steps(
        model, sparse.csr_array(root.matrix), earned, step, f"A step is {step:g} of the original. {accuracy}"
    )


def _chain_matrix(model: Model) -> Vector:
    check_model(model)
    if model.has_choices:
        raise ModelError(
            "nothing says when within a step an action takes effect, so a decision process cannot have its step "
            "divided. Choose a policy first, with " + Option("policy", python="model.under(policy)") + "."
        )
    _check_size(model, MOST_STATES_OF_ROOT)
    matrix: Vector = model.dynamics.pair_rows().matrix(model.n_states).toarray()
    return matrix


def _check_size(model: Model, most: int) -> None:
    if model.n_states > most:
        remedy = " A model with rates can be solved and analysed as it is." if model.time == "rates" else ""
        raise ModelError(f"this needs a dense matrix of {model.n_states:,} states, and the limit is {most:,}.{remedy}")


def _flaw(model: Model, root: Root, number: str) -> str:
    """What is wrong with a principal root or logarithm."""
    entries = root.principal.real.copy()
    if number == "rate":
        np.fill_diagonal(entries, 0)
    source, target = np.unravel_index(entries.argmin(), entries.shape)
    if np.abs(root.principal.imag).max() > matrix_functions.NOISE:
        return "is complex"
    if entries[source, target] >= -matrix_functions.NOISE:
        return "cannot be computed accurately"
    states = model.states
    return f"leads from {states[int(source)]!r} to {states[int(target)]!r} with the {number} {entries.min():.5g}"


def _accuracy(root: Root, fault: str | None, nearest: bool, kind: str) -> str:
    """The note on a root or a logarithm. One with a fault is refused, unless the nearest valid one was asked for."""
    error = f"Over one original step, its probabilities differ from the given ones by up to {root.error:.2g}."
    if fault is None:
        return error + _AS_COMPUTED
    if not nearest:
        raise ModelError(f"{fault}.\nFor the nearest valid {kind}, pass " + Option("nearest", True) + ". " + error)
    return f"This is only the nearest valid {kind}, because {fault}. {error}{_AS_COMPUTED}"


def _held_actions(model: Model) -> Iterator[tuple[Index, Index]]:
    """For each action: the pair in force in each state that it can reach while held, and which of those are its own."""
    dynamics = model.transitions
    if not model.has_choices:
        yield np.arange(model.n_pairs), np.arange(model.n_pairs)
        return
    rows, has_choice = dynamics.pair_rows(), np.diff(dynamics.first_pair) > 1
    for code in np.unique(model.pair_action).tolist():
        is_own = model.pair_action == code
        offering, in_force = dynamics.pair_state[is_own], dynamics.first_pair[:-1].copy()
        in_force[offering] = positions(is_own)
        is_lost = has_choice & ~mask_of(offering, model.n_states)
        reached = np.sort(breadth_first(rows.take(in_force), offering, stops=is_lost)[0])
        for state in reached[is_lost[reached]][:1].tolist():
            held = "a state with no action" if code == NO_ACTION else f"the action {model.actions[code]!r}"
            raise ModelError(
                f"an action is held for a whole step, but {held} can lead to state {model.states[state]!r}, which "
                "offers a choice of others.\nOffer it there too, or choose a policy first, with "
                + Option("policy", python="model.under(policy)")
                + "."
            )
        pairs = in_force[reached]
        yield pairs, positions(is_own[pairs])


def _earning(model: Model) -> Vector:
    """What each pair earns of each reward on average, in a step or in a unit of time."""
    earning = np.zeros((model.n_pairs, len(model.rewards)))
    for column, reward in enumerate(model.rewards.values()):
        earning[:, column] = reward.per_pair * model.exit_rates if isinstance(model, TimedModel) else reward.per_pair
        earning[:, column] += 0 if reward.per_time is None else reward.per_time
    return earning


def _in_steps(model: Model, matrix: sparse.csr_array, earned: Vector, step: float, note: str) -> Model:
    draft = replace(_draft(model, matrix, note), pair_rewards=dict(zip(model.rewards, earned.T, strict=True)))
    return assemble(replace(draft, discount=None if model.discount is None else model.discount**step))


def _draft(model: Model, matrix: sparse.csr_array, note: str) -> Draft:
    """The model's own pairs with other rows, and no rewards yet."""
    return Draft(
        states=model.states,
        actions=model.actions,
        pair_state=model.transitions.pair_state,
        pair_action=model.pair_action,
        rows=Rows.of(matrix.indptr, matrix.indices, matrix.data),
        costs=[name for name, reward in model.rewards.items() if reward.is_cost],
        terminal=model.terminal,
        start=model.start,
        sets=model.sets,
        discount=model.discount,
        notes=(*model.notes, note),
    )
