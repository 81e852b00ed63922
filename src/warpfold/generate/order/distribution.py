"""Lists the positions of a slice in the order of their labels, by a counting sort."""

from __future__ import annotations

from warpfold.generate.indices import as_index, coordinates, larger, smaller
from warpfold.generate.items import Arguments, ItemFrame
from warpfold.ir import build
from warpfold.ir.dialects import memref
from warpfold.ir.value import Value
from warpfold.plan.items import ItemKernel
from warpfold.plan.routines.bodies import LEAD, Distributing


def distribute(kernel: ItemKernel, arguments: Arguments) -> None:
    body: Distributing = kernel.body
    frame = ItemFrame(kernel, arguments)
    outer, length = frame.extents[: frame.lane_axis], frame.extents[frame.span_axis]
    start = frame.placed(frame.origin, coordinates(frame.item, outer) if outer else [], 0)
    words, cursors = frame.accessors[body.target], start[body.target]
    listed = cursors + frame.sizes["buckets"]

    def put(place: Value, number: Value) -> None:
        word = build.cast("index_cast", number, words.base.element)
        build.emit(memref.StoreOp(word, words.base, place))

    def advance(position: Value) -> Value:
        """Adds 1 to the cursor of an element's bucket, and gives where that stood."""
        (label,) = frame.scalars([body.label], frame.moved(start, frame.span_axis, position))
        cursor = cursors + larger(as_index(label) + 1, 0)
        place = as_index(words.load_scalar(cursor))
        put(cursor, place + 1)
        return place

    def accumulate(cursor: Value, total: list[Value]) -> list[Value]:
        count = as_index(words.load_scalar(cursor))
        put(cursor, total[0])
        return [total[0] + count]

    with build.for_range(cursors, listed + LEAD) as at:
        put(at, build.as_index(0))
    with build.for_range(0, length) as position:
        advance(position)
    build.for_loop(cursors, listed, 1, [build.as_index(LEAD)], accumulate)
    with build.for_range(0, length) as position:
        put(listed + smaller(advance(position), length + (LEAD - 1)), position)
