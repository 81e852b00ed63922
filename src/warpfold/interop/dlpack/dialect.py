"""JAX and the like under `fuse`. Each step runs in the array's own library."""

from warpfold.fusing.dialect import Dialect

DIALECT = Dialect()
