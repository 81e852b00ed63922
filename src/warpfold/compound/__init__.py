"""Masked and complex arrays, as stand-ins made of plain real ones. No node is masked or complex."""
