"""What masked, complex and time stand-ins share: each is a few plain ones of one shape."""

from __future__ import annotations

import abc
from collections.abc import Callable, Sequence
from typing import Any

from warpfold.graph import views
from warpfold.graph.dtypes import Shape
from warpfold.tracing.traced import Traced
from warpfold.tracing.writes import Alias

#: From the arrays that kernels computed to the array that the caller gets. It holds no trace.
Build = Callable[..., Any]


class Compound(Traced):
    """Has no node: a primitive step that asks for one gets `NotPlain`, and calls its `Kind`.

    So whatever is written with those steps and with views works on a compound too, and
    nothing else can lose a mask or an imaginary part.
    """

    __slots__ = ()

    @abc.abstractmethod
    def rearranged(self, function: Callable[[Traced], Traced]) -> Compound:
        """Applies the same view or copy to every part."""

    @abc.abstractmethod
    def taken_apart(self) -> tuple[Build, Sequence[Traced]]:
        """How to build the caller's array, and the plain arrays that kernels compute for it."""

    @property
    def shape(self) -> Shape:
        return self.numbers[0].shape

    def is_scalar(self) -> bool:
        return self.numbers[0].is_scalar()

    def viewed(self, view: Alias) -> Traced:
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
