"""Broken rules that MLIR text cannot express."""

from warpfold.ir import build
from warpfold.ir.core import Block
from warpfold.ir.dialects import arith, cf, gpu, memref, scf
from warpfold.ir.types import MemRefType, ScalarType, VectorType, f32, f64, i32


def value(type_):
    return build.constant(0, type_)


def escaped_from_loop():
    with build.for_range(0, 4) as counter:
        pass
    return counter + 1


def branch_out_of_region():
    with build.at_end_of(build.emit(gpu.LaunchOp(*[[build.as_index(1)] * 3] * 2)).body):
        build.emit(cf.BranchOp((Block(), [])))


def allocation(type_):
    return lambda: build.emit(memref.AllocaOp(type_))


CASES = [
    ("uses a value, whose definition does not dominate it", escaped_from_loop),
    ("must branch within its region", branch_out_of_region),
    ("one number for each lane", lambda: build.constant((1, 2), VectorType((3,), i32))),
    ("needs an integer value", lambda: build.constant(0.5, i32)),
    ("not a known elementwise op", lambda: build.apply("math.gamma", value(f32))),
    ("cannot cast f32 to f64", lambda: build.emit(arith.CastOp("arith.grow", value(f32), f64))),
    ("is not one of this class's ops", lambda: build.emit(gpu.GridIdOp("gpu.lane_id", "x"))),
    ("must be of type i1, not i32", lambda: scf.IfOp(value(i32), [], Block())),
    ("has a negative extent", allocation(MemRefType((-1,), f32))),
    ("outside the limit of 1 to 64 bits", allocation(MemRefType((1,), ScalarType("i65", 65)))),
    ("needs positive extents", allocation(MemRefType((1,), VectorType((0,), f32)))),
]
