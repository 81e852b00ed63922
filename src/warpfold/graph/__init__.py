"""What to compute: NumPy code, traced into a graph of nodes."""
