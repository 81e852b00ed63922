"""A progress bar for long work."""

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn
from rich.table import Column

from warpfold.cli.text import printable


@contextmanager
def progress_bar(path: str, not_before: float) -> Iterator[Callable[[float], None]]:
    """Gives a function to call with each further fraction of the file that is done.

    The bar shows only on a terminal, once `time.monotonic()` has passed `not_before`.
    """
    if not sys.stderr.isatty():
        yield lambda fraction: None
        return
    progress = Progress(
        TextColumn(
            "{task.description}", markup=False, table_column=Column(no_wrap=True, max_width=40)
        ),
        BarColumn(),
        TaskProgressColumn(),
        TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )
    task = progress.add_task(printable(os.path.basename(path)), total=1)

    def advance(fraction: float) -> None:
        progress.advance(task, fraction)
        if time.monotonic() >= not_before:
            progress.start()

    try:
        yield advance
    finally:
        progress.live.stop()
