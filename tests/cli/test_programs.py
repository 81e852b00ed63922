"""Whole MLIR programs through `warpfold run`, `check` and `emit`.

A program in `programs/` gives its output in `// prints:` comments. For a longer campaign of
mutations, set WARPFOLD_FUZZ_ROUNDS.
"""

import os
import re
import signal
from pathlib import Path

import pytest
from support.mlir_tools import mlir_opt, needs_mlir
from support.mutants import Mutator
from typer.testing import CliRunner

from warpfold.cli.main import app
from warpfold.lower.stages import STAGES

PROGRAMS = sorted((Path(__file__).parent / "programs").glob("*.mlir"))
each_program = pytest.mark.parametrize("path", PROGRAMS, ids=lambda path: path.stem)


def warpfold(*arguments, text=None):
    data = text and text.encode(errors="surrogateescape")
    return CliRunner().invoke(app, list(map(str, arguments)), data, catch_exceptions=False)


def assert_prints_as_promised(result, path):
    assert (result.exit_code, result.stderr) == (0, "")
    lines = re.sub("0x[0-9a-f]+", "ADDRESS", result.stdout).splitlines()
    assert [line.rstrip() for line in lines] == re.findall("// prints: (.*)", path.read_text())


@each_program
@pytest.mark.parametrize("warp_size", [8, 32])
def test_run(path, warp_size):
    assert_prints_as_promised(warpfold("run", path, "--warp-size", warp_size), path)


@each_program
def test_check_is_silent(path):
    result = warpfold("check", path)
    assert (result.exit_code, result.output) == (0, "")


@needs_mlir
@each_program
@pytest.mark.parametrize("target", STAGES)
def test_what_is_emitted_is_mlir_that_does_the_same(path, target):
    text = mlir_opt(warpfold("emit", path, "--target", target, "--warp-size", 16).stdout)
    assert_prints_as_promised(warpfold("run", "-", "--warp-size", 16, text=text), path)


def test_emit_lowers_only_when_asked():
    path = PROGRAMS[0].with_stem("reduce_by_kind")
    assert "gpu.all_reduce" in warpfold("emit", path).stdout
    assert "gpu.all_reduce" not in warpfold("emit", path, "--target", "shuffles").stdout


class OutOfTime(BaseException):
    """A mutant may rightly run for ever."""


@pytest.fixture
def alarm():
    def ring(*_):
        raise OutOfTime

    before = signal.signal(signal.SIGVTALRM, ring)
    yield lambda seconds: signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    signal.signal(signal.SIGVTALRM, before)


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer")
@pytest.mark.parametrize("seed", range(int(os.environ.get("WARPFOLD_FUZZ_ROUNDS", "2"))))
def test_a_damaged_program_runs_or_is_refused_with_its_place(seed, alarm):
    mutator = Mutator([re.sub(r" *//.*\n", "", path.read_text()) for path in PROGRAMS], seed)
    statuses = set()
    for _ in range(400):
        text = mutator.mutant()
        try:
            alarm(1)
            result = warpfold("run", "-", text=text)
            alarm(0)
            assert result.exit_code == 0 or re.match(r"<stdin>:\d+:\d+: \S", result.stderr)
            statuses.add(result.exit_code)
        except OutOfTime:
            continue
        except Exception as error:
            error.add_note(ascii(text).replace("\\n", "\n"))
            raise
    assert statuses == {0, 1}
