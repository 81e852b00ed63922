"""MLIR's own tools, as the judge of the text that we read and print."""

import os
import shutil
import subprocess

import pytest

MLIR_OPT = "mlir-opt-22"

# CI installs the tools, so there a missing one is a failure.
needs_mlir = pytest.mark.skipif(
    not shutil.which(MLIR_OPT) and not os.environ.get("CI"), reason=f"needs {MLIR_OPT}"
)


def mlir_opt(text: str, *flags: str) -> str:
    """What mlir-opt prints for `text`, which it must accept without a diagnostic."""
    done = subprocess.run([MLIR_OPT, *flags], input=text, capture_output=True, encoding="utf-8")
    assert (done.returncode, done.stderr) == (0, ""), done.stderr
    return done.stdout
