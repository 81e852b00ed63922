"""The pass that turns warp matrices into plain lane code, for targets without matrix units."""

from __future__ import annotations

from collections.abc import Sequence

from warpfold.ir import build
from warpfold.ir.core import Operation
from warpfold.ir.dialects import cf, gpu, vector
from warpfold.ir.dialects.func import FunctionOp
from warpfold.ir.dialects.gpu.matrices import ELEMENTWISE_KINDS, MatrixOp
from warpfold.ir.types import FunctionType, MatrixType, ScalarType, Type, bf16, f16, f32
from warpfold.ir.value import Value
from warpfold.lower.errors import LoweringError
from warpfold.lower.fragments import FragmentLayout, fetch, slots_spanned, tabulate
from warpfold.lower.matrix_access import load_matrix, store_matrix
from warpfold.lower.modules import defined_values
from warpfold.lower.rewrite import rewrite
from warpfold.lower.sites import Sites
from warpfold.lower.threads import Team, as_i32, shuffle


def expand_matrices(module: Operation, warp_size: int) -> None:
    """Every matrix value becomes its lane's fragment, and every matrix op code on fragments."""
    layouts = {
        operation: [
            FragmentLayout(value.type, warp_size)
            for value in (*operation.operands, *operation.results)
            if isinstance(value.type, MatrixType)
        ]
        for operation in module.walk()
        if isinstance(operation, MatrixOp)
    }
    sites = Sites(module)
    sites.assert_width(layouts, warp_size)
    _convert_types(module, warp_size)

    def expand(operation: Operation) -> list[Value] | None:
        if operation not in layouts:
            return None
        _require_full(operation, Team.workgroup(sites[operation].workgroup_size, warp_size))
        return _expand(operation, layouts[operation])

    rewrite(module, [expand])


def has_bfloat16_matrices(module: Operation) -> bool:
    """Whether it has any. MLIR has no such type, so they must become lane code to be printed."""
    return any(isinstance(x.type, MatrixType) and x.element == bf16 for x in defined_values(module))


def _require_full(operation: Operation, workgroup: Team) -> None:
    """Refuse a matrix op in a partly filled subgroup, where elements would be left out."""
    lanes, width = workgroup.lanes_here(), workgroup.warp_size
    message = (
        f"a matrix op needs whole subgroups of {width} lanes; "
        f"give the workgroup a multiple of {width} threads"
    )
    if isinstance(lanes, Value):
        build.emit(cf.AssertOp(build.compare("eq", lanes, width), message))
    elif lanes < width:
        raise LoweringError(message, operation.location)


def _convert_types(module: Operation, warp_size: int) -> None:
    def convert(type_: Type) -> Type:
        return (
            FragmentLayout(type_, warp_size).fragment_type
            if isinstance(type_, MatrixType)
            else type_
        )

    for value in defined_values(module):
        value.type = convert(value.type)
    for operation in module.walk():
        if isinstance(operation, FunctionOp):
            inputs, results = operation.function_type.inputs, operation.function_type.results
            converted = (tuple(map(convert, types)) for types in (inputs, results))
            operation.function_type = FunctionType(*converted)


def _expand(operation: Operation, layouts: Sequence[FragmentLayout]) -> list[Value]:
    """`layouts` has one for each matrix among the op's operands and results."""
    if isinstance(operation, gpu.SubgroupMmaComputeOp):
        return [_multiply(operation, *layouts[:3])]
    if isinstance(operation, gpu.SubgroupMmaExtractThreadLocalOp):
        return [build.extract(operation.matrix, *operation.indices)]
    if isinstance(operation, gpu.SubgroupMmaInsertThreadLocalOp):
        return [build.emit(vector.InsertOp(*operation.operands)).result]
    # The lanes meet at every other op, so that no store overtakes an earlier load of another
    # lane. Lane code needs a shuffle to promise the same, though nothing uses its result.
    zero = as_i32(0)
    shuffle("xor", zero, zero, layouts[0].warp_size)
    if isinstance(operation, gpu.SubgroupMmaLoadMatrixOp):
        return [load_matrix(operation, layouts[0])]
    if isinstance(operation, gpu.SubgroupMmaStoreMatrixOp):
        store_matrix(operation, layouts[0])
        return []
    if isinstance(operation, gpu.SubgroupMmaConstantMatrixOp):
        return [_fill(operation.value, layouts[0])]
    assert isinstance(operation, gpu.SubgroupMmaElementwiseOp)
    return [_elementwise(operation, layouts[-1])]


def _fill(value: Value, layout: FragmentLayout) -> Value:
    fragment, element = build.broadcast(value, (layout.slots,)), layout.fragment_type.element
    if value.type == element:
        return fragment
    return build.emit(vector.BitCastOp(fragment, element)).result


def _elementwise(operation: gpu.SubgroupMmaElementwiseOp, layout: FragmentLayout) -> Value:
    kind, arguments = operation.op, operation.arguments
    if kind == "extf":
        return build.cast("extf", arguments[0], layout.matrix.element)
    if kind == "negates":
        return -arguments[0]
    if kind in ("divs", "divu") and layout.is_padded:
        # An unused slot must not divide by zero.
        divisor, last = arguments[1], layout.slots - 1
        is_used = layout.element_in(build.as_index(last)) < layout.size
        safe = build.select(is_used, build.extract(divisor, last), 1)
        arguments[1] = build.emit(vector.InsertOp(safe, divisor, last)).result
    return build.apply(ELEMENTWISE_KINDS[kind], *arguments)


def _multiply(
    operation: gpu.SubgroupMmaComputeOp, a: FragmentLayout, b: FragmentLayout, c: FragmentLayout
) -> Value:
    """Each element of C adds its products in the order of k, unfused, and in at least f32."""
    width, depth, columns = c.warp_size, a.columns, c.columns
    wide = f32 if c.matrix.element == f16 else c.matrix.element
    pairs = zip(operation.operands, (a, b, c), strict=True)
    left, right, initial = (_widen(value, x.matrix.element, wide) for value, x in pairs)
    # The lanes of one slot are in a single row if the rows are made of whole slots.
    is_in_one_row = columns % width == 0
    left_span = _left_span(c, depth)
    right_span = max(slots_spanned(k * columns, columns - 1, width) for k in range(depth))

    def product(slot: Value) -> Value:
        element, first = c.element_in(slot), slot * width
        row_start, first_row_start = element // columns * depth, first // columns * depth
        column = element % columns

        def add_term(k: Value, carried: list[Value]) -> list[Value]:
            x = fetch(left, row_start + k, first_row_start + k, left_span, width)
            at = k * columns + column
            if is_in_one_row:
                y = fetch(right, at, at, 1, width)
            else:
                y = fetch(right, at, k * columns, right_span, width)
            return [carried[0] + x * y]

        return build.for_loop(0, depth, 1, [build.extract(initial, slot)], add_term)[0]

    total = tabulate(c.slots, wide, product)
    return total if wide == c.matrix.element else build.cast("truncf", total, c.matrix.element)


def _left_span(c: FragmentLayout, depth: int) -> int:
    """The most slots of A that one slot of C needs for one k."""
    width, span = c.warp_size, 1
    for first in range(0, c.size, width):
        top, bottom = first // c.columns, (min(first + width, c.size) - 1) // c.columns
        starts = range(top * depth, top * depth + min(depth, width))
        span = max(span, *(slots_spanned(at, (bottom - top) * depth, width) for at in starts))
    return span


def _widen(fragment: Value, declared: ScalarType, wide: ScalarType) -> Value:
    if fragment.element == wide:
        return fragment
    name = "extf" if declared.is_float else "extui" if declared.is_unsigned else "extsi"
    return build.cast(name, fragment, wide)
