"""Python's less obvious rules hold in a kernel as they do outside one."""

import functools
import math

import numpy as np
import pytest
from support.kernels import from_text, in_each_thread


def bools_count(x):
    return bool(x) + (not x > 2) + any((x > 1, x > 4)) + all((x, x < 9)) + (x in (2, 3))


def an_iterator_is_read_on_both_paths(x):
    pairs, total = zip((1, 2), (3, 4), strict=True), 0
    if x > 2:
        total = sum(a * b for a, b in pairs)
    else:
        for a, b in pairs:
            total += a + b
    return total


def an_iterator_is_read_in_a_loop_that_changes_a_type(x):
    weights, total = enumerate((3, 4)), 0
    for _ in range(1):
        for a, b in weights:
            total += x * a + b
    return total


def a_comprehension_has_its_own_scope(x):
    k = 10

    def scaled():
        return int(x) * k

    late = [lambda: k for k in (1, 2)]  # noqa: B023
    return sum(scaled() + k for k in (1, 2)) + late[0]()


def a_range_is_reversed(x):
    total = 0
    for k in reversed(range(2, x, 2)):
        total = total * 10 + k
    return total


def a_range_is_searched(x):
    return (x in range(2, 300, 3)) + 2 * (3 in range(x)) + 4 * (x not in range(9, 2, -2))


def tuples_are_compared(x):
    return ((x, 1) == (2, 1)) + 2 * ((x, x) != (3, 3)) + 4 * ((x, 0) in ((5, 0), (1,)))


def classes_are_asked_for(x):
    return isinstance(x, np.uint8) + 2 * isinstance(x, int) + 4 * (type(x.item()) is int)


class Clamp:
    def __call__(self, x):
        return 4 if x > 4 else x


def objects_and_mapped_functions_branch(x):
    return Clamp()(x) + functools.reduce(max, map(Clamp(), (x, 2)))


def bits_are_counted(x):
    return x.bit_count()


def constants_are_formatted(x):
    return len(f"{'é'!a}{1!s:<3}")


@pytest.mark.parametrize(
    "function",
    [
        bools_count,
        an_iterator_is_read_on_both_paths,
        an_iterator_is_read_in_a_loop_that_changes_a_type,
        a_comprehension_has_its_own_scope,
        a_range_is_reversed,
        a_range_is_searched,
        tuples_are_compared,
        classes_are_asked_for,
        objects_and_mapped_functions_branch,
        bits_are_counted,
        constants_are_formatted,
    ],
)
def test_agrees_with_python(function):
    x = np.arange(10, dtype=np.uint8)
    assert in_each_thread(function, x, dtype=int).tolist() == [int(function(item)) for item in x]


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
@pytest.mark.parametrize("function", [math.erf, math.erfc])
def test_error_functions_keep_the_dtype(function, dtype):
    x = np.array([-2.5, 0, 0.25, 1.5], dtype)
    expected = np.array([function(item) for item in x], dtype)
    np.testing.assert_array_equal(in_each_thread(function, x, dtype=float), expected)


def test_a_function_keeps_its_own_source_when_the_file_is_edited(tmp_path):
    text = "def value():\n    return {}\n@gpu.kernel\ndef fill(x, at):\n    x[at] = value()\n"
    kernels = [from_text(tmp_path, text.format(number))["fill"] for number in (1, 20, 300)]
    x = np.zeros(3)
    for at, kernel in enumerate(kernels):
        kernel(x, at, block=1)
    assert x.tolist() == [1, 20, 300]
