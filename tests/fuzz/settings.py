"""Where a case runs, and how it is planned there."""

import contextlib
import math
from types import SimpleNamespace
from unittest import mock

import numpy as np
from support import gpus
from support.libraries import need

import warpfold as wf
from fuzz.text import keywords
from warpfold.arrays.host import bytes_under
from warpfold.arrays.resident import Home, Resident
from warpfold.devices import program as gpu_program
from warpfold.devices import registry
from warpfold.devices.sim import SimDevice
from warpfold.plan import items, schedule
from warpfold.plan.grid import launch
from warpfold.runtime import program
from warpfold.tracing import trace

#: "sim" has any warp size and any limits, so it covers sim32 and sim64.
DEVICES = ("cpu", "sim", *(name for name in gpus.NAMES if not name.startswith("sim")))
WITHOUT_FLOAT64 = ("wgpu32bit", "fiber-metal")

#: With it, small arrays get the chunks, bands, pieces, streams and threads that large ones do.
_AS_IF_LARGE = schedule.Schedule(
    chunk_bytes=256,
    most_workspace=1 / 4,
    least_band_bytes=64,
    band_share=1 / 4,
    least_elements_to_store=64,
    least_elements_to_cut=16,
    states_share=2,
    cached_row_bytes=4096,
    cyclic_row_bytes=16,
    longest_item=1 << 15,
    effort_per_thread=256,
    sorted_rows=64,
    sorted_columns=128,
    narrowing_bytes=1 << 10,
    shared_slice=1 << 12,
    few_quantiles=2,
    sorted_groups=3,
    masked_groups=2,
    masked_elements=0,
    window_block=8,
    sorted_window=12,
    least_overlap=2,
)
#: With these, a small table of states is filled in the ways that large ones are.
_KEYED = {
    "chunks": {"least_keyed_elements": 16, "keyed_elements_per_word": 1},
    "owners": {"cached_table_bytes": 64, "bucket_bytes": 2400, "keyed_columns": 8},
    "buckets": {"quick_combine": 0, "least_keyed_elements": 1024, "deepest_bucket": 32},
}
_TUNINGS = {
    "m_cluster": [1, 2, 4, 8],
    "k_cluster": [1, 2, 8, 32],
    "m_slice": [1, 2, 3, 4],
    "k_slice": [1, 2, 3, 4],
    "k_groups": [1, 2, 5],
    "load_axis": ["m", "k"],
}


class _InPlace(SimDevice):
    """Stands in for a GPU that holds the arrays: every NumPy array counts as lying on it."""

    def adopt(self, resident, start):
        data, address = bytes_under([resident.original])
        assert address == resident.address + start
        return data

    def empty(self, dtype, shape, strides):
        memory = self.allocate(math.prod(shape) * dtype.itemsize)
        return memory, np.ndarray(shape, dtype, memory, 0, strides)


def _as_resident(self, x):
    self.has_residents = True
    # No GPU library has arrays that are byte-swapped or misaligned.
    x = x if x.dtype.isnative and x.flags.aligned else x.astype(x.dtype.newbyteorder("="))
    return Resident(x, Home("cupy", 0), x.ctypes.data, x.dtype, x.shape, x.strides)


@contextlib.contextmanager
def setting(
    name, *, as_if_large=False, keyed=None, vector_bytes=None, tuning=None, wide_indices=False,
    chunk_size=None, in_place=False, warp_size=32, **traits,
):  # fmt: skip
    """`chunk_size` is Dask's. `in_place`, `warp_size` and the traits are for the simulator."""
    numbers = (_AS_IF_LARGE if as_if_large else schedule.DEFAULT)._replace(**_KEYED.get(keyed, {}))
    patches, device = [(schedule, "DEFAULT", numbers)], name
    if name == "sim":
        device = (_InPlace if in_place else SimDevice)(warp_size=warp_size)
        device.traits = device.traits._replace(**traits)
    elif name != "cpu":
        device = gpus.open_for_test(name)
    if vector_bytes:
        patches.append((program, "processor", lambda: SimpleNamespace(vector_bytes=vector_bytes)))
    if wide_indices:
        patches += [(module, "_MOST_32_BIT_INDEX", 0) for module in (launch, items)]
    if in_place:
        patches.append((trace.Trace, "_in_place", _as_resident))
        patches.append((registry, "device_of", lambda residents: device))
    with contextlib.ExitStack() as stack:
        for patch in patches:
            stack.enter_context(mock.patch.object(*patch))
        # Plans are kept under keys that know nothing of these patches.
        for plans in (program.program_for, gpu_program._plan):
            plans.cache_clear()
            stack.callback(plans.cache_clear)
        if chunk_size:
            config = {"array.chunk-size": chunk_size, "scheduler": "synchronous"}
            stack.enter_context(need("dask").config.set(config))
        stack.enter_context(wf.options(device=None if in_place else device, tuning=tuning))
        yield


def draw_setting(draw, device, kind):
    """The text of a call of `setting`, and the most elements that an input should have."""
    as_if_large = draw.random() < 0.6
    if device == "cpu":
        powers = (8, 16) if as_if_large else draw.choice([(2, 13), (2, 13), (17, 21)])
        most = 2 ** draw.uniform(*powers)
        options = [(1, "vector_bytes", draw.choice([16, 32, 64]))]
    else:
        most = 2 ** draw.uniform(3, 12 if device == "sim" else 15)
        fields = [(name, draw.choice(x)) for name, x in _TUNINGS.items() if draw.random() < 0.35]
        tuning = f"wf.Tuning({', '.join(f'{name}={x!r}' for name, x in fields)})"
        options = [(0.4, "tuning", tuning), (0.1, "wide_indices", True)]
    if device == "sim":
        options += [
            (1, "warp_size", draw.choice([4, 16, 32, 64])),
            (0.5, "processors", draw.choice([1, 100])),
            (0.15, "max_groups", 3),
            (0.2, *draw.choice([("max_buffer_bytes", 1 << 13), ("in_place", kind == "plain")])),
        ]
    options.append((kind == "dask", "chunk_size", draw.choice([1 << 7, 1 << 11, 1 << 27])))
    options += [(as_if_large, "as_if_large", True), (0.8, "keyed", repr(draw.choice(list(_KEYED))))]
    return f"setting({device!r}{keywords(draw, *options)})", int(most)
