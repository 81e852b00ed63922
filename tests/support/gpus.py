"""Every device that the tests run on, by name. All but `cuda` need no GPU."""

import functools
import importlib
import os
import pathlib
import sys

import pytest

from support import stand_in
from warpfold.devices.base import Device, DeviceError

NAMES = ("sim32", "sim64", "opencl32", "opencl64", "wgpu", "wgpu32bit", *stand_in.DEVICES, "cuda")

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


@functools.cache
def _open(name: str) -> Device | str:
    """The device, or why there is none."""
    try:
        if name in stand_in.DEVICES:
            return stand_in.DEVICES[name]()
        module, kind, arguments = _DRIVERS[name]
        return getattr(importlib.import_module(f"warpfold.devices.{module}"), kind)(**arguments)
    except DeviceError as error:
        return f"needs {name}: {error}"


def open_for_test(name: str) -> Device:
    device = _open(name)
    if isinstance(device, str):
        lacking(device, required_by="WARPFOLD_REQUIRE_CUDA" if name == "cuda" else "CI")
    return device
