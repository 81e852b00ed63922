"""`wf.scan`, and NumPy's cumulative functions."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol, Self
from typing import cast as typed

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from warpfold.api.arguments import complex_if_wanted
from warpfold.api.entry import Inputs, entry
from warpfold.api.reduction import EVERY_ELEMENT, Selection
from warpfold.api.statistics import inputs_of
from warpfold.graph import views
from warpfold.graph.dispatch import implements
from warpfold.graph.dtypes import BOOL, DType, is_float
from warpfold.graph.errors import cannot_compile
from warpfold.graph.functions import as_traced, broadcast_to, concatenate, full_like
from warpfold.graph.nodes import Node, cast, constant, node
from warpfold.graph.rearranging import resized
from warpfold.graph.traced import Traced, is_weak
from warpfold.graph.ufuncs import elementwise
from warpfold.reducers.algebra import Nodes, Running
from warpfold.reducers.custom import Operations, Reducer, custom_running
from warpfold.reducers.running import builtin_running

_BITWISE = ("bitwise_and", "bitwise_or", "bitwise_xor")
_NAMES = ("sum", "prod", "min", "max", "logsumexp", "any", "all", *_BITWISE)
#: Each ufunc's statistic, and whether it skips NaN.
_UFUNCS: dict[np.ufunc, tuple[str, bool]] = {
    np.add: ("sum", False),
    np.multiply: ("prod", False),
    np.minimum: ("min", False),
    np.maximum: ("max", False),
    np.fmin: ("min", True),
    np.fmax: ("max", True),
    np.logaddexp: ("logsumexp", False),
    np.logical_and: ("all", False),
    np.logical_or: ("any", False),
    np.logical_xor: ("bitwise_xor", False),
    **{getattr(np, name): (name, False) for name in _BITWISE},
}
#: What an exclusive scan of floats starts from, where its reducer's identity would not do.
_FLOAT_STARTS = {"sum": 0.0, "min": np.inf, "max": -np.inf}


class _Scanning(Selection):
    """A selection along one axis, whose statistics have a value at every element."""

    def __init__(
        self,
        inputs: Sequence[Traced],
        axis: int | None,
        where: Any = True,
        *,
        skipna: bool = False,
        out: Traced | None = None,
        exclusive: bool = False,
        reverse: bool = False,
    ) -> None:
        if isinstance(axis, Sequence) and not isinstance(axis, str):
            raise TypeError(f"a scan runs along one axis, not {axis!r}")
        super().__init__(inputs, axis, True, where, skipna=skipna, out=out)
        self._is_flat = axis is None or not self.domain
        self._axis = 0 if self._is_flat else self.axes[0]
        self._is_exclusive, self._is_reversed = bool(exclusive), bool(reverse)

    def _as_laid_out(self, x: Traced) -> Traced:
        """An array over the inputs, in the shape of the results."""
        spread = broadcast_to(x, self.domain)
        return spread.reshape(-1) if self._is_flat else spread

    def in_kind(self) -> Self:
        scanning: Any = self
        if len(self.inputs) > len(self.operands):
            from warpfold.api.kinds.complex import ComplexSelection

            scanning = ComplexSelection(self)
        if self.gives_masked:
            from warpfold.api.kinds.masked import MaskedScanning

            masks = [self._as_laid_out(x.missing) for x in self.operands if x.missing is not None]
            scanning = MaskedScanning(scanning, masks)
        return typed(Self, scanning)

    def _flipped(self, source: Node) -> Node:
        taken = [range(extent) for extent in source.shape]
        taken[self._axis] = taken[self._axis][::-1]
        return views.sliced(tuple(taken)).of(source) if self._is_reversed else source

    def _arranged(self, source: Node) -> Node:
        """The elements in the order that the scan takes them."""
        source = views.broadcast_to(source, self.domain)
        return self._flipped(
            views.reshaped(self.domain, -1).of(source) if self._is_flat else source
        )

    def _scans(
        self, name: str, results: Nodes, elements: Sequence[Node], parameters: Sequence[Node]
    ) -> list[Traced]:
        """The first of the `elements` is the mask."""
        args = tuple(map(self._arranged, elements))
        scans = (
            node("scan", (*args, *parameters), x.dtype, args[0].shape, Running(name, x, self._axis))
            for x in results
        )
        return [Traced(self.trace, self._flipped(source)) for source in scans]

    def _for_each_line(self, initial: Any, dtype: DType) -> Node:
        """A number, or an array that lacks the scanned axis or has it with length 1."""
        if initial is None or isinstance(initial, str):
            raise TypeError(f"initial must be a number or an array, not {initial!r}")
        given = self._exactly(initial, dtype)
        kept = (1,) if self._is_flat else self.shape
        others = kept[: self._axis] + kept[self._axis + 1 :]
        wanted = kept if len(given.shape) == len(kept) else others
        try:
            return views.View("reshape", kept).of(views.broadcast_to(given, wanted))
        except ValueError:
            raise ValueError(
                f"initial has shape {given.shape}, but the scan needs one value for each of its "
                f"lines, which have shape {others}"
            ) from None

    def _exactly(self, initial: Any, dtype: DType) -> Node:
        """Floats may round it, and bool takes its truth. Integers must hold it as it is."""
        if dtype.kind not in "iu":
            return self._plain_node("initial", initial, dtype)
        message = f"initial has a value that the scan's dtype, {dtype}, cannot hold"
        if is_weak(initial):
            if not np.iinfo(dtype).min <= initial <= np.iinfo(dtype).max or initial % 1:
                raise ValueError(f"{message}: {initial}")
            return self._plain_node("initial", initial, dtype)
        given = Traced(self.trace, self._plain_node("initial", initial, None))
        held = given.astype(dtype)
        if not np.can_cast(given.dtype, dtype):
            back = held.astype(given.dtype) if is_float(given.dtype) else held
            self.fail_if(back != given, message)
        return held.node

    def _started(self, name: str, result: DType, x: Node, initial: Any) -> Traced:
        mask = self.mask
        if name == "sum" and self.is_masked:
            # What is left out counts as +0, as in np.nancumsum.
            x, mask = elementwise("where", (mask, x, constant(0, x.dtype)), x.dtype), EVERY_ELEMENT
        if initial is None and self._is_exclusive and is_float(result):
            initial = _FLOAT_STARTS.get(name)
        start: tuple[Node, ...] = ()
        if initial is not None:
            x, value = cast(x, result), self._for_each_line(initial, result)
            start = (self._is_taken(name, value), value)
        results = builtin_running(
            name, x.dtype, result, mask is not EVERY_ELEMENT, bool(start), self._is_exclusive
        )
        return self._scans(name, results, [mask, x], start)[0]

    def named(self, name: str, dtype: Any = None, initial: Any = None) -> Traced:
        if name not in _NAMES:
            raise ValueError(
                f"{name!r} has no running form: use {', '.join(sorted(_NAMES))}, or a wf.Reducer"
            )
        if name in ("sum", "prod"):
            return self.accumulate(name, dtype, initial)
        if name == "logsumexp":
            return self.real(name, dtype, initial)
        if name in _BITWISE:
            return self.bitwise(name, dtype, initial)
        result = BOOL if name in ("any", "all") else self._result_dtype(dtype, self.x.dtype)
        return self._started(name, result, cast(self.x, result), initial)

    def custom(self, reducer: Reducer, initial: Any = None) -> Any:
        fields = () if initial is None else Operations(reducer).fields(initial, "initial")
        results, parameters, pack = custom_running(
            reducer,
            self.trace,
            [source.dtype for source in self.inputs],
            fields,
            self._for_each_line,
            is_masked=self.is_masked,
            is_exclusive=self._is_exclusive,
        )
        return pack(self._scans("Reducer", results, [self.mask, *self.inputs], parameters))


def scan(
    x: Any,
    statistic: str | np.ufunc | Reducer,
    axis: int | None = None,
    *,
    exclusive: bool = False,
    reverse: bool = False,
    initial: Any = None,
    where: Any = True,
    skipna: bool = False,
) -> Any:
    """A running statistic: at each element, that of the elements up to it.

    Args:
        x: An array. For a `Reducer`, also a tuple of arrays that broadcast together.
        statistic: One of sum, prod, min, max, logsumexp, any, all, bitwise_and, bitwise_or and
            bitwise_xor; or a NumPy ufunc, for its `accumulate`; or a `Reducer`.
        axis: The axis to run along. By default the array is flattened first.
        exclusive: Whether each element is left out of its own result.
        reverse: Whether to start at the end of the axis.
        initial: What comes before the first element: a number, or an array with one for each
            line. For a `Reducer` it is a state, with such a value in each field.
        where: A mask of the elements to take. The others repeat the result before them.
        skipna: Whether to leave out NaN.
    """
    if isinstance(statistic, Reducer) and isinstance(x, tuple):
        x = Inputs(inputs_of(x, statistic))
    return _scan(x, statistic, axis, exclusive, reverse, initial, where, skipna)


@entry()
def _scan(
    x: Any,
    statistic: Any,
    axis: int | None,
    exclusive: bool,
    reverse: bool,
    initial: Any,
    where: Any,
    skipna: bool,
) -> Any:
    dtype = None
    if isinstance(statistic, np.ufunc):
        statistic, skips_nan, x, dtype = _as_statistic(statistic, x, None)
        skipna = skipna or skips_nan
    if not isinstance(statistic, Reducer):
        x = complex_if_wanted(x, None, initial)
    inputs = x if isinstance(x, Inputs) else [x]
    scanning = _Scanning(
        inputs, axis, where, skipna=skipna, exclusive=exclusive, reverse=reverse
    ).in_kind()
    if isinstance(statistic, Reducer):
        return scanning.custom(statistic, initial)
    if not isinstance(statistic, str):
        raise TypeError(f"statistic must be a name, a ufunc or a Reducer, not {statistic!r}")
    return scanning.named(statistic, dtype, initial)


def _as_statistic(ufunc: np.ufunc, x: Traced, dtype: Any) -> tuple[str, bool, Traced, Any]:
    """The statistic's name, whether it skips NaN, and its input and dtype."""
    if ufunc not in _UFUNCS:
        raise cannot_compile(
            f"np.{ufunc.__name__}.accumulate", "If it is associative, give wf.scan a wf.Reducer."
        )
    if ufunc is np.logaddexp and dtype is None:
        dtype = ufunc.resolve_dtypes((x.dtype, x.dtype, None))[-1]
    if ufunc is np.logical_xor:
        x, dtype = x.astype(BOOL), BOOL
    return *_UFUNCS[ufunc], x, dtype


@implements("accumulate")
def _ufunc_accumulate(
    ufunc: np.ufunc, array: Any, axis: int = 0, dtype: Any = None, out: tuple[Any] | None = None
) -> Traced:
    target = out[0] if out else None
    array, *_ = as_traced(array, *([target] if isinstance(target, Traced) else []))
    if not array.ndim:
        raise TypeError("cannot accumulate on a scalar")
    if axis is None and array.ndim > 1:
        raise ValueError("accumulate does not allow multiple axes")
    name, skipna, array, dtype = _as_statistic(ufunc, array, dtype)
    scanning = _Scanning(
        [complex_if_wanted(array, dtype, target)], axis, skipna=skipna, out=target
    ).in_kind()
    return scanning.delivered(scanning.named(name, dtype))


class _Cumulative(Protocol):
    def __call__(
        self, a: Any, axis: int | None = None, dtype: Any = None, out: Any = None
    ) -> Any: ...


def _cumulative(name: str, summary: str) -> _Cumulative:
    def cumulative(a: Any, axis: int | None = None, dtype: Any = None, out: Any = None) -> Any:
        a = complex_if_wanted(a, dtype, out)
        scanning = _Scanning([a], axis, skipna=name.startswith("nan"), out=out).in_kind()
        return scanning.delivered(scanning.named(name.partition("cum")[2], dtype))

    cumulative.__name__ = cumulative.__qualname__ = name
    cumulative.__doc__ = f"{summary}. Takes the arguments of `numpy.{name}`."
    return entry(getattr(np, name))(cumulative)


cumsum = _cumulative("cumsum", "The running sum")
cumprod = _cumulative("cumprod", "The running product")
nancumsum = _cumulative("nancumsum", "The running sum, skipping NaN")
nancumprod = _cumulative("nancumprod", "The running product, skipping NaN")


def _array_api_form(name: str, identity: int) -> Callable[..., Traced]:
    def cumulative(
        x: Traced,
        *,
        axis: int | None = None,
        dtype: Any = None,
        out: Any = None,
        include_initial: bool = False,
    ) -> Traced:
        if axis is None and x.ndim > 1:
            raise ValueError("For arrays which have more than one dimension ``axis`` is required.")
        scanning = _Scanning([complex_if_wanted(x, dtype, out)], axis, out=out).in_kind()
        result = scanning.named(name, dtype)
        if include_initial:
            at = normalize_axis_index(axis or 0, result.ndim)
            start = full_like(result, identity, shape=resized(result, at, 1))
            result = concatenate([start, result], at)
        return scanning.delivered(result)

    return cumulative


implements(np.cumulative_sum)(_array_api_form("sum", 0))
implements(np.cumulative_prod)(_array_api_form("prod", 1))
