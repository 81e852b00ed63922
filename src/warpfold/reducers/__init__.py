"""The reducer algebra, and the built-in statistics written in it."""
