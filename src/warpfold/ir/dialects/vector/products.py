"""The `vector` ops that multiply."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from warpfold.ir.attributes import Attribute, Keyword
from warpfold.ir.core import Operation
from warpfold.ir.dialects.kinds import KINDS, modernise_kind, require_kind
from warpfold.ir.fields import NUMBER, Operand, OptionalOperand, Result
from warpfold.ir.literals import Spelled
from warpfold.ir.location import Location
from warpfold.ir.types import Type, VectorType, index
from warpfold.ir.value import Value, types_of

if TYPE_CHECKING:
    from warpfold.ir.parser import Parser
    from warpfold.ir.printer import Printer

_ITERATORS = {Spelled(f"#vector.iterator_type<{x}>"): x for x in ("parallel", "reduction")}


class FMAOp(Operation):
    """`lhs * rhs + acc`, rounded once."""

    name = "vector.fma"
    form = "$lhs, $rhs, $acc attr-dict : type($lhs)"
    lhs, rhs, acc = Operand(VectorType), Operand(), Operand()
    res = Result()

    def __init__(self, lhs: Value, rhs: Value, acc: Value, *, loc: Location | None = None) -> None:
        super().__init__((lhs, rhs, acc), loc=loc)

    def infer_types(self) -> Sequence[Type]:
        return [self.lhs.type]

    def verify(self) -> None:
        is_alike = set(types_of(self.operands)) == {self.res.type}
        self.require(is_alike and self.lhs.element.is_float, "needs float vectors of one type")


class OuterProductOp(Operation):
    """A row times a row or a scalar, combined with `acc` if there is one. A float sum is fused."""

    name = "vector.outerproduct"
    form = "$lhs, $rhs{, $acc} attr-dict : type($lhs), type($rhs)"
    lhs, rhs, acc = Operand(VectorType), Operand(*NUMBER), OptionalOperand()
    res = Result()
    kind = Keyword[str](KINDS, "#vector.kind<{}>", default="add")

    def __init__(
        self, lhs: Value, rhs: Value, acc: Value | None = None, *, loc: Location | None = None
    ) -> None:
        super().__init__((lhs, rhs, acc), loc=loc)

    def infer_types(self) -> Sequence[Type]:
        return [VectorType(self.lhs.shape + self.rhs.shape, self.lhs.element)]

    def modernise(self) -> None:
        modernise_kind(self, "kind")

    def verify(self) -> None:
        lhs, rhs = self.lhs, self.rhs
        is_row = len(lhs.shape) == 1 and lhs.element.is_signless
        suits = rhs.type == lhs.element or (len(rhs.shape), rhs.element) == (1, lhs.element)
        self.require(is_row and suits, "needs a row, and a row or scalar of its signless elements")
        self.require_inferred_types()
        fits = self.acc is None or self.acc.type == self.res.type
        self.require(fits, f"needs an accumulator of type {self.res.type}")
        require_kind(self, self.kind, lhs.element)


class _IndexingMaps(Attribute[list[Spelled]]):
    description = "a list of three affine maps"

    def accepts(self, value: Any) -> bool:
        return isinstance(value, list) and list(map(type, value)) == [Spelled] * 3


class _IteratorTypes(Attribute[list[str]]):
    """Held as the strings of the custom form, which is the only one that is printed."""

    description = 'a list of "parallel" or "reduction"'

    def accepts(self, value: Any) -> bool:
        return isinstance(value, list) and all(x in _ITERATORS.values() for x in value)

    def decode(self, generic: Any) -> Any:
        if not isinstance(generic, list):
            return generic
        return [_ITERATORS.get(x, x) if isinstance(x, Spelled) else x for x in generic]


class ContractionOp(Operation):
    """Combines with `acc` the product of `lhs` and `rhs` at each position of a nest of loops.

    `indexing_maps` says which loops index each of the three. The factors are first extended to the
    result's type. Products are combined in index order, and a float sum is fused.
    """

    name = "vector.contract"
    form = "custom(traits) $lhs, $rhs, $acc custom(rest) : type($lhs), type($rhs) into type($res)"
    lhs, rhs, acc = Operand(VectorType), Operand(VectorType), Operand(*NUMBER)
    res = Result()
    indexing_maps, iterator_types = _IndexingMaps(), _IteratorTypes()
    kind = Keyword[str](KINDS, "#vector.kind<{}>", default="add")

    def __init__(
        self,
        lhs: Value,
        rhs: Value,
        acc: Value,
        indexing_maps: Sequence[str],
        iterator_types: Sequence[str],
        kind: str = "add",
        *,
        loc: Location | None = None,
    ) -> None:
        """Each map is text, such as "affine_map<(i, j, k) -> (i, k)>"."""
        super().__init__((lhs, rhs, acc), kind=kind, loc=loc)
        self.indexing_maps = list(map(Spelled, indexing_maps))
        self.iterator_types = list(iterator_types)

    def infer_types(self) -> Sequence[Type]:
        return [self.acc.type]

    @property
    def loops(self) -> list[list[int]]:
        """For each operand, the loop that runs along each of its dimensions."""
        from warpfold.ir.affine_maps import read_map  # The CPU compiler has no use for it.

        found, count = [], len(self.iterator_types)
        for operand, spelled in zip(self.operands, self.indexing_maps, strict=True):
            map_, rank = read_map(self, spelled), len(operand.shape)
            picked = map_.picked
            fits = picked is not None and (map_.dimension_count, len(picked)) == (count, rank)
            rule = f"needs a map from {count} dimensions to {rank}, each a different one of them"
            self.require(fits, rule)
            found.append(picked or [])
        return found

    @property
    def extents(self) -> dict[int, int]:
        """The extent of each loop."""
        found: dict[int, int] = {}
        for operand, loops in zip(self.operands, self.loops, strict=True):
            for loop, extent in zip(loops, operand.shape, strict=True):
                agrees = found.setdefault(loop, extent) == extent
                self.require(agrees, f"has operands that differ in extent along dimension {loop}")
        return found

    @property
    def reduced(self) -> list[int]:
        """The loops that do not index the result."""
        kept = self.loops[2]
        return [loop for loop in range(len(self.iterator_types)) if loop not in kept]

    def modernise(self) -> None:
        modernise_kind(self, "kind")

    def verify(self) -> None:
        self.require_inferred_types()
        self._verify_elements()
        (left, right, kept), extents = map(set, self.loops), self.extents
        every = set(range(len(self.iterator_types)))
        reductions = {loop for loop in every if self.iterator_types[loop] == "reduction"}
        self.require(left | right == every, "has a dimension that neither factor has")
        self.require(bool(reductions & left & right), "needs a reduction that both factors have")
        dropped = every - reductions - kept
        keeps = not kept & reductions and all(extents[loop] == 1 for loop in dropped)
        self.require(keeps, "needs a result that has the parallel dimensions and no others")
        is_dot_product = reductions == left == right
        fits = isinstance(self.res.type, VectorType) != is_dot_product
        self.require(fits, "gives a scalar if, and only if, it reduces all of both factors")

    def _verify_elements(self) -> None:
        factor, total = self.lhs.element, self.res.element
        is_alike = factor == self.rhs.element and factor.is_signless and total.is_signless
        self.require(is_alike, "needs signless elements, of one type in both factors")
        is_wider = factor.is_float == total.is_float and factor.bits < total.bits
        extends = factor == total or (is_wider and index not in (factor, total))
        self.require(extends, f"cannot extend {factor} to {total}")
        require_kind(self, self.kind, total)

    def spell_traits(self, printer: Printer) -> str:
        return printer.dictionary(self)

    def parse_traits(self, parser: Parser) -> None:
        start, traits = parser.position, parser.attribute()
        if not isinstance(traits, dict):
            parser.fail("expected a dictionary of indexing_maps and iterator_types", start)
        parser.set_attributes(self, traits)

    def spell_rest(self, printer: Printer) -> str:
        return ""

    def parse_rest(self, parser: Parser) -> None:
        parser.dictionary_of(self)
