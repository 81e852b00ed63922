"""Reducers that users define."""

import collections
import operator
import pickle

import numpy as np
import pytest
from support.exact import BFLOAT16, assert_same, sample, slices
from support.tracing import fuse_strictly

import warpfold as wf

Range = collections.namedtuple("Range", "low high")


def compose(p, q):
    return p[0] * q[0], q[0] * p[1] + q[1]


def hash_step(x):
    return np.int64(1_000_003), x


#: A wrapping polynomial hash: exact, and changed by any two elements out of order.
HASH = wf.Reducer(identity=(1, 0), lift=hash_step, combine=compose, finish=operator.itemgetter(1))
RANGE = wf.Reducer(
    identity=Range(np.inf, -np.inf),
    lift=lambda x: (x, x),
    combine=lambda p, q: (np.minimum(p.low, q.low), np.maximum(p.high, q.high)),
    commutative=True,
)
ADD = wf.Reducer(identity=0, combine=operator.add, commutative=True)


def hashes(rows):
    powers = np.full(rows.shape[1], 1_000_003)
    powers[:1] = 1
    return (rows.astype("i8") * powers.cumprod()[::-1]).sum(1)


GEOMETRIES = [
    ((1,), None),
    ((1003,), None),
    ((37, 301), 1),
    ((37, 301), 0),
    ((301, 3), 1),
    ((1001, 3), 0),
    ((7, 5, 67), (0, 2)),
    ((300, 5, 3), (2, 0)),
    ((700_001,), None),
    ((30_011, 19), 0),
    ((301, 2, 1009), (0, 2)),
]


@pytest.mark.parametrize(("shape", "axis"), GEOMETRIES, ids=str)
@pytest.mark.parametrize("layout", [np.asarray, np.asfortranarray, np.flip])
def test_an_ordered_reducer_sees_logical_order(shape, axis, layout):
    x = layout(sample(shape, "i8"))
    assert_same(np.ravel(wf.reduce(x, HASH, axis)), hashes(slices(x, axis)))


@pytest.mark.parametrize(("shape", "axis"), GEOMETRIES, ids=str)
def test_a_commutative_reducer_with_a_named_state(shape, axis):
    x = np.random.default_rng(0).normal(size=shape).astype("f4")
    assert_same(wf.reduce(x, RANGE, axis), Range(x.min(axis), x.max(axis)))


@pytest.mark.parametrize("axis", [0, 1])
def test_where_and_skipna_keep_the_order(axis):
    x, mask = sample((45, 70), "f4"), sample((45, 70), bool, seed=1)
    x.flat[::11] = np.nan
    reducer = wf.Reducer(identity=(1, 0), lift=lambda v: hash_step(v.astype("i8")), combine=compose)
    rows = zip(slices(x, axis), slices(mask & ~np.isnan(x), axis), strict=True)
    expected = np.concatenate([hashes(row[keep][None]) for row, keep in rows])
    assert_same(wf.reduce(x, reducer, axis, where=mask, skipna=True)[1], expected)


def test_several_inputs_broadcast_and_skipna_drops_whole_positions():
    dot = wf.Reducer(identity=0.0, lift=operator.mul, combine=operator.add)
    a, b = sample((9, 40), "f4"), sample(40, "f8")
    a[2, 3] = b[7] = np.nan
    expected = np.nansum(a * b, 1, keepdims=True)
    assert_same(wf.reduce((a, b), dot, 1, keepdims=True, skipna=True), expected)


def test_fields_of_different_dtypes():
    last_positive = wf.Reducer(
        identity=(False, np.int8(0), 0.0),
        lift=lambda x: (x > 0, np.int8(1), x),
        combine=lambda p, q: (p[0] | q[0], p[1] + q[1], np.where(q[0], q[2], p[2])),
    )
    x = sample(300, "f2")
    assert_same(
        wf.reduce(x, last_positive), (np.True_, np.int8(300 - 256), np.float32(x[x > 0][-1]))
    )


@pytest.mark.parametrize(
    ("identity", "dtype", "expected"),
    [
        (0, "u1", "i8"),
        (np.uint8(0), "u1", "u1"),
        (np.uint64(0), "u1", "u8"),
        (0, "u8", "u8"),
        (0, "?", "i8"),
        (False, "?", "?"),
        (0.0, "i2", "f8"),
        (0.0, "f2", "f4"),
        (np.float16(0), "f2", "f2"),
        (0.0, "f4", "f4"),
        (0, BFLOAT16, "f4"),
        (np.float64(0), "f4", "f8"),
    ],
)
def test_the_dtype_of_the_state(identity, dtype, expected):
    x = np.ones(100, dtype)
    total = wf.reduce(x, wf.Reducer(identity=identity, combine=operator.add))
    assert_same(total, np.array(100).astype(expected)[()])


@pytest.mark.parametrize("device", ["cpu", "sim"])
def test_narrow_elements_do_not_wrap(device):
    x = np.full(300, 200, "u1")
    squares = wf.Reducer(identity=np.int32(0), lift=np.square, combine=np.add)
    signs = wf.Reducer(identity=0, lift=lambda x: (x > 0).astype("i1"), combine=np.add)
    with wf.options(device=device):
        assert wf.reduce(x, ADD) == wf.scan(x, ADD)[-1] == 60_000
        assert wf.reduce(x, squares) == 12_000_000 and wf.reduce(x, signs) == 300
        assert wf.reduce(np.full(3000, 100, "f2"), ADD) == 300_000


def test_no_elements_give_the_finished_identity():
    assert_same(wf.reduce(np.empty((2, 0)), RANGE, 1), Range(*np.outer([1, -1], [np.inf] * 2)))


def test_functions_may_return_constants_and_update_in_place():
    def combine(p, q):
        p += q
        return p

    count = wf.Reducer(identity=0, lift=lambda x: 1, combine=combine, finish=lambda n: (n / 2, 7))
    assert_same(wf.reduce(np.empty(41), count), (np.float64(20.5), np.int64(7)))


def test_closures_are_never_stale():
    limit = 0
    above = wf.Reducer(identity=0, lift=lambda x: x > limit, combine=operator.add)
    assert wf.reduce(np.arange(50), above) == 49
    limit = 10
    assert wf.reduce(np.arange(50), above) == 39


def test_reducers_fuse_with_built_ins_and_feed_them():
    @fuse_strictly
    def function(x):
        centred = x - wf.reduce(x, ADD, 1, keepdims=True)
        return wf.reduce(centred, HASH, 1), centred.argmax(1), wf.reduce(x.T * 2, HASH), x.sum()

    x = sample((20, 70), "i8")
    centred = x - x.sum(1, keepdims=True)
    whole = hashes(x.T.reshape(1, -1) * 2)[0]
    assert_same(function(x), (hashes(centred), centred.argmax(1), whole, x.sum()))


def test_an_ordered_reducer_gives_the_same_bits_for_every_thread_count():
    affine = wf.Reducer(identity=(1.0, 0.0), combine=compose)
    inputs = tuple(np.random.default_rng(0).normal(1, 1e-3, (2, 1_000_003)).astype("f4"))
    results = set()
    for threads in (1, 2, 5):
        with wf.options(threads=threads):
            results.add(wf.reduce(inputs, affine))
    assert len(results) == 1


def test_pickling():
    x = sample(100, "i8")
    assert wf.reduce(x, pickle.loads(pickle.dumps(HASH))) == hashes(x[None])[0]


@pytest.mark.parametrize(
    ("fields", "error", "message"),
    [
        ({"identity": None}, TypeError, "identity must be"),
        ({"identity": ()}, TypeError, "identity must be"),
        ({"combine": None}, TypeError, "combine must be"),
        ({"lift": 3}, TypeError, "lift must be"),
        ({"identity": (0, 0)}, ValueError, "2 field"),
        ({"lift": lambda x: (x, x)}, ValueError, "lift gives 2"),
        ({"combine": lambda p, q: (p, q)}, ValueError, "combine gives 2"),
        ({"combine": lambda p, q: None}, TypeError, "combine gives None"),
        ({"lift": lambda x: None}, TypeError, "lift gives None"),
        ({"combine": lambda p, q: p / 2 + q}, TypeError, "such as 0.0"),
        ({"finish": lambda s: {"sum": s}}, TypeError, "finish gives .* not a number"),
        ({"combine": max}, wf.TraceError, "np.maximum"),
        ({"lift": lambda x: x * np.arange(3)}, wf.TraceError, "an array inside"),
        ({"lift": lambda x: x[None]}, wf.TraceError, "an array inside"),
        ({"combine": lambda p, q: np.stack([p, q]).max()}, wf.TraceError, "an array inside"),
        ({"finish": lambda s: np.stack([s, s])}, wf.TraceError, "an array inside"),
        ({"finish": lambda s: s.sum()}, wf.TraceError, "a reduction or an array"),
    ],
)
def test_bad_reducers(fields, error, message):
    with pytest.raises(error, match=message):
        wf.reduce(np.arange(5), wf.Reducer(**{"identity": 0, "combine": operator.add} | fields))


@pytest.mark.parametrize("commutative", [False, True])
@pytest.mark.parametrize("length", [100, 16_385])
def test_two_empty_states_are_never_combined(commutative, length):
    running_mean = wf.Reducer(
        identity=(0.0, 0.0),
        lift=lambda x: (1.0, x),
        combine=lambda p, q: (p[0] + q[0], p[1] + (q[1] - p[1]) * q[0] / (p[0] + q[0])),
        finish=lambda state: state[1],
        commutative=commutative,
    )
    x = np.full(length, 3.0)
    assert wf.reduce(x, running_mean) == 3
    assert wf.reduce(x, running_mean, where=np.arange(length) == 77) == 3
