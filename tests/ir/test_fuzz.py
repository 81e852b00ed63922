"""Damaged text is either read, or refused with its place. Nothing else may happen.

For a longer campaign, set WARPFOLD_FUZZ_ROUNDS. A round takes about a second.
"""

import os
import random
import re
from pathlib import Path

import pytest
from mlir_tools import mlir_opt, needs_mlir

from warpfold.ir.location import LocatedError
from warpfold.ir.parser import parse

ROUNDS = int(os.environ.get("WARPFOLD_FUZZ_ROUNDS", "2"))
MUTANTS_IN_A_ROUND = 500

TOKEN = re.compile(r'"[^"\n]*"|[%@^#!]?[\w.$]+|->|\s+|.')
NUMBERS = ["0", "1", "-1", "3", "65", "0.5", "1e999", "0x7FC1", str(1 << 63), "9" * 200, "?"]
TYPES = [
    *("i1", "i4", "si8", "index", "f16", "f64", "vector<f32>", "vector<2x2xindex>", "memref<f32>"),
    *("memref<*xf32>", "memref<?xvector<2xi8>>", "tensor<2xf32>", "() -> ()", "!gpu.async.token"),
    '!gpu.mma_matrix<16x16xf16, "COp">',
]
ATTRIBUTES = ["unit", "true", '""', "[]", "[[1]]", "{}", "@a", "array<i32>", "dense<1>", "f32"]


def programs():
    """The valid examples, with each function at the top of a file as a program of its own."""
    for path in sorted((Path(__file__).parent / "valid").glob("*.mlir")):
        text = re.sub(r"(?m)^ *//.*\n", "", path.read_text(encoding="utf-8"))
        function = re.compile(r"(?ms)^func\.func @.*?^}\n")
        shared = function.sub("", text)
        yield from [shared + x for x in function.findall(text)] or [text]


def kind_of(token):
    if re.fullmatch(r"[su]?i\d+|b?f\d+|index|!\w+", token):
        return "type"
    if token[0].isalpha():
        return "op" if "." in token else "word"
    return "number" if token[0].isdigit() else token[0]


class Mutator:
    def __init__(self, texts, seed):
        self.texts, self.random = texts, random.Random(seed)
        self.tokens = {"type": TYPES.copy(), "number": NUMBERS.copy()}
        for token in sorted({token for text in texts for token in TOKEN.findall(text)}):
            self.tokens.setdefault(kind_of(token), []).append(token)

    def mutant(self):
        text = self.random.choice(self.texts)
        changes = [self.rearrange, self.substitute, self.substitute, self.retype, self.corrupt]
        for _ in range(self.random.choice([1, 1, 1, 2, 3])):
            text = self.random.choice(changes)(text or " ")
        return text

    def rearrange(self, text):
        """Delete, repeat or swap tokens or lines."""
        pieces = self.random.choice([TOKEN.findall(text), text.splitlines(keepends=True)])
        a, b = (self.random.randrange(len(pieces)) for _ in range(2))
        pieces[a], pieces[b] = self.random.choice(
            [(pieces[a], ""), (pieces[a], pieces[b] * 2), (pieces[b], pieces[a])]
        )
        return "".join(pieces)

    def substitute(self, text):
        """Put another token of its kind, or an attribute's value, in the place of one."""
        tokens = TOKEN.findall(text)
        at = self.random.choice([at for at, x in enumerate(tokens) if x[-1].isalnum()] or [0])
        kind = kind_of(tokens[at])
        local = [token for token in tokens if kind_of(token) == kind]
        choices = self.random.choice([local, local, self.tokens.get(kind, local), ATTRIBUTES])
        tokens[at] = self.random.choice(choices)
        return "".join(tokens)

    def retype(self, text):
        """Change a type everywhere, so that the text still reads and the verifier must judge it."""
        types = re.findall(r"\w+<[^<>]*>|[if]\d+|index", text) or ["f32"]
        return text.replace(self.random.choice(types), self.random.choice(TYPES + types))

    def corrupt(self, text):
        """Cut the text short, or put random bytes in it."""
        at = self.random.randrange(len(text))
        junk = self.random.randbytes(self.random.randint(1, 3)).decode(errors="surrogateescape")
        return self.random.choice([text[:at], text[:at] + junk + text[at + 1 :]])


def printed_or_refused(text):
    """Our print of the text, or None if it is refused as it should be."""
    try:
        module = parse(text, "mutant.mlir")
    except LocatedError as error:
        assert re.match(r"mutant\.mlir:\d+:\d+: \S", str(error))
        return None
    printed = str(module)
    assert str(parse(printed)) == printed
    return printed


def fuzz(texts, seed):
    mutator, accepted = Mutator(texts, seed), 0
    for _ in range(MUTANTS_IN_A_ROUND):
        text = mutator.mutant()
        try:
            accepted += printed_or_refused(text) is not None
        except Exception as error:
            error.add_note(ascii(text).replace("\\n", "\n"))
            raise
    # Otherwise the mutants are too mild or too wild to show much.
    assert 0.02 < accepted / MUTANTS_IN_A_ROUND < 0.5


@pytest.mark.parametrize("seed", range(ROUNDS))
def test_damaged_custom_form(seed):
    fuzz(list(programs()), seed)


@pytest.fixture(scope="module")
def generic_programs():
    separator = "// -----\n"
    flags = ("--split-input-file", "--allow-unregistered-dialect", "--mlir-print-op-generic")
    return mlir_opt(separator.join(programs()), *flags).split(separator)


@needs_mlir
@pytest.mark.parametrize("seed", range(ROUNDS))
def test_damaged_generic_form(generic_programs, seed):
    fuzz(generic_programs, seed)
