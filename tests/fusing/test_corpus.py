"""Everyday NumPy functions do under `fuse` what they do without it."""

import numpy as np
import pytest
from support.corpus import Data, load
from support.differential import assert_does_the_same, observe, parts_of

import warpfold as wf

# Plain functions that `strict=True` ought to accept, each with the reason that it gives.
STILL_REFUSED = {
    "adam_step": "a write to an argument",
    "advance_particles": "a write to an argument",
    "before_and_after_clipping": "a write to an argument",
    "blend_overlapping_arguments": "a write to an argument",
    "diffuse": "a write to an argument",
    "pre_emphasis": "a write to an argument",
    "squared_distance_in_a_buffer": "a write to an argument",
    # The operators of a user's class are not followed, as its methods are.
    "radius_of_gyration": "a call of isub",
}
CASES = load()
PLAIN = [name for name, case in CASES.items() if case.is_plain and name not in STILL_REFUSED]


def check(name, is_large, seeds, **options):
    """One fused function takes every seed's inputs, since a later call may reuse an earlier one."""
    function, make, _, raises = CASES[name]
    makers = [lambda seed=seed: make(Data(is_large, seed)) for seed in seeds]
    assert_does_the_same(function, *makers, raises=raises, **options)


@pytest.mark.parametrize("name", CASES)
def test_a_function_does_the_same_on_large_arrays(name):
    check(name, is_large=True, seeds=[7, 8, 7])


@pytest.mark.parametrize("name", CASES)
def test_a_function_does_the_same_on_small_arrays(name):
    check(name, is_large=False, seeds=[7, 8, 7])


def bits_of(value):
    if isinstance(value, np.ndarray | np.number | float):
        array = np.asarray(value)
        return type(value), array.dtype, array.strides, array.dtype == object or array.tobytes()
    return [bits_of(part) for part in (parts_of(value) or {}).values()]


@pytest.mark.parametrize("is_large", [False, True])
@pytest.mark.parametrize("name", CASES)
def test_a_repeated_call_gives_the_same_bits(name, is_large):
    function, make, _, raises = CASES[name]
    fused = wf.fuse(function)
    for seed in (7, 8, 9):
        found, traced = (
            observe(x, make(Data(is_large, seed)), {}, raises) for x in (fused, wf.fuse(function))
        )
        assert bits_of(found.result) == bits_of(traced.result)


def masked(value):
    """With every 17th element of each array masked."""
    if type(value) is not np.ndarray or value.size < 17 or not value.flags.owndata:
        return value
    return np.ma.array(value, mask=np.arange(value.size).reshape(value.shape) % 17 == 3)


@pytest.mark.parametrize("name", CASES)
def test_a_function_does_the_same_on_masked_arrays(name):
    function, make, _, _ = CASES[name]

    def arguments():
        return [*map(masked, make(Data(is_large=False)))]

    raises = Exception if observe(function, arguments(), {}, Exception).error else ()
    assert_does_the_same(function, arguments, raises=raises)


@pytest.mark.parametrize("name", PLAIN)
def test_a_plain_function_compiles_whole(name):
    check(name, is_large=True, seeds=[7], strict=True)


@pytest.mark.parametrize(("name", "reason"), STILL_REFUSED.items())
def test_a_function_listed_as_refused_still_is(name, reason):
    with pytest.raises(wf.TraceError, match=reason):
        check(name, is_large=True, seeds=[7], strict=True)
