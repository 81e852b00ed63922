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
from warpfold.graph.dtypes import Array
from warpfold.interop.pandas.pending import LABELLED, pending_table, stand_in
from warpfold.interop.pandas.tables import Block, Table, is_number_dtype, table_of
from warpfold.interop.steps import ARGUMENTS, Refused, known, require

#: Takes the `Call` and then the step's arguments, with a `Table` for each Series or DataFrame.
Rule = Callable[..., Any]
UNEQUAL, DTYPES = "between different labels", "of these dtypes"

_signature = functools.cache(inspect.signature)


class Rejected(Exception):
    """pandas raises for the step, or has nothing to compute. It runs there, even under `strict`."""


@contextlib.contextmanager
def asking_pandas() -> Iterator[None]:
    try:
        yield
    except Exception:
        raise Rejected from None


class Call:
    """A step. A method's arguments all become keywords, named alike for a Series and a frame."""

    def __init__(
        self, session: Session, function: Any, args: Sequence[Any], keywords: Keywords
    ) -> None:
        if type(function) is Method:
            args, keywords = args[:1], _named(function.name, args, keywords)
        self.session, self.function = session, function
        self._originals: dict[int, Any] = {}
        #: What pandas is given for each table and array, by its id.
        self.models: dict[int, Any] = {}
        self.args = [self.operand(x) for x in args]
        self.keywords = {name: self.operand(x) for name, x in keywords.items()}

    def operand(self, value: Any) -> Any:
        """What a rule gets for an argument: a `Table` for a Series or DataFrame."""
        if type(known(value)) in LABELLED or pending_table(value):
            table = pending_table(value) or table_of(known(value))
            if not (len(table.index) and table.width):
                raise Rejected
            self._originals[id(table)] = value
            return table
        return known(value) if type(value) is LazyScalar else value

    def given(self, operand: Any) -> Any:
        """The reverse of `operand`: what the fused function passed."""
        return self._originals[id(operand)] if type(operand) is Table else operand

    def run(self, rule: Rule) -> Any:
        try:
            _signature(rule).bind(self, *self.args, **self.keywords)
        except TypeError:
            self.ask()
            raise Refused(ARGUMENTS) from None
        result = rule(self, *self.args, **self.keywords)
        return stand_in(self.session, result) if type(result) is Table else result

    def step(self, function: Any, /, *args: Any, **keywords: Any) -> Any:
        """Takes another step, as if the fused function had. A string names a method."""
        function = Method(function) if type(function) is str else function
        named = {name: self.given(x) for name, x in keywords.items()}
        return self.session.apply(function, [*map(self.given, args)], named)

    def ask(self, **changes: Any) -> Any:
        """Runs the step in pandas, on models of the operands and with these keywords changed."""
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
        require(is_same_mask and are_same(x.index, other.index), UNEQUAL)

    def prefer_pandas(self, refusal: str) -> None:
        """Refuses a step that would be no faster compiled, except under `strict`."""
        if not self.session.is_strict:
            raise Refused(refusal, "Nothing: pandas's own is at least as fast.")

    def holds(self, condition: Any) -> bool:
        """Computes a condition on which a dtype or an error depends. `strict` allows that."""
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
    require("args" not in named)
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


def is_number_array(value: Any) -> bool:
    return value.__class__ is np.ndarray and is_number_dtype(value.dtype)


def axis_number(axis: Any) -> int:
    """1 for the columns, and else 0. An invalid axis is left for `Call.ask` to reject."""
    require(type(axis) in (int, str, type(None)))
    return int(axis in (1, "columns"))


def number_dtypes(model: Any) -> Array:
    """The dtype of each column of pandas's answer. Refuses the step unless all are numbers."""
    dtypes = np.array([model.dtype] if model.ndim == 1 else model.dtypes)
    require(all(map(is_number_dtype, set(dtypes))), DTYPES)
    return dtypes
