"""How to solve."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Annotated, Any

from bellwright.cli.options import option, stated
from bellwright.cli.progress import solving

_PANEL = "Solver"

Temperature = Annotated[float, option(_PANEL, "T", "Take soft maxima, and choose by logit, at this temperature.")]


@dataclass(frozen=True)
class SolverOptions:
    """The options that `bw.solve` and `bw.evaluate` share."""

    tol: Annotated[float | None, option(_PANEL, "WIDTH", "How far apart the bounds may be. Default: 6 digits.")] = None
    method: Annotated[str | None, option(_PANEL, "NAME", "Such as policy_iteration. Default: auto.")] = None
    time_limit: Annotated[float | None, option(_PANEL, "SECONDS", "Stop then, with the bounds so far.")] = None
    max_rounds: Annotated[int | None, option(_PANEL, "N", "Stop then, with the bounds so far.", min=1)] = None
    device: Annotated[str | None, option(_PANEL, "NAME", "cpu (the default) or cuda.")] = None

    @contextmanager
    def running(self) -> Iterator[dict[str, Any]]:
        """Keywords for the solver, and a progress bar for as long as the block runs."""
        method = self.method and self.method.replace("-", "_")
        limits = stated(tol=self.tol, time_limit=self.time_limit, max_rounds=self.max_rounds)
        with solving(self.tol) as progress:
            yield limits | stated(method=method, device=self.device, progress=progress)
