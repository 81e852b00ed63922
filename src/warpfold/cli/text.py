"""Makes text from files safe to show."""

import re
import sys


def printable(text: str) -> str:
    """The text with backslash escapes for what a terminal would obey, hide or fail to encode."""
    visible = "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
    encoding = sys.stdout.encoding
    return visible.encode(encoding, "backslashreplace").decode(encoding)


def printable_lines(text: str) -> str:
    """As `printable`, but newlines and tabs are kept."""
    return re.sub(r"[^\n\t]+", lambda found: printable(found[0]), text)
