"""Models that Python code makes: the bundled examples, Gymnasium's environments, and `model.py:name`."""

from __future__ import annotations

import ast
import difflib
import inspect
import re
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, redirect_stdout
from dataclasses import dataclass, field, replace
from functools import partial
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any

import bellwright as bw
from bellwright.cli.wording import in_keywords
from bellwright.runtime.extras import MissingExtraError

MODULE_NAME = "bellwright_model"  # not the file's own, which could hide a module of the same name
_GYMNASIUM_ID = re.compile(r"\w+-v\d+")  # with no `module:` before it, which Gymnasium would import


@dataclass(frozen=True)
class Builder:
    """A function that returns a model, and the arguments that the user has set."""

    name: str
    function: Callable[..., Any]
    script: Path | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)

    def given(self, settings: Mapping[str, Any]) -> Builder:
        """With these arguments too."""
        return replace(self, settings={**self.settings, **settings})

    def running(self) -> AbstractContextManager[None]:
        return _running(self.name, self.script)

    def __call__(self, **settings: Any) -> bw.Model:
        settings = {**self.settings, **settings}
        signature = inspect.signature(self.function)
        try:
            signature.bind(**settings)
        except TypeError as error:
            known = ", ".join(signature.parameters) or "none"
            raise bw.ModelError(f"{self.name}: {error}. Its arguments, for --set NAME=VALUE, are: {known}.") from None
        with self.running():
            model = self.function(**settings)
        if not isinstance(model, bw.Model):
            raise bw.ModelError(f"{self.name} must be a Model or return one, not {type(model).__name__}.")
        return model


def find_builder(name: str) -> Builder | None:
    """What `name` refers to, or None if it is a file to read. A file wins over an example of the same name."""
    script, _, attribute = name.rpartition(":")
    if script.lower().endswith(".py"):
        return _from_script(Path(script), attribute)
    if name.lower().endswith(".py"):
        example = f"{name}:{_likely_name(Path(name))}"
        raise bw.ModelError(f"{name}: say which model or function in it to use, as in {example}. That runs the file.")
    if _GYMNASIUM_ID.fullmatch(name) and not Path(name).is_file():
        return Builder(name, partial(bw.from_gymnasium, name))
    if Path(name).is_file() or not (example := name.replace("-", "_")).isidentifier():
        return None
    examples = bw.examples.__all__
    if example not in examples:
        nearest = difflib.get_close_matches(example, examples, n=1)
        hint = f"Did you mean {nearest[0]}?" if nearest else f"The examples are {', '.join(examples)}."
        raise bw.ModelError(f"there is no file or example {name!r}. {hint}")
    return Builder(name, getattr(bw.examples, example))


def parse_settings(texts: list[str]) -> dict[str, Any]:
    """The arguments in texts such as `capacity=20`."""
    parts = [text.partition("=") for text in texts]
    if malformed := [name for name, equals, _ in parts if not equals]:
        raise bw.ModelError(f"--set takes NAME=VALUE, not {malformed[0]!r}.")
    return {name.strip().replace("-", "_"): literal(value) for name, _, value in parts}


def literal(text: str) -> Any:
    """The number, tuple or list that a text spells, or else the text."""
    try:
        return ast.literal_eval(text.strip())
    except (ValueError, TypeError, SyntaxError, RecursionError):
        return text


def _likely_name(script: Path) -> str:
    """The last function that needs no argument, found without running the file, or else "model"."""
    try:
        functions = [node for node in ast.parse(script.read_bytes()).body if isinstance(node, ast.FunctionDef)]
    except (OSError, SyntaxError, ValueError):
        return "model"
    names = [one.name for one in functions if len(one.args.args) <= len(one.args.defaults) and one.name != "main"]
    return names[-1] if names else "model"


def _from_script(script: Path, attribute: str) -> Builder:
    spec = spec_from_file_location(MODULE_NAME, script)
    if not script.is_file() or spec is None or spec.loader is None:
        raise bw.ModelError(f"{script}: there is no such file.")
    module = sys.modules[MODULE_NAME] = module_from_spec(spec)
    sys.path.insert(0, str(script.resolve().parent))  # as `python model.py` would, so that it finds its neighbours
    with _running(str(script), script):
        spec.loader.exec_module(module)
    if not hasattr(module, attribute):
        names = [
            name
            for name, value in vars(module).items()
            if isinstance(value, bw.Model) or (inspect.isfunction(value) and value.__module__ == MODULE_NAME)
        ]
        raise bw.ModelError(
            f"{script} has no {attribute!r}. Its models and functions are: {', '.join(names) or 'none'}."
        )
    found = getattr(module, attribute)
    return Builder(f"{script}:{attribute}", found if callable(found) else lambda: found, script)


@contextmanager
def _running(name: str, script: Path | None) -> Iterator[None]:
    """Keep what the user's code prints out of the result, and name the line of it that fails."""
    try:
        with redirect_stdout(sys.stderr):
            yield
    except (MemoryError, MissingExtraError):
        raise
    except bw.ModelError as error:
        raise bw.ModelError(*map(in_keywords, error.problems)) from None
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if script and Path(frame.filename).resolve() == script.resolve()]
        place = f"{script}, line {lines[-1]}" if lines else name
        notes = getattr(error, "__notes__", ())  # from_function notes the state and action
        raise bw.ModelError("\n".join([f"{place}: {type(error).__name__}: {error}", *notes])) from None
