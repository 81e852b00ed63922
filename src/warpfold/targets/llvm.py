"""Spells a lowered function as LLVM assembly.

A vector of several dimensions becomes a list of its 1-D rows. Half floats travel as i16, since
LLVM would otherwise widen and narrow them around every move.
"""

from __future__ import annotations

import itertools
import math
import struct
from collections.abc import Sequence
from functools import singledispatchmethod

from warpfold.ir.core import Operation, Region
from warpfold.ir.dialects import arith, func, memref, scf, vector
from warpfold.ir.dialects.memref.access import AccessOp
from warpfold.ir.dialects.vector.masked import MAY_OVERRUN
from warpfold.ir.literals import float_bits, signed_value
from warpfold.ir.types import MemRefType, ScalarType, Type, VectorType, f32, i1
from warpfold.ir.value import Value
from warpfold.targets.host import Processor

_INSTRUCTIONS = {
    "addi": "add", "subi": "sub", "muli": "mul", "andi": "and", "ori": "or", "xori": "xor",
    "divsi": "sdiv", "divui": "udiv", "remsi": "srem", "remui": "urem",
    "shli": "shl", "shrsi": "ashr", "shrui": "lshr",
    "addf": "fadd", "subf": "fsub", "mulf": "fmul", "divf": "fdiv", "negf": "fneg",
}  # fmt: skip
_INTRINSICS = {
    "minsi": "smin", "maxsi": "smax", "minui": "umin", "maxui": "umax",
    "minimumf": "minimum", "maximumf": "maximum", "minnumf": "minnum", "maxnumf": "maxnum",
    "absf": "fabs", "absi": "abs", "ctlz": "ctlz", "cttz": "cttz", "ctpop": "ctpop",
    "sqrt": "sqrt", "fma": "fma", "copysign": "copysign",
    "floor": "floor", "ceil": "ceil", "trunc": "trunc", "roundeven": "roundeven",
}  # fmt: skip
#: These take a flag that says whether their edge case is poison.
_FLAGGED_INTRINSICS = ("abs", "ctlz", "cttz")
_CASTS = {"extsi": "sext", "extui": "zext", "trunci": "trunc", "extf": "fpext", "truncf": "fptrunc"}


def _scalar_type(element: ScalarType) -> str:
    return {"f32": "float", "f64": "double"}.get(element.name, f"i{element.bits}")


def row_type(type_: Type) -> str:
    """The LLVM type of each row of a value."""
    if isinstance(type_, MemRefType):
        return "ptr"
    assert isinstance(type_, ScalarType | VectorType)
    element = _scalar_type(type_.element)
    return f"<{type_.shape[-1]} x {element}>" if type_.shape else element


def _literal(number: float, element: ScalarType) -> str:
    if element == i1:
        return "true" if number else "false"
    if not element.is_float:
        return str(signed_value(int(number), element))
    if element.bits == 16:
        return str(signed_value(float_bits(number, element), element))
    if element == f32:
        (number,) = struct.unpack("f", struct.pack("f", number))
    return f"0x{struct.pack('>d', number).hex()}"


def _row_count(value: Value) -> int:
    return 1 if isinstance(value.type, MemRefType) else math.prod(value.shape[:-1])


class FunctionWriter:
    def __init__(self, function: func.FuncOp, declarations: set[str], processor: Processor) -> None:
        """`declarations` gathers the intrinsics and the constants that the function uses."""
        self._processor = processor
        self._rows: dict[Value, list[str]] = {}
        self._lines: list[str] = []
        self._allocas: list[str] = []
        self._declarations = declarations
        self._counter = itertools.count()
        self._label = "entry"
        self._function = function

    def text(self) -> str:
        arguments = self._function.body.arguments
        self._name(arguments)
        results = self._block(self._function.body)
        returned = self._typed(results[0]) if results else "void"
        # Results never overlap inputs, and inputs are only read.
        signature = ", ".join(self._typed(x).replace("ptr", "ptr noalias") for x in arguments)
        result_type, name = returned.split()[0], self._function.sym_name
        header = f"define internal {result_type} @{name}({signature}) #0 {{\nentry:"
        body = [*self._allocas, *self._lines, f"  ret {returned}"]
        return "\n".join([header, *body, "}", ""])

    def _name(self, values: Sequence[Value]) -> None:
        for value in values:
            self._rows[value] = [f"%v{next(self._counter)}" for _ in range(_row_count(value))]

    def _typed(self, value: Value, row: int = 0) -> str:
        return f"{row_type(value.type)} {self._rows[value][row]}"

    def _assign(self, instruction: str) -> str:
        name = f"%v{next(self._counter)}"
        self._lines.append(f"  {name} = {instruction}")
        return name

    def _start(self, label: str) -> None:
        self._lines.append(f"{label}:")
        self._label = label

    def _labels(self, *stems: str) -> list[str]:
        number = next(self._counter)
        return [f"{stem}{number}" for stem in stems]

    def _block(self, region: Region) -> list[Value]:
        """Write a region's one block, and return the operands of its terminator."""
        *operations, terminator = region.entry.operations
        for operation in operations:
            self._write(operation)
        return terminator.operands

    def _phis(self, values: Sequence[Value], incoming: dict[str, Sequence[Value]]) -> list[str]:
        lines = []
        for position, value in enumerate(values):
            for row, name in enumerate(self._rows[value]):
                sources = ", ".join(
                    f"[{self._rows[given[position]][row]}, %{label}]"
                    for label, given in incoming.items()
                )
                lines.append(f"  {name} = phi {row_type(value.type)} {sources}")
        return lines

    def _address(self, operation: AccessOp) -> str:
        base = operation.base
        (offset,) = operation.indices
        element = _scalar_type(base.element)
        return self._assign(f"getelementptr {element}, {self._typed(base)}, {self._typed(offset)}")

    @singledispatchmethod
    def _write(self, operation: Operation) -> None:
        raise NotImplementedError(f"'{operation.name}' must be lowered before LLVM")

    @_write.register
    def _constant(self, operation: arith.ConstantOp) -> None:
        result, value = operation.result, operation.value
        element = _scalar_type(result.element)
        if isinstance(value, tuple):
            lanes = [f"{element} {_literal(number, result.element)}" for number in value]
            width = result.shape[-1]
            starts = range(0, len(lanes), width)
            self._rows[result] = [f"<{', '.join(lanes[at : at + width])}>" for at in starts]
        else:
            text = _literal(value, result.element)
            text = f"splat ({element} {text})" if result.shape else text
            self._rows[result] = [text] * _row_count(result)

    @_write.register
    def _elementwise(self, operation: arith.ElementwiseOp) -> None:
        result, name = operation.result, operation.stem
        type_ = row_type(result.type)
        is_half = result.element.is_float and result.element.bits == 16
        if is_half or (name not in _INSTRUCTIONS and name not in _INTRINSICS):
            raise NotImplementedError(f"'{operation.name}' on {result.type} must be lowered first")
        rows = zip(*(self._rows[x] for x in operation.operands), strict=True)
        if name in _INSTRUCTIONS:
            texts = [f"{_INSTRUCTIONS[name]} {type_} {', '.join(row)}" for row in rows]
        else:
            lanes = f"v{result.shape[-1]}" if result.shape else ""
            element = f"{'f' if result.element.is_float else 'i'}{result.element.bits}"
            callee = f"{type_} @llvm.{_INTRINSICS[name]}.{lanes}{element}"
            flagged = _INTRINSICS[name] in _FLAGGED_INTRINSICS
            types = [type_] * len(operation.operands) + ["i1"] * flagged
            self._declarations.add(f"declare {callee}({', '.join(types)})")
            flag = ", i1 false" * flagged
            texts = [
                f"call {callee}({', '.join(f'{type_} {x}' for x in row)}{flag})" for row in rows
            ]
        self._rows[result] = [self._assign(text) for text in texts]

    @_write.register
    def _compare(self, operation: arith.CompareOp) -> None:
        lhs, rhs = operation.operands
        instruction = f"{'fcmp' if lhs.element.is_float else 'icmp'} {operation.predicate}"
        self._rows[operation.result] = [
            self._assign(f"{instruction} {self._typed(lhs, row)}, {self._rows[rhs][row]}")
            for row in range(_row_count(lhs))
        ]

    @_write.register
    def _select(self, operation: arith.SelectOp) -> None:
        self._rows[operation.result] = [
            self._assign(
                "select "
                + ", ".join(self._typed(x, row if x.shape else 0) for x in operation.operands)
            )
            for row in range(_row_count(operation.result))
        ]

    @_write.register(arith.CastOp)
    @_write.register(vector.BitCastOp)
    def _cast(self, operation: Operation) -> None:
        (source,), result = operation.operands, operation.result
        name = operation.stem
        if name == "index_cast":
            name = "extsi" if source.element.bits < result.element.bits else "trunci"
        before, after = row_type(source.type), row_type(result.type)
        steps = [f"{_CASTS.get(name, name)} {before} {{}} to {after}"]
        if before == after:
            steps = []
        elif name == "extf" and source.element.bits == 16:
            half = before.replace("i16", "half")
            steps = [f"bitcast {before} {{}} to {half}", f"fpext {half} {{}} to {after}"]
        elif name == "truncf" and result.element.bits == 16:
            half = after.replace("i16", "half")
            steps = [f"fptrunc {before} {{}} to {half}", f"bitcast {half} {{}} to {after}"]
        elif name in ("fptosi", "fptoui"):
            # Out of range is some integer, as in NumPy, and not poison.
            steps.append(f"freeze {after} {{}}")
        rows = self._rows[source]
        for step in steps:
            rows = [self._assign(step.format(row)) for row in rows]
        self._rows[result] = rows

    @_write.register
    def _broadcast(self, operation: vector.BroadcastOp) -> None:
        source, result = operation.source, operation.result
        rows = self._rows[source]
        if not source.shape:
            type_ = row_type(result.type)
            first = self._assign(f"insertelement {type_} poison, {self._typed(source)}, i32 0")
            zeros = f"<{result.shape[-1]} x i32> zeroinitializer"
            rows = [self._assign(f"shufflevector {type_} {first}, {type_} poison, {zeros}")]
        self._rows[result] = rows * (_row_count(result) // len(rows))

    @_write.register
    def _extract(self, operation: vector.ExtractOp) -> None:
        source, result, (position,) = operation.source, operation.result, operation.static_position
        if result.shape:
            count = _row_count(result)
            self._rows[result] = self._rows[source][position * count : (position + 1) * count]
        else:
            lane = self._assign(f"extractelement {self._typed(source)}, i32 {position}")
            self._rows[result] = [lane]

    @_write.register
    def _insert(self, operation: vector.InsertOp) -> None:
        source, dest, (position,) = operation.source, operation.dest, operation.static_position
        rows = list(self._rows[dest])
        if source.shape:
            count = _row_count(source)
            rows[position * count : (position + 1) * count] = self._rows[source]
        else:
            operands = f"{self._typed(dest)}, {self._typed(source)}, i32 {position}"
            rows = [self._assign(f"insertelement {operands}")]
        self._rows[operation.result] = rows

    @_write.register
    def _shuffle(self, operation: vector.ShuffleOp) -> None:
        def shuffle(first: str, second: str, mask: Sequence[int]) -> str:
            lanes = ", ".join(f"i32 {lane}" for lane in mask)
            return self._assign(f"shufflevector {first}, {second}, <{len(mask)} x i32> <{lanes}>")

        # LLVM wants operands of one length, so the shorter is padded.
        longer = max(operation.operands, key=lambda x: x.shape[0])
        (width,) = longer.shape
        operands = []
        for operand in operation.operands:
            typed, (lanes,) = self._typed(operand), operand.shape
            if lanes < width:
                padded = shuffle(typed, typed, [min(lane, lanes - 1) for lane in range(width)])
                typed = f"{row_type(longer.type)} {padded}"
            operands.append(typed)
        (split,) = operation.first.shape
        mask = [lane if lane < split else lane - split + width for lane in operation.mask]
        self._rows[operation.result] = [shuffle(operands[0], operands[1], mask)]

    @_write.register
    def _alloca(self, operation: memref.AllocaOp) -> None:
        result = operation.result
        self._name([result])
        (size,) = result.type_as(MemRefType).shape
        type_ = f"[{size} x {_scalar_type(result.element)}]"
        self._allocas.append(f"  {self._rows[result][0]} = alloca {type_}, align 64")

    @_write.register(memref.LoadOp)
    @_write.register(vector.LoadOp)
    def _load(self, operation: AccessOp) -> None:
        type_, address = row_type(operation.result.type), self._address(operation)
        self._rows[operation.result] = [self._assign(f"load {type_}, ptr {address}, align 1")]

    @_write.register(memref.StoreOp)
    @_write.register(vector.StoreOp)
    def _store(self, operation: AccessOp) -> None:
        address = self._address(operation)
        self._lines.append(f"  store {self._typed(operation.operands[0])}, ptr {address}, align 1")

    @_write.register
    def _compress_store(self, operation: vector.CompressStoreOp) -> None:
        if MAY_OVERRUN not in operation.attributes:
            raise NotImplementedError(f"'{operation.name}' must be lowered before LLVM")
        value, mask = operation.value, operation.mask
        type_, (lanes,), bits = row_type(value.type), value.shape, value.element.bits
        if self._processor.vector_bytes == 32 and lanes * bits == 256 and bits >= 32:
            packed = self._permuted_by_table(value, mask)
        else:
            kind = f"v{lanes}{'f' if value.element.is_float else 'i'}{bits}"
            callee = f"{type_} @llvm.experimental.vector.compress.{kind}"
            self._declarations.add(f"declare {callee}({type_}, {row_type(mask.type)}, {type_})")
            operands = f"{self._typed(value)}, {self._typed(mask)}, {type_} poison"
            packed = self._assign(f"call {callee}({operands})")
        self._lines.append(f"  store {type_} {packed}, ptr {self._address(operation)}, align 1")

    def _permuted_by_table(self, value: Value, mask: Value) -> str:
        """AVX2 has no instruction to compress, but a table has the permutation for each mask."""
        (lanes,), type_, words = value.shape, row_type(value.type), "<8 x i32>"
        rows = (
            [n for n in range(8) if chosen >> (n * lanes // 8) & 1] for chosen in range(1 << lanes)
        )
        text = "".join(f"\\{n:02}" for row in rows for n in (*row, *[0] * (8 - len(row))))
        self._declarations.add(f'@packing{lanes} = private constant [{8 << lanes} x i8] c"{text}"')
        self._declarations.add(f"declare {words} @llvm.x86.avx2.permd({words}, {words})")
        result = self._rows[mask][0]
        for step in (
            f"bitcast {row_type(mask.type)} {{}} to i{lanes}",
            f"zext i{lanes} {{}} to i64",
            f"getelementptr i64, ptr @packing{lanes}, i64 {{}}",
            "load <8 x i8>, ptr {}, align 1",
            f"zext <8 x i8> {{}} to {words}",
        ):
            result = self._assign(step.format(result))
        source = self._assign(f"bitcast {self._typed(value)} to {words}")
        result = self._assign(
            f"call {words} @llvm.x86.avx2.permd({words} {source}, {words} {result})"
        )
        return self._assign(f"bitcast {words} {result} to {type_}")

    @_write.register
    def _prefetch(self, operation: memref.PrefetchOp) -> None:
        self._declarations.add("declare void @llvm.prefetch.p0(ptr, i32, i32, i32)")
        address = self._address(operation)
        hints = f"i32 0, i32 {operation.locality}, i32 1"
        self._lines.append(f"  call void @llvm.prefetch.p0(ptr {address}, {hints})")

    @_write.register
    def _for(self, operation: scf.ForOp) -> None:
        counter, *carried = operation.body.arguments
        before = self._label
        head, body, done = self._labels("for", "body", "done")
        self._name(operation.body.arguments)
        self._lines.append(f"  br label %{head}")
        self._start(head)
        phis_at = len(self._lines)
        more = self._assign(f"icmp slt {self._typed(counter)}, {self._rows[operation.upper][0]}")
        self._lines.append(f"  br i1 {more}, label %{body}, label %{done}")
        self._start(body)
        yielded = self._block(operation.body)
        following = Value(counter.type, operation)
        step = self._rows[operation.step][0]
        self._rows[following] = [self._assign(f"add nsw {self._typed(counter)}, {step}")]
        self._lines.append(f"  br label %{head}")
        self._lines[phis_at:phis_at] = self._phis(
            operation.body.arguments,
            {before: [operation.lower, *operation.initial], self._label: [following, *yielded]},
        )
        self._start(done)
        self._alias(operation.results, carried)

    @_write.register
    def _while(self, operation: scf.WhileOp) -> None:
        before = self._label
        head, body, done = self._labels("while", "body", "done")
        self._name(operation.before.arguments)
        self._lines.append(f"  br label %{head}")
        self._start(head)
        phis_at = len(self._lines)
        more, *passed = self._block(operation.before)
        self._lines.append(f"  br {self._typed(more)}, label %{body}, label %{done}")
        self._start(body)
        self._alias(operation.after.arguments, passed)
        yielded = self._block(operation.after)
        self._lines.append(f"  br label %{head}")
        self._lines[phis_at:phis_at] = self._phis(
            operation.before.arguments, {before: operation.operands, self._label: yielded}
        )
        self._start(done)
        self._alias(operation.results, passed)

    @_write.register
    def _if(self, operation: scf.IfOp) -> None:
        then, otherwise, done = self._labels("then", "else", "done")
        condition = self._typed(operation.condition)
        self._lines.append(f"  br {condition}, label %{then}, label %{otherwise}")
        incoming: dict[str, Sequence[Value]] = {}
        for label, block in ((then, operation.then_body), (otherwise, operation.else_body)):
            self._start(label)
            yielded = self._block(block) if block.blocks else ()
            incoming[self._label] = yielded
            self._lines.append(f"  br label %{done}")
        self._start(done)
        self._name(operation.results)
        self._lines += self._phis(operation.results, incoming)

    def _alias(self, values: Sequence[Value], sources: Sequence[Value]) -> None:
        for value, source in zip(values, sources, strict=True):
            self._rows[value] = self._rows[source]
