"""Calling a user's functions in Python. What they give here is what they mean, and their faults are named here."""

from __future__ import annotations

from array import array
from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from types import GeneratorType
from typing import Any

import numpy as np

from bellwright.model import NO_ACTION, ModelError
from bellwright.runtime.arrays import Index
from bellwright.sources.function.functions import CANCELLATION, REWARDS, UNNAMED, Block, Functions, Outcomes
from bellwright.sources.function.numbering import GridNumbering, Numbering, OffGridError

FORM = "Each outcome is (probability, next state, reward)"
UNHASHABLE = "cannot be hashed. Use numbers, text, tuples or a @dataclass(frozen=True), with no list or array inside"
ONE_BY_ONE = "To give arrays of them, return zip(probabilities, next_states, rewards)"


class Recorder:
    """Outcomes as they come."""

    def __init__(self) -> None:
        self.offsets = array("q", [0])
        self.numbers = array("d")  # of each: the probability, the successor and the unnamed reward
        self.named: dict[str, tuple[array[int], array[float]]] = {}  # the outcomes that earn each, and how much
        self.has_unnamed, self._before_unnamed = False, 0  # the latter counts names

    def __len__(self) -> int:
        return len(self.numbers) // 3

    def add_named(self, rewards: Any) -> None:
        """Finish an outcome whose reward is not a number. Unless it names numbers, this is a `TypeError`."""
        rewards = rewards._asdict() if hasattr(rewards, "_asdict") else rewards
        if not isinstance(rewards, Mapping) or not all(isinstance(name, str) and name for name in rewards):
            raise TypeError
        for name, reward in rewards.items():
            outcomes, amounts = self.named.get(name) or self.named.setdefault(name, (array("q"), array("d")))
            amounts.append(reward)
            outcomes.append(len(self))
        if not self.has_unnamed:
            self._before_unnamed = len(self.named)
        self.numbers.append(0)

    def outcomes(self) -> Outcomes:
        """The rewards are in the order in which they came up, so that it does not matter where a block ends."""
        records, names = np.frombuffer(self.numbers).reshape(-1, 3), list(self.named)
        if self.has_unnamed:
            names.insert(self._before_unnamed, UNNAMED)
        if self.named:
            unnamed = records[:, REWARDS]
            records = np.hstack([records[:, :REWARDS], np.zeros((len(records), len(names)))])
            for column, name in enumerate(names, REWARDS):
                outcomes, amounts = self.named.get(name, (slice(None), unnamed))
                records[outcomes, column] = amounts
        return Outcomes(np.frombuffer(self.offsets, np.int64), records, tuple(names))


class Interpreter:
    """Records the pairs of the states that it visits, and numbers the states and actions that turn up."""

    def __init__(self, functions: Functions, states: Numbering | None = None) -> None:
        self.functions = functions
        self.states: Numbering | GridNumbering
        if functions.grid is None:
            self.states = Numbering() if states is None else states
        else:
            self.states = GridNumbering(functions.grid)
        self.actions, self.decided = Numbering(), Numbering()  # the latter are the states after a decision
        self._largest_probability = functions.largest_probability
        self._begin_block()

    def _begin_block(self) -> None:
        self.counts, self.pair_action = array("q"), array("i")
        self.pairs, self.rows = Recorder(), Recorder()

    @property
    def size(self) -> int:
        """The states and outcomes of the block so far."""
        return len(self.counts) + (len(self.pairs.numbers) + len(self.rows.numbers)) // 3

    def take(self) -> Block:
        """All that was recorded since the last time."""
        counts, actions = np.frombuffer(self.counts, np.int64), np.frombuffer(self.pair_action, np.int32)
        block = Block(counts, actions, self.pairs.outcomes(), self.rows.outcomes())
        self._begin_block()
        return block

    def catch_up(self) -> None:
        """Number whatever is still waiting for that."""

    def visit(self, state: Any) -> None:
        """Record the pairs of one state."""
        pair_action, before = self.pair_action, len(self.pair_action)
        if self.functions.actions is None:
            if self.record_step(self.pairs, state):
                pair_action.append(NO_ACTION)
        else:
            offered = self.call_actions(state)
            record = self.record_step if self.functions.after is None else self.record_decision
            for action in offered.tolist() if isinstance(offered, np.ndarray) else offered:
                try:
                    pair_action.append(self.actions[action])
                except TypeError:
                    raise ModelError(f"the action {action!r} of state {state!r} {UNHASHABLE}.") from None
                record(self.pairs, state, action)
        self.counts.append(len(pair_action) - before)

    def call_actions(self, state: Any) -> Iterable[Any]:
        assert self.functions.actions is not None
        try:
            offered = self.functions.actions(state, *self.functions.last_arguments)
            if hasattr(offered, "__next__"):
                return list(offered)
        except Exception as error:
            error.add_note(f"This happened in {describe('actions', state)}.")
            raise
        if isinstance(offered, str) or not hasattr(offered, "__iter__"):
            raise ModelError(
                f"{describe('actions', state)} gave {offered!r}, not a list of actions. "
                "Give an empty list where the process ends."
            )
        return offered

    def call_after(self, state: Any, action: Any) -> tuple[Any, Any]:
        assert self.functions.after is not None
        try:
            result = self.functions.after(state, action, *self.functions.last_arguments)
        except Exception as error:
            error.add_note(f"This happened in {describe('after', state, action)}.")
            raise
        if not isinstance(result, tuple) or len(result) != 2:
            raise ModelError(
                f"after must return (state after the decision, reward), but for {state!r} gave {result!r}."
            )
        return result

    def record_decision(self, into: Recorder, state: Any, action: Any) -> bool:
        decided, reward = self.call_after(state, action)
        try:
            into.numbers.extend((1, self.decided[decided]))
            try:
                into.numbers.append(reward)
                into.has_unnamed = True
            except TypeError:
                into.add_named(reward)
        except TypeError:
            fault = f"the reward {reward!r}, not a number" if is_hashable(decided) else f"a state that {UNHASHABLE}"
            raise ModelError(f"{describe('after', state, action)} gave {fault}.") from None
        into.offsets.append(len(into.offsets))
        return True

    def record_step(self, into: Recorder, *arguments: Any) -> bool:
        """Record the outcomes of `step(*arguments)`, and return whether there were any."""
        states, append, largest = self.states, into.numbers.append, self._largest_probability
        reward: Any
        outcome = nothing = states  # something that no step can yield
        try:
            outcomes = self.functions.step(*arguments, *self.functions.last_arguments)
            if type(outcomes) is not GeneratorType:
                _check_outcomes(outcomes, arguments)
            for outcome in outcomes:
                try:
                    if len(outcome) == 2:
                        (probability, successor), reward = outcome, None
                    else:
                        probability, successor, reward = outcome
                    if 0.0 < probability <= largest:
                        append(probability)
                        append(states[successor])
                        if reward is None and len(outcome) == 2:
                            append(0.0)
                            continue
                        try:
                            append(reward)
                            into.has_unnamed = True
                        except TypeError:
                            into.add_named(reward)
                    elif -CANCELLATION <= probability <= 0:
                        into.numbers.extend((0, 0, 0))
                    else:
                        raise ValueError
                except ModelError:
                    raise
                except (TypeError, ValueError, OverflowError) as error:
                    fault = f", {error}" if isinstance(error, OffGridError) else self._fault(outcome)
                    raise ModelError(f"{describe('step', *arguments)} gave {outcome!r}{fault}.") from None
        except ModelError:
            raise
        except Exception as error:
            error.add_note(f"This happened in {describe('step', *arguments)}.")
            raise
        if outcome is nothing:
            self._check_ending(outcomes, arguments)
            return False
        into.offsets.append(len(into.numbers) // 3)
        return True

    def _check_ending(self, outcomes: Iterable[Any], arguments: tuple[Any, ...]) -> None:
        """Refuse a step without outcomes, unless it is the end of a chain."""
        if isinstance(outcomes, GeneratorType):
            try:  # a loop drops what a generator returns, so it is run again
                next(iter(self.functions.step(*arguments, *self.functions.last_arguments)))
            except StopIteration as stop:
                if stop.value:
                    raise ModelError(
                        f"{describe('step', *arguments)} returned {stop.value!r}, which Python ignores in a function "
                        "that also yields. Yield each outcome."
                    ) from None
        if self.functions.actions is not None:
            raise ModelError(
                f"{describe('step', *arguments)} gave no outcomes. Where the process ends or an action is not allowed, "
                "leave the action out: make actions a function of the state."
                + (" Where nothing ever happens, yield a rate of 0." if self.functions.rates else "")
            )

    def _fault(self, outcome: Any) -> str:
        if not isinstance(outcome, tuple | list) or len(outcome) not in (2, 3):
            return f" as an outcome. {FORM}; yield it, or return a list of them"
        if isinstance(outcome[0], np.ndarray | list):
            return f" as one outcome. {FORM}. {ONE_BY_ONE}"
        if not (isinstance(outcome[0], Real) and 0 <= float(outcome[0]) <= self._largest_probability):
            if self.functions.rates:
                return ", whose rate is not a number from 0 up. Each outcome is (rate, next state, reward)"
            return f", whose probability is not a number from 0 to 1. {FORM}"
        if not is_hashable(outcome[1]):
            return f", whose next state {UNHASHABLE}"
        return ", whose reward is not a number, or a dict of named numbers"


def _check_outcomes(outcomes: Any, arguments: tuple[Any, ...]) -> None:
    """Refuse what would be taken apart in the wrong way."""
    if isinstance(outcomes, dict) or not hasattr(outcomes, "__iter__"):
        given = "a dict" if isinstance(outcomes, dict) else repr(outcomes)
        raise ModelError(f"{describe('step', *arguments)} gave {given}. {FORM}; yield it, or return a list.")
    if type(outcomes) in (tuple, list) and len(outcomes) in (2, 3) and isinstance(outcomes[0], np.ndarray):
        raise ModelError(f"{describe('step', *arguments)} gave {len(outcomes)} arrays. {FORM}. {ONE_BY_ONE}.")


class VectorizedInterpreter(Interpreter):
    """The same, with one call of `after` for all the actions of a state, and one look-up of labels for many states."""

    def __init__(self, functions: Functions, states: Numbering | None = None) -> None:
        super().__init__(functions, states)
        self._waiting: list[tuple[list[Index], list[Index], dict[str, Index]]] = []  # actions, states and rewards
        self._waiting_pairs = 0
        self._form: tuple[bool, bool, int, int] | None = None  # are actions and states tuples, and of how many parts

    @property
    def size(self) -> int:
        return super().size + self._waiting_pairs // 8  # a pair takes so little time here

    def visit(self, state: Any) -> None:
        offered = self.call_actions(state)
        actions = np.arange(offered.start, offered.stop, offered.step) if isinstance(offered, range) else offered
        actions = np.array(actions if isinstance(actions, np.ndarray) else list(actions))
        self.counts.append(len(actions))
        if not len(actions):
            return
        if actions.dtype.kind not in "biuf" or actions.ndim > 2:
            first = actions.tolist()[0]
            raise ModelError(f"vectorized=True needs actions that are numbers or rows of numbers, not {first!r}.")
        decided, rewards = self.call_after(state, actions.copy())
        parts = decided if isinstance(decided, tuple) else (decided,)
        columns = list(actions.reshape(len(actions), -1).T)
        form = (actions.ndim == 2, isinstance(decided, tuple), len(columns), len(parts))
        self._form = self._form or form
        if form != self._form:
            raise ModelError(f"the actions of {state!r} or the states after them have another form than earlier ones.")
        try:
            named = rewards if isinstance(rewards, Mapping) else {UNNAMED: rewards}
            amounts = {name: _column(one, len(actions)).astype(float, casting="safe") for name, one in named.items()}
            self._waiting.append((columns, [_column(part, len(actions)) for part in parts], amounts))
            self._waiting_pairs += len(actions)
        except (TypeError, ValueError):
            raise ModelError(
                f"for state {state!r}, after must give a numeric reward and a state (or a flat tuple of its parts) "
                f"that are each one value, or an array with one for each of the {len(actions)} actions."
            ) from None

    def catch_up(self) -> None:
        if not self._waiting:
            return
        assert self._form is not None
        actions, decided, rewards = zip(*self._waiting, strict=True)
        records, first = np.zeros((self._waiting_pairs, 3)), len(self.pairs)
        self._waiting, self._waiting_pairs = [], 0
        self.pair_action.frombytes(_numbers(self.actions, actions, self._form[0]).astype(np.int32).tobytes())
        records[:, 0], records[:, 1] = 1, _numbers(self.decided, decided, self._form[1])
        for name in {name: None for named in rewards for name in named}:
            given = zip(rewards, actions, strict=True)
            amounts = np.concatenate([named[name] if name in named else np.zeros(len(one[0])) for named, one in given])
            if name == UNNAMED:
                records[:, REWARDS], self.pairs.has_unnamed = amounts, True
            else:
                outcomes, earned = self.pairs.named.setdefault(name, (array("q"), array("d")))
                outcomes.frombytes(np.arange(first, first + len(records)).tobytes())
                earned.frombytes(amounts.tobytes())
        self.pairs.numbers.frombytes(records.tobytes())
        self.pairs.offsets.frombytes(np.arange(first + 1, first + len(records) + 1).tobytes())


def interpreter_of(functions: Functions, states: Numbering | None = None) -> Interpreter:
    return (VectorizedInterpreter if functions.vectorized else Interpreter)(functions, states)


def interpret(
    functions: Functions, states: Iterable[Any] = (), decided: Iterable[Any] = ()
) -> tuple[Block, Interpreter]:
    """The pairs of some states and the rows of some states after a decision, with numbers of their own."""
    interpreter = interpreter_of(functions)
    for state in states:
        interpreter.visit(state)
    interpreter.catch_up()
    for one in decided:
        interpreter.record_step(interpreter.rows, one)
    return interpreter.take(), interpreter


def _column(part: Any, length: int) -> Index:
    """One value for each action. Text is held as objects, or NumPy would turn the numbers beside it into text too."""
    column = np.asarray(part)
    column = column if column.dtype.kind in "biuf" else column.astype(object)
    if column.shape not in ((), (length,)) or isinstance(part, tuple):
        raise ValueError
    return column.copy() if column.shape else np.full(length, column)


def _numbers(numbering: Numbering, batch: Sequence[list[Index]], are_tuples: bool) -> Index:
    """The number of each label, where each state gave its labels as one array for each of their parts."""
    import pandas as pd

    columns = [np.concatenate(parts) for parts in zip(*batch, strict=True)]
    codes, distinct = pd.factorize(columns[0], use_na_sentinel=False)
    for column in columns[1:]:
        more, values = pd.factorize(column, use_na_sentinel=False)
        codes, distinct = pd.factorize(codes * len(values) + more)
    example = np.empty(len(distinct), np.int64)
    example[codes] = np.arange(len(codes))
    parts = [column[example].tolist() for column in columns]
    names = zip(*parts, strict=True) if are_tuples else parts[0]
    numbers: Index = np.fromiter(map(numbering.__getitem__, names), np.int64, len(distinct))[codes]
    return numbers


def describe(function: str, *arguments: Any) -> str:
    """A call as messages show it."""
    return f"{function}({', '.join(map(repr, arguments))})"


def is_hashable(name: Any) -> bool:
    try:
        hash(name)
    except TypeError:
        return False
    return True
