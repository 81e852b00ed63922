"""Runs a kernel on the simulator as it is, and in core form with its parameters bound by hand."""

import io

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.lib.stride_tricks import as_strided

from support.core_rules import require_core_form
from support.lowering import named
from warpfold.ir.parser import parse
from warpfold.lower.core_form import to_core_form
from warpfold.sim.run import launch


def bound(parameter, given):
    given = np.asarray(given)
    if parameter.role == "scalar":
        return given.flat[parameter.axis]
    low, high = byte_bounds(given)
    size, before = given.itemsize, given.ctypes.data - low
    if parameter.role == "buffer":
        lowest = as_strided(given, (2,), (-before,))[1:]
        flat = as_strided(lowest, ((high - low) // size,), (size,), writeable=parameter.is_written)
        return flat.view(np.int8) if flat.dtype == bool else flat
    if parameter.role == "size":
        return given.shape[parameter.axis]
    return (before if parameter.role == "offset" else given.strides[parameter.axis]) // size


def in_core_form(module, **options):
    """The module, which may be text, and its parameters."""
    module = parse(module) if isinstance(module, str) else module
    parameters = to_core_form(module, **options)
    require_core_form(module)
    return module, parameters


def printed_by(module, grid, block, arguments, warp_size=32):
    (kernel,), output = named(module, "gpu.func"), io.StringIO()
    launch(module, kernel, grid, block, arguments, warp_size=warp_size, output=output)
    return output.getvalue()


def run_in_core_form(text, arguments, *, block, grid=(1, 1, 1), warp_size=32, index_bits=32):
    """Changes the arrays in place. Returns the module, and what it printed."""
    module, parameters = in_core_form(text, index_bits=index_bits, warp_size=warp_size)
    values = [bound(x, arguments[x.argument]) for x in parameters]
    return module, printed_by(module, grid, block, values, warp_size)


def assert_agrees(text, *arguments, block=(1, 1, 1), grid=(1, 1, 1), warp_size=32, index_bits=32):
    """Both forms leave the same bits and print the same. Returns the module in core form."""
    arrays = [x for x in arguments if isinstance(x, np.ndarray)]
    initial = [x.copy() for x in arrays]
    expected_text = printed_by(parse(text), grid, block, arguments, warp_size)
    expected = [x.copy() for x in arrays]
    assert expected_text or [x.tobytes() for x in initial] != [x.tobytes() for x in expected]
    for array, contents in zip(arrays, initial, strict=True):
        array[...] = contents
    options = {"block": block, "grid": grid, "warp_size": warp_size, "index_bits": index_bits}
    module, printed = run_in_core_form(text, arguments, **options)
    # A computed NaN may have either sign.
    assert printed.replace("-nan", "nan") == expected_text.replace("-nan", "nan")
    for array, contents in zip(arrays, expected, strict=True):
        np.testing.assert_array_equal(array, contents, strict=True)
        assert array.tobytes() == contents.tobytes()
    return module
