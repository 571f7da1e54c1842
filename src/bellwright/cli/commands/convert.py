"""`bellwright convert`."""

from pathlib import Path
from typing import Annotated

import typer

from bellwright.cli import output
from bellwright.cli.model_options import ModelOptions
from bellwright.cli.progress import working

_OUT = "The file to write: .npz (native), .csv, .tsv, .txt, .xlsx, .parquet, .umb, .drn, .tra or .mdp."


def convert(source: ModelOptions, out: Annotated[Path, typer.Argument(metavar="OUT", help=_OUT)]) -> None:
    """Write a model in another format, unless that would lose something that changes an answer."""
    from bellwright.formats import writer_for

    write = writer_for(out)
    model = source.read()
    with working("Writing"):
        write(model.with_outcomes(), out)
    output.wrote(out)
