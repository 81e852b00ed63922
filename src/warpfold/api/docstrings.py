"""Completes the docstrings of the functions with NumPy's names, which share their arguments."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])

_ARGUMENTS = {
    "a": "An array.",
    "x": "An array.",
    "q": "A number or an array of them. Its axes come first in the result.",
    "ord": "The order of the norm.",
    "axis": "The axes to reduce; by default, all.",
    "dtype": "The result's dtype.",
    "out": "An array to receive the result.",
    "keepdims": "Whether reduced axes stay, with length 1.",
    "initial": "A value that is taken before the elements.",
    "where": "A mask of the elements to take.",
    "ddof": "What is subtracted from the count.",
    "correction": "Another name for `ddof`.",
    "mean": "The mean to measure from, in the shape that `keepdims` gives.",
    "weights": "A weight for each element, or for each position along the axes.",
    "returned": "Whether to give a tuple of the average and the sum of the weights.",
    "overwrite_input": "As in NumPy. The input is never written or copied.",
    "method": "One of NumPy's ways to choose a value between two elements.",
}
_WITHOUT_NAN = "[[1.0, 2.0, 6.0], [4.0, 0.0, 2.0]]"
_WITH_NAN = "[[1.0, np.nan, 3.0], [4.0, 0.0, np.nan]]"


def documented(
    function: Function, result: str, given: str = "axis=1", x: str = "", **arguments: str
) -> Function:
    """Adds the arguments, and an example, to a function's docstring.

    Args:
        function: It has a name and a summary.
        result: What the example prints.
        given: The example's arguments after the array.
        x: The example's array. By default it has a NaN if the function skips them.
        **arguments: Descriptions that differ from the usual ones.
    """
    name, code = function.__name__, function.__code__
    parameters = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    meanings = _ARGUMENTS | arguments
    x = x or (_WITH_NAN if name.startswith("nan") else _WITHOUT_NAN)
    lines = [
        *(line.strip() for line in (function.__doc__ or "").strip().splitlines()),
        "\nArgs:",
        *(f"    {parameter}: {meanings[parameter]}" for parameter in parameters),
        "\nExamples:",
        f"    >>> x = np.array({x})",
        f"    >>> wf.{name}(x, {given})",
        f"    {result}",
    ]
    function.__doc__ = "\n".join(lines)
    return function
