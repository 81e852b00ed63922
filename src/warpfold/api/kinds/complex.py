"""The statistics of complex arrays. Their two parts share a selection, and so a pass."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from warpfold.api.reduction import Selection
from warpfold.graph.dtypes import BOOL, FLOAT64, DType, is_complex, numeric, real_of
from warpfold.graph.errors import cannot_compile
from warpfold.graph.functions import broadcast_to, where
from warpfold.graph.kinds.complex import Complex
from warpfold.graph.nodes import cast
from warpfold.graph.traced import Traced, converted, is_masked
from warpfold.graph.ufuncs import elementwise
from warpfold.reducers.custom import Reducer

#: What does not depend on the elements' values, and so is as for a real array.
_SHARED = [
    "trace",
    "operands",
    "axes",
    "where",
    "weights",
    "skips_nan",
    "is_masked",
    "min_count",
    "delivered",
    "as_result",
    "unless_weightless",
]


def _product(p: Any, q: Any) -> tuple[Any, Any]:
    return p[0] * q[0] - p[1] * q[1], p[0] * q[1] + p[1] * q[0]


@functools.cache
def _product_in(part: DType) -> Reducer:
    return Reducer(identity=(part.type(1), part.type(0)), combine=_product, commutative=True)


def _refuse(name: str) -> NoReturn:
    raise cannot_compile(f"{name} of complex numbers", "Take it of abs(z), z.real or z.imag.")


class ComplexSelection:
    """Has the methods of a `Selection`, or of a scan, at least one of whose inputs is complex."""

    def __init__(self, selection: Selection) -> None:
        self._selection = selection
        self._inputs = [x.data if is_masked(x) else x for x in selection.operands]
        self._z = self._inputs[0]

    def __getattr__(self, name: str) -> Any:
        if name not in _SHARED:
            raise AttributeError(name)
        return getattr(self._selection, name)

    def _over(self, *inputs: Traced) -> Selection:
        selection = self._selection.over(*inputs)
        selection.out = None if selection.out is None else selection.out.real
        return selection

    def _part_dtype(self, name: str, dtype: Any) -> DType | None:
        """For a complex result. NumPy would warn, and drop the imaginary part."""
        out = self._selection.out
        for wanted in (dtype, None if out is None else out.dtype):
            if wanted is not None and not is_complex(numeric(np.dtype(wanted))):
                raise TypeError(
                    f"{name} gives complex numbers, which cannot be cast to {np.dtype(wanted)}"
                )
        return None if dtype is None else real_of(np.dtype(dtype))

    def _by_parts(self, statistic: Callable[[Any, Any], Traced], initial: Any = None) -> Traced:
        starts = self._parts_of(initial, np.result_type(self._z.dtype, self._widest_part()))
        parts = zip((self._z.real, self._z.imag), starts, strict=True)
        return Complex.of(*(statistic(self._over(part), start) for part, start in parts))

    def _widest_part(self) -> DType:
        return FLOAT64 if self.trace.has_float64 else real_of(self._z.dtype)

    def _parts_of(self, initial: Any, dtype: DType) -> tuple[Any, Any]:
        """Anything but a number or an array goes on to the real statistic, which has the error."""
        if initial is None or isinstance(initial, str) or is_masked(initial):
            return initial, initial
        start = converted(self.trace, initial, dtype)
        return start.real, start.imag

    def accumulate(self, name: str, dtype: Any = None, initial: Any = None) -> Traced:
        part = self._part_dtype(name, dtype)
        if name == "sum":
            return self._by_parts(lambda x, start: x.accumulate(name, part, start), initial)
        product = self._product(part, lambda x, reducer: x.custom(reducer))
        if initial is None:
            return product
        if np.ndim(initial):
            raise ValueError(f"initial must be a scalar, not an array of shape {np.shape(initial)}")
        return product * converted(self.trace, initial, product.dtype)

    def _product(self, part: DType | None, run: Callable[[Any, Reducer], Any]) -> Traced:
        wide = self._widest_part()
        parts = run(self._over(*(x.astype(wide) for x in self._z.numbers)), _product_in(wide))
        return Complex.of(*(x.astype(part or real_of(self._z.dtype)) for x in parts))

    def named(self, name: str, dtype: Any = None, initial: Any = None) -> Traced:
        """A scan."""
        if name == "sum":
            return self.accumulate(name, dtype, initial)
        if name == "prod":
            wide = np.result_type(self._z.dtype, self._widest_part())
            start = None if initial is None else self._parts_of(initial, wide)
            return self._product(self._part_dtype(name, dtype), lambda x, own: x.custom(own, start))
        if name not in ("any", "all"):
            _refuse(f"a running {name}")
        scanning: Any = self._truths()
        result: Traced = scanning.named(name, dtype, initial)
        return result

    def mean(self, dtype: Any = None) -> Traced:
        part = self._part_dtype("mean", dtype)
        return self._by_parts(lambda x, _: x.mean(part))

    def spread(self, name: str, dtype: Any = None, ddof: Any = 0) -> Traced:
        result = self._joined(name, None if dtype is None else real_of(np.dtype(dtype)), ddof)
        return result if dtype is None else result.astype(dtype)

    def real(self, name: str, dtype: Any = None, initial: Any = None) -> Traced:
        if name != "norm":
            _refuse(name)
        return self._joined(name, dtype)

    def _joined(self, name: str, dtype: Any, ddof: Any = 0) -> Traced:
        """var, std or norm, whose squares are the sum of those of the two parts."""
        parts = [self._over(part) for part in self._z.numbers]
        result = parts[0].float_dtype(dtype)
        if result == FLOAT64:
            a, b = (
                x.real(name, result) if name == "norm" else x.spread(name, result, ddof)
                for x in parts
            )
            total = a + b
            # For hypot alone, infinity would win over NaN.
            return total if name == "var" else where(total != total, total, np.hypot(a, b))
        # Rounded once. These are nodes, since float64 may be work that the device only emulates.
        terms = [x.unrounded("norm" if name == "norm" else "var", ddof).node for x in parts]
        if name == "norm":
            terms = [elementwise("multiply", (x, x), FLOAT64) for x in terms]
        squares = elementwise("add", tuple(terms), FLOAT64)
        wide = squares if name == "var" else elementwise("sqrt", (squares,), FLOAT64)
        return Traced(self.trace, cast(wide, result))

    def dot(self, dtype: Any = None) -> Traced:
        self._part_dtype("an inner product", dtype)
        result = np.result_type(*(x.dtype for x in self._inputs)) if dtype is None else dtype
        if any(not is_complex(x.dtype) for x in self._inputs):
            z, x = sorted(self._inputs, key=lambda x: not is_complex(x.dtype))
            return Complex.of(*(self._over(p, x).dot(real_of(np.dtype(result))) for p in z.numbers))
        # The two products of a term may cancel, so they are not rounded to float32.
        a, b = (x.astype(np.result_type(result, self._widest_part())) for x in self._inputs)
        total = Complex.of(*(self._over(x).accumulate("sum") for x in (a * b).numbers))
        return total.astype(result)

    def average(self, result: DType) -> Traced:
        z, weights = self._inputs
        if not is_complex(weights.dtype):
            return Complex.of(*(self._over(x, weights).average(real_of(result)) for x in z.numbers))
        totals = (
            self._over(broadcast_to(x, z.shape)).accumulate("sum", real_of(result))
            for x in weights.numbers
        )
        return self.dot(result) / Complex.of(*totals)

    def _truths(self) -> Selection:
        return self._over(self._z.astype(BOOL))

    def truth(self, name: str) -> Traced:
        return self._truths().truth(name)

    def plain(self, name: str) -> Traced:
        return self._truths().plain(name)

    def occurrences(self, name: str) -> Traced:
        return self._truths().occurrences(name)

    def ptp(self) -> NoReturn:
        _refuse("ptp")

    def custom(self, reducer: Reducer, initial: Any = None) -> NoReturn:
        raise cannot_compile(
            "a Reducer of complex numbers", "Give it the two parts, as (z.real, z.imag)."
        )

    def extreme(self, name: str, initial: Any = None) -> Traced:
        if name != "absmax":
            _refuse(name)
        return self._over(abs(self._z)).extreme(name, initial)

    def _not_built(self, name: str, *args: Any, **keywords: Any) -> NoReturn:
        _refuse(name)

    position = numpy_position = moment = bitwise = _not_built
