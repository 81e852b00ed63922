"""One module per MLIR dialect. Each op holds its operands, verifier and syntax together."""
