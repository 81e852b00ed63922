"""One fused call. Each step on a stand-in is recorded, or else run in the arrays' own library."""

from __future__ import annotations

import collections
import functools
import math
import operator
import threading
import types
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NoReturn

import numpy as np

from warpfold.compound.masked import Masked
from warpfold.devices.errors import DeviceError
from warpfold.frontends.ma.operands import Undecided, is_ordinary
from warpfold.frontends.numpy.filtered import Filtered
from warpfold.fusing import obstacles
from warpfold.fusing.dialects import dialect_among, dialect_of
from warpfold.fusing.effects import name_of, written
from warpfold.fusing.escapes import with_items
from warpfold.fusing.layouts import shape_at_most
from warpfold.fusing.obstacles import IN_LOOP, obstacle
from warpfold.fusing.recording import Recording
from warpfold.fusing.rewriting import call_site, needs_prompt_errors, users_frames
from warpfold.fusing.standins import (
    LAZY,
    LOOP_LENGTH,
    SIMPLE,
    SMALL,
    Cell,
    Foreign,
    Keywords,
    Lazy,
    LazyArray,
    as_call,
    map_arguments,
)
from warpfold.fusing.step import OUTSIDE, Observer, Step, is_own
from warpfold.fusing.trust import may_run_code
from warpfold.graph.dtypes import Shape
from warpfold.tracing.errors import TraceError, UnknownLength, cannot_compile
from warpfold.tracing.labels import Labels
from warpfold.tracing.trace import described
from warpfold.tracing.traced import Traced

NO_KEYWORDS: Keywords = types.MappingProxyType({})
_INTEGERS = frozenset((int, np.intp))

#: Why a step is not compiled: what it is, and what would help. Or the error that says so.
Refusal = tuple[str, str] | TraceError


class _Local(threading.local):
    #: The call that is recording on this thread. None while a rule or an unknown function runs.
    session: Session | None = None


local = _Local()


class Session:
    #: A `Tape` while the call is being written down for repeats, in a `TapedSession`.
    tape: Any = None

    def __init__(
        self, recording: Recording, resolve: Callable[[Any], Any], is_strict: bool, as_numpy: bool
    ) -> None:
        """`resolve` gives what to call in the place of a callable that followed code calls."""
        self.recording, self.resolve, self.as_numpy = recording, resolve, as_numpy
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
        """Makes a stand-in for a real array."""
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
        """An attribute of another library's array, as its dialect gives it."""
        return dialect_of(holder).attribute(self, holder, name)

    def store_attribute(self, holder: Any, name: str, value: Any) -> None:
        dialect_of(holder).store_attribute(self, holder, name, value)

    def enter(self, home: Hashable) -> None:
        """Switches to another library or device. One run of kernels gives one kind of array."""
        recording = self.recording
        if home != recording.home and local.session is self:
            if recording.trace.checks or not all(x.fill for x in recording.pending()):
                self.settle()
            recording.restart()
            recording.home = home

    def is_lifted(self, value: Any) -> bool:
        """Whether steps on this real array are recorded: it is an argument, or it is large."""
        is_large = type(value) is np.ndarray and value.size >= SMALL
        return id(value) in self.arguments or (is_large and obstacles.can_be_read(value))

    def are_unrecorded(self, values: Sequence[Any]) -> bool:
        """Whether these are only numbers and the like, and small arrays with no stand-ins."""
        for x in values:
            if type(x) is np.ndarray:
                if x.size >= SMALL or id(x) in self.arguments:
                    return False
            elif type(x) not in SIMPLE:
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
        if is_row and (self.is_strict or self.observer or self._visits[call_site()] < LOOP_LENGTH):
            return False
        return self.recording.is_numpys

    def get_directly(self, target: Lazy, key: Any) -> Any:
        return target._cell.value[key]

    def set_directly(self, target: Lazy, key: Any, value: Any) -> None:
        self.recording.protect([target._cell.value])
        target._cell.value[key] = value

    def lifted(self, value: Any) -> Any:
        """An operand's stand-in if steps on it are recorded, and else its real value."""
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
        """Reports a step that ran in the library: to `explain`, or under `strict` by raising."""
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
        if step.name in obstacles.STRIDED_VIEWS and obstacles.has_real_base(step, self.recording):
            return self._in_library(step, None, joins=True)
        if step.targets or not is_own(function):
            if refusal := obstacle(step, self.recording, self.is_strict, self._wants_float_errors):
                return self._in_library(step, refusal)
            if not self.is_strict and self._is_quicker_in_library(step):
                return self._in_library(step, IN_LOOP)
        return self._record(step, is_trivial)

    def _is_quicker_in_library(self, step: Step) -> bool:
        """Whether it is a small step in a loop, which costs more to record than to run."""
        if self.recording.is_numpys and obstacles.indexes_little(step):
            return self.is_in_loop()
        is_small = self.recording.has_own_meaning and all(map(self._is_small, step.cells))
        return is_small and self.is_in_loop()

    def demand(self, function: Any, args: Sequence[Any]) -> Any:
        """Calls a function that needs the value of its first argument, such as `bool`."""
        cell, is_recording = args[0]._cell, local.session is self
        if self.is_strict and self.is_open and (is_recording or cell.value is None):
            inner = None if cell.foreign else self.recording.inner(cell)
            try:
                obstacles.refuse_demand(function, inner)
            except TraceError as error:
                self.fail(error)
        if self.observer:
            self.observer.exposing()
            if cell.value is None:
                self.observer.demanded()
        if function is np.asarray and is_recording and cell.ndim:
            self.settle()  # Code that is not followed may write to what it gets.
        return function(*self.real(args))

    def converted(self, function: Any, args: Sequence[Any]) -> Any:
        """Calls `float`, `math.sqrt` or the like, whose result is a Python number."""
        return function(*args)

    def value_of(self, lazy: Lazy) -> Any:
        return self.demand(lambda x: x, [lazy])

    def known(self, lazy: Lazy) -> Any:
        """Its value if it has one, and else itself."""
        return lazy if lazy._cell.value is None else lazy._cell.value

    def are_identical(self, one: Any, other: Any) -> bool:
        one, other = (Session.known(self, x) if type(x) in LAZY else x for x in (one, other))
        return one is other

    def pinned(self, values: Any) -> Any:
        """Returns values whose numbers are about to be relied on. A tape adds a test of each."""
        return values

    def check(self) -> None:
        """Raises for any recorded step that has failed. Call it before a side effect."""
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
        result = suspended(function, *as_call(given, keywords))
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
        """Replaces the stand-ins in nested values by real arrays, which it computes if need be."""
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

    def is_in_loop(self) -> bool:
        """Counts a small step at the current instruction, and says if that has run often."""
        if self._is_in_loop is not None:
            return self._is_in_loop
        self._visits[site := call_site()] += 1
        return self._visits[site] > LOOP_LENGTH

    def _is_constant(self, cell: Cell) -> bool:
        is_numpys = isinstance(cell.value, np.ndarray | np.generic | bool)
        return bool(cell.root.fill) or (is_numpys and not cell.ndim)

    def _is_small(self, cell: Cell) -> bool:
        return math.prod(shape_at_most(cell)) < SMALL

    def _record(self, step: Step, is_trivial: bool) -> Any:
        recording, trace = self.recording, self.recording.trace
        check_count, write_count, refusal = len(trace.checks), len(trace.writes), None
        trace.has_fallback = recording.is_numpys and not self.is_strict
        trace.is_single_use = recording.is_numpys and not self.tape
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
        has_checks = len(trace.checks) > check_count
        if has_checks and any(needs_prompt_errors(x.f_code) for x in users_frames()):
            step.undoing_on_error(self.check, trace.writes[write_count:])
        recording.step_count += 1
        if recording.is_long:
            self.settle()
        # Python tells a bool by its identity, and will nearly always test this one next.
        is_bool = type(result) in LAZY and result._cell.kind is bool
        return self.value_of(result) if is_bool and not self.is_strict else result

    def _after_refusal(self, step: Step, error: Exception, is_trivial: bool) -> Any:
        """Computes what the rule lacked and tries again, or else runs the step in the library."""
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
        is_write = any(type(x) in LAZY and x._cell.value is None for x in step.targets)
        if is_write and not self.recording.has_own_meaning:
            self.fail(error)  # Another library's view would be computed as a copy, and written.
        is_excused = is_trivial or obstacles.is_excused(step, self.recording, self.arguments)
        return self._in_library(step, None if is_excused else error)

    def _decide(self, operand: Masked, step: Step) -> None:
        """Computes whether an operand is masked. As for a shape, `strict` allows this."""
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
        runs_other_code = not is_own(step.function) and any(map(may_run_code, operands))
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
        return refusal not in (None, IN_LOOP)

    def _joined(self, result: Any, given: dict[int, Any], *, joins: bool) -> Any:
        """A library's result. If it `joins` the recording, its arrays get stand-ins."""
        if type(result) is tuple or (issubclass(type(result), tuple) and hasattr(result, "_make")):
            return with_items(result, [self._joined(x, given, joins=joins) for x in result])
        if local.session is not self:
            return result
        is_array = joins and (type(result) is np.ndarray or is_ordinary(result))
        if id(result) in given:
            return given[id(result)]
        return self.stand_in(result) if is_array and obstacles.can_be_read(result) else result


def suspended(function: Any, args: Sequence[Any], keywords: Keywords) -> Any:
    """Calls a function with recording turned off."""
    outer, local.session = local.session, None
    try:
        return function(*args, **keywords)
    finally:
        local.session = outer
