"""Runs a kernel on the simulator before and after a lowering stage."""

import numpy as np

from warpfold.ir.parser import parse
from warpfold.lower.stages import lower
from warpfold.sim.run import launch


def kernel_text(parameters, body, *, block=None, helpers="", buffers=""):
    """A module with one kernel, whose body may use %t, its thread's number in the grid."""
    known = "" if block is None else "attributes {known_block_size = array<i32: %d, %d, %d>}"
    return f"""
    gpu.module @kernels {{
      {helpers}
      gpu.func @kernel({parameters}) {buffers} kernel {known % (block or ())} {{
        %c0 = arith.constant 0 : index
        %c1 = arith.constant 1 : index
        %tx = gpu.thread_id x
        %ty = gpu.thread_id y
        %tz = gpu.thread_id z
        %dx = gpu.block_dim x
        %dy = gpu.block_dim y
        %dz = gpu.block_dim z
        %bx = gpu.block_id x
        %planes = arith.muli %bx, %dz : index
        %plane = arith.addi %planes, %tz : index
        %lines = arith.muli %plane, %dy : index
        %line = arith.addi %lines, %ty : index
        %threads = arith.muli %line, %dx : index
        %t = arith.addi %threads, %tx : index
        {body}
        gpu.return
      }}
    }}"""


def lowered(text, stage, warp_size):
    module = parse(text)
    lower(module, stage, warp_size=warp_size)
    return module


def named(module, *prefixes):
    return [operation for operation in module.walk() if operation.name.startswith(prefixes)]


def run_kernel(module, block, arrays, warp_size, workgroups=1):
    """Returns the arrays as the kernel leaves copies of them."""
    copies = [array.copy() for array in arrays]
    (kernel,) = named(module, "gpu.func")
    launch(module, kernel, (workgroups, 1, 1), block, copies, warp_size=warp_size)
    return copies


def run_both(text, stage, block, arrays, warp_size, workgroups=1):
    """Returns the lowered module and the arrays, on whose bits the two runs must agree."""
    before = run_kernel(parse(text), block, arrays, warp_size, workgroups)
    module = lowered(text, stage, warp_size)
    after = run_kernel(module, block, arrays, warp_size, workgroups)
    for actual, expected in zip(after, before, strict=True):
        assert_same_bits(actual, expected)
    return module, after


def assert_same_bits(actual, expected):
    expected = np.asarray(expected, actual.dtype)
    bits = f"u{actual.itemsize}"
    np.testing.assert_array_equal(actual.view(bits), expected.view(bits), strict=True)


def _unsigned(function):
    def apply(a, b):
        a, b = np.asarray(a), np.asarray(b)
        bits = f"u{a.itemsize}"
        return function(a.view(bits), b.view(bits)).view(a.dtype)

    return apply


INTEGER_KINDS = {
    "add": np.add,
    "mul": np.multiply,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "minsi": np.minimum,
    "maxsi": np.maximum,
    "minui": _unsigned(np.minimum),
    "maxui": _unsigned(np.maximum),
}
FLOAT_KINDS = {
    "add": np.add,
    "mul": np.multiply,
    "minimumf": np.minimum,
    "maximumf": np.maximum,
    "minnumf": np.fmin,
    "maxnumf": np.fmax,
}
