"""Pieces of source text, in any language of C's family."""

from __future__ import annotations

import re
import textwrap
from collections import Counter
from collections.abc import Iterable, Mapping

_WORD = re.compile(r"[A-Za-z_]\w*")
_BRACKETED = re.compile(r"\([^()\[\]]*\)|\[[^()\[\]]*\]")
#: Casts, then a name or a number, then calls, subscripts and members. `@` stands for brackets.
_TERM = re.compile(r"[@\w.:]+(<\w+>@[@\w.]*)?")
_NAME_LIMIT = 32
_WIDTH = 100


class Integer(str):
    """The text of an integer constant, which lets a spelling leave out a guard."""

    #: As an unsigned number.
    value: int

    @classmethod
    def of(cls, text: str, value: int) -> Integer:
        literal = cls(text)
        literal.value = value
        return literal


class ShortCount(str):
    """The text of a shift's count that is less than the width, so the shift needs no guard."""


def term(expression: str) -> str:
    """In parentheses, unless no operator beside it could split it."""
    outline, count = expression, 1
    while count:
        outline, count = _BRACKETED.subn("@", outline)
    return expression if _TERM.fullmatch(outline) else f"({expression})"


def words_of(text: str) -> list[str]:
    return _WORD.findall(text)


def indented(lines: Iterable[str]) -> list[str]:
    return [f"    {line}" for line in lines]


def braced(head: str, lines: Iterable[str]) -> list[str]:
    return [f"{head} {{", *indented(lines), "}"]


def listed(head: str, items: Iterable[str]) -> list[str]:
    """The start of a function, with a parameter on each line."""
    *others, last = [*items] or [""]
    return [f"{head}(", *indented([*(f"{item}," for item in others), f"{last})"])]


def quoted(text: str) -> str:
    """A C string. An octal escape, unlike a hexadecimal one, cannot swallow the next digit."""
    escapes = {"\n": "\\n", "\t": "\\t", '"': '\\"', "\\": "\\\\", "?": "\\?"}
    characters = map(chr, text.encode("utf-8", "surrogateescape"))
    spelled = (escapes.get(x, x if " " <= x <= "~" else f"\\{ord(x):03o}") for x in characters)
    return f'"{"".join(spelled)}"'


def comment(text: str) -> list[str]:
    """Line comments. Neither a backslash nor its trigraph may join the next line to one."""
    plain = re.sub(r"[^ -~]|\\|\?(?=\?)", "_", text)
    margin = " " * (len(plain) - len(plain.lstrip()) + 2)
    lines = textwrap.wrap(plain, _WIDTH - 3, subsequent_indent=margin, break_on_hyphens=False)
    return [f"// {line}" for line in lines] or ["//"]


def needed_definitions(text: str, definitions: Mapping[str, str]) -> str:
    """The definitions of the words in a text, each after those that it needs itself."""
    seen: set[str] = set()
    found: dict[str, None] = {}

    def visit(user: str) -> None:
        for word in words_of(user):
            if word in definitions and word not in seen:
                seen.add(word)
                visit(definitions[word])
                found[definitions[word]] = None

    visit(text)
    # Only runs of single lines go without a blank line between them.
    spaced = "\n".join(f"\n{x}\n" if "\n" in x else x for x in found)
    return spaced.replace("\n\n\n", "\n\n").strip()


def stem_of(hint: str) -> str:
    """Lower-case letters, digits and single underscores, with a letter first."""
    return re.sub("[^a-z0-9]+", "_", hint.lower()).lstrip("_0123456789")[:_NAME_LIMIT].rstrip("_")


class Names:
    """Fresh identifiers.

    No list of a language's keywords, built-ins and macros stays complete. None of them is one
    letter, or is in lower case and ends in `_` and a number, so every name here has those forms.
    """

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()

    def copy(self) -> Names:
        """For an inner scope, whose names other scopes may use again."""
        inner = Names()
        inner._counts.update(self._counts)
        return inner

    def fresh(self, hint: str | None) -> str:
        stem = stem_of(hint or "") or "t"
        if stem.startswith(("wf_", "warpfold")):
            # The emitter's own names start so.
            stem = f"my_{stem}"
        number = self._counts[stem]
        self._counts[stem] += 1
        return stem if len(stem) == 1 and not number else f"{stem}_{number}"
