"""The reasons why a step runs in NumPy though it has a rule, each with what would help."""

from __future__ import annotations

import math
import operator
from collections.abc import Container
from typing import Any, NoReturn

import numpy as np

from warpfold.arrays.libraries import library_of
from warpfold.frontends.numpy.filtered import Filtered
from warpfold.fusing.effects import IN_PLACE, name_of
from warpfold.fusing.layouts import shape_at_most
from warpfold.fusing.recording import Recording
from warpfold.fusing.standins import LAZY, SIMPLE
from warpfold.fusing.step import Step
from warpfold.fusing.writability import write_obstacle
from warpfold.graph.dtypes import is_float8, is_numeric, is_time
from warpfold.tracing.errors import cannot_compile
from warpfold.tracing.traced import Traced

#: NumPy takes these views of a real array at no cost, and kernels read any strides.
STRIDED_VIEWS = frozenset(("sliding_window_view", "as_strided", "diagonal"))
#: The casts of NumPy and torch. Any other step on float8 might round to it, as no kernel does.
_CASTS = frozenset(("astype", "to", "type", "float", "double", "half", "bfloat16"))
#: A `Traced` has its own error for each of these.
_CONVERSIONS = (bool, int, float, complex, operator.index, np.asarray)

IN_LOOP = "a loop of small steps", "Write it with whole arrays, reductions and scans."
_FLOAT_ERRORS = (
    "a step under an np.errstate that raises",
    "Kernels report no floating-point errors: test the result instead.",
)
_PYTHON_BOOL = "a step on the result of any() or all()", "Use x.any() or x.all()."
_FLOAT8 = "a step on float8 other than a cast", "Convert it to float32 first."
_FOREIGN = "a step on another library's array", "Pass it as an argument, or use its NumPy values."


def can_be_read(array: Any) -> bool:
    """Whether kernels take a real array of this dtype."""
    is_for_statistics = is_time(array.dtype) or is_float8(array.dtype)
    return is_numeric(array.dtype) or (type(array) is np.ndarray and is_for_statistics)


def has_real_base(step: Step, recording: Recording) -> bool:
    """Whether the array under a strided view is real, or is worth computing for its windows."""
    cell = step.cells[0]
    is_plain = cell.kind is np.ndarray and isinstance(cell.inner, Traced)
    is_worth_storing = step.name == "sliding_window_view" and recording.is_numpys
    return type(cell.root.value) is np.ndarray or (is_plain and is_worth_storing)


def obstacle(
    step: Step, recording: Recording, is_strict: bool, wants_float_errors: bool
) -> tuple[str, str] | None:
    """Why a kernel would not give what NumPy gives for this step, if there is a reason."""
    if step.name not in _CASTS and any(is_float8(cell.dtype) for cell in step.cells):
        return _FLOAT8
    if wants_float_errors:
        return _FLOAT_ERRORS
    if any(cell.kind is bool for cell in step.cells):
        return _PYTHON_BOOL
    if not recording.is_numpys:
        return None
    if any(type(x) not in SIMPLE and type(x) not in LAZY and library_of(x) for x in step.args):
        return _FOREIGN
    for target in step.targets:
        if refusal := write_obstacle(recording, target, is_strict=is_strict):
            return refusal
    return None


def indexes_little(step: Step) -> bool:
    """Whether it reads or writes one of an array's many parts, and not most, as a stencil does."""
    if step.function not in (operator.getitem, operator.setitem):
        return False
    array, key = step.args[:2]
    items = key if type(key) is tuple else (key,)
    if type(array) not in LAZY or not all(type(x) is slice for x in items):
        return True
    if not all(type(n) in (int, type(None)) for x in items for n in (x.start, x.stop, x.step)):
        return True
    pairs = zip(items, shape_at_most(array._cell), strict=False)
    return math.prod(len(range(n)[x]) / (n or 1) for x, n in pairs if x.step != 0) <= 1 / 2


def is_excused(step: Step, recording: Recording, arguments: Container[int]) -> bool:
    """Whether `strict` lets a refused step run in NumPy. `arguments` has the ids of the call's."""
    targets = [x._cell for x in step.targets if type(x) in LAZY]
    is_store = step.function is operator.setitem or step.function in IN_PLACE
    if is_store and targets and targets[0].root.is_computed:
        return True  # The array was stored only to bound the size of a kernel.
    # Its arrays are not arguments, and got stand-ins only for being large.
    return not recording.home and all(
        step.as_given(x) is not x and id(step.as_given(x)) not in arguments for x in step.lazies
    )


def refuse_demand(function: Any, inner: Any) -> NoReturn:
    """Raises the error that `strict` gives for a function that needs this traced value."""
    if type(inner) is Filtered:
        raise inner.refusal
    if inner is not None and function in _CONVERSIONS:
        function(inner)
    what = f"{name_of(function).strip('_')}() of a value, which needs it as a Python number"
    raise cannot_compile(what, "Do that with the fused function's result.")
