"""The `memref` ops that take a layout apart, or make one from an offset, sizes and strides."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from warpfold.ir.attributes import Integers
from warpfold.ir.core import Operation
from warpfold.ir.dialects.memref.buffers import require_same_items
from warpfold.ir.fields import ANY_MEMREF, Operand, Operands, Result, Results
from warpfold.ir.form import DYNAMIC, join_mixed, split_mixed
from warpfold.ir.location import Location
from warpfold.ir.types import Extents, MemRefType, Strided, Type, index, type_list
from warpfold.ir.value import Value, types_of

if TYPE_CHECKING:
    from warpfold.ir.parser import Parser
    from warpfold.ir.printer import Printer

#: Numbers, each known now or given by a value.
Mixed = Sequence[Value | int]


def known(numbers: Sequence[int]) -> Extents:
    return tuple(None if number == DYNAMIC else number for number in numbers)


def product(a: int | None, b: int | None) -> int | None:
    if a == 0 or b == 0:
        return 0
    return None if a is None or b is None else a * b


class ExtractStridedMetadataOp(Operation):
    """A memref's buffer, offset, extents and strides. Offset and strides count items."""

    name = "memref.extract_strided_metadata"
    form = "$source : type($source) -> custom(results) attr-dict"
    source = Operand(MemRefType)
    base_buffer, offset, sizes_and_strides = Result(), Result(), Results()

    def __init__(self, source: Value, *, loc: Location | None = None) -> None:
        super().__init__([source], loc=loc)

    @property
    def sizes(self) -> list[Value]:
        return self.sizes_and_strides[: len(self.sizes_and_strides) // 2]

    @property
    def strides(self) -> list[Value]:
        return self.sizes_and_strides[len(self.sizes_and_strides) // 2 :]

    def infer_types(self) -> Sequence[Type]:
        type_ = self.source.type_as(MemRefType)
        return [
            MemRefType((), type_.item, None, type_.space),
            *[index] * (1 + 2 * len(type_.shape)),
        ]

    def verify(self) -> None:
        self.require_inferred_types()

    def spell_results(self, printer: Printer) -> str:
        return type_list(types_of(self.results))

    def parse_results(self, parser: Parser) -> None:
        self.set_results(parser.separated(parser.type))


class WindowOp(Operation):
    """Describes a memref by three lists of numbers."""

    source = Operand(*ANY_MEMREF)
    dynamic_offsets, dynamic_sizes, dynamic_strides = (Operands(index) for _ in range(3))
    res = Result(MemRefType)
    static_offsets, static_sizes, static_strides = (Integers[tuple[int, ...]]() for _ in range(3))

    def __init__(
        self,
        source: Value,
        type_: MemRefType | None,
        offsets: Mixed,
        sizes: Mixed,
        strides: Mixed,
        *,
        loc: Location | None = None,
    ) -> None:
        numbers, values = zip(*map(split_mixed, (offsets, sizes, strides)), strict=True)
        super().__init__(
            (source, *values),
            None if type_ is None else [type_],
            static_offsets=numbers[0],
            static_sizes=numbers[1],
            static_strides=numbers[2],
            loc=loc,
        )

    @property
    def offsets(self) -> Mixed:
        return join_mixed(self.static_offsets, self.dynamic_offsets)

    @property
    def sizes(self) -> Mixed:
        return join_mixed(self.static_sizes, self.dynamic_sizes)

    @property
    def strides(self) -> Mixed:
        return join_mixed(self.static_strides, self.dynamic_strides)

    def require_counts(self, offsets: int, rank: int) -> None:
        lists = (self.static_offsets, self.static_sizes, self.static_strides)
        fits = [len(numbers) for numbers in lists] == [offsets, rank, rank]
        self.require(fits, f"needs {offsets} offsets, {rank} sizes and {rank} strides")
        is_complete = [numbers.count(DYNAMIC) for numbers in lists] == self.segments[1:]
        self.require(is_complete, "needs one operand for each dynamic number")

    def verify(self) -> None:
        require_same_items(self, self.source.type, self.res.type)
        numbers = known(self.static_offsets + self.static_sizes)
        self.require(all(x >= 0 for x in numbers if x), "takes no negative offset or size")


class ReinterpretCastOp(WindowOp):
    """A new layout on the source's buffer. The source's own offset and strides play no part."""

    name = "memref.reinterpret_cast"
    form = (
        "$source to offset: mixed($static_offsets, $dynamic_offsets), "
        "sizes: mixed($static_sizes, $dynamic_sizes), "
        "strides: mixed($static_strides, $dynamic_strides) attr-dict : type($source) to type($res)"
    )

    def __init__(
        self,
        source: Value,
        type_: MemRefType,
        offset: Value | int,
        sizes: Mixed,
        strides: Mixed,
        *,
        loc: Location | None = None,
    ) -> None:
        super().__init__(source, type_, [offset], sizes, strides, loc=loc)

    def verify(self) -> None:
        super().verify()
        type_ = self.res.type_as(MemRefType)
        self.require_counts(1, len(type_.shape))
        promised = (type_.strided.offset, *type_.shape, *type_.strided.strides)
        given = self.static_offsets + self.static_sizes + self.static_strides
        agrees = all(a in (None, b) for a, b in zip(promised, given, strict=True))
        self.require(agrees, "needs a result type with its offset, sizes and strides")


class SubViewOp(WindowOp):
    """A slice along each dimension. The result may leave out dimensions of extent 1.

    Built with no type, it keeps them all.
    """

    name = "memref.subview"
    form = (
        "$source mixed($static_offsets, $dynamic_offsets) mixed($static_sizes, $dynamic_sizes) "
        "mixed($static_strides, $dynamic_strides) attr-dict : type($source) to type($res)"
    )
    source = Operand(MemRefType)
    dynamic_offsets, dynamic_sizes, dynamic_strides = (Operands(index) for _ in range(3))

    def infer_types(self) -> Sequence[MemRefType]:
        type_ = self.source.type_as(MemRefType)
        self.require_counts(len(type_.shape), len(type_.shape))
        strides = type_.strided.strides
        terms = [type_.strided.offset, *map(product, known(self.static_offsets), strides)]
        offset = None if None in terms else sum(filter(None, terms))
        layout = Strided(tuple(map(product, known(self.static_strides), strides)), offset)
        return [MemRefType(known(self.static_sizes), type_.item, layout, type_.space)]

    @property
    def kept_dimensions(self) -> list[int]:
        """The source's dimensions that the result has."""
        (full,), type_ = self.infer_types(), self.res.type_as(MemRefType)
        wanted = list(zip(type_.shape, type_.strided.strides, strict=True))
        kept: list[int] = []
        for dim, found in enumerate(zip(full.shape, full.strided.strides, strict=True)):
            if wanted[len(kept) : len(kept) + 1] == [found]:
                kept.append(dim)
        return kept

    def verify(self) -> None:
        super().verify()
        (full,) = self.infer_types()
        type_ = self.res.type_as(MemRefType)
        kept = self.kept_dimensions
        dropped = {extent for dim, extent in enumerate(full.shape) if dim not in kept}
        fits = len(kept) == len(type_.shape) and dropped <= {1}
        rule = f"must give {full}, or that without some dimensions of extent 1"
        self.require(fits and type_.strided.offset == full.strided.offset, rule)
        lists = map(known, (self.static_offsets, self.static_sizes, self.static_strides))
        shape = self.source.type_as(MemRefType).shape
        for extent, first, size, step in zip(shape, *lists, strict=True):
            if extent is not None and first is not None:
                last = first + (size - 1) * step if size and step else first
                self.require(first < extent and 0 <= last < extent, "reaches outside its source")
