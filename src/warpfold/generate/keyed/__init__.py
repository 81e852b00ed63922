"""Generates the kernels that fill a table of states."""
