"""Reductions of data that arrives in pieces, whose states are arrays on the host."""
