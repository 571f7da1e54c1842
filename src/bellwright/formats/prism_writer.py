"""Writing PRISM's explicit files, as its manual describes them: only those of rewards may have comments."""

from __future__ import annotations

import string
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np

from bellwright.formats.export import Export, Span
from bellwright.formats.metadata import DEADLOCK, INITIAL
from bellwright.formats.prism_files import METADATA_SUFFIX, UNFINISHED, SideFiles, numbered
from bellwright.formats.text.lines import Texts, joined, pick, texts, where, write_lines
from bellwright.model import Model, ModelError, Reward
from bellwright.runtime.arrays import positions
from bellwright.runtime.files import atomic_write, flush_to_disk

_KEYWORDS = """
    A bool C clock const ctmc double dtmc E endinit endinvariant endmodule endobservables endrewards endsystem F false
    filter formula func G global I init int invariant label max maxmax maxmin mdp min minmax minmin module
    nondeterministic observable observables of P Pmax Pmaxmax Pmaxmin Pmin Pminmax Pminmin pomdp popta prob
    probabilistic pta R rate rewards Rmax Rmaxmax Rmaxmin Rmin Rminmax Rminmin S stochastic system true U W X
""".split()  # noqa: SIM905


def write_prism(model: Model, path: Path) -> None:
    """Write a .tra file with those that go beside it. An interruption leaves the old model, the new one or neither."""
    export = Export(model, _KEYWORDS)
    writers: dict[Path, Callable[[Path], object]] = {
        path: partial(_write_transitions, export),
        path.with_suffix(".lab"): partial(_write_labels, export),
        path.with_suffix(METADATA_SUFFIX): lambda target: target.write_text(f"{export.metadata()}\n"),
    }
    for number, (name, reward) in enumerate(export.rewards.items(), 1):
        named = numbered(path, number) if len(export.rewards) > 1 else path
        if named != path and named.exists():
            raise ModelError(f"{path}: its reward files would pass for those of {named.name}. Choose another name.")
        # PRISM pairs the two kinds of file by their order, so each reward has both.
        writers[named.with_suffix(".srew")] = partial(_write_state_rewards, export, name, reward)
        writers[named.with_suffix(".trew")] = partial(_write_transition_rewards, export, name, reward)
    found = SideFiles.of(path)
    beside = [*found.found.values(), *found.packed]
    if (count := len(export.rewards)) > 1:  # files that a gap in the numbers hides now would follow the new ones
        beside += [file for file in found.unread if file.stem == numbered(path, count + 1).stem]
    if stale := [file.name for file in dict.fromkeys(beside) if file.exists() and file not in writers]:
        raise ModelError(
            f"{path}: {', '.join(stale)} would be read as part of this model. Remove that, or choose another name."
        )
    for other in _numbered_from(path):
        if taken := [file.name for file in SideFiles.of(other).found.values() if file.stem == path.stem]:
            raise ModelError(
                f"{path}: {', '.join(taken)} would no longer be read with {other.name}. Choose another name."
            )
    with ExitStack() as files:
        for target, write in writers.items():
            temporary = files.enter_context(atomic_write(target))
            write(temporary)
            flush_to_disk(temporary)
        # The files take their places one by one, and the .tra file last. Until then a reader must find no model.
        with atomic_write(path) as temporary:
            temporary.write_text(f"# {UNFINISHED}\n")


def _numbered_from(path: Path) -> list[Path]:
    """The models whose numbered reward files would have this one's name, as model.tra does for model1.tra."""
    stems = (path.stem[:end] for end in range(max(1, len(path.stem.rstrip(string.digits))), len(path.stem)))
    return [other for other in map(path.with_stem, stems) if other.is_file()]


def _counts(export: Export, lines: int) -> str:
    return f"{export.model.n_states} {'' if export.is_chain else f'{export.model.n_pairs} '}{lines}"


def _sources(export: Export, span: Span) -> Texts:
    """How the lines of each pair open."""
    return joined(span.state, " ", *([] if export.is_chain else [span.choice, " "]))


def _write_transitions(export: Export, path: Path) -> None:
    endings = texts(["\n", *(f" {action}\n" for action in export.actions or ())])

    def lines(start: int, stop: int) -> Texts:
        span = export.span(start, stop)
        ending = pick(endings, export.model.pair_action[span.pairs][span.entry_pair] + 1) if export.actions else "\n"
        return joined(pick(_sources(export, span), span.entry_pair), span.successors, " ", span.probabilities, ending)

    write_lines(path, [_counts(export, export.n_entries)], export.n_entries, lines)


def _write_state_rewards(export: Export, name: str, reward: Reward, path: Path) -> None:
    """Only a chain has them, unless its reward depends on the successor."""
    earned = export.of_states(reward)
    states = np.flatnonzero(earned)

    def lines(start: int, stop: int) -> Texts:
        return joined(states[start:stop], " ", earned[states[start:stop]], "\n")

    header = [f'# Reward structure "{name}"', "# State rewards", f"{export.model.n_states} {len(states)}"]
    write_lines(path, header, len(states), lines)


def _write_transition_rewards(export: Export, name: str, reward: Reward, path: Path) -> None:
    """PRISM refuses a choice whose transitions earn differently, so a decision process gets their mean."""
    by_entry = export.of_branches(reward)

    def chain_lines(start: int, stop: int) -> Texts:
        assert by_entry is not None
        span, given = export.span(start, stop), np.flatnonzero(by_entry[start:stop])
        state, earned = span.state[span.entry_pair[given]], by_entry[start + given]
        return joined(state, " ", span.successors[given], " ", earned, "\n")

    def choice_lines(start: int, stop: int) -> Texts:
        span = export.span(start, stop)
        given = np.flatnonzero(reward.per_pair[span.pairs][span.entry_pair])
        pair, endings = span.entry_pair[given], joined(" ", reward.per_pair[span.pairs], "\n")
        return joined(pick(_sources(export, span), pair), span.successors[given], pick(endings, pair))

    if export.is_chain:
        count, lines = 0 if by_entry is None else np.count_nonzero(by_entry), chain_lines
    else:
        count, lines = np.diff(export.offsets).sum(where=reward.per_pair != 0), choice_lines
    header = [f'# Reward structure "{name}"', "# Transition rewards", _counts(export, int(count))]
    write_lines(path, header, export.n_entries if count else 0, lines)


def _write_labels(export: Export, path: Path) -> None:
    sets = {INITIAL: export.sets[INITIAL], DEADLOCK: np.zeros(export.model.n_states, np.bool_)} | export.sets

    def lines(start: int, stop: int) -> Texts:
        states = start + positions(np.any([mask[start:stop] for mask in sets.values()], axis=0))
        return joined(states, ":", *(where(mask[states], f" {i}") for i, mask in enumerate(sets.values())), "\n")

    write_lines(path, [" ".join(f'{i}="{name}"' for i, name in enumerate(sets))], export.model.n_states, lines)
