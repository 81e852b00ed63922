"""Damaged text is either read, or refused with its place. Nothing else may happen.

For a longer campaign, set WARPFOLD_FUZZ_ROUNDS. A round takes about a second.
"""

import os
import re
from pathlib import Path

import pytest
from support.mlir_tools import mlir_opt, needs_mlir
from support.mutants import Mutator

from warpfold.ir.location import LocatedError
from warpfold.ir.parser import parse

ROUNDS = int(os.environ.get("WARPFOLD_FUZZ_ROUNDS", "2"))
MUTANTS_IN_A_ROUND = 500


def programs():
    """The valid examples, with each function at the top of a file as a program of its own."""
    for path in sorted((Path(__file__).parent / "valid").glob("*.mlir")):
        text = re.sub(r"(?m)^ *//.*\n", "", path.read_text(encoding="utf-8"))
        function = re.compile(r"(?ms)^func\.func @.*?^}\n")
        shared = function.sub("", text)
        yield from [shared + x for x in function.findall(text)] or [text]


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
