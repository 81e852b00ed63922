"""What a driver supplies."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from warpfold.devices.errors import DeviceError as DeviceError
from warpfold.graph.dtypes import Array
from warpfold.ir.core import Operation
from warpfold.ir.dialects.gpu.threads import Triple as Triple
from warpfold.plan.grid.traits import Traits
from warpfold.targets.gpu.source import Source


class View(NamedTuple):
    """A memref argument: part of a device's memory. Its numbers count elements."""

    #: What `allocate` or `upload` gave.
    memory: Any
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


class Compiled(NamedTuple):
    """A driver's handle for a kernel, and the source that it came from."""

    handle: Any
    source: Source


#: Starts a kernel again, given its first arguments: the memory of each view, or a scalar.
Launcher = Callable[[Sequence[Any]], None]


class Device(ABC):
    """Work is done in the order that it is asked for. Only `download` has to wait for it."""

    name: str
    #: The hardware or the stand-in, as messages name it.
    description: str
    traits: Traits

    @property
    def key(self) -> Hashable:
        """Equal for the devices that can launch each other's kernels."""
        return self

    @abstractmethod
    def allocate(self, size: int) -> Any:
        """Memory of this many bytes, which may be 0, aligned to at least 16."""

    @abstractmethod
    def upload(self, data: Array) -> Any:
        """New memory that holds a copy of these contiguous bytes."""

    @abstractmethod
    def download(self, memory: Any, into: Array) -> None:
        """Fill these contiguous bytes from the start of the memory."""

    @abstractmethod
    def compile(self, module: Operation, *, index_bits: int) -> Any:
        """Compile a module that has one kernel, with a `known_block_size`. It may be rewritten.

        A device that goes through source gives a `Compiled`.
        """

    @abstractmethod
    def launch(self, kernel: Any, grid: Triple, arguments: Sequence[View | np.generic]) -> None:
        """Start a kernel on a grid that is not empty, with a value for each of its arguments."""

    def launcher(self, kernel: Any, grid: Triple, arguments: Sequence[Any]) -> Launcher:
        """A function that repeats this launch. A driver overrides it to do most work only once."""

        def launch(first: Sequence[Any]) -> None:
            pairs = zip(arguments, first, strict=False)
            given = [x._replace(memory=y) if isinstance(x, View) else y for x, y in pairs]
            self.launch(kernel, grid, [*given, *arguments[len(first) :]])

        return launch
