"""Says which arrays a call into NumPy or warpfold writes to."""

from __future__ import annotations

import functools
import inspect
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from warpfold.fusing.standins import ARITHMETIC, Keywords, Method

#: Each in-place operator, and the plain one.
IN_PLACE = {getattr(operator, f"__i{x}__"): getattr(operator, f"__{x}__") for x in ARITHMETIC}
_WRITING_METHODS = frozenset(("fill", "sort", "partition", "put", "resize", "setfield", "setflags"))
_WRITING_METHODS |= {"byteswap", "set_fill_value", "__setmask__"}
_WRITING_METHODS |= {"harden_mask", "soften_mask", "shrink_mask", "unshare_mask"}
_WRITING_METHODS |= {"__setitem__", "__setstate__", *(f"__i{x}__" for x in ARITHMETIC)}
#: The functions, and methods of ufuncs and generators, that write to their first argument.
_WRITING_FIRST = frozenset(("copyto", "put", "putmask", "place", "put_along_axis", "fill_diagonal"))
_WRITING_FIRST |= {"at", "shuffle", "setitem", "setattr", "nditer"}
_WRITING_FIRST |= {"set_fill_value", "harden_mask", "soften_mask"}
_WRITING_WHOLE = frozenset(("fill", "sort", "partition", "copyto"))
#: In these `copy=False` only avoids a copy. In others, such as np.nan_to_num, it writes in place.
_CONVERSIONS = frozenset(("array", "asarray", "asanyarray", "astype", "reshape", "meshgrid"))


def name_of(function: Any) -> str:
    return function.name if type(function) is Method else getattr(function, "__name__", "")


@functools.lru_cache(maxsize=1024)
def positional_names(function: Any) -> list[str]:
    """The names of the parameters that can be given by position."""
    if type(function) is Method:
        function = getattr(np.ndarray, function.name, None)
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return []
    return [x.name for x in parameters if x.kind <= x.POSITIONAL_OR_KEYWORD]


def written(function: Any, args: Sequence[Any], keywords: Keywords) -> list[Any]:
    """The arguments that the call may write to."""
    name = name_of(function)
    # np.ma's elementwise functions hand their arguments on to a ufunc.
    if type(ufunc := getattr(function, "f", function)) is np.ufunc:
        given = {"out": (*args[ufunc.nin :],), **keywords}
    elif name in (_WRITING_METHODS if type(function) is Method else _WRITING_FIRST):
        return _first(function, args, keywords)
    elif type(function) is Method and name in ("conj", "conjugate"):
        return [x for x in args[1:] if x is not None]  # Their signature hides this `out`.
    elif getattr(function, "__module__", "") == "_operator":
        return [args[0]] if function in IN_PLACE else []
    else:
        names = positional_names(function) if len(args) > 1 else ()
        given = dict(zip(names, args, strict=False), **keywords)
    copies = not isinstance(copy := given.get("copy", True), int | np.bool_) or copy
    if name not in _CONVERSIONS and (given.get("overwrite_input") or not copies):
        return _first(function, args, keywords)
    out = given.get("out")
    if name == "multi_reduce":
        out = tuple(getattr(output, "out", None) for output in given.get("outputs", ()))
    return [x for x in (out if type(out) is tuple else (out,)) if x is not None and x is not ...]


def _first(function: Any, args: Sequence[Any], keywords: Keywords) -> list[Any]:
    """The first parameter's argument, or all that might be it."""
    if args:
        return [args[0]]
    names = positional_names(function)[:1] or keywords
    return [keywords[x] for x in names if x in keywords]


def written_key(function: Any, args: Sequence[Any], keywords: Keywords) -> tuple[Any, ...]:
    """The index of the elements that a writing call replaces, in a tuple.

    The tuple is empty if no index says what the call changes, as for `putmask` or `resize`.
    """
    name, owner = name_of(function), getattr(function, "__self__", None)
    if function is operator.setitem or (name == "at" and type(owner) is np.ufunc):
        return tuple(args[1:2])
    if name in _WRITING_WHOLE:
        is_whole = len(args) <= 2
    else:
        is_whole = function in IN_PLACE or name not in _WRITING_METHODS | _WRITING_FIRST
    return (...,) if is_whole and "where" not in keywords else ()
