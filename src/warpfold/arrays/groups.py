"""`wf.Groups`: keys of any type, turned into integer labels once."""

from __future__ import annotations

import dataclasses
import functools
import itertools
import sys
from typing import Any, NamedTuple

import numpy as np

from warpfold.graph.dtypes import INT32, Array

# Integers that span at most this, or as many as there are, are looked up in a table.
_SMALL_SPAN = 1 << 12
#: There can be this many groups, or as many as elements. A stray label then costs little memory.
FREE_GROUPS = 1 << 24
MOST_GROUPS = 1 << 30


def require_few_groups(groups: int, elements: Any, what: str = "groups") -> None:
    if groups < 0:
        raise ValueError(f"{what} must not be negative")
    if groups > FREE_GROUPS and not groups <= min(elements, MOST_GROUPS):
        remedy = ". For labels that lie far apart, pass wf.Groups(labels)" * (what == "groups")
        raise ValueError(
            f"{groups:,} {what} are too many: there can be {FREE_GROUPS:,}, or as many as there "
            f"are elements, up to {MOST_GROUPS:,}{remedy}"
        )


@dataclasses.dataclass(frozen=True, init=False, repr=False, eq=False)
class Groups:
    """The groups that some keys define, for `by=`. It can serve any number of calls.

    Args:
        *keys: Arrays of numbers, dates, strings or objects, which broadcast together. Several
            give a group for each combination that occurs. NaN, NaT, None, `pd.NA` and masked keys
            leave their elements out.
        bins: Increasing edges, or a number of equal bins, as for `histogram`. Each bin is a group,
            whose key is its left edge. For several keys, a list with an entry or None for each.

    Attributes:
        codes: Each element's group, or -1 for none, as read-only int32.

    Examples:
        >>> cities = wf.Groups(["Oslo", "Lima", "Oslo", "Lima"])
        >>> cities.keys.tolist()
        ['Lima', 'Oslo']
        >>> wf.reduce(np.array([1.0, 20.0, 3.0, 22.0]), "mean", by=cities)
        array([21.,  2.])
    """

    __module__ = "warpfold"
    # As the one field, it is what `fuse` finds, and replaces by a stand-in in a copy.
    codes: Array

    def __init__(self, *keys: Any, bins: Any = None) -> None:
        if not keys:
            raise TypeError("Groups needs at least one array of keys")
        each = [bins] * len(keys) if len(keys) == 1 or bins is None else bins
        if not isinstance(each, list | tuple) or len(each) != len(keys):
            raise ValueError(f"bins needs an entry, or None, for each of the {len(keys)} keys")
        codes, found = functools.reduce(_combined, map(_factorised, keys, each))
        codes = np.asarray(codes, INT32)
        codes.flags.writeable = False
        vars(self).update(codes=codes, _keys=found)

    @property
    def keys(self) -> Array | Any:
        """Each group's key, in sorted order. For several keys, a tuple of such arrays."""
        found = vars(self)["_keys"]
        return found[0] if len(found) == 1 else found

    def __len__(self) -> int:
        return len(vars(self)["_keys"][0])

    def __repr__(self) -> str:
        return f"<Groups: {len(self):,} groups of elements with shape {self.codes.shape}>"


def groups_from_codes(codes: Any, count: int) -> Groups:
    """`Groups` with no keys, from a library's codes. No pass checks them against `count`."""
    groups = object.__new__(Groups)
    vars(groups).update(codes=codes, _keys=(range(count),))
    return groups


class _Factors(NamedTuple):
    codes: Array
    keys: tuple[Array, ...]


def _factorised(key: Any, bins: Any) -> _Factors:
    if type(key).__module__.startswith("pandas") and key.ndim == 1:
        if bins is None:
            codes, found = sys.modules["pandas"].factorize(key, sort=True)
            return _Factors(codes, (np.asarray(found),))
        values, is_missing = np.asarray(key[~key.isna()]), np.asarray(key.isna())
    else:
        array = _as_array(key)
        is_missing = _missing(array) | getattr(key, "_mask", False)
        values = array[~is_missing] if is_missing.any() else array.ravel()
    present, keys = _distinct(values) if bins is None else _binned(values, bins)
    if not is_missing.any():
        return _Factors(present.reshape(is_missing.shape), keys)
    codes = np.full(is_missing.shape, -1, INT32)
    codes[~is_missing] = present
    return _Factors(codes, keys)


def _as_array(key: Any) -> Array:
    array = np.asarray(key)
    # NumPy would spell a NaN in a list of strings as "nan".
    if isinstance(key, list | tuple) and array.dtype.kind in "US":
        objects = np.array(key, object)
        return objects if _missing(objects).any() else array
    return array.astype(object) if hasattr(array.dtype, "na_object") else array


def _missing(array: Array) -> Array:
    if array.dtype.kind != "O":
        return np.asarray(array != array)
    absent = getattr(sys.modules.get("pandas"), "NA", None)
    flags = (x is None or x is absent or x != x for x in array.flat)
    return np.fromiter(flags, bool, array.size).reshape(array.shape)


def _distinct(values: Array) -> _Factors:
    """Factorises a 1-D array that has no missing key."""
    if values.dtype.kind == "O":
        items = values.tolist()
        places = dict(zip(sorted(set(items)), itertools.count(), strict=False))
        codes = np.fromiter(map(places.__getitem__, items), INT32, len(items))
        return _Factors(codes, (np.fromiter(places, object, len(places)),))
    if values.dtype.kind in "iu" and values.size:
        low = values.min()
        if (span := int(values.max()) - int(low) + 1) <= max(values.size, _SMALL_SPAN):
            offsets = np.subtract(values, low, dtype=np.intp, casting="unsafe")
            occurs = np.zeros(span, bool)
            occurs[offsets] = True
            keys = np.flatnonzero(occurs).astype(low.dtype) + low
            return _Factors((np.cumsum(occurs, dtype=INT32) - 1)[offsets], (keys,))
    keys = np.unique(values)
    return _Factors(np.searchsorted(keys, values), (keys,))


def _binned(values: Array, bins: Any) -> _Factors:
    if isinstance(bins, int | np.integer):
        require_few_groups(int(bins), values.size, "bins")
    edges = np.asarray(bins) if np.ndim(bins) else np.histogram_bin_edges(values, bins)
    if edges.ndim != 1 or len(edges) < 2 or not (edges[:-1] < edges[1:]).all():
        raise ValueError("bins must be two or more edges that increase, or a number of bins")
    codes = np.searchsorted(edges[:-1], values, "right") - 1
    return _Factors(np.where(values <= edges[-1], codes, -1), (edges[:-1].copy(),))


def _combined(major: _Factors, minor: _Factors) -> _Factors:
    """Factorises pairs of keys. Only those that occur get a code, so the codes stay small."""
    width = max(len(minor.keys[0]), 1)
    pairs = np.asarray(major.codes.astype(np.int64) * width + minor.codes)
    is_present = (major.codes >= 0) & (minor.codes >= 0)
    codes = np.full(pairs.shape, -1, INT32)
    codes[is_present], (found,) = _distinct(pairs[is_present])
    first, second = np.divmod(found, width)
    return _Factors(codes, (*(x[first] for x in major.keys), *(x[second] for x in minor.keys)))
