"""One adapter for each array library. `arrays.libraries` loads it when such an array appears."""
