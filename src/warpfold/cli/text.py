"""Makes text from files safe to show."""

import sys


def printable(text: str) -> str:
    """The text with backslash escapes for what a terminal would obey, hide or fail to encode."""
    visible = "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
    encoding = sys.stdout.encoding
    return visible.encode(encoding, "backslashreplace").decode(encoding)
