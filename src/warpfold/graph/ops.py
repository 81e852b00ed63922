"""The closed set of ops that graphs are made of.

Each op has its fields, `infer`, which gives its dtype and shape from those of its operands, and its
printed form. Code that must treat every op matches on `array_op` or `scalar_op` and ends in
`assert_never`, so mypy lists the places that a new op has to reach.

Tracing makes graphs of array ops. Reducers and kernels are graphs of scalars: elementwise ops over
`Leaf`s, with the loops over a block as `Fold` and `Carry`.
"""

from __future__ import annotations

from typing import Any, Literal, NamedTuple, Protocol, TypeVar

import numpy as np

from warpfold.graph.dtypes import BOOL, INT64, DType, Shape
from warpfold.graph.functions import RESULTS, Function
from warpfold.graph.shapes import broadcast_shapes, reduced_shape

T = TypeVar("T")


class Node:
    """An op applied to other nodes. Make one with `nodes.node`, never directly."""

    __slots__ = ("__weakref__", "args", "dtype", "op", "shape")

    op: Op
    args: Nodes
    dtype: DType
    shape: Shape

    def expect(self, kind: type[T]) -> T:
        """Its op, which the caller knows to be of this class."""
        assert isinstance(self.op, kind), f"{self.op} is no {kind.__name__}"
        return self.op

    @property
    def array_op(self) -> ArrayOp:
        """Its op, in a graph of arrays."""
        assert not isinstance(self.op, ScalarOnly), f"{self.op} is no array op"
        return self.op

    @property
    def scalar_op(self) -> ScalarOp:
        """Its op, in a reducer or a kernel."""
        assert not isinstance(self.op, ArrayOnly), f"{self.op} is no scalar op"
        return self.op


Nodes = tuple[Node, ...]
#: The positions taken from each axis.
Slices = tuple[range, ...]
Type = tuple[DType, Shape]


class Typed(Protocol):
    """A node, or any array."""

    @property
    def dtype(self) -> DType: ...
    @property
    def shape(self) -> Shape: ...


def _op(kind: type[T]) -> type[T]:
    """Tuples hash quickly, but ops of two classes must differ even where their fields are equal."""
    own: Any = kind
    own.__eq__ = lambda a, b: type(b) is kind and tuple.__eq__(a, b)
    own.__ne__ = object.__ne__
    return kind


def _sliced(slices: Slices) -> str:
    return f"[{', '.join(f'{x.start}:{x.stop}:{x.step}' for x in slices)}]"


@_op
class Input(NamedTuple):
    """The array in one slot of the call. Kernels are planned for its layout."""

    slot: int
    dtype: DType
    shape: Shape
    strides: Shape
    is_swapped: bool = False

    def infer(self) -> Type:
        return self.dtype, self.shape

    def __str__(self) -> str:
        return f"input {self.slot} strides={self.strides}" + " byte-swapped" * self.is_swapped


@_op
class Constant(NamedTuple):
    """A scalar that is compiled into the kernel. It is held as bytes, since NaN != NaN."""

    dtype: DType
    data: bytes

    @property
    def value(self) -> Any:
        return np.frombuffer(self.data, self.dtype)[0].item()

    def infer(self) -> Type:
        return self.dtype, ()

    def __str__(self) -> str:
        return f"constant {self.value}"


@_op
class Iota(NamedTuple):
    """0, 1, 2, ... with no memory behind it."""

    length: int

    def infer(self) -> Type:
        return INT64, (self.length,)

    def __str__(self) -> str:
        return "iota"


@_op
class Slice(NamedTuple):
    taken: Slices

    def infer(self, source: Typed) -> Type:
        return source.dtype, tuple(map(len, self.taken))

    def __str__(self) -> str:
        return f"slice {_sliced(self.taken)}"


@_op
class Transpose(NamedTuple):
    order: tuple[int, ...]

    def infer(self, source: Typed) -> Type:
        return source.dtype, tuple([source.shape[axis] for axis in self.order])

    def __str__(self) -> str:
        return f"transpose {self.order}"


@_op
class Reshape(NamedTuple):
    """The same elements in C order."""

    shape: Shape

    def infer(self, source: Typed) -> Type:
        return source.dtype, self.shape

    def __str__(self) -> str:
        return "reshape"


@_op
class Broadcast(NamedTuple):
    shape: Shape

    def infer(self, source: Typed) -> Type:
        return source.dtype, self.shape

    def __str__(self) -> str:
        return "broadcast"


@_op
class Assemble(NamedTuple):
    """A new array into which each operand is written in turn, at its place: a join or a write."""

    shape: Shape
    places: tuple[Slices, ...]

    def infer(self, *operands: Typed) -> Type:
        return operands[0].dtype, self.shape

    def __str__(self) -> str:
        return f"assemble {' '.join(map(_sliced, self.places))}"


@_op
class Gather(NamedTuple):
    """Indexed loads. The operands: a table, then integer indices, in bounds, for its first axes.

    The table's other axes broadcast with the indices, and are taken position by position.
    """

    def infer(self, table: Typed, *indices: Typed) -> Type:
        shapes = [table.shape[len(indices) :], *(x.shape for x in indices)]
        return table.dtype, broadcast_shapes(shapes)

    def __str__(self) -> str:
        return "gather"


@_op
class Elementwise(NamedTuple):
    """Its operands broadcast together."""

    function: Function

    def infer(self, *operands: Typed) -> Type:
        dtype = RESULTS.get(self.function, operands[self.function == "where"].dtype)
        return np.dtype(dtype), broadcast_shapes([x.shape for x in operands])

    def __str__(self) -> str:
        return self.function


@_op
class Cast(NamedTuple):
    dtype: DType

    def infer(self, source: Typed) -> Type:
        return self.dtype, source.shape

    def __str__(self) -> str:
        return "cast"


@_op
class Bitcast(NamedTuple):
    """The same bits, as another dtype of the same size."""

    dtype: DType

    def infer(self, source: Typed) -> Type:
        return self.dtype, source.shape

    def __str__(self) -> str:
        return "bitcast"


class Algebra(NamedTuple):
    """A reducer as graphs of scalars, whose `argument` leaves are the operands of a `Reduce`."""

    #: The state of one block of elements, a node for each field.
    block: Nodes
    #: The state of the elements of `left` followed by those of `right`.
    combine: Nodes
    #: In terms of the last state, as `left`.
    results: Nodes
    commutative: bool
    #: Whether no later element can change the state, as `left`. None if that is never known.
    is_final: Node | None = None
    #: What a stored accumulator calls the fields.
    names: tuple[str, ...] = ()
    #: A quick test of whether a later block can change the state. It may err towards true. It
    #: reads `state` leaves, since its own folds use `left`. None if the fold itself is as quick.
    screen: Node | None = None
    #: The state `left` with one more element, if the order does not matter and that is quicker than
    #: a merge. Its rounding errors may add up, so it serves for no more elements than a block has.
    step: Nodes = ()


@_op
class Reduce(NamedTuple):
    """One result of a reducer. The operands: a mask, the elements, any weights, the parameters."""

    #: Of the statistic.
    name: str
    algebra: Algebra
    #: Which of the algebra's results it is.
    result: int
    #: The shape that the operands broadcast to.
    domain: Shape
    axes: tuple[int, ...]
    keepdims: bool = True
    is_weighted: bool = False
    #: Whether the parameters are an initial value and whether that is selected.
    has_initial: bool = False
    #: Whether it is one of many like steps, which share a kernel if each starts a pass.
    is_repeated: bool = False

    @property
    def label(self) -> str:
        return "weighted " * self.is_weighted + self.name

    def infer(self, *operands: Typed) -> Type:
        shape = reduced_shape(self.domain, self.axes, self.keepdims)
        return self.algebra.results[self.result].dtype, shape

    def __str__(self) -> str:
        return f"reduce {self.label!r}[{self.result}] axes={self.axes}"


@_op
class Scan(NamedTuple):
    """A running statistic. The operands: a mask and the elements, of one shape, then parameters."""

    name: str
    #: A scalar expression of `Running` nodes and `argument` leaves.
    result: Node
    axis: int

    def infer(self, *operands: Typed) -> Type:
        return self.result.dtype, broadcast_shapes([x.shape for x in operands])

    def __str__(self) -> str:
        return f"scan {self.name!r} axis={self.axis}"


class Ranking(NamedTuple):
    """An order statistic as graphs of scalars, whose `argument` leaves are those of a `Select`.

    The `left` leaves are the elements at the two ranks, the count, and whether there is a NaN.
    """

    #: Two int64 ranks, counted from 0. The second is the first or the next.
    low: Node
    high: Node
    #: How far the result lies from the one element to the other.
    share: Node
    result: Node


@_op
class Select(NamedTuple):
    """An order statistic. The operands: a mask, the elements, q, the least count, any weights.

    It keeps the reduced axes. If q is a line, that is one more axis in front. Under weights, the
    two elements are the first at which their running share reaches q, and the first where it
    exceeds q.
    """

    name: str
    ranking: Ranking
    domain: Shape
    axes: tuple[int, ...]

    def infer(self, mask: Typed, x: Typed, q: Typed, *others: Typed) -> Type:
        return self.ranking.result.dtype, (*q.shape, *reduced_shape(self.domain, self.axes))

    def __str__(self) -> str:
        return f"select {self.name!r} axes={self.axes}"


@_op
class TopK(NamedTuple):
    """The positions of the k largest signed integers along an axis, largest and then first."""

    k: int
    axis: int

    def infer(self, keys: Typed) -> Type:
        return INT64, (*keys.shape[: self.axis], self.k, *keys.shape[self.axis + 1 :])

    def __str__(self) -> str:
        return f"top {self.k} axis={self.axis}"


@_op
class Grouped(NamedTuple):
    """A statistic or a scan of each group by itself. The operands: the labels, then its own.

    Labels are int32 and broadcast to the domain. A negative one leaves its element out, and none
    reaches `groups`. A reduction keeps its axes, behind a first one for the groups.
    """

    within: Reduce | Scan | Select
    groups: int

    def infer(self, labels: Typed, *operands: Typed) -> Type:
        dtype, shape = self.within.infer(*operands)
        return dtype, shape if isinstance(self.within, Scan) else (self.groups, *shape)

    def __str__(self) -> str:
        return f"{self.within} in {self.groups} groups"


@_op
class Ranged(NamedTuple):
    """A reduction of a stretch of its one axis for each kept position.

    The operands: int64 starts and ends, in bounds and steady along that axis, then its own.
    """

    within: Reduce

    def infer(self, starts: Typed, ends: Typed, *operands: Typed) -> Type:
        return self.within.infer(*operands)

    def __str__(self) -> str:
        return f"{self.within} in ranges"


@_op
class Windowed(NamedTuple):
    """A statistic of the window around each element of its one axis, in the domain's shape.

    The operands: any bounds, then its own. The bounds are four int64 lines along that axis, A, a, B
    and b, of which none ever falls. Window i starts after the j with A[j] <= a[i], and ends with
    the last for which B[j] <= b[i].
    """

    within: Reduce | Select
    #: Window i is from i + reach[0] to before i + reach[1], as far as the axis goes. If this is
    #: None, there are bounds.
    reach: tuple[int, int] | None
    #: For a `Select`, no window has more elements than this.
    longest: int = 0

    @property
    def bound_count(self) -> int:
        return 0 if self.reach else 4

    def infer(self, *operands: Typed) -> Type:
        return self.within.infer(*operands[self.bound_count :])[0], self.within.domain

    def __str__(self) -> str:
        return f"{self.within} in windows" + f" {self.reach}" * bool(self.reach)


#: "select": order statistics. "bracket", "collect": their first steps where threads share a slice.
#: "top": the best k. "distribute": positions in the order of their labels. "window": a `Windowed`.
Purpose = Literal["select", "bracket", "collect", "top", "distribute", "window"]


@_op
class Routine(NamedTuple):
    """What planning makes of `Select`, `TopK` and `Windowed`: a pass with loops of its own.

    Its operands broadcast to the domain, and its result keeps the reduced axes.
    """

    name: str
    purpose: Purpose
    dtype: DType
    domain: Shape
    axes: tuple[int, ...]
    #: The kept axis along which results depend on each other or share work: that of q, of the k
    #: best, or of the windows.
    marked: int
    within: Reduce | Select | None = None
    #: As in `Windowed`.
    reach: tuple[int, int] | None = None
    longest: int = 0
    #: If not 0, the axis is cut into pieces of this length. The last operands are then the state
    #: of the whole pieces that all the windows of a piece have in common.
    piece: int = 0
    #: For "collect", among how many chunks a slice is shared. For "select", among how many groups,
    #: if any: the last two operands then say where each one's stretch starts, and its length.
    chunks: int = 0

    def infer(self, *operands: Typed) -> Type:
        return self.dtype, reduced_shape(self.domain, self.axes)

    def parted(self, operands: Nodes) -> tuple[Nodes, Nodes, Nodes]:
        """For windows: the statistic's own operands, the bounds, and the state of whole pieces."""
        fields = len(self.within.algebra.block) if isinstance(self.within, Reduce) else 0
        end = len(operands) - fields * bool(self.piece)
        start = end - (0 if self.reach else 4)
        return operands[:start], operands[start:end], operands[end:]

    def __str__(self) -> str:
        return f"{self.purpose} routine {self.name!r} axes={self.axes}"


class Keying(NamedTuple):
    """The states of one or more reducers, as graphs of scalars over `argument` leaves."""

    #: The state of a group with no element, of one element, and of a block.
    start: Nodes
    term: Nodes
    block: Nodes
    combine: Nodes
    commutative: bool
    #: For a scan, an element's result from the state before it, as `left`, and after, as `right`.
    running: Node | None = None
    #: For a scan, the state of no element without any `initial`.
    identity: Nodes = ()


@_op
class Tabulate(NamedTuple):
    """What planning makes of `Grouped` and `Ranged`: a table of states, with int64 for each field.

    Its axes are the chunks of K, the rows, the fields, and then the domain's. For a scan it gives
    the running results instead. The operands: the keys, and then the arguments.
    """

    names: str
    keying: Keying
    domain: Shape
    axes: tuple[int, ...]
    #: The key is each element's row, with `groups` for none. If this is None, the keys are ranges.
    groups: int | None
    chunks: int
    rows: int

    @property
    def key_count(self) -> int:
        return 2 if self.groups is None else 1

    @property
    def table_shape(self) -> Shape:
        kept = reduced_shape(self.domain, self.axes)
        return self.chunks, self.rows, len(self.keying.start), *kept

    def infer(self, *operands: Typed) -> Type:
        running = self.keying.running
        return (running.dtype, self.domain) if running else (INT64, self.table_shape)

    def __str__(self) -> str:
        return f"tabulate {self.names!r} axes={self.axes}"


Role = Literal[
    "argument",  # An operand of the `Reduce` or `Scan`.
    "left",  # A field of the earlier of two states,
    "right",  # and of the later.
    "live",  # False in lanes that only pad a vector.
    "block_size",  # How many elements the block has, selected or not.
    "position",  # An element's place in its block.
    "block_start",  # With `block_step`, it maps a position to the index in the reduced axes.
    "block_step",
    "load",  # The element of one of the arrays that a job, a kernel or a Dask task reads.
    "state",  # A field of the finished state of an earlier stage, or of the state so far.
    "earlier",  # A field that all positions share, as it was before this block.
    "origin",  # Along one axis of a Dask task's cell: where it starts,
    "extent",  # how long it is,
    "coordinate",  # and how far into it the element lies.
]


@_op
class Leaf(NamedTuple):
    """A scalar whose value the surrounding code supplies."""

    role: Role
    dtype: DType
    #: Which operand, field or axis.
    number: int = 0
    stage: int = 0

    def infer(self) -> Type:
        return self.dtype, ()

    def __str__(self) -> str:
        return f"{self.role} {self.number}" + f" of stage {self.stage}" * (self.role == "state")


@_op
class Fold(NamedTuple):
    """Runs an accumulator over a block. `algebra.Fold` names its operands."""

    size: int
    kind: str | None
    commutative: bool

    def infer(self, *operands: Typed) -> Type:
        return BOOL, ()  # It has no value of its own: a `Field` reads it.

    def __str__(self) -> str:
        return f"fold of {self.size}" + " ordered" * (not self.commutative)


@_op
class Field(NamedTuple):
    """One field of a `Fold`'s accumulator, after the block."""

    number: int

    def infer(self, fold: Node) -> Type:
        return fold.args[self.number].dtype, ()

    def __str__(self) -> str:
        return f"field {self.number}"


@_op
class Carry(NamedTuple):
    """The state that a scan hands on from each element. `algebra.Carry` names its operands."""

    size: int
    commutative: bool

    def infer(self, *operands: Typed) -> Type:
        return BOOL, ()  # It has no value of its own: a `Running` reads it.

    def __str__(self) -> str:
        return f"carry of {self.size}" + " ordered" * (not self.commutative)


@_op
class Running(NamedTuple):
    """One field of a `Carry`, just after the element at hand, or just before it."""

    number: int
    is_exclusive: bool

    def infer(self, carry: Node) -> Type:
        return carry.args[self.number].dtype, ()

    def __str__(self) -> str:
        return f"running {self.number}" + " exclusive" * self.is_exclusive


@_op
class First(NamedTuple):
    """Its operand at the block's first element."""

    def infer(self, source: Typed) -> Type:
        return source.dtype, ()

    def __str__(self) -> str:
        return "first"


@_op
class Indirect(NamedTuple):
    """An element of a table. The operands: the table's `load` leaf, and an int64 offset in it."""

    #: Whether the offsets of neighbours may follow each other, which is then worth a test.
    may_be_dense: bool

    def infer(self, table: Typed, offset: Typed) -> Type:
        return table.dtype, ()

    def __str__(self) -> str:
        return "indirect"


@_op
class UnlessShort(NamedTuple):
    """Its operand, for which a kernel may put 0 if no block exceeds `algebra.SHORT_BLOCK`."""

    def infer(self, source: Typed) -> Type:
        return source.dtype, ()

    def __str__(self) -> str:
        return "unless_short"


#: They rearrange their one operand and compute nothing.
View = Slice | Transpose | Reshape | Broadcast
#: These serve arrays and scalars alike.
Pointwise = Constant | Elementwise | Cast | Bitcast
#: Only planning makes these.
Planned = Tabulate | Routine
Statistic = Reduce | Scan | Select | TopK | Grouped | Ranged | Windowed
ArrayOnly = Input | Iota | View | Assemble | Gather | Statistic | Planned
ScalarOnly = Leaf | Fold | Field | Carry | Running | First | Indirect | UnlessShort
ArrayOp = Pointwise | ArrayOnly
ScalarOp = Pointwise | ScalarOnly
Op = Pointwise | ArrayOnly | ScalarOnly
