"""Prints the IR as MLIR text."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from textwrap import indent

from warpfold.ir.core import Block, Operation, Value


class Printer:
    """Names values and lays out blocks. Each op spells the rest of itself."""

    def __init__(self) -> None:
        self._names: dict[Value, str] = {}
        self._uses: Counter[str] = Counter()

    def name(self, value: Value) -> str:
        if value not in self._names:
            stem = f"{value.hint}_" if value.hint else ""
            self._names[value] = f"%{stem}{self._uses[stem]}"
            self._uses[stem] += 1
        return self._names[value]

    def names(self, values: Sequence[Value]) -> str:
        return ", ".join(map(self.name, values))

    def typed_names(self, values: Sequence[Value]) -> str:
        types = ", ".join(str(value.type) for value in values)
        return f"{self.names(values)} : {types}" if values else ""

    def block(self, block: Block, *, labelled: bool = False) -> str:
        """A block in braces; `labelled` where the op's own syntax does not name its arguments."""
        label = ""
        if labelled:
            label = f"^bb0({', '.join(f'{self.name(x)}: {x.type}' for x in block.arguments)}):\n"
        lines = "".join(f"{self.operation(operation)}\n" for operation in block.operations)
        return f"{{\n{label}{indent(lines, '  ')}}}"

    def operation(self, operation: Operation) -> str:
        results = f"{self.names(operation.results)} = " if operation.results else ""
        return f"{results}{operation.name} {operation.syntax(self)}".rstrip()


def to_text(operation: Operation) -> str:
    return Printer().operation(operation) + "\n"
