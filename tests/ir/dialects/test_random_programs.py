"""Random programs print the same on our simulator and under mlir-runner.

For a longer campaign, set WARPFOLD_FUZZ_ROUNDS. A round takes a few seconds.
"""

import functools
import os

import pytest
from support.mlir_runner import compiled, main, simulated
from support.mlir_tools import mlir_opt, needs_mlir
from support.random_steps import random_program

from warpfold.ir.parser import parse

PROGRAMS_IN_A_ROUND = 40
each_round = pytest.mark.parametrize(
    "number", range(int(os.environ.get("WARPFOLD_FUZZ_ROUNDS", "2")))
)

LAUNCH = """%one = arith.constant 1 : index
%two = arith.constant 2 : index
gpu.launch blocks(%bx, %by, %bz) in (%gx = %one, %gy = %one, %gz = %one)
           threads(%tx, %ty, %tz) in (%sx = %two, %sy = %one, %sz = %one) {
%second = arith.cmpi eq, %tx, %one : index"""


def module(programs, lines):
    return "".join(program.definition() for program in programs) + main("\n".join(lines))


def labelled(output, labels):
    """Each line with the program, call and op it is from. A computed NaN may have either sign."""
    return sorted(zip(labels, output.replace("-nan", "nan").splitlines(), strict=True))


@functools.cache
def on_the_host(number):
    seeds = range(number * PROGRAMS_IN_A_ROUND, (number + 1) * PROGRAMS_IN_A_ROUND)
    programs = list(map(random_program, seeds))
    text = module(programs, [program.calls_in_turn() for program in programs])
    labels = [
        (p.name, call, op) for p in programs for call in (0, 1) for op in enumerate(p.printed)
    ]
    return programs, text, labels, labelled(simulated(text), labels)


@needs_mlir
@each_round
def test_mlir_prints_the_same_and_reads_our_print_as_the_same_program(number):
    _, text, labels, ours = on_the_host(number)
    assert ours == labelled(compiled(text), labels)
    assert mlir_opt(str(parse(text))) == mlir_opt(text)


@each_round
def test_two_threads_print_what_two_calls_do(number):
    programs, _, _, in_turn = on_the_host(number)
    text = module(programs, [LAUNCH, *(p.calls_at_once() for p in programs), "gpu.terminator }"])
    labels = [
        (p.name, call, op) for p in programs for op in enumerate(p.printed) for call in (0, 1)
    ]
    assert labelled(simulated(text), labels) == in_turn
