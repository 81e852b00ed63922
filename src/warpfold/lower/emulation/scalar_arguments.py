"""A kernel's scalar arguments, as one more buffer."""

from __future__ import annotations

from warpfold.ir import build
from warpfold.ir.build import resize
from warpfold.ir.core import Operation
from warpfold.ir.types import FunctionType, MemRefType, i32, i64, integer
from warpfold.ir.value import Value, types_of
from warpfold.lower.emulation import accesses
from warpfold.lower.emulation.words import shift_right
from warpfold.lower.modules import kernel_of, replace_uses, used_values


def _read(packed: Value, offset: int, size: int) -> Value:
    def word(number: int) -> Value:
        return accesses.load(packed, build.constant(offset // 4 + number, i32), 1)[0]

    if size == 8:
        return resize(word(0), i64) | resize(word(1), i64) << 32
    return resize(shift_right(word(0), offset % 4 * 8), integer(8 * size))


def pack_scalars(module: Operation) -> None:
    """Replace the scalars by a last argument that has them in order, each aligned to its size.

    That is the only argument of a static size, which is a multiple of 16 bytes.
    """
    kernel = kernel_of(module)
    entry = kernel.body.entry
    inputs = entry.arguments[: kernel.input_count]
    attributions = entry.arguments[kernel.input_count :]
    offsets, end = {}, 0
    for argument in inputs:
        if not isinstance(argument.type, MemRefType):
            offsets[argument] = end + -end % argument.element.bytes
            end = offsets[argument] + argument.element.bytes
    if not offsets:
        return
    packed = Value(MemRefType((-(-end // 16) * 4,), i32), entry, "scalars")
    inputs = [*(x for x in inputs if x not in offsets), packed]
    entry.arguments = inputs + attributions
    kernel.function_type = FunctionType(tuple(types_of(inputs)), ())
    kernel.attributes.pop("arg_attrs", None)

    used, loaded = used_values(kernel), {}
    with build.at_start_of(entry):
        for argument in (x for x in offsets if x in used):
            bits = _read(packed, offsets[argument], argument.element.bytes)
            loaded[argument] = build.bitcast(bits, argument.element)
            loaded[argument].hint = argument.hint
    replace_uses(kernel, loaded)
