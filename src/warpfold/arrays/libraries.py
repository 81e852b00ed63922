"""Arrays of other libraries: how they enter a trace, and who then runs what it recorded.

No library is imported here. Its adapter is loaded when one of its arrays first appears.
"""

from __future__ import annotations

import abc
import dataclasses
import functools
import importlib
import sys
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np

from warpfold.arrays.resident import as_resident
from warpfold.graph.dtypes import DType, Shape
from warpfold.graph.ops import Node

Function = TypeVar("Function", bound=Callable[..., Any])

#: The packages whose arrays have an adapter of that name in `warpfold.interop`.
ADAPTED = ("torch", "dask", "xarray", "pandas")
#: While this module is not loaded, no call is inside torch.compile.
TORCH_COMPILER = "torch._dynamo"
_ARRAY_PROTOCOLS = ("__array__", "__array_interface__", "__dlpack__", "__cuda_array_interface__")


class Check(NamedTuple):
    """A bool scalar, and what to raise once the kernels have run if it came out true."""

    flag: Node
    message: str
    error: type[Exception] = ValueError


class Call(NamedTuple):
    """A graph, and the array in each slot that its inputs name."""

    results: tuple[Node, ...]
    checks: Sequence[Check]
    arrays: Sequence[Any]
    #: What an error calls the array in a slot, such as "argument x".
    name_of: Callable[[int], str] = "array {}".format


#: Gives a call's results as arrays, 0-d ones too, or raises for a check that failed.
Runner = Callable[[Call], list[Any]]


class Placeholder(NamedTuple):
    """Stands in a slot for an array whose elements are not at hand."""

    dtype: DType
    shape: Shape
    strides: Shape


class Library(abc.ABC):
    """The adapter for one library's arrays. `library(kind)` in its `interop` package gives it."""

    #: For people, such as "PyTorch".
    name: str
    #: Whether it only names the axes of another library's arrays, and so may be used beside that.
    is_labelling = False
    #: Whether its arrays are only their elements, so that a `@gpu.kernel` can take them.
    is_plain = False

    @abc.abstractmethod
    def unwrap(self, value: Any) -> Any:
        """The same memory as an ndarray, a `Resident` or another library's array, if it has any.

        Otherwise a `Placeholder`.
        """

    @abc.abstractmethod
    def run(self, call: Call, held: Mapping[int, Any], inner: Runner) -> list[Any]:
        """Runs a call by `inner` and wraps the results. `held` has its own arrays, by slot."""

    def in_parts(
        self, function: Callable[..., Any], value: Any, keywords: Mapping[str, Any]
    ) -> Any:
        """Runs a named function on each part of an array that has several in memory. Or None."""
        return None

    def namespace_of(self, value: Any) -> str | None:
        """The module whose `asarray` makes such arrays. None if there is no way to make one."""
        return None

    def like(self, model: Any, array: Any) -> Any:
        """A NumPy array as one of the model's kind."""
        return array

    def needs_gradient(self, value: Any) -> bool:
        return False

    def modes(self, value: Any) -> Hashable:
        """The settings, such as autocast, on which steps on this array depend just now."""
        return None

    def assign(self, out: Any, result: Any) -> None:
        """Copy a result, with a cast, into an `out=` argument of this library."""
        raise TypeError(f"out cannot belong to {self.name}: use the result instead")

    def before_write(self, value: Any, name: str) -> None:  # noqa: B027
        """A kernel is about to write to what `unwrap` gave. Raises if the array forbids that."""

    def to_pairs(self, value: Any) -> Any:
        """A complex array as a real one of this library, with a new last axis: real, imaginary.

        A view, where the library has one. It enters the trace in the complex array's place.
        """
        raise TypeError(f"complex {self.name} arrays are not supported: pass their two parts")

    def from_pairs(self, value: Any) -> Any:
        """The reverse, for a result of `run`. Only the outermost library of a result is asked."""
        raise TypeError(f"complex {self.name} results are not supported: return their two parts")

    def to_bytes(self, value: Any) -> Any:
        """A float8 array as a uint8 view, which enters the trace in its place."""
        raise TypeError(f"float8 {self.name} arrays are not supported: convert them to float32")

    def to_ticks(self, value: Any) -> Any:
        """An array of dates or time spans as an int64 one, which enters the trace in its place."""
        raise TypeError(f"{self.name} arrays of dates or time spans are not supported")

    def from_ticks(self, value: Any, dtype: DType) -> Any:
        """The reverse, for a result of `run`."""
        raise TypeError(f"dates or time spans cannot be combined with a {self.name} array")


#: Puts labels on a result. It can be pickled, and holds no elements of any argument.
Labeller = Callable[[Any], Any]


class LabellingLibrary(Library):
    """A library that labels another's arrays. Labels are put on each result after the run."""

    is_labelling = True

    def run(self, call: Call, held: Mapping[int, Any], inner: Runner) -> list[Any]:
        return inner(call)

    @abc.abstractmethod
    def labellers(
        self, held: Mapping[int, Any], name_of: Callable[[int], str]
    ) -> Callable[[Sequence[Node], bool], Labeller]:
        """A function that gives the `Labeller` of a result, or raises for misaligned arguments.

        It takes the result's parts, and whether those are only positions to look up in another
        array.
        """

    @abc.abstractmethod
    def after_reduction(self, value: Any, axis: Any, keepdims: bool) -> Labeller:
        """The `Labeller` for a reduction of this array that has no graph, as an accumulator's."""

    @abc.abstractmethod
    def common_labels(self, earlier: Any, later: Any, axis: Any, what: str) -> Any:
        """`earlier`, less the labels that `later` contradicts. Their kept axes must be alike."""


def without_labels(value: Any) -> Any:
    library = library_of(value)
    return library.unwrap(value) if library and library.is_labelling else value


class LazyLibrary(Library):
    """A library whose `run` computes nothing: its arrays stand for work that is done later."""

    @abc.abstractmethod
    def explain(self, call: Call, held: Mapping[int, Any]) -> str:
        """What `run` would set up, for people."""

    @abc.abstractmethod
    def look_up(self, labels: Any, key: Sequence[Any]) -> Any:
        """`labels[key]`, where the key holds results of `run`."""

    @abc.abstractmethod
    def computed(self, results: Sequence[Any]) -> Sequence[Any]:
        """Results of `run` as NumPy's, with the work that they share done once."""


def lazy_library_of(value: Any) -> LazyLibrary | None:
    """The lazy library of an array, or of the array that it wraps. Or None."""
    return next((x for x in unwrapped(value)[1] if isinstance(x, LazyLibrary)), None)


@dataclasses.dataclass
class Unsuitable(Exception):
    """An adapter's refusal while tracing. It becomes `error`, with the argument's name in front."""

    error: type[Exception]
    problem: str
    concerns: Callable[[Any], bool]


def is_array(value: Any) -> bool:
    """Whether it is an array of any library."""
    is_scalar = isinstance(value, np.generic | type)
    return not is_scalar and any(hasattr(type(value), name) for name in _ARRAY_PROTOCOLS)


def holds_times(value: Any) -> bool:
    """Whether it is an array of dates or time spans, of any library."""
    return getattr(getattr(value, "dtype", None), "kind", "f") in "Mm"


@functools.lru_cache(maxsize=256)
def _adapter(package: str, kind: type) -> Library:
    found: Library = importlib.import_module(f"warpfold.interop.{package}").library(kind)
    return found


def library_of(value: Any) -> Library | None:
    """An array's adapter. None for NumPy's, CuPy's, a `DeviceArray`, and what is no array."""
    if isinstance(value, np.ndarray | int | float) or not is_array(value):
        return None
    kind: type = type(value)
    for base in kind.__mro__:
        if (package := base.__module__.partition(".")[0]) in ADAPTED:
            return _adapter(package, kind)
    is_on_host = hasattr(kind, "__dlpack__") and not as_resident(value)
    return _adapter("dlpack", kind) if is_on_host else None


def unwrapped(value: Any) -> tuple[Any, dict[Library, Any]]:
    """What lies inside every library's wrapping, and the array of each on the way."""
    layers = {}
    while library := library_of(value):
        layers[library], value = value, library.unwrap(value)
    return value, layers


def never_compiled_by_torch(function: Function) -> Function:
    """Inside torch.compile, a call of it breaks the graph and runs as it does outside."""

    @functools.wraps(function)
    def call(*args: Any, **keywords: Any) -> Any:
        if TORCH_COMPILER not in sys.modules:
            return function(*args, **keywords)
        from warpfold.arrays.dynamo import call_uncompiled

        return call_uncompiled(function, args, keywords)

    return cast(Function, call)
