"""Dates and time spans, against Python's integers."""

import datetime
import pickle

import numpy as np
import pytest
from support.times import (
    NAT,
    OF_DATES,
    TOP,
    assert_exact,
    assert_identical,
    exact,
    hard_times,
    times,
)

import warpfold as wf
from warpfold.statistics.catalog import NAMES

DAYS = np.array(["2024-03-05", "NaT", "1969-12-31", "2024-03-05"], "M8[D]")
SPANS = times([5, -8, 2], "m8[s]")


@pytest.mark.parametrize("skipna", [False, True])
@pytest.mark.parametrize(("dtype", "axis"), [("M8[ns]", 0), ("m8[us]", 1)])
def test_statistics_over_the_whole_range(dtype, axis, skipna):
    x = hard_times((37, 45), dtype, nats=0.01)
    x[3], x[:, 4] = times([NAT, NAT], dtype) if skipna else times([TOP, -TOP], dtype)
    assert_exact(wf.reduce(x, OF_DATES, axis, skipna=skipna), x, axis, skipna=skipna)


@pytest.mark.parametrize("skipna", [False, True])
def test_where_may_leave_nothing(skipna):
    x = hard_times((60, 5), "m8[ns]", limit=TOP // 5, nats=0.1)
    options = {"where": np.random.default_rng(1).random(x.shape) < 0.4, "skipna": skipna}
    assert not options["where"].any(1).all()
    assert_exact(wf.reduce(x, [*OF_DATES, "sum", "ptp"], 1, **options), x, 1, **options)


def test_a_long_axis_is_split():
    x = hard_times(600_001, "M8[ns]", nats=0.001)
    assert_exact(wf.reduce(x, ["mean", "max", "argmin"], skipna=True), x, skipna=True)


def test_a_mean_of_more_than_2_to_the_32_elements():
    rows = times([[TOP, TOP - 1, TOP - 7], [-TOP, 4 - TOP, -TOP]], "m8[ns]")
    accumulator = wf.Accumulator("mean", 1)
    accumulator.update(rows)
    for _ in range(46):
        accumulator.merge(accumulator)
    assert_identical(accumulator.result(), exact(rows, "mean", 1))


@pytest.mark.parametrize("unit", ["[Y]", "[M]", "[W]", "[D]", "[25s]", "[as]"])
@pytest.mark.parametrize("kind", "Mm")
def test_units(kind, unit):
    x = times([7, -12, 3], f"{kind}8{unit}")
    assert_exact(wf.reduce(x, ["max", "ptp", "mean"]), x)


def _in_a_record(x):
    records = np.zeros(x.shape, [("flag", "u1"), ("time", x.dtype)])
    records["time"] = x
    return records["time"]


@pytest.mark.parametrize(
    "arrange",
    [np.asfortranarray, lambda x: x[::-1, ::2], lambda x: x.astype(">M8[s]"), _in_a_record],
)
def test_layouts(arrange):
    for seed in range(3):  # Later calls are not traced.
        x = arrange(hard_times((9, 14), "M8[s]", seed=seed))
        assert_identical(wf.mean(x, 0), exact(x, "mean", 0))


@pytest.mark.parametrize("name", ["min", "max", "argmin", "argmax", "mean", "sum"])
def test_named_functions(name):
    x = times([[5, NAT, -8, 2], [1, 7, 7, -3]], "m8[h]")
    assert_identical(getattr(wf, name)(x, 1), exact(x, name, 1))
    found = getattr(wf, f"nan{name}")(x, 1, keepdims=True)
    assert_identical(found, exact(x, name, 1, skipna=True)[:, None])


def test_lists_and_scalars():
    assert_identical(wf.nanmin(list(DAYS)), DAYS[2])
    assert_identical(wf.max(DAYS[0]), DAYS[0])


def test_rounding():
    ticks = [[-1, -2], [1, 2], [-2, -2], [-1, 0]]
    spans = times(ticks, "m8[s]")
    assert_identical(wf.mean(spans, 1), spans.mean(1))
    assert_identical(wf.mean(spans, 1), times([-1, 1, -2, 0], "m8[s]"))
    assert_identical(wf.mean(times(ticks, "M8[s]"), 1), times([-2, 1, -2, -1], "M8[s]"))


@pytest.mark.parametrize(
    ("name", "ticks"),
    [
        ("sum", [TOP, 1, 0]),
        ("sum", [-TOP, -1, 0]),  # It would be NaT.
        ("sum", [TOP, TOP, 2]),  # It would be 0.
        ("sum", [-TOP, -TOP, -TOP]),
        ("ptp", [TOP, 0, -1]),
        ("ptp", [TOP, 0, -TOP]),
    ],
)
def test_overflow(name, ticks):
    x = times([*ticks, NAT], "m8[ns]")
    with pytest.raises(OverflowError, match=rf"{name} does not fit timedelta64\[ns\]"):
        wf.reduce(x, name, skipna=True)
    assert np.isnat(wf.reduce(x, name))
    assert np.isnat(wf.reduce(x, name, skipna=True, min_count=4))


def test_only_the_result_must_fit():
    assert wf.sum(times([TOP, TOP, -TOP], "m8[s]")).astype(int) == TOP
    assert wf.sum(times([-TOP, -TOP, 0], "m8[s]"), initial=TOP).astype(int) == -TOP
    assert wf.ptp(times([0, -TOP, -5], "M8[s]")).astype(int) == TOP
    with pytest.raises(OverflowError):
        wf.sum(times([0, 0, 1], "m8[s]"), initial=TOP)


def test_min_count():
    x = times([[4, NAT, 8], [NAT, 5, NAT]], "m8[s]")
    r = wf.reduce(x, ["min", "sum", "mean", "argmax", "count"], 1, skipna=True, min_count=2)
    assert [y.astype(int).tolist() for y in r] == [[4, NAT], [12, NAT], [6, NAT], [2, -1], [2, 1]]
    assert r.sum.dtype == x.dtype


def test_nothing_to_reduce():
    assert np.isnat(wf.mean(SPANS[:0])) and np.isnat(wf.nanmax(DAYS[1:2]))
    assert_identical(wf.sum(SPANS[:0]), np.timedelta64(0, "s"))
    with pytest.raises(ValueError, match="zero-size"):
        wf.max(DAYS[:0])
    with pytest.raises(ValueError, match="All-NaN"):
        wf.nanargmax(DAYS[1:2])


def test_initial():
    later = np.datetime64("2025-01-01")
    for initial in later, "2025", datetime.date(2025, 1, 1), later.astype("M8[ns]"):
        assert_identical(wf.nanmax(DAYS, initial=initial), later)
    assert_identical(wf.nanmin(DAYS, initial="NaT"), DAYS[2])
    assert_identical(wf.min(DAYS, where=False, initial=later), later)
    assert np.isnat(wf.max(SPANS, initial="NaT")) and np.isnat(wf.sum(SPANS, initial="NaT"))
    assert_identical(wf.sum(SPANS, initial=datetime.timedelta(minutes=1)), np.timedelta64(59, "s"))


@pytest.mark.parametrize(
    ("initial", "error"),
    [
        (np.timedelta64(1500, "ms"), ValueError),
        (np.timedelta64(2**62, "D"), ValueError),
        (np.uint64(TOP + 1), ValueError),
        (DAYS[0], TypeError),
        (1.5, TypeError),
    ],
)
def test_an_initial_value_is_not_rounded(initial, error):
    with pytest.raises(error, match="initial"):
        wf.max(SPANS, initial=initial)


def test_out():
    out = np.zeros((), "m8[s]")
    assert wf.max(SPANS, out=out) is out and out == SPANS[0]
    assert wf.argmin(SPANS, out=np.zeros((), np.int32)) == 1
    for x, dtype in (SPANS, "m8[ms]"), (SPANS, "i8"), (np.arange(3), "m8[s]"):
        with pytest.raises(TypeError):
            wf.max(x, out=np.zeros((), dtype))


def test_weights_select_and_count():
    r = wf.reduce(SPANS, ["min", "count"], weights=[3, 0, 1])
    assert r == (SPANS[2], 4)
    with pytest.raises(TypeError, match="no weights"):
        wf.reduce(SPANS, "mean", weights=[3, 0, 1])


@pytest.mark.parametrize("name", sorted({*NAMES} - {*OF_DATES, "ptp"}))
def test_other_statistics_are_refused(name):
    x = (np.arange(4.0), DAYS) if name in ("cov", "corr") else DAYS
    with pytest.raises(TypeError, match=rf"{name} of datetime64\[D\] is not supported"):
        wf.reduce(x, name)


@pytest.mark.parametrize(
    "call",
    [
        *(wf.std, wf.cumsum, wf.norm, wf.skew, wf.absmax),
        lambda x: wf.norm(x, 1),
        lambda x: wf.norm(x, np.inf),
        lambda x: wf.norm(x, 0),
        lambda x: wf.norm(x[None], 1),
        lambda x: wf.average(x, weights=[1, 2, 3]),
        lambda x: wf.scan(x, "max"),
        lambda x: wf.sum(x, dtype=float),
        lambda x: wf.reduce(x, wf.Reducer(identity=0, combine=np.add)),
        lambda x: wf.scan(x, wf.Reducer(identity=0, combine=np.add)),
        lambda x: wf.reduce(np.ones(3), "sum", weights=x),
        lambda x: wf.multi_reduce(x, [wf.Output("max")], 0),
        lambda x: wf.max(np.ma.array(x)),
    ],
)
def test_ticks_never_pass_for_numbers(call):
    with pytest.raises(TypeError, match=r"(?i)timedelta64|time spans"):
        call(SPANS)


@pytest.mark.parametrize("skipna", [False, True])
def test_accumulator(skipna):
    x = hard_times((30, 6), "m8[ms]", limit=TOP // 30, nats=0.02)
    where = np.random.default_rng(2).random(x.shape) < 0.8
    where[:10], where[:, 1] = True, False
    first, second = (wf.Accumulator([*OF_DATES, "sum", "ptp"], 0, skipna=skipna) for _ in range(2))
    first.update(np.empty((0, 6)))
    first.update(x[:10], where=where[:10])
    first.update(np.empty((0, 6)))
    second.update(x[10:20].astype(">m8[ms]"), where=where[10:20])
    first.merge(pickle.loads(pickle.dumps(second)))
    first.update(x[20:], where=where[20:])
    assert_exact(first.result(), x, 0, where=where, skipna=skipna)


def test_an_accumulated_sum_may_overflow_on_the_way():
    accumulator, piece = wf.Accumulator("sum"), times([TOP, TOP], "m8[s]")
    accumulator.update(piece)
    with pytest.raises(OverflowError):
        accumulator.result()
    accumulator.update(times([-TOP, -1], "m8[s]"))
    assert accumulator.result().astype(int) == TOP - 1


@pytest.mark.parametrize(
    ("first", "later"), [("m8[ms]", "m8[s]"), ("m8[s]", "M8[s]"), ("m8[s]", "i8"), ("i8", "m8[s]")]
)
def test_an_accumulator_keeps_one_unit(first, later):
    accumulator = wf.Accumulator("min")
    accumulator.update(times([1, 2], first))
    with pytest.raises(TypeError, match="cannot hold"):
        accumulator.update(times([0], later))
    assert_identical(accumulator.result(), times(1, first)[()])
