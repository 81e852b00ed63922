import math

import numpy as np
import pytest
from support.lowering import (
    FLOAT_KINDS,
    INTEGER_KINDS,
    assert_same_bits,
    kernel_text,
    lowered,
    named,
    run_both,
    run_kernel,
)
from support.mlir_tools import mlir_opt, needs_mlir

from warpfold.ir.dialects.gpu.collectives import CollectiveOp
from warpfold.ir.limits import SUBGROUP_SIZES
from warpfold.ir.parser import parse
from warpfold.lower.errors import LoweringError
from warpfold.lower.stages import lower
from warpfold.lower.subgroups import is_ballot
from warpfold.sim.faults import SimulationError
from warpfold.sim.run import call

BLOCKS = [(n, 1, 1) for n in (1, 7, 16, 31, 33, 45, 63, 65, 96, 1000, 1024)] + [(5, 3, 6)]

# Neither commutative nor associative, so that only the right tree gives the right bits.
MIX = """
    ^bb0(%a: i32, %b: i32):
      %three = arith.constant 3 : i32
      %square = arith.muli %a, %a : i32
      %scaled = arith.muli %b, %three : i32
      %part = arith.addi %square, %a : i32
      %mixed = arith.subi %part, %scaled : i32
      gpu.yield %mixed : i32
"""


def mix(a, b):
    return (a * a + a - 3 * b + 2**31) % 2**32 - 2**31


def tree(states, combine):
    """None stands for a thread that takes no part."""
    if len(states) == 1:
        return states[0]
    half = 1 << (len(states) - 1).bit_length() - 1
    return joined(tree(states[:half], combine), tree(states[half:], combine), combine)


def joined(earlier, later, combine):
    if earlier is None or later is None:
        return later if earlier is None else earlier
    return combine(earlier, later)


def sklansky(states, combine):
    if len(states) == 1:
        return states
    half = 1 << (len(states) - 1).bit_length() - 1
    total, upper = tree(states[:half], combine), sklansky(states[half:], combine)
    upper = [None if x is None else joined(total, x, combine) for x in upper]
    return sklansky(states[:half], combine) + upper


def shifted(states):
    present = [x for x in states if x is not None]
    previous = iter([None, *present])
    return [None if x is None else next(previous) for x in states]


def pieces(states, width):
    return [states[at : at + width] for at in range(0, len(states), width)]


def subgroup_reduce(states, width, combine, size=None, stride=1):
    varying = ((size or width) - 1) * stride
    return [
        tree([x for n, x in enumerate(piece) if (n ^ lane) & ~varying == 0], combine)
        for piece in pieces(states, width)
        for lane in range(len(piece))
    ]


def subgroup_scan(states, width, combine, then=list):
    return [x for piece in pieces(states, width) for x in then(sklansky(piece, combine))]


def workgroup_scan(states, width, combine, then=list):
    scans = [sklansky(piece, combine) for piece in pieces(states, width)]
    totals = [scan[-1] for scan in scans[:-1]]
    prefixes = [None, *(workgroup_scan(totals, width, combine) if totals else ())]
    pairs = zip(prefixes, scans, strict=True)
    return [joined(prefix, x, combine) for prefix, scan in pairs for x in then(scan)]


def generic(name, *, exclusive=False, attributes="", type_="i32", region=MIX):
    """A `wf` op on %x, whose first state is %first."""
    operands, types = ("%x, %first", f"{type_}, {type_}") if exclusive else ("%x", type_)
    sizes = f"operandSegmentSizes = array<i32: 1, {int(exclusive)}>" if "scan" in name else ""
    attributes = ", ".join(filter(None, [attributes, sizes]))
    return f'"wf.{name}"({operands}) ({{{region}}}) {{{attributes}}} : ({types}) -> {type_}'


def stores(operations, type_="i32"):
    """Each op's result goes to its own row of %out."""
    return "\n".join(
        f"""%r{n} = {operation}
            %row{n} = arith.constant {n} : index
            memref.store %r{n}, %out[%row{n}, %t] : memref<?x?x{type_}>"""
        for n, operation in enumerate(operations)
    )


def program(body, type_="i32", **options):
    first = "-7.0" if type_.startswith("f") else "-7"
    prologue = f"""
        %x = memref.load %in[%t] : memref<?x{type_}>
        %first = arith.constant {first} : {type_}
    """
    parameters = f"%in: memref<?x{type_}>, %out: memref<?x?x{type_}>"
    return kernel_text(parameters, prologue + body, **options)


def run(text, block, x, rows, width, stage="shuffles"):
    out = np.zeros((rows, len(x)), x.dtype)
    module, (_, out) = run_both(text, stage, block, [x, out], width, len(x) // math.prod(block))
    if stage == "shuffles":
        assert all(is_ballot(op) for op in module.walk() if isinstance(op, CollectiveOp))
    return module, out


def integers(count):
    return np.random.default_rng(count).integers(-(2**31), 2**31, count, np.int32)


def or_first(states):
    return [-7 if state is None else state for state in states]


SUBGROUP_OPS = [
    generic("subgroup_reduce"),
    generic("subgroup_scan"),
    generic("subgroup_scan", exclusive=True),
]
WORKGROUP_OPS = [
    f"gpu.all_reduce %x {{{MIX}}} : (i32) -> i32",
    generic("workgroup_scan"),
    generic("workgroup_scan", exclusive=True),
]


def subgroup_rows(states, width):
    return [
        subgroup_reduce(states, width, mix),
        subgroup_scan(states, width, mix),
        or_first(subgroup_scan(states, width, mix, shifted)),
    ]


def workgroup_rows(states, width):
    return [
        [tree(states, mix)] * len(states),
        workgroup_scan(states, width, mix),
        or_first(workgroup_scan(states, width, mix, shifted)),
    ]


@pytest.mark.parametrize("width", SUBGROUP_SIZES)
@pytest.mark.parametrize("is_static", [True, False], ids=["static", "dynamic"])
def test_every_collective_follows_its_tree(width, is_static):
    body = stores(SUBGROUP_OPS + WORKGROUP_OPS)
    modules = {}
    for block in BLOCKS:
        text = program(body, block=block if is_static else None)
        if text not in modules:
            modules[text] = parse(text), lowered(text, "shuffles", width)
        x = integers(math.prod(block))
        expected = subgroup_rows(x.tolist(), width) + workgroup_rows(x.tolist(), width)
        for module in modules[text]:
            _, out = run_kernel(module, block, [x, np.zeros((6, len(x)), np.int32)], width)
            assert out.tolist() == expected, block


@pytest.mark.parametrize(("width", "size"), [(4, 45), (32, 64), (64, 100)])
@pytest.mark.parametrize(("type_", "kinds"), [("i32", INTEGER_KINDS), ("f32", FLOAT_KINDS)])
def test_every_kind(width, size, type_, kinds):
    x = integers(2 * size) | 0x10101
    if type_ == "f32":
        x = np.random.default_rng(0).uniform(0.5, 1.5, 2 * size).astype(np.float32)
        x[size + 5] = np.nan
    operations, expected = [], []
    for kind, combine in kinds.items():
        attribute = f"op = #gpu<all_reduce_op {kind}>"
        operations += [
            f"gpu.all_reduce {kind} %x {{}} : ({type_}) -> {type_}",
            f"gpu.subgroup_reduce {kind} %x : ({type_}) -> {type_}",
            generic("workgroup_scan", attributes=attribute, type_=type_, region=""),
        ]
        rows = [[], [], []]
        for states in pieces(list(x), size):
            rows[0] += [tree(states, combine)] * size
            rows[1] += subgroup_reduce(states, width, combine)
            rows[2] += workgroup_scan(states, width, combine)
        expected += rows
    text = program(stores(operations, type_), type_, block=(size, 1, 1))
    assert_same_bits(run(text, (size, 1, 1), x, len(operations), width)[1], expected)


@pytest.mark.parametrize(("kind", "selects"), [("minnumf", 4), ("maxnumf", 4), ("maximumf", 0)])
def test_kinds_that_may_break_a_tie_by_position_get_their_operands_in_order(kind, selects):
    """Or on some targets, the lanes would disagree on the sign of a zero."""
    body = stores([f"gpu.subgroup_reduce {kind} %x : (f32) -> f32"], "f32")
    module = lowered(program(body, "f32", block=(8, 1, 1)), "shuffles", 4)
    assert len(named(module, "arith.select")) == selects


def clustered(width):
    powers = [1 << bit for bit in range(width.bit_length())]
    shapes = [(size, stride) for size in powers for stride in powers if size * stride <= width]
    attribute = "cluster_size = {} : i32, cluster_stride = {} : i32"
    return shapes, [generic("subgroup_reduce", attributes=attribute.format(*x)) for x in shapes]


@pytest.mark.parametrize("width", [4, 16, 64])
@pytest.mark.parametrize(("size", "is_static"), [(64, True), (76, True), (5, True), (45, False)])
def test_clusters(width, size, is_static):
    (shapes, operations), block, x = clustered(width), (size, 1, 1), integers(size)
    text = program(stores(operations), block=block if is_static else None)
    _, out = run(text, block, x, len(shapes), width)
    assert out.tolist() == [subgroup_reduce(x.tolist(), width, mix, *shape) for shape in shapes]


def only_odd(body):
    return f"%odd = arith.trunci %x : i32 to i1\n scf.if %odd {{ {body} }}"


@pytest.mark.parametrize("width", SUBGROUP_SIZES)
@pytest.mark.parametrize("share", [0.1, 0.5, 0.95])
def test_divergent_subgroup_ops_are_over_the_lanes_that_reach_them(width, share):
    x = integers(300) & -2 | (np.random.default_rng(width).random(300) < share)
    shapes, operations = (part[1::3] for part in clustered(width))
    text = program(only_odd(stores(SUBGROUP_OPS + operations)))
    module, out = run(text, (300, 1, 1), x, 3 + len(shapes), width)
    states = [state if state & 1 else None for state in x.tolist()]
    expected = subgroup_rows(states, width)
    expected += [subgroup_reduce(states, width, mix, *shape) for shape in shapes]
    assert out[:, x & 1 == 1].tolist() == np.array(expected)[:, x & 1 == 1].tolist()
    ballots = named(module, "gpu.subgroup_reduce")
    assert [ballot.res.element.bits for ballot in ballots] == [max(width, 32)] * len(out)


def test_lanes_that_leave_a_loop_drop_out_of_its_reductions():
    body = f"""
        %sum = scf.for %i = %c0 to %t step %c1 iter_args(%old = %x) -> i32 {{
          %new = gpu.subgroup_reduce add %old : (i32) -> i32
          scf.yield %new : i32
        }}
        {stores(["arith.addi %sum, %first : i32"])}"""
    _, out = run(program(body), (4, 1, 1), np.int32([1, 10, 100, 1000]), 1, 4)
    assert (out + 7).tolist() == [[1, 1110, 2220, 2220]]


@pytest.mark.parametrize(("width", "size"), [(4, 70), (8, 7), (32, 100), (64, 1024)])
@pytest.mark.parametrize("is_static", [True, False])
@pytest.mark.parametrize("rows", [(0,), (1,), (2,), (0, 1, 0, 2, 2)])
def test_workgroup_ops_repeat_without_a_race(width, size, is_static, rows):
    steps = "".join(
        f"%x{n + 1} = {WORKGROUP_OPS[row].replace('%x', f'%x{n}')}\n" for n, row in enumerate(rows)
    )
    body = f"""
        %c2 = arith.constant 2 : index
        %last = scf.for %i = %c0 to %c2 step %c1 iter_args(%x0 = %x) -> i32 {{
          {steps}
          %next = arith.xori %x{len(rows)}, %x : i32
          scf.yield %next : i32
        }}
        memref.store %last, %out[%c0, %t] : memref<?x?xi32>"""
    block, x = (size, 1, 1), integers(size)
    _, out = run(program(body, block=block if is_static else None), block, x, 1, width)
    states = x.tolist()
    for _ in range(2):
        for row in rows:
            states = workgroup_rows(states, width)[row]
        states = (np.int32(states) ^ x).tolist()
    assert out.tolist() == [states]


@pytest.mark.parametrize("operation", WORKGROUP_OPS)
@pytest.mark.parametrize("size", [2, 70])
def test_workgroup_ops_act_as_barriers(operation, size):
    body = f"""
        memref.store %x, %out[%c1, %t] : memref<?x?xi32>
        %unused = {operation}
        {stores(["memref.load %out[%c1, %c0] : memref<?x?xi32>"])}"""
    x = integers(size)
    _, out = run(program(body, block=(size, 1, 1)), (size, 1, 1), x, 2, 32)
    assert (out[0] == x[0]).all()


ARGMAX = """
    %position = arith.index_cast %t : index to i64
    %pair = vector.broadcast %x : i32 to vector<2xi32>
    %top, %at, %sums = "wf.all_reduce"(%x, %position, %pair) ({
    ^bb0(%a: i32, %i: i64, %u: vector<2xi32>, %b: i32, %j: i64, %v: vector<2xi32>):
      %w = arith.addi %u, %v : vector<2xi32>
      %wins = arith.cmpi sgt, %b, %a : i32
      cf.cond_br %wins, ^later, ^earlier
    ^earlier:
      gpu.yield %a, %i, %w : i32, i64, vector<2xi32>
    ^later:
      gpu.yield %b, %j, %w : i32, i64, vector<2xi32>
    }) : (i32, i64, vector<2xi32>) -> (i32, i64, vector<2xi32>)
""" + stores(
    [
        "arith.addi %top, %top : i32",
        "arith.trunci %at : i64 to i32",
        "vector.extract %sums[1] : i32 from vector<2xi32>",
    ]
)


@pytest.mark.parametrize("width", SUBGROUP_SIZES)
def test_a_state_of_several_values_with_a_region_of_several_blocks(width):
    x = integers(201) % 50
    text = program(f"scf.for %once = %c0 to %c1 step %c1 {{ {ARGMAX} }}")
    _, out = run(text, (67, 3, 1), x, 3, width)
    assert out.T.tolist() == [[2 * x.max(), x.argmax(), x.sum()]] * len(x)


GCD = """
    ^bb0(%a: i32, %b: i32):
      %zero = arith.constant 0 : i32
      %r = arith.remui %a, %b : i32
      %gcd:2 = scf.while (%p = %b, %q = %r) : (i32, i32) -> (i32, i32) {
        %more = arith.cmpi ne, %q, %zero : i32
        scf.condition(%more) %p, %q : i32, i32
      } do {
      ^bb0(%p: i32, %q: i32):
        %rest = arith.remui %p, %q : i32
        scf.yield %q, %rest : i32, i32
      }
      gpu.yield %gcd#0 : i32
"""


def test_a_region_that_loops_and_divides_sees_only_real_states():
    x = (integers(45) % 20 + 1) * 6
    names = ("all_reduce", "workgroup_scan")
    _, out = run(program(stores(generic(n, region=GCD) for n in names)), (45, 1, 1), x, 2, 8)
    assert out.tolist() == [[np.gcd.reduce(x)] * 45, np.gcd.accumulate(x).tolist()]


@pytest.mark.parametrize(
    ("width", "size", "barriers", "slots"),
    [
        (32, 32, 1, []),
        (32, 33, 2, [2, 1]),
        (32, 1024, 2, [32, 1]),
        (32, None, 2, [32, 1]),
        (16, 256, 2, [16, 1]),
        (16, 257, 3, [17, 2, 1]),
        (4, None, 5, [256, 64, 16, 4, 1]),
    ],
)
def test_the_values_of_a_state_share_a_barrier_for_each_level(width, size, barriers, slots):
    module = lowered(program(ARGMAX, block=size and (size, 1, 1)), "shuffles", width)
    assert len(named(module, "gpu.barrier")) == barriers
    (kernel,) = named(module, "gpu.func")
    assert [x.type.shape for x in kernel.shared_buffers] == [(n,) for n in slots for _ in range(3)]


def test_full_subgroups_get_a_plain_butterfly():
    text = program(stores(["gpu.all_reduce add %x {} : (i32) -> i32"] * 2), block=(16, 4, 4))
    module = lowered(text, "shuffles", 32)
    assert [shuffle.mode for shuffle in named(module, "gpu.shuffle")] == ["xor"] * 2 * (5 + 3)
    assert not named(module, "arith.select")
    assert len(named(module, "gpu.func")[0].shared_buffers) == 2


HOST_PROGRAM = """
    func.func private @sum(%x: i32) -> i32 {
      %sum = gpu.all_reduce add %x {} : (i32) -> i32
      return %sum : i32
    }
    func.func private @twice(%x: i32) -> i32 {
      %once = func.call @sum(%x) : (i32) -> i32
      %twice = func.call @sum(%once) : (i32) -> i32
      return %twice : i32
    }
    func.func @main(%out: memref<?xi32>) {
      %one = arith.constant 1 : index
      %few = arith.constant 12 : index
      %many = arith.constant 45 : index
      gpu.launch blocks(%i, %j, %k) in (%l = %one, %m = %one, %n = %one)
                 threads(%x, %y, %z) in (%u = %few, %v = %one, %w = %one) {
        %id = arith.index_cast %x : index to i32
        %sum = func.call @sum(%id) : (i32) -> i32
        %top = gpu.all_reduce maxsi %id {} : (i32) -> i32
        %both = arith.addi %sum, %top : i32
        memref.store %both, %out[%x] : memref<?xi32>
        gpu.terminator
      }
      gpu.launch blocks(%i, %j, %k) in (%l = %one, %m = %one, %n = %one)
                 threads(%x, %y, %z) in (%u = %many, %v = %one, %w = %one) {
        %old = memref.load %out[%x] : memref<?xi32>
        %new = func.call @twice(%old) : (i32) -> i32
        memref.store %new, %out[%x] : memref<?xi32>
        gpu.terminator
      }
      return
    }
"""


@pytest.mark.parametrize("width", [4, 32])
def test_launches_of_different_sizes_share_a_helper(width):
    module = lowered(HOST_PROGRAM, "shuffles", width)
    for version in (parse(HOST_PROGRAM), module):
        out = np.zeros(45, np.int32)
        call(version, "main", [out], warp_size=width)
        assert (out == (66 + 11) * 12 * 45).all()
    assert len(named(module, "cf.assert")) == 2
    assert len(named(module, "gpu.launch")[0].shared_buffers) == (2 if width == 4 else 0)


def test_a_lowered_kernel_refuses_another_width():
    module = lowered(program(stores(SUBGROUP_OPS)), "shuffles", 32)
    with pytest.raises(SimulationError, match="lowered for subgroups of 32 lanes"):
        run_kernel(module, (64, 1, 1), [integers(64), np.zeros((3, 64), np.int32)], 64)


def test_the_mlir_stage_expands_only_our_own_ops():
    text = program(stores(SUBGROUP_OPS + WORKGROUP_OPS))
    module, _ = run(text, (45, 1, 1), integers(45), 6, 8, "mlir")
    assert (len(named(module, "wf.")), len(named(module, "gpu.all_reduce"))) == (0, 1)
    assert str(lowered(HOST_PROGRAM, "mlir", 8)) == str(parse(HOST_PROGRAM))


def test_lowering_again_changes_nothing():
    once = str(lowered(program(only_odd(stores(SUBGROUP_OPS))), "shuffles", 64))
    assert str(lowered(once, "lowered", 64)) == once


def test_generated_ops_point_at_the_op_they_replace():
    module = parse(program(stores(["gpu.all_reduce add %x {} : (i32) -> i32"])))
    original, (source,) = set(module.walk()), named(module, "gpu.all_reduce")
    lower(module, "shuffles", warp_size=8)
    (kernel,) = named(module, "gpu.func")
    locations = [op.location for op in module.walk() if op not in original]
    assert set(locations[:4]) == {kernel.location}
    assert set(locations[4:]) == {source.location}


@needs_mlir
@pytest.mark.parametrize("width", [4, 64])
def test_mlir_accepts_the_results(width):
    texts = [
        program(stores(SUBGROUP_OPS + WORKGROUP_OPS), block=(45, 1, 1)),
        program(only_odd(stores(SUBGROUP_OPS))),
        program(ARGMAX),
        HOST_PROGRAM,
    ]
    modules = [str(lowered(text, stage, width)) for text in texts for stage in ("mlir", "shuffles")]
    assert mlir_opt("\n".join(modules)).count("gpu.shuffle") > 0


NESTED = "^bb0(%a: i32, %b: i32):\n %s = {}\n gpu.yield %s : i32"
SHUFFLING_HELPER = """
    func.func @swap(%a: i32) -> i32 {
      %b, %valid = gpu.shuffle xor %a, %a, %a : i32
      return %b : i32
    }"""


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (program(only_odd(stores(WORKGROUP_OPS[:1]))), "may not reach it; move it out"),
        (program(only_odd(stores(WORKGROUP_OPS[1:]))), "'wf.workgroup_scan' needs barriers"),
        (
            program(
                stores(["gpu.subgroup_reduce add %x cluster(size = 4, stride = 4) : (i32) -> i32"])
            ),
            "span more than a subgroup of 8 lanes",
        ),
        (HOST_PROGRAM[: HOST_PROGRAM.index("func.func @main")], "no kernel calls its function"),
        (program(stores(WORKGROUP_OPS), block=(32, 32, 2)), "from 1 to 1,024"),
        (
            program(
                stores(
                    [
                        generic(
                            "all_reduce", region=NESTED.format("func.call @swap(%a) : (i32) -> i32")
                        )
                    ]
                ),
                helpers=SHUFFLING_HELPER,
            ),
            "combines with 'gpu.shuffle'",
        ),
        (
            program(
                stores(WORKGROUP_OPS),
                buffers="workgroup(%all: memref<65536xi32, #gpu.address_space<workgroup>>)",
            ),
            "bytes of shared memory",
        ),
    ],
    ids=["reduce", "scan", "cluster", "uncalled", "size", "region", "memory"],
)
def test_refusals_name_the_cause_and_the_place(text, message):
    with pytest.raises(LoweringError, match=message) as caught:
        lowered(text, "shuffles", 8)
    assert caught.value.location is not None


def test_a_promise_of_uniformity_is_believed():
    text = program(only_odd(stores(["gpu.all_reduce add %x uniform {} : (i32) -> i32"])))
    _, out = run(text, (9, 1, 1), np.repeat(np.int32([3, 2]), 9), 1, 4)
    assert out.tolist() == [[27] * 9 + [0] * 9]


@pytest.mark.parametrize(
    ("stage", "width", "message"), [("ptx", 32, "not 'ptx'"), ("lowered", 48, "48")]
)
def test_unknown_stages_and_widths_are_refused(stage, width, message):
    with pytest.raises(ValueError, match=message):
        lowered(HOST_PROGRAM, stage, width)
