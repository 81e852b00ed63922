"""The kernels for order statistics and for the k best."""
