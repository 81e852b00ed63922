"""np.einsum, np.tensordot and np.inner, as one sum over a product that is never stored."""

from __future__ import annotations

import functools
import itertools
import math
import operator
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from warpfold.frontends.numpy.linalg import refuse_matrix_product
from warpfold.statistics.builtin.dot import DOT
from warpfold.statistics.builtin.sum import SUM
from warpfold.statistics.selection import Selection
from warpfold.tracing.errors import cannot_compile
from warpfold.tracing.frontend import Rules
from warpfold.tracing.primitives import as_traced, result_type
from warpfold.tracing.traced import Traced

RULES = Rules()
implements = RULES.implements

#: A letter, or an axis under an ellipsis, counted from its end.
Label = str | int

# With more terms than this for each element of the largest array, BLAS or another order is faster.
_MOST_TERMS_FOR_EACH = 8
_TERM = re.compile(r"([a-zA-Z]*)(\.\.\.)?([a-zA-Z]*)")


def _labels(term: str, rank: int | None, most_unnamed: int = 0) -> list[Label]:
    """The labels of the axes of an operand of this rank or, if that is None, of the result."""
    parts = _TERM.fullmatch(term)
    if not parts:
        raise ValueError(f"{term!r} is not a valid einsum term")
    before, ellipsis, after = parts.groups()
    unnamed = most_unnamed if rank is None else rank - len(before + after)
    if unnamed < 0 or (unnamed and not ellipsis):
        raise ValueError(
            f"the einsum term {term!r} does not match {len(before + after) + unnamed} dimensions"
        )
    return [*before, *range(-unnamed, 0), *after]


def _contract(
    operands: Sequence[Traced],
    terms: Sequence[Sequence[Label]],
    kept: Sequence[Label],
    dtype: Any = None,
) -> Traced:
    # In the order of the largest operand, the sum can share a pass with its other reductions.
    largest = max(zip(operands, terms, strict=True), key=lambda pair: pair[0].size)[1]
    domain = list(dict.fromkeys(label for term in (largest, *terms) for label in term))
    dtype = result_type(*operands) if dtype is None else dtype
    factors = []
    for operand, term in zip(operands, terms, strict=True):
        ordered = operand.transpose([term.index(label) for label in domain if label in term])
        spread = ordered[tuple(slice(None) if label in term else None for label in domain)]
        factors.append(spread.astype(dtype, casting="safe"))
    summed = [axis for axis, label in enumerate(domain) if label not in kept]
    *others, last = factors
    if not summed:
        total: Traced = functools.reduce(operator.mul, factors)
    elif others:
        total = DOT(Selection([functools.reduce(operator.mul, others), last], summed, dtype=dtype))
    else:
        total = SUM(Selection([last], summed, dtype=dtype))
    return total.transpose([[x for x in domain if x in kept].index(label) for label in kept])


@implements(np.einsum)
def einsum(subscripts: Any, *operands: Any, dtype: Any = None, optimize: Any = False) -> Traced:
    if not isinstance(subscripts, str):
        raise cannot_compile("np.einsum with lists of axes", "Give the subscripts as a string.")
    arrays = as_traced(*operands)
    given, arrow, wanted = subscripts.replace(" ", "").partition("->")
    if len(given.split(",")) != len(arrays):
        raise ValueError(f"the subscripts {subscripts!r} do not match {len(arrays)} operands")
    terms = [_labels(term, x.ndim) for term, x in zip(given.split(","), arrays, strict=True)]
    if any(len(set(term)) < len(term) for term in terms):
        raise cannot_compile(
            "np.einsum with a letter twice in one operand",
            "Take the diagonal first, as x[np.arange(n), np.arange(n)].",
        )
    if not arrow:
        wanted = "..." + "".join(sorted(x for x in given if x.isalpha() and given.count(x) == 1))
    every = {label for term in terms for label in term}
    kept = _labels(wanted, None, sum(isinstance(label, int) for label in every))
    if len(every.intersection(kept)) < len(kept):
        raise ValueError(f"the result in {subscripts!r} has a letter twice, or one of its own")
    if len(arrays) == 1 and len(kept) == arrays[0].ndim:
        return arrays[0].transpose([terms[0].index(label) for label in kept])  # A view, as NumPy's.
    if optimize is not False and len(arrays) > 1 and _is_heavy(arrays, terms, kept):
        return _in_pairs(list(arrays), terms, kept, dtype, optimize)
    return _contract(arrays, terms, kept, dtype)


def _is_heavy(
    operands: Sequence[Traced], terms: Sequence[Sequence[Label]], kept: Sequence[Label]
) -> bool:
    """Whether one sum over every label has many more terms than the arrays have elements."""
    lengths: dict[Label, int] = {}
    for operand, term in zip(operands, terms, strict=True):
        lengths |= {
            x: n for x, n in zip(term, operand.shape, strict=True) if lengths.get(x, 1) == 1
        }
    sizes = math.prod(lengths[x] for x in kept), *(x.size for x in operands)
    return math.prod(lengths.values()) > _MOST_TERMS_FOR_EACH * max(sizes)


def _in_pairs(
    operands: list[Traced], terms: list[list[Label]], kept: list[Label], dtype: Any, optimize: Any
) -> Traced:
    """Contracts a few operands at a time, in the order that NumPy would."""
    numbers = {x: at for at, x in enumerate(dict.fromkeys(itertools.chain(*terms)))}
    given: list[Any] = []
    for operand, term in zip(operands, terms, strict=True):
        given += np.broadcast_to(0.0, operand.shape), [numbers[x] for x in term]
    path = np.einsum_path(*given, [numbers[x] for x in kept], optimize=optimize)[0][1:]
    dtype = result_type(*operands) if dtype is None else dtype
    for places in path:
        taken = [(operands.pop(at), terms.pop(at)) for at in sorted(places, reverse=True)]
        factors, labels = zip(*taken, strict=True)
        needed = set(itertools.chain(kept, *terms))
        left = (
            [x for x in dict.fromkeys(itertools.chain(*labels)) if x in needed] if terms else kept
        )
        if factors[0].trace.has_fallback and _is_heavy(factors, labels, left):
            refuse_matrix_product()
        operands.append(_contract(factors, labels, left, dtype))
        terms.append(left)
    return operands[0]


@implements(np.tensordot)
def tensordot(a: Any, b: Any, axes: Any = 2) -> Traced:
    a, b = as_traced(a, b)
    pair = (range(-axes, 0), range(axes)) if isinstance(axes, int | np.integer) else axes
    of_a, of_b = (normalize_axis_tuple(own, x.ndim) for own, x in zip(pair, (a, b), strict=True))
    if [a.shape[axis] for axis in of_a] != [b.shape[axis] for axis in of_b]:
        raise ValueError(f"axes {of_a} of shape {a.shape} do not match {of_b} of shape {b.shape}")
    if 0 < len(of_a) < min(a.ndim, b.ndim):
        refuse_matrix_product()
    first = list(range(a.ndim))
    second = [of_a[of_b.index(at)] if at in of_b else a.ndim + at for at in range(b.ndim)]
    return _contract([a, b], [first, second], [x for x in first + second if x not in of_a])


@implements(np.inner)
def inner(a: Any, b: Any) -> Traced:
    a, b = as_traced(a, b)
    return tensordot(a, b, (-1, -1) if a.ndim and b.ndim else 0)
