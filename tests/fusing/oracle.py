"""Holds a fused function against the same function undecorated."""

import collections
import copy
import dataclasses
import itertools
import types

import numpy as np

import warpfold as wf


def undecorated(function):
    return function


class Record:
    """An object of the user's, whose attributes are compared."""

    def __init__(self, **attributes):
        for name, value in attributes.items():
            setattr(self, name, value)


def snapshot(value):
    """All that Python can tell of a value: classes, numbers, identities and shared memory."""
    seen = {}

    def describe(x):
        kind = type(x)
        if issubclass(kind, np.generic | float):
            return kind.__name__, repr(x + kind(0) if issubclass(kind, float | np.floating) else x)
        if issubclass(kind, tuple):
            return kind.__name__, [*map(describe, x)]
        if issubclass(kind, int | complex | str | bytes | type | np.dtype | types.NoneType):
            return repr(x)
        if id(x) in seen:
            return "the same as", list(seen).index(id(x))
        seen[id(x)] = x
        return kind.__name__, contents(x)

    def contents(x):
        kind = type(x)
        if issubclass(kind, np.ma.MaskedArray):
            return contents(np.asarray(x)), np.asarray(x.mask).tolist()
        if issubclass(kind, np.ndarray):
            # The sign of a zero is a matter of rounding.
            items = (np.asarray(x) + 0 if x.dtype.kind == "f" else x).tolist()
            return str(x.dtype), x.shape, x.flags.writeable, repr(items)
        if issubclass(kind, dict):
            return [*map(describe, x.items())]
        if issubclass(kind, list | collections.deque):
            return [*map(describe, x)]
        if issubclass(kind, set | frozenset):
            return sorted(map(describe, x))
        if issubclass(kind, Record | types.SimpleNamespace) or dataclasses.is_dataclass(kind):
            return [*map(describe, vars(x).items())]
        return repr(x)

    description = describe(value)
    arrays = [x for x in seen.values() if issubclass(type(x), np.ndarray)]
    pairs = itertools.combinations(enumerate(arrays), 2)
    return description, [(i, j) for (i, a), (j, b) in pairs if np.shares_memory(a, b)]


def outcome(function, *args):
    """What the call returns, or the class of what it raises."""
    try:
        return function(*args)
    except Exception as error:
        return next(x for x in type(error).__mro__ if not x.__module__.startswith("warpfold"))


def assert_same(function, *args):
    """Compares results, and the arguments afterwards. The plain call must not raise."""
    fused = wf.fuse(function)
    for _ in ("traced", "taped", "repeated"):
        plain_args, fused_args = copy.deepcopy(args), copy.deepcopy(args)
        expected = snapshot((function(*plain_args), plain_args))
        assert snapshot((fused(*fused_args), fused_args)) == expected


def fused_on(*args):
    """Makes a test of a function: fused, it does to these arguments what it does undecorated."""

    def decorate(function):
        def test():
            assert_same(function, *args)

        return test

    return decorate


def with_and_without_fuse(scenario):
    """Makes a test of a function that is given the decorator, and returns what it observed."""

    def test():
        expected = snapshot(scenario(undecorated))
        assert snapshot(scenario(wf.fuse)) == expected

    return test


def compiled(source, name="f", **names):
    """The function of this name that the source defines, with `names` as its globals."""
    namespace = {"__name__": "users_module", "np": np, **names}
    exec(compile(source, "<user's module>", "exec"), namespace)
    return namespace[name]
