"""The `vector` ops that combine elements. Float sums and products run in index order."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from warpfold.ir.attributes import AngledKeyword, Boolean, Integer, Integers
from warpfold.ir.core import Block, Operation, Region
from warpfold.ir.dialects.arith import fastmath_flags
from warpfold.ir.dialects.func import ExitOp
from warpfold.ir.dialects.kinds import KINDS, modernise_kind, require_kind
from warpfold.ir.fields import NUMBER, Body, Operand, OptionalOperand, Result, Results
from warpfold.ir.location import Location
from warpfold.ir.types import ScalarType, Type, VectorType, i1, shaped, type_list, with_element
from warpfold.ir.value import Value, types_of

if TYPE_CHECKING:
    from warpfold.ir.parser import Parser
    from warpfold.ir.printer import Printer


class CombiningOp(Operation):
    source = Operand(VectorType)
    kind = AngledKeyword[str](KINDS, "#vector.kind<{}>")

    def modernise(self) -> None:
        modernise_kind(self, "kind")

    def verify(self) -> None:
        require_kind(self, self.kind, self.source.element)
        self.require_inferred_types()


class MultiReductionOp(CombiningOp):
    """Combine the elements along `reduction_dims`, after `acc`, which has the result's type."""

    name = "vector.multi_reduction"
    form = "$kind, $source, $acc attr-dict $reduction_dims : type($source) to|into type($dest)"
    source, acc = Operand(VectorType), Operand(*NUMBER)
    dest = Result()
    reduction_dims = Integers[tuple[int, ...]]()

    def __init__(
        self,
        kind: str,
        source: Value,
        acc: Value,
        reduction_dims: Sequence[int],
        *,
        loc: Location | None = None,
    ) -> None:
        super().__init__((source, acc), kind=kind, reduction_dims=tuple(reduction_dims), loc=loc)

    def infer_types(self) -> Sequence[Type]:
        return [self.acc.type]

    def verify(self) -> None:
        shape, dims, element = self.source.shape, self.reduction_dims, self.source.element
        self.require(bool(shape), "needs a source with at least one dimension")
        self.require(all(0 <= dim < len(shape) for dim in dims), "dimension is out of range")
        self.require(len(set(dims)) == len(dims), "repeats a dimension")
        kept = shaped(tuple(n for dim, n in enumerate(shape) if dim not in dims), element)
        self.require(self.acc.type == kept, f"needs an accumulator of type {kept}")
        super().verify()


class ReductionOp(CombiningOp):
    """Combine a row into a scalar, after `acc` or else the kind's identity."""

    name = "vector.reduction"
    form = "$kind, $source{, $acc} {fastmath$fastmath} attr-dict : type($source) into type($dest)"
    source, acc = Operand(VectorType), OptionalOperand(ScalarType)
    dest = Result()
    fastmath = fastmath_flags()

    def __init__(
        self, kind: str, source: Value, acc: Value | None = None, *, loc: Location | None = None
    ) -> None:
        super().__init__((source, acc), kind=kind, loc=loc)

    def infer_types(self) -> Sequence[Type]:
        return [self.source.element]

    def verify(self) -> None:
        self.require(len(self.source.shape) <= 1, "needs a source with at most one dimension")
        fits = self.acc is None or self.acc.type == self.source.element
        self.require(fits, f"needs an accumulator of type {self.source.element}")
        super().verify()


class ScanOp(CombiningOp):
    """The running combination along a dimension, and its last slice.

    An exclusive scan starts from `initial_value`. An inclusive one ignores it.
    """

    name = "vector.scan"
    form = "$kind, $source, $initial_value attr-dict : type($source), type($initial_value)"
    source, initial_value = Operand(VectorType), Operand(VectorType)
    dest, accumulated_value = Result(), Result()
    reduction_dim, inclusive = Integer[int](), Boolean()

    def __init__(
        self,
        kind: str,
        source: Value,
        initial_value: Value,
        reduction_dim: int,
        *,
        inclusive: bool,
        loc: Location | None = None,
    ) -> None:
        super().__init__((source, initial_value), kind=kind, loc=loc)
        self.reduction_dim, self.inclusive = reduction_dim, inclusive

    def infer_types(self) -> Sequence[Type]:
        return types_of(self.operands)

    def verify(self) -> None:
        shape, dim = self.source.shape, self.reduction_dim
        self.require(0 <= dim < len(shape), "dimension is out of range")
        kept = VectorType(shape[:dim] + shape[dim + 1 :], self.source.element)
        self.require(self.initial_value.type == kept, f"needs an initial value of type {kept}")
        super().verify()


class YieldOp(ExitOp):
    name = "vector.yield"


class MaskOp(Operation):
    """Wraps one reduction, whose source counts as the identity wherever `mask` is false."""

    name = "vector.mask"
    form = "$mask custom(body) attr-dict : type($mask) custom(results)"
    mask = Operand(VectorType)
    res = Results()
    body = Body(YieldOp)

    def __init__(self, mask: Value, masked: Operation, *, loc: Location | None = None) -> None:
        if not isinstance(masked, Operation):
            raise TypeError(f"'{self.name}' needs an Operation for 'masked', not {masked!r}")
        super().__init__([mask], types_of(masked.results), [Region(Block())], loc=loc)
        masked.location = masked.location or loc
        self.body.entry.operations += [masked, YieldOp(masked.results, loc=loc)]

    @property
    def masked(self) -> Operation:
        return self.body.entry.operations[0]

    def verify(self) -> None:
        masked, (*held, end) = self.masked, self.body.entry.operations
        is_reduction = isinstance(masked, MultiReductionOp | ReductionOp)
        self.require(len(held) == 1 and is_reduction, "must hold one reduction and nothing else")
        gives = end.operands == masked.results and types_of(end.operands) == types_of(self.results)
        self.require(gives and not self.body.arguments, "must give the result of its reduction")
        wanted = with_element(masked.operands[0].type, i1)
        self.require(self.mask.type == wanted, f"needs a mask of type {wanted}")

    def spell_body(self, printer: Printer) -> str:
        return f"{{ {printer.operation(self.masked).partition(' = ')[2]} }}"

    def parse_body(self, parser: Parser) -> None:
        self.regions = [parser.region((), YieldOp)]
        end = self.body.entry.terminator
        if isinstance(end, YieldOp) and not end.values:
            end.values = self.masked.results

    def spell_results(self, printer: Printer) -> str:
        return f"-> {type_list(types_of(self.results))}"

    def parse_results(self, parser: Parser) -> None:
        self.set_results(parser.arrow_types())
