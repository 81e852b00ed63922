"""Kernels are planned and compiled for the vector width of the processor at hand."""

import re

import numpy as np
import pytest
from support.tracing import stage_call

import warpfold as wf
from warpfold.generate.cpu import generate
from warpfold.plan.cpu.target import Cpu
from warpfold.plan.planner import make_plan
from warpfold.plan.schedule import Schedule
from warpfold.runtime.program import Program
from warpfold.targets import cpu
from warpfold.targets.host import Processor

X86 = "x86_64-unknown-linux-gnu"


def statistics(x, axis):
    return x.sum(axis), x.var(axis), x.max(axis), x.argmin(axis)


def assembly(processor, function, *args):
    staged = stage_call(function, args)
    (launch,) = make_plan(staged.outputs, Cpu(Schedule(processor.vector_bytes, 2))).launches
    machine = cpu.target_machine(processor)
    module = cpu.optimised(cpu.to_llvm([generate(launch.kernel, "k")], processor), machine)
    return machine.emit_assembly(module)


@pytest.mark.parametrize(
    ("processor", "instruction"),
    [
        (Processor(X86, "x86-64", "+sse2"), "\taddpd\t%xmm"),
        (Processor(X86, "haswell", "+avx2,+fma,+f16c"), "\tvaddpd\t%ymm"),
        (Processor(X86, "skylake-avx512", "+avx512bw,+f16c"), "\tvaddpd\t%zmm"),
        (Processor("aarch64-unknown-linux-gnu", "neoverse-n1", "+neon"), "\tfadd\tv"),
    ],
    ids=["sse2", "avx2", "avx512", "neon"],
)
@pytest.mark.parametrize("axis", [0, 1])
def test_machine_code_uses_the_widest_vectors(processor, instruction, axis):
    assert instruction in assembly(processor, statistics, np.empty((200, 300), np.float16), axis)


@pytest.mark.parametrize("vector_bytes", [16, 64])
@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
@pytest.mark.parametrize(
    ("shape", "axis"), [((131, 301), 0), ((131, 301), 1), ((700_001, 3), 0), ((999, 3), 1)]
)
def test_plans_for_other_widths_give_the_same_answers(vector_bytes, dtype, shape, axis):
    x = np.random.default_rng(0).integers(0, 250, shape).astype(dtype)
    staged = stage_call(statistics, (x, axis))
    results = Program(make_plan(staged.outputs, Cpu(Schedule(vector_bytes, 64))))(staged.arrays)
    for actual, expected in zip(results, statistics(x.astype(np.float64), axis), strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-7)


@pytest.mark.parametrize("shape", [(3001, 1001), (300, 5001), (40_001, 50)], ids=str)
@pytest.mark.parametrize("axis", [0, 1, None])
def test_the_number_of_cores_changes_no_bit(shape, axis):
    # A plain float32 sum shows any change in the order of additions.
    plain_sum = wf.Reducer(identity=0.0, combine=np.add, commutative=True)
    x = np.random.default_rng(0).random(shape, np.float32)
    staged = stage_call(wf.reduce, (x, plain_sum, axis))
    few, many = (
        Program(make_plan(staged.outputs, Cpu(Schedule(32, n))))(staged.arrays) for n in (1, 96)
    )
    np.testing.assert_array_equal(few, many)


def test_avx512dq_is_used_only_to_convert_64_bit_integers():
    """LLVM 22 can crash where it chooses between a masked `vorpd` and `vporq`."""
    processor = Processor(X86, "skylake-avx512", "+avx512bw,+avx512dq")
    x = np.empty((200, 300))
    flipped = assembly(processor, lambda x: np.where(x > 1, -x, x).sum(1), x)
    assert "vpxorq" in flipped and not re.search(r"vxorpd.*\{%k", flipped)
    assert "vcvtqq2pd" in assembly(processor, lambda x: x.mean(1), x.view(np.int64))
