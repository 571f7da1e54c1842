"""Learning a policy by acting: Q-learning, which is off-policy, and SARSA, which is on-policy."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from bellwright.experience.arguments import Seed, check_fraction, discount_of, key_of
from bellwright.experience.simulation.sampler import Alias, Sampler, Tables, draw, respond, start_of, uniform
from bellwright.experience.skeleton import skeleton
from bellwright.model import Discounted, Labels, Model, ModelError, Policy, Reward, Total
from bellwright.model.errors import check_count
from bellwright.runtime.arrays import Index, Mask, Vector, first_greatest, frozen
from bellwright.runtime.jit import helper, kernel
from bellwright.runtime.splitmix import Bits, random_bits

UNDISCOUNTED_HORIZON = 50  # stands in for 1 / (1 - discount) in the default step size: more is quicker and noisier
UNTRIED, BARRED = np.inf, -np.inf  # the ranks of an action that comes first, and of one that the state does not offer
STEPS_PER_CALL = 5_000_000  # Ctrl-C is noticed between calls of the kernel


@dataclass(frozen=True, eq=False, repr=False)
class Learned:
    """What a run has learned. Nothing bounds its error: `evaluate` the policy to learn what it is really worth."""

    policy: Policy  # greedy among the actions that were tried
    values: Vector  # each state's best Q-value, or NaN if it was never left
    returns: Vector  # the undiscounted sum of each episode's rewards
    _q: Vector

    def q_values(self, state: Any) -> dict[Any, float]:
        """What each action of a `state` was learned to be worth, or NaN if it was never tried."""
        model = self.policy.model
        pairs = model.pairs_of(model.states.index(state))
        return {model.action_of(pair): value for pair, value in enumerate(self._q[pairs].tolist(), pairs.start)}

    def __repr__(self) -> str:
        return f"<Learned from {len(self.returns):,} episodes: {self.policy!r}>"


def q_learning(
    source: Any,
    objective: Discounted | Total,
    *,
    episodes: int = 1000,
    steps: int = 1000,
    exploration: float = 0.1,
    step_size: float | None = None,
    seed: Seed = None,
    start: Any = None,
) -> Learned:
    """Learn the best policy by acting. The `Learned` has it, with its values and each episode's return.

    - `source`: a `Model`, or a Gymnasium environment whose two spaces are `Discrete`. Its `info["action_mask"]` is
      obeyed.
    - `objective`: `Discounted` or `Total`.
    - `episodes`, `steps`: how many episodes to run, and after how many steps to cut one off. A cut-off is not taken for
      an ending.
    - `exploration`: the chance of a random action. Otherwise an action that was never tried comes first.
    - `step_size`: a constant. By default it is (H + 1) / (H + visits), so that the values converge. H is
      1 / (1 - discount), or 50 under `Total`.
    - `seed`, `start`: as for `simulate`. An environment chooses its own start.

    Raises `ModelError` for any other source or objective, and for a number out of range.
    """
    return _learn(source, objective, episodes, steps, exploration, step_size, seed, start, is_on_policy=False)


def sarsa(
    source: Any,
    objective: Discounted | Total,
    *,
    episodes: int = 1000,
    steps: int = 1000,
    exploration: float = 0.1,
    step_size: float | None = None,
    seed: Seed = None,
    start: Any = None,
) -> Learned:
    """Learn the values of the exploring policy itself, which so keeps away from where a random action would be costly.

    The arguments, the result and the errors are those of `q_learning`.
    """
    return _learn(source, objective, episodes, steps, exploration, step_size, seed, start, is_on_policy=True)


def _learn(
    source: Any,
    objective: Discounted | Total,
    episodes: int,
    steps: int,
    exploration: float,
    step_size: float | None,
    seed: Seed,
    start: Any,
    is_on_policy: bool,
) -> Learned:
    discount, key = discount_of(objective), key_of(seed)
    returns, steps = np.zeros(check_count(episodes, "episodes")), check_count(steps, "steps")
    if step_size is not None and not (isinstance(step_size, Real) and 0 < step_size <= 1):
        raise ModelError(f"step_size must be a number above 0 and up to 1, not {step_size!r}.")
    model = source if isinstance(source, Model) else _skeleton_of(source, start, objective.reward)
    table = QTable(
        q=np.zeros(model.n_pairs),
        visits=np.zeros(model.n_pairs),
        ranks=np.full(2 * model.n_pairs, UNTRIED),
        first_pair=model.dynamics.first_pair.astype(np.int64),
        discount=discount,
        exploration=check_fraction(exploration, "exploration"),
        step_size=float(step_size or 0),
        horizon=1 / (1 - discount) if discount < 1 else float(UNDISCOUNTED_HORIZON),
        is_on_policy=is_on_policy,
    )
    sign = -1.0 if (objective.minimizes(model) if model is source else objective.minimize) else 1.0
    if model is source:
        world = model.with_outcomes()
        _act_in_model(world, world.reward(objective.reward), start_of(model, start), table, sign, key, steps, returns)
    else:
        _act_in_environment(source, table, sign, key, steps, returns)
    choice = first_greatest(table.first_pair, np.where(table.visits > 0, table.q, -np.inf))
    q = np.where(model.terminal[model.dynamics.pair_state], 0.0, np.where(table.visits > 0, sign * table.q, np.nan))
    return Learned(Policy(model, frozen(choice)), q[choice], returns, q)


def _skeleton_of(env: Any, start: Any, reward: Any) -> Model:
    spaces: list[Any] = [getattr(env, name, None) for name in ("observation_space", "action_space")]
    if any(type(space).__name__ != "Discrete" for space in spaces):
        raise ModelError(f"a Model is needed, or an environment whose two spaces are Discrete, not {env!r}.")
    if start is not None or reward is not None:
        raise ModelError("an environment has its own start and reward, so neither can be chosen.")
    states, actions = (range(int(space.start), int(space.start + space.n)) for space in spaces)
    pair_state, pair_action = np.divmod(np.arange(len(states) * len(actions)), len(actions))
    return skeleton(Labels(states), Labels(actions, "action"), pair_state, pair_action)


class QTable(NamedTuple):
    """Rewards are negated where less is better. The fields may be arrays or, for the interpreter, lists.

    A state with n pairs has a tournament among them, so that finding its best takes log n steps. That is 2n places of
    `ranks`, from twice its first pair on. The last n are the pairs' ranks. Place i has the higher of 2i and 2i + 1.
    """

    q: Vector  # by pair
    visits: Vector
    ranks: Vector
    first_pair: Index
    discount: float
    exploration: float
    step_size: float  # or 0 for one that falls with the visits
    horizon: float  # how slowly it falls
    is_on_policy: bool


@helper
def greedy(table: QTable, state: int, lot: float) -> int:
    """A pair of the highest rank. `lot` is a random number below 1, whose bits break the ties."""
    first, count = table.first_pair[state], table.first_pair[state + 1] - table.first_pair[state]
    place = 1
    while place < count:
        left, right = table.ranks[2 * (first + place)], table.ranks[2 * (first + place) + 1]
        place = 2 * place + int(right > left or (right == left and lot >= 0.5))
        lot = 2 * lot - int(2 * lot)
    return int(first + place - count)


@helper
def set_rank(table: QTable, state: int, pair: int, rank: float) -> None:
    first, count = table.first_pair[state], table.first_pair[state + 1] - table.first_pair[state]
    place = count + pair - first
    table.ranks[2 * first + place] = rank
    while place > 1:
        rank = max(rank, table.ranks[2 * first + (place ^ 1)])
        place //= 2
        table.ranks[2 * first + place] = rank


@helper
def update(table: QTable, state: int, pair: int, reward: float, next_state: int, next_pair: int) -> None:
    """Move a pair's value towards its reward and what comes next. `next_pair` is -1 if the episode has ended."""
    later = 0.0 if next_pair < 0 else table.q[next_pair]
    if next_pair >= 0 and not table.is_on_policy:
        best = table.ranks[2 * table.first_pair[next_state] + 1]
        later = max(later, 0.0) if best == UNTRIED else best
    table.visits[pair] += 1
    # A step size of 1 / visits would take time exponential in the horizon to forget the first guess.
    rate = table.step_size if table.step_size else (table.horizon + 1) / (table.horizon + table.visits[pair])
    table.q[pair] += rate * (reward + table.discount * later - table.q[pair])
    set_rank(table, state, pair, table.q[pair])


def _act_in_model(
    model: Model, reward: Reward, start: Vector, table: QTable, sign: float, key: Bits, steps: int, returns: Vector
) -> None:
    """Run an episode for each of `returns`, and fill those in."""
    tables = Sampler.of(model, Policy.uniform(model)).paying(reward).tables
    setting = tables, Alias.over(start), model.terminal.copy(), sign, key, steps
    batch = STEPS_PER_CALL // steps + 1
    for first in range(0, len(returns), batch):
        _run.compiled(first, min(first + batch, len(returns)), table, *setting, returns)


def _act_in_environment(env: Any, table: QTable, sign: float, key: Bits, steps: int, returns: Vector) -> None:
    """The same, on lists, which the interpreter reads faster than arrays."""
    rng, width, first_action = np.random.default_rng(key), int(env.action_space.n), int(env.action_space.start)
    lists = QTable(*(field.tolist() if isinstance(field, np.ndarray) else field for field in table))  # type: ignore[arg-type]
    everything = range(width)
    offered: dict[int, Any] = {}

    def choose(observation: Any, info: Mapping[str, Any]) -> tuple[int, int]:
        state = int(observation - env.observation_space.start)
        actions = np.flatnonzero(info["action_mask"]).tolist() if "action_mask" in info else None
        if actions and actions != offered.get(state):
            offered[state], allowed = actions, set(actions)
            for pair in range(state * width, (state + 1) * width):
                rank = lists.q[pair] if lists.visits[pair] else UNTRIED
                set_rank(lists, state, pair, rank if pair % width in allowed else BARRED)
        if rng.random() >= table.exploration:
            return state, greedy(lists, state, rng.random())
        actions = offered.get(state, everything)
        return state, state * width + actions[int(rng.random() * len(actions))]

    for episode in range(len(returns)):
        state, pair = choose(*env.reset(seed=None if episode else int(rng.integers(2**31))))
        for _ in range(steps):
            observation, reward, terminated, truncated, info = env.step(first_action + pair % width)
            next_state, next_pair = (0, -1) if terminated else choose(observation, info)
            update(lists, state, pair, sign * float(reward), next_state, next_pair)
            returns[episode] += reward
            state, pair = next_state, next_pair
            if terminated or truncated:
                break
    table.q[:], table.visits[:] = lists.q, lists.visits


@kernel
def _run(
    start: int,
    stop: int,
    table: QTable,
    tables: Tables,
    origins: Alias,
    terminal: Mask,
    sign: float,
    key: Bits,
    steps: int,
    returns: Vector,
) -> None:
    for episode in range(start, stop):
        stream = random_bits(key, episode)
        next_state, _ = draw(origins.offsets, origins.slots, 0, random_bits(stream, 0))
        state, pair, reward = next_state, -1, 0.0
        for step in range(steps + 1):
            coin, lot = uniform(random_bits(stream, 3 * step + 1)), uniform(random_bits(stream, 3 * step + 2))
            if terminal[next_state]:
                next_pair = -1
            elif coin < table.exploration:
                first = table.first_pair[next_state]
                next_pair = first + int(lot * (table.first_pair[next_state + 1] - first))
            else:
                next_pair = greedy(table, next_state, lot)
            if step:
                update(table, state, pair, sign * reward, next_state, next_pair)
                returns[episode] += reward
            if next_pair < 0:
                break
            state, pair = next_state, next_pair
            reward, next_state = respond(tables, pair, random_bits(stream, 3 * step + 3))
