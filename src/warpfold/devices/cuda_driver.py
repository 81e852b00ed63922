"""One NVIDIA GPU: its context, its errors and its compiler."""

from __future__ import annotations

import functools
import hashlib
import os
from types import TracebackType
from typing import Any

from warpfold.devices.base import DeviceError
from warpfold.devices.errors import out_of_memory
from warpfold.plan.grid.traits import Traits
from warpfold.runtime import disk_cache
from warpfold.targets.gpu.source import Source

_INSTALL = 'In a clone of warpfold: pip install ".[cuda]"'

try:
    from cuda import core, pathfinder
    from cuda.bindings import driver, nvrtc
except ImportError as error:
    raise DeviceError(f"the cuda device needs cuda-core ({error}). {_INSTALL}") from None

__all__ = ["Gpu", "call", "core", "current_ordinal", "driver", "open_gpu"]


class _DriverError(Exception):
    """Worded like cuda-core's errors, which start with the driver's name for the failure."""


def call(function: Any, *arguments: Any) -> Any:
    """What a function of the driver gives, after its status."""
    status, *results = function(*arguments)
    if status:
        raise _DriverError(f"{status.name}: from {function.__name__}")
    return results[0] if results else None


def _is_from_cuda(error: BaseException | None) -> bool:
    # Older releases of cuda-core do not export CUDAError.
    kinds = type(error).__mro__
    return any(kind is _DriverError or kind.__name__ == "CUDAError" for kind in kinds)


def current_ordinal() -> int:
    """The GPU that this thread works on, or the first."""
    try:
        return int(core.Device().device_id)
    except Exception as error:
        # Which error it is depends on how far loading the driver got.
        reason = str(error).partition(":")[0] if _is_from_cuda(error) else "libcuda did not load"
        raise DeviceError(
            f"no NVIDIA GPU was found ({reason}). Install NVIDIA's driver, 580 or later, and see "
            "that nvidia-smi lists the GPU and CUDA_VISIBLE_DEVICES does not hide it."
        ) from None


@functools.cache
def _header_folders() -> list[str]:
    """PyTorch's wheels bring only some of the headers, so an installed toolkit is searched next."""
    toolkit = os.environ.get("CUDA_PATH") or os.environ.get("CUDA_HOME") or "/usr/local/cuda"
    folders = pathfinder.find_nvidia_header_directory("cudart"), os.path.join(toolkit, "include")
    return [folder for folder in folders if folder and os.path.isdir(folder)]


def compile_cubin(source: Source, architecture: str) -> bytes:
    """Machine code for the likes of "sm_90", which needs no driver."""
    try:
        version = nvrtc.nvrtcVersion()[1:]
    except RuntimeError as error:
        reason = str(error).splitlines()[0]
        raise DeviceError(f"the cuda device needs NVRTC ({reason}). {_INSTALL}") from None
    key = hashlib.sha256(f"cubin {version} {architecture} {source.text}".encode()).hexdigest()
    if (code := disk_cache.read(key)) is None:
        # Looking for headers searches the disk, and most kernels include none.
        headers = _header_folders() if "#include <" in source.text else []
        options = core.ProgramOptions(arch=architecture, std="c++17", include_path=headers or None)
        try:
            code = bytes(core.Program(source.text, "c++", options).compile("cubin").code)
        except Exception as error:
            if not _is_from_cuda(error):
                raise
            raise DeviceError(
                f"NVRTC {'.'.join(map(str, version))} could not compile {source.entry} for "
                f"{architecture}: {error}\nIf it does not know this GPU, install an NVRTC that "
                f"does, or use device='wgpu'. The cuda extra has the headers. {_INSTALL}"
            ) from None
        disk_cache.write(key, code)
    return code


class Gpu:
    """`with gpu:` makes it current for a while, and turns the driver's errors into ours.

    The context is the primary one, which PyTorch and CuPy use too. Their current device is this
    thread's current context, so it is put back afterwards.
    """

    def __init__(self, ordinal: int) -> None:
        current_ordinal()
        try:
            device = core.Device(ordinal)
            self._context = call(driver.cuDevicePrimaryCtxRetain, call(driver.cuDeviceGet, ordinal))
        except (ValueError, _DriverError) as error:
            raise DeviceError(
                f"cuda:{ordinal} could not be opened ({error}). See with nvidia-smi that it "
                "exists, has memory free and is not held by another process."
            ) from None
        self.title = f"{device.name} (cuda:{ordinal})"
        major, minor = device.compute_capability
        self.capability = 10 * major + minor
        properties = device.properties
        self.max_grid = (
            properties.max_grid_dim_x,
            properties.max_grid_dim_y,
            properties.max_grid_dim_z,
        )
        self.traits = Traits(
            warp_size=properties.warp_size,
            processors=properties.multiprocessor_count,
            max_block=properties.max_threads_per_block,
            shared_bytes=properties.max_shared_memory_per_block,
            max_groups=self.max_grid[0],
        )

    def __enter__(self) -> None:
        try:
            call(driver.cuCtxPushCurrent, self._context)
        except _DriverError as error:
            raise self._explain(error) from None

    def __exit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        driver.cuCtxPopCurrent()
        if error is not None and _is_from_cuda(error):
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
        code = compile_cubin(source, f"sm_{self.capability}")
        with self:
            return core.ObjectCode.from_cubin(code).get_kernel(source.entry)


open_gpu = functools.cache(Gpu)
