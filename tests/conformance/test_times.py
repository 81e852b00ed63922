"""Dates and time spans, against Python's integers."""

import pytest
from support.times import TOP, assert_exact, hard_times, times

import warpfold as wf


@pytest.mark.parametrize(("shape", "axis"), [((40, 5), 1), ((700, 3), 0)])
def test_dates(shape, axis):
    x = hard_times(shape, "M8[ns]", nats=0.1)
    assert_exact(wf.reduce(x, ["mean", "argmax"], axis, skipna=True), x, axis, skipna=True)


def test_spans():
    x = hard_times((4, 300), "m8[ns]", limit=TOP // 300, nats=0.001)
    assert_exact(wf.reduce(x, ["sum", "ptp"], 1), x, 1)
    with pytest.raises(OverflowError):
        wf.sum(times([TOP, TOP, 2], "m8[s]"))
