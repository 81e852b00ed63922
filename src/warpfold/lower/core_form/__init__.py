"""Core form: the little of the IR that a GPU emitter has to spell.

- One `gpu.module` holds private functions, callees first, and then the kernel. The functions only
  do arithmetic on scalars.
- Control flow is `scf.if`, `scf.for` and `scf.while`.
- The kernel takes 1-D memrefs and scalars, and its shared and private buffers are 1-D. Only
  accesses use a memref.
- An `index` is the result of an id op, which is only cast, or the cast that an access takes.
  Integers are i1, i8, i16, i32 or i64, and i1 is neither stored nor counted with.
- Values are scalars or warp matrices. The exception is an aligned `vector.load` or `vector.store`
  of 2 to 16 bytes, with the `vector.extract`s or the `vector.from_elements` around it.
- A target may ask for the two ops in `addresses`, and for a `math.rsqrt` of its own.
- The elementwise ops are those in `derived.BASIC`. The likes of `exp` are calls.

`structure` inlines and removes branches, `flattener` and its `rules` remove vectors, memrefs and
indices, and `simplify` and `dead_code` clean up.
"""

from __future__ import annotations

from collections.abc import Collection

import warpfold.lower.core_form.rules  # noqa: F401  (defines how each op is rebuilt)
from warpfold.ir import build, limits
from warpfold.ir.core import Block, Operation
from warpfold.ir.dialects import gpu
from warpfold.ir.dialects.func import NO_ALIAS
from warpfold.ir.dialects.memref.access import AccessOp
from warpfold.ir.types import PRIVATE, WORKGROUP, FunctionType, MemRefType
from warpfold.ir.value import Value, types_of
from warpfold.lower.core_form.arguments import Arguments
from warpfold.lower.core_form.bounds import Bounds, anything
from warpfold.lower.core_form.dead_code import remove_dead_code
from warpfold.lower.core_form.flattener import Flattener, Program
from warpfold.lower.core_form.simplify import simplify
from warpfold.lower.core_form.tidying import tidy_callees
from warpfold.lower.errors import LoweringError
from warpfold.lower.modules import home_of, kernel_of
from warpfold.lower.parameters import Parameter

__all__ = ["to_core_form"]


def to_core_form(
    module: Operation,
    *,
    index_bits: int = 32,
    warp_size: int | None = None,
    native: Collection[str] = (),
) -> tuple[Parameter, ...]:
    """Rewrite a verified module with one kernel in place, and return how to call the kernel.

    Every `index` that the kernel computes must fit in `index_bits`. With `warp_size`, the kernel
    is for subgroups of that size only. The "status" for assertions is the emitter's to add.
    `native` names what the target has beyond core form: "rsqrt.f32" keeps that `math.rsqrt`.
    With "low_address", a vector that may not be aligned is tested, and moved whole where it is.
    That and "separator" are the ops in `addresses`.
    """
    if index_bits not in (32, 64):
        raise ValueError(f"index_bits must be 32 or 64, not {index_bits!r}")
    container, kernel = home_of(module), kernel_of(module)
    program = Program(module, kernel, index_bits, warp_size, native)
    entry, parameters, buffers = _flattened(program, kernel)
    inputs = zip(entry.arguments, parameters, strict=True)
    sizes = {x: Bounds(0, anything(x.element).high) for x, given in inputs if given.role == "size"}
    simplify(entry, sizes, program.counts)
    live = remove_dead_code(entry, buffers)

    kernel.body.blocks, kernel.workgroup_attributions = [entry], 0
    kernel.function_type = FunctionType(tuple(types_of(entry.arguments)), ())
    promises = kernel.attributes.pop("arg_attrs", None)
    _attach(kernel, [buffer for buffer in buffers if buffer in live])
    container.body.entry.operations = [*program.functions.values(), kernel]
    tidy_callees(container)
    if module is not container:
        module.regions[0].entry.operations = [container]

    written = {x.base for x in kernel.walk() if isinstance(x, AccessOp) and x.writes}
    pairs = zip(parameters, entry.arguments, strict=False)
    restricted = {at for at, x in enumerate(promises or ()) if NO_ALIAS in x}
    return tuple(
        given._replace(is_written=x in written, is_restricted=given.argument in restricted)
        for given, x in pairs
    )


def _flattened(program: Program, kernel: gpu.FuncOp) -> tuple[Block, list[Parameter], list[Value]]:
    """The kernel's new body, its parameters, and its shared and private buffers."""
    body, entry = program.structure.body_of(kernel), Block()
    flattener = Flattener(program, body)
    arguments, memory = Arguments(flattener, entry), flattener.memory
    with build.at_end_of(entry), build.located(kernel.location):
        given = [arguments.lower(*x) for x in enumerate(body.arguments[: kernel.input_count])]
        for at, buffer in enumerate(body.arguments[kernel.input_count :]):
            space = WORKGROUP if at < kernel.workgroup_attributions else PRIVATE
            given.append(memory.add_local(buffer, buffer.type_as(MemRefType), space, buffer.hint))
        flattener.run(body, given)
        build.emit(gpu.ReturnOp())
    entry.operations[:0] = memory.prologue.operations
    return entry, arguments.parameters, memory.prologue.arguments


def _attach(kernel: gpu.FuncOp, buffers: list[Value]) -> None:
    for space, role, limit in (
        (WORKGROUP, "shared", limits.SHARED_BYTES),
        (PRIVATE, "private", limits.PRIVATE_BYTES),
    ):
        size = 0
        for buffer in buffers:
            if (type_ := buffer.type_as(MemRefType)).space == space:
                buffer.owner = kernel.body.entry
                kernel.body.arguments.append(buffer)
                kernel.workgroup_attributions += type_.is_shared
                size += type_.static_bytes
        if size > limit:
            message = (
                f"the kernel needs {size:,} bytes of {role} memory, and the limit is {limit:,}"
            )
            raise LoweringError(f"{message}; use smaller buffers and vectors", kernel.location)
