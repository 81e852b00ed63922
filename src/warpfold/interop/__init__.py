"""One adapter for each array library. `graph.libraries` loads it when such an array appears."""
