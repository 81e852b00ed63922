"""The `gpu` ops with which the host manages device memory."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from warpfold.ir.attributes import Flag
from warpfold.ir.core import Operation
from warpfold.ir.dialects.memref.buffers import AllocationOp, require_alike
from warpfold.ir.fields import Operand, Operands, OptionalResult, Result
from warpfold.ir.location import Location
from warpfold.ir.printer import words
from warpfold.ir.types import MemRefType, ScalarType, UnrankedMemRefType, index, token
from warpfold.ir.value import Value

if TYPE_CHECKING:
    from warpfold.ir.parser import Parser
    from warpfold.ir.printer import Printer


class AsyncOp(Operation):
    """An op that may wait for tokens and give one. warpfold runs such ops in program order."""

    dependencies = Operands(token)
    async_token = OptionalResult(token)

    def spell_async(self, printer: Printer) -> str:
        waits = f"[{printer.names(self.dependencies)}]" if self.dependencies else ""
        return words("async" if self.async_token is not None else "", waits)

    def parse_async(self, parser: Parser) -> None:
        self.set_results([token] if parser.accept("async") else [])
        if parser.sees("["):
            self.dependencies = parser.bracketed("[]", lambda: parser.operand_of(token))


class WaitOp(AsyncOp):
    name = "gpu.wait"
    form = "custom(async) attr-dict"

    def __init__(
        self,
        dependencies: Sequence[Value] = (),
        *,
        is_async: bool = False,
        loc: Location | None = None,
    ) -> None:
        super().__init__([dependencies], [token] if is_async else [], loc=loc)


class AllocOp(AsyncOp, AllocationOp):
    name = "gpu.alloc"
    form = "custom(async) $host_shared ($sizes){[$symbols]} attr-dict : type($memref)"
    dependencies, sizes, symbols = Operands(token), Operands(index), Operands(index)
    memref, async_token = Result(MemRefType), OptionalResult(token)
    host_shared = Flag(key="hostShared")

    def __init__(self, type_: MemRefType, *sizes: Value, loc: Location | None = None) -> None:
        # The constructor of `AllocationOp` knows nothing of dependencies.
        Operation.__init__(self, ((), sizes, ()), [type_], loc=loc)

    def parse(self, parser: Parser) -> None:
        super().parse(parser)
        # The token is spelled first, and comes last.
        self.results.reverse()


class DeallocOp(AsyncOp):
    name = "gpu.dealloc"
    form = "custom(async) $memref attr-dict : type($memref)"
    dependencies, memref = Operands(token), Operand(MemRefType)

    def __init__(self, memref: Value, *, loc: Location | None = None) -> None:
        super().__init__(((), memref), loc=loc)


class MemcpyOp(AsyncOp):
    name = "gpu.memcpy"
    form = "custom(async) $target, $source : type($target), type($source) attr-dict"
    dependencies, target, source = Operands(token), Operand(MemRefType), Operand(MemRefType)

    def __init__(self, target: Value, source: Value, *, loc: Location | None = None) -> None:
        super().__init__(((), target, source), loc=loc)

    def verify(self) -> None:
        require_alike(self, self.target.type, self.source.type)


class MemsetOp(AsyncOp):
    name = "gpu.memset"
    form = "custom(async) $target, $value : type($target), type($value) attr-dict"
    dependencies, target, value = Operands(token), Operand(MemRefType), Operand(ScalarType)

    def __init__(self, target: Value, value: Value, *, loc: Location | None = None) -> None:
        super().__init__(((), target, value), loc=loc)

    def verify(self) -> None:
        item = self.target.type_as(MemRefType).item
        self.require(self.value.type == item, "needs a value of the element type")


class HostRegisterOp(Operation):
    name = "gpu.host_register"
    form = "$value attr-dict : type($value)"
    value = Operand(UnrankedMemRefType)

    def __init__(self, value: Value, *, loc: Location | None = None) -> None:
        super().__init__([value], loc=loc)


class HostUnregisterOp(HostRegisterOp):
    name = "gpu.host_unregister"
