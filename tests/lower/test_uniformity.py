import random

import numpy as np
import pytest
from support.lowering import kernel_text, named, run_both

from warpfold.ir.parser import parse
from warpfold.lower.errors import LoweringError
from warpfold.lower.uniformity import mark_uniform

PROBE = """
    %wide = gpu.all_reduce add %n {} : (i32) -> i32
    %narrow = gpu.subgroup_reduce add %n : (i32) -> i32
"""
HELPERS = """
    memref.global "private" @own : memref<1xi32, #gpu.address_space<private>> = uninitialized
    func.func private @unknown() -> i32
    func.func private @same(%n: i32) -> i32 {
      return %n : i32
    }
    func.func private @again(%n: i32) -> i32 {
      %r = func.call @again(%n) : (i32) -> i32
      return %r : i32
    }
    func.func private @choose(%c: i1, %n: i32) -> i32 {
      cf.cond_br %c, ^one, ^other
    ^one:
      return %n : i32
    ^other:
      %double = arith.addi %n, %n : i32
      return %double : i32
    }
    func.func private @probe(%n: i32) {
      %called = "wf.all_reduce"(%n) ({}) {op = #gpu<all_reduce_op add>} : (i32) -> i32
      return
    }"""


def analysed(body):
    prologue = """
        %id = arith.index_cast %t : index to i32
        %mine = arith.trunci %id : i32 to i1
        %ours = arith.trunci %n : i32 to i1
    """
    buffers = """workgroup(%shared: memref<4xi32, #gpu.address_space<workgroup>>)
                 private(%private: memref<4xi32, #gpu.address_space<private>>)"""
    parameters = "%n: i32, %m: memref<?xi32>"
    module = parse(kernel_text(parameters, prologue + body, helpers=HELPERS, buffers=buffers))
    mark_uniform(module)
    return module


def together(body):
    """Which threads are proved to reach the probe together."""
    module = analysed(body.replace("PROBE", PROBE))
    wide, narrow = (named(module, x)[-1] for x in ("gpu.all_reduce", "gpu.subgroup_reduce"))
    return {(True, True): "workgroup", (False, True): "subgroup", (False, False): "none"}[
        wide.uniform, narrow.uniform
    ]


def from_index(operation):
    return f"%i = {operation}\n %v = arith.index_cast %i : index to i32"


def shuffled(mode, offset):
    return f"%v, %valid = gpu.shuffle {mode} %id, {offset}, %n : i32"


def chosen(condition):
    return f"""%other = arith.addi %n, %n : i32
        %v = scf.if {condition} -> i32 {{ scf.yield %n : i32 }} else {{ scf.yield %other : i32 }}"""


def summed(upper, term):
    # The term reaches the result only on the second turn.
    return f"""%v, %w = scf.for %i = %c0 to {upper} step %c1
            iter_args(%a = %n, %b = %n) -> (i32, i32) {{
          %next = arith.addi %b, {term} : i32
          scf.yield %b, %next : i32, i32
        }}"""


@pytest.mark.parametrize(
    ("definition", "expected"),
    [
        ("%v = arith.muli %n, %n : i32", "workgroup"),
        ("%v = arith.muli %n, %id : i32", "none"),
        (from_index("gpu.block_id y"), "workgroup"),
        (from_index("gpu.num_subgroups : index"), "workgroup"),
        (from_index("gpu.subgroup_id : index"), "subgroup"),
        (from_index("gpu.lane_id"), "none"),
        (from_index("gpu.global_id x"), "none"),
        ("%v = memref.load %m[%bx] : memref<?xi32>", "workgroup"),
        ("%v = memref.load %m[%t] : memref<?xi32>", "none"),
        (
            "%v = memref.load %shared[%c0] : memref<4xi32, #gpu.address_space<workgroup>>",
            "workgroup",
        ),
        ("%v = memref.load %private[%c0] : memref<4xi32, #gpu.address_space<private>>", "none"),
        ("%a = memref.alloca() : memref<i32>\n %v = memref.load %a[] : memref<i32>", "none"),
        (
            """%a = memref.get_global @own : memref<1xi32, #gpu.address_space<private>>
               %v = memref.load %a[%c0] : memref<1xi32, #gpu.address_space<private>>""",
            "none",
        ),
        ("%v = memref.atomic_rmw addi %n, %m[%c0] : (i32, memref<?xi32>) -> i32", "none"),
        ("%v = gpu.all_reduce add %id {} : (i32) -> i32", "workgroup"),
        ("%v = gpu.subgroup_reduce add %id : (i32) -> i32", "subgroup"),
        ("%v = gpu.subgroup_reduce add %n : (i32) -> i32", "subgroup"),
        ("%v = gpu.subgroup_reduce add %id cluster(size = 2) : (i32) -> i32", "none"),
        (
            """%v = "wf.workgroup_scan"(%n) ({}) {op = #gpu<all_reduce_op add>,
                 operandSegmentSizes = array<i32: 1, 0>} : (i32) -> i32""",
            "none",
        ),
        (
            """%all = vector.broadcast %ours : i1 to vector<2xi1>
               %ids = vector.broadcast %id : i32 to vector<2xi32>
               %v = vector.mask %all { vector.reduction <add>, %ids : vector<2xi32> into i32 }
                 : vector<2xi1> -> i32""",
            "none",
        ),
        (shuffled("idx", "%n"), "subgroup"),
        (shuffled("idx", "%id"), "none"),
        (shuffled("xor", "%n"), "none"),
        (chosen("%ours"), "workgroup"),
        (chosen("%mine"), "none"),
        (summed("%bx", "%n"), "workgroup"),
        (summed("%bx", "%id"), "none"),
        (summed("%t", "%n"), "none"),
        (
            "%u = func.call @same(%id) : (i32) -> i32\n %v = func.call @same(%n) : (i32) -> i32",
            "workgroup",
        ),
        ("%v = func.call @same(%id) : (i32) -> i32", "none"),
        ("%v = func.call @choose(%ours, %n) : (i1, i32) -> i32", "workgroup"),
        ("%v = func.call @choose(%mine, %n) : (i1, i32) -> i32", "none"),
        ("%v = func.call @unknown() : () -> i32", "none"),
        ("%v = func.call @again(%id) : (i32) -> i32", "none"),
    ],
)
def test_a_branch_is_as_uniform_as_its_condition(definition, expected):
    body = f"{definition}\n %c = arith.trunci %v : i32 to i1\n scf.if %c {{ PROBE }}"
    assert together(body) == expected


def while_loop(step):
    return f"""scf.while (%a = %n) : (i32) -> i32 {{
          PROBE
          %more = arith.trunci %a : i32 to i1
          scf.condition(%more) %a : i32
        }} do {{
        ^bb0(%b: i32):
          %next = arith.addi %b, {step} : i32
          scf.yield %next : i32
        }}"""


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("scf.if %mine { }\n PROBE", "workgroup"),
        ("scf.if %mine { scf.if %ours { } else { PROBE } }", "none"),
        ("scf.for %i = %bx to %dx step %c1 { PROBE }", "workgroup"),
        ("scf.for %i = %t to %dx step %dx { PROBE }", "none"),
        (while_loop("%n"), "workgroup"),
        (while_loop("%id"), "none"),
        ("cf.cond_br %mine, ^a, ^b\n ^a: PROBE cf.br ^b\n ^b:", "none"),
        ("cf.cond_br %mine, ^a, ^b\n ^a: cf.br ^b\n ^b: PROBE", "workgroup"),
        ("cf.cond_br %mine, ^a, ^b\n ^a: gpu.return\n ^b: PROBE", "none"),
        ("cf.cond_br %ours, ^a, ^b\n ^a: gpu.return\n ^b: PROBE", "workgroup"),
        ("cf.br ^a\n ^a: PROBE cf.cond_br %ours, ^a, ^b\n ^b:", "workgroup"),
        ("cf.br ^a\n ^a: PROBE cf.cond_br %mine, ^a, ^b\n ^b:", "none"),
        ("cf.br ^a\n ^a: cf.cond_br %mine, ^a, ^b\n ^b: PROBE", "workgroup"),
        (
            """cf.cond_br %ours, ^a, ^c\n ^a: cf.cond_br %mine, ^b, ^d\n ^b: cf.br ^d
               ^c: PROBE cf.br ^d\n ^d:""",
            "workgroup",
        ),
        (
            """%not = arith.xori %ours, %ours : i1
               cf.cond_br %mine, ^a(%ours : i1), ^a(%not : i1)\n ^a(%c: i1): scf.if %c { PROBE }""",
            "none",
        ),
        # Those that go round early miss ^b on that turn, though every way out leads through it.
        (
            """cf.br ^a\n ^a: cf.cond_br %mine, ^a, ^b
               ^b: PROBE cf.cond_br %ours, ^a, ^c\n ^c:""",
            "none",
        ),
    ],
)
def test_control_flow(body, expected):
    assert together(body) == expected


CALL = "func.call @probe(%n) : (i32) -> ()"


@pytest.mark.parametrize(
    ("body", "expected"),
    [(CALL, True), (f"{CALL}\n scf.if %mine {{ {CALL} }}", False), ("", False)],
    ids=["together", "once apart", "unknown callers"],
)
def test_an_op_in_a_function_is_uniform_if_every_call_is(body, expected):
    assert named(analysed(body), "wf.all_reduce")[0].uniform is expected


def test_a_chain_of_calls_too_long_to_follow_is_refused():
    links = "".join(
        f"func.func @f{n}() {{ func.call @f{n + 1}() : () -> ()\n return }}\n" for n in range(300)
    )
    helpers = links + "func.func private @f300()"
    with pytest.raises(LoweringError, match="too deeply"):
        mark_uniform(parse(kernel_text("", "func.call @f0() : () -> ()", helpers=helpers)))


def random_graph(rng, count):
    """Blocks that each add a subgroup's sum to %s. A back edge needs fuel, so that loops end."""
    text = """
        %one = arith.constant 1 : i32
        %fuel = arith.constant 9 : i32
        %id = arith.index_cast %t : index to i32
        cf.br ^b0(%fuel, %id : i32, i32)"""
    for n in range(count):
        ahead, anywhere = rng.randint(n + 1, min(n + 2, count)), rng.randint(0, count)
        text += f"""
        ^b{n}(%f{n}: i32, %s{n}: i32):
          %sum{n} = gpu.subgroup_reduce add %s{n} : (i32) -> i32
          %next{n} = arith.addi %sum{n}, %id : i32
          %left{n} = arith.subi %f{n}, %one : i32
          %go{n} = arith.cmpi sgt, %left{n}, {rng.choice(["%one", "%one", "%id"])} : i32
          cf.cond_br %go{n}, ^b{anywhere}(%left{n}, %next{n} : i32, i32),
                             ^b{ahead}(%left{n}, %next{n} : i32, i32)"""
    text += f"\n^b{count}(%f: i32, %s: i32): memref.store %s, %out[%t] : memref<8xi32>"
    return kernel_text("%out: memref<8xi32>", text, block=(8, 1, 1))


def test_no_op_in_a_random_graph_is_wrongly_taken_for_uniform():
    """A butterfly among only some of the lanes would use invalid shuffle results."""
    rng, ballots = random.Random(0), 0
    for _ in range(60):
        out = np.zeros(8, np.int32)
        module, _ = run_both(random_graph(rng, 5), "shuffles", (8, 1, 1), [out], 8)
        ballots += len(named(module, "gpu.subgroup_reduce"))
    assert 60 < ballots < 240
