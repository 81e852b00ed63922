"""`warpfold stats`: its arguments, what it prints where, and its exit status."""

import itertools
import math
import os
import shutil
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import Annotated

import typer

from warpfold.cli.formats.folders import files_in
from warpfold.cli.formats.stored import BadFile
from warpfold.cli.json_report import json_text
from warpfold.cli.progress import progress_bar
from warpfold.cli.report import FileReport, report_file
from warpfold.cli.streams import BAD_USAGE, FAILURE, complain, give_up, writing_output
from warpfold.cli.table import table_lines

_SECONDS_WITHOUT_BAR = 0.5


def stats(
    paths: Annotated[
        list[str],
        typer.Argument(
            metavar="PATH",
            help=".npy, .npz or .safetensors files, indexes of shards, or folders of them.",
        ),
    ],
    axis: Annotated[
        list[str] | None,
        typer.Option(
            metavar="AXES", help="The axes to reduce, as in NumPy: 0, -1 or 0,2,3. By default, all."
        ),
    ] = None,
    quantiles: Annotated[
        list[str] | None,
        typer.Option(metavar="SHARES", help="Exact quantiles to add, such as 0.01,0.5,0.99."),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, in full precision.")] = False,
) -> None:
    """Show each array's shape, dtype, min, max, mean, std, and NaN and inf counts.

    NaN is skipped, infinities count as values, and std is the population's.
    """
    axes = _parse_axes(axis) if axis else None
    shares = _parse_shares(quantiles) if quantiles else []
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else None
    reports, has_failed = [], False
    separator: list[str] = []
    for report in _reports(paths, axes, shares):
        if as_json:
            reports.append(report)
        elif report.has_figures or not report.errors:
            _print(itertools.chain(separator, table_lines(report, width)))
            separator = [""]
        for error in report.errors:
            complain(f"{report.path}: {error}")
            has_failed = True
    if as_json:
        _print([json_text(reports)])
    if has_failed:
        raise typer.Exit(FAILURE)


def _reports(
    paths: Sequence[str], axes: tuple[int, ...] | None, shares: Sequence[float]
) -> Iterator[FileReport]:
    bar_time = time.monotonic() + _SECONDS_WITHOUT_BAR
    for path in paths:
        try:
            files = files_in(path) if os.path.isdir(path) else [path]
        except BadFile as error:
            yield FileReport(path, errors=[str(error)])
            continue
        for file in files:
            with progress_bar(file, not_before=bar_time) as advance:
                report = report_file(file, axes, advance, shares)
            yield report


def _parse_axes(values: list[str]) -> tuple[int, ...]:
    text = ",".join(values)
    try:
        return tuple(int(item) for item in text.split(","))
    except ValueError:
        give_up(f"--axis takes integers separated by commas, such as 0,-1, not '{text}'", BAD_USAGE)


def _parse_shares(values: list[str]) -> list[float]:
    shares = []
    for item in ",".join(values).split(","):
        try:
            share = float(item)
        except ValueError:
            share = math.nan
        if not 0 <= share <= 1:
            wanted = "numbers from 0 to 1 separated by commas, such as 0.01,0.5"
            give_up(f"--quantiles takes {wanted}, not '{item}'", BAD_USAGE)
        shares.append(abs(share))
    return list(dict.fromkeys(shares))


def _print(lines: Iterable[str]) -> None:
    with writing_output():
        sys.stdout.writelines(f"{line}\n" for line in lines)
