"""Reads the tokens of MLIR text, and turns a position in it into an error's location."""

from __future__ import annotations

import bisect
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NoReturn, TypeVar

from warpfold.ir import limits
from warpfold.ir.literals import BARE_NAME
from warpfold.ir.location import Location, ParseError

T = TypeVar("T")

_BLANK = re.compile(r"(?:[ \t\r\n]+|//[^\n]*)*+")
_WORD = re.compile(BARE_NAME)
_INTEGER = re.compile(r"-?(?:0x[0-9A-Fa-f]+|[0-9]+)")
_STRING = re.compile(r'"(?:[^"\\\n]|\\.)*+"')
_ESCAPE = re.compile(rb"\\([0-9A-Fa-f]{2}|.)")
_ESCAPES = {b"n": b"\n", b"t": b"\t", b'"': b'"', b"\\": b"\\"}
_NEXT_TOKEN = re.compile(r"[%@^#!]?[\w$.]{1,30}|.")
# A string may be unclosed here, or else each quote inside it would start another search.
_GROUP_PART = re.compile(rf"{_STRING.pattern}?|->|>=|[<>()\[\]{{}}]")
_CLOSERS = {"<": ">", "(": ")", "[": "]", "{": "}"}
# Longer than any 64-bit number, and far shorter than what Python refuses to convert.
_DIGITS = 100


class Scanner:
    """`position` is always at the start of a token. What a token is depends on who asks."""

    def __init__(self, text: str, file: str) -> None:
        self.text, self._file = text, file
        self._lines = text.split("\n")
        self._line_starts = [0, *(found.end() for found in re.finditer("\n", text))]
        #: How many brackets are open, and the most there have been.
        self.depth = self.deepest = 0
        self.move_to(0)

    def move_to(self, position: int) -> None:
        #: Where the last token ended.
        self.previous_end = position
        blank = _BLANK.match(self.text, position)
        assert blank
        self.position = blank.end()

    @property
    def is_done(self) -> bool:
        return self.position == len(self.text)

    def location(self, position: int | None = None) -> Location:
        if position is None:
            position = self.previous_end if self.is_done else self.position
        line = bisect.bisect_right(self._line_starts, position)
        column = position - self._line_starts[line - 1] + 1
        return Location(self._file, line, column, self._lines[line - 1])

    def fail(self, message: str, position: int | None = None) -> NoReturn:
        raise ParseError(message, self.location(position))

    def fail_expecting(self, what: str, position: int | None = None) -> NoReturn:
        found = _NEXT_TOKEN.match(self.text, self.position)
        shown = ascii(found[0]) if found else "the end of the file"
        self.fail(f"expected {what}, found {shown}", position)

    @contextmanager
    def nested(self) -> Iterator[None]:
        self.depth += 1
        self.reach(self.depth)
        yield
        self.depth -= 1

    def reach(self, depth: int) -> None:
        if depth > limits.NESTING:
            self.fail(f"nesting is deeper than the limit of {limits.NESTING}")
        self.deepest = max(self.deepest, depth)

    def match(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        found = pattern.match(self.text, self.position)
        if found:
            self.move_to(found.end())
        return found

    def token(self, pattern: re.Pattern[str], what: str) -> str:
        return (self.match(pattern) or self.fail_expecting(what))[0]

    def sees(self, text: str) -> bool:
        """Whether this punctuation, or this whole word, comes next."""
        if not self.text.startswith(text, self.position):
            return False
        word = _WORD.match(self.text, self.position)
        return not word or word[0] == text

    def sees_pattern(self, pattern: re.Pattern[str], *, after: str = "") -> bool:
        """Whether `pattern` comes next, or next after this punctuation."""
        is_there = self.text.startswith(after, self.position)
        blank = _BLANK.match(self.text, self.position + len(after)) if is_there else None
        return bool(blank and pattern.match(self.text, blank.end()))

    def sees_word(self) -> bool:
        return bool(_WORD.match(self.text, self.position))

    def accept(self, text: str) -> bool:
        if is_next := self.sees(text):
            self.move_to(self.position + len(text))
        return is_next

    def expect(self, *texts: str) -> None:
        for text in texts:
            if not self.accept(text):
                # What is missing at the end of a line is not the fault of the next one.
                is_line_end = "\n" in self.text[self.previous_end : self.position]
                self.fail_expecting(f"'{text}'", self.previous_end if is_line_end else None)

    def one_of(self, *texts: str) -> str:
        found = next(filter(self.accept, texts), None)
        return found or self.fail_expecting(" or ".join(f"'{text}'" for text in texts))

    def word(self, what: str) -> str:
        return self.token(_WORD, what)

    def integer(self) -> int:
        start = self.position
        return self.to_integer(self.token(_INTEGER, "an integer"), start)

    def to_integer(self, digits: str, position: int) -> int:
        if len(digits) > _DIGITS:
            self.fail(f"the integer is longer than the limit of {_DIGITS} digits", position)
        return int(digits, 16 if "x" in digits else 10)

    def string(self) -> str:
        start = self.position
        if self.sees('"') and not _STRING.match(self.text, start):
            self.fail("the string does not end on its line")

        def unescape(escape: re.Match[bytes]) -> bytes:
            if len(escape[1]) == 2:
                return bytes([int(escape[1], 16)])
            return _ESCAPES.get(escape[1]) or self.fail("the string has an unknown escape", start)

        data = self.token(_STRING, "a string")[1:-1].encode(errors="surrogateescape")
        return _ESCAPE.sub(unescape, data).decode(errors="surrogateescape")

    def name_or_string(self, what: str) -> str:
        return self.string() if self.sees('"') else self.word(what)

    def symbol_name(self) -> str:
        self.expect("@")
        return self.name_or_string("a symbol's name")

    def separated(self, item: Callable[[], T]) -> list[T]:
        """One item or more, between commas."""
        items = [item()]
        while self.accept(","):
            items.append(item())
        return items

    def bracketed(self, brackets: str, item: Callable[[], T]) -> list[T]:
        """Any number of items, between commas, in the two `brackets`."""
        self.expect(brackets[0])
        with self.nested():
            items = [] if self.sees(brackets[1]) else self.separated(item)
        if not self.accept(brackets[1]):
            self.fail_expecting(f"',' or '{brackets[1]}'")
        return items

    def group(self) -> str:
        """The text from the opening bracket that comes next to its partner, whatever it holds."""
        start, awaited = self.position, []
        for part in _GROUP_PART.finditer(self.text, start):
            if part[0] in _CLOSERS:
                awaited.append(_CLOSERS[part[0]])
            elif part[0] in _CLOSERS.values() and part[0] != awaited.pop():
                self.fail(f"'{part[0]}' closes a different kind of bracket", part.start())
            if not awaited:
                break
        if awaited:
            self.fail("this bracket is never closed")
        self.move_to(part.end())
        return self.text[start : part.end()]
