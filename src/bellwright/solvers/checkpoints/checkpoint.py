"""One file with a run's progress, which any device and any number of ranks can resume from."""

from __future__ import annotations

import json
import math
import time
import zipfile
from collections.abc import Callable
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bellwright.model import Model, ModelError, Policy
from bellwright.runtime.arrays import Index, frozen
from bellwright.runtime.files import PathLike, atomic_write
from bellwright.solvers.ranks import Collective
from bellwright.solvers.solution import Round

VERSION = 1
_HEADER = "bellwright_checkpoint"


class Snapshot(NamedTuple):
    """What is saved of a run."""

    arrays: dict[str, Any]  # each with an entry for each state, or for each of this rank's
    facts: dict[str, Any]  # plain numbers, the same on every rank


def offsets_of_choices(policy: Policy) -> Index:
    """Which of its own pairs each state takes, which is the same however the states are cut into blocks."""
    offsets: Index = policy.choice - policy.model.dynamics.first_pair[:-1]
    return offsets.astype(np.min_scalar_type(offsets.max()))


def policy_from(model: Model, offsets: Index) -> Policy:
    """The inverse of `offsets_of_choices`."""
    return Policy(model, frozen(model.dynamics.first_pair[:-1] + offsets.astype(np.int32)))


class Checkpoint:
    """The file of one run. `resumed` is this rank's share of what it held at the start, if it existed.

    Only rank 0 touches it, so the others need not share its disk.
    """

    def __init__(self, path: PathLike, every: float, problem: dict[str, str], n_states: int, team: Collective) -> None:
        self._path, self._every, self._problem, self._team = Path(path), every, problem, team
        cuts = list(accumulate(team.share(n_states), initial=0))
        shares: list[Snapshot | None] = [None] * (len(cuts) - 1)
        if team.rank == 0 and self._path.exists():
            arrays, facts = self._read(cuts[-1])
            shares = [Snapshot({name: one[a:b] for name, one in arrays.items()}, facts) for a, b in pairwise(cuts)]
        self.resumed = team.scatter(shares)
        self.snapshot: Callable[[], Snapshot] | None = None  # set by a solver whose progress is more than its values
        self._due = -math.inf  # saving the first round shows at once whether the file can be written

    def save(self, latest: Callable[[], Round] | None, *, if_due: bool = False) -> None:
        """Write the solver's `snapshot`, or else the `latest` round, which is only a start: no bound depends on it."""
        if if_due and not self._team.greatest(time.monotonic() >= self._due):
            return
        if self.snapshot:
            own = self.snapshot()
        elif latest:
            values, policy, _, _ = latest()
            own = Snapshot({"values": values, "choices": offsets_of_choices(policy)}, {})
        else:
            return
        if shares := self._team.gather(own.arrays):
            arrays: dict[str, Any] = {name: np.concatenate([share[name] for share in shares]) for name in own.arrays}
            header = json.dumps({"version": VERSION, **self._problem, "facts": own.facts})
            arrays[_HEADER] = np.frombuffer(header.encode(), np.uint8)
            with atomic_write(self._path) as temporary, temporary.open("wb") as file:
                np.savez(file, **arrays)
        self._due = time.monotonic() + self._every

    def _read(self, n_states: int) -> Snapshot:
        remedy = "Name another file, or delete this one to start afresh."
        try:
            with self._path.open("rb") as file, np.lib.npyio.NpzFile(file) as saved:
                header = json.loads(saved[_HEADER].tobytes())
                arrays = {name: saved[name] for name in saved if name != _HEADER}
            version, model, objective, facts = (header[key] for key in ("version", "model", "objective", "facts"))
        except (zipfile.BadZipFile, KeyError, ValueError, TypeError, EOFError, NotImplementedError):
            raise ModelError(f"{self._path}: this file is not a checkpoint, or it is damaged. {remedy}") from None
        if version != VERSION:
            cause = "was written by another version of Bellwright"
        elif model != self._problem["model"] or any(one.shape != (n_states,) for one in arrays.values()):
            cause = "is for another model, reward or policy"
        elif header.get("labels") not in (None, self._problem["labels"]):  # release 0.1.0 saved none
            cause = "is for another model, whose states or actions have other labels"
        elif objective != self._problem["objective"]:
            cause = f"is for {objective}, not for {self._problem['objective']}"
        else:
            return Snapshot(arrays, facts)
        raise ModelError(f"{self._path}: the checkpoint {cause}. {remedy}")
