"""Reducers that users define."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from warpfold.graph.dtypes import DType, signed, supported
from warpfold.graph.errors import cannot_compile
from warpfold.graph.functions import result_type, where
from warpfold.graph.nodes import VIEWS, Node, constant, walk
from warpfold.graph.trace import ConstantTrace, Trace
from warpfold.graph.traced import Traced, node_of, traced
from warpfold.reducers import laws
from warpfold.reducers.algebra import Algebra, leaf
from warpfold.reducers.base import BlockReducer, to_algebra
from warpfold.reducers.block import Block, State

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

    Each field of the state has the dtype `np.result_type(identity, lifted value)`.
    """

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
        """Look for a counterexample to the reducer's laws, and raise ValueError with it.

        The laws: `identity` changes nothing on either side, `combine` is associative up to
        rounding, and commutative if declared so. Elements are drawn from `samples`, one array
        for each input, or else are small numbers of either sign.
        """
        operations = Operations(self)
        laws.check(
            operations.identity,
            operations.lift,
            operations.combine,
            commutative=self.commutative,
            samples=[samples] if samples else laws.default_samples(self.lift, operations.identity),
        )


def _numbers(fields: tuple[Any, ...], source: str) -> tuple[Any, ...]:
    for field in fields:
        if not isinstance(field, _NUMBERS):
            raise TypeError(f"{source} gives {field!r}, which is not a number")
    return fields


def require_state_holds(combined: DType, state: DType) -> None:
    if not np.can_cast(combined, state, "same_kind"):
        raise TypeError(
            f"combine gives {combined} for a state of {state}: "
            "write the identity in the dtype that the state needs, such as 0.0"
        )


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

    def _fields(self, state: Any, source: str) -> tuple[Any, ...]:
        fields = _numbers(tuple(state) if isinstance(state, tuple | list) else (state,), source)
        if len(fields) != len(self.identity):
            raise ValueError(
                f"the reducer's identity has {len(self.identity)} field(s), "
                f"but {source} gives {len(fields)}"
            )
        return fields

    def lift(self, *elements: Any) -> tuple[Any, ...]:
        if self._reducer.lift is None:
            return self._fields(elements, "the input, with no lift,")
        return self._fields(self._reducer.lift(*elements), "lift")

    def combine(self, p: Sequence[Any], q: Sequence[Any]) -> tuple[Any, ...]:
        combined = self._reducer.combine(self._as_written(p), self._as_written(q))
        return self._fields(combined, "combine")

    def finish(self, state: Sequence[Any]) -> Any:
        written = self._as_written(state)
        return written if self._reducer.finish is None else self._reducer.finish(written)


class _ParameterTrace(ConstantTrace):
    """Makes the numbers in a reducer's functions run-time arguments of the call being traced."""

    def __init__(self, outer: Trace, first_number: int) -> None:
        super().__init__()
        self._outer = outer
        self._first_number = first_number
        self.parameters: list[Node] = []

    def scalar(self, value: Any, dtype: DType) -> Node:
        self.parameters.append(self._outer.scalar(value, dtype))
        return leaf("argument", dtype, self._first_number + len(self.parameters) - 1)


def custom_algebra(
    reducer: Reducer, outer: Trace, elements: Sequence[DType], *, is_masked: bool
) -> tuple[Algebra, list[Node], Callable[[Sequence[Any]], Any]]:
    """The algebra, its parameters, and a function that packs its results as `finish` does."""
    operations, trace = Operations(reducer), _ParameterTrace(outer, 1 + len(elements))
    finished: Any = None

    # The state ends in whether it has any element. Padding and masks leave many that have none,
    # and a combine such as a running mean's would divide by zero on two of those.
    def combine(p: State, q: State) -> State:
        pairs = zip(combine_fields(p[:-1], q[:-1]), p, strict=False)
        has_elements = q[-1] < Traced(trace, constant(0, q[-1].dtype))
        return *(where(has_elements, new, old) for new, old in pairs), p[-1] | q[-1]

    def combine_fields(p: State, q: State) -> State:
        # Copies, so that `p += q` in the user's function changes nothing of ours.
        fields = operations.combine([x.copy() for x in p], [x.copy() for x in q])
        for field, old in zip(fields, p, strict=True):
            require_state_holds(result_type(field, old), old.dtype)
        pairs = zip(fields, p, strict=True)
        return tuple(Traced(trace, node_of(trace, field, old.dtype)) for field, old in pairs)

    def fold(block: Block, *inputs: Traced) -> State:
        identity, term = [], []
        for neutral, lifted in zip(operations.identity, operations.lift(*inputs), strict=True):
            dtype = supported(result_type(neutral, lifted))
            identity.append(Traced(trace, constant(neutral, dtype)))
            value = Traced(trace, node_of(trace, lifted, dtype))
            term.append(where(block.selected, value, identity[-1]))
        # A mask as wide as the fields shuffles and blends in step with them, and a bool does not.
        flag = signed(max(field.itemsize for field in identity))
        identity.append(block.constant(0, flag))
        term.append(block.only_selected(block.constant(-1, flag), 0))
        state = block.fold(identity, term, combine, commutative=reducer.commutative)
        # Without a mask, only lanes can be empty: blocks that merge never are.
        return state if is_masked else state[:-1]

    def finish(state: State) -> State:
        nonlocal finished
        finished = operations.finish(state[: len(operations.identity)])
        results = _numbers(finished if isinstance(finished, tuple) else (finished,), "finish")
        return tuple(traced(trace, result) for result in results)

    def pack(results: Sequence[Any]) -> Any:
        is_tuple = isinstance(finished, tuple)
        return getattr(finished, "_make", tuple)(results) if is_tuple else results[0]

    whole = BlockReducer(
        fold, combine if is_masked else combine_fields, finish, reducer.commutative
    )
    algebra = to_algebra(whole, trace, elements, (), is_masked=is_masked)
    _require_elementwise(algebra)
    return algebra, trace.parameters, pack


@functools.lru_cache(maxsize=256)
def _require_elementwise(algebra: Algebra) -> None:
    for source in walk((*algebra.block, *algebra.combine, *algebra.results)):
        if source.shape or source.op in VIEWS or source.op == "reduce":
            raise cannot_compile(
                "a reduction or an array inside a reducer's function",
                "Work on single numbers with elementwise functions, and keep several in a tuple.",
            )
