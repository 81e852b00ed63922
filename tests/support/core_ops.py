"""Every arithmetic op of core form, on hard and on random operands, as kernels to compare."""

import itertools
from functools import partial

import numpy as np

from support.exact import assert_same, edge_values, quietly
from warpfold.devices.arguments import pack
from warpfold.ir import build, verify
from warpfold.ir.dialects import arith, gpu, memref, vector
from warpfold.ir.dialects.gpu.kernels import holding
from warpfold.ir.types import (
    PRIVATE,
    WORKGROUP,
    MemRefType,
    VectorType,
    bf16,
    f16,
    f32,
    f64,
    i1,
    i8,
    i16,
    i32,
    i64,
    index,
    integer,
)
from warpfold.lower.modules import kernel_of
from warpfold.sim import run
from warpfold.sim.lanes import dtype_of

FLOATS, INTEGERS = (f16, bf16, f32, f64), (i8, i16, i32, i64)
BLOCK = 64
_FRACTION_BITS = {f16: 10, bf16: 7, f32: 23, f64: 52}


def core_kernel(types, body, block=BLOCK):
    """A module in core form. `body` takes the kernel, the thread's number and the arguments."""
    kernel = gpu.FuncOp("compute", types, known_block_size=(block, 1, 1))
    module = holding(kernel)
    with build.at_end_of(kernel.body):
        thread = build.cast("index_cast", build.emit(gpu.GridIdOp("gpu.global_id", "x")).res, i32)
        body(kernel, thread, *kernel.body.arguments)
        build.emit(gpu.ReturnOp())
    verify(module)
    return module


def buffer_of(element):
    return MemRefType((None,), element)


def at(position):
    return build.cast("index_cast", position, index)


def load(base, position):
    return build.emit(memref.LoadOp(base, at(position))).result


def store(value, base, position):
    build.emit(memref.StoreOp(value, base, at(position)))


def simulate(module, threads, arguments, warp_size=32):
    """Copies of the arguments after a launch. Each is passed as its bytes, whatever its type is."""
    verify(module)
    kernel = kernel_of(module)
    copies = given = [np.array(x) if x.ndim else x for x in arguments]
    types = kernel.function_type.inputs
    if isinstance(types[-1], MemRefType) and types[-1].shape != (None,):
        given = [*(x for x in copies if x.ndim), np.frombuffer(pack(copies), np.uint8)]
    passed = [x.view(dtype_of(y.element)) for x, y in zip(given, types, strict=True)]
    block = kernel.known_block_size
    run.launch(module, kernel, (threads // block[0], 1, 1), block, passed, warp_size=warp_size)
    return copies


def _apply(name, arity):
    return lambda *operands: build.apply(name, *operands[:arity])


def _in_range(name, target, x, *_):
    """A float that an integer cannot hold gives anything, so it is left out."""
    high = 2.0 ** min(target.bits - (name == "fptosi"), 15 if x.element == f16 else 64)
    fits = (x < high) & (x >= -high if name == "fptosi" else x > -1)
    return build.cast(name, build.select(fits, x, 0), target)


def _division(name, a, b, _):
    return build.apply(name, a, build.select(build.compare("eq", b, 0), 1, b))


def _shift(name, count, a, b, _):
    return build.apply(name, a, {"any": b, "some": b & a.element.bits - 1}.get(count, count))


def _cast(name, target, x, *_):
    return build.cast(name, x, target)


def _compare(predicate, a, b, _):
    return build.compare(predicate, a, b)


def operations(element):
    """By name, functions of three values of this type."""
    found = {"select": lambda a, b, c: build.select(a < b, c, a)}
    if element.is_float:
        names = "addf subf mulf divf negf absf sqrt fma copysign floor ceil trunc roundeven "
        names += "minimumf maximumf minnumf maxnumf"
        predicates = "false oeq ogt oge olt ole one ord ueq ugt uge ult ule une uno true"
        for name, target in itertools.product(("fptosi", "fptoui"), INTEGERS):
            found[f"{name} {target}"] = partial(_in_range, name, target)
        casts = [("extf" if x.bits > element.bits else "truncf", x) for x in FLOATS]
        casts = [(name, x) for name, x in casts if x.bits != element.bits]
    else:
        names = "addi subi muli andi ori xori minsi maxsi minui maxui absi ctlz cttz ctpop"
        predicates = "eq ne slt sle sgt sge ult ule ugt uge"
        for name in ("divsi", "divui", "remsi", "remui"):
            found[name] = partial(_division, f"arith.{name}")
        counts = ("any", "some", 0, 1, element.bits // 2, element.bits - 1, element.bits)
        for name, count in itertools.product(("shli", "shrsi", "shrui"), counts):
            found[f"{name} {count}"] = partial(_shift, f"arith.{name}", count)
        casts = [*itertools.product(("sitofp", "uitofp"), FLOATS)]
        casts += [("trunci", x) for x in (i1, *INTEGERS) if x.bits < element.bits]
        casts += [
            (name, x) for name in ("extsi", "extui") for x in INTEGERS if x.bits > element.bits
        ]
        casts += [("bitcast", x) for x in FLOATS if x.bits == element.bits]
        for name in ("extsi", "extui"):
            found[f"{name} of i1"] = lambda a, b, _, name=name: build.cast(name, a < b, element)
    for name, (arity, _) in arith.ElementwiseOp.signatures.items():
        if name.partition(".")[2] in names.split():
            found[name.partition(".")[2]] = _apply(name, arity)
    found |= {f"cmp {x}": partial(_compare, x) for x in predicates.split()}
    return found | {f"{name} {x}": partial(_cast, name, x) for name, x in casts}


def _random_bits(rng, bits, count):
    """Dense, sparse or in long runs, which is where carries and ties are."""
    a, b, c, d = rng.integers(0, 1 << bits, (4, count), np.uint64)
    ones = np.uint64((1 << bits) - 1)
    low, high = rng.integers(0, bits, (2, count), np.uint64)
    kinds = [a, a & b & c & d, a | b | c | d, a >> low, a >> low << low, ones >> low ^ ones >> high]
    return np.choose(rng.integers(0, len(kinds), count), kinds)


def operands(element, count, seed=0):
    """Three arrays: all pairs of edge values, and about `count` random triples."""
    rng, dtype = np.random.default_rng(seed), dtype_of(element)
    unsigned = f"u{dtype.itemsize}"
    edges = edge_values(dtype)
    first, second = (x.ravel() for x in np.meshgrid(edges, edges))
    count += -(count + first.size) % BLOCK
    if element.is_float:
        places = _FRACTION_BITS[element]
        fields = 1 << element.bits - 1 - places
        # Anywhere, near 1 or near the ends of the range; and mostly near the other operands.
        centre = rng.choice([0, fields // 2, fields // 2 + places, fields], count)
        centre = np.where(rng.random(count) < 0.3, rng.integers(0, fields, count), centre)
        columns = []
        for _ in range(3):
            spread = rng.choice([1, 3, places + 4, fields], count)
            field = (centre + rng.integers(-spread, spread + 1)).clip(0, fields - 1)
            head = (field + fields * rng.integers(0, 2, count)).astype(np.uint64)
            columns.append(head << np.uint64(places) | _random_bits(rng, places, count))
    else:
        columns = [_random_bits(rng, element.bits, count) for _ in range(3)]
    a, b, c = (x.astype(unsigned).view(dtype) for x in columns)
    if element.is_float:  # An addend that cancels most of the product.
        c[::3] = quietly(lambda: -(a * b))[::3]
    third = rng.choice(edges, first.size)
    return [np.concatenate(x) for x in ((first, a), (second, b), (third, c))]


class Table:
    """A kernel that applies each of some functions to each thread's operands."""

    def __init__(self, element, functions, columns):
        self.element, self.functions, self.columns = element, functions, columns
        self.threads = len(columns[0])
        self.types = {}

    def module(self):
        def body(kernel, thread, inputs, outputs):
            values = [load(inputs, thread + n * self.threads) for n in range(len(self.columns))]
            for row, (name, function) in enumerate(self.functions.items()):
                result = function(*values)
                type_ = self.types[name] = result.element
                bits = build.bitcast(result, integer(type_.bits))
                wide = bits if type_.bits == 64 else build.cast("extui", bits, i64)
                store(wide, outputs, thread + row * self.threads)

        return core_kernel([buffer_of(self.element), buffer_of(i64)], body)

    def arguments(self):
        return [np.concatenate(self.columns), np.zeros(len(self.functions) * self.threads, "i8")]

    def results(self, outputs):
        """By name, from the kernel's second argument."""
        rows = zip(self.types.items(), outputs.reshape(-1, self.threads), strict=True)
        return {name: row.astype(f"u{x.bytes}").view(dtype_of(x)) for (name, x), row in rows}

    def simulated(self, module=None):
        return self.results(simulate(module or self.module(), self.threads, self.arguments())[1])

    def differences(self, results, where=lambda name, expected: True):
        """A line for each function whose bits are not the simulator's. Any NaN will do for one."""
        lines = []
        for name, expected in self.simulated().items():
            got, unsigned = results[name], f"u{expected.itemsize}"
            both_nan = quietly(lambda x, y: (x != x) & (y != y), got, expected)
            wrong = (got.view(unsigned) != expected.view(unsigned)) & ~both_nan
            if (wrong := np.flatnonzero(wrong & where(name, expected))).size:
                given = [x[wrong[0]] for x in self.columns]
                lines.append(
                    f"{name}{given} is {got[wrong[0]]!r}, not {expected[wrong[0]]!r} ({wrong.size})"
                )
        return lines


def is_ordinary_fma(table):
    """Where a `math.fma` made of float ops has to be exact: away from subnormals and near ties."""
    a, b, c = table.columns
    info = np.finfo(a.dtype)
    with np.errstate(all="ignore"):
        sizes = abs(a * b), abs(c)
        is_tiny = (sizes[0] < 4 * info.tiny / info.eps) & (a != 0) & (b != 0)
        # What one term loses cannot be added exactly to a loss of the other that is far larger.
        is_lopsided = np.minimum(*sizes) < np.maximum(*sizes) * 2.0**-8
    return ~is_tiny & ~(is_lopsided & np.isfinite(a) & np.isfinite(b) & np.isfinite(c))


def assert_fma_is_close(table, got):
    """Exact where it is ordinary, and elsewhere at most 1 ulp off."""
    expected, is_ordinary = table.simulated()["fma"], is_ordinary_fma(table)
    assert_same(got[is_ordinary], expected[is_ordinary])
    assert_same(got, expected, within=1, signed_zeros=False)


def moves(element, length=1):
    """A kernel that passes values through buffers, scalars, loops and shuffles, and its arguments.

    Each thread stores `length` neighbours at once, beside those of other threads.
    """
    wide = VectorType((length,), element)

    def load_all(base, position):
        if length == 1:
            return [load(base, position)]
        access = build.emit(vector.LoadOp(wide.shape, base, at(position * length)))
        access.alignment = length * element.bytes
        return build.unstack(access.res)

    def store_all(values, base, position):
        if length == 1:
            store(*values, base, position)
            return
        whole = build.emit(vector.FromElementsOp(values, wide)).result
        build.emit(vector.StoreOp(whole, base, at(position * length))).alignment = (
            length * element.bytes
        )

    def body(kernel, thread, source, flag, target, addend, count):
        shared = kernel.add_buffer(MemRefType((BLOCK * length,), element, space=WORKGROUP))
        private = kernel.add_buffer(MemRefType((2,), element, space=PRIVATE))
        store_all(load_all(source, thread), shared, thread)
        build.emit(gpu.BarrierOp())
        first, *rest = load_all(shared, thread ^ 5)
        for slot, value in enumerate((first, load(source, thread))):
            store(value, private, build.constant(slot, i32))
        lanes = build.emit(gpu.SubgroupIdOp("gpu.subgroup_size")).res
        one, width = build.constant(1, i32), build.cast("index_cast", lanes, i32)
        first = build.emit(gpu.ShuffleOp("xor", load(private, thread & 1), one, width)).res
        # The counter crosses 2^32.
        start = build.cast("extsi", flag, i64) + 2**32
        (first,) = build.for_loop(
            start, start + count, build.like(count, 2), [first], lambda _, x: [x[0] + addend]
        )
        (first,) = build.if_else(thread > 9, lambda: [first], lambda: [addend])
        # Some threads leave their elements as they were, and others read theirs first.
        with build.only_if(build.compare("ne", thread % 3, 1)):
            store_all([*rest, first + load_all(target, thread)[0]], target, thread)

    module = core_kernel([buffer_of(element), i8, buffer_of(element), element, i64], body)
    dtype = dtype_of(element)
    source, target = (np.resize(x[::-1], BLOCK * length) for x in operands(element, 64)[:2])
    source, target = (
        np.where(quietly(np.isnan, x), np.ones((), dtype), x) for x in (source, target)
    )
    addend = np.array(-3, dtype)[()]
    return module, [source, np.int8(-2), target, addend, np.int64(5)]


def atomics(element, kind, *, uses_result=False):
    """A kernel whose threads update three neighbours, in any order, and its arguments."""

    def body(kernel, thread, values, totals, olds):
        update = memref.AtomicRMWOp(kind, load(values, thread), totals, at(thread % 3 + 1))
        old = build.emit(update).result
        if uses_result:
            store(old, olds, thread)

    dtype, rng = dtype_of(element), np.random.default_rng(0)
    if element.is_float:
        values = rng.integers(-3, 4, BLOCK).astype(dtype)
    else:
        values = (_random_bits(rng, element.bits, BLOCK) | 1).astype(dtype)
    arguments = [values, np.arange(1, 9).astype(dtype), np.zeros(BLOCK, dtype)]
    return core_kernel([buffer_of(element)] * 3, body), arguments
