"""Rewrites whose longer replacements are private functions, made once and then called."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

from warpfold.ir import build, symbols
from warpfold.ir.core import Operation
from warpfold.ir.dialects import func
from warpfold.ir.types import FunctionType
from warpfold.ir.value import Value, types_of
from warpfold.lower.modules import home_of
from warpfold.lower.rewrite import Pattern, rewrite

Body = Callable[..., Value | Sequence[Value]]


class _Library:
    def __init__(self, home: Operation, patterns: Sequence[Pattern]) -> None:
        self.patterns = patterns
        self.names = set(symbols.symbol_table(home))
        #: Callees come first.
        self.functions: dict[Hashable, func.FuncOp] = {}

    def function(self, name: str, body: Body, arguments: Sequence[Value]) -> func.FuncOp:
        types = tuple(types_of(arguments))
        if (name, types) not in self.functions:
            symbol = name
            while symbol in self.names:
                symbol += "_again"
            self.names.add(symbol)
            function = func.FuncOp(symbol, types)
            function.sym_visibility = "private"
            names = inspect.signature(body).parameters
            for argument, hint in zip(function.body.arguments, names, strict=False):
                argument.hint = hint
            with build.at_end_of(function.body), build.located(None):
                made = body(*function.body.arguments)
                results = [made] if isinstance(made, Value) else list(made)
                build.emit(func.ReturnOp(results))
            function.function_type = FunctionType(types, tuple(types_of(results)))
            rewrite(function, self.patterns)
            self.functions[name, types] = function
        return self.functions[name, types]


_library: ContextVar[_Library] = ContextVar("library")


@contextmanager
def making_routines(module: Operation, patterns: Sequence[Pattern] = ()) -> Iterator[None]:
    """Lets `call` be used. The patterns are applied to each function that it makes."""
    home = home_of(module)
    library = _Library(home, patterns)
    token = _library.set(library)
    try:
        yield
    finally:
        _library.reset(token)
    home.body.entry.operations[:0] = library.functions.values()


def call_all(name: str, body: Body, *arguments: Value) -> list[Value]:
    """The results of the function of this name. The first call builds it from `body`."""
    return build.emit(
        func.CallOp(_library.get().function(name, body, arguments), arguments)
    ).results


def call(name: str, body: Body, *arguments: Value) -> Value:
    (result,) = call_all(name, body, *arguments)
    return result


def expand(module: Operation, patterns: Sequence[Pattern]) -> None:
    """Like `rewrite`, with `call` at hand. A replacement takes the name of what it replaces."""

    def first_match(operation: Operation) -> Value | Sequence[Value] | None:
        for pattern in patterns:
            if (made := pattern(operation)) is not None:
                results = [made] if isinstance(made, Value) else made
                for old, new in zip(operation.results, results, strict=True):
                    new.hint = new.hint or old.hint
                return made
        return None

    with making_routines(module, [first_match]):
        rewrite(module, [first_match])
