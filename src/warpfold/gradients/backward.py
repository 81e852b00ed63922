"""Walks a graph from its results to its inputs, handing each node the gradient of its users."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from warpfold.gradients import elementwise, scans, statistics
from warpfold.gradients.statistics import Reduced
from warpfold.graph import views, writes
from warpfold.graph.dtypes import BOOL, Shape, is_float, working_dtype
from warpfold.graph.errors import TraceError, cannot_compile
from warpfold.graph.nodes import VIEWS, Node, cast, constant, walk
from warpfold.graph.trace import Trace
from warpfold.graph.traced import Traced
from warpfold.graph.views import View


class _Gradient(NamedTuple):
    value: Any
    #: Whether it is 0 for elements that were left out, whose derivatives may be NaN.
    has_gaps: bool = False

    def times(self, derivative: Any) -> _Gradient:
        if type(derivative) is not Traced:
            if derivative == 0:
                return self._replace(value=np.zeros_like(self.value))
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
        is_pick = source.op == "reduce" and source.attribute.name == "pick"
        keeps_bits = source.op == "bitcast" or source.op in VIEWS or is_pick
        is_wanted = source.op == "input" and source.attribute[0] in slots
        carries = is_float(source.dtype) or keeps_bits
        if is_wanted or (carries and not found.isdisjoint(source.args)):
            found.add(source)
        elif any(x in bits or (x in found and not is_float(x.dtype)) for x in source.args):
            if source.op == "bitcast" and is_float(source.dtype):
                raise _undefined("arithmetic on the bits of a float")
            if source.dtype != BOOL:
                bits.add(source)
    return found


def gradients(
    trace: Trace, seeds: Sequence[tuple[Node, Node]], slots: Collection[int]
) -> Mapping[int, Node]:
    """Of the inputs in these slots that the results depend on. A seed is a result and its own."""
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
        if source.args and source in flowing and source in found:
            shares = dict(_handed_down(source, found.pop(source)))
            for place, arg in enumerate(source.args):
                if arg in flowing and place not in shares:
                    raise _undefined(f"{source.attribute.name} by a parameter such as ddof")
                if arg in flowing:
                    give(arg, shares[place])
    inputs = (x for x in found if x.op == "input" and x in flowing)
    return {x.attribute[0]: cast(found[x].value.node, x.dtype) for x in inputs}


def _summed_to(value: Any, shape: Shape) -> Any:
    """Undoes a broadcast."""
    padded = (1,) * (value.ndim - len(shape)) + shape
    axes = tuple(at for at, extent in enumerate(value.shape) if extent != padded[at])
    return (value.sum(axes, keepdims=True) if axes else value).reshape(shape)


def _handed_down(source: Node, gradient: _Gradient) -> Iterator[tuple[int, _Gradient]]:
    """For each argument by its place, in the shape that it is broadcast to."""
    trace: Trace = gradient.value.trace
    if source.op in VIEWS or source.op == "bitcast":
        yield 0, _through_view(source, gradient)
    elif source.op == "assemble":
        yield from _through_assembly(source, gradient)
    elif source.op == "reduce":
        yield from _through_reduction(source, gradient)
    elif source.op == "scan":
        if source.attribute.name not in scans.STEPS:
            raise _undefined(
                "a scan with a wf.Reducer, a complex cumprod, or the backward pass of a scan "
                "other than a sum"
            )
        shares = scans.scan_gradients(source, gradient.value)
        yield from ((place, _Gradient(x, has_gaps=True)) for place, x in shares.items())
    elif source.op == "where":
        condition = Traced(trace, source.args[0])
        yield from ((1, gradient.only(condition)), (2, gradient.only(~condition)))
    else:
        nodes = (cast(x, working_dtype(x.dtype)) for x in (source, *source.args))
        partials = elementwise.RULES[source.op](*(Traced(trace, x) for x in nodes))
        yield from enumerate(map(gradient.times, partials))


def _zeros(like: Node, shape: Shape) -> Node:
    return views.broadcast_to(constant(0, like.dtype), shape)


def _through_view(source: Node, gradient: _Gradient) -> _Gradient:
    value, (base,) = gradient.value, source.args
    if source.op == "bitcast" and is_float(source.dtype) and is_float(base.dtype):
        raise _undefined("a view of one float type as another")
    if source.op == "transpose":
        value = value.transpose(np.argsort(source.attribute).tolist())
    elif source.op == "reshape":
        value = value.reshape(base.shape)
    elif source.op == "slice" and source.shape == base.shape:
        value = Traced(value.trace, views.sliced(source.attribute).of(value.node))
    elif source.op == "slice":
        zeros = _zeros(value.node, base.shape)
        padded = writes.with_slices_set(value.trace, zeros, source.attribute, value.node)
        return _Gradient(Traced(value.trace, padded), has_gaps=True)
    return gradient._replace(value=value)


def _through_assembly(source: Node, gradient: _Gradient) -> Iterator[tuple[int, _Gradient]]:
    trace, left = gradient.value.trace, gradient.value.node
    is_overwritten = source.args[0].shape == source.shape
    for place, slices in reversed(list(enumerate(source.attribute))):
        piece = Traced(trace, views.sliced(slices).of(left))
        yield place, _Gradient(piece, gradient.has_gaps or is_overwritten)
        if is_overwritten and place:
            left = writes.with_slices_set(trace, left, slices, _zeros(left, (1,) * len(slices)))


def _through_reduction(source: Node, gradient: _Gradient) -> Iterator[tuple[int, _Gradient]]:
    trace, domain = gradient.value.trace, source.attribute.domain
    if source.attribute.name == "Reducer":
        raise _undefined("a wf.Reducer or a complex product")
    reduced = Reduced(trace, source)
    kept = gradient._replace(
        value=Traced(trace, View("reshape", reduced.shape).of(gradient.value.node))
    )
    partials = reduced.partials()
    for place, partial in enumerate(partials, 1):
        share, is_last = kept.times(partial), place == len(partials)
        if is_last and reduced.initial is not None:
            yield place, share
            continue
        mask = reduced.weights_mask if is_last and reduced.is_weighted else reduced.mask
        if mask.op != "constant":
            share = share.only(Traced(trace, mask))
        has_gaps = share.has_gaps or reduced.name in statistics.SELECTIVE
        yield place, _Gradient(np.broadcast_to(share.value, domain), has_gaps)
