"""`warpfold stats`: its arguments, what it prints where, and its exit status."""

import contextlib
import itertools
import shutil
import sys
import time
from collections.abc import Iterable
from typing import Annotated

import typer

from warpfold.cli.json_report import json_text
from warpfold.cli.progress import progress_bar
from warpfold.cli.report import report_file
from warpfold.cli.table import table_lines
from warpfold.cli.text import printable

_FAILURE, _BAD_USAGE = 1, 2
_SECONDS_WITHOUT_BAR = 0.5


def stats(
    files: Annotated[
        list[str], typer.Argument(metavar="FILE", help=".npy, .npz or .safetensors files.")
    ],
    axis: Annotated[
        list[str] | None,
        typer.Option(
            metavar="AXES", help="The axes to reduce, as in NumPy: 0, -1 or 0,2,3. By default, all."
        ),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, in full precision.")] = False,
) -> None:
    """Show each array's shape, dtype, min, max, mean, std, and NaN and inf counts.

    NaN is skipped, infinities count as values, and std is the population's.
    """
    axes = _parse_axes(axis) if axis else None
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else None
    bar_time = time.monotonic() + _SECONDS_WITHOUT_BAR
    reports, has_failed = [], False
    separator: list[str] = []
    for path in files:
        with progress_bar(path, not_before=bar_time) as advance:
            report = report_file(path, axes, advance)
        if as_json:
            reports.append(report)
        elif report.has_figures or not report.errors:
            _print(itertools.chain(separator, table_lines(report, width)))
            separator = [""]
        for error in report.errors:
            _complain(f"{path}: {error}")
            has_failed = True
    if as_json:
        _print([json_text(reports)])
    if has_failed:
        raise typer.Exit(_FAILURE)


def _parse_axes(values: list[str]) -> tuple[int, ...]:
    text = ",".join(values)
    try:
        return tuple(int(item) for item in text.split(","))
    except ValueError:
        _complain(f"--axis takes integers separated by commas, such as 0,-1, not '{text}'")
        raise typer.Exit(_BAD_USAGE) from None


def _print(lines: Iterable[str]) -> None:
    try:
        sys.stdout.writelines(f"{line}\n" for line in lines)
        sys.stdout.flush()
    except OSError as error:
        if not isinstance(error, BrokenPipeError):
            _complain(f"cannot write the output: {error.strerror}")
        # Left open, it would be flushed again on exit, and Python would report that failure.
        with contextlib.suppress(OSError):
            sys.stdout.close()
        raise typer.Exit(_FAILURE) from None


def _complain(message: str) -> None:
    print(f"warpfold: {printable(message)}", file=sys.stderr)
