"""One step as a rule sees it: its operands as tables, and pandas's answer on models of them."""

from __future__ import annotations

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from warpfold.fusing.session import Session
from warpfold.fusing.standins import Keywords, LazyScalar, Method, map_arguments
from warpfold.fusing.trust import holds_no_array
from warpfold.interop.pandas.pending import LABELLED, known, pending_table, stand_in
from warpfold.interop.pandas.tables import Block, Refused, Table, is_number_dtype, table_of

#: Takes the `Call` and then the step's arguments, with a `Table` for each Series or DataFrame.
Rule = Callable[..., Any]
OPTIONS = "with these arguments"
UNEQUAL = "between different labels"

_signature = functools.cache(inspect.signature)


class Rejected(Exception):
    """pandas has an error for the step, or nothing to compute."""


class _Slower(Refused):
    remedy = "Nothing: pandas's own is faster."


@contextlib.contextmanager
def asking_pandas() -> Iterator[None]:
    try:
        yield
    except Exception:
        raise Rejected from None


class Call:
    def __init__(
        self, session: Session, function: Any, args: Sequence[Any], keywords: Keywords
    ) -> None:
        """A method's arguments get their names, which are the same for a Series and a frame."""
        if type(function) is Method:
            args, keywords = args[:1], _named(function.name, args, keywords)
        self.session, self.function = session, function
        self._originals: dict[int, Any] = {}
        #: What pandas is given for each table and array, by its id.
        self.models: dict[int, Any] = {}
        self.args = [self.operand(x) for x in args]
        self.keywords = {name: self.operand(x) for name, x in keywords.items()}

    def operand(self, value: Any) -> Any:
        """A table for a Series or DataFrame, and the value of a scalar that has one."""
        if type(known(value)) in LABELLED or pending_table(value):
            table = pending_table(value) or table_of(known(value))
            if not (len(table.index) and table.width):
                raise Rejected
            self._originals[id(table)] = value
            return table
        return known(value) if type(value) is LazyScalar else value

    def given(self, operand: Any) -> Any:
        """What the function passed for it."""
        return self._originals[id(operand)] if type(operand) is Table else operand

    def run(self, rule: Rule) -> Any:
        try:
            _signature(rule).bind(self, *self.args, **self.keywords)
        except TypeError:
            self.ask()
            raise Refused(OPTIONS) from None
        result = rule(self, *self.args, **self.keywords)
        return stand_in(self.session, result) if type(result) is Table else result

    def step(self, function: Any, /, *args: Any, **keywords: Any) -> Any:
        """Takes another step, as the function might have. A string names a method."""
        function = Method(function) if type(function) is str else function
        named = {name: self.given(x) for name, x in keywords.items()}
        return self.session.apply(function, [*map(self.given, args)], named)

    def ask(self, **changes: Any) -> Any:
        """What pandas gives for models of the operands, and these other keywords."""
        args = [*map(self._model, self.args)]
        keywords = {name: self._model(x) for name, x in {**self.keywords, **changes}.items()}
        with asking_pandas():
            return self.function(*args, **keywords)

    def _model(self, value: Any) -> Any:
        if type(value) is Table and id(value) not in self.models:
            self.models[id(value)] = value.model()
        if id(value) in self.models:
            return self.models[id(value)]
        return map_arguments(_model_of_constant, object, value)

    def like(self, x: Table, model: Any, blocks: Iterable[Block]) -> Table:
        """A result with x's rows, and the model's other labels."""
        is_shared = model.index is self.models[id(x)].index
        return x.labelled_as(
            model, index=x.index if is_shared else x.index.view(), blocks=[*blocks]
        )

    def require_same_rows(self, x: Table, other: Table) -> None:
        masks = [
            self.session.recording.inner(t.kept._cell) for t in (x, other) if t.kept is not None
        ]
        is_same_mask = not masks or (len(masks) == 2 and masks[0].node is masks[1].node)
        if not (is_same_mask and are_same(x.index, other.index)):
            raise Refused(UNEQUAL)

    def prefer_pandas(self, refusal: str) -> None:
        """For a step that would be slower compiled. Under `strict` it compiles all the same."""
        if not self.session.is_strict:
            raise _Slower(refusal)

    def holds(self, condition: Any) -> bool:
        """Computes one on which a dtype or an error depends. As for a shape, `strict` allows it."""
        return bool(self.session.real(condition))


def _model_of_constant(value: Any) -> Any:
    if type(value) is LazyScalar:
        return value.dtype.type(1)
    require(holds_no_array(value))
    return value


def _named(name: str, args: Sequence[Any], keywords: Keywords) -> dict[str, Any]:
    try:
        bound = _signature(getattr(args[0].__class__, name)).bind(*args, **keywords)
    except (AttributeError, TypeError):
        raise Rejected from None
    _, *given = bound.arguments.items()
    named = dict(given)
    if "args" in named:
        raise Refused(OPTIONS)
    others = named.pop("kwargs", {})
    return {**named, **others}


def are_same(one: pd.Index, other: pd.Index) -> bool:
    """Whether aligning them would change nothing, not even a name."""
    return one is other or bool(one.identical(other))


def is_scalar(value: Any) -> bool:
    """Whether it is a number that kernels take, real or pending."""
    if type(value) is LazyScalar or isinstance(value, np.generic):
        return is_number_dtype(value.dtype) and value.__class__ is not bool
    return type(value) in (bool, float) or (type(value) is int and abs(value) < 2**63)


def is_array(value: Any) -> bool:
    return value.__class__ is np.ndarray and is_number_dtype(value.dtype)


def axis_number(axis: Any) -> int:
    """pandas is asked whether it is one."""
    if type(axis) not in (int, str, type(None)):
        raise Refused(OPTIONS)
    return int(axis in (1, "columns"))


def require(condition: Any, refusal: str = OPTIONS) -> None:
    if not condition:
        raise Refused(refusal)
