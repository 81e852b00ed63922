"""What only a real process shows: terminals, pipes, signals, memory and imports."""

import os
import re
import signal
import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import save_file

from warpfold import __version__
from warpfold.cli.report import report_file

COMMAND = [sys.executable, "-m", "warpfold.cli"]
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs sparse files and /proc")


def sparse_file(path, elements):
    np.lib.format.open_memmap(path, "w+", np.float64, (1, elements))


def test_version():
    assert subprocess.check_output([*COMMAND, "--version"]) == f"warpfold {__version__}\n".encode()


def test_the_library_does_not_import_the_command():
    code = "import sys, warpfold; print({'warpfold.cli', 'typer', 'rich'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_bfloat16_loads_in_a_fresh_process():
    save_file({"x": np.array([1, 3], ml_dtypes.bfloat16)}, "x.safetensors")
    table = subprocess.check_output([*COMMAND, "stats", "x.safetensors"], text=True)
    assert table.splitlines()[-1].split() == ["x", "2", "bfloat16", "1", "3", "2", "1", "0", "0"]


def test_progress_advances_within_one_row(piece_size):
    piece_size(100)
    np.save("x.npy", np.zeros((1, 400)))
    fractions = []
    report_file("x.npy", None, fractions.append)
    assert fractions == [0.25] * 4


@on_linux
def test_a_closed_pipe_ends_quietly():
    np.save("x.npy", [1.0, 3.0])
    reader, writer = os.pipe()
    os.close(reader)
    result = subprocess.run([*COMMAND, "stats", "x.npy"], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (result.returncode, result.stderr) == (1, b"")


@on_linux
def test_a_full_disk_gets_one_line():
    np.save("x.npy", [1.0, 3.0])
    with open("/dev/full", "w") as full:
        result = subprocess.run([*COMMAND, "stats", "x.npy"], stdout=full, stderr=subprocess.PIPE)
    assert result.returncode == 1
    assert result.stderr == b"warpfold: cannot write the output: No space left on device\n"


@on_linux
def test_a_huge_file_shows_a_bar_in_bounded_memory_until_ctrl_c():
    import pty

    sparse_file("[red]x.npy", 1 << 33)
    screen, terminal = pty.openpty()
    with subprocess.Popen(
        [*COMMAND, "stats", "[red]x.npy"],
        stdout=terminal,
        stderr=terminal,
        env=os.environ | {"TERM": "xterm"},
        # A shell's background job passes on an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        os.close(terminal)
        shown = b""
        while not re.search(rb" [2-9]%", shown):  # Over 1 GiB has been read.
            shown += os.read(screen, 4096)
        with open(f"/proc/{process.pid}/status") as status:
            peak_kib = int(re.search(r"VmHWM:\s*(\d+)", status.read())[1])
        process.send_signal(signal.SIGINT)
        with pytest.raises(OSError):  # Reading fails once the process has closed the terminal.
            while True:
                shown += os.read(screen, 4096)
    os.close(screen)
    os.remove("[red]x.npy")
    assert process.returncode == 130
    assert peak_kib < 600 * 1024
    assert b"[red]x.npy" in shown
    assert b"Traceback" not in shown
    assert shown.rindex(b"\x1b[?25h") > shown.rindex(b"\x1b[?25l")  # The cursor is back.
