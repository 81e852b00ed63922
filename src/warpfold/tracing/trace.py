"""A trace gathers the arrays and scalars that one call hands to its kernels."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable
from typing import Any, NoReturn

import numpy as np

from warpfold.arrays.libraries import Check, Library, Placeholder, library_of, unwrapped
from warpfold.arrays.resident import Resident, as_resident
from warpfold.graph import ops
from warpfold.graph.dtypes import Array, DType, not_unmasked, supported
from warpfold.graph.nodes import constant, node
from warpfold.graph.ops import Node
from warpfold.subnormals import with_subnormals
from warpfold.tracing.errors import cannot_compile
from warpfold.tracing.frontend import Frontend

PLAIN_ARRAYS = (np.ndarray, np.memmap, np.recarray)
_SCALARS = (bool, int, float, complex, np.generic)
_FLOAT32_LEAST, _FLOAT16_MAX = 2.0**-126, 65504
_RELEASED = np.zeros(0)


def as_array(value: Any) -> Array:
    """An ndarray for the value, without a copy. Refuses types whose meaning would be lost."""
    if type(value) is np.ndarray:
        return value
    _refuse_foreign(value)
    return np.asarray(value)


def described(value: Any) -> Any:
    """An ndarray, `Resident` or `Placeholder` with the value's dtype, shape and strides."""
    value = unwrapped(value)[0]
    if isinstance(value, Resident | Placeholder):
        return value
    return as_resident(value) or as_array(value)


def _refuse_foreign(value: Any) -> None:
    if isinstance(value, list | tuple):
        if not all(issubclass(kind, _SCALARS) for kind in set(map(type, value))):
            for item in value:
                if library := library_of(item):
                    raise TypeError(
                        f"a list of {library.name} arrays is not supported: stack them into one"
                    )
                _refuse_foreign(item)
    elif isinstance(value, np.ndarray) and hasattr(value, "mask") and hasattr(value, "filled"):
        raise not_unmasked()
    elif isinstance(getattr(value, "trace", None), Trace):
        np.asarray(value)  # A traced value has its own error.
    elif type(value) not in PLAIN_ARRAYS and not isinstance(value, (*_SCALARS, range)):
        kind = f"{type(value).__module__}.{type(value).__qualname__}".removeprefix("builtins.")
        has_gradient = getattr(value, "requires_grad", None) is True
        way_out = "x.detach().numpy()" if has_gradient else "np.asarray(x)"
        raise TypeError(
            f"{kind} is not supported, as it is no array that warpfold knows. "
            f"If its plain values are all you need, pass {way_out}"
        )


def slot_of(source: Node) -> int:
    return source.expect(ops.Input).slot


def typed_scalar(value: Any, dtype: DType) -> Array:
    if not value or _FLOAT32_LEAST <= abs(value) <= _FLOAT16_MAX:
        return np.array(value, dtype)
    with np.errstate(over="ignore"), with_subnormals():
        return np.array(value, dtype)


class Trace:
    """Turns concrete values into input nodes. Kernels read them when the trace is over."""

    can_check = True
    #: False where the call is for a device that only emulates it.
    has_float64 = True
    #: Whether a step that is refused then runs in NumPy. If so, rules refuse what it does faster.
    has_fallback = False
    #: Whether its graph serves only these arrays, so that a rule may look at their elements.
    is_single_use = False
    #: Whether an array was passed that lies on a GPU, and one that lies on the host.
    has_residents = has_host_arrays = False

    def __init__(self, frontend: Frontend) -> None:
        self.frontend = frontend
        self.arrays: list[Array] = []
        self.checks: list[Check] = []
        self.is_open = True
        #: Each other library's arrays, by slot.
        self.held: dict[Library, dict[int, Any]] = {}
        #: What an array holds after each write, and what it held before, whose layout it keeps.
        self.writes: list[tuple[Node, Node]] = []
        #: Masks that stand for `pd.NA`, as does any mask that is computed from one.
        self.nullable_masks: set[Node] = set()
        #: Work that steps on the same nodes share, such as bounded labels or their count.
        self.shared: dict[Hashable, Any] = {}
        self._known: dict[int, tuple[Any, Node]] = {}
        self._read_through: dict[int, tuple[Any, list[Any]]] = {}

    def __call__(self, *args: Any, **keywords: Any) -> NoReturn:
        """Refuses `x.trace()`, which reaches here since a stand-in's `trace` is this object."""
        raise cannot_compile("ndarray.trace", "Use x[np.arange(n), np.arange(n)].sum().")

    def scalar(self, value: Any, dtype: DType) -> Node:
        """A Python scalar, as a run-time argument of the given dtype."""
        return self._input(typed_scalar(value, dtype))

    def once(self, key: Hashable, make: Callable[[], Any]) -> Any:
        """Caches traced work. Each scalar gets a new slot, so work traced twice shares no pass."""
        if key not in self.shared:
            count = len(self.checks)
            self.shared[key] = make(), self.checks[count:]
        value, checks = self.shared[key]
        # A step that is retried has lost the checks of its first try.
        self.checks += [x for x in checks if x not in self.checks]
        return value

    def argument(self, value: Any) -> Node:
        """The input node of an array that was passed in. The traced function cannot write to it."""
        known = self._known.get(id(value))
        if known is None:
            known = self._known[id(value)] = (value, self._input(self._in_place(value)))
        return known[1]

    def arguments_for(self, value: Any, split: Callable[[Any], list[Any]]) -> list[Node]:
        """The input nodes of the plain arrays that a masked or complex argument splits into."""
        if id(value) not in self._read_through:
            self._read_through[id(value)] = (value, split(value))
        sources = [self.argument(array) for array in self._read_through[id(value)][1]]
        if (library := library_of(value)) and library.is_labelling:
            self.held.setdefault(library, {}).update({slot_of(x): value for x in sources})
        return sources

    def _in_place(self, value: Any) -> Any:
        array = value
        if type(value) is not np.ndarray:
            value, layers = unwrapped(value)
            array = described(value)
            supported(array.dtype)  # One that is refused must leave no slot behind.
            for library, own in layers.items():
                self.held.setdefault(library, {})[len(self.arrays)] = own
        if type(array) is Resident:
            self.has_residents = True
            self.has_float64 &= not array.home.device or array.home.device.traits.has_float64
        self.has_host_arrays |= isinstance(value, np.ndarray) and value.ndim > 0
        return array

    def originals(self) -> dict[int, Any]:
        """What the caller gave for each array in a slot, by that array's id."""
        wholes = {id(y): x for x, parts in self._read_through.values() for y in parts}
        pairs = self._known.values()
        return {id(self.arrays[slot_of(x)]): wholes.get(id(value), value) for value, x in pairs}

    def require_float64(self, work: str) -> None:
        if not self.has_float64:
            raise cannot_compile(
                f"{work} in float64 for a device that lacks it",
                "Cast first, with x.astype(np.float32).",
            )

    def captured(self, value: Any) -> Node:
        """The input node of an array-like value that the function holds. An array is not copied."""
        if isinstance(value, np.ndarray) or library_of(value) or as_resident(value):
            return self.argument(value)
        return self._input(as_array(value))

    def keep_only(self, slots: Collection[int]) -> None:
        """Lets go of the arrays in all other slots."""
        self.shared.clear()
        self.arrays = [x if slot in slots else _RELEASED for slot, x in enumerate(self.arrays)]
        self._known = {key: x for key, x in self._known.items() if slot_of(x[1]) in slots}
        self.held = {x: {n: own[n] for n in own if n in slots} for x, own in self.held.items()}
        kept = self._known.keys()
        self._read_through = {
            key: x for key, x in self._read_through.items() if kept >= set(map(id, x[1]))
        }

    def _input(self, array: Array) -> Node:
        dtype, is_swapped = supported(array.dtype), not array.dtype.isnative
        source = node(ops.Input(len(self.arrays), dtype, array.shape, array.strides, is_swapped))
        self.arrays.append(array)
        return source


class ConstantTrace(Trace):
    """A trace of scalar code, whose numbers become constants of the kernel."""

    can_check = False

    def scalar(self, value: Any, dtype: DType) -> Node:
        return constant(typed_scalar(value, dtype), dtype)

    def captured(self, value: Any) -> Node:
        array = as_array(value)
        if array.ndim:
            raise cannot_compile(
                "an array inside a reducer's function",
                "Pass the array to wf.reduce beside the others, and take its elements in `lift`.",
            )
        return self.scalar(array.item(), supported(array.dtype))
