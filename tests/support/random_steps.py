"""The ops that a random program is made of. Each step adds a few, and prints their results."""

import math

from support.random_programs import FLOATS, INTEGERS, Program
from warpfold.ir.dialects.kinds import kinds_for
from warpfold.ir.types import MemRefType, i1, i8, i32, i64, index, integer, shaped, with_element

STEPS = []


def step(function):
    STEPS.append(function)
    return function


def random_program(seed, steps=STEPS, length=5):
    program = Program(seed)
    for _ in range(length):
        program.random.choice(steps)(program)
    return program


def pick(p, words):
    return p.random.choice(words.split())


def integer_element(p):
    return p.random.choice(INTEGERS) if p.element.is_float else p.element


def float_element(p):
    return p.element if p.element.is_float else p.random.choice(FLOATS)


def operand_for(p, name, type_):
    """Either zero may win a tie of minnumf or maxnumf, so they get only one of the zeros."""
    if "numf" in name:
        return p.input(type_, lambda: p.any_number(type_.element) + 0.0)
    return p.value(type_)


def same_type_op(p, name, type_, *operands):
    p.show(f"{name} {', '.join(operands)} : {type_}", type_)


@step
def arithmetic(p):
    type_ = p.number_type()
    if p.element.is_float:
        name = pick(p, "addf subf mulf divf remf minimumf maximumf minnumf maxnumf")
    else:
        name = pick(p, "addi subi muli andi ori xori minsi maxsi minui maxui")
    same_type_op(p, f"arith.{name}", type_, *(operand_for(p, name, type_) for _ in "ab"))


@step
def division(p):
    type_ = p.number_type(integer_element(p))
    name = pick(p, "divui remui ceildivui")
    if type_.element != i1:
        name = pick(p, f"{name} divsi remsi floordivsi ceildivsi")

    def divisor():
        """The least number over -1 overflows."""
        number = p.any_number(type_.element)
        return 1 if number in (0, -1) else number

    same_type_op(p, f"arith.{name}", type_, p.value(type_), p.input(type_, divisor))


@step
def bits(p):
    type_ = p.number_type(integer_element(p))
    amount = p.between(0, type_.element.bits - 1, type_)
    same_type_op(p, f"arith.{pick(p, 'shli shrsi shrui')}", type_, p.value(type_), amount)
    # MLIR lowers these only in one dimension.
    row = shaped(p.any_shape(0, 1), type_.element)
    same_type_op(p, f"math.{pick(p, 'absi ctlz cttz ctpop')}", row, p.value(row))


@step
def extended(p):
    # MLIR lowers these only in one dimension, and not for index.
    type_ = shaped(p.any_shape(0, 1), p.random.choice(INTEGERS))
    operands, flags = f"{p.value(type_)}, {p.value(type_)}", with_element(type_, i1)
    p.show(f"arith.addui_extended {operands} : {type_}, {flags}", type_, flags)
    p.show(f"arith.mul{pick(p, 'si ui')}_extended {operands} : {type_}", type_, type_)


@step
def exact_math(p):
    type_ = p.number_type(float_element(p))
    name = pick(p, "arith.negf math.absf math.sqrt math.floor math.ceil math.trunc math.round")
    same_type_op(p, p.random.choice([name, "math.roundeven"]), type_, p.value(type_))
    # The sign of a NaN that was computed is unspecified.
    same_type_op(p, "math.copysign", type_, p.value(type_), p.input(type_))
    # MLIR lowers these only in one dimension.
    row = shaped(p.any_shape(0, 1), type_.element)
    name = pick(p, "isnan isfinite")
    p.show(f"math.{name} {p.value(row)} : {row}", with_element(row, i1))


@step
def fused(p):
    # Without hardware for it, LLVM rounds an f16 fma twice.
    type_ = p.vector(element=p.random.choice(FLOATS[1:]))
    same_type_op(p, pick(p, "math.fma vector.fma"), type_, *(p.value(type_) for _ in "abc"))


@step
def comparison(p):
    type_ = p.number_type()
    a, b, flags = p.value(type_), p.value(type_), with_element(type_, i1)
    name = f"cmpi {pick(p, 'eq ne slt sle sgt sge ult ule ugt uge')}"
    if p.element.is_float:
        name = f"cmpf {pick(p, 'oeq ogt oge olt ole one ord ueq ugt uge ult ule une uno')}"
    p.show(f"arith.{name}, {a}, {b} : {type_}", flags)
    p.show(f"arith.select {p.value(flags)}, {a}, {b} : {flags}, {type_}", type_)


@step
def cast(p):
    source, target = p.element, p.random.choice(INTEGERS + FLOATS)
    if source == index:
        name, target = pick(p, "index_cast index_castui"), p.random.choice(INTEGERS)
    elif source.is_float != target.is_float:
        name = pick(p, "fptosi fptoui" if source.is_float else "sitofp uitofp")
    elif source.bits < target.bits:
        name = "extf" if source.is_float else pick(p, "extsi extui")
    elif source.bits > target.bits:
        name = "truncf" if source.is_float else "trunci"
    else:
        name, target = "bitcast", integer(source.bits)
    before = p.number_type()
    after, top = with_element(before, target), min(1 << target.bits - 1, 200) * 8 - 1
    if name.startswith("fpto"):
        value = p.input(before, lambda: p.random.randint(0 if "ui" in name else -top, top) / 8)
    else:
        value = p.input(before) if name == "bitcast" else p.value(before)
    p.show(f"arith.{name} {value} : {before} to {after}", after)


def any_kind(p, element):
    return p.random.choice(list(kinds_for(element)))


def maybe_masked(p, text, source, result):
    # MLIR cannot mask index, and gives minimumf and maximumf a finite identity.
    if p.random.random() < 0.4 and p.element != index and "imumf" not in text:
        mask = with_element(source, i1)
        text = f"vector.mask {p.mask(source.shape)} {{ {text} }} : {mask} -> {result}"
    p.show(text, result)


@step
def multi_reduction(p):
    source, kind = p.vector(p.random.choice([p.shape, p.any_shape(1, 4)])), any_kind(p, p.element)
    # With no dimensions listed, MLIR loses the accumulator of a row.
    rank = len(source.shape)
    dims = p.random.sample(range(rank), p.random.randint(1, rank))
    result = shaped(tuple(n for dim, n in enumerate(source.shape) if dim not in dims), p.element)
    operands = f"{operand_for(p, kind, source)}, {operand_for(p, kind, result)}"
    text = f"vector.multi_reduction <{kind}>, {operands} {dims} : {source} to {result}"
    maybe_masked(p, text, source, result)


@step
def reduction(p):
    source, kind = p.vector((p.random.randint(1, 9),)), any_kind(p, p.element)
    types = p.random.choice([[source], [source, p.element]])
    operands = ", ".join(operand_for(p, kind, type_) for type_ in types)
    text = f"vector.reduction <{kind}>, {operands} : {source} into {p.element}"
    maybe_masked(p, text, source, p.element)


@step
def scan(p):
    kind, dim = any_kind(p, p.element), p.random.randrange(len(p.shape))
    source, last = p.vector(), p.vector(p.shape[:dim] + p.shape[dim + 1 :])
    operands = f"{operand_for(p, kind, source)}, {operand_for(p, kind, last)}"
    options = f"{{inclusive = {pick(p, 'true false')}, reduction_dim = {dim}}}"
    p.show(f"vector.scan <{kind}>, {operands} {options} : {source}, {last}", source, last)


@step
def outer_product(p):
    element = p.random.choice(INTEGERS + FLOATS[1:])
    lhs, rhs = p.vector(p.any_shape(1, 1), element), shaped(p.any_shape(0, 1), element)
    result = p.vector(lhs.shape + rhs.shape, element)
    kind = p.random.choice([x for x in kinds_for(element) if "numf" not in x] + ["add"] * 3)
    operands = ", ".join(map(p.value, [lhs, rhs, result][: p.random.randint(2, 3)]))
    p.show(f"vector.outerproduct {operands} {{kind = #vector.kind<{kind}>}} : {lhs}, {rhs}", result)


@step
def contraction(p):
    """Small whole numbers, as MLIR does not say in what order the products are summed."""
    element = p.random.choice(INTEGERS[2:] + FLOATS)
    # Each loop, by the operands that it indexes: lhs, rhs and acc.
    loops = ["lr", *p.random.choices(["lr", "la", "ra", "lra"], k=p.random.randint(0, 3))]
    p.random.shuffle(loops)
    extents = [p.random.randint(1, 3) for _ in loops]
    maps, types = [], []
    for letter in "lra":
        own = [at for at, users in enumerate(loops) if letter in users]
        p.random.shuffle(own)
        given, picked = (", ".join(f"d{at}" for at in x) for x in (range(len(loops)), own))
        maps.append(f"affine_map<({given}) -> ({picked})>")
        types.append(shaped(tuple(extents[at] for at in own), element))
    iterators = ", ".join('"parallel"' if "a" in users else '"reduction"' for users in loops)
    traits = f"{{indexing_maps = [{', '.join(maps)}], iterator_types = [{iterators}]}}"
    operands = ", ".join(p.input(x, lambda: p.random.choice([-7, -2, 1, 3, 5])) for x in types)
    p.show(
        f"vector.contract {traits} {operands} : {types[0]}, {types[1]} into {types[2]}", types[2]
    )


@step
def deinterleave(p):
    element = i64 if p.element == index else p.element  # MLIR 22 fails to lower it for index.
    half, whole = p.vector(None, element), p.vector((*p.shape[:-1], 2 * p.shape[-1]), element)
    p.show(f"vector.deinterleave {p.value(whole)} : {whole} -> {half}", half, half)


@step
def affine_map(p):
    def expression(depth):
        if not depth:
            return pick(p, "i j -i n 5 -3")
        left, operator = expression(depth - 1), pick(p, "+ - * floordiv ceildiv mod")
        right = expression(depth - 1) if operator in "+-" else pick(p, "n 2 7")
        return p.random.choice(["({} {} {})", "{} {} {}"]).format(left, operator, right)

    name = pick(p, "apply min max")
    results = ", ".join(expression(3) for _ in range(1 if name == "apply" else 3))
    inputs = f"({p.between(-50, 50)}, {p.between(-50, 50)})[{p.between(1, 9)}]"
    p.show(f"affine.{name} affine_map<(i, j)[n] -> ({results})>{inputs}", index)


@step
def reshape(p):
    whole, rank = p.vector(), len(p.shape)
    kept = p.shape[p.random.randint(0, rank) :]
    part = shaped(tuple(p.random.choice([1, extent]) for extent in kept), p.element)
    p.show(f"vector.broadcast {p.value(part)} : {part} to {whole}", whole)
    order = p.random.sample(range(rank), rank)
    turned, flat = p.vector(tuple(p.shape[dim] for dim in order)), p.vector((math.prod(p.shape),))
    p.show(f"vector.transpose {p.value(whole)}, {order} : {whole} to {turned}", turned)
    p.show(f"vector.shape_cast {p.value(turned)} : {turned} to {flat}", flat)


@step
def extract_and_insert(p):
    whole, count = p.vector(), p.random.randint(1, len(p.shape))
    position = [str(p.random.randrange(extent)) for extent in p.shape[:count]]
    # MLIR lowers a dynamic position only in the last dimension.
    if count == len(p.shape) and p.random.random() < 0.5:
        position[-1] = p.between(0, p.shape[-1] - 1)
    part, at = shaped(p.shape[count:], p.element), f"[{', '.join(position)}]"
    p.show(f"vector.insert {p.value(part)}, {p.value(whole)}{at} : {part} into {whole}", whole)
    p.show(f"vector.extract {p.value(whole)}{at} : {part} from {whole}", part)


def window(p, shape):
    sizes = [p.random.randint(1, extent) for extent in shape]
    return [p.random.randint(0, n - size) for n, size in zip(shape, sizes, strict=True)], sizes


@step
def strided_slices(p):
    whole, count = p.vector(), p.random.randint(1, len(p.shape))
    offsets, sizes = window(p, p.shape[:count])
    part, strides = p.vector((*sizes, *p.shape[count:])), [1] * count
    options = f"{{offsets = {offsets}, sizes = {sizes}, strides = {strides}}}"
    p.show(f"vector.extract_strided_slice {p.value(whole)} {options} : {whole} to {part}", part)
    offsets, sizes = window(p, p.shape)
    part, options = p.vector(tuple(sizes[-count:])), f"{{offsets = {offsets}, strides = {strides}}}"
    operands = f"{p.value(part)}, {p.value(whole)}"
    p.show(f"vector.insert_strided_slice {operands} {options} : {part} into {whole}", whole)


@step
def shuffle(p):
    a, b = p.vector(), p.vector((p.random.randint(1, 3), *p.shape[1:]))
    mask = p.random.choices(range(a.shape[0] + b.shape[0]), k=p.random.randint(1, 4))
    result, wide = p.vector((len(mask), *p.shape[1:])), p.vector((*p.shape[:-1], 2 * p.shape[-1]))
    p.show(f"vector.shuffle {p.value(a)}, {p.value(b)} {mask} : {a}, {b}", result)
    p.show(f"vector.interleave {p.value(a)}, {p.value(a)} : {a} -> {wide}", wide)


@step
def elements(p):
    whole = p.vector(p.any_shape(1, 2))
    scalars = [p.element] * math.prod(whole.shape)
    p.show(f"vector.to_elements {p.value(whole)} : {whole}", *scalars)
    p.show(f"vector.from_elements {', '.join(map(p.value, scalars))} : {whole}", whole)


@step
def bitcast(p):
    source, target = (p.random.choice([*FLOATS, i1, integer(4), i8, i32, i64]) for _ in "ab")
    row, outer = max(source.bits, target.bits, 8), p.any_shape(0, 1)
    before, after = (p.vector((*outer, row // x.bits), x) for x in (source, target))
    p.show(f"vector.bitcast {p.input(before)} : {before} to {after}", after)


@step
def masks(p):
    mask, steps = p.vector(element=i1), p.vector(p.shape[:1], index)
    p.show(f"vector.constant_mask {window(p, p.shape)[1]} : {mask}", mask)
    p.show(f"vector.create_mask {', '.join(p.between(-1, n + 1) for n in p.shape)} : {mask}", mask)
    p.show(f"vector.step : {steps}", steps)


class Memory:
    """A memref full of inputs."""

    def __init__(self, p, shape):
        # LLVM packs a vector of narrow or odd integers, and pads each one in a memref.
        is_whole = p.element.bits == 8 * p.element.bytes
        self.p, self.element = p, p.element if is_whole else i8
        self.type, self._all = MemRefType(shape, self.element), p.vector(shape, self.element)
        self.name = p.emit(f"memref.alloca() : {self.type}")
        self._start = self.at(*[p.emit("arith.constant 0 : index")] * len(shape))
        items = p.input(self._all)
        p.lines.append(f"vector.transfer_write {items}, {self._start} : {self._all}, {self.type}")

    def at(self, *indices):
        return f"{self.name}[{', '.join(indices)}]"

    def change(self, text):
        self.p.lines.append(text)
        operands = f"{self._start}, {self.p.value(self.element)}"
        loaded = self.p.emit(f"vector.transfer_read {operands} : {self.type}, {self._all}")
        self.p.print(loaded, self._all, text)


@step
def load_and_store(p):
    # MLIR lowers these only in one dimension.
    memory, size = Memory(p, p.shape), p.random.randint(1, p.shape[-1])
    at = memory.at(*(p.between(0, n - 1) for n in p.shape[:-1]), p.between(0, p.shape[-1] - size))
    block = p.vector((size,), memory.element)
    p.show(f"vector.load {at} : {memory.type}, {block}", block)
    memory.change(f"vector.store {p.value(block)}, {at} : {memory.type}, {block}")


@step
def masked_access(p):
    memory, offsets = Memory(p, (2, 8)), p.vector((4,), i32)
    row, at = p.vector((4,), memory.element), memory.at(p.between(0, 1), p.between(2, 4))
    load, store = (
        pick(p, "maskedload expandload gather"),
        pick(p, "maskedstore compressstore scatter"),
    )

    def access(name):
        is_indexed = name in ("gather", "scatter")
        where = f"{at} [{p.between(-2, 3, offsets)}]" if is_indexed else at
        types = [memory.type, *[offsets] * is_indexed, with_element(row, i1), row]
        return (
            f"vector.{name} {where}, {p.mask((4,))}, {p.value(row)} : {', '.join(map(str, types))}"
        )

    p.show(f"{access(load)} into {row}", row)
    memory.change(access(store))


@step
def transfer(p):
    memory, rank = Memory(p, p.shape), len(p.shape)
    dims = p.random.sample(range(rank), p.random.randint(1, rank))
    extents = {dim: p.random.randint(1, 3) for dim in sorted(dims)}
    at = memory.at(*(p.between(0, n - (dim not in dims)) for dim, n in enumerate(p.shape)))
    # MLIR mislays the mask of a transfer that skips a dimension.
    takes_mask = min(dims) == rank - len(dims) and p.random.random() < 0.7
    mask = f", {p.mask(tuple(extents.values()))}" if takes_mask else ""

    def layout(dims):
        names = ", ".join(f"d{dim}" for dim in range(rank))
        picked = ", ".join("0" if dim is None else f"d{dim}" for dim in dims)
        block = p.vector(tuple(extents.get(dim, 2) for dim in dims), memory.element)
        return block, f"{mask} {{permutation_map = affine_map<({names}) -> ({picked})>}}"

    repeated = dims + [None] * p.random.randint(0, 1)
    (block, options), padding = layout(p.random.sample(repeated, len(repeated))), memory.element
    p.show(
        f"vector.transfer_read {at}, {p.value(padding)}{options} : {memory.type}, {block}", block
    )
    block, options = layout(dims)
    memory.change(f"vector.transfer_write {p.value(block)}, {at}{options} : {block}, {memory.type}")


@step
def subview(p):
    memory, rank = Memory(p, p.shape), len(p.shape)
    firsts, steps = [p.between(0, n // 3) for n in p.shape], [p.between(1, 2) for _ in p.shape]
    sizes = [(n - n // 3 + 1) // 2 for n in p.shape]
    kept = p.random.choice([sizes, [size for size in sizes if size > 1]])
    unknown = ", ".join("?" * len(kept))
    type_ = (
        f"memref<{''.join(f'{n}x' for n in kept)}{memory.element}, strided<[{unknown}], offset: ?>>"
    )
    lists = f"[{', '.join(firsts)}] {sizes} [{', '.join(steps)}]"
    view = p.emit(f"memref.subview {memory.name}{lists} : {memory.type} to {type_}")
    at = ", ".join(p.between(0, size - 1) for size in kept)
    memory.change(f"memref.store {p.value(memory.element)}, {view}[{at}] : {type_}")
    flat = MemRefType((math.prod(p.shape),), memory.element)
    row = p.emit(
        f"memref.collapse_shape {memory.name} {[[*range(rank)]]} : {memory.type} into {flat}"
    )
    p.show(f"memref.load {row}[{p.between(0, flat.shape[0] - 1)}] : {flat}", memory.element)


def turn(p, value, type_):
    """A line that changes a value, and the name of its result."""
    name, op = p.fresh(), "mulf" if type_.element.is_float else "subi"
    return f"{name} = arith.{op} {p.value(type_)}, {value} : {type_}", name


def body(p, value, type_):
    line, name = turn(p, value, type_)
    return f"{{ {line}\n scf.yield {name} : {type_} }}"


@step
def structured_control(p):
    type_, counter, carried = p.number_type(), p.fresh(), p.fresh()
    a, b, c = (body(p, p.value(type_), type_) for _ in "abc")
    p.show(f"scf.if {p.value(i1)} -> {type_} {a} else {b}", type_)
    p.show(
        f"scf.index_switch {p.between(0, 2)} -> {type_} case 2 {a} case 0 {b} default {c}", type_
    )
    bounds = f"{p.between(-2, 2)} to {p.between(0, 5)} step {p.between(1, 2)}"
    loop = f"{counter} = {bounds} iter_args({carried} = {p.value(type_)})"
    p.show(f"scf.for {loop} -> {type_} {body(p, carried, type_)}", type_)


@step
def loops(p):
    type_, limit, one = p.number_type(), p.between(0, 3, i32), p.between(1, 1, i32)
    x, n, y, m, more, following = (p.fresh() for _ in range(6))
    (line, changed), both = turn(p, y, type_), f"{type_}, i32"
    test = f"{more} = arith.cmpi sle, {n}, {limit} : i32"
    advance = f"{line}\n{following} = arith.addi {m}, {one} : i32"
    p.show(
        f"""scf.while ({x} = {p.value(type_)}, {n} = {one}) : ({both}) -> ({both}) {{
          {test}
          scf.condition({more}) {x}, {n} : {both}
        }} do {{
        ^turn({y}: {type_}, {m}: i32):
          {advance}
          scf.yield {changed}, {following} : {both}
        }}""",
        type_,
        i32,
    )
    p.show(
        f"""scf.execute_region -> {type_} {{
          cf.br ^head({p.value(type_)}, {one} : {both})
        ^head({x}: {type_}, {n}: i32):
          {test}
          cf.cond_br {more}, ^turn({x}, {n} : {both}), ^end
        ^turn({y}: {type_}, {m}: i32):
          {advance}
          cf.switch {p.between(-1, 2, i8)} : i8, [
            default: ^head({changed}, {following} : {both}), -1: ^end, 2: ^early]
        ^early:
          scf.yield {changed} : {type_}
        ^end:
          scf.yield {x} : {type_}
        }}""",
        type_,
    )
