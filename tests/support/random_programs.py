"""Seeded random functions that print what they compute, and do nothing undefined."""

import itertools
import math
import random

from warpfold.ir.literals import Literal, float_from_bits
from warpfold.ir.types import VectorType, bf16, f16, f32, f64, i1, index, integer, shaped

INTEGERS = [integer(bits) for bits in (1, 4, 8, 13, 16, 32, 48, 64)]
FLOATS = [f16, f32, f64]
SPECIAL_FLOATS = [0.0, -0.0, math.inf, -math.inf, math.nan, 0.5, -1.5, 2.5]


class Program:
    """One function. Its inputs are arguments, so that MLIR cannot fold it away."""

    def __init__(self, seed):
        self.random, self.name = random.Random(seed), f"@seed{seed}"
        self.shape = self.any_shape()
        self.element = self.random.choice(INTEGERS + FLOATS * 2 + [index])
        #: Each argument's name and type, and its value in two calls.
        self.inputs = []
        self.lines = []
        #: The line that made each value that is printed.
        self.printed = []
        self._values = {}
        self._numbers = itertools.count()

    def any_shape(self, lowest_rank=1, highest_rank=3):
        rank = self.random.randint(lowest_rank, highest_rank)
        return tuple(self.random.randint(1, 5 - max(rank - 1, 1)) for _ in range(rank))

    def any_number(self, element):
        if not element.is_float:
            half = 1 << element.bits - 1
            edges = [0, 1, -1, -half, half - 1]
            return self.random.choice(
                [*edges, *(self.random.randrange(-half, half) for _ in edges)]
            )
        if self.random.random() < 0.2:
            return self.random.choice(SPECIAL_FLOATS)
        if self.random.random() < 0.2:
            number = float_from_bits(self.random.getrandbits(element.bits), element)
            return math.nan if math.isnan(number) else number
        scale = 16 if element == bf16 else 256
        return self.random.randint(-8 * scale, 8 * scale) / scale

    def fresh(self, sigil="%"):
        return f"{sigil}v{next(self._numbers)}"

    def input(self, type_, number=None):
        """An argument whose elements come from `number`. It may differ between the calls."""
        number = number or (lambda: self.any_number(type_.element))

        def literal():
            numbers = tuple(number() for _ in range(math.prod(type_.shape)))
            return Literal(numbers if type_.shape else numbers[0], type_)

        first = literal()
        self.inputs.append((self.fresh(), type_, first, self.random.choice([first, literal()])))
        return self.inputs[-1][0]

    def between(self, low, high, type_=index):
        return self.input(type_, lambda: self.random.randint(low, high))

    def value(self, type_):
        """Something that was computed earlier, or else an input."""
        known = self._values.get(type_)
        return (
            self.random.choice(known) if known and self.random.random() < 0.6 else self.input(type_)
        )

    def mask(self, shape):
        return self.input(VectorType(shape, i1))

    def emit(self, text):
        name = self.fresh()
        self.lines.append(f"{name} = {text}")
        return name

    def show(self, text, *types):
        """Emit an op, and print its results."""
        names = [self.fresh() for _ in types]
        self.lines.append(f"{', '.join(names)} = {text}")
        for name, type_ in zip(names, types, strict=True):
            self.print(name, type_, text)

    def print(self, name, type_, origin):
        self._values.setdefault(type_, []).append(name)
        self.lines.append(f"vector.print {name} : {type_}")
        self.printed.append(origin)

    def vector(self, shape=None, element=None):
        return VectorType(self.shape if shape is None else shape, element or self.element)

    def number_type(self, element=None):
        """Mostly a vector, and sometimes a scalar."""
        return shaped(self.random.choice([self.shape, self.shape, ()]), element or self.element)

    def definition(self):
        arguments = ", ".join(f"{name}: {type_}" for name, type_, *_ in self.inputs)
        return "\n".join([f"func.func {self.name}({arguments}) {{", *self.lines, "return\n}\n"])

    def _call(self, arguments):
        types = ", ".join(str(type_) for _, type_, *_ in self.inputs)
        return f"func.call {self.name}({', '.join(arguments)}) : ({types}) -> ()"

    def _constants(self):
        """The lines that make the inputs, and each input's name in the two calls."""
        lines, pairs = [], []
        for name, _, *literals in self.inputs:
            names = {x: f"{name}_{self.name[1:]}_{at}" for at, x in enumerate(map(str, literals))}
            lines += [f"{new} = arith.constant {text}" for text, new in names.items()]
            pairs.append([names[str(literal)] for literal in literals])
        return lines, pairs

    def calls_in_turn(self):
        lines, pairs = self._constants()
        return "\n".join([*lines, *(self._call([pair[at] for pair in pairs]) for at in (0, 1))])

    def calls_at_once(self):
        """One call in a kernel, where the second thread has `%second` set."""
        lines, pairs = self._constants()
        for (a, b), (_, type_, *_) in zip(pairs, self.inputs, strict=True):
            if a != b:
                lines.append(f"{a}_{b[1:]} = arith.select %second, {b}, {a} : {type_}")
        return "\n".join([*lines, self._call([a if a == b else f"{a}_{b[1:]}" for a, b in pairs])])
