"""Lists, tuples and scalars in the place of arrays."""

import numpy as np
import pytest
from support.exact import assert_same
from support.tracing import fuse_strictly

import warpfold as wf


def accumulated(value):
    accumulator = wf.Accumulator("sum")
    accumulator.update(value)
    return accumulator.result()


ENTRY_POINTS = {
    "named": (wf.mean, np.mean),
    "reduce": (lambda x: wf.reduce(x, "sum"), np.sum),
    "scan": (lambda x: wf.scan(x, "sum"), np.cumsum),
    "multi_reduce": (lambda x: wf.multi_reduce(x, [wf.Output("sum")])[0], np.sum),
    "accumulator": (accumulated, np.sum),
}
VALUES = [[[1, 2], [3, 6]], (1.5, 2), range(4), [np.ones(2), (2, 4)], [1j, 2], 3, 2.5, 2j]


@pytest.mark.parametrize("name", ENTRY_POINTS)
@pytest.mark.parametrize("value", [*VALUES, np.float32(2)], ids=str)
def test_as_the_first_argument(name, value):
    ours, numpy = ENTRY_POINTS[name]
    got, expected = ours(value), numpy(value)
    assert (type(got), got.dtype, got.tolist()) == (
        type(expected),
        expected.dtype,
        expected.tolist(),
    )


def test_a_list_that_changes_is_read_again():
    values = [1, 2]
    assert wf.sum(values) == 3
    values[0] = 1.5
    assert wf.sum(values) == 3.5


def test_as_other_arguments():
    x = np.array([[1.0, 2], [3, 4]])
    assert wf.sum(x, where=[1, 0], initial=10) == 14
    assert wf.sum(x, where=False) == 0
    assert wf.reduce(x, "sum", weights=(2, 0)) == 8
    assert wf.reduce(x, "sum", weights=0.5) == 5
    assert wf.average(x, 1, [3, 1]).tolist() == [1.25, 3.25]
    assert wf.scan(x, "sum", 0, initial=[10, 20])[-1].tolist() == [14, 26]
    accumulator = wf.Accumulator("sum")
    accumulator.update([1, 2, 3], where=(1, 0, 1), weights=[1, 5, 2])
    assert accumulator.result() == 7


def test_fuse_passes_a_list_on_as_it_is():
    def function(x, factors, scale):
        assert type(factors) is list and type(scale) is float
        return (x * factors).sum() * scale + wf.sum(factors)

    assert_same(fuse_strictly(function)(np.ones(2), [1, 2], 0.5), np.float64(4.5))


@pytest.mark.parametrize(
    ("value", "error", "message"),
    [
        ([[1, 2], [3]], ValueError, "inhomogeneous"),
        (["a"], TypeError, "str is not supported"),
        ([1, None], TypeError, "NoneType is not supported"),
        ({1, 2}, TypeError, "set is not supported"),
        (2**70, TypeError, "dtype object is not supported"),
    ],
)
def test_what_is_no_array_of_numbers(value, error, message):
    with pytest.raises(error, match=message):
        wf.sum(value)
