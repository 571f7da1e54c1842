"""Where a process is taken to begin: at the model's start, or else in all of its states alike."""

import numpy as np

from bellwright.model.model import Model
from bellwright.model.wording import TERSE, Wording
from bellwright.runtime.arrays import Vector


def start_weights(model: Model) -> Vector:
    """The model's start, or else the same weight on every state that is not terminal."""
    if model.start is not None:
        return model.start
    is_counted = ~model.terminal | model.terminal.all()
    return is_counted / np.count_nonzero(is_counted)


def start_phrase(model: Model, words: Wording = TERSE) -> str:
    """What `start_weights` gives, in words."""
    if model.start is None:
        return "averaged over the states"
    first, *others = np.flatnonzero(model.start)[:2]
    if others:
        return "from the start distribution"
    state = model.states[first]
    return f"from {'' if isinstance(state, str) else 'state '}{words.state(state)}"
