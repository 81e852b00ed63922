"""Writes down the work of one call, as a shortcut that does it again for other values.

The function sees no value that another call could change: each is behind a stand-in or a
`Variable`. When it needs one all the same, as for an `if`, the shortcut tests for that value.
"""

from __future__ import annotations

import contextvars
import math
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NoReturn

import numpy as np

from warpfold.compound.complex import to_pairs
from warpfold.fusing.purity import is_immutable
from warpfold.fusing.session import Session
from warpfold.fusing.standins import LAZY, Cell, Keywords, Lazy
from warpfold.fusing.variables import Variable
from warpfold.graph.dtypes import Array, is_numeric
from warpfold.runtime import journal
from warpfold.runtime.shortcuts import Writer, as_tuple
from warpfold.staging.remembered import foreign_slot
from warpfold.tracing.trace import typed_scalar

#: A shortcut keeps an array that the function built, such as np.arange(n), up to this size.
MOST_CONSTANT_BYTES = 1 << 16
# Work on more than this would be lost if a later test failed, so none may follow it.
_MOST_BYTES_AT_RISK = 1 << 23
# Work on more than this outlasts tracing several times, and is lost if the taping is given up.
_MOST_BYTES_READ = 1 << 27
# Taping keeps all that it makes.
_MOST_BYTES_MADE = 1 << 26
# Python compiles this many lines in a tenth of a second.
_MOST_LINES = 4096
#: The steps whose result's layout follows from their operands', so it needs no test.
_PREDICTABLE = {*filter(callable, vars(operator).values()), typed_scalar} - {operator.getitem}


def _float_mode_variable() -> contextvars.ContextVar[Any]:
    """The variable that np.errstate sets. Reading it is twenty times quicker than np.geterr."""

    def set_by_errstate() -> contextvars.Context:
        with np.errstate(all="ignore"):
            return contextvars.copy_context()

    (variable,) = contextvars.Context().run(set_by_errstate)
    return variable


float_mode = _float_mode_variable().get


class Untapable(BaseException):
    """Ends a call that cannot be repeated, with no effect but the writes in its journal."""


class Failed(Untapable):
    """Ends a call in which a step raised. A later call may still be taped."""


def is_numbers(value: Any) -> bool:
    return type(value) is np.ndarray and is_numeric(value.dtype)


class Tape:
    def __init__(self, session: Session, writer: Writer) -> None:
        self._session, self.writer, self._mode = session, writer, float_mode(None)
        #: The name of each array and NumPy scalar in the shortcut, and the value, by its id.
        self._names: dict[int, tuple[str, Any]] = {}
        self._stand_ins: dict[int, Lazy] = {}
        #: What a kernel reads for each array of another library, by its name.
        self._slots: dict[str, str] = {}
        #: The arrays that the call is given, and those that the shortcut keeps.
        self._inputs, self._constants = list[Array](), list[Array]()
        #: The constants that the caller can reach too.
        self._held: list[Array] = []
        #: What this call has replaced in its inputs.
        self.journal: list[journal.Entry] = []
        self._bytes_made = 0
        #: How many tests the shortcut may have, once that is limited.
        self._most_tests = math.inf

    def give_up(self) -> NoReturn:
        """Ends the taping for good, since the function is not pure."""
        self._session.fail(Untapable())

    def fail(self) -> NoReturn:
        """Ends this try after an error in a step, which the function must not get to catch."""
        self._session.fail(Failed())

    def clear(self) -> None:
        vars(self).clear()

    def name_of(self, value: Any) -> str | None:
        return self._names[id(value)][0] if id(value) in self._names else None

    def is_argument(self, array: Any) -> bool:
        return id(array) in self._session.arguments

    def track(self, expression: str, value: Any) -> str:
        """Gives a name to an array or a NumPy scalar."""
        self._names[id(value)] = self.writer.let(expression), value
        return self._names[id(value)][0]

    def given(self, expression: str, array: Any) -> Lazy:
        """The stand-in for an array that comes from outside the call."""
        if earlier := self.name_of(array):
            self.writer.require(f"{expression} is {earlier}")
        elif type(array) is np.ndarray:
            self.writer.require_like(self.track(expression, array), array)
            self._inputs.append(array)
        else:
            name, layout = self.track(expression, array), foreign_slot(array)
            found = self.writer.let(f"{self.writer.name(foreign_slot)}({name})")
            self.writer.require(
                f"{found} and {found}[1] == {self.writer.name(layout and layout[1])}"
            )
            self._slots[name] = f"{found}[0]"
        known = self._session.arguments.get(id(array))
        return self.stand_in(array, is_shadow=True) if known is None else known

    def keep(self, array: Array) -> str:
        """Makes an array a constant of the shortcut."""
        if array.nbytes > MOST_CONSTANT_BYTES:
            self.give_up()
        self._constants.append(array)
        return self.writer.name(array)

    def hold(self, array: Array) -> str:
        """Makes a constant of an array that comes from outside the call."""
        self._held.append(array)
        return self.keep(array)

    def stand_in(self, value: Any, *, is_shadow: bool) -> Lazy:
        """The one stand-in for a real array or scalar."""
        if id(value) not in self._stand_ins:
            if isinstance(value, np.ndarray | np.generic):
                cell = Cell(self._session, type(value), value.dtype, value.ndim)
                cell.value = value
                self._stand_ins[id(value)] = self._session.recording.add(cell)
            else:
                self._stand_ins[id(value)] = self._session.stand_in(value)
            self._stand_ins[id(value)]._cell.is_shadow = is_shadow
        return self._stand_ins[id(value)]

    def number(self, expression: str, value: Any) -> Any:
        """What stands for a number that may have any value of its type."""
        if type(value) in (int, float):
            name = self.writer.let(expression)
            self.writer.require_kind(name, value)
            return Variable(self._session, name, value)
        if earlier := self.name_of(value):
            self.writer.require(f"{expression} is {earlier}")
        else:
            self.writer.require_kind(self.track(expression, value), value)
        return self.stand_in(value, is_shadow=True)

    def pinned(self, value: Any) -> Any:
        """The number behind a variable or a stand-in. The shortcut then serves only for that."""
        if type(value) is not Variable and type(value) not in LAZY:
            return value
        expression, real = self.spelled(value)
        if not is_immutable(real):
            self.give_up()
        self.writer.require_like(expression, real)
        return real

    def spelled(self, value: Any, keep: Callable[[Array], str] | None = None) -> tuple[str, Any]:
        """An expression for an operand or a result, and the real thing that it gives now."""
        kind = type(value)
        if kind is Variable:
            return value._name, value._value
        if kind in LAZY or kind is Cell:
            cell = value if kind is Cell else value._cell
            name = self.name_of(cell)
            return (name, cell.value) if name else self.spelled(cell.value, keep)
        if name := self.name_of(value):
            return name, value
        if is_immutable(value) or kind is np.ufunc:
            return self.writer.name(value), value
        if is_numbers(value):
            return (keep or self.keep)(value), value
        if kind is dict and all(map(is_immutable, value)):
            items, real = self.spelled(tuple(value.items()), keep)
            return f"dict({items})", dict(real)
        if kind is slice:
            items, real = self.spelled((value.start, value.stop, value.step), keep)
            return f"slice(*{items})", slice(*real)
        if kind not in (tuple, list) and not _is_named_tuple(value):
            self.give_up()
        parts = [self.spelled(x, keep) for x in value]
        items, make = as_tuple(x for x, _ in parts), getattr(kind, "_make", kind)
        text = items if kind is tuple else f"{self.writer.name(make)}({items})"
        return text, make(x for _, x in parts)

    def call_of(
        self, function: Any, args: Sequence[Any], keywords: Keywords
    ) -> tuple[str, Sequence[Any], Keywords]:
        """An expression for a call, and its real arguments."""
        given, named = [*map(self.spelled, args)], {x: self.spelled(y) for x, y in keywords.items()}
        listed = [text for text, _ in given]
        if named:
            pairs = (f"{self.writer.name(key)}: {text}" for key, (text, _) in named.items())
            listed.append(f"**{{{', '.join(pairs)}}}")
        if float_mode(None) is not self._mode:
            function = np.errstate(**np.geterr())(function)
        text = f"{self.writer.name(function)}({', '.join(listed)})"
        return text, [real for _, real in given], {key: real for key, (_, real) in named.items()}

    def result(self, expression: str, value: Any, function: Any, *, joins: bool) -> Any:
        """What the function gets for a library's result. If it `joins`, its steps are recorded."""
        kind, name = type(value), self.writer.let(expression)
        if kind in (int, float) or issubclass(kind, np.number):
            return self.number(name, value)
        if is_immutable(value):
            self.writer.require_like(name, value)
            return value
        if kind in (tuple, list) or _is_named_tuple(value):
            self.writer.require_kind(name, value)
            self.writer.require(f"len({name}) == {len(value)}")
            items = (
                self.result(f"{name}[{at}]", x, None, joins=joins) for at, x in enumerate(value)
            )
            return getattr(kind, "_make", kind)(items)
        if known := self.name_of(value):
            self.writer.require(f"{name} is {known}")
            return self.known_stand_in(value)
        self.made(name, value)
        is_of_float = function is np.asarray and not value.ndim and value.dtype.kind == "f"
        if not (type(function) is np.ufunc or function in _PREDICTABLE or is_of_float):
            self.writer.require_like(name, value)
        return self.stand_in(value, is_shadow=not joins)

    def known_stand_in(self, value: Any) -> Lazy:
        lazies = self._session.recording.stand_ins.values()
        found = next((x for x in lazies if x._cell.value is value), None)
        return self.stand_in(value, is_shadow=False) if found is None else found

    def made(self, expression: str, value: Any, *, is_final: bool = False) -> None:
        """Names an array or a scalar that a step has given."""
        if isinstance(value, bool | np.bool_):  # There are only two, so they have no names.
            self.writer.require_like(expression, value)
            return
        if not is_final:
            if not (is_numbers(value) or isinstance(value, np.number)):
                self.give_up()
            self._bytes_made += value.nbytes * (value.base is None)
        self._require_room()
        # A view of a constant would be shared by the results of all calls.
        if type(value) is np.ndarray:
            self.require_apart(value, self._constants)
        self.track(expression, value)

    def _require_room(self) -> None:
        if self._bytes_made > _MOST_BYTES_MADE or self.writer.length > _MOST_LINES:
            self.give_up()

    def slot(self, array: Any) -> str:
        """What a kernel reads for a value that has a name."""
        name = self._names[id(array)][0]
        if name in self._slots:
            return self._slots[name]
        if not isinstance(array, np.ndarray | np.generic):
            return f"{self.writer.name(foreign_slot)}({name})[0]"
        if type(array) is not np.ndarray:
            name = f"{self.writer.name(np.asarray)}({name})"
        return f"{self.writer.name(to_pairs)}({name})" if array.dtype.kind == "c" else name

    def note_work(self, values: Iterable[Any]) -> None:
        """Call it before work on these values that is not the call's last, and once at the end."""
        size = sum(x.nbytes for x in values if type(x) is np.ndarray)
        if size > _MOST_BYTES_READ or self.writer.test_count > self._most_tests:
            self.give_up()
        if size > _MOST_BYTES_AT_RISK:
            self._most_tests = self.writer.test_count

    def is_input(self, target: Any) -> bool:
        """Whether it lies in an array that comes from outside the call."""
        inputs = self._inputs if type(target) is np.ndarray else ()
        return any(np.may_share_memory(target, x) for x in inputs)

    def guard_reads(self, target: Array, pending: Sequence[Any]) -> None:
        """Tests that a write reaches no constant, and none of the arrays that kernels will read."""
        if self._slots:
            self.give_up()  # A tensor may view the same memory.
        read = (x for x in self._inputs if any(np.may_share_memory(x, y) for y in pending))
        self.require_apart(target, others := [*read, *self._held])
        overlap, name = self.writer.name(np.may_share_memory), self.spelled(target)[0]
        for other in others:
            self.writer.require(f"not {overlap}({name}, {self.spelled(other)[0]})")

    def save(self, target: Array, key: Any) -> None:
        """Notes what a write to an input will replace, here and in the shortcut."""
        text, key = self.spelled(key)
        self.writer.save(self.spelled(target)[0], text)
        self.journal.append(entry := journal.saved(target, key))
        self._bytes_made += entry[2].nbytes
        self._require_room()

    def require_own(self, target: Any) -> None:
        """Allows a write only to an array that this call has made."""
        if type(target) is not np.ndarray:
            self.give_up()
        self.require_apart(target, (*self._inputs, *self._constants))

    def require_apart(self, array: Array, others: Iterable[Array]) -> None:
        if any(np.may_share_memory(array, x) for x in others):
            self.give_up()


def _is_named_tuple(value: Any) -> bool:
    kind = type(value)
    has_names = hasattr(kind, "_make") or hasattr(kind, "n_fields")  # As what torch.max gives.
    return issubclass(kind, tuple) and has_names and not hasattr(value, "__dict__")
