"""How numbers, and the ops on them, are spelled. The defaults are C's.

Integers are held unsigned, where C defines wrapping, and an op that needs a sign casts to it.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import ClassVar

import numpy as np

from warpfold.ir.literals import float_bits, signed_value
from warpfold.ir.types import ScalarType, f16, f32, f64, i1, i32, i64, integer
from warpfold.targets.gpu.text import Integer, ShortCount, braced, term

_FIELD = re.compile(r"\{(\w+)(:signed)?\}")
_ORDERS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_OPPOSITES = {"lt": ">=", "le": ">", "gt": "<=", "ge": "<"}
SHIFTS = ("shli", "shrui", "shrsi")
_SIGNED = ("divsi", "remsi", "shrsi", "minsi", "maxsi", "absi")

#: By the op's name without its dialect, or by a comparison's predicate. See `Arithmetic.fill`.
OPERATIONS = {
    "addi": "{0} + {1}", "subi": "{0} - {1}", "muli": "{0} * {1}",
    "divui": "{0} / {1}", "remui": "{0} % {1}",
    "divsi": "({type})({0:signed} / {1:signed})", "remsi": "({type})({0:signed} % {1:signed})",
    "andi": "{0} & {1}", "ori": "{0} | {1}", "xori": "{0} ^ {1}",
    "andi.i1": "{0} && {1}", "ori.i1": "{0} || {1}", "xori.i1": "{0} != {1}", "not": "!{0}",
    "shli": "{0} << {1}", "shrui": "{0} >> {1}", "shrsi": "({type})({0:signed} >> {1})",
    "addf": "{0} + {1}", "subf": "{0} - {1}", "mulf": "{0} * {1}", "divf": "{0} / {1}",
    "negf": "-{0}", "absf": "fabs({0})", "sqrt": "sqrt({0})", "fma": "fma({0}, {1}, {2})",
    "floor": "floor({0})", "ceil": "ceil({0})", "trunc": "trunc({0})", "roundeven": "rint({0})",
    "copysign": "copysign({0}, {1})", "select": "{0} ? {1} : {2}",
    "ctlz": "clz({0})", "ctpop": "popcount({0})", "cttz": "wf_cttz_{name}({0})",
    "absi": "wf_absi_{name}({0})",
    # A loop's counter after a step, or its end if that comes first.
    "advance": "wf_advance_{name}({0}, {1}, {2})",
    **{
        stem: f"wf_{stem}_{{name}}({{0}}, {{1}})"
        for side in ("min", "max")
        for stem in (f"{side}si", f"{side}ui", f"{side}imumf", f"{side}numf")
    },
    **{f"cmpi.{x}": f"{{0}} {_ORDERS[x]} {{1}}" for x in ("eq", "ne")},
    **{f"cmpi.u{x}": f"{{0}} {_ORDERS[x]} {{1}}" for x in _OPPOSITES},
    **{f"cmpi.s{x}": f"{{0:signed}} {_ORDERS[x]} {{1:signed}}" for x in _OPPOSITES},
    **{f"cmpf.o{x}": f"{{0}} {_ORDERS[x]} {{1}}" for x in ("eq", *_OPPOSITES)},
    **{f"cmpf.u{x}": f"!({{0}} {symbol} {{1}})" for x, symbol in _OPPOSITES.items()},
    "cmpf.one": "{0} < {1} || {0} > {1}", "cmpf.ueq": "!({0} < {1} || {0} > {1})",
    "cmpf.ord": "{0} == {0} && {1} == {1}", "cmpf.uno": "{0} != {0} || {1} != {1}",
    "cmpf.une": "{0} != {1}", "cmpf.true": "true", "cmpf.false": "false",
}  # fmt: skip

#: Short names for C++'s integers, in a language that has none.
_INTEGERS = {8: "char", 16: "short", 32: "int", 64: "long long"}
SHORT_TYPES = {"i1": "bool", "f32": "float", "f64": "double"} | {
    f"{prefix}{bits}": f"{letter}{bits}"
    for bits in _INTEGERS
    for prefix, letter in (("i", "u"), ("si", "i"))
}
SHORT_TYPEDEFS = {
    f"{letter}{bits}": f"typedef {sign} {name} {letter}{bits};"
    for bits, name in _INTEGERS.items()
    for letter, sign in (("u", "unsigned"), ("i", "signed"))
}


def library_functions(prefix: str = "") -> dict[str, str]:
    """The ops that are C's functions, where the names of those for float end in f."""
    stems = ("absf", "sqrt", "fma", "floor", "ceil", "trunc", "roundeven", "copysign")
    return {
        f"{stem}.{type_}": prefix + OPERATIONS[stem].replace("(", f"{suffix}(")
        for stem in stems
        for type_, suffix in (("f32", "f"), ("f64", ""))
    }


class Arithmetic:
    """The part of a dialect that one thread needs to compute. Expressions are plain text."""

    #: By the IR's name for a type. "si32" and its kin are the signed integers.
    types: ClassVar[Mapping[str, str]] = {
        "i1": "bool", "i8": "uchar", "i16": "ushort", "i32": "uint", "i64": "ulong",
        "si8": "char", "si16": "short", "si32": "int", "si64": "long",
        "f16": "half", "f32": "float", "f64": "double",
    }  # fmt: skip
    #: An entry such as "addf.f32" comes before "addf".
    operations: ClassVar[Mapping[str, str]] = OPERATIONS
    #: What stands before the result type of a function that is not the kernel.
    function_prefix = "static inline"
    long_suffix = "l"

    def scalar_type(self, element: ScalarType) -> str:
        return self.types[element.name]

    def constant(self, number: float, element: ScalarType) -> str:
        if element == i1:
            return "true" if number else "false"
        if not element.is_float:
            value = int(number) % (1 << element.bits)
            digits = str(value) if value < 1 << 16 else hex(value)
            suffix = "u" + self.long_suffix * (element == i64)
            text = self.convert(digits, element) if element.bits < 32 else digits + suffix
            return Integer.of(text, value)
        if not math.isfinite(number):
            bits = integer(element.bits)
            return self.bitcast(self.constant(float_bits(number, element), bits), bits, element)
        if element == f16:
            return self.cast("truncf", self.constant(number, f32), f32, f16)
        return repr(float(number)) if element == f64 else f"{np.float32(number)!s}f"

    def convert(self, value: str, element: ScalarType) -> str:
        """The language's own conversion."""
        return f"({self.scalar_type(element)}){term(value)}"

    def bitcast(self, value: str, source: ScalarType, target: ScalarType) -> str:
        return f"__builtin_bit_cast({self.scalar_type(target)}, {value})"

    def signed(self, value: str, element: ScalarType) -> str:
        if isinstance(value, Integer) and value.value < 1 << min(element.bits, 32) - 1:
            return str(signed_value(value.value, element))
        return self.convert(value, signed_type(element))

    def fill(self, template: str, element: ScalarType, *operands: str, **fields: str) -> str:
        """`{0}` is an operand, in parentheses where it needs them, and `{0:signed}` has a sign.

        `{type}` is the language's name for the element, and `{name}` is the IR's.
        """
        fields["name"] = element.name

        def field(found: re.Match[str]) -> str:
            if found[1] == "type":
                return self.scalar_type(element)
            if not found[1].isdigit():
                return fields[found[1]]
            text = operands[int(found[1])]
            text = self.signed(text, element) if found[2] else text
            is_set_apart = template.endswith(("(", ", "), 0, found.start()) and template.startswith(
                (")", ","), found.end()
            )
            return text if is_set_apart else term(text)

        return _FIELD.sub(field, template)

    def operation(self, stem: str, element: ScalarType, *operands: str) -> str:
        """An op whose operands, apart from a condition, are of one type: see `OPERATIONS`."""
        if template := self.operations.get(f"{stem}.{element}"):
            return self.fill(template, element, *operands)
        if stem == "cmpf.uno" and operands[0] == operands[1]:
            return self.operation("cmpf.une", element, *operands)
        is_exact = stem == "select" or stem.startswith("cmpi")
        if 1 < element.bits < 32 and not is_exact:
            return self._promoted(stem, element, operands)
        if _needs_guard(stem, element, operands[-1]):
            return f"wf_{stem}_{element}({', '.join(operands)})"
        if stem == "shrsi" and isinstance(operands[0], Integer):
            # As a bare number it would be only as wide as an int.
            operands = (str(operands[0]), operands[1])
        return self.fill(self.operations[stem], element, *operands)

    def _promoted(self, stem: str, element: ScalarType, operands: Sequence[str]) -> str:
        """A narrow op done in 32 bits. That is over twice a half's digits, so it rounds right."""
        if element == f16:
            result = self.operation(stem, f32, *(self.cast("extf", x, f16, f32) for x in operands))
            return result if stem.startswith("cmpf") else self.cast("truncf", result, f32, f16)
        extension = "extsi" if stem in _SIGNED else "extui"
        wide = [self.cast(extension, x, element, i32) for x in operands]
        if stem == "cttz":
            wide = [self.operation("ori", i32, *wide, self.constant(1 << element.bits, i32))]
        result = self.operation(stem, i32, *wide)
        if stem == "ctlz":
            result = self.operation("subi", i32, result, self.constant(32 - element.bits, i32))
        return self.convert(result, element)

    def cast(self, stem: str, value: str, source: ScalarType, target: ScalarType) -> str:
        """One of `arith`'s casts, such as "extsi"."""
        if stem == "bitcast":
            return value if source == target else self.bitcast(value, source, target)
        if template := self.operations.get(f"{stem}.{source}.{target}"):
            return self.fill(template, target, value)
        if isinstance(value, Integer) and stem in ("extsi", "extui"):
            is_signed = stem == "extsi"
            return self.constant(
                signed_value(value.value, source) if is_signed else value.value, target
            )
        if source == i1:
            one = self.constant(-1 if stem in ("extsi", "sitofp") else 1, target)
            return self.operation("select", target, value, one, self.constant(0, target))
        if source == f16 and target != f32:
            return self.cast(stem, self.cast("extf", value, f16, f32), f32, target)
        if target == f16 and source != f32:
            # Only integers come here, and any that a float rounds is beyond a half.
            return self.cast("truncf", self.cast(stem, value, source, f32), f32, f16)
        if stem in ("fptosi", "fptoui"):
            if target.bits < 32:
                return self.cast("trunci", self.cast("fptosi", value, source, i32), i32, target)
            return f"wf_{stem}_{source}_{target}({value})"
        if target == i1:
            lowest = self.operation("andi", source, value, self.constant(1, source))
            return self.operation("cmpi.ne", source, lowest, self.constant(0, source))
        is_signed = stem in ("extsi", "sitofp")
        return self.convert(self.signed(value, source) if is_signed else value, target)

    def function(
        self, name: str, parameters: Mapping[str, str], result: str | None, body: Sequence[str]
    ) -> list[str]:
        """`parameters` has the type of each, by its name."""
        declared = ", ".join(f"{type_} {parameter}" for parameter, type_ in parameters.items())
        return braced(f"{self.function_prefix} {result or 'void'} {name}({declared})", body)

    def arithmetic_definitions(self) -> dict[str, str]:
        """The `wf_` functions that the spellings above call."""
        definitions = {}
        for stem, source, target, parameters, result in self._formulas():
            name = f"wf_{stem}_{source}" + (f"_{target}" if target != source else "")
            declared = dict.fromkeys(parameters, self.scalar_type(source))
            lines = self.function(name, declared, self.scalar_type(target), [f"return {result};"])
            definitions[name] = "\n".join(lines)
        return definitions

    def _formulas(self) -> Iterator[tuple[str, ScalarType, ScalarType, str, str]]:
        integers = [x for x in (i32, i64) if x.name in self.types]
        for element in integers:
            for stem, parameters, result in self._integer_formulas(element):
                yield stem, element, element, parameters, result
        for element in (x for x in (f32, f64) if x.name in self.types):
            for stem, result in self._extrema(element):
                yield stem, element, element, "ab", result
            for target in integers:
                for stem in ("fptosi", "fptoui"):
                    yield stem, element, target, "a", self._truncation(stem, element, target)

    def _integer_formulas(self, element: ScalarType) -> Iterator[tuple[str, str, str]]:
        def plain(stem: str, *operands: str) -> str:
            return self.fill(self.operations[stem], element, *operands)

        zero, one, ones, bits = (self.constant(x, element) for x in (0, 1, -1, element.bits))
        negated, is_minus_one = plain("subi", zero, "a"), plain("cmpi.eq", "b", ones)
        for side, order in (("min", "lt"), ("max", "gt")):
            for sign in "su":
                is_first = plain(f"cmpi.{sign}{order}", "a", "b")
                yield f"{side}{sign}i", "ab", plain("select", is_first, "a", "b")
        has_room = plain("cmpi.ugt", plain("subi", "c", "a"), "b")
        yield "advance", "abc", plain("select", has_room, plain("addi", "a", "b"), "c")
        yield "absi", "a", plain("select", plain("cmpi.slt", "a", zero), negated, "a")
        below_lowest = plain("andi", plain("xori", "a", ones), plain("subi", "a", one))
        yield "cttz", "a", self.operation("ctpop", element, below_lowest)
        yield "divsi", "ab", plain("select", is_minus_one, negated, plain("divsi", "a", "b"))
        yield "remsi", "ab", plain("select", is_minus_one, zero, plain("remsi", "a", "b"))
        fits = plain("cmpi.ult", "b", bits)
        for stem in ("shli", "shrui"):
            yield stem, "ab", plain("select", fits, plain(stem, "a", "b"), zero)
        most = self.constant(element.bits - 1, element)
        yield "shrsi", "ab", plain("shrsi", "a", plain("select", fits, "b", most))

    def _extrema(self, element: ScalarType) -> Iterator[tuple[str, str]]:
        """The formulas of float minima and maxima. Ties merge their bits, so -0 is below +0."""
        bits = integer(element.bits)
        patterns = [self.bitcast(x, element, bits) for x in "ab"]

        def apply(stem: str, *operands: str) -> str:
            return self.operation(stem, element, *operands)

        for side, order, merge in (("min", "olt", "ori"), ("max", "ogt", "andi")):
            tie = self.bitcast(self.operation(merge, bits, *patterns), bits, element)
            for stem, decider in ((f"{side}imumf", "a"), (f"{side}numf", "b")):
                reasons = apply(f"cmpf.{order}", "a", "b"), apply("cmpf.uno", decider, decider)
                chosen = apply("select", self.operation("ori", i1, *reasons), "a", "b")
                yield stem, apply("select", apply("cmpf.oeq", "a", "b"), tie, chosen)

    def _truncation(self, stem: str, source: ScalarType, target: ScalarType) -> str:
        """The formula of a cast to an integer, guarded since C leaves overflow undefined."""
        is_signed = stem == "fptosi"
        top = 2.0 ** (target.bits - is_signed)
        low, high = (self.constant(x, source) for x in (-top if is_signed else 0, top))
        tests = (
            self.operation(x, source, "a", y) for x, y in (("cmpf.ogt", low), ("cmpf.olt", high))
        )
        whole = self.convert(self.convert("a", signed_type(target)) if is_signed else "a", target)
        lowest = self.constant(-top if is_signed else 0, target)
        return self.operation("select", target, self.operation("andi", i1, *tests), whole, lowest)


def signed_type(element: ScalarType) -> ScalarType:
    return ScalarType(f"s{element}", element.bits)


def _needs_guard(stem: str, element: ScalarType, last: str) -> bool:
    """Whether C may leave the op undefined, where the IR shifts everything out or wraps."""
    known = last.value if isinstance(last, Integer) else None
    if stem in SHIFTS:
        return not isinstance(last, ShortCount) and (known is None or known >= element.bits)
    return stem in ("divsi", "remsi") and known in (None, (1 << element.bits) - 1)
