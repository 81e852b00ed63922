"""WebGPU devices, through wgpu: Vulkan, Metal or Direct3D 12."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from warpfold.devices.arguments import bind, pack
from warpfold.devices.assertions import checked_status
from warpfold.devices.base import Compiled, DeviceError, Triple, View
from warpfold.devices.buffers import BufferDevice
from warpfold.devices.errors import DeviceUnavailableError, out_of_memory, require_one_buffer
from warpfold.devices.packing import Packing
from warpfold.graph.dtypes import Array
from warpfold.ir.core import Operation
from warpfold.ir.dialects.memref.access import AtomicOp
from warpfold.ir.limits import USUAL_WARP_SIZE
from warpfold.ir.types import MemRefType
from warpfold.lower.emulation.shuffles import EXCHANGE_BYTES
from warpfold.lower.modules import kernel_of
from warpfold.plan.grid.traits import CPU_SLICE, GPU_SLICE, Traits
from warpfold.targets.gpu.emit import emit, emit_packed
from warpfold.targets.gpu.source import Source
from warpfold.targets.gpu.wgsl import READ_ONLY, READ_WRITE, Wgsl

try:
    import wgpu
except ImportError as error:
    raise DeviceUnavailableError(
        f'the wgpu device needs wgpu ({error}). In a clone of warpfold: pip install ".[wgpu]"'
    ) from None

_ELSEWHERE = "Choose another adapter with WGPUPY_WGPU_ADAPTER_NAME, or use device='cpu'."
_KINDS = ("DiscreteGPU", "IntegratedGPU", "Unknown", "CPU")
_LONG_FEATURES = ("shader-int64", "shader-f64", "shader-int64-atomic-all-ops")
_INTEL = 0x8086
#: Intel's compiler chooses 8, 16 or 32 lanes for each kernel.
_INTEL_LANES = 8
#: WebGPU does not tell. Planning wants only enough workgroups, so these are on the high side.
_PROCESSORS = {"DiscreteGPU": 96, "IntegratedGPU": 32, "Unknown": 32}
#: The square of 1 + 2^-12 is 2^-24 more than an f32 holds.
_PROBE_INPUT = np.array([1 + 2.0**-12, 1 + 2.0**-12, -1 - 2.0**-11, 0], np.float32)
_PROBE = """
@group(0) @binding(0) var<storage, read_write> data: array<f32>;
@compute @workgroup_size(128)
fn probe(@builtin(local_invocation_index) thread: u32, @builtin(subgroup_size) lanes: u32) {
    if (thread == 0u) {
        data[0] = fma(data[0], data[1], data[2]);
        data[1] = f32(lanes);
    }
}
"""
_LANES = ", @builtin(subgroup_size) lanes: u32"


@functools.cache
def _adapter() -> Any:
    """The best adapter, among those that WGPUPY_WGPU_ADAPTER_NAME names if that is set."""
    wanted = os.environ.get("WGPUPY_WGPU_ADAPTER_NAME", "")
    adapters = [x for x in wgpu.gpu.enumerate_adapters_sync() if wanted in x.summary]
    if not adapters and wanted:
        raise DeviceUnavailableError(
            f"WGPUPY_WGPU_ADAPTER_NAME={wanted!r} names no adapter. Unset it."
        )
    if not adapters:
        raise DeviceUnavailableError(
            "wgpu found no adapter. Install your GPU's Vulkan driver; on Debian and Ubuntu, "
            "mesa-vulkan-drivers has those for AMD and Intel, and one that runs on the CPU."
        )
    # One GPU may come under several APIs, of which only some give it subgroups.
    adapters.sort(key=lambda x: not _subgroup_features(x))
    ranks = {kind: rank for rank, kind in enumerate(_KINDS)}
    return min(adapters, key=lambda x: ranks.get(x.info["adapter_type"], ranks["Unknown"]))


def _subgroup_features(adapter: Any) -> set[str]:
    """The standard's name for the feature, or wgpu's."""
    return {"subgroups", "subgroup"} & set(adapter.features)


class _Kernel(NamedTuple):
    #: As `emit` left it.
    module: Operation
    has_long_atomics: bool
    #: By the buffers that are packed, and by whether every buffer is declared as written.
    pipelines: dict[tuple[tuple[int, ...], bool], tuple[Any, Any]]


class WgpuDevice(BufferDevice):
    """Where the adapter has no subgroups of `warp_size` lanes, they go through shared memory.

    Without `has_64_bits`, i64 and f64 are emulated even where the adapter has them.
    """

    name = "wgpu"

    def __init__(
        self,
        *,
        warp_size: int | None = None,
        has_64_bits: bool = True,
        beside: WgpuDevice | None = None,
    ) -> None:
        super().__init__(beside and beside.owner)
        if warp_size not in (None, *Wgsl.warp_sizes):
            raise DeviceError(f"wgpu cannot run subgroups of {warp_size}. Leave warp_size out.")
        adapter = beside._adapter if beside else _adapter()
        self._adapter: Any = adapter
        self._has_64_bits = has_64_bits
        info, self._limits = adapter.info, adapter.limits
        self._title = info["device"]
        optional = set(_LONG_FEATURES if has_64_bits else ())
        features = _subgroup_features(adapter) | (optional & adapter.features)
        with self._reporting("start"):
            needs = {"required_features": sorted(features), "required_limits": self._limits}
            self._device: Any = beside._device if beside else adapter.request_device_sync(**needs)
            self._zeros = self._uniform(bytes(16))
            lanes, has_fused_fma = self._probe(has_subgroups=bool(features - optional))
        lanes = min(lanes, _INTEL_LANES if info["vendor_id"] == _INTEL else max(Wgsl.warp_sizes))
        width = warp_size or (lanes if lanes in Wgsl.warp_sizes else USUAL_WARP_SIZE)
        self._reserved_bytes = 0 if width <= lanes else EXCHANGE_BYTES
        self.dialect = Wgsl(
            has_i64="shader-int64" in features,
            has_f64="shader-f64" in features,
            has_long_atomics="shader-int64-atomic-all-ops" in features,
            has_fused_fma=has_fused_fma,
            has_subgroups=width <= lanes,
            is_standard=False,
            checks_loops="llvmpipe" in self._title,
        )
        missing = " or ".join(x for x in ("i64", "f64") if x in self.dialect.lacks)
        self.description = f"{self._title} ({info['backend_type']}), subgroups of {width}"
        self.description += "" if width <= lanes else " through shared memory"
        self.description += f", no {missing}" if missing else ""
        self.traits = Traits(
            warp_size=width,
            processors=_PROCESSORS.get(info["adapter_type"], os.cpu_count() or 1),
            max_block=min(
                self._limits["max-compute-invocations-per-workgroup"],
                self._limits["max-compute-workgroup-size-x"],
            ),
            shared_bytes=self._limits["max-compute-workgroup-storage-size"] - self._reserved_bytes,
            max_buffer_bytes=self._largest_buffer,
            # One more reports failed assertions.
            max_buffers=self._limits["max-storage-buffers-per-shader-stage"] - 1,
            max_groups=self._limits["max-compute-workgroups-per-dimension"],
            max_slice=CPU_SLICE if info["adapter_type"] == "CPU" else GPU_SLICE,
            has_subgroups=width <= lanes,
            has_float64="f64" not in self.dialect.lacks,
        )

    def _sibling(self, warp_size: int) -> WgpuDevice:
        return WgpuDevice(warp_size=warp_size, has_64_bits=self._has_64_bits, beside=self)

    @property
    def _largest_buffer(self) -> int:
        # A kernel counts the bytes of a buffer in an i32.
        limits = self._limits["max-storage-buffer-binding-size"], self._limits["max-buffer-size"]
        return int(min(*limits, (1 << 31) - 1)) // 16 * 16

    @contextlib.contextmanager
    def _reporting(self, action: str) -> Iterator[None]:
        try:
            yield
        except MemoryError:
            raise out_of_memory(self._title) from None
        except DeviceError:
            raise
        except (wgpu.GPUError, wgpu.GPUPipelineError, RuntimeError) as error:
            raise DeviceError(f"{self._title} could not {action}: {error}\n{_ELSEWHERE}") from None

    def _probe(self, *, has_subgroups: bool) -> tuple[int, bool]:
        """The width of a subgroup, or 0, and whether `fma` is fused."""
        text = _PROBE if has_subgroups else _PROBE.replace(_LANES, "").replace("lanes", "thread")
        memory, found = self.upload(_PROBE_INPUT), np.empty_like(_PROBE_INPUT)
        self._dispatch(self._pipeline(text, "probe", ["storage"]), [memory], (1, 1, 1))
        self.download(memory, found)
        return int(found[1]), bool(found[0] == 2.0**-24)

    def allocate(self, size: int) -> Any:
        require_one_buffer(self._title, size, self._largest_buffer)
        with self._reporting("allocate"):
            # A kernel may see a buffer as whole vectors, and none may be empty.
            padded = max(size + -size % 16, 16)
            return self._device.create_buffer(size=padded, usage="STORAGE|COPY_SRC|COPY_DST")

    def upload(self, data: Array) -> Any:
        memory, flat = self.allocate(data.nbytes), data.reshape(-1).view(np.uint8)
        whole = flat.size // 4 * 4  # Copies are of whole words.
        with self._reporting("copy from the host"):
            if whole:
                self._device.queue.write_buffer(memory, 0, flat[:whole])
            if tail := flat[whole:].tobytes():
                self._device.queue.write_buffer(memory, whole, tail.ljust(4, b"\0"))
        return memory

    def download(self, memory: Any, into: Array, start: int = 0) -> None:
        if size := into.nbytes:
            with self._reporting("copy to the host"):
                received = self._device.queue.read_buffer(memory, start, size + -size % 4)
            into.reshape(-1).view(np.uint8)[:] = np.frombuffer(received, np.uint8, size)

    def _uniform(self, data: bytes) -> Any:
        return self._device.create_buffer_with_data(data=data, usage="UNIFORM")

    def _pipeline(self, text: str, entry: str, kinds: Sequence[str]) -> tuple[Any, Any]:
        entries = [
            {"binding": at, "visibility": "COMPUTE", "buffer": {"type": kind}}
            for at, kind in enumerate(kinds)
        ]
        with self._reporting(f"compile {entry}"):
            layout = self._device.create_bind_group_layout(entries=entries)
            return layout, self._device.create_compute_pipeline(
                layout=self._device.create_pipeline_layout(bind_group_layouts=[layout]),
                compute={
                    "module": self._device.create_shader_module(code=text),
                    "entry_point": entry,
                },
            )

    def _dispatch(self, pipeline: tuple[Any, Any], buffers: Sequence[Any], grid: Triple) -> None:
        layout, program = pipeline
        entries = [{"binding": at, "resource": {"buffer": x}} for at, x in enumerate(buffers)]
        encoder = self._device.create_command_encoder()
        step = encoder.begin_compute_pass()
        step.set_pipeline(program)
        step.set_bind_group(0, self._device.create_bind_group(layout=layout, entries=entries))
        step.dispatch_workgroups(*grid)
        step.end()
        self._device.queue.submit([encoder.finish()])

    def _build(self, source: Source, *, writes_all: bool) -> tuple[Any, Any]:
        buffers = [x for x in source.parameters if x.role in ("buffer", "status")]
        kinds = ["storage" if x.is_written or writes_all else "read-only-storage" for x in buffers]
        kinds += ["uniform"] * (1 + (len(buffers) < len(source.parameters)))
        text = source.text.replace(READ_ONLY, READ_WRITE) if writes_all else source.text
        return self._pipeline(text, source.entry, kinds)

    def _require(self, count: int, limit: int, what: str, remedy: str) -> None:
        if count > limit:
            raise DeviceError(
                f"the kernel needs {count:,} {what}, and {self._title} allows {limit:,}. "
                f"{remedy}, or use device='cpu'."
            )

    def compile(self, module: Operation, *, index_bits: int) -> Compiled:
        source = emit(module, self.dialect, warp_size=self.traits.warp_size, index_bits=index_bits)
        self._require(source.block[0], self.traits.max_block, "threads in a workgroup", "Use fewer")
        size = sum(x.type_as(MemRefType).static_bytes for x in kernel_of(module).shared_buffers)
        what = "bytes of shared memory, at 4 or more for each element"
        room = self.traits.shared_bytes + self._reserved_bytes
        self._require(size, room, what, "Use smaller shared arrays")
        atomics = (x for x in module.walk() if isinstance(x, AtomicOp))
        return Compiled(_Kernel(module, any(x.res.element.bits == 64 for x in atomics), {}), source)

    def _copy(self, copies: Sequence[tuple[Any, int, Any, int, int]]) -> None:
        """Copy on the device. Each copy is (source, offset, target, offset, size)."""
        encoder = self._device.create_command_encoder()
        for copy in copies:
            encoder.copy_buffer_to_buffer(*copy)
        self._device.queue.submit([encoder.finish()])

    @contextlib.contextmanager
    def _packed(self, packing: Packing) -> Iterator[list[Any]]:
        """Around a launch, the one buffer that stands for those that are packed, if any are."""
        if not packing.starts:
            yield []
            return
        what = "bytes in one buffer for the arrays that it cannot bind apart"
        self._require(packing.size, self._largest_buffer, what, "Give it fewer or smaller arrays")
        whole = self.allocate(packing.size)
        self._device.queue.write_buffer(whole, 0, packing.directory)
        self._copy([(x, 0, whole, start, x.size) for x, start in packing.starts.items()])
        yield [whole]
        self._copy([(whole, packing.starts[x], x, 0, x.size) for x in packing.written])

    def launch(
        self, kernel: Compiled, grid: Triple, arguments: Sequence[View | np.generic]
    ) -> None:
        self._require(
            max(grid), self.traits.max_groups, "workgroups along one axis", "Launch in parts"
        )
        (module, has_long_atomics, pipelines), source = kernel
        values = bind(source.parameters, arguments)
        pairs = zip(values, source.parameters, strict=False)
        buffers = [pair for pair in pairs if pair[1].role == "buffer"]
        most = self._limits["max-storage-buffers-per-shader-stage"] - bool(source.assertions)
        packing = Packing(buffers, most, has_long_atomics=has_long_atomics)
        apart = [(x, y.is_written) for x, y in buffers if x not in packing.starts]
        # WebGPU refuses memory that is bound both as written and as only read.
        writes_all = len(set(apart)) > len(dict(apart))
        if (key := (packing.numbers, writes_all)) not in pipelines:
            built, width = source, self.traits.warp_size
            if packing.numbers:
                built = emit_packed(module, source, self.dialect, packing.numbers, warp_size=width)
            pipelines[key] = self._build(built, writes_all=writes_all)
        reporting = self._reporting(f"launch {source.entry}")
        with checked_status(self, source) as status, reporting, self._packed(packing) as packed:
            uniforms = [self._uniform(pack(values))] if len(buffers) < len(values) else []
            bound = [*packed, *(x for x, _ in apart), *status, *uniforms, self._zeros]
            self._dispatch(pipelines[key], bound, grid)
