"""`warpfold run` and `emit` with a GPU's device or language."""

import pytest
from support.gpus import open_for_test
from typer.testing import CliRunner

from warpfold.cli.main import app

PROGRAM = """
memref.global "private" @counter : memref<i32> = dense<100>
func.func @main() -> (i32, i32) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %whole = memref.alloc() : memref<50xi32>
  %part = memref.subview %whole[5][45][1]
    : memref<50xi32> to memref<45xi32, strided<[1], offset: 5>>
  %threads = memref.dim %part, %c0 : memref<45xi32, strided<[1], offset: 5>>
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %threads, %sy = %c1, %sz = %c1) {
    %own = arith.index_cast %tx : index to i32
    %sum = gpu.all_reduce add %own uniform {} : (i32) -> i32
    memref.store %sum, %part[%tx] : memref<45xi32, strided<[1], offset: 5>>
    %counter = memref.get_global @counter : memref<i32>
    %old = memref.atomic_rmw addi %own, %counter[] : (i32, memref<i32>) -> i32
    gpu.terminator
  }
  %c49 = arith.constant 49 : index
  %last = memref.load %whole[%c49] : memref<50xi32>
  %counter = memref.get_global @counter : memref<i32>
  %count = memref.load %counter[] : memref<i32>
  return %last, %count : i32, i32
}
"""


def invoke(arguments, text=PROGRAM):
    command, *options = arguments.split()
    return CliRunner().invoke(app, [command, "-", *options], input=text)


@pytest.mark.parametrize(
    ("device", "name"), [("sim", "sim32"), ("opencl", "opencl32"), ("wgpu", "wgpu")]
)
def test_run(device, name):
    open_for_test(name)
    assert invoke(f"run --device {device}").output == "990\n1090\n"


@pytest.mark.parametrize(
    ("target", "word"),
    [
        ("cuda", "__global__"),
        ("hip", "HIP"),
        ("metal", "simd_"),
        ("opencl", "__kernel"),
        ("wgsl", "@compute"),
    ],
)
def test_emit(target, word):
    result = invoke(f"emit --target {target} --block 45")
    assert result.exit_code == 0 and word in result.output


@pytest.mark.parametrize(
    ("arguments", "text", "status", "message"),
    [
        (
            "emit --target cuda",
            PROGRAM,
            1,
            ":10:3: the size of this kernel's blocks is not a constant",
        ),
        ("emit --target cuda", "module {}", 1, "there is no kernel"),
        ("emit --target cuda --block 64,64", PROGRAM, 2, "--block takes 1 to 1024 threads"),
        ("emit --target cuda --warp-size 64", PROGRAM, 2, "--warp-size cannot be 64"),
    ],
)
def test_refusal(arguments, text, status, message):
    result = invoke(arguments, text)
    assert result.exit_code == status and message in result.output
