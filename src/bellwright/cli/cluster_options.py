"""Long runs: checkpoints, and several ranks."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

import bellwright as bw
from bellwright.cli import output
from bellwright.cli.model_options import ModelOptions
from bellwright.cli.options import flag, option, stated
from bellwright.runtime.extras import MissingExtraError, require

_PANEL = "Long runs"


def _speak_on_rank_0(is_wanted: bool) -> bool:
    """Errors reach every rank, so one can speak for all. This is done first, to cover the errors in other options."""
    with suppress(MissingExtraError):  # it is raised again where it can be reported
        if is_wanted and require("mpi4py.MPI", "mpi", "--mpi").COMM_WORLD.rank:
            sys.stdout = sys.stderr = open(os.devnull, "w")  # noqa: SIM115
    return is_wanted


@dataclass(frozen=True)
class ClusterOptions:
    """Where and how safely a solve runs."""

    checkpoint: Annotated[Path | None, option(_PANEL, "FILE", "Save progress here, and resume if it exists.")] = None
    checkpoint_every: Annotated[float | None, option(_PANEL, "SECONDS", "Between saves. Default: 300.", min=0)] = None
    mpi: Annotated[
        bool, flag(_PANEL, "--mpi", "Share the states among mpiexec's ranks.", callback=_speak_on_rank_0, is_eager=True)
    ] = False

    def prepare(
        self, solver: Callable[..., bw.Solution], source: ModelOptions, arguments: Callable[[bw.Model], tuple[Any, ...]]
    ) -> Callable[..., bw.Solution]:
        """Read the model, and give `solver` that and the `arguments` for it. What is returned takes its options."""
        if self.checkpoint is None and self.checkpoint_every is not None:
            raise bw.ModelError("--checkpoint-every goes with --checkpoint FILE.")
        saving = stated(checkpoint=self.checkpoint, checkpoint_every=self.checkpoint_every)
        if self.mpi:
            return _prepare_ranks(partial(solver, **saving), source, arguments)
        model = source.read()
        return partial(solver, model, *arguments(model), **saving)


def _prepare_ranks(
    solver: Callable[..., bw.Solution], source: ModelOptions, arguments: Callable[[bw.Model], tuple[Any, ...]]
) -> Callable[..., bw.Solution]:
    from bellwright.formats.parts import read_part
    from bellwright.operators.mpi import Team
    from bellwright.solvers.cluster import gather

    team = Team()
    with team.together():
        is_changed = source.file_keywords() or source.settings or source.has_mortality
        if Path(source.model).suffix.lower() != ".npz" or is_changed:
            output.notes(["every rank holds the whole model. Of a .npz file, each would read only its own part."])
            model = source.read()
            return partial(
                _on_rank_0, team.rank, partial(solver, model, *arguments(model), comm=team.comm), lambda whole: whole
            )
        part = read_part(source.model)
        output.notes(part.notes)
        start, given = None, ()
        if (outline := gather(part)) is not None:
            start, given = source.applied_to(outline).start, arguments(outline)
        given = team.share(given)[0]

    def gathered(own: bw.Solution) -> bw.Solution | None:
        whole = gather(own)
        return None if whole is None else replace(whole, model=replace(whole.model, start=start))

    return partial(_on_rank_0, team.rank, partial(solver, part, *given), gathered)


def _on_rank_0(rank: int, solve: Callable[..., bw.Solution], gathered: Callable[..., Any], **options: Any) -> Any:
    """The whole solution, or the whole bounds so far. The other ranks have nothing to print or save, and end here."""
    try:
        solution = gathered(solve(**options))
    except bw.ConvergenceError as error:
        error.solution = gathered(error.solution)
        if not rank:
            raise
    if rank:
        raise typer.Exit
    return solution
