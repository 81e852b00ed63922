"""Reads .npz archives. Members are streamed, so each is checked against its CRC."""

import lzma
import math
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import numpy as np

from warpfold.cli.formats.npy import npy_array
from warpfold.cli.formats.stored import BadFile, BadMember, Entry
from warpfold.graph.dtypes import Array, DType, Shape

# zipfile raises RuntimeError for encryption and for unknown compression.
_ZIP_ERRORS = (
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
    EOFError,
    OSError,
    RuntimeError,
    ValueError,
)


@contextmanager
def open_npz(path: str) -> Iterator[list[Entry]]:
    with open(path, "rb") as file:
        try:
            archive = zipfile.ZipFile(file)
        except _ZIP_ERRORS:
            raise BadFile("truncated, or not in .npz (zip) format") from None
        with archive, ExitStack() as streams:
            members = (member for member in archive.infolist() if not member.filename.endswith("/"))
            yield [_entry(archive, member, streams) for member in members]


def _entry(archive: zipfile.ZipFile, member: zipfile.ZipInfo, streams: ExitStack) -> Entry:
    name = member.filename.removesuffix(".npy")

    def load(offset: int, dtype: DType, shape: Shape) -> Array:
        with _damage_as_bad_file():
            data = stream.read(math.prod(shape) * dtype.itemsize)
            return np.frombuffer(data, dtype).reshape(shape)

    try:
        with _damage_as_bad_file():
            stream = streams.enter_context(archive.open(member))
            return npy_array(name, stream, member.file_size, load)[0]
    except BadFile as error:
        return BadMember(name, str(error))


@contextmanager
def _damage_as_bad_file() -> Iterator[None]:
    try:
        yield
    except _ZIP_ERRORS as error:
        raise BadFile(f"cannot be unpacked: {str(error) or 'its data ends early'}") from None
