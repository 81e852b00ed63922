"""Statistics of masked and complex arrays, in terms of those of plain real ones."""
