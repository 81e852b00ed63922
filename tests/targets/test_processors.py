"""Kernels are planned and compiled for the vector width of the processor at hand."""

import re
import struct

import numpy as np
import pytest
from support.exact import run_python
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


def test_no_kernel_uses_avx512dq():
    """LLVM 22 can crash where it chooses between a masked `vorpd` and `vporq`."""
    processor = Processor(X86, "skylake-avx512", "+avx512bw,+avx512dq")
    x = np.empty((200, 300))
    code = assembly(processor, lambda x, n: np.where(x > n, -x, x).sum(1), x, x.view(np.int64))
    assert "vpxorq" in code and not re.search(r"vxorpd.*\{%k|vcvtqq2pd|vcvtsi2sd", code)


def test_a_masked_or_of_float_bits_compiles_for_avx512_beside_a_cast_of_int64():
    """With AVX-512DQ this kernel ends the process."""
    run_python(f"""
        import numpy as np
        import warpfold as wf
        from warpfold.generate.cpu import generate
        from warpfold.plan.cpu.target import Cpu
        from warpfold.plan.planner import make_plan
        from warpfold.plan.schedule import Schedule
        from warpfold.staging.staged import stage
        from warpfold.targets import cpu, host
        from warpfold.tracing.traced import traced

        def function(x, at):
            is_taken = np.arange(37, dtype="i4") == (at * 0.5).astype("i8").astype("i4")[:, None]
            bits = np.broadcast_to(x.view("u8"), (3, *x.shape))
            return wf.bitwise_or(bits, 2, where=is_taken[:, None, :, None])

        arrays = np.empty((3, 37, 3)), np.empty(3, "i4")
        staged = stage(lambda trace: function(*(traced(trace, x) for x in arrays)))
        processor = host.Processor("{X86}", "skylake-avx512", "+avx512bw,+avx512dq,+avx512vl")
        for launch in make_plan(staged.outputs, Cpu(Schedule(64, 2))).launches:
            cpu.to_object(generate(launch.kernel, "k"), processor)
    """)


def test_an_object_for_windows_holds_only_64_bit_addresses():
    """Its linker aborts if sections lie too far apart for an offset, or for an unwind table."""
    processor = Processor("x86_64-pc-windows-msvc", "haswell", "+avx2,+fma,+f16c")
    staged = stage_call(lambda x: statistics(np.exp(x), 0), (np.empty((200, 300)),))
    (launch,) = make_plan(staged.outputs, Cpu(Schedule(32, 2))).launches
    coff, kinds = cpu.to_object(generate(launch.kernel, "k"), processor), set()
    for section in range(*struct.unpack_from("<H", coff, 2)):
        start, count = struct.unpack_from("<24xI4xH", coff, 20 + 40 * section)
        kinds.update(struct.iter_unpack("<8xH", coff[start : start + 10 * count]))
    assert kinds == {(1,)}  # IMAGE_REL_AMD64_ADDR64


def test_int64_converts_to_the_nearest_float64():
    random = np.random.default_rng(0)
    x = random.integers(-(2**63), 2**63, 4096) >> random.integers(0, 64, 4096)
    x[:7] = 0, -1, -(2**63), 2**63 - 1, 2**53 + 1, 2**53 + 3, -(2**53) - 1
    assert wf.fuse(lambda x: x.astype("f8"))(x).tobytes() == x.astype("f8").tobytes()
