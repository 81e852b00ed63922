"""Finds the syntax tree of a Python function, and the places in it."""

from __future__ import annotations

import ast
import functools
import linecache
from collections.abc import Iterator, Sequence
from contextlib import suppress
from types import CodeType, FunctionType
from typing import NamedTuple

from warpfold.gpu.context import CompileError
from warpfold.ir.location import Location

FunctionNode = ast.FunctionDef | ast.Lambda

#: The lines of each file as it has been seen, oldest first. A file may be edited after its import.
_versions: dict[str, list[list[str]]] = {}


class Definition(NamedTuple):
    node: FunctionNode
    file: str
    lines: Sequence[str]

    def locate(self, node: ast.stmt | ast.expr) -> Location:
        text = self.lines[node.lineno - 1]
        # The tree counts columns in bytes.
        return Location(
            self.file, node.lineno, len(text.encode()[: node.col_offset].decode()) + 1, text
        )

    @property
    def location(self) -> Location:
        return self.locate(self.node)


@functools.lru_cache(maxsize=64)
def _functions_in(text: str) -> list[FunctionNode]:
    flags = ast.PyCF_ONLY_AST | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    try:
        tree = compile(text, "<kernel>", "exec", flags)
    except SyntaxError:
        return []
    return [node for node in ast.walk(tree) if isinstance(node, FunctionNode)]


def _encloses(body: ast.expr, span: tuple[int | None, ...]) -> bool:
    line, end_line, column, end_column = (part or 0 for part in span)
    end = (body.end_lineno or 0, body.end_col_offset or 0)
    return (body.lineno, body.col_offset) <= (line, column) and (end_line, end_column) <= end


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


@functools.lru_cache(maxsize=64)
def _code_in(text: str) -> frozenset[CodeType]:
    with suppress(SyntaxError):
        return frozenset(_nested(compile(text, "<kernel>", "exec", dont_inherit=True)))
    return frozenset()


def _source_lines(function: FunctionType) -> list[str]:
    """The version of its file that the function came from, whether or not that was reloaded."""
    code = function.__code__
    versions = _versions.setdefault(code.co_filename, [])
    linecache.checkcache(code.co_filename)
    lines = linecache.getlines(code.co_filename, function.__globals__)
    if lines and lines not in versions[-1:]:
        versions.append(lines)
    if len(versions) > 1:
        for lines in reversed(versions):
            if code in _code_in("".join(lines)):
                return lines
    return versions[-1] if versions else []


def definition(function: FunctionType) -> Definition | None:
    """A function's syntax tree, or None if Python has not kept the source."""
    code, lines = function.__code__, _source_lines(function)
    spans = [span for span in code.co_positions() if span[3]]
    found = []
    for node in _functions_in("".join(lines)):
        if isinstance(node, ast.FunctionDef):
            first = node.decorator_list[0].lineno if node.decorator_list else node.lineno
            is_it = (first, node.name) == (code.co_firstlineno, code.co_name)
        else:
            # A line may hold several lambdas, so the code's own columns decide.
            is_there = node.lineno == code.co_firstlineno and code.co_name == "<lambda>"
            is_it = is_there and all(_encloses(node.body, span) for span in spans)
        if is_it:
            found.append(node)
    return Definition(found[-1], code.co_filename, lines) if found else None


def require_definition(function: FunctionType) -> Definition:
    found = definition(function)
    if found is None:
        raise CompileError(
            f"the source of {function.__name__!r} cannot be found: define it in a file or a "
            "notebook, not at a prompt or with exec",
            Location(function.__code__.co_filename, function.__code__.co_firstlineno),
        )
    return found
