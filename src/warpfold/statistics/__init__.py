"""The statistics, and the selections of elements that they are taken of."""
