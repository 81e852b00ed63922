"""A Series or DataFrame as labels and blocks of columns, whose values may be pending.

A block's values have a row for each column, as in pandas, or one axis if there is one column. So a
column broadcasts against any block, and the table's rows always lie along the last axis.
"""

from __future__ import annotations

import dataclasses
import itertools
import weakref
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from warpfold.fusing.session import Session
from warpfold.fusing.standins import LAZY
from warpfold.fusing.step import OUTSIDE
from warpfold.graph.dtypes import Array

# Each is a step of its own, and more take longer to compile than pandas takes to run.
_MOST_BLOCKS = 64
#: One array for each stretch of memory that is being read, so that a trace has one input for it.
_views = weakref.WeakValueDictionary[Hashable, Array]()


class Refused(Exception):
    """A rule leaves its step to pandas. The text ends a phrase that begins with the step's name."""

    remedy = OUTSIDE


def is_number_dtype(dtype: Any) -> bool:
    """pandas has rules of its own for half floats."""
    return isinstance(dtype, np.dtype) and dtype.char in "?bhilqBHILQfd" and dtype.isnative


def shared_view(values: Array) -> Array:
    key = values.ctypes.data, values.shape, values.strides, values.dtype
    return _views.setdefault(key, values.view())


class Source:
    """Memory that several tables may share."""

    def __init__(self, values: Any, owner: Any = None) -> None:
        self.values = values
        #: Once it is real, a block of pandas's that counts as a reference under copy-on-write.
        self.owner = owner


class Block(NamedTuple):
    """Columns of one dtype."""

    #: Their positions in the table.
    places: Array
    source: Source
    #: Their positions in the source.
    lines: range

    @property
    def dtype(self) -> Any:
        return self.source.values.dtype

    def cut(self, whole: Any) -> Any:
        """Its part of the source's values."""
        if whole.ndim == 1 or self.lines == range(len(whole)):
            return whole
        return whole[_as_slice(self.lines)]

    def read(self, session: Session) -> Any:
        """A stand-in for its values."""
        if not is_number_dtype(self.dtype):
            raise Refused(f"of a column of dtype {self.dtype}")
        whole = self.source.values
        values = whole[self.lines[0]] if whole.ndim > len(self.lines) else self.cut(whole)
        return values if type(values) in LAZY else session.stand_in(shared_view(values))

    def holding(self, values: Any) -> Block:
        return new_block(self.places, values)

    def part(self, places: Array, at: range) -> Block:
        """Some of its columns, in new places."""
        return Block(places, self.source, self.lines[_as_slice(at)])


def new_block(places: Array, values: Any) -> Block:
    """Nothing else may refer to these values."""
    return Block(places, Source(values), range(len(places)))


FIRST = np.zeros(1, np.intp)


@dataclasses.dataclass(frozen=True, eq=False)
class Table:
    index: Any
    #: None for a Series.
    columns: Any
    name: Hashable
    attrs: dict[Hashable, Any]
    blocks: Sequence[Block]
    #: A mask of the rows that it has, which nothing writes to. None if it has all.
    kept: Any = None

    def __post_init__(self) -> None:
        if len(self.blocks) > _MOST_BLOCKS:
            raise Refused(f"of a frame whose columns lie in over {_MOST_BLOCKS} arrays")

    @property
    def is_series(self) -> bool:
        return self.columns is None

    @property
    def width(self) -> int:
        return 1 if self.is_series else len(self.columns)

    def but(self, **changes: Any) -> Table:
        return dataclasses.replace(self, **changes)

    def labelled_as(self, model: Any, **changes: Any) -> Table:
        """With the columns or the name, and the attributes, of a Series or DataFrame."""
        columns, name = (None, model.name) if model.ndim == 1 else (model.columns, None)
        return self.but(columns=columns, name=name, attrs=model.attrs, **changes)

    def holding(self, pieces: Sequence[Any], index: Any) -> Any:
        """A real Series or DataFrame, with these values for its blocks."""
        if self.is_series:
            values = pieces[0][0] if pieces[0].ndim == 2 else pieces[0]
            made = pd.Series(values, index, values.dtype, self.name, copy=False)
        else:
            from pandas.api.internals import create_dataframe_from_blocks  # pandas 2 lacks it.

            pieces = [np.atleast_2d(x) if type(x) is np.ndarray else x for x in pieces]
            placed = [(x, block.places) for x, block in zip(pieces, self.blocks, strict=True)]
            made = create_dataframe_from_blocks(placed, index, self.columns)
        made.attrs = self.attrs
        return made

    def model(self, index: Any = None) -> Any:
        """A real one of two rows, or with this index, whose numbers are ones."""
        index = pd.RangeIndex(min(len(self.index), 2)) if index is None else index
        pieces = [
            np.ones((len(x.places), len(index)), x.dtype)
            if is_number_dtype(x.dtype)
            else _head(x.cut(x.source.values), len(index))
            for x in self.blocks
        ]
        return self.holding(pieces, index)

    def assembled(self, arrays: Sequence[Any]) -> Any:
        """The real one, with all its rows, given the real values of each block's source."""
        pieces = [block.cut(x) for block, x in zip(self.blocks, arrays, strict=True)]
        made = self.holding(pieces, self.index)
        # pandas has no public way to say that two of its objects share memory.
        for own, block in zip(made._mgr.blocks, self.blocks, strict=True):
            if block.source.owner is None:
                block.source.owner = own.copy(deep=False)
            else:
                own.refs = block.source.owner.refs
                own.refs.add_reference(own)
        return made


def table_of(real: Any) -> Table:
    if not real.flags.allows_duplicate_labels:
        raise Refused("where duplicate labels are not allowed")
    blocks = [
        Block(
            FIRST if real.ndim == 1 else x.mgr_locs.as_array,
            Source(x.values, x.copy(deep=False)),
            range(1 if real.ndim == 1 else len(x.mgr_locs)),
        )
        for x in real._mgr.blocks
    ]
    return Table(real.index, None, None, {}, blocks).labelled_as(real)


def taken(table: Table, positions: Array, places: Array | None = None) -> list[Block]:
    """The columns at these positions, in these places or else side by side. Nothing is copied."""
    places = np.arange(len(positions)) if places is None else places
    owners, lines = (x[positions] for x in _whereabouts(table))
    return [
        table.blocks[owners[at[0]]].part(places[at], _as_range(lines[at]))
        for at in _runs([owners], [lines])
    ]


def paired(tables: Sequence[Table]) -> Iterable[Sequence[Block]]:
    """Cuts equally wide tables into blocks that have the same places."""
    places = [[x.places.tobytes() for x in table.blocks] for table in tables]
    if all(x == places[0] for x in places):
        return zip(*(x.blocks for x in tables), strict=True)
    owners, lines = zip(*map(_whereabouts, tables), strict=True)
    return [
        [
            table.blocks[owner[at[0]]].part(at, _as_range(line[at]))
            for table, owner, line in zip(tables, owners, lines, strict=True)
        ]
        for at in _runs(owners, lines)
    ]


def at_places(values: Any, places: Array) -> Any:
    """`values[places]` in the shape of a block's, by a slice if it can be."""
    if len(places) == 1:
        return values[int(places[0])]
    evenly = _as_range(places)
    return values[_as_slice(evenly) if list(evenly) == places.tolist() else places]


def _whereabouts(table: Table) -> tuple[Array, Array]:
    """For each column, the number of its block and its position in that."""
    owners, lines = np.empty((2, table.width), np.intp)
    for number, block in enumerate(table.blocks):
        owners[block.places], lines[block.places] = number, np.arange(len(block.places))
    return owners, lines


def _runs(owners: Sequence[Array], lines: Sequence[Array]) -> Iterator[Array]:
    """Groups of positions whose owners are the same, and whose lines are evenly spaced."""
    order = np.lexsort(owners)
    steps = np.diff(np.stack(lines)[:, order]).T.tolist()
    changes = np.count_nonzero(np.diff(np.stack(owners)[:, order]), axis=0).tolist()
    starts = [0] * bool(len(order))
    for at, (step, has_changed) in enumerate(zip(steps, changes, strict=True)):
        if has_changed or not all(step) or step != steps[starts[-1]]:
            starts.append(at + 1)
    return (order[start:stop] for start, stop in itertools.pairwise([*starts, len(order)]))


def _as_range(positions: Array) -> range:
    first = int(positions[0])
    step = int(positions[1]) - first if len(positions) > 1 else 1
    return range(first, first + step * len(positions), step)


def _as_slice(positions: range) -> slice:
    return slice(positions.start, None if positions.stop < 0 else positions.stop, positions.step)


def _head(values: Any, count: int) -> Any:
    return values[:count] if values.ndim == 1 else values[:, :count]
