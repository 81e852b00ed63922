"""The state of an exponentially weighted window, and the statistics that it gives.

An element multiplies the weights before it by its `decay`, and then adds its own. Means and spreads
are kept divided by the total weight, as of the last element that was taken. So they neither
overflow with that weight nor underflow in a long gap.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from warpfold.graph.dtypes import BOOL, FLOAT64, DType
from warpfold.graph.ops import Nodes
from warpfold.reducers.algebra import Carry
from warpfold.reducers.base import arguments_of
from warpfold.reducers.block import Block, Combine, State, as_nodes, as_state, larger, trace_combine
from warpfold.tracing.primitives import fma, where
from warpfold.tracing.traced import Traced
from warpfold.tracing.ufuncs import constant_trace

#: The pairs of arrays whose spreads each statistic needs.
SPREADS = {
    "sum": (),
    "mean": (),
    "var": ("xx",),
    "std": ("xx",),
    "cov": ("xy",),
    "corr": ("xx", "xy", "yy"),
}

Fields = dict[str, Traced]


class Form(NamedTuple):
    """Which fields a state has."""

    #: Of the arrays, which are called x and y.
    dtypes: tuple[DType, ...]
    spreads: tuple[str, ...] = ()
    #: Whether elements that are left out still age the others.
    has_gaps: bool = True
    has_ddof: bool = False
    is_counted: bool = False


class Operands(NamedTuple):
    """Those of the scan, between its mask and its arrays. The mask only tells padding apart."""

    is_taken: Any
    decay: Any
    weight: Any
    #: Whether alpha is 1. A weight that has merely underflowed still passes on an inf or a NaN.
    forgets: Any
    ddof: Any
    min_count: Any


OPERAND_DTYPES = Operands(BOOL, FLOAT64, FLOAT64, BOOL, FLOAT64, FLOAT64)


def flushed(x: Traced) -> Traced:
    """What decays would otherwise stick at a subnormal, where each step takes 50 times as long."""
    return where(abs(x) < np.finfo(x.dtype).smallest_normal, 0, x)


def _nonzero(weight: Traced) -> Traced:
    """A divisor for a total weight, which is 0 if nothing has been taken."""
    return where(weight > 2.0**-1022, weight, 2.0**-1022)


def _lifted(form: Form, live: Traced, given: Operands, arrays: Sequence[Traced]) -> Fields:
    is_taken = live & given.is_taken
    fields = {"decay": where(is_taken, given.decay, 1), "weight": where(is_taken, given.weight, 0)}
    zero = Traced(live.trace, live.trace.scalar(0, FLOAT64))
    if form.has_gaps:
        # The decay since the last element that was taken.
        fields["gap"] = where(live & ~is_taken, given.decay, 1)
    if form.has_ddof:
        # 1 less the sum of the squared shares, kept so since that difference would cancel.
        fields["freedom"] = zero
    if form.is_counted:
        fields["count"] = is_taken.astype(FLOAT64)
    for name, array in zip("xy", arrays, strict=False):
        # A mean is a pair, so that distances from it are exact under a large offset.
        fields[name], fields[f"{name}_low"] = where(is_taken, array.astype(FLOAT64), 0), zero
    for a, b in map(tuple, form.spreads):
        fields[a + b] = (fields[a] - fields[a]) + (fields[b] - fields[b])  # NaN unless finite.
    return fields


def _combined(form: Form, forgets: Traced, p: Fields, q: Fields) -> Fields:
    new, has_later, decay = {}, q["weight"] > 0, q["decay"]
    if form.has_gaps:
        gap = flushed(p["gap"] * where(has_later, decay, q["gap"]))
        decay, new["gap"] = where(has_later, gap, 1), where(has_later, q["gap"], gap)
    aged = p["weight"] * decay
    new["decay"], new["weight"] = flushed(p["decay"] * decay), aged + q["weight"]
    # A mean moves from the heavier side by the lighter one's share, so a spike that weighs little
    # leaves little error.
    is_later = q["weight"] > aged
    light = where(is_later, aged, q["weight"]) / _nonzero(new["weight"])
    heavy, is_dropped = 1 - light, forgets & has_later
    old_share, new_share = where(is_later, light, heavy), where(is_later, heavy, light)
    twice = light + light
    toward, halves = where(is_later, -twice, twice), {}
    for name in "xy"[: len(form.dtypes)]:
        low, old = f"{name}_low", where(is_dropped, 0, p[name])
        # Half of a distance cannot overflow.
        half = halves[name] = fma(q[low] - p[low], 0.5, fma(old, -0.5, 0.5 * q[name]))
        start = where(is_later, q[name], old)
        step = fma(toward, half, where(is_later, q[low], p[low]))
        mean, is_finite = start + step, abs(half) < np.inf
        new[name] = where(is_finite, flushed(mean), old + q[name])
        new[low] = where(is_finite, flushed((start - mean) + step), 0)
    for a, b in map(tuple, form.spreads):
        own = fma(old_share, where(is_dropped, 0, p[a + b]), new_share * q[a + b])
        new[a + b] = flushed(fma(twice * halves[a], (heavy + heavy) * halves[b], own))
    if form.has_ddof:
        own = fma(old_share * old_share, p["freedom"], new_share * new_share * q["freedom"])
        new["freedom"] = fma(twice, heavy, own)
    if form.is_counted:
        new["count"] = p["count"] + q["count"]
    return new


def _finished(name: str, state: Fields, given: Operands) -> Traced:
    value: Any
    weight, gap = state["weight"], state.get("gap")
    is_enough = state["count"] >= given.min_count if "count" in state else weight > 0
    if name == "sum":
        mean, total = state["x"], weight if gap is None else weight * gap
        beyond = where(given.forgets & (total == 0), 0, mean)
        value = where(np.isfinite(mean), fma(mean, total, state["x_low"] * total), beyond)
        return where(is_enough | (given.min_count == 0), value, np.nan)
    if name == "mean":
        value = state["x"]
    elif name == "corr":
        scale = np.sqrt(state["xx"]) * np.sqrt(state["yy"])
        value = np.minimum(np.maximum(state["xy"] / scale, -1), 1)
        is_enough = is_enough & (scale > 0) & (scale < np.inf)
    else:
        value = state[SPREADS[name][0]]
        if "freedom" in state:
            value = value / _divisor(state, given)
        value = np.sqrt(value) if name == "std" else value
    return where(is_enough, value, np.nan)


def _divisor(state: Fields, given: Operands) -> Traced:
    divisor = fma(given.ddof, state["freedom"], 1 - given.ddof)
    return where(divisor > 0, divisor, np.nan)


def _inner(name: str, state: Fields, given: Operands, element: Fields) -> Traced:
    """What gradients need. A field's name gives that field."""
    if name == "share":
        return element["weight"] / _nonzero(state["weight"])
    if name == "divisor":
        return _divisor(state, given)
    if name.endswith("_residual"):
        array = name[0]
        return (element[array] - state[array]) - state[f"{array}_low"]
    return state[name]


def _running(
    block: Block, identity: State, term: State, combine: Combine, *, is_exclusive: bool
) -> State:
    start, whole = as_nodes(identity), block.fold(identity, term, combine, commutative=False)
    combined = trace_combine(combine, block.trace, start, start)
    carry = Carry(start, start, as_nodes(term), combined, as_nodes(whole), commutative=False)
    return as_state(block.trace, carry.running(is_exclusive=is_exclusive))


@functools.cache
def unadjusted_steps(is_timed: bool) -> Nodes:
    """A scan for the decay and the weight of each element, which sum to 1 even after a gap.

    The arguments: the mask, whether the element is taken, the decay of its own step, and alpha.
    """
    mask, is_taken, decay, alpha = arguments_of(constant_trace(), (BOOL, FLOAT64, FLOAT64))
    block = Block(mask, is_masked=False)

    def combine(p: State, q: State) -> State:
        """A state is the decay since the last element that was taken, and 1 if there is one."""
        return where(q[1] > 0, q[0], flushed(p[0] * q[0])), larger(p[1], q[1])

    term = where(block.selected & ~is_taken, decay, 1), (block.selected & is_taken).astype(FLOAT64)
    identity = block.constant(1), block.constant(0)
    gap, has_taken = _running(block, identity, term, combine, is_exclusive=True)
    kept = gap * has_taken * decay
    if is_timed:
        return as_nodes([where(is_taken, kept, 1), 1 - kept])
    scale = 1 / (kept + alpha)
    return as_nodes([where(is_taken, kept * scale, 1), alpha * scale])


@functools.cache
def running_results(form: Form, names: tuple[str, ...], dtype: DType) -> Nodes:
    """They share one carry. The arguments are the mask, the `Operands` and the arrays."""
    mask, *arguments = arguments_of(constant_trace(), (*OPERAND_DTYPES, *form.dtypes))
    given, arrays = Operands(*arguments[: len(OPERAND_DTYPES)]), arguments[len(OPERAND_DTYPES) :]
    block = Block(mask, is_masked=False)
    element = _lifted(form, block.selected, given, arrays)

    def named(state: Sequence[Traced]) -> Fields:
        return dict(zip(element, state, strict=True))

    def combine(p: State, q: State) -> State:
        return tuple(map(_combined(form, given.forgets, named(p), named(q)).__getitem__, element))

    identity = tuple(block.constant(name in ("decay", "gap")) for name in element)
    state = named(_running(block, identity, tuple(element.values()), combine, is_exclusive=False))
    results = (
        _finished(x, state, given) if x in SPREADS else _inner(x, state, given, element)
        for x in names
    )
    return tuple(result.astype(dtype).node for result in results)
