"""The functions of NumPy, written with the steps of `tracing` and with `statistics`."""
