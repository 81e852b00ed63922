"""Fused multiply-add and casts round once, judged by exact fractions."""

import itertools
import math
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest

from warpfold.ir.types import bf16, f16, f32, f64, i32, i64
from warpfold.sim import numbers
from warpfold.sim.lanes import dtype_of


@pytest.fixture(autouse=True)
def quiet_floats():
    with np.errstate(all="ignore"):
        yield


def rounded(exact, element):
    info = ml_dtypes.finfo(dtype_of(element))
    power = abs(exact.numerator).bit_length() - exact.denominator.bit_length()
    power -= abs(exact) < Fraction(2) ** power
    step = Fraction(2) ** (max(power, info.minexp) - info.nmant)
    size = round(abs(exact) / step) * step
    return (math.inf if size >= 2**info.maxexp else float(size)) * (-1 if exact < 0 else 1)


def exact_fma(a, b, c, element):
    if not (math.isfinite(a) and math.isfinite(b)) or 0 in (a, b):
        return a * b + c
    return rounded(Fraction(a) * Fraction(b) + Fraction(c), element) if math.isfinite(c) else c


def assert_same(got, wanted):
    """By their text, so that NaN equals NaN and the zeros differ."""
    assert list(map(repr, got.astype(float).tolist())) == list(map(repr, wanted))


def hard_operands(element, count=2500):
    dtype, random = dtype_of(element), np.random.default_rng(0)
    info = ml_dtypes.finfo(dtype)
    least, most = float(info.smallest_subnormal), float(info.max)
    special = [0, least, 0.5, 1, most, math.inf, math.nan]
    yield np.array(list(itertools.product(special + [-x for x in special], repeat=3))).T
    yield random.integers(256, size=(3, count * element.bytes), dtype="u1").view(dtype)

    def near(power):
        """Few bits are set, so that sums land on ties, or next to them."""
        bits = 2.0 ** -random.integers(1, info.nmant + 1, (2, count)) * random.choice(
            [-1, 1], count
        )
        return np.ldexp(random.choice([-1, 1], count) * (1 + bits.sum(axis=0)), power).astype(dtype)

    for power in (0, info.minexp, info.minexp - info.nmant, info.maxexp):
        a, b = near(power // 2), near(power - power // 2 + random.integers(-2, 2, count))
        yield a, b, -(a * b)
        yield a, b, near(power + random.integers(-3 * info.nmant, info.nmant + 3, count))


@pytest.mark.parametrize("element", [f16, bf16, f32, f64], ids=str)
def test_fma_is_correctly_rounded(element):
    for operands in hard_operands(element):
        operands = [x.astype(dtype_of(element)) for x in operands]
        triples = zip(*(x.astype(float).tolist() for x in operands), strict=True)
        wanted = [exact_fma(*triple, element) for triple in triples]
        assert_same(numbers.apply("math.fma", element, *operands), wanted)


@pytest.mark.parametrize("target", [f16, bf16, f32], ids=str)
def test_casts_round_once_next_to_a_tie(target):
    info = ml_dtypes.finfo(dtype_of(target))
    ties = [Fraction(2 * (2**info.nmant + n) + 1, 2 ** (info.nmant + 1)) for n in (0, 1)]
    scaled = [tie * Fraction(2) ** power for tie in ties for power in (0, info.maxexp - 1)]
    scaled += [Fraction(float(info.smallest_subnormal)) * n / 2 for n in (1, 3)]
    x = np.array([np.nextafter(float(x), y) for x in scaled for y in (0, float(x), math.inf)])
    wanted = [rounded(Fraction(number), target) for number in x]
    assert_same(numbers.convert("arith.truncf", f64, target, x), wanted)
    for name, source, scale in [
        ("arith.sitofp", i32, 2**30),
        ("arith.sitofp", i64, -(2**62)),
        ("arith.uitofp", i64, 2**63),
    ]:
        integers = [int(tie * scale) + step for tie in ties for step in (-1, 0, 1)]
        x = np.array([n % 2**64 for n in integers], np.uint64).astype(dtype_of(source))
        wanted = [rounded(Fraction(n), target) for n in integers]
        assert_same(numbers.convert(name, source, target, x), wanted)
