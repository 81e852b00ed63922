"""`wf.Accumulator` and its stored format."""
