"""How each of torch's functions is traced."""

from warpfold.interop.torch.rules import (
    activations,
    elementwise,
    joins,
    losses,
    normalisation,
    reductions,
    views,
)

__all__ = ["activations", "elementwise", "joins", "losses", "normalisation", "reductions", "views"]
