"""Each rule of the IR, broken by a case in `invalid/`.

A `.mlir` file there holds programs between `// -----` lines. In each, a comment `// error: TEXT`
comes before the line that we must refuse, with TEXT in the message. MLIR must refuse the program
too, unless it has a comment `// MLIR accepts: WHY WE DO NOT`.

A `.py` file there holds `CASES` that text cannot express: pairs of TEXT and a function that builds
ops into the body of a function.
"""

import ast
import functools
import re
import runpy
import subprocess
import traceback
from pathlib import Path
from typing import NamedTuple

import pytest
from support.mlir_tools import MLIR_OPT, needs_mlir

import warpfold.ir
from warpfold.ir import build
from warpfold.ir.dialects import func
from warpfold.ir.location import LocatedError
from warpfold.ir.parser import parse
from warpfold.ir.verifier import verify

INVALID = Path(__file__).parent / "invalid"
SEPARATOR = "// -----\n"


class Case(NamedTuple):
    id: str
    text: str
    message: str
    line: int


def read_cases(path):
    first_line = 1
    for text in path.read_text(encoding="utf-8").split(SEPARATOR):
        (comment,) = re.finditer(r"// error: (.+)", text)
        line = text.count("\n", 0, comment.start()) + 2
        yield Case(f"{path.name}:{first_line + line - 1}", text, comment[1], line)
        first_line += text.count("\n") + 1


TEXT_CASES = [case for path in sorted(INVALID.glob("*.mlir")) for case in read_cases(path)]
BUILT_CASES = [x for path in sorted(INVALID.glob("*.py")) for x in runpy.run_path(path)["CASES"]]


@functools.cache
def refusal(program):
    """The error for MLIR text, or for a function that builds ops. None if there is no error."""
    try:
        if isinstance(program, str):
            parse(program)
        else:
            function = func.FuncOp("broken", [])
            with build.at_end_of(function.body):
                program()
                build.emit(func.ReturnOp())
            verify(function)
    except LocatedError as error:
        return error
    return None


@pytest.mark.parametrize("case", TEXT_CASES, ids=lambda case: case.id)
def test_text_is_refused_at_its_line(case):
    error = refusal(case.text)
    assert error is not None
    assert case.message in error.message
    assert error.location.line == case.line


@pytest.mark.parametrize(("message", "body"), BUILT_CASES, ids=[x for x, _ in BUILT_CASES])
def test_built_ops_are_refused(message, body):
    assert message in str(refusal(body))


def requirements():
    """Each call of `require`, or of a function such as `require_kind`, as its file and lines."""
    for path in sorted(Path(warpfold.ir.__file__).parent.rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Call):
                name = getattr(node.func, "attr", None) or getattr(node.func, "id", "")
                if re.fullmatch(r"_?require(_\w+)?", name):
                    yield str(path), range(node.lineno, node.end_lineno + 1)


def test_every_requirement_is_broken_by_some_case():
    programs = [case.text for case in TEXT_CASES] + [body for _, body in BUILT_CASES]
    failed = {
        (frame.f_code.co_filename, line)
        for error in filter(None, map(refusal, programs))
        for frame, line in traceback.walk_tb(error.__traceback__)
    }
    is_broken = {
        f"{path}:{lines[0]}": any((path, line) in failed for line in lines)
        for path, lines in requirements()
    }
    assert is_broken
    unbroken = [place for place, verdict in is_broken.items() if not verdict]
    assert not unbroken, "no case breaks:\n" + "\n".join(unbroken)


@needs_mlir
def test_mlir_agrees_except_where_a_case_says_that_it_accepts():
    done = subprocess.run(
        [MLIR_OPT, "--split-input-file", "--allow-unregistered-dialect"],
        input=SEPARATOR.join(case.text for case in TEXT_CASES),
        capture_output=True,
        encoding="utf-8",
        errors="replace",
    )
    # It prints nothing between the separators for a program that it refuses.
    outputs = done.stdout.split(SEPARATOR)
    assert len(outputs) == len(TEXT_CASES), done.stderr[-3000:]
    accepted = {case.id for case, text in zip(TEXT_CASES, outputs, strict=True) if text.strip()}
    assert accepted == {case.id for case in TEXT_CASES if "// MLIR accepts: " in case.text}
