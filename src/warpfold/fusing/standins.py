"""What a fused function gets in the place of an array. To Python it looks like the real one."""

from __future__ import annotations

import functools
import math
import operator
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from warpfold.graph.dtypes import Array, DType, Shape
from warpfold.tracing.nesting import PLAIN, map_leaves
from warpfold.tracing.traced import is_masked

#: A source line that has run this often on small arrays is in a loop, where a step costs less in
#: NumPy than to record.
LOOP_LENGTH = 8
#: Under this many elements, NumPy runs a step in less time than recording it takes.
SMALL = 1 << 14

#: The operands that need no stand-in.
SIMPLE = PLAIN | {slice, complex, *(np.dtype(x).type for x in "?bhilqBHILQefdFD")}
#: Python's operators, by the names of their special methods.
ARITHMETIC = "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift".split()  # noqa: SIM905
COMPARISONS, UNARY = ("lt", "le", "gt", "ge", "eq", "ne"), ("neg", "pos", "abs", "invert")

Keywords = Mapping[str, Any]


class Owner(Protocol):
    """The fused call that a stand-in belongs to."""

    is_strict: bool

    def apply(self, function: Any, args: Sequence[Any], keywords: Keywords = ...) -> Any: ...
    def demand(self, function: Any, args: Sequence[Any]) -> Any: ...
    def real(self, values: Any) -> Any: ...
    def shape_of(self, cell: Cell) -> Shape: ...
    def attribute(self, holder: Any, name: str) -> Any: ...
    def store_attribute(self, holder: Any, name: str, value: Any) -> None: ...


class ViewStep(NamedTuple):
    """The call that made a view, to be made again in NumPy once the arrays are real."""

    base: Cell
    function: Callable[..., Any]
    #: With cells in the place of stand-ins.
    args: Any
    keywords: Any
    #: Which of the call's results it is.
    place: int
    #: Whether it only may share memory, which recorded writes cannot follow.
    is_link: bool = False


class Fill(NamedTuple):
    """An array that holds one value all over, as from np.zeros."""

    value: Array
    shape: Shape

    def array(self, order: Any) -> Array:
        if any(self.value.tobytes()):
            return np.full(self.shape, self.value, order=order)
        # Its pages cost nothing until they are touched.
        return np.zeros(self.shape, self.value.dtype, order)


class Foreign:
    """What a dialect knows of a pending value of its library."""

    #: For a value that is put together, as a frame is of columns: nested stand-ins and constants.
    parts: Any = None
    needs_gradient = False

    def finished(self, computed: Any) -> Any:
        """The value, from what the kernels gave or else from the real `parts`."""
        return computed


class Cell:
    """The state of one array in a fused call. It is *pending* until it has a `value`.

    A view keeps its base's cell, but not its stand-in, so an array that Python can no longer reach
    need not be stored.
    """

    __slots__ = (
        *("dtype", "fill", "foreign", "handle", "inner", "is_computed", "is_shadow"),
        *("is_writeable", "kind", "listeners", "ndim", "owner", "strides", "value", "view"),
    )

    def __init__(self, owner: Owner, kind: type, dtype: DType, ndim: int) -> None:
        #: `kind` is the class of the real thing, such as np.ndarray or np.float32.
        self.owner, self.kind, self.dtype, self.ndim = owner, kind, dtype, ndim
        self.value: Any = None
        #: While it is pending, its `Traced`, `Labels` or `Filtered`.
        self.inner: Any = None
        self.view: ViewStep | None = None
        #: Its constant, until it is first written or computed.
        self.fill: Fill | None = None
        #: The strides that NumPy would give it, as in `layouts.Strides`.
        self.strides: tuple[int, ...] | None = ()
        self.is_writeable = True
        #: Whether its value was made in this call.
        self.is_computed = False
        #: Whether Python would hold the value itself, if the call were not being taped.
        self.is_shadow = False
        self.foreign: Foreign | None = None
        #: Each is called once the cell has its value.
        self.listeners: tuple[Callable[[], None], ...] = ()
        self.handle: weakref.ref[Lazy]

    def set(self, value: Any) -> None:
        self.value, self.inner, self.view, self.fill = value, None, None, None
        self.is_computed = True
        if is_masked(value):  # A scalar may turn out to be `np.ma.masked`.
            self.kind, self.dtype = type(value), value.dtype
        for listener in self.listeners:
            listener()

    @property
    def may_be_masked(self) -> bool:
        """Whether only its value can tell if it is one of NumPy's scalars, or `np.ma.masked`."""
        return is_masked(self.inner) and issubclass(self.kind, np.generic)

    def real_view(self) -> Any:
        """Its value or, for a pending view, that view of the real array under it."""
        if not (view := self.view):
            return self.value
        args, keywords = map_arguments(Cell.real_view, Cell, (view.args, view.keywords))
        made = view.function(*args, **keywords)
        return made[view.place] if isinstance(made, tuple | list) else made

    @property
    def has_parts(self) -> bool:
        return self.foreign is not None and self.foreign.parts is not None

    @property
    def order(self) -> str:
        """The memory order in which to allocate its fill."""
        return "F" if self.strides else "C"

    @property
    def root(self) -> Cell:
        """The cell whose memory it shares."""
        cell = self
        while cell.view:
            cell = cell.view.base
        return cell


class Method(NamedTuple):
    """Calls the method of this name on its first argument, be that traced or real."""

    name: str

    def __call__(self, array: Any, /, *args: Any, **keywords: Any) -> Any:
        return getattr(array, self.name)(*args, **keywords)


class BoundMethod(functools.partial[Any]):
    """A stand-in's method."""


def bound_method(array: Lazy, name: str) -> BoundMethod:
    return BoundMethod(_call_method, Method(name), array)


def _call_method(method: Method, array: Lazy, /, *args: Any, **keywords: Any) -> Any:
    return array._cell.owner.apply(method, (array, *args), keywords)


class Lazy:
    """Hands every operation to its call, which records it or runs it on the real array."""

    __slots__ = ("__weakref__", "_cell")
    _cell: Cell
    __array_priority__ = 100
    # Above a DataFrame's, whose operators then leave `frame + lazy` to ours.
    __pandas_priority__ = 5000

    @staticmethod
    def of(cell: Cell) -> Lazy:
        is_scalar = issubclass(cell.kind, np.generic | bool)
        kind = LazyForeign if cell.foreign else LazyScalar if is_scalar else LazyArray
        lazy = object.__new__(kind)
        object.__setattr__(lazy, "_cell", cell)
        cell.handle = weakref.ref(lazy)
        return lazy

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """The real value's class, so that `isinstance` answers as for that."""
        return self._cell.kind

    @property
    def dtype(self) -> DType:
        value = self._cell.value
        return value.dtype if isinstance(value, np.ndarray) else self._cell.dtype

    @property
    def shape(self) -> Shape:
        return self._cell.owner.shape_of(self._cell)

    @property
    def ndim(self) -> int:
        return self._cell.value.ndim if type(self._cell.value) is np.ndarray else self._cell.ndim

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self.size * self.itemsize

    def __getattr__(self, name: str) -> Any:
        kind = self._cell.kind
        if not issubclass(kind, np.ndarray | np.generic) and hasattr(np.ndarray, name):
            kind = np.ndarray  # Other libraries' arrays have NumPy's methods here.
        if name == "device" and issubclass(self._cell.kind, np.ndarray | np.generic):
            return "cpu"
        if name == "__array_namespace__":
            return np.empty(0).__array_namespace__
        member = getattr(kind, name, None)
        # NumPy would take these before `__array__`, and then not hold the array that they describe.
        is_hidden = name in ("__array_interface__", "__array_struct__")
        has_no_others = kind in (np.ndarray, bool) or issubclass(kind, np.generic)
        if is_masked(self._cell.inner):
            member, has_no_others = getattr(np.ma.MaskedArray, name, None), False
        if is_hidden or (member is None and (has_no_others or name.startswith("__"))):
            raise AttributeError(f"{self._cell.kind.__name__!r} object has no attribute {name!r}")
        if callable(member):
            return bound_method(self, name)
        return self._cell.owner.apply(getattr, (self, name))

    def __setattr__(self, name: str, value: Any) -> None:
        self._cell.owner.apply(setattr, (self, name, value))

    def __dir__(self) -> list[str]:
        return dir(self._cell.kind)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **keywords: Any) -> Any:
        function = ufunc if method == "__call__" else getattr(ufunc, method)
        return self._cell.owner.apply(function, inputs, keywords)

    def __array_function__(self, function: Any, types: Any, args: Any, keywords: Any) -> Any:
        return self._cell.owner.apply(function, args, keywords)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        return np.array(self._cell.owner.demand(np.asarray, (self,)), dtype, copy=copy)

    def __getitem__(self, key: Any) -> Any:
        return self._cell.owner.apply(operator.getitem, (self, key))

    def __divmod__(self, other: Any) -> Any:
        return self._cell.owner.apply(divmod, (self, other))

    def __rdivmod__(self, other: Any) -> Any:
        return self._cell.owner.apply(divmod, (other, self))

    def __copy__(self) -> Any:
        return self._cell.owner.apply(Method("__copy__"), (self,))

    def __deepcopy__(self, memo: Any) -> Any:
        return self.__copy__()

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self._cell.owner.demand(Method("__reduce_ex__"), (self, protocol))


class LazyArray(Lazy):
    __slots__ = ()
    __hash__ = None  # type: ignore[assignment]

    def __len__(self) -> int:
        if not self.ndim:
            raise TypeError("len() of unsized object")
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        may_compute = issubclass(self._cell.kind, np.ndarray) and not self._cell.owner.is_strict
        if may_compute and (not self.ndim or len(self) > LOOP_LENGTH):
            rows: Iterator[Any] = self._cell.owner.demand(iter, (self,))
            return rows
        return (self[at] for at in range(len(self)))

    def __setitem__(self, key: Any, value: Any) -> None:
        self._cell.owner.apply(operator.setitem, (self, key, value))

    def __delitem__(self, key: Any) -> None:
        self._cell.owner.demand(operator.delitem, (self, key))

    def __contains__(self, value: Any) -> Any:
        return self._cell.owner.demand(operator.contains, (self, value))

    def __buffer__(self, flags: int) -> memoryview:
        """Python asks for this from 3.12."""
        return memoryview(self.__array__())


class LazyScalar(Lazy):
    __slots__ = ()
    __iter__ = None

    def __round__(self, digits: int | None = None) -> Any:
        owner = self._cell.owner
        if not hasattr(self._cell.kind, "__round__"):
            raise TypeError(f"type {self._cell.kind.__name__} doesn't define __round__ method")
        return (
            owner.demand(round, (self,)) if digits is None else owner.apply(round, (self, digits))
        )


class LazyForeign(Lazy):
    """A tensor, a Series or the like. Its dialect gives all its attributes."""

    __slots__ = ()
    __hash__ = object.__hash__

    def __getattr__(self, name: str) -> Any:
        if name in ("__array_interface__", "__array_struct__"):
            raise AttributeError(name)
        return self._cell.owner.attribute(self, name)

    def __setattr__(self, name: str, value: Any) -> None:
        self._cell.owner.store_attribute(self, name, value)

    def __len__(self) -> int:
        length: int = self._cell.owner.apply(len, (self,))
        return length

    def __iter__(self) -> Iterator[Any]:
        items: Iterator[Any] = iter(self._cell.owner.apply(iter, (self,)))
        return items

    __setitem__, __contains__ = LazyArray.__setitem__, LazyArray.__contains__

    def __delitem__(self, key: Any) -> None:
        self._cell.owner.apply(operator.delitem, (self, key))

    def __round__(self, *digits: Any) -> Any:
        return self._cell.owner.apply(round, (self, *digits))

    def __deepcopy__(self, memo: Any) -> Any:
        return self._cell.owner.apply(Method("__deepcopy__"), (self, memo))

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, args: Any, keywords: Any = None) -> Any:
        found: list[Lazy] = []
        map_arguments(found.append, Lazy, (args, keywords))
        return found[0]._cell.owner.apply(function, args, keywords or {})


for _name in ("dtype", "shape", "ndim", "size", "itemsize", "nbytes"):
    setattr(LazyForeign, _name, property(operator.methodcaller("__getattr__", _name)))


def _step(function: Any) -> Callable[..., Any]:
    return lambda self, *others: self._cell.owner.apply(function, (self, *others))


def _reflected(function: Any) -> Callable[..., Any]:
    return lambda self, other: self._cell.owner.apply(function, (other, self))


def _demanding(function: Any) -> Callable[..., Any]:
    return lambda self, *others: self._cell.owner.demand(function, (self, *others))


for _name in ARITHMETIC:
    setattr(Lazy, f"__{_name}__", _step(getattr(operator, f"__{_name}__")))
    setattr(Lazy, f"__r{_name}__", _reflected(getattr(operator, f"__{_name}__")))
    for _kind in (LazyArray, LazyForeign):
        setattr(_kind, f"__i{_name}__", _step(getattr(operator, f"__i{_name}__")))
for _name in (*COMPARISONS, *UNARY):
    setattr(Lazy, f"__{_name}__", _step(getattr(operator, _name)))
_function: Any
for _function in (bool, int, float, complex, operator.index, repr, str, format):
    setattr(Lazy, f"__{_function.__name__}__", _demanding(_function))
for _function in (hash, math.trunc, math.floor, math.ceil):
    setattr(LazyScalar, f"__{_function.__name__}__", _demanding(_function))

LAZY = frozenset((LazyArray, LazyScalar, LazyForeign))


def map_arguments(convert: Callable[[Any], Any], kind: Any, tree: Any) -> Any:
    """A copy of a call's nested arguments or results, with the leaves of this class converted."""
    own = type(tree)
    if own in PLAIN:
        return tree
    if own is list and PLAIN.issuperset(map(type, tree)):
        return tree.copy()
    if own is tuple or own is list:
        return own([x if type(x) in PLAIN else map_arguments(convert, kind, x) for x in tree])
    if own is dict:
        return {key: map_arguments(convert, kind, x) for key, x in tree.items()}
    if issubclass(own, tuple) or hasattr(own, "__dataclass_fields__"):
        return map_leaves(lambda x: convert(x) if issubclass(type(x), kind) else x, tree)
    return convert(tree) if issubclass(own, kind) else tree


def as_call(values: Sequence[Any], keywords: Keywords) -> tuple[Sequence[Any], Keywords]:
    """Splits a call's values into arguments, and the last ones under the names of `keywords`."""
    count = len(values) - len(keywords)
    return values[:count], dict(zip(keywords, values[count:], strict=True))
