"""Every device that the tests run on, by name. All but `cuda` need no GPU."""

import functools
import importlib
import os
import pathlib
import sys
from types import SimpleNamespace
from unittest import mock

import pytest

from support import stand_in
from warpfold.devices.base import Device, DeviceError

NAMES = ("sim32", "sim64", "opencl32", "opencl64", "wgpu", "wgpu32bit", *stand_in.DEVICES, "cuda")
#: These have only what OpenCL 1.2 or WebGPU promises: no subgroups, and on wgpu 8 buffers.
LEAST_NAMES = ("opencl_least", "wgpu_least")
_WEBGPU_LIMITS = {
    "max-storage-buffers-per-shader-stage": 8,
    "max-compute-workgroup-storage-size": 16 << 10,
    "max-compute-invocations-per-workgroup": 256,
}

#: For each of warpfold's own: its module, its class and the arguments.
_DRIVERS = {
    "sim32": ("sim", "SimDevice", {"warp_size": 32}),
    "sim64": ("sim", "SimDevice", {"warp_size": 64}),
    "opencl32": ("opencl", "OpenClDevice", {"warp_size": 32}),
    "opencl64": ("opencl", "OpenClDevice", {"warp_size": 64}),
    "wgpu": ("wgpu", "WgpuDevice", {}),
    "wgpu32bit": ("wgpu", "WgpuDevice", {"has_64_bits": False}),
    "cuda": ("cuda", "CudaDevice", {}),
}


def lacking(reason: str, *, required_by: str = "CI"):
    """Skip the test, or fail it where the machine is meant to have everything."""
    if os.environ.get(required_by):
        pytest.fail(f"{reason} (a failure, since {required_by} is set)", pytrace=False)
    pytest.skip(reason)


def driver_environment() -> dict[str, str]:
    """Variables that lead the loaders to the CPU drivers that are installed."""
    # The .icd file in Intel's wheel holds a wrong path.
    intel = pathlib.Path(sys.prefix, "lib", "libintelocl.so")
    lavapipe = sorted(pathlib.Path("/usr/share/vulkan/icd.d").glob("lvp_icd*.json"))
    found = {"OCL_ICD_VENDORS": str(intel)} if intel.exists() else {}
    # Lavapipe compiles in half the time without LLVM's passes. Its own optimiser still runs.
    found["GALLIVM_PERF"] = "nopt"
    return found | ({"VK_ICD_FILENAMES": str(lavapipe[0])} if lavapipe else {})


# The loaders read these once, whichever test gets there first. A choice made outside stands.
for _variable, _value in driver_environment().items():
    os.environ.setdefault(_variable, _value)


def _limited_wgpu(*, has_features: bool) -> Device:
    """The adapter with WebGPU's default limits, which wgpu then enforces."""
    driver = importlib.import_module("warpfold.devices.wgpu")
    real = driver._adapter()
    adapter = SimpleNamespace(
        info=real.info,
        limits=real.limits | _WEBGPU_LIMITS,
        features=real.features if has_features else set(),
        request_device_sync=real.request_device_sync,
    )
    with mock.patch.object(driver, "_adapter", lambda: adapter):
        return driver.WgpuDevice()


def _oldest_opencl() -> Device:
    driver = importlib.import_module("warpfold.devices.opencl")
    with mock.patch.object(driver, "_version", lambda _: (1, 2)):
        return driver.OpenClDevice()


_LIMITED = {
    "opencl_least": _oldest_opencl,
    "wgpu_least": functools.partial(_limited_wgpu, has_features=False),
    "wgpu8buffers": functools.partial(_limited_wgpu, has_features=True),
}


@functools.cache
def _open(name: str) -> Device | str:
    """The device, or why there is none."""
    try:
        if make := stand_in.DEVICES.get(name) or _LIMITED.get(name):
            return make()
        module, kind, arguments = _DRIVERS[name]
        return getattr(importlib.import_module(f"warpfold.devices.{module}"), kind)(**arguments)
    except DeviceError as error:
        return f"needs {name}: {error}"


def open_for_test(name: str) -> Device:
    device = _open(name)
    if isinstance(device, str):
        lacking(device, required_by="WARPFOLD_REQUIRE_CUDA" if name == "cuda" else "CI")
    return device
