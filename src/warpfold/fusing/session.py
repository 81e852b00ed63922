"""One fused call. Each step on a stand-in is recorded, or else run in the arrays' own library."""

from __future__ import annotations

import collections
import functools
import math
import operator
import sys
import threading
import types
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NoReturn, Protocol

import numpy as np

from warpfold.arrays.libraries import library_of
from warpfold.compound.masked import Masked
from warpfold.devices.errors import DeviceError
from warpfold.frontends.ma.operands import Undecided, is_ordinary
from warpfold.frontends.numpy.filtered import Filtered
from warpfold.fusing.dialects import dialect_among, dialect_of
from warpfold.fusing.effects import IN_PLACE, name_of, written
from warpfold.fusing.escapes import with_items
from warpfold.fusing.layouts import shape_at_most
from warpfold.fusing.recording import Recording
from warpfold.fusing.rewriting import is_rewritten, stores_outside
from warpfold.fusing.standins import (
    LAZY,
    LOOP_LENGTH,
    SMALL,
    Cell,
    Foreign,
    Keywords,
    Lazy,
    LazyArray,
    map_arguments,
)
from warpfold.fusing.step import OUTSIDE, Step, is_own
from warpfold.fusing.trust import is_plain_data
from warpfold.fusing.writability import write_obstacle
from warpfold.graph.dtypes import Shape, is_float8, is_numeric, is_time
from warpfold.tracing.errors import TraceError, UnknownLength, cannot_compile
from warpfold.tracing.labels import Labels
from warpfold.tracing.nesting import PLAIN
from warpfold.tracing.trace import described
from warpfold.tracing.traced import Traced

NO_KEYWORDS: Keywords = types.MappingProxyType({})
#: Of an array that has a value, NumPy takes these at no cost, and kernels read any strides.
_STRIDED_VIEWS = frozenset(("sliding_window_view", "as_strided", "diagonal"))
#: The casts of NumPy and torch. Any other step on float8 might round to it, as no kernel does.
_CASTS = frozenset(("astype", "to", "type", "float", "double", "half", "bfloat16"))
_INTEGERS = frozenset((int, np.intp))
_SIMPLE = PLAIN | {slice, complex, *(np.dtype(x).type for x in "?bhilqBHILQefdFD")}

#: Why a step is not compiled: what it is, and what would help. Or the error that says so.
Refusal = tuple[str, str] | TraceError

_IN_LOOP = "a loop of small steps", "Write it with whole arrays, reductions and scans."
_FLOAT_ERRORS = (
    "a step under an np.errstate that raises",
    "Kernels report no floating-point errors: test the result instead.",
)
_PYTHON_BOOL = "a step on the result of any() or all()", "Use x.any() or x.all()."
_FLOAT8 = "a step on float8 other than a cast", "Convert it to float32 first."
_FOREIGN = "a step on another library's array", "Pass it as an argument, or use its NumPy values."


class _Local(threading.local):
    #: The call that is recording on this thread. None while a rule or an unknown function runs.
    session: Session | None = None


local = _Local()


class Observer(Protocol):
    """Is told what a call does, for `explain`."""

    def recorded(self, step: Step, results: Any) -> None: ...
    def left_to_library(self, refusal: TraceError, operands: Any, result: Any) -> None: ...
    def demanded(self) -> None: ...
    def finishing(self) -> None: ...
    def exposing(self) -> None:
        """Real arrays are about to be handed to code that may write to them."""

    def undo_later(self, undo: Callable[[], Any]) -> None:
        """An argument that has no stand-in is about to be written."""


class Session:
    def __init__(self, recording: Recording, *, is_strict: bool, as_numpy: bool) -> None:
        self.recording, self.as_numpy = recording, as_numpy
        self.is_strict, self.is_open = is_strict, True
        self.observer: Observer | None = None
        #: The stand-in of each array that was passed in, by the array's id.
        self.arguments: dict[int, Lazy] = {}
        #: The arrays that were passed in and have a dialect.
        self.foreign_arguments: list[Any] = []
        #: The first of our own errors. It is raised again if the function catches it.
        self.failure: BaseException | None = None
        #: How often each place in the code has made a small step.
        self._visits: dict[tuple[int, int], int] = collections.defaultdict(int)
        #: Inside a dialect's step, which may be many of NumPy's: whether that is in a loop.
        self._is_in_loop: bool | None = None
        self.read_float_mode()

    def read_float_mode(self) -> None:
        self._wants_float_errors = not {"ignore", "warn"}.issuperset(np.geterr().values())

    def stand_in(self, array: Any) -> Lazy:
        """For an array that has a value."""
        dialect = self.dialect_of(array)
        is_described = dialect or type(array) is np.ndarray
        like = described(array) if is_described else self.recording.traced(array)
        dtype = array.dtype if isinstance(array, np.ndarray) else like.dtype
        cell = Cell(self, type(array), dtype, len(like.shape))
        cell.value = array
        if dialect and not isinstance(array.dtype, np.dtype):
            cell.foreign = Foreign()
        return self.recording.add(cell)

    def dialect_of(self, value: Any) -> Any:
        return None if self.as_numpy else dialect_of(value)

    def attribute(self, holder: Any, name: str) -> Any:
        """Of a value that has a dialect."""
        dialect = dialect_of(holder)
        return dialect.attribute(self, holder, name)

    def store_attribute(self, holder: Any, name: str, value: Any) -> None:
        dialect = dialect_of(holder)
        dialect.store_attribute(self, holder, name, value)

    def enter(self, home: Hashable) -> None:
        """Comes before a step whose results belong to this home. One run has one kind of result."""
        recording = self.recording
        if home != recording.home and local.session is self:
            if recording.trace.checks or not all(x.fill for x in recording.pending()):
                self.settle()
            recording.restart()
            recording.home = home

    def is_lifted(self, value: Any) -> bool:
        """Whether steps on this real array are recorded: it is an argument, or it is large."""
        is_large = type(value) is np.ndarray and value.size >= SMALL
        return id(value) in self.arguments or (is_large and _can_be_read(value))

    def are_unrecorded(self, values: Sequence[Any]) -> bool:
        """Whether these are only numbers and the like, and small arrays with no stand-ins."""
        for x in values:
            if type(x) is np.ndarray:
                if x.size >= SMALL or id(x) in self.arguments:
                    return False
            elif type(x) not in _SIMPLE:
                return False
        return True

    def is_direct(self, target: Any, key: Any) -> bool:
        """Whether NumPy should index the real array: for an element, or for a row in a loop."""
        if type(target) is not LazyArray or type(array := target._cell.value) is not np.ndarray:
            return False
        if type(key) in _INTEGERS:
            count = 1
        elif type(key) is tuple and _INTEGERS.issuperset(map(type, key)):
            count = len(key)
        else:
            return False
        is_row = count != array.ndim
        if is_row and (self.is_strict or self.observer or self._visits[_site()] < LOOP_LENGTH):
            return False
        return self.recording.is_numpys

    def get_directly(self, target: Lazy, key: Any) -> Any:
        return target._cell.value[key]

    def set_directly(self, target: Lazy, key: Any, value: Any) -> None:
        self.recording.protect([target._cell.value])
        target._cell.value[key] = value

    def lifted(self, value: Any) -> Any:
        if type(value) in LAZY:
            return value if value._cell.owner is self else self.real(value)
        is_at_home = self.recording.home and dialect_of(value)
        if local.session is not self or not (is_at_home or self.is_lifted(value)):
            return value
        return self.arguments[id(value)] if id(value) in self.arguments else self.stand_in(value)

    def apply(self, function: Any, args: Sequence[Any], keywords: Keywords = NO_KEYWORDS) -> Any:
        """Calls a function of NumPy, of warpfold or of `operator`."""
        if self.are_unrecorded(args) and not (keywords or written(function, args, keywords)):
            self.check()
            return suspended(function, args, keywords)
        if not self.as_numpy and (dialect := dialect_among((*args, *keywords.values()))):
            return self.in_dialect(dialect, function, args, keywords)
        step = Step(self, function, args, keywords, self.lifted)
        if self.recording.home and step.cells:
            # A few small weights beside tensors are not worth a pass of the tensors' own.
            if not self.is_strict and all(map(self._is_small, step.cells)):
                return self._in_library(step, None)
            self.enter(None)
        return self.take(step)

    def in_dialect(
        self, dialect: Any, function: Any, args: Sequence[Any], keywords: Keywords
    ) -> Any:
        if local.session is not self:
            return self.in_library(function, args, keywords, None, is_harmless=False)
        outer, self._is_in_loop = self._is_in_loop, self.is_in_loop()
        try:
            return dialect.apply(self, function, args, keywords)
        finally:
            self._is_in_loop = outer

    def call_back(self, function: Any, args: Sequence[Any], keywords: Keywords) -> Any:
        """Calls followed code from inside a dialect's step. Its own steps each count as one."""
        outer, self._is_in_loop = self._is_in_loop, None
        try:
            return function(*args, **keywords)
        finally:
            self._is_in_loop = outer

    def note(self, refusal: Refusal) -> None:
        """For a step that has run in the library."""
        if (error := self._noted(refusal)) and self.observer:
            self.observer.left_to_library(error, (), None)

    def in_library(
        self,
        function: Any,
        args: Sequence[Any],
        keywords: Keywords,
        refusal: Refusal | None,
        *,
        is_harmless: bool,
    ) -> Any:
        """Runs a dialect's step on real arrays."""
        step = Step(self, function, args, keywords, lambda x: x)
        step.is_harmless = is_harmless
        return self._in_library(step, refusal)

    def take(self, step: Step) -> Any:
        """Records a step, or else runs it in the library."""
        function = step.function
        if local.session is not self or not step.cells:
            return self._in_library(step, None)
        # Nobody wants a kernel for a step on constants and finished scalars.
        is_trivial = all(map(self._is_constant, step.cells)) and not is_own(function)
        if is_trivial and (step.targets or not any(x.root.fill for x in step.cells)):
            return self._in_library(step, None)
        if step.name in _STRIDED_VIEWS and self._is_viewed_in_numpy(step):
            return self._in_library(step, None, joins=True)
        if refusal := self._obstacle(step):
            return self._in_library(step, refusal)
        return self._record(step, is_trivial)

    def _is_viewed_in_numpy(self, step: Step) -> bool:
        """An array is computed for its windows, which read each element many times."""
        cell = step.cells[0]
        is_plain = cell.kind is np.ndarray and isinstance(cell.inner, Traced)
        is_worth_storing = step.name == "sliding_window_view" and self.recording.is_numpys
        return type(cell.root.value) is np.ndarray or (is_plain and is_worth_storing)

    def demand(self, function: Any, args: Sequence[Any]) -> Any:
        """Calls a function that needs the value of its first argument, such as `bool`."""
        cell, is_recording = args[0]._cell, local.session is self
        if self.is_strict and self.is_open and (is_recording or cell.value is None):
            self._refuse_demand(function, cell)
        if self.observer:
            self.observer.exposing()
            if cell.value is None:
                self.observer.demanded()
        if function is np.asarray and is_recording and cell.ndim:
            self.settle()  # Code that is not followed may write to what it gets.
        return function(*self.real(args))

    def value_of(self, lazy: Lazy) -> Any:
        return self.demand(lambda x: x, [lazy])

    def known(self, lazy: Lazy) -> Any:
        """Its value if it has one, and else itself."""
        return lazy if lazy._cell.value is None else lazy._cell.value

    def are_identical(self, one: Any, other: Any) -> bool:
        one, other = (Session.known(self, x) if type(x) in LAZY else x for x in (one, other))
        return one is other

    def pinned(self, values: Any) -> Any:
        """These, about to be used in a way that depends on the numbers among them."""
        return values

    def check(self) -> None:
        """Comes before a side effect, which a step that has already failed must prevent."""
        if self.recording.trace.checks:
            self._running(self.recording.check)

    def call_unknown(
        self, function: Any, args: Sequence[Any], keywords: Keywords = NO_KEYWORDS
    ) -> Any:
        """Calls something that needs real arrays, and may read or write any."""
        found: list[Lazy] = []

        def real(lazy: Lazy) -> Any:
            found.append(lazy)
            return self.real(lazy)

        self.settle()
        given = self.recording.holders.replaced_lately((*args, *keywords.values()), real)
        name = getattr(function, "__qualname__", name_of(function) or type(function).__qualname__)
        error = self._noted((f"a call of {name}", OUTSIDE) if found else None)
        named = dict(zip(keywords, given[len(args) :], strict=True))
        result = suspended(function, given[: len(args)], named)
        self.read_float_mode()
        if self.observer and error:
            self.observer.left_to_library(error, given, result)
        return self._joined(result, {id(x._cell.value): x for x in found}, joins=bool(found))

    def shape_of(self, cell: Cell) -> Shape:
        if isinstance(cell.value, np.ndarray) or cell.fill or self.dialect_of(cell.value):
            return tuple((cell.fill or cell.value).shape)
        if not cell.ndim:
            return ()
        inner = self.recording.inner(cell)
        if type(inner) is Filtered:
            if inner.length is None:
                inner.length = int(self._computed(np.count_nonzero(inner.mask)))
            return (inner.length, *inner.row_shape)
        if type(inner) is Labels and inner.key is not None and not self.is_strict:
            return tuple(self.real(cell.handle()).shape)
        return tuple(inner.shape)

    def real(self, values: Any) -> Any:
        """The same, with real arrays for its stand-ins."""
        found: list[Lazy] = []
        map_arguments(found.append, Lazy, values)
        wholes = [x._cell for x in found if x._cell.value is None and x._cell.has_parts]
        for cell in wholes:
            map_arguments(found.append, Lazy, cell.foreign and cell.foreign.parts)
        plain = [x._cell for x in found if not x._cell.has_parts]
        for cell in plain:
            if cell.value is None:
                owner: Any = cell.owner
                cells = [x for x in plain if x.owner is owner]
                owner._running(owner.recording.realise, cells, may_release=local.session is owner)
        for cell in wholes:
            if cell.value is None and (foreign := cell.foreign):
                cell.set(suspended(foreign.finished, [self.real(foreign.parts)], NO_KEYWORDS))
                foreign.parts = ()
        return map_arguments(lambda x: x._cell.value, Lazy, values) if found else values

    def settle(self, *, is_last: bool = False) -> None:
        """Computes all that is pending."""
        if is_last and (self.is_strict or self.observer):
            for inner in (x.inner for x in self.recording.pending() if type(x.inner) is Filtered):
                self.note(inner.refusal)
        if self.observer:
            (self.observer.finishing if is_last else self.observer.exposing)()
        self._running(self.recording.settle, is_last=is_last)

    def fail(self, error: BaseException) -> NoReturn:
        self.failure = self.failure or error
        raise error

    def _running(self, work: Any, *args: Any, **keywords: Any) -> None:
        try:
            suspended(work, args, keywords)
        except (TraceError, DeviceError) as error:
            self.fail(error)

    def _obstacle(self, step: Step) -> Refusal | None:
        """Why NumPy should run a step that its rule might take."""
        if is_own(step.function) and not step.targets:
            return None
        if step.name not in _CASTS and any(is_float8(cell.dtype) for cell in step.cells):
            return _FLOAT8
        if self._wants_float_errors:
            return _FLOAT_ERRORS
        if any(cell.kind is bool for cell in step.cells):
            return _PYTHON_BOOL
        if not self.recording.is_numpys:
            is_small = self.recording.home and all(map(self._is_small, step.cells))
            return _IN_LOOP if is_small and not self.is_strict and self.is_in_loop() else None
        if any(map(_is_foreign, step.args)):
            return _FOREIGN
        for target in step.targets:
            if refusal := write_obstacle(self.recording, target, is_strict=self.is_strict):
                return refusal
        if self.is_strict:
            return None
        is_indexing = step.function in (operator.getitem, operator.setitem)
        if (is_indexing and not _takes_most(*step.args[:2])) or all(
            map(self._is_small, step.cells)
        ):
            return _IN_LOOP if self.is_in_loop() else None
        return None

    def is_in_loop(self) -> bool:
        """Counts a small step at the place that the function has reached."""
        if self._is_in_loop is not None:
            return self._is_in_loop
        self._visits[site := _site()] += 1
        return self._visits[site] > LOOP_LENGTH

    def _is_constant(self, cell: Cell) -> bool:
        is_numpys = isinstance(cell.value, np.ndarray | np.generic | bool)
        return bool(cell.root.fill) or (is_numpys and not cell.ndim)

    def _is_small(self, cell: Cell) -> bool:
        return math.prod(shape_at_most(cell)) < SMALL

    def _record(self, step: Step, is_trivial: bool) -> Any:
        recording, trace = self.recording, self.recording.trace
        check_count, refusal = len(trace.checks), None
        trace.has_fallback = recording.is_numpys and not self.is_strict
        trace.is_single_use = recording.is_numpys and type(self) is Session
        local.session = None
        try:
            results = step.run_rule(recording)
        except Exception as error:
            del trace.checks[check_count:]
            is_users = self.is_strict or not recording.has_own_meaning or error is self.failure
            is_librarys = not recording.is_numpys and isinstance(error, AttributeError)
            if is_users and not (is_librarys or isinstance(error, TraceError | Undecided)):
                raise
            refusal = error.with_traceback(None)
        finally:
            local.session = self
        if refusal:
            return self._after_refusal(step, refusal, is_trivial)
        if is_trivial and not step.base_of(results):
            return self._in_library(step, None)
        for target in step.targets:
            target._cell.root.fill = None
        if self.observer:
            self.observer.recorded(step, results)
        result = step.wrapped(results, recording)
        # An error must reach the handler that is active now, and come before a global is set.
        if len(trace.checks) > check_count and any(
            x.f_code.co_exceptiontable or stores_outside(x.f_code) for x in users_frames()
        ):
            self.check()
        recording.step_count += 1
        if recording.is_long:
            self.settle()
        # Python tells a bool by its identity, and will nearly always test this one next.
        is_bool = type(result) in LAZY and result._cell.kind is bool
        return self.value_of(result) if is_bool and not self.is_strict else result

    def _after_refusal(self, step: Step, error: Exception, is_trivial: bool) -> Any:
        if isinstance(error, Undecided):
            self._decide(error.operand, step)
            return self.apply(step.function, *step.given)
        has_shapes = self.recording.is_numpys or not self.recording.has_own_meaning
        if isinstance(error, UnknownLength) and (has_shapes or is_own(step.function)):
            # While suspended, no slot is released, so the step finds its operands' nodes again.
            length = suspended(self._computed, [error.length], NO_KEYWORDS)
            self.recording.trace.shared[error.key] = int(length)
            return self.apply(step.function, *step.given)
        if filters := [x for x in step.lazies if type(x._cell.inner) is Filtered]:
            refusal = self._noted(filters[0]._cell.inner.refusal)
            arrays = self.real(filters)
            if self.observer and refusal:
                self.observer.left_to_library(refusal, (), arrays)
            return self.apply(step.function, step.args, step.keywords)
        if isinstance(error, AttributeError):  # A method of another library's, such as `mul_`.
            return self.call_unknown(step.function, *step.given)
        if not isinstance(error, TraceError):
            return self._in_library(step, (f"this call of {step.name}: {error}", OUTSIDE))
        targets = [x._cell for x in step.targets if type(x) in LAZY]
        if not self.recording.has_own_meaning and any(x.value is None for x in targets):
            self.fail(error)  # Another library's view would be computed as a copy, and written.
        # Only the call's size has stored such an array, so `strict` has no quarrel with the write.
        is_store = step.function is operator.setitem or step.function in IN_PLACE
        is_ours = is_store and bool(targets) and targets[0].root.is_computed
        is_held = not self.recording.home and all(
            step.as_given(x) is not x and id(step.as_given(x)) not in self.arguments
            for x in step.lazies
        )
        return self._in_library(step, None if is_trivial or is_ours or is_held else error)

    def _decide(self, operand: Masked, step: Step) -> None:
        """Like a shape, a class or a dtype that depends on the data is allowed under `strict`."""
        if operand.witnesses:
            found = (Traced(operand.trace, x).any() for x in operand.witnesses)
            operand.decide(bool(self._computed(functools.reduce(operator.or_, found))))
        else:
            self.real([x for x in step.lazies if x._cell.inner is operand])

    def _computed(self, scalar: Any) -> Any:
        cell = Cell(self, scalar.dtype.type, scalar.dtype, 0)
        cell.inner = scalar
        return self.real(self.recording.add(cell))

    def _noted(self, refusal: Refusal | None) -> TraceError | None:
        """The error for a refusal, if anyone will read it. Under `strict` it is raised."""
        if not (refusal and (self.is_strict or self.observer)):
            return None
        error = refusal if isinstance(refusal, TraceError) else cannot_compile(*refusal)
        return self.fail(error) if self.is_strict else error

    def _in_library(self, step: Step, refusal: Refusal | None, *, joins: bool = False) -> Any:
        """Runs a step on real arrays. There is no refusal if nobody would expect it to compile."""
        error = self._noted(refusal)
        if self.observer:
            self.observer.exposing()
        self.check()
        args, keywords, targets = self.real((step.args, step.keywords, step.targets))
        operands = (
            x for x in (*args, *keywords.values()) if not (step.is_harmless and dialect_of(x))
        )
        runs_other_code = not is_own(step.function) and any(map(_may_run_code, operands))
        if runs_other_code or any(type(x) is list for x in targets):
            self.settle()
            # It may change the containers that it is given, so it must get those and no copies.
            args, keywords = self.recording.holders.replaced(step.given, self.real)
        elif targets:
            self._running(self.recording.protect, targets)
        result = suspended(step.function, args, keywords)
        if self.observer and error:
            self.observer.left_to_library(error, args, result)
        given = {id(x._cell.value): step.as_given(x) for x in step.lazies}
        return self._joined(result, given, joins=joins or self._joins(refusal))

    def _joins(self, refusal: Refusal | None) -> bool:
        return refusal not in (None, _IN_LOOP)

    def _joined(self, result: Any, given: dict[int, Any], *, joins: bool) -> Any:
        """A library's result. If it `joins` the recording, its arrays get stand-ins."""
        if type(result) is tuple or (issubclass(type(result), tuple) and hasattr(result, "_make")):
            return with_items(result, [self._joined(x, given, joins=joins) for x in result])
        if local.session is not self:
            return result
        is_array = joins and (type(result) is np.ndarray or is_ordinary(result))
        if id(result) in given:
            return given[id(result)]
        return self.stand_in(result) if is_array and _can_be_read(result) else result

    def _refuse_demand(self, function: Any, cell: Cell) -> NoReturn:
        inner = None if cell.foreign else self.recording.inner(cell)
        try:
            if type(inner) is Filtered:
                raise inner.refusal
            if inner is not None and function in (
                bool,
                int,
                float,
                complex,
                operator.index,
                np.asarray,
            ):
                function(inner)  # It has an error for each.
            what = f"{name_of(function).strip('_')}() of a value, which needs it as a Python number"
            raise cannot_compile(what, "Do that with the fused function's result.")
        except TraceError as error:
            self.fail(error)


def users_frames() -> Iterator[types.FrameType]:
    """The frames of the code that is being followed, innermost first."""
    frame: types.FrameType | None = sys._getframe(1)
    while frame:
        if is_rewritten(frame.f_code):
            yield frame
        frame = frame.f_back


def _site() -> tuple[int, int]:
    """The place that the followed code has reached."""
    frame: Any = sys._getframe(2)
    while frame and not is_rewritten(frame.f_code):
        frame = frame.f_back
    return (id(frame.f_code), frame.f_lasti) if frame else (0, 0)


def suspended(function: Any, args: Sequence[Any], keywords: Keywords) -> Any:
    outer, local.session = local.session, None
    try:
        return function(*args, **keywords)
    finally:
        local.session = outer


def _takes_most(array: Any, key: Any) -> bool:
    """Whether slices take most of an array, as a stencil's do, and not one of many parts."""
    items = key if type(key) is tuple else (key,)
    if type(array) not in LAZY or not all(type(x) is slice for x in items):
        return False
    if not all(type(n) in (int, type(None)) for x in items for n in (x.start, x.stop, x.step)):
        return False
    pairs = zip(items, shape_at_most(array._cell), strict=False)
    return math.prod(len(range(n)[x]) / (n or 1) for x, n in pairs if x.step != 0) > 1 / 2


def _can_be_read(array: Any) -> bool:
    is_for_statistics = is_time(array.dtype) or is_float8(array.dtype)
    return is_numeric(array.dtype) or (type(array) is np.ndarray and is_for_statistics)


def _is_foreign(value: Any) -> bool:
    return type(value) not in _SIMPLE and type(value) not in LAZY and bool(library_of(value))


def _may_run_code(value: Any) -> bool:
    is_callback = isinstance(value, types.FunctionType | types.MethodType)
    return is_callback or not (is_plain_data(value) or type(value) is np.ufunc)
