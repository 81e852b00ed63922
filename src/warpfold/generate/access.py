"""Loads and stores of vectors at any stride. None touches a byte outside the array."""

from __future__ import annotations

from warpfold.generate import casts
from warpfold.generate.indices import (
    Index,
    advanced,
    as_index,
    as_int64,
)
from warpfold.ir import build
from warpfold.ir.dialects import memref, vector
from warpfold.ir.types import MemRefType, VectorType, i8, i64
from warpfold.ir.value import Value
from warpfold.plan.cpu.kernel import Operand
from warpfold.plan.nest import CACHE_LINE

# Up to this many bytes between lanes, loading whole vectors and shuffling beats a load per lane.
_SHUFFLED_PITCH = 16


def memref_type(operand: Operand) -> MemRefType:
    return MemRefType((None,), i8 if operand.is_irregular else casts.stored_type(operand.dtype))


class Accessor:
    """Loads and stores one operand of a kernel."""

    def __init__(
        self, operand: Operand, base: Value | None, strides: list[Index], lane: int, ahead: Value
    ) -> None:
        self.operand = operand
        self.strides = strides
        self.lane_stride, self.span_stride = strides[lane], strides[-1]
        self.ahead = ahead
        self._base = base

    @property
    def base(self) -> Value:
        assert self._base is not None
        return self._base

    def load_scalar(self, offset: Value) -> Value:
        return build.extract(self.load(offset, 0, 1), 0)

    def load(self, offset: Value, stride: Index, lanes: int) -> Value:
        if self._base is None:
            return self._coordinates(offset, stride, lanes)
        if stride == 0 and lanes > 1:
            return build.broadcast(self.load_scalar(offset), (lanes,))
        return self._decoded(self._raw(offset, stride, lanes))

    def look_up(self, offsets: Value, may_be_dense: bool) -> Value:
        """Loads the elements at these int64 offsets, in their shape.

        One load serves offsets that follow each other, or that are equal, as sorted keys make them.
        """
        if len(offsets.shape) > 1:
            return build.stack([self.look_up(x, may_be_dense) for x in build.unstack(offsets)])
        if not offsets.shape:
            return self.load_scalar(as_index(offsets))
        (lanes,), first = offsets.shape, as_index(build.extract(offsets, 0))

        def scattered() -> list[Value]:
            places = map(as_index, build.unstack(offsets))
            loads = [build.emit(memref.LoadOp(self.base, at)).result for at in places]
            return [self._decoded(build.stack(loads))]

        if lanes == 1:
            return scattered()[0]
        stride = 1 if may_be_dense else 0
        regular = self._coordinates(first, stride, lanes)
        differ = build.any_lane(build.compare("ne", offsets, regular))
        return build.if_else(differ, scattered, lambda: [self.load(first, stride, lanes)])[0]

    def can_load_interleaved(self, stride: Index, inner_stride: Index, inner_count: int) -> bool:
        """Whether `inner_count` vectors, each of this stride, fill the gaps in one another."""
        is_plain = self._base is not None and not self.operand.is_irregular
        return is_plain and inner_stride == 1 and stride == inner_count > 1

    def load_interleaved(self, offset: Value, stride: int, lanes: int, phase: int) -> Value:
        """Loads one of several interleaved vectors, from a dense load that LLVM shares."""
        dense = self._dense(offset, stride * lanes)
        return self._decoded(build.shuffle(dense, range(phase, stride * lanes, stride)))

    def store(self, value: Value, offset: Value, stride: Index) -> None:
        value = casts.to_stored(value)
        if stride == -1:
            last = value.shape[0] - 1
            value, offset, stride = build.shuffle(value, range(last, -1, -1)), offset - last, 1
        if stride == 1:
            build.emit(vector.StoreOp(value, self.base, offset))
            return
        for lane, element in enumerate(build.unstack(value)):
            build.emit(memref.StoreOp(element, self.base, advanced(offset, lane, stride)))

    def lines(self, lanes: int, stride: Index) -> range:
        """The lanes of a vector to prefetch, so as to touch each of its cache lines."""
        if not isinstance(stride, int):
            return range(lanes)
        pitch = abs(stride) * self.operand.unit
        return range(0, lanes, max(CACHE_LINE // pitch, 1) if pitch else lanes)

    def shares_line(self, along: int, step: int) -> bool:
        """Whether a position of the span is in the same 64 bytes as the one a step before."""
        if not isinstance(self.span_stride, int) or not along:
            return False
        pitch = abs(self.span_stride) * self.operand.unit
        return along * pitch // CACHE_LINE == (along - step) * pitch // CACHE_LINE

    def prefetch(self, offset: Value, *, is_scattered: bool = False) -> None:
        """Scattered lines go to the second-level cache, which can wait for more at a time."""
        build.emit(memref.PrefetchOp(self.base, offset, locality=2 if is_scattered else 3))

    def _coordinates(self, offset: Value, stride: Index, lanes: int) -> Value:
        first, step = (build.broadcast(as_int64(x), (lanes,)) for x in (offset, stride))
        return first + step * build.constant(tuple(range(lanes)), VectorType((lanes,), i64))

    def _dense(self, offset: Value, count: int) -> Value:
        return build.emit(vector.LoadOp((count,), self.base, offset)).result

    def _raw(self, offset: Value, stride: Index, lanes: int) -> Value:
        itemsize = self.operand.dtype.itemsize
        if self.operand.is_irregular:
            element = casts.stored_type(self.operand.dtype)
            vectors = (self._dense(advanced(offset, n, stride), itemsize) for n in range(lanes))
            typed = (build.emit(vector.BitCastOp(x, element)).result for x in vectors)
            return build.stack([build.extract(x, 0) for x in typed])
        if lanes == 1 or stride == 1:
            return self._dense(offset, lanes)
        if isinstance(stride, int) and abs(stride) * itemsize <= _SHUFFLED_PITCH:
            return self._shuffled(offset, stride, lanes)
        addresses = (advanced(offset, lane, stride) for lane in range(lanes))
        return build.stack([build.emit(memref.LoadOp(self.base, at)).result for at in addresses])

    def _shuffled(self, offset: Value, stride: int, lanes: int) -> Value:
        """Loads strided lanes by shuffling dense vectors. The last ends on the last lane."""
        reach = (lanes - 1) * abs(stride) + 1
        lowest = min((lanes - 1) * stride, 0)
        starts = [min(start, reach - lanes) for start in range(0, reach, lanes)]
        covered = [lowest + start + lane for start in starts for lane in range(lanes)]
        vectors = [self._dense(advanced(offset, lowest + start, 1), lanes) for start in starts]
        wanted = [covered.index(lane * stride) for lane in range(lanes)]
        return build.shuffle(build.concatenate(vectors), wanted)

    def _decoded(self, raw: Value) -> Value:
        if self.operand.is_swapped:
            size = self.operand.dtype.itemsize
            data = build.emit(vector.BitCastOp(raw, i8)).result
            swapped = build.shuffle(data, [at ^ (size - 1) for at in range(data.shape[0])])
            raw = build.emit(vector.BitCastOp(swapped, raw.element)).result
        return casts.from_stored(raw, self.operand.dtype)
