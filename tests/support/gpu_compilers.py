"""The makers' compilers that run with no GPU. Each function raises if its text is refused."""

import pathlib
import shutil
import subprocess
import tempfile

from support.gpus import lacking
from warpfold.devices.nvrtc import header_folders

CLANG = "clang-22"
#: Declares Metal's library with OpenCL's address spaces.
METAL_SPACES = pathlib.Path(__file__).parent / "stand_in/address_spaces"


def _run(tool, *arguments, text=None):
    if not shutil.which(tool):
        lacking(f"needs {tool}")
    done = subprocess.run([tool, *arguments], input=text, capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stderr[:4000]
    return done.stdout


def nvrtc(text, architecture):
    """The PTX, and what ptxas reports as it makes machine code of it."""
    try:
        from cuda.bindings import nvrtc as api

        _, program = api.nvrtcCreateProgram(text.encode(), b"kernels.cu", 0, [], [])
    except (ImportError, RuntimeError) as error:
        lacking(f"needs NVRTC: {error}")
    headers = (f"-I{folder}" for folder in header_folders())
    options = [f"-arch={architecture}", *headers, "--ptxas-options=-v", "--no-cache"]
    (status,) = api.nvrtcCompileProgram(program, len(options), [x.encode() for x in options])

    def fetch(size_of, get):
        buffer = bytes(size_of(program)[1])
        get(program, buffer)
        return buffer.decode().rstrip("\0")

    log = fetch(api.nvrtcGetProgramLogSize, api.nvrtcGetProgramLog)
    assert status == api.nvrtcResult.NVRTC_SUCCESS, log[:4000]
    ptx = fetch(api.nvrtcGetPTXSize, api.nvrtcGetPTX)
    api.nvrtcDestroyProgram(program)
    return ptx, log


def nvcc(text, *architectures):
    """Compiles the host's side too, as a user's build would."""
    with tempfile.TemporaryDirectory() as folder:
        pathlib.Path(folder, "kernels.cu").write_text(text)
        targets = (f"-gencode=arch=compute_{x[3:]},code={x}" for x in architectures)
        _run("nvcc", "-c", *targets, f"{folder}/kernels.cu", "-o", f"{folder}/kernels.o")


def clang_hip(text, architecture):
    """The assembly."""
    alone = ("--cuda-device-only", "-nogpuinc", "-nogpulib", f"--offload-arch={architecture}")
    return _run(CLANG, "-x", "hip", *alone, "-O2", "-S", "-o", "-", "-", text=text)


def clang_metal(text):
    """Checks only types and address spaces: there is no Metal compiler for Linux."""
    language = ("-x", "clcpp", "-cl-std=clc++2021", "-cl-no-stdinc", "-target", "spir64")
    _run(CLANG, *language, "-fsyntax-only", "-w", f"-I{METAL_SPACES}", "-", text=text)
