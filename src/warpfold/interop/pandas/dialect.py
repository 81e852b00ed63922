"""pandas under `fuse`. Rules make NumPy's steps of its own, and the rest run in pandas."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.typing import ExponentialMovingWindow, Rolling

from warpfold.fusing.dialect import Dialect
from warpfold.fusing.effects import name_of
from warpfold.fusing.hooks import resolved
from warpfold.fusing.layouts import shape_at_most
from warpfold.fusing.operations import call_unknown
from warpfold.fusing.session import NO_KEYWORDS, Refusal, Session, local
from warpfold.fusing.standins import LAZY, Keywords, Method, bound_method
from warpfold.fusing.step import OUTSIDE, is_own
from warpfold.interop.pandas import (
    arrays,
    columns,
    elementwise,
    ewm,
    grouped,
    groups,
    indexing,
    quantiles,
    reductions,
    replacing,
    rolling,
    sequences,
)
from warpfold.interop.pandas.attributes import NEEDS_VALUES, attribute, from_labels
from warpfold.interop.pandas.calls import Call, Rejected, Rule
from warpfold.interop.pandas.effects import is_free, is_harmless, is_pandas_own
from warpfold.interop.pandas.expressions import with_variables
from warpfold.interop.pandas.grouped import GROUPED, GROUPING
from warpfold.interop.pandas.pending import ILOC, LABELLED, LOC, indexed_by, pending_table
from warpfold.interop.steps import Refused, as_tuple, is_ndarray_method, known, operands_of

#: By function, operator or `Method`.
RULES: dict[Any, Rule] = {
    **arrays.RULES,
    **columns.RULES,
    **elementwise.RULES,
    **indexing.RULES,
    **quantiles.RULES,
    **reductions.RULES,
    **replacing.RULES,
    **sequences.RULES,
}
#: For the methods of each of `grouped.WINDOWS`.
_WINDOW_RULES = {ExponentialMovingWindow: ewm.RULES, Rolling: rolling.RULES}
#: pandas's functions that are steps, where any other is an unknown call.
_FUNCTIONS = (pd.Series, pd.DataFrame, pd.concat, pd.isna, pd.notna, pd.eval)
_EVALUATING = (Method("query"), Method("eval"), pd.eval)
#: Pending tables share memory with real ones, which is only safe under copy-on-write.
_HAS_COPY_ON_WRITE = int(pd.__version__.partition(".")[0]) >= 3
# Recording takes up to a millisecond a step, in which pandas works on about this many elements.
_FEWEST = 1 << 18


class _Pandas(Dialect):
    rank, remedy = 3, OUTSIDE

    def apply(
        self, session: Session, function: Any, args: Sequence[Any], keywords: Keywords
    ) -> Any:
        first: Any = known(args[0]) if args else None
        if function is operator.getitem and _is_look_up(first, args[1]):
            return first[args[1]]
        told = from_labels(session, function, first) if function in (len, iter) else None
        if told is not None:
            return told
        if (
            function is operator.getitem
            and first.__class__ in GROUPED
            and columns.are_labels(args[1])
        ):
            return grouped.selected(session, first, args[1])
        if _is_among(function, GROUPING) and first.__class__ in LABELLED:
            # Its shape depends on the keys, so `strict` allows computing those.
            if (found := grouped.of_pending(session, function, args, keywords)) is not None:
                return found
            return self._in_pandas(session, function, args, keywords, None)
        if _is_among(function, _EVALUATING):
            keywords = with_variables(args, keywords)
        elif type(function) is Method and first.__class__ in LABELLED:
            if function.name == "pipe" and len(args) > 1 and callable(args[1]):
                return resolved(args[1])(args[0], *args[2:], **keywords)
            is_flat = first.__class__ is pd.DataFrame and first.columns.nlevels == 1
            if function.name == "assign" and is_flat and len(args) == 1 and _HAS_COPY_ON_WRITE:
                return columns.assign(session, args[0], keywords)
        if is_own(function) or is_free(function, args, keywords):
            return self._in_pandas(session, function, args, keywords, None)
        try:
            return _record(session, function, args, keywords)
        except Rejected:
            refusal = None
        except Refused as reason:
            refusal = f"pandas's {name_of(function).strip('_')} {reason}".strip(), reason.remedy
        is_building = _is_among(function, LABELLED)
        return self._in_pandas(session, function, args, keywords, None if is_building else refusal)

    def _in_pandas(
        self,
        session: Session,
        function: Any,
        args: Sequence[Any],
        keywords: Keywords,
        refusal: Refusal | None,
    ) -> Any:
        is_safe = _HAS_COPY_ON_WRITE and is_harmless(function, args, keywords)
        function = self.or_as_numpy(function, args, keywords)
        if not is_safe:
            session.settle()
        return session.in_library(function, args, keywords, refusal, is_harmless=is_safe)

    def attribute(self, session: Session, holder: Any, name: str) -> Any:
        kind, real = holder.__class__, known(holder)
        member = getattr(kind, name, None)
        if type(real) not in LAZY:
            if is_pandas_own(kind) or callable(member):
                return getattr(real, name)
            return session.call_unknown(getattr, (real, name))
        if callable(member) and not isinstance(member, type):
            return bound_method(holder, name)
        if kind in GROUPED and grouped.has_column(session, holder, name):
            return grouped.selected(session, holder, name)
        table = pending_table(holder)
        if table and (found := attribute(session, holder, table, name)) is not NEEDS_VALUES:
            return found
        refusal = f"pandas's {name} of a computed {kind.__name__}", OUTSIDE
        return session.in_library(getattr, (holder, name), NO_KEYWORDS, refusal, is_harmless=True)

    def store_attribute(self, session: Session, holder: Any, name: str, value: Any) -> None:
        table = pending_table(holder)
        is_label = table and name == ("name" if table.is_series else "columns")
        if table and is_label and columns.are_labels(value):
            model = table.model()
            setattr(model, name, value)
            holder._cell.foreign.become(table.labelled_as(model))
        else:
            super().store_attribute(session, holder, name, value)

    def contains(self, session: Session, holder: Any, value: Any) -> Any:
        table = pending_table(holder)
        if table and (table.kept is None or not table.is_series):
            holder = table.index if table.is_series else table.columns
        return self.apply(session, operator.contains, (holder, value), NO_KEYWORDS)

    def for_rehearsal(self, argument: Any) -> Any:
        is_labelled = isinstance(argument, LABELLED)
        return argument.copy(deep=not _HAS_COPY_ON_WRITE) if is_labelled else argument

    def resolved(self, function: Any, follow: Callable[[Any], Any]) -> Any:
        return functools.partial(_call, function) if _is_among(function, _FUNCTIONS) else None

    def is_numpy_spelling(self, function: Any, args: Sequence[Any], keywords: Keywords) -> bool:
        """Also `keepdims`, a tuple of axes, and a new axis as in `s[:, None]`."""
        if function is operator.getitem:
            return indexing.adds_axis(args[1])
        has_numpys_options = "keepdims" in keywords or type(keywords.get("axis")) is tuple
        if has_numpys_options and is_ndarray_method(function):
            return "out" not in keywords
        return super().is_numpy_spelling(function, args, keywords)


def _is_look_up(holder: Any, key: Any) -> bool:
    """Whether it takes one element, row or column of a real object, as a loop does often."""
    is_real = type(holder) in LABELLED or (
        type(holder) in (LOC, ILOC) and type(holder.obj) in LABELLED
    )
    return is_real and all(type(x) in (int, str) for x in as_tuple(key))


def _is_among(function: Any, functions: Sequence[Any]) -> bool:
    return (
        function in functions if type(function) is Method else any(function is x for x in functions)
    )


def _call(function: Any, /, *args: Any, **keywords: Any) -> Any:
    if type(local.session) is Session:
        return local.session.in_dialect(DIALECT, function, args, keywords)
    return call_unknown(function, *args, **keywords)


def _rule_for(function: Any, args: Sequence[Any]) -> Rule | None:
    kind, is_method = args[0].__class__ if args else None, type(function) is Method
    if is_method and not hasattr(kind, function.name):
        raise Rejected
    if kind in GROUPED:
        return _WINDOW_RULES.get(kind, groups.RULES).get(function)
    if is_method and kind not in LABELLED:
        return None
    return RULES.get(function, elementwise.ufunc if type(function) is np.ufunc else None)


def _record(session: Session, function: Any, args: Sequence[Any], keywords: Keywords) -> Any:
    if not ((rule := _rule_for(function, args)) and _HAS_COPY_ON_WRITE):
        raise Refused
    if not {"ignore", "warn"}.issuperset(np.geterr().values()):
        raise Refused("under an np.errstate that raises")
    if getattr(pd.options.future, "python_scalars", False):
        raise Refused("under the option future.python_scalars")
    if not (session.is_strict or _is_worth_recording(session, operands_of(args, keywords))):
        remedy = "Nothing: that takes less time than recording it would."
        raise Refused(f"of fewer than {_FEWEST:,} elements", remedy)
    # Small steps may run in NumPy, whose warnings pandas would silence.
    with np.errstate(all="ignore"):
        return Call(session, function, args, keywords).run(rule)


def _is_worth_recording(session: Session, operands: Sequence[Any]) -> bool:
    for operand in operands:
        operand = known(indexed_by(operand) if operand.__class__ in (LOC, ILOC) else operand)
        if operand.__class__ in GROUPED:
            operand = known(grouped.parts_of(session, operand)[1])
        if table := pending_table(operand):
            if len(table.index) * table.width >= _FEWEST or not session.is_in_loop():
                return True
        elif type(operand) in LAZY:
            if math.prod(shape_at_most(operand._cell)) >= _FEWEST:
                return True
        elif type(operand) in LABELLED and operand.size >= _FEWEST:
            return True
    return False


DIALECT = _Pandas()
