"""What passes a limit is refused at once, and what is within them takes time in proportion."""

import time

import pytest

from warpfold.ir import limits
from warpfold.ir.location import LocatedError, ParseError
from warpfold.ir.parser import parse

GRID = "blocks(%a{0}, %b{0}, %c{0}) in (%d{0} = %n, %e{0} = %n, %f{0} = %n)"
BLOCK = "threads(%g{0}, %h{0}, %i{0}) in (%j{0} = %n, %k{0} = %n, %l{0} = %n)"

#: How each kind of nesting opens and closes. `{0}` is the depth.
REGIONS = {
    "module": ("builtin.module {{", "}"),
    "generic": ('"scf.if"(%go) ({{', "scf.yield }, {}) : (i1) -> ()"),
    "loop": ("scf.for %i{0} = %n to %n step %n {{", "}"),
    "launch": (f"gpu.launch {GRID} {BLOCK} {{{{", "gpu.terminator }"),
}


def in_function(body):
    return f"func.func @f(%go: i1, %n: index, %x: f32) {{\n{body}\nreturn\n}}"


def nested_regions(kind, depth):
    opening, closing = REGIONS[kind]
    return in_function("\n".join([*map(opening.format, range(depth)), *[closing] * depth]))


@pytest.mark.parametrize("kind", REGIONS)
def test_deepest_regions_are_read_and_printed(kind):
    # The function is one level, and the module that is printed around it is another.
    printed = str(parse(nested_regions(kind, limits.NESTING - 2)))
    assert str(parse(printed)) == printed
    with pytest.raises(ParseError, match="nesting is deeper than the limit of 64"):
        parse(nested_regions(kind, limits.NESTING))


def alias_chain(first, later, count):
    return "\n".join([first, *(later.format(at + 1, at) for at in range(count))])


PAST_A_LIMIT = {
    "text": (" " * (limits.TEXT_BYTES + 1), "longer than the limit of 16 MiB"),
    "lists": ("#a = " + "[" * 100_000, "nesting is deeper"),
    "dictionaries": ("#a = " + "{a = " * 100_000, "nesting is deeper"),
    "elements": ("#a = dense<" + "[" * 100_000, "nesting is deeper"),
    "function types": ("!a = " + "(" * 100_000, "nesting is deeper"),
    "shaped types": ("!a = " + "memref<1x" * 100_000, "nesting is deeper"),
    "deep aliases": (alias_chain("#a0 = 1", "#a{0} = [#a{1}]", 100), "nesting is deeper"),
    "attribute bomb": (alias_chain("#a0 = 1", "#a{0} = [#a{1}, #a{1}]", 50), "aliases expand"),
    "type bomb": (alias_chain("!a0 = i1", "!a{0} = (!a{1}) -> (!a{1})", 50), "aliases expand"),
    "one alias, often": (f"#a = {[0] * 5000}\n#b = [{'#a, ' * 5000}0]", "aliases expand"),
    "digits": ("#a = " + "9" * 100_000, "longer than the limit of 100 digits"),
    "digits of an extent": (f"!a = vector<{'9' * 100_000}xi8>", "the limit of 100 digits"),
    "splat": ("#a = dense<0> : vector<1000000x1000000xi8>", "more elements than the limit"),
    "rank": (f"!a = memref<{'9x' * 10_000}i8>", "and the limit is 16"),
    "allocation": ('memref.global @a : memref<9999999999xi1> = dense<"0xFF">', "the limit is"),
    "quotes": ('#a = loc("' + '\\"' * 100_000, "never closed"),
}


@pytest.mark.parametrize("name", PAST_A_LIMIT)
def test_refusal_is_quick_and_short(name):
    text, message = PAST_A_LIMIT[name]
    start = time.process_time()
    with pytest.raises(LocatedError, match=message) as caught:
        parse(text)
    assert time.process_time() - start < 2
    assert len(str(caught.value)) < 500


def lines(template, count):
    return "".join(template.format(at=at, next=at + 1, last=max(at - 1, 0)) for at in range(count))


LARGE = {
    "one line of ops": lambda n: lines("%v{at} = arith.negf %x : f32 ", n),
    "early exits": lambda n: lines("cf.cond_br %go, ^b{at}, ^end\n^b{at}: ", n) + "return\n^end:",
    "unreachable blocks": lambda n: lines("return\n^b{at}: %v{at} = arith.negf %x : f32\n", n),
    "a chain entered from both ends": lambda n: (
        f"cf.cond_br %go, ^b0, ^b{n}\n"
        + lines("^b{at}: cf.cond_br %go, ^b{next}, ^b{last}\n", n)
        + f"^b{n}: cf.br ^b{n - 1}\n^end:"
    ),
    "a long name": lambda n: f"%a{'_' * 50 * n}{'1' * 50 * n}z = arith.negf %x : f32",
}


@pytest.mark.parametrize("name", LARGE)
def test_time_grows_in_proportion(name):
    def seconds(count):
        text, start = in_function(LARGE[name](count)), time.process_time()
        str(parse(text))
        return time.process_time() - start

    # Sixteen times the text would take 256 times as long if the cost were quadratic.
    assert seconds(4000) < 80 * seconds(250) + 0.1
