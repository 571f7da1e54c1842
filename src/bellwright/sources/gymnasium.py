"""A model from a Gymnasium environment that lists its transitions."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sized
from contextlib import closing
from numbers import Integral
from typing import Any

import numpy as np

from bellwright.model import Draft, Labels, Model, ModelError, Rows, assemble
from bellwright.model.labels import compact_labels
from bellwright.model.per_state import distribution_over
from bellwright.runtime.arrays import Vector, offsets_of
from bellwright.runtime.extras import require
from bellwright.sources.endings import with_endings

# These wrappers watch or restart episodes, and change nothing within one.
_ONLOOKERS = {"Autoreset", "HumanRendering", "OrderEnforcing", "PassiveEnvChecker", "RecordEpisodeStatistics",
              "RecordVideo", "RenderCollection", "TimeLimit"}  # fmt: skip


def from_gymnasium(env: Any, *, normalize: bool = False, **settings: Any) -> Model:
    """The model of a Gymnasium environment that lists its transitions in `env.unwrapped.P`, as the toy text ones do.

    `env` is an environment, its id, or such a table itself: `P[state][action]` lists
    `(probability, next state, reward, terminated)`. With an id, `settings` such as `is_slippery=False` go to
    `gymnasium.make`. `normalize` rescales rows that do not sum to 1.

    States and actions keep their numbers, and `model.start` is the environment's `initial_state_distrib`. Nothing is
    earned after a terminated transition: a state that is only ever entered that way is terminal, and any other such
    transition leads to an added last state, `"terminated"`. The time limit is not part of the model: solve with
    `Horizon(env.spec.max_episode_steps)` to keep it. `TransformReward` and `ClipReward` wrappers are applied.

    Raises `ModelError` where `P` is missing or does not tell the whole story, as under a wrapper that changes actions
    or steps, where a subclass or the object overrides `step` or `reset`, or with Taxi's `fickle_passenger`.
    """
    if isinstance(env, str):
        with closing(_made(env, settings)) as made:
            return from_gymnasium(made, normalize=normalize)
    if settings:
        raise ModelError(f"{', '.join(settings)} can go only with an id, since this environment is already made.")
    inner = getattr(env, "unwrapped", env)
    origin = getattr(getattr(inner, "spec", None), "id", None) or type(inner).__name__
    table = _table_of(inner, origin)
    try:
        draft, terminated = _listed(table, origin)
    except (TypeError, ValueError, IndexError) as error:
        form = "P[state][action] must list (probability, next state, reward, terminated)"
        raise ModelError(f"{origin}: {form}: {error}") from None
    if (start := getattr(inner, "initial_state_distrib", getattr(inner, "isd", None))) is not None:
        draft.start = _start(draft.states, start, origin)
    if env is not inner and hasattr(env, "env"):
        _wrap(draft, env)
    return assemble(with_endings(draft, terminated), normalize=normalize)


def _made(name: str, settings: dict[str, Any]) -> Any:
    gymnasium = require("gymnasium", "gymnasium", "Making an environment")
    try:
        return gymnasium.make(name, **settings)
    except (gymnasium.error.Error, TypeError, LookupError) as error:
        raise ModelError(f"{name} cannot be made: {type(error).__name__}: {error}") from None


def _table_of(env: Any, origin: str) -> Any:
    if hasattr(env, "num_envs"):
        raise ModelError(f"{origin} is a vector of environments. Pass one of them, or its id.")
    if getattr(env, "fickle_passenger", False) and getattr(env, "fickle_probability", 1):
        raise ModelError(
            f"{origin}: the fickle passenger is not in P, and depends on more than the state.\n"
            "Make it with fickle_passenger=False, or pass env.unwrapped.P to leave the passenger's changes out."
        )
    if overridden := [method for method in ("step", "reset") if _is_overridden(env, method)]:
        raise ModelError(
            f"{origin} overrides {' and '.join(overridden)}, and so may do what P does not show.\n"
            "Put the change in P and pass that table, or pass env.unwrapped.P to leave the change out. A function of "
            "the reward alone can go in TransformReward."
        )
    if (table := env if isinstance(env, Mapping) else getattr(env, "P", None)) is None:
        raise ModelError(
            f"{origin} has no table of transitions in env.unwrapped.P, so its model is not known.\n"
            "Write it with from_function, or learn from its episodes with q_learning or fit."
        )
    return table


def _is_overridden(env: Any, method: str) -> bool:
    """Whether a subclass, the object itself or a patch has replaced the method that P was written for."""
    authors = [
        kind
        for kind in type(env).__mro__
        if method in vars(kind)
        and not (kind.__name__ == "Env" and kind.__module__.startswith("gym"))
        and not getattr(vars(kind)[method], "__isabstractmethod__", False)
    ]
    if len(authors) != 1:
        return len(authors) > 1
    module = authors[0].__module__
    is_patched = module.startswith("gymnasium.") and getattr(vars(authors[0])[method], "__module__", None) != module
    return is_patched or method in getattr(env, "__dict__", ())


def _wrap(draft: Draft, env: Any) -> None:
    """Do to the draft what the wrappers do to the environment, from the innermost on."""
    gymnasium = require("gymnasium", "gymnasium", "Reading a wrapped environment")
    wrappers: list[Any] = []
    while isinstance(env, gymnasium.Wrapper):
        wrappers.insert(0, env)
        env = env.env
    for wrapper in wrappers:
        name = type(wrapper).__name__
        authors = {_author(wrapper, method) for method in ("step", "reset")} - {"Wrapper"}
        if isinstance(wrapper, gymnasium.wrappers.TransformReward) and authors == {"RewardWrapper"}:
            rewards, which = np.unique(draft.entry_rewards["reward"], return_inverse=True)
            draft.entry_rewards = {"reward": np.array([float(wrapper.reward(r)) for r in rewards.tolist()])[which]}
        elif authors == {"ObservationWrapper"}:
            draft.notes += (f"The states are those of env.unwrapped, and not the observations of {name}.",)
        elif not authors <= _ONLOOKERS:
            raise ModelError(
                f"{draft.origin}: the wrapper {name} may change what a step does, which P does not show.\n"
                "Pass env.unwrapped to leave it out. A function of the reward alone can go in TransformReward."
            )
    if limits := [each._max_episode_steps for each in wrappers if isinstance(each, gymnasium.wrappers.TimeLimit)]:
        limit = min(limits)
        draft.notes += (f"The time limit of {limit} steps is not part of the model: Horizon({limit}) keeps it.",)


def _author(wrapper: Any, method: str) -> str:
    """The name of Gymnasium's class whose method this wrapper has, or nothing if the method is somebody else's."""
    author = next(kind for kind in type(wrapper).__mro__ if method in vars(kind))
    return author.__name__ if author.__module__.startswith("gymnasium.") and method not in vars(wrapper) else ""


def _start(states: Labels, given: Any, origin: str) -> Vector:
    """Where the states do not count from 0, the probabilities may go by their order or by their numbers."""
    if isinstance(given, Sized) and not isinstance(given, Mapping) and len(given) != len(states):
        given = {number: probability for number, probability in enumerate(np.asarray(given).tolist()) if probability}
    return distribution_over(states, given, f"the start of {origin}")


def _listed(table: Any, origin: str) -> tuple[Draft, Any]:
    by_state = dict(_items(table))
    states = _labels(by_state, "state")
    pairs = [(i, action, row) for i, s in enumerate(states) for action, row in _items(by_state[s]) if len(row)]
    actions = _labels(dict.fromkeys(action for _, action, _ in pairs), "action")
    probability, successor, reward, terminated = zip(*(entry for *_, row in pairs for entry in row), strict=True)
    offsets = offsets_of(np.array([len(row) for *_, row in pairs]))
    draft = Draft(
        states=states,
        actions=actions,
        pair_state=np.array([state for state, _, _ in pairs]),
        pair_action=actions.indices(action for _, action, _ in pairs),
        rows=Rows.of(offsets, states.indices(successor), np.array(probability, np.float64)),
        entry_rewards={"reward": np.array(reward, np.float64)},
        origin=origin,
    )
    return draft, np.array(terminated, np.bool_)


def _items(table: Any) -> Iterable[tuple[Any, Any]]:
    return table.items() if isinstance(table, Mapping) else enumerate(table)


def _labels(names: Mapping[Any, Any], kind: str) -> Labels:
    """Numbers come in rising order. If they count from 0, an observation thus indexes the values."""
    if not all(isinstance(name, Integral) for name in names):
        return Labels(names, kind)
    return compact_labels(sorted(map(int, names)), kind)
