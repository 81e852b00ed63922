"""Opens devices by name. A driver is imported only when its device is asked for."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Sequence
from typing import Any

from warpfold.arrays.resident import Resident
from warpfold.devices.base import Device, DeviceError
from warpfold.devices.buffers import BufferDevice
from warpfold.ir.limits import USUAL_WARP_SIZE
from warpfold.runtime.options import Placement, placement

_CLASSES = {
    "sim": "SimDevice",
    "cuda": "CudaDevice",
    "opencl": "OpenClDevice",
    "wgpu": "WgpuDevice",
}
#: These can run at more than one subgroup width.
_ADJUSTABLE = ("sim", "opencl", "wgpu")


@functools.cache
def open_device(name: str, warp_size: int | None = None) -> Device:
    """The device of this name. If it is not usable, DeviceError says what to install."""
    kind = getattr(importlib.import_module(f"warpfold.devices.{name}"), _CLASSES[name])
    device: Device = kind(warp_size=warp_size) if name in _ADJUSTABLE else kind()
    return device


def buffer_device(asked: str | Device | None) -> BufferDevice:
    """The device to which `to_device` copies an array."""
    found = open_device(asked, None) if asked in ("opencl", "wgpu") else asked
    if not isinstance(found, BufferDevice):
        raise ValueError(
            f"to_device takes the device 'opencl' or 'wgpu', not {asked!r}. For 'cuda', make the "
            "array with PyTorch or CuPy."
        )
    return found.owner


def device_of(residents: Sequence[Resident]) -> Any:
    """The device for one call on these arrays."""
    home = residents[0].home
    for other in (x.home for x in residents):
        if other.device is not home.device:
            raise DeviceError(
                f"one array is on {home.place} and another on {other.place}: copy one to the host, "
                "and from there to the other's device"
            )
    if home.device:
        return home.device
    from warpfold.devices import cuda

    return cuda.bound_device(residents)


def kernel_device(
    device: str | None, warp_size: int | None, residents: Sequence[Any] = ()
) -> Device:
    """The device for a `@gpu.kernel` or an MLIR program, by default the simulator."""
    chosen = placement().updated(device, warp_size)
    if chosen.device == "cpu":
        raise ValueError("the device 'cpu' cannot run a GPU kernel; 'sim' can")
    found = device_for(chosen, residents, "sim")
    is_open = chosen.warp_size is None and not isinstance(chosen.device, Device)
    # Nothing shows whether a kernel counts on 32 lanes, so it gets them on any device.
    if is_open and isinstance(found, BufferDevice):
        return found.with_warp_size(USUAL_WARP_SIZE)
    return found


def device_for(placement: Placement, residents: Sequence[Any], default: str) -> Device:
    """The device that was asked for. Left open, it is where the arrays live, or else `default`."""
    asked = placement.device
    if residents:
        home = residents[0].home
        if asked not in (None, home.device_name, home.device):
            raise DeviceError(
                f"the device is {getattr(asked, 'name', asked)!r}, but an array is on "
                f"{home.place}: leave the device unset, or copy the array to the host"
            )
        device: Device = device_of(residents)
        if placement.warp_size and isinstance(device, BufferDevice):
            device = device.with_warp_size(placement.warp_size)
    elif isinstance(asked, Device):
        device = asked
    else:
        device = open_device(asked or default, placement.warp_size)
    if placement.warp_size not in (None, device.traits.warp_size):
        raise DeviceError(
            f"{device.description} has subgroups of {device.traits.warp_size} lanes, "
            f"not {placement.warp_size}: leave warp_size unset"
        )
    return device
