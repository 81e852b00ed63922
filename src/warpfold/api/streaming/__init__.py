"""Data that arrives in pieces: partial states, their merging, and `wf.Accumulator`."""
