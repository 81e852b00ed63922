"""What warpfold knows of the arrays that callers pass: their memory, device and library."""
