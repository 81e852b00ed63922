"""The `warpfold` command and its list of subcommands."""

from typing import Annotated

import typer

from warpfold import __version__
from warpfold.cli import mlir
from warpfold.cli.cache import cache
from warpfold.cli.devices import devices
from warpfold.cli.stats import stats
from warpfold.cli.streams import replace_closed_streams

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
app.command()(stats)
app.command()(mlir.run)
app.command()(mlir.check)
app.command(cls=mlir.EmitCommand)(mlir.emit)
app.command()(devices)
app.command()(cache)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        print(f"warpfold {__version__}")
        raise typer.Exit


@app.callback()
def main(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Fused, accurate reductions over arrays, and a simulator for GPU kernels in MLIR."""
    replace_closed_streams()
