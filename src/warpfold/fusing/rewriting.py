"""Rewrites a function's bytecode, so that its operators and calls go through hooks.

NumPy has no hook for `np.asarray`, for `type(x)` or for a write to an ordinary array, and patching
NumPy would affect the whole process. A rewritten copy of the code affects only the fused call.

Every hook is applied as `hook @ value`, since that is spelled alike in all versions of Python and
calls are not.
"""

from __future__ import annotations

import dis
import functools
import operator
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from types import CodeType, FrameType
from typing import Any, NamedTuple

from bytecode import BinaryOp, Bytecode, Instr, Label

#: Later versions may have instructions that this would miss. There a function runs uncompiled.
IS_SUPPORTED = sys.implementation.name == "cpython" and sys.version_info < (3, 15)
#: A call has an empty slot on the stack: over its callable from Python 3.13, and under it before.
_IS_SLOT_OVER = sys.version_info >= (3, 13)

_COMPREHENSIONS = ("<listcomp>", "<setcomp>", "<dictcomp>", "<genexpr>")
_BINARY = {
    "ADD": "add",
    "SUBTRACT": "sub",
    "MULTIPLY": "mul",
    "TRUE_DIVIDE": "truediv",
    "FLOOR_DIVIDE": "floordiv",
    "REMAINDER": "mod",
    "POWER": "pow",
    "MATRIX_MULTIPLY": "matmul",
    "SUBSCR": "getitem",
}


class _Mark:
    """The last constant of rewritten code."""


class Hooks(NamedTuple):
    #: Gives the hook that replaces an operation, and is applied to the tuple of its operands.
    operation: Callable[[Callable[..., Any]], Any]
    #: These get what is about to be called, or entered by `with`, and may return a replacement.
    callable: Any
    manager: Any
    #: These get what is about to be tested for truth, or hashed or formatted, and return it.
    tested: Any
    read: Any


def store_item(value: Any, target: Any, key: Any) -> None:
    target[key] = value


def store_attribute(value: Any, target: Any, name: str) -> None:
    setattr(target, name, value)


def enter() -> None:
    """Marks the start of code that has exception handlers, or that sets outer variables."""


def iterable(value: Any) -> Any:
    """Marks a value that is about to be iterated over."""
    return value


def is_in(value: Any, container: Any) -> bool:
    return value in container


_OPERATIONS: dict[str, tuple[Callable[..., Any], int]] = {
    "BINARY_SUBSCR": (operator.getitem, 2),
    "STORE_SUBSCR": (store_item, 3),
    "DELETE_SUBSCR": (operator.delitem, 2),
    "UNARY_NEGATIVE": (operator.neg, 1),
    "UNARY_INVERT": (operator.invert, 1),
    "UNARY_POSITIVE": (operator.pos, 1),
}
#: The instructions that ask a value for its truth. From Python 3.13, one does so for the others.
_TESTS = re.compile(
    "TO_BOOL" if sys.version_info >= (3, 13) else "UNARY_NOT|.*JUMP.*_IF_(TRUE|FALSE)(_OR_POP)?"
)
#: Their results are bools, or have just come from a hook.
_BEFORE_TESTS = ("COMPARE_OP", "IS_OP", "CONTAINS_OP", "CHECK_EXC_MATCH")


def rewritten(code: CodeType, hooks: Hooks) -> CodeType:
    """The same code with the hooks in it, and in its comprehensions."""
    program = Bytecode.from_code(code)
    items = [new for item in program for new in _in_plain_steps(item)]
    calls = dict(call for at in range(len(items)) for call in _calls_of_slot(items, at))
    program.clear()
    for at, item in enumerate(items):
        if not isinstance(item, Instr):
            program.append(item)
            continue
        hook_call = _applied(hooks.callable, calls[at]) if at in calls else []
        if item.name == "COPY" and getattr(items[at + 1], "name", "") == "LOAD_SPECIAL":
            hook_call += _applied(hooks.manager) * (items[at + 1].arg.name == "EXIT")
        if _TESTS.fullmatch(item.name) and getattr(items[at - 1], "name", "") not in _BEFORE_TESTS:
            hook_call += _applied(hooks.tested)
        hook_call += [step for depth in _depths_read(item) for step in _applied(hooks.read, depth)]
        program += (_at(item, new) for new in (*hook_call, *_hooked(item, hooks)))
    if needs_prompt_errors(code):
        at = next(at for at, x in enumerate(program) if getattr(x, "name", "") == "RESUME")
        entry = [("BUILD_TUPLE", 0), *_applied(hooks.operation(enter)), ("POP_TOP",)]
        program[at + 1 : at + 1] = [_at(items[at], step) for step in entry]
    new = program.to_code()
    return new.replace(co_consts=(*new.co_consts, _Mark))


@functools.lru_cache(maxsize=1024)
def stores_outside(code: CodeType) -> bool:
    """Whether it sets a global, or a variable that another function shares."""
    return any(x.opname in ("STORE_GLOBAL", "STORE_DEREF") for x in dis.get_instructions(code))


def needs_prompt_errors(code: CodeType) -> bool:
    """Whether a step's error must not be put off: the code has handlers, or stores outside."""
    return bool(code.co_exceptiontable) or stores_outside(code)


def is_rewritten(code: CodeType) -> bool:
    return bool(code.co_consts) and code.co_consts[-1] is _Mark


def users_frames() -> Iterator[FrameType]:
    """The frames of the code that is being followed, innermost first."""
    frame: FrameType | None = sys._getframe(1)
    while frame:
        if is_rewritten(frame.f_code):
            yield frame
        frame = frame.f_back


def call_site() -> tuple[int, int]:
    """A key for the instruction that the innermost followed code has reached."""
    frame: Any = sys._getframe(2)
    while frame and not is_rewritten(frame.f_code):
        frame = frame.f_back
    return (id(frame.f_code), frame.f_lasti) if frame else (0, 0)


def _at(item: Instr, new: Any) -> Any:
    """Makes an instruction of a name and an argument, on the source line of `item`."""
    return Instr(*new, location=item.location) if isinstance(new, tuple) else new


def _in_plain_steps(item: Any) -> list[Any]:
    """Splits an instruction that loads a callable and fills the slot beside it."""
    if not isinstance(item, Instr):
        return [item]
    name, arg = item.name, item.arg
    if name == "LOAD_METHOD":
        load: tuple[str, Any] = ("LOAD_ATTR", arg)
    elif name in ("LOAD_GLOBAL", "LOAD_ATTR", "LOAD_SUPER_ATTR") and type(arg) is tuple and arg[0]:
        load = (name, (False, *arg[1:]))
    else:
        return [item]
    steps = [load, ("PUSH_NULL",), *[("SWAP", 2)] * (not _IS_SLOT_OVER)]
    return [_at(item, step) for step in steps]


def _calls_of_slot(items: Sequence[Any], start: int) -> Iterator[tuple[int, int]]:
    """For a call's empty slot: before which instructions to hook its callable, and how deep it is.

    Before Python 3.13 the callable is only known to be complete at the call, on every path there.
    """
    if getattr(items[start], "name", "") != "PUSH_NULL":
        return
    if _IS_SLOT_OVER:
        yield start, 1
        return
    was_swapped = getattr(items[start + 1], "name", "") == "SWAP"
    # Each path has a place, and the number of values over the slot.
    paths, seen = [(start + 1, int(was_swapped))], set()
    while paths:
        at, over = paths.pop()
        while at not in seen:
            seen.add(at)
            item = items[at]
            if isinstance(item, Instr):
                if _values_called(items, at) == over:
                    yield at, over
                    break
                if isinstance(item.arg, Label):
                    paths.append((items.index(item.arg), over + item.stack_effect(jump=True)))
                if item.is_final():
                    break
                over += item.stack_effect(jump=False)
            at += 1


def _values_called(items: Sequence[Any], at: int) -> int | None:
    """If a call begins here, how many values it takes: the callable and its arguments."""
    item = items[at + (items[at].name == "KW_NAMES")]
    if item.name == "CALL_FUNCTION_EX":
        return int(2 + item.arg % 2)
    is_call = item.name == ("PRECALL" if sys.version_info < (3, 12) else "CALL")
    return int(1 + item.arg) if is_call else None


def _depths_read(item: Instr) -> Sequence[int]:
    """Where on the stack the values are that an instruction hashes or formats."""
    arg: Any = item.arg
    match item.name:
        case "FORMAT_SIMPLE" | "CONVERT_VALUE" | "SET_ADD":
            return [1]
        case "FORMAT_WITH_SPEC" | "MAP_ADD":
            return [2]
        case "FORMAT_VALUE":
            return [2 if arg & 4 else 1]  # The bit is set if a specification lies over it.
        case "BUILD_SET":
            return range(1, arg + 1)
        case "BUILD_MAP":
            return range(2, 2 * arg + 1, 2)
    return []


def _applied(hook: Any, depth: int = 1) -> list[Any]:
    """Replaces the value at this depth of the stack by what the hook makes of it."""
    swap = [("SWAP", depth)] * (depth > 1)
    product = [("LOAD_CONST", hook), ("SWAP", 2), ("BINARY_OP", BinaryOp.MATRIX_MULTIPLY)]
    return [*swap, *product, *swap]


def _hooked(item: Instr, hooks: Hooks) -> list[Any]:
    """The instructions that replace this one."""

    def instead(function: Callable[..., Any], count: int) -> list[Any]:
        gives_nothing = function in (store_item, store_attribute, operator.delitem, delattr)
        hooked = [("BUILD_TUPLE", count), *_applied(hooks.operation(function))]
        return hooked + [("POP_TOP",)] * gives_nothing

    arg: Any = item.arg
    match item.name:
        # Other functions are rewritten when they are called, since Numba may be given them.
        case "LOAD_CONST" if isinstance(arg, CodeType) and arg.co_name in _COMPREHENSIONS:
            return [("LOAD_CONST", rewritten(arg, hooks))]
        case "BINARY_OP":
            _, in_place, name = BinaryOp(arg).name.rpartition("INPLACE_")
            name = "i" * bool(in_place) + _BINARY.get(name, name.lower())
            return instead(getattr(operator, f"__{name}__"), 2)
        case "COMPARE_OP":
            name, _, is_cast = arg.name.partition("_")
            return instead(getattr(operator, name.lower()), 2) + [("TO_BOOL",)] * bool(is_cast)
        case "IS_OP":
            return instead(operator.is_not if arg else operator.is_, 2)
        case "BINARY_SLICE":
            return [("BUILD_SLICE", 2), *instead(operator.getitem, 2)]
        case "STORE_SLICE":
            return [("BUILD_SLICE", 2), *instead(store_item, 3)]
        case "LOAD_ATTR":
            return [("LOAD_CONST", arg[1] if type(arg) is tuple else arg), *instead(getattr, 2)]
        case "STORE_ATTR":
            return [("LOAD_CONST", arg), *instead(store_attribute, 3)]
        case "DELETE_ATTR":
            return [("LOAD_CONST", arg), *instead(delattr, 2)]
        case "CONTAINS_OP":
            return instead(is_in, 2) + [("UNARY_NOT",)] * bool(arg)
        case "GET_ITER" | "UNPACK_SEQUENCE" | "UNPACK_EX" | "LIST_EXTEND" | "SET_UPDATE":
            return [*instead(iterable, 1), item]
        case "CALL_INTRINSIC_1" if arg.name == "INTRINSIC_UNARY_POSITIVE":
            return instead(operator.pos, 1)
        case "BEFORE_WITH":
            return [*_applied(hooks.manager), item]
        case name if name in _OPERATIONS:
            return instead(*_OPERATIONS[name])
    return [item]
