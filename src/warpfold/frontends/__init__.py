"""One package for each library whose functions can be traced, with its own names and rules."""
