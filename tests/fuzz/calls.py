"""Uses of warpfold that take several statements, each as one call for the text of a case."""

import itertools
import pickle
import random

import numpy as np
from support.libraries import need

import warpfold as wf
from fuzz.arrays import draw_lengths


def accumulated(seed, x, statistics, axis, *, where=True, weights=None, by=None, **options):
    """As `wf.reduce`, by accumulators that take pieces, and are pickled and merged at random."""
    draw, inputs = random.Random(seed), x if type(x) is tuple else (x,)
    shape = np.broadcast_shapes(*(y.shape for y in inputs))
    axes = list(range(len(shape)) if axis is None else np.atleast_1d(axis) % len(shape))

    def piece(y, span, may_lie_along=False):
        if y is None or y is True:
            return y
        if may_lie_along and y.ndim < len(shape) and y.shape == tuple(shape[at] for at in axes):
            at = np.argmin(axes)
        else:
            y, at = y[(None,) * (len(shape) - y.ndim)], min(axes)
        return y[*[slice(None)] * at, slice(*span)] if y.shape[at] == shape[min(axes)] else y

    totals = [wf.Accumulator(statistics, axis, **options)]
    for span in itertools.pairwise(np.cumsum([0, *draw_lengths(draw, shape[min(axes)], 80)])):
        if draw.random() < 0.2:
            totals.append(wf.Accumulator(statistics, axis, **options))
        pieces = tuple(piece(y, span) for y in inputs)
        totals[-1].update(
            pieces if type(x) is tuple else pieces[0],
            where=piece(where, span),
            weights=piece(weights, span, True),
            by=piece(by, span, True),
        )
        if draw.random() < 0.3:
            totals[-1] = pickle.loads(pickle.dumps(totals[-1]))
    while len(totals) > 1:
        at = draw.randrange(1, len(totals))
        totals[at - 1].merge(totals.pop(at))
    return totals[0].result()


def received(name, x, whole, key, **options):
    """A copy of `whole`, whose part at `key` was `out`. With no `x`, the copy is the input too."""
    whole = whole.copy()
    out = whole[key]
    assert getattr(wf, name)(whole if x is None else x, out=out, **options) is out
    return whole


def computed(results):
    """As NumPy arrays. Dask's are computed together, as they share their tasks."""
    if lazy := [x for x in results if hasattr(x, "dask")]:
        declared = [(x.shape, x.dtype) for x in results]
        results = need("dask").compute(*results)
        assert declared == [(x.shape, x.dtype) for x in results], f"{lazy} declare otherwise"
    return list(map(np.asanyarray, results))
