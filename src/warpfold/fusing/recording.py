"""The steps that a fused call has recorded, and the running of them when values are needed."""

from __future__ import annotations

import collections
import functools
import itertools
import math
import operator
import weakref
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from warpfold.arrays.libraries import LazyLibrary
from warpfold.compound.masked import Masked
from warpfold.frontends.numpy.filtered import Filtered
from warpfold.fusing.escapes import Holders
from warpfold.fusing.layouts import Strides, has_gaps, laid_out
from warpfold.fusing.standins import Cell, Lazy, map_arguments
from warpfold.graph import ops
from warpfold.graph.dtypes import Array, DType
from warpfold.graph.nodes import find, node, postorder, substitute, walk
from warpfold.graph.ops import Node, Nodes
from warpfold.graph.views import under_views
from warpfold.staging.mixing import Names
from warpfold.staging.staged import Staged, gather, new_trace
from warpfold.tracing.labels import Labels, labels_in
from warpfold.tracing.primitives import full_like
from warpfold.tracing.trace import slot_of
from warpfold.tracing.traced import Traced, traced

# A result this much smaller than its data is computed by any pass that reads them, and kept.
_SMALL_SHARE = 1 / 8
# More than a hand-written function has between two values, and few enough to compile in a second.
_MOST_STEPS = 256

#: Gives the form that recorded nodes have in a staged call.
Translate = Callable[[Sequence[Node]], Nodes]


def run(staged: Staged, translate: Translate) -> Any:
    return staged.run(staged.program(), staged.arrays)


class Recording:
    """Kernels read their arrays late, so whatever might write to one must call `protect` first."""

    def __init__(self, names: Names, *, has_float64: bool = True) -> None:
        self.names, self._has_float64 = names, has_float64
        self.run: Callable[[Staged, Translate], Any] = run
        self.holders = Holders()
        self._pending: list[weakref.ref[Lazy]] = []
        #: Pending values that are built of parts, as a frame is. A part may view any real array.
        self._wholes: list[weakref.ref[Lazy]] = []
        #: Every stand-in that is alive, by its id.
        self.stand_ins = weakref.WeakValueDictionary[int, Lazy]()
        #: Whether the latest run was for all that is pending.
        self.is_computing_all = False
        self.restart()

    def restart(self) -> None:
        """Begins a new trace. Nothing may be pending but arrays that are still one constant."""
        self.trace = new_trace(has_float64=self._has_float64)
        #: The inputs that hold the values of nodes that have been computed.
        self._known: dict[Node, Node] = {}
        #: The nodes that kernels have evaluated and not stored.
        self._evaluated: set[Node] = set()
        self._has_run = False
        self.step_count = 0
        #: The library and device of its results, as a dialect names them. None for NumPy's.
        self.home: Hashable = None

    @property
    def is_numpys(self) -> bool:
        """Whether every array so far is NumPy's."""
        return not (self.home or self.trace.held or self.trace.has_residents)

    @property
    def has_own_meaning(self) -> bool:
        """Whether each step means what it would in the arrays' library, which can then run it."""
        return bool(self.home) or self.is_numpys

    @property
    def _is_eager(self) -> bool:
        """Whether a run gives values at once, which later runs can read."""
        return self.has_own_meaning and not self._is_lazy

    @property
    def _is_lazy(self) -> bool:
        return any(isinstance(library, LazyLibrary) for library in self.trace.held)

    @property
    def is_long(self) -> bool:
        """Whether to settle, which bounds the size of a kernel and the cost of each later step."""
        has_many_slots = self._has_run and len(self.trace.arrays) > _MOST_STEPS
        return has_many_slots or self.step_count > _MOST_STEPS

    def add(self, cell: Cell) -> Lazy:
        """The stand-in for a new cell."""
        lazy = Lazy.of(cell)
        self.stand_ins[id(lazy)] = lazy
        if cell.value is None:
            (self._wholes if cell.has_parts else self._pending).append(cell.handle)
        return lazy

    def traced(self, array: Any) -> Traced | Labels:
        if (labels := labels_in(array)) is not None:
            return Labels(self.trace, labels, given=array)
        return traced(self.trace, array, is_argument=True)

    def inner(self, cell: Cell) -> Any:
        """What NumPy's rules take for a cell."""
        if cell.value is not None:
            return self.traced(cell.value)
        if cell.fill and (cell.inner is None or cell.inner.trace is not self.trace):
            unit = traced(self.trace, cell.fill.value)
            cell.inner = full_like(unit, unit, shape=cell.fill.shape)
        return cell.inner

    def pending(self) -> list[Cell]:
        """The cells that have no value, and whose stand-ins Python can still reach."""
        self.holders.drop_unreachable()
        cells = [lazy._cell for ref in self._pending if (lazy := ref()) is not None]
        cells = [cell for cell in cells if cell.value is None]
        self._pending = [cell.handle for cell in cells]
        return cells

    def realise(self, cells: Iterable[Cell], *, may_release: bool) -> None:
        """Gives these cells their values. Statistics that can share their passes come along.

        With `may_release`, the arrays that no pending step reads are let go afterwards.
        """
        if needed := [x for x in with_operands(cells) if x.value is None]:
            self._realise(needed, is_all=False)
            self._realise_views()
            if may_release and self._has_run and self._is_eager:
                self._release()

    def check(self) -> None:
        """Raises now for any recorded check that fails. Other libraries' wait for the results."""
        if self.trace.checks and self._is_eager:
            self._compute([], is_all=False)
            self._realise_views()

    def _realise_views(self) -> None:
        """Takes the pending views of computed arrays, so that a later write shows in them."""
        views = [x for x in self.pending() if x.view and x.root.is_computed]
        self._realise(with_operands(views), is_all=False)

    def settle(self, *, is_last: bool = False) -> None:
        """Computes all that is pending. Any array may be written afterwards."""
        cells = [cell for cell in self.pending() if is_last or not cell.fill or cell.listeners]
        _detach_views(cells, is_last=is_last)
        self._realise(with_operands(cells), is_all=True)
        for cell in self._pending_wholes():
            cell.owner.real(cell.handle())
        if not is_last:
            self.restart()

    def _pending_wholes(self) -> list[Cell]:
        cells = [x._cell for ref in self._wholes if (x := ref()) is not None]
        self._wholes = [cell.handle for cell in cells if cell.value is None]
        return [cell for cell in cells if cell.value is None]

    def protect(self, arrays: Iterable[Any]) -> None:
        """Runs the pending reads of these arrays, which are about to be written."""
        if self.trace.checks:
            self.check()
        if self._wholes and self._pending_wholes():
            self.settle()
        is_read = self._pending or self._known or self.trace.shared
        for array in arrays if self.trace.arrays else ():
            # A masked array may get another mask than the one that the trace knows it by.
            if type(array) is not np.ndarray or (
                is_read and any(_may_overlap(x, array) for x in self.trace.arrays)
            ):
                self.settle()
                return

    def _realise(self, cells: list[Cell], *, is_all: bool) -> None:
        """Gives these cells their values. Each view must come after the cells that it needs."""
        for cell in cells:
            if cell.fill:
                cell.set(self._filled(cell))
            elif cell.view and not self.has_own_meaning:
                cell.view = None  # Its call would mean something else to another library's array.
        if self.home and (ancestors := self._visible_ancestors(cells)):
            self._realise(with_operands(ancestors), is_all=False)
        computed = [cell for cell in cells if cell.value is None and not cell.view]
        if computed or (is_all and self.trace.checks):
            self._compute(computed, is_all=is_all)
        for cell in cells:
            if view := cell.view:
                self._set(cell, self._viewed(cell), is_kept=bool(self.home))
                cell.is_computed = view.base.is_computed

    def _visible_ancestors(self, cells: Sequence[Cell]) -> list[Cell]:
        """Pending tensors that these depend on, which autograd must see as separate inputs."""
        wanted = [x for x in cells if x.value is None and not x.view and _needs_gradient(x)]
        visible = {x.inner.node: x for x in self.pending() if _needs_gradient(x)} if wanted else {}
        operands = [arg for x in wanted for arg in x.inner.node.args]
        reached = postorder(operands, lambda x: () if x in visible or x in self._known else x.args)
        return [visible[x] for x in reached if x in visible and x not in self._known]

    def _set(self, cell: Cell, value: Any, *, is_kept: bool) -> None:
        inner = cell.inner
        cell.set(value)
        if is_kept and type(inner) is Traced and inner.node.args:
            self._known[inner.node] = self.trace.argument(value)

    def _filled(self, cell: Cell) -> Array:
        assert cell.fill
        return cell.fill.array(cell.order)

    def _viewed(self, cell: Cell) -> Any:
        return cell.real_view()

    def _compute(self, cells: list[Cell], *, is_all: bool) -> None:
        trace, statistics, self.is_computing_all = self.trace, list[Node](), is_all
        keeps_results = not is_all and self._is_eager
        if keeps_results:
            others, statistics = self._worth_adding(cells)
            cells = cells + others
        checks = trace.checks
        # A lazy library's results each carry the checks, so later ones need them too.
        if not self._is_lazy:
            trace.checks = []
        outputs = (*map(self._output, cells), *(Traced(trace, x) for x in statistics))
        staged, translate = self._reading_known(gather(trace, outputs, checks, self.names))
        values = self._computed(staged, translate, {x: _finish(x) for x in cells})
        self._has_run, self.step_count = True, 0
        for source, value in zip(statistics, values[len(cells) :], strict=True):
            self._known[source] = trace.argument(value)
        for cell, value in zip(cells, values, strict=False):
            self._set(cell, value, is_kept=keeps_results)

    def _computed(
        self, staged: Staged, translate: Translate, finishes: dict[Cell, Callable[[Any], Any]]
    ) -> list[Any]:
        """The values of these cells, and then the call's other results."""
        results = self.run(staged, translate)
        return [*map(operator.call, finishes.values(), results), *results[len(finishes) :]]

    def _output(self, cell: Cell) -> Any:
        """What kernels compute for a cell. `_finish` makes its value of that."""
        if type(inner := cell.inner) is not Filtered:
            return inner
        is_input = type(inner.data) is Traced and isinstance(inner.data.node.op, ops.Input)
        if is_input and self.is_numpys:
            return self.trace.arrays[slot_of(inner.data.node)], inner.mask
        return inner.data, inner.mask

    def _worth_adding(self, cells: Sequence[Cell]) -> tuple[list[Cell], list[Node]]:
        """The other cells, and the statistics inside pending steps, to compute along with these."""
        others = [x for x in self.pending() if x not in cells and not x.fill]
        running = set(self._steps_of([*nodes_of(cells), *(x.flag for x in self.trace.checks)]))
        passes = {(x.op.domain, x.op.axes) for x in running if isinstance(x.op, ops.Reduce)}
        small = max(max((math.prod(x) for x, _ in passes), default=0) * _SMALL_SHARE, 1)
        # `free` nodes need no further pass, and `repeated` ones were partly evaluated before.
        free, repeated, statistics = set[Node](), set[Node](), list[Node]()
        steps = dict.fromkeys(self._steps_of(nodes_of(others)))
        for x in steps:
            if x in self._evaluated or not repeated.isdisjoint(x.args):
                repeated.add(x)
            if isinstance(x.op, ops.Reduce):
                shares, is_kept = (x.op.domain, x.op.axes) in passes, math.prod(x.shape) <= small
            else:
                is_kept = _sorts(x.op)
                shares = not (is_kept or isinstance(x.op, ops.Windowed))
            if x in running or (shares and all(arg in free or arg not in steps for arg in x.args)):
                free.add(x)
                statistics += [x] * is_kept
        # A few elements of a scan, such as its last row, would otherwise take the whole scan again.
        ends = (x for x in nodes_of(others) if x in steps and math.prod(x.shape) <= small)
        scans = {x for x in running if isinstance(x.op, ops.Scan)}
        statistics += dict.fromkeys(x for x in ends if x not in running and under_views(x) in scans)
        self._evaluated |= {x for x in running if not isinstance(x.op, ops.View | ops.Reduce)}

        def comes_along(cell: Cell) -> bool:
            if cell.view or type(cell.inner) is not Traced or _needs_gradient(cell):
                return False
            x = cell.inner.node
            # A value that two runs need is stored, or a loop would redo all its rounds each time.
            return x in statistics or (x in running and (x in repeated or not x.shape))

        added = list(filter(comes_along, others))
        stored = {x.inner.node for x in (*cells, *added) if type(x.inner) is Traced}
        return added, [x for x in statistics if x not in stored]

    def _steps_of(self, roots: Iterable[Node]) -> list[Node]:
        """The nodes that computing these would evaluate."""
        found = postorder(roots, lambda x: () if x in self._known else x.args)
        return [x for x in found if x.args and x not in self._known]

    def _reading_known(self, staged: Staged) -> tuple[Staged, Translate]:
        """Reads what is known, and renumbers the slots so that a loop's rounds share a program."""
        if not (self._has_run and self._is_eager):
            return staged, tuple
        inputs = find(substitute(staged.outputs, self._known), ops.Input)
        moved = {x: node(op._replace(slot=at)) for at, (x, op) in enumerate(inputs.items())}
        moved |= {x: moved[source] for x, source in self._known.items() if source in moved}
        arrays = [staged.arrays[op.slot] for op in inputs.values()]
        slots = list(enumerate(op.slot for op in inputs.values()))
        held = {x: {at: own[n] for at, n in slots if n in own} for x, own in staged.held.items()}
        staged = staged._replace(
            arrays=arrays, held=held, outputs=substitute(staged.outputs, moved)
        )
        return staged, lambda nodes: substitute(nodes, moved)

    def _release(self) -> None:
        """Lets go of the arrays that no pending step or check reads."""
        roots = nodes_of(with_operands(self.pending()))
        reached = set(walk([*roots, *(x.flag for x in self.trace.checks)]))
        self._known = {x: source for x, source in self._known.items() if x in reached}
        self._evaluated &= reached
        inputs = (x.op for x in (*reached, *self._known.values()))
        self.trace.keep_only({op.slot for op in inputs if isinstance(op, ops.Input)})


def parts_of(inner: Any) -> list[Traced]:
    """The plain real stand-ins that a `Traced`, `Filtered` or `Labels` is made of."""
    if type(inner) is Traced:
        return [inner]
    if isinstance(inner, Traced):
        return [x for x in (*inner.numbers, inner.missing) if x is not None]
    within = (inner.data, inner.mask) if isinstance(inner, Filtered) else getattr(inner, "key", ())
    return [part for x in within or () if isinstance(x, Traced) for part in parts_of(x)]


def nodes_of(cells: Iterable[Cell]) -> list[Node]:
    inners = [cell.inner for cell in cells]
    witnesses = [node for x in inners if type(x) is Masked for node in x.witnesses]
    return [part.node for x in inners for part in parts_of(x)] + witnesses


def with_operands(cells: Iterable[Cell]) -> list[Cell]:
    """These cells, each view after those that it is taken of."""
    return list(postorder(cells, _needed_by_view))


def _sorts(op: ops.Op) -> bool:
    """Whether it is an order statistic, which shares no pass and is always worth keeping."""
    op = op.within if isinstance(op, ops.Grouped | ops.Windowed) else op
    return isinstance(op, ops.Select | ops.TopK)


def _needed_by_view(cell: Cell) -> list[Cell]:
    found: list[Cell] = []
    if cell.view:
        map_arguments(found.append, Cell, (cell.view.args, cell.view.keywords))
    return found


def _detach_views(cells: Sequence[Cell], *, is_last: bool) -> None:
    """Lets a view be computed by itself, where nothing else can see the array under it."""
    families = collections.defaultdict(list)
    for cell in cells:
        if cell.view:
            families[cell.root].append(cell)
    for root, views in families.items():
        if root.value is None and root.handle() is None:
            is_less = sum(x.inner.size for x in views) <= root.inner.size
            # Computed alone it would have no gaps, so a later reshape might view it and not copy.
            is_alike = len(views) == 1 and not has_gaps(views[0].strides, views[0].inner.shape)
            if is_less and root.is_writeable and (_are_apart(views) if is_last else is_alike):
                for view in views:
                    view.view = None


def _are_apart(views: Sequence[Cell]) -> bool:
    """Whether no two of these views of one array can share an element."""
    if len(views) == 1:
        return True
    parts = [parts_of(x.inner)[0] for x in views]
    firsts = [path[0][0] if (path := x.path_from(parts[0].root)) else None for x in parts]
    slices = [x.taken for x in firsts if isinstance(x, ops.Slice)]
    return len(slices) == len(views) and all(
        any(map(_are_disjoint, *pair)) for pair in itertools.combinations(slices, 2)
    )


def _are_disjoint(one: range, other: range) -> bool:
    if not (one and other):
        return True
    first, second = sorted(sorted((x[0], x[-1])) for x in (one, other))
    return first[1] < second[0] or bool((one[0] - other[0]) % math.gcd(one.step, other.step))


def _finish(cell: Cell) -> Callable[[Any], Any]:
    """What makes a pending cell's value of what kernels compute for it."""
    if cell.foreign:
        return cell.foreign.finished
    if cell.kind is bool:
        return bool
    if type(cell.inner) is Labels or not issubclass(cell.kind, np.ndarray):
        return _selected if type(cell.inner) is Filtered else lambda value: value
    is_selection = type(cell.inner) is Filtered
    return functools.partial(_as_array, is_selection, cell.dtype, cell.strides, cell.is_writeable)


def _needs_gradient(cell: Cell) -> bool:
    return cell.foreign is not None and cell.foreign.needs_gradient


def _selected(pair: Any) -> Any:
    return pair[0][pair[1]]


def _as_array(
    is_selection: bool, dtype: DType, strides: Strides, is_writeable: bool, value: Any
) -> Any:
    value = _selected(value) if is_selection else value
    if isinstance(value, np.ndarray | np.generic):
        value = laid_out(value, dtype, strides)
        if not is_writeable:
            value.flags.writeable = False
    return value


def _may_overlap(read: Any, array: Any) -> bool:
    return not isinstance(read, np.ndarray) or np.may_share_memory(read, array)
