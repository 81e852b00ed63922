"""Evaluates the expressions of one call of a function."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from warpfold.gpu.context import CompileError, current
from warpfold.gpu.frontend.builtins import Message, Range, is_run_time
from warpfold.gpu.frontend.joins import Unbound
from warpfold.gpu.frontend.paths import Paths, condition
from warpfold.gpu.frontend.sources import Definition, FunctionNode
from warpfold.gpu.memory import Array
from warpfold.gpu.variables import Variable, describe, is_number, python_bool
from warpfold.graph.dtypes import BOOL
from warpfold.ir import build
from warpfold.ir.location import LocatedError

OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul,
    ast.Div: operator.truediv, ast.FloorDiv: operator.floordiv, ast.Mod: operator.mod,
    ast.Pow: operator.pow, ast.LShift: operator.lshift, ast.RShift: operator.rshift,
    ast.BitAnd: operator.and_, ast.BitOr: operator.or_, ast.BitXor: operator.xor,
    ast.MatMult: operator.matmul,
    ast.USub: operator.neg, ast.UAdd: operator.pos, ast.Invert: operator.invert,
    ast.Eq: lambda a, b: _equal(a, b),
    ast.NotEq: lambda a, b: _negation(_equal(a, b)) if _are_tuples(a, b) else a != b,
    ast.Is: lambda a, b: _is_same(a, b), ast.IsNot: lambda a, b: not _is_same(a, b),
    ast.Lt: operator.lt, ast.LtE: operator.le, ast.Gt: operator.gt, ast.GtE: operator.ge,
    ast.Not: lambda x: _negation(x),
    ast.In: lambda x, options: _is_among(x, options),
    ast.NotIn: lambda x, options: _negation(_is_among(x, options)),
}  # fmt: skip
_CONVERSIONS: dict[int, Callable[[Any], str]] = {ord("r"): repr, ord("s"): str, ord("a"): ascii}


def _negation(value: Any) -> Any:
    holds = python_bool(condition(value))
    return not holds if isinstance(holds, bool) else ~holds


def _are_tuples(a: Any, b: Any) -> bool:
    return isinstance(a, tuple) and isinstance(b, tuple)


def _equal(a: Any, b: Any) -> Any:
    if not _are_tuples(a, b):
        return a == b
    alike: Any = len(a) == len(b)
    for pair in zip(a, b, strict=False):
        alike = alike & python_bool(_equal(*pair))
    return alike


def _is_same(a: Any, b: Any) -> bool:
    if any(isinstance(x, Variable) for x in (a, b)) and is_number(a) and is_number(b):
        raise TypeError("`is` cannot compare the numbers of a running kernel: use ==")
    return a is b


def _is_among(value: Any, options: Any) -> Any:
    if isinstance(options, range) and isinstance(value, Variable):
        options = Range(options.start, options.stop, options.step)
    if isinstance(options, Range):
        return python_bool(options.holds(value))
    if not is_run_time(value) and not is_run_time(options):
        return value in options
    found: Any = False
    for option in options:
        found = found | python_bool(_equal(value, option))
    return found


class Expressions:
    def __init__(
        self, definition: Definition, outer: Callable[[str], Any], local: set[str]
    ) -> None:
        """`outer` looks up the names that are not `local`."""
        self.definition, self._outer, self._local = definition, outer, local
        self.paths = Paths()
        #: The variables of the comprehensions that are being evaluated.
        self._temporary: dict[str, Any] = {}

    @contextmanager
    def at(self, node: ast.stmt | ast.expr) -> Iterator[None]:
        """Ops that are emitted, and errors that are raised, belong to this part of the source."""
        location = self.definition.locate(node)
        try:
            with build.located(location):
                yield
        except CompileError:
            raise
        except Exception as error:
            message = error.message if isinstance(error, LocatedError) else str(error)
            is_clear = isinstance(error, LocatedError | TypeError | ValueError | NameError)
            raise CompileError(
                message if is_clear else f"{type(error).__name__}: {message}", location
            ) from None

    def refuse(self, node: ast.stmt | ast.expr) -> Any:
        raise TypeError(f"`{ast.unparse(node).splitlines()[0]:.40}` is not supported in a kernel")

    def scope(self) -> Callable[[str], Any]:
        """Looks up names as a function that is defined here would, whenever it is called."""
        temporary = self._temporary
        return lambda name: temporary[name] if name in temporary else self._look_up(name)

    def _look_up(self, name: str) -> Any:
        if name not in self._local:
            return self._outer(name)
        value = self.paths.state.names.get(name, Unbound("is read before it is assigned"))
        if isinstance(value, Unbound):
            raise NameError(f"'{name}' {value.reason}")
        return value

    def assign(self, target: ast.expr, value: Any, names: dict[str, Any] | None = None) -> None:
        if isinstance(target, ast.Name):
            held = value.memory if isinstance(value, Array) else value
            if isinstance(value, Variable | Array) and not held.value.hint:
                held.value.hint = target.id
            (self.paths.state.names if names is None else names)[target.id] = value
        elif isinstance(target, ast.Tuple | ast.List):
            for part, item in zip(target.elts, _unpacked(target.elts, value), strict=True):
                self.assign(part.value if isinstance(part, ast.Starred) else part, item, names)
        elif isinstance(target, ast.Subscript):
            with self.at(target):
                store(self.value(target.value), self.value(target.slice), value)
        else:
            raise TypeError("a kernel assigns only to names and to the elements of its arrays")

    def value(self, node: ast.expr) -> Any:
        with self.at(node):
            return self._evaluate(node)

    def _evaluate(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(value):
                return value
            case ast.Name(name):
                return self.scope()(name)
            case ast.Attribute(owner, name):
                return _attribute(self.value(owner), name)
            case ast.Subscript(owner, key):
                return self.value(owner)[self.value(key)]
            case ast.Slice(lower, upper, step):
                return slice(*(part and self.value(part) for part in (lower, upper, step)))
            case ast.Tuple(items) | ast.List(items):
                # A list that changed on only some paths would be wrong on the others.
                return self._items(items)
            case ast.UnaryOp(op, operand):
                return OPERATORS[type(op)](self.value(operand))
            case ast.BinOp(left, op, right):
                return OPERATORS[type(op)](self.value(left), self.value(right))
            case ast.BoolOp(op, [first, *rest]):
                return self._short_circuit(isinstance(op, ast.And), self.value(first), rest)
            case ast.Compare(left, ops, operands):
                return self._compare(self.value(left), ops, operands)
            case ast.IfExp(test, then, otherwise):
                choices = (lambda: self.value(then), lambda: self.value(otherwise))
                return self.paths.choose(self.value(test), *choices)
            case ast.Call(function, args, keywords):
                return current().call(
                    self.value(function), *self._items(args), **self._named(keywords)
                )
            case ast.Lambda():
                return self.closure(node)
            case ast.ListComp(item, clauses) | ast.GeneratorExp(item, clauses):
                return tuple(self._comprehension(item, clauses))
            case ast.JoinedStr(parts):
                message = Message.joined("", [Message.of(self.value(part)) for part in parts])
                return message if message.values else message.format % ()
            case ast.FormattedValue(value, conversion, specification):
                given = self.value(value)
                if conversion in _CONVERSIONS and not is_run_time(given):
                    given = _CONVERSIONS[conversion](given)
                return Message.of(given, self.value(specification) if specification else "")
        return self.refuse(node)

    def closure(self, node: FunctionNode) -> Any:
        raise NotImplementedError

    def _items(self, nodes: Sequence[ast.expr]) -> tuple[Any, ...]:
        items: list[Any] = []
        for node in nodes:
            items += self.value(node.value) if isinstance(node, ast.Starred) else [self.value(node)]
        return tuple(items)

    def _named(self, keywords: Sequence[ast.keyword]) -> dict[str, Any]:
        named: dict[str, Any] = {}
        for keyword in keywords:
            value = self.value(keyword.value)
            named |= {keyword.arg: value} if keyword.arg else value
        return named

    def _short_circuit(self, is_and: bool, first: Any, rest: Sequence[ast.expr]) -> Any:
        if not rest:
            return first
        is_flag = isinstance(first, Variable) and first.dtype == BOOL
        choices = (
            lambda: self._short_circuit(is_and, self.value(rest[0]), rest[1:]),
            lambda: not is_and if is_flag else first,
        )
        return self.paths.choose(first, *(choices if is_and else choices[::-1]))

    def _compare(self, left: Any, ops: Sequence[ast.cmpop], operands: Sequence[ast.expr]) -> Any:
        right = self.value(operands[0])
        holds = OPERATORS[type(ops[0])](left, right)
        if len(ops) == 1:
            return holds
        return self.paths.choose(
            holds, lambda: self._compare(right, ops[1:], operands[1:]), lambda: False
        )

    def _comprehension(self, item: ast.expr, clauses: Sequence[ast.comprehension]) -> list[Any]:
        if not clauses:
            return [self.value(item)]
        outer, items, elements = self._temporary, [], self.value(clauses[0].iter)
        self._temporary = dict(outer)
        for element in elements:
            self.assign(clauses[0].target, element, self._temporary)
            if all(self.value(test) for test in clauses[0].ifs):
                items += self._comprehension(item, clauses[1:])
        self._temporary = outer
        return items


def store(owner: Any, key: Any, value: Any) -> None:
    if not isinstance(owner, Array | Variable):
        raise TypeError(
            "a kernel changes only its own arrays: pass this as an argument, or use gpu.private"
        )
    owner[key] = value


def _attribute(owner: Any, name: str) -> Any:
    if isinstance(owner, Array | Variable) and not hasattr(owner, name):
        raise TypeError(f"{describe(owner)} has no `{name}` in a kernel")
    return current().reads.attribute(owner, name)


def _unpacked(targets: Sequence[ast.expr], value: Any) -> tuple[Any, ...]:
    items = tuple(value)
    stars = [at for at, target in enumerate(targets) if isinstance(target, ast.Starred)]
    if stars and (count := len(items) - len(targets) + 1) >= 0:
        (at,) = stars
        items = (*items[:at], items[at : at + count], *items[at + count :])
    if len(items) != len(targets):
        raise ValueError(f"cannot unpack {len(items)} values into {len(targets)} names")
    return items
