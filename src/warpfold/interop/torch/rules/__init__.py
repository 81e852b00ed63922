"""How each of torch's functions is traced."""

from warpfold.interop.torch.rules import elementwise, reductions, views

__all__ = ["elementwise", "reductions", "views"]
