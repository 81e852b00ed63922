"""Reducers that users define."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from warpfold.arrays.libraries import is_array
from warpfold.graph import ops
from warpfold.graph.dtypes import INT64, DType, signed, supported, working_dtype
from warpfold.graph.nodes import constant, leaf, walk
from warpfold.graph.ops import Algebra, Node, Nodes
from warpfold.reducers import laws
from warpfold.reducers.base import BlockReducer, arguments_of, to_algebra
from warpfold.reducers.block import Block, State
from warpfold.reducers.running import running_states
from warpfold.tracing.errors import cannot_compile
from warpfold.tracing.primitives import result_type, where
from warpfold.tracing.trace import ConstantTrace, Trace
from warpfold.tracing.traced import Traced, node_of, traced

#: The mixin stands for a kernel's variables.
_NUMBERS = (Traced, np.lib.mixins.NDArrayOperatorsMixin, int, float, np.generic, np.ndarray)


@dataclass(frozen=True, kw_only=True)
class Reducer:
    """A reduction of your own, written with NumPy's elementwise operations on scalars.

    Args:
        identity: The state of no elements: a number, or a tuple of numbers.
        combine: Joins two states, the first holding the earlier elements. It must be associative.
        lift: Turns one element of each input into a state. By default they are the state.
        finish: Turns the last state into a result, or a tuple of them. By default it is the result.
        commutative: Whether `combine` may be given its operands in any order, which is faster.

    Narrow integers are widened to int64 and half floats to float32, both before `lift` and after,
    unless the identity has a narrower NumPy number of that kind. Each field of the state then has
    the dtype `np.result_type(identity, lifted value)`.

    The first use looks for a counterexample to the laws in the data, and raises `LawError` with it.

    Examples:
        >>> squares = wf.Reducer(identity=0.0, lift=np.square, combine=np.add, commutative=True)
        >>> wf.reduce(np.array([3.0, 4.0]), squares)
        np.float64(25.0)
    """

    #: What a graph calls it.
    name: ClassVar[str] = "Reducer"

    identity: Any
    combine: Callable[[Any, Any], Any]
    lift: Callable[..., Any] | None = None
    finish: Callable[[Any], Any] | None = None
    commutative: bool = False

    def __post_init__(self) -> None:
        fields = self.identity if isinstance(self.identity, tuple) else (self.identity,)
        if not fields or not all(isinstance(x, int | float | np.generic) for x in fields):
            raise TypeError(f"identity must be a number or a tuple of them, not {self.identity!r}")
        for name in ("combine", "lift", "finish"):
            function = getattr(self, name)
            if not callable(function) and (function is not None or name == "combine"):
                raise TypeError(f"{name} must be a function, not {function!r}")

    def check(self, *samples: Any) -> None:
        """Look for a counterexample to the reducer's laws, and raise `LawError` with it.

        The laws: `identity` changes nothing on either side, `combine` is associative up to
        rounding, and commutative if declared so. Elements are drawn from `samples`, one array
        for each input, or else are small numbers of either sign.

        Args:
            *samples: Arrays to draw elements from.

        Examples:
            >>> wf.Reducer(identity=0.0, combine=np.maximum).check(np.arange(5.0))
        """
        operations = Operations(self)
        laws.check(
            operations.identity,
            operations.lift,
            operations.combine,
            commutative=self.commutative,
            samples=[samples] if samples else laws.default_samples(self.lift, operations.identity),
        )


class Composition(Reducer):
    """A reducer of warpfold's own, whose laws need no check."""

    name = "composition"


def _numbers(fields: tuple[Any, ...], source: str) -> tuple[Any, ...]:
    for field in fields:
        if not isinstance(field, _NUMBERS) and not is_array(field):
            raise TypeError(f"{source} gives {field!r}, which is not a number")
    return fields


def require_state_holds(combined: DType, state: DType) -> None:
    if not np.can_cast(combined, state, "same_kind"):
        raise TypeError(
            f"combine gives {combined} for a state of {state}: "
            "write the identity in the dtype that the state needs, such as 0.0"
        )


def widened(dtype: DType, identity: Sequence[Any] = ()) -> DType:
    """The dtype in which a user's code gets values, so that it neither wraps nor overflows soon.

    NumPy numbers in an identity are its author's choice of width, and set a limit.
    """
    chosen = [x.dtype for x in identity if isinstance(x, np.generic)]
    if dtype.kind not in "iu":
        has_half = any(working_dtype(x) != x for x in chosen)
        return dtype if has_half else working_dtype(dtype)
    integers = (x for x in chosen if x.kind in "iu")
    limit = min(integers, key=lambda x: x.itemsize, default=INT64)
    return limit if np.can_cast(dtype, limit) else dtype


class Operations:
    """A reducer's functions, with every state a tuple of the right length."""

    def __init__(self, reducer: Reducer) -> None:
        self._reducer = reducer
        self._is_tuple = isinstance(reducer.identity, tuple)
        self.identity = reducer.identity if self._is_tuple else (reducer.identity,)

    def _as_written(self, state: Sequence[Any]) -> Any:
        if not self._is_tuple:
            return state[0]
        return getattr(self._reducer.identity, "_make", tuple)(state)

    def fields(self, state: Any, source: str) -> tuple[Any, ...]:
        fields = _numbers(tuple(state) if isinstance(state, tuple | list) else (state,), source)
        if len(fields) != len(self.identity):
            raise ValueError(
                f"the reducer's identity has {len(self.identity)} field(s), "
                f"but {source} gives {len(fields)}"
            )
        return fields

    def lift(self, *elements: Any) -> tuple[Any, ...]:
        if self._reducer.lift is None:
            return self.fields(elements, "the input, with no lift,")
        return self.fields(self._reducer.lift(*elements), "lift")

    def combine(self, p: Sequence[Any], q: Sequence[Any]) -> tuple[Any, ...]:
        combined = self._reducer.combine(self._as_written(p), self._as_written(q))
        return self.fields(combined, "combine")

    def finish(self, state: Sequence[Any]) -> Any:
        written = self._as_written(state)
        return written if self._reducer.finish is None else self._reducer.finish(written)


class _ParameterTrace(ConstantTrace):
    """Makes the numbers in a reducer's functions run-time arguments of the call being traced."""

    def __init__(self, outer: Trace, first_number: int) -> None:
        super().__init__(outer.frontend)
        self._outer = outer
        self._first_number = first_number
        self.parameters: list[Node] = []

    def scalar(self, value: Any, dtype: DType) -> Node:
        return self.parameter(self._outer.scalar(value, dtype))

    def parameter(self, source: Node) -> Node:
        self.parameters.append(source)
        return leaf("argument", source.dtype, self._first_number + len(self.parameters) - 1)


class _Flagged:
    """A reducer's functions on traced states that end in whether they have any element.

    Padding and masks leave many that have none, and a combine such as a running mean's would
    divide by zero on two of those.
    """

    def __init__(self, reducer: Reducer, outer: Trace, input_count: int) -> None:
        self._operations, self._commutative = Operations(reducer), reducer.commutative
        self.trace = _ParameterTrace(outer, 1 + input_count)
        self._finished: Any = None
        names = " ".join([*map(str, range(len(self._operations.identity))), "has_elements"])
        self.whole = BlockReducer(names, self.fold, self.combine, self.finish, self._commutative)

    def constant(self, value: Any, dtype: DType) -> Traced:
        return Traced(self.trace, constant(value, dtype))

    def has_elements(self, state: State) -> Traced:
        return state[-1] < self.constant(0, state[-1].dtype)

    def lift(self, selected: Traced, *inputs: Traced) -> State:
        fields = []
        identity = self._operations.identity
        lifted = self._operations.lift(*(x.astype(widened(x.dtype, identity)) for x in inputs))
        for neutral, value in zip(identity, lifted, strict=True):
            if isinstance(value, Traced | np.generic):
                value = value.astype(widened(value.dtype, [neutral]))
            dtype = supported(result_type(neutral, value))
            value = Traced(self.trace, node_of(self.trace, value, dtype))
            fields.append(where(selected, value, self.constant(neutral, dtype)))
        # A mask as wide as the fields shuffles and blends in step with them, and a bool does not.
        flag = signed(max(field.itemsize for field in fields))
        return *fields, where(selected, self.constant(-1, flag), self.constant(0, flag))

    def combine(self, p: State, q: State) -> State:
        pairs = zip(self.combine_fields(p[:-1], q[:-1]), p, strict=False)
        return *(where(self.has_elements(q), new, old) for new, old in pairs), p[-1] | q[-1]

    def combine_fields(self, p: State, q: State) -> State:
        # Copies, so that `p += q` in the user's function changes nothing of ours.
        fields = self._operations.combine([x.copy() for x in p], [x.copy() for x in q])
        for field, old in zip(fields, p, strict=True):
            require_state_holds(result_type(field, old), old.dtype)
        pairs = zip(fields, p, strict=True)
        return tuple(Traced(self.trace, node_of(self.trace, x, old.dtype)) for x, old in pairs)

    def fold(self, block: Block, *inputs: Traced) -> State:
        term = self.lift(block.selected, *inputs)
        pairs = zip((*self._operations.identity, 0), term, strict=True)
        identity = [self.constant(neutral, field.dtype) for neutral, field in pairs]
        return block.fold(identity, term, self.combine, commutative=self._commutative)

    def finish(self, state: State) -> State:
        finished = self._finished = self._operations.finish(state[: len(self._operations.identity)])
        results = _numbers(finished if isinstance(finished, tuple) else (finished,), "finish")
        return tuple(traced(self.trace, result) for result in results)

    def pack(self, results: Sequence[Any]) -> Any:
        """The results in the form that `finish` gave them."""
        is_tuple = isinstance(self._finished, tuple)
        return getattr(self._finished, "_make", tuple)(results) if is_tuple else results[0]


class _Scanned(_Flagged):
    """A scan starts from its first element, which the identity must not touch."""

    def combine(self, p: State, q: State) -> State:
        pairs = zip(super().combine(p, q)[:-1], q, strict=False)
        return *(where(self.has_elements(p), new, own) for new, own in pairs), p[-1] | q[-1]


def custom_algebra(
    reducer: Reducer, outer: Trace, elements: Sequence[DType], *, is_masked: bool
) -> tuple[Algebra, list[Node], Callable[[Sequence[Any]], Any]]:
    """The algebra, its parameters, and a function that packs its results as `finish` does."""
    own = _Flagged(reducer, outer, len(elements))
    whole = own.whole
    if not is_masked:
        # Only lanes can be empty then: blocks that merge never are.
        whole = whole._replace(fold=lambda *args: own.fold(*args)[:-1], combine=own.combine_fields)
    algebra = to_algebra(whole, own.trace, elements, (), is_masked=is_masked)
    _require_elementwise((*algebra.block, *algebra.combine, *algebra.results))
    return algebra, own.trace.parameters, own.pack


def custom_running(
    reducer: Reducer,
    outer: Trace,
    elements: Sequence[DType],
    initial: Sequence[Any],
    for_each_line: Callable[[Any, DType], Node],
    *,
    is_masked: bool,
    is_exclusive: bool,
) -> tuple[Nodes, list[Node], Callable[[Sequence[Any]], Any]]:
    """As `custom_algebra`, for a scan. `for_each_line` makes a node of a field of `initial`."""
    own = _Scanned(reducer, outer, len(elements))
    mask, *inputs = arguments_of(own.trace, elements)
    block, start = Block(mask, is_masked=is_masked), None
    if initial:
        *fields, flag = own.lift(block.selected, *inputs)
        given = map(for_each_line, initial, (field.dtype for field in fields))
        start = [Traced(own.trace, own.trace.parameter(field)) for field in given]
        start.append(own.constant(-1, flag.dtype))
    state = running_states(own.whole, block, inputs, own.lift, start, is_exclusive=is_exclusive)
    results = tuple(result.node for result in own.finish(state))
    _require_elementwise(results)
    return results, own.trace.parameters, own.pack


@functools.lru_cache(maxsize=256)
def _require_elementwise(roots: Nodes) -> None:
    for source in walk(roots):
        if source.shape or isinstance(source.op, ops.ArrayOnly):
            raise cannot_compile(
                "a reduction or an array inside a reducer's function",
                "Work on single numbers with elementwise functions, and keep several in a tuple.",
            )
