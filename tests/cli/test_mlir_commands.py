"""`warpfold run`, `check` and `emit` on awkward input, and with awkward places to write to."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from warpfold.cli import programs
from warpfold.cli.main import app
from warpfold.ir import limits
from warpfold.lower.stages import STAGES

COMMAND = [sys.executable, "-m", "warpfold.cli"]
each_command = pytest.mark.parametrize("command", ["run", "check", "emit"])
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs terminals and signals")

ENDLESS = r"""%c1 = arith.constant 1 : index
%far = arith.constant 1000000000000 : index
scf.for %i = %c1 to %far step %c1 { vector.print str "\1B[2J\tx\n" }"""


def warpfold(*arguments):
    return CliRunner().invoke(app, arguments, catch_exceptions=False)


def write_main(body):
    Path("a.mlir").write_text(f"func.func @main() {{\n{body}\nreturn\n}}\n")


def assert_fails(result, stderr, status=1):
    assert (result.exit_code, result.stdout, result.stderr) == (status, "", stderr)


@each_command
def test_malformed_text_gets_its_line_and_a_caret(command):
    write_main("  linalg.fill")
    message = "the op 'linalg.fill' is unknown or not supported"
    assert_fails(warpfold(command, "a.mlir"), f"a.mlir:2:3: {message}\n  linalg.fill\n  ^\n")


@each_command
def test_files_that_cannot_be_read(command):
    os.mkdir("folder")
    Path("large").write_bytes(b" " * (limits.TEXT_BYTES + 1))
    Path("latin").write_bytes(b"\xef\xbb\xbf\n// caf\xe9\n")
    assert_fails(warpfold(command, "no\x1b"), "warpfold: no\\x1b: No such file or directory\n")
    assert_fails(warpfold(command, "folder"), "warpfold: folder: Is a directory\n")
    message = "the text is longer than the limit of 16 MiB"
    assert_fails(warpfold(command, "large"), f"warpfold: large: {message}\n")
    message = "the text is not UTF-8\n// caf\ufffd\n      ^"
    assert_fails(warpfold(command, "latin"), f"latin:2:7: {message}\n")


def test_byte_order_mark_and_crlf_are_ordinary():
    write_main('vector.print str "hello"')
    text = Path("a.mlir").read_bytes()
    Path("a.mlir").write_bytes(b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n"))
    assert warpfold("run", "a.mlir").stdout == "hello"


@pytest.mark.parametrize(
    "arguments", ["run --device tpu", "run --warp-size 5", "emit --warp-size 0", "emit --target x"]
)
def test_bad_usage_names_the_choices(arguments):
    result = warpfold(*arguments.split(), "missing.mlir")
    assert result.exit_code == 2
    assert result.stderr.startswith(f"warpfold: {arguments.split()[1]} cannot be ")


def test_a_schedule_shuffles_what_workgroups_print():
    write_main(
        """%c1 = arith.constant 1 : index
        %c9 = arith.constant 9 : index
        gpu.launch blocks(%bx, %by, %bz) in (%gx = %c9, %gy = %c1, %gz = %c1)
                   threads(%tx, %ty, %tz) in (%sx = %c1, %sy = %c1, %sz = %c1) {
          gpu.printf "%ld", %bx : index
          gpu.terminator
        }"""
    )
    first, again, other = (warpfold("run", "a.mlir", "--schedule", x).stdout for x in "001")
    assert first == again != other
    assert "".join(sorted(first)) == warpfold("run", "a.mlir").stdout == "012345678"


@pytest.mark.parametrize("arguments", ["--schedule -1", "--schedule 1 --device opencl"])
def test_a_schedule_needs_a_seed_and_the_simulator(arguments):
    result = warpfold("run", "missing.mlir", *arguments.split())
    assert (result.exit_code, result.stderr[:21]) == (2, "warpfold: --schedule ")


def test_help_lists_the_targets():
    shown = " ".join(warpfold("emit", "--help").stdout.split())
    assert all(f"{name} - {meaning}" in shown for name, meaning in STAGES.items())


def test_entries():
    Path("a.mlir").write_text(
        """func.func @pair() -> (i32, f64) {
          %a = arith.constant -7 : i32
          %b = arith.constant 0.25 : f64
          return %a, %b : i32, f64
        }
        func.func @takes(%x: f32) { return }
        func.func private @declared()"""
    )
    assert warpfold("run", "a.mlir", "--entry", "pair").stdout == "-7\n2.500000e-01\n"
    for entry, message in [
        ("takes", "a.mlir:6:9: the entry must take no arguments"),
        ("main", "a.mlir:1:1: there is no function @main to run"),
        ("declared", "a.mlir:1:1: there is no function @declared with a body"),
    ]:
        result = warpfold("run", "a.mlir", "--entry", entry)
        assert (result.exit_code, result.stderr[: len(message)]) == (1, message)


def test_a_fault_keeps_the_output_before_it_and_escapes_its_message():
    write_main('vector.print str "\\1B\\FF"\n%no = arith.constant false\ncf.assert %no, "\\1B[2J"')
    result = warpfold("run", "a.mlir")
    assert (result.exit_code, result.stdout_bytes) == (1, b"\x1b\xff")
    assert result.stderr.startswith("a.mlir:4:1: assertion failed in the host: \\x1b[2J\n")


def test_endless_recursion_is_a_located_error():
    write_main("scf.execute_region {\ncf.br ^b\n^b: func.call @main() : () -> ()\nscf.yield }")
    result = warpfold("run", "a.mlir")
    assert result.exit_code == 1
    assert "calls and regions nest deeper than the limit" in result.stderr


def test_a_refused_lowering_is_a_located_error():
    write_main(
        """%c1 = arith.constant 1 : index
        gpu.launch blocks(%a, %b, %c) in (%d = %c1, %e = %c1, %f = %c1)
                   threads(%g, %h, %i) in (%j = %c1, %k = %c1, %l = %c1) {
          %x = arith.constant 1 : i32
          %y = gpu.subgroup_reduce add %x cluster(size = 8) : (i32) -> i32
          gpu.terminator
        }"""
    )
    result = warpfold("emit", "a.mlir", "--target", "shuffles", "--warp-size", "4")
    assert (result.exit_code, result.stdout, result.stderr[:12]) == (1, "", "a.mlir:6:16:")


def test_running_out_of_memory_gets_one_line(monkeypatch):
    write_main("")
    monkeypatch.setattr(programs.host_programs, "call", lambda *_, **__: bytearray(1 << 62))
    assert_fails(warpfold("run", "a.mlir"), "warpfold: a.mlir: out of memory\n")


def test_other_commands_start_without_the_ir():
    code = "import sys, warpfold.cli.main; print([x for x in sys.modules if 'warpfold.ir' in x])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"


@on_linux
def test_a_closed_pipe_ends_a_program_quietly():
    write_main(ENDLESS)
    reader, writer = os.pipe()
    os.close(reader)
    result = subprocess.run([*COMMAND, "run", "a.mlir"], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (result.returncode, result.stderr) == (1, b"")


@on_linux
def test_a_terminal_gets_escapes_until_ctrl_c():
    import pty

    write_main(ENDLESS)
    screen, terminal = pty.openpty()
    with subprocess.Popen(
        [*COMMAND, "run", "a.mlir"],
        stdout=terminal,
        stderr=subprocess.PIPE,
        # A shell's background job passes on an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        os.close(terminal)
        shown = os.read(screen, 4096)
        process.send_signal(signal.SIGINT)
        with pytest.raises(OSError):  # Reading fails once the process has closed the terminal.
            while True:
                shown += os.read(screen, 4096)
        assert (process.wait(), process.stderr.read()) == (130, b"")
    os.close(screen)
    assert shown.startswith(b"\\x1b[2J\tx\r\n")


@on_linux
def test_standard_streams_may_be_closed():
    shell = ["sh", "-c", '"$@" <&- >&-', "sh"]
    result = subprocess.run([*shell, *COMMAND, "emit", "-"], stderr=subprocess.PIPE)
    assert (result.returncode, result.stderr) == (0, b"")
