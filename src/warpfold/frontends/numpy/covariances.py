"""`np.cov` and `np.corrcoef` of a few variables, as a statistic for each pair."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from warpfold.frontends.numpy.linalg import refuse_matrix_product
from warpfold.frontends.numpy.rearranging import stack
from warpfold.graph.dtypes import FLOAT64
from warpfold.statistics.catalog import STATISTICS
from warpfold.statistics.selection import Selection
from warpfold.tracing.errors import cannot_compile
from warpfold.tracing.frontend import Rules
from warpfold.tracing.primitives import as_traced, where
from warpfold.tracing.traced import Traced

RULES = Rules()
implements = RULES.implements

# The pairs grow with the square, and so does the time to compile them: 0.6 s for four.
_MOST_VARIABLES = 4


def _variables(first: Any, second: Any, rowvar: bool) -> list[Traced]:
    """A line of observations for each."""
    tables: list[Traced] = []
    for x in as_traced(first, *([] if second is None else [second])):
        if x.ndim > 2:
            raise ValueError(f"the observations have {x.ndim} dimensions, which is more than 2")
        if len(x.numbers) > 1 or x.missing is not None or x.size < 2:
            raise cannot_compile("a covariance of complex, masked or too few values", "Use wf.cov.")
        # NumPy leaves a second array of one row as it is.
        is_turned = x.ndim == 2 and not rowvar and not (tables and len(x) == 1)
        tables.append(x.T if is_turned else x.reshape(-1, x.shape[-1]))
    if tables[0].shape[1] != tables[-1].shape[1]:
        raise ValueError("the two arrays must have the same number of observations")
    if (count := sum(map(len, tables))) == 1:
        raise cannot_compile("a covariance of one variable", "Use x.var(ddof=1).")
    if count > _MOST_VARIABLES:
        refuse_matrix_product()
    return [x[at].astype(FLOAT64) for x in tables for at in range(len(x))]


def _matrix(
    lines: list[Traced], alone: Callable[[Traced], Any], paired: Callable[[Traced, Traced], Any]
) -> Any:
    entries = {(at, at): alone(x) for at, x in enumerate(lines)}
    for i, j in itertools.combinations(range(len(lines)), 2):
        entries[i, j] = entries[j, i] = paired(lines[i], lines[j])
    return stack([entries[at] for at in sorted(entries)]).reshape(len(lines), -1)


@implements(np.cov)
def cov(m: Any, y: Any = None, rowvar: bool = True, bias: bool = False, ddof: Any = None) -> Any:
    lines, ddof = _variables(m, y, rowvar), int(bias == 0) if ddof is None else ddof
    if type(ddof) is not int or ddof >= len(lines[0]):
        raise cannot_compile(f"np.cov with ddof={ddof!r}", "Pass an int below the count.")

    def of(name: str) -> Callable[..., Any]:
        return lambda *xs: STATISTICS[name](Selection(xs, None, ddof=ddof))

    return _matrix(lines, of("var"), of("cov"))


@implements(np.corrcoef)
def corrcoef(x: Any, y: Any = None, rowvar: bool = True) -> Any:
    def with_itself(line: Traced) -> Traced:
        low, high = line.min(), line.max()
        return where((-np.inf < low) & (low < high) & (high < np.inf), 1.0, np.nan)

    return _matrix(
        _variables(x, y, rowvar), with_itself, lambda *xs: STATISTICS["corr"](Selection(xs, None))
    )
