"""The kernel IR: MLIR's ops, with a builder, a verifier and a printer."""
