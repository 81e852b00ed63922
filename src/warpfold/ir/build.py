"""Builds IR at an insertion point. Wherever a value is expected, a Python number will do."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

import warpfold.ir.dialects.math  # noqa: F401  (defines its ops)
from warpfold.ir.core import Block, Operation, Region
from warpfold.ir.dialects import arith, memref, scf, vector
from warpfold.ir.location import Location
from warpfold.ir.types import ScalarType, VectorType, i1, index, with_element
from warpfold.ir.value import Value, types_of

Op = TypeVar("Op", bound=Operation)
Number = Value | float

_insertion_block: ContextVar[Block] = ContextVar("insertion_block")
_location: ContextVar[Location | None] = ContextVar("location", default=None)

_OPERATORS = {  # The op for integers, and the op for floats.
    "+": ("addi", "addf"),
    "-": ("subi", "subf"),
    "*": ("muli", "mulf"),
    "/": ("divsi", "divf"),
    "//": ("divsi", "divsi"),
    "%": ("remsi", "remf"),
    "&": ("andi", "andi"),
    "|": ("ori", "ori"),
    "^": ("xori", "xori"),
    "<<": ("shli", "shli"),
    ">>": ("shrsi", "shrsi"),
}


@contextmanager
def at_end_of(place: Block | Region) -> Iterator[None]:
    """Where `emit` adds ops: to a block, or to the last block of a region."""
    token = _insertion_block.set(place.blocks[-1] if isinstance(place, Region) else place)
    try:
        yield
    finally:
        _insertion_block.reset(token)


@contextmanager
def at_start_of(block: Block) -> Iterator[None]:
    """The ops that `emit` adds go before those that the block has."""
    with at_end_of(start := Block()):
        yield
    block.operations[:0] = start.operations


@contextmanager
def located(location: Location | None) -> Iterator[None]:
    """The location that `emit` gives to ops that have none."""
    token = _location.set(location)
    try:
        yield
    finally:
        _location.reset(token)


def location() -> Location | None:
    return _location.get()


def insertion_block() -> Block:
    if block := _insertion_block.get(None):
        return block
    raise RuntimeError("this works only inside a function marked @gpu.kernel, or under at_end_of")


def emit(operation: Op) -> Op:
    """Add an op at the insertion point, and return it."""
    operation.location = operation.location or _location.get()
    insertion_block().operations.append(operation)
    return operation


def constant(value: float | tuple[float, ...], type_: ScalarType | VectorType) -> Value:
    return emit(arith.ConstantOp(value, type_)).result


def like(model: Value, number: Number) -> Value:
    """A Python number as a constant of `model`'s type; a value as it is."""
    if isinstance(number, Value):
        return number
    return constant(number, with_element(model.type, model.element))


def as_index(number: Value | int) -> Value:
    return number if isinstance(number, Value) else constant(number, index)


def _as_values(numbers: Sequence[Number]) -> list[Value]:
    model = next(number for number in numbers if isinstance(number, Value))
    return [like(model, number) for number in numbers]


def apply(name: str, *operands: Number) -> Value:
    """An elementwise op by its MLIR name, such as "math.sqrt" or "arith.shrui"."""
    return emit(arith.ElementwiseOp(name, *_as_values(operands))).result


def operator(symbol: str, left: Number, right: Number) -> Value:
    """The op behind one of `Value`'s Python operators."""
    if symbol == "neg":
        assert isinstance(left, Value)
        return apply("arith.negf", left) if left.element.is_float else 0 - left
    if symbol not in _OPERATORS:
        return compare(symbol, left, right)
    lhs, rhs = _as_values((left, right))
    return apply(f"arith.{_OPERATORS[symbol][lhs.element.is_float]}", lhs, rhs)


def compare(predicate: str, left: Number, right: Number) -> Value:
    """Compare by an MLIR predicate, or by eq, ne, lt, le, gt or ge with Python's meaning."""
    lhs, rhs = _as_values((left, right))
    if len(predicate) == 2 and lhs.element.is_float:
        predicate = "une" if predicate == "ne" else f"o{predicate}"
    elif predicate in ("lt", "le", "gt", "ge"):
        predicate = f"s{predicate}"
    compare_op = arith.CmpFOp if lhs.element.is_float else arith.CmpIOp
    return emit(compare_op(predicate, lhs, rhs)).result


def is_nan(x: Value) -> Value:
    return compare("uno", x, x)


def select(condition: Value, if_true: Number, if_false: Number) -> Value:
    return emit(arith.SelectOp(condition, *_as_values((if_true, if_false)))).result


def select_each(
    condition: Value, if_true: Sequence[Value], if_false: Sequence[Value]
) -> list[Value]:
    return [select(condition, *pair) for pair in zip(if_true, if_false, strict=True)]


def fma(a: Number, b: Number, c: Number) -> Value:
    return apply("math.fma", a, b, c)


def cast(name: str, source: Value, element: ScalarType) -> Value:
    """A cast by its name in `arith`, such as "extf" or "fptosi"."""
    return emit(arith.CastOp(f"arith.{name}", source, element)).result


def bitcast(source: Value, element: ScalarType) -> Value:
    return source if source.element == element else cast("bitcast", source, element)


def resize(source: Value, element: ScalarType, *, is_signed: bool = False) -> Value:
    """An integer, truncated or extended to the width of `element`."""
    if source.element.bits == element.bits:
        return source
    if source.element.bits > element.bits:
        return cast("trunci", source, element)
    return cast("extsi" if is_signed else "extui", source, element)


def broadcast(source: Value, shape: tuple[int, ...]) -> Value:
    return source if source.shape == shape else emit(vector.BroadcastOp(source, shape)).result


def extract(source: Value, *position: Value | int) -> Value:
    return emit(vector.ExtractOp(source, *position)).result


def unstack(source: Value) -> list[Value]:
    """The slices along the leading dimension."""
    return [extract(source, position) for position in range(source.shape[0])]


def stack(slices: Sequence[Value]) -> Value:
    """The inverse of `unstack`."""
    first = slices[0]
    stacked = constant(0, VectorType((len(slices), *first.shape), first.element))
    for position, piece in enumerate(slices):
        stacked = emit(vector.InsertOp(piece, stacked, position)).result
    return stacked


def shuffle(first: Value, mask: Sequence[int], second: Value | None = None) -> Value:
    return emit(vector.ShuffleOp(first, first if second is None else second, mask)).result


def concatenate(vectors: Sequence[Value]) -> Value:
    """1-D vectors laid end to end."""
    if len(vectors) == 1:
        return vectors[0]
    half = (len(vectors) + 1) // 2
    first, second = concatenate(vectors[:half]), concatenate(vectors[half:])
    return shuffle(first, range(first.shape[0] + second.shape[0]), second)


def multi_reduction(kind: str, source: Value, acc: Value, dims: Sequence[int]) -> Value:
    return emit(vector.MultiReductionOp(kind, source, acc, dims)).result


def any_lane(mask: Value) -> Value:
    """A scalar i1: whether any lane of an i1 value of any shape is set."""
    if not mask.shape:
        return mask
    return multi_reduction("or", mask, constant(0, i1), range(len(mask.shape)))


def atomic_update(
    base: Value, indices: Sequence[Value], change: Callable[[Value], Value], ordering: str
) -> Value:
    """Replace an item by what `change` makes of it, in one step, and give the old item."""
    update = memref.GenericAtomicRMWOp(base, *indices)
    update.ordering = ordering
    with at_end_of(update.body):
        emit(memref.AtomicYieldOp([change(update.body.arguments[0])]))
    return emit(update).result


def for_loop(
    lower: Value | int,
    upper: Value | int,
    step: Value | int,
    initial: Sequence[Value],
    body: Callable[[Value, list[Value]], Sequence[Value]],
) -> list[Value]:
    """A counted loop. `body` maps the counter and the carried values to the next ones."""
    loop = scf.ForOp(as_index(lower), as_index(upper), as_index(step), initial)
    counter, *carried = loop.body.arguments
    with at_end_of(loop.body):
        emit(scf.YieldOp(body(counter, carried)))
    return emit(loop).results


@contextmanager
def for_range(
    lower: Value | int, upper: Value | int, step: Value | int = 1, hint: str | None = None
) -> Iterator[Value]:
    """A counted loop that carries nothing."""
    loop = scf.ForOp(as_index(lower), as_index(upper), as_index(step), ())
    (counter,) = loop.body.arguments
    counter.hint = hint
    with at_end_of(loop.body):
        yield counter
        emit(scf.YieldOp())
    emit(loop)


def while_loop(
    initial: Sequence[Value],
    condition: Callable[[list[Value]], Value],
    body: Callable[[list[Value]], Sequence[Value]],
) -> list[Value]:
    loop = scf.WhileOp(initial)
    with at_end_of(loop.before):
        emit(scf.ConditionOp(condition(loop.before.arguments), loop.before.arguments))
    with at_end_of(loop.after):
        emit(scf.YieldOp(body(loop.after.arguments)))
    return emit(loop).results


@contextmanager
def only_if(condition: Value) -> Iterator[None]:
    """A branch with no results and no else. It is emitted last, so values can be hoisted."""
    branch = scf.IfOp(condition, (), Block())
    with at_end_of(branch.then_body):
        yield
        emit(scf.YieldOp())
    emit(branch)


def if_else(
    condition: Value,
    then: Callable[[], Sequence[Value]],
    otherwise: Callable[[], Sequence[Value]],
) -> list[Value]:
    then_body, else_body = Block(), Block()
    with at_end_of(then_body):
        yielded = emit(scf.YieldOp(then())).operands
    with at_end_of(else_body):
        emit(scf.YieldOp(otherwise()))
    return emit(scf.IfOp(condition, types_of(yielded), then_body, else_body)).results
