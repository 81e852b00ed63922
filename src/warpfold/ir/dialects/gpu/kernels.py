"""The `gpu` ops that define kernels and launch them."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from warpfold.ir import limits
from warpfold.ir.attributes import Flag, Integer, Integers, OfClass, Symbol, SymbolName
from warpfold.ir.core import Block, Operation, Region
from warpfold.ir.dialects import builtin
from warpfold.ir.dialects.builtin import SymbolTableOp
from warpfold.ir.dialects.func import ExitOp, FunctionOp
from warpfold.ir.dialects.gpu.host import AsyncOp
from warpfold.ir.fields import Body, Operand, Operands, OptionalOperand
from warpfold.ir.location import Location
from warpfold.ir.printer import words
from warpfold.ir.types import (
    PRIVATE,
    WORKGROUP,
    FunctionType,
    MemRefType,
    Type,
    i32,
    i64,
    index,
    token,
    type_list,
)
from warpfold.ir.value import Value, types_of

if TYPE_CHECKING:
    from warpfold.ir.parser import Name, Parser
    from warpfold.ir.printer import Printer

#: The entry block of `gpu.launch` takes these ids, each along x, y and z.
LAUNCH_IDS = ("gpu.block_id", "gpu.thread_id", "gpu.grid_dim", "gpu.block_dim")

_TARGET = re.compile(r"#\w+\.target")


class ModuleOp(SymbolTableOp):
    name = "gpu.module"
    form = "$sym_name {$targets} custom(body)"
    spelled_by_hand = ("targets",)
    sym_name = SymbolName[str]()
    targets = OfClass[list[Any] | None](list, "a list", default=None, opening="[")

    def __init__(self, sym_name: str, *, loc: Location | None = None) -> None:
        super().__init__(regions=[Region(Block())], sym_name=sym_name, loc=loc)

    def verify(self) -> None:
        super().verify()
        are_targets = all(_TARGET.match(str(target)) for target in self.targets or ())
        self.require(are_targets and self.targets != [], "needs targets such as #nvvm.target")


class ReturnOp(ExitOp):
    name = "gpu.return"


class TerminatorOp(Operation):
    name = "gpu.terminator"
    form = "attr-dict"
    is_terminator = True

    def __init__(self, *, loc: Location | None = None) -> None:
        super().__init__(loc=loc)


class KernelBodyOp(Operation):
    """An op whose body runs on a grid. It takes inputs, shared buffers, then private ones."""

    body = Body(None)
    workgroup_attributions = Integer[int](default=0)

    @property
    def input_count(self) -> int:
        raise NotImplementedError

    @property
    def shared_buffers(self) -> list[Value]:
        return self.body.arguments[self.input_count :][: self.workgroup_attributions]

    @property
    def private_buffers(self) -> list[Value]:
        return self.body.arguments[self.input_count + self.workgroup_attributions :]

    def add_buffer(self, type_: MemRefType, hint: str | None = None) -> Value:
        """A shared or a private buffer, by the type's memory space."""
        buffer, arguments = Value(type_, self.body.entry, hint), self.body.arguments
        at = self.input_count + self.workgroup_attributions if type_.is_shared else len(arguments)
        arguments.insert(at, buffer)
        self.workgroup_attributions += type_.is_shared
        return buffer

    def remove_buffer(self, buffer: Value) -> None:
        self.workgroup_attributions -= buffer in self.shared_buffers
        self.body.arguments.remove(buffer)

    def verify_arguments(self, inputs: Sequence[Type]) -> None:
        given = types_of(self.body.arguments)
        has_buffers = 0 <= self.workgroup_attributions <= len(given) - len(inputs)
        takes = has_buffers and given[: len(inputs)] == list(inputs)
        self.require(takes, f"needs block arguments ({type_list(inputs)}) before its buffers")
        self._verify_buffers(self.shared_buffers, "workgroup", WORKGROUP, limits.SHARED_BYTES)
        self._verify_buffers(self.private_buffers, "private", PRIVATE, limits.PRIVATE_BYTES)

    def _verify_buffers(self, buffers: list[Value], role: str, space: str, limit: int) -> None:
        total = 0
        for type_ in types_of(buffers):
            is_static = (
                isinstance(type_, MemRefType) and None not in type_.shape and not type_.layout
            )
            self.require(is_static, f"needs static, contiguous memrefs as {role} buffers")
            assert isinstance(type_, MemRefType)
            is_there = type_.space == space or (type_.space or "0").isdigit()
            self.require(is_there, f"needs {role} buffers in the {role} address space")
            total += type_.static_bytes
        self.require(
            total <= limit, f"has {total:,} bytes of {role} buffers; the limit is {limit:,}"
        )

    def spell_buffers(self, printer: Printer) -> str:
        groups = (("workgroup", self.shared_buffers), ("private", self.private_buffers))
        return words(*(role + printer.declarations(buffers) for role, buffers in groups if buffers))

    def parse_buffers(self, parser: Parser) -> list[tuple[Name, Type]]:
        shared, private = (
            parser.bracketed("()", parser.declaration) if parser.accept(role) else []
            for role in ("workgroup", "private")
        )
        self.workgroup_attributions = len(shared)
        return shared + private


class FuncOp(FunctionOp, KernelBodyOp):
    name = "gpu.func"
    parent_name = ModuleOp.name
    body = Body(ReturnOp, branches=True)
    is_kernel = Flag(key="gpu.kernel")
    #: A promise about every launch, which lowerings rely on.
    known_block_size = Integers[tuple[int, ...] | None](i32, default=None)
    known_grid_size = Integers[tuple[int, ...] | None](i32, default=None)

    def __init__(
        self,
        sym_name: str,
        argument_types: Sequence[Type],
        *,
        known_block_size: tuple[int, int, int] | None = None,
        loc: Location | None = None,
    ) -> None:
        """A kernel."""
        super().__init__(regions=[Region(Block(argument_types))], is_kernel=True, loc=loc)
        self.sym_name, self.known_block_size = sym_name, known_block_size
        self.function_type = FunctionType(tuple(argument_types), ())

    @property
    def input_count(self) -> int:
        return len(self.function_type.inputs)

    def add_input(self, type_: Type, hint: str | None = None) -> Value:
        value = Value(type_, self.body.entry, hint)
        self.body.arguments.insert(self.input_count, value)
        inputs, results = self.function_type.inputs, self.function_type.results
        self.function_type = FunctionType((*inputs, type_), results)
        return value

    def verify(self) -> None:
        super().verify()
        self.verify_arguments(self.function_type.inputs)
        self.require(
            not (self.is_kernel and self.function_type.results), "is a kernel with results"
        )
        for key in ("known_block_size", "known_grid_size"):
            size = self.attributes.get(key)
            is_size = size is None or (len(size) == 3 and min(size) > 0)
            self.require(is_size, f"needs three positive numbers in {key}")

    def syntax(self, printer: Printer) -> str:
        spelled = ("sym_name", "function_type", "gpu.kernel", "workgroup_attributions")
        return words(
            self.spell_signature(printer),
            self.spell_buffers(printer),
            "kernel" if self.is_kernel else "",
            printer.dictionary(self, *spelled, keyword="attributes"),
            printer.region(self.body),
        )

    def parse(self, parser: Parser) -> None:
        arguments = self.parse_signature(parser) + self.parse_buffers(parser)
        self.is_kernel = parser.accept("kernel")
        parser.dictionary_of(self, keyword="attributes")
        self.regions = [parser.region(arguments)]


def holding(*definitions: Operation) -> builtin.ModuleOp:
    """A module of one `gpu.module`, which has a kernel and what it names."""
    outer, inner = builtin.ModuleOp(is_gpu_container=True), ModuleOp("kernels")
    inner.body.entry.operations += definitions
    outer.body.entry.operations.append(inner)
    return outer


class GridOp(AsyncOp):
    """An op that starts a grid of workgroups."""

    dynamic_shared_memory_size = OptionalOperand(i32)

    @property
    def sizes(self) -> list[Value]:
        """The grid's along x, y and z, then a workgroup's."""
        return self.operands[len(self.dependencies) :][:6]

    def _size_operands(self, grid: Sequence[Value], block: Sequence[Value]) -> list[Value | None]:
        """The sizes of the grid, a workgroup, a cluster and dynamic shared memory."""
        for role, sizes in (("grid", grid), ("block", block)):
            if not isinstance(sizes, Sequence) or len(sizes) != 3:
                raise TypeError(f"'{self.name}' needs three Values for '{role}', not {sizes!r}")
        return [*grid, *block, None, None, None, None]

    def verify(self) -> None:
        self.require(not any(self.segments[7:10]), "with clusters is not supported")


class LaunchOp(GridOp, KernelBodyOp):
    name = "gpu.launch"
    dependencies = Operands(token)
    grid_x, grid_y, grid_z = Operand(index), Operand(index), Operand(index)
    block_x, block_y, block_z = Operand(index), Operand(index), Operand(index)
    cluster_x, cluster_y, cluster_z = OptionalOperand(), OptionalOperand(), OptionalOperand()
    dynamic_shared_memory_size = OptionalOperand(i32)
    body = Body(TerminatorOp, branches=True)
    #: What MLIR would call the module and the kernel that it makes of the body.
    module = Symbol[tuple[str, ...] | None](default=None)
    function = Symbol[tuple[str, ...] | None](default=None)

    def __init__(
        self, grid: Sequence[Value], block: Sequence[Value], *, loc: Location | None = None
    ) -> None:
        body = Region(Block([index] * self.input_count))
        super().__init__(((), *self._size_operands(grid, block)), regions=[body], loc=loc)

    @property
    def input_count(self) -> int:
        return 3 * len(LAUNCH_IDS)

    def verify(self) -> None:
        super().verify()
        self.verify_arguments([index] * self.input_count)

    def syntax(self, printer: Printer) -> str | None:
        if self.dependencies and self.async_token is None:
            return None  # MLIR cannot read the custom form of this.

        def level(keyword: str, at: int) -> str:
            ids, names = self.body.arguments[at : at + 3], self.body.arguments[at + 6 : at + 9]
            return (
                f"{keyword}({printer.names(ids)}) in {printer.bindings(names, self.sizes[at:][:3])}"
            )

        shared = self.dynamic_shared_memory_size
        return words(
            self.spell_async(printer),
            level("blocks", 0),
            level("threads", 3),
            "" if shared is None else f"dynamic_shared_memory_size {printer.name(shared)}",
            self.spell_buffers(printer),
            printer.region(self.body),
            printer.dictionary(self, "workgroup_attributions"),
        )

    def parse(self, parser: Parser) -> None:
        self.parse_async(parser)
        if parser.sees("clusters"):
            parser.fail("'gpu.launch' op with clusters is not supported")
        ids, bound = [], []
        for keyword in ("blocks", "threads"):
            start = parser.position
            parser.expect(keyword)
            ids += parser.bracketed("()", parser.name)
            parser.expect("in")
            bound += parser.bracketed("()", parser.binding)
            if not len(ids) == len(bound) == (3 if keyword == "blocks" else 6):
                parser.fail(f"expected three ids and three sizes after '{keyword}'", start)
        for field, (name, size) in zip(self.operand_fields[1:], bound, strict=False):
            parser.declare(size, index, name.position)
            field.assign(self, [size])
        if parser.accept("dynamic_shared_memory_size"):
            self.dynamic_shared_memory_size = parser.operand_of(i32)
        for key in filter(parser.accept, ("module", "function")):
            parser.expect("(")
            self.attributes[key] = (parser.symbol_name(),)
            parser.expect(")")
        inputs = [(name, index) for name in (*ids, *(name for name, _ in bound))]
        self.regions = [parser.region([*inputs, *self.parse_buffers(parser)])]
        parser.dictionary_of(self)


class LaunchFuncOp(GridOp):
    name = "gpu.launch_func"
    form = (
        "custom(async) $kernel blocks in ($grid_x, $grid_y, $grid_z) "
        "threads in ($block_x, $block_y, $block_z) custom(size_type) "
        "{dynamic_shared_memory_size $dynamic_shared_memory_size} custom(arguments) attr-dict"
    )
    dependencies = Operands(token)
    grid_x, grid_y, grid_z = (Operand(index, i32, i64) for _ in range(3))
    block_x, block_y, block_z = (Operand(index, i32, i64) for _ in range(3))
    cluster_x, cluster_y, cluster_z = OptionalOperand(), OptionalOperand(), OptionalOperand()
    dynamic_shared_memory_size = OptionalOperand(i32)
    arguments, stream = Operands(), OptionalOperand()
    kernel = Symbol[tuple[str, ...]](2)

    def __init__(
        self,
        kernel: tuple[str, str],
        grid: Sequence[Value],
        block: Sequence[Value],
        arguments: Sequence[Value],
        *,
        loc: Location | None = None,
    ) -> None:
        """`kernel` names a `gpu.module`, then a `gpu.func` in it."""
        sizes = self._size_operands(grid, block)
        super().__init__(((), *sizes, arguments, None), kernel=kernel, loc=loc)

    @property
    def reference(self) -> tuple[str, ...]:
        return self.kernel

    def verify(self) -> None:
        super().verify()
        self.require(len(set(types_of(self.sizes))) == 1, "needs sizes of one type")
        self.require(self.stream is None, "on a stream object is not supported")

    def verify_target(self, target: Operation) -> None:
        self.require(isinstance(target, FuncOp) and target.is_kernel, "must name a gpu.func kernel")
        wanted = target.attributes["function_type"].inputs
        fits = tuple(types_of(self.arguments)) == wanted
        self.require(fits, f"must pass ({type_list(wanted)}) to its kernel")

    def spell_size_type(self, printer: Printer) -> str:
        return "" if self.grid_x.type == index else f": {self.grid_x.type}"

    def parse_size_type(self, parser: Parser) -> None:
        start = parser.position
        parser.declare_all(self.sizes, [parser.type() if parser.accept(":") else index] * 6, start)

    def spell_arguments(self, printer: Printer) -> str:
        typed = ", ".join(printer.typed_names([value]) for value in self.arguments)
        return f"args({typed})" if typed else ""

    def parse_arguments(self, parser: Parser) -> None:
        if parser.accept("args"):
            groups = parser.bracketed("()", parser.typed_operands)
            self.arguments = [value for group in groups for value in group]
