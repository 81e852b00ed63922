"""Reverse-mode differentiation: walks a graph from its results back to its inputs."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, assert_never

import numpy as np

from warpfold.gradients import decay, elementwise, groups, scans, windows
from warpfold.gradients.gathers import gather_gradient
from warpfold.gradients.order import Selected
from warpfold.graph import ops, views
from warpfold.graph.dtypes import BOOL, Shape, is_float, working_dtype
from warpfold.graph.keys import keys_of
from warpfold.graph.nodes import (
    EVERY_ELEMENT,
    applies,
    cast,
    constant,
    find,
    node,
    substitute,
    walk,
)
from warpfold.graph.ops import Node, Slices
from warpfold.statistics.catalog import STATISTICS
from warpfold.statistics.reduced import Reduced, Where
from warpfold.tracing import writes
from warpfold.tracing.errors import TraceError, cannot_compile
from warpfold.tracing.trace import Trace
from warpfold.tracing.traced import Traced
from warpfold.tracing.ufuncs import small_power


class _Gradient(NamedTuple):
    value: Any
    #: Whether it is 0 for elements that were left out, whose derivatives may be NaN.
    has_gaps: bool = False
    #: Whether it is 0 whatever the values, so that it need not be propagated.
    is_zero: bool = False

    def times(self, derivative: Any) -> _Gradient:
        if type(derivative) is Where:
            return self.times(derivative.derivative).only(derivative.mask)
        if type(derivative) is not Traced:
            if derivative == 0:
                return _Gradient(np.zeros_like(self.value), is_zero=True)
            if derivative == 1:
                return self
        elif self.has_gaps:
            derivative = np.where((self.value == 0) & ~np.isfinite(derivative), 0, derivative)
        return self._replace(value=self.value * derivative)

    def only(self, mask: Any) -> _Gradient:
        return _Gradient(np.where(mask, self.value, 0), has_gaps=True)


def _undefined(what: str) -> TraceError:
    return cannot_compile(
        f"the gradient of {what}",
        "If none is wanted, pass x.detach() for that part, or make the call under torch.no_grad().",
    )


def differentiable(results: Sequence[Node], slots: Collection[int]) -> set[Node]:
    """The nodes that a gradient flows through, on its way to the inputs in these slots."""
    found: set[Node] = set()
    # Integers that are computed from the bits of such a node.
    bits: set[Node] = set()
    for source in walk(results):
        op = source.op
        keeps_bits = isinstance(op, ops.Bitcast | ops.View | ops.Gather)
        is_wanted = isinstance(op, ops.Input) and op.slot in slots
        carries = (is_float(source.dtype) or keeps_bits) and not applies(source, "detach")
        if is_wanted or (carries and not found.isdisjoint(source.args)):
            found.add(source)
        elif any(x in bits or (x in found and not is_float(x.dtype)) for x in source.args):
            if isinstance(op, ops.Bitcast) and is_float(source.dtype):
                raise _undefined("arithmetic on the bits of a float")
            if source.dtype != BOOL:
                bits.add(source)
    return found


def gradients(
    trace: Trace, seeds: Sequence[tuple[Node, Node]], slots: Collection[int]
) -> Mapping[int, Node]:
    """The gradient of each input in these slots. A seed is a result and its own gradient."""
    results = [result for result, _ in seeds]
    flowing, found = differentiable(results, slots), dict[Node, _Gradient]()

    def give(target: Node, gradient: _Gradient) -> None:
        value = _summed_to(gradient.value, target.shape)
        if is_float(target.dtype):
            value = value.astype(working_dtype(target.dtype))
        if earlier := found.get(target):
            found[target] = _Gradient(earlier.value + value, earlier.has_gaps or gradient.has_gaps)
        else:
            found[target] = gradient._replace(value=value)

    for result, seed in seeds:
        give(result, _Gradient(Traced(trace, seed)))
    for source in reversed(list(walk(results))):
        if not source.args or source not in flowing or source not in found:
            continue
        if power := _widened_power(source):
            base, exponent = power
            x = Traced(trace, cast(base, working_dtype(base.dtype)))
            give(base, found.pop(source).times(exponent * math.prod([x] * (exponent - 2), start=x)))
        else:
            shares = _operand_gradients(source, found.pop(source))
            for place, arg in enumerate(source.args):
                if arg in flowing and place not in shares:
                    reduction: Any = getattr(source.op, "within", source.op)
                    label = getattr(reduction, "label", reduction.name)
                    raise _undefined(f"{label} by a parameter such as ddof")
                if arg in flowing and not shares[place].is_zero:
                    give(arg, shares[place])
    return {
        op.slot: cast(found[x].value.node, x.dtype) if x in found else _zeros(x, x.shape)
        for x, op in find(results, ops.Input).items()
        if x in flowing
    }


def _widened_power(source: Node) -> tuple[Node, int] | None:
    """The base and exponent of a narrow `x**3` or `x**4`, whose derivative needs no float64."""
    if not isinstance(source.op, ops.Cast):
        return None
    factor = source.args[0]
    while applies(factor, "multiply"):
        factor = factor.args[0]
    if not isinstance(factor.op, ops.Cast) or not is_float((base := factor.args[0]).dtype):
        return None
    return next(((base, n) for n in (3, 4) if small_power(base, n) is source), None)


def _summed_to(value: Any, shape: Shape) -> Any:
    """Undoes a broadcast."""
    padded = (1,) * (value.ndim - len(shape)) + shape
    axes = tuple(at for at, extent in enumerate(value.shape) if extent != padded[at])
    return (value.sum(axes, keepdims=True) if axes else value).reshape(shape)


def _operand_gradients(source: Node, gradient: _Gradient) -> Mapping[int, _Gradient]:
    """The gradient of each operand, by its place, in the shape that it is broadcast to."""
    value, trace, base = gradient.value, gradient.value.trace, source.args[0]
    match op := source.array_op:
        case ops.Bitcast() if is_float(source.dtype) and is_float(base.dtype):
            raise _undefined("a view of one float type as another")
        case ops.Broadcast() | ops.Bitcast() | ops.Cast():
            return {0: gradient}
        case ops.Transpose(order):
            return {0: gradient._replace(value=value.transpose(np.argsort(order).tolist()))}
        case ops.Reshape():
            return {0: gradient._replace(value=value.reshape(base.shape))}
        case ops.Slice() if source.shape == base.shape:  # At most a flip.
            return {0: gradient._replace(value=Traced(trace, node(op, value.node)))}
        case ops.Slice(taken):
            padded = writes.with_slices_set(
                trace, _zeros(value.node, base.shape), taken, value.node
            )
            return {0: _Gradient(Traced(trace, padded), has_gaps=True)}
        case ops.Assemble(places=places):
            return dict(_through_assembly(places, base.shape == source.shape, gradient))
        case ops.Reduce():
            return dict(_through_reduction(source, op, gradient))
        case ops.Gather():
            return {0: _Gradient(gather_gradient(source, value), has_gaps=True)}
        case ops.Grouped(ops.Reduce() | ops.Scan() as within):
            return {place + 1: x for place, x in _through_groups(source, within, gradient)}
        case ops.Ranged(within):
            masked = groups.as_masked(trace, source)
            return {place + 2: x for place, x in _through_reduction(masked, within, gradient)}
        case ops.Scan():
            return dict(_through_scan(source, op, gradient))
        case ops.Elementwise("where"):
            condition = Traced(trace, base)
            return {1: gradient.only(condition), 2: gradient.only(~condition)}
        case ops.Elementwise(function):
            nodes = (cast(x, working_dtype(x.dtype)) for x in (source, *source.args))
            result, *args = (Traced(trace, x) for x in nodes)
            shares = dict(
                enumerate(map(gradient.times, elementwise.RULES[function](result, *args)))
            )
            if function == "divide" and args[1].shape != source.shape:
                # One division for each divisor, and none for each element that it is broadcast to.
                total = gradient.times(result)
                total = total._replace(value=_summed_to(total.value, args[1].shape))
                shares[1] = total.times(-1 / args[1])
            return shares
        case ops.Select() | ops.Grouped():
            return dict(enumerate(_through_selection(source, value), len(keys_of(source)) + 1))
        case ops.Windowed(within):
            if not windows.has_gradient(within):
                raise _undefined(f"a rolling {within.name}")
            found = windows.window_gradients(source, value)
            return {place: _Gradient(x, has_gaps=True) for place, x in found.items()}
        case (
            ops.Input() | ops.Constant() | ops.Iota() | ops.TopK() | ops.Tabulate() | ops.Routine()
        ):
            return {}
        case _:
            assert_never(op)


def _zeros(like: Node, shape: Shape) -> Node:
    return views.broadcast_to(constant(0, like.dtype), shape)


def _through_selection(source: Node, gradient: Any) -> list[_Gradient]:
    """The gradients of the elements and of q. Those of the least count and the weights are 0."""
    found, trace = [_Gradient(None, is_zero=True)] * 4, gradient.trace
    if 0 in source.shape:
        return found
    selected = Selected(trace, source)
    found[0] = _Gradient(selected.by_elements(gradient), has_gaps=True)
    if not isinstance(selected.q.op, ops.Constant):
        # As an input of its own, q gets the gradient of the share by the usual rules.
        q = node(ops.Input(-1, selected.q.dtype, selected.q.shape, (0,) * len(selected.q.shape)))
        seed = selected.share(q), selected.by_share(gradient).node
        for by_q in substitute([*gradients(trace, [seed], [-1]).values()], {q: selected.q}):
            found[1] = _Gradient(Traced(trace, by_q).reshape(q.shape[:1]))
    return found


def _through_scan(
    source: Node, scan: ops.Scan, gradient: _Gradient
) -> Iterator[tuple[int, _Gradient]]:
    running = STATISTICS[scan.name].running if scan.name in STATISTICS else None
    if decay.has_gradient(scan):
        shares = decay.decay_gradients(source, gradient.value)
    elif running and running.step:
        shares = scans.scan_gradients(source, running.step, gradient.value)
    else:
        raise _undefined(
            "a scan with a wf.Reducer, a complex cumprod, or the backward pass of a scan "
            "other than a sum"
        )
    for place, x in shares.items():
        yield place, _Gradient(x, has_gaps=True)


def _through_assembly(
    places: Sequence[Slices], is_write: bool, gradient: _Gradient
) -> Iterator[tuple[int, _Gradient]]:
    trace, left = gradient.value.trace, gradient.value.node
    for place, slices in reversed(list(enumerate(places))):
        own = Traced(trace, node(ops.Slice(slices), left))
        yield place, _Gradient(own, gradient.has_gaps or is_write)
        if is_write and place:
            left = writes.with_slices_set(trace, left, slices, _zeros(left, (1,) * len(slices)))


def _through_groups(
    source: Node, op: ops.Reduce | ops.Scan, gradient: _Gradient
) -> Iterator[tuple[int, _Gradient]]:
    if isinstance(op, ops.Scan):
        yield from _through_scan(source, op, gradient)
        return
    trace, (labels, *args) = gradient.value.trace, source.args
    if not source.shape[0]:  # With no groups there is nothing to load.
        yield from ((at, _Gradient(None, is_zero=True)) for at in range(len(args)))
        return
    each = gradient._replace(value=Traced(trace, groups.at_elements(gradient.value.node, labels)))
    for place, share in _through_reduction(source, op, each):
        yield place, share.only(Traced(trace, labels) >= 0)


def _through_reduction(
    source: Node, op: ops.Reduce, gradient: _Gradient
) -> Iterator[tuple[int, _Gradient]]:
    trace, statistic = gradient.value.trace, STATISTICS.get(op.name)
    if statistic is None or statistic.gradient is None:
        raise _undefined(op.name if statistic else "a wf.Reducer or a complex product")
    is_grouped = isinstance(source.op, ops.Grouped)
    reduced = (groups.GroupReduced if is_grouped else Reduced)(trace, source, statistic.arrays or 1)
    selected = reduced.selection.mask
    kept = gradient._replace(value=gradient.value.reshape(reduced.result.shape))
    by_elements, by_other = statistic.gradient(reduced)
    partials = [(x * reduced.w if op.is_weighted else x, selected) for x in by_elements]
    if reduced.weights is not None:
        partials.append((by_other, _before_weights(selected, reduced.weights)))
    for place, (partial, mask) in enumerate(partials, 1):
        share = kept.times(partial)
        if not isinstance(mask.op, ops.Constant):
            share = share.only(Traced(trace, mask))
        yield place, share._replace(value=np.broadcast_to(share.value, op.domain))
    if op.has_initial and not is_grouped:
        yield len(partials) + 1, kept.times(by_other)


def _before_weights(mask: Node, weights: Node) -> Node:
    """The mask with elements of weight 0 put back, since their weights have derivatives."""
    has_weight = cast(weights, BOOL)
    if applies(mask, "bitwise_and") and mask.args[1] is has_weight:
        return mask.args[0]
    return EVERY_ELEMENT if mask is has_weight else mask
