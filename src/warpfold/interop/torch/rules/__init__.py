"""How each of torch's functions is traced. Importing these modules fills the table."""

from typing import Any

from warpfold.fusing.standins import Method
from warpfold.interop.torch.rules import (  # noqa: F401
    activations,
    elementwise,
    gathers,
    joins,
    losses,
    normalisation,
    order,
    reductions,
    scatters,
    views,
)
from warpfold.interop.torch.table import RULES, Rule


def rule_for(function: Any) -> Rule | None:
    return RULES.get(function.name if type(function) is Method else function)
