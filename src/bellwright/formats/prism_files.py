"""What PRISM's explicit files share: which of them make up a model, and how each is laid out."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

from bellwright.formats.text.file import TextFile
from bellwright.formats.text.scanner import Syntax
from bellwright.formats.text.tokens import Tokens, line_error
from bellwright.model import ModelError
from bellwright.runtime.arrays import Index, Mask

METADATA_SUFFIX = ".bellwright"  # PRISM allows no comment in a .tra or .lab file, so the metadata is a file of its own
REWARD_SUFFIXES = (".srew", ".trew")
UNFINISHED = "Bellwright was interrupted while it wrote this model"  # stands in for the .tra file until all is in place
_NUMBERS = Syntax.of("#")
_AFTER_STEM = re.compile(r"([1-9][0-9]{0,8})?(\.[a-z.]+?)(\.(?:gz|gzip|xz|zip|bz2))?", re.IGNORECASE)
_SIDE_SUFFIXES = (".lab", ".sta", METADATA_SUFFIX, *REWARD_SUFFIXES)
_OTHER_SUFFIXES = (".rew", ".rews", ".rewt", ".rewi", ".lbl", ".chlab", ".obs")  # of older versions and other tools


def numbered(path: Path, number: int) -> Path:
    """Such as model2.tra for model.tra."""
    return path.with_stem(f"{path.stem}{number}") if number else path


@dataclass
class SideFiles:
    """The files beside a .tra file that have its name, with a number after it for each of several rewards."""

    found: dict[tuple[int, str], Path] = field(default_factory=dict)  # by number, or 0, and lower-case suffix
    packed: list[Path] = field(default_factory=list)  # these would be read, but are compressed
    unread: list[Path] = field(default_factory=list)

    @classmethod
    def of(cls, path: Path) -> SideFiles:
        files, named = cls(), _named_after(path)
        plain = {(number, suffix) for number, suffix, is_packed, _ in named if not is_packed}
        named = [one for one in named if not one[0] or (one[0], ".tra") not in plain]  # model1.srew is model1.tra's
        numbers = {number for number, suffix, _, _ in named if suffix in REWARD_SUFFIXES}
        gap = next(number for number in count(1) if number not in numbers)
        for number, suffix, is_packed, file in named:
            is_known = suffix in (REWARD_SUFFIXES if number else _SIDE_SUFFIXES)
            if is_packed and (number, suffix) in plain:
                continue
            if is_known and number < gap and is_packed:
                files.packed.append(file)
            elif is_known and number < gap and (number, suffix) not in files.found:
                files.found[number, suffix] = file
            elif is_known or suffix.endswith(_OTHER_SUFFIXES):
                files.unread.append(file)
        return files

    def get(self, suffix: str) -> Path | None:
        """The file without a number that has this suffix."""
        return self.found.get((0, suffix))

    def rewards(self) -> dict[int, list[Path]]:
        """The files of each reward by its number."""
        rewards: dict[int, list[Path]] = {}
        for (number, suffix), file in sorted(self.found.items()):
            if suffix in REWARD_SUFFIXES:
                rewards.setdefault(number, []).append(file)
        return rewards


def _named_after(path: Path) -> list[tuple[int, str, bool, Path]]:
    """The number, the suffix, whether it is compressed and the path of each file whose name goes on from this stem."""
    names, stem = sorted(os.listdir(path.parent)), path.stem
    if path.name not in names and path.exists():  # on a disk that ignores case, the name may be spelled otherwise
        stem = next((Path(name).stem for name in names if name.casefold() == path.name.casefold()), stem)
    matches = (_AFTER_STEM.fullmatch(name, len(stem)) for name in names if name.startswith(stem))
    named = [(int(m[1] or 0), m[2].lower(), bool(m[3]), path.with_name(m.string)) for m in matches if m]
    return [one for one in named if one[3].is_file()]


class PrismFile(TextFile):
    """Comments, one line of heading, and then lines of tokens."""

    def __init__(self, path: Path, syntax: Syntax = _NUMBERS) -> None:
        super().__init__(path, syntax)
        self.comments: list[str] = []
        for line in self.header():
            self.heading, _, comment = map(str.strip, line.partition("#"))
            self.comments.append(comment)
            if self.heading:
                break
        else:
            cause = (
                f"{UNFINISHED}. Write it again" if UNFINISHED in self.comments else "the file is empty but for comments"
            )
            raise ModelError(f"{path}: {cause}.")
        are_counts = re.fullmatch(r"[0-9]{1,18}(\s+[0-9]{1,18})*", self.heading)
        self.counts = list(map(int, self.heading.split())) if are_counts else []

    def comment(self, pattern: str) -> str:
        """What the pattern's group matches in a comment above the heading, or nothing."""
        return next((match[1] for comment in self.comments if (match := re.fullmatch(pattern, comment))), "")

    def heading_error(self, what: str) -> ModelError:
        """The error for a heading that does not give `what`."""
        return line_error(self.path, self.header_lines, f"the header must give {what}.")

    def check_counts(self, sizes: tuple[int, ...], what: str, n_states: int | None = None) -> None:
        """Check a heading of counts, of which the first is that of the states and the last that of the lines."""
        if len(self.counts) not in sizes:
            raise self.heading_error(what)
        if n_states not in (None, self.counts[0]):
            raise ModelError(f"{self.path}: this is for {self.counts[0]:,} states, but the model has {n_states:,}.")

    def check_total(self, found: int, what: str, position: int = -1) -> None:
        """Check that the file holds as many of something as the count at this position of the heading says."""
        if found != self.counts[position]:
            raise ModelError(
                f"{self.path}: the header counts {self.counts[position]:,} {what}, but the file holds {found:,}. "
                "It may have been cut short."
            )

    def refuse(self, faulty: Mask, lines: Index, cause: str) -> None:
        """Raise an error for the first faulty one of these lines of the body, if there is one."""
        if faulty.any():
            raise self.error(lines[faulty].min(), cause)


def lines_of(tokens: Tokens, least: int, most: int, form: str) -> Index:
    """The first token of each line, which must have so many."""
    first, length = tokens.lines
    tokens.refuse((length < least) | (length > most), first, f"expected '{form}'.")
    return first
