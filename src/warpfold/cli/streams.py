"""What all the commands share: how they write, complain and give up."""

import contextlib
import os
import sys
from collections.abc import Iterator
from typing import NoReturn

import typer

from warpfold.cli.text import printable

FAILURE, BAD_USAGE = 1, 2


def replace_closed_streams() -> None:
    """Python sets a standard stream to None if the process was started without it."""
    for name, mode in {"stdin": "r", "stdout": "w", "stderr": "w"}.items():
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115


def complain(message: str) -> None:
    print(f"warpfold: {printable(message)}", file=sys.stderr)


def give_up(message: str, status: int = FAILURE) -> NoReturn:
    complain(message)
    raise typer.Exit(status)


@contextlib.contextmanager
def writing_output() -> Iterator[None]:
    """Flushes standard output at the end, and exits if it cannot be written."""
    try:
        try:
            yield
        finally:
            sys.stdout.flush()
    except OSError as error:
        if not isinstance(error, BrokenPipeError):
            complain(f"cannot write the output: {error.strerror}")
        # Left open, it would be flushed again on exit, and Python would report that failure.
        with contextlib.suppress(OSError):
            sys.stdout.close()
        raise typer.Exit(FAILURE) from None
