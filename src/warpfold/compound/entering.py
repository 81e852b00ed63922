"""How masked, complex, time and float8 values enter a trace, and which kind takes over a step."""

from __future__ import annotations

from typing import Any

import numpy as np

from warpfold.arrays.libraries import holds_times, library_of, without_labels
from warpfold.arrays.resident import as_resident
from warpfold.compound import complex_steps, masked_steps
from warpfold.compound.complex import Complex, to_pairs
from warpfold.compound.float8 import decoded
from warpfold.compound.masked import Masked, data_and_mask
from warpfold.compound.times import Times, to_ticks
from warpfold.graph.dtypes import BOOL, is_complex, is_float8
from warpfold.tracing.frontend import Kind
from warpfold.tracing.trace import Trace, as_array, described
from warpfold.tracing.traced import Traced, is_masked


def _holds_masked(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return any(map(_holds_masked, value))
    return is_masked(without_labels(value))


def kind_of(*operands: Any) -> Kind:
    """Masks come off first, so a masked complex array needs nothing of its own."""
    if _holds_masked(operands):
        return masked_steps
    return complex_steps


def stacked(items: Any) -> Any:
    """Nested lists as one masked array. NumPy's own conversion drops masks."""
    if isinstance(items, list | tuple) and _holds_masked(items):
        return np.ma.stack([stacked(item) for item in items])
    return items if isinstance(items, np.ma.MaskedArray) else as_array(items)


def slots_of(value: Any) -> list[Any]:
    """The plain real arrays that a value is read through, in the order of their slots."""
    if _holds_masked(value):
        data, *mask = data_and_mask(stacked(value))
        return [*slots_of(data), *mask]
    if library := library_of(value):
        if is_float8(described(value).dtype):
            return [library.to_bytes(value)]
        return [library.to_ticks(value) if holds_times(value) else library.to_pairs(value)]
    array = value if as_resident(value) else as_array(value)
    if holds_times(array):
        return [to_ticks(array)]
    if is_float8(array.dtype):
        return [array.view(np.uint8)]
    return [to_pairs(array) if is_complex(array.dtype) else array]


def entered(trace: Trace, value: Any, *, is_argument: bool) -> Traced:
    """The stand-in for a masked, complex, time or float8 value that is not traced yet."""
    if isinstance(value, list | tuple):
        value = stacked(value)
    if not is_argument and is_masked(value) and value is np.ma.masked:
        # It has no dtype of its own to force on what stands beside it.
        value = np.ma.MaskedArray(False, True, BOOL)
    given, value = value, without_labels(value)
    if holds_times(value) and is_masked(value):
        raise TypeError(f"a masked array of {value.dtype} is not supported: fill it with NaT")
    if is_argument or given is not value:
        sources = trace.arguments_for(given, lambda _: slots_of(value))
    else:
        sources = [trace.captured(array) for array in slots_of(value)]
    numbers, *mask = (Traced(trace, source, is_argument=is_argument) for source in sources)
    if holds_times(value):
        return Times(numbers, value.dtype)
    dtype = (value if is_masked(value) else described(value)).dtype
    data = Complex.of_pairs(numbers) if is_complex(dtype) else numbers
    data = decoded(numbers, dtype) if is_float8(dtype) else data
    if not is_masked(value):
        return data
    if given is not value:
        trace.nullable_masks.update(x.node for x in mask)
    return Masked.like(value, data, mask[0] if mask else None)
