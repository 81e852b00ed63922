"""Asks NumPy how it lays out a step's results, by running the step on tiny arrays."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from warpfold.fusing.effects import positional_names
from warpfold.fusing.layouts import dense, follows, has_gaps, order_of, shape_at_most, strides_of
from warpfold.fusing.standins import LAZY, Cell, Keywords, Lazy, map_arguments
from warpfold.graph.dtypes import is_complex, real_of

_ARITHMETIC = (operator.add, operator.sub, operator.mul, operator.truediv, operator.pow)
#: These may give another order than C for operands in C order.
_OWN_ORDER = (operator.getitem, np.nanquantile, np.nanpercentile, np.cross)


class Miniature:
    """A step on tiny arrays, which runs only if the layout of a result is in doubt."""

    def __init__(
        self, function: Any, args: Sequence[Any], keywords: Keywords, arrays: Sequence[Any]
    ) -> None:
        """`arrays` are the operands' cells, and the real operands. `function` may be None."""
        self._call, self._arrays = (function, args, keywords), arrays
        self._has_words = self._has_order = self.has_swapped = False
        for x in (*args, *keywords.values()):
            if type(x) is str:
                self._has_words = True
                self._has_order |= x in ("C", "F", "A")
                self.has_swapped |= x.startswith(("<", ">"))
            elif issubclass(type(x), np.dtype):
                self.has_swapped |= not x.isnative
        self.has_swapped |= not all(x.dtype.isnative for x in arrays)

    def lay_out(self, cell: Cell, place: int) -> None:
        """Gives a new array the strides, the byte order and the flag that NumPy would give it."""
        if not self.has_swapped and (order := self._plain_order(cell)):
            if order == "F":
                cell.strides = dense(shape_at_most(cell), range(cell.ndim)[::-1])
            return
        made, cell.strides = self._result(place), None if cell.ndim > 1 else ()
        if isinstance(made, np.ndarray) and made.ndim == cell.ndim:
            cell.dtype = cell.dtype if made.dtype.isnative else cell.dtype.newbyteorder()
            if self._has_layouts:
                cell.is_writeable, shape = made.flags.writeable, shape_at_most(cell)
                strides = dense(shape, order_of(made.strides))
                cell.strides = () if follows(strides, shape, "C") else strides

    def gives_array(self) -> bool:
        return isinstance(self._result(0), np.ndarray)

    def converts(self, operand: Lazy, place: int) -> bool:
        """Whether NumPy copies, for a byte order or a layout, an operand that the rule returned."""
        made = self._result(place) if self.has_swapped or self._has_order else None
        if not isinstance(made, np.ndarray | np.generic):
            return False
        own = _miniature(operand).flags
        is_moved = any(made.flags[x] != own[x] for x in ("C_CONTIGUOUS", "F_CONTIGUOUS"))
        is_moved &= self._has_order and self._has_layouts
        return made.dtype.isnative != operand.dtype.isnative or is_moved

    def _plain_order(self, cell: Cell) -> str | None:
        """The order, "C" or "F", in the common cases where NumPy need not be asked."""
        function = self._call[0]
        if function is getattr or function is np.imag or function is np.broadcast_to:
            return None
        if cell.ndim < 2 or sum(n > 1 for n in shape_at_most(cell)) < 2:
            return "C"
        if self._has_words or function in _OWN_ORDER:
            return None
        if not any(strides_of(x) != () for x in self._arrays):
            return "C"
        given = [
            (strides_of(x), shape_at_most(x) if type(x) is Cell else x.shape) for x in self._arrays
        ]
        if all(follows(*x, "C") for x in given):
            return "C"
        is_ufunc = type(function) is np.ufunc and not function.signature
        is_elementwise = is_ufunc or function in _ARITHMETIC
        has_whole = any(shape == shape_at_most(cell) for _, shape in given)
        is_fortran = is_elementwise and has_whole and all(follows(*x, "F") for x in given)
        return "F" if is_fortran else None

    def _result(self, place: int) -> Any:
        return self._results[place] if isinstance(self._results, tuple | list) else self._results

    @property
    def _has_layouts(self) -> bool:
        """Without each operand's, only the byte order of a result can be known."""
        return all(strides_of(x) is not None for x in self._arrays)

    @functools.cached_property
    def _results(self) -> Any:
        is_telling = self._call[0] and (self.has_swapped or self._has_layouts)
        return _on_miniatures(*self._call) if is_telling else None


def _on_miniatures(function: Any, args: Sequence[Any], keywords: Keywords) -> Any:
    """What NumPy gives for tiny arrays that are laid out like the operands. None if it raises."""
    if function is operator.getitem:
        key = args[1] if type(args[1]) is tuple else (args[1],)
        args = args[0], tuple(map(_index_of_miniature, key))
    elif function is np.insert and len(args) > 1:
        args = args[0], 0, *args[2:]
    elif function is np.cross:
        function = _like_cross
    elif function is np.cov:  # It would warn if a miniature had too few observations for its ddof.
        return np.empty((2, 2))
    elif len(args) > 2 and "ddof" in (names := positional_names(function)):
        args = [0 if name == "ddof" else x for name, x in zip(names, args, strict=False)]
    options = {name: x for name, x in keywords.items() if name not in ("ddof", "correction")}
    try:
        args, options = map_arguments(_miniature, object, (tuple(args), options))
        with np.errstate(all="ignore"):
            return function(*args, **options)
    except Exception:
        return None


def _like_cross(
    a: Any, b: Any, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None
) -> Any:
    """An array laid out as `np.cross` would, which warns of a miniature's shortened vectors."""
    vectors = np.empty((2,) * max(np.ndim(a), np.ndim(b)), bool)
    return np.moveaxis(vectors, -1, axisc if axis is None else axis)


def _index_of_miniature(index: Any) -> Any:
    if type(index) is int or isinstance(index, np.integer):
        return 0
    if type(index) is slice:
        return slice(None)
    return np.asarray(index) if type(index) in (list, range) else index


def _miniature(value: Any) -> Any:
    """A tiny array with an operand's layout. Integers are 0, so they are valid as indices."""
    if type(value) not in LAZY and not isinstance(value, np.ndarray):
        return value
    cell = value._cell if type(value) in LAZY else None
    if not value.ndim and (cell is None or cell.value is not None):
        return value if cell is None else cell.value
    # A cast of complex numbers would warn once more.
    dtype = value.dtype
    dtype = real_of(dtype).newbyteorder(dtype.byteorder) if is_complex(dtype) else dtype
    whole = shape_at_most(cell) if cell else value.shape
    shape = tuple(min(n, 3 if len(whole) < 6 else 2) for n in whole)
    strides = strides_of(cell or value) or ()
    order = order_of(strides) if strides else list(range(len(shape)))
    stored = [1 if strides and not strides[axis] else shape[axis] for axis in order]
    made = np.full((*stored, 1 + has_gaps(strides, whole)), dtype.kind not in "iu", dtype)[..., 0]
    made = made.transpose(np.argsort(order))
    made = made if made.shape == shape else np.broadcast_to(made, shape)
    has_mask = hasattr(cell.kind if cell else value, "filled")
    return np.ma.MaskedArray(made, np.zeros_like(made, bool)) if has_mask else made
