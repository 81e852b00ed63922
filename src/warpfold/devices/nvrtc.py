"""NVIDIA's run-time compiler, which needs no GPU."""

from __future__ import annotations

import functools
import hashlib
import os
from collections.abc import Callable
from typing import Any

from warpfold.devices.errors import INSTALL_CUDA, DeviceError, DeviceUnavailableError
from warpfold.runtime import disk_cache
from warpfold.targets.gpu.source import Source


@functools.cache
def header_folders() -> list[str]:
    """Where CUDA's headers are: in the wheels, which may have only some, then in a toolkit."""
    from cuda import pathfinder

    toolkit = os.environ.get("CUDA_PATH") or os.environ.get("CUDA_HOME") or "/usr/local/cuda"
    # CUDA 12 has part of mma.h among the compiler's headers.
    wheels = map(pathfinder.find_nvidia_header_directory, ("cudart", "nvcc"))
    folders = *wheels, os.path.join(toolkit, "include")
    return [folder for folder in folders if folder and os.path.isdir(folder)]


def compile_cubin(source: Source, architecture: str) -> bytes:
    """Machine code for an architecture such as "sm_90", kept in the disk cache."""
    from cuda.bindings import nvrtc

    try:
        version = ".".join(map(str, nvrtc.nvrtcVersion()[1:]))
    except RuntimeError as error:
        reason = str(error).splitlines()[0]
        raise DeviceUnavailableError(
            f"the cuda device needs NVRTC ({reason}). {INSTALL_CUDA}"
        ) from None
    key = hashlib.sha256(f"cubin {version} {architecture} {source.text}".encode()).hexdigest()
    if (code := disk_cache.read(key)) is not None:
        return code
    # Looking for headers searches the disk, and most kernels include none.
    headers = header_folders() if "#include <" in source.text else []
    options = [f"-arch={architecture}", "-std=c++17", *(f"-I{folder}" for folder in headers)]
    _, program = nvrtc.nvrtcCreateProgram(source.text.encode(), b"kernel.cu", 0, [], [])

    def fetched(size_of: Callable[..., Any], get: Callable[..., Any]) -> bytes:
        buffer = bytes(size_of(program)[1])
        get(program, buffer)
        return buffer

    try:
        if nvrtc.nvrtcCompileProgram(program, len(options), [*map(os.fsencode, options)])[0]:
            log = fetched(nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog)
            raise DeviceError(
                f"NVRTC {version} could not compile {source.entry} for {architecture}: "
                f"{os.fsdecode(log[:-1])}\nIf it does not know this GPU, install an NVRTC that "
                f"does, or use device='wgpu'. The extras have the headers. {INSTALL_CUDA}"
            )
        code = fetched(nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN)
    finally:
        nvrtc.nvrtcDestroyProgram(program)
    disk_cache.write(key, code)
    return code
