"""The numbers and vectors that a kernel computes with, which follow NumPy's rules for dtypes.

Arithmetic is traced as in `wf.fuse`, one call at a time, and emitted at once.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NoReturn

import numpy as np

from warpfold.frontends.numpy.table import NUMPY
from warpfold.generate import casts
from warpfold.generate.scope import Level, Scope
from warpfold.graph.dtypes import BOOL, FLOAT64, INT64, DType, Shape, supported
from warpfold.graph.nodes import leaf
from warpfold.graph.ops import Node
from warpfold.ir import build, types
from warpfold.ir.dialects import cf, vector
from warpfold.ir.value import Value
from warpfold.tracing.trace import ConstantTrace
from warpfold.tracing.traced import Traced

_COMPARISONS = {
    np.equal: "eq",
    np.not_equal: "ne",
    np.less: "lt",
    np.less_equal: "le",
    np.greater: "gt",
    np.greater_equal: "ge",
}
_LOGICAL = (np.bitwise_and, np.bitwise_or, np.bitwise_xor, np.invert)
#: The NumPy functions, other than ufuncs, that work element by element.
_ELEMENTWISE = (
    *(np.where, np.clip, np.round, np.around, np.nan_to_num, np.isclose, np.sinc, np.fix),
    *(np.isposinf, np.isneginf, np.astype, np.copy, np.zeros_like, np.ones_like, np.full_like),
    *(np.select, np.result_type),
)


def _floor_remainder(a: Value, b: Value) -> Value:
    return a - build.apply("arith.floordivsi", a, b) * b


#: Python's integer arithmetic, on values of type index.
_INDEX_OPS: dict[Any, Callable[..., Value]] = {
    np.add: operator.add,
    np.subtract: operator.sub,
    np.multiply: operator.mul,
    np.negative: operator.neg,
    np.bitwise_and: operator.and_,
    np.bitwise_or: operator.or_,
    np.bitwise_xor: operator.xor,
    np.left_shift: operator.lshift,
    np.right_shift: operator.rshift,
    np.remainder: _floor_remainder,
    np.floor_divide: lambda a, b: build.apply("arith.floordivsi", a, b),
    np.minimum: lambda a, b: build.apply("arith.minsi", a, b),
    np.maximum: lambda a, b: build.apply("arith.maxsi", a, b),
    **{ufunc: partial(build.compare, name) for ufunc, name in _COMPARISONS.items()},
}


@dataclass(frozen=True)
class Kind:
    """What is known of a variable before the kernel runs."""

    dtype: DType
    shape: Shape = ()
    #: Whether it is a Python bool, int or float, which takes the dtype of what it meets.
    is_weak: bool = False

    @property
    def type(self) -> types.Number:
        is_index = self.is_weak and self.dtype == INT64
        return types.shaped(self.shape, types.index if is_index else casts.element_type(self.dtype))

    def __str__(self) -> str:
        name = type(self.dtype.type(0).item()).__name__ if self.is_weak else str(self.dtype)
        return f"a {self.shape} vector of {name}" if self.shape else f"a number of type {name}"


WEAK_BOOL, WEAK_INT, WEAK_FLOAT = (Kind(dtype, is_weak=True) for dtype in (BOOL, INT64, FLOAT64))
_PYTHON_KINDS: dict[type, Kind] = {bool: WEAK_BOOL, int: WEAK_INT, float: WEAK_FLOAT}


class Variable(np.lib.mixins.NDArrayOperatorsMixin):
    """A number or a vector that each thread has its own of when the kernel runs."""

    def __init__(self, value: Value, dtype: DType, *, is_weak: bool = False) -> None:
        self.value, self.dtype, self.shape = value, dtype, value.shape
        self.kind = Kind(dtype, value.shape, is_weak)

    @classmethod
    def of_kind(cls, value: Value, kind: Kind) -> Variable:
        return cls(value, kind.dtype, is_weak=kind.is_weak)

    def __repr__(self) -> str:
        return f"<{self.kind}>"

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def astype(self, dtype: Any) -> Variable:
        return converted(self, Kind(supported(np.dtype(dtype)), self.shape))

    def view(self, dtype: Any) -> Any:
        return compute(lambda x: x.view(dtype), self.astype(self.dtype))

    def copy(self) -> Variable:
        return self

    def item(self) -> Variable:
        """As a Python number, which takes the dtype of what it meets."""
        return converted(self, _PYTHON_KINDS[type(self.dtype.type(0).item())])

    def bit_count(self) -> Variable:
        return converted(np.bitwise_count(require_integer(self)), WEAK_INT)

    def clip(self, *bounds: Any) -> Any:
        return compute(np.clip, self, *bounds)

    def reshape(self, *shape: Any) -> Variable:
        shape = np.broadcast_to(False, self.shape).reshape(*shape).shape
        return Variable(build.emit(vector.ShapeCastOp(self.value, shape)).res, self.dtype)

    def transpose(self, *axes: Any) -> Variable:
        order = np.broadcast_to(False, range(self.ndim)).transpose(*axes).shape
        return Variable(build.emit(vector.TransposeOp(self.value, order)).res, self.dtype)

    T = property(transpose)

    def position(self, key: Any) -> list[Value | int]:
        """Indices into the leading dimensions of a vector."""
        indices = key if isinstance(key, tuple) else (key,)
        if len(indices) > self.ndim:
            raise IndexError(f"{self.kind} cannot take {len(indices)} indices")
        pairs = zip(indices, self.shape, strict=False)
        return [as_index(x) if isinstance(x, Variable) else _within(x, n) for x, n in pairs]

    def __getitem__(self, key: Any) -> Variable:
        return Variable(build.extract(self.value, *self.position(key)), self.dtype)

    def __setitem__(self, key: Any, value: Any) -> NoReturn:
        raise TypeError("a vector cannot be changed in place: use v = vector.insert(x, v, index)")

    def __len__(self) -> int:
        return len(np.broadcast_to(False, self.shape))

    def __iter__(self) -> Iterator[Variable]:
        return (self[at] for at in range(len(self)))

    def __bool__(self) -> NoReturn:
        raise TypeError(
            "this function branches on a value that is known only when the kernel runs: "
            "use np.where, np.minimum or np.maximum there, or an `if` in the kernel"
        )

    def __index__(self) -> NoReturn:
        raise TypeError(
            "this needs a constant, but the value is known only when the kernel runs. "
            "Globals, keyword-only parameters and loops over tuples give constants"
        )

    __int__ = __float__ = __index__

    def __array__(self, dtype: Any = None, copy: Any = None) -> NoReturn:
        raise TypeError(
            "an ordinary array cannot hold, or be indexed by, a value of the running kernel: "
            "pass the array as an argument, or use gpu.private or vector.from_elements"
        )

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **keywords: Any) -> Any:
        if method != "__call__":
            raise TypeError(f"np.{ufunc.__name__}.{method} does not work in a kernel")
        if not all(map(is_number, inputs)):
            return NotImplemented
        # Numbers and vectors are values: `x += 1` rebinds the name.
        if keywords.get("out", (None,))[0] is inputs[0]:
            del keywords["out"]
        return compute(ufunc, *inputs, **keywords)

    def __array_function__(self, function: Any, kinds: Any, args: Any, keywords: Any) -> Any:
        if function not in _ELEMENTWISE:
            raise TypeError(
                f"np.{function.__name__} does not work in a kernel. Elementwise functions do, and "
                "warpfold.vector and warpfold.gpu have reductions over vectors and threads"
            )
        if function is np.where:
            args = (truth(args[0]), *args[1:])
        return compute(function, *args, **keywords)


def _within(position: Any, extent: int) -> int:
    if isinstance(position, slice) or not -extent <= operator.index(position) < extent:
        raise IndexError(f"{position} is not an index into a dimension of {extent}")
    return operator.index(position) % extent


def is_number(value: Any) -> bool:
    is_array = isinstance(value, np.generic | np.ndarray) and not value.ndim
    return is_array or isinstance(value, Variable | int | float)


def kind_of(number: Any) -> Kind:
    if isinstance(number, Variable):
        return number.kind
    if not is_number(number):
        raise TypeError(f"expected a number, not {describe(number)}")
    return _PYTHON_KINDS.get(type(number)) or Kind(supported(np.asarray(number).dtype))


def describe(value: Any) -> str:
    if isinstance(value, tuple):
        return f"a tuple of {len(value)}"
    return str(kind_of(value)) if is_number(value) else f"{value!r:.60}"


def common_kind(kinds: Sequence[Kind]) -> Kind:
    dtype = np.result_type(*(x.dtype.type(0).item() if x.is_weak else x.dtype for x in kinds))
    shape = np.broadcast_shapes(*(kind.shape for kind in kinds))
    return Kind(dtype, shape, all(kind.is_weak for kind in kinds))


def converted(number: Any, kind: Kind) -> Variable:
    """Any number, cast as `astype` would and broadcast."""
    given = kind_of(number)
    if not isinstance(number, Variable):
        exact = np.array(number, kind.dtype) if given.is_weak else np.asarray(number)
        with np.errstate(all="ignore"):
            value = build.constant(exact.astype(kind.dtype).item(), kind.type)
        return Variable.of_kind(value, kind)
    if given == kind:
        return number
    if np.broadcast_shapes(given.shape, kind.shape) != kind.shape:
        raise TypeError(f"expected {kind}, not {given}")
    value = number.value
    if given == WEAK_INT:
        value = build.cast("index_cast", value, types.i64)
    if given.dtype != kind.dtype:
        value = casts.convert(value, given.dtype, kind.dtype)
    if kind == WEAK_INT:
        value = build.cast("index_cast", value, types.index)
    return Variable.of_kind(build.broadcast(value, kind.shape), kind)


def strong(number: Any) -> Variable:
    """The number with a dtype of its own: a Python int becomes int64, and a float float64."""
    kind = kind_of(number)
    return converted(number, Kind(kind.dtype, kind.shape))


def require_integer(number: Any) -> Any:
    if not is_number(number) or (kind := kind_of(number)).dtype.kind not in "iu" or kind.shape:
        raise TypeError(f"expected an integer, not {describe(number)}")
    return number


def python_int(number: Any) -> Any:
    """An integer as a Python int, so that arithmetic on it cannot wrap in a narrow dtype."""
    return number.item() if isinstance(require_integer(number), Variable) else int(number)


def as_index(number: Any) -> Value:
    return converted(require_integer(number), WEAK_INT).value


def weak_int(value: Value) -> Variable:
    return Variable.of_kind(value, WEAK_INT)


def truth(value: Any) -> Variable | bool:
    if not isinstance(value, Variable):
        return bool(value)
    return value if value.dtype == BOOL else converted(value, Kind(BOOL, value.shape))


def python_bool(value: Any) -> Variable | bool:
    """`bool(value)`. Two of these add up to 2, where NumPy's bools would give True."""
    holds = truth(value)
    return holds if isinstance(holds, bool) or holds.shape else converted(holds, WEAK_BOOL)


def _require_whole_power(exponent: Any) -> None:
    """Refuse a negative power of an integer: Python would give a float, and NumPy raises."""
    message = "an integer cannot be raised to a negative power: make it a float first"
    if not isinstance(exponent, Variable):
        if exponent < 0:
            raise ValueError(message)
    elif exponent.dtype.kind == "i" and not exponent.shape:
        build.emit(cf.AssertOp((exponent >= 0).value, message))


def _numbers_in(parts: Any) -> list[Any]:
    if isinstance(parts, tuple | list):
        return [number for part in parts for number in _numbers_in(part)]
    return [parts] if is_number(parts) else []


def compute(function: Callable[..., Any], *args: Any, **keywords: Any) -> Any:
    """An elementwise NumPy function of variables and constants."""
    kinds = [kind_of(number) for number in _numbers_in([args, list(keywords.values())])]
    common = common_kind(kinds)
    if common == WEAK_BOOL and function not in _LOGICAL:
        common = WEAK_INT
    if function is np.power and common.dtype.kind in "iu":
        _require_whole_power(args[1])
    if common == WEAK_INT and function in _INDEX_OPS and not keywords:
        value = _INDEX_OPS[function](*(converted(x, WEAK_INT).value for x in args))
        return Variable.of_kind(value, WEAK_BOOL if function in _COMPARISONS else WEAK_INT)
    # A Python int keeps its whole value where the result does not have to fit the other's dtype.
    is_exact = common.dtype.kind in "iu" and (function in _COMPARISONS or function is np.divide)
    trace = ConstantTrace(NUMPY)
    inputs: dict[Node, Value] = {}

    def stand_in(part: Any) -> Any:
        if isinstance(part, tuple | list):
            return [stand_in(item) for item in part]
        if not isinstance(part, Variable):
            return part
        takes_common = part.kind.is_weak and not is_exact and part.dtype != BOOL
        dtype = common.dtype if takes_common or common.is_weak else part.dtype
        source = leaf("argument", dtype, len(inputs))
        inputs[source] = converted(part, Kind(dtype, common.shape)).value
        return Traced(trace, source)

    def emitted(result: Any) -> Any:
        if not isinstance(result, Traced):
            return tuple(map(emitted, result)) if isinstance(result, tuple) else result
        scope = Scope(None, Level.ELEMENT, common.shape, inputs.__getitem__, {})
        variable = Variable(scope.values([result.node])[0], result.dtype)
        weak = Kind(result.dtype, is_weak=True)
        stays_weak = common.is_weak and weak in _PYTHON_KINDS.values()
        return converted(variable, weak) if stays_weak else variable

    return emitted(function(*stand_in(args), **{k: stand_in(x) for k, x in keywords.items()}))
