"""What masked and complex stand-ins share: each is a few plain ones of one shape."""

from __future__ import annotations

import abc
from collections.abc import Callable, Sequence
from typing import Any

from warpfold.graph import functions, ufuncs, views
from warpfold.graph.dtypes import Shape
from warpfold.graph.traced import Traced
from warpfold.graph.views import View

#: From the arrays that kernels computed to the array that the caller gets. It holds no trace.
Build = Callable[..., Any]


class Compound(Traced):
    """It has no node. A step that asks for one gets `NotPlain`, and `deferring` takes over.

    So whatever is written with the deferring steps and with views works on a compound too, and
    nothing else can lose a mask or an imaginary part.
    """

    __slots__ = ()

    @abc.abstractmethod
    def rearranged(self, function: Callable[[Traced], Traced]) -> Compound:
        """With every part moved in the same way."""

    @abc.abstractmethod
    def taken_apart(self) -> tuple[Build, Sequence[Traced]]:
        """As a result: the plain arrays to compute, and how to put them together."""

    @property
    def shape(self) -> Shape:
        return self.numbers[0].shape

    def is_scalar(self) -> bool:
        return self.numbers[0].is_scalar()

    def viewed(self, view: View) -> Traced:
        return self.rearranged(lambda part: part.viewed(view))

    def __getitem__(self, key: Any) -> Traced:
        return self.rearranged(lambda part: part[key])

    def __copy__(self) -> Traced:
        return self.rearranged(lambda part: part.__copy__())

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.dtype}{list(self.shape)})"


def spread(part: Traced, shape: Shape) -> Traced:
    """A new array of this shape, so that a write to it reaches no other."""
    return Traced(part.trace, views.broadcast_to(part.node, shape))


def hand_over(result: Traced, out: Any, *, where: Any = True, casting: Any = "same_kind") -> Traced:
    ufuncs.require_deliverable(result.dtype, out, where, casting)
    if out is None:
        return result.__copy__()
    value = result.astype(out.dtype)
    if where is not True:
        value = functions.where(Traced(out.trace, ufuncs.mask_of(out.trace, where)), value, out)
    out[...] = value
    target: Traced = out
    return target


def hand_over_all(results: Any, out: tuple[Any, ...] | None, where: Any, casting: Any) -> Any:
    """The one result of a ufunc, or the tuple of them."""
    if out is None and where is True:
        return results
    several = results if isinstance(results, tuple) else (results,)
    handed = tuple(
        hand_over(result, target, where=where, casting=casting)
        for result, target in zip(several, out or (None,) * len(several), strict=True)
    )
    return handed if several is results else handed[0]
