"""A session that puts its kernels, its views and its steps in NumPy on a tape.

Where an ordinary session would give the function a real array or scalar, this gives a *shadow*: a
stand-in whose steps run where the real one's would. So a taped call gives the same bits.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from warpfold.arrays.groups import Groups
from warpfold.frontends.numpy.filtered import Filtered
from warpfold.fusing import hooks
from warpfold.fusing.effects import IN_PLACE, name_of, written, written_key
from warpfold.fusing.loads import Loads, Opaque
from warpfold.fusing.recording import Recording, Translate
from warpfold.fusing.session import NO_KEYWORDS, Refusal, Session, local, suspended
from warpfold.fusing.standins import LAZY, SMALL, Cell, Keywords, Lazy, as_call, map_arguments
from warpfold.fusing.step import Step
from warpfold.fusing.tape import MOST_CONSTANT_BYTES, Tape, is_numbers
from warpfold.fusing.trust import holds_no_array
from warpfold.fusing.variables import Variable
from warpfold.graph import ops
from warpfold.graph.dtypes import Array, DType
from warpfold.graph.nodes import find
from warpfold.reducers.custom import Reducer
from warpfold.runtime.shortcuts import Shortcut, Writer, as_tuple
from warpfold.staging.mixing import Names
from warpfold.staging.remembered import Remembered
from warpfold.staging.staged import Staged
from warpfold.tracing.trace import typed_scalar

_OPERATORS = {
    getattr(operator, x)
    for x in "add sub mul truediv floordiv mod pow lt le gt ge eq ne".split()  # noqa: SIM905
}
#: The rules for these choose a kernel by the exponent's value.
_POWERS = (operator.pow, operator.ipow, np.power)
_OPERAND_KEYWORDS = frozenset(("min", "max", "a_min", "a_max", "out"))
_NUMPYS = (np.ndarray, np.generic, bool)
_UNUSED = np.zeros(0)


class _TapedRecording(Recording):
    tape: Tape
    #: Whether the function has returned, so that no test follows.
    is_ending = False

    def protect(self, arrays: Iterable[Any]) -> None:
        for array in (arrays := list(arrays)):
            self.tape.require_own(array)
        super().protect(arrays)

    def protect_input(self, target: Array) -> None:
        """Arrays that lie apart in this call may overlap in the next, so that is tested."""
        super().protect([target])
        is_read = self.pending() or self._known or self.trace.shared
        self.tape.guard_reads(target, self.trace.arrays if is_read else ())

    def _filled(self, cell: Cell) -> Array:
        array, writer = super()._filled(cell), self.tape.writer
        assert cell.fill
        self.tape.made(writer.call(cell.fill.array, cell.order), array, is_final=self.is_ending)
        return array

    def _viewed(self, cell: Cell) -> Any:
        assert cell.view
        text, args, keywords = self.tape.call_of(*cell.view[1:4])
        made = cell.view.function(*args, **keywords)
        if isinstance(made, tuple | list):
            text, made = f"{text}[{cell.view.place}]", made[cell.view.place]
        if not self.tape.name_of(made):
            self.tape.made(text, made, is_final=self.is_ending)
        return made

    def _output(self, cell: Cell) -> Any:
        if type(inner := cell.inner) is not Filtered:
            return inner
        self.tape.note_work(self.trace.arrays)  # The data are copied, to have a name.
        return inner.data, inner.mask

    def _computed(
        self, staged: Staged, translate: Translate, finishes: dict[Cell, Callable[[Any], Any]]
    ) -> list[Any]:
        tape, writer = self.tape, self.tape.writer
        if not self.is_ending:
            tape.note_work(staged.arrays[x.slot] for x in find(staged.outputs, ops.Input).values())
        results = writer.let(self._launched(staged))
        computed = self.run(staged, translate)
        values = list(computed)
        for at, (cell, finish) in enumerate(finishes.items()):
            text, values[at] = f"{results}[{at}]", finish(computed[at])
            if values[at] is not computed[at] or not cell.is_writeable:
                text = f"{writer.name(finish)}({text})"
            if self.is_ending and isinstance(values[at], bool | np.bool_):
                tape.track(text, cell)
                continue
            tape.made(text, values[at], is_final=self.is_ending)
            if type(cell.inner) is Filtered and not self.is_ending:
                writer.require_like(tape.spelled(values[at])[0], values[at])
        for at in range(len(finishes), len(values)):
            tape.made(f"{results}[{at}]", values[at])
        return values

    def _launched(self, staged: Staged) -> str:
        """Writes a run of kernels, and gives the expression of its results."""
        tape, originals = self.tape, self.trace.originals()
        used = {x.slot for x in find(staged.outputs, ops.Input).values()}
        arrays, named = staged.arrays.copy(), dict[int, Any]()
        for slot, array in enumerate(arrays):
            original = originals.get(id(array))
            if original is not None and tape.name_of(original):
                named[slot] = original
            elif type(array) is not np.ndarray or any(slot in x for x in staged.held.values()):
                tape.give_up()
            elif slot in used:
                tape.keep(array)
            else:
                arrays[slot] = _UNUSED
        sources = [(slot, at) for at, slot in enumerate(named)]
        call = Remembered(staged._replace(arrays=arrays), sources)
        slots = [tape.slot(x) for x in named.values()]
        if call.can_be_written(slots):
            return call.write(tape.writer, [*map(tape.writer.let, slots)])
        given = as_tuple(tape.spelled(x)[0] for x in named.values())
        return f"{tape.writer.name(call.run)}({given}, {as_tuple(slots)})"


class TapedSession(Session):
    recording: _TapedRecording
    tape: Tape

    def __init__(
        self, names: Names, writer: Writer, has_changed: Callable[[Any], bool], **options: Any
    ) -> None:
        super().__init__(_TapedRecording(names), hooks.resolved, **options)
        self.tape = self.recording.tape = Tape(self, writer)
        self.loads = Loads(self.tape, has_changed)
        self._returned: Any = None

    def end(self, result: Any) -> None:
        """Checks that the call was pure. It runs after the return, before the last kernels."""
        if not (self.loads.are_unchanged() and self._is_new(result, set())):
            self.tape.give_up()
        self.tape.note_work(())
        self.loads.guard_reducers()
        self._returned = map_arguments(lambda x: x._cell, Lazy, result)
        self.recording.is_ending = True
        self.tape.writer.miss_on_error(may_be_caught=self.loads.has_handlers)

    def _is_new(self, result: Any, seen: set[int]) -> bool:
        """Whether each list and dict in it was made by the call, and is there once."""
        kind = type(result)
        if kind in (list, dict):
            if id(result) in seen or self.loads.is_copy(result):
                return False
            seen.add(id(result))
        items = (
            result.values() if kind is dict else result if issubclass(kind, tuple | list) else ()
        )
        return all(self._is_new(x, seen) for x in items)

    def finished(self) -> tuple[Any, Shortcut]:
        """The call's real result, and the shortcut."""
        text, result = self.tape.spelled(self._returned, lambda _: self.tape.give_up())
        return result, self.tape.writer.returning(text)

    def clear(self) -> None:
        """Breaks the reference cycles that would keep the arguments alive."""
        self.loads.clear()
        self.tape.clear()
        vars(self.recording).clear()
        vars(self).clear()

    def apply(self, function: Any, args: Sequence[Any], keywords: Keywords = NO_KEYWORDS) -> Any:
        operands = list(_leaves((args, keywords)))
        if local.session is not self or Opaque in map(type, operands):
            self.tape.give_up()
        if all(map(_is_unrecorded, operands)):
            return self.on_tape(function, args, keywords)
        if any(map(self.dialect_of, operands)):
            return super().apply(function, *self.pinned((tuple(args), dict(keywords))))
        if not keywords.keys() <= _OPERAND_KEYWORDS:
            keywords = self.pinned(dict(keywords))
        operands = [*args, *keywords.values()]
        is_typed = "dtype" in keywords
        given = [self._for_rule(function, operands, at, is_typed) for at in range(len(operands))]
        return super().apply(function, *as_call(given, keywords))

    def is_direct(self, target: Any, key: Any) -> bool:
        if type(target) in LAZY and target._cell.is_shadow and not target._cell.foreign:
            return all(_is_number(x) or holds_no_array(x) for x in _leaves(key))
        return super().is_direct(target, _real(key))

    def get_directly(self, target: Lazy, key: Any) -> Any:
        return self.on_tape(operator.getitem, (target, key), NO_KEYWORDS)

    def set_directly(self, target: Lazy, key: Any, value: Any) -> None:
        self.on_tape(operator.setitem, (target, key, value), NO_KEYWORDS)

    def _for_rule(self, function: Any, args: Sequence[Any], at: int, is_typed: bool) -> Any:
        """A number that may change becomes a 0-d array if that means the same, or is pinned."""
        value, tape = args[at], self.tape

        def as_array(function: Any, *args: Any) -> Any:
            return self.on_tape(function, args, NO_KEYWORDS)

        if at and function in _POWERS:
            return self.pinned(value)
        if type(value) is Variable:
            dtype = None if is_typed else _weak_dtype(function, [*map(_like, args)], at)
            return tape.pinned(value) if dtype is None else as_array(typed_scalar, value, dtype)
        is_elementwise = _is_elementwise(function)

        def converted(x: Any) -> Any:
            is_array_like = type(x) in LAZY and (is_elementwise or x.dtype.kind in "fc")
            return as_array(np.asarray, x) if is_array_like else tape.pinned(x)

        return _map_numbers(converted, value)

    def pinned(self, values: Any) -> Any:
        return _map_numbers(self.tape.pinned, values)

    def on_tape(
        self, function: Any, args: Sequence[Any], keywords: Keywords, *, joins: bool = False
    ) -> Any:
        """Runs a step in NumPy or in Python, here and in the shortcut."""
        tape, operands = self.tape, list(_leaves((args, keywords)))
        if any(type(x) in LAZY and not issubclass(x._cell.kind, _NUMPYS) for x in operands):
            tape.give_up()  # Nothing is known of another library's effects.
        self.check()
        self.real([x for x in operands if type(x) in LAZY])
        keys = written_key(function, args, keywords)
        for target in self.real(written(function, args, keywords)):
            if keys and tape.is_input(target):
                self._running(self.recording.protect_input, target)
            else:
                self._running(self.recording.protect, [target])
        if not any(type(x) in LAZY or type(x) is Variable for x in operands):
            return self._of_constants(function, args, keywords)
        text, args, keywords = tape.call_of(function, args, keywords)
        if function not in (operator.getitem, getattr):
            tape.note_work(_leaves((args, keywords)))
        for target in (targets := written(function, args, keywords)):
            if tape.is_input(target):
                self._running(tape.save, target, *keys)
            else:
                tape.require_own(target)  # It may have just become a constant.
        try:
            result = suspended(function, args, keywords)
        except Exception:
            tape.fail()
        if targets and keys and (result is None or result is targets[0]):
            tape.writer.add(text)  # With no test after it, it need not be saved for.
            return None if result is None else tape.known_stand_in(result)
        return tape.result(text, result, function, joins=joins)

    def _of_constants(self, function: Any, args: Sequence[Any], keywords: Keywords) -> Any:
        if any(map(callable, _leaves((args, keywords)))):
            self.tape.spelled((args, dict(keywords)))  # It gives up for code that might be called.
        result = suspended(function, args, keywords)
        if isinstance(result, np.ndarray | np.generic) and result.dtype.kind == "M":
            self.tape.give_up()  # It may be "now" or "today".
        if is_numbers(result) and result.nbytes > MOST_CONSTANT_BYTES:
            text = self.tape.call_of(function, args, keywords)[0]
            return self.tape.result(text, result, function, joins=False)
        return result

    def _in_library(self, step: Step, refusal: Refusal | None, *, joins: bool = False) -> Any:
        self._noted(refusal)
        joins = joins or self._joins(refusal)
        return self.on_tape(step.function, step.args, step.keywords, joins=joins)

    def _is_constant(self, cell: Cell) -> bool:
        return (cell.is_shadow and _is_unrecorded(cell.handle())) or super()._is_constant(cell)

    def demand(self, function: Any, args: Sequence[Any]) -> Any:
        if function is iter:
            return iter(self.converted(list, args))
        return self.tape.pinned(self.converted(function, args))

    def converted(self, function: Any, args: Sequence[Any]) -> Any:
        """Puts the conversion on the tape. A number that it gives is a `Variable`."""
        is_refused = self.is_strict and any(type(x) in LAZY and not x._cell.is_shadow for x in args)
        if is_refused or (local.session is not self and function is not operator.index):
            self.tape.give_up()
        return self.on_tape(function, args, NO_KEYWORDS)

    def value_of(self, lazy: Lazy) -> Any:
        self.real(lazy)
        return self.tape.pinned(lazy)

    def known(self, lazy: Lazy) -> Any:
        return lazy if lazy._cell.value is None else self.tape.pinned(lazy)

    def are_identical(self, one: Any, other: Any) -> bool:
        if all(_has_identity(x) for x in (one, other)):
            return bool(self.on_tape(operator.is_, (one, other), NO_KEYWORDS))
        if one is not other and type(one) is type(other) in (Opaque, Reducer, tuple, list, dict):
            self.tape.give_up()
        return super().are_identical(one, other)

    def _computed(self, scalar: Any) -> Any:
        value = super()._computed(scalar)
        self.tape.writer.require_like(self.tape.spelled(value)[0], value)
        return value

    def call_unknown(
        self, function: Any, args: Sequence[Any], keywords: Keywords = NO_KEYWORDS
    ) -> Any:
        self.tape.give_up()

    def _running(self, work: Any, *args: Any, **keywords: Any) -> None:
        try:
            super()._running(work, *args, **keywords)
        except Exception:
            self.tape.fail()

    def settle(self, *, is_last: bool = False) -> None:
        if not (is_last or self.recording.is_long):
            self.tape.give_up()  # Code that is not followed is about to run.
        super().settle(is_last=is_last)


def _leaves(tree: Any) -> Iterator[Any]:
    kind = type(tree)
    if kind is slice:
        tree = tree.start, tree.stop, tree.step
    elif kind is Groups:
        tree = [tree.codes]
    elif kind is dict or tree is NO_KEYWORDS:
        tree = tree.values()
    elif not issubclass(kind, tuple | list):
        yield tree
        return
    for item in tree:
        yield from _leaves(item)


def _is_number(value: Any) -> bool:
    """Whether it stands for a number that the call has at hand."""
    is_scalar = type(value) in LAZY and isinstance(value._cell.value, np.generic | bool)
    return is_scalar or type(value) is Variable


def _map_numbers(convert: Callable[[Any], Any], tree: Any) -> Any:
    def converted(value: Any) -> Any:
        if type(value) is slice:
            return slice(*_map_numbers(convert, (value.start, value.stop, value.step)))
        return convert(value) if _is_number(value) else value

    return map_arguments(converted, object, tree)


def _real(tree: Any) -> Any:
    return _map_numbers(lambda x: x._value if type(x) is Variable else x._cell.value, tree)


def _has_identity(value: Any) -> bool:
    if type(value) in LAZY:
        return isinstance(value._cell.value, np.ndarray | np.number)
    return type(value) in (np.ndarray, Variable, int, float)


def _is_unrecorded(value: Any) -> bool:
    """Whether an ordinary session records no step for the sake of this operand."""
    if type(value) in LAZY:
        cell = value._cell
        if not isinstance(value := cell.value, np.ndarray | np.generic | bool):
            return False
        return not cell.ndim or (cell.is_shadow and np.size(value) < SMALL)
    return type(value) is not np.ndarray or value.size < SMALL


def _like(value: Any) -> Any:
    """An operand's dtype, or the class of a Python number."""
    if type(value) in LAZY or isinstance(value, np.ndarray | np.generic):
        return value.dtype
    return value.__class__ if value is not None else None


def _is_elementwise(function: Any) -> bool:
    is_operator = IN_PLACE.get(function, function) in _OPERATORS
    return is_operator or type(function) is np.ufunc or name_of(function) in ("where", "clip")


def _weak_dtype(function: Any, likes: list[Any], at: int) -> DType | None:
    """The float dtype that a step gives the Python number in this place. None if in doubt."""
    if function is operator.setitem and at == 2:
        likes = [likes[0], likes[2]]
    elif not _is_elementwise(function) or (function is np.where and not at):
        return None
    elif function is np.where:
        likes = likes[1:]
    likes = [x for x in likes if x is not None]
    if not all(isinstance(x, np.dtype) or x is int or x is float for x in likes):
        return None
    if type(function) is np.ufunc:
        loop = function.resolve_dtypes((*likes[: function.nin], *[None] * function.nout))
        dtype: DType = loop[at]
    else:
        dtype = np.result_type(*(x if isinstance(x, np.dtype) else x() for x in likes))
    return dtype if dtype.kind in "fc" else None
