"""The emitted text gives the simulator's bits, on the stand-ins, on OpenCL and on CUDA."""

import itertools

import numpy as np
import pytest
from support.core_ops import BLOCK, FLOATS, INTEGERS, Table, operands, operations
from support.exact import assert_same
from support.gpu_samples import SAMPLES, kernel_text
from support.gpus import open_for_test

from warpfold import gpu, ir
from warpfold.devices import kernels
from warpfold.devices.base import DeviceError
from warpfold.ir.types import f16, i8, i64
from warpfold.lower.modules import kernel_of
from warpfold.sim import run

LANGUAGES = ("fiber-cuda", "fiber-hip64", "fiber-metal", "opencl32")
_COMMON = ("ids", "diverging", "native collectives", "atomics", "wide f16")
#: For each device, the samples that reach some spelling of its own.
_CHOSEN = {
    "fiber-cuda": [x for x in SAMPLES if x not in ("product f32", "wide f32", "wide i16")],
    "fiber-hip64": [*_COMMON, "long atomics", "product transposed", "product f32", "product i8"],
    "fiber-hip32": ["diverging", "product unaligned", "product u8"],
    "fiber-metal": [*_COMMON, "shuffles", "product unaligned", "product transposed", "product f32"],
    "cuda": list(SAMPLES),
    "opencl32": ["native collectives", "atomics", "long atomics", "wide f16", "control"],
}
CASES = [(name, sample) for name, samples in _CHOSEN.items() for sample in samples]


@pytest.mark.parametrize(("name", "sample"), CASES)
def test_samples(name, sample):
    device, (make, grid) = open_for_test(name), SAMPLES[sample]
    width = device.traits.warp_size
    module, expected = make(width)
    kernel = kernel_of(module)
    run.launch(module, kernel, grid, kernel.known_block_size, expected, warp_size=width)
    module, arguments = make(width)
    kernels.launch(device, module, grid, arguments)
    assert_same(arguments, expected)


@pytest.mark.parametrize(
    ("name", "element"),
    [
        ("fiber-cuda", i8),
        *itertools.product(LANGUAGES, (i64, f16)),
        *itertools.product(["cuda"], FLOATS + INTEGERS),
    ],
    ids=str,
)
def test_arithmetic(name, element):
    table = Table(element, operations(element), operands(element, 100))
    arguments = table.arguments()
    kernels.launch(open_for_test(name), table.module(), (table.threads // BLOCK, 1, 1), arguments)
    assert table.differences(table.results(arguments[1])) == []


def test_a_float_out_of_range_is_not_undefined_behaviour():
    body = """
        %x = memref.load %given[%me] : memref<4xf32>
        %signed = arith.fptosi %x : f32 to i32
        %unsigned = arith.fptoui %x : f32 to i32
        %both = arith.addi %signed, %unsigned : i32
        memref.store %both, %out[%me] : memref<4xi32>"""
    module = ir.parse(kernel_text("%given: memref<4xf32>, %out: memref<4xi32>", body))
    arguments = [np.float32([np.nan, -1e30, np.inf, 2.5]), np.zeros(4, "i4")]
    kernels.launch(open_for_test("fiber-cuda"), module, (1, 1, 1), arguments)
    assert arguments[1][3] == 4


@pytest.mark.parametrize("name", LANGUAGES)
def test_a_failed_assertion_names_its_line(name):
    @gpu.kernel
    def checked(x):
        assert x[0] == 0, "not this one"
        assert x[gpu.thread_id()] < 5, 'too "large" ??/'
        assert x[gpu.thread_id()] < 6, "nor this one"

    with pytest.raises(DeviceError, match=r'test_gpu_running.py:\d+.*: too "large" \?\?/'):
        checked(np.arange(8), block=8, device=open_for_test(name))


@pytest.mark.parametrize("name", ["fiber-cuda", "fiber-hip64", "opencl32", "cuda"])
def test_printing(name, capfd):
    body = r"""
        %first = arith.cmpi eq, %me, %c0 : index
        %short = arith.trunci %n : i64 to i8
        %half = arith.sitofp %short : i8 to f16
        scf.if %first {
          gpu.printf "%d %hhx %llu \"%5.1f\" %d%% \\ é\n", %short, %n, %n, %half, %first
              : i8, i64, i64, f16, i1
        }"""
    text, arguments = kernel_text("%n: i64, %out: memref<1xi32>", body), [np.int64(-3)]
    printed = []
    for device in (open_for_test("sim32"), open_for_test(name)):
        memory = device.allocate(4)
        compiled = device.compile(ir.parse(text), index_bits=32)
        device.launch(compiled, (1, 1, 1), [*arguments, kernels.View(memory, 0, (1,), (1,))])
        device.download(memory, np.zeros(4, "u1"))
        printed.append(capfd.readouterr().out)
    assert printed[1] == printed[0] != ""
