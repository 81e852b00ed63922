"""Calls. A user's function is inlined, so it may branch and loop as the kernel does."""

from __future__ import annotations

import ast
import functools
import inspect
import itertools
from collections.abc import (
    Callable,
    Iterator,
    MutableMapping,
    MutableSequence,
    MutableSet,
    Sequence,
)
from dataclasses import dataclass
from inspect import Parameter
from types import FunctionType, MethodType
from typing import Any

from warpfold.gpu.context import CompileError, current
from warpfold.gpu.frontend import sources
from warpfold.gpu.frontend.builtins import (
    Range,
    is_run_time,
    print_in_kernel,
    replacement,
    unrolled,
)
from warpfold.gpu.frontend.sources import Definition, FunctionNode
from warpfold.gpu.frontend.statements import Statements, assigned_names
from warpfold.gpu.snapshots import is_users_function
from warpfold.ir import build

#: Each takes a few dozen of Python's 1,000 frames.
_DEPTH_LIMIT = 16
_ENDLESS = (itertools.count, itertools.cycle, itertools.repeat)
#: The methods by which Python's containers change.
_CHANGES = [
    "add",
    "append",
    "appendleft",
    "clear",
    "discard",
    "extend",
    "insert",
    "pop",
    "popitem",
    "popleft",
    "remove",
    "reverse",
    "setdefault",
    "sort",
    "update",
]


@dataclass(frozen=True, eq=False)
class Function:
    definition: Definition
    signature: inspect.Signature
    #: Looks up a name that the function does not assign.
    outer: Callable[[str], Any]

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        """A call from code that is not inlined itself, such as `sorted`."""
        result = self.inline(*args, **keywords)
        current().reads.expose(result)
        return result

    def inline(self, /, *args: Any, **keywords: Any) -> Any:
        compilation, node, caller = current(), self.definition.node, build.location()
        if compilation.depth == _DEPTH_LIMIT:
            raise TypeError(
                f"calls nest deeper than the limit of {_DEPTH_LIMIT}. They are inlined, so a "
                "recursion must end on constants"
            )
        bound = self.signature.bind(*args, **keywords)
        bound.apply_defaults()
        body = node.body
        if not isinstance(body, list):
            body = [ast.copy_location(ast.Return(body), body)]
        frame = _Frame(self.definition, self.outer, {*bound.arguments, *assigned_names(body)})
        frame.paths.state.names.update(bound.arguments)
        compilation.depth += 1
        try:
            with frame.at(node):
                frame.run(body)
                return frame.paths.result()
        except CompileError as error:
            if caller and compilation.depth > 1:
                error.add_note(caller.annotate("called from here"))
            raise
        finally:
            compilation.depth -= 1


class _Frame(Statements):
    def closure(self, node: FunctionNode) -> Function:
        """A function that is defined inside the kernel."""
        given = node.args
        positional = [*given.posonlyargs, *given.args]
        defaults = dict(zip(given.kwonlyargs, given.kw_defaults, strict=True))
        defaults.update(zip(positional[::-1], given.defaults[::-1], strict=False))
        values = {x: self.value(default) for x, default in defaults.items() if default}
        groups: list[tuple[Sequence[ast.arg | None], Any]] = [
            (given.posonlyargs, Parameter.POSITIONAL_ONLY),
            (given.args, Parameter.POSITIONAL_OR_KEYWORD),
            ([given.vararg], Parameter.VAR_POSITIONAL),
            (given.kwonlyargs, Parameter.KEYWORD_ONLY),
            ([given.kwarg], Parameter.VAR_KEYWORD),
        ]
        parameters = [
            Parameter(x.arg, kind, default=values.get(x, Parameter.empty))
            for arguments, kind in groups
            for x in arguments
            if x
        ]
        definition = self.definition._replace(node=node)
        return Function(definition, inspect.Signature(parameters), self.scope())


def _from_python(function: FunctionType, definition: Definition) -> Function:
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))

    def outer(name: str) -> Any:
        if name in cells:
            return cells[name].cell_contents
        return current().reads.global_of(function, name)

    return Function(definition, inspect.signature(function, follow_wrapped=False), outer)


def _require_no_change(function: Any) -> None:
    """Refuse to change a Python object in a branch or a loop, which runs once as it compiles."""
    owner = getattr(function, "__self__", None)
    is_container = isinstance(owner, MutableSequence | MutableMapping | MutableSet)
    is_change = function is next or (is_container and function.__name__ in _CHANGES)
    if is_change and build.insertion_block() is not current().function.body.entry:
        raise TypeError(
            f"`{function.__name__}` changes a Python object, which a kernel cannot do in a branch "
            "or a loop: use a tuple, or gpu.private"
        )


def _frozen(result: Any) -> Any:
    """An iterator or a list as a tuple, since the code that reads it may be compiled twice."""
    if isinstance(result, Iterator) and not isinstance(result, _ENDLESS):
        return unrolled(result)
    return tuple(result) if type(result) is list else result


def call(function: Any, /, *args: Any, **keywords: Any) -> Any:
    if isinstance(function, Function):
        return function.inline(*args, **keywords)
    _require_no_change(function)
    reads = current().reads
    if isinstance(method := inspect.getattr_static(type(function), "__call__", None), FunctionType):
        reads.attribute(type(function), "__call__")
        return call(method, function, *args, **keywords)
    if isinstance(function, MethodType):
        return call(function.__func__, function.__self__, *args, **keywords)
    if isinstance(function, functools.partial):
        return call(function.func, *function.args, *args, **function.keywords | keywords)
    if is_users_function(function) and (definition := sources.definition(function)):
        return _from_python(function, definition).inline(*args, **keywords)
    if function is getattr and len(args) == 2 and not keywords:
        return reads.attribute(*args)
    reads.before_call(function, *args, *keywords.values())
    if function is print:
        function = print_in_kernel
    elif (function is map or function is functools.reduce) and args:
        args = (functools.partial(call, args[0]), *args[1:])
    elif function is reversed and len(args) == 1 and isinstance(args[0], Range):
        return args[0].reversed()
    elif is_run_time(args):
        function = replacement(function)
    return _frozen(function(*args, **keywords))
