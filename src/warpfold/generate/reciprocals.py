"""Divides integers by multiplying, where one divisor serves many elements."""

from __future__ import annotations

import numpy as np

from warpfold.graph import ops
from warpfold.graph.nodes import applies, cast, constant, elementwise, node
from warpfold.graph.ops import Node
from warpfold.plan.work import is_narrow_division


def has_reciprocal(source: Node) -> bool:
    """Whether `by_reciprocal` takes it. That rounds down, and `fmod` rounds toward zero."""
    return is_narrow_division(source) and not applies(source, "fmod")


def by_reciprocal(source: Node) -> Node:
    """The same value, in an expression whose only division is of 1 by the divisor.

    `0.5 / |divisor|` is added to the quotient, which puts it further from any integer than the
    errors of rounding reach.
    """
    (x, divisor), dtype = source.args, source.dtype
    size = 8 if dtype.itemsize == 4 else 4
    real, bits = np.dtype(f"f{size}"), np.dtype(f"i{size}")
    is_zero = elementwise("equal", divisor, constant(0, dtype))
    inverse = elementwise("divide", constant(1, real), cast(divisor, real))
    inverse = elementwise("where", is_zero, constant(0, real), inverse)
    half_step = elementwise("multiply", elementwise("absolute", inverse), constant(0.5, real))
    whole = elementwise("floor", elementwise("fma", cast(x, real), inverse, half_step))
    # The low bits of this sum are the integer's, wrapped as NumPy's is for the lowest over -1.
    shifted = elementwise("add", whole, constant(1.5 * 2 ** np.finfo(real).nmant, real))
    quotient = cast(node(ops.Bitcast(bits), shifted), dtype)
    if applies(source, "floor_divide"):
        return quotient
    rest = elementwise("subtract", x, elementwise("multiply", quotient, divisor))
    return elementwise("where", is_zero, constant(0, dtype), rest)
