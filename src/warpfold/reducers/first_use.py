"""Refuses a user's reducer that breaks its laws on the data, before its first kernel runs.

The traced graphs are run in NumPy on consecutive elements, so the search stays in the data's domain
and works wherever a graph goes, as to Dask's workers. Beside each plain evaluation run others with
noise in every rounding, which show how far rounding alone can move a result.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from warpfold.caches import Cache
from warpfold.graph import ops, views
from warpfold.graph.dtypes import Array, Shape, is_float
from warpfold.graph.keys import without_keys
from warpfold.graph.nodes import find, find_leaves, leaves, node, postorder, substitute, walk
from warpfold.graph.ops import Node, Nodes, Slices
from warpfold.reducers.algebra import LIVE, Carry, Fold, carries_in
from warpfold.reducers.custom import Reducer
from warpfold.reducers.laws import counterexample

Program = Callable[[list[Any]], list[Any]]
#: Computes nodes from the arrays of a call, and gives them as NumPy arrays.
Compute = Callable[[Nodes, list[Any]], Sequence[Array]]
State = list[Array]

# The sample is some boxes of the data. A trial joins three runs of elements from one of its lines.
_BOXES, _BOX_SIZE, _BOX_LENGTH = 4, 4096, 1024
_TRIALS, _LONGEST_RUN, _EVALUATIONS = 128, 4, 12
# A difference counts if it is this many times the noise, and this share of the values. The share
# lets through a guard against division by 0, such as `+ 1e-9`.
_OVER_NOISE, _LEAST_SHARE = 8, 1e-6
# Constant or very short data shows little, so this many such uses count as one.
_WEAK_USES = 8

_SCALAR_OPS = ops.Elementwise | ops.Cast | ops.Bitcast | ops.Constant | ops.Broadcast
_EXACT = ("where", "minimum", "maximum", "fmin", "fmax", "absolute", "negative")
_NOT_UFUNCS: dict[str, Callable[..., Any]] = {
    "where": np.where,
    "fma": lambda a, b, c: a * b + c,
    "fraction": lambda x: np.modf(x)[0],
    "mantissa": lambda x: np.frexp(x)[0],
    "exponent": lambda x: np.frexp(x)[1],
    "power": lambda a, b: np.power(a, b if is_float(b.dtype) else np.maximum(b, 0)),
}

_passed = Cache[int](1024)


class _Use(NamedTuple):
    """A reducer and its operands. The last field of a state says whether it has elements."""

    loop: Fold | Carry
    #: In terms of the state, as `left`.
    results: Nodes
    args: Nodes
    domain: Shape
    axes: tuple[int, ...]
    #: Where the numbers in `combine` are, which are run-time arguments.
    slots: tuple[int, ...]


def guarded(program: Program, outputs: Nodes, compute: Compute) -> Program:
    """Wraps a program, so that it first checks those of its reducers that have not yet passed."""

    def run(arrays: list[Any]) -> list[Any]:
        for use in uses:
            key = use.loop, *[arrays[slot].tobytes() for slot in use.slots]
            if (count := _passed.get(key) or 0) < _WEAK_USES:
                with np.errstate(all="ignore"):
                    _passed[key] = count + _check(use, arrays, compute)
        return program(arrays)

    return run if (uses := _uses(outputs)) else program


@functools.lru_cache(maxsize=512)
def _uses(outputs: Nodes) -> list[_Use]:
    found: dict[tuple[Fold | Carry, Nodes, Shape, tuple[int, ...]], dict[Node, None]] = {}
    for source in map(without_keys, walk(outputs)):
        op, args = source.op, source.args
        if isinstance(op, ops.Windowed):
            args, op = args[op.bound_count :], op.within
        if isinstance(op, ops.Reduce) and op.name == Reducer.name:
            for fold in find(op.algebra.block, ops.Fold):
                found[Fold.of(fold), args, op.domain, op.axes] = dict.fromkeys(op.algebra.results)
        elif isinstance(op, ops.Scan) and op.name == Reducer.name:
            for carry in map(Carry.of, carries_in([op.result])):
                left = leaves("left", carry.identity)
                fields = {x: left[at] for x, (at, _) in find([op.result], ops.Running).items()}
                results = found.setdefault((carry, args, source.shape, (op.axis,)), {})
                results.update(dict.fromkeys(substitute([op.result], fields)))
    uses = []
    for (loop, args, domain, axes), results in found.items():
        numbers = [args[at] for at in find_leaves(loop.combine, "argument").values()]
        slots = tuple(op.slot for op in find(numbers, ops.Input).values())
        uses.append(_Use(loop, tuple(results), args, domain, axes, slots))
    return [use for use in uses if 0 not in use.domain]


def _evaluate(
    roots: Sequence[Node],
    known: Mapping[Node, Array],
    perturbed: Callable[[Array], Array] = lambda x: x,
) -> State:
    """The values of scalar graphs. `perturbed` gets each float that may have been rounded."""
    values = dict(known)
    for source in postorder(roots, lambda x: () if x in known else x.args):
        if source in known:
            continue
        operands, rounds = [values[x] for x in source.args], False
        match op := source.op:
            case ops.Constant():
                value = op.value
            case ops.Elementwise(name):
                value = (_NOT_UFUNCS.get(name) or getattr(np, name))(*operands)
                rounds = name not in _EXACT
            case ops.Bitcast():
                value = operands[0].view(source.dtype)
            case _:
                value, rounds = operands[0], isinstance(op, ops.Cast)
        value = np.asarray(value).astype(source.dtype, copy=False)
        values[source] = perturbed(value) if rounds and is_float(source.dtype) else value
    return [values[root] for root in roots]


def _boxes(domain: Shape, axes: tuple[int, ...]) -> list[Slices]:
    """Parts of the data, from its start to its end, whose lines hold consecutive elements."""
    extents, room = [1] * len(domain), _BOX_LENGTH
    for axis in reversed(axes):
        extents[axis] = min(domain[axis], room)
        room //= extents[axis]
    room = _BOX_SIZE // math.prod(extents)
    for axis in (at for at in reversed(range(len(domain))) if at not in axes):
        extents[axis] = min(domain[axis], room)
        room //= extents[axis]

    def box(number: int) -> Slices:
        starts = (
            (n - own) * number // (_BOXES - 1) for n, own in zip(domain, extents, strict=True)
        )
        return tuple(range(at, at + own) for at, own in zip(starts, extents, strict=True))

    return list(dict.fromkeys(map(box, range(_BOXES))))


def _lines(use: _Use, wanted: Nodes, box: Slices, arrays: list[Any], compute: Compute) -> State:
    """The nodes' elements in a box, with a row for each line. Plain inputs need no kernel."""
    known, others = {}, []
    index: Any = (*(slice(x.start, x.stop) for x in box), ...)
    for x in postorder(wanted, lambda x: x.args if isinstance(x.op, _SCALAR_OPS) else ()):
        if isinstance(x.op, ops.Input) and isinstance(arrays[x.op.slot], np.ndarray):
            known[x] = np.broadcast_to(arrays[x.op.slot], use.domain)[index].astype(x.dtype)
        elif not isinstance(x.op, _SCALAR_OPS):
            others.append(x)
    if others:
        parts = (node(ops.Slice(box), views.broadcast_to(x, use.domain)) for x in others)
        known.update(zip(others, compute(tuple(parts), arrays), strict=True))
    shape, length = tuple(map(len, box)), math.prod(len(box[axis]) for axis in use.axes)
    last = range(-len(use.axes), 0)
    return [
        np.moveaxis(np.broadcast_to(x, shape), use.axes, last).reshape(-1, length)
        for x in _evaluate(wanted, known)
    ]


def _check(use: _Use, arrays: list[Any], compute: Compute) -> int:
    """Raises for a counterexample. Otherwise it gives how many weak uses this one is worth."""
    loop = use.loop
    used = find_leaves((*loop.identity, *loop.term, *loop.combine, *use.results), "argument")
    wanted = tuple(use.args[at] for at in used.values())
    boxes = [_lines(use, wanted, box, arrays, compute) for box in _boxes(use.domain, use.axes)]
    known = dict(zip(used, map(np.concatenate, zip(*boxes, strict=True)), strict=True))
    shape = next(iter(known.values())).shape if known else (1, 1)
    terms = _evaluate(loop.term, known | {LIVE: np.ones(shape, bool)})
    is_selected = terms[-1] != 0
    if not is_selected.any():
        return 1
    terms, line = [x[is_selected] for x in terms], is_selected.nonzero()[0]

    random = np.random.default_rng(0)
    # Trials start where the elements change, which sparse data seldom does.
    changes = np.flatnonzero(np.any([x[1:] != x[:-1] for x in terms], axis=0))
    near = random.choice(changes if len(changes) else len(line), _TRIALS)
    first, end = (np.searchsorted(line, line[near], side) for side in ("left", "right"))
    start = np.maximum(np.minimum(near - random.integers(0, 2, _TRIALS), end - 3), first)
    # The first trials are of single elements, which make the plainest counterexample.
    longest = np.maximum((end - start) // 3, 1)
    length = np.minimum(np.arange(_TRIALS) * _LONGEST_RUN // _TRIALS + 1, longest)
    monoid = _Monoid(use, {x: values.flat[:1] for x, values in known.items()}, random)

    def run(number: int) -> State:
        """A line of under three elements repeats its last."""
        places = (np.minimum(start + number * length + n, end - 1) for n in range(_LONGEST_RUN))
        state, *later = ([x[at] for x in terms] for at in places)
        for n, term in enumerate(later, 1):
            pairs = zip(monoid.join(state, term), state, strict=True)
            state = [np.where(n < length, *pair) for pair in pairs]
        return state

    monoid.require_laws(run(0), run(1), run(2))
    return _WEAK_USES if len(changes) > 1 and (end - first > 2).any() else 1


class _Monoid:
    """A reducer on states with a column for each trial, and a row for each evaluation."""

    def __init__(self, use: _Use, numbers: dict[Node, Array], random: np.random.Generator) -> None:
        self._use, self._numbers, self._random = use, numbers, random

    def _perturbed(self, x: Array) -> Array:
        """The first row stays as it is."""
        noise = self._random.uniform(-3, 3, (_EVALUATIONS, _TRIALS))
        noise[0] = 0
        moved = (x + noise * np.spacing(x).astype(float)).astype(x.dtype)
        return np.where(np.isfinite(moved), moved, x)

    def _of(self, roots: Nodes, p: State, q: State) -> State:
        fields = self._use.loop.identity
        sides = zip(leaves("left", fields) + leaves("right", fields), p + q, strict=True)
        values = _evaluate(roots, self._numbers | dict(sides), self._perturbed)
        return [np.broadcast_to(x, (_EVALUATIONS, _TRIALS)) for x in values]

    def join(self, p: State, q: State) -> State:
        return self._of(self._use.loop.combine, p, q)

    def _fails(self, left: State, right: State, *operands: State) -> Array:
        """The trials in which the states differ, and so do their results."""
        states = map(_differ, left, right, *operands)
        results = map(_differ, *(self._of(self._use.results, x, x) for x in (left, right)))
        return np.asarray(np.any([*states], axis=0) & np.any([*results], axis=0))

    def require_laws(self, a: State, b: State, c: State) -> None:
        """Asks only for what a result depends on: an identity may clamp, as `initial` does."""
        join, loop = self.join, self._use.loop
        empty = _evaluate(loop.identity, self._numbers)
        from_a, from_b = join(empty, a), join(empty, b)
        self._require(
            "combine is not associative",
            {"a": a, "b": b, "c": c},
            {"combine(combine(a, b), c)": join(join(a, b), c)},
            {"combine(a, combine(b, c))": join(a, join(b, c))},
        )
        self._require(
            "identity is not neutral",
            {"a": from_a, "b": b},
            {"combine(a, combine(identity, b))": join(from_a, from_b)},
            {"combine(a, b)": join(from_a, b)},
        )
        # One number that overrules every element, as 0 in a max of negatives, is no mere clamp.
        if len(a) == 2 and self._fails(from_a, a).all():
            self._require(
                "identity is not neutral", {"a": a}, {"combine(identity, a)": from_a}, {"a": a}
            )
        if loop.commutative:
            self._require(
                "combine is not commutative",
                {"a": from_a, "b": from_b},
                {"combine(a, b)": join(from_a, from_b)},
                {"combine(b, a)": join(from_b, from_a)},
            )

    def _require(self, law: str, *parts: dict[str, State]) -> None:
        """The parts are the operands, and the two sides of the law."""
        *operands, left, right = (state for part in parts for state in part.values())
        if (fails := self._fails(left, right, *operands)).any():
            shown = ({name: [x[0] for x in s[:-1]] for name, s in p.items()} for p in parts)
            raise counterexample(f"on this data, the Reducer's {law}", fails.argmax(), *shown)


def _differ(left: Array, right: Array, *operands: Array) -> Array:
    """The trials in which two values differ in every evaluation, by more than rounding explains."""
    if not is_float(left.dtype):
        return np.asarray((left != right).all(0))
    left, right, *others = (x.astype(float) for x in (left, right, *operands))
    noise = abs(left - left[0]).max(0) + abs(right - right[0]).max(0)
    size = np.max([np.nan_to_num(abs(x[0]), posinf=0) for x in (left, right, *others)], axis=0)
    # The noise of a result that overflows is NaN, so such a trial never fails.
    return np.asarray((abs(left - right) > _OVER_NOISE * noise + _LEAST_SHARE * size).all(0))
