"""Finds the rule for a step that has a masked operand, or that calls a function of np.ma."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from warpfold.compound.masked import Masked, MaskOptions, union
from warpfold.frontends.ma import elementwise, making, reductions, writes
from warpfold.frontends.ma.operands import (
    Undecided,
    built,
    data_of,
    operands,
    refusal,
    require_ordinary,
)
from warpfold.graph.dtypes import FLOAT64
from warpfold.tracing.errors import call_as_numpy, cannot_compile
from warpfold.tracing.nesting import map_leaves, traced_leaves
from warpfold.tracing.traced import Traced, is_masked, traced

Rule = Callable[..., Any]
_ARITHMETIC = {"add": np.add, "sub": np.subtract, "mul": np.multiply, "pow": np.power}
_ARITHMETIC |= {"truediv": np.divide, "floordiv": np.floor_divide}
#: Each comparison's ufunc, and that of its mirror image.
_COMPARISONS = {"lt": (np.less, np.greater), "le": (np.less_equal, np.greater_equal)}
_COMPARISONS |= {"gt": _COMPARISONS["lt"][::-1], "ge": _COMPARISONS["le"][::-1]}
_COMPARISONS |= {"eq": (np.equal, np.equal), "ne": (np.not_equal, np.not_equal)}
#: The operators that MaskedArray inherits.
_INHERITED: dict[str, np.ufunc] = {"neg": np.negative, "pos": np.positive}
_INHERITED |= {"abs": np.absolute, "invert": np.invert}
_INHERITED |= {"mod": np.remainder, "lshift": np.left_shift, "rshift": np.right_shift}
_INHERITED |= {"and_": np.bitwise_and, "or_": np.bitwise_or, "xor": np.bitwise_xor}


def _moving(function: Rule) -> Rule:
    """The rule for a step that does to the mask what it does to the data."""

    def rule(x: Masked, /, *args: Any, **keywords: Any) -> Any:
        if any(map(is_masked, traced_leaves((args, keywords)))):
            raise refusal("a masked array as an index")
        return x.rearranged(lambda part: function(part, *args, **keywords))

    return rule


def _method(name: str) -> Rule:
    return lambda x, /, *args, **keywords: getattr(x, name)(*args, **keywords)


def _each(rule: Rule, names: str) -> dict[str, Rule]:
    return {name: partial(rule, name) for name in names.split()}


#: The rules that serve a function of np.ma and NumPy's of the same name.
_SHARED: dict[str, Rule] = {
    **_each(reductions.total, "sum prod"),
    **_each(reductions.truth, "any all"),
    **_each(reductions.extreme, "min max"),
    **_each(reductions.position, "argmin argmax"),
    **_each(reductions.spread, "var std"),
    **_each(reductions.scan, "cumsum cumprod"),
    **{x: _moving(_method(x)) for x in ("ravel", "squeeze", "swapaxes", "repeat")},
    "take": making.take,
    **{x: _moving(getattr(np, x)) for x in ("reshape", "transpose", "expand_dims")},
    "mean": reductions.mean,
    "round": elementwise.round_,
    "diff": elementwise.diff,
}
_OF_MA_ONLY: dict[str, Rule] = {
    "count": reductions.count,
    "anom": reductions.anom,
    "ptp": reductions.ptp,
    "copy": _moving(_method("copy")),
}
_METHODS: dict[str, Rule] = {
    **_SHARED,
    **_OF_MA_ONLY,
    **{x: _moving(_method(x)) for x in ("reshape", "transpose", "flatten")},
    **dict.fromkeys(("conj", "conjugate"), elementwise.conjugate),
    "clip": elementwise.clip,
    "astype": making.astype,
    "filled": making.filled,
    "dot": reductions.dot,
}
_STACKS = (np.stack, np.vstack, np.hstack, np.dstack, np.column_stack)
_OF_MA: dict[str, Rule] = {
    **{f"masked_{x.__name__}": partial(making.masked_by, x) for x, _ in _COMPARISONS.values()},
    **{x.__name__: partial(making.joined, x) for x in _STACKS},
    **{x.__name__: x for x in (making.masked_where, making.masked_invalid, making.concatenate)},
    **{x.__name__: x for x in (making.filled, making.getmask, making.getmaskarray)},
    "masked_inside": partial(making.masked_between, True),
    "masked_outside": partial(making.masked_between, False),
    "array": lambda data, *, mask=np.False_, fill_value=None: making.array(
        data, mask, fill_value=fill_value
    ),
    "MaskedArray": making.array,
    "getdata": lambda a: operands(a)[0].data,
    "where": elementwise.choose,
    "power": partial(elementwise.binary, np.power),
    "average": partial(reductions.average, True),
    "count_masked": reductions.count_masked,
    "dot": reductions.dot,
}
_OF_NUMPY: dict[Any, Rule] = {
    **{getattr(np, name): rule for name, rule in _SHARED.items()},
    **{x: _moving(x) for x in (np.moveaxis, np.flip, np.flipud, np.fliplr, np.real)},
    **{x: _moving(x) for x in (np.atleast_1d, np.atleast_2d, np.matrix_transpose)},
    np.amin: _SHARED["min"],
    np.amax: _SHARED["max"],
    np.around: elementwise.round_,
    np.clip: lambda a, a_min, a_max: elementwise.clip(a, a_min, a_max),
    np.roll: making.roll,
    np.take_along_axis: _moving(np.take_along_axis),
    np.asanyarray: lambda a: a,
    np.zeros_like: partial(making.like, 0),
    np.ones_like: partial(making.like, 1),
    np.nansum: partial(reductions.nan_total, "sum"),
    np.nanprod: partial(reductions.nan_total, "prod"),
    np.nanmin: partial(reductions.nan_extreme, "min"),
    np.nanmax: partial(reductions.nan_extreme, "max"),
    np.nanmean: reductions.nanmean,
    np.count_nonzero: reductions.count_nonzero,
}
#: These read the data and ignore the mask.
_BLIND = frozenset(
    (
        *(np.where, np.select, np.linalg.norm, np.outer, np.vdot, np.copy, np.broadcast_to),
        *(np.asarray, np.array, np.shape, np.ndim, np.size, np.result_type, np.iscomplexobj),
    )
)
#: These ignore the mask if the result is a scalar. An array result would be masked.
_PRODUCTS = frozenset((np.dot, np.inner))
_ATTRIBUTES: dict[str, Rule] = {
    **{x: _moving(operator.attrgetter(x)) for x in ("T", "mT", "real")},
    "imag": lambda x: built(x.data.imag, x.missing, MaskOptions(), x.witnesses),
    "data": lambda x: x.data,
    "mask": making.getmask,
    "fill_value": making.fill_value_asked,
}


def is_of_ma(function: Any) -> bool:
    """numpy.ma is slow to import, and nobody can hold a function of it until it is."""
    module, name = sys.modules.get("numpy.ma"), getattr(function, "__name__", "")
    return (
        bool(module) and vars(module).get(name) is function and vars(np).get(name) is not function
    )


def call(
    function: Any, method: str | None, plain: Rule, args: Sequence[Any], keywords: Mapping[str, Any]
) -> Any:
    """Traces a step. `method` names it if it is a method, and `plain` runs the unmasked rule."""
    leaves = traced_leaves((args, keywords))
    scalars = [x for x in leaves if isinstance(x, Masked) and not x.ndim]
    if scalars and (result := _of_scalars(function, plain, args, keywords, leaves)) is not None:
        return result
    if scalars and not _is_alike_if_masked(function, args):
        raise Undecided(scalars[0])

    def entered(x: Any) -> Any:
        if not (is_masked(x) and isinstance(x, np.ndarray)) or x is np.ma.masked:
            return x
        require_ordinary(x)
        return traced(leaves[0].trace, x, is_argument=True)

    given = {k: x for k, x in keywords.items() if x is not None or k not in ("out", "fill_value")}
    args, keywords = map_leaves(entered, (args, given))
    name = method or getattr(function, "__name__", "")
    if function in _BLIND or function in _PRODUCTS or _is_into_plain(function, args):
        return _blind(function, plain, args, keywords)
    if (rule := _rule_for(function, method, args)) is None:
        raise refusal(_described(function, name, is_method=bool(method)))
    result = call_as_numpy(name, rule, args, keywords)
    # numpy.ma would give an array with no axes, which the rules take for a scalar.
    if isinstance(result, Masked) and not result.ndim:
        is_made = is_of_ma(function) and not any(x.ndim for x in traced_leaves((args, keywords)))
        if is_made or not result.is_scalar():
            raise refusal("a masked array with no axes")
    return result


def _described(function: Any, name: str, *, is_method: bool) -> str:
    if is_method or is_of_ma(function):
        return f"{'MaskedArray' if is_method else 'np.ma'}.{name}"
    return f"{'np.' * (getattr(np, name, None) is function)}{name} of a masked array"


def _operator_name(function: Any) -> str:
    return function.__name__ if getattr(function, "__module__", "") == "_operator" else ""


def _of_scalars(
    function: Any, plain: Rule, args: Sequence[Any], keywords: Mapping[str, Any], leaves: list[Any]
) -> Masked | None:
    """A step on scalars is masked if one of them is, and else the step on NumPy's scalars."""
    name = _operator_name(function)
    is_step = name in (*_ARITHMETIC, *_COMPARISONS, "neg", "abs")
    if type(function) is np.ufunc and function.nout == 1 and not function.signature:
        is_step = any(x.startswith("d" * function.nin) for x in function.types)
    are_scalars = all(isinstance(x, Traced | np.number | int | float) for x in args)
    if keywords or not (is_step and are_scalars):
        return None
    if any(x.ndim or getattr(x, "is_0d_array", False) for x in leaves):
        return None
    data = plain([x.filled(0) if isinstance(x, Masked) else x for x in args], {})
    return built(data, union(*(x.missing for x in leaves)), MaskOptions())


def _is_alike_if_masked(function: Any, args: Sequence[Any]) -> bool:
    """Whether a scalar's being `masked` would change only the mask, as in `x - x.mean()`."""
    name = _operator_name(function).removeprefix("i")
    if name not in ("add", "sub", "mul", "truediv", *_COMPARISONS):
        return False
    x, scalar = args
    if not (isinstance(x, Masked) and x.ndim):
        return False
    is_same_dtype = np.result_type(x.dtype, scalar.dtype) == np.result_type(x.dtype, FLOAT64)
    return is_same_dtype and not getattr(scalar, "is_0d_array", True)


def _is_into_plain(function: Any, args: Sequence[Any]) -> bool:
    """Whether it indexes a plain array, or writes to one."""
    name = _operator_name(function)
    is_in_place = name.startswith("i") and name != "invert"
    return (is_in_place or name in ("getitem", "setitem")) and not is_masked(args[0])


def _blind(function: Any, plain: Rule, args: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
    is_list = function in (np.asarray, np.array) and not isinstance(args[0], Traced)
    is_constant = function is operator.setitem and args[2] is np.ma.masked
    if is_list or is_constant or keywords.get("subok"):
        raise refusal("this conversion of a masked array")
    result = plain(*map_leaves(data_of, (args, keywords)))
    if function in _PRODUCTS and result.ndim:
        raise cannot_compile(f"np.{function.__name__} of a masked matrix", "Use np.ma.dot.")
    return result


def _rule_for(function: Any, method: str | None, args: Sequence[Any]) -> Rule | None:
    if is_of_ma(function):
        return _rule_of_ma(function, args)
    if type(function) is np.ufunc:
        is_numpys = getattr(np, function.__name__, None) is function
        return partial(elementwise.of_ufunc, function) if is_numpys else None
    if function is np.average:
        return partial(reductions.average, False)
    if name := _operator_name(function):
        return _rule_of_operator(name, args)
    if not (args and isinstance(args[0], Masked)):
        return None
    if function is getattr:
        return _attribute
    if function is setattr:
        return (lambda x, _, value: writes.set_mask(x, value)) if args[1] == "mask" else None
    return _METHODS.get(method) if method else _OF_NUMPY.get(function)


def _attribute(x: Masked, name: str) -> Any:
    if name not in _ATTRIBUTES:
        raise refusal(f"MaskedArray.{name}")
    return _ATTRIBUTES[name](x)


def _rule_of_ma(function: Any, args: Sequence[Any]) -> Rule | None:
    name = function.__name__
    if type(ufunc := getattr(function, "f", None)) is np.ufunc:
        if name in ("minimum", "maximum"):
            return None
        return partial(elementwise.unary if ufunc.nin == 1 else elementwise.binary, ufunc)
    if name in ("round", "reshape", "transpose") and not is_masked(args[0]):
        return None  # They give a plain array for one.
    if rule := _SHARED.get(name) or _OF_MA_ONLY.get(name):
        return lambda a, *args, **keywords: rule(*operands(a), *args, **keywords)
    return _OF_MA.get(name)


def _rule_of_operator(name: str, args: Sequence[Any]) -> Rule | None:
    first = args[0]
    if name == "getitem":
        return lambda x, key: x[map_leaves(data_of, key)]
    if name == "setitem":
        return writes.assign if isinstance(first, Masked) else None
    if name in ("iadd", "isub", "imul", "itruediv", "ifloordiv"):
        return partial(writes.in_place, _ARITHMETIC[name[1:]])
    if name in _INHERITED:
        return partial(elementwise.of_ufunc, _INHERITED[name])
    # A scalar of NumPy's does not leave the step to the masked array, as an ndarray does.
    is_scalar = isinstance(first, np.generic) or (type(first) is Traced and not first.ndim)
    if name in _ARITHMETIC:
        return partial(elementwise.of_ufunc if is_scalar else elementwise.binary, _ARITHMETIC[name])
    if name not in _COMPARISONS or first is np.ma.masked:
        return None
    ufunc, mirrored = _COMPARISONS[name]
    if isinstance(first, Masked):
        return partial(elementwise.compare, ufunc)
    return lambda a, b: elementwise.compare(mirrored, b, a)
