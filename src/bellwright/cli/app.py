"""Finding the commands, and running the one that was asked for."""

from __future__ import annotations

import pkgutil
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

from bellwright.cli import commands
from bellwright.cli.errors import reported
from bellwright.cli.groups import flattened
from bellwright.runtime.garbage import collect_seldom


class _PlainFlags:
    """Typer's help shows `<bool>` beside a flag, as if it took a value."""

    def get_params(self, ctx: Any) -> Any:
        parameters = super().get_params(ctx)  # type: ignore[misc]
        for parameter in parameters:
            if getattr(parameter, "is_flag", False):
                parameter.metavar = ""
        return parameters


class _Command(_PlainFlags, TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Refuse an option that takes one value and is given twice, since the first would have no effect."""
        given = self.make_parser(ctx).parse_args(list(args))[2]
        for parameter in given:
            if given.count(parameter) > 1 and not parameter.multiple and not getattr(parameter, "is_flag", False):
                raise typer.BadParameter("it takes one value, but is given more than once.", param_hint=parameter.opts)
        return super().parse_args(ctx, args)


class _Group(_PlainFlags, TyperGroup): ...


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command line, by default this process's own, and exit."""
    if arguments is None:
        collect_seldom()
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    app = typer.Typer(
        cls=_Group,
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(_bellwright)
    modules = {module.name.replace("_", "-"): module.name for module in pkgutil.iter_modules(commands.__path__)}
    for name in arguments[:1] if arguments and arguments[0] in modules else modules:
        function = getattr(import_module(f"{commands.__name__}.{modules[name]}"), modules[name])
        app.command(name, cls=_Command)(reported(flattened(function)))
    app(arguments, prog_name="bellwright")


def _print_version(is_wanted: bool) -> None:
    if is_wanted:
        from importlib.metadata import distributions

        print("bellwright", next((found.version for found in distributions(name="bellwright")), "(not installed)"))
        raise typer.Exit


def _bellwright(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Solve Markov chains, reward processes and decision processes, with proven bounds.

    Try: bellwright solve maintenance --discount 0.99
    """
