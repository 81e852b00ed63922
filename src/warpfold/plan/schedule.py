"""The tuned numbers of planning, apart from the steps that use them."""

from __future__ import annotations

from typing import NamedTuple


class Schedule(NamedTuple):
    """Sizes are in bytes, and effort is time as `work.effort_of` counts it."""

    #: The width of the processor's vectors.
    vector_bytes: int = 32
    #: The number of cores. Only strips depend on it, so that results do not.
    cores: int = 1

    # Storage

    #: Storing an element and reading it back takes as long as this many instructions.
    storing_cost: int = 48
    #: A temporary as large as the pass that uses it must save this many times its cost again, for
    #: the memory that it takes. A smaller one must save less, in proportion.
    memory_weight: int = 4
    #: The instructions for each element that run at no cost while a pass waits for memory.
    free_cost: int = 8
    #: A value is stored to save work only if it would be computed for this many elements. With
    #: fewer, another launch costs more than it saves.
    least_elements_to_store: int = 1 << 16
    #: A job is cut into boxes, to read through joins, only if it has this many elements. The
    #: limit on boxes is what a stencil in three dimensions needs.
    least_elements_to_cut: int = 1 << 17
    most_boxes: int = 27
    #: A reduction reads through a join of up to this many operands, in a pass for each.
    most_reduced_operands: int = 1024
    #: Their states may take this share of their size. With more, a join in bands takes less memory.
    states_share: float = 1 / 10
    #: The most operands of a stack that are folded in one expression. At 8 that is twice as fast
    #: as a join in bands, and at 50 a fifth faster.
    most_unrolled: int = 64
    #: The costly elements of a scan with few lines are stored if there are this many. Each band
    #: then still has work for several threads.
    least_scanned: int = 1 << 22
    #: A scan has few lines below this many rows or columns. With more, threads take whole lines.
    few_rows: int = 16
    few_columns: int = 256

    # Size limits, which keep planning and compiling linear in the number of steps

    #: An expression is stored once it has more nodes than this, or more scans. Ordinary formulas
    #: have a tenth as many, and LLVM's time grows faster than the size of a loop.
    longest_expression: int = 512
    most_scans: int = 16
    #: An expression is stored if its second and later uses, by other jobs or through other views,
    #: would repeat more nodes than this. Ten statistics of a formula of 50 nodes still need none.
    most_repeated_nodes: int = 512
    #: A value is stored if a job would read it through more views than this.
    longest_path: int = 64
    #: The nodes of one job, each counted for every path. So it also bounds the job's loads, and
    #: ctypes passes at most 1,024 arguments.
    largest_job: int = 800
    #: A pass takes no further job beyond this many loads, stores and fields of states.
    most_operands: int = 256
    #: A job that shares no array with a pass joins it only if they then read at most this many.
    #: More would save nothing but launches, and repeated work could no longer share its kernel.
    most_unrelated_arrays: int = 4
    #: A job may join only this many of the latest passes.
    open_passes: int = 64
    #: A chain of temporaries is not cut into bands if more than this many can take the place of
    #: earlier ones. Bands keep them all at once, and the launches would grow with the square.
    most_reusable_temporaries: int = 8

    # Passes

    #: The longest row that one pass walks twice. The second walk should come from the second- or
    #: third-level cache.
    cached_row_bytes: int = 1 << 20
    #: The same limit where there are `rows_for_every_core` rows, so that each core gets some. Such
    #: rows still fit the third level.
    shared_cache_row_bytes: int = 1 << 22
    rows_for_every_core: int = 16
    #: The columns that must fit the cache together. Narrower strips are not read at memory speed.
    narrowest_strip: int = 512

    # Bands

    #: A band may take this share of the inputs' size, which leaves room for states under a tenth.
    band_share: float = 1 / 24
    #: The smallest band. A smaller one would cost more in launches than it takes to compute.
    least_band_bytes: int = 1 << 17
    #: The most bands of one temporary. Each is planned and launched, in about 0.1 ms.
    most_bands: int = 1024
    #: Long bands start at multiples of this many positions, and so on whole cache lines.
    band_alignment: int = 16

    # Pieces

    #: The most effort in one item, for which Ctrl-C has to wait. It takes up to a third of a
    #: second, where the item stores to fresh pages.
    longest_item: int = 1 << 29
    #: The most pieces of one pass. Each is planned and launched, in about 0.1 ms.
    most_pieces: int = 4096

    # Splitting K

    #: How many items a split aims for, and how many make it needless. They are fixed, so that
    #: results do not depend on the number of cores.
    split_items: int = 256
    enough_items: int = 32
    #: `enough_items` for a scan, which is lower because a split scan reads its data once more.
    enough_scan_items: int = 8
    #: The least effort in a chunk, which pays for storing and merging its states.
    chunk_bytes: int = 1 << 18
    #: States may take this share of the data's size. Writing and merging them costs more than
    #: reading. The larger share is for a few chunks, where there would otherwise be none.
    workspace_share: float = 1 / 200
    most_workspace: float = 1 / 50

    # Axes

    #: The usual number of streams. One core reads four about 1.4 times as fast as one.
    streams: int = 4
    #: The most streams. Sixteen run 1.5 times slower than eight, which is also what a cache set
    #: holds.
    most_streams: int = 8
    #: Axes up to this long, and strides up to this many elements, may specialise a kernel.
    short: int = 16
    #: A span or a row of lanes shorter than this wastes too much of a vector.
    fills_vector: int = 8
    #: How much of one stream to read before turning to the next. Eight times more is 1.5 times
    #: slower.
    burst_bytes: int = 1 << 10
    #: Streams that are a multiple of this apart fall into few sets of the cache.
    aliasing_pitch: int = 1 << 10
    #: The side of a square block, for operands that run along different axes.
    crossed_side: int = 64
    #: From this length, a tile's rows are read faster from far apart than side by side.
    long_row_bytes: int = 384
    #: The processor's own prefetcher follows a stream for this far.
    page_bytes: int = 1 << 12
    #: Kept rows narrower than this are read as one stream, unless they are cyclic.
    narrow_row_bytes: int = 1 << 11

    # Tiles

    #: How many vector instructions a loop body may have, which LLVM compiles in about 50 ms. Work
    #: that reaches this is not limited by memory, so fewer copies of it cost little.
    loop_instructions: int = 300
    #: Accumulators may take this many of 16 vector registers. Of AVX-512's 32, only interleaved
    #: tiles gain from more.
    accumulator_registers: int = 10
    #: The rows in a tile that is walked twice. They should stay in the second-level cache, beside
    #: the next ones.
    rows_walked_twice: int = 2
    #: Kept rows are cyclic from this width, where that is up to 1.5 times faster than one stream.
    cyclic_row_bytes: int = 128

    # Blocks

    #: A state this large is costly to merge, so a block takes more rows. Where neighbouring rows do
    #: not share sets of the cache, 16 of them are a fifth faster than 8.
    large_state_bytes: int = 24
    large_state_rows: int = 16
    #: The rows in a block of a scan that stores its columns. Eight take 1.5 times as long.
    scanned_rows: int = 2
    #: How much of a row `any` reads before it checks for an early exit.
    early_exit_bytes: int = 1 << 12
    #: The size of a block that is read twice. It should stay in the first-level cache, beside the
    #: next one.
    block_bytes: int = 1 << 13
    #: The shortest row whose blocks are screened. Of n blocks of random data, about ln(n) for each
    #: row of a tile must then be folded as well.
    screened_bytes: int = 1 << 17

    # Groups

    #: The lanes of a vector of states. 0 where each thread is a lane.
    keyed_lanes: int = 8
    #: How many items should fill tables, and the kept positions that make one.
    keyed_items: int = 32
    keyed_columns: int = 256
    #: A chunk has at least so many elements, and so many for each word of its table.
    least_keyed_elements: int = 1 << 17
    keyed_elements_per_word: int = 32
    #: The most for the tables of all chunks. One chunk's may take more.
    table_bytes: int = 1 << 24
    #: A table of this size stays in the second-level cache.
    cached_table_bytes: int = 1 << 19
    #: The room for the elements that wait for their block. It is on the stack, as states are.
    bucket_bytes: int = 1 << 18
    deepest_bucket: int = 64
    #: A merge of so many instructions costs less than putting an element in a bucket.
    quick_combine: int = 4
    #: One of so many costs less than gathering a vector of states, as for a float64 mean.
    light_combine: int = 20

    # Order statistics

    #: The longest slice that a network sorts, with a slice in each lane: of rows, and of columns,
    #: which nothing else reads in vectors. Its time grows with the square of the logarithm.
    sorted_rows: int = 1 << 9
    sorted_columns: int = 1 << 14
    #: Room for the slices that are sorted together, and for each of the three lists of keys that a
    #: longer slice is narrowed in. Both are on the stack.
    sorting_bytes: int = 1 << 19
    narrowing_bytes: int = 3 << 16
    #: From this length threads share a slice, if there are few.
    shared_slice: int = 1 << 19
    #: With more quantiles than this, counting digits once takes less memory than a walk for
    #: each. With three times as many it takes less time too.
    few_quantiles: int = 8
    #: The most groups that are each a slice of their own, with the other rows skipped.
    sorted_groups: int = 512
    #: Up to so many groups, or elements times groups, a walk for each with the others masked is
    #: quicker than sorting the labels.
    masked_groups: int = 8
    masked_elements: int = 1 << 20
    #: Room for the counts of one digit. With more they leave the cache.
    digit_bytes: int = 1 << 22

    # Windows

    #: The longest block of windows whose states a kernel keeps. Longer windows take the states of
    #: whole blocks from an earlier pass.
    window_block: int = 512
    #: Room for those states, and for an item's elements and results. It is on the stack.
    window_bytes: int = 3 << 18
    #: The longest window that is kept sorted. Above it, two heaps in one lane are quicker.
    sorted_window: int = 512
    #: Slices that overlap are taken as windows if each element lies in so many of them. Below
    #: that, most statistics are quicker slice by slice: four times, for slices of 4.
    least_overlap: int = 12

    # Teams, which only a GPU with subgroups has

    #: The lanes of a team, how many teams keep the device busy, and how many elements a lane loads
    #: before it uses the first.
    team: int = 0
    teams: int = 0
    team_tiles: int = 0
    #: The most shared memory for its table.
    team_table_bytes: int = 0
    #: What its registers hold: the keys of a slice, or so many of the best.
    team_slice_bytes: int = 0
    team_best: int = 0

    # Strips

    #: A row this long is a stream by itself, wherever its neighbours in the tile lie.
    stream_bytes: int = 1 << 16
    #: Streams are moved this many rows closer where they would be a large power of two apart. There
    #: they contend for cache sets and memory banks, and lose a tenth.
    stagger_rows: int = 7
    #: Room for a strip's states. Whole rows of 4,096 columns are read a third faster than halves.
    strip_state_bytes: int = 5 << 16
    #: Room for a costly value of each element of a strip, which has to stay in the second level.
    scratch_bytes: int = 1 << 18
    #: An item this large pays for working out where it starts, and gives each stream whole pages.
    item_bytes: int = 1 << 18
    #: Each core gets several items, so that a slow one does not keep the others waiting.
    items_per_core: int = 4
    #: The narrowest strip of a scan of columns whose work is not light: two cache lines.
    heavy_strip_bytes: int = 128

    # Prefetching

    #: How far to prefetch, summed over all streams: what memory delivers to a core in the time of
    #: one miss. A quarter of it is a tenth slower, and so is twice as much.
    prefetch_bytes: int = 1 << 13
    #: Data this small are not prefetched. They are likely to be in cache, where prefetching costs
    #: up to a quarter.
    cached_bytes: int = 5 << 20
    #: The C library gives a result this large fresh pages, which are in cache once they are mapped.
    #: Prefetching those costs a twentieth, and saves a quarter on memory that is used again.
    fresh_bytes: int = 1 << 25

    # Work and threads

    #: Work with fewer instructions for each element is light, which means limited by memory.
    light_cost: int = 40
    #: The least effort for each thread. Waking one takes about 40 microseconds.
    effort_per_thread: int = 3 << 20
    #: A thread claims at least this effort at a time, and the work is cut into this many shares for
    #: each core. Long claims keep a thread's streams going, and short last ones let the threads
    #: finish together.
    least_effort_per_claim: int = 1 << 16
    shares_per_core: int = 4
    #: A shorter call, of a few microseconds, keeps the GIL and starts a microsecond sooner.
    least_effort_without_gil: int = 1 << 16
    #: The effort in one call of compiled code: some tens of milliseconds, after which Python can
    #: notice Ctrl-C.
    effort_per_call: int = 1 << 28

    @property
    def has_lanes(self) -> bool:
        """False on a GPU, where threads take the place of a vector's lanes."""
        return bool(self.keyed_lanes)


DEFAULT = Schedule()
