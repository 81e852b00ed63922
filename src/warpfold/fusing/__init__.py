"""Runs a Python function on lazy stand-ins, and computes their values when Python needs them."""
