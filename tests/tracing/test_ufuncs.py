"""Elementwise steps round, wrap and promote as NumPy's do."""

import operator

import numpy as np
import pytest
from support.exact import (
    BFLOAT16,
    DTYPES,
    FLOATS,
    assert_fuses,
    assert_same,
    edge_values,
    is_float,
    quietly,
    sample,
)
from support.tracing import fuse_strictly, stage_call

UFUNCS = {x.__name__: x for x in vars(np).values() if isinstance(x, np.ufunc) and not x.signature}
TRANSCENDENTAL = {
    *("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "logaddexp", "logaddexp2"),
    *(f"{arc}{x}{h}" for arc in ("", "arc") for x in ("sin", "cos", "tan") for h in ("", "h")),
    *("arctan2", "cbrt", "hypot", "power", "float_power"),
}
#: NumPy's choice between -0 and +0 depends on the processor.
CHOOSERS = {"maximum", "minimum", "fmax", "fmin"}


def pairs(left, right):
    return [x.ravel() for x in np.meshgrid(edge_values(left), edge_values(right))]


def apply(name, a, b):
    """A ufunc, kept off the operands for which NumPy is no reference."""
    if name == "power" and b.dtype.kind == "i" and not is_float(a.dtype):
        b = np.maximum(b, 0)
    elif name == "reciprocal" and a.dtype.kind == "i":
        a = a + (a == 0)  # NumPy casts an infinity to the integer, which is undefined.
    elif name == "sign" and a.dtype == BFLOAT16:
        a = a + 0  # ml_dtypes keeps the sign of -0, which NumPy does for none of its floats.
    elif name.startswith("logaddexp"):
        a, b = (np.where((x < 0) & (x > -4), abs(x), x) for x in (a, b))  # NumPy's would cancel.
    return UFUNCS[name](*(a, b)[: UFUNCS[name].nin])


def accepted(names, a, b):
    """NumPy's result for each of the ufuncs that takes these operands."""
    results = {}
    for name in names:
        try:
            results[name] = quietly(apply, name, a, b)
        except TypeError:
            continue
    return results


def check(names, a, b):
    expected = accepted(names, a, b)
    results = fuse_strictly(lambda a, b: {name: apply(name, a, b) for name in expected})(a, b)
    failures = []
    for name, got in results.items():
        within = 6 if name in TRANSCENDENTAL else 0
        try:
            assert_same(got, expected[name], within=within, signed_zeros=name not in CHOOSERS)
        except AssertionError as error:
            failures.append(f"{name}: {error}")
    assert not failures, "\n".join(failures)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_exact_ufuncs(dtype):
    check(sorted(UFUNCS.keys() - TRANSCENDENTAL), *pairs(dtype, dtype))


@pytest.mark.parametrize("dtype", [*FLOATS, np.dtype("i1")], ids=str)
def test_transcendental_ufuncs(dtype):
    check(sorted(TRANSCENDENTAL), *pairs(dtype, dtype))


@pytest.mark.parametrize("dtype", [x for x in DTYPES if x.kind in "biu"], ids=str)
def test_integer_powers_wrap(dtype):
    check(["power"], *pairs(dtype, dtype))


@pytest.mark.parametrize("dtype", ["i2", "i4", "u4", "f2", "f4", "f8"])
def test_division_of_random_bits(dtype):
    random = np.random.default_rng(0)
    a, b = random.integers(0, 256, (2, 80_000), "u1").view(dtype)
    if a.dtype.kind != "f":
        b = b >> random.integers(0, 8 * b.itemsize, b.size).astype(dtype)
    check(["divide", "floor_divide", "remainder", "fmod"], a, b)


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "u2", "i4", "u4"])
def test_division_by_one_number_beside_its_multiples(dtype):
    random, divide = np.random.default_rng(0), fuse_strictly(lambda x, y: divmod(x, y))
    numbers = random.integers(0, 256, 4000, "u1").view(dtype)
    for divisor in numbers[:200] >> random.integers(0, 8 * numbers.itemsize, 200).astype(dtype):
        with np.errstate(all="ignore"):
            x = numbers // divisor * divisor + np.array([[-1], [0], [1]]).astype(dtype)
            np.testing.assert_equal(divide(x, np.asarray(divisor)), divmod(x, divisor))


@pytest.mark.parametrize("dtype", ["i8", "u8"])
@pytest.mark.parametrize("limit", [2**51, 2**52, 2**54])
def test_division_beside_multiples_as_large_as_float64_holds(dtype, limit):
    random = np.random.default_rng(0)
    b = (random.integers(1, limit, 9000) >> random.integers(0, 52, 9000)).clip(1)
    a = ((limit - 2) // b * b + random.integers(-1, 2, 9000)).clip(0)
    signs = random.choice([1, -1 if dtype == "i8" else 1], (2, 9000))
    check(["floor_divide", "remainder", "fmod"], *(np.stack([a, b]) * signs).astype(dtype))


@pytest.mark.parametrize(
    ("left", "right"),
    [("i8", "u8"), ("u8", "i1"), ("i1", "u1"), ("?", "f2"), ("i4", "f4"), ("f2", BFLOAT16)],
    ids=str,
)
def test_mixed_dtypes(left, right):
    names = ["add", "floor_divide", "less", "greater_equal", "equal", "not_equal", "maximum"]
    check([*names, "bitwise_and", "logical_xor", "left_shift"], *pairs(left, right))


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_ldexp(dtype):
    exponents = np.array([-(2**31), -1100, -150, -25, -1, 0, 3, 130, 1100, 2**31 - 1], "i4")
    assert_fuses(np.ldexp, edge_values(dtype)[:, None], exponents)


def test_extremes_order_the_two_zeros():
    choose = fuse_strictly(
        lambda a, b: [f(a, b) for f in (np.maximum, np.fmax, np.minimum, np.fmin)]
    )
    zeros = np.array([0.0, -0.0])
    assert np.signbit(choose(zeros, -zeros)).tolist() == [[False] * 2] * 2 + [[True] * 2] * 2


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_one_limit_for_all_elements_is_as_an_array_of_it(dtype):
    choose = fuse_strictly(
        lambda a, b: [f(*x) for f in (np.maximum, np.minimum) for x in ((a, b), (b, a))]
    )
    x = edge_values(dtype)
    for limit in x:
        assert_same(choose(x, limit), choose(x, np.full_like(x, limit)))
    assert not np.signbit(choose(np.ones(40, dtype), np.array(np.nan, dtype)[()])).any()


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_ufunc_resolves_or_refuses_a_dtype_as_numpy_does(dtype):
    x = np.ones(3, dtype)
    expected = accepted(UFUNCS, x, x)

    def dtypes(results):
        return [part.dtype for part in (results if type(results) is tuple else [results])]

    def traced_dtypes(a):
        return {name: dtypes(result) for name, result in accepted(UFUNCS, a, a).items()}

    assert stage_call(traced_dtypes, [x]).structure == {
        name: dtypes(result) for name, result in expected.items()
    }


@pytest.mark.parametrize("source", DTYPES, ids=str)
def test_casts(source):
    x = edge_values(source)

    def in_range(target):
        """C leaves a float's conversion undefined if the integer cannot hold it."""
        if not is_float(source) or target.kind not in "iu":
            return x
        limits = np.iinfo(target)
        return np.where([limits.min - 1 < value <= limits.max for value in x.tolist()], x, x[0])

    assert_fuses(
        lambda arrays: [a.astype(target) for a, target in zip(arrays, DTYPES, strict=True)],
        [in_range(target) for target in DTYPES],
    )


@pytest.mark.parametrize("dtype", FLOATS[:2], ids=str)
def test_every_half_float_and_the_ties_between_them(dtype):
    halves = np.arange(2**16, dtype="u2").view(dtype)
    assert_fuses(lambda x: x.astype("f4"), halves)
    wide = quietly(halves.astype, "f8")
    ties = quietly(lambda: ((wide[1:] + wide[:-1]) / 2).astype("f4"))
    near = quietly(np.nextafter, ties, np.array([[-np.inf], [np.inf]], "f4"))
    assert_fuses(lambda x: x.astype(dtype), np.append(ties, near))


def test_float64_rounds_to_float16_once():
    assert_fuses(lambda x: x.astype("f2"), 1 + 2.0**-11 + np.array([-1, 0, 1]) * 2.0**-40)


def test_a_product_and_a_sum_round_separately():
    a = np.random.default_rng(0).normal(size=100)
    assert_fuses(lambda a, b: (a * a - b, (a + 1e16) - 1e16), a, a * a)


BINARY = "add sub mul truediv floordiv mod pow and_ or_ xor lshift rshift lt le gt ge eq ne"


def test_operators_and_their_reflections():
    functions = [divmod, *(getattr(operator, name) for name in BINARY.split())]
    x = np.arange(1, 20, dtype="i2")
    assert_fuses(lambda a: [(f(a, 5), f(7, a)) for f in functions] + [-a, +a, ~a, abs(-a)], x)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_python_scalars_are_weak_and_numpy_scalars_are_not(dtype):
    def steps(x):
        scalars = [True, 3, 0.1, np.float32(0.1), np.int16(3), np.array(0.1)]
        # For bfloat16, NumPy's `where` does not treat a float as weak, though its ufuncs do.
        choices = [] if dtype == BFLOAT16 else [np.where(x > 1, scalar, x) for scalar in scalars]
        return [(x * scalar, x < scalar) for scalar in scalars], choices

    assert_fuses(steps, edge_values(dtype))


@pytest.mark.parametrize("dtype", ["?", "u1", "i8", "u8", "f2"])
def test_comparisons_with_integers_beyond_the_dtype(dtype):
    numbers = [-1, 300, 2**63 - 1, -(2**63), *([] if dtype == "?" else [2**63, 2**64, -(2**70)])]
    assert_fuses(lambda x: [(x < n, n <= x, x == n) for n in numbers], edge_values(dtype))


@pytest.mark.parametrize("dtype", ["?", "i1", *FLOATS], ids=str)
def test_scalar_exponents(dtype):
    exponents = [0, 1, 2, 3, 4, 2.0, 0.5, -1.0, np.float64(2), np.int8(3)]
    x = edge_values(dtype)
    if x.itemsize == 2:
        # For half floats, only some of NumPy's spellings take the power 0.5 as a square root.
        x = x[~(np.signbit(x) & ((x == 0) | np.isinf(x)))]
    assert_fuses(lambda x: {repr(n): x**n for n in exponents}, x, within=2)
    assert_fuses(lambda x: {repr(n): np.power(x, n) for n in exponents}, x, within=2)


@pytest.mark.parametrize("dtype", ["?", "i1", "u8", "f2", "f4", "f8"])
def test_where_and_clip(dtype):
    def choose(a, b):
        return {
            "where": np.where(a, a, b),
            "where of scalars": np.where(a, 1, 2.5),
            "arrays": np.clip(a, b, b[::-1]),
            "scalars": a.clip(1, 3),
            "floats": np.clip(a, 0.5, 2.5),
            "an integer beside a float": np.clip(a, 200, 300.5),
            "crossed": np.clip(a, 3, 1),
            "below": np.clip(a, None, 2),
            "above": a.clip(min=2),
            "beyond the dtype": np.clip(a, -1000, 1000),
            "nan": np.clip(a, np.nan, 1),
        }

    assert_fuses(choose, *pairs(dtype, dtype), signed_zeros=False)


def test_where_and_clip_keep_bfloat16():
    choose = fuse_strictly(lambda x: [np.where(x > 1, 0.5, x), np.clip(x, 0.5, 2)])
    assert_same(choose(np.array([0, 3], BFLOAT16)), list(np.array([[0, 0.5], [0.5, 2]], BFLOAT16)))


@pytest.mark.parametrize("dtype", ["i2", "u8", *FLOATS], ids=str)
def test_round(dtype):
    x = (np.random.default_rng(0).uniform(0, 3000, 200) // 0.125 / 8).astype(dtype)
    x = np.append(x, edge_values(dtype)) if is_float(x.dtype) else x
    assert_fuses(lambda a: {n: np.round(a, n) for n in (0, 1, 2, 25, 400, -1, -3)}, x)


@pytest.mark.parametrize("dtype", ["i2", "f2", "f4", "f8"])
def test_functions_made_of_ufuncs(dtype):
    def steps(a, b):
        return {
            "nan_to_num": (np.nan_to_num(a), np.nan_to_num(a, nan=1, posinf=2, neginf=3)),
            "isclose": (np.isclose(a, b), np.isclose(a, 1, 0.5), np.isclose(a, b, equal_nan=True)),
            "infinities": (np.isposinf(a), np.isneginf(a)),
            "fix": np.fix(a),
            "like": (np.zeros_like(a), np.ones_like(a, bool), np.full_like(a, 2.5, shape=(2, 3))),
            "view": a.view(f"u{a.itemsize}"),
        }

    assert_fuses(steps, *pairs(dtype, dtype))


def test_sinc():
    assert_fuses(np.sinc, np.array([0, 0.25, -1.5], "f4"), within=4)


def test_ufunc_keywords():
    def steps(a, b):
        chosen = np.multiply(a, b, out=np.zeros_like(a, "f4"), where=a > 0)
        forced = np.add(a, 0.75, out=a.copy(), casting="unsafe")
        return np.add(a, b, dtype="f8"), chosen, forced, np.subtract.outer(a, b[:3])

    assert_fuses(steps, sample(20, "i1"), sample(20, "i1", seed=1))


def test_a_scalar_beyond_a_half_float_is_infinite_without_a_warning():
    assert_fuses(lambda x: x * 1e6, np.ones(3, "f2"))
    assert_fuses(lambda x: x + 1e300, np.ones(3, BFLOAT16))


@pytest.mark.parametrize(
    ("function", "error"),
    [
        (lambda x: x + 300, OverflowError),
        (lambda x: x.astype("u1") * -1, OverflowError),
        (lambda x: x**-1, ValueError),
        (lambda x: x**x, ValueError),
        (lambda x: 2 ** (x - 1), ValueError),
        (lambda x: (x > 0) - (x > 1), TypeError),
        (lambda x: (x * 0.5) & 1, TypeError),
        (lambda x: x + x[:2], ValueError),
        (lambda x: operator.iadd(x * 1, 0.5), TypeError),
        (lambda x: operator.iadd(x * 1, x[:, None]), ValueError),
        (lambda x: x.astype("u1", casting="safe"), TypeError),
        (lambda x: np.add(x, x, out=x * 1, where=x), TypeError),
        (lambda x: np.where(x, x), ValueError),
        (lambda x: np.round(x, 1.5), TypeError),
    ],
)
def test_errors_are_numpy_s(function, error):
    for version in (function, fuse_strictly(function)):
        with pytest.raises(error):
            version(np.array([-1, 0, 1], "i1"))
