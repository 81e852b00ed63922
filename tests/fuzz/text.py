"""The text of a case: random keyword arguments, and the names of its values."""

import re


def operands_of(text):
    return list(dict.fromkeys(re.findall(r"(?<!')\b[ixv]\d+\b", text)))


def keywords(draw, *options):
    """Each option is a chance, a name and a value, or a function that gives it."""
    chosen = [(name, value) for chance, name, value in options if draw.random() < chance]
    return "".join(f", {name}={x() if callable(x) else x}" for name, x in chosen)
