"""How each op is rebuilt from scalars and flat buffers. Importing this defines the rules."""

from warpfold.lower.core_form.rules import (  # noqa: F401
    accesses,
    arithmetic,
    control,
    threads,
    vector_memory,
    vectors,
    views,
)
