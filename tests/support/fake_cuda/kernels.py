"""What the fake driver makes of a cubin: it reads the parameters, and runs the text behind it."""

import ctypes
import struct
from typing import NamedTuple

import numpy as np

from support.stand_in.device import StandIn
from warpfold.devices.base import View
from warpfold.ir.types import i8
from warpfold.lower.parameters import Parameter
from warpfold.targets.gpu.source import Source

_HEADER_BYTES = 64
# In a cubin's section .nv.info.KERNEL: the format of a record with a length, and a parameter's tag.
_SIZED, _PARAMETER = 4, 0x17


class Cubin(NamedTuple):
    source: Source
    architecture: str
    #: By kernel, the bytes of each parameter.
    parameter_sizes: dict[str, list[int]]

    def run(self, grid, block, arguments, bytes_from):
        """`bytes_from` gives the memory at an address, or refuses it."""
        assert block == self.source.block
        held = [np.frombuffer(argument, np.uint8).copy() for argument in arguments]
        for at, parameter in enumerate(self.source.parameters):
            if parameter.role == "buffer":
                address = int(held[at].view(np.uintp)[0])
                held[at] = bytes_from(address) if address else np.empty(0, np.uint8)
            else:
                assert len(held[at]) == parameter.element.bytes
        stand_in = StandIn("cuda", 32)
        function, _ = stand_in.load(self.source)
        # The bytes are bound already, so each is given as a buffer of its own.
        flat = tuple(Parameter("buffer", "", i8, at) for at in range(len(held)))
        views = [View(memory, 0, (), ()) for memory in held]
        stand_in.launch((function, self.source._replace(parameters=flat)), grid, views)


def _sections(code: bytes):
    (start,), (size, count, names) = (
        struct.unpack_from("Q", code, 40),
        struct.unpack_from("3H", code, 58),
    )
    headers = [struct.unpack_from("I20xQQ", code, start + at * size) for at in range(count)]
    for name, offset, length in headers:
        text = code[headers[names][1] + name :]
        yield text[: text.index(0)].decode(), code[offset : offset + length]


def _parameter_sizes(records: bytes) -> list[int]:
    sizes, at = {}, 0
    while at < len(records):
        form, tag, length = struct.unpack_from("BBH", records, at)
        if tag == _PARAMETER:
            position, flags = struct.unpack_from("4xH2xI", records, at + 4)
            sizes[position] = flags >> 18
        at += 4 + length * (form == _SIZED)
    return [sizes[position] for position in range(len(sizes))]


_cubins: dict[bytes, Cubin] = {}


def watch_compiler():
    """Remember which text each cubin came from."""
    from warpfold.devices import nvrtc

    compile_cubin = nvrtc.compile_cubin

    def watched(source, architecture):
        code = compile_cubin(source, architecture)
        described = (x for x in _sections(code) if x[0].startswith(".nv.info."))
        sizes = {name.rpartition(".")[2]: _parameter_sizes(records) for name, records in described}
        _cubins[code] = Cubin(source, architecture, sizes)
        return code

    nvrtc.compile_cubin = watched


def find_cubin(address: int) -> Cubin:
    # The header says how long the rest is.
    alike = (code for code in _cubins if code.startswith(ctypes.string_at(address, _HEADER_BYTES)))
    return next(_cubins[code] for code in alike if ctypes.string_at(address, len(code)) == code)
