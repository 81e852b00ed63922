"""What the adapters of xarray and pandas share: libraries that label the axes of other arrays."""

from __future__ import annotations

import abc
import functools
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any

from numpy.lib.array_utils import normalize_axis_tuple

from warpfold.arrays.libraries import Labeller, LabellingLibrary, holds_times
from warpfold.graph.ops import Node
from warpfold.interop import axes
from warpfold.interop.axes import Line, Misaligned, Outline


class Labelling(LabellingLibrary):
    #: What a user can do about axes that disagree.
    how_to_align: str

    @abc.abstractmethod
    def lines(self, value: Any) -> list[Line]:
        """The name, labels and length of each axis of an array."""

    @abc.abstractmethod
    def labeller(self, outline: Outline, held: Mapping[int, Any]) -> Labeller: ...

    @abc.abstractmethod
    def agreed(self, one: Any, other: Any) -> Any:
        """A copy of `one` without the name or other coordinates in which the two differ."""

    def labellers(
        self, held: Mapping[int, Any], name_of: Callable[[int], str]
    ) -> Callable[[Sequence[Node], bool], Labeller]:
        follower = axes.Follower({slot: self.lines(array) for slot, array in held.items()})
        labeller = functools.cache(functools.partial(self.labeller, held=held))

        def labeller_for(parts: Sequence[Node], is_lookup: bool) -> Labeller:
            try:
                return labeller(follower.outline(parts)._replace(is_lookup=is_lookup))
            except Misaligned as error:
                raise ValueError(self._disagreement(error, name_of)) from None

        return labeller_for

    def after_reduction(self, value: Any, axis: Any, keepdims: bool) -> Labeller:
        outline = axes.whole(0, self.lines(value))
        # Even one element stands for a longer axis, so its label must not be kept.
        left = axes.reduced(outline.axes, _reduced_axes(value, axis), keepdims)
        return self.labeller(outline._replace(axes=left), {0: value})

    def common_labels(self, earlier: Any, later: Any, axis: Any, what: str) -> Any:
        kept, own = (
            [line for at, line in enumerate(self.lines(x)) if at not in _reduced_axes(x, axis)]
            for x in (earlier, later)
        )
        if len(kept) != len(own) or not all(map(axes.are_alike, kept, own)):
            raise ValueError(
                f"the axes that {what} keeps have other names or labels than those of the earlier "
                f"pieces, and warpfold combines arrays by position: {self.how_to_align}"
            )
        if len({zone_of(getattr(x, "dtype", None)) is None for x in (earlier, later)}) > 1:
            raise TypeError(
                f"of {what} and the earlier pieces, only one has a time zone: localize the other"
            )
        return self.agreed(earlier, later)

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


def _reduced_axes(value: Any, axis: Any) -> Sequence[int]:
    return range(value.ndim) if axis is None else normalize_axis_tuple(axis, value.ndim)


def zone_of(dtype: Any) -> Any:
    """A dtype's time zone, or None. Kernels read dates that have one in UTC."""
    return getattr(getattr(dtype, "pyarrow_dtype", dtype), "tz", None)


def time_dtype(outline: Outline, held: Mapping[int, Any]) -> Any:
    """The dtype of the dates or time spans that a result is a statistic of, or None."""
    subjects = () if outline.is_lookup else (held[slot] for slot in outline.subjects)
    return next((x.dtype for x in subjects if holds_times(x)), None)


def common_name(names: Iterable[Hashable]) -> Hashable:
    """The name of a result: that of its operands, if those that have one agree."""
    given = {name for name in names if name is not None}
    return given.pop() if len(given) == 1 else None
