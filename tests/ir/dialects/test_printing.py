"""What programs print, judged by mlir-runner and by the C library."""

import ctypes
import itertools
import math
import random
import re
import sys

import pytest
from support.mlir_runner import compiled, main, simulated
from support.mlir_tools import needs_mlir

from warpfold.ir.literals import Literal
from warpfold.ir.types import MemRefType, TensorType, bf16, f16, f32, f64, i8, i16, i32, i64, index
from warpfold.sim import printf
from warpfold.sim.faults import SimulationError


def assert_mlir_prints_the_same(text):
    ours, theirs = (re.sub("0x[0-9a-f]+", "", run(text)) for run in (simulated, compiled))
    assert ours == theirs != ""


def declared(name, *types):
    return f"func.func private @{name}({', '.join(map(str, types))})\n"


@needs_mlir
def test_vector_print():
    lines = [
        'vector.print str "a%d\\n\\FF\\00b"',
        "vector.print",
        "vector.print punctuation <open>",
    ]
    constants = [
        *("true", "-3 : i4", "-1 : index", "-9223372036854775808 : i64", "1.3 : bf16", "0.1 : f16"),
        *("0xFE00 : f16", "0x7FC00000 : f32", "0xFFF0000000000000 : f64", "-0.0 : f32"),
        *("1234567.0 : f32", "1.0e-5 : f64", "dense<2.5> : vector<f32>"),
        *("dense<[-8, 7]> : vector<2xsi4>", "dense<[[15], [1]]> : vector<2x1xui4>"),
        *("dense<[true, false]> : vector<2xi1>", "dense<255> : vector<2x2x2xui8>"),
    ]
    ends = itertools.cycle(["newline", "comma", "open", "close", "no_punctuation"])
    for at, text in enumerate(constants):
        type_ = text.partition(" : ")[2] or "i1"
        lines.append(f"%{at} = arith.constant {text}")
        lines.append(f"vector.print %{at} : {type_} punctuation <{next(ends)}>")
    assert_mlir_prints_the_same(main("\n".join(lines)))


@needs_mlir
def test_scalar_functions():
    text, body = "", "%i64 = arith.constant -2 : i64\n"
    body += "%f32 = arith.constant 0.1 : f32\n%f64 = arith.constant 1.0e100 : f64\n"
    for name, type_ in {"I64": i64, "U64": i64, "F32": f32, "F64": f64}.items():
        text += declared(f"print{name}", type_)
        body += f"call @print{name}(%{type_}) : ({type_}) -> ()\n"
    for name in ("Open", "Close", "Comma", "Newline"):
        text += declared(f"print{name}")
        body += f"call @print{name}() : () -> ()\n"
    assert_mlir_prints_the_same(text + main(body))


@needs_mlir
def test_memref_functions():
    suffixes = {"F16": f16, "BF16": bf16, "F64": f64, "I16": i16, "I32": i32, "I64": i64}
    cases = [(suffix, MemRefType((2, 2), element)) for suffix, element in suffixes.items()]
    cases += [(suffix, MemRefType((3,), i8)) for suffix in ("I8", "1dI8", "ShapeI8")]
    cases += [("Ind", MemRefType((3,), index)), ("ShapeF32", MemRefType((2, 0), f32))]
    for shape in [(), (3,), (2, 3), (2, 2, 3), (2, 1, 2, 2)]:
        cases += [(suffix, MemRefType(shape, f32)) for suffix in ("F32", f"{len(shape)}dF32")]
    functions, text, body = {}, "", ""
    for at, (suffix, type_) in enumerate(cases):
        scale, count = 0.75 if type_.element.is_float else 1, math.prod(type_.shape)
        numbers = tuple((n - 2) * scale for n in range(count))
        initial = Literal(numbers, TensorType(type_.shape, type_.element)).text
        taken = type_ if suffix[0].isdigit() else f"memref<*x{type_.element}>"
        functions[f"printMemref{suffix}"] = taken
        text += f"memref.global @g{at} : {type_} = {initial}\n"
        body += f"""%m{at} = memref.get_global @g{at} : {type_}
            %any{at} = memref.cast %m{at} : {type_} to {taken}
            call @printMemref{suffix}(%any{at}) : ({taken}) -> ()\n"""
    for name, type_ in functions.items():
        text += declared(name, type_) + "attributes {llvm.emit_c_interface}\n"
    assert_mlir_prints_the_same(text + main(body))


@needs_mlir
def test_views_print_their_layouts():
    views = {
        "back": ("subview %m[3, 5] [2, 3] [-2, -1]", "2x3xi32, strided<[-12, -1], offset: 23>"),
        "column": ("subview %m[1, 2] [3, 1] [1, 1]", "3xi32, strided<[6], offset: 8>"),
        "turned": (
            "reinterpret_cast %m to offset: [1], sizes: [3, 2], strides: [1, 6]",
            "3x2xi32, strided<[1, 6], offset: 1>",
        ),
        "cube": ("expand_shape %m [[0], [1, 2]] output_shape [4, 2, 3]", "4x2x3xi32"),
        "flat": ("collapse_shape %m [[0, 1]]", "24xi32"),
    }
    body = "%m = memref.get_global @g : memref<4x6xi32>\n"
    for name, (op, type_) in views.items():
        body += f"""%{name} = memref.{op} : memref<4x6xi32> {"into" if "_shape" in op else "to"}
                memref<{type_}>
            %any_{name} = memref.cast %{name} : memref<{type_}> to memref<*xi32>
            call @printMemrefI32(%any_{name}) : (memref<*xi32>) -> ()
            %rank_{name} = memref.rank %any_{name} : memref<*xi32>
            vector.print %rank_{name} : index\n"""
    initial = Literal(tuple(range(24)), TensorType((4, 6), i32)).text
    text = f"memref.global @g : memref<4x6xi32> = {initial}\n"
    assert_mlir_prints_the_same(text + declared("printMemrefI32", "memref<*xi32>") + main(body))


def test_an_empty_memref_prints_no_items():
    type_ = "memref<2x0xf32>"
    body = f"%m = memref.alloc() : {type_}\ncall @printMemref2dF32(%m) : ({type_}) -> ()"
    assert simulated(declared("printMemref2dF32", type_) + main(body)).endswith("data = \n[]\n")


def test_a_wrong_declaration_is_refused():
    body = "%x = arith.constant 1 : i32\ncall @printI64(%x) : (i32) -> ()"
    with pytest.raises(SimulationError, match=r":4:1: @printI64 must be .* \(i64\) -> \(\)"):
        simulated(declared("printI64", i32) + main(body))


@pytest.mark.skipif(sys.platform != "linux", reason="the judge is glibc")
def test_formats_are_those_of_c():
    snprintf, pick = ctypes.CDLL(None).snprintf, random.Random(0).choice
    floats = [0.0, -0.0, 1.5, 2.5, -1e-5, 1e22, 255.999, 5e-324, math.inf, math.nan, -math.nan]
    for _ in range(5000):
        letter, flags = pick("diouxXceEfFgGaA"), pick(["", *"-+ #0"]) + pick(["", *"-+ #0"])
        amounts = pick(["", "1", "12", "*"]) + pick(["", "", ".", ".0", ".3", ".15", ".*"])
        # With a negative width, glibc puts the zeros of a float on the right.
        numbers = [pick([0, 7] if "0" in flags else [-9, 0, 7]) for _ in range(amounts.count("*"))]
        if letter in "diouxXc":
            length = "" if letter == "c" else pick(["", "hh", "h", "l", "ll", "z"])
            numbers.append(pick([0, 1, -1, 65, 300, -70000, 2**40 + 8, -(2**63)]))
        else:
            length = pick(["", "l"])
            numbers.append(pick(floats))
        template, buffer = f"<%{flags}{amounts}{length}{letter}%%>", ctypes.create_string_buffer(99)
        typed = (ctypes.c_int64(x) if isinstance(x, int) else ctypes.c_double(x) for x in numbers)
        length = snprintf(buffer, len(buffer), template.encode(), *typed)
        ours = printf.formatted(template, numbers).encode(errors="surrogateescape")
        assert ours == buffer.raw[:length], (template, numbers)


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("%d %d", "has 1 arguments, and its format takes 2"),
        ("none", "has 1 arguments, and its format takes 0"),
        ("%f", "needs a float for '%f', not i32"),
        ("%s", "has the conversion '%s', which is not supported"),
        ("%d %", "has the conversion '%', which is not supported"),
        ("%9999d", "has a width or precision above the limit"),
    ],
)
def test_a_format_must_suit_its_arguments(template, message):
    with pytest.raises(SimulationError, match=f":3:1: 'gpu.printf' {message}"):
        simulated(main(f'%x = arith.constant 1 : i32\ngpu.printf "{template}", %x : i32'))
