"""What cannot be compiled or launched says why, at the user's line."""

import textwrap

import numpy as np
import pytest
from support.kernels import from_text

from warpfold import gpu

# The line at fault ends in a `#`.
REFUSED = {
    "y = undefined #": "'undefined' is not defined",
    "if i:\n    y = 1\nx[0] = y #": "'y' is assigned on only some paths",
    "for k in range(i):\n    y = k\nx[0] = y #": "'y' is first assigned inside a loop",
    "y = (1, 2)\nif i:\n    y = 3\nx[0] = y #": "on one path and a tuple of 2 on another",
    "y = 1 if i else 'a' #": "the result is a number of type int on one path",
    "def f(): #\n    if i:\n        return 1\nf()": "returns a value on only some paths",
    "def f():\n    return f() #\nf()": "calls nest deeper",
    "try: #\n    pass\nfinally:\n    pass": "`try:` is not supported",
    "y = {1: 2} #": "is not supported in a kernel",
    "while i: #\n    pass\nelse:\n    pass": "a loop's `else`",
    "y = [1, 2]\ny[0] = 3 #": "changes only its own arrays",
    "TABLE[0] = 3 #": "changes only its own arrays",
    "y = TABLE[i] #": "pass the array as an argument",
    "y = (1, 2)[i] #": "this needs a constant",
    "y = gpu.shared(i, np.float32) #": "this needs a constant",
    "y = gpu.shared(10**6, np.float32) #": "the limit is 262,144",
    "y = gpu.shared(4, np.complex64) #": "complex64 is not supported",
    "y = x[None] #": "by integers and slices alone",
    "y = x[::0] #": "must not be zero",
    "y = x[0.5:] #": "expected an integer",
    "x[1:] = 0 #": "each an integer",
    "y = x[0.5] #": "expected an integer",
    "y = x[0, 0] #": "cannot take 2 indices",
    "y = x + 1 #": "not on the whole array",
    "y = np.sum(x) #": "not on the whole array",
    "x[0] = 'a' #": "expected a number, not 'a'",
    "x[0] = vector.broadcast(1, 4) #": "expected a number of type float32, not a \\(4,\\) vector",
    "y = np.sum(vector.broadcast(1, 4)) #": "np.sum does not work in a kernel",
    "if vector.broadcast(i, 4): #\n    pass": "is not one condition",
    "y = vector.broadcast(1, 4)[4] #": "4 is not an index into a dimension of 4",
    "y = vector.broadcast(1, (1024, 1024)) #": "more elements than the limit",
    "y = vector.multi_reduction(vector.broadcast(1, 4), 'add', 1) #": "axis 1 is out of bounds",
    "y = gpu.thread_id('w') #": "an axis is 'x', 'y' or 'z'",
    "y = gpu.all_reduce(x[i], 'xor') #": "'xor' is not a kind for float32",
    "y = gpu.all_reduce(i, lambda a, b: a / b) #": "combine gives float64 for a state of int64",
    "y = gpu.all_reduce(i, lambda a, b: a + i) #": "a combining function cannot use 'i'",
    "y = gpu.subgroup_scan(i, max, exclusive=True) #": "needs an identity",
    "y = gpu.subgroup_reduce(i, cluster_size=3) #": "power of two",
    "y = gpu.shuffle(i, 'left', 1) #": "must be one of xor, up, down, idx",
    "y = gpu.mma_load(x, 0, (16, 16), 'A') #": "lead_dimension must be given",
    "m = gpu.mma_constant(0, (8, 8), 'A', x.dtype)\ngpu.mma_compute(m, m, m) #": "in the roles",
    "for k in range(0, 4, 0): #\n    pass": "must not be zero",
    "y = x == 0 #": "not on the whole array",
    "y = x.sum() #": "a 1-D array of float32 has no `sum`",
    "y = (i > 0) is True #": "`is` cannot compare",
    "y = i ** -1 #": "a negative power",
    "y = max((i, 1), (2, 3)) #": "take only numbers",
    "y = math.gamma(i) #": "math.gamma takes only constants",
    "y = enumerate(range(i)) #": "only be the range of a `for`",
    "y = dict()\nif i:\n    y.update(a=1) #": "`update` changes a Python object",
    "return x[0] #": "a kernel returns nothing",
}


@pytest.mark.parametrize("body", REFUSED)
def test_refusal_points_at_the_line(body, tmp_path):
    start = "TABLE = np.arange(4)\n@gpu.kernel\ndef broken(x):\n    i = gpu.thread_id()\n"
    kernel = from_text(tmp_path, start + textwrap.indent(body, "    "))["broken"]
    with pytest.raises(gpu.CompileError, match=REFUSED[body]) as raised:
        kernel(np.ones(4, np.float32), block=4)
    location = raised.value.location
    line = (tmp_path / "module.py").read_text().splitlines()[location.line - 1]
    assert location.file == str(tmp_path / "module.py")
    assert line.endswith("#") and line in str(raised.value)


def test_an_error_in_a_helper_also_names_the_call(tmp_path):
    text = "def helper(é):\n    return é + nothing\n@gpu.kernel\ndef broken():\n    helper(1)\n"
    with pytest.raises(gpu.CompileError) as raised:
        from_text(tmp_path, text)["broken"](block=1)
    assert (raised.value.location.line, raised.value.location.column) == (3, 16)
    assert ":6:5: called from here" in raised.value.__notes__[0]


@gpu.kernel
def clear(x):
    x[gpu.thread_id()] = 0


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"block": 1025}, ValueError, "more than 1,024 threads"),
        ({"block": 0}, ValueError, "block must be one to three sizes of at least 1"),
        ({"block": (1, 1, 1, 1)}, ValueError, "one to three sizes"),
        ({"block": 2.0}, TypeError, "block must be an integer"),
        ({"block": 1, "grid": -1}, ValueError, "grid must be"),
        ({"block": 1, "grid": 2**40}, gpu.SimulationError, "outside the limit"),
        ({"block": 1, "warp_size": 12}, ValueError, "the warp size must be one of"),
        ({"block": 1, "device": "abacus"}, ValueError, "the devices are"),
        ({"block": 1, "other": 1}, TypeError, "unexpected keyword argument 'other'"),
    ],
)
def test_a_bad_launch_changes_nothing(options, error, message):
    x = np.ones(4)
    with pytest.raises(error, match=message):
        clear(x, **options)
    assert x.all()


@pytest.mark.parametrize(
    ("given", "error", "message"),
    [
        ([1.0], TypeError, "argument 'x' is a list"),
        (np.ma.ones(1), TypeError, "masked arrays"),
        (np.ones(1, complex), TypeError, "complex128 is not supported"),
        (np.broadcast_to(1.0, 1), gpu.SimulationError, r"writes x\[0\], which is read-only"),
    ],
)
def test_a_bad_argument(given, error, message):
    with pytest.raises(error, match=message):
        clear(given, block=1)


def test_a_kernel_needs_its_source_and_its_own_parameter_names():
    with pytest.raises(gpu.CompileError, match="cannot be found"):
        gpu.kernel(eval("lambda: None"))
    with pytest.raises(gpu.CompileError, match="'block' belongs to the launch"):
        gpu.kernel(lambda *, block: None)


@pytest.mark.parametrize("function", [gpu.thread_id, gpu.lane_id, gpu.barrier, gpu.block_dim])
def test_kernel_functions_refuse_to_run_outside_one(function):
    with pytest.raises(RuntimeError, match="only inside a function marked"):
        function()
