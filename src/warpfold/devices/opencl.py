"""OpenCL devices, through PyOpenCL."""

from __future__ import annotations

import contextlib
import math
import os
import threading
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from warpfold.devices.arguments import bind
from warpfold.devices.assertions import checked_status
from warpfold.devices.base import Compiled, DeviceError, Triple, View
from warpfold.devices.buffers import BufferDevice
from warpfold.devices.errors import DeviceUnavailableError, out_of_memory, require_one_buffer
from warpfold.graph.dtypes import Array
from warpfold.ir.core import Operation
from warpfold.ir.limits import USUAL_WARP_SIZE
from warpfold.lower.emulation.shuffles import EXCHANGE_BYTES
from warpfold.plan.grid.traits import CPU_SLICE, GPU_SLICE, Traits
from warpfold.targets.gpu.emit import emit
from warpfold.targets.gpu.opencl import OpenCL

try:
    import pyopencl as cl
except ImportError as error:
    raise DeviceUnavailableError(
        f"the opencl device needs PyOpenCL ({error}). "
        'In a clone of warpfold: pip install ".[opencl]"'
    ) from None

_ELSEWHERE = "Choose another with PYOPENCL_CTX, or use device='wgpu' or device='cpu'."
# In the order that they are tried. 32 is what the planner's defaults are written for.
_WIDTHS = (32, 16, 64, 8)
_PROBE = "{} kernel void probe(global uint *out) {{ *out = get_sub_group_size(); }}"
_OUT_OF_MEMORY = (
    cl.status_code.MEM_OBJECT_ALLOCATION_FAILURE,
    cl.status_code.OUT_OF_HOST_MEMORY,
)


def _version(device: Any) -> tuple[int, ...]:
    return tuple(map(int, device.version.split()[1].split(".")))


def _has_subgroups(device: Any) -> bool:
    # PoCL's give wrong results where they take different paths.
    is_trusted = device.platform.name != "Portable Computing Language"
    # Intel leaves cl_khr_subgroups off its list, and these imply it.
    needed = {"cl_khr_subgroup_shuffle", "cl_khr_subgroup_ballot"}
    return is_trusted and _version(device) >= (2, 1) and needed <= set(device.extensions.split())


def _orders_atomics(device: Any) -> bool:
    """Whether it has fences between workgroups, which came in 2.0 and are optional from 3.0."""
    if _version(device) < (3, 0):
        return _version(device) >= (2, 0)
    needed = {"__opencl_c_atomic_order_acq_rel", "__opencl_c_atomic_scope_device"}
    return needed <= {x.name for x in device.opencl_c_features}


def _rounds_correctly(device: Any) -> bool:
    """Whether its float32 division and square root can be asked to."""
    return bool(device.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT)


def _candidates() -> list[Any]:
    """The devices to try, best first."""
    if choice := os.environ.get("PYOPENCL_CTX"):
        try:
            return list(cl.choose_devices(interactive=False, answers=choice.split(":")))
        except (cl.Error, RuntimeError, TypeError) as error:
            # PyOpenCL reports a name that matches nothing by misusing its own error class.
            raise DeviceUnavailableError(
                f"PYOPENCL_CTX={choice!r} names no OpenCL device. Set it to PLATFORM:DEVICE, each "
                "a number or part of a name, or unset it."
            ) from error
    devices: list[Any] = []
    # Having no platform, or no device on one, is an error in OpenCL.
    with contextlib.suppress(cl.Error):
        for platform in cl.get_platforms():
            with contextlib.suppress(cl.Error):
                devices += platform.get_devices()
    return sorted(devices, key=lambda device: not device.type & cl.device_type.GPU)


def _choose() -> Any:
    devices = _candidates()
    if not devices:
        raise DeviceUnavailableError(
            "no OpenCL driver was found. Install your GPU maker's OpenCL runtime, such as "
            "intel-opencl-icd or ROCm's."
        )
    for device in devices:
        if _version(device) >= (1, 2):
            return device
    found = "; ".join(f"{device.name.strip()}: {device.version}" for device in devices)
    raise DeviceUnavailableError(f"no device has OpenCL 1.2 or later ({found}). {_ELSEWHERE}")


class OpenClDevice(BufferDevice):
    """The first usable GPU, else any usable device, or the one that PYOPENCL_CTX names.

    Where it has no subgroups of `warp_size` lanes, they go through local memory.
    """

    name = "opencl"

    def __init__(self, *, warp_size: int | None = None, beside: OpenClDevice | None = None) -> None:
        super().__init__(beside and beside.owner)
        device = beside._device if beside else _choose()
        self._device: Any = device
        self._title = device.name.strip()
        if warp_size not in (None, *OpenCL.warp_sizes):
            raise DeviceError(
                f"{self._title} cannot run subgroups of {warp_size}. Leave warp_size out."
            )
        self._standard = {1: "CL1.2", 2: "CL2.0"}.get(_version(device)[0], "CL3.0")
        extensions = device.extensions.split()
        self._can_force_width = "cl_intel_required_subgroup_size" in extensions
        lacks = [f"f{n}" for n in (16, 64) if f"cl_khr_fp{n}" not in extensions]
        if not _rounds_correctly(device):
            lacks.append("exact_narrow_division")
        if not _orders_atomics(device):
            lacks.append("ordered_atomics")
        # A kernel object holds its arguments between their setting and the launch.
        self._lock = threading.Lock()
        with self._reporting("start"):
            self._context: Any = beside._context if beside else cl.Context([device])
            self._queue: Any = beside._queue if beside else cl.CommandQueue(self._context)
            native = self._native_width(warp_size)
        width = native or warp_size or USUAL_WARP_SIZE
        self._dialect = OpenCL(lacks=lacks if native else [*lacks, "subgroups"])
        self._dialect.shared_bytes = device.local_mem_size
        self.description = f"{self._title} ({device.platform.name}), subgroups of {width}"
        self.description += "" if native else " through local memory"
        self.traits = Traits(
            warp_size=width,
            processors=device.max_compute_units,
            max_block=min(device.max_work_group_size, device.max_work_item_sizes[0], 1024),
            shared_bytes=device.local_mem_size - (0 if native else EXCHANGE_BYTES),
            max_buffer_bytes=device.max_mem_alloc_size,
            max_slice=CPU_SLICE if device.type & cl.device_type.CPU else GPU_SLICE,
            has_subgroups=bool(native),
            has_float64="f64" not in self._dialect.lacks,
        )

    def _sibling(self, warp_size: int) -> OpenClDevice:
        return OpenClDevice(warp_size=warp_size, beside=self)

    @contextlib.contextmanager
    def _reporting(self, action: str) -> Iterator[None]:
        try:
            yield
        except cl.Error as error:
            # Drivers allocate lazily, so any call may be the one that runs out.
            if error.code in _OUT_OF_MEMORY:
                raise out_of_memory(self._title) from None
            raise DeviceError(f"{self._title} could not {action}: {error}\n{_ELSEWHERE}") from None

    def _build(self, text: str, entry: str) -> Any:
        options = [f"-cl-std={self._standard}", "-w"]
        if _rounds_correctly(self._device):
            options.append("-cl-fp32-correctly-rounded-divide-sqrt")
        with self._lock, warnings.catch_warnings():
            # Some compilers log their successes, and PyOpenCL warns of any log.
            warnings.simplefilter("ignore", cl.CompilerWarning)
            program = cl.Program(self._context, text).build(options, cache_dir=False)
        return cl.Kernel(program, entry)

    def _width_of(self, kernel: Any, block: Triple) -> int:
        query = cl.kernel_sub_group_info.MAX_SUB_GROUP_SIZE_FOR_NDRANGE
        return int(kernel.get_sub_group_info(self._device, query, block))

    def _native_width(self, wanted: int | None) -> int | None:
        """A width that kernels can be held to: by Intel's attribute, or as the only one."""
        if not _has_subgroups(self._device):
            return None
        if not self._can_force_width:
            block = (min(self._device.max_work_group_size, 256), 1, 1)
            width = self._width_of(self._build(_PROBE.format(""), "probe"), block)
            return width if wanted in (None, width) and width in OpenCL.warp_sizes else None
        for width in _WIDTHS if wanted is None else [wanted]:
            attribute = f"__attribute__((intel_reqd_sub_group_size({width})))"
            with contextlib.suppress(cl.RuntimeError):
                self._build(_PROBE.format(attribute), "probe")
                return width
        return None

    def allocate(self, size: int) -> Any:
        require_one_buffer(self._title, size, self.traits.max_buffer_bytes)
        with self._reporting("allocate"):
            # OpenCL has no empty buffers, and narrow atomics work on whole words.
            return cl.Buffer(self._context, cl.mem_flags.READ_WRITE, max(size + -size % 4, 4))

    def upload(self, data: Array) -> Any:
        memory = self.allocate(data.nbytes)
        if data.nbytes:
            with self._reporting("copy from the host"):
                cl.enqueue_copy(self._queue, memory, data)
        return memory

    def download(self, memory: Any, into: Array, start: int = 0) -> None:
        if into.nbytes:
            with self._reporting("copy to the host"):
                cl.enqueue_copy(self._queue, into, memory, src_offset=start)

    def compile(self, module: Operation, *, index_bits: int) -> Compiled:
        width = self.traits.warp_size
        source = emit(module, self._dialect, warp_size=width, index_bits=index_bits)
        with self._reporting(f"compile {source.entry}"):
            kernel = self._build(source.text, source.entry)
            is_sure = self._can_force_width or "subgroups" in self._dialect.lacks
            actual = width if is_sure else self._width_of(kernel, source.block)
        # A workgroup of less than one subgroup may report its own size.
        if actual not in (width, min(width, math.prod(source.block))):
            raise DeviceError(
                f"{self._title} compiled {source.entry} for subgroups of {actual}, after choosing "
                f"{width} for another kernel. {_ELSEWHERE}"
            )
        return Compiled(kernel, source)

    def launch(
        self, kernel: Compiled, grid: Triple, arguments: Sequence[View | np.generic]
    ) -> None:
        source = kernel.source
        threads = tuple(groups * size for groups, size in zip(grid, source.block, strict=True))
        values = [
            value.tobytes() if isinstance(value, np.generic) else value
            for value in bind(source.parameters, arguments)
        ]
        reporting = self._reporting(f"launch {source.entry}")
        with checked_status(self, source) as status, self._lock, reporting:
            for at, value in enumerate(values + status):
                kernel.handle.set_arg(at, value)
            cl.enqueue_nd_range_kernel(self._queue, kernel.handle, threads, source.block)
