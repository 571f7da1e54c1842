"""Which cycles gain for ever, and which have rewards that cancel."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bellwright.certify.tolerance import RELATIVE_WIDTH
from bellwright.graph.end_components import EndComponents, end_components
from bellwright.graph.groups import OUTSIDE
from bellwright.graph.quotient import OPEN, SINK, STOP, quotient
from bellwright.graph.reachability import NO_PAIR, Graph
from bellwright.model import Model
from bellwright.runtime.arrays import Index, Mask, Vector, positions
from bellwright.solvers.undiscounted.average.gains import Gains
from bellwright.solvers.undiscounted.average.passes import tighten
from bellwright.solvers.undiscounted.job import Job

NAMED_STATES = 6


class Cycles(NamedTuple):
    """Every other cycle of the allowed pairs loses, or else shares a maximal end component with one that gains."""

    idle: EndComponents  # of the pairs that earn nothing
    is_gaining: Mask  # the states in which `choice` stays for ever, with a positive gain
    choice: Index
    is_cancelling: Mask  # the states of components whose best gain, idling aside, may be 0
    is_unclear: Mask  # those of them whose gain could not be bounded closely


def find_cycles(job: Job, graph: Graph, rewards: Vector, allowed: Mask) -> Cycles:
    is_paid, is_costly = allowed & (rewards > 0), allowed & (rewards < 0)
    if (blur := job.process.error.of_each(rewards)) is not None:  # a mixed reward this close to 0 may have either sign
        is_paid, is_costly = is_paid | (is_costly & (rewards >= -blur)), is_costly | (is_paid & (rewards <= blur))
    free = idle = end_components(graph, allowed & ~is_costly)
    choice = np.full(graph.dynamics.n_states, NO_PAIR, np.int32)
    is_gaining = is_cancelling = is_unclear = np.zeros(len(choice), np.bool_)
    if (free.inner & is_paid).any():
        idle, paying = end_components(graph, allowed & (rewards == 0)), graph.first_of(free.inner & is_paid)
        basin = graph.reaching(paying != NO_PAIR, free.inner)
        is_gaining, choice = basin.states, np.maximum(paying, graph.attractor_policy(basin, free.inner))
    if is_paid.any() and is_costly.any():
        classes = end_components(graph, allowed)
        is_mixed = classes.holding(graph.states_with(classes.inner & is_paid)) & ~classes.holding(is_gaining)
        if is_mixed.any():
            states = classes.spread(is_mixed)
            lower, upper, is_unclear, inside = _gains_without_idling(job, graph, rewards, classes, states, idle)
            is_gaining, choice = is_gaining | (lower > 0), np.where(lower > 0, inside, choice)
            is_cancelling = states & (lower <= 0) & (upper >= 0)
    return Cycles(idle, is_gaining, choice, is_cancelling, is_unclear)


def name_states(model: Model, states: Mask) -> str:
    found = positions(states)
    names = ", ".join(repr(model.states[state]) for state in found[:NAMED_STATES].tolist())
    more = f" and {len(found) - NAMED_STATES:,} more" if len(found) > NAMED_STATES else ""
    return f"{'state' if len(found) == 1 else 'states'} {names}{more}"


def _gains_without_idling(
    job: Job, graph: Graph, rewards: Vector, classes: EndComponents, states: Mask, idle: EndComponents
) -> tuple[Vector, Vector, Mask, Index]:
    """Bounds on the gains of these states, where those are too wide to show a sign, and the lower bounds' policy."""
    reduced = quotient(graph, np.where(states, OPEN, SINK), positions(states), idle, classes.inner)
    label = np.full(reduced.dynamics.n_states, OUTSIDE, np.int32)
    numbers, label[reduced.node[states]] = np.unique(classes.of_state[states], return_inverse=True)
    classes = EndComponents(label, reduced.origin != STOP, len(numbers))
    smaller = Graph(reduced.dynamics)
    gains = Gains(smaller, job.equation(rewards[reduced.origin])._replace(dynamics=reduced.dynamics), classes)
    # The first upper bound is the best reward, beside which a gain that cancels is tiny.
    tiny = RELATIVE_WIDTH * gains.upper + 4 * job.process.error.rewards

    def unclear() -> Mask:
        return gains.upper - gains.lower > np.maximum(_sign_only(gains.lower, gains.upper), tiny)

    tighten(job.aside(), gains, np.ones(classes.size, np.bool_), _sign_only)
    if unclear().any() and not job.problem.run.is_over() and gains.use_fractions(unclear()):
        job.techniques.add("exact fractions")
    lower, upper, is_unclear = (classes.spread(part)[reduced.node] for part in (gains.lower, gains.upper, unclear()))
    return lower, upper, is_unclear, reduced.lift(smaller.or_first(gains.choice))


def _sign_only(lower: Vector, upper: Vector) -> Vector:
    return np.where((lower > 0) | (upper < 0), np.inf, 0.0)
