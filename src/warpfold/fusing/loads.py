"""Lets arguments, globals and attributes into a call that is being taped, each behind a test.

The call runs on copies of its functions and containers, so it can reach nothing by another way.
"""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import operator
import types
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from warpfold.arrays.groups import Groups
from warpfold.fusing import purity
from warpfold.fusing.standins import ARITHMETIC, COMPARISONS, UNARY, LazyArray, LazyForeign
from warpfold.fusing.tape import MOST_CONSTANT_BYTES, Tape, is_numbers
from warpfold.fusing.trust import can_follow, may_do_anything
from warpfold.graph.dtypes import Array
from warpfold.reducers.custom import Reducer
from warpfold.staging.remembered import foreign_slot

FLOATS = (float, np.float32, np.float64)
#: A longer container costs more to test than its items are likely to save.
MOST_ITEMS = 1024
_UNSET = object()
_REDUCER_PARTS = tuple(x.name for x in dataclasses.fields(Reducer))


class Opaque:
    """Stands for a module or an object. The hooks give its attributes, and all else gives up."""

    __slots__ = ("_loads",)

    def __init__(self, loads: Loads) -> None:
        object.__setattr__(self, "_loads", loads)

    def __getattribute__(self, name: str) -> Any:
        """A reducer's functions run inside a rule, with no hooks, and may use a module."""
        loads: Loads = object.__getattribute__(self, "_loads")
        if type(loads._hidden[id(self)][1]) is not types.ModuleType:
            loads._tape.give_up()
        return loads._attribute(self, name, lambda getter: getter)

    def _give_up(self, *args: Any, **keywords: Any) -> NoReturn:
        loads: Loads = object.__getattribute__(self, "_loads")
        loads._tape.give_up()


_METHODS = """call bool len iter next reversed contains getitem setitem delitem hash
repr str format int float complex index round trunc floor ceil divmod rdivmod enter exit
instancecheck subclasscheck setattr"""
for _name in (*_METHODS.split(), *UNARY, *COMPARISONS, *ARITHMETIC, *(f"r{x}" for x in ARITHMETIC)):
    setattr(Opaque, f"__{_name}__", Opaque._give_up)


def attribute_of(opaque: Opaque, name: str, resolve: Callable[[Any], Any]) -> Any:
    """Reads an attribute, and tests it in the shortcut. `resolve` follows a property's getter."""
    return object.__getattribute__(opaque, "_loads")._attribute(opaque, name, resolve)


def store_again(opaque: Opaque, name: str, value: Any) -> None:
    """Sets an attribute to the array that it holds, as `self.w -= step` does."""
    object.__getattribute__(opaque, "_loads")._store_again(opaque, name, value)


def is_readable(holder: Any, name: str) -> bool:
    """Whether an attribute of anything but an `Opaque` needs no test in the shortcut."""
    kind = type(holder)
    if kind is Groups:
        return name == "codes"
    if kind is Reducer:
        return name in _REDUCER_PARTS
    is_tuple_class = kind is type and issubclass(holder, tuple)
    if kind is types.FunctionType or is_tuple_class or hasattr(kind, "__fused__"):
        return False
    is_field = issubclass(kind, tuple) and name in getattr(kind, "__match_args__", ())
    return is_field or kind is LazyForeign or name in purity.ATTRIBUTES


class Loads:
    def __init__(self, tape: Tape, has_changed: Callable[[Any], bool]) -> None:
        """`has_changed` is asked of each float in turn, to find those that should be variables."""
        self._tape, self._writer, self._has_changed = tape, tape.writer, has_changed
        #: The name of each function, container and object, the thing, and what stands for it.
        self._entered: dict[int, tuple[str, Any, Any]] = {}
        #: The name and the thing behind each `Opaque`, and the attributes that have been read.
        self._hidden: dict[int, tuple[str, Any, dict[str, Any]]] = {}
        #: Each copy of a list or a dict, and what it held at first.
        self._copies: dict[int, tuple[Any, list[Any]]] = {}
        #: Whether a function that has entered might catch an error.
        self.has_handlers = False

    def clear(self) -> None:
        """Breaks the cycles among copied functions, which would keep the arguments alive."""
        for _, _, copy in self._entered.values():
            if type(copy) is types.FunctionType:
                copy.__globals__.clear()
        vars(self).clear()

    def is_copy(self, container: Any) -> bool:
        return id(container) in self._copies

    def are_unchanged(self) -> bool:
        pairs = ((_contents(x), before) for x, before in self._copies.values())
        return all(len(x) == len(y) and all(map(operator.is_, x, y)) for x, y in pairs)

    def guard_reducers(self) -> None:
        """Tests that no function has an attribute for a reducer to read unseen."""
        entered, writer = self._entered.values(), self._writer
        if not any(type(value) is Reducer for _, value, _ in entered):
            return
        for name, value, copy in entered:
            if type(copy) is types.FunctionType:
                if vars(value):
                    self._tape.give_up()
                writer.require(f"not {name}.__dict__")

    def admit(self, expression: str, value: Any) -> Any:
        """Tests the value that `expression` gives, and returns what the function gets for it."""
        tape, writer, kind = self._tape, self._writer, type(value)
        if kind in FLOATS and self._has_changed(value):
            return tape.number(expression, value)
        if purity.is_immutable(value):
            writer.require_like(expression, value)
            return value
        if is_numbers(value) and self._is_constant(value):
            name = tape.hold(value)
            state = f"{writer.name(_state_of)}({name}) == {writer.name(_state_of(value))}"
            writer.require(f"{expression} is {name} and {state}")
            return value
        if is_numbers(value) or foreign_slot(value):
            return tape.given(expression, value)
        if id(value) in self._entered:
            name, _, entered = self._entered[id(value)]
            writer.require(f"{expression} is {name}")
            return entered
        if kind in (tuple, list, dict) or purity.is_record(kind):
            return self._container(writer.let(expression), value)
        if kind is Groups:
            return self._groups(writer.let(expression), value)
        if kind is types.MethodType or (hasattr(kind, "__fused__") and hasattr(value, "__self__")):
            name = writer.let(expression)
            writer.require_kind(name, value)
            function = self.admit(f"{name}.__func__", value.__func__)
            return types.MethodType(function, self.admit(f"{name}.__self__", value.__self__))
        if value is BaseException:
            tape.give_up()  # Its handler would catch the end of the taping.
        is_known = purity.is_pure_library_function(value)
        # An `except` takes nothing but the class itself. A call of one is not followed.
        is_known |= isinstance(value, type) and issubclass(value, BaseException)
        if is_known or kind is types.ModuleType or isinstance(value, type):
            writer.require(f"{expression} is {(name := writer.name(value))}")
            return value if is_known else self._opaque(name, value)
        # A test of its identity would keep it alive, with any array that it holds.
        writer.require_kind(name := writer.let(expression), value)
        return self._by_parts(name, value)

    def _groups(self, name: str, groups: Groups) -> Groups:
        """A copy with a stand-in for its codes. Its keys are not tested, so none may be read."""
        self._writer.require_kind(name, groups)
        self._writer.require(f"len({name}) == {len(groups)}")
        copy = object.__new__(Groups)
        vars(copy).update(vars(groups), codes=self.admit(f"{name}.codes", groups.codes))
        self._entered[id(groups)] = name, groups, copy
        return copy

    def _is_constant(self, array: Array) -> bool:
        """Whether it is a small index or mask that the function holds, which rules may read."""
        is_passed = self._tape.name_of(array) or self._tape.is_argument(array)
        held = max(array.nbytes, getattr(array.base, "nbytes", 0))
        return not is_passed and array.dtype.kind in "biu" and held <= MOST_CONSTANT_BYTES

    def _by_parts(self, name: str, value: Any) -> Any:
        """Admits a function or an object by what it holds, and not by its identity."""
        kind, writer = type(value), self._writer
        if hasattr(kind, "__fused__"):
            writer.require(f"{name}._options == {writer.name(value._options)}")
            return value.around(self.admit(f"{name}.__wrapped__", value.__wrapped__))
        if kind is functools.partial:
            parts = ((f"{name}.{x}", getattr(value, x)) for x in ("func", "args", "keywords"))
            function, args, keywords = (self.admit(*part) for part in parts)
            return functools.partial(function, *args, **keywords)
        if kind is Reducer:
            if not purity.needs_no_hooks(tuple(vars(value)[x] for x in _REDUCER_PARTS)):
                self._tape.give_up()
            copy = object.__new__(Reducer)
            self._entered[id(value)] = name, value, copy
            vars(copy).update(
                {x: self.admit(f"{name}.{x}", vars(value)[x]) for x in _REDUCER_PARTS}
            )
            return copy
        if can_follow(value):
            code = value.__code__
            if not (found := purity.survey(code, frozenset(code.co_freevars))).is_impure:
                self.has_handlers |= found.has_handlers
                return self._function(name, value, found.global_names)
        if callable(value) and not _is_plain_object(value):  # It may be compared with a pure one.
            writer.require(f"{name} is {writer.name(value)}")
        return self._opaque(name, value)

    def _opaque(self, name: str, value: Any) -> Opaque:
        opaque = Opaque(self)
        self._entered[id(value)] = name, value, opaque
        self._hidden[id(opaque)] = name, value, {}
        return opaque

    def _container(self, name: str, value: Any) -> Any:
        writer, kind = self._writer, type(value)
        if len(value) > MOST_ITEMS or (kind is dict and not all(map(purity.is_immutable, value))):
            self._tape.give_up()
        writer.require_kind(name, value)
        writer.require(f"len({name}) == {len(value)}")
        if issubclass(kind, tuple):
            items = (self.admit(f"{name}[{at}]", x) for at, x in enumerate(value))
            return getattr(kind, "_make", tuple)(items)
        copy = kind()
        self._entered[id(value)] = name, value, copy
        if kind is dict:
            writer.require_like(writer.let(f"tuple({name})"), tuple(value))
            copy.update({x: self.admit(f"{name}[{writer.name(x)}]", y) for x, y in value.items()})
        else:
            copy += [self.admit(f"{name}[{at}]", x) for at, x in enumerate(value)]
        self._copies[id(copy)] = copy, _contents(copy)
        return copy

    def _function(self, name: str, function: Any, global_names: tuple[str, ...]) -> Any:
        writer, names = self._writer, {"__name__": function.__globals__.get("__name__")}
        cells = tuple(types.CellType() for _ in function.__closure__ or ())
        copy = types.FunctionType(function.__code__, names, function.__name__, None, cells)
        for other, known, _ in self._entered.values():
            if type(known) is types.FunctionType and known.__code__ is function.__code__:
                writer.require(f"{name} is not {other}")
        self._entered[id(function)] = name, function, copy
        writer.require(f"{name}.__code__ is {writer.name(function.__code__)}")
        writer.require(f"{name}.__globals__ is {writer.name(function.__globals__)}")
        copy.__defaults__ = self.admit(f"{name}.__defaults__", function.__defaults__)
        copy.__kwdefaults__ = self.admit(f"{name}.__kwdefaults__", function.__kwdefaults__)
        for at, own in enumerate(function.__closure__ or ()):
            try:
                expression = f"{name}.__closure__[{at}].cell_contents"
                cells[at].cell_contents = self.admit(expression, own.cell_contents)
            except ValueError:  # The variable is not set.
                self._tape.give_up()
        for key in global_names:
            for space in (function.__globals__, function.__builtins__):
                if key in space:
                    names[key] = self.admit(f"{writer.name(space)}[{writer.name(key)}]", space[key])
                    break
                writer.require(f"{writer.name(key)} not in {writer.name(space)}")
        return copy

    def _attribute(self, opaque: Opaque, key: str, resolve: Callable[[Any], Any]) -> Any:
        (name, holder, known), writer = self._hidden[id(opaque)], self._writer
        is_module = type(holder) is types.ModuleType
        if not (is_module or _is_plain_object(holder)):
            self._tape.give_up()
        classes = () if is_module else type(holder).__mro__
        member = next((vars(x)[key] for x in classes if key in vars(x)), _UNSET)
        if type(member) is property:
            kind, fget = writer.name(type(holder)), member.fget
            return resolve(self.admit(f"getattr({kind}, {writer.name(key)}).fget", fget))(opaque)
        if key not in known:
            is_stored = key in getattr(holder, "__dict__", ()) and not hasattr(member, "__set__")
            is_simple = type(member) in _BINDING or hasattr(member, "__fused__")
            is_simple |= not hasattr(type(member), "__get__")
            look_up = getattr(type(holder), "__getattr__", None)
            is_stored |= member is _UNSET and look_up is not None and not may_do_anything(look_up)
            value = _UNSET
            if is_stored or (is_simple and member is not _UNSET):
                with contextlib.suppress(AttributeError):  # A slot may be empty.
                    value = getattr(holder, key)
            if value is _UNSET:
                self._tape.give_up()
            if is_numbers(value):  # For `_store_again`, whose own test would follow a write.
                writer.require(
                    f"type({name}).__setattr__ is {writer.name(type(holder).__setattr__)}"
                )
            known[key] = self.admit(f"getattr({name}, {writer.name(key)})", value)
        return known[key]

    def _store_again(self, opaque: Opaque, key: str, value: Any) -> None:
        (name, holder, known), writer = self._hidden[id(opaque)], self._writer
        kind = type(holder)
        is_usual = kind.__setattr__ in _USUAL_STORES and key in getattr(holder, "__dict__", ())
        is_usual &= not any(hasattr(vars(x).get(key), "__set__") for x in kind.__mro__)
        if not (is_usual and type(value) is LazyArray and known.get(key) is value):
            self._tape.give_up()
        # Another object may have it only from its class so far.
        writer.add(f"setattr({name}, {writer.name(key)}, {self._tape.spelled(value)[0]})")


_USUAL_STORES: tuple[Any, ...] = (object.__setattr__, types.SimpleNamespace.__setattr__)
_BINDING = (types.FunctionType, types.MemberDescriptorType, staticmethod)


def _is_plain_object(value: Any) -> bool:
    """Whether it is of a class written in Python, whose attributes are looked up as usual."""
    kind: Any = type(value)
    is_written = kind is types.SimpleNamespace or bool(kind.__flags__ & _HEAP_TYPE)
    is_usual = kind is types.SimpleNamespace or kind.__getattribute__ is object.__getattribute__
    return is_written and is_usual and not hasattr(kind, "__fused__")


_HEAP_TYPE = 1 << 9


def _contents(container: Any) -> list[Any]:
    return [*container, *container.values()] if type(container) is dict else container.copy()


def _state_of(array: Array) -> tuple[Any, ...]:
    return array.shape, array.strides, array.dtype, array.tobytes()
