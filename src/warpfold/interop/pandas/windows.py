"""What the rules for the methods of a window object share. `grouped.py` makes such objects."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from warpfold.interop.pandas.calls import Call, Rejected, asking_pandas
from warpfold.interop.pandas.grouped import unpacked
from warpfold.interop.pandas.operands import lined_up
from warpfold.interop.pandas.tables import Block, Table, take_columns
from warpfold.interop.steps import require

#: Takes the float64 values of one or two blocks, and a mask of those that count.
Statistic = Callable[[Any, Any], Any]


class Window:
    """A step's window operand, and how a statistic of it is applied to each block."""

    def __init__(self, call: Call, window: Any) -> None:
        self._call, self._window = call, window
        #: The shell is pandas's own object, which has the options.
        self.shell, self.table = unpacked(call, window, "_selected_obj")
        require(self.shell.method == "single")
        if not (len(self.table.index) and self.table.width):
            raise Rejected
        #: The label of the column that `on` names. A frame's result has that column as it is.
        self.column_of_times = None if self.table.is_series else self.shell.on
        if self.column_of_times is not None:
            self._require_times_stay()

    def _require_times_stay(self) -> None:
        """Refuses where pandas drops or moves the column `on`, which two rows do not show."""
        label, times, x = self.column_of_times, self.shell._on, self.table
        require(type(label) is str and times.dtype.kind in "mM" and x.columns.nlevels == 1)
        require(x.columns.is_unique and label in x.columns, "of these columns")
        require(label not in x.index.names and not times.equals(x.index), "of these columns")

    def ask(self, **changes: Any) -> Any:
        """What pandas gives for two rows, in a window with these other options."""
        call, shell = self._call, self.shell
        options = {name: getattr(shell, name) for name in shell._attributes} | changes
        model = call.models[id(self.table)] = self.table.model()
        with asking_pandas():
            call.models[id(self._window)] = type(shell)(model, **options)
        return call.ask()

    def of_each(self, model: Any, statistic: Statistic) -> Table:
        """The statistic of each column. As in pandas, it is float64 and skips infinities."""
        x = self.table
        blocks = x.blocks
        if not x.is_series and len(model.columns) < x.width:  # By `numeric_only`.
            require(x.columns.is_unique and len(model.columns), "of these columns")
            blocks = take_columns(x, x.columns.get_indexer(model.columns))
        label = self.column_of_times
        of_times = None if label is None else [model.columns.get_loc(label)]

        def result(block: Block) -> Block:
            if block.places.tolist() == of_times:
                return block
            values = block.read(self._call.session).astype(np.float64, copy=False)
            return block.with_values(statistic(values, np.isfinite(values)))

        return self._call.like(x, model, map(result, blocks))

    def of_pairs(self, model: Any, other: Any, statistic: Statistic) -> Table:
        """The statistic of each column with a Series, or with its namesake in another frame."""
        x, other = self.table, self.table if other is None else other
        require(type(other) is Table and self.column_of_times is None)
        if x.is_series and not other.is_series:
            x, other = other, x
        require(model.index.nlevels == 1, "of all pairs of columns")
        require(x.is_series or model.columns.equals(x.columns), "of these columns")
        blocks = []
        for block, both in lined_up(self._call, x, [x, other], axis=0):
            a, b = (values.astype(np.float64, copy=False) for values in both)
            blocks.append(block.with_values(statistic((a, b), np.isfinite(a) & np.isfinite(b))))
        return self._call.like(x, model, blocks)
