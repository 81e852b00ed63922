"""A kernel that is taken out of a host program does what it did there."""

from pathlib import Path

import numpy as np
import pytest
from support.core_runs import in_core_form, run_in_core_form
from support.lowering import named
from support.mlir_tools import mlir_opt, needs_mlir

from warpfold.ir import parse
from warpfold.lower.collectives import expand_collectives
from warpfold.lower.errors import LoweringError
from warpfold.lower.outline import extract_kernel
from warpfold.sim.run import call

PROGRAMS = sorted((Path(__file__).parents[1] / "cli" / "programs").glob("*.mlir"))
BYTES, TILE = (f"memref<{x}, #gpu.address_space<workgroup>>" for x in ("?xi8", "4xf32"))

HOST = f"""
memref.global "private" @calls : memref<1xi32> = dense<5>
memref.global "private" constant @weights : memref<4xf32> = dense<[1.0, 2.0, 4.0, 8.0]>
func.func @unused() {{ return }}
func.func @kernel(%at: index) -> f32 {{
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : i32
  %calls = memref.get_global @calls : memref<1xi32>
  %old = memref.atomic_rmw addi %one, %calls[%zero] : (i32, memref<1xi32>) -> i32
  %weights = memref.get_global @weights : memref<4xf32>
  %weight = memref.load %weights[%at] : memref<4xf32>
  return %weight : f32
}}
func.func @main(%data: memref<?xf32>, %scale: f32) -> i32 {{
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %size = arith.constant 16 : i32
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %c4, %sy = %c1, %sz = %c1)
             dynamic_shared_memory_size %size
             private(%own: memref<1xf32, #gpu.address_space<private>>) {{
    %bytes = gpu.dynamic_shared_memory : {BYTES}
    %tile = memref.view %bytes[%c0][] : {BYTES} to {TILE}
    %x = memref.load %data[%tx] : memref<?xf32>
    %y = arith.mulf %x, %scale : f32
    memref.store %y, %tile[%tx] : {TILE}
    gpu.barrier
    %is_first = arith.cmpi eq, %tx, %c0 : index
    cf.cond_br %is_first, ^done, ^work
  ^work:
    %other = arith.subi %sx, %tx : index
    %z = memref.load %tile[%other] : {TILE}
    %weight = func.call @kernel(%tx) : (index) -> f32
    %sum = arith.addf %z, %weight : f32
    memref.store %sum, %data[%tx] : memref<?xf32>
    gpu.terminator
  ^done:
    gpu.terminator
  }}
  %calls = memref.get_global @calls : memref<1xi32>
  %count = memref.load %calls[%c0] : memref<1xi32>
  return %count : i32
}}"""


def extracted():
    host = parse(HOST)
    module, values = extract_kernel(host, *named(host, "gpu.launch"), (4, 1, 1), 16)
    assert str(host) == str(parse(HOST))
    return module, values


def test_a_launch_takes_what_it_captures_and_the_globals_that_can_change():
    module, values = extracted()
    assert [x.hint for x in values] == ["data", "scale", "calls"]
    assert values[-1].owner.symbol == ("calls",)
    assert len(named(module, "func.func")) == 1

    expected, data, calls = np.arange(4, dtype="f"), np.arange(4, dtype="f"), np.array([5], "i")
    (count,) = call(parse(HOST), arguments=[expected, 3])
    module, _ = run_in_core_form(module, [data, 3, calls], block=(4, 1, 1))
    assert (data.tolist(), calls[0]) == (expected.tolist(), count)
    assert [str(x.type) for x in named(module, "gpu.func")[0].shared_buffers] == [TILE]


@needs_mlir
def test_mlir_reads_an_extracted_kernel():
    mlir_opt(str(extracted()[0]))


@pytest.mark.parametrize("path", PROGRAMS, ids=lambda path: path.stem)
def test_the_kernels_of_whole_programs_reach_core_form(path):
    host = parse(path.read_text())
    launches = [x for x in host.walk() if x.name == "gpu.launch" or getattr(x, "is_kernel", False)]
    assert launches
    for launch in launches:
        block = getattr(launch, "known_block_size", None) or (32, 1, 1)
        module, _ = extract_kernel(host, launch, block, 1024)
        expand_collectives(module, 32)
        in_core_form(module, warp_size=32)


def test_a_promised_block_size_is_kept():
    host = parse(
        "gpu.module @m { gpu.func @k() kernel attributes {known_block_size = array<i32: 2, 1, 1>}"
        "{ gpu.return } }"
    )
    with pytest.raises(LoweringError, match=r"needs blocks of \(2, 1, 1\)"):
        extract_kernel(host, *named(host, "gpu.func"), (4, 1, 1), 0)
