"""Room on a kernel's stack."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from warpfold.generate import casts
from warpfold.generate.indices import Index, as_index, times
from warpfold.graph.ops import Node
from warpfold.ir import build
from warpfold.ir.dialects import memref, vector
from warpfold.ir.dialects.vector.masked import MAY_OVERRUN
from warpfold.ir.literals import UNIT
from warpfold.ir.types import MemRefType, ScalarType, i64, integer
from warpfold.ir.value import Value


class Scratch:
    """Room for so many elements of an IR type."""

    def __init__(self, element: ScalarType, size: int, hint: str | None = None) -> None:
        self.buffer = build.emit(memref.AllocaOp(MemRefType((size,), element))).result
        self.buffer.hint = hint

    def __getitem__(self, at: Index) -> Value:
        return build.emit(memref.LoadOp(self.buffer, build.as_index(at))).result

    def __setitem__(self, at: Index, value: Value) -> None:
        """The value may be a vector."""
        store = vector.StoreOp if value.shape else memref.StoreOp
        build.emit(store(value, self.buffer, build.as_index(at)))

    def vector(self, at: Index, lanes: int) -> Value:
        return build.emit(vector.LoadOp((lanes,), self.buffer, build.as_index(at))).result

    def compress(self, at: Value, mask: Value, value: Value) -> Value:
        return compress_to(self.buffer, at, mask, value)

    def transpose(self, at: Index, rows: int, columns: int, register: int) -> None:
        """Transposes a block in place. Each round interleaves its two halves."""
        register = min(register, rows * columns)
        starts = range(0, rows * columns, register)
        vectors = [self.vector(at + start, register) for start in starts]
        for _ in range(rows.bit_length() - 1):
            vectors = _interleaved(vectors)
        for start, value in zip(starts, vectors, strict=True):
            self[at + start] = value


def _interleaved(vectors: list[Value]) -> list[Value]:
    (lanes,), half = vectors[0].shape, len(vectors) // 2
    if not half:
        return [build.shuffle(vectors[0], [n // 2 + n % 2 * (lanes // 2) for n in range(lanes)])]
    order = [n // 2 + n % 2 * lanes for n in range(2 * lanes)]
    pairs = zip(vectors[:half], vectors[half:], strict=True)
    return [build.shuffle(a, own, b) for a, b in pairs for own in (order[:lanes], order[lanes:])]


def as_bits(mask: Value) -> Value:
    """A vector of conditions as one integer, with the first lane in the lowest bit."""
    (lanes,) = mask.shape
    if lanes < 8:
        mask = build.shuffle(mask, [min(n, lanes) for n in range(8)], build.like(mask, 0))
    return build.extract(build.emit(vector.BitCastOp(mask, integer(mask.shape[0]))).result, 0)


def for_each_lane(
    bits: Value, start: list[Value], step: Callable[[Value, list[Value]], list[Value]]
) -> list[Value]:
    """Like `build.for_loop`, over the lanes whose bits `as_bits` has set."""

    def take_first(carried: list[Value]) -> list[Value]:
        rest, *values = carried
        lane = as_index(build.resize(build.apply("math.cttz", rest), i64))
        return [rest & (rest - 1), *step(lane, values)]

    return build.while_loop([bits, *start], lambda x: build.compare("ne", x[0], 0), take_first)[1:]


def compress_to(buffer: Value, at: Value, mask: Value, value: Value) -> Value:
    """Stores the chosen lanes side by side, and gives where they end. Room for all is needed."""
    store = build.emit(vector.CompressStoreOp(buffer, [at], mask, value))
    store.attributes[MAY_OVERRUN] = UNIT
    return at + as_index(build.apply("math.ctpop", build.resize(as_bits(mask), i64)))


class Field(Scratch):
    """Room for so many values of a node, in the form that its dtype has in memory."""

    def __init__(self, model: Node, size: int, hint: str | None = None) -> None:
        super().__init__(casts.stored_type(model.dtype), size, hint)
        self._dtype = model.dtype

    def load(self, at: Index, lanes: int) -> Value:
        return casts.from_stored(self.vector(at, lanes), self._dtype)

    def store(self, at: Index, value: Value) -> None:
        self[at] = casts.to_stored(value)


class Fields:
    """Room for so many vectors of each of some values."""

    def __init__(self, models: Sequence[Node], capacity: int, lanes: int) -> None:
        self.each, self._lanes = [Field(x, capacity * lanes) for x in models], lanes

    def __getitem__(self, at: Index) -> list[Value]:
        return self.load(times(at, self._lanes), self._lanes)

    def __setitem__(self, at: Index, values: Sequence[Value]) -> None:
        self.store(times(at, self._lanes), values)

    def load(self, element: Index, lanes: int) -> list[Value]:
        return [field.load(element, lanes) for field in self.each]

    def store(self, element: Index, values: Sequence[Value]) -> None:
        for field, value in zip(self.each, values, strict=True):
            field.store(element, value)
