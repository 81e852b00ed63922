"""Reads, runs and lowers the MLIR program in a file, and reports what is wrong with it."""

import contextlib
import io
import sys
from collections.abc import Iterator
from typing import TextIO, cast

import numpy as np
import typer

from warpfold.cli.streams import FAILURE, complain, give_up, writing_output
from warpfold.cli.text import printable_lines
from warpfold.devices import host_programs, sources
from warpfold.devices.base import DeviceError, Triple
from warpfold.devices.kernels import INDEX_BITS
from warpfold.devices.registry import kernel_device
from warpfold.ir import limits, symbols
from warpfold.ir.core import Operation
from warpfold.ir.dialects.func import FuncOp
from warpfold.ir.literals import SymbolPath
from warpfold.ir.location import LocatedError, Location, ParseError
from warpfold.ir.parser import parse
from warpfold.ir.printer import to_text
from warpfold.ir.types import ScalarType
from warpfold.lower.stages import lower
from warpfold.runtime.options import options
from warpfold.sim import formats

_STANDARD_INPUT = "-"


class _Output(io.TextIOBase):
    """What a program prints: its own bytes in a file or pipe, and safe text on a terminal."""

    def __init__(self) -> None:
        self._is_terminal = sys.stdout.isatty()

    def write(self, text: str) -> int:
        if self._is_terminal:
            sys.stdout.write(printable_lines(text))
        else:
            sys.stdout.buffer.write(text.encode(errors="surrogateescape"))
        return len(text)

    def flush(self) -> None:
        sys.stdout.flush()


def check(path: str) -> None:
    with _reporting(path):
        _load(path)


def emit(path: str, target: str, warp_size: int, block: Triple | None) -> None:
    with _reporting(path):
        module = _load(path)
        if not sources.dialect_of(target):
            lower(module, target, warp_size=warp_size)
            _Output().write(to_text(module))
        elif kernels := [(x, INDEX_BITS) for x in host_programs.kernels_of(module, block)]:
            _Output().write(sources.kernels_text(kernels, target, warp_size))
        else:
            raise LocatedError("there is no kernel to write in a GPU's language", module.location)


def run(path: str, entry: str, device: str, warp_size: int | None, schedule: int | None) -> None:
    with _reporting(path), options(schedule=schedule):
        module, output = _load(path), cast(TextIO, _Output())
        types = _result_types(module, entry)
        results = host_programs.run(kernel_device(device, warp_size), module, entry, (), output)
        for type_, result in zip(types, results, strict=True):
            (number,) = formats.python_numbers(np.array([result]), type_)
            output.write(f"{formats.number_text(number, float_format='e')}\n")


def _result_types(module: Operation, entry: str) -> list[ScalarType]:
    function, name = symbols.symbol_table(module).get(entry), SymbolPath((entry,))
    if not isinstance(function, FuncOp):
        message = f"there is no function {name} to run; name another with --entry"
        raise LocatedError(message, module.location)
    type_ = function.function_type
    scalars = [result for result in type_.results if isinstance(result, ScalarType)]
    if type_.inputs or len(scalars) != len(type_.results):
        message = f"the entry must take no arguments and return only scalars, and {name} is {type_}"
        raise LocatedError(message, function.location)
    return scalars


@contextlib.contextmanager
def _reporting(path: str) -> Iterator[None]:
    try:
        with writing_output():
            yield
    except LocatedError as error:
        if error.location:
            print(printable_lines(error.description), file=sys.stderr)
        else:
            complain(f"{_name(path)}: {error.description}")
        raise typer.Exit(FAILURE) from None
    except DeviceError as error:
        give_up(error.description)
    except MemoryError:
        give_up(f"{_name(path)}: out of memory")


def _name(path: str) -> str:
    return "<stdin>" if path == _STANDARD_INPUT else path


def _load(path: str) -> Operation:
    name = _name(path)
    try:
        is_piped = path == _STANDARD_INPUT
        with contextlib.nullcontext(sys.stdin.buffer) if is_piped else open(path, "rb") as file:
            data = file.read(limits.TEXT_BYTES + 1)
    except OSError as error:
        give_up(f"{name}: {error.strerror}")
    if len(data) > limits.TEXT_BYTES:
        give_up(f"{name}: the text is longer than the limit of {limits.TEXT_BYTES >> 20} MiB")
    try:
        text = data.decode()
    except UnicodeDecodeError as error:
        before = data[: error.start].decode("utf-8-sig").split("\n")
        line = data.decode("utf-8-sig", errors="replace").split("\n")[len(before) - 1]
        place = Location(name, len(before), len(before[-1]) + 1, line)
        raise ParseError("the text is not UTF-8", place) from None
    return parse(text, name)
