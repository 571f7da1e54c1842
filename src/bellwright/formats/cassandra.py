"""Cassandra's .mdp and .pomdp files. What is written stays within what the parser of pomdp-solve takes."""

from __future__ import annotations

import codecs
import re
from collections.abc import Iterator
from itertools import chain, takewhile
from pathlib import Path

import numpy as np
import pyarrow.compute as pc

from bellwright.formats.cassandra_syntax import (
    AXES,
    BYTES_PER_ENTRY,
    KEYWORDS,
    Preamble,
    Rules,
    rules_in,
    spread,
    statements,
)
from bellwright.formats.explicit import pomdp_notes
from bellwright.formats.export import Export, identifiers
from bellwright.formats.limits import check_size
from bellwright.formats.metadata import PREFIX, Metadata, metadata_of
from bellwright.formats.text.file import TextFile, join, line_range
from bellwright.formats.text.lines import Texts, joined, pick, placed, texts, write_lines
from bellwright.formats.text.scanner import Syntax
from bellwright.formats.text.tokens import Tokens, decoded, lines_in
from bellwright.model import NO_ACTION, Draft, Model, ModelError, Rows, assemble, check_model
from bellwright.model.sums import unexplained_misses
from bellwright.runtime.arrays import Index, Vector, offsets_of, positions
from bellwright.runtime.files import atomic_write

_SYNTAX = Syntax.of("#", marks=":*")
_METADATA = re.compile(rb"[^#]*#\s*%s" % PREFIX.encode())
_BLANK = b" \t\r\n" + codecs.BOM_UTF8
NAMED_STATES = 10_000  # names are for people, and many distinct ones are slow to read


def read_cassandra(path: Path, *, normalize: bool = False, fully_observed: bool = False) -> Model:
    """Read a decision process. The file's discount is `model.discount`, and the start is uniform unless it is given."""
    preamble, tables = _read_tables(path)
    notes = pomdp_notes(path, fully_observed) if "observations" in preamble.labels else ()
    metadata = _metadata(path)
    states, actions = preamble.labels["states"], preamble.labels["actions"]
    n_states, n_actions = len(states), len(actions)
    start = np.full(n_states, 1 / n_states) if preamble.start is None else preamble.start
    cells, probabilities, rule = tables["T"].entries(path, start)
    pairs, successors = np.divmod(cells, n_states)

    name, rewards = "cost" if preamble.is_cost else "reward", tables["R"]
    pair_rewards, entry_rewards = {}, {}
    if rewards.depends_on(3):
        entry_rewards[name] = _over_observations(path, preamble, tables, cells, normalize)
    elif rewards.depends_on(2):
        entry_rewards[name] = rewards.at(cells, 3)
    elif rewards.values.any() or not metadata or metadata.part("rewards").fields:
        pair_rewards[name] = rewards.at(np.arange(n_states * n_actions), 2)
    draft = Draft(
        states=states,
        actions=actions,
        pair_state=np.repeat(np.arange(n_states), n_actions),
        pair_action=np.tile(np.arange(n_actions), n_states),
        rows=Rows(offsets_of(np.bincount(pairs, minlength=n_states * n_actions)), successors, probabilities),
        pair_rewards=pair_rewards,
        entry_rewards=entry_rewards,
        costs=[name for name in {**pair_rewards, **entry_rewards} if preamble.is_cost],
        start=start,
        discount=preamble.discount,
        notes=notes,
        origin=str(path),
        locate=lambda entries: line_range(tables["T"].lines[rule[entries]]),
    )
    return assemble(metadata.restore(draft) if metadata else draft, normalize=normalize)


def _metadata(path: Path) -> Metadata | None:
    """From the comments that open the file. The others are never decoded, so they may be in any encoding."""
    comments = takewhile(lambda line: not line.partition(b"#")[0].strip(_BLANK), lines_in(path))
    kept = (decoded(path, number, line) for number, line in enumerate(comments, 1) if _METADATA.match(line))
    return Metadata.among((line.partition("#")[2] for line in kept), path)


def _with_signs_joined(tokens: Tokens) -> Tokens:
    tokens.join_signs()
    return tokens


def _read_tables(path: Path) -> tuple[Preamble, dict[str, Rules]]:
    """The preamble, and the rules of T, O and R."""
    pieces = TextFile(path, _SYNTAX, opening=rb"[ \t]*[TOR][ \t]*:").pieces(_with_signs_joined)
    first = next(pieces)
    preamble, length = Preamble.read(first)

    def columns(tokens: Tokens) -> Iterator[Index]:
        heads, ends = (part[length if tokens is first else 0 :] for part in statements(tokens))
        uses = {table: tokens.are(heads, table) for table in AXES}
        tokens.refuse(~(uses["T"] | uses["O"] | uses["R"]), heads, "expected an entry that opens with T:, O: or R:.")
        if "observations" not in preamble.labels:
            tokens.refuse(uses["O"], heads, "an O: entry needs 'observations:' in the preamble.")
        for table, used in uses.items():
            yield from rules_in(tokens, heads[used], ends[used], table, preamble)

    joined, tables = iter(join(list(columns(tokens)) for tokens in chain([first], pieces))), {}
    for table in AXES:
        n_actions, n_states, *shape = preamble.shape(table)
        action, state, *indices = (next(joined) for _ in AXES[table])
        tables[table] = Rules((n_states, n_actions, *shape), [state, action, *indices], next(joined), next(joined))
    return preamble, tables


def _over_observations(
    path: Path, preamble: Preamble, tables: dict[str, Rules], cells: Index, normalize: bool
) -> Vector:
    """The mean reward of each of these cells of T, over what may be observed on arrival."""
    n_states, n_actions, n_observations = tables["O"].shape
    seen, chances, _ = tables["O"].entries(path, np.zeros(0))
    row, observation = np.divmod(seen, n_observations)
    rows = Rows.of(offsets_of(np.bincount(row, minlength=n_states * n_actions)), observation, chances)
    arrival = cells % n_states * n_actions + cells // n_states % n_actions
    with np.errstate(all="ignore"):
        sums = rows.sums(np.where(chances > 0, chances, np.nan))
        is_sound = (sums > 0) & (sums < np.inf) & (normalize | ~unexplained_misses(rows, sums))
    sums, is_sound = sums[arrival], is_sound[arrival]
    if not is_sound.all():
        state, action = divmod(int(arrival[is_sound.argmin()]), n_actions)
        raise ModelError(
            f"{path}: the O: probabilities of action {preamble.labels['actions'][action]!r} and state "
            f"{preamble.labels['states'][state]!r} must be from 0 to 1 and sum to 1, not {sums[is_sound.argmin()]:.7g}."
        )
    counts = np.diff(rows.offsets)[arrival]
    check_size(path, BYTES_PER_ENTRY * int(counts.sum()), "the rewards for each observation")
    entry, position = spread(counts)
    outcome = rows.offsets[arrival][entry] + position
    rewards = tables["R"].at(cells[entry] * n_observations + observation[outcome], 4)
    with np.errstate(all="ignore"):
        means: Vector = np.bincount(entry, chances[outcome] * rewards, len(cells)) / sums
    return means


def write_cassandra(model: Model, path: Path) -> None:
    """Write a model that has at most one reward, and every action in every state that is not terminal."""
    check_model(model)
    _check_fits(model, path)
    export, reward_kind = Export(model, KEYWORDS), "cost" if _is_cost(model) else "reward"
    is_named = not model.states.are_numbers and model.n_states <= NAMED_STATES
    states = identifiers(model.states, "s", KEYWORDS) if is_named else None
    # An MDP may start in one state only. Without one it starts anywhere, and the metadata keeps the distribution.
    start = np.full(model.n_states, 1 / model.n_states)
    if is_certain := model.start is not None and np.count_nonzero(model.start) == 1:
        start = np.asarray(model.start, np.bool_).astype(np.float64)
    members = {name: positions(mask).tolist() for name, mask in model.sets.items()}
    more = {"members": members} | ({"discount": None} if model.discount is None else {})
    header = [
        f"# {metadata_of(model, export.actions, [reward_kind] * len(model.rewards), start, **more)}",
        f"discount: {np.format_float_positional(1 if model.discount is None else model.discount, trim='0')}",
        f"values: {reward_kind}",
        f"states: {' '.join(states) if states else model.n_states}",
        f"actions: {' '.join(export.actions) if export.actions else len(model.actions) or 1}",
        *([f"start: {start.argmax()}"] if is_certain else []),
        *([] if model.rewards else ["R: * : * : * 0"]),  # pomdp-solve aborts on a file without any
    ]
    action_names = texts(["*", *(export.actions or map(str, range(len(model.actions))))])
    state_names, reward = texts(states or []), next(iter(export.rewards.values()), None)

    def lines(start: int, stop: int) -> Texts:
        span = export.span(start, stop)
        state, successor = (pick(state_names, part) if states else part for part in (span.state, span.successors))
        pair = joined(pick(action_names, model.pair_action[span.pairs] + 1), " : ", state, " : ")
        outcome = pick(pair, span.entry_pair), successor, " "
        transition = "T: ", *outcome, _floats(span.probabilities), "\n"
        if reward is None:
            return joined(*transition)
        if reward.per_entry is not None:
            return joined(*transition, "R: ", *outcome, _floats(reward.per_entry[start:stop]), "\n")
        rewards = joined("R: ", pair, "* ", _floats(reward.per_pair[span.pairs]), "\n")
        return joined(placed(rewards, span.first_entry, stop - start), *transition)

    with atomic_write(path) as temporary:
        write_lines(temporary, header, export.n_entries, lines)


def _is_cost(model: Model) -> bool:
    return any(reward.is_cost for reward in model.rewards.values())


def _check_fits(model: Model, path: Path) -> None:
    if len(model.rewards) > 1:
        raise ModelError(
            f"{path}: Cassandra's format holds one reward, and this model has {', '.join(map(repr, model.rewards))}.\n"
            "Write it as .npz, .umb or .drn."
        )
    offered = np.add.reduceat(model.pair_action != NO_ACTION, model.dynamics.first_pair[:-1], dtype=np.int64)
    if (lacking := (offered != len(model.actions)) & ~model.terminal).any():
        state = model.states[int(lacking.argmax())]
        raise ModelError(
            f"{path}: Cassandra's format offers every action in every state, but state {state!r} has "
            f"{offered[lacking.argmax()]} of the {len(model.actions)}.\nWrite it as .npz, .umb or .drn."
        )


def _floats(numbers: Vector) -> Vector | Texts:
    """The format wants a decimal point in all but a whole number of 32 bits: 3000000000.0 and 1.0e-7."""
    sizes = np.abs(numbers)
    if not ((sizes >= 2**31) | ((sizes > 0) & (sizes < 1e-4))).any():
        return numbers
    return pc.replace_substring_regex(joined(numbers), r"^(-?\d+)(e.*)?$", r"\1.0\2")
