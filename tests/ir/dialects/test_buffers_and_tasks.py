"""Vectors that cross rows, `memref.realloc`, `ub.poison` and `async` tasks."""

import re

import numpy as np
import pytest
from support.core_runs import assert_agrees, run_in_core_form
from support.lowering import kernel_text
from support.mlir_runner import compiled, main, simulated
from support.mlir_tools import needs_mlir

from warpfold import gpu, vector

PRELUDE = """%c2 = arith.constant 2 : index
%c3 = arith.constant 3 : index
%zero = arith.constant 0 : i32
%v = arith.constant dense<[10, 11, 12, 13, 14, 15]> : vector<6xi32>
%on = arith.constant dense<[true, false, true, true, false, true]> : vector<6xi1>
"""
CUBE = "memref<2x3x4xi32>"
MASKED = f"{CUBE}, vector<6xi1>, vector<6xi32>"
INDEXED = f"{CUBE}, vector<6xi32>, vector<6xi1>, vector<6xi32>"

ACROSS_ROWS = f"""%m = memref.alloc() : {CUBE}
%all = arith.constant dense<{list(range(24))}> : vector<24xi32>
vector.store %all, %m[%c0, %c0, %c0] : {CUBE}, vector<24xi32>
%steps = arith.constant dense<[-7, 99, 0, 5, -99, 16]> : vector<6xi32>
%0 = vector.load %m[%c0, %c2, %c1] : {CUBE}, vector<6xi32>
%1 = vector.maskedload %m[%c1, %c0, %c3], %on, %v : {MASKED} into vector<6xi32>
%2 = vector.gather %m[%c0, %c1, %c3] [%steps], %on, %v : {INDEXED} into vector<6xi32>
%3 = vector.expandload %m[%c0, %c0, %c2], %on, %v : {MASKED} into vector<6xi32>
%4 = vector.transfer_read %m[%c0, %c1, %c2], %zero {{in_bounds = [true]}} : {CUBE}, vector<6xi32>
%5 = vector.transfer_read %m[%c0, %c1, %c2], %zero : {CUBE}, vector<6xi32>
{"".join(f"vector.print %{n} : vector<6xi32> " for n in range(6))}
%tile = vector.transfer_read %m[%c0, %c2, %c2], %zero {{in_bounds = [true, true]}}
    : {CUBE}, vector<2x3xi32>
vector.print %tile : vector<2x3xi32>
vector.maskedstore %m[%c0, %c0, %c1], %on, %v : {MASKED}
vector.compressstore %m[%c0, %c2, %c3], %on, %v : {MASKED}
vector.scatter %m[%c0, %c1, %c3] [%steps], %on, %v : {INDEXED}
vector.transfer_write %v, %m[%c1, %c1, %c0] {{in_bounds = [true]}} : vector<6xi32>, {CUBE}
%end = vector.load %m[%c0, %c0, %c0] : {CUBE}, vector<24xi32>
vector.print %end : vector<24xi32>"""

RESIZES = """%first = memref.alloc() : memref<6xi32>
vector.store %v, %first[%c0] : memref<6xi32>, vector<6xi32>
%grown = memref.realloc %first : memref<6xi32> to memref<12xi32>
%six = arith.constant 6 : index
vector.store %v, %grown[%six] : memref<12xi32>, vector<6xi32>
%eight = arith.constant 8 : index
%shrunk = memref.realloc %grown(%eight) : memref<12xi32> to memref<?xi32>
%size = memref.dim %shrunk, %c0 : memref<?xi32>
%kept = vector.load %shrunk[%c0] : memref<?xi32>, vector<8xi32>
vector.print %size : index
vector.print %kept : vector<8xi32>
memref.dealloc %shrunk : memref<?xi32>"""

POISON = """%bad = ub.poison : i32
%blank = ub.poison : vector<2xi32>
%half = vector.insert %zero, %blank[0] : i32 into vector<2xi32>
%row = memref.alloc() : memref<6xi32>
vector.store %v, %row[%c0] : memref<6xi32>, vector<6xi32>
"""
HARMLESS_POISON = f"""{POISON}
%padded = vector.transfer_read %row[%c2], %bad : memref<6xi32>, vector<6xi32>
%sum = arith.addi %padded, %v : vector<6xi32>
vector.transfer_write %sum, %row[%c2] : vector<6xi32>, memref<6xi32>
%last = scf.for %i = %c0 to %c3 step %c1 iter_args(%before = %bad) -> i32 {{
  %item = memref.load %row[%i] : memref<6xi32>
  scf.yield %item : i32
}}
%whole = vector.insert %last, %half[1] : i32 into vector<2xi32>
vector.print %whole : vector<2xi32>"""

each_program = pytest.mark.parametrize(
    "body", [ACROSS_ROWS, RESIZES, HARMLESS_POISON], ids=["rows", "realloc", "poison"]
)


def on_host(body):
    return main(f"%c0 = arith.constant 0 : index\n%c1 = arith.constant 1 : index\n{PRELUDE}{body}")


@needs_mlir
@each_program
def test_mlir_prints_the_same(body):
    assert simulated(on_host(body)) == compiled(on_host(body))


@each_program
def test_core_form_prints_the_same(body):
    _, printed = run_in_core_form(kernel_text("", PRELUDE + body), [], block=(1, 1, 1))
    assert printed == simulated(on_host(body))


def test_each_thread_resizes_its_own_buffer():
    body = """%own = memref.alloc() : memref<2xindex>
        memref.store %t, %own[%c1] : memref<2xindex>
        %grown = memref.realloc %own : memref<2xindex> to memref<5xindex>
        %kept = memref.load %grown[%c1] : memref<5xindex>
        vector.print %kept : index"""
    assert_agrees(kernel_text("", body), block=(3, 1, 1))


GAPS = "memref<3x3xi32, strided<[4, 1]>>"


@pytest.mark.parametrize(
    ("body", "kind", "message"),
    [
        (f"vector.load %m[%c1, %c2, %c0] : {CUBE}, vector<5xi32>", "out-of-bounds", "its shape"),
        (f"vector.load %m[%c0, %c3, %c0] : {CUBE}, vector<2xi32>", "out-of-bounds", "its shape"),
        (
            f"""%w = memref.subview %m[0, 0, 0] [1, 3, 3] [1, 1, 1] : {CUBE} to {GAPS}
            vector.load %w[%c0, %c0] : {GAPS}, vector<4xi32>""",
            "out-of-bounds",
            "its shape",
        ),
        (
            """%new = memref.realloc %row : memref<6xi32> to memref<8xi32>
            memref.load %row[%c0] : memref<6xi32>""",
            "out-of-bounds",
            "has been freed",
        ),
        ("affine.apply affine_map<(i)[n] -> (i mod n)>(%c1)[%c0]", "other", "not positive"),
        ("vector.print %half : vector<2xi32>", "poison", "the poison is here"),
        ("memref.store %bad, %row[%c0] : memref<6xi32>", "poison", "%bad = ub.poison"),
        (
            """%at = arith.index_cast %bad : i32 to index
            %next = affine.apply affine_map<(i) -> (i + 1)>(%at)
            memref.load %row[%next] : memref<6xi32>""",
            "poison",
            "the host uses a value that depends on 'ub.poison'",
        ),
        (
            """%holds = arith.cmpi eq, %bad, %zero : i32
            scf.if %holds { vector.print %zero : i32 }""",
            "poison",
            "poison",
        ),
    ],
    ids=lambda x: re.sub(r"\W+", " ", x)[:30],
)
def test_fault_is_reported_at_the_last_op(body, kind, message):
    with pytest.raises(gpu.SimulationError, match=re.escape(message)) as caught:
        simulated(on_host(f"{POISON}%m = memref.alloc() : {CUBE}\n{body}"))
    assert (caught.value.kind, caught.value.location.text) == (kind, body.splitlines()[-1])


def test_poison_is_not_returned():
    with pytest.raises(gpu.SimulationError, match="poison"):
        simulated("func.func @main() -> f32 { %0 = ub.poison : f32\nreturn %0 : f32 }")


def test_a_python_kernel_stays_in_its_row():
    @gpu.kernel
    def overrun(x):
        vector.store(vector.load(x, (0, 0), 4), x, (0, 1))

    with pytest.raises(gpu.SimulationError, match="outside its shape"):
        overrun(np.zeros((2, 4)), block=1)


@needs_mlir
def test_tasks_give_what_they_do_in_mlir():
    text = on_host("""%cell = memref.alloc() : memref<index>
        %stored, %two = async.execute -> !async.value<index> {
          memref.store %c3, %cell[] : memref<index>
          async.yield %c2 : index
        }
        %done, %product = async.execute [%stored] (%two as %x: !async.value<index>)
            -> !async.value<index> {
          %y = memref.load %cell[] : memref<index>
          %z = arith.muli %x, %y : index
          async.yield %z : index
        }
        async.await %done : !async.token
        %result = async.await %product : !async.value<index>
        vector.print %result : index""")
    passes = "async-to-async-runtime,async-runtime-ref-counting,convert-async-to-llvm,"
    # Without a level, the runner does not split coroutines.
    assert simulated(text) == compiled(text, passes, "-O0") == "6\n"
