"""Kernels that between them use all that a dialect spells, beside plain arithmetic."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from warpfold import gpu, ir
from warpfold.gpu.arguments import Arguments


class Sample(NamedTuple):
    #: Takes the warp size, and gives a fresh module and the arguments for it.
    make: Callable
    grid: tuple[int, int, int] = (1, 1, 1)


def of_kernel(kernel, arrays, block=None, grid=(1, 1, 1), **constants):
    """`block` is by default two subgroups."""

    def make(warp_size):
        arguments = Arguments(kernel.__wrapped__, [x.copy() for x in arrays], constants)
        return kernel._module(arguments, block or (2 * warp_size, 1, 1), warp_size), arguments.given

    return Sample(make, grid)


def of_text(text, *arrays):
    return Sample(lambda _: (ir.parse(text), [x.copy() for x in arrays]))


def numbers(shape, dtype, low=-9, high=10):
    return np.random.default_rng(0).integers(low, high, shape).astype(dtype)


@gpu.kernel
def ids(out):
    x, y, z = gpu.global_id("x"), gpu.global_id("y"), gpu.global_id("z")
    for at, number in enumerate(
        (
            *(gpu.thread_id("x"), gpu.thread_id("y"), gpu.thread_id("z")),
            *(gpu.grid_dim("x"), gpu.grid_dim("y"), gpu.grid_dim("z")),
            *(gpu.lane_id(), gpu.subgroup_id()),
        )
    ):
        out[at, z, y, x] = number


@gpu.kernel
def shuffles(x, distance, out):
    me, at = gpu.thread_id(), 0
    for value in (x[me] > 0, *(x[me].astype(t) for t in ("i1", "i2", "f2", "f4", "i8", "f8"))):
        for mode, offset in (("xor", 5), ("up", 2), ("down", distance[me]), ("idx", 70)):
            other, exists = gpu.shuffle(value, mode, offset)
            out[at, me] = other.astype("f4") if exists else 0.5
            at += 1


@gpu.kernel
def diverging(x, out):
    me, total = gpu.thread_id(), x[0]
    for turn in range(me % 3, 4):
        total += gpu.warp_sum(x[me] + turn)
        if (me + turn) % 4 == 0:
            total += gpu.warp_max(total)
        else:
            total -= gpu.warp_inclusive_sum(x[me])
    left = me % 5
    while gpu.warp_sum(left) > 20 + me % 2:
        left -= 1
        if left < 0:
            break
    out[me] = total + gpu.warp_sum(left)


@gpu.kernel
def native_collectives(x, out):
    me, at = gpu.thread_id(), 2
    out[0, me], out[1, me] = gpu.warp_all(x[me] != x[70 % gpu.block_dim()]), gpu.warp_any(me == 3)
    narrow, wide = x[me] | 1, x[me].astype("i8") << 30
    for kind in ("add", "mul", "and", "or", "xor", "minsi", "maxsi", "minui", "maxui"):
        out[at, me] = gpu.subgroup_reduce(narrow, kind)
        at += 1
    out[11, me], out[12, me] = gpu.warp_inclusive_sum(narrow), gpu.warp_exclusive_prod(narrow)
    out[13, me], out[14, me] = gpu.warp_min(wide), gpu.subgroup_scan(wide, "minsi", exclusive=True)


@gpu.kernel
def atomics(x, *totals):
    me = gpu.thread_id()
    for total in totals:
        local, value = gpu.shared(9, total.dtype), x[gpu.global_id()].astype(total.dtype)
        if me < 9:
            local[me] = 1
        gpu.barrier()
        bitwise = ("and", "or", "xor", "minui", "maxui") if total.dtype.kind == "i" else ()
        for at, kind in enumerate(("add", "min", "max", *bitwise)):
            gpu.atomic(total, at, kind, value)
        gpu.atomic(total, 8, "exchange", 7)
        gpu.atomic(local, me % 9, "add", value)
        gpu.atomic_cas(total, 9, 0, 5)
        gpu.barrier()
        if me < 9:
            gpu.atomic(total, 10 + me, "add", local[me])
            gpu.atomic_store(local, me, gpu.atomic_load(total, 19, ordering="relaxed"))
            gpu.atomic(total, 10 + me, "add", gpu.atomic_load(local, me), ordering="relaxed")


@gpu.kernel
def tickets(next_ticket, holders, tiny, total):
    holders[gpu.atomic(next_ticket, 0, "add", 1)] = 1
    gpu.atomic(total, 0, "add", tiny[0])


@gpu.kernel
def product(a, b, c, *, shape, shift=0, transposed=()):
    """Two steps along K. `shift` moves every matrix off any alignment."""
    (m, n, k), warp = shape, gpu.subgroup_id()
    total = gpu.mma_load(c, (warp, 0, shift), (m, n), "C", transpose="C" in transposed)
    for step in range(2):
        left = gpu.mma_load(a, (warp + step, 0, shift), (m, k), "A", transpose="A" in transposed)
        right = gpu.mma_load(b, (step, 0, shift), (k, n), "B", transpose="B" in transposed)
        total = gpu.mma_compute(left, right, total)
    if "A once" in transposed:
        left = gpu.mma_load(a, (0, 0, shift), (m, k), "A", transpose=True)
        total = gpu.mma_compute(left, gpu.mma_constant(3, (k, n), "B", b.dtype), total)
    gpu.mma_store(total * 2 - 1, c, (warp, 0, shift), transpose="C" in transposed)


def of_product(inputs, sums, shape=(16, 16, 16), pitch=48, **constants):
    low = 0 if inputs == "u1" else -3
    a, b = numbers((2, 3, 32, pitch), inputs, low, 200 if inputs == "u1" else 4)
    return of_kernel(product, [a, b, numbers((2, 32, pitch), sums)], shape=shape, **constants)


def kernel_text(arguments, body, buffers="", functions=""):
    return f"""module attributes {{gpu.container_module}} {{ gpu.module @kernels {{ {functions}
      gpu.func @sample({arguments}) {buffers} kernel
          attributes {{known_block_size = array<i32: 4, 1, 1>}} {{
        %me = gpu.thread_id x
        %c0 = arith.constant 0 : index
        {body}
        gpu.return
    }} }} }}"""


def wide_text(element, count):
    """Reverses a vector on its way through shared memory."""
    flat, vector = f"memref<?x{element}>", f"vector<{count}x{element}>"
    tile = f"memref<{4 * count}x{element}, #gpu.address_space<workgroup>>"
    aligned = f"{{alignment = {count * int(element[1:]) // 8}}}"
    body = f"""
        %count = arith.constant {count} : index
        %at = arith.muli %me, %count : index
        %given = vector.load %x[%at] {aligned} : {flat}, {vector}
        %turned = vector.shuffle %given, %given {[*range(count)][::-1]} : {vector}, {vector}
        vector.store %turned, %tile[%at] {aligned} : {tile}, {vector}
        gpu.barrier
        %first = vector.load %tile[%c0] {aligned} : {tile}, {vector}
        vector.store %first, %out[%at] {aligned} : {flat}, {vector}"""
    return kernel_text(f"%x: {flat}, %out: {flat}", body, f"workgroup(%tile: {tile})")


def of_wide(element, count):
    x = np.arange(4 * count).astype(f"{element[0]}{int(element[1:]) // 8}")
    return of_text(wide_text(element, count), x, np.zeros_like(x))


# Carried values change places, a counter would step past the greatest i32, a while loop gives
# what its condition computed, and a function has two results.
CONTROL = kernel_text(
    "%x: memref<?xi32>, %step: i32, %out: memref<4x5xi32>",
    """
    %own = memref.load %x[%me] : memref<?xi32>
    %low = arith.constant 2147483600 : i32
    %top = arith.constant 2147483647 : i32
    %r:3 = scf.for %i = %low to %top step %step iter_args(%a = %own, %b = %step, %c = %low)
        -> (i32, i32, i32) : i32 {
      %sum, %difference = func.call @both(%a, %i) : (i32, i32) -> (i32, i32)
      %mixed = arith.xori %sum, %difference : i32
      %next = arith.addi %mixed, %c : i32
      scf.yield %b, %a, %next : i32, i32, i32
    }
    %w:2 = scf.while (%p = %own, %q = %step) : (i32, i32) -> (i32, i32) {
      %twice = arith.addi %p, %q : i32
      %more = arith.cmpi ult, %twice, %low : i32
      scf.condition(%more) %twice, %p : i32, i32
    } do {
    ^bb0(%s: i32, %t: i32):
      scf.yield %s, %t : i32, i32
    }
    %all = vector.from_elements %r#0, %r#1, %r#2, %w#0, %w#1 : vector<5xi32>
    vector.store %all, %out[%me, %c0] : memref<4x5xi32>, vector<5xi32>""",
    functions="""
    func.func private @both(%a: i32, %b: i32) -> (i32, i32) {
      %sum = arith.addi %a, %b : i32
      %difference = arith.subi %a, %b : i32
      return %sum, %difference : i32, i32
    }""",
)


def of_atomics(*dtypes):
    arrays = [numbers(96, "i4"), *(np.eye(20, dtype=x)[19] for x in dtypes)]
    return of_kernel(atomics, arrays, (48, 1, 1), (2, 1, 1))


_X = numbers(128, "i4")
SAMPLES = {
    "ids": of_kernel(ids, [np.zeros((8, 8, 9, 10), "i4")], (5, 3, 4), (2, 3, 2)),
    "shuffles": of_kernel(shuffles, [_X, _X % 7, np.zeros((28, 128), "f4")]),
    "diverging": of_kernel(diverging, [_X, np.zeros(75, "i4")], (75, 1, 1)),
    "native collectives": of_kernel(native_collectives, [_X, np.zeros((15, 128), "i8")]),
    "atomics": of_atomics("i1", "i2", "i4", "f2", "f4"),
    "long atomics": of_atomics("i8", "f8"),
    "tickets": of_kernel(
        tickets,
        [np.zeros(1, "i4"), np.zeros(70, "i1"), np.float32([1e-42]), np.zeros(1, "f4")],
        (35, 1, 1),
        (2, 1, 1),
    ),
    "control": of_text(CONTROL, np.int32([1, 2, 3, 4]), np.int32(10), np.zeros((4, 5), "i4")),
    "wide f32": of_wide("f32", 4),
    "wide f16": of_wide("f16", 8),
    "wide i8": of_wide("i8", 16),
    "wide i16": of_wide("i16", 2),
    "product f16": of_product("f2", "f4"),
    "product transposed": of_product("f2", "f4", transposed=("A", "B", "C")),
    "product unaligned": of_product("f2", "f4", shift=1, transposed=("A once",)),
    "product odd pitch": of_product("f2", "f2", (32, 8, 16), pitch=35),
    "product f32": of_product("f4", "f4", transposed=("B",)),
    "product i8": of_product("i1", "i4", shift=16),
    "product i8 constant": of_product("i1", "i4", transposed=("A once",)),
    "product u8": of_product("u1", "i4", transposed=("A",)),
    "product f64": of_product("f8", "f8", (8, 8, 4)),
}
