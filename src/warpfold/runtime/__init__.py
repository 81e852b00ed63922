"""Compiles, caches and launches the kernels of a plan."""

import time

#: Set by `import warpfold`. The disk cache distrusts source files that have changed since.
IMPORTED_AT = time.time()
