"""The kernels for windows."""
