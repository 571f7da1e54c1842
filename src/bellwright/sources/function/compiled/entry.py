"""The C function that runs a translation on one input after another, and gives its records to one consumer.

A translation is compiled once, and calls its consumer through a pointer. Here the two are linked, so that LLVM inlines
both, keeps the frame in registers, and moves whatever depends on the state alone out of the loop over its actions.
That takes a fraction of the time that Numba would need for the translation anew.
"""

from __future__ import annotations

import ctypes
import itertools
from typing import Any

from llvmlite import ir
from numba.core import cgutils
from numba.core.compiler_lock import global_compiler_lock

from bellwright.runtime.compiler import compiled_for
from bellwright.sources.function.compiled import frame as slots
from bellwright.sources.function.compiled.consumers import Consumer, Frame
from bellwright.sources.function.compiled.forms import WORD
from bellwright.sources.function.compiled.machine import CALL, F64, I64, Value, Writer, taker_type

_names = (f"bellwright_entry_{number}" for number in itertools.count())


def entry_point(function: Any, memory_words: int, consumer: Consumer) -> Any:
    """For a `function(call)` that refers to so many words. The result can be passed to a kernel."""
    with global_compiler_lock:
        context, name = compiled_for(function, (CALL,)).target_context, next(_names)
        library = context.codegen().create_library(name)
        with context.push_code_library(library):
            module = library.create_ir_module(name)
            entry = ir.Function(module, ir.FunctionType(ir.VoidType(), [I64]), name)
            _write_loop(_writer(context, entry), entry.args[0], function, memory_words, consumer)
            library.add_ir_module(module)
        pointer: Any = ctypes.CFUNCTYPE(None, ctypes.c_int64)(library.get_pointer_to_function(name))
    pointer.library = library
    return pointer


def _writer(context: Any, function: Any) -> Writer:
    return Writer(context, ir.IRBuilder(function.append_basic_block()))


def _write_loop(writer: Writer, address: Any, function: Any, memory_words: int, consumer: Consumer) -> None:
    builder, elements = writer.builder, [I64] * slots.TALLY + consumer.tally
    frame = Frame(writer, cgutils.alloca_once(builder, I64, len(elements)), elements)
    for slot, element in enumerate(elements):
        frame[slot] = builder.load(writer.pointer(address, slot, element))
    memory = cgutils.alloca_once(builder, F64, memory_words)
    cgutils.raw_memcpy(builder, memory, writer.pointer(frame[slots.MEMORY], 0), I64(memory_words), WORD)
    take = builder.bitcast(_taker(writer, consumer, elements), cgutils.voidptr_t)
    consumer.begin(frame)

    test, body, end = map(builder.append_basic_block, ["test", "body", "end"])
    builder.branch(test)
    builder.position_at_end(test)
    builder.cbranch(builder.icmp_signed("<", frame[slots.DONE], frame[slots.COUNT]), body, end)
    builder.position_at_end(body)
    inputs = consumer.inputs(frame, writer.moved(frame[slots.INPUTS], frame[slots.DONE], frame[slots.STRIDE]))
    call = writer.context.make_tuple(builder, CALL, [frame.words, take, memory, *inputs])
    with cgutils.if_unlikely(builder, builder.not_(writer.attempt(function, Value(call, CALL))[0])):
        builder.branch(end)
    frame.add(slots.DONE, I64(1))
    consumer.finish(frame)
    builder.branch(test)

    builder.position_at_end(end)
    for slot in slots.WRITTEN, slots.DONE, *range(slots.TALLY, len(elements)):
        builder.store(frame[slot], writer.pointer(address, slot, elements[slot]))
    builder.ret_void()


def _taker(outer: Writer, consumer: Consumer, elements: list[Any]) -> Any:
    function = ir.Function(outer.builder.module, taker_type(consumer.kinds), "take")
    function.linkage = "internal"
    function.attributes.add("alwaysinline")
    writer, (words, *record) = _writer(outer.context, function), function.args
    consumer.take(Frame(writer, words, elements), list(map(Value, record, consumer.kinds)))
    writer.builder.ret(cgutils.true_bit)
    return function
