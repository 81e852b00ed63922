"""Layouts agree with NumPy on where each element of a view lies."""

import itertools

import numpy as np
import pytest

from warpfold.graph import ops
from warpfold.plan.layout import Irregular, Layout, common_factors
from warpfold.tracing.indices import basic_index


def offsets(layout):
    factors = list(itertools.chain(*layout.axes))
    places = itertools.product(*(range(extent) for extent, _ in factors))
    strides = [stride for _, stride in factors]
    return [layout.offset + int(np.dot(place, strides)) for place in places]


def random_view(random, x):
    kind = random.integers(3)
    if kind == 0:
        order = random.permutation(x.ndim).tolist()
        return ops.Transpose(tuple(order)), x.transpose(order)
    if kind == 1:
        key = [slice(None)] * x.ndim
        key[random.integers(x.ndim)] = slice(None, None, random.choice([-2, -1, 2, 3]))
        return ops.Slice(basic_index(x.shape, tuple(key))[0]), x[tuple(key)]
    first = random.choice([n for n in range(1, x.size + 1) if x.size % n == 0])
    return ops.Reshape((first, x.size // first)), x.reshape(first, -1)


def test_chains_of_views():
    random = np.random.default_rng(0)
    factored = 0
    for _ in range(300):
        x = np.arange(96).reshape(4, 6, 4)
        layout = Layout.strided(x.shape, (24, 4, 1))
        for _ in range(4):
            view, x = random_view(random, x)
            try:
                layout = layout.viewed(view)
            except Irregular:
                break
            assert offsets(layout) == x.ravel().tolist()
            factored += any(len(factors) > 1 for factors in layout.axes)
    assert factored > 50


def test_axes_are_refined_to_common_loops():
    assert common_factors([((24, 1),), ((4, 1), (6, 4)), ((8, 0), (3, 8))]) == [
        (4, (6, 1, 0)),
        (2, (3, 12, 0)),
        (3, (1, 4, 8)),
    ]
    with pytest.raises(Irregular):
        common_factors([((4, 1), (6, 4)), ((6, 1), (4, 6))])
