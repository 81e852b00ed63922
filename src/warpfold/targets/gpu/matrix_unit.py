"""What a dialect supplies to run warp matrix ops on hardware made for them."""

from __future__ import annotations

from abc import ABC, abstractmethod

from warpfold.ir.types import MatrixType
from warpfold.targets.gpu.kernel import Place


class MatrixUnit(ABC):
    """The spellings for one kernel. A matrix is a variable, of which each lane holds some slots."""

    def __init__(self) -> None:
        #: Added to the dialect's own.
        self.definitions: dict[str, str] = {}

    @abstractmethod
    def type(self, matrix: MatrixType) -> str: ...

    @abstractmethod
    def slots(self, matrix: MatrixType) -> str:
        """How many elements a lane holds."""

    @abstractmethod
    def slot(self, name: str, matrix: MatrixType, position: str) -> str:
        """One of them, to read or assign. Matrices of one type keep their elements in one order."""

    @abstractmethod
    def load(
        self, name: str, matrix: MatrixType, start: Place, steps: tuple[int, int]
    ) -> list[str]:
        """Fill a variable. `steps` are the distances between rows, and between columns."""

    @abstractmethod
    def store(
        self, name: str, matrix: MatrixType, start: Place, steps: tuple[int, int]
    ) -> list[str]: ...

    @abstractmethod
    def multiply(self, name: str, operands: list[str], types: list[MatrixType]) -> list[str]:
        """Set a variable to a @ b + c."""
