"""Rules for the methods of `groupby` and `resample`. pandas finds the groups."""

from __future__ import annotations

import collections
import functools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from warpfold.api.scan import scan
from warpfold.arrays.groups import groups_from_codes
from warpfold.fusing.standins import Method
from warpfold.interop.pandas.calls import DTYPES, Call, Rejected, Rule, asking_pandas, number_dtypes
from warpfold.interop.pandas.grouped import parts_of, skeleton, unpacked, with_data
from warpfold.interop.pandas.pending import pending_table
from warpfold.interop.pandas.reductions import numeric
from warpfold.interop.pandas.statistics import STATISTICS, Sample
from warpfold.interop.pandas.tables import (
    FIRST,
    Block,
    Table,
    is_number_dtype,
    new_block,
    table_of,
    take_columns,
)
from warpfold.interop.steps import require

_NAMES = "sum prod mean median var std sem min max count size any all".split()  # noqa: SIM905
#: pandas rounds a float64 spread to float32 only if that moves it by less than 5e-4.
_COARSE = 1 << 13
#: Each group's median takes 0.2 µs to set up, in which pandas selects from this many rows.
_LEAST_FOR_MEDIAN = 10


class _Groups:
    """A step's grouped operand. Making one gives `call.ask` a model for it.

    With `has_keys`, the columns that are keys stay in its table.
    """

    def __init__(self, call: Call, grouped: Any, *, has_keys: bool = False) -> None:
        selection = "_selected_obj" if has_keys else "_obj_with_exclusions"
        self.call, (self.shell, self.table) = call, unpacked(call, grouped, selection)
        with asking_pandas():
            grouper = self.shell._grouper
            ids, self.index = grouper.ids, grouper.result_index
        if not (len(self.index) and len(ids)):
            raise Rejected
        require(len(ids) == len(self.table.index), "by these keys")
        self.labels: Any = call.session.stand_in(ids)
        self.sample = Sample(
            call, None, -1, None, by=groups_from_codes(self.labels, len(self.index))
        )
        model = self.table.model()
        call.models[id(grouped)] = model.groupby(np.zeros(len(model), int))

    @property
    def leaves_rows_out(self) -> bool:
        return bool(self.shell._grouper.has_dropped_na)

    def blocks(self, model: Any, parts: Sequence[tuple[str, Block]], **options: Any) -> list[Block]:
        """A statistic of each block, in the dtype that the model has in its places."""
        dtypes, sample = number_dtypes(model), self.sample._replace(**options)
        return [
            block.with_values(self._statistic(name, block, sample, dtypes[block.places[0]]))
            for name, block in parts
        ]

    def _statistic(self, name: str, block: Block, sample: Sample, dtype: Any) -> Any:
        if name == "size":
            sizes = sample.of(self.labels).reduced("count")
            return sizes if len(block.places) == 1 else np.stack([sizes] * len(block.places))
        if name == "count" and not is_number_dtype(block.dtype):
            is_present = np.asarray(pd.notna(block.cut(block.source.values)))
            values = is_present.ravel() if len(block.places) == 1 else is_present
            return sample.of(self.call.session.stand_in(values)).reduced("count_nonzero")
        if name == "median" and len(self.index) * _LEAST_FOR_MEDIAN > len(self.table.index):
            self.call.prefer_pandas(f"of groups that average under {_LEAST_FOR_MEDIAN} rows")
        sample = sample.of(block.read(self.call.session))
        if name in ("min", "max") and not sample.is_float and self._may_be_empty():
            sample.require_count(1)
        if name == "mean" and block.dtype == np.float32 and dtype != block.dtype:
            dtype = dtype if self._has_wide_means else block.dtype
            sample = sample.of(sample.values.astype(dtype, copy=False))
        result = STATISTICS[name](sample)
        if name in ("std", "sem") and block.dtype == np.float32:
            is_large = self.call.holds((result >= _COARSE).any())
            require(not is_large, "of float32 so large that the result may be float64")
        return self.narrowed(result, dtype)

    @functools.cached_property
    def _has_wide_means(self) -> bool:
        """From pandas 3.1, float32 has float64 means if keys are sorted and a block has no NaN."""
        if not self.shell._grouper.is_monotonic:
            return False
        columns = (x.read(self.call.session) for x in self.table.blocks if x.dtype == np.float32)
        has_nan = np.hstack(self.call.session.real([np.isnan(x).any(-1) for x in columns]))
        require(
            has_nan.all() or not has_nan.any(), "of float32 columns of which only some have NaN"
        )
        return not has_nan.any()

    def _may_be_empty(self) -> bool:
        grouper = self.shell._grouper
        return hasattr(grouper, "bins") or any(
            hasattr(x._orig_grouper, "freq") or not x._observed for x in grouper.groupings
        )

    def narrowed(self, values: Any, dtype: Any) -> Any:
        """Casts results to the model's dtype, which narrow integers keep only if all fit."""
        result = values.astype(dtype, copy=False)
        if dtype.kind in "iu" and dtype != values.dtype:
            fits = self.call.holds((result == values).all())
            require(fits, "of integers that overflow, which changes the dtype")
        return result

    def labelled(self, model: Any, blocks: Sequence[Block], *, resets_index: bool = False) -> Table:
        """A table with a row for each group, and the keys as its index or its first columns."""
        table = Table(self.index, None, None, {}, blocks).labelled_as(model)
        if self.shell.as_index:
            return table
        with asking_pandas():
            made = skeleton(table).reset_index(drop=not resets_index)
            made = made if resets_index else self.shell._insert_inaxis_grouper(made)
        keys = table_of(made)
        count = keys.width - table.width
        moved = [x._replace(places=x.places + count) for x in blocks]
        return keys.but(blocks=[*take_columns(keys, np.arange(count)), *moved])


def _of_each_column(groups: _Groups, name: str, options: dict[str, Any]) -> tuple[Any, list[Block]]:
    """pandas's model of the call, and the blocks of one statistic."""
    least = options.get("min_count", 0)
    require(options.keys() <= {"skipna", "ddof", "min_count", "numeric_only"})
    require(type(options.get("skipna", True)) is bool and (not least or name in ("sum", "prod")))
    require(all(type(n) is int and n >= 0 for n in (least, options.get("ddof", 1))))
    # Too few elements would give the model another dtype.
    model = groups.call.ask(**({"min_count": 0} if least else {}))
    x = numeric(groups.table, options.pop("numeric_only", False))
    blocks = [new_block(FIRST, groups.labels)] if name == "size" else x.blocks
    if not blocks:
        raise Rejected
    return model, groups.blocks(model, [(name, block) for block in blocks], **options)


def _statistic(call: Call, grouped: Any, /, **options: Any) -> Table:
    groups, name = _Groups(call, grouped), call.function.name
    model, blocks = _of_each_column(groups, name, options)
    if name == "size" and not groups.shell.as_index:
        require("size" not in groups.index.names)
        model = model.rename("size")
    return groups.labelled(model, blocks)


def _transform(call: Call, grouped: Any, /, func: Any, **options: Any) -> Any:
    """`transform` by a name: each row gathers its group's statistic."""
    require(type(func) is str and hasattr(grouped.__class__, "cumsum"))
    if Method(func) in _SCANS:
        return call.step(func, grouped, **options)
    require(func in _NAMES)
    groups = _Groups(call, grouped)
    model, blocks = _of_each_column(groups, func, options)

    def spread(block: Block) -> Block:
        values = block.read(call.session)[..., groups.labels]
        if groups.leaves_rows_out:
            require(values.dtype.kind == "f" or values.dtype == np.int64, DTYPES)
            values = np.where(groups.labels < 0, np.nan, values)
        return block.with_values(values)

    return groups.table.labelled_as(model, blocks=[*map(spread, blocks)])


def _scan(call: Call, grouped: Any, /, numeric_only: Any = False, skipna: Any = True) -> Table:
    groups, name = _Groups(call, grouped), call.function.name.removeprefix("cum")
    if not pending_table(parts_of(call.session, grouped)[1]):  # There is no step to fuse with.
        call.prefer_pandas("of columns that have their values")
    model, x = call.ask(), numeric(groups.table, numeric_only)
    dtypes = number_dtypes(model)
    require(type(skipna) is bool and len(dtypes))
    options = {"by": groups.sample.by, "skipna": skipna}

    def scanned(block: Block) -> Block:
        values, dtype = block.read(call.session), dtypes[block.places[0]]
        if groups.leaves_rows_out and values.dtype.kind != "f":
            require(values.dtype.kind != "b", DTYPES)
            values = values.astype(dtype := np.dtype(np.float64))
        result = groups.narrowed(call.session.apply(scan, (values, name, -1), options), dtype)
        if skipna and block.dtype.kind == "f":
            result = np.where(values != values, values, result)
        if groups.leaves_rows_out:
            result = np.where(groups.labels < 0, np.nan, result)
        return block.with_values(result)

    return x.labelled_as(model, blocks=[*map(scanned, x.blocks)])


def _label_of_extreme(
    call: Call, grouped: Any, /, skipna: Any = True, numeric_only: Any = False
) -> Any:
    """`idxmin` or `idxmax`. A label may be of any class, so the positions are computed now."""
    groups, name = _Groups(call, grouped), call.function.name
    model, x = call.ask(), numeric(groups.table, numeric_only)
    require(skipna is True and x.blocks)
    samples = [groups.sample.of(block.read(call.session)).numbers for block in x.blocks]
    found = call.session.real([y.reduced(name.replace("idx", "arg")) for y in samples])
    if any((positions < 0).any() for positions in found):
        raise Rejected
    _, holder = parts_of(call.session, grouped)
    shell = with_data(groups.shell, skeleton(x)) if pending_table(holder) else groups.shell
    labels = shell._wrap_idxmax_idxmin(x.to_pandas(found, groups.index), name, skipna)
    result = shell._wrap_aggregated_output(labels)
    result.attrs = model.attrs
    return result


def _aggregate(call: Call, grouped: Any, /, func: Any = None, **named: Any) -> Any:
    if type(func) is str:
        require(Method(func) in RULES and func not in ("agg", "aggregate", "transform"))
        return call.step(func, grouped, **named)
    require((func is None) == bool(named))
    groups = _Groups(call, grouped, has_keys=type(func) is not list)
    x, by_name = groups.table, collections.defaultdict(list)
    require(x.is_series or (x.columns.is_unique and x.columns.nlevels == 1), "of these columns")
    for place, (position, name) in enumerate(_requests(x, func, named)):
        require(type(name) is str and name in _NAMES, "with this function")
        by_name[name].append((position, place))
    model = call.ask()
    require(by_name and model.ndim == 2 and model.shape[1] == sum(map(len, by_name.values())))
    parts = [(name, y) for name, own in by_name.items() for y in take_columns(x, *np.array(own).T)]
    resets_index = type(func) is list and not x.is_series
    return groups.labelled(model, groups.blocks(model, parts), resets_index=resets_index)


def _requests(x: Table, func: Any, named: dict[str, Any]) -> Iterator[tuple[int, Any]]:
    """For each column of the result, the position of its source and its statistic."""
    if type(func) is list or (x.is_series and named):
        yield from ((at, name) for at in range(x.width) for name in func or named.values())
        return
    require(not x.is_series and (named or type(func) is dict))
    pairs = [_as_pair(y) for y in named.values()] if named else func.items()
    for label, names in pairs:
        require(type(label) in (str, int) and label in x.columns, "of these columns")
        position = x.columns.get_loc(label)
        yield from ((position, name) for name in (names if type(names) is list else [names]))


def _as_pair(request: Any) -> Any:
    if type(request) is pd.NamedAgg:
        require(not (getattr(request, "args", ()) or getattr(request, "kwargs", {})))
        return request.column, request.aggfunc
    require(type(request) is tuple and len(request) == 2)
    return request


_SCANS = [Method(name) for name in ("cumsum", "cumprod", "cummax", "cummin")]
RULES: dict[Any, Rule] = {
    **{Method(name): _statistic for name in _NAMES},
    **dict.fromkeys(_SCANS, _scan),
    **{Method(name): _label_of_extreme for name in ("idxmin", "idxmax")},
    **{Method(name): _aggregate for name in ("agg", "aggregate")},
    Method("transform"): _transform,
}
