"""One call on stand-ins: its rule, and the stand-ins for what that gives."""

from __future__ import annotations

import itertools
import operator
import sys
import types
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from warpfold.arrays.libraries import library_of
from warpfold.frontends import scipy
from warpfold.frontends.ma import table as ma
from warpfold.frontends.ma.elementwise import with_mask_of
from warpfold.frontends.ma.making import data_if_clear
from warpfold.frontends.ma.operands import Linked
from warpfold.frontends.numpy import conversions, filtered
from warpfold.frontends.numpy.filtered import Filtered
from warpfold.fusing import layouts
from warpfold.fusing.effects import name_of, written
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
from warpfold.tracing.errors import call_as_numpy, cannot_compile
from warpfold.tracing.indices import is_basic
from warpfold.tracing.labels import Labels
from warpfold.tracing.traced import Traced, is_masked

OUTSIDE = "Return what it needs from the fused function, and apply it to the result."

_CONVERSIONS = frozenset(("asarray", "asanyarray", "array"))
#: Where their result has no axes, it is a 0-d array and not a scalar.
_MAKE_ARRAYS = _CONVERSIONS | {"where", "broadcast_to", "zeros_like", "ones_like", "full_like"}
#: They give a 0-d array for one, and a scalar for a scalar.
_KEEP_CLASS = frozenset(("astype", "copy", "__copy__", "reshape", "squeeze", "transpose"))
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


class Step:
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

        #: Whether an operand is a masked array, and whether one is another library's array.
        self._has_masked = self._has_foreign = self._has_swapped = False
        self._unlifted: list[Any] = []
        self._miniatures: Any = None

        def lifted(given: Any) -> Any:
            value = lift(given)
            kind = value._cell.kind if type(value) in LAZY else type(value)
            if kind is not np.ndarray:
                self._note_class(value, kind)
            if type(value) in LAZY or isinstance(value, np.ndarray):
                self._has_swapped |= not value.dtype.isnative
            if issubclass(type(value), np.ndarray):
                self._unlifted.append(value)
            if type(value) in LAZY:
                self.lazies.append(value)
                if value is not given:
                    self._originals[id(value)] = given
            return value

        self.given = tuple(args), dict(keywords)
        self.args = map_arguments(lifted, object, tuple(args))
        self.keywords = map_arguments(lifted, object, dict(keywords)) if keywords else {}
        self.cells = [x._cell for x in self.lazies]
        self.targets = written(function, self.args, self.keywords)
        #: What the rule got for each cell.
        self.inners: dict[Cell, Any] = {}
        self._link: Callable[[Any, Any], Any] | None = None

    def _note_class(self, value: Any, kind: type) -> None:
        if issubclass(kind, np.dtype):
            self._has_swapped |= not value.isnative
        elif not issubclass(kind, np.ndarray | np.generic):
            self._has_foreign |= type(value) in LAZY or bool(library_of(value))
        elif hasattr(kind, "filled") or (type(value) in LAZY and is_masked(value._cell.inner)):
            self._has_masked = True

    def as_given(self, lazy: Lazy) -> Any:
        return self._originals.get(id(lazy), lazy)

    def run_rule(self, recording: Recording) -> Any:
        def inner(lazy: Lazy) -> Any:
            cell = lazy._cell
            if isinstance(cell.value, np.generic) or (is_masked(cell.value) and not cell.ndim):
                return cell.value
            if cell not in self.inners:
                self.inners[cell] = recording.inner(cell)
            return self.inners[cell]

        function = self.function
        args, keywords = map_arguments(inner, Lazy, (self.args, self.keywords))
        self._refuse_what_layouts_decide(args)
        is_ma = (self._has_masked and not is_own(function)) or ma.is_of_ma(function)
        if not is_ma or self._has_foreign or scipy.rule_for(function):
            return self._run_plain_rule(args, keywords)
        for x in self.inners.values():
            if type(x) is Filtered:
                raise x.refusal
        method = self.name if type(function) is Method else None
        result = ma.call(function, method, self._run_plain_rule, args, keywords)
        for cell, x in self.inners.items():
            if is_masked(cell.value) and cell.value._fill_value is None:
                cell.value._fill_value = x.options.fill_value
        if type(result) is Linked:
            result, self._link = result
        return result

    def _run_plain_rule(self, args: Any, keywords: Any) -> Any:
        function, rule = self.function, _rule_for(self.function)
        if function is operator.getitem and (selected := filtered.filter_by(*args)):
            return selected
        if function is operator.setitem and type(args[2]) is Filtered:
            return filtered.assign(*args)
        has_filter = any(type(x) is Filtered for x in self.inners.values())
        if has_filter and function not in conversions.BUILTINS:
            return filtered.apply(rule, self.name, args, keywords)
        return (
            call_as_numpy(self.name, rule, args, keywords)
            if rule is not function
            else rule(*args, **keywords)
        )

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
                    if (kind is lazy._cell.kind or result.ndim) and not self._swaps(lazy, place):
                        return self.as_given(lazy)
                    result, base = result.__copy__(), None
            cell = Cell(self._owner, kind, result.dtype, _rank(result))
            cell.inner = result
            if issubclass(kind, np.ndarray) and type(result) is not Labels and recording.is_numpys:
                self._lay_out(cell, base, place)
            else:
                cell.strides = None
            # NumPy could not repeat the writes to a mask that `view(MaskedArray)` made.
            has_own_mask = self._owner.is_strict and self.name == "view" and is_masked(result)
            if base and issubclass(kind, np.ndarray) and recording.is_numpys and not has_own_mask:
                given = map_arguments(lambda x: x._cell, Lazy, (self.args, self.keywords))
                cell.view = ViewStep(base, self.function, given[0], given[1], place)
            elif self._link and recording.is_numpys:
                cell.view = self._linked(cell, self._link)
            return recording.add(cell)

        return map_arguments(wrap, (Traced, Labels, Filtered), results)

    def _linked(self, cell: Cell, link: Callable[[Any, Any], Any]) -> ViewStep:
        """Makes the cell a view of its operand, and of a twin whose value the kernels compute."""
        twin = Cell(self._owner, cell.kind, cell.dtype, cell.ndim)
        twin.inner, twin.strides = cell.inner, cell.strides
        first = self.args[0] if self.args else next(iter(self.keywords.values()))
        source = first._cell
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
        if self.name in _MAKE_ARRAYS or (is_of_array and (base or self.name in _KEEP_CLASS)):
            return np.ndarray
        scalar: type = result.dtype.type
        return scalar

    def _lay_out(self, cell: Cell, base: Cell | None, place: int) -> None:
        """Gives a result the strides, the byte order and the flag that NumPy would give it."""
        result = cell.inner
        if base:
            strides = layouts.strides_of(base)
            cell.strides = layouts.strides_of_view(result, self.inners[base], strides)
            if not base.dtype.isnative:
                cell.dtype = cell.dtype.newbyteorder()
        elif not self._is_usual(cell):
            made, cell.strides = self._miniature(place), None if cell.ndim > 1 else ()
            if isinstance(made, np.ndarray) and made.ndim == cell.ndim:
                cell.dtype = cell.dtype if made.dtype.isnative else cell.dtype.newbyteorder()
                cell.is_writeable = made.flags.writeable
                shape, order = layouts.shape_at_most(cell), layouts.order_of(made.strides)
                strides = layouts.dense(shape, order)
                cell.strides = () if layouts.follows(strides, shape, "C") else strides

    def _is_usual(self, cell: Cell) -> bool:
        """Whether the result is surely in C order and native byte order."""
        if (
            self._has_swapped
            or self.name == "imag"
            or (self.function is getattr and self.args[1] == "imag")
        ):
            return False
        if any(type(x) is str for x in self._options) or self.function is operator.getitem:
            return cell.ndim < 2 and not any(map(_may_name_swapped, self._options))
        operands: tuple[Any, ...] = *self.cells, *self._unlifted
        return cell.ndim < 2 or all(
            layouts.follows(strides, layouts.shape_at_most(x) if type(x) is Cell else x.shape, "C")
            for x in operands
            if (strides := layouts.strides_of(x)) != ()
        )

    def _miniature(self, place: int) -> Any:
        """A wf. function lays its results out as it likes."""
        if self._miniatures is None and not is_own(self.function):
            self._miniatures = layouts.on_miniatures(self.function, self.args, self.keywords)
        made = self._miniatures
        return made[place] if isinstance(made, tuple | list) else made

    def _swaps(self, lazy: Lazy, place: int) -> bool:
        """Whether a conversion that a rule leaves out would change the byte order."""
        if not (self._has_swapped or any(map(_may_name_swapped, self._options))):
            return False
        return bool(
            getattr(self._miniature(place), "dtype", lazy.dtype).isnative != lazy.dtype.isnative
        )

    @property
    def _options(self) -> tuple[Any, ...]:
        return *self.args, *self.keywords.values()

    def _refuse_what_layouts_decide(self, args: Sequence[Any]) -> None:
        if self.name == "view" and self._has_swapped:
            raise cannot_compile("a view of a byte-swapped array", "Take it before the call.")
        is_copyto = self.function is np.copyto and len(args) > 1
        if not (is_copyto or (self.function is operator.setitem and is_basic(args[1]))):
            return
        target, value = self.args[0], self.args[1 if is_copyto else 2]
        if {type(target), type(value)} <= LAZY and target._cell.root is value._cell.root:
            if not (value.ndim and isinstance(args[0], Traced)):
                return
            written = args[0] if is_copyto else args[0][args[1]]
            given = layouts.strides_of(value._cell)
            own = layouts.strides_of_view(written, args[0], layouts.strides_of(target._cell))
            steps = [0 if x is None else x[-1] if x else 1 for x in (own, given)]
            # Along one axis and in one direction, NumPy copies in place whatever the overlap.
            is_even = steps[0] * steps[1] < 0 or (steps[0] == steps[1] and steps[0])
            if written.ndim == 1 and value.shape[-1] > 1 and not is_even:
                raise cannot_compile(
                    "an assignment between lines of one array that have different strides",
                    "Call .copy() on the value.",
                )


def _may_name_swapped(option: Any) -> bool:
    return type(option) is str and option.startswith(("<", ">"))


def _rank(result: Any) -> int:
    """Labels at positions that are yet to be found are taken for a line."""
    return 1 if type(result) is Labels and result.key is not None else int(result.ndim)
