"""A model as a Gymnasium environment."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from bellwright.display.text import label_text
from bellwright.experience.simulation.sampler import start_of
from bellwright.model import Model, ModelError, Reward
from bellwright.model.errors import check_count
from bellwright.model.model import check_model
from bellwright.model.rewards import RewardLike
from bellwright.runtime.arrays import Vector
from bellwright.runtime.extras import require

if TYPE_CHECKING:
    import gymnasium
else:
    gymnasium = require("gymnasium", "gymnasium", "Using a model as an environment")

Outcome = tuple[float, int, float, bool]  # probability, next state, reward, terminated


def to_gymnasium(
    model: Model,
    *,
    steps: int | None = None,
    start: Any = None,
    reward: RewardLike = None,
    render_mode: str | None = None,
) -> gymnasium.Env[int, int]:
    """A Gymnasium environment whose observations and actions are positions in `model.states` and `model.actions`.

    Costs become negative rewards. `info["action_mask"]` marks the actions that the state offers. Any other is replaced
    by the state's first, and `info["action"]` is the one that was taken. `env.unwrapped.P` lists the transitions, and
    `gymnasium.make_vec(env.spec, n)` makes a vector of such environments.

    - `steps`: truncate each episode after so many, with Gymnasium's `TimeLimit`.
    - `start`, `reward`: as for `simulate`.
    - `render_mode`: with `"ansi"`, `render()` gives the label of the state.

    It needs the `gymnasium` extra. A step raises `ModelError` for an action outside the action space.
    """
    check_model(model)
    model = model.with_outcomes()
    arguments: dict[str, Any] = {"model": model, "start": start, "reward": reward, "render_mode": render_mode}
    env = ModelEnv(**arguments)
    env.spec = gymnasium.envs.registration.EnvSpec("Bellwright-v0", f"{__name__}:ModelEnv", kwargs=arguments)
    return env if steps is None else gymnasium.wrappers.TimeLimit(env, check_count(steps, "steps"))


class ModelEnv(gymnasium.Env[int, int]):
    """Make one with `to_gymnasium`. Its `info` holds no labels, since vector environments pack it into typed arrays."""

    metadata = {"render_modes": ["ansi"], "render_fps": 4}  # noqa: RUF012

    def __init__(self, model: Model, start: Any, reward: RewardLike, render_mode: str | None = None) -> None:
        if render_mode not in (None, *self.metadata["render_modes"]):
            raise ModelError(f'the render mode must be "ansi" or None, not {render_mode!r}.')
        self.model, self.render_mode, self.initial_state_distrib = model, render_mode, start_of(model, start)
        self._n_actions = max(len(model.actions), 1)
        self.observation_space = gymnasium.spaces.Discrete(model.n_states)  # type: ignore[assignment]
        self.action_space = gymnasium.spaces.Discrete(self._n_actions)  # type: ignore[assignment]
        self._reward = model.reward(reward) if model.rewards or reward else Reward(np.zeros(model.n_pairs))
        self._pair_action = np.maximum(model.pair_action, 0)  # a pair without an action answers to action 0
        self._starts, self._state = np.cumsum(self.initial_state_distrib), -1
        self._cumulative: dict[int, Vector] = {}  # of each row that was drawn from, by its first entry

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[int, dict[str, Any]]:
        super().reset(seed=seed)
        self._state = self._draw(self._starts)
        return self._state, {"action_mask": self._mask()}

    def step(self, action: int) -> tuple[int, float, bool, bool, dict[str, Any]]:
        pairs = self.model.pairs_of(self._present("step"))
        if not self.action_space.contains(action):
            raise ModelError(f"an action is a position in {self.model.actions}, not {action!r}.")
        pair = int(pairs.start + (self._pair_action[pairs] == action).argmax())
        entries = self._entries(pair)
        if entries.start not in self._cumulative:
            probabilities = self.model.dynamics.rows.probabilities[entries.start : entries.stop]
            self._cumulative[entries.start] = probabilities.cumsum()
        _, self._state, reward, terminated = self._outcome(pair, entries[self._draw(self._cumulative[entries.start])])
        info = {"action_mask": self._mask(), "action": int(self._pair_action[pair])}
        return self._state, reward, terminated, False, info

    def render(self) -> Any:
        return None if self.render_mode is None else label_text(self.model.states[self._present("render")]) + "\n"

    @cached_property
    def P(self) -> dict[int, dict[int, list[Outcome]]]:
        """The outcomes of every action in every state, as Gymnasium's own small environments list them."""
        table: dict[int, dict[int, list[Outcome]]] = {}
        for pair, state in enumerate(self.model.dynamics.pair_state.tolist()):
            outcomes = [self._outcome(pair, entry) for entry in self._entries(pair)]
            if state not in table:
                table[state] = dict.fromkeys(range(self._n_actions), outcomes)
            table[state][int(self._pair_action[pair])] = outcomes
        return table

    def _present(self, method: str) -> int:
        if self._state < 0:
            raise gymnasium.error.ResetNeeded(f"call reset() before {method}().")
        return self._state

    def _entries(self, pair: int) -> range:
        row = self.model.dynamics.pair_row[pair]
        return range(*self.model.dynamics.rows.offsets[row : row + 2].tolist())

    def _outcome(self, pair: int, entry: int) -> Outcome:
        rows, paid = self.model.dynamics.rows, self._reward
        earned, state = paid.per_pair[pair] if paid.per_entry is None else paid.per_entry[entry], rows.successors[entry]
        reward = float(0 - earned if paid.is_cost else earned)
        return float(rows.probabilities[entry]), int(state), reward, bool(self.model.terminal[state])

    def _draw(self, cumulative: Vector) -> int:
        return int(cumulative[:-1].searchsorted(self.np_random.random() * cumulative[-1], "right"))

    def _mask(self) -> np.ndarray[Any, Any]:
        offered = self._pair_action[self.model.pairs_of(self._state)]
        if len(offered) == self._n_actions:
            return np.ones(self._n_actions, np.int8)
        mask = np.zeros(self._n_actions, np.int8)
        mask[offered] = 1
        return mask
