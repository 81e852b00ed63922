"""The `memref` ops that address one item."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from warpfold.ir.attributes import Alignment, Boolean, Integer, Keyword, QuotedKeyword
from warpfold.ir.core import Block, Operation, Region
from warpfold.ir.dialects.func import ExitOp, require_exits
from warpfold.ir.fields import Body, Operand, Operands, Result
from warpfold.ir.location import Location
from warpfold.ir.types import MemRefType, ScalarType, Type, i32, index
from warpfold.ir.value import Value, types_of

if TYPE_CHECKING:
    from warpfold.ir.parser import Parser
    from warpfold.ir.printer import Printer

#: The `arith` op behind each kind of atomic, in MLIR's numbering. `assign` keeps the new value.
ATOMIC_KINDS = {
    "addf": "arith.addf", "addi": "arith.addi", "andi": "arith.andi", "assign": None,
    "maximumf": "arith.maximumf", "maxnumf": "arith.maxnumf",
    "maxs": "arith.maxsi", "maxu": "arith.maxui",
    "minimumf": "arith.minimumf", "minnumf": "arith.minnumf",
    "mins": "arith.minsi", "minu": "arith.minui",
    "mulf": "arith.mulf", "muli": "arith.muli", "ori": "arith.ori", "xori": "arith.xori",
}  # fmt: skip
ORDERINGS = ("relaxed", "acquire", "release", "acq_rel")


class AccessOp(Operation):
    """An op that addresses one place in a memref."""

    base, indices = Operand(MemRefType), Operands(index)

    @property
    def writes(self) -> bool:
        """Whether it may change the memory."""
        return not self.results

    @property
    def memref_type(self) -> MemRefType:
        return self.base.type_as(MemRefType)

    def verify(self) -> None:
        rank = len(self.memref_type.shape)
        self.require(len(self.indices) == rank, "needs one index for each dimension")


class _ReadOp(AccessOp):
    res = Result()

    def infer_types(self) -> Sequence[Type]:
        return [self.memref_type.item]

    def verify(self) -> None:
        super().verify()
        self.require_inferred_types()


class LoadOp(_ReadOp):
    name = "memref.load"
    form = "$base[$indices] attr-dict : type($base)"
    alignment, nontemporal = Alignment(), Boolean(default=False)

    def __init__(self, base: Value, *indices: Value, loc: Location | None = None) -> None:
        super().__init__((base, indices), loc=loc)


class StoreOp(AccessOp):
    name = "memref.store"
    form = "$value, $base[$indices] attr-dict : type($base)"
    value, base, indices = Operand(), Operand(MemRefType), Operands(index)
    alignment, nontemporal = Alignment(), Boolean(default=False)

    def __init__(
        self, value: Value, base: Value, *indices: Value, loc: Location | None = None
    ) -> None:
        super().__init__((value, base, indices), loc=loc)

    def verify(self) -> None:
        super().verify()
        self.require(self.value.type == self.memref_type.item, "needs a value of the element type")


class PrefetchOp(AccessOp):
    """A hint to bring data into a cache. The address may lie outside the memref."""

    name = "memref.prefetch"
    form = (
        "$base[$indices], custom(use), locality<$locality>, custom(cache) attr-dict : type($base)"
    )
    spelled_by_hand = ("isWrite", "isDataCache")
    is_write, is_data = Boolean(key="isWrite"), Boolean(key="isDataCache")
    locality = Integer[int](i32, key="localityHint")

    def __init__(
        self, base: Value, *indices: Value, locality: int = 3, loc: Location | None = None
    ) -> None:
        """For a read. A locality of 3 is the nearest cache, and 2 the next."""
        super().__init__((base, indices), is_write=False, is_data=True, locality=locality, loc=loc)

    @property
    def writes(self) -> bool:
        return False

    def verify(self) -> None:
        super().verify()
        self.require(0 <= self.locality <= 3, "needs a locality from 0 to 3")

    def spell_use(self, printer: Printer) -> str:
        return "write" if self.is_write else "read"

    def parse_use(self, parser: Parser) -> None:
        self.is_write = parser.one_of("read", "write") == "write"

    def spell_cache(self, printer: Printer) -> str:
        return "data" if self.is_data else "instr"

    def parse_cache(self, parser: Parser) -> None:
        self.is_data = parser.one_of("data", "instr") == "data"


class AtomicOp(_ReadOp):
    """Changes an item in one step, and gives the old one."""

    #: As in C++. MLIR's tools ignore the attribute, and so take the strongest, its default.
    ordering = QuotedKeyword(ORDERINGS, key="wf.ordering", default="acq_rel")

    @property
    def writes(self) -> bool:
        return True

    @property
    def acquires(self) -> bool:
        return self.ordering in ("acquire", "acq_rel")

    @property
    def releases(self) -> bool:
        return self.ordering in ("release", "acq_rel")


class AtomicRMWOp(AtomicOp):
    """Combines a value into the item."""

    name = "memref.atomic_rmw"
    form = "$kind $value, $base[$indices] attr-dict : (type($value), type($base)) -> type($res)"
    value, base, indices = Operand(ScalarType), Operand(MemRefType), Operands(index)
    kind = Keyword[str](ATOMIC_KINDS)

    def __init__(
        self, kind: str, value: Value, base: Value, *indices: Value, loc: Location | None = None
    ) -> None:
        super().__init__((value, base, indices), kind=kind, loc=loc)

    def verify(self) -> None:
        super().verify()
        element = self.value.element
        self.require(element == self.memref_type.item, "needs a value of the element type")
        suits = self.kind == "assign" or self.kind.endswith("f") == element.is_float
        is_plain = element.is_signless and element != index
        self.require(suits and is_plain, f"has no kind '{self.kind}' for {element}")


class AtomicYieldOp(ExitOp):
    name = "memref.atomic_yield"


class GenericAtomicRMWOp(AtomicOp):
    """Replaces the item by what `body` makes of it."""

    name = "memref.generic_atomic_rmw"
    form = "$base[$indices] : type($base) $body attr-dict"
    body = Body(AtomicYieldOp)

    def __init__(self, base: Value, *indices: Value, loc: Location | None = None) -> None:
        super().__init__((base, indices), loc=loc)
        self.regions = [Region(Block([self.res.type]))]

    @property
    def is_load(self) -> bool:
        """Whether it stands for an atomic load, which MLIR lacks."""
        return not self.releases and self.body.entry.operations[-1].operands == self.body.arguments

    def verify(self) -> None:
        super().verify()
        item = self.res.type
        is_plain = isinstance(item, ScalarType) and item.is_signless and item != index
        self.require(is_plain, "needs a memref of signless integers or floats")
        self.require(types_of(self.body.arguments) == [item], f"needs one block argument of {item}")
        require_exits(self.body, [item])
        for operation in self.body.walk():
            is_pure = operation.name.startswith(("arith.", "math.")) or operation.is_terminator
            operation.require(is_pure, "is not arithmetic, which is all that an atomic may hold")
