"""The meaning of every op. Importing a module registers its rules with the machine."""

from warpfold.sim.rules import (  # noqa: F401
    arithmetic,
    atomics,
    collectives,
    control,
    kernels,
    matrices,
    memrefs,
    printing,
    vector_memory,
    vectors,
    views,
)
