"""Devices that run the emitted CUDA, HIP and Metal text, unchanged, on the CPU.

g++ compiles it against the headers in include/, which give each thread a fiber. That shows what the
text means, if those headers read the makers' documents rightly. It says nothing of their compilers.
"""

from collections.abc import Callable
from functools import partial

from support.stand_in.device import StandIn
from warpfold.devices.base import Device

DEVICES: dict[str, Callable[[], Device]] = {
    "fiber-cuda": partial(StandIn, "cuda", 32),
    "fiber-hip32": partial(StandIn, "hip", 32, macros=["__GFX11__"]),
    "fiber-hip64": partial(StandIn, "hip", 64, macros=["__gfx942__"]),
    "fiber-metal": partial(StandIn, "metal", 32),
}
