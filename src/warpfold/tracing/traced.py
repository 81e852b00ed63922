"""The stand-in for an ndarray that a fused function computes with."""

from __future__ import annotations

import contextlib
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from warpfold.graph import ops, views
from warpfold.graph.dtypes import BOOL, DType, NotNumbers, NotPlain, Shape, numeric, supported
from warpfold.graph.nodes import cast, constant, elementwise
from warpfold.graph.ops import Node, Slices
from warpfold.graph.shapes import stand_in
from warpfold.tracing import indices, writes
from warpfold.tracing.errors import cannot_compile
from warpfold.tracing.protocols import NumpyProtocols
from warpfold.tracing.trace import Trace
from warpfold.tracing.writes import Alias


class Traced(NumpyProtocols):
    """Holds the node of an array's present value. A write replaces it, also in aliases."""

    __slots__ = ("_base", "_base_node", "_node", "_source", "_view", "is_argument", "trace")

    def __init__(self, trace: Trace, source: Node, *, is_argument: bool = False) -> None:
        self.trace = trace
        self.is_argument = is_argument
        self._node: Node | None = source
        self._base: Traced | None = None
        self._base_node: Node
        #: What the base held when the view was taken, which tells how NumPy would lay it out.
        self._source: Node
        self._view: Alias

    @property
    def node(self) -> Node:
        if self._base is not None:
            self._follow_bases()
        if self._node is None:
            raise cannot_compile(
                "a read after a write to a reshape that NumPy might have copied",
                "Call .copy() on the reshaped array, or write before reshaping.",
            )
        return self._node

    def _follow_bases(self) -> None:
        """Recomputes this view's node after any write to its bases, outermost first."""
        chain = [self]
        while chain[-1]._base is not None:
            chain.append(chain[-1]._base)
        source = chain.pop()._node
        for view in reversed(chain):
            if source is None:
                view._node = None
            elif source is not view._base_node:
                view._base_node = source
                is_sure = writes.surely_aliases(self.trace, view._source, view._view)
                view._node = writes.seen_through(source, view._view) if is_sure else None
            source = view._node

    @property
    def root(self) -> Traced:
        """The array whose memory it shares."""
        return self if self._base is None else self._base.root

    def path_from(self, base: Traced) -> list[tuple[Alias, Shape]] | None:
        """The views that lead from `base` to it, each with its shape. None if none do."""
        if self is base:
            return []
        before = None if self._base is None else self._base.path_from(base)
        return None if before is None else [*before, (self._view, self.shape)]

    @property
    def is_sure_alias(self) -> bool:
        """False for a view through a reshape that NumPy might have copied."""
        base = self._base
        return base is None or (
            base.is_sure_alias and writes.surely_aliases(self.trace, self._source, self._view)
        )

    def is_scalar(self) -> bool:
        """NumPy's scalars are immutable: `+=` only rebinds the name, and a view is a copy."""
        return not (self.shape or self.is_argument or (self._base is not None and self._base.shape))

    def viewed(self, view: Alias) -> Traced:
        source = self.node
        result = Traced(self.trace, writes.seen_through(source, view), is_argument=self.is_argument)
        if self.is_scalar():
            return result
        result._base, result._view = self, view
        result._base_node = result._source = source
        return result

    def store(self, value: Node) -> None:
        """Overwrite every element, here and in the arrays that this one is a view of."""
        if self.is_argument:
            raise cannot_compile(
                "a write to an argument",
                "Use `x = x - m` for `x -= m`, or start from x.copy().",
            )
        value = views.broadcast_to(cast(value, self.dtype), self.shape)
        base = self._base
        if base is None:
            self.trace.writes.append((value, self.node))
        elif writes.surely_aliases(self.trace, self._source, self._view):
            base.store(writes.written_through(self.trace, base.node, self._view, value))
            self._base_node = base.node
        else:
            base._forget()
            self._base = None
        self._node = value

    def _forget(self) -> None:
        if self._base is not None:
            self._base._forget()
        self._node = self._base = None

    @property
    def shape(self) -> Shape:
        return self.node.shape

    @property
    def dtype(self) -> DType:
        return self.node.dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self.size * self.itemsize

    @property
    def numbers(self) -> Sequence[Traced]:
        """The plain arrays that hold its values."""
        return (self,)

    @property
    def missing(self) -> Traced | None:
        """Its mask. None if it is known to have no masked element."""
        return None

    @property
    def real(self) -> Traced:
        return self

    @property
    def imag(self) -> Traced:
        return Traced(self.trace, views.broadcast_to(constant(0, self.dtype), self.shape))

    @property
    def T(self) -> Traced:
        return self.transpose()

    @property
    def mT(self) -> Traced:
        result: Traced = self.swapaxes(-1, -2)
        return result

    def conj(self) -> Traced:
        return self

    def conjugate(self) -> Traced:
        return self.conj()

    def with_each_part(self, function: Callable[[Traced], Traced]) -> Traced:
        """Applies the function to the real and the imaginary part apart. A mask is kept."""
        return function(self)

    def astype(
        self,
        dtype: Any,
        order: Any = "K",
        casting: Any = "unsafe",
        subok: bool = True,
        copy: bool = True,
    ) -> Traced:
        dtype = numeric(np.dtype(dtype))
        np.empty(0).copy(order)  # Raises for an invalid order.
        if not np.can_cast(self.dtype, dtype, casting):
            raise TypeError(f"cannot cast from {self.dtype} to {dtype} by the rule '{casting}'")
        if dtype == self.dtype and not copy:
            return self
        # The transposes keep a Fortran-order copy from being taken for one that reshapes in place.
        return converted(self.trace, self.T.T if order == "F" else self, dtype)

    def view(self, dtype: Any) -> Traced:
        if isinstance(dtype, type) and dtype.__name__ == "MaskedArray":
            masked: Traced = self.trace.frontend.rules[np.ndarray.view](self)
            return masked
        dtype = np.dtype(dtype)
        are_numbers = dtype.kind not in "bc" and self.dtype.kind not in "bc"
        are_bits = are_numbers and dtype.itemsize == self.itemsize
        if not are_bits or not dtype.isnative or _is_byte_swapped(self.node):
            raise cannot_compile(f"a view of {self.dtype} as {dtype}", "Take it before the call.")
        return self.viewed(ops.Bitcast(supported(dtype)))

    def transpose(self, *axes: Any) -> Traced:
        stand_in(self.shape).transpose(*axes)
        if len(axes) == 1:
            axes = () if axes[0] is None else np.atleast_1d(axes[0]).tolist()
        order = [axis % self.ndim for axis in axes] or range(self.ndim)[::-1]
        return self.viewed(ops.Transpose(tuple(order)))

    def reshape(self, *shape: Any, order: str = "C", copy: bool | None = None) -> Traced:
        if copy:
            return self.reshape(*shape, order=order).__copy__()
        wanted = stand_in(self.shape).reshape(shape[0] if len(shape) == 1 else shape).shape
        if order == "F":
            return self.T.reshape(wanted[::-1]).T
        if order != "C":
            raise cannot_compile(f"a reshape in order {order!r}", "Use order 'C' or 'F'.")
        return self.viewed(ops.Reshape(wanted))

    def ravel(self, order: str = "C") -> Traced:
        shape = self.reshape(-1, order=order).shape
        return (self.T if order == "F" else self).viewed(writes.Ravel(shape))

    def flatten(self, order: str = "C") -> Traced:
        return self.reshape(-1, order=order).__copy__()

    def fill(self, value: Any) -> None:
        self[...] = value

    def __getitem__(self, key: Any) -> Traced:
        if not indices.is_basic(key):
            picked: Traced = self.trace.frontend.rules[operator.getitem](self, key)
            return picked
        slices, shape = indices.basic_index(self.shape, key)
        result = self.viewed(ops.Slice(slices)).viewed(ops.Reshape(shape))
        is_view = shape or key is ... or (isinstance(key, tuple) and ... in key)
        return result if is_view and indices.gives_view(key) else Traced(self.trace, result.node)

    def __setitem__(self, key: Any, value: Any) -> None:
        with contextlib.suppress(NotPlain):
            return self._assign(key, value)
        return self.trace.frontend.kind_of(self, key, value).assign(self, key, value)

    def _assign(self, key: Any, value: Any) -> None:
        given = node_of(self.trace, value, self.node.dtype)
        is_mask = getattr(key, "dtype", None) == BOOL
        # The axes of the value that lie along the selected rows.
        leading = max(len(given.shape) - self.ndim + key.ndim, 0) if is_mask else 0
        if is_mask and math.prod(given.shape[:leading]) == 1:
            mask = node_of(self.trace, key, BOOL)
            if mask.shape != self.shape[: len(mask.shape)]:
                raise IndexError(f"boolean index of shape {mask.shape} does not match {self.shape}")
            mask = views.reshape(mask, (*mask.shape, *[1] * (self.ndim - len(mask.shape))))
            row = views.reshape(given, given.shape[leading:])
            views.broadcast_to(row, self.shape)
            self.store(elementwise("where", mask, row, self.node))
            return
        if not indices.is_basic(key):
            self.trace.frontend.rules[operator.setitem](self, key, given)
            return
        slices, shape = indices.basic_index(self.shape, key)
        given = writes.spread_over(given, shape, slices)
        if not self._is_own_view(value, slices, shape):
            self.store(writes.with_slices_set(self.trace, self.node, slices, given))

    def _is_own_view(self, value: Any, slices: Slices, shape: Shape) -> bool:
        """`d[1:] += 1` ends by storing the view, which has been written through, to itself."""
        middle = value._base if type(value) is Traced and value.shape == shape else None
        if middle is None or not isinstance(value._view, ops.Reshape):
            return False
        return middle._base is self and middle._view == ops.Slice(slices)

    def __len__(self) -> int:
        return len(stand_in(self.shape))

    def __iter__(self) -> Iterator[Traced]:
        return (self[position] for position in range(len(self)))

    def __repr__(self) -> str:
        return f"Traced({self.dtype}{list(self.shape)})"

    def __copy__(self) -> Traced:
        return Traced(self.trace, self.node)

    def __deepcopy__(self, memo: Any) -> Traced:
        return self.__copy__()


def _is_byte_swapped(source: Node) -> bool:
    op = views.under_views(source).op
    return isinstance(op, ops.Input) and op.is_swapped


def trace_of(*values: Any) -> Trace | None:
    """The trace that the traced values among these belong to, if there are any."""
    found = None
    for value in values:
        if isinstance(value, Traced):
            found = found or value.trace
            _require_member(found, value)
    return found


def _require_member(trace: Trace, value: Traced) -> None:
    if value.trace is not trace or not trace.is_open:
        raise cannot_compile(
            "a traced value from another call",
            "Return it from its fused function, or pass it as an argument.",
        )


def is_weak(value: Any) -> bool:
    """Whether this is a Python scalar, which takes its dtype from the arrays beside it."""
    return type(value) in (int, float, bool)


def is_masked(value: Any) -> bool:
    """Whether this is a masked array, traced or not. numpy.ma is slow to import."""
    return isinstance(value, Traced | np.ndarray) and hasattr(type(value), "filled")


def node_of(trace: Trace, value: Any, dtype: DType | None = None) -> Node:
    """The node for anything array-like, cast to `dtype` if one is given."""
    if isinstance(value, Traced):
        _require_member(trace, value)
        source = value.node
    elif dtype is not None and is_weak(value):
        return trace.scalar(value, dtype)
    else:
        source = trace.captured(value)
    return source if dtype is None else cast(source, dtype)


def traced(trace: Trace, value: Any, *, is_argument: bool = False) -> Traced:
    """The stand-in for anything array-like, which was passed in or which the function holds."""
    if isinstance(value, Traced):
        return value
    try:
        source = trace.argument(value) if is_argument else trace.captured(value)
    except NotPlain:
        pass
    except NotNumbers:
        if not is_argument:  # A rule for numbers has met it.
            raise
    else:
        return Traced(trace, source, is_argument=is_argument)
    compound: Traced = trace.frontend.enter(trace, value, is_argument=is_argument)
    return compound


def converted(trace: Trace, value: Any, dtype: DType) -> Traced:
    """Anything array-like as a new array of this dtype."""
    try:
        return Traced(trace, node_of(trace, value, supported(dtype)))
    except NotPlain:
        pass
    compound: Traced = trace.frontend.kind_of(value).converted(trace, value, dtype)
    return compound
