"""Says what a step that runs in pandas may do: write, or cost more than labels and views."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from warpfold.fusing import trust
from warpfold.fusing.effects import name_of, written
from warpfold.fusing.standins import LAZY, Keywords, Method
from warpfold.interop.pandas.columns import are_labels
from warpfold.interop.pandas.pending import ILOC, LOC
from warpfold.interop.steps import as_tuple, known, operands_of

#: These change their object without `inplace`, or call what they are given by name.
_CHANGING = frozenset("insert isetitem pop update set_flags apply transform pipe".split())  # noqa: SIM905
#: On a real Series or frame these read no values, or only a few.
_FREE = frozenset(
    """head tail keys items to_numpy to_frame rename rename_axis set_axis reset_index squeeze
    iter len contains asarray item""".split()  # noqa: SIM905
)


def is_pandas_own(kind: type) -> bool:
    """Whether pandas defines the class. A user's subclass may run any code."""
    return trust.package_of(kind) == "pandas"


def is_harmless(function: Any, args: Sequence[Any], keywords: Keywords) -> bool:
    """Whether it writes to no array, and runs only pandas's and NumPy's code."""
    name = name_of(function)
    if function is operator.setitem:  # A whole column gets a new array.
        writes = not (args[0].__class__ is pd.DataFrame and type(args[1]) is str)
    elif type(function) is Method:
        writes = name in _CHANGING or name.startswith("_") or "out" in keywords
    else:
        writes = function is operator.delitem or bool(written(function, args, keywords))
    writes |= "inplace" in keywords
    return not writes and all(map(_is_passive, operands_of(args, keywords)))


def _is_passive(value: Any) -> bool:
    if type(value) in LAZY or type(value) is np.ndarray or are_labels(value):
        return True
    is_array = isinstance(value, pd.api.extensions.ExtensionArray)
    is_indexer = type(value) in (LOC, ILOC)
    return is_pandas_own(type(value)) and not is_array and (is_indexer or not callable(value))


def is_free(function: Any, args: Sequence[Any], keywords: Keywords) -> bool:
    """Whether nobody would expect it to compile: it works on labels, or takes a real view."""
    operands = [known(x) for x in operands_of(args, keywords)]
    if any(type(x) in LAZY for x in operands):
        return False
    if not any(map(_has_values, operands)):
        return True
    if function is not operator.getitem:
        return name_of(function) in _FREE
    holder, key = known(args[0]), args[1]
    is_labelled = isinstance(holder, pd.Series | pd.DataFrame) or type(holder) in (LOC, ILOC)
    keys = as_tuple(key)
    return is_labelled and all(are_labels(x) and not pd.api.types.is_list_like(x) for x in keys)


def _has_values(value: Any) -> bool:
    """Whether it is a Series or frame, or an indexer, group or window that holds one."""
    is_helper = is_pandas_own(type(value)) and hasattr(value, "obj")
    return isinstance(value, pd.Series | pd.DataFrame) or is_helper
