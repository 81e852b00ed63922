"""Prints the IR as MLIR text."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from textwrap import indent
from typing import Any

from warpfold.ir import literals
from warpfold.ir.core import Block, Operation, Region
from warpfold.ir.form import form_of, signature
from warpfold.ir.types import i32, type_list
from warpfold.ir.value import Value, types_of


class Printer:
    """Names values and lays out regions. Each op spells the rest of itself."""

    def __init__(self) -> None:
        self._names: dict[Value, str] = {}
        self._uses: Counter[str] = Counter()
        self._labels: dict[Block, str] = {}

    def name(self, value: Value) -> str:
        if value not in self._names:
            # A hint may be any name that a user chose.
            hint = re.sub(r"^\d+|_\d+$|[^A-Za-z0-9_]", "", value.hint or "")
            stem = f"{hint}_" if hint and not hint[0].isdigit() else ""
            self._names[value] = f"%{stem}{self._uses[stem]}"
            self._uses[stem] += 1
        return self._names[value]

    def names(self, values: Sequence[Value]) -> str:
        return ", ".join(map(self.name, values))

    def typed_names(self, values: Sequence[Value]) -> str:
        """`%a, %b : f32, i32`"""
        return f"{self.names(values)} : {type_list(types_of(values))}" if values else ""

    def declarations(self, values: Sequence[Value]) -> str:
        """`(%a: f32, %b: i32)`"""
        return f"({', '.join(f'{self.name(value)}: {value.type}' for value in values)})"

    def bindings(self, names: Sequence[Value], values: Sequence[Value]) -> str:
        """`(%a = %x, %b = %y)`"""
        pairs = zip(names, values, strict=True)
        return f"({', '.join(f'{self.name(x)} = {self.name(y)}' for x, y in pairs)})"

    def label(self, block: Block) -> str:
        return self._labels.setdefault(block, f"^bb{len(self._labels)}")

    def successor(self, block: Block, arguments: Sequence[Value]) -> str:
        return self.label(block) + (f"({self.typed_names(arguments)})" if arguments else "")

    def region(self, region: Region, *, labelled: bool = False) -> str:
        """A region in braces; `labelled` where the op's own syntax does not name its arguments."""
        text = ""
        for block in region.blocks:
            if block is not region.entry or (labelled and block.arguments):
                arguments = self.declarations(block.arguments) if block.arguments else ""
                text += f"{self.label(block)}{arguments}:\n"
            text += indent("".join(f"{self.operation(x)}\n" for x in block.operations), "  ")
        return f"{{\n{text}}}" if text else "{}"

    def dictionary(self, operation: Operation, *spelled: str, keyword: str = "") -> str:
        """The attributes other than those `spelled` elsewhere, or nothing if there are none."""
        rest = {key: x for key, x in _encoded(operation).items() if key not in spelled}
        return f"{keyword} {literals.spell(rest)}".lstrip() if rest else ""

    def form(self, operation: Operation) -> str:
        return form_of(operation).spell(operation, self)

    def operation(self, operation: Operation) -> str:
        results = f"{self.names(operation.results)} = " if operation.results else ""
        syntax = operation.syntax(self)
        if syntax is None:
            return results + self._generic(operation)
        gap = "" if syntax.startswith("(") else " "
        return f"{results}{operation.name}{gap}{syntax.lstrip()}".rstrip()

    def _generic(self, operation: Operation) -> str:
        attributes = _encoded(operation)
        if sum(len(field.counts) > 1 for field in operation.operand_fields) > 1:
            attributes["operandSegmentSizes"] = literals.DenseArray(tuple(operation.segments), i32)
        regions = ", ".join(self.region(region, labelled=True) for region in operation.regions)
        return words(
            f'"{operation.name}"({self.names(operation.operands)})',
            f"({regions})" if regions else "",
            literals.spell(attributes) if attributes else "",
            f": {signature(operation)}",
        )


def _encoded(operation: Operation) -> dict[str, Any]:
    fields = operation.attribute_fields
    return {
        key: fields[key].encode(value) if key in fields else value
        for key, value in sorted(operation.attributes.items())
    }


def words(*pieces: str) -> str:
    """The pieces that are not empty, a space apart."""
    return " ".join(filter(None, pieces))


def to_text(operation: Operation) -> str:
    """The op as MLIR text. warpfold's own `wf.` ops, if there are any, are in the generic form."""
    return f"{operation}\n"
