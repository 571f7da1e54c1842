"""All of a model's functions, compiled for the forms of its states and actions."""

from __future__ import annotations

import linecache
import logging
import re
import warnings
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numba
import numpy as np

from bellwright.model import Labels
from bellwright.runtime.arrays import Index, Mask, Vector
from bellwright.runtime.garbage import without_collecting
from bellwright.runtime.interrupts import HeldSignals
from bellwright.runtime.jit import compile_function
from bellwright.runtime.threads import in_batches
from bellwright.sources.function.compiled import machine
from bellwright.sources.function.compiled.consumers import Actions, Consumer, Records
from bellwright.sources.function.compiled.entry import entry_point
from bellwright.sources.function.compiled.expressions import Input, Known, Line, Sink, Term, Translation
from bellwright.sources.function.compiled.forms import FLOAT, INT, LEVEL, Codec, Form, decode, form_of
from bellwright.sources.function.compiled.frame import Compiled
from bellwright.sources.function.compiled.source import place_of
from bellwright.sources.function.compiled.statements import Function
from bellwright.sources.function.functions import PROBABILITY, REWARDS, SUCCESSOR, Block, Functions, Obstacle, Outcomes
from bellwright.sources.function.interpreter import Interpreter, interpret

SAMPLED_LABELS = 1_000  # of each kind decide their form; a label that does not fit it costs a second compilation
REMEMBERED_FUNCTIONS = 64  # in machine code
COMPILED_SET = 400_000  # states: testing fewer in Python takes less time than compiling the test
STATES_AT_ONCE = 2**16
LAST_DIGITS = 1e-12  # NumPy's `exp`, `sum` and the like may round otherwise than Numba's, but by far less than this
_FILENAME = "<translation>"
_OPTIONS: dict[str, Any] = {"error_model": "python", "boundscheck": True, "forceinline": True}
_OPTIONS |= {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}


class Sample(NamedTuple):
    """Labels and names of rewards that the interpreter has met."""

    states: list[Any]
    actions: list[Any]
    decided: list[Any]
    rewards: tuple[str, ...]

    @classmethod
    def of(cls, interpreter: Interpreter, rewards: Iterable[str]) -> Sample:
        states = [] if interpreter.functions.grid else list(interpreter.states.names)
        return cls(states, list(interpreter.actions.names), list(interpreter.decided.names), tuple(rewards))

    def widened(self, more: Sample) -> Sample:
        rewards = tuple(dict.fromkeys(self.rewards + more.rewards))
        return Sample(self.states + more.states, self.actions + more.actions, self.decided + more.decided, rewards)

    def forms(self) -> list[Form]:
        """Those of the states, the actions and the states after a decision."""
        forms = []
        for kind, labels in zip(("states", "actions", "states after a decision"), self[:3], strict=True):
            try:
                forms.append(form_of(labels, are_labels=True))
            except Obstacle as obstacle:
                raise Obstacle(f"in the {kind}, {obstacle}") from None
        return forms


class Unforeseen(Obstacle):
    """The interpreter has met a label or a reward for which the functions were not compiled."""

    def __init__(self, sample: Sample) -> None:
        self.sample = sample


class Program:
    """The compiled functions, with a copy of all that they refer to.

    States and actions are rows of words. `pairs` and `rows` may be called from any thread, and give None where the
    interpreter is needed. `interpreted` then gives the same, or raises the user's error. `check` holds one against the
    other. Nothing is numbered but the states of a grid.
    """

    def __init__(self, functions: Functions, sample: Sample) -> None:
        if numba.config.DISABLE_JIT:
            raise Obstacle("NUMBA_DISABLE_JIT is set")
        self.functions, self.codec, self.rewards = functions, Codec(), sample.rewards
        self.state, self.action, self.decided = self._forms = sample.forms()
        self._sample = Sample(*(labels[:SAMPLED_LABELS] for labels in sample[:3]), sample.rewards)  # type: ignore[arg-type,call-arg]
        if self._sample.forms() != self._forms:
            self._sample = sample
        if grid := functions.grid:
            self.state = Form(tuple, (LEVEL,) * len(grid.shape))
        self.actions = self.after = None
        inputs = [self.state]
        if functions.actions is not None:
            self.actions = self._offering(functions.actions)
            inputs = [self.state, self.action]
        if functions.after is not None:
            self.after = self._giving(functions.after, inputs, self.decided, is_certain=True)
            inputs = [self.decided]
        self.step = self._giving(functions.step, inputs, self.state, is_certain=False)

    @property
    def code(self) -> list[Any]:
        return [stage.code for stage in (self.actions, self.after, self.step) if stage]

    def suits(self, interpreter: Interpreter, rewards: Iterable[str]) -> bool:
        """Whether the labels and rewards that an interpreter has met have just the forms that this is made for."""
        met = Sample.of(interpreter, rewards)
        with suppress(Obstacle):
            return met.rewards == self.rewards and met.forms() == self._forms
        return False

    def _offering(self, actions: Any) -> Compiled:
        emitter = machine.action_emitter(self.state.width, self.action)
        return self._compile(actions, [self.state], emitter)._replace(first_word=REWARDS + self.state.width)

    def _giving(self, function: Any, inputs: list[Form], successor: Form, *, is_certain: bool) -> Compiled:
        is_on_grid = self.functions.grid is not None and not is_certain
        unmoved = self.functions.exogenous_parts if self.functions.after is None else ()
        emitter = machine.outcome_emitter(successor, self.rewards, is_on_grid, unmoved)
        statement = "decided, reward = {0}; {emit}(call, (1.0, decided, reward))" if is_certain else None
        compiled = self._compile(function, inputs, emitter, statement, Records)
        return compiled._replace(first_word=REWARDS + len(self.rewards), rewards=self.rewards)

    def _compile(
        self,
        function: Any,
        inputs: list[Form],
        emitter: machine.Emitter,
        statement: str | None = None,
        kind: type[Consumer] = Actions,
    ) -> Compiled:
        """Emit each item that the function gives for an input, or use its result in a statement."""
        grid = self.functions.grid
        settings = [self.functions.largest_probability, *(grid.shape if grid else ())]
        translation = Translation(self.codec, settings, self.state)
        emit = translation.name(emitter.emit)
        sink = Sink("pass", f"{emit}(call, {{0}})", "return", is_shared=True)
        if emitter.emit_range:
            sink = sink._replace(whole_range=f"{translation.name(emitter.emit_range)}(call, {{0}}, {{1}})")
        outer = Function(translation, None, sink)
        arguments: list[Term] = [
            Input(outer.apply(machine.argument(form, not i), "call")) for i, form in enumerate(inputs)
        ]
        arguments += map(Known, self.functions.last_arguments)
        if statement is None:
            outer.produce(outer.invoke(function, arguments, {}, sink))
        else:
            outer.write(statement.format(outer.text(outer.invoke(function, arguments, {}, None)), emit=emit))
        # A function that only calls another would take as long to compile as a short one of the user's.
        only = re.fullmatch(r"\s*(f\d+)\(call\)", "".join(line.text for line in outer.lines))
        outer.finish()
        text = "\n".join(line.text for line in translation.lines)
        source = _Source(text, tuple(translation.names), only[1] if only else outer.name, len(translation.memory))

        def entry(consumer: Consumer) -> Any:
            if isinstance(code := _machine_code(source, consumer), str):
                raise Obstacle(_explained(code, translation.lines))
            return code

        consumer = kind(emitter.kinds, inputs[0].width, emitter.n_rewards)
        return Compiled(cache(entry), consumer, np.array(translation.memory, np.float64), REWARDS, ()).into(kind)

    def encode(self, labels: Sequence[Any], form: Form) -> Vector:
        return self.codec.encode(labels, form) + 0.0  # -0.0 and 0.0 are one label

    def decode(self, words: Vector, form: Form) -> list[Any]:
        return decode(words, form, self.codec.symbols.names)

    def grid_words(self, start: int, stop: int) -> Vector:
        """Those of a stretch of the grid."""
        assert self.functions.grid is not None
        return np.stack(np.unravel_index(np.arange(start, stop), self.functions.grid.shape), axis=1, dtype=np.float64)

    def pairs(self, states: Vector, pairs: int = 0, outcomes: int = 0) -> tuple[Outcomes, Outcomes] | None:
        """The records of each state's actions, and of each pair's outcomes, of which about so many are expected."""
        if self.actions is None:
            found = self.step(states, outcomes)
            return found and _as_pairs(found)
        offered = self.actions(states, pairs)
        found = offered and self.outcomes(offered.records[:, REWARDS:], outcomes)
        return (offered, found) if offered and found else None

    def outcomes(self, pairs: Vector, expected: int = 0) -> Outcomes | None:
        """What `step` gives, or else `after`, for rows of a state's words and an action's."""
        return _if_none_is_empty((self.after or self.step)(pairs, expected))

    def rows(self, decided: Vector, expected: int = 0) -> Outcomes | None:
        """What `step` gives for states after a decision."""
        return _if_none_is_empty(self.step(decided, expected))

    def interpreted_pairs(self, states: Vector) -> tuple[Outcomes, Outcomes]:
        """What `pairs` would give."""
        block, interpreter = self._interpret(states=self.decode(states, self.state))
        offsets = np.concatenate([[0], block.counts.cumsum()])
        if self.actions is None:
            offered = Outcomes(offsets, np.empty((len(block.actions), 0)), ())
        else:
            actions = self.encode(interpreter.actions.names, self.action)[block.actions]
            heads = np.tile([1.0, -1.0], (len(actions), 1))
            offered = Outcomes(offsets, np.hstack([heads, np.repeat(states, block.counts, axis=0), actions]), ())
        if self.after is None:
            return offered, self._as_compiled(block.outcomes, self._words(interpreter))
        return offered, self._as_compiled(block.outcomes, self.encode(interpreter.decided.names, self.decided))

    def interpreted_rows(self, decided: Vector) -> Outcomes:
        """What `rows` would give."""
        block, interpreter = self._interpret(decided=self.decode(decided, self.decided))
        return self._as_compiled(block.rows, self._words(interpreter))

    def _interpret(self, **labels: list[Any]) -> tuple[Block, Interpreter]:
        block, interpreter = interpret(self.functions, **labels)
        met = Sample.of(interpreter, block.outcomes.rewards + block.rows.rewards)
        widened = self._sample.widened(met)
        if widened.rewards != self.rewards or widened.forms() != self._forms:
            raise Unforeseen(met)
        return block, interpreter

    def _words(self, interpreter: Interpreter) -> Vector | None:
        return None if self.functions.grid else self.encode(interpreter.states.names, self.state)

    def _as_compiled(self, outcomes: Outcomes, words: Vector | None) -> Outcomes:
        columns = [
            outcomes.records[:, PROBABILITY],
            outcomes.records[:, SUCCESSOR],
            *map(outcomes.reward, self.rewards),
        ]
        records = np.stack(columns, axis=1)
        if words is not None:
            possible = records[:, PROBABILITY] > 0
            records = np.hstack([records, np.zeros((len(records), words.shape[1]))])
            records[possible, len(columns) :] = words[records[possible, SUCCESSOR].astype(np.int64)]
            records[possible, SUCCESSOR] = -1
        return Outcomes(outcomes.offsets, records, self.rewards)

    def check_state(self, state: Vector) -> None:
        """Raise `Obstacle` if the compiled functions differ from the interpreted ones on one row of words."""
        compiled, interpreted = self.pairs(state), self.interpreted_pairs(state)
        if compiled and not all(map(_are_same, compiled, interpreted)):
            raise Obstacle(f"compiled code differs from Python for state {self.decode(state, self.state)[0]!r}")

    def check_row(self, decided: Vector) -> None:
        """The same, for a state after a decision."""
        compiled, interpreted = self.rows(decided), self.interpreted_rows(decided)
        if compiled and not _are_same(compiled, interpreted):
            raise Obstacle(f"compiled code differs from Python for step({self.decode(decided, self.decided)[0]!r})")

    def members(self, test: Any, states: Labels) -> Mask | None:
        """Which states pass a test, unless that is for the interpreter to say."""
        if len(states) < COMPILED_SET:
            return None
        try:
            compiled = self._compile(test, [self.state], machine.action_emitter(0, INT), "if {0}: {emit}(call, 0)")
        except Exception:  # an obstacle, or anything else that the translation trips over
            return None
        names = states.names

        def tested(start: int, stop: int) -> Mask | None:
            words = self.grid_words(start, stop) if self.functions.grid else names.words[start:stop]
            passed = compiled(words, stop - start)
            return passed and np.diff(passed.offsets) > 0

        parts = [part for part in in_batches(tested, len(states), STATES_AT_ONCE) if part is not None]
        members = np.concatenate([np.empty(0, np.bool_), *parts])
        if len(members) < len(states):
            return None
        checked = [*range(0, len(states), len(states) // 100 + 1), int(members.argmax()), int(members.argmin())]
        agrees = all(bool(test(states[i], *self.functions.last_arguments)) == members[i] for i in checked)
        return members if agrees else None

    def numbers(self, function: Any, states: Labels, actions: Labels, state: Index, action: Index) -> Vector | None:
        """What a function gives for these pairs, unless that is for the interpreter to say. The caller checks it."""
        if len(state) < COMPILED_SET:
            return None
        inputs = [self.state] if self.actions is None else [self.state, self.action]
        try:
            compiled = self._compile(function, inputs, machine.action_emitter(0, FLOAT), "{emit}(call, {0})")
        except Obstacle:
            return None
        words = self.grid_words(0, len(states)) if self.functions.grid else states.names.words
        offered = None if self.actions is None else self.encode(list(actions), self.action)

        def given(start: int, stop: int) -> Vector | None:
            own = words[state[start:stop]]
            found = compiled(own if offered is None else np.hstack([own, offered[action[start:stop]]]), stop - start)
            return found and found.records[:, REWARDS]

        parts = [part for part in in_batches(given, len(state), STATES_AT_ONCE) if part is not None]
        numbers = np.concatenate([np.empty(0), *parts])
        return numbers if len(numbers) == len(state) else None


def _as_pairs(found: Outcomes) -> tuple[Outcomes, Outcomes]:
    """In a chain, each state with outcomes has one pair."""
    goes_on = np.diff(found.offsets) > 0
    offered = Outcomes(np.concatenate([[0], goes_on.cumsum()]), np.empty((np.count_nonzero(goes_on), 0)), ())
    return offered, found._replace(offsets=found.offsets[np.concatenate([[True], goes_on])])


def _if_none_is_empty(found: Outcomes | None) -> Outcomes | None:
    return found if found and (found.offsets[1:] > found.offsets[:-1]).all() else None


def _are_same(one: Outcomes, other: Outcomes) -> bool:
    if not one.records.shape[1]:
        return np.array_equal(one.offsets, other.offsets)
    labels = [SUCCESSOR, *range(REWARDS + len(one.rewards), one.records.shape[1])]
    return one.agrees_with(other, LAST_DIGITS) and np.array_equal(one.records[:, labels], other.records[:, labels])


class _Source(NamedTuple):
    """All that the machine code of a translation depends on."""

    text: str
    called: tuple[Any, ...]
    main: str  # the function to start from
    memory_words: int


@lru_cache(REMEMBERED_FUNCTIONS)
def _main_function(source: _Source) -> Any:
    namespace = {f"g{i}": function for i, function in enumerate(source.called)}
    exec(compile(source.text, _FILENAME, "exec"), namespace)
    for name in re.findall(r"^def (\w+)", source.text, re.MULTILINE):
        namespace[name] = compile_function(namespace[name], **_OPTIONS)
    return namespace[source.main]


@lru_cache(REMEMBERED_FUNCTIONS)
def _machine_code(source: _Source, consumer: Consumer) -> Any:
    """A translation as a C function, or else what the compiler had to say."""
    try:
        with HeldSignals(), without_collecting(), warnings.catch_warnings(action="ignore"):
            return entry_point(_main_function(source), source.memory_words, consumer)
    except Exception as error:  # whatever goes wrong in the compiler, the interpreter can still build the model
        logging.getLogger("bellwright.compiler").debug("This did not compile:\n%s", source.text, exc_info=True)
        return str(error) or type(error).__name__


def _explained(complaint: str, lines: Sequence[Line]) -> str:
    """The compiler's complaint about a translation, as one about the user's source."""
    places = [lines[int(number) - 1].place for number in re.findall(rf'{_FILENAME}"?(?:, line | \()(\d+)', complaint)]
    own = [place for place in places if place[0] and not place[0].endswith("library.py")]
    causes = {
        r"Cannot unify|Can't unify": "a value has one type here and another elsewhere",
        r"Unknown attribute '(\w+)'": "there is no compiled .{0}",
        r"No implementation of function": "an operation is not compiled for these types",
    }
    found = [cause.format(*match.groups()) for text, cause in causes.items() if (match := re.search(text, complaint))]
    cause = found[0] if found else "Numba cannot compile it"
    if not own:
        return f"{cause}: {complaint.splitlines()[0]}"
    return f"{place_of(*own[0])}: in `{linecache.getline(*own[0]).strip()}`, {cause}"
