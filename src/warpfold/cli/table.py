"""A file's report as lines of plain text.

Rich's Table would cut or fold figures to fit, and is slow on the many rows that `--axis` gives.
"""

import itertools
from collections.abc import Iterable, Iterator, Sequence

from rich.cells import cell_len

from warpfold.cli.report import ArrayReport, FileReport
from warpfold.cli.text import printable

_LABELS = ("name", "shape", "dtype")
_GAP = "  "


def table_lines(report: FileReport, width: int | None) -> Iterator[str]:
    """One line a row if that fits in `width`, or else each array's figures under its name."""
    yield printable(report.path)
    if not report.arrays:
        yield "no arrays"
        return
    has_index = any(x.figures and len(x.axes) < len(x.shape) for x in report.arrays)
    percents = (f"{share * 100:.12g}%" for share in report.shares)
    headings = ["index"] * has_index + ["min", "max", "mean", "std", *percents, "NaN", "inf"]
    labels = [_labels(array) for array in report.arrays]
    # Rows are made twice, since keeping them all would take far more memory than the figures do.
    every_row = itertools.chain.from_iterable(_rows(x, has_index) for x in report.arrays)
    label_widths, figure_widths = _widths(_LABELS, labels), _widths(headings, every_row)
    full_width = sum(n + len(_GAP) for n in label_widths + figure_widths) - len(_GAP)
    is_stacked = width is not None and full_width > width

    def aligned(row: Sequence[str]) -> str:
        return _GAP.join(map(str.rjust, row, figure_widths))

    def block(label: Sequence[str], lines: Iterable[str]) -> Iterator[str]:
        if is_stacked:
            yield _GAP.join(label)
            start = ""
        else:
            padded = zip(label, label_widths, strict=True)
            start = _GAP.join(text + " " * (n - cell_len(text)) for text, n in padded)
        yield from (start + _GAP + line for line in lines)

    yield from block(_LABELS, [aligned(headings)])
    for array, label in zip(report.arrays, labels, strict=True):
        if array.figures is None:
            yield from block(label, [f"skipped: {array.skipped}"])
        elif not array.figures.values.size:
            yield from block(label, ["no slices"])
        else:
            yield from block(label, map(aligned, _rows(array, has_index)))


def _widths(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> list[int]:
    widths = list(map(len, headings))
    for row in rows:
        widths = list(map(max, widths, map(cell_len, row)))
    return widths


def _labels(array: ArrayReport) -> tuple[str, str, str]:
    return printable(array.name), "x".join(map(str, array.shape)) or "scalar", array.dtype


def _rows(array: ArrayReport, has_index: bool) -> Iterator[list[str]]:
    """The cells of each slice."""
    if array.figures is None or not array.figures.values.size:
        return
    figures = array.figures
    indices = itertools.product(
        *([":"] if axis in array.axes else range(n) for axis, n in enumerate(array.shape))
    )
    for at, index in enumerate(indices):
        cells = [f"[{','.join(map(str, index))}]"] if has_index else []
        for figure in (figures.min, figures.max, figures.mean, figures.std, *array.quantiles):
            cells.append(_number(figure.item(at)) if figures.values.item(at) else "-")
        yield [*cells, str(figures.nan_count.item(at)), str(figures.inf_count.item(at))]


def _number(value: float) -> str:
    return str(value) if isinstance(value, int) else f"{value:.6g}"
