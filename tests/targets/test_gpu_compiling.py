"""The makers' compilers accept the text as it is, and make the intended instructions of it."""

import functools
import re
import shutil

import numpy as np
import pytest
from support.core_ops import Table, operands, operations
from support.gpu_compilers import clang_hip, clang_metal, nvcc, nvrtc
from support.gpu_samples import SAMPLES, kernel_text, of_kernel, of_text
from support.tracing import fuse_strictly

from warpfold import gpu
from warpfold.ir.types import f16, f64, i64
from warpfold.lower.modules import kernel_of
from warpfold.targets.gpu.cuda import Cuda
from warpfold.targets.gpu.emit import emit_together


@gpu.kernel
def unfused(x):
    x[0], x[1] = x[2] * x[3] + x[4], x[5] - x[6] * x[7]


@gpu.kernel
def checked(x):
    assert x[0] > 0, "it must be positive"


PRINTING = kernel_text("%x: f32, %n: i64", 'gpu.printf "%f %ld\\n", %x, %n : f32, i64')
EXTRA = {
    "unfused f32": of_kernel(unfused, [np.ones(8, "f4")]),
    "unfused f64": of_kernel(unfused, [np.ones(8, "f8")]),
    "checked": of_kernel(checked, [np.ones(1)]),
    "printing": of_text(PRINTING),
}


#: The samples that each language would expand into lane code, which is slow to compile.
_ON_LANES = {
    ("cuda", 32): ["product f32"],
    ("hip", 64): ["product odd pitch", "product u8", "product f64"],
    ("hip", 32): ["product odd pitch", "product f32", "product f64"],
    ("metal", 32): ["product odd pitch", "product i8", "product u8", "product f64"],
}


@functools.cache
def all_kernels(dialect, warp_size, *left_out):
    left_out += ("product i8 constant", *_ON_LANES[dialect, warp_size])
    modules = {x: y.make(warp_size)[0] for x, y in (SAMPLES | EXTRA).items() if x not in left_out}
    for element in (i64, f16, f64):
        table = Table(element, operations(element), operands(element, 0))
        modules[f"arithmetic {element}"] = table.module()
    for name, module in modules.items():
        kernel_of(module).sym_name = name
    return emit_together([(x, 32) for x in modules.values()], dialect, warp_size=warp_size)


def bodies(assembly, start):
    """The code of each kernel, by its sample's name."""
    _, *parts = re.split(start.format(r"warpfold_(\w+)"), assembly)
    return {x.replace("_", " "): y for x, y in zip(parts[::2], parts[1::2], strict=True)}


@pytest.mark.parametrize("architecture", ["sm_80", "sm_90"])
def test_nvrtc(architecture):
    ptx, log = nvrtc(all_kernels("cuda", 32), architecture)
    code = bodies(ptx, r"\.entry {}\(")
    assert "warning" not in log
    for sample in ("wide f32", "wide f16", "wide i8"):
        accesses = re.findall(r"(?:ld|st)\.(?:global|shared)\S*", code[sample])
        assert len(accesses) == 4 and all(re.search(r"v4\.\w32$", x) for x in accesses), accesses
    for sample, instruction in {
        "product f16": "m16n16k16.f32.f32",
        "product transposed": "col.col.m16n16k16",
        "product odd pitch": "m32n8k16.f16.f16",
        "product i8": "s32.s8.s8",
        "product u8": "s32.u8.u8",
        "product f64": "m8n8k4",
    }.items():
        assert re.search(rf"wmma\.mma\.sync\S*{instruction}", code[sample]), sample
    assert "redux.sync" in code["native collectives"]
    for sample in ("unfused f32", "unfused f64"):
        # ptxas fuses a product only if it names no rounding.
        assert "fma" not in code[sample] and code[sample].count("mul.rn") == 2


def test_nvrtc_before_ampere():
    modules = [(SAMPLES[x].make(32)[0], 32) for x in ("native collectives", "product f64")]
    ptx, _ = nvrtc(emit_together(modules, Cuda(capability=75), warp_size=32), "sm_75")
    assert "shfl.sync" in ptx


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
def test_nvcc():
    nvcc(all_kernels("cuda", 32), "sm_80", "sm_90")


@pytest.mark.parametrize(
    ("architecture", "warp_size", "products"),
    [
        ("gfx942", 64, {"f16": "mfma_f32_16x16x16", "f32": "mfma_f32_16x16x4", "i8": "mfma_i32"}),
        ("gfx1100", 32, {"f16": "wmma_f32_16x16x16_f16", "i8": "wmma_i32", "u8": "wmma_i32"}),
    ],
)
def test_hip(architecture, warp_size, products):
    code = bodies(clang_hip(all_kernels("hip", warp_size), architecture), r"\n{}:")
    for sample in ("wide f32", "wide f16", "wide i8"):
        accesses = re.findall(r"global_(?:load|store)_(\w+)", code[sample])
        assert accesses in (["dwordx4"] * 2, ["b128"] * 2)
    for element, instruction in products.items():
        assert f"v_{instruction}" in code[f"product {element}"]
    for sample in ("unfused f32", "unfused f64"):
        assert "_mul_f" in code[sample] and not re.search(r"v_\w*(fma|mac|mad)\w*_f", code[sample])


def test_hip_refuses_the_other_wavefront():
    text = emit_together([(SAMPLES["diverging"].make(32)[0], 32)], "hip", warp_size=32)
    with pytest.raises(AssertionError, match="needs wavefronts of 32 lanes"):
        clang_hip(text, "gfx942")


def test_metal_address_spaces():
    text = all_kernels("metal", 32, "long atomics", "printing")
    clang_metal(text)
    with pytest.raises(AssertionError, match="address space"):
        clang_metal(text.replace("(threadgroup ", "(device "))


@pytest.mark.parametrize(
    ("function", "shape", "dtype"),
    [
        (lambda x: x.sum(), (1 << 26,), "f4"),
        (lambda x: (x.mean(0), x.var(0)), (16384, 4096), "f4"),
        (lambda x: abs(x).max(1), (32768, 4096), "f2"),
    ],
)
def test_reductions_load_16_bytes_and_stay_in_registers(function, shape, dtype):
    ptx, log = nvrtc(fuse_strictly(function).source(np.empty(shape, dtype), target="cuda"), "sm_90")
    first = next(iter(bodies(ptx, r"\.entry {}\(").values()))
    loads = re.findall(r"ld\.global\S*", first)
    assert loads and all(re.search(r"v4\.\w32$", x) for x in loads), set(loads)
    assert ".local" not in ptx
    assert set(re.findall(r"(\d+) bytes (?:spill|stack)", log)) == {"0"}
