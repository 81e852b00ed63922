"""`warpfold cache`."""

import contextlib
import os
from typing import Annotated

import typer

from warpfold.cli.streams import BAD_USAGE, give_up, writing_output
from warpfold.cli.text import printable
from warpfold.runtime import disk_cache


def cache(
    clear: Annotated[
        bool, typer.Option("--clear", help="Remove the kernels first. Other files stay.")
    ] = False,
) -> None:
    """Show the cache of compiled kernels on disk, or clear it."""
    try:
        limit, directory = disk_cache.limit(), os.path.abspath(disk_cache.directory())
        if clear:
            _clear()
        entries = disk_cache.entries()
    except ValueError as error:
        give_up(str(error), BAD_USAGE)
    except OSError as error:
        give_up(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    with writing_output():
        print(f"directory  {printable(directory)}")
        print(f"kernels    {len(entries)}")
        print(f"size       {sum(entry.size for entry in entries) / 2**20:.2f} MiB")
        print(f"limit      {limit >> 20} MiB")


def _clear() -> None:
    """Removes all that it can before it reports a failure."""
    failures = []
    for entry in disk_cache.entries():
        try:
            with contextlib.suppress(FileNotFoundError):
                os.remove(entry.path)
        except OSError as error:
            failures.append(error)
    if failures:
        raise failures[0]
