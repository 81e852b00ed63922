"""One NVIDIA GPU: its context, its errors and the kernels that are loaded on it."""

from __future__ import annotations

import functools
import hashlib
from array import array
from collections.abc import Sequence
from types import TracebackType
from typing import Any

from warpfold.devices import nvrtc
from warpfold.devices.base import DeviceError, Triple
from warpfold.devices.errors import INSTALL_CUDA, DeviceUnavailableError, out_of_memory
from warpfold.plan.grid.traits import Traits
from warpfold.targets.gpu.source import Source

try:
    from cuda.bindings import driver
except ImportError as error:
    raise DeviceUnavailableError(
        f"the cuda device needs cuda-bindings ({error}). {INSTALL_CUDA}"
    ) from None

__all__ = ["Gpu", "call", "current_ordinal", "driver", "launch", "open_gpu"]


class _DriverError(Exception):
    """A failed call of the driver. The message starts with the driver's name for the failure."""


def call(function: Any, *arguments: Any) -> Any:
    """Call a function of the driver, check its status, and return its other result."""
    answer = function(*arguments)
    if answer[0]:
        raise _DriverError(f"{answer[0].name}: from {function.__name__}")
    return answer[1] if len(answer) > 1 else None


def current_ordinal() -> int:
    """The GPU that this thread works on, or the first."""
    try:
        call(driver.cuInit, 0)
        return int(call(driver.cuCtxGetDevice)) if int(call(driver.cuCtxGetCurrent)) else 0
    except (_DriverError, RuntimeError) as error:
        is_loaded = isinstance(error, _DriverError)
        reason = str(error).partition(":")[0] if is_loaded else "libcuda did not load"
        raise DeviceUnavailableError(
            f"no NVIDIA GPU was found ({reason}). Install NVIDIA's driver, and see that "
            "nvidia-smi lists the GPU and CUDA_VISIBLE_DEVICES does not hide it."
        ) from None


def launch(function: Any, grid: Triple, source: Source, stream: Any, words: Sequence[int]) -> None:
    """Starts a kernel in the current context. Each argument is the low bytes of its word."""
    slots = array("Q", words)
    start = slots.buffer_info()[0]
    table = array("Q", range(start, start + 8 * len(slots), 8))
    sizes = *grid, *source.block, source.dynamic_shared_bytes
    call(driver.cuLaunchKernel, function, *sizes, stream, table.buffer_info()[0], 0)


class Gpu:
    """`with gpu:` makes it current for a while, and turns the driver's errors into ours.

    The context is the primary one, which PyTorch and CuPy use too. Their current device is this
    thread's current context, so it is put back afterwards.
    """

    def __init__(self, ordinal: int) -> None:
        current_ordinal()
        try:
            device = call(driver.cuDeviceGet, ordinal)
            self._context = call(driver.cuDevicePrimaryCtxRetain, device)
        except _DriverError as error:
            raise DeviceUnavailableError(
                f"cuda:{ordinal} could not be opened ({error}). See with nvidia-smi that it "
                "exists, has memory free and is not held by another process."
            ) from None

        def attribute(name: str) -> int:
            which = getattr(driver.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
            return int(call(driver.cuDeviceGetAttribute, which, device))

        name = call(driver.cuDeviceGetName, 256, device).partition(b"\0")[0].decode()
        self.title = f"{name} (cuda:{ordinal})"
        major, minor = (attribute(f"COMPUTE_CAPABILITY_{x}") for x in ("MAJOR", "MINOR"))
        self.capability = 10 * major + minor
        self.max_grid = tuple(attribute(f"MAX_GRID_DIM_{axis}") for axis in "XYZ")
        self.traits = Traits(
            warp_size=attribute("WARP_SIZE"),
            processors=attribute("MULTIPROCESSOR_COUNT"),
            max_block=attribute("MAX_THREADS_PER_BLOCK"),
            shared_bytes=attribute("MAX_SHARED_MEMORY_PER_BLOCK"),
            max_groups=self.max_grid[0],
            float64_cost=attribute("SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO"),
        )
        #: For a kernel that opts in. Before sm_70 none can, and the attribute may be 0.
        self.most_shared_bytes = max(
            attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN"), self.traits.shared_bytes
        )
        self._functions: dict[bytes, Any] = {}

    def __enter__(self) -> None:
        try:
            call(driver.cuCtxPushCurrent, self._context)
        except _DriverError as error:
            raise self._explain(error) from None

    def __exit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        driver.cuCtxPopCurrent()
        if isinstance(error, _DriverError):
            raise self._explain(error) from None

    def _explain(self, error: BaseException) -> DeviceError:
        if "CUDA_ERROR_OUT_OF_MEMORY" in str(error):
            return out_of_memory(self.title)
        if "CUDA_ERROR_ASSERT" in str(error):
            return DeviceError(
                f"an assertion failed in a kernel on {self.title}, which printed it to standard "
                "error. CUDA is now unusable until the process restarts. device='sim' reports "
                "assertions without that."
            )
        return DeviceError(
            f"{self.title} failed: {error}\nThe cause may be an earlier kernel, from any library: "
            "run again with CUDA_LAUNCH_BLOCKING=1 to find it. device='sim' checks a kernel's "
            "accesses."
        )

    def load(self, source: Source) -> Any:
        """Compile and load a kernel. None is ever unloaded, since a CUDA graph may hold it."""
        key = hashlib.sha256(source.text.encode()).digest()
        if key not in self._functions:
            code = nvrtc.compile_cubin(source, f"sm_{self.capability}")
            with self:
                module = call(driver.cuModuleLoadData, code)
                function = call(driver.cuModuleGetFunction, module, source.entry.encode())
                if size := source.dynamic_shared_bytes:
                    names = driver.CUfunction_attribute
                    which = names.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
                    call(driver.cuFuncSetAttribute, function, which, size)
            self._functions[key] = function
        return self._functions[key]


open_gpu = functools.cache(Gpu)
