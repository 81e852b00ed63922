"""Ways to make a statistic of complex numbers from statistics of real ones.

The two parts share a selection, and so a pass.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from warpfold.compound.complex import Complex
from warpfold.graph.dtypes import BOOL, FLOAT64, DType, is_complex, numeric, real_of
from warpfold.graph.nodes import cast, elementwise
from warpfold.graph.ops import Node, Nodes
from warpfold.statistics.record import Statistic
from warpfold.statistics.selection import Selection
from warpfold.tracing.primitives import where
from warpfold.tracing.traced import Traced, converted, is_masked


def values_of(selection: Selection) -> list[Traced]:
    """The inputs without their masks, which the selection has applied already."""
    return [x.data if is_masked(x) else x for x in selection.operands]


def part_dtype(name: str, selection: Selection) -> DType | None:
    """For a complex result. Where NumPy would warn and drop the imaginary part, this raises."""
    for wanted in (selection.dtype, None if selection.out is None else selection.out.dtype):
        if wanted is not None and not is_complex(numeric(np.dtype(wanted))):
            raise TypeError(
                f"{name} gives complex numbers, which cannot be cast to {np.dtype(wanted)}"
            )
    return None if selection.dtype is None else real_of(np.dtype(selection.dtype))


def widest_part(selection: Selection) -> DType:
    return FLOAT64 if selection.trace.has_float64 else selection.x.dtype


def initial_parts(selection: Selection) -> tuple[Any, Any]:
    """What is no number or array goes on to the real statistic, which has the error for it."""
    initial = selection.initial
    if initial is None or isinstance(initial, str) or is_masked(initial):
        return initial, initial
    dtype = np.result_type(selection.operands[0].dtype, widest_part(selection))
    start = converted(selection.trace, initial, dtype)
    return start.real, start.imag


def by_parts(statistic: Statistic, selection: Selection) -> Traced:
    """For a linear statistic: that of the real parts, and that of the imaginary ones."""
    dtype = part_dtype(statistic.name, selection)
    parts = zip(values_of(selection)[0].numbers, initial_parts(selection), strict=True)
    selections = (selection.over(x, dtype=dtype, initial=start) for x, start in parts)
    return Complex.of(*map(statistic.of_real, selections))


def by_truth(statistic: Statistic, selection: Selection) -> Traced:
    """For a statistic that only asks whether each element is zero."""
    truths = values_of(selection)[0].astype(BOOL)
    return statistic.of_real(selection.over(truths, initial=selection.initial))


def in_quadrature(
    statistic: Statistic,
    selection: Selection,
    square: Callable[[Selection], Node],
    *,
    is_root: bool,
) -> Traced:
    """For a sum of squares, or its root. `square` gives that sum for a narrow part, in float64."""
    dtype = None if selection.dtype is None else real_of(np.dtype(selection.dtype))
    parts = [selection.over(x, dtype=dtype) for x in values_of(selection)[0].numbers]
    result = parts[0].float_dtype()
    if result == FLOAT64:
        a, b = (statistic.of_real(x.but(dtype=result)) for x in parts)
        total: Traced = a + b
        # For hypot alone, infinity would win over NaN.
        total = where(total != total, total, np.hypot(a, b)) if is_root else total
    else:
        # Rounded once. These are nodes, since float64 may be work that the device only emulates.
        squares = elementwise("add", *map(square, parts))
        wide = elementwise("sqrt", squares) if is_root else squares
        total = Traced(selection.trace, cast(wide, result))
    return total if selection.dtype is None else total.astype(selection.dtype)


def unrounded(statistic: Statistic, selection: Selection, parameters: Nodes = ()) -> Node:
    """A statistic of narrow floats in float64, by the same reducer that gives it rounded."""
    x = selection.x if selection.weights is None else cast(selection.x, FLOAT64)
    return statistic.fold(selection, FLOAT64, x, parameters=parameters).node
