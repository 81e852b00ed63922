"""One call on stand-ins: its rule, and the stand-ins for what that gives."""

from __future__ import annotations

import itertools
import operator
import sys
import types
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np

from warpfold.arrays.libraries import library_of
from warpfold.compound.masked import Masked
from warpfold.frontends import scipy
from warpfold.frontends.ma import table as ma
from warpfold.frontends.ma.elementwise import with_mask_of
from warpfold.frontends.ma.making import data_if_clear
from warpfold.frontends.ma.operands import Linked, decided, require_ordinary
from warpfold.frontends.numpy import conversions, filtered
from warpfold.frontends.numpy.filtered import Filtered
from warpfold.fusing import layouts
from warpfold.fusing.effects import name_of, written
from warpfold.fusing.miniatures import Miniature
from warpfold.fusing.recording import Recording, parts_of
from warpfold.fusing.standins import (
    LAZY,
    Cell,
    Keywords,
    Lazy,
    Method,
    Owner,
    ViewStep,
    map_arguments,
)
from warpfold.graph.dtypes import Array, is_float8, is_numeric
from warpfold.graph.ops import Node
from warpfold.tracing.errors import OUTSIDE as OUTSIDE
from warpfold.tracing.errors import TraceError, call_as_numpy, cannot_compile
from warpfold.tracing.labels import Labels
from warpfold.tracing.traced import Traced, is_masked, traced

#: If these give a result with no axes, it is a 0-d array and not a scalar.
_MAKE_ARRAYS = frozenset(
    """asarray asanyarray array full empty_like zeros_like ones_like full_like broadcast_to
    broadcast_arrays where select isin tensordot roll tile pad""".split()  # noqa: SIM905
)
#: These give a 0-d array for a 0-d array, and a scalar for a scalar.
_KEEP_CLASS = frozenset(("astype", "copy", "__copy__", "reshape", "squeeze", "transpose"))
#: NumPy dispatches these on their first argument alone.
_LOOK_UPS = frozenset(("getitem", "take", "searchsorted"))
_DISPATCHING = (np.ufunc, type(np.sum), Method)


def is_own(function: Any) -> bool:
    """Whether it is one of warpfold's public functions of arrays."""
    module = function.__module__ if type(function) is types.FunctionType else ""
    return module == "warpfold" or str(module).startswith("warpfold.api.")


def _rule_for(function: Any) -> Any:
    """What to call on traced arrays. Most functions find their rule by NumPy's protocols."""
    if rule := scipy.rule_for(function) or conversions.RULES.get(function):
        return rule
    owner = getattr(function, "__self__", None)
    is_operator = owner is sys.modules["_operator"] and function is not operator.imatmul
    if type(function) in _DISPATCHING or type(owner) is np.ufunc or is_operator or is_own(function):
        return function
    if function in (getattr, setattr, divmod, round):
        return function
    module, name = getattr(function, "__module__", ""), name_of(function)
    raise cannot_compile(f"{module.replace('numpy', 'np')}.{name}".lstrip("."), OUTSIDE)


def _as_table(array: Array, key: Any) -> Any:
    """A small array that the function holds joins the trace if a traced array looks it up."""
    is_table = type(key) is Traced and key.ndim and key.dtype != bool and is_numeric(array.dtype)
    return traced(key.trace, array, is_argument=True) if is_table else array


class Observer(Protocol):
    """Is told what becomes of each step of a call, for `explain`."""

    def recorded(self, step: Step, results: Any) -> None: ...
    def left_to_library(self, refusal: TraceError, operands: Any, result: Any) -> None: ...
    def demanded(self) -> None: ...
    def finishing(self) -> None: ...
    def exposing(self) -> None:
        """Real arrays are about to be handed to code that may write to them."""

    def undo_later(self, undo: Callable[[], Any]) -> None:
        """Registers how to undo a write to an argument that has no stand-in."""


class Step:
    #: Whether its library is known to write to nothing, and to run no other code.
    is_harmless = False

    def __init__(
        self,
        owner: Owner,
        function: Any,
        args: Sequence[Any],
        keywords: Keywords,
        lift: Callable[[Any], Any],
    ) -> None:
        """`lift` gives a stand-in for each argument that should have one."""
        self._owner, self.function, self.name = owner, function, name_of(function)
        self.lazies: list[Lazy] = []
        #: The real arrays that `lift` made stand-ins for, by the id of each stand-in.
        self._originals: dict[int, Any] = {}
        #: The arrays that got no stand-in.
        self._unlifted: list[Any] = []

        def lifted(given: Any) -> Any:
            value = lift(given)
            if type(value) in LAZY:
                self.lazies.append(value)
                if value is not given:
                    self._originals[id(value)] = given
            elif issubclass(type(value), np.ndarray):
                self._unlifted.append(value)
            return value

        self.given = tuple(args), dict(keywords)
        self.args = map_arguments(lifted, object, tuple(args))
        self.keywords = map_arguments(lifted, object, dict(keywords)) if keywords else {}
        self.cells = [x._cell for x in self.lazies]
        self.targets = written(function, self.args, self.keywords)
        #: What the rule got for each cell.
        self.inners: dict[Cell, Any] = {}
        self._link: Callable[[Any, Any], Any] | None = None
        # A wf. function lays its results out as it likes.
        asked, arrays = None if is_own(function) else function, (*self.cells, *self._unlifted)
        self._miniature = Miniature(asked, self.args, self.keywords, arrays)

    def as_given(self, lazy: Lazy) -> Any:
        return self._originals.get(id(lazy), lazy)

    def run_rule(self, recording: Recording) -> Any:
        def inner(lazy: Lazy) -> Any:
            cell = lazy._cell
            if isinstance(cell.value, np.generic) or (is_masked(cell.value) and not cell.ndim):
                return cell.value
            if cell not in self.inners:
                self.inners[cell] = recording.inner(cell)
            # float8 is traced as float32, yet a cast to that gives a new array.
            return self.inners[cell].__copy__() if is_float8(cell.dtype) else self.inners[cell]

        args, keywords = map_arguments(inner, Lazy, (self.args, self.keywords))
        self._refuse_what_layouts_decide()
        if is_own(self.function):
            # Whether its results have a mask follows from whether these have.
            for x in self.inners.values():
                if type(x) is Masked:
                    decided(x)
        run = self._run_masked_rule if self._is_numpy_mas() else self._run_plain_rule
        return run(args, keywords)

    def _refuse_what_layouts_decide(self) -> None:
        if self.name == "view" and self._miniature.has_swapped:
            raise cannot_compile("a view of a byte-swapped array", "Take it before the call.")
        if self.function is operator.setitem:
            target, key, value = self.args
        elif self.function is np.copyto and len(self.args) > 1:
            target, key, value = self.args[0], ..., self.args[1]
        else:
            return
        whole = self.inners.get(target._cell) if type(target) in LAZY else None
        if isinstance(whole, Traced) and type(value) in LAZY:
            key = map_arguments(lambda x: self.inners.get(x._cell, x._cell.value), Lazy, key)
            if layouts.overlaps_unevenly(target._cell, whole, key, value._cell):
                raise cannot_compile(
                    "an assignment between lines of one array that have different strides",
                    "Call .copy() on the value.",
                )

    def _is_numpy_mas(self) -> bool:
        """Whether numpy.ma gives the step its meaning. pandas's missing values are masks too."""
        if "numpy.ma" not in sys.modules or is_own(self.function):
            return False
        operands = [x.inner if x.value is None else x.value for x in self.cells] + self._unlifted
        others = (x for x in operands if type(x) is not Traced and type(x) is not np.ndarray)
        if not (any(map(is_masked, others)) or ma.is_of_ma(self.function)):
            return False
        are_numpys = all(issubclass(x.kind, np.ndarray | np.generic) for x in self.cells)
        others = (x for x in (*self.args, *self.keywords.values()) if type(x) not in LAZY)
        return are_numpys and not any(map(library_of, others)) and not scipy.rule_for(self.function)

    def _run_masked_rule(self, args: Any, keywords: Any) -> Any:
        for cell, x in self.inners.items():
            if type(x) is Filtered:
                raise x.refusal
            if is_masked(cell.value):
                require_ordinary(cell.value)
        method = self.name if type(self.function) is Method else None
        result = ma.call(self.function, method, self._run_plain_rule, args, keywords)
        # As in numpy.ma, reading the default fill value stores it in the array.
        for cell, x in self.inners.items():
            if is_masked(cell.value) and cell.value._fill_value is None:
                cell.value._fill_value = x.options.fill_value
        if type(result) is Linked:
            result, self._link = result
        return result

    def _run_plain_rule(self, args: Any, keywords: Any) -> Any:
        function, rule = self.function, _rule_for(self.function)
        if self.name in _LOOK_UPS and len(args) > 1 and type(args[0]) is np.ndarray:
            args = (_as_table(*args[:2]), *args[1:])
        if function is operator.getitem and (selected := filtered.filter_by(*args)):
            return selected
        if function is operator.setitem and type(args[2]) is Filtered:
            return filtered.assign(*args)
        has_filter = any(type(x) is Filtered for x in self.inners.values())
        if has_filter and function not in conversions.BUILTINS:
            return filtered.apply(rule, self.name, args, keywords)
        if rule is function:
            return rule(*args, **keywords)
        return call_as_numpy(self.name, rule, args, keywords)

    def undoing_on_error(self, check: Callable[[], None], writes: list[tuple[Node, Node]]) -> None:
        """Runs the step's checks. `writes` has each value that it stored, and the one before."""
        try:
            check()
        except Exception:
            inners = [self.inners.get(x._cell) for x in self.targets if type(x) in LAZY]
            roots = [part.root for x in inners for part in parts_of(x)]
            for (after, before), root in itertools.product(reversed(writes), roots):
                if root.node is after:
                    root.store(before)
            raise

    def base_of(self, result: Any) -> Cell | None:
        """The operand whose memory a rule's result shares."""
        if isinstance(result, Traced):
            roots = {id(part.root) for part in parts_of(result)}
            for cell, inner in self.inners.items():
                if isinstance(inner, Traced) and any(id(x.root) in roots for x in parts_of(inner)):
                    return cell
        return None

    def wrapped(self, results: Any, recording: Recording) -> Any:
        """A rule's results, with a stand-in for each traced array."""
        places = itertools.count()

        def wrap(result: Any) -> Any:
            place, base = next(places), self.base_of(result)
            kind = self._kind_of(result, base)
            for lazy in self.lazies:
                if lazy._cell in self.inners and self.inners[lazy._cell] is result:
                    is_same = kind is lazy._cell.kind or result.ndim
                    if is_same and not self._miniature.converts(lazy, place):
                        return self.as_given(lazy)
                    result, base = result.__copy__(), None
            cell = Cell(self._owner, kind, result.dtype, _rank(result))
            cell.inner = result
            if not recording.is_numpys or type(result) is Labels:
                cell.strides = None if cell.ndim else ()
            elif base:
                strides = layouts.strides_of(base)
                cell.strides = layouts.strides_of_view(result, self.inners[base], strides)
                is_native = base.dtype.isnative or not issubclass(kind, np.ndarray)
                cell.dtype = cell.dtype if is_native else cell.dtype.newbyteorder()
            elif issubclass(kind, np.ndarray):
                self._miniature.lay_out(cell, place)
            # NumPy could not repeat the writes to a mask that `view(MaskedArray)` made.
            has_own_mask = self._owner.is_strict and self.name == "view" and is_masked(result)
            if base and issubclass(kind, np.ndarray) and recording.is_numpys and not has_own_mask:
                given = map_arguments(lambda x: x._cell, Lazy, (self.args, self.keywords))
                cell.view = ViewStep(base, self.function, given[0], given[1], place)
            elif self._link and recording.is_numpys and self.args and type(self.args[0]) in LAZY:
                cell.view = self._linked(cell, self._link)
            return recording.add(cell)

        return map_arguments(wrap, (Traced, Labels, Filtered), results)

    def _linked(self, cell: Cell, link: Callable[[Any, Any], Any]) -> ViewStep:
        """Makes the cell a view of its operand, and of a twin whose value the kernels compute."""
        twin = Cell(self._owner, cell.kind, cell.dtype, cell.ndim)
        twin.inner, twin.strides = cell.inner, cell.strides
        source = self.args[0]._cell
        # Only the mask's first owner need be computed.
        if source.view and source.view.function is with_mask_of and link is not data_if_clear:
            source = source.view.base
        return ViewStep(source, link, (twin, source), {}, 0, is_link=True)

    def _kind_of(self, result: Any, base: Cell | None) -> type:
        """The class that the result would have without `fuse`."""
        for cell in self.cells:
            if not issubclass(cell.kind, np.ndarray | np.generic):
                return cell.kind
        if self.function in (any, all, np.allclose, np.array_equal):
            return bool
        if _rank(result) or getattr(result, "is_0d_array", False):
            return np.ma.MaskedArray if is_masked(result) else np.ndarray
        is_of_array = bool(self.cells) and self.cells[0].kind is np.ndarray
        makes_array = self.name in _MAKE_ARRAYS or self.function is np.copy
        if makes_array or (is_of_array and (base or self.name in _KEEP_CLASS)):
            return np.ndarray
        # Whether einsum gives a 0-d array depends on NumPy's version and on the path it finds.
        if self.name == "einsum" and "optimize" in self.keywords and self._miniature.gives_array():
            return np.ndarray
        scalar: type = result.dtype.type
        return scalar


def _rank(result: Any) -> int:
    """A result's `ndim`. Labels that are looked up after the kernels count as 1-D."""
    return 1 if type(result) is Labels and result.key is not None else int(result.ndim)
