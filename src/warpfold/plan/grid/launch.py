"""From a pass to the kernels that run it on a GPU, and the numbers to call them with."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from warpfold.graph.nodes import constant
from warpfold.plan.chunks import parallel_phases
from warpfold.plan.grid.alignment import ACCESS_BYTES, Along, Widths, lowest_bit
from warpfold.plan.grid.kernel import GridKernel, GridOperand, GridTile, Sizes
from warpfold.plan.grid.tiling import Tiler, item_count
from warpfold.plan.grid.traits import Traits
from warpfold.plan.jobs import COORDINATES, Buffer
from warpfold.plan.nest import Axis, Nest
from warpfold.plan.stages import written_operands
from warpfold.plan.tuning import Tuning

# Leaves room below 2**31 for a step or a workgroup past the end.
_MOST_32_BIT_INDEX = (1 << 31) - (1 << 24)


class Setting(NamedTuple):
    """The device, the tuning and the facts about buffers that a pass is planned for."""

    traits: Traits
    tuning: Tuning
    #: The low bits of the address of each buffer that may not be aligned.
    addresses: Mapping[Buffer, int]
    #: The inputs that are passed by value.
    scalars: frozenset[Buffer]
    #: The store width that `Tuning` asks for, by operand.
    store_widths: Mapping[int, int]


class GridLaunch(NamedTuple):
    kernel: GridKernel
    #: The buffer behind each of the kernel's arrays and scalars.
    buffers: tuple[Buffer, ...]
    #: The kernel's run-time numbers, without `first_group`, which the launcher adds.
    numbers: tuple[int, ...]
    groups: int
    #: How many workgroups share K.
    chunks: int
    nest: Nest


def plan_launches(nest: Nest, setting: Setting) -> list[GridLaunch]:
    nest = _with_both_axes(nest)
    tiler = Tiler(nest, Widths(nest, setting.addresses), setting.traits, setting.tuning)
    tile = tiler.peeled_tile() or tiler.tile()
    groups = tiler.k_groups(tile)
    if groups == 1:
        return [_launch(nest, tile, nest.unit_axis(), setting)]
    step = tile.k_slice * tile.k_cluster
    chunk = -(-nest.k // (groups * step)) * step
    groups, is_atomic = -(-nest.k // chunk), setting.tuning.combine == "atomic"
    inner = setting._replace(tuning=replace(setting.tuning, store_width=None), store_widths={})
    launches = []
    for phase, slots in parallel_phases(nest, 1 if is_atomic else groups):
        if slots is None:
            own = Tuning(store_width=setting.tuning.store_width)
            launches += plan_launches(phase, setting._replace(tuning=own))
            continue
        if is_atomic:
            zeros = tuple((number, constant(0, value.dtype)) for number, value in phase.stores)
            clear = replace(phase, reduced=(), stages=(), stores=zeros).without_idle_operands()
            launches += plan_launches(clear, inner._replace(tuning=Tuning()))
            slots = phase.unit_axis(groups)
        launches.append(_launch(phase, tile, slots, inner, chunk=chunk, is_atomic=is_atomic))
    return launches


def _with_both_axes(nest: Nest) -> Nest:
    return replace(
        nest, kept=nest.kept or (nest.unit_axis(),), reduced=nest.reduced or (nest.unit_axis(),)
    )


def _access(
    nest: Nest, tile: GridTile, number: int, setting: Setting, *, is_atomic: bool
) -> tuple[int, Along]:
    """The widest access that both the layout and the tile allow, and its direction."""
    widths = Widths(nest, setting.addresses, is_peeled=tile.is_peeled)
    is_result = number in dict(nest.stores)
    along_m = lowest_bit(tile.m_run, widths.of(number, "m"))
    if asked := setting.store_widths.get(number):
        if asked > along_m:
            raise ValueError(
                f"store_width is {asked}, but a result of {nest.buffers[number].dtype} allows "
                f"{along_m}: a store takes at most {ACCESS_BYTES} bytes, needs a stride of 1, and "
                "must divide m_slice and the result's last length"
            )
        return asked, "m"
    if is_result:
        return 1 if is_atomic else along_m, "m"
    if tile.load_axis == "m":
        return min(along_m, setting.tuning.load_width or along_m), "m"
    is_whole = tile.m_slice == nest.kept[-1].extent
    along: Along = "km" if is_whole and widths.of(number, "km") > 1 else "k"
    return min(widths.of(number, along), tile.run), along


def _launch(
    nest: Nest,
    tile: GridTile,
    chunks: Axis,
    setting: Setting,
    *,
    chunk: int | None = None,
    is_atomic: bool = False,
) -> GridLaunch:
    axes, kept_count = (chunks, *nest.axes), 1 + len(nest.kept)
    extents: list[int | None] = [1 if axis.extent == 1 else None for axis in axes]
    if not nest.k:
        extents[-1] = 0
    written = {nest.buffers[number] for number in written_operands(nest.stages, nest.stores)}

    def operand(number: int, buffer: Buffer) -> GridOperand:
        if number not in nest.used_operands or buffer in setting.scalars:
            role = "scalar" if number in nest.used_operands else "idle"
            return GridOperand(role, buffer.dtype, (0,) * len(axes))  # type: ignore[arg-type]
        steps = (_stride(nest, axis, number) for axis in axes)
        strides = tuple(stride if stride in (0, 1) else None for stride in steps)
        if buffer is COORDINATES:
            return GridOperand("coordinates", buffer.dtype, strides)
        width, along = _access(nest, tile, number, setting, is_atomic=is_atomic)
        along = along if width > 1 else "m"
        return GridOperand("array", buffer.dtype, strides, width, along, buffer not in written)

    operands = tuple(operand(*pair) for pair in enumerate(nest.buffers))
    items, chunk = item_count(nest, tile.m_run), chunk or nest.k
    stretch = -(-chunk // (tile.k_slice * tile.k_cluster)) * tile.k_slice
    numbers = [*Sizes(0, items, nest.k, chunk, stretch)[1:]]
    numbers += [axis.extent for axis, fixed in zip(axes, extents, strict=True) if fixed is None]
    groups = -(-items // tile.items_in_group) * chunks.extent
    largest = max(nest.k + chunk, nest.m, groups)
    for number, x in enumerate(operands):
        if x.role in ("array", "coordinates"):
            origin, strides = _origin(nest, number), [_stride(nest, axis, number) for axis in axes]
            pairs = zip(strides, x.strides, strict=True)
            numbers += [origin, *(stride for stride, fixed in pairs if fixed is None)]
            largest = max(largest, abs(origin) + _distance(axes, strides), _length(nest, number))
    has_whole_runs = tile.is_peeled or nest.reduced[-1].extent % tile.run == 0
    kernel = GridKernel(
        extents=tuple(extents),
        kept_count=kept_count,
        tile=tile,
        has_whole_slices=nest.kept[-1].extent % tile.m_run == 0,
        has_whole_runs=has_whole_runs,
        held=_held(nest, tile, chunk) if has_whole_runs else None,
        leader=_leader(nest, setting) if tile.is_peeled else None,
        operands=operands,
        index_operand=nest.index_operand,
        stages=nest.stages,
        stores=nest.stores,
        is_atomic=is_atomic,
        warp_size=setting.traits.warp_size,
        index_bits=32 if largest <= _MOST_32_BIT_INDEX else 64,
        is_paired=not setting.traits.has_fast_float64,
    )
    passed = (
        x for x, y in zip(nest.buffers, operands, strict=True) if y.role in ("array", "scalar")
    )
    return GridLaunch(kernel, tuple(passed), tuple(numbers), groups, chunks.extent, nest)


def _held(nest: Nest, tile: GridTile, chunk: int) -> int | None:
    whole = tile.k_slice * tile.k_cluster
    if not 0 < chunk <= whole:
        return None
    last = nest.k % chunk or chunk
    if tile.is_peeled:
        last = max(last - (tile.run - 1), 0) if chunk >= nest.k else 0
    if tile.is_ordered:
        return max(last - (whole - tile.k_slice), 0)
    return last // tile.gap * tile.run


def _leader(nest: Nest, setting: Setting) -> tuple[int, int]:
    number = Widths(nest, setting.addresses).leader
    buffer = nest.buffers[number]
    return number, (setting.addresses.get(buffer, 0) + buffer.start) % ACCESS_BYTES // _unit(buffer)


def _unit(buffer: Buffer) -> int:
    return 1 if buffer is COORDINATES else buffer.dtype.itemsize


def _stride(nest: Nest, axis: Axis, number: int) -> int:
    return axis.strides[number] // _unit(nest.buffers[number]) if axis.extent > 1 else 0


def _origin(nest: Nest, number: int) -> int:
    """The index of an operand's first element, counted from its buffer's lowest address."""
    buffer = nest.buffers[number]
    return (nest.offsets[number] - buffer.start) // _unit(buffer)


def _length(nest: Nest, number: int) -> int:
    return nest.buffers[number].reach // _unit(nest.buffers[number])


def _distance(axes: Sequence[Axis], strides: Sequence[int]) -> int:
    return sum(abs(stride) * (axis.extent - 1) for axis, stride in zip(axes, strides, strict=True))
