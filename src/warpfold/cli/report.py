"""Measures every array of a file, and decides what is skipped and what is an error."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field

from warpfold.cli.figures import Figures
from warpfold.cli.formats import open_arrays
from warpfold.cli.formats.stored import BadFile, BadMember, Entry, StoredArray
from warpfold.cli.pieces import measure
from warpfold.cli.quantiles import kept_whole, quantiles_of
from warpfold.graph.dtypes import Array, Shape


@dataclass(frozen=True)
class ArrayReport:
    """Has either `figures`, or in `skipped` the reason for having none."""

    name: str
    shape: Shape
    dtype: str
    #: The reduced axes, none of them negative.
    axes: tuple[int, ...] = ()
    figures: Figures | None = None
    skipped: str | None = None
    #: One for each of the file's `shares`, in the shape of the figures.
    quantiles: Sequence[Array] = ()


@dataclass(frozen=True)
class FileReport:
    path: str
    #: The quantiles that were asked for, from 0 to 1.
    shares: Sequence[float] = ()
    arrays: list[ArrayReport] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)

    @property
    def has_figures(self) -> bool:
        return any(array.figures is not None for array in self.arrays)


def report_file(
    path: str,
    axes: tuple[int, ...] | None,
    advance: Callable[[float], None],
    shares: Sequence[float] = (),
) -> FileReport:
    """Measures a file's arrays. `advance` is called with each further fraction that is done."""
    report = FileReport(path, shares)
    try:
        with open_arrays(path) as entries:
            _add_entries(report, entries, axes, advance)
    except BadFile as error:
        report.errors.append(str(error))
    except OSError as error:
        report.errors.append(error.strerror or str(error))
    if report.arrays and not report.has_figures and not report.errors:
        reasons = dict.fromkeys(array.skipped or "" for array in report.arrays)
        report.errors.append("; ".join(reasons))
    return report


def _add_entries(
    report: FileReport,
    entries: list[Entry],
    axes: tuple[int, ...] | None,
    advance: Callable[[float], None],
) -> None:
    total = sum(x.size for x in entries if isinstance(x, StoredArray) and not _obstacle(x, axes))
    for entry in entries:
        if isinstance(entry, BadMember):
            report.errors.append(f"{entry.name}: {entry.cause}")
            continue
        try:
            report.arrays.append(
                _report_array(entry, axes, report.shares, lambda size: advance(size / total))
            )
        except BadFile as error:
            report.errors.append(f"{entry.name}: {error}")
        except MemoryError:
            report.errors.append(f"{entry.name}: its figures do not fit in memory")


def _report_array(
    array: StoredArray,
    axes: tuple[int, ...] | None,
    shares: Sequence[float],
    advance: Callable[[int], None],
) -> ArrayReport:
    if obstacle := _obstacle(array, axes):
        return ArrayReport(array.name, array.shape, array.dtype, skipped=obstacle)
    rank = len(array.shape)
    reduced = tuple(range(rank) if axes is None else sorted(axis % rank for axis in axes))
    with kept_whole(array) if shares else nullcontext(array) as kept:
        figures = measure(kept, reduced, advance)
        quantiles = quantiles_of(kept, shares, reduced) if shares else []
    return ArrayReport(array.name, array.shape, array.dtype, reduced, figures, quantiles=quantiles)


def _obstacle(array: StoredArray, axes: tuple[int, ...] | None) -> str | None:
    """Why an intact array cannot be measured, if it cannot."""
    if array.read is None:
        return f"dtype {array.dtype} is not supported" + (array.advice and f": {array.advice}")
    rank, seen = len(array.shape), set()
    for axis in axes or ():
        if not -rank <= axis < rank:
            return f"no axis {axis} in a {rank}-d array"
        if axis % rank in seen:
            return f"axis {axis % rank} of a {rank}-d array is given twice"
        seen.add(axis % rank)
    return None
