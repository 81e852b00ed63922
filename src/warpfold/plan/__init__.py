"""How to compute a graph: which passes run, and the loops and kernel of each."""
