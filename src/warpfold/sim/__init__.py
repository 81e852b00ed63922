"""The `sim` device: runs the IR as a GPU would, with NumPy across threads, and checks it."""
