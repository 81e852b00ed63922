"""Chooses a pass's tile, and how many workgroups share K, where `Tuning` has left them open.

The constants are reasoned from published limits of current GPUs. None has been tuned on one.
"""

from __future__ import annotations

import itertools
from dataclasses import replace
from typing import Literal

from warpfold.plan.chunks import can_cut_k
from warpfold.plan.grid.alignment import ACCESS_BYTES, Widths, lowest_bit
from warpfold.plan.grid.holding import Room, holding
from warpfold.plan.grid.kernel import GridTile
from warpfold.plan.grid.traits import Traits
from warpfold.plan.nest import Nest, ceil_power_of_two, floor_power_of_two
from warpfold.plan.stages import takes_states
from warpfold.plan.tuning import MAX_SLICE, Tuning
from warpfold.plan.work import work_of
from warpfold.reducers.algebra import MAX_BLOCK

#: An axis up to this long may be unrolled, which makes a kernel for that length.
SHORT = 16
# Eight warps: small enough for several to share a multiprocessor whatever their registers.
_BLOCK_SIZE = 256
# What one multiprocessor can hold at once. With fewer, memory's latency shows.
_THREADS_PER_PROCESSOR = 2048
# Four of the widest loads in flight for each thread.
_SLICE_BYTES = 4 * ACCESS_BYTES
# A slice is unrolled, so one with costly elements is shorter.
_SLICE_INSTRUCTIONS = 1024
# The states of an M slice stay in registers, beside their accumulators.
_STATE_BYTES = 160
# An M slice leaves room in the slice for this many steps along K.
_LEAST_ROWS = 4
# A block this long makes its merge cheap. One that is swept twice must stay in the first cache.
_BLOCK_ELEMENTS, _CACHED_BLOCK_ELEMENTS = 512, 16
# A thread takes at least this many slices before it pays to combine it with others.
_LEAST_SLICES = 2
# So that the states of a split stay a small part of the data.
_LEAST_SLICES_IN_CHUNK = 8
# Each merge of a stored state waits for its load. More would outlast another launch.
_MOST_MERGES = 24
# A scan stores two sets of states, and is read once more if it is split at all.
_SCAN_CHUNK_FACTOR = 4
# A thread of a scan has one stretch of its row. With longer ones, neighbours read far apart.
_MOST_SCAN_SLICES = 4
_LEAST_SCAN_COLUMNS = 64
# A thread with no loop has at least this much in flight, if the device has enough threads anyway.
_ELEMENTWISE_BYTES = 2 * ACCESS_BYTES
# Each run works out its own place, with a division for each kept axis.
_MOST_RUNS = 8
# A shorter row has too few threads to give its edge to.
_LEAST_PEELED = 128


def item_count(nest: Nest, m_slice: int) -> int:
    last = nest.kept[-1].extent
    return nest.m // last * -(-last // m_slice)


class Tiler:
    def __init__(self, nest: Nest, widths: Widths, traits: Traits, tuning: Tuning) -> None:
        self._nest, self._widths, self._traits, self._tuning = nest, widths, traits, tuning
        self._work = work_of(nest.stages, nest.stores)
        self._wanted_threads = traits.processors * _THREADS_PER_PROCESSOR
        affordable = _SLICE_INSTRUCTIONS // max(self._work.cost, 1)
        self._elements = floor_power_of_two(
            min(_SLICE_BYTES // nest.itemsize, traits.max_slice, affordable)
        )
        self._most_m_slice = max(
            min(_STATE_BYTES // max(self._work.state_bytes, 1), traits.max_slice // _LEAST_ROWS), 1
        )
        if nest.stages and not traits.has_float64:
            # Each position of a slice has its own copy of the merges, and emulated ones are long.
            self._most_m_slice = 1

    def tile(self) -> GridTile:
        nest, axis = self._nest, self._tuning.load_axis or self._load_axis()
        m_slice, k_slice, run = self._slices_along_k() if axis == "k" else self._slices_along_m()
        if takes_states(nest.stages):
            k_slice = run = 1
        m_runs = self._m_runs(m_slice, k_slice) if axis == "m" else 1
        m_slice *= m_runs
        m_cluster, k_cluster = self._clusters(axis, m_slice, k_slice)
        is_ordered = not nest.commutative
        tile = GridTile(m_cluster, k_cluster, m_slice, k_slice, axis, run, 1, is_ordered, m_runs)
        if axis == "k" and replace(self._tuning, store_width=None) == Tuning():
            room = Room(self._traits.max_slice, self._most_threads(), self._wanted_threads)
            tile = holding(nest, tile._replace(is_peeled=self._widths.is_peeled), room) or tile
        if self._needs_single_runs(tile):
            if self._tuning.k_slice not in (None, run):
                raise ValueError(
                    f"k_slice must be {run}, the load's width along K, for this argmin or argmax: "
                    "its positions cannot be counted across a longer slice"
                )
            return tile._replace(k_slice=run)
        return tile._replace(slices=self._slices(tile))

    def peeled_tile(self) -> GridTile | None:
        """For long rows that are not all aligned, and whose elements may be taken in any order."""
        nest, widths = self._nest, self._widths.peeled()
        if not (widths and nest.commutative and nest.k >= _LEAST_PEELED):
            return None
        if takes_states(nest.stages) or self._tuning.load_width or self._is_interleaved():
            return None
        tile = Tiler(nest, widths, self._traits, self._tuning).tile()._replace(is_peeled=True)
        return tile if tile.m_slice == 1 and 0 < 2 * (tile.run - 1) <= tile.k_cluster else None

    def _m_runs(self, m_run: int, k_slice: int) -> int:
        """Where a thread would otherwise have few bytes in flight, it takes more positions."""
        nest, tuning = self._nest, self._tuning
        if tuning.m_slice or nest.k > k_slice:
            return 1
        runs = min(
            _ELEMENTWISE_BYTES // (m_run * k_slice * nest.itemsize),
            self._elements // (k_slice * m_run),
            self._most_m_slice // m_run if nest.stages else _MOST_RUNS,
            nest.m // (m_run * self._wanted_threads),
        )
        return floor_power_of_two(runs)

    def _is_interleaved(self) -> bool:
        """Whether a few kept positions alternate along K, as the colours of pixels do."""
        count = self._nest.kept[-1].extent
        is_narrow = 1 < count <= min(self._most_m_slice, MAX_SLICE // SHORT)
        return is_narrow and self._widths.widest("km") > self._widths.widest("m")

    def _load_axis(self) -> Literal["m", "k"]:
        nest = self._nest
        if nest.k <= 1:
            return "m"
        is_rows = nest.m == 1 or nest.pitch(nest.reduced[-1]) <= nest.pitch(nest.kept[-1])
        # Along M the threads of a scan cannot share a column, so a few columns would idle most.
        is_narrow_scan = self._work.scan_cost and nest.m < _LEAST_SCAN_COLUMNS
        return "k" if is_rows or is_narrow_scan or self._is_interleaved() else "m"

    def _width(self, possible: int, slice_: int | None, axis: str) -> int:
        """The load's width, given what the layout allows and the slice if that is set."""
        asked = self._tuning.load_width
        if asked is None:
            return lowest_bit(slice_ or 0, min(possible, self._traits.max_slice))
        if asked > possible:
            raise ValueError(
                f"load_width is {asked}, but along {axis.upper()} this input allows {possible}: a "
                f"load takes at most {ACCESS_BYTES} aligned bytes, needs a stride of 1, and must "
                "divide the innermost length and the other strides"
            )
        if slice_ and slice_ % asked:
            raise ValueError(
                f"load_width must divide {axis}_slice, and {asked} does not divide {slice_}"
            )
        return asked

    def _slices_along_k(self) -> tuple[int, int, int]:
        nest, tuning, last = self._nest, self._tuning, self._nest.kept[-1].extent
        is_interleaved = tuning.m_slice in (None, last) and self._is_interleaved()
        is_short = len(nest.reduced) == 1 and nest.k <= SHORT and not tuning.k_cluster
        k_slice = tuning.k_slice or (nest.k if is_short and not tuning.load_width else None)
        run = self._width(self._widths.widest("km" if is_interleaved else "k"), k_slice, "k")
        if is_interleaved:
            m_slice = last
        else:
            # Short rows are taken several at a time, for more loads in flight and wider stores.
            rows = self._elements // max(nest.k, 1) if is_short else 1
            m_slice = lowest_bit(last, floor_power_of_two(min(rows, self._most_m_slice)))
        m_slice = tuning.m_slice or max([m_slice, *tuning.store_widths])
        k_slice = k_slice or max(
            floor_power_of_two(min(self._elements // m_slice, nest.k // 2)), run
        )
        return m_slice, k_slice, run

    def _slices_along_m(self) -> tuple[int, int, int]:
        nest, tuning = self._nest, self._tuning
        width = self._width(self._widths.widest("m"), tuning.m_slice, "m")
        if not tuning.load_width:
            width = min(width, floor_power_of_two(self._most_m_slice))
        m_slice = tuning.m_slice or max([width, *tuning.store_widths])
        rows = max(self._elements // m_slice, 1)
        is_short = len(nest.reduced) == 1 and 0 < nest.k <= min(rows, SHORT)
        return m_slice, tuning.k_slice or (nest.k if is_short else min(rows, SHORT)), 1

    def _most_threads(self) -> int:
        # Beside the states, one flag for each stage.
        shared = max(self._work.state_bytes + len(self._nest.stages), 1)
        return floor_power_of_two(min(self._traits.max_block, self._traits.shared_bytes // shared))

    def _block_size(self) -> int:
        tuning, traits, nest, most = self._tuning, self._traits, self._nest, self._most_threads()
        clusters = (tuning.m_cluster or 1) * (tuning.k_cluster or 1)
        is_set = tuning.m_cluster and tuning.k_cluster
        # A row that is walked twice is still in the cache if few rows are under way at once.
        usual = 2 * _BLOCK_SIZE if len(nest.stages) > 1 else _BLOCK_SIZE
        size = tuning.block_size or (clusters if is_set else max(min(usual, most), clusters))
        if size > traits.max_block:
            raise ValueError(f"block_size is {size}, but this device allows {traits.max_block}")
        if size > most:
            raise ValueError(
                f"block_size is {size}, but this device's {traits.shared_bytes:,} bytes of shared "
                f"memory hold the states of {most} threads"
            )
        return size

    def _clusters(self, axis: str, m_slice: int, k_slice: int) -> tuple[int, int]:
        nest, tuning, block = self._nest, self._tuning, self._block_size()
        if self._work.scan_cost and axis == "m":
            if (tuning.k_cluster or 1, tuning.m_cluster or block) != (1, block):
                raise ValueError(
                    "the threads that share a line of a scan must be neighbours: "
                    "use k_cluster=1, or load_axis='k'"
                )
            return block, 1
        if tuning.m_cluster or tuning.k_cluster:
            k_cluster = tuning.k_cluster or block // (tuning.m_cluster or 1)
            return block // k_cluster, k_cluster
        items, warp_size = item_count(nest, m_slice), self._traits.warp_size
        most = min(floor_power_of_two(nest.k // (k_slice * _LEAST_SLICES)), block)
        # More threads share a row only while the rows alone leave the device short of them.
        k_cluster = ceil_power_of_two(self._wanted_threads // items)
        if axis == "m":
            # A whole subgroup reads neighbouring columns, where there are that many.
            most = min(most, max(block // min(ceil_power_of_two(items), warp_size), 1))
        elif len(nest.stages) > 1 or self._work.scan_cost:
            k_cluster = block
        else:
            k_cluster = max(k_cluster, warp_size)
        if axis == "k" and nest.k > k_slice:
            most = min(max(most, 2), block)
        k_cluster = min(k_cluster, most)
        return block // k_cluster, k_cluster

    def _needs_single_runs(self, tile: GridTile) -> bool:
        """Whether a block must be one run, since indices cannot be counted across more."""
        number, axes = self._nest.index_operand, self._nest.reduced
        if number is None:
            return False
        pairs = itertools.pairwise(axes)
        is_linear = all(a.strides[number] == b.strides[number] * b.extent for a, b in pairs)
        return not is_linear or tile.step > MAX_BLOCK

    def _slices(self, tile: GridTile) -> int:
        nest = self._nest
        if takes_states(nest.stages):
            return 1
        is_swept_again = self._work.sweep_count > len(nest.stages) and self._traits.has_fast_float64
        elements = _CACHED_BLOCK_ELEMENTS if is_swept_again else _BLOCK_ELEMENTS
        slices = max(elements // tile.k_slice, _LEAST_SLICES)
        return slices if nest.index_operand is None else min(slices, MAX_BLOCK // tile.step)

    def k_groups(self, tile: GridTile) -> int:
        nest, asked = self._nest, self._tuning.k_groups
        if not can_cut_k(nest):
            if asked not in (None, 1):
                raise ValueError("k_groups must be 1 where a later step needs a whole row's result")
            return 1
        steps = -(-nest.k // (tile.k_slice * tile.k_cluster))
        if asked:
            return max(min(asked, steps), 1)
        if takes_states(nest.stages) and steps <= _MOST_MERGES:
            return 1
        if self._work.scan_cost and tile.load_axis == "k":
            return -(-steps // _LEAST_SLICES) if steps > _MOST_SCAN_SLICES else 1
        threads = -(-item_count(nest, tile.m_run) // tile.items_in_group) * tile.block_size
        # Twice what the device holds, so that the last workgroups to finish are short.
        wanted = 2 * self._wanted_threads // threads if threads < self._wanted_threads else 1
        slices = _LEAST_SLICES_IN_CHUNK * (_SCAN_CHUNK_FACTOR if self._work.scan_cost else 1)
        return max(min(wanted, steps // slices), 1)
