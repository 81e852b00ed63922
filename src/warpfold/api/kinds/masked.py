"""The statistics of masked arrays. The selection has left their masked elements out already."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from warpfold.api.nesting import map_leaves
from warpfold.api.reduction import Selection
from warpfold.graph.functions import where
from warpfold.graph.kinds.masked import Masked
from warpfold.graph.traced import Traced

#: What is as for a plain array. Counts are never masked.
_SHARED = [
    "trace",
    "operands",
    "axes",
    "where",
    "weights",
    "skips_nan",
    "is_masked",
    "delivered",
    "plain",
    "occurrences",
]


def _masking(method: str) -> Callable[..., Any]:
    def statistic(self: MaskedSelection, *args: Any, **keywords: Any) -> Any:
        return map_leaves(self.as_result, getattr(self._values, method)(*args, **keywords))

    return statistic


class MaskedSelection:
    """Has the methods of a `Selection`. A result is masked where too few elements are left."""

    #: The mask says where there were too few, so no result needs a NaN.
    min_count = 0

    def __init__(self, values: Selection, selection: Selection) -> None:
        """`values` is the selection itself, or its complex form."""
        self._values, self._selection = values, selection
        self._least = selection.min_count
        selection.has_where = False  # The min of no integers is masked, and no error.

    def __getattr__(self, name: str) -> Any:
        if name not in _SHARED:
            raise AttributeError(name)
        return getattr(self._values, name)

    def _too_few(self) -> Traced | None:
        """With `nomask` and nothing else left out, nothing is counted."""
        if not (self._selection.is_masked or self._least):
            return None
        return self._selection.plain("count") < max(self._least, 1)

    def as_result(self, value: Traced) -> Traced:
        if isinstance(value, Masked):
            return Masked.of(value.data, value.missing, self._too_few())
        return Masked.of(value, self._too_few())

    mean, ptp, truth, dot, average, custom = map(
        _masking, ("mean", "ptp", "truth", "dot", "average", "custom")
    )

    def _started_from(self, initial: Any, value: Traced) -> Traced:
        """With an initial value, every slice has a result."""
        return self.as_result(value) if initial is None else Masked.of(value)

    def accumulate(self, name: str, dtype: Any = None, initial: Any = None) -> Traced:
        return self._started_from(initial, self._values.accumulate(name, dtype, initial))

    def bitwise(self, name: str, dtype: Any = None, initial: Any = None) -> Traced:
        return self._started_from(initial, self._values.bitwise(name, dtype, initial))

    def real(self, name: str, dtype: Any = None, initial: Any = None) -> Traced:
        return self._started_from(initial, self._values.real(name, dtype, initial))

    def extreme(self, name: str, initial: Any = None) -> Traced:
        return self._started_from(initial, self._values.extreme(name, initial))

    def _with_freedom(self, result: Traced, ddof: Any) -> Traced:
        if not self._selection.is_masked:
            return self.as_result(result)
        return Masked.of(result, self._too_few(), self._selection.occurrences("count") <= ddof)

    def spread(self, name: str, dtype: Any = None, ddof: Any = 0) -> Traced:
        return self._with_freedom(self._values.spread(name, dtype, ddof), ddof)

    def moment(self, name: str, ddof: Any = 0) -> Traced:
        result = self._values.moment(name, ddof)
        return self._with_freedom(result, ddof) if name == "cov" else self.as_result(result)

    def position(self, name: str) -> Traced:
        """A plain array, as in numpy.ma."""
        index = self._values.position(name)
        too_few = self._too_few() if self._least else None
        return index if too_few is None else where(too_few, -1, index)

    def numpy_position(self, name: str) -> Any:
        """numpy.ma gives 0 for a slice that is all masked."""
        return np.maximum(self._values.numpy_position(name), 0)

    def unless_weightless(self, mean: Masked, total: Masked) -> Traced:
        return Masked.of(mean.data, mean.missing, total.data == 0)


class MaskedScanning:
    """A scan passes over the masked elements, and its result is masked at them."""

    def __init__(self, scanning: Any, masks: Sequence[Traced]) -> None:
        self._scanning, self._masks = scanning, masks
        self.delivered = scanning.delivered

    def _as_result(self, value: Traced) -> Traced:
        return Masked.of(value, *self._masks)

    def named(self, *args: Any) -> Traced:
        return self._as_result(self._scanning.named(*args))

    def custom(self, *args: Any) -> Any:
        return map_leaves(self._as_result, self._scanning.custom(*args))
