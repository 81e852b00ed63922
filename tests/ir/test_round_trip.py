"""What we print for a text means what the text did, as mlir-opt judges it."""

import functools
import random
from pathlib import Path

import pytest
from support.mlir_tools import mlir_opt, needs_mlir

from warpfold.ir.core import OPERATIONS
from warpfold.ir.parser import parse

VALID = {
    path.name: path.read_text(encoding="utf-8")
    for path in sorted((Path(__file__).parent / "valid").glob("*.mlir"))
}
SEPARATOR = "// -----\n"
GENERIC, DEBUG = "--mlir-print-op-generic", "--mlir-print-debuginfo"
LOCAL = "--mlir-print-local-scope"


def large_constants():
    """mlir-opt prints more than 100 elements as a string of hex digits."""
    generator, lines = random.Random(0), []
    for element, bits in [("f16", 16), ("bf16", 16), ("f32", 32), ("f64", 64), ("i64", 64)]:
        lines.append((element, [hex(generator.getrandbits(bits)) for _ in range(105)]))
    for element, low, high in [("i1", 0, 1), ("i4", -8, 7), ("si4", -8, 7), ("ui4", 0, 15)]:
        lines.append((element, [str(generator.randint(low, high)) for _ in range(105)]))
    for element in ("i24", "index"):
        lines.append((element, [str(generator.randint(-9999, 9999)) for _ in range(105)]))
    return "".join(
        f"%{element} = arith.constant dense<[{', '.join(numbers)}]> : vector<105x{element}>\n"
        for element, numbers in lines
    )


SOURCES = VALID | {"large constants": large_constants()}


def printed_by_mlir(texts, *flags):
    flags = ("--split-input-file", "--allow-unregistered-dialect", *flags)
    return mlir_opt(SEPARATOR.join(texts), *flags).split(SEPARATOR)


@functools.cache
def round_trips(*flags):
    """For each source, what mlir-opt prints for it, and for our print of its print with `flags`."""
    texts = printed_by_mlir(SOURCES.values(), *flags) if flags else SOURCES.values()
    ours = [f"{parse(text, name)}\n" for name, text in zip(SOURCES, texts, strict=True)]
    pairs = zip(printed_by_mlir(SOURCES.values()), printed_by_mlir(ours), strict=True)
    return dict(zip(SOURCES, pairs, strict=True))


@needs_mlir
@pytest.mark.parametrize("name", SOURCES)
@pytest.mark.parametrize(
    "flags",
    [(), (LOCAL,), (DEBUG,), (DEBUG, LOCAL), (GENERIC,), (GENERIC, DEBUG), (GENERIC, DEBUG, LOCAL)],
    ids=lambda flags: " ".join(flags).replace("--mlir-print-", "") or "source",
)
def test_meaning_is_kept(flags, name):
    wanted, found = round_trips(*flags)[name]
    assert found == wanted


@pytest.mark.parametrize("name", SOURCES)
def test_our_print_is_a_fixed_point(name):
    printed = str(parse(SOURCES[name]))
    assert str(parse(printed)) == printed


def test_the_sources_use_every_gpu_and_wf_op():
    used = {operation.name for text in VALID.values() for operation in parse(text).walk()}
    assert {name for name in OPERATIONS if name.startswith(("gpu.", "wf."))} <= used


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: "\ufeff" + text,
        lambda text: text.rstrip(),
        lambda text: text + "// a last comment",
        lambda text: text.replace("\n", ' // } " é\n\n\t'),
    ],
    ids=["CRLF", "byte-order mark", "no last newline", "ends in a comment", "comments"],
)
def test_layout_changes_nothing(change):
    for text in VALID.values():
        assert str(parse(change(text))) == str(parse(text))


@pytest.mark.parametrize("text", ["", "\ufeff", "// nothing\n", "module {}"])
def test_text_with_no_ops_is_an_empty_module(text):
    assert str(parse(text)) == "module {}"
