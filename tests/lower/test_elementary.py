"""The elementary functions against long double and mpmath references, and NumPy's edge cases."""

import functools
import itertools
import math
import re

import mpmath
import numpy as np
import pytest
from support.lanewise import compile_lanewise, lanewise_kernel

from warpfold.ir import build
from warpfold.ir.verifier import verify
from warpfold.lower import elementary
from warpfold.lower.rewrite import rewrite
from warpfold.targets import cpu
from warpfold.targets.host import Processor

#: For each NumPy function, its op or builder, and its error bound in ulp.
FUNCTIONS = {
    "exp": ("math.exp", 2),
    "exp2": ("math.exp2", 1.5),
    "expm1": ("math.expm1", 2),
    "log": ("math.log", 2),
    "log2": ("math.log2", 2),
    "log10": ("math.log10", 2),
    "log1p": ("math.log1p", 2),
    "cbrt": ("math.cbrt", 0.6),
    "sin": ("math.sin", 2),
    "cos": ("math.cos", 2),
    "tan": ("math.tan", 2.5),
    "arcsin": ("math.asin", 2.5),
    "arccos": ("math.acos", 2),
    "arctan": ("math.atan", 2),
    "arctan2": ("math.atan2", 2.5),
    "sinh": ("math.sinh", 2.5),
    "cosh": ("math.cosh", 2),
    "tanh": ("math.tanh", 3),
    "arcsinh": ("math.asinh", 2.5),
    "arccosh": ("math.acosh", 3),
    "arctanh": ("math.atanh", 2.5),
    "power": ("math.powf", 1.5),
    "fmod": ("arith.remf", 0),
    "hypot": (elementary.hypot, 1.5),
    "logaddexp": (elementary.logaddexp, 3.5),
    "logaddexp2": (elementary.logaddexp2, 3.5),
    "nextafter": (elementary.nextafter, 0),
    "spacing": (elementary.spacing, 0),
}
EXACT = [name for name, (_, bound) in FUNCTIONS.items() if not bound]
ROUNDED = [name for name in FUNCTIONS if name not in EXACT]

each_type = pytest.mark.parametrize("dtype", [np.float32, np.float64])
needs_long_double = pytest.mark.skipif(
    np.finfo(np.longdouble).nmant < 63, reason="long double is no wider than double here"
)


@pytest.fixture(autouse=True)
def quiet_numpy():
    with np.errstate(all="ignore"):
        yield


def body_of(name):
    op, _ = FUNCTIONS[name]
    return functools.partial(build.apply, op) if isinstance(op, str) else op


def signature(name, dtype):
    return [dtype] * (getattr(np, name).nin + 1)


@functools.cache
def compiled(name, dtype, shape=(8,)):
    return compile_lanewise(body_of(name), signature(name, dtype), shape)


def special_values(dtype):
    info = np.finfo(dtype)
    sizes = [0, 0.5, 1, 1 - info.epsneg, 1 + info.eps, 2, 2.5, 3, 1000, np.inf, np.nan]
    sizes += [info.smallest_subnormal, 3 * info.smallest_subnormal, info.tiny, info.max]
    sizes += [info.tiny - info.smallest_subnormal, 1 / info.eps + 1, 2 / info.eps]
    return np.concatenate([np.array(sizes, dtype), -np.array(sizes, dtype)])


def special_arguments(name, dtype):
    values = special_values(dtype)
    return [grid.ravel() for grid in np.meshgrid(*[values] * getattr(np, name).nin)]


def random_values(rng, dtype, count):
    """Every binade, and densely where functions curve, change method, overflow or underflow."""
    info = np.finfo(dtype)
    edges = [info.maxexp, info.minexp, info.minexp - info.nmant]
    sizes = [
        np.exp2(rng.uniform(info.minexp - info.nmant, info.maxexp, count)),
        np.exp2(rng.uniform(-60, 60, count)),
        1 + rng.choice([-1, 1], count) * np.exp2(rng.uniform(-info.nmant, 0, count)),
        *(rng.uniform(0, high, count) for high in (1, 3, 20, info.maxexp)),
        rng.choice(edges, count) * rng.choice([1, math.log(2)], count) + rng.normal(size=count),
    ]
    values = rng.permutation(np.concatenate(sizes))
    return (values * rng.choice([-1, 1], len(values))).astype(dtype)


def random_arguments(name, dtype, count, seed=0):
    rng = np.random.default_rng(seed)
    arguments = [random_values(rng, dtype, count) for _ in range(getattr(np, name).nin)]
    if name == "power":  # Half the results are spread over the whole range, from any base.
        x, y = (argument[::2] for argument in arguments)
        x[:] = abs(x)
        y[:] = rng.uniform(-1.2, 1.05, len(x)) * np.finfo(dtype).maxexp / np.log2(x)
    return arguments


def ulp_errors(actual, exact):
    """Zero for the right infinity or NaN, and infinite for a wrong one or a wrongly signed zero."""
    info = np.finfo(actual.dtype)
    rounded = exact.astype(actual.dtype)
    _, exponent = np.frexp(np.maximum(abs(exact), info.tiny))
    errors = abs(actual - exact) / np.ldexp(np.longdouble(info.eps), exponent - 1)
    errors[~np.isfinite(rounded) | np.isnan(actual)] = np.inf
    errors[(np.isinf(rounded) & (actual == rounded)) | (np.isnan(actual) & np.isnan(exact))] = 0
    errors[(exact == 0) & ((actual != 0) | (np.signbit(actual) != np.signbit(exact)))] = np.inf
    return errors


def errors_of(name, arguments):
    wide = [argument.astype(np.longdouble) for argument in arguments]
    exact = getattr(np, name)(*wide)
    errors = ulp_errors(compiled(name, arguments[0].dtype.type)(*arguments), exact)
    if name.startswith("logaddexp"):  # A negative larger term cancels against the log1p.
        larger = np.maximum(*wide)
        errors[(larger < 0) & (exact - larger > abs(exact))] = 0
    return errors


def assert_accurate(name, arguments):
    errors = errors_of(name, arguments)
    worst = errors.argmax()
    assert errors[worst] <= FUNCTIONS[name][1], [argument[worst] for argument in arguments]


def assert_identical(actual, expected):
    expected = np.asarray(expected, actual.dtype)
    np.testing.assert_array_equal(actual, expected)
    is_number = ~np.isnan(expected)
    np.testing.assert_array_equal(np.signbit(actual[is_number]), np.signbit(expected[is_number]))


@needs_long_double
@each_type
@pytest.mark.parametrize("name", ROUNDED)
def test_accuracy(name, dtype):
    assert_accurate(name, random_arguments(name, dtype, 5000))


@needs_long_double
@each_type
@pytest.mark.parametrize("name", ROUNDED)
def test_special_values(name, dtype):
    assert_accurate(name, special_arguments(name, dtype))


@each_type
@pytest.mark.parametrize("name", EXACT)
def test_exact_functions_match_numpy(name, dtype):
    for arguments in (special_arguments(name, dtype), random_arguments(name, dtype, 5000)):
        assert_identical(compiled(name, dtype)(*arguments), getattr(np, name)(*arguments))


@each_type
def test_fmod_beside_whole_quotients(dtype):
    rng = np.random.default_rng(1)
    y = random_values(rng, dtype, 1000)
    multiples = y * np.exp2(rng.uniform(0, 60, len(y))).round().astype(dtype)
    for x in (multiples, np.nextafter(multiples, dtype(0)), np.nextafter(multiples, 2 * multiples)):
        assert_identical(compiled("fmod", dtype)(x, y), np.fmod(x, y))


def test_neighbours_of_every_float16():
    x = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    assert_identical(compiled("spacing", np.float16)(x), np.spacing(x))
    for goal in special_values(np.float16):
        y = np.full_like(x, goal)
        assert_identical(compiled("nextafter", np.float16)(x, y), np.nextafter(x, y))


@each_type
@pytest.mark.parametrize("shape", [(1,), (8,), (3, 8)])
def test_frexp_and_ldexp(dtype, shape):
    rng = np.random.default_rng(2)
    x = np.concatenate([np.repeat(special_values(dtype), 200), random_values(rng, dtype, 5000)])
    mantissa, exponent = np.frexp(x)
    actual = compile_lanewise(lambda x: elementary.frexp(x)[0], [dtype, dtype], shape)(x)
    assert_identical(actual, mantissa)
    actual = compile_lanewise(lambda x: elementary.frexp(x)[1], [dtype, np.int32], shape)(x)
    np.testing.assert_array_equal(actual, np.where(np.isfinite(x), exponent, 0))

    info = np.finfo(dtype)
    ldexp = compile_lanewise(elementary.ldexp, [dtype, np.int32, dtype], shape)
    anywhere = rng.integers(-4 * info.maxexp, 4 * info.maxexp, len(x))
    to_subnormal = info.minexp - exponent - rng.integers(-2, info.nmant + 3, len(x))
    extreme = rng.choice([-(2**31), 2**31 - 1, 0], len(x))
    for n in (anywhere, to_subnormal, extreme):
        assert_identical(ldexp(x, n), np.ldexp(x, n.astype(np.int32)))


@each_type
def test_exact_exponentials_and_logarithms(dtype):
    info = np.finfo(dtype)
    for name, x, expected in [("exp", 0, 1), ("log", 1, 0), ("cos", 0, 1), ("cosh", 0, 1)]:
        assert_identical(compiled(name, dtype)([x]), [expected])
    n = np.arange(info.minexp - info.nmant, info.maxexp)
    powers = np.ldexp(dtype(1), n)
    assert_identical(compiled("exp2", dtype)(n), powers)
    assert_identical(compiled("log2", dtype)(powers), n)
    assert_identical(compiled("power", dtype)(np.full(len(n), 2), n), powers)
    assert_identical(compiled("logaddexp2", dtype)(n, n), n + 1)
    digits = [n for n in range(30) if 5**n < 2 ** (info.nmant + 1)]
    assert_identical(compiled("log10", dtype)([float(10**n) for n in digits]), digits)


@each_type
def test_exact_roots_and_powers(dtype):
    limit = 2 ** (np.finfo(dtype).nmant + 1)
    roots = np.arange(1, int(limit ** (1 / 3)), dtype=dtype)
    for scale in (1, -(2.0**-49), 2.0**30):
        scaled = roots * scale
        assert_identical(compiled("cbrt", dtype)(scaled * scaled * scaled), scaled)

    power = compiled("power", dtype)
    pairs = itertools.product(range(-300, 300), range(54))
    cases = [(x, n, x**n) for x, n in pairs if abs(x**n) <= limit]
    cases += [(x**n, 1 / n, x) for x in range(3000) for n in (2, 4) if x**n <= limit]
    x, y, expected = np.array(cases, dtype).T
    assert_identical(power(x, y), expected)
    x = random_values(np.random.default_rng(3), dtype, 5000)
    assert_identical(power(x, np.ones_like(x)), x)
    assert_identical(compiled("hypot", dtype)([3, 5, 8], [4, 12, 15]), [5, 13, 17])


def nearest_to_right_angles(dtype):
    """In each binade, a float that is very near a multiple of pi/2, by continued fractions."""
    info = np.finfo(dtype)
    angles = []
    with mpmath.workprec(info.maxexp + 300):
        for exponent in range(-info.nmant, info.maxexp - info.nmant):
            rest = mpmath.frac(mpmath.ldexp(2 / mpmath.pi, exponent))
            previous, significand = 0, 1
            while significand < 2 ** (info.nmant + 1):
                whole = int(1 / rest)
                rest = 1 / rest - whole
                previous, significand = significand, whole * significand + previous
            angles.append(math.ldexp(previous, exponent))
    return np.array(angles, dtype)


@each_type
def test_angles_that_cancel_the_most(dtype):
    angles = np.append(nearest_to_right_angles(dtype), np.array([1e22, 1e38], dtype))
    for name in ("sin", "cos", "tan"):
        exact = getattr(mpmath, name)
        with mpmath.workprec(100):
            for x, actual in zip(angles, compiled(name, dtype)(angles), strict=True):
                error = abs(exact(float(x)) - float(actual))
                assert error <= FUNCTIONS[name][1] * float(np.spacing(abs(actual))), (name, x)


@each_type
@pytest.mark.parametrize("name", FUNCTIONS)
def test_lanes_are_independent_in_every_shape(name, dtype):
    """A scalar has no neighbours, so wider shapes that agree with it ignore theirs."""

    def on_scalars(*vectors):
        return build.stack([body_of(name)(*(build.extract(x, 0) for x in vectors))])

    pairs = zip(special_arguments(name, dtype), random_arguments(name, dtype, 200), strict=True)
    arguments = [np.concatenate(pair) for pair in pairs]
    alone = compile_lanewise(on_scalars, signature(name, dtype), (1,))(*arguments)
    for shape in [(1,), (8,), (3, 8)]:
        assert_identical(compiled(name, dtype, shape)(*arguments), alone)


@each_type
@pytest.mark.parametrize("name", FUNCTIONS)
def test_expansions_are_valid_and_call_no_library(name, dtype):
    kernel = lanewise_kernel(body_of(name), signature(name, dtype), (4,))
    rewrite(kernel, [elementary.expand_elementary])
    verify(kernel)
    haswell = Processor("x86_64-unknown-linux-gnu", "haswell", "+avx2,+fma,+f16c")
    machine = cpu.target_machine(haswell)
    assembly = machine.emit_assembly(cpu.optimised(cpu.to_llvm([kernel], haswell), machine))
    entries_left_out = assembly.partition("run_lanewise")[0]
    assert "lanewise:" in entries_left_out and not re.search(r"callq?\s", entries_left_out)
