"""What to compute, as a graph of typed ops."""
