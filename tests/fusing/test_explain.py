"""What `explain()` tells a user, and what it shows of how values are computed on demand."""

import re

import numpy as np
import pytest

import warpfold as wf

X = np.arange(100_000.0)


def report(x):
    good = x[np.isfinite(x)]
    mean, std = good.mean(), good.std()
    if std > 10:
        good = good - mean
    return np.abs(good).max(), np.fft.rfft(x[:256])


def notes(text):
    """The note beside each source line."""
    return dict(re.findall(r"^ +\d+  +(.*?) +\| (.*)$", text, re.MULTILINE))


def test_each_line_has_its_pass():
    text = wf.fuse(report).explain(X)
    assert text.startswith("2 passes")
    assert notes(text)["mean, std = good.mean(), good.std()"] == "pass 1"
    assert "needs a value" in notes(text)["if std > 10:"]
    assert notes(text)["good = good - mean"] == "pass 2"


@pytest.mark.parametrize(
    "statistic",
    [
        lambda x: wf.reduce(x, "mean", 0, by=np.arange(len(x)) % 4, groups=4).max(),
        lambda x: np.median(x),
        lambda x: wf.rolling(x, "max", 3, axis=0, min_count=1).mean(),
    ],
)
def test_lines_after_groups_order_statistics_and_windows_have_their_passes(statistic):
    def function(x):
        level = statistic(x)
        return (x > level).sum(axis=0)

    text = wf.fuse(function).explain(X.reshape(-1, 100))
    last = re.findall(r"^pass (\d+): sum", text, re.MULTILINE)[-1]
    assert notes(text)["return (x > level).sum(axis=0)"] == f"pass {last}"
    assert any(re.match(r"pass(es)? 1\b", x) for line, x in notes(text).items() if "lambda" in line)


def test_what_is_left_to_numpy_is_named_with_its_line():
    line = report.__code__.co_firstlineno + 5
    assert f"line {line}: np.fft.rfft" in wf.fuse(report).explain(X)


def test_the_bytes_are_compared_with_the_plain_function():
    text = wf.fuse(lambda x: (x * 2 + 1).sum()).explain(np.ones(1 << 17))
    assert "it moves 1.0 MiB, where the plain function moves about 5.0 MiB" in text


def test_tiling_comes_on_request():
    text = wf.fuse(np.sum).explain(np.ones(1 << 20))
    assert "K is split" in text.details
    assert "K is split" not in text


def test_it_shows_in_a_terminal_and_in_a_notebook():
    def function(x):
        return (x < 1).sum()

    function.__code__ = function.__code__.replace(co_qualname="\x1b[2J<b>")
    text = wf.fuse(function).explain(X)
    assert repr(text) == text
    assert "\x1b" not in text
    assert "&lt;b&gt;" in text._repr_html_()
    assert "x &lt; 1" in text._repr_html_()


def test_it_does_not_write_to_arguments():
    def centre(x):
        x -= x.mean()
        return x.std()

    x = X.copy()
    assert "a write" in wf.fuse(centre).explain(x)
    assert (x == X).all()


def test_a_statistic_is_not_computed_again_after_a_value_is_needed():
    def function(x):
        low, high = x.min(), x.max()
        return float(low), float(high), (high - low) / x.size

    text = wf.fuse(function).explain(X)
    assert len(re.findall(r"reads 781", text)) == 1


@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.median(x),
        lambda x: np.quantile(x, [0.1, 0.9], axis=1),
        lambda x: wf.reduce(x, "median", 1, by=np.arange(4) % 2, groups=2),
        lambda x: wf.top_k(x, 100, axis=0)[0],
        lambda x: wf.rolling(x, "median", 3, axis=0, min_count=1),
    ],
)
@pytest.mark.parametrize("is_needed", [True, False])
def test_an_order_statistic_runs_once_around_a_value_that_is_needed(function, is_needed):
    def twice(x):
        found = function(x) + 1
        return float((found if is_needed else x).max()), found.sum(), found * 2

    def routines(function):
        text = wf.fuse(function).explain(X.reshape(-1, 4))
        return len(re.findall(r"^pass.*(median|quantile|top)", text, re.MULTILINE))

    assert routines(twice) == routines(function) > 0


def test_the_end_of_a_scan_comes_along_with_a_value_that_is_needed():
    def function(x):
        total = np.cumsum(x, 0)
        last = total[-1]
        return total.max(0).tolist(), last

    x = X.reshape(-1, 10)
    assert wf.fuse(function).explain(x).count("running sum") == 1
    np.testing.assert_equal(wf.fuse(function)(x), function(x))


def test_a_loop_of_small_steps_is_left_to_numpy():
    def function(x):
        for _ in range(50):
            x = np.sqrt(x + 1)
        return x

    assert "a loop of small steps" in wf.fuse(function).explain(X[:10])
    assert "left to" not in wf.fuse(function).explain(X)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.lib.stride_tricks.sliding_window_view(x[0], 3).max(-1),
        lambda x: x.diagonal().sum(),
    ],
)
def test_strided_views_of_an_argument_compile(function):
    x = X[:36].reshape(6, 6)
    np.testing.assert_array_equal(wf.fuse(function, strict=True)(x), function(x))
