"""Masked, complex and time arrays, as stand-ins made of plain real ones, which alone have nodes."""
