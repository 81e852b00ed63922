"""A differential fuzzer: random NumPy functions under `wf.fuse`, against a reference of its own.

Errors are not carried through a graph. Each step is held to its own bound, on its operands as the
device computed them, so a nested graph is checked as tightly as one call. See `check.py`.
"""
