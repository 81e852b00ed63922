"""Where an op came from, and the errors that point there."""

from __future__ import annotations

import linecache
import sys
from dataclasses import dataclass, field

from warpfold.errors import ExplainedError

# A longer line is shown as a window around the column.
_EXCERPT_WIDTH = 100


@dataclass(frozen=True)
class Location:
    """A place in a Python or MLIR file. Lines and columns count from 1."""

    file: str
    line: int
    column: int = 1
    #: The line itself. Left out, it is read from the file when it is shown.
    text: str | None = field(default=None, compare=False, repr=False)

    @classmethod
    def here(cls) -> Location:
        """The line that calls this."""
        frame = sys._getframe(1)
        return cls(frame.f_code.co_filename, frame.f_lineno)

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}"

    def annotate(self, message: str) -> str:
        """The message after this place, then the line with a caret under the column."""
        text = linecache.getline(self.file, self.line) if self.text is None else self.text
        if not text.strip():
            return f"{self}: {message}"
        start = max(self.column - _EXCERPT_WIDTH, 0)
        window = text.rstrip()[start : self.column + _EXCERPT_WIDTH].expandtabs(1)
        shown = "".join(c if c.isprintable() else "?" for c in window)
        return f"{self}: {message}\n{shown}\n{'^':>{self.column - start}}"


class LocatedError(ExplainedError):
    """A fault in a kernel. `location` is None for an op that was built without one."""

    section = "errors-in-kernels"

    def __init__(self, message: str, location: Location | None = None) -> None:
        super().__init__(message, location)
        self.message = message
        self.location = location

    @property
    def description(self) -> str:
        return self.location.annotate(self.message) if self.location else self.message


class ParseError(LocatedError):
    """The text is not MLIR, or is outside the subset that warpfold reads."""

    section = "mlir-that-does-not-parse"


class VerificationError(LocatedError):
    """An operation breaks one of its rules."""

    section = "an-op-breaks-a-rule"
