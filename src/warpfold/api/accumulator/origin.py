"""The libraries that an accumulator's pieces came from, whose arrays its results are made into.

States are NumPy arrays whatever the pieces were, so all that is kept of a library is here.
"""

from __future__ import annotations

import copy
import functools
import importlib
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from warpfold.api.accumulator.settings import Settings
from warpfold.arrays.libraries import LabellingLibrary, is_array, library_of
from warpfold.compound.times import Times
from warpfold.graph.dtypes import INT64, is_time
from warpfold.staging.staged import stage
from warpfold.statistics.arguments import Axes
from warpfold.statistics.builtin.truths import ANY
from warpfold.statistics.grouping import Grouping
from warpfold.statistics.selection import Selection
from warpfold.tracing.nesting import map_leaves
from warpfold.tracing.trace import Trace
from warpfold.tracing.traced import Traced, traced


class Origin(NamedTuple):
    """The library and the labels that an accumulator's results get."""

    #: The module that makes the results, such as "jax.numpy". None for NumPy.
    namespace: str | None = None
    #: A labelled array that is like a result under `keepdims`, but for its elements.
    labels: Any = None

    def joined(self, later: Origin, axis: Axes, what: str) -> Origin:
        """The origin after one more piece. NumPy's arrays go with any library and any labels."""
        if later is FROM_NUMPY:
            return self
        _require_one(self.namespace, later.namespace, what)
        labels = later.labels if self.labels is None else self.labels
        if self.labels is not None and later.labels is not None:
            library = _labelling(labels)
            _require_one(library.name, _labelling(later.labels).name, what)
            labels = library.common_labels(labels, later.labels, axis, what)
        return Origin(self.namespace or later.namespace, labels)

    def wrapped(self, results: Any, settings: Settings) -> Any:
        """Turns NumPy's results into arrays of the pieces' library, with their labels."""
        if self.namespace is not None:
            model = importlib.import_module(self.namespace).asarray(0)
            library = library_of(model)
            assert library is not None
            results = map_leaves(lambda x: library.like(model, np.asarray(x)), results)
        if self.labels is not None:
            labels = copy.deepcopy(self.labels)  # Results share their coordinates with it.
            axis = range(labels.ndim) if settings.axis is None else settings.axis
            # The first of the reduced axes is that of the groups, if there are any.
            gone = sorted(normalize_axis_tuple(axis, labels.ndim))[settings.groups is not None :]
            labeller = _labelling(labels).after_reduction(labels, gone, settings.keepdims)
            results = map_leaves(labeller, results)
        return results


FROM_NUMPY = Origin()


def _labelling(labels: Any) -> LabellingLibrary:
    library = library_of(labels)
    assert isinstance(library, LabellingLibrary)
    return library


def _require_one(earlier: str | None, later: str | None, what: str) -> None:
    if earlier and later and earlier != later:
        raise TypeError(
            f"{what} belongs to {later} and the earlier pieces to {earlier}, which cannot be "
            "combined: convert one of them"
        )


def origin_of(
    piece: Any, inputs: Sequence[Any], where: Any, weights: Any, by: Any, settings: Settings
) -> Origin:
    """Finds a piece's library and labels by tracing a reduction, which refuses bad mixtures."""
    if not any(map(library_of, (*inputs, where, weights, by))):
        return FROM_NUMPY

    def record(trace: Trace) -> Any:
        mask, counts = (
            traced(trace, x, is_argument=True) if is_array(x) else x for x in (where, weights)
        )
        arrays = [traced(trace, x, is_argument=True) for x in inputs]
        if settings.groups is None:
            selection = Selection(arrays, settings.axis, True, mask, weights=counts)
        else:
            keys = traced(trace, by, is_argument=True), settings.groups
            selection = Grouping(arrays, *keys, settings.axis, True, mask, weights=counts)
        for extent in selection.shape:
            operator.index(extent)  # A state needs a shape that is known.
        truths = (Traced(trace, x).astype(bool) for x in selection.inputs)
        of_all = ANY.of_real(selection.over(functools.reduce(operator.or_, truths)))
        if is_time(dtype := arrays[0].dtype):
            return Times(of_all.astype(INT64), dtype)  # Its labels then have the time zone.
        return selection.as_result(of_all)

    names = {"piece": piece, "where": where, "weights": weights, "by": by}
    staged = stage(record, names=lambda: names)
    namespace = None
    for library, held in staged.held.items():
        for slot, array in held.items():
            if library.needs_gradient(array):
                raise TypeError(
                    f"{staged.name_of(slot)} requires grad, and an accumulator has no gradients: "
                    "pass x.detach(), or update it under torch.no_grad()"
                )
            namespace = namespace or library.namespace_of(array)
    blank = staged.run(lambda _: [np.zeros(x.shape, x.dtype) for x in staged.outputs], [])
    return Origin(namespace, copy.deepcopy(blank) if library_of(blank) else None)
