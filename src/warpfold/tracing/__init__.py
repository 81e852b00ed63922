"""Stand-in arrays, which record the steps applied to them as graph nodes."""
