"""Signs of life on standard error during long runs."""

from __future__ import annotations

import logging
import math
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from bellwright.cli import output

if TYPE_CHECKING:
    from bellwright.solvers.driver import Progress

QUIET_SECONDS = 1.0  # a bar for less than this would only flicker
REFRESH_SECONDS = 0.2
# The default accuracy is relative to values that are not known yet, so the bar counts orders of magnitude.
EXPECTED_SHRINKAGE = 1e-7

Status = Callable[[], tuple[str, float | None]]  # a text, and the share that is done if that is known


@contextmanager
def working(doing: str, status: Status = lambda: ("", None)) -> Iterator[None]:
    """Show a bar on a terminal once the block has taken a while, and take it away at the end."""
    if not sys.stderr.isatty():
        yield
        return
    is_done = threading.Event()
    painter = threading.Thread(target=_paint, args=(doing, status, is_done), daemon=True)
    painter.start()
    try:
        yield
    finally:
        is_done.set()
        painter.join()


@contextmanager
def solving(tol: float | None = None, doing: str = "Solving") -> Iterator[Callable[[Progress], None]]:
    """A bar with the gap between the bounds. Pass what this yields to a solver as `progress`."""
    first_gap, latest = math.inf, None

    def record(progress: Progress) -> None:
        nonlocal first_gap, latest
        latest = progress
        if first_gap == math.inf or first_gap < progress.gap < math.inf:
            first_gap = progress.gap

    def status() -> tuple[str, float | None]:
        if latest is None:
            return "", None
        text = f"gap {latest.gap:.2e}  round {latest.rounds:,}"
        goal = tol or first_gap * EXPECTED_SHRINKAGE
        if not (0 < latest.gap < math.inf and 0 < goal < first_gap):
            return text, None
        return text, min(math.log(first_gap / latest.gap) / math.log(first_gap / goal), 0.99)

    with working(doing, status):
        yield record


@contextmanager
def announcing_compilation() -> Iterator[None]:
    """Say so, once, if kernels have to be compiled."""

    class Announcer(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            self.setLevel(logging.CRITICAL)
            output.tell("Compiling the code for this kind of job. That happens once; later runs reuse it.")

    log, announcer = logging.getLogger("bellwright.compiler"), Announcer()
    log.setLevel(logging.INFO)
    log.addHandler(announcer)
    try:
        yield
    finally:
        log.removeHandler(announcer)


def _paint(doing: str, status: Status, is_done: threading.Event) -> None:
    if is_done.wait(QUIET_SECONDS):
        return
    from rich import progress
    from rich.console import Console

    columns = (progress.TextColumn("{task.description}", markup=False), progress.BarColumn(24))
    details = (progress.TimeElapsedColumn(), progress.TextColumn("{task.fields[text]}", markup=False))
    console = Console(file=sys.stderr)
    with progress.Progress(*columns, *details, console=console, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(doing, total=None, text="")
        while not is_done.is_set():
            text, share = status()
            bar.update(task, total=None if share is None else 1.0, completed=share, text=text)
            is_done.wait(REFRESH_SECONDS)
