"""Plans reductions and scans by key, which keep a table of states."""
