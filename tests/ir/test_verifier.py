"""Each rule of the IR, broken."""

import pytest

from warpfold.ir import build
from warpfold.ir.core import Block
from warpfold.ir.dialects import arith, func, memref, scf, vector
from warpfold.ir.location import VerificationError
from warpfold.ir.types import MemRefType, VectorType, f32, f64, i1, i32, index
from warpfold.ir.verifier import verify


def value(type_):
    return build.constant(0, type_)


def lanes(*shape, element=f32):
    return value(VectorType(shape, element))


def buffer(*shape):
    return build.emit(memref.AllocaOp(MemRefType(shape, f32))).result


def emit(op, *args):
    return build.emit(op(*args))


def escaped_from_loop():
    with build.for_range(0, 4) as counter:
        pass
    return counter + 1


def yielding(*types):
    block = Block()
    with build.at_end_of(block):
        emit(scf.YieldOp, [value(type_) for type_ in types])
    return block


def capturing_function():
    outer = value(f32)
    inner = emit(func.FuncOp, "inner", [])
    with build.at_end_of(inner.body):
        outer + outer
        emit(func.ReturnOp)


def while_without_condition():
    loop = emit(scf.WhileOp, [])
    loop.before.entry.operations = yielding().operations


BROKEN = [
    ("does not dominate", escaped_from_loop),
    ("from outside its region", capturing_function),
    ("must be the last op", lambda: emit(scf.YieldOp)),
    ("must end in func.return", lambda: emit(func.FuncOp, "inner", [])),
    ("one number for each lane", lambda: build.constant((1, 2), VectorType((3,), i32))),
    ("needs an integer value", lambda: build.constant(0.5, i32)),
    ("not a known elementwise op", lambda: build.apply("math.gamma", value(f32))),
    ("takes 2 operands", lambda: build.apply("arith.addf", value(f32))),
    ("operands of one type", lambda: value(f32) + value(f64)),
    ("needs float operands", lambda: build.apply("math.sqrt", value(i32))),
    ("needs signless integer operands", lambda: value(f32) & value(f32)),
    ("'predicate' must be one of", lambda: build.compare("slt", value(f32), 0)),
    ("operands of one type", lambda: value(f32) < value(f64)),
    ("choices and a result of one type", lambda: build.select(value(i1), value(f32), value(f64))),
    ("an i1 condition", lambda: build.select(lanes(2, element=i1), lanes(4), lanes(4))),
    ("cannot cast f64 to f32", lambda: build.cast("extf", value(f64), f32)),
    ("cannot cast f32 to f64", lambda: build.bitcast(value(f32), f64)),
    ("cannot cast index to f32", lambda: emit(arith.CastOp, "arith.sitofp", value(index), f32)),
    ("of one integer type", lambda: build.for_loop(0, value(i32), 1, [], lambda *_: [])),
    ("must give", lambda: build.for_loop(0, 4, 1, [value(f32)], lambda *_: [value(f64)])),
    ("must be of type i1", lambda: build.if_else(value(i32), list, list)),
    ("must give", lambda: emit(scf.IfOp, value(i1), [f32], yielding(f32), yielding())),
    ("must be of type i1", lambda: build.while_loop([], lambda _: value(i32), list)),
    ("must end in scf.condition", while_without_condition),
    ("one size for each", lambda: buffer(None)),
    ("must be a memref", lambda: emit(memref.LoadOp, lanes(4), value(index))),
    ("one index for each", lambda: emit(memref.LoadOp, buffer(4))),
    ("must be of type index", lambda: emit(memref.LoadOp, buffer(4), value(i32))),
    ("of the element type", lambda: emit(memref.StoreOp, value(f64), buffer(4), value(index))),
    (
        "more dimensions than its memref",
        lambda: emit(vector.StoreOp, lanes(2, 2), buffer(4), value(index)),
    ),
    ("only add leading", lambda: build.broadcast(lanes(4), (4, 2))),
    ("out of range", lambda: build.extract(lanes(4), 4)),
    ("out of range", lambda: emit(vector.InsertOp, value(f32), lanes(4), -1)),
    ("one slice of", lambda: emit(vector.InsertOp, lanes(3), lanes(2, 4), 0)),
    ("differ only in", lambda: build.shuffle(lanes(4), [0], lanes(4, element=f64))),
    ("mask is out of range", lambda: build.shuffle(lanes(4), [8])),
    ("keep the number of bits", lambda: emit(vector.BitCastOp, lanes(3), f64)),
    ("must be a vector", lambda: build.multi_reduction("add", value(f32), value(f32), [])),
    ("no kind 'xor' for f32", lambda: build.multi_reduction("xor", lanes(4), value(f32), [0])),
    ("dimension is out of range", lambda: build.multi_reduction("add", lanes(4), lanes(4), [1])),
    ("repeats a dimension", lambda: build.multi_reduction("add", lanes(2, 4), lanes(2), [1, 1])),
    ("type vector<2xf32>", lambda: build.multi_reduction("add", lanes(2, 4), lanes(4), [1])),
]


@pytest.mark.parametrize(("rule", "body"), BROKEN, ids=[rule for rule, _ in BROKEN])
def test_broken_rule_is_named(rule, body):
    function = func.FuncOp("broken", [])
    with pytest.raises(VerificationError, match=rule), build.at_end_of(function.body):
        body()
        build.emit(func.ReturnOp())
        verify(function)
