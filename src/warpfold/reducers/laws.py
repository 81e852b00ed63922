"""A seeded search for counterexamples to a monoid's laws, run in NumPy."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from warpfold.errors import ExplainedError
from warpfold.graph.dtypes import Array, is_float
from warpfold.tracing.trace import as_array

Fields = Sequence[Any]

_TRIALS = 512
# Quarters make sums and products exact, and are few enough to tie.
_NUMBERS = (np.arange(-16, 17) / 4, np.arange(-16, 17))


class LawError(ExplainedError, ValueError):
    """A `Reducer` breaks one of its laws. The message has a counterexample.

    Examples:
        >>> try:
        ...     wf.Reducer(identity=0.0, combine=np.subtract).check()
        ... except wf.LawError as error:
        ...     print(str(error).partition(".")[0])
        combine is not associative
    """

    __module__ = "warpfold"
    section = "a-reducer-breaks-a-law"


def default_samples(lift: Callable[..., Any] | None, identity: Fields) -> list[list[Array]]:
    """Sets of samples to try in turn: floats, then integers for reducers that refuse floats."""
    if lift is None:
        return [[_in_domain_of(field, numbers) for field in identity] for numbers in _NUMBERS]
    if isinstance(lift, np.ufunc):
        arity = lift.nin
    else:
        parameters = inspect.signature(lift).parameters.values()
        arity = sum(parameter.default is parameter.empty for parameter in parameters)
    return [[numbers] * arity for numbers in _NUMBERS]


def _in_domain_of(field: Any, numbers: Array) -> Array:
    """A bool or a NumPy integer in the identity says which values the field is meant for."""
    if isinstance(field, bool | np.bool_):
        return np.array([False, True])
    return np.arange(-16, 17).astype(field.dtype) if isinstance(field, np.integer) else numbers


def check(
    identity: Fields,
    lift: Callable[..., Fields],
    combine: Callable[[Fields, Fields], Fields],
    *,
    commutative: bool,
    samples: Sequence[Sequence[Any]],
) -> None:
    """Check the laws on the first set of samples whose dtypes the functions accept."""
    random = np.random.default_rng(0)

    def full(state: Fields) -> list[Array]:
        pairs = zip(state, identity, strict=True)
        return [np.full(_TRIALS, x, np.result_type(x, neutral)) for x, neutral in pairs]

    def join(p: Fields, q: Fields) -> list[Array]:
        return full(combine(full(p), full(q)))

    def draw(pools: Sequence[Any]) -> list[Array]:
        """States of one element in the first half of the trials, and of two in the second."""
        p, q = (
            full(lift(*(random.choice(as_array(pool).ravel(), _TRIALS) for pool in pools)))
            for _ in range(2)
        )
        is_single = np.arange(_TRIALS) < _TRIALS // 2
        return [np.where(is_single, *pair) for pair in zip(p, join(p, q), strict=True)]

    with np.errstate(all="ignore"):
        for pools in samples:
            try:
                a, b, c = (draw(pools) for _ in range(3))
                break
            except TypeError:
                if pools is samples[-1]:
                    raise
        empty = [np.full_like(field, neutral) for field, neutral in zip(a, identity, strict=True)]
        _require(
            "combine is not associative",
            {"a": a, "b": b, "c": c},
            {"combine(combine(a, b), c)": join(join(a, b), c)},
            {"combine(a, combine(b, c))": join(a, join(b, c))},
        )
        for text, state in (("identity, a", join(empty, a)), ("a, identity", join(a, empty))):
            _require("identity is not neutral", {"a": a}, {f"combine({text})": state}, {"a": a})
        if commutative:
            _require(
                "combine is not commutative",
                {"a": a, "b": b},
                {"combine(a, b)": join(a, b)},
                {"combine(b, a)": join(b, a)},
            )


def _finite_size(x: Array) -> Array:
    return np.asarray(np.abs(np.nan_to_num(x.astype(float), posinf=0, neginf=0)))


def _agree(left: Array, right: Array, *operands: Array) -> Array:
    if not is_float(left.dtype):
        return np.asarray(left == right)
    epsilon = float(np.spacing(left.dtype.type(1)))
    # Half the digits: far above rounding, and far below a broken law.
    tolerance = epsilon**0.5
    # Operands that cancel leave their own rounding errors in a small result.
    floor = tolerance * np.median(_finite_size(left)) + epsilon * sum(map(_finite_size, operands))
    left, right = left.astype(float), right.astype(float)
    return np.asarray(np.isclose(left, right, rtol=tolerance, atol=floor, equal_nan=True))


def _require(
    law: str, given: dict[str, Fields], left: dict[str, Fields], right: dict[str, Fields]
) -> None:
    (left_state,), (right_state,) = left.values(), right.values()
    fields = zip(left_state, right_state, *given.values(), strict=True)
    holds = np.all([_agree(*field) for field in fields], axis=0)
    if not holds.all():
        raise counterexample(law, holds.argmin(), given, left, right)


def counterexample(law: str, trial: np.intp, *parts: Mapping[str, Fields]) -> LawError:
    """The error for one trial. The parts are the operands, and the two sides of the law."""

    def show(states: Mapping[str, Fields]) -> str:
        values = {name: tuple(x[trial].item() for x in s) for name, s in states.items()}
        return ", ".join(f"{name} = {v if len(v) > 1 else v[0]}" for name, v in values.items())

    given, left, right = map(show, parts)
    return LawError(f"{law}. Counterexample: for {given}, {left} but {right}")
