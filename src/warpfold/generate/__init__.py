"""Builds the kernel IR for a plan's kernels."""
