"""What the rules for masked arrays share: their operands, and whether a result has a mask."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from warpfold.compound.base import spread
from warpfold.compound.masked import Masked, MaskOptions
from warpfold.graph import ops
from warpfold.graph.dtypes import BOOL, DType
from warpfold.graph.nodes import postorder
from warpfold.graph.ops import Node, Nodes
from warpfold.graph.views import as_slice
from warpfold.tracing.errors import TraceError, cannot_compile
from warpfold.tracing.primitives import full_like
from warpfold.tracing.traced import Traced, is_masked, trace_of, traced


class Undecided(Exception):
    """A result's class or dtype depends on whether this scalar is masked, or array has a mask."""

    def __init__(self, operand: Masked) -> None:
        self.operand = operand


class Linked(NamedTuple):
    """A result that may share memory with the first operand, though kernels compute it apart."""

    result: Traced
    #: Given the real result and the real operand, gives the result that shares what it should.
    link: Callable[[Any, Any], Any]


def refusal(what: str) -> TraceError:
    return cannot_compile(what, "Use a method or a function of np.ma that compiles, or x.filled().")


def is_ordinary(value: Any) -> bool:
    """Whether it is a real masked array that the rules hold for. `@` can make a misshapen one."""
    if not (is_masked(value) and type(value) is np.ma.MaskedArray and value.ndim):
        return False
    mask = value.mask
    has_plain_mask = mask is np.ma.nomask or (
        type(mask) is np.ndarray and mask.shape == value.shape
    )
    return has_plain_mask and type(value.data) is np.ndarray


def require_ordinary(value: Any) -> None:
    if value is not np.ma.masked and not is_ordinary(value):
        raise refusal("a masked array of a subclass, or with no axes")


def operands(*values: Any) -> list[Masked]:
    """Each value as a masked array. A Python scalar gets its default dtype, as in numpy.ma."""
    trace = trace_of(*values)
    if trace is None:
        raise refusal("a call whose masked array is no operand")
    given = (x if isinstance(x, Traced) or x is np.ma.masked else np.asarray(x) for x in values)
    arrays = (traced(trace, x, is_argument=True) for x in given)
    return [x if isinstance(x, Masked) else Masked(x, None, MaskOptions()) for x in arrays]


def data_of(value: Any) -> Any:
    return value.data if is_masked(value) else value


def mask_array(x: Masked) -> Traced:
    return full_like(x.numbers[0], False, BOOL) if x.missing is None else x.missing


def options_of(*values: Any) -> MaskOptions:
    """The options of the first value that is masked."""
    first = next(filter(is_masked, values), None)
    return first.options if isinstance(first, Masked) else MaskOptions()


def cast_options(options: MaskOptions, dtype: DType) -> MaskOptions:
    """The options, with their fill value cast to this dtype."""
    if options.fill_value is None:
        return options
    with np.errstate(all="ignore"):
        fill_value = np.asarray(options.fill_value).astype(dtype)
    return options._replace(fill_value=fill_value, dtype=dtype)


def inherited(options: MaskOptions, dtype: DType) -> MaskOptions:
    """The options that a result of this dtype gets. Only some NumPy versions cast the fill."""
    if options.dtype is None or options.dtype == dtype:
        return options
    arrays: list[Any] = [np.ma.MaskedArray(np.empty(0, x)) for x in (options.dtype, dtype)]
    arrays[0]._fill_value = options.fill_value
    arrays[1]._update_from(arrays[0])
    return options._replace(fill_value=arrays[1]._fill_value, dtype=dtype)


def built(
    data: Traced, mask: Traced | None, options: MaskOptions, witnesses: Nodes | None = ()
) -> Masked:
    """A new array. With None for `witnesses`, its mask shrinks to `nomask` if nothing is masked."""
    options = inherited(options, data.dtype)
    if mask is None:
        return Masked(data.__copy__(), None, options)
    mask = spread(mask, data.shape)
    if witnesses is None:
        witnesses = () if surely_masks(mask) else (mask.node,)
    return Masked(data.__copy__(), mask, options, witnesses)


def witnesses_of(arrays: Sequence[Masked]) -> Nodes:
    """The witnesses of a result that has a mask if one of these has. A scalar's is its mask."""
    groups = [x.witnesses if x.ndim else (x.missing.node,) for x in arrays if x.missing is not None]
    return tuple(dict.fromkeys(x for group in groups for x in group)) if all(groups) else ()


def decided(x: Masked) -> Masked:
    """Returns the array, or raises `Undecided` if its data decide whether it has a mask."""
    if x.witnesses:
        raise Undecided(x)
    return x


def surely_masks(mask: Traced) -> bool:
    """Whether it includes a real mask with an element set, which spares the kernels a search."""

    def taken_in(x: Node) -> Nodes:
        is_whole = isinstance(x.op, ops.Broadcast | ops.Reshape | ops.Transpose)
        is_union = isinstance(x.op, ops.Elementwise) and x.op.function == "bitwise_or"
        return x.args if is_whole or is_union else ()

    def is_set(x: Node) -> bool:
        key: Any = ...
        if isinstance(x.op, ops.Slice):
            key = tuple(map(as_slice, x.op.taken))
            (x,) = x.args
        array = mask.trace.arrays[x.op.slot] if isinstance(x.op, ops.Input) else None
        return type(array) is np.ndarray and bool(array[key].any())

    return bool(mask.size) and any(map(is_set, postorder([mask.node], taken_in)))
