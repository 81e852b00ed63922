"""Random programs do the same in core form. For a longer campaign, set WARPFOLD_FUZZ_ROUNDS."""

import os
import random

import numpy as np
import pytest
from support.core_runs import assert_agrees, in_core_form
from support.kernels import _each, from_text
from support.lowering import kernel_text
from support.mlir_tools import mlir_opt, needs_mlir
from support.random_functions import Writer
from support.random_programs import Program
from support.random_steps import STEPS

from warpfold.lower.core_form import flattener
from warpfold.lower.core_form.rules import threads

ROUNDS = int(os.environ.get("WARPFOLD_FUZZ_ROUNDS", "1"))


@pytest.fixture(autouse=True)
def print_any_vector(monkeypatch):
    monkeypatch.setattr(threads, "PRINT_LIMIT", 1000)


def every_step(seed, *, as_constants):
    """A kernel of two threads. They get different inputs, or else the same constant ones."""
    program = Program(seed)
    for step in program.random.sample(STEPS, len(STEPS) // 3):
        step(program)
    second = "arith.constant true" if as_constants else "arith.cmpi eq, %t, %c1 : index"
    body = f"%second = {second}\n{program.calls_at_once()}"
    return kernel_text("", body, block=(2, 1, 1), helpers=program.definition())


@pytest.mark.parametrize("seed", range(18 * ROUNDS))
def test_ops_on_small_vectors(seed):
    assert_agrees(every_step(seed, as_constants=seed % 3 == 0), block=(2, 1, 1), index_bits=64)


@pytest.mark.parametrize("seed", range(1000, 1000 + 9 * ROUNDS))
def test_ops_on_vectors_in_memory(seed, monkeypatch):
    monkeypatch.setattr(flattener, "UNROLL_LIMIT", 1 + seed % 3)
    assert_agrees(every_step(seed, as_constants=False), block=(2, 1, 1), index_bits=64)


@needs_mlir
def test_mlir_reads_core_form():
    texts = [
        str(in_core_form(every_step(x, as_constants=False), index_bits=64)[0]) for x in range(3)
    ]
    mlir_opt("// -----\n".join(text + "\n" for text in texts), "--split-input-file")


@pytest.mark.parametrize("seed", range(8 * ROUNDS))
def test_python_control_flow(seed, tmp_path):
    function = from_text(tmp_path, Writer(seed).function())["function"]
    out, x = np.full((1, 40), 1 << 40), np.arange(-10, 30)
    text = _each.source(out, x, block=40, function=function)
    assert_agrees(text, out, x, block=(40, 1, 1), index_bits=(32, 64)[seed % 2])


def any_graph(seed):
    """Blocks that jump anywhere while fuel lasts. Each mixes in which lanes run it together."""
    generator, count = random.Random(seed), 2 + seed % 7
    lines = [
        "%one = arith.constant 1 : i32",
        "%three = arith.constant 3 : i32",
        "%fuel = arith.constant 9 : i32",
        "%me = arith.index_cast %t : index to i32",
        "%bit = arith.shli %one, %me : i32",
        "cf.br ^b0(%me, %fuel : i32, i32)",
    ]
    for n in range(count):
        a, b, c = (
            f"^b{generator.randint(generator.choice([0, n + 1]), count)}"
            f"({x}{n}, %left{n} : i32, i32)"
            for x in ("%mixed", "%sum", "%lanes")
        )
        jump = generator.choice(
            [
                f"cf.br {a}",
                f"cf.cond_br %odd{n}, {a}, {b}",
                f"cf.cond_br %odd{n}, {a}, {b}",
                f"cf.switch %way{n} : i32, [default: {a}, 0: {b}, 2: {c}]",
            ]
        )
        lines += [
            f"^b{n}(%x{n}: i32, %fuel{n}: i32):",
            f"%lanes{n} = gpu.subgroup_reduce add %bit : (i32) -> i32",
            f"%sum{n} = arith.addi %x{n}, %lanes{n} : i32",
            f"%left{n} = arith.subi %fuel{n}, %one : i32",
            f"%more{n} = arith.cmpi sgt, %left{n}, %me : i32",
            f"cf.cond_br %more{n}, ^jump{n}, ^b{count}(%sum{n}, %x0 : i32, i32)",
            f"^jump{n}:",
            f"%mixed{n} = arith.muli %sum{n}, %three : i32",
            f"%way{n} = arith.remui %sum{n}, %three : i32",
            f"%odd{n} = arith.trunci %x{n} : i32 to i1",
            jump,
        ]
    lines += [
        f"^b{count}(%last: i32, %other: i32):",
        "gpu.barrier",
        "%result = arith.addi %last, %other : i32",
        "memref.store %result, %out[%t] : memref<8xi32>",
    ]
    return kernel_text("%out: memref<8xi32>", "\n".join(lines), block=(8, 1, 1))


@pytest.mark.parametrize("seed", range(40 * ROUNDS))
def test_threads_meet_in_any_graph_of_blocks_where_they_did(seed):
    assert_agrees(any_graph(seed), np.zeros(8, np.int32), block=(8, 1, 1))
