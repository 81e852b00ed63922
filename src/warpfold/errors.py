"""The base of the errors that docs/errors.md explains."""

from typing import ClassVar


class ExplainedError(Exception):
    """An error whose message ends with a pointer to its explanation."""

    #: The anchor of its section of the page.
    section: ClassVar[str]

    @property
    def description(self) -> str:
        """The message without the pointer."""
        return super().__str__()

    def __str__(self) -> str:
        return f"{self.description}\nSee docs/errors.md#{self.section}"
