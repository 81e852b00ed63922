"""Where paths meet, a name may hold a different value on each. This works out what can carry both.

A template is a value with a `Slot` for each part that the IR has to carry. Constants that are the
same on every path stay constants.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from warpfold.gpu.combining import rebuilt
from warpfold.gpu.context import current
from warpfold.gpu.matrices import Matrix, mma_constant
from warpfold.gpu.memory import Array, MemRef
from warpfold.gpu.variables import (
    Kind,
    Variable,
    common_kind,
    converted,
    describe,
    is_number,
    kind_of,
)
from warpfold.ir.value import Value

#: Stands for a value on a path where it can never be read.
UNREAD: Any = object()


@dataclass(frozen=True)
class Unbound:
    """Stands for a value that may not exist. Reading it is an error, for this reason."""

    reason: str


@dataclass(frozen=True, eq=False)
class Slot:
    model: Kind | Matrix | MemRef

    def __repr__(self) -> str:
        return "an array" if isinstance(self.model, MemRef) else str(self.model)


class MismatchError(Exception):
    pass


def _parts(value: Any) -> Sequence[Any] | None:
    if isinstance(value, Array):
        return value.memory, *value.axes
    return value if isinstance(value, tuple) else None


def _kept_axes(value: Any) -> list[int] | None:
    return value.kept_axes if isinstance(value, Array) else None


def _from_parts(model: Any, parts: Sequence[Any]) -> Any:
    return Array(parts[0], parts[1:]) if isinstance(model, Array) else rebuilt(model, parts)


def _model(value: Any) -> Any:
    if isinstance(value, Slot):
        return value.model
    return kind_of(value) if is_number(value) else value


def _is_same_constant(a: Any, b: Any) -> bool:
    is_plain = type(a) is type(b) and not isinstance(a, Variable | Matrix | MemRef | Slot)
    return is_plain and (is_number(a) or isinstance(a, str | range)) and repr(a) == repr(b)


def join(a: Any, b: Any) -> Any:
    """The template that can hold both. It is `a` itself if that already can."""
    if a is b or _is_same_constant(a, b):
        return a
    if a is UNREAD or b is UNREAD:
        return _alone(b if a is UNREAD else a)
    if isinstance(a, Unbound) or isinstance(b, Unbound):
        return a if isinstance(a, Unbound) else b
    first, second = _parts(a), _parts(b)
    if first is not None and second is not None:
        if len(first) == len(second) and _kept_axes(a) == _kept_axes(b):
            return _replaced(a, first, [join(*pair) for pair in zip(first, second, strict=True)])
    elif (model := _join_models(_model(a), _model(b))) is not None:
        return a if isinstance(a, Slot) and a.model is model else Slot(model)
    raise MismatchError(f"{describe(a)} on one path and {describe(b)} on another")


def _replaced(whole: Any, old: Sequence[Any], new: Sequence[Any]) -> Any:
    return whole if all(x is y for x, y in zip(old, new, strict=True)) else _from_parts(whole, new)


def _join_models(a: Any, b: Any) -> Any:
    if isinstance(a, Kind) and isinstance(b, Kind):
        if a.shape == b.shape or () in (a.shape, b.shape):
            common = common_kind([a, b])
            return a if common == a else common
        return None
    are_held = isinstance(a, Matrix | MemRef) and isinstance(b, Matrix | MemRef)
    if not are_held or (a.dtype, a.value.type) != (b.dtype, b.value.type):
        return None
    return replace(a, pitch=None) if isinstance(a, MemRef) and a.pitch not in (None, b.pitch) else a


def _alone(value: Any) -> Any:
    """The template for a value that only one path has."""
    if (parts := _parts(value)) is not None:
        return _replaced(value, parts, [_alone(part) for part in parts])
    if isinstance(value, MemRef) and value.value.owner is not current().function.body.entry:
        raise MismatchError("an array that was chosen on only one path")
    return Slot(_model(value)) if isinstance(value, Variable | Matrix) else value


def loop_template(value: Any) -> Any:
    """The template for a value that a loop is about to change."""
    if isinstance(value, tuple):
        return rebuilt(value, [loop_template(part) for part in value])
    return Slot(kind_of(value)) if is_number(value) else value


def flatten(template: Any, value: Any) -> list[Value]:
    """What goes in each slot. Conversions are emitted at the insertion point."""
    if (parts := _parts(template)) is not None:
        given = [UNREAD] * len(parts) if value is UNREAD else _parts(value) or ()
        return [x for pair in zip(parts, given, strict=True) for x in flatten(*pair)]
    if not isinstance(template, Slot):
        return []
    model = template.model
    if isinstance(model, Kind):
        return [converted(False if value is UNREAD else value, model).value]
    if value is UNREAD and isinstance(model, Matrix):
        value = mma_constant(0, model.shape, model.role, model.dtype)
    return [value.value]


def unflatten(template: Any, values: Iterator[Value], name: str) -> Any:
    if (parts := _parts(template)) is not None:
        return _replaced(template, parts, [unflatten(part, values, name) for part in parts])
    if not isinstance(template, Slot):
        return template
    value, model = next(values), template.model
    value.hint = model.value.hint if isinstance(model, MemRef) else name
    if isinstance(model, MemRef):
        return replace(model, value=value)
    return Variable.of_kind(value, model) if isinstance(model, Kind) else Matrix(value, model.dtype)
