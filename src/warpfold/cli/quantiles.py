"""Exact quantiles of a stored array. Unlike the other figures, they need all of it at hand."""

import dataclasses
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

import numpy as np

from warpfold.api.order import nanquantile
from warpfold.cli.formats.stored import BadFile, Box, StoredArray, box_shape
from warpfold.graph.dtypes import Array
from warpfold.graph.shapes import reduced_shape


@contextmanager
def kept_whole(array: StoredArray) -> Iterator[StoredArray]:
    """The same array, with a `whole` that works once all of its pieces have been read.

    One that cannot be mapped, and comes in several pieces, is copied to a temporary file.
    """
    shape, read = array.stored_shape, array.read
    assert read is not None
    with ExitStack() as files:
        last, spool = np.empty(0), None

        def keep(box: Box) -> Array:
            nonlocal last, spool
            piece = read(box)
            # Kernels would copy an array of the other byte order whole.
            last = piece.astype(piece.dtype.newbyteorder("="), copy=False)
            if box_shape(box) != shape:
                try:
                    # Unbuffered, so that a full disk shows here and not when the file is closed.
                    spool = spool or files.enter_context(tempfile.TemporaryFile(buffering=0))
                    last.tofile(spool)
                except OSError as error:
                    cause = error.strerror or error
                    raise BadFile(f"cannot write a temporary copy for quantiles: {cause}") from None
            return last

        def whole() -> Array:
            return np.asarray(np.memmap(spool, last.dtype, "r", 0, shape)) if spool else last

        yield array if array.whole else dataclasses.replace(array, read=keep, whole=whole)


def quantiles_of(array: StoredArray, shares: Sequence[float], axes: tuple[int, ...]) -> list[Array]:
    """For each share, a float64 array in the shape of the kept axes. NaN is skipped."""
    assert array.whole is not None
    if not array.size:
        return [np.zeros(reduced_shape(array.shape, axes, keepdims=False))] * len(shares)
    whole = array.whole()
    found = nanquantile(whole.T if array.is_fortran else whole, list(shares), axes)
    return [found[at, ...] for at in range(len(shares))]
