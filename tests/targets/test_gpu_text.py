"""What the text says, what is refused, and a dialect from outside the package."""

import itertools
import re
from typing import ClassVar

import numpy as np
import pytest
from support.gpu_samples import SAMPLES, kernel_text
from support.gpus import open_for_test
from support.stand_in.device import StandIn
from support.tracing import fuse_strictly

import warpfold as wf
from warpfold import gpu, ir, vector
from warpfold.devices import kernels
from warpfold.targets.gpu.emit import emit


def text_of(sample, dialect, warp_size=32):
    return emit(SAMPLES[sample].make(warp_size)[0], dialect, warp_size=warp_size).text


class Fibers(gpu.Dialect):
    """Plain C++ on the stand-in's own scheduler, with no native function but one shuffle."""

    name = "C++ on fibers"
    types: ClassVar = {
        "i1": "bool",
        "i8": "unsigned char",
        "i16": "unsigned short",
        "f32": "float",
        "i32": "unsigned",
        "i64": "unsigned long",
        "si32": "int",
        "si64": "long",
    }
    operations: ClassVar = {
        **gpu.Dialect.operations,
        "absf": "__builtin_fabsf({0})",
        "fma": "__builtin_fmaf({0}, {1}, {2})",
        "ctpop": "({type})__builtin_popcountl({0})",
        "ctlz": "({type})({0} ? __builtin_clzl({0}) : 64) - (64 - 8 * (int)sizeof({type}))",
    }
    ids: ClassVar = {
        "gpu.thread_id": "fibers::self->id",
        "gpu.block_id": "fibers::block.{axis}",
        "gpu.grid_dim": "fibers::grid.{axis}",
        "gpu.lane_id": "fibers::self->lane",
        "gpu.subgroup_id": "fibers::self->subgroup",
    }
    barrier = "fibers::barrier(__LINE__);"
    shuffles: ClassVar = {"idx": "fibers::shuffle(fibers::LOCKSTEP, __LINE__, {0}, {1})"}
    ballot = "({type})fibers::ballot(fibers::LOCKSTEP, __LINE__, true)"
    shared_prefix = "static"

    def preamble(self, kernel):
        return ['#include "lockstep.h"']

    def kernel_head(self, kernel):
        return f"void {kernel.name}"


def test_a_sixth_dialect():
    @gpu.kernel
    def odd_sums(x, out):
        value = x[gpu.thread_id()]
        out[gpu.thread_id()] = gpu.all_reduce(value) + (gpu.warp_sum(value) if value % 2 else 0)

    open_for_test("fiber-cuda")
    x, out = np.arange(16), np.zeros(16, int)
    assert "fibers::barrier" in odd_sums.source(x, out, block=16, target=Fibers(), warp_size=8)
    with wf.options(device=StandIn("fibers", 8, Fibers())):
        odd_sums(x, out, block=16)
        assert fuse_strictly(lambda x: x.sum(1))(np.ones((3, 700), "f4")).tolist() == [700] * 3
    assert out.tolist() == [120, 136] * 4 + [120, 168] * 4


WARP_FUNCTIONS = ("sum", "prod", "max", "min", "all", "any")
WARP_FUNCTIONS += tuple(f"{x}clusive_{y}" for x in ("in", "ex") for y in ("sum", "prod"))


def overriding(functions, preamble=""):
    class Own(Fibers):
        warp_functions: ClassVar = functions

        def preamble(self, kernel):
            return [*super().preamble(kernel), preamble]

    return Own()


@gpu.kernel
def all_ten(x, out):
    for at, name in enumerate(WARP_FUNCTIONS):
        out[at, gpu.thread_id()] = getattr(gpu, f"warp_{name}")(x[gpu.thread_id()])


@pytest.mark.parametrize("name", WARP_FUNCTIONS)
def test_a_dialect_overrides_one_warp_function_and_keeps_the_rest(name):
    open_for_test("fiber-cuda")
    x = np.array([2, -3, 1, 5, 0, 4, -1, 2], "f4" if "in" in name else "i4")
    expected, out = np.zeros((2, 10, 8), x.dtype)
    all_ten(x, expected, block=8, warp_size=4)
    # A wrong answer shows where the override ran. An exclusive scan's first lane is never its.
    is_vote, is_its = name in ("all", "any"), (np.arange(8) % 4 > 0) | ("ex" not in name)
    expected[WARP_FUNCTIONS.index(name), is_its] = (x == 0 if is_vote else x + 100)[is_its]
    dialect = overriding({name: "!{0}" if is_vote else "{0} + 100"})
    with wf.options(device=StandIn("fibers", 4, dialect)):
        all_ten(x, out, block=8)
    np.testing.assert_array_equal(out, expected)


def test_an_override_goes_by_type_and_needs_a_whole_subgroup():
    @gpu.kernel
    def largest(x, out):
        i = gpu.thread_id()
        out[0, i] = gpu.warp_max(x[i])
        out[1, i] = gpu.warp_max(vector.broadcast(x[i], 2))[1]
        out[2, i] = gpu.warp_max(np.uint32(x[i]))
        out[3, i] = gpu.warp_max(x[i]) if i > 1 else 0

    open_for_test("fiber-cuda")
    largest_of = "fibers::fold(fibers::LOCKSTEP, __LINE__, x, fibers::greatest<T>)"
    own = f"template <typename T> T own_max(T x) {{ return {largest_of} + 100; }}"
    dialect = overriding({"max.si32": "own_max({0})", "max": "7"}, own)
    x, out = np.array([3, -1, 2, -5], "i4"), np.zeros((4, 4), "i4")
    with wf.options(device=StandIn("fibers", 4, dialect)):
        largest(x, out, block=4)
    assert out.tolist() == [[103] * 4, [103] * 4, [7] * 4, [0, 0, 2, 2]]
    for key, message in (("total", "not a warp function"), ("sum.si32", "one of these types")):
        with pytest.raises(ValueError, match=message):
            overriding({key: "{0}"})


@pytest.mark.parametrize("name", ["fiber-cuda", "fiber-metal", "opencl32"])
def test_names_and_messages_stay_text(name):
    words = ["int", "half", "device", "kernel", "uint3", "threadIdx", "wf_lane", "__x", "M_PI_2"]
    words += ["u32", "t", "t_1", "a.b", "status_0"]
    steps = (f"%{new} = arith.muli %{old}, %{old} : i32" for old, new in itertools.pairwise(words))
    body = "\n".join(steps) + (
        r"""
        %fine = arith.cmpi ne, %status_0, %int : i32
        cf.assert %fine, "*/ \" \n#error ??/\\"
        memref.store %status_0, %const[%me] : memref<4xi32>"""
    )
    text = kernel_text("%int: i32, %const: memref<4xi32>", body).replace(
        "@sample", '@"\\n0 é;\\\\"'
    )
    out = np.zeros(4, "u4")
    kernels.launch(open_for_test(name), ir.parse(text), (1, 1, 1), [np.int32(3), out.view("i4")])
    assert out.tolist() == [pow(3, 2 ** (len(words) - 1), 1 << 32)] * 4


def test_the_header_says_how_to_launch():
    @gpu.kernel
    def scale(x, factor, y):
        assert factor != 0, "it would erase x"
        y[gpu.thread_id("y")] = gpu.warp_sum(x[0] * factor)

    x = np.ones(8, "f4")
    text = scale.source(x[::2], np.float32(2), x, block=(8, 4), target="opencl", warp_size=16)
    header = text.partition("\n\n")[0]
    assert "Workgroup: 32 x 1 x 1 threads, in subgroups of 16 lanes." in header
    assert re.search(r"x +buffer of f32, only read.*\n.*where argument 0 starts", header)
    assert re.search(r"y +buffer of f32, written", header)
    assert re.search(r"1  .*test_gpu_text.py:\d+:\d+: it would\W+erase x", header, re.S)
    listed = re.findall(r"//   (\w+) +(?:buffer of|[if]\d+:)", header)
    assert listed == re.findall(
        r"(\w+)[,)]", text.partition("warpfold_scale(")[2].partition("{")[0]
    )


def test_only_what_is_used_is_defined():
    plain, halves = text_of("wide f32", "cuda"), text_of("wide f16", "cuda")
    assert "#include" not in plain and "inline" not in plain
    assert "#include <cuda_fp16.h>" in halves


@pytest.mark.parametrize(
    ("dialect", "natives"),
    [
        ("cuda", ["__all_sync", "__any_sync", "__reduce_add_sync"]),
        ("hip", ["ballot_w64(!"]),
        ("metal", ["simd_all", "simd_any", "simd_sum", "simd_prefix_exclusive_product"]),
        ("opencl", ["sub_group_all", "sub_group_reduce_min", "sub_group_scan_exclusive_min"]),
    ],
)
def test_integers_use_native_warp_functions_and_floats_keep_their_order(dialect, natives):
    @gpu.kernel
    def sums(x):
        x[gpu.thread_id()] = gpu.warp_sum(x[gpu.thread_id()])

    text = text_of("native collectives", dialect)
    assert [x for x in natives if x not in text] == []
    for dtype, block in (("f4", 32), ("i4", 40)):
        text = sums.source(np.ones(40, dtype), block=block, target=dialect)
        assert len(re.findall(r"= \w*sh(?:uffle|fl)\w*\(", text)) == 5


def test_matrix_units_are_used_where_they_fit():
    assert "simdgroup_multiply_accumulate" in text_of("product f32", "metal")
    assert "simdgroup_load" not in text_of("product odd pitch", "metal")
    # Tensor cores would round these inputs to tf32.
    assert "wmma" not in text_of("product f32", "cuda")


def test_refusals_name_the_line_and_a_remedy():
    @gpu.kernel
    def counting(x):
        gpu.atomic(x, 0, "add", 1)

    @gpu.kernel
    def printing(x):
        print(x[0])

    @gpu.kernel
    def roomy(x):
        tile = gpu.shared(10_000, np.float32)
        tile[x[0]] = 1
        x[1] = tile[x[2]]

    for kernel, message in (
        (counting, "no 64-bit atomics; use 32 bits"),
        (printing, "cannot print from a kernel; store"),
        (roomy, "40,000 bytes of shared memory, and Metal allows 32,768; use smaller"),
    ):
        with pytest.raises(gpu.LoweringError, match=rf"test_gpu_text.py:\d+.*{message}"):
            kernel.source(np.zeros(3, "i8"), block=1, target="metal")
    with pytest.raises(ValueError, match=r"CUDA C\+\+ needs a warp size of 32, not 64"):
        text_of("ids", "cuda", 64)
