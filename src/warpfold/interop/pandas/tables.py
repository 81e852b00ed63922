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
from warpfold.graph.dtypes import Array
from warpfold.graph.views import as_slice
from warpfold.interop.steps import Refused

# Each is a step of its own, and more take longer to compile than pandas takes to run.
_MOST_BLOCKS = 64
_views = weakref.WeakValueDictionary[Hashable, Array]()


def is_number_dtype(dtype: Any) -> bool:
    """Whether rules take such columns. Half floats are left out: pandas treats them specially."""
    return isinstance(dtype, np.dtype) and dtype.char in "?bhilqBHILQfd" and dtype.isnative


def shared_view(values: Array) -> Array:
    """The one view of this memory, so that a trace has one input however often it is read."""
    key = values.ctypes.data, values.shape, values.strides, values.dtype
    return _views.setdefault(key, values.view())


class Source:
    """Memory that several tables may share."""

    def __init__(self, values: Any, owner: Any = None) -> None:
        self.values = values
        #: Once it is real, a block of pandas's that counts as a reference under copy-on-write.
        self.owner = owner
        #: Whether the function has been given a NumPy view of it, which copy-on-write ignores.
        self.is_exposed = False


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
        return whole[as_slice(self.lines)]

    def read(self, session: Session) -> Any:
        """A stand-in for its values."""
        if not is_number_dtype(self.dtype):
            raise Refused(f"of a column of dtype {self.dtype}")
        whole = self.source.values
        values = whole[self.lines[0]] if whole.ndim > len(self.lines) else self.cut(whole)
        return values if type(values) in LAZY else session.stand_in(shared_view(values))

    def with_values(self, values: Any) -> Block:
        return new_block(self.places, values)

    def part(self, places: Array, at: range) -> Block:
        """Some of its columns, in new places."""
        return Block(places, self.source, self.lines[as_slice(at)])


def new_block(places: Array, values: Any) -> Block:
    """A block with memory of its own. Nothing else may refer to these values."""
    return Block(places, Source(values), range(len(places)))


FIRST = np.zeros(1, np.intp)


@dataclasses.dataclass(frozen=True, eq=False)
class Table:
    """A Series or DataFrame, real or pending."""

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
        """A copy with the columns or name, and the `attrs`, of a real Series or DataFrame."""
        columns, name = (None, model.name) if model.ndim == 1 else (model.columns, None)
        return self.but(columns=columns, name=name, attrs=model.attrs, **changes)

    def to_pandas(self, pieces: Sequence[Any], index: Any) -> Any:
        """A real Series or DataFrame with this index, and with these values for its blocks."""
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
        """A real Series or DataFrame to ask pandas about: two rows, or this index, of ones."""
        index = pd.RangeIndex(min(len(self.index), 2)) if index is None else index
        pieces = [
            np.ones((len(x.places), len(index)), x.dtype)
            if is_number_dtype(x.dtype)
            else _head(x.cut(x.source.values), len(index))
            for x in self.blocks
        ]
        return self.to_pandas(pieces, index)

    def assembled(self, arrays: Sequence[Any]) -> Any:
        """The real Series or DataFrame, before `kept`, given the values of each block's source."""
        pieces = [block.cut(x) for block, x in zip(self.blocks, arrays, strict=True)]
        made = self.to_pandas(pieces, self.index)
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
    return table_like(real, blocks)


def table_like(model: Any, blocks: Sequence[Block]) -> Table:
    """A table of these blocks, with all the labels of a real Series or DataFrame."""
    return Table(model.index, None, None, {}, blocks).labelled_as(model)


def take_columns(table: Table, positions: Array, places: Array | None = None) -> list[Block]:
    """Blocks of the columns at these positions, put in `places` or else side by side. No copy."""
    places = np.arange(len(positions)) if places is None else places
    owners, lines = (x[positions] for x in _locations(table))
    return [
        table.blocks[owners[at[0]]].part(places[at], _as_range(lines[at]))
        for at in _runs([owners], [lines])
    ]


def common_blocks(tables: Sequence[Table]) -> Iterable[Sequence[Block]]:
    """Cuts equally wide tables into blocks that have the same places."""
    places = [[x.places.tobytes() for x in table.blocks] for table in tables]
    if all(x == places[0] for x in places):
        return zip(*(x.blocks for x in tables), strict=True)
    owners, lines = zip(*map(_locations, tables), strict=True)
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
    return values[as_slice(evenly) if list(evenly) == places.tolist() else places]


def _locations(table: Table) -> tuple[Array, Array]:
    """For each column, the number of its block and its position in that block."""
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


def _head(values: Any, count: int) -> Any:
    return values[:count] if values.ndim == 1 else values[:, :count]
