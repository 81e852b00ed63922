"""What the adapters of xarray and pandas share: libraries that label the axes of other arrays."""

from __future__ import annotations

import abc
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from numpy.lib.array_utils import normalize_axis_tuple

from warpfold.graph.libraries import Labeller, LabellingLibrary, library_of
from warpfold.graph.nodes import Node
from warpfold.interop import axes
from warpfold.interop.axes import Line, Misaligned, Outline


class Labelling(LabellingLibrary):
    #: What a user can do about axes that disagree.
    how_to_align: str

    @abc.abstractmethod
    def lines(self, value: Any) -> list[Line]:
        """One for each axis."""

    @abc.abstractmethod
    def labeller(self, outline: Outline, held: Mapping[int, Any]) -> Labeller: ...

    def labellers(
        self, held: Mapping[int, Any], name_of: Callable[[int], str]
    ) -> Callable[[Sequence[Node]], Labeller]:
        follower = axes.Follower({slot: self.lines(array) for slot, array in held.items()})

        def labeller_for(parts: Sequence[Node]) -> Labeller:
            try:
                return self.labeller(follower.outline(parts), held)
            except Misaligned as error:
                raise ValueError(self._disagreement(error, name_of)) from None

        return labeller_for

    def _disagreement(self, error: Misaligned, name_of: Callable[[int], str]) -> str:
        one, other = error.one, error.other
        first, second = (
            f"axis {x.axis} of {name_of(x.slot)}"
            if x.line.name is None
            else f"dimension {x.line.name!r} of {name_of(x.slot)}"
            for x in (one, other)
        )
        what = "labels" if one.line.name == other.line.name else "names"
        return (
            f"{first} meets {second}, but their {what} differ, and warpfold combines arrays by "
            f"position: {self.how_to_align}"
        )


def common_name(names: Iterable[Hashable]) -> Hashable:
    """The name of a result: that of its operands, if those that have one agree."""
    given = {name for name in names if name is not None}
    return given.pop() if len(given) == 1 else None


class Reduced(NamedTuple):
    """The labels that a reduction leaves of an array."""

    library: Labelling
    kept: list[Line]
    #: Takes the reduction of the bare data.
    label: Labeller

    def require_like(self, other: Reduced, name: str) -> None:
        """`name` is the argument that `other` came from."""
        if other.library.name != self.library.name:
            raise TypeError(
                f"{name} belongs to {other.library.name} and earlier pieces to "
                f"{self.library.name}, which cannot be combined: convert one of them"
            )
        if len(self.kept) != len(other.kept) or not all(map(axes.are_alike, self.kept, other.kept)):
            raise ValueError(
                f"the axes that {name} keeps have other names or labels than those of earlier "
                f"pieces, and warpfold combines arrays by position: {self.library.how_to_align}"
            )


def after_reduction(piece: Any, axis: int | Sequence[int] | None, keepdims: bool) -> Reduced | None:
    """For a result that no graph leads to, as an accumulator's. None if the piece has no labels."""
    library = library_of(piece)
    if not isinstance(library, Labelling):
        return None
    lines = library.lines(piece)
    gone = range(len(lines)) if axis is None else normalize_axis_tuple(axis, len(lines), "axis")
    outline = axes.whole(0, lines)
    # Even a piece of one element stands for a longer axis, so its label must not be kept.
    left = axes.reduced(outline.axes, gone, keepdims)
    kept = [line for at, line in enumerate(lines) if at not in gone]
    return Reduced(library, kept, library.labeller(outline._replace(axes=left), {0: piece}))
