"""Which axis of which argument each axis of a result follows, and whether those that meet agree.

Traced code broadcasts by position, so names and labels play no part in what it computes. They are
carried through the graph afterwards, to label the results and to refuse a misaligned call.
"""

from __future__ import annotations

import bisect
import dataclasses
import itertools
import operator
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, assert_never

from warpfold.graph import ops, views
from warpfold.graph.dtypes import Shape
from warpfold.graph.nodes import applies, postorder
from warpfold.graph.ops import Node


@dataclasses.dataclass(frozen=True, eq=False)
class Line:
    """One axis of a labelled array."""

    #: None where the library has no names for axes.
    name: Hashable
    #: Anything that can be sliced and has `equals`, or None.
    labels: Any
    #: NaN where Dask does not know it.
    length: int


class Origin(NamedTuple):
    """An axis of a labelled argument, and the part of it that an axis of a node stands for."""

    slot: int
    axis: int
    line: Line
    #: The position on the line of each element. Padding makes it overhang. None if unknown.
    taken: range | None
    #: The reshapes that split or merged the line. After one it only serves for comparing.
    regrouped: tuple[Hashable, ...] = ()

    @property
    def window(self) -> slice | None:
        """The part of the line that labels the axis, if one does."""
        taken = self.taken
        if taken is None or self.regrouped:
            return None
        if not taken:
            return slice(0, 0)
        if min(taken[0], taken[-1]) < 0 or max(taken[0], taken[-1]) >= self.line.length:
            return None
        return views.as_slice(taken)

    def by_name_only(self) -> Origin:
        return self._replace(line=dataclasses.replace(self.line, labels=None), taken=None)


#: The origins of one axis of a node. They all agree.
Axis = tuple[Origin, ...]


class Outline(NamedTuple):
    """All that is needed to label a node."""

    axes: tuple[Axis, ...]
    #: The slots of the labelled arrays that it was computed from, first operands first.
    sources: tuple[int, ...]
    #: The sources that are not just a mask or weights. It may take their name.
    subjects: tuple[int, ...]
    #: Whether the subjects gave only its positions in another array, and not its values.
    is_lookup: bool = False


class Misaligned(ValueError):
    """Two axes that meet have different names, or different labels."""

    def __init__(self, one: Origin, other: Origin) -> None:
        super().__init__(one, other)
        self.one, self.other = one, other


def whole(slot: int, lines: Sequence[Line]) -> Outline:
    """The outline of a labelled array itself."""
    axes = tuple(
        (Origin(slot, at, line, range(line.length) if isinstance(line.length, int) else None),)
        for at, line in enumerate(lines)
    )
    return Outline(axes, (slot,), (slot,))


def reduced(axes: Sequence[Axis], gone: Sequence[int], keepdims: bool) -> tuple[Axis, ...]:
    """The axes after a reduction. One that `keepdims` leaves keeps only its name."""
    return tuple(
        tuple(x.by_name_only() for x in axis) if at in gone else axis
        for at, axis in enumerate(axes)
        if keepdims or at not in gone
    )


def are_alike(one: Line, other: Line) -> bool:
    if one.name != other.name or one.length != other.length:
        return False
    if one.labels is None or other.labels is None:
        return one.labels is other.labels
    return one is other or bool(one.labels.equals(other.labels))


class Follower:
    """Follows the axes of a call's labelled arrays, given by slot, through its graph."""

    def __init__(self, lines: Mapping[int, Sequence[Line]]) -> None:
        self._lines = lines
        self._found: dict[Node, Outline] = {}
        self._alike: dict[tuple[Line, Line], bool] = {}

    def outline(self, parts: Sequence[Node]) -> Outline:
        """The outline of a result, from its one or more plain parts. Raises `Misaligned`."""
        found = self._found
        for item in postorder(parts, lambda item: () if item in found else item.args):
            if item not in found:
                found[item] = self._outline(item, [found[arg] for arg in item.args])
        each = [found[part] for part in parts]
        axes = tuple(map(self._met, zip(*(x.axes for x in each), strict=True)))
        return _from(axes, each, each)

    def _outline(self, item: Node, args: Sequence[Outline]) -> Outline:
        op = item.op
        if isinstance(op, ops.Input) and (slot := op.slot) in self._lines:
            # A complex array enters with one more axis, for its two parts.
            lines = self._lines[slot]
            return whole(slot, [*lines, *(Line(None, None, n) for n in item.shape[len(lines) :])])
        operands = args
        if isinstance(op, ops.Select | ops.Windowed):
            operands = args[1:2] if isinstance(op, ops.Select) else args[op.bound_count + 1 :][:1]
        elif isinstance(op, ops.Reduce | ops.Scan) or applies(item, "where"):  # A mask comes first.
            operands = args[1:2] if isinstance(op, ops.Reduce) and op.is_weighted else args[1:]
        elif isinstance(op, ops.Gather | ops.Grouped):
            operands = args[:1] if isinstance(op, ops.Gather) else args[2:3]
        return _from(self._axes(item, [x.axes for x in args]), args, operands)

    def _axes(self, item: Node, args: Sequence[tuple[Axis, ...]]) -> tuple[Axis, ...]:
        if not any(map(any, args)):
            return ((),) * len(item.shape)
        shapes = [arg.shape for arg in item.args]
        match op := item.array_op:
            case ops.Transpose(order):
                return tuple(args[0][at] for at in order)
            case ops.Slice(taken):
                return tuple(map(_sliced, args[0], taken))
            case ops.Reshape():
                return _reshaped(args[0], shapes[0], item.shape)
            case ops.Assemble(places=places):
                return tuple(
                    self._assembled(extent, [x[at] for x in args], [x[at] for x in places])
                    for at, extent in enumerate(item.shape)
                )
            case ops.Scan(axis=along) if item.shape[along] == 1:
                # `initial` lies before the one element, so it rightly has another label.
                args = [
                    *args[:2],
                    *((*x[:along], (), *x[along + 1 :]) if x else x for x in args[2:]),
                ]
            case ops.Reduce(domain=domain, axes=gone):
                axes = self._broadcast(args, shapes, domain)
                if len(item.shape) < len(domain):
                    return reduced(axes, gone, keepdims=False)
                # As in xarray, an axis that had one element keeps its label.
                return reduced(axes, [at for at in gone if domain[at] != 1], keepdims=True)
            case ops.Gather():
                count = len(args) - 1
                args, shapes = [args[0][count:], *args[1:]], [shapes[0][count:], *shapes[1:]]
            case ops.Select(domain=domain, axes=gone):
                axes = self._broadcast([*args[:2], *args[3:]], [*shapes[:2], *shapes[3:]], domain)
                return args[2] + reduced(axes, gone, keepdims=True)
            case ops.TopK(axis=along):
                return reduced(args[0], [along], keepdims=True)
            case ops.Grouped(ops.Reduce() | ops.Select() as within) | ops.Ranged(within):
                axes = self._broadcast(args, shapes, within.domain)
                left = tuple(() if at in within.axes else x for at, x in enumerate(axes))
                return ((),) * (len(item.shape) - len(left)) + left
            case ops.Elementwise() | ops.Cast() | ops.Bitcast() | ops.Broadcast() | ops.Scan():
                pass
            case ops.Grouped() | ops.Windowed() | ops.Tabulate() | ops.Routine():
                pass
            case ops.Input() | ops.Constant() | ops.Iota():
                pass  # They have no operands.
            case _:
                assert_never(op)
        return self._broadcast(args, shapes, item.shape)

    def _broadcast(
        self, args: Sequence[tuple[Axis, ...]], shapes: Sequence[Shape], shape: Shape
    ) -> tuple[Axis, ...]:
        axes = []
        for at in range(-len(shape), 0):
            given = [(x[at], own[at]) for x, own in zip(args, shapes, strict=True) if -at <= len(x)]
            axis = self._met([x for x, extent in given if extent == shape[at]])
            # One element that is repeated has no labels to compare. If it is all that its argument
            # has along that axis, the name still says what it was meant for.
            for own in (x for x, extent in given if extent != shape[at]):
                self._require_agreement(axis, [x.by_name_only() for x in own if x.line.length == 1])
            axes.append(axis)
        return tuple(axes)

    def _met(self, axes: Sequence[Axis]) -> Axis:
        """The axis on which these are combined, element by element."""
        distinct = list(dict.fromkeys(filter(None, axes)))
        if len(distinct) <= 1:
            return distinct[0] if distinct else ()
        for one, other in itertools.combinations(distinct, 2):
            self._require_agreement(one, other)
        origins = [x for axis in distinct for x in axis]
        return _distinct(
            x._replace(taken=_latest([y for y in origins if self._share_line(x, y)]))
            for x in origins
        )

    def _share_line(self, one: Origin, other: Origin) -> bool:
        """Whether both come from equal lines. Comparing labels is slow, so that is cached."""
        pair = (one.line, other.line)
        if pair not in self._alike:
            self._alike[pair] = are_alike(*pair)
        return one.regrouped == other.regrouped and self._alike[pair]

    def _require_agreement(self, axis: Sequence[Origin], others: Sequence[Origin]) -> None:
        for one, other in itertools.product(axis, others):
            if one.regrouped == other.regrouped and not self._agree(one, other):
                raise Misaligned(one, other)

    def _agree(self, one: Origin, other: Origin) -> bool:
        """Whether they may be combined. Any two parts of one line may, as in `x[1:] - x[:-1]`."""
        if one.line.name != other.line.name:
            return False
        if one.line.labels is None or other.line.labels is None or self._share_line(one, other):
            return True
        if one.window is None or other.window is None:
            # Unequal lines that were cut or padded to fit each other cannot be judged.
            return one.line.length != other.line.length and not one.regrouped
        return bool(one.line.labels[one.window].equals(other.line.labels[other.window]))

    def _assembled(self, extent: int, pieces: Sequence[Axis], places: Sequence[range]) -> Axis:
        if all(place == range(extent) for place in places):
            return self._met(pieces)
        if places[0] == range(extent) and pieces[0]:  # A write to part of an array.
            for piece, place in zip(pieces[1:], places[1:], strict=True):
                self._require_agreement(_sliced(pieces[0], place), piece)
            return pieces[0]
        placed = [
            (x, place)
            for piece, place in zip(pieces, places, strict=True)
            for x in piece
            if place and not x.regrouped
        ]
        if len({x.line.name for x, _ in placed}) != 1:
            return ()
        longest = max(placed, key=lambda pair: len(pair[1]))
        if not all(self._share_line(longest[0], x) for x, _ in placed):
            return _distinct(x.by_name_only() for x, _ in placed)
        taken = _continued(*longest, extent)
        if taken is None or not all(_fits(x, place, taken) for x, place in placed):
            taken = None
        return _distinct(x._replace(taken=taken) for x, _ in placed)


def _from(axes: tuple[Axis, ...], args: Sequence[Outline], operands: Sequence[Outline]) -> Outline:
    sources = dict.fromkeys(slot for x in (*operands, *args) for slot in x.sources)
    subjects = dict.fromkeys(slot for x in operands for slot in x.subjects)
    return Outline(axes, tuple(sources), tuple(subjects))


def _distinct(origins: Iterable[Origin]) -> Axis:
    """Drops repeats. Copies made by `by_name_only` count as one, or a loop would pile them up."""
    return tuple({(x.slot, x.axis, x.line.labels is None, *x[3:]): x for x in origins}.values())


def _latest(parts: Sequence[Origin]) -> range | None:
    """The positions that label shifted parts of one line: the last, as in `diff` and `rolling`."""
    ranges = [x.taken for x in parts if x.taken is not None]
    if len(ranges) < len(parts) or len({x.step for x in ranges if len(x) > 1}) > 1:
        return None
    inside = [x.taken for x in parts if x.taken is not None and x.window is not None]
    return max(inside or ranges, key=lambda taken: taken.start)


def _sliced(axis: Axis, positions: range) -> Axis:
    return tuple(
        x if x.taken is None else x._replace(taken=views.composed(x.taken, positions)) for x in axis
    )


def _continued(origin: Origin, place: range, extent: int) -> range | None:
    """The positions of a whole axis, given those of the piece that lies at `place` on it."""
    taken = origin.taken
    if taken is None or taken.step % place.step:
        return None
    step = taken.step // place.step
    if step == 1 and extent == origin.line.length:
        return range(extent)  # The values moved under the labels, as in `shift` and `roll`.
    start = taken.start - place.start * step
    return range(start, start + extent * step, step)


def _fits(origin: Origin, place: range, taken: range) -> bool:
    """Whether a piece continues to these positions too, or only pads them."""
    if _continued(origin, place, len(taken)) == taken:
        return True
    ends = taken[place[0]], taken[place[-1]]
    return max(ends) < 0 or min(ends) >= origin.line.length


def _reshaped(axes: Sequence[Axis], old: Shape, new: Shape) -> tuple[Axis, ...]:
    result: list[Axis] = [()] * len(new)
    for before, after in _groups(old, new):
        extents = sorted(old[at] for at in before)
        if set(extents) == {1}:
            if len(before) > len(after):  # An index or a median made the axes that it drops.
                before = [
                    at for at in before if all(x.line.length == 1 and x.taken for x in axes[at])
                ]
            if len(before) == len(after):
                for source, target in zip(before, after, strict=True):
                    result[target] = axes[source]
        elif len(before) == len(after) == 1:
            result[after[0]] = axes[before[0]]
        else:
            how = (*extents, None, *(new[at] for at in after))
            for place, target in enumerate(after):
                result[target] = tuple(
                    x._replace(taken=None, regrouped=(*x.regrouped, how, part, place))
                    for part, source in enumerate(before)
                    for x in axes[source]
                )
    return tuple(result)


def _groups(old: Shape, new: Shape) -> Iterable[tuple[list[int], list[int]]]:
    """The axes of two shapes that hold the same elements. Those of length 1 are grouped apart."""
    # The size of all that comes before each axis, in which an empty or unknown one counts as long.
    starts = [
        list(
            itertools.accumulate(
                (n if isinstance(n, int) and n else 2 for n in shape), operator.mul, initial=1
            )
        )
        for shape in (old, new)
    ]
    bounds = sorted({*starts[0]} & {*starts[1]})
    groups: dict[tuple[bool, int], tuple[list[int], list[int]]] = {}
    for side, shape in enumerate((old, new)):
        for at, (extent, start) in enumerate(zip(shape, starts[side], strict=False)):
            key = (True, start) if extent == 1 else (False, bisect.bisect(bounds, start))
            groups.setdefault(key, ([], []))[side].append(at)
    return groups.values()
