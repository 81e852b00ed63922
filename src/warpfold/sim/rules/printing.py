"""`vector.print`, `gpu.printf` and the functions of MLIR's runtime library that print."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from warpfold.ir import types
from warpfold.ir.dialects import func, gpu, vector
from warpfold.ir.dialects.vector.memory import PUNCTUATION
from warpfold.ir.fields import ANY_MEMREF
from warpfold.ir.types import MemRefType, ScalarType, Type, UnrankedMemRefType, VectorType
from warpfold.sim import access, formats, printf
from warpfold.sim.lanes import Array, Lanes, take
from warpfold.sim.machine import Machine, rule
from warpfold.sim.memory import Descriptor
from warpfold.sim.rules.control import RUNTIME_FUNCTIONS
from warpfold.sim.rules.memrefs import ranked_type

#: By the end of the name of the function that prints a memref of them.
_ELEMENTS = {
    "F16": types.f16, "BF16": types.bf16, "F32": types.f32, "F64": types.f64,
    "I8": types.i8, "I16": types.i16, "I32": types.i32, "I64": types.i64, "Ind": types.index,
}  # fmt: skip
_HIGHEST_NAMED_RANK = 4


def _each_thread(machine: Machine, value: Lanes) -> Array:
    return take(machine.sound(value), np.flatnonzero(machine.mask))


def _repeat(machine: Machine, text: str) -> None:
    machine.program.output.write(text * np.count_nonzero(machine.mask))


@rule(vector.PrintOp)
def _print(machine: Machine, operation: vector.PrintOp, *values: Lanes) -> None:
    end = PUNCTUATION[operation.punctuation]
    if operation.source is None:
        _repeat(machine, end if operation.text is None else formats.up_to_nul(operation.text))
        return
    type_ = operation.source.type
    for part in _each_thread(machine, *values)[:, None]:
        texts = formats.number_texts(part, operation.source.element)
        is_vector = isinstance(type_, VectorType)
        text = formats.vector_text(texts, operation.source.shape) if is_vector else texts[0]
        machine.program.output.write(text + end)


@rule(gpu.PrintfOp)
def _printf(machine: Machine, operation: gpu.PrintfOp, *values: Lanes) -> None:
    elements = [argument.element for argument in operation.arguments]
    parts = (_each_thread(machine, value) for value in values)
    columns = list(map(formats.python_numbers, parts, elements))
    try:
        printf.check(operation.format, elements)
        for at in range(np.count_nonzero(machine.mask)):
            numbers = [column[at] for column in columns]
            machine.program.output.write(printf.formatted(operation.format, numbers))
    except printf.FormatError as error:
        machine.fault("other", f"'{operation.name}' {error}")


def _outline(type_: Type) -> Type:
    """What a runtime function can tell of an argument's type."""
    if isinstance(type_, MemRefType):
        return MemRefType((None,) * len(type_.shape), type_.item)
    return replace(type_, space=None) if isinstance(type_, ANY_MEMREF) else type_


def _provide(name: str, inputs: Sequence[Type], text: Callable[..., str]) -> None:
    """Define a function that prints what `text` makes of the machine and the arguments."""

    def function(machine: Machine, call: func.CallOp, *arguments: Lanes) -> None:
        if call.results or [_outline(x.type) for x in call.arguments] != list(inputs):
            wanted = types.FunctionType(tuple(inputs), ())
            machine.fault("other", f"@{name} must be declared with the type {wanted}")
        machine.on_host()
        machine.program.output.write(text(machine, *arguments))

    RUNTIME_FUNCTIONS[name] = function


def _punctuation(name: str, machine: Machine) -> str:
    return PUNCTUATION[name]


def _scalar(element: ScalarType, machine: Machine, value: Lanes) -> str:
    return formats.number_texts(machine.sound(value), element)[0]


def _header(element: ScalarType, machine: Machine, value: Lanes) -> str:
    memref = Descriptor.of(machine.sound(value))
    # Addresses that tell buffers apart, and are the same on every run.
    address = (int(memref.buffer[0]) << 32) + int(memref.base[0])
    offset = (memref.offset - memref.base)[0] // element.bytes
    sizes, strides = memref.sizes[0].tolist(), (memref.strides[0] // element.bytes).tolist()
    return (
        f"Memref base@ = {address:#x} rank = {len(sizes)} offset = {offset} "
        f"sizes = {sizes} strides = {strides}"
    )


def _ranked(element: ScalarType, machine: Machine, value: Lanes) -> str:
    type_ = ranked_type(machine.operation.operands[0], value)
    items = access.read(machine, access.whole(machine, type_, value)).data
    if element == types.i8:
        # C++ streams take an int8_t for a character.
        texts = [formats.text_of_bytes(bytes([byte])) for byte in items.tobytes()]
    else:
        texts = formats.number_texts(items, element)
    text = formats.memref_text(texts, items.shape[1:])
    return f"{_header(element, machine, value)} data = \n{text}\n"


def _unranked(element: ScalarType, machine: Machine, value: Lanes) -> str:
    return f"Unranked {_ranked(element, machine, value)}"


def _shape(element: ScalarType, machine: Machine, value: Lanes) -> str:
    return f"Unranked {_header(element, machine, value)}\n"


def _provide_all() -> None:
    for name in ("open", "close", "comma", "newline"):
        _provide(f"print{name.title()}", [], functools.partial(_punctuation, name))
    for suffix in ("F32", "F64", "I64"):
        element = _ELEMENTS[suffix]
        _provide(f"print{suffix}", [element], functools.partial(_scalar, element))
    _provide("printU64", [types.i64], functools.partial(_scalar, types.index))
    for suffix, element in _ELEMENTS.items():
        unranked = [UnrankedMemRefType(element)]
        _provide(f"printMemref{suffix}", unranked, functools.partial(_unranked, element))
        _provide(f"printMemrefShape{suffix}", unranked, functools.partial(_shape, element))
        for rank in range(_HIGHEST_NAMED_RANK + 1):
            ranked = [MemRefType((None,) * rank, element)]
            _provide(f"printMemref{rank}d{suffix}", ranked, functools.partial(_ranked, element))


_provide_all()
