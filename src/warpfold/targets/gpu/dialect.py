"""What a language supplies to the writer: its capabilities and its spellings."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cached_property
from typing import ClassVar

from warpfold.ir import limits
from warpfold.ir.core import Operation
from warpfold.ir.location import Location
from warpfold.ir.types import ScalarType, VectorType, i8, i16, i32, i64, integer
from warpfold.targets.gpu.arithmetic import Arithmetic
from warpfold.targets.gpu.kernel import (
    BUFFER_ALIGNMENT,
    ArrayVariable,
    Kernel,
    Place,
    Scalar,
    Space,
)
from warpfold.targets.gpu.matrix_unit import MatrixNeeds, MatrixUnit
from warpfold.targets.gpu.text import braced, listed, quoted, term
from warpfold.targets.gpu.warp_functions import as_collectives

VECTOR_BYTES = 16
_COMBINING = {"addi": "add", "andi": "and", "ori": "or", "xori": "xor"}


def integer_atomics(
    type_: str, call: Callable[[str, str, str], str], signed: tuple[str, str], pointer: str = "{0}"
) -> dict[str, str]:
    """The entries of `Dialect.atomics` that combine a value into an integer of this type.

    `call` spells one, given a name such as "add", a pointer and a value. `signed` has the pointer
    and the value for a signed minimum or maximum.
    """
    table = {f"{kind}.{type_}": call(name, pointer, "{1}") for kind, name in _COMBINING.items()}
    for name in ("min", "max"):
        table[f"{name}u.{type_}"] = call(name, pointer, "{1}")
        table[f"{name}s.{type_}"] = f"({{type}}){call(name, *signed)}"
    return table


class Dialect(Arithmetic, ABC):
    """A GPU language. The defaults are those of C++, and a subclass changes what differs.

    Tables hold templates for `fill`. Any word in the finished text that is a key of `definitions`
    brings its definition in, so a helper function or an include appears only where it is used.
    docs/extending.md says what a subclass must supply.

    Args:
        lacks: Types and features to emulate, beside the types that `types` leaves out.

    Examples:
        >>> class Mine(gpu.Dialect):
        ...     name = "My language"
        ...     warp_functions = {"sum.f32": "my_sum({0})"}
        >>> sorted(Mine.__abstractmethods__)
        ['kernel_head']
    """

    #: The language, as messages and the header comment name it.
    name: ClassVar[str]
    warp_sizes: ClassVar[Collection[int]] = limits.SUBGROUP_SIZES
    #: By op: "gpu.thread_id" (along x), "gpu.block_id", "gpu.grid_dim", "gpu.lane_id" and
    #: "gpu.subgroup_id". Each is an i32, and may use {axis}, {number}, {threads} and {warp_size}.
    ids: ClassVar[Mapping[str, str]]
    #: The statement that waits for the workgroup, and orders its shared and global memory.
    barrier: ClassVar[str]
    #: The same for a subgroup. Without one, `barrier` stands in where all threads reach it.
    subgroup_barrier: ClassVar[str | None] = None
    #: By mode, of an i32 or f32 and an offset or lane. Only "idx" is needed.
    shuffles: ClassVar[Mapping[str, str]]
    #: The mask of the lanes that reach it, as the integer {type}.
    ballot: ClassVar[str]
    #: The mask of those among them for which {0} holds. Without it, shuffles work that out.
    ballot_of: ClassVar[str | None] = None
    #: Where lanes may drift apart: the mask of those among {lanes} for which {0} holds. The writer
    #: then follows the lanes through every branch, and gives other templates the {lanes} there.
    vote: ClassVar[str | None] = None
    #: Native functions over a whole subgroup, by keys such as "reduce.add.i32", "inclusive.add.i32"
    #: and "exclusive.add.i32". The rest become shuffles, as floats must to keep their bits.
    collectives: ClassVar[Mapping[str, str]] = {}
    #: Replaces the code of `gpu.warp_sum` and its nine kin where a whole subgroup calls them, by
    #: keys such as "sum", or "sum.f32" for one type. Stable: see docs/extending.md.
    warp_functions: ClassVar[Mapping[str, str]] = {}
    #: Native atomics of a pointer and a value, by keys such as "addi.i32", which may use {space}.
    #: "cas.i32" and "cas.i64" take a pointer, the expected and the new value, and give the old one.
    #: "load.i32" and its kin take only the pointer. The rest become loops around the "cas" ones.
    atomics: ClassVar[Mapping[str, str]] = {}
    #: The statement before an atomic that releases and after one that acquires, if it needs one.
    fences: ClassVar[Mapping[Space, str]] = {}
    #: What qualifies a pointer to each space.
    spaces: ClassVar[Mapping[Space, str]] = {}
    #: What qualifies an array in shared memory.
    shared_prefix: ClassVar[str]
    #: The most shared memory that any GPU of the language has. A driver sets its device's own.
    shared_bytes: int = limits.SHARED_BYTES
    aligned: ClassVar[str] = "__attribute__((aligned({})))"
    #: What follows the type of a pointer through which alone its elements are reached.
    restrict: ClassVar[str] = ""
    #: A statement that does nothing, and that the compiler moves no access across.
    separator: ClassVar[str | None] = None
    #: Whether one file can hold several kernels.
    shares_files: ClassVar[bool] = True
    has_printf: ClassVar[bool] = False

    def __init__(self, *, lacks: Collection[str] = ()) -> None:
        """`lacks` names what `lower.emulation` must remove, beside the types not in `types`."""
        absent = (name for name in ("f16", "bf16", "i64", "f64") if name not in self.types)
        self.lacks = frozenset((*lacks, *absent))
        #: `warp_functions`, by the keys of `collectives`.
        self.overrides = as_collectives(self.warp_functions, self.types)

    # The kernel.

    @abstractmethod
    def kernel_head(self, kernel: Kernel) -> str:
        """What stands before the list of the kernel's parameters."""

    def notes(self, kernel: Kernel) -> list[str]:
        """Sentences for the header comment, on how to compile and launch."""
        return []

    def preamble(self, kernel: Kernel) -> list[str]:
        """The lines before all definitions. Kernels that share a file have each item once."""
        return []

    def kernel(self, kernel: Kernel, body: Sequence[str]) -> list[str]:
        *head, last = listed(self.kernel_head(kernel), self.parameters(kernel))
        return [*head, *braced(last, [*map(self.array, kernel.buffers), *body])]

    def dynamic_shared_bytes(self, kernel: Kernel) -> int:
        """The shared memory that the launch must give, since the text does not declare it."""
        return 0

    def parameters(self, kernel: Kernel) -> list[str]:
        return [self.parameter(argument) for argument in kernel.arguments]

    def parameter(self, argument: ArrayVariable | Scalar) -> str:
        type_ = self.scalar_type(argument.element)
        if isinstance(argument, ArrayVariable):
            type_ = self.pointer(argument, type_) + self.restrict * argument.is_restricted
        return f"{type_} {argument.name}"

    def array(self, buffer: ArrayVariable) -> str:
        prefix = f"{self.shared_prefix} " if buffer.space == "shared" else ""
        array = f"{self.scalar_type(buffer.element)} {buffer.name}[{buffer.size or 1}]"
        return f"{prefix}{self.aligned.format(BUFFER_ALIGNMENT)} {array};"

    def id(self, name: str, axis: str, kernel: Kernel) -> str:
        threads = kernel.threads if axis == "x" else 1
        return self.ids[name].format(
            axis=axis, number="xyz".index(axis), threads=threads, warp_size=kernel.warp_size
        )

    def adapt(self, module: Operation, warp_size: int) -> None:
        """Make any last changes to a module in core form."""

    def matrix_unit(self, needs: MatrixNeeds) -> MatrixUnit | None:
        """The hardware that can do all the matrix ops of a kernel. Without it, lanes do them."""
        return None

    # Statements.

    def let(self, name: str, type_: str, value: str) -> str:
        return f"const {type_} {name} = {value};"

    def variable(self, name: str, type_: str, value: str | None = None) -> str:
        return f"{type_} {name};" if value is None else f"{type_} {name} = {value};"

    def discard(self, value: str) -> str:
        """Evaluate an expression only for its effect."""
        return f"(void){term(value)};"

    def endless_loop(self, body: Sequence[str]) -> list[str]:
        return braced("while (true)", body)

    def structure(self, name: str, fields: Mapping[str, str]) -> list[str]:
        """`fields` has the type of each, by its name."""
        return [f"typedef struct {{ {' '.join(f'{y} {x};' for x, y in fields.items())} }} {name};"]

    def construct(self, type_: str, fields: Sequence[str]) -> str:
        return f"{type_}{{{', '.join(fields)}}}"

    def trap(self, message: str, location: Location | None) -> str | None:
        """The statement that reports a failed assertion. Without one, a status buffer does."""
        return None

    def printf(self, template: str, arguments: Sequence[str]) -> str:
        return f"printf({', '.join([quoted(template), *arguments])});"

    # Memory.

    def pointer(self, buffer: ArrayVariable, type_: str) -> str:
        """The type of a pointer into a buffer."""
        qualifiers = self.spaces.get(buffer.space), None if buffer.is_written else "const"
        return " ".join(filter(None, (*qualifiers, f"{type_}*")))

    def load(self, place: Place) -> str:
        return str(place)

    def store(self, place: Place, value: str) -> list[str]:
        return [f"{place} = {value};"]

    def vector_type(self, type_: VectorType) -> str:
        return f"wf_{type_.element}x{type_.shape[0]}"

    def load_vector(self, place: Place, type_: VectorType) -> str:
        return f"*({self.pointer(place.buffer, self.vector_type(type_))})&{place}"

    def store_vector(self, place: Place, type_: VectorType, value: str) -> list[str]:
        return [f"{self.load_vector(place, type_)} = {value};"]

    def extract(self, vector: str, type_: VectorType, position: int) -> str:
        return f"{vector}.at[{position}]"

    def from_elements(self, type_: VectorType, elements: Sequence[str]) -> str:
        return f"{self.vector_type(type_)}{{{{{', '.join(elements)}}}}}"

    # Subgroups.

    def collective(self, key: str) -> str | None:
        return self.overrides.get(key) or self.collectives.get(key)

    # Atomics.

    def has_atomic(self, kind: str, element: ScalarType) -> bool:
        return f"{kind}.{element}" in self.atomics

    def can_exchange(self, element: ScalarType) -> bool:
        """Whether `compare_exchange` works on this type."""
        return self.has_atomic("cas", integer(max(element.bits, 32)))

    def atomic(self, kind: str, place: Place, value: str) -> str:
        """The old value."""
        return self._atomic(kind, place.buffer, f"&{place}", value)

    def _atomic(self, kind: str, buffer: ArrayVariable, *operands: str) -> str:
        template = self.atomics[f"{kind}.{buffer.element}"]
        space = self.spaces.get(buffer.space, "")
        return self.fill(template, buffer.element, *operands, space=space)

    def compare_exchange(self, place: Place, old: str, new: str, seen: str) -> list[str]:
        """A loop's last statements: store `new` and break if the place holds the bits of `old`.

        Otherwise they assign what it holds to the variable `old`. `seen` is a name to use.
        """
        element = place.buffer.element
        bits = integer(element.bits)
        pointer, plain = f"&{place}", place.buffer._replace(element=bits, is_coherent=False)
        if element != bits or place.buffer.is_coherent:
            pointer = f"({self.pointer(plain, self.scalar_type(bits))}){pointer}"
        expected, desired = (self.cast("bitcast", x, element, bits) for x in (old, new))
        if bits.bits < 32:
            found = f"wf_cas_{bits}_{place.buffer.space}({pointer}, {expected}, {desired})"
        else:
            found = self._atomic("cas", plain, pointer, expected, desired)
        return [
            self.let(seen, self.scalar_type(bits), found),
            f"if ({seen} == {term(expected)}) break;",
            f"{old} = {self.cast('bitcast', seen, bits, element)};",
        ]

    # Definitions.

    @cached_property
    def definitions(self) -> dict[str, str]:
        return self.define()

    def define(self) -> dict[str, str]:
        """What to put ahead of a text that has a word, by the word."""
        definitions = self.arithmetic_definitions()
        for name, type_ in self.types.items():
            size = int(name.lstrip("bsif")) // 8
            for count in (x for x in (2, 4, 8, 16) if 0 < x * size <= VECTOR_BYTES):
                alignment = self.aligned.format(size * count)
                definitions[f"wf_{name}x{count}"] = (
                    f"struct {alignment} wf_{name}x{count} {{ {type_} at[{count}]; }};"
                )
        if self.has_atomic("cas", i32):
            for element in (i8, i16):
                for space in ("global", "shared"):
                    name = f"wf_cas_{element}_{space}"
                    definitions[name] = self._narrow_exchange(ArrayVariable(name, element, space))
        return definitions

    def _narrow_exchange(self, buffer: ArrayVariable) -> str:
        """Compare and swap part of the aligned word around it, in little-endian memory."""
        part, word = self.scalar_type(buffer.element), self.scalar_type(i32)
        bytes_, words = (self.pointer(buffer, x) for x in (self.scalar_type(i8), word))
        found = self._atomic("cas", buffer._replace(element=i32), "word", "before", "after")
        body = [
            f"const {word} offset = ({word})(({self.scalar_type(i64)})p & 3), shift = offset * 8;",
            f"{words} word = ({words})(({bytes_})p - offset);",
            f"{word} before = ({word})expected << shift;",
            *self.endless_loop(
                [
                    f"const {word} after = before ^ (({word})(expected ^ desired) << shift);",
                    f"const {word} seen = {found};",
                    f"const {part} old = ({part})(seen >> shift);",
                    "if (seen == before || old != expected) return old;",
                    "before = seen;",
                ]
            ),
        ]
        parameters = {"p": self.pointer(buffer, part), "expected": part, "desired": part}
        return "\n".join(self.function(buffer.name, parameters, part, body))
