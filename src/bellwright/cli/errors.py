"""The one place where an error becomes a message and an exit code."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Callable
from typing import Any

import typer

import bellwright as bw
from bellwright.cli import output
from bellwright.cli.progress import announcing_compilation
from bellwright.cli.wording import SEE_CHECK
from bellwright.runtime.extras import MissingExtraError

BAD_INPUT = 2
NOT_CONVERGED = 3
INTERRUPTED = 130  # 128 + SIGINT, as shells expect
CLOSED_PIPE = 141  # 128 + SIGPIPE


def reported(command: Callable[..., None]) -> Callable[..., None]:
    """The command, ending with one message instead of a traceback on any error that is not a bug."""

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        try:
            with announcing_compilation():
                command(**arguments)
            output.flush()
        except BrokenPipeError:
            _drop_output()  # the reader, such as `head`, has had enough
            raise typer.Exit(CLOSED_PIPE) from None
        except KeyboardInterrupt as error:
            output.complain("Stopped", str(error) or "interrupted.")
            raise typer.Exit(INTERRUPTED) from None
        except bw.ConvergenceError as error:
            output.complain("Not converged", str(error))
            raise typer.Exit(NOT_CONVERGED) from None
        except (bw.ModelError, MissingExtraError, OSError, MemoryError) as error:
            if isinstance(error, OSError) and error.filename == output.STANDARD_OUTPUT:
                _drop_output()
            output.complain("Error", _message(error))
            raise typer.Exit(BAD_INPUT) from None

    return run


def _drop_output() -> None:
    """Or Python would complain on flushing the rest at exit."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _message(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return f"there is not enough memory. {error}".strip()
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    if isinstance(error, bw.ModelError) and (more := len(error.problems) - 1):
        from bellwright.model.errors import LISTED_PROBLEMS

        count = f"{'at least ' * (more + 1 >= LISTED_PROBLEMS)}{more} more"
        way_out = SEE_CHECK * (SEE_CHECK in getattr(error, "__notes__", ()))
        return error.problems[0] + f"\n({count}{way_out}.)"
    return str(error)
