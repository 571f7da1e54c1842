"""Models in the languages of PRISM and JANI, which are not read but get the commands that export them."""

import os
import shlex
from pathlib import Path

from bellwright.model import ModelError

_STORM_EXPORT = "--buildfull --buildchoicelab --exportbuild {umb}"
_EXPORTS = {
    **dict.fromkeys(
        (".prism", ".pm", ".nm", ".sm"),
        ("prism {source} -exportmodel {umb}", "storm --prism {source} --prismcompat " + _STORM_EXPORT),
    ),
    ".jani": ("storm --jani {source} " + _STORM_EXPORT,),
}


def refuse_program(path: Path) -> None:
    if commands := _EXPORTS.get(path.suffix.lower()):
        # The dot keeps a name that begins with a dash from being taken for a flag.
        source, umb = (shlex.quote(os.path.join(".", name)) for name in (path, path.with_suffix(".umb")))
        raise ModelError(
            f"{path} is a program, from which a model checker must first build the states. Export those, and read the "
            ".umb file. Give open constants to Storm as --constants N=3, or to PRISM as -const N=3.\n"
            + "\n".join("  " + command.format(source=source, umb=umb) for command in commands)
        )
