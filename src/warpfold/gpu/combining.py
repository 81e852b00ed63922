"""Turns what a kernel passes as `op` into the kind or the region of a collective."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from warpfold.generate.casts import element_type
from warpfold.gpu.context import current
from warpfold.gpu.variables import Kind, Variable, common_kind, converted, kind_of, strong
from warpfold.graph.dtypes import BOOL, INT32, DType, is_float
from warpfold.ir import build
from warpfold.ir.core import Block, Region
from warpfold.ir.dialects import gpu, kinds
from warpfold.ir.value import Value
from warpfold.reducers.custom import Operations, Reducer, require_state_holds

Fields = Sequence[Any]

_SYNONYMS = {"sum": "add", "prod": "mul"}


def kind_name(name: str, dtype: DType) -> str:
    """One of MLIR's kinds. "min" and "max" become the one that has NumPy's meaning."""
    kind = _SYNONYMS.get(name, name)
    if name in ("min", "max"):
        kind += "imumf" if is_float(dtype) else "si" if dtype.kind == "i" else "ui"
    suitable = kinds.kinds_for(element_type(dtype))
    if kind not in suitable:
        raise ValueError(f"{name!r} is not a kind for {dtype}: use min, max, {', '.join(suitable)}")
    return kind


def for_kind(number: Any, name: str) -> tuple[Variable, str]:
    """The operand and MLIR's kind for a reduction. Bools are added and multiplied as int32."""
    variable = strong(number)
    kind = kind_name(name, variable.dtype)
    is_counted = variable.dtype == BOOL and kind in ("add", "mul")
    return variable.astype(INT32) if is_counted else variable, kind


def identity_of(kind: str, like: Kind) -> Variable:
    identity = kinds.identity(kind, like.type.element)
    return Variable.of_kind(build.constant(identity, like.type), like)


def rebuilt(model: Any, fields: Fields) -> Any:
    """The fields as a tuple of `model`'s class, or the one field if that is no tuple."""
    return getattr(model, "_make", tuple)(fields) if isinstance(model, tuple) else fields[0]


def as_fields(state: Any) -> Fields:
    return state if isinstance(state, tuple) else (state,)


def as_given(results: Sequence[Variable], value: Any) -> Any:
    """Results in the form of the value that they came from. A Python number stays one."""
    pairs = zip(results, map(kind_of, as_fields(value)), strict=True)
    return rebuilt(value, [converted(x, was) if x.dtype == was.dtype else x for x, was in pairs])


class Combination(NamedTuple):
    """The operands of a collective, and how to turn its results into what the kernel gets."""

    state: Sequence[Variable]
    #: Either a kind or a region says how states combine.
    kind: str | None
    body: Region | None
    #: The state of no elements, made when an exclusive scan asks for it.
    identity: Callable[[], Fields]
    finish: Callable[[Sequence[Variable]], Any]

    @property
    def values(self) -> list[Value]:
        return [field.value for field in self.state]

    def first(self) -> list[Value]:
        return _as_state(self.identity(), self.state)

    def result(self, values: Sequence[Value]) -> Any:
        return self.finish(_like(values, self.state))


def _like(values: Sequence[Value], state: Sequence[Variable]) -> list[Variable]:
    return [Variable(value, field.dtype) for value, field in zip(values, state, strict=True)]


def _as_state(fields: Fields, state: Sequence[Variable]) -> list[Value]:
    if len(fields) != len(state):
        raise ValueError(f"the state has {len(state)} field(s), but combine gives {len(fields)}")
    for field, old in zip(fields, state, strict=True):
        require_state_holds(common_kind([kind_of(field), old.kind]).dtype, old.dtype)
    return [converted(field, old.kind).value for field, old in zip(fields, state, strict=True)]


def _region(state: Sequence[Variable], combine: Callable[[Fields, Fields], Fields]) -> Region:
    body = Block([field.value.type for field in state] * 2)
    earlier, later = body.arguments[: len(state)], body.arguments[len(state) :]
    with build.at_end_of(body):
        combined = combine(_like(earlier, state), _like(later, state))
        build.emit(gpu.YieldOp(_as_state(combined, state)))
    region = Region(body)
    _require_self_contained(region)
    return region


def _require_self_contained(region: Region) -> None:
    """Refuse a combining function that captures a value, since any thread may run it."""
    for value in region.outside_values():
        name = f"'{value.hint}'" if value.hint else "a value from outside it"
        raise TypeError(f"a combining function cannot use {name}: put that in its state")


def _by_kinds(value: Any, op: str | tuple[str, ...]) -> Combination:
    fields = as_fields(value)
    names = (op,) * len(fields) if isinstance(op, str) else op
    if len(names) != len(fields):
        raise ValueError(f"there are {len(fields)} values, and {len(names)} kinds for them")
    state, chosen = zip(*map(for_kind, fields, names), strict=True)

    def combine(p: Fields, q: Fields) -> Fields:
        ops = (kinds.kinds_for(x.value.element)[kind] for x, kind in zip(p, chosen, strict=True))
        values = [build.apply(name, a.value, b.value) for name, a, b in zip(ops, p, q, strict=True)]
        return _like(values, state)

    is_one_kind = len(set(chosen)) == 1
    return Combination(
        state,
        chosen[0] if is_one_kind else None,
        None if is_one_kind else _region(state, combine),
        lambda: [identity_of(kind, x.kind) for kind, x in zip(chosen, state, strict=True)],
        lambda results: as_given(results, value),
    )


def _by_function(value: Any, function: Callable[..., Any]) -> Combination:
    def combine(p: Fields, q: Fields) -> Fields:
        return as_fields(current().call(function, rebuilt(value, p), rebuilt(value, q)))

    def no_identity() -> Fields:
        raise TypeError("an exclusive scan needs an identity: give it a kind or a wf.Reducer")

    state = [strong(field) for field in as_fields(value)]
    body = _region(state, combine)
    return Combination(state, None, body, no_identity, lambda results: as_given(results, value))


def _by_reducer(value: Any, reducer: Reducer) -> Combination:
    operations = Operations(reducer)
    lifted = operations.lift(*map(strong, as_fields(value)))
    state = [
        strong(converted(field, common_kind([kind_of(field), kind_of(neutral)])))
        for field, neutral in zip(lifted, operations.identity, strict=True)
    ]
    body = _region(state, operations.combine)
    return Combination(state, None, body, lambda: operations.identity, operations.finish)


def combination(value: Any, op: Any) -> Combination:
    if isinstance(value, tuple) and not value:
        raise ValueError("there is nothing to combine in an empty tuple")
    if isinstance(op, Reducer):
        return _by_reducer(value, op)
    if all(isinstance(name, str) for name in as_fields(op)):
        return _by_kinds(value, op)
    if callable(op):
        return _by_function(value, op)
    raise TypeError(f"op must be a kind, a tuple of kinds, a function or a wf.Reducer, not {op!r}")
